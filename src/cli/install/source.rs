//! Finds the server for an entry whose name is not in the config file that the entry will read.
//! Its URL and its flags are then spelled out in the entry.

use crate::cli::servers::{self, Place};
use crate::config::{Flag, ServerFlags};
use crate::hosts::portable::Variables;
use crate::hosts::{HostEntry, PrivateFiles};
use crate::user::environment::{self, SECRETS_VARIABLE};
use crate::user::problem::Problem;

pub struct Source {
    pub words: Vec<String>,
    /// The server's own, with the given ones laid over them.
    pub flags: ServerFlags,
    /// Those of the entry that is copied.
    pub variables: Variables,
}

impl Source {
    /// `None` if `word` is a server of the config file, or is not known at all.
    pub fn find(word: &str, given: &ServerFlags) -> Result<Option<Self>, Problem> {
        let (place, name) = servers::split_name(word);
        if let Place::Host(_) = place {
            let server = servers::find(word, given)?;
            return server
                .entry()
                .map(|entry| Self::of_entry(entry, given))
                .transpose();
        }
        if given.has_server(name) {
            return Ok(None);
        }
        if let Some(source) = Self::of_users_server(name, given)? {
            return Ok(Some(source));
        }
        let entry = servers::only_in_hosts(word, given)?;
        entry.map(|entry| Self::of_entry(&entry, given)).transpose()
    }

    /// For a project: a colleague has another config file. The user's `[defaults]` stay their own.
    fn of_users_server(name: &str, given: &ServerFlags) -> Result<Option<Self>, Problem> {
        let environment = given.environment();
        if environment.project().is_none() {
            return Ok(None);
        }
        let users = ServerFlags::of(&[], &environment.clone().with_project(None))?;
        if !users.has_server(name) {
            return Ok(None);
        }
        let server = users.without_defaults(name)?;
        Ok(Some(Self {
            words: server.words,
            flags: ServerFlags::of(&server.flags, environment)?.beneath(given.given())?,
            variables: Variables::new(),
        }))
    }

    /// The copy gets secrets of its own, so that it outlives the original.
    fn of_entry(entry: &HostEntry, given: &ServerFlags) -> Result<Self, Problem> {
        let arguments = entry.portable_args();
        let mut variables = entry.recorded_variables();
        variables.remove(SECRETS_VARIABLE);
        // These are what its host makes of a variable that is not set here.
        variables.retain(|name, value| !value.is_empty() && *value != format!("${{{name}}}"));
        if arguments
            .iter()
            .chain(variables.values())
            .any(|text| needs_its_host(text))
        {
            return Err(cannot_copy(
                entry,
                "has a value that only its host can fill in",
            ));
        }
        let (words, written) = ServerFlags::parse(&arguments)?;
        let mut own = Vec::new();
        for flag in written.given() {
            if flag.command().is_some()
                && entry.folder().is_some()
                && entry.environment.project().is_none()
            {
                return Err(cannot_copy(entry, "runs a command in a folder of its own"));
            }
            let typed = PrivateFiles::as_typed(&flag, &entry.environment);
            own.push(typed.unwrap_or_else(|| from_folder_of(entry, &flag)));
        }
        let own = ServerFlags::of(&own, given.environment())?;
        let flags = servers::in_this_terminal(entry, own, given)?;
        let project = given.environment().project().map(Into::into);
        let environment = flags.environment().clone().with_project(project);
        Ok(Self {
            words,
            flags: flags.in_environment(environment),
            variables,
        })
    }
}

/// As VS Code's `${input:token}` does.
fn needs_its_host(text: &str) -> bool {
    environment::references(text).any(|name| !environment::is_variable_name(name))
}

fn from_folder_of(entry: &HostEntry, flag: &Flag) -> Flag {
    flag.map_path(|path| match entry.folder() {
        Some(folder) if environment::is_relative(path) => {
            folder.join(path).to_string_lossy().into()
        }
        _ => path.into(),
    })
}

fn cannot_copy(entry: &HostEntry, why: &str) -> Problem {
    Problem::new(
        format!(
            "the entry {} cannot be copied, since it {why}",
            entry.label()
        ),
        "give the server's URL and its flags after the name",
    )
}
