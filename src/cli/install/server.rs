//! What the bridge will make of an entry's arguments, and what an entry would lose by new ones.

use super::arguments;
use crate::config::{CommandLine, Flag, ServerFlags, flag_list};
use crate::hosts::{HostEntry, portable};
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

/// An entry's arguments, and then the flags that it also has from the config file.
pub fn with_flags_of(mut arguments: Vec<String>, server: Option<&Server>) -> Vec<String> {
    let flags = server.iter().flat_map(|server| &server.command_line.flags);
    arguments.extend(flags.map(Flag::to_argument));
    arguments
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
