//! Runs the steps of a check in order, for one server or for several at once.

use std::{panic, thread};

use super::report::{Report, Step, StepFailure, Stopped};
use super::{network, protocol, sandbox};
use crate::cli::host_era::HostEra;
use crate::cli::login;
use crate::config::CommandLine;
use crate::supervisor::Settings;
use crate::user::problem::Problem;

/// How many servers are checked at a time.
const MAX_PARALLEL: usize = 8;

/// Checks one server. If there is no valid command line for it, it fails at the step "settings".
pub fn check(
    name: Option<String>,
    command_line: Result<CommandLine, Problem>,
    era: HostEra,
) -> Report {
    let mut report = Report {
        name,
        ..Report::default()
    };
    report.ok = run_steps(&mut report, command_line, era).is_ok();
    report
}

/// Checks a server that is about to be named, and does so again after a login if it asks for one.
/// The error is that of the login.
pub fn check_and_log_in(
    name: &str,
    mut command_line: CommandLine,
    opens_browser: bool,
) -> Result<Report, Problem> {
    // Advice must not point at a table that is not written yet.
    command_line.origin = None;
    let settings = command_line.settings()?;
    let run = || {
        check(
            Some(name.into()),
            Ok(command_line.clone()),
            HostEra::default(),
        )
    };
    let report = run();
    let asks_for_login = report
        .failure()
        .is_some_and(|(_, failure)| failure.asks_for_login);
    if !asks_for_login || !settings.bridge.routes.uses_login() {
        return Ok(report);
    }
    login::log_in(&settings, opens_browser)?;
    Ok(run())
}

/// Runs `check` on several servers at a time. The reports are in the order of `servers`.
pub fn in_parallel<T: Sync>(servers: &[T], check: impl Fn(&T) -> Report + Sync) -> Vec<Report> {
    let mut reports = Vec::new();
    for batch in servers.chunks(MAX_PARALLEL) {
        thread::scope(|scope| {
            let mut threads = Vec::new();
            for server in batch {
                threads.push(scope.spawn(|| check(server)));
            }
            for thread in threads {
                match thread.join() {
                    Ok(report) => reports.push(report),
                    Err(payload) => panic::resume_unwind(payload),
                }
            }
        });
    }
    reports
}

fn run_steps(
    report: &mut Report,
    command_line: Result<CommandLine, Problem>,
    era: HostEra,
) -> Result<(), Stopped> {
    let mut bad_settings = |problem: Problem| {
        let failure = StepFailure::new(problem.cause, problem.next);
        report.fail(Step::Settings, 0.0, failure)
    };
    // The user wants to see a failure at once, so nothing is retried.
    let command_line = command_line
        .map_err(&mut bad_settings)?
        .with_default("retry-window", "0")
        .with_default("timeout", "30s");
    let settings = command_line.settings().map_err(bad_settings)?;
    let outcome = reach_server(report, command_line, &settings, era);
    report.point_to_config_file(&settings.bridge.config_keys);
    outcome
}

fn reach_server(
    report: &mut Report,
    command_line: CommandLine,
    settings: &Settings,
    era: HostEra,
) -> Result<(), Stopped> {
    if let Some(fault) = &settings.bridge.fault {
        return Err(report.fail(Step::Settings, 0.0, fault.clone()));
    }
    report.url = Some(settings.bridge.server.masked());
    network::run_steps(report, settings)?;
    report.sandbox = Some(sandbox::prove(settings.sandbox));
    protocol::run_steps(report, command_line, settings, era)
}
