//! `mcp-ferry run NAME|URL`, or `mcp-ferry NAME|URL` for short: the bridge that a host starts.

use std::io::{self, IsTerminal};

use clap::Args;
use serde_json::json;

use super::exit::Exit;
use super::servers::{self, Place};
use super::terminal::eprint;
use super::{first_word, review};
use crate::config::names::{RUN, SUBCOMMANDS};
use crate::config::{Flag, ServerFlags};
use crate::hosts::HostEntry;
use crate::redact::Url;
use crate::rpc::{Failure, Level, LogEntry, Stage};
use crate::store::history::{HistoryFile, Origin};
use crate::store::selector;
use crate::supervisor;
use crate::sys::Executable;
use crate::user::environment::Environment;
use crate::user::problem::{Problem, quote_if_harmless};

#[derive(Args)]
pub struct Bridge {
    /// The server's MCP endpoint, where ${VAR} is expanded, or a name that `status` shows
    #[arg(value_name = "URL|NAME")]
    words: Vec<String>,
    #[command(flatten)]
    flags: ServerFlags,
}

impl Bridge {
    /// Runs a command line that has no `run`.
    pub fn run_short_form(self, arguments: &[String]) -> Exit {
        first_word::check_not_command(&self.words)?;
        self.run(arguments)
    }

    /// `arguments` are those that it was parsed from.
    pub fn run(mut self, arguments: &[String]) -> Exit {
        if let [word] = self.words.as_slice()
            && let (Place::Config, name) = servers::split_name(word)
        {
            self.words = vec![name.into()];
        }
        let is_run_by_hand = io::stdin().is_terminal();
        let command_line = self.flags.command_line(&self.words);
        let may_be_in_file = command_line.is_err() || self.flags.asks_for_config_file(&self.words);
        let resolved = command_line.and_then(|line| Ok((self.flags.settings_of(&line)?, line)));
        let (settings, command_line) = match resolved {
            Ok(resolved) => resolved,
            Err(problem) => {
                // The hosts' files are read only now, so that a usual start does not pay for that.
                let problem = match self.entry_of_that_name() {
                    Ok(Some(entry)) => return self.run_as(&entry),
                    Ok(None) => first_word::check_known(arguments).err().unwrap_or(problem),
                    Err(ambiguous) => ambiguous,
                };
                if !is_run_by_hand && may_be_in_file {
                    return self.reply_to_every_request_with(problem);
                }
                record_failed_start(arguments, &problem, self.flags.environment());
                return Err(problem.into());
            }
        };
        if is_run_by_hand {
            eprint(
                "An MCP host is meant to launch this (see --help). It now waits for JSON-RPC \
                 lines; Ctrl-D ends it.",
            );
        }
        selector::remove_old(settings.environment());
        if settings.bridge.policy.lock {
            review::carry_over(&command_line, &settings);
        }
        Ok(supervisor::run(settings)?)
    }

    fn entry_of_that_name(&self) -> Result<Option<HostEntry>, Problem> {
        match self.words.as_slice() {
            [word] => servers::only_in_hosts(word, &self.flags),
            _ => Ok(None),
        }
    }

    /// Starts this program anew as the entry would, since helpers need the entry's variables too.
    fn run_as(&self, entry: &HostEntry) -> Exit {
        let (words, own) = entry.server_flags()?;
        let flags = servers::in_this_terminal(entry, own, &self.flags)?;
        servers::enter_folder(entry)?;
        // An entry may only name a server of the config file, so that no two can start each other.
        flags.settings(&words)?;
        let mut executable = Executable::current()?;
        let mut command = executable.command()?;
        flags.environment().pass_to(&mut command);
        command.arg(RUN).args(words);
        command.args(flags.given().iter().map(Flag::to_argument));
        Ok(Executable::hand_over_to(&mut command)?)
    }

    /// Runs a session that answers each request with `problem`, and only then exits with it.
    ///
    /// Hosts hide why a server exited, so a reply is the only way to show a mistake in the config file.
    fn reply_to_every_request_with(&self, problem: Problem) -> Exit {
        let mut settings = self.flags.settings_without_file(&self.words)?;
        settings.bridge.name = self
            .words
            .first()
            .filter(|word| self.flags.has_server(word) || !quote_if_harmless(word).is_empty())
            .cloned();
        let fault = Failure::new(Stage::Credential, &problem.cause, &problem.next);
        settings.bridge.fault = Some(fault);
        settings.cache = false;
        settings.spares = Some(0);
        match supervisor::run(settings)? {
            0 => Err(problem.into()),
            code => Ok(code),
        }
    }
}

/// Hosts hide why a server exited, so the history is the only place to find a mistake in an entry.
pub fn record_failed_start(arguments: &[String], problem: &Problem, environment: &Environment) {
    let is_other_command = arguments
        .first()
        .is_none_or(|first| first != RUN && SUBCOMMANDS.contains(&first.as_str()));
    if is_other_command || !ServerFlags::keep_history(arguments) || io::stdin().is_terminal() {
        return;
    }
    if first_word::is_mistyped_command(arguments) {
        return;
    }
    let url = arguments
        .iter()
        .filter_map(|word| Url::parse(word).ok())
        .find(Url::has_host);
    let origin = Origin {
        url: url.as_ref().map_or("-".into(), Url::masked),
        ..Origin::default()
    };
    let entry = LogEntry::new(
        Level::Error,
        "start-failed",
        format!("{}; {}", problem.cause, problem.next),
    );
    let entry =
        entry.fields(json!({"stage": "usage", "cause": problem.cause, "next": problem.next}));
    if let Some(history) = HistoryFile::locate(environment) {
        history.add(&origin, &entry);
    }
}
