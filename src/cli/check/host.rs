//! `mcp-ferry check --host`: checks a host's entries just as the host would start them.
//!
//! Each entry's own program is run with `check --json`, in the bare environment that hosts give it.

use std::cmp::Ordering;
use std::net::IpAddr;
use std::path::Path;
use std::process::Output;
use std::{env, fs, io};

use super::report::Report;
use super::steps;
use crate::cli::exit::Error;
use crate::cli::host_era::HostEra;
use crate::cli::terminal::warn;
use crate::cli::{edit, install, servers};
use crate::hosts::{Host, HostEntry, HostFile, mcp_remote};
use crate::user::environment::Environment;
use crate::user::problem::{Problem, did_you_mean};
use crate::user::project;

/// Set for an entry's own program, which may be a release that would refuse a new flag.
const OWN_CHECK_VARIABLE: &str = "MCP_FERRY_CHECKS_ENTRY";

/// Whether this process checks an entry's arguments. A name then means what it does to the bridge,
/// and nothing of another entry's may make up for what this one lacks.
pub fn is_entrys_own_check(environment: &Environment) -> bool {
    environment.variable(OWN_CHECK_VARIABLE).is_some()
}

/// Checks the entries called `name`, or else all of ours. `named_file` replaces the host's files.
pub fn check_entries(
    host: Host,
    named_file: Option<&Path>,
    name: Option<&str>,
    environment: &Environment,
) -> Result<Vec<Report>, Error> {
    let mut environment = environment.clone();
    if let Some(file) = named_file
        && let Some(root) = project::tracking(file)
    {
        if environment.project().is_none() {
            return Err(edit::needs_project(file).into());
        }
        environment = environment.with_project(Some(root));
    }
    let environment = &environment;
    let files = HostFile::read_with_servers(host, named_file, environment)?;
    let mut entries: Vec<_> = files.iter().flat_map(HostFile::entries).collect();
    entries.retain(|entry| entry.is_ours() && name.is_none_or(|name| name == entry.name()));
    if entries.is_empty() {
        return Err(no_entry(host, &files, named_file, name, environment));
    }
    let upgrade = edit::command(
        &format!("install --upgrade {host}"),
        named_file,
        environment,
    );
    Ok(steps::in_parallel(&entries, |entry| {
        let mut report = check_entry(entry, &upgrade);
        report.speak_only_of(host.name());
        if let Some(settings) = servers::settings_in_host(entry) {
            let advice = install::detaching_advice(entry, &settings, named_file);
            report.warnings.extend(advice);
        }
        report
    }))
}

/// For a value of `--host` that is not a host's name, and so is the host of the OAuth callback.
/// That is nearly always `localhost`, an address or a name with a dot, so any other is doubted.
pub fn check_callback_host(word: &str) -> Result<(), Problem> {
    let is_address = word.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
    if is_address || word.contains('.') || word.eq_ignore_ascii_case("localhost") {
        return Ok(());
    }
    if let Some(suggestion) = Host::did_you_mean(word) {
        return Err(Problem::new(
            "--host names no host that mcp-ferry knows",
            suggestion,
        ));
    }
    warn(format!(
        "--host is taken for the host of the OAuth callback, since it is none of {}",
        Host::names()
    ));
    Ok(())
}

fn no_entry(
    host: Host,
    files: &[HostFile],
    named_file: Option<&Path>,
    name: Option<&str>,
    environment: &Environment,
) -> Error {
    let paths: Vec<_> = files
        .iter()
        .map(|file| file.path.to_string_lossy())
        .collect();
    let which = match name {
        Some(_) => "no entry of that name",
        None => "no entry",
    };
    let cause = format!("{which} in {} runs mcp-ferry", paths.join(" or "));

    let entries: Vec<_> = files.iter().flat_map(HostFile::entries).collect();
    let can_migrate = entries.iter().any(|entry| {
        let is_meant = name.is_none_or(|name| name == entry.name());
        is_meant && mcp_remote::invocation(entry.command(), &entry.args()).is_some()
    });
    let ours = entries.iter().filter(|entry| entry.is_ours());
    let suggestion = name.and_then(|name| did_you_mean(name, ours.map(HostEntry::name)));
    let next = if can_migrate {
        format!(
            "run {}",
            edit::command(&format!("migrate {host}"), named_file, environment)
        )
    } else if let Some(suggestion) = suggestion {
        suggestion
    } else {
        let install = edit::command(&format!("install {host} NAME URL"), named_file, environment);
        format!("add one with {install}")
    };
    Error::failed(cause, next)
}

/// `upgrade` is the command that points the entry at this binary.
pub fn check_entry(entry: &HostEntry, upgrade: &str) -> Report {
    let name = Some(entry.name().to_owned());
    let mut report = match run_own_check(entry, &format!("run {upgrade}")) {
        Ok(report) => Report { name, ..report },
        Err(problem) => steps::check(name, Err(problem), HostEra::default()),
    };
    if let Ok(version) = run(entry, &["--version"], &[])
        && let Some(binary) = outdated_binary(entry, &String::from_utf8_lossy(&version.stdout))
    {
        report
            .warnings
            .push(format!("the entry runs {binary}; run {upgrade}"));
    }
    report
}

/// `reinstall` is the advice for a program that does not start or gives no report.
fn run_own_check(entry: &HostEntry, reinstall: &str) -> Result<Report, Problem> {
    entry.check_starts_bridge()?;
    servers::check_folder(entry)?;
    let output = run(entry, &["check", "--json"], &entry.server_args()).map_err(|error| {
        let cause = format!("the host cannot start {}: {error}", entry.command());
        Problem::new(cause, reinstall)
    })?;
    serde_json::from_slice(&output.stdout).map_err(|_| read_error(entry, &output, reinstall))
}

/// Starts the entry's mcp-ferry with `ours`, and then `theirs` with the host's variables filled in.
fn run(entry: &HostEntry, ours: &[&str], theirs: &[String]) -> io::Result<Output> {
    let mut launcher = entry.args();
    launcher.truncate(entry.launcher_words().unwrap_or_default());
    entry
        .bare_command()
        .env(OWN_CHECK_VARIABLE, "1")
        .args(launcher.iter().map(|word| entry.resolve(word)))
        .args(ours)
        .args(theirs.iter().map(|word| entry.resolve(word)))
        .output()
}

/// Reads the "error:" and "tip:" lines of a program that ended without a report.
fn read_error(entry: &HostEntry, output: &Output, reinstall: &str) -> Problem {
    let stderr = String::from_utf8_lossy(&output.stderr);
    let labelled = |label| {
        let mut lines = stderr.lines();
        lines.find_map(|line| line.trim().strip_prefix(label))
    };
    let ended = format!(
        "{} ended with {} and no report that this version can read",
        entry.command(),
        output.status
    );
    let cause = labelled("error: ").unwrap_or(&ended);
    Problem::new(cause, labelled("tip: ").unwrap_or(reinstall))
}

const OWN_VERSION: &str = env!("CARGO_PKG_VERSION");

/// What the entry runs, if an upgrade would renew that. `printed` is its answer to `--version`.
fn outdated_binary(entry: &HostEntry, printed: &str) -> Option<String> {
    let version = printed.trim().strip_prefix("mcp-ferry ")?;
    match numbers(version)?.cmp(&numbers(OWN_VERSION)?) {
        Ordering::Less => Some(format!(
            "mcp-ferry {version}, which is older than this one, {OWN_VERSION}"
        )),
        Ordering::Equal if is_other_build(entry) => Some(format!(
            "another build of mcp-ferry {version} than this one"
        )),
        _ => None,
    }
}

/// The numbers of a version such as `1.2.3-beta`.
fn numbers(version: &str) -> Option<Vec<u64>> {
    let release = version.split(['-', '+']).next()?;
    release.split('.').map(|part| part.parse().ok()).collect()
}

/// False where we cannot tell, as behind `npx`.
fn is_other_build(entry: &HostEntry) -> bool {
    if entry.launcher_words() != Some(0) {
        return false;
    }
    let own = env::current_exe().and_then(fs::read);
    match (own, fs::read(entry.resolve(entry.command()))) {
        // A package's launcher script does not begin as a binary does.
        (Ok(own), Ok(other)) => own.get(..2) == other.get(..2) && own != other,
        _ => false,
    }
}
