//! `mcp-ferry check`: connects to a server step by step, stops at the first failure, and says how
//! to fix it.

mod authorization;
mod bridge_log;
pub mod draw;
mod eras;
mod host;
mod network;
mod portability;
mod protocol;
pub mod report;
pub mod sandbox;
pub mod steps;
mod tools;

use std::path::PathBuf;

use clap::{Arg, Args};
use serde_json::json;

use super::exit::{Error, Exit};
use super::host_era::HostEra;
use super::host_list::HostList;
use super::servers::{self, Sameness};
use super::{edit, terminal};
use crate::approvals::Definition;
use crate::config::names::is_name;
use crate::config::{Declare, ServerFlags};
use crate::hosts::Host;
use crate::rpc::JsonBuf;
use crate::supervisor::Settings;
use crate::user::problem::Problem;
use report::Report;
pub use report::Tool;

#[derive(Args)]
#[command(mut_arg("host", describe_host_flag))]
pub struct Check {
    /// The server's URL, or a name that `status` shows [default: all]. With --host
    /// cursor and the like, the name of an entry to run in a bare environment [default: all of that
    /// host's]
    #[arg(value_name = "SERVER")]
    words: Vec<String>,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    /// With --host, read this file of the host's instead of the usual one
    #[arg(long, value_name = "FILE")]
    file: Option<PathBuf>,
    /// Test as a legacy host (MCP up to 2025-11-25) or a modern one (from 2026-07-28); the other
    /// is only reported [default: legacy]
    #[arg(long, value_enum, value_name = "ERA")]
    host_era: Option<HostEra>,
    #[command(flatten)]
    flags: ServerFlags,
}

impl Check {
    pub fn run(mut self) -> Exit {
        let environment = self.flags.environment();
        self.file = self.file.map(|path| environment.expand_tilde(path));
        if let Some(hosts) = self.hosts()? {
            return self.show_rows(&self.check_hosts(&hosts)?);
        }
        if self.words.is_empty() {
            return self.show_rows(&self.check_all()?);
        }
        let name = self.words.first().filter(|word| is_name(word)).cloned();
        let command_line = match self.words.as_slice() {
            [word] if !host::is_entrys_own_check(self.flags.environment()) => {
                servers::command_line(word, &self.flags, Sameness::Calls)?
            }
            words => self.flags.command_line(words)?,
        };
        // For a single server, bad settings are a usage error and not a failed step.
        command_line.settings()?;
        let report = steps::check(name, Ok(command_line), self.host_era.unwrap_or_default());
        if self.json {
            terminal::print_json(json!(report))?;
        } else {
            terminal::print(draw::waterfall(&report, self.flags.environment()))?;
        }
        Ok(if report.ok { 0 } else { 1 })
    }

    fn check_hosts(&self, hosts: &[Host]) -> Result<Vec<Report>, Error> {
        let name = self.words.first().map(String::as_str);
        let check =
            |host| host::check_entries(host, self.file.as_deref(), name, self.flags.environment());
        if let [host] = hosts {
            return check(*host);
        }
        edit::check_one_host(self.file.as_deref(), hosts)?;
        let mut entries = servers::our_entries(self.flags.environment(), terminal::warn);
        entries.retain(|entry| name.is_none_or(|name| name == entry.name()));
        let mut reports = Vec::new();
        for &host in hosts
            .iter()
            .filter(|host| entries.iter().any(|entry| entry.host == **host))
        {
            for mut report in check(host)? {
                report.name = report.name.map(|name| format!("{host}:{name}"));
                reports.push(report);
            }
        }
        if reports.is_empty() {
            return Err(Error::failed(
                "those hosts have no such entry that runs mcp-ferry",
                "`mcp-ferry status` lists the entries",
            ));
        }
        Ok(reports)
    }

    /// The hosts whose entries are to be checked, if `--host` names any.
    ///
    /// `--host` is also mcp-remote's flag for the host name in the OAuth redirect URI. It has that
    /// meaning when a server is given and its value is not one of our hosts.
    fn hosts(&self) -> Result<Option<Vec<Host>>, Problem> {
        let flags = self.flags.given();
        let host_flag = flags.iter().rfind(|flag| flag.name == "host");
        let word = host_flag.and_then(|flag| flag.value.as_deref());
        let Some(list) = word.and_then(|word| HostList::parse(word).ok()) else {
            let needs_host = self.file.is_some() || (word.is_some() && self.words.is_empty());
            if needs_host {
                return Err(not_a_host(word.unwrap_or_default()));
            }
            if let Some(word) = word {
                host::check_callback_host(word)?;
            }
            return Ok(None);
        };
        let host = word.unwrap_or_default();
        if self.host_era.is_some() {
            return Err(cannot_go_with(host, "--host-era"));
        }
        if let Some(other) = flags
            .iter()
            .find(|flag| flag.name != "host" && flag.name != "project")
        {
            return Err(cannot_go_with(host, &format!("--{}", other.name)));
        }
        if self.words.len() > 1 || self.words.iter().any(|word| word.contains("://")) {
            return Err(cannot_go_with(host, "a URL"));
        }
        list.hosts(self.flags.environment()).map(Some)
    }

    /// Checks the config file's servers, and each entry that is not simply one of those.
    fn check_all(&self) -> Result<Vec<Report>, Problem> {
        let mut all = servers::configured(&self.flags.server_names()?, &self.flags.config_only()?);
        let mut installed = servers::installed(servers::our_entries(
            self.flags.environment(),
            terminal::warn,
        ));
        // A server whose variables are set only in its entries is checked through those.
        all.retain(|table| !table.relies_on(&installed));
        let mut seen: Vec<_> = all
            .iter()
            .map(|table| table.identity(Sameness::Calls))
            .collect();
        installed.retain(|server| {
            let identity = server.identity(Sameness::Calls);
            let is_new = !seen.contains(&identity);
            seen.push(identity);
            is_new
        });
        all.append(&mut installed);
        if all.is_empty() {
            let path = self.flags.config_path()?;
            let cause = format!(
                "no server is named in {} or installed in a host",
                path.display()
            );
            let next = "write mcp-ferry check https://example.com/mcp, or have `mcp-ferry add NAME URL` write \
                        [servers.NAME] to that file";
            return Err(Problem::new(cause, next));
        }
        Ok(steps::in_parallel(&all, |server| {
            let is_shared = all.iter().filter(|other| other.name == server.name).count() > 1;
            let name = Some(if is_shared {
                server.full_name()
            } else {
                server.name.clone()
            });
            match server.entries.first() {
                // Only a process of its own can be in the entry's folder.
                Some(entry) if entry.folder().is_some() => Report {
                    name,
                    ..host::check_entry(entry, "`mcp-ferry install --upgrade`")
                },
                _ => steps::check(
                    name,
                    server.command_line_with(&self.flags),
                    self.host_era.unwrap_or_default(),
                ),
            }
        }))
    }

    /// Prints a row for each report. The exit code is 1 if any of them failed.
    fn show_rows(&self, reports: &[Report]) -> Exit {
        if self.json {
            terminal::print_json(json!(reports))?;
        } else {
            terminal::print(draw::rows(reports))?;
        }
        let all_passed = reports.iter().all(|report| report.ok);
        Ok(if all_passed { 0 } else { 1 })
    }
}

/// What a call to each of `tools` would meet, in their order.
pub fn judge_tools(tools: &[JsonBuf], settings: &Settings) -> Vec<Tool> {
    let mut report = Report::default();
    let no_instructions = Definition::of_instructions(None);
    let credential = authorization::describe_default(settings, false);
    tools::report(&mut report, tools, &no_instructions, settings, &credential);
    report.tools
}

/// The flag is declared with the OAuth flags, where it has its other meaning.
fn describe_host_flag(flag: Arg) -> Arg {
    let help = "Check the entries of a host, such as cursor, as that host runs them. Any other value is the host name in the OAuth redirect URI";
    flag.help(help)
        .help_heading(None)
        .hide_default_value(true)
        .own(true)
}

fn not_a_host(word: &str) -> Problem {
    let choices = format!("write --host and one of {}", Host::names());
    Problem::new(
        "with --file, or with no server, --host has to name a host",
        Host::did_you_mean(word).unwrap_or(choices),
    )
}

fn cannot_go_with(host: &str, extra: &str) -> Problem {
    let cause = format!(
        "--host {host} runs the entries just as they are installed, so it cannot go with {extra}"
    );
    Problem::new(cause, "leave one of the two out")
}
