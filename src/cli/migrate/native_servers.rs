//! Decides which of the hosts' own remote entries are one server, and what that is called.

use std::collections::{BTreeMap, HashSet};

use super::fastmcp_remote::is_remote_http;
use crate::cli::servers;
use crate::config::{CommandLine, ConfigEditor, Flag, Kind};
use crate::hosts::{HostFile, Migrations, Native, is_same_file};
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
    identity: Identity,
}

/// The config file's servers in its order, each with its settings unless those have a fault.
pub struct Named(Vec<(String, Option<NamedServer>)>);

struct NamedServer {
    identity: Identity,
    flags: Vec<Flag>,
}

/// A URL and flags in a form in which spelling and order make no difference.
#[derive(PartialEq, Eq, Hash)]
struct Identity {
    url: String,
    flags: Vec<String>,
}

pub fn group(entries: Vec<(usize, Native)>, files: &[HostFile], record: &Migrations) -> Vec<Group> {
    let mut groups: Vec<Group> = Vec::new();
    let mut seen = HashSet::new();
    for (index, file) in files.iter().enumerate() {
        let moved = moved_from(file, record);
        seen.extend(moved.iter().map(|native| twin_key(index, native)));
    }
    for (index, native) in entries {
        let mut flags = native.flags.clone();
        // The host has used such a URL all along.
        if is_remote_http(&native.url) {
            flags.push(Flag::switch("allow-http"));
        }
        // A host keeps a login for each entry, so its second entry of one server is another account.
        if !seen.insert(twin_key(index, &native)) {
            flags.push(Flag::new("profile", plain_name(native.entry.name())));
        }
        let identity = Identity::of(&native.url, &flags);
        let values = native.values();
        let same = groups.iter_mut().find(|group| {
            let agrees = |(name, value): (&String, &String)| {
                group.values.get(name).is_none_or(|own| own == value)
            };
            group.identity == identity && values.iter().all(agrees)
        });
        match same {
            Some(group) => group.entries.push((index, native)),
            None => groups.push(Group {
                url: native.url.clone(),
                flags,
                identity,
                values,
                entries: vec![(index, native)],
            }),
        }
    }
    groups
}

impl Group {
    /// The name of the config file's server for these entries. It is added unless it is there.
    pub fn name_in(&self, editor: &mut ConfigEditor, named: &Named) -> Result<String, Problem> {
        if let Some((name, _)) = named
            .0
            .iter()
            .find(|(_, server)| self.is_served_by(server.as_ref()))
        {
            return Ok(name.clone());
        }
        let first = self
            .entries
            .first()
            .map_or("", |(_, native)| native.entry.name());
        let mut name = plain_name(first);
        let mut number = 1;
        while named.has(&name) {
            number += 1;
            name = format!("{}-{number}", plain_name(first));
        }
        editor.add(&name, &self.url, &self.flags)?;
        if self.is_served_by(NamedServer::read(&name, editor).as_ref()) {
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
    fn is_served_by(&self, server: Option<&NamedServer>) -> bool {
        let Some(NamedServer {
            identity: theirs,
            flags,
        }) = server
        else {
            return false;
        };
        let ours = &self.identity;
        let mut credentials = flags
            .iter()
            .filter(|flag| flag.declaration().is_credential());
        ours.url == theirs.url
            && ours.flags.iter().all(|flag| theirs.flags.contains(flag))
            && credentials.all(|flag| ours.flags.contains(&one_spelling(flag)))
    }
}

impl Named {
    pub fn read(editor: &ConfigEditor) -> Result<Self, Problem> {
        let flags = editor.flags();
        let mut named = Vec::new();
        for server in servers::configured(&flags.server_names()?, &flags) {
            named.push((server.name, server.command_line.ok().map(NamedServer::from)));
        }
        Ok(Self(named))
    }

    /// Takes in a server that `editor` may have gained.
    pub fn add(&mut self, name: &str, editor: &ConfigEditor) {
        if !self.has(name) {
            self.0.push((name.into(), NamedServer::read(name, editor)));
        }
    }

    fn has(&self, name: &str) -> bool {
        self.0.iter().any(|(own, _)| own == name)
    }
}

impl NamedServer {
    fn read(name: &str, editor: &ConfigEditor) -> Option<Self> {
        editor
            .flags()
            .command_line(&[name.into()])
            .ok()
            .map(Self::from)
    }
}

impl From<CommandLine> for NamedServer {
    fn from(line: CommandLine) -> Self {
        Self {
            identity: Identity::of(&line.words.concat(), &line.flags),
            flags: line.flags,
        }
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
fn moved_from(file: &HostFile, record: &Migrations) -> Vec<Native> {
    let mut entries = Vec::new();
    for moved in &record.native {
        let mut entry = file.entry_at(&moved.place);
        if entry.is_ours() && is_same_file(&file.path, &moved.file) {
            entry.value = moved.original.clone();
            entries.extend(Native::read(&entry));
        }
    }
    entries
}

/// It is the same for two entries that stand side by side in one file, and differ only by name.
fn twin_key(file: usize, native: &Native) -> (usize, Vec<String>, Identity) {
    let mut parents = native.entry.place.clone();
    parents.pop();
    (file, parents, Identity::of(&native.url, &native.flags))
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
