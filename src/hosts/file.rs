//! A host's config file. It is read whole, edited in memory, and then saved.

use std::fmt::Display;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use super::changes::{self, Changes};
use super::entry::HostEntry;
use super::host::Host;
use super::private_files::PrivateFiles;
use super::shape::{at, nest};
use super::syntax_error::SyntaxError;
use super::{line_ends, save};
use crate::sys;
use crate::user::environment::{Environment, Folder};
use crate::user::problem::Problem;
use crate::user::text;

const CHECK_THE_FILE: &str = "check that it is the right file";
const FIX_OR_EDIT: &str = "fix that and run this again, or edit it by hand";

pub struct HostFile {
    pub host: Host,
    pub path: PathBuf,
    /// That of the command which has read it.
    pub environment: Environment,
    /// The contents as they were read. `None` if there was no file.
    original_text: Option<String>,
    original_root: Value,
    /// The values with all edits so far. The text is edited once, when it is needed.
    root: Value,
    /// The secrets that the edits have kept out of the file, and that are still to be written.
    pub private_files: Vec<PrivateFiles>,
}

/// A host's file cannot be read, edited or written.
pub struct FileError(pub Problem);

impl HostFile {
    /// Reads `named`, or else each of the host's own files. The first takes new entries.
    pub fn read_all(
        host: Host,
        named: Option<&Path>,
        environment: &Environment,
    ) -> Result<Vec<Self>, FileError> {
        let paths = host.files(named, environment).map_err(FileError)?;
        paths
            .into_iter()
            .map(|path| Self::read(host, path, environment))
            .collect()
    }

    /// A missing file counts as empty.
    pub fn read(host: Host, path: PathBuf, environment: &Environment) -> Result<Self, FileError> {
        let original_text = read_text(&path)?;
        let text = line_ends::normalize(original_text.as_deref().unwrap_or_default());
        let parsed = host.format().parse(&text);
        let root = parsed.map_err(|error| syntax_error(&path, &text, error))?;
        let key = host.servers_key();
        if !root.is_object() || !(root[key].is_object() || root[key].is_null()) {
            let what = format!("does not have its servers by name under \"{key}\"");
            return Err(untouched(&path, what, CHECK_THE_FILE));
        }
        Ok(Self {
            host,
            path,
            environment: environment.clone(),
            original_text,
            original_root: root.clone(),
            root,
            private_files: Vec::new(),
        })
    }

    /// Like [`Self::read_all`], but fails if a lack of servers suggests the wrong path or host. It
    /// is for commands that would otherwise report success after doing nothing.
    pub fn read_with_servers(
        host: Host,
        named: Option<&Path>,
        environment: &Environment,
    ) -> Result<Vec<Self>, FileError> {
        let files = Self::read_all(host, named, environment)?;
        if files.iter().all(|file| file.entries().is_empty()) {
            for file in &files {
                file.check_may_be_empty(named.is_some())?;
            }
        }
        Ok(files)
    }

    pub fn exists(&self) -> bool {
        self.original_text.is_some()
    }

    /// The user's entries, and then those that Claude Code keeps here for single projects.
    pub fn entries(&self) -> Vec<HostEntry> {
        entries_in(self.host, &self.root, &self.environment)
    }

    /// Those that are called `word`, or have it among their values. No other is copied to find them.
    pub fn entries_with(&self, word: &str) -> Vec<HostEntry> {
        let is_wanted = |name: &str, value: &Value| name == word || has_text(value, word);
        some_entries_in(self.host, &self.root, &self.environment, is_wanted)
    }

    /// The entries as they were before any edit.
    pub fn original_entries(&self) -> Vec<HostEntry> {
        entries_in(self.host, &self.original_root, &self.environment)
    }

    /// The keys that will lead to a new entry of that name.
    pub fn place_of(&self, name: &str) -> Vec<String> {
        let mut keys = vec![self.host.servers_key()];
        keys.extend(nested_servers_key(self.host, &self.root));
        keys.push(name);
        keys.into_iter().map(String::from).collect()
    }

    /// The user's entry of that name, for all projects.
    pub fn entry(&self, name: &str) -> Option<HostEntry> {
        let mut entries = self.entries_with(name).into_iter();
        entries.find(|entry| entry.name() == name && !entry.is_for_project())
    }

    /// The entry at `place` with all edits so far. If there is none, its value is null.
    pub fn entry_at(&self, place: &[String]) -> HostEntry {
        let value = at(&self.root, place);
        HostEntry {
            host: self.host,
            place: place.into(),
            value: value.clone(),
            environment: self.environment.clone(),
        }
    }

    /// The member of the file that a JSON pointer leads to.
    pub fn setting(&self, pointer: &str) -> Option<&Value> {
        self.root.pointer(pointer)
    }

    /// Sets the member that `keys` lead to in the entry at `place`, as [`Self::merge`] does.
    pub fn set(&mut self, place: &[String], keys: &[impl AsRef<str>], value: Value) {
        self.merge(place, nest(keys, value));
    }

    /// Sets `members` in the entry at `place`, which is created if need be. Its other members stay.
    pub fn merge(&mut self, place: &[String], members: Value) {
        changes::overlay(&mut self.root, &nest(place, members));
    }

    /// Removes the entry, or the member of an entry, at `place`.
    pub fn remove(&mut self, place: &[String]) {
        changes::remove(&mut self.root, place);
    }

    pub fn is_changed(&self) -> bool {
        self.root != self.original_root
    }

    /// Checks, as far as it can without writing, that [`Self::save`] will succeed.
    pub fn check_writable(&self) -> Result<(), FileError> {
        if self.is_changed() {
            self.edited_text(&Changes::between(&self.original_root, &self.root))?;
        }
        save::check_writable(&self.path).map_err(|error| {
            let cause = format!("{} cannot be written: {error}", self.path.display());
            let metadata = self.path.metadata();
            if !metadata.is_ok_and(|metadata| metadata.permissions().readonly()) {
                return FileError(Problem::new(cause, FIX_OR_EDIT));
            }
            let path = text::shell_quote(&self.path.to_string_lossy());
            let command = if cfg!(windows) {
                "attrib -r"
            } else {
                "chmod u+w"
            };
            let next = format!("run `{command} {path}` and then this again, or edit it by hand");
            FileError(Problem::new(cause, next))
        })
    }

    /// Writes the file. Returns the path of its backup, unless the file is new.
    ///
    /// What others have written since it was read stays, unless they changed one of the same entries.
    pub fn save(&self) -> Result<Option<PathBuf>, FileError> {
        let unwritable = |error: io::Error| {
            let what = format!("cannot be written: {error}");
            untouched(&self.path, what, FIX_OR_EDIT)
        };
        let _lock = save::lock(&self.path).map_err(unwritable)?;
        let present = Self::read(self.host, self.path.clone(), &self.environment)?;
        self.check_no_conflict_with(&present)?;
        let contents = present.edited_text(&Changes::between(&self.original_root, &self.root))?;
        let old = present.original_text.as_deref();
        if old == Some(&contents) {
            return Ok(None);
        }
        let backup_of = self.backup_name().map_err(unwritable)?;
        save::with_backup(&self.path, &backup_of, old, &contents).map_err(unwritable)
    }

    /// The path that the backups' names go on from. A project's are outside its tree, where they
    /// cannot be committed.
    fn backup_name(&self) -> io::Result<PathBuf> {
        if self.environment.project().is_none() {
            return Ok(self.path.clone());
        }
        let state = self.environment.folder(Folder::State);
        let folder = state
            .ok_or_else(|| io::Error::other("there is no home folder"))?
            .join("backups");
        sys::files::make_private_folder(&folder)?;
        let hash = text::sha256(self.path.as_os_str().as_encoded_bytes());
        Ok(folder.join(format!("{}-{hash:.12}", self.host)))
    }

    fn check_no_conflict_with(&self, present: &Self) -> Result<(), FileError> {
        for entry in self.original_entries().into_iter().chain(self.entries()) {
            let [old, ours, theirs] =
                [&self.original_root, &self.root, &present.root].map(|root| at(root, &entry.place));
            if ours != old && theirs != old && theirs != ours {
                let what = format!("has just had {} changed by another program", entry.name());
                return Err(untouched(&self.path, what, "run this again"));
            }
        }
        Ok(())
    }

    /// For a file that has no servers. That is an error if it has some for another host, or if the
    /// user named it.
    fn check_may_be_empty(&self, is_named: bool) -> Result<(), FileError> {
        let (host, key) = (self.host, self.host.servers_key());
        let no_servers = format!("has no servers under \"{key}\", where {host} keeps them");
        if let Some(other) = self.host_that_would_find_servers() {
            let what = format!("{no_servers}, but under \"{}\"", other.servers_key());
            let next = format!("name the host that reads this file, such as {other}");
            return Err(untouched(&self.path, what, &next));
        }
        if !is_named {
            return Ok(());
        }
        if self.exists() {
            return Err(untouched(&self.path, no_servers, CHECK_THE_FILE));
        }
        let cause = format!("{} does not exist", self.path.display());
        Err(FileError(Problem::new(cause, "check the path")))
    }

    fn host_that_would_find_servers(&self) -> Option<Host> {
        Host::all().find(|host| {
            let mut entries = entries_in(*host, &self.root, &self.environment).into_iter();
            entries.any(|entry| !entry.command().is_empty() || entry.value["url"].is_string())
        })
    }

    /// The file's text with `changes`, if that parses to exactly the values that it should. So a
    /// mistake in an editor can never damage the rest of the user's file.
    fn edited_text(&self, changes: &Changes) -> Result<String, FileError> {
        let original = self.original_text.as_deref().unwrap_or_default();
        let format = self.host.format();
        let mut expected = self.original_root.clone();
        changes.apply_to(&mut expected);
        if let Some(text) = format.edit(&line_ends::normalize(original), changes)
            && let Ok(actual) = format.parse(&text)
            && self.with_servers_key(actual) == self.with_servers_key(expected)
        {
            return Ok(line_ends::restore(original, &text));
        }
        let next = "remove a key that it has twice, or edit it by hand";
        Err(untouched(&self.path, "cannot be edited safely", next))
    }

    /// Adds an empty set of servers if there is none. In TOML, that table disappears along with the
    /// last `[mcp_servers.NAME]`, and the two forms mean the same.
    fn with_servers_key(&self, mut root: Value) -> Value {
        if let Value::Object(members) = &mut root {
            let servers = members.entry(self.host.servers_key());
            servers.or_insert_with(|| Map::new().into());
        }
        root
    }
}

/// `None` if there is no such file. It must be UTF-8, since no host reads anything else.
fn read_text(path: &Path) -> Result<Option<String>, FileError> {
    let bytes = match read_bytes(path) {
        Ok(bytes) => bytes,
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        Err(error) => {
            let what = format!("cannot be read: {error}");
            return Err(untouched(path, what, "check the path and its mode"));
        }
    };
    match String::from_utf8(bytes) {
        Ok(text) if !text.contains('\0') => Ok(Some(text)),
        _ => Err(untouched(path, "is not UTF-8 text", "save it as UTF-8")),
    }
}

fn read_bytes(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    sys::open_regular(path)?.read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn entries_in(host: Host, root: &Value, environment: &Environment) -> Vec<HostEntry> {
    some_entries_in(host, root, environment, |_, _| true)
}

fn some_entries_in(
    host: Host,
    root: &Value,
    environment: &Environment,
    is_wanted: impl Fn(&str, &Value) -> bool,
) -> Vec<HostEntry> {
    let key = host.servers_key();
    let mut groups = vec![(vec![key], &root[key])];
    let nested_key = nested_servers_key(host, root);
    if let Some(nested_key) = nested_key {
        groups.push((vec![key, nested_key], &root[key][nested_key]));
    }
    for (folder, project) in root["projects"].as_object().into_iter().flatten() {
        groups.push((vec!["projects", folder, key], &project[key]));
    }
    let mut entries = Vec::new();
    for (parents, servers) in groups {
        for (name, value) in servers.as_object().into_iter().flatten() {
            if !is_wanted(name, value) || (parents == [key] && nested_key == Some(name)) {
                continue;
            }
            let mut place: Vec<String> = parents.iter().map(ToString::to_string).collect();
            place.push(name.clone());
            entries.push(HostEntry {
                host,
                place,
                value: value.clone(),
                environment: environment.clone(),
            });
        }
    }
    entries
}

fn has_text(value: &Value, text: &str) -> bool {
    match value {
        Value::Array(items) => items.iter().any(|item| has_text(item, text)),
        Value::Object(members) => members.values().any(|member| has_text(member, text)),
        other => other == text,
    }
}

/// The key below the usual one under which this file has its servers, if it is of the newer form.
fn nested_servers_key(host: Host, root: &Value) -> Option<&'static str> {
    let key = host.0.nested_servers_key?;
    let members = root[host.servers_key()][key].as_object()?;
    // In the older form a server may have that name, and its members are not all objects.
    members.values().all(Value::is_object).then_some(key)
}

/// Whether two paths lead to one file, as when a user has linked two hosts' files.
pub fn is_same_file(one: &Path, other: &Path) -> bool {
    match (one.canonicalize(), other.canonicalize()) {
        (Ok(one), Ok(other)) => one == other,
        _ => one == other,
    }
}

fn syntax_error(path: &Path, text: &str, error: SyntaxError) -> FileError {
    let line = text.lines().nth(error.line.saturating_sub(1));
    let next = line
        .and_then(text::pasting_advice)
        .unwrap_or("fix that line, or the end of the one before it, and run this again");
    let what = format!("cannot be parsed at line {}: {}", error.line, error.message);
    untouched(path, what, next)
}

/// An error that also assures the user that their file was not changed.
fn untouched(path: &Path, what: impl Display, next: &str) -> FileError {
    let cause = format!("{} {what}; it is left as it was", path.display());
    FileError(Problem::new(cause, next))
}
