//! What the bridge will make of an entry's arguments, and what an entry would lose by new ones.

use super::arguments;
use crate::config::{CommandLine, Flag, ServerFlags, flag_list};
use crate::hosts::{HostEntry, PrivateFiles, portable};
use crate::supervisor::Settings;
use crate::user::problem::Problem;

pub struct Server {
    pub command_line: CommandLine,
    pub settings: Settings,
}

impl Server {
    pub fn new(words: &[String], flags: &ServerFlags) -> Result<Self, Problem> {
        Self::from_line(flags.command_line(words)?)
    }

    pub fn from_line(command_line: CommandLine) -> Result<Self, Problem> {
        let settings = command_line.settings()?;
        Ok(Self {
            command_line,
            settings,
        })
    }

    /// Reads `arguments` in the environment of `other`, and with its unsaved config file.
    pub fn as_with(arguments: &[String], other: &ServerFlags) -> Result<Self, Problem> {
        let (words, flags) = ServerFlags::parse(arguments)?;
        let flags = flags.in_environment(other.environment().clone());
        Self::new(&words, &flags.with_files_of(other))
    }

    /// What the entry runs, by the config file as it is saved.
    pub fn of(entry: &HostEntry) -> Result<Self, Problem> {
        let (words, flags) = ServerFlags::parse(&entry.server_args())?;
        Self::new(&words, &flags.in_environment(entry.environment.clone()))
    }
}

/// The flags that the `old` entry had, also from the config file, and lacks with its new `arguments`.
/// They are given as in "--read-only, --timeout".
pub fn lost_flags(
    old: &HostEntry,
    before: Option<&Server>,
    arguments: &[String],
    after: &Server,
) -> Option<String> {
    let mut had = flag_list::pick_out(&old.server_args());
    had.extend(
        before
            .iter()
            .flat_map(|server| server.command_line.flags.clone()),
    );
    let mut kept = flag_list::pick_out(arguments);
    kept.extend(after.command_line.flags.clone());

    let mut lost = Vec::new();
    for flag in had {
        let typed = PrivateFiles::as_typed(&flag, &old.environment);
        let is_kept = kept
            .iter()
            .any(|own| own.name == flag.name || Some(own) == typed.as_ref());
        let name = format!("--{}", flag.name);
        if !is_kept && !lost.contains(&name) {
            lost.push(name);
        }
    }
    (!lost.is_empty()).then(|| lost.join(", "))
}

/// The variables that only the `old` command line refers to. A command may read any, so none then.
pub fn unused_variables(old: &CommandLine, new: &CommandLine) -> Vec<String> {
    if new.flags.iter().any(|flag| flag.command().is_some()) {
        return Vec::new();
    }
    let needed = portable::referenced_variables(new);
    let names = portable::referenced_variables(old).into_keys();
    names.filter(|name| !needed.contains_key(name)).collect()
}

/// The guards of the entry's old server, which a new URL must not take away.
pub fn guards_to_keep(old: &HostEntry, server: &Server, given: &[Flag]) -> Vec<Flag> {
    let old_flags = match Server::of(old) {
        Ok(old) => old.command_line.flags,
        Err(_) => flag_list::pick_out(&old.server_args()),
    };
    arguments::missing_guards(&old_flags, &server.command_line.flags, given)
}
