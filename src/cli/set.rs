//! `mcp-ferry set`: changes a server where it is written, in the config file or in the hosts' entries.

use std::collections::BTreeSet;

use clap::Args;
use serde_json::{Value, json};

use super::config_edit::{self, ConfigEditFlags};
use super::exit::{Error, Exit};
use super::install::{self, Install, Plan};
use super::outcome;
use super::servers::{self, Server};
use super::terminal::{self, warn};
use crate::config::{CommandLine, ConfigEditor, Flag, ServerFlags, flag_list, variables};
use crate::hosts::HostEntry;
use crate::redact::Url;
use crate::user::problem::{Problem, quote_if_harmless};
use crate::user::text::shell_quote;

#[derive(Args)]
pub struct Set {
    /// A name that `status` shows
    name: String,
    /// Its new MCP endpoint
    url: Option<String>,
    /// Remove this key, or with KEY=ITEM one item of its list, as in header=X-Team
    #[arg(long, value_name = "KEY")]
    unset: Vec<String>,
    #[command(flatten)]
    edit: ConfigEditFlags,
    #[command(flatten)]
    flags: ServerFlags,
}

impl Set {
    pub fn run(self) -> Exit {
        outcome::report(self.edit.json, || self.set())
    }

    fn set(&self) -> Result<Value, Error> {
        let server = servers::find(&self.name, &self.flags)?;
        let given = config_edit::portable_flags(&self.flags);
        if given.is_empty() && self.unset.is_empty() && self.url.is_none() {
            let next = "add a flag such as --read-only, or --unset KEY";
            return Err(Problem::new("there is nothing to set", next).into());
        }
        let mut editor = ConfigEditor::open(&self.flags)?;
        let outcome = if server.is_table {
            self.set_in_config(&server, &given, &mut editor)?
        } else {
            self.set_in_entries(&server)?
        };
        Ok(self.edit.outcome(&server.name, &editor, outcome))
    }

    fn set_in_config(
        &self,
        server: &Server,
        given: &[Flag],
        editor: &mut ConfigEditor,
    ) -> Result<Value, Error> {
        editor.set(&server.name, self.url.as_deref(), given, &self.unset)?;
        let old = self.flags.without_defaults(&server.name).ok();
        let new = editor.flags().without_defaults(&server.name)?;
        if self.url.is_some() && !old.as_ref().is_some_and(|old| has_same_origin(old, &new)) {
            refuse_moved_credentials(server, &new, given)?;
        }
        for entry in &server.entries {
            warn_if_overridden(entry, server, given);
        }
        let entries = &server.entries;
        let changes_entries = self.url.as_ref().is_some_and(|url| url.contains("${"))
            || given.iter().any(concerns_entries)
            || old.is_some_and(|old| !install::unused_variables(&old, &new).is_empty());
        if entries.is_empty() || !changes_entries {
            self.edit.finish(editor)?;
            if !entries.is_empty() && !self.edit.dry_run && !editor.differences().is_empty() {
                terminal::print("A host takes that up when it next starts the server.")?;
            }
            return Ok(json!({"files": []}));
        }
        let edit = self.edit.for_hosts(self.flags.environment());
        let install = Install::of_server(&server.name, editor.flags(), false, edit);
        let plan = install.plan_for(entries, &[])?;
        plan.check_writable()?;
        self.edit.finish(editor)?;
        self.carry_out(&install, plan)
    }

    fn set_in_entries(&self, server: &Server) -> Result<Value, Error> {
        let environment = self.flags.environment();
        let name = server.entries.first().map_or("", HostEntry::name);
        if self.url.is_some() {
            let hosts = BTreeSet::from_iter(server.entries.iter().map(|entry| entry.host.name()));
            let hosts = Vec::from_iter(hosts).join(",");
            let next = format!("run `mcp-ferry install {hosts} {} URL`", shell_quote(name));
            return Err(Problem::new("its URL is in the hosts' entries", next).into());
        }
        for what in &self.unset {
            let has_it = |entry: &HostEntry| install::unset(&mut entry.args(), what, environment);
            if !server.entries.iter().any(has_it) {
                let key = quote_if_harmless(flag_list::split_unset(what).0);
                let next = "name a flag that the entry has, without its --";
                return Err(Problem::new(format!("the entry has no such flag{key}"), next).into());
            }
        }
        let edit = self.edit.for_hosts(environment);
        let install = Install::of_server(name, self.flags.clone(), false, edit);
        self.carry_out(&install, install.plan_for(&server.entries, &self.unset)?)
    }

    fn carry_out(&self, install: &Install, mut plan: Plan) -> Result<Value, Error> {
        let selects = |flag: &Flag| flag.declaration().selects;
        let keeps_login =
            self.url.is_none() && self.unset.is_empty() && !self.flags.given().iter().any(selects);
        if keeps_login {
            plan.suggest_no_login();
        }
        install.carry_out(plan)
    }
}

/// False if that cannot be told, as when a variable is unset.
fn has_same_origin(old: &CommandLine, new: &CommandLine) -> bool {
    let origin = |line: &CommandLine| {
        let url = line
            .environment
            .expand(line.words.first()?, "the URL")
            .ok()?;
        Some(Url::parse(&url).ok()?.origin())
    };
    old.words == new.words || (origin(old).is_some() && origin(old) == origin(new))
}

/// A credential that was given for one origin goes to another only if it is given again. Those of
/// `[defaults]` were given for every server, so they are not in `table`.
fn refuse_moved_credentials(
    server: &Server,
    table: &CommandLine,
    given: &[Flag],
) -> Result<(), Problem> {
    const WHY: &str = "would go to another origin than it was given for";
    let is_moved = |flag: &Flag| flag.declaration().is_credential() && !given.contains(flag);
    let moved = table.flags.iter().filter(|flag| is_moved(flag));
    let names = Vec::from_iter(BTreeSet::from_iter(moved.map(|flag| flag.name.as_str())));
    if !names.is_empty() {
        return Err(Problem::new(
            format!("what it has under {} {WHY}", names.join(", ")),
            format!(
                "give that again, or add --unset {} if it is not from an included file",
                names.join(" --unset ")
            ),
        ));
    }
    for entry in &server.entries {
        if let Ok((words, own)) = entry.server_flags()
            && words == [server.name.as_str()]
            && let Some(flag) = own.given().iter().find(|flag| is_moved(flag))
        {
            let name = shell_quote(&format!("{}:{}", entry.host, entry.name()));
            return Err(Problem::new(
                format!("the --{} of {} {WHY}", flag.name, entry.label()),
                format!("run `mcp-ferry set {name} --unset {}` first", flag.name),
            ));
        }
    }
    Ok(())
}

/// Whether an entry needs something for the flag: a variable, a `PATH`, or a longer limit on a call.
fn concerns_entries(flag: &Flag) -> bool {
    !variables::named_by(flag).is_empty()
        || !flag.declaration().program_variables.is_empty()
        || flag.command().is_some()
        || flag.template_file().is_some()
        || ["timeout", "max-time"].contains(&flag.name.as_str())
}

fn warn_if_overridden(entry: &HostEntry, server: &Server, given: &[Flag]) {
    let Ok((words, flags)) = entry.server_flags() else {
        return;
    };
    if words != [server.name.as_str()] {
        return warn(format!(
            "{} has a URL of its own, so this does not change it",
            entry.label()
        ));
    }
    for own in flags.given() {
        if given.iter().any(|new| new.name == own.name && *new != own) {
            warn(format!(
                "{} has its own --{}, which is laid over this one",
                entry.label(),
                own.name
            ));
        }
    }
}
