//! Decides which of the hosts' own remote entries are one server, and what that is called.

use std::collections::BTreeMap;

use super::fastmcp_remote::is_remote_http;
use crate::config::{ConfigEditor, Flag, Kind, ServerFlags};
use crate::hosts::{HostEntry, HostFile, Migrations, Native, is_same_file};
use crate::redact::Url;
use crate::user::problem::Problem;

/// These say where a login's browser is sent. Each host has its own, and any one of them serves.
const CALLBACK_FLAGS: [&str; 3] = ["host", "callback-port", "callback-path"];

/// The entries that become one named server.
pub struct Group {
    /// Each with the index of its file.
    pub entries: Vec<(usize, Native)>,
    /// The values of the variables that the URL and the flags refer to.
    pub values: BTreeMap<String, String>,
    url: String,
    flags: Vec<Flag>,
}

/// A URL and flags in a form in which spelling and order make no difference.
#[derive(PartialEq)]
struct Identity {
    url: String,
    flags: Vec<String>,
}

pub fn group(entries: Vec<(usize, Native)>, files: &[HostFile], record: &Migrations) -> Vec<Group> {
    let mut groups: Vec<Group> = Vec::new();
    for (index, native) in entries {
        let mut flags = native.flags.clone();
        // The host has used such a URL all along.
        if is_remote_http(&native.url) {
            flags.push(Flag::switch("allow-http"));
        }
        // A host keeps a login for each entry, so its second entry of one server is another account.
        let mut siblings = moved_from(files.get(index), record);
        for (other_index, other) in groups.iter().flat_map(|group| &group.entries) {
            if *other_index == index {
                siblings.push(other.entry.clone());
            }
        }
        if siblings.iter().any(|other| is_twin(other, &native)) {
            flags.push(Flag::new("profile", plain_name(native.entry.name())));
        }
        let identity = Identity::of(&native.url, &flags);
        let values = native.values();
        let same = groups.iter_mut().find(|group| {
            let agrees = |(name, value): (&String, &String)| {
                group.values.get(name).is_none_or(|own| own == value)
            };
            Identity::of(&group.url, &group.flags) == identity && values.iter().all(agrees)
        });
        match same {
            Some(group) => group.entries.push((index, native)),
            None => groups.push(Group {
                url: native.url.clone(),
                flags,
                values,
                entries: vec![(index, native)],
            }),
        }
    }
    groups
}

impl Group {
    /// The name of the config file's server for these entries. It is added unless it is there.
    pub fn name_in(&self, editor: &mut ConfigEditor) -> Result<String, Problem> {
        let config = editor.flags();
        let names = config.server_names()?;
        if let Some(name) = names.iter().find(|name| self.is_served_by(name, &config)) {
            return Ok(name.clone());
        }
        let first = self
            .entries
            .first()
            .map_or("", |(_, native)| native.entry.name());
        let mut name = plain_name(first);
        let mut number = 1;
        while names.contains(&name) {
            number += 1;
            name = format!("{}-{number}", plain_name(first));
        }
        editor.add(&name, &self.url, &self.flags)?;
        if self.is_served_by(&name, &editor.flags()) {
            return Ok(name);
        }
        Err(Problem::new(
            format!(
                "[defaults] in {} would give it a header or a credential that it does not have",
                editor.path().display()
            ),
            "move that into the tables of the servers that it is for, and run this again",
        ))
    }

    /// Whether that server has our URL and flags, and nothing else that could mean another account.
    fn is_served_by(&self, name: &str, config: &ServerFlags) -> bool {
        let Ok(server) = config.command_line(&[name.into()]) else {
            return false;
        };
        let url = server.words.concat();
        let ours = Identity::of(&self.url, &self.flags);
        let theirs = Identity::of(&url, &server.flags);
        let mut credentials = server
            .flags
            .iter()
            .filter(|flag| flag.declaration().is_credential());
        ours.url == theirs.url
            && ours.flags.iter().all(|flag| theirs.flags.contains(flag))
            && credentials.all(|flag| ours.flags.contains(&one_spelling(flag)))
    }
}

impl Identity {
    fn of(url: &str, flags: &[Flag]) -> Self {
        let flags = flags
            .iter()
            .filter(|flag| !CALLBACK_FLAGS.contains(&flag.name.as_str()));
        let mut flags: Vec<_> = flags.map(one_spelling).collect();
        flags.sort();
        let url = Url::parse(url).map_or(url.into(), |url| url.expose().to_owned());
        Self {
            url: url.trim_end_matches('/').into(),
            flags,
        }
    }
}

/// The entries of `file` that earlier runs have moved, as the host had them.
fn moved_from(file: Option<&HostFile>, record: &Migrations) -> Vec<HostEntry> {
    let mut entries = Vec::new();
    for moved in &record.native {
        if let Some(file) = file.filter(|file| is_same_file(&file.path, &moved.file)) {
            let mut entry = file.entry_at(&moved.place);
            if entry.is_ours() {
                entry.value = moved.original.clone();
                entries.push(entry);
            }
        }
    }
    entries
}

/// Whether the two stand side by side in one file, and differ only by name.
fn is_twin(other: &HostEntry, native: &Native) -> bool {
    let parents = |entry: &HostEntry| entry.place.split_last().map(|(_, keys)| keys.to_vec());
    let identity = |native: &Native| Identity::of(&native.url, &native.flags);
    parents(other) == parents(&native.entry)
        && Native::read(other).is_some_and(|other| identity(&other) == identity(native))
}

fn one_spelling(flag: &Flag) -> String {
    match flag
        .value
        .as_deref()
        .and_then(|value| value.split_once(':'))
    {
        Some((name, value)) if flag.declaration().kind == Kind::Header => {
            format!(
                "--{}={}:{}",
                flag.name,
                name.trim().to_lowercase(),
                value.trim()
            )
        }
        _ => flag.to_argument(),
    }
}

/// An entry may have any name, and a server may not.
fn plain_name(name: &str) -> String {
    let name = name.replace(|c: char| !c.is_alphanumeric() && c != '_', "-");
    match name.trim_matches(['-', '_']) {
        "" => "server".into(),
        name => name.into(),
    }
}
