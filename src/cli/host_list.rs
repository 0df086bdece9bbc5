//! The hosts that a command line names: `cursor`, `cursor,codex`, `cursor codex` or `all`.

use std::ffi::OsStr;

use clap::builder::{PossibleValue, TypedValueParser, ValueParserFactory};
use clap::{Arg, Command};

use crate::config::names::is_url;
use crate::hosts::Host;
use crate::user::environment::Environment;
use crate::user::problem::Problem;

/// Stands for the hosts that are present.
pub const ALL: &str = "all";

#[derive(Clone, Default)]
pub struct HostList {
    named: Vec<Host>,
    has_all: bool,
}

/// Reads names with commas between them, and offers the names to `--help` and to completions.
#[derive(Clone)]
pub struct HostListParser;

impl HostList {
    pub fn join(lists: &[Self]) -> Self {
        let mut joined = Self::default();
        for list in lists {
            joined.has_all |= list.has_all;
            for &host in &list.named {
                joined.add(host);
            }
        }
        joined
    }

    /// Fails if `all` would stand for no host.
    pub fn hosts(&self, environment: &Environment) -> Result<Vec<Host>, Problem> {
        let mut list = self.clone();
        if self.has_all {
            for host in Host::present(environment) {
                list.add(host);
            }
            if list.named.is_empty() {
                let next = format!("start your host once, or name it: one of {}", Host::names());
                return Err(Problem::new(
                    "no host's settings were found on this machine",
                    next,
                ));
            }
        }
        Ok(list.named)
    }

    /// Moves the hosts at the start of `words` to this list.
    ///
    /// An entry may be called like a host. So if the command `needs_name`, the word before the URL,
    /// or else the last word, is that name.
    pub fn take_from(&mut self, words: &mut Vec<String>, needs_name: bool) {
        while let Some(host) = words.first().and_then(|word| Host::named(word)) {
            if needs_name && words.get(1).is_none_or(|word| is_url(word)) {
                return;
            }
            words.remove(0);
            self.add(host);
        }
    }

    fn add(&mut self, host: Host) {
        if !self.named.contains(&host) {
            self.named.push(host);
        }
    }

    /// The error is the next step. It does not quote the word, which may be a misplaced secret.
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut list = Self::default();
        for word in text.split(',').map(str::trim) {
            if word.eq_ignore_ascii_case(ALL) {
                list.has_all = true;
                continue;
            }
            let Some(host) = Host::named(word) else {
                let choices = format!("write one of {}, or all", Host::names());
                return Err(Host::did_you_mean(word).unwrap_or(choices));
            };
            list.add(host);
        }
        Ok(list)
    }
}

impl ValueParserFactory for HostList {
    type Parser = HostListParser;

    fn value_parser() -> HostListParser {
        HostListParser
    }
}

impl TypedValueParser for HostListParser {
    type Value = HostList;

    fn parse_ref(
        &self,
        command: &Command,
        arg: Option<&Arg>,
        value: &OsStr,
    ) -> Result<HostList, clap::Error> {
        HostList::parse.parse_ref(command, arg, value)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        let names = Host::all().map(Host::name).chain([ALL]);
        Some(Box::new(names.map(PossibleValue::from)))
    }
}
