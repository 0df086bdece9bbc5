//! `review --check` with no server: checks every server whose tools are locked.

use std::collections::BTreeSet;
use std::path::Path;
use std::slice;

use serde::Serialize;
use serde_json::Value;

use super::changes::Change;
use super::comparison::{Comparison, NotCompared};
use crate::approvals::lock_file::{self, LockedServer};
use crate::cli::exit::{Error, Exit};
use crate::cli::host_era::HostEra;
use crate::cli::request_error::RequestError;
use crate::cli::servers::{self, Server};
use crate::cli::terminal::{self, BAD, BOLD, GOOD, WARNING, count, one_line, paint};
use crate::config::{CommandLine, PLACEHOLDER_URL, ServerFlags};
use crate::hosts::is_same_file;
use crate::redact::MASK;
use crate::store::selector::Purpose;
use crate::user::problem::Problem;

/// A server's name, and how to reach it.
type Target = (String, Result<CommandLine, Problem>);

/// This is also the shape of `--json`.
#[derive(Serialize)]
struct Checked {
    name: String,
    status: Status,
    changes: Vec<Change>,
    /// A JSON-RPC error, as for a single server.
    error: Option<Value>,
    /// The cause and the next step of an error, or the step after a change.
    #[serde(skip)]
    advice: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Unchanged,
    Changed,
    Failed,
}

pub fn check(flags: &ServerFlags, era: HostEra, as_json: bool) -> Exit {
    #[derive(Serialize)]
    struct All {
        servers: Vec<Checked>,
    }
    let targets = match targets(flags) {
        Ok(targets) => targets,
        Err(error @ Error::Failed(_)) => return RequestError::from(error).exit(as_json),
        Err(error) => return Err(error),
    };
    let mut servers = Vec::new();
    for target in targets {
        let checked = Checked::of(target, era)?;
        if !as_json {
            terminal::print(checked.draw())?;
        }
        servers.push(checked);
    }
    let has_trouble = servers.iter().any(|one| one.status != Status::Unchanged);
    if as_json {
        let text = serde_json::to_string(&All { servers }).map_err(std::io::Error::from)?;
        terminal::print_json(text)?;
    }
    Ok(has_trouble.into())
}

fn targets(flags: &ServerFlags) -> Result<Vec<Target>, Error> {
    let as_target = |server: Server| (server.name, server.command_line);
    let configured = servers::configured(&flags.server_names()?, flags);
    let mut targets: Vec<Target> = configured.into_iter().map(as_target).collect();
    let given = flags.settings_without_file(&[PLACEHOLDER_URL.into()])?;
    if let Some(path) = &given.lock_file {
        let servers = lock_file::servers(path)?;
        if servers.is_empty() {
            let cause = format!("the lock file {} is missing or empty", path.display());
            let next = "make it with `mcp-ferry review SERVER --lock-file FILE`";
            return Err(Error::failed(cause, next));
        }
        return Ok(in_lock_file(path, servers, &targets, flags)?);
    }
    let installed = servers::installed(servers::our_entries(flags.environment(), drop));
    targets.extend(installed.into_iter().map(as_target));

    let mut seen = BTreeSet::new();
    targets.retain(|(_, command_line)| {
        let settings = command_line.clone().and_then(|line| line.settings());
        // A server whose settings are wrong may be locked, so it must not pass unmentioned.
        let Ok(settings) = settings else {
            return true;
        };
        let approvals = match settings.approval_files() {
            Ok(files) if settings.bridge.fault.is_none() => (files.account, files.lock_file),
            _ => return settings.bridge.policy.lock,
        };
        settings.bridge.policy.lock && seen.insert(approvals)
    });
    if targets.is_empty() {
        let next = "name a server, or give --lock-file or --config";
        return Err(Problem::new("no server's tools are locked", next).into());
    }
    Ok(targets)
}

/// Each of a lock file's servers: by its names if the config file has it, and else by its URL.
fn in_lock_file(
    path: &Path,
    servers: Vec<LockedServer>,
    named: &[Target],
    flags: &ServerFlags,
) -> Result<Vec<Target>, Problem> {
    // Without our flags, a server shows which lock file is its own.
    let as_written = servers::configured(&flags.server_names()?, &flags.config_only()?);
    let mut known = Vec::new();
    for (target, as_written) in named.iter().zip(as_written) {
        let Ok(settings) = target.1.clone().and_then(|line| line.settings()) else {
            continue;
        };
        let own_file = as_written.settings().ok().and_then(|own| own.lock_file);
        known.push(Named {
            target,
            url: settings.server_key(),
            has_query: settings.bridge.server.query().is_some(),
            uses_file: own_file.is_some_and(|own| is_same_file(&own, path)),
        });
    }
    let mut targets = Vec::new();
    for server in servers {
        let mut same = Vec::from_iter(known.iter().filter(|named| named.may_be(&server)));
        // The others may be other accounts, which see other tools.
        if same.iter().any(|named| named.uses_file) {
            same.retain(|named| named.uses_file);
        }
        if same.is_empty() {
            targets.push((server.url.clone(), by_url(&server, flags)));
        }
        targets.extend(same.iter().map(|named| named.target.clone()));
    }
    Ok(targets)
}

/// A server of the config file, beside the lock file that is being checked.
struct Named<'a> {
    target: &'a Target,
    url: String,
    has_query: bool,
    uses_file: bool,
}

impl Named<'_> {
    fn may_be(&self, locked: &LockedServer) -> bool {
        let lacks_query = locked.has_query && !self.has_query;
        lock_file::is_same_server(&self.url, &locked.url) && (self.uses_file || !lacks_query)
    }
}

fn by_url(server: &LockedServer, flags: &ServerFlags) -> Result<CommandLine, Problem> {
    if server.has_query || server.url.contains(MASK) {
        return Err(Problem::new(
            "its URL has a token or a query, which a lock file does not keep",
            "name the server in the config file, with ${VAR} for a token",
        ));
    }
    flags.command_line(slice::from_ref(&server.url))
}

impl Checked {
    fn of((name, command_line): Target, era: HostEra) -> Result<Self, Error> {
        let mut checked = Self {
            name,
            status: Status::Failed,
            changes: Vec::new(),
            error: None,
            advice: Vec::new(),
        };
        // Nobody may be there to log in.
        let command_line = command_line.map(|line| line.with_default("login", "manual"));
        let compared = match &command_line {
            Ok(command_line) => Comparison::of(command_line, era),
            Err(problem) => Err(NotCompared::Settings(problem.clone())),
        };
        let error = match compared {
            Ok(comparison) if comparison.has_work() => {
                // In CI, a record of this launch would be gone before anybody could use it.
                let settings = command_line?.settings()?;
                let server = settings
                    .oauth
                    .selector
                    .advise_this_shell(Purpose::Review, settings.environment());
                checked.status = Status::Changed;
                checked
                    .advice
                    .push(format!("run `mcp-ferry review {server}`"));
                checked.changes = comparison.changes;
                return Ok(checked);
            }
            Ok(_) => {
                checked.status = Status::Unchanged;
                return Ok(checked);
            }
            Err(NotCompared::Settings(problem)) => Error::from(problem).into(),
            Err(NotCompared::Approvals(unusable)) => Error::from(unusable).into(),
            Err(NotCompared::Server(error)) => error,
        };
        match error {
            RequestError::Interrupted(signal) => Err(Error::Silent(signal.exit_status())),
            RequestError::Rpc(error) => {
                checked.error = Some(error.json);
                checked.advice = vec![error.cause, error.next];
                Ok(checked)
            }
        }
    }

    fn draw(&self) -> String {
        let (mark, state) = match self.status {
            Status::Unchanged => (paint(GOOD, "✓"), "nothing has changed".into()),
            Status::Changed => (paint(WARNING, "!"), count(self.changes.len(), "change")),
            Status::Failed => (paint(BAD, "✗"), "could not be checked".into()),
        };
        let mut lines = vec![format!(
            "{mark} {}: {state}",
            paint(BOLD, one_line(&self.name))
        )];
        lines.extend(self.changes.iter().map(Change::draw));
        for advice in self.advice.iter().filter(|advice| !advice.is_empty()) {
            lines.push(format!("  {}", one_line(advice)));
        }
        lines.join("\n")
    }
}
