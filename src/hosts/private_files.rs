//! Keeps an entry's secrets out of the host's file, in a private folder of that entry's own.
//!
//! A header or an OAuth client goes into a file that its flag then names. Anything else becomes a
//! variable, which the bridge finds through [`SECRETS_VARIABLE`].

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::entry::HostEntry;
use super::portable::{self, Variables};
use crate::config::masking::Masker;
use crate::config::{Content, Flag, Kind};
use crate::redact::{UrlPart, is_secret_name, replace_path_tokens, replace_url_secrets};
use crate::store::atomic_file::{self, follow_links};
use crate::sys::files;
use crate::user::environment::{self, Environment, Folder, SECRETS_VARIABLE, is_variable_name};
use crate::user::problem::Problem;
use crate::user::text::sha256;

pub struct PrivateFiles {
    entry: HostEntry,
    pub folder: PathBuf,
    /// The contents that are still to be written. A variable's file has its name, and any other
    /// has an extension.
    files: BTreeMap<String, String>,
    /// The stored variables that are to go once the entry is saved.
    discarded: Vec<String>,
}

impl PrivateFiles {
    /// Those of `entry`, which is in the host's file `path`.
    pub fn of(path: &Path, entry: &HostEntry) -> Result<Self, Problem> {
        let state = entry
            .environment
            .folder(Folder::State)
            .ok_or_else(Problem::no_home)?;
        let identity = format!(
            "{}\n{}",
            follow_links(path).display(),
            entry.place.join("\n")
        );
        let hash = sha256(identity);
        let name = format!("{}-{:.32}-{hash:.12}", entry.host, plain(entry.name()));
        Ok(Self {
            entry: entry.clone(),
            folder: state.join("secrets").join(name),
            files: BTreeMap::new(),
            discarded: Vec::new(),
        })
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    /// The server's URL, with a variable in place of each secret.
    pub fn take_from_url(&mut self, url: &str) -> String {
        let mut count = 0;
        replace_url_secrets(url, |part, text| {
            let name = match part {
                UrlPart::QueryValue(name) => name,
                UrlPart::User | UrlPart::PathToken | UrlPart::BareQuery => "secret",
            };
            count += 1;
            self.as_variable(&format!("URL_{count}"), name, text)
        })
    }

    /// A flag that does the same and holds no secret.
    pub fn take_from_flag(&mut self, flag: Flag) -> Flag {
        let Some(value) = flag.value.as_deref() else {
            return flag;
        };
        match flag.declaration().kind {
            Kind::Header => match value.split_once(':') {
                Some((name, text)) if self.is_credential(name, text) => {
                    let file = format!("{}.header", plain(name.trim()).to_lowercase());
                    Flag::new("header-file", self.as_file(file, value))
                }
                _ => flag,
            },
            Kind::Json if !self.needs_host(value) && has_secret(&flag) => {
                let json = value.trim().trim_matches('\'');
                let path = self.as_file(format!("{}.json", flag.name), json);
                Flag::new(&flag.name, format!("@{path}"))
            }
            // As in a proxy's URL.
            Kind::Url => {
                let url = replace_url_secrets(value, |part, text| match part {
                    UrlPart::User => self.as_variable(&flag.name, "secret", text),
                    _ => text.into(),
                });
                Flag::new(&flag.name, url)
            }
            _ => flag,
        }
    }

    /// The reverse of [`Self::take_from_flag`], for a flag that names a private file of any entry's.
    pub fn as_typed(flag: &Flag, environment: &Environment) -> Option<Flag> {
        let path = Path::new(flag.input_file()?);
        if !path.starts_with(environment.folder(Folder::State)?.join("secrets")) {
            return None;
        }
        let name = match flag.declaration().kind {
            Kind::File(Content::Headers) => "header",
            Kind::Json => flag.name.as_str(),
            _ => return None,
        };
        Some(Flag::new(name, fs::read_to_string(path).ok()?.trim_end()))
    }

    /// Notes that the entry no longer needs these variables.
    pub fn discard(&mut self, mut names: Vec<String>) {
        names.retain(|name| self.folder.join(name).exists());
        self.discarded = names;
    }

    pub fn loses_last_variable(&self) -> bool {
        let stored = self.entry.bare_environment().secret_variables();
        !self.discarded.is_empty()
            && stored.keys().all(|name| self.discarded.contains(name))
            && !self.files.keys().any(|name| is_variable_name(name))
    }

    pub fn remove_discarded(&self) {
        for name in &self.discarded {
            let _ = fs::remove_file(self.folder.join(name));
        }
    }

    /// Takes each variable that may be a secret out of `variables`, and adds the one that names
    /// the folder. Returns the names of all that are private.
    pub fn take_from_variables(&mut self, variables: &mut Variables) -> Vec<String> {
        let folder = self.folder.to_string_lossy().into_owned();
        let stored = self.entry.bare_environment().secret_variables();
        let is_own_folder = self.entry.variables().get(SECRETS_VARIABLE) == Some(&folder);
        for (name, value) in std::mem::take(variables) {
            let would_change = self.entry.host.sees_variable_in(&value);
            // A stored value would win over one in the entry.
            if would_change || may_be_secret(&name, &value) || stored.contains_key(&name) {
                self.files.insert(name, value);
            } else {
                variables.insert(name, value);
            }
        }
        if !self.files.keys().any(|name| is_variable_name(name)) {
            return Vec::new();
        }
        // An entry that was copied by hand brings its variables along.
        if !is_own_folder {
            for (name, value) in stored {
                self.files.entry(name).or_insert(value);
            }
        }
        variables.insert(SECRETS_VARIABLE.into(), folder);
        self.files
            .keys()
            .filter(|name| is_variable_name(name))
            .cloned()
            .collect()
    }

    /// Returns whether any file has changed.
    pub fn write(&self) -> io::Result<bool> {
        let options = atomic_file::Options {
            durable: true,
            ..Default::default()
        };
        let mut is_changed = false;
        for (name, contents) in &self.files {
            let path = self.folder.join(name);
            if !fs::read(&path).is_ok_and(|old| old == contents.as_bytes()) {
                files::make_private_folder(&self.folder)?;
                let _lock = files::lock_folder(&self.folder);
                atomic_file::remove_drafts(&path);
                atomic_file::replace(&path, contents.as_bytes(), options)?;
                is_changed = true;
            }
        }
        Ok(is_changed)
    }

    /// Removes the files that the entry no longer refers to.
    pub fn remove_unused(&self) {
        let mentions = |part: &str| self.entry.args().iter().any(|word| word.contains(part));
        let has_variables = self.entry.variables().contains_key(SECRETS_VARIABLE);
        for file in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            let name = file.file_name().to_string_lossy().into_owned();
            let is_used = if is_variable_name(&name) && !name.starts_with(OWN_PREFIX) {
                has_variables
            } else {
                mentions(&name)
            };
            if !is_used {
                let _ = fs::remove_file(file.path());
            }
        }
        // This fails, as it should, while a file is left.
        let _ = fs::remove_dir(&self.folder);
    }

    fn as_file(&mut self, name: String, contents: &str) -> String {
        let path = self.folder.join(&name);
        self.files.insert(name, contents.into());
        path.to_string_lossy().into()
    }

    /// A reference to `text` if that is a secret, and else `text`. `name` is what a URL calls it.
    fn as_variable(&mut self, variable: &str, name: &str, text: &str) -> String {
        // A variable's value is not expanded again.
        if !self.is_credential(name, text) || text.contains("${") {
            return text.into();
        }
        let variable = format!("{OWN_PREFIX}{}", plain(variable).to_uppercase());
        let reference = format!("${{{variable}}}");
        self.files.insert(variable, text.into());
        reference
    }

    /// Whether a value that was typed is a credential, as opposed to a tenant's name or the like.
    fn is_credential(&self, name: &str, value: &str) -> bool {
        if self.needs_host(value) || Masker::default().whole(name, value) == value {
            return false;
        }
        let as_path = format!("https://host/{}", value.trim().replace(' ', "/"));
        let looks_like_token = replace_path_tokens(&as_path, |_| String::new()) != as_path;
        is_secret_name(name) || name.eq_ignore_ascii_case("cookie") || looks_like_token
    }

    /// Whether `text` has a reference that only the host can fill in, and so has to stay with it.
    fn needs_host(&self, text: &str) -> bool {
        let mut rest = text.to_owned();
        for name in environment::names_in(text) {
            rest = rest.replace(&format!("${{{name}}}"), "");
        }
        rest.contains("${") || self.entry.host.sees_variable_in(&rest)
    }
}

/// Begins the names of the variables that we make up.
const OWN_PREFIX: &str = "MCP_FERRY_";

fn has_secret(flag: &Flag) -> bool {
    let mut masker = Masker::default();
    masker.flag_value(
        flag.declaration(),
        flag.value.as_deref().unwrap_or_default(),
    );
    !masker.found.is_empty()
}

/// A variable's name does not tell, so only a setting, a plain URL or a very short value is none.
fn may_be_secret(name: &str, value: &str) -> bool {
    let is_url = value.starts_with("https://") || value.starts_with("http://");
    let mut masker = Masker::default();
    if portable::is_setting(name) || (is_url && !is_secret_name(name)) {
        masker.url(value);
    } else {
        masker.whole(name, value);
    }
    !masker.found.is_empty()
}

/// `text` with `_` for each character that a variable's or a file's name should not have.
fn plain(text: &str) -> String {
    text.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}
