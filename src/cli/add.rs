//! `mcp-ferry add`: checks a server, logs in to it, names it in the config file, and installs it.

use clap::Args;
use serde_json::{Value, json};

use super::check::report::Report;
use super::check::{draw, steps};
use super::config_edit::{self, ConfigEditFlags};
use super::exit::{Error, Exit};
use super::host_list::HostList;
use super::install::Install;
use super::{outcome, terminal};
use crate::config::{CommandLine, ConfigEditor, ServerFlags};
use crate::hosts::Host;
use crate::user::problem::Problem;

#[derive(Args)]
pub struct Add {
    /// What to call the server, in the config file and in the hosts
    name: String,
    /// The server's MCP endpoint
    url: String,
    /// Install it in these hosts, or in all that are present [default: ask, on a terminal]
    #[arg(long, value_name = "HOST,...")]
    to: Vec<HostList>,
    /// Do not connect to the server
    #[arg(long)]
    no_check: bool,
    /// For a login, only print the address, and take the one that the browser ends at from stdin
    #[arg(long)]
    no_browser: bool,
    /// Replace a host's entry of that name that runs something else
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    edit: ConfigEditFlags,
    #[command(flatten)]
    flags: ServerFlags,
}

impl Add {
    pub fn run(self) -> Exit {
        outcome::report(self.edit.json, || self.add())
    }

    fn add(&self) -> Result<Value, Error> {
        let mut editor = ConfigEditor::open(&self.flags)?;
        let given = config_edit::portable_flags(&self.flags);
        editor.add(&self.name, &self.url, &given)?;
        let hosts = self.hosts()?;
        let edit = self.edit.for_hosts(self.flags.environment());
        edit.check_hosts(&hosts)?;
        let install = Install::of_server(&self.name, editor.flags(), self.force, edit);
        // A host that cannot take the entry stops us before the person has logged in for nothing.
        let plan = install.plan(&hosts)?;
        plan.check_no_namesake()?;
        plan.check_writable()?;
        let mut report = None;
        if !self.no_check && !self.edit.dry_run {
            let command_line = editor
                .flags()
                .command_line(std::slice::from_ref(&self.name))?;
            report = Some(self.check(command_line)?);
        }
        self.edit.finish(&editor)?;

        let mut outcome = json!({"files": []});
        if hosts.is_empty() {
            let command = format!("mcp-ferry install HOST {}", self.name);
            terminal::print(format!("Add it to a host with `{command}`."))?;
        } else {
            // The hosts' files are read again, since a login may have taken minutes.
            let mut plan = install.plan(&hosts)?;
            if report.is_some() {
                plan.suggest_no_login();
            }
            outcome = install.carry_out(plan)?;
        }
        outcome["check"] = json!(report);
        Ok(self.edit.outcome(&self.name, &editor, outcome))
    }

    fn hosts(&self) -> Result<Vec<Host>, Error> {
        let environment = self.flags.environment();
        if !self.to.is_empty() || self.edit.json || !terminal::is_interactive() {
            return Ok(HostList::join(&self.to).hosts(environment)?);
        }
        let found = Host::present(environment);
        if found.is_empty() {
            return Ok(found);
        }
        let names: Vec<_> = found.iter().map(|host| host.name()).collect();
        let question = format!("Install it in {}? [Y/n, or name some]", names.join(", "));
        loop {
            let answer = terminal::ask(&question).unwrap_or("n".into());
            match answer.to_lowercase().as_str() {
                "" | "y" | "yes" => return Ok(found),
                "n" | "no" => return Ok(Vec::new()),
                names => match HostList::parse(names) {
                    Ok(list) => return Ok(list.hosts(environment)?),
                    Err(next) => terminal::eprint(next),
                },
            }
        }
    }

    /// Checks the server, and does so again after a login if it asks for one.
    fn check(&self, command_line: CommandLine) -> Result<Report, Error> {
        let report = steps::check_and_log_in(&self.name, command_line, !self.no_browser)
            .map_err(not_added)?;
        terminal::print(draw::waterfall(&report, self.flags.environment()))?;
        match report.failure() {
            None => Ok(report),
            Some((_, failure)) if self.edit.json => {
                Err(not_added(Problem::new(&failure.cause, &failure.next)))
            }
            Some(_) => Err(Error::failed(
                "the check has failed, so nothing was written",
                "follow its tip, or add --no-check to add the server all the same",
            )),
        }
    }
}

fn not_added(problem: Problem) -> Error {
    Error::failed(
        format!("{}; nothing was written", problem.cause),
        problem.next,
    )
}
