//! Changes the servers of the config file, and keeps its comments, its order and its line ends.
//!
//! A setting that holds a secret goes into a private file, which the server's table names under
//! `secrets`. Changes are made in memory first. [`ConfigEditor::save`] makes them again on the file
//! as it is by then, under a lock, so that two runs at once lose nothing.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde_json::{Value, json};

use super::file::{self, ConfigFile};
use super::flag_list::Flag;
use super::names::is_name;
use super::server_flags::ServerFlags;
use super::server_table::{ServerTable, Setting, URL};
use super::table::SECRETS;
use crate::store::atomic_file::{self, Kind};
use crate::sys::files;
use crate::user::environment::Folder;
use crate::user::problem::Problem;
use crate::user::{line_ends, project, text, toml};

#[derive(Clone)]
pub struct ConfigEditor {
    /// Only `--config` and the environment.
    location: ServerFlags,
    path: PathBuf,
    /// The config file, and each private file that has been opened.
    drafts: BTreeMap<PathBuf, Draft>,
    changes: Vec<(String, Change)>,
    differences: Vec<Difference>,
}

/// What a change has done to a server's settings. Each line is `key = value`, with secrets masked.
#[derive(Clone, serde::Serialize)]
pub struct Difference {
    pub server: String,
    pub removed: Vec<String>,
    pub added: Vec<String>,
}

#[derive(Clone)]
enum Change {
    Add(Vec<Flag>),
    Set {
        flags: Vec<Flag>,
        unset: Vec<String>,
    },
    Remove,
    DropSecrets,
}

#[derive(Clone)]
struct Draft {
    original: String,
    /// Its lines end in LF.
    text: String,
}

impl ConfigEditor {
    /// Opens the file that `flags` select, which need not exist. Their other flags do not count.
    pub fn open(flags: &ServerFlags) -> Result<Self, Problem> {
        let location = flags.config_only()?;
        let path = location.config_path()?;
        let editor = Self {
            drafts: BTreeMap::from([(path.clone(), Draft::read(&path)?)]),
            location,
            path,
            changes: Vec::new(),
            differences: Vec::new(),
        };
        // A file with a fault is not edited, since we could not tell what it means.
        editor.flags().server_names()?;
        Ok(editor)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Flags through which the file is read as it will be once it is saved.
    pub fn flags(&self) -> ServerFlags {
        let mut texts = BTreeMap::new();
        for (path, draft) in &self.drafts {
            texts.insert(path.clone(), draft.text.clone());
        }
        self.location.clone().with_unsaved(texts)
    }

    pub fn differences(&self) -> &[Difference] {
        &self.differences
    }

    /// Adds a server. It is no error if just this one is there already. Paths have to be absolute.
    pub fn add(&mut self, name: &str, url: &str, flags: &[Flag]) -> Result<(), Problem> {
        self.apply(name, Change::Add(with_url(Some(url), flags)))
    }

    /// Removes what `unset` names, each as `KEY` or as `KEY=ITEM`, and lays `flags` over the rest.
    pub fn set(
        &mut self,
        name: &str,
        url: Option<&str>,
        flags: &[Flag],
        unset: &[String],
    ) -> Result<(), Problem> {
        let flags = with_url(url, flags);
        let unset = unset.to_vec();
        self.apply(name, Change::Set { flags, unset })
    }

    /// Removes the server's table and its private file. What an included file says of it stays.
    pub fn remove(&mut self, name: &str) -> Result<(), Problem> {
        self.apply(name, Change::Remove)
    }

    /// Removes every setting that we keep in a private file, and the keys that name those files.
    pub fn drop_secrets(&mut self) -> Result<(), Problem> {
        let root = self.values(&self.path)?;
        for (name, table) in root["servers"].as_object().into_iter().flatten() {
            if self
                .open_private_file(table)?
                .is_some_and(|path| self.is_ours(&path))
            {
                self.apply(name, Change::DropSecrets)?;
            }
        }
        Ok(())
    }

    /// Returns whether there was anything to write.
    pub fn save(&self) -> Result<bool, Problem> {
        if self.differences.is_empty() {
            return Ok(false);
        }
        let target = atomic_file::follow_links(&self.path);
        let folder = target.parent().unwrap_or(&target);
        fs::create_dir_all(folder).map_err(|error| unwritable(&self.path, &error))?;
        // Some file systems have no locks, so a failure is ignored.
        let _lock = files::lock_folder(folder);
        let mut fresh = Self::open(&self.location)?;
        for (name, change) in &self.changes {
            fresh.apply(name, change.clone())?;
        }
        fresh.write()?;
        Ok(true)
    }

    /// The config file never names a private file that is missing, wherever this is interrupted.
    fn write(&self) -> Result<(), Problem> {
        let metadata = self.path.metadata();
        if metadata.is_ok_and(|file| file.permissions().readonly()) {
            return Err(unwritable(&self.path, &io::Error::other("it is read-only")));
        }
        let mut unused = Vec::new();
        for (path, draft) in &self.drafts {
            if *path == self.path {
                continue;
            }
            if draft.text.is_empty() {
                unused.push(path);
                continue;
            }
            if let Some(folder) = path.parent().filter(|_| self.is_ours(path)) {
                files::make_private_folder(folder).map_err(|error| unwritable(path, &error))?;
            }
            draft.write(path)?;
        }
        if let Some(draft) = self.drafts.get(&self.path) {
            draft.write(&self.path)?;
        }
        for path in unused {
            let _ = fs::remove_file(path);
        }
        Ok(())
    }

    fn apply(&mut self, name: &str, change: Change) -> Result<(), Problem> {
        if !is_name(name) {
            let next = "give a name of letters, digits, - and _, and then the URL";
            return Err(Problem::new("a server cannot have this name", next));
        }
        let keys = ["servers".to_owned(), name.to_owned()];
        let path = self.path.clone();
        let table = self.values(&path)?["servers"][name].take();
        let private_path = self.open_private_file(&table)?;
        let private = match &private_path {
            Some(path) => self.values(path)?,
            None => Value::Null,
        };
        let old = ServerTable::read(&table, &private);
        let mut new = old.clone();
        let environment = self.location.environment();
        match &change {
            Change::Add(flags) => {
                new.set(flags, environment);
                if self.flags().server_names()?.iter().any(|own| own == name) && new != old {
                    return Err(Problem::new(
                        format!("{} has a server {name} already", path.display()),
                        format!("change it with `mcp-ferry set {name}`, or choose another name"),
                    ));
                }
            }
            Change::Set { flags, unset } => {
                for key in unset {
                    new.unset(key)?;
                }
                new.set(flags, environment);
            }
            Change::Remove => new = ServerTable::default(),
            Change::DropSecrets => new.drop_private_settings(),
        }

        if environment.project().is_some()
            && new.values(true) != old.values(true)
            && !new.values(true).is_empty()
        {
            return Err(project::secret_in(&path));
        }

        let is_removed = matches!(change, Change::Remove) && !table.is_null();
        if is_removed {
            self.edit(&path, |text| remove_key(text, &keys[..1], name))?;
        } else {
            self.rewrite(&path, &keys, &old.values(false), &new.values(false))?;
        }
        self.update_private_file(&keys, private_path, &old, &new, is_removed)?;
        if matches!(change, Change::Add(_) | Change::Set { .. }) {
            // Refuse now what the bridge would refuse later, when the host would hide the error.
            self.flags().settings(&[name.into()])?;
        }
        if is_removed || new != old {
            self.differences.push(Difference {
                server: name.into(),
                removed: old.missing_from(&new).map(Setting::masked).collect(),
                added: new.missing_from(&old).map(Setting::masked).collect(),
            });
        }
        self.changes.push((name.into(), change));
        Ok(())
    }

    /// The path that the server's table has under `secrets`, if any.
    fn open_private_file(&mut self, table: &Value) -> Result<Option<PathBuf>, Problem> {
        let Some(written) = table[SECRETS].as_str() else {
            return Ok(None);
        };
        let path = file::beside(&self.path, written, self.location.environment())?;
        if !self.drafts.contains_key(&path) {
            self.drafts.insert(path.clone(), Draft::read(&path)?);
        }
        Ok(Some(path))
    }

    fn update_private_file(
        &mut self,
        keys: &[String; 2],
        existing: Option<PathBuf>,
        old: &ServerTable,
        new: &ServerTable,
        is_removed: bool,
    ) -> Result<(), Problem> {
        let config = self.path.clone();
        let (before, after) = (old.values(true), new.values(true));
        match existing {
            Some(path) if after.is_empty() && self.is_ours(&path) => {
                if !is_removed {
                    self.edit(&config, |text| remove_key(text, keys, SECRETS))?;
                }
                self.drop_unless_shared(&path)
            }
            // A file of the user's own may serve something else too.
            Some(_) if is_removed => Ok(()),
            Some(path) => self.rewrite(&path, &[], &before, &after),
            None if after.is_empty() => Ok(()),
            None => {
                let path = self.new_private_path(&keys[1])?;
                let patch = json!({"servers": {&keys[1]: {SECRETS: self.spelling_of(&path)}}});
                self.edit(&config, |text| toml::merge(text, &patch))?;
                self.drafts.insert(path.clone(), Draft::of(String::new()));
                self.rewrite(&path, &[], &before, &after)
            }
        }
    }

    /// A table that was copied by hand names the same file as its original.
    fn drop_unless_shared(&mut self, path: &Path) -> Result<(), Problem> {
        let spelling = self.spelling_of(path);
        let root = self.values(&self.path)?;
        let mut servers = root["servers"].as_object().into_iter().flatten();
        if servers.any(|(_, table)| table[SECRETS] == spelling) {
            return Ok(());
        }
        self.edit(path, |_| Some(String::new()))
    }

    /// Makes the table at `keys` go from the `old` values to the `new` ones. No other is touched.
    fn rewrite(
        &mut self,
        path: &Path,
        keys: &[String],
        old: &serde_json::Map<String, Value>,
        new: &serde_json::Map<String, Value>,
    ) -> Result<(), Problem> {
        for (key, value) in new {
            if old.get(key) == Some(value) {
                continue;
            }
            if let (Some(Value::Object(old)), Value::Object(new)) = (old.get(key), value) {
                self.rewrite(path, &[keys, std::slice::from_ref(key)].concat(), old, new)?;
                continue;
            }
            let mut patch = json!({key: value});
            for parent in keys.iter().rev() {
                patch = json!({parent: patch});
            }
            self.edit(path, |text| toml::merge(text, &patch))?;
        }
        for key in old.keys().filter(|key| !new.contains_key(*key)) {
            self.edit(path, |text| remove_key(text, keys, key))?;
        }
        Ok(())
    }

    fn edit(
        &mut self,
        path: &Path,
        change: impl FnOnce(&str) -> Option<String>,
    ) -> Result<(), Problem> {
        if let Some(draft) = self.drafts.get_mut(path)
            && let Some(text) = change(&draft.text)
        {
            draft.text = text;
            return Ok(());
        }
        let cause = format!("{} cannot be edited safely", path.display());
        Err(Problem::new(cause, "edit it by hand"))
    }

    fn values(&self, path: &Path) -> Result<Value, Problem> {
        let text = self.drafts.get(path).map_or("", |draft| &draft.text);
        toml::parse(text).map_err(|error| {
            let cause = format!("{}, line {}: {}", path.display(), error.line, error.message);
            Problem::new(cause, "fix that line, and run this again")
        })
    }

    /// It is not beside the config file, which people commit and share.
    fn private_folder(&self) -> Option<PathBuf> {
        let state = self.location.environment().folder(Folder::State)?;
        Some(state.join(SECRETS))
    }

    fn is_ours(&self, path: &Path) -> bool {
        path.parent() == self.private_folder().as_deref()
    }

    /// The hash keeps apart two config files' servers of one name, and names that differ in case.
    fn new_private_path(&self, name: &str) -> Result<PathBuf, Problem> {
        let folder = self.private_folder().ok_or_else(Problem::no_home)?;
        let hash = text::sha256(format!("{}\n{name}", self.path.display()));
        Ok(folder.join(format!("{name}-{hash:.8}.toml")))
    }

    /// With `~` for the home folder, so that the config file suits another machine too.
    fn spelling_of(&self, path: &Path) -> String {
        let home = self.location.environment().home();
        match home.and_then(|home| path.strip_prefix(home).ok()) {
            Some(below) => Path::new("~").join(below).to_string_lossy().into(),
            None => path.to_string_lossy().into(),
        }
    }
}

impl Draft {
    fn of(original: String) -> Self {
        Self {
            text: line_ends::normalize(&original),
            original,
        }
    }

    fn read(path: &Path) -> Result<Self, Problem> {
        ConfigFile::read_text(path, true).map(Self::of)
    }

    fn write(&self, path: &Path) -> Result<(), Problem> {
        let contents = line_ends::restore(&self.original, &self.text);
        if contents == self.original {
            return Ok(());
        }
        let options = atomic_file::Options {
            kind: Kind::Foreign,
            durable: true,
            locked: true,
            ..Default::default()
        };
        atomic_file::replace(path, contents.as_bytes(), options)
            .map_err(|error| unwritable(path, &error))
    }
}

fn remove_key(text: &str, table: &[String], key: &str) -> Option<String> {
    toml::remove_all(text, &[[table, &[key.into()]].concat()])
}

fn with_url(url: Option<&str>, flags: &[Flag]) -> Vec<Flag> {
    let mut all = Vec::from_iter(url.map(|url| Flag::new(URL, url)));
    all.extend(flags.iter().filter(|flag| !flag.locates_config()).cloned());
    all
}

fn unwritable(path: &Path, error: &io::Error) -> Problem {
    Problem::new(
        format!("{} cannot be written: {error}", path.display()),
        "fix that and run this again, or edit it by hand",
    )
}
