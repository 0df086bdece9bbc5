//! The steps from authorization to the tool list. They run through a real bridge.

use std::time::Instant;

use serde_json::{Value, json};

use super::bridge_log::BridgeLog;
use super::eras::{self, Checked};
use super::report::{Report, Step, StepFailure, Stopped, count_tools, ms_between, ms_since};
use super::{authorization, tools};
use crate::approvals::Definition;
use crate::cli::host_era::HostEra;
use crate::cli::inner_bridge::{BridgeOptions, Purpose};
use crate::cli::request_error::RequestError;
use crate::cli::session::Session;
use crate::cli::{listing, review};

use crate::bridge::Era;
use crate::config::CommandLine;
use crate::rpc::{Level, Outcome, Stage, excerpt};
use crate::supervisor::Settings;

const REVISIONS: [&str; 5] = [
    "2024-11-05",
    "2025-03-26",
    "2025-06-18",
    "2025-11-25",
    "2026-07-28",
];
const OTHER_CONNECTIONS: usize = 8;
const SEE_SERVER_LOG: &str = "look in the server's log, or record the exchange with --trace FILE";

/// Runs the steps as a host of `host_era`, and then tries the other era.
pub fn run_steps(
    report: &mut Report,
    command_line: CommandLine,
    settings: &Settings,
    host_era: HostEra,
) -> Result<(), Stopped> {
    if settings.bridge.policy.lock {
        review::carry_over(&command_line, settings);
    }
    let options = BridgeOptions {
        command_line,
        purpose: Purpose::Check,
        path: None,
    };
    let mut checked = Checked {
        host_era,
        fell_back: false,
        translated: false,
    };
    let result = run_session(report, &options, settings, &mut checked);
    let debug = settings.log_level == Some(Level::Debug);
    eras::report_both(report, &checked, &options, settings, debug);
    result
}

/// Opening the session covers the steps of authorization, transport and era. The bridge's log
/// tells where each of them ended.
fn run_session(
    report: &mut Report,
    options: &BridgeOptions,
    settings: &Settings,
    checked: &mut Checked,
) -> Result<(), Stopped> {
    let started_at = Instant::now();
    let is_encrypted = authorization::read_all(settings)
        .and_then(|()| authorization::check_login_store(settings))
        .map_err(|failure| report.fail(Step::Authorization, ms_since(started_at), failure))?;
    let read_at = Instant::now();

    let log = BridgeLog::new(settings.log_level == Some(Level::Debug));
    let mut session = Session::start(options, |message| log.record(message)).map_err(|error| {
        let (_, failure) = diagnose(error.into(), Step::Transport, &log);
        report.fail(Step::Transport, 0.0, failure)
    })?;
    session.declare_every_capability();
    let initialized = session.open(checked.host_era);
    let initialized_at = Instant::now();

    let credential = authorization::describe_default(settings, is_encrypted);
    let authorized_at = log.find("credential-ready").map_or(read_at, |(at, _)| at);
    report.pass(
        Step::Authorization,
        ms_between(started_at, authorized_at),
        &credential,
    );
    let server_info = match initialized {
        Ok(server_info) => server_info,
        Err(error) => {
            // Ending the session also reads the rest of its log, which may hold the cause.
            drop(session);
            let (step, mut failure) = diagnose(error, Step::Transport, &log);
            if step == Step::Transport {
                suggest_another_path(&mut failure, options, settings);
            }
            let step_start = match step {
                Step::Authorization => started_at,
                _ => authorized_at,
            };
            return Err(report.fail(step, ms_between(step_start, initialized_at), failure));
        }
    };

    report.capabilities = server_info["capabilities"].clone();
    report.instructions = server_info["instructions"].as_str().map(String::from);
    let spoken = session.era();
    let listed = listing::tools_as_sent(&mut session, &server_info);
    let instructions = Definition::of_instructions(session.instructions());
    let tools_ms = ms_since(initialized_at);
    if listed.is_ok() && spoken == HostEra::Legacy {
        try_other_connections(&mut session);
    }
    // Ending the session also reads the rest of its log.
    drop(session);
    checked.fell_back = spoken != checked.host_era;
    checked.translated = eras::is_translated(&log, spoken);

    let (connected_at, connection) = log
        .find("connected")
        .unwrap_or((initialized_at, Value::Null));
    let connected_at = connected_at.min(initialized_at);
    let transport = match connection["transport"].as_str() {
        Some("http+sse") => "HTTP+SSE (deprecated)",
        _ => "Streamable HTTP",
    };
    report.pass(
        Step::Transport,
        ms_between(authorized_at, connected_at),
        transport,
    );
    let era_ms = ms_between(connected_at, initialized_at);
    report_era(report, &server_info, &connection, era_ms)?;

    let tools = listed.map_err(|error| {
        let (step, failure) = diagnose(error, Step::Tools, &log);
        report.fail(step, tools_ms, failure)
    })?;
    tools::report(report, &tools, &instructions, settings, &credential);
    let has_pages = log.find("list-continues").is_some();
    let era = match connection["era"].as_str() {
        Some("modern") => Era::Modern,
        _ => Era::Legacy,
    };
    super::portability::report(report, &tools, has_pages, &settings.bridge, era);
    report.pass(Step::Tools, tools_ms, count_tools(&report.tools));
    for warning in log.warnings() {
        if !report.warnings.contains(&warning) {
            report.warnings.push(warning);
        }
    }
    Ok(())
}

/// Sends the session a few pings, each on a new connection. The bridge warns if one of them meets a
/// process of the server's that does not know the session.
fn try_other_connections(session: &mut Session<'_>) {
    for _ in 0..OTHER_CONNECTIONS {
        if session.request("ping", json!({})).is_err() {
            return;
        }
    }
}

/// `server_info` is the result of `initialize`, and `connection` is the log's "connected" entry.
fn report_era(
    report: &mut Report,
    server_info: &Value,
    connection: &Value,
    ms: f64,
) -> Result<(), Stopped> {
    let text = |value: &Value| excerpt(value.as_str().unwrap_or_default());
    let revision = connection.get("protocol");
    let revision = text(revision.unwrap_or(&server_info["protocolVersion"]));
    if !REVISIONS.contains(&revision.as_str()) {
        let known = REVISIONS.join(", ");
        let cause = format!("the server speaks revision \"{revision}\", which is none of {known}");
        let failure = StepFailure::new(cause, "upgrade mcp-ferry and the host, or the server");
        return Err(report.fail(Step::Era, ms, failure));
    }
    let era = text(&connection["era"]);
    let name = text(&server_info["serverInfo"]["name"]);
    let version = text(&server_info["serverInfo"]["version"]);
    let found = format!("{era} {revision}, {name} {version}");
    report.pass(Step::Era, ms, found.trim_matches([' ', ',']));
    Ok(())
}

/// Decides which step an error belongs to and what to advise. `current` is the step it came in.
fn diagnose(error: RequestError, current: Step, log: &BridgeLog) -> (Step, StepFailure) {
    let RequestError::Rpc(error) = error else {
        return (
            current,
            StepFailure::new("it was interrupted", "run it again"),
        );
    };
    // The server's own error comes without its HTTP status. Only the log shows that it was a 401.
    if error.stage.is_none()
        && let Some((_, entry)) = log.find("credential-refused")
    {
        let text = |key: &str| entry[key].as_str().unwrap_or_default();
        let cause = format!("{} ({})", text("cause"), error.cause);
        let failure = StepFailure {
            asks_for_login: entry["stage"] == json!(Stage::Auth),
            ..StepFailure::new(cause, text("next"))
        };
        return (Step::Authorization, failure);
    }
    let status = error.http.as_ref().map(|http| http.status);
    let step = match (error.stage, status) {
        (Some(Stage::Credential | Stage::Auth), _) | (_, Some(401 | 403)) => Step::Authorization,
        (Some(Stage::Tls), _) => Step::Tls,
        (None, _) => current.max(Step::Era),
        _ => current,
    };
    let next = if error.next.is_empty() && step == Step::Era {
        format!("leave out any --protocol; or else {SEE_SERVER_LOG}")
    } else if error.next.is_empty() {
        SEE_SERVER_LOG.into()
    } else if error.stage == Some(Stage::Deadline)
        && error.json["data"]["outcome"] == json!(Outcome::NotSent)
    {
        // The bridge's own advice is to run this very command.
        "check the network, or raise --timeout and --max-time if it needs longer".into()
    } else {
        error.next
    };
    let failure = StepFailure {
        cause: error.cause,
        next,
        http: error.http.map(Box::new),
        own: None,
        // To the bridge, a plain 403 or a file that it cannot read is a failure of another stage.
        asks_for_login: error.stage == Some(Stage::Auth) || status == Some(401),
    };
    (step, failure)
}

/// If the answer looks like that of a wrong path, tries the usual paths and advises one that works.
/// They are on the same origin, so the credential goes nowhere new.
fn suggest_another_path(failure: &mut StepFailure, options: &BridgeOptions, settings: &Settings) {
    let status = failure.http.as_ref().map(|http| http.status);
    if !matches!(status, Some(200..=299 | 400 | 404..=406)) {
        return;
    }
    let mut url = settings.bridge.server.clone();
    let mut paths = usual_paths(url.path()).into_iter();
    if let Some(path) = paths.find(|path| answers_at(path, options)) {
        url.set_path(&path);
        failure.next = if url.masked() == url.expose() {
            format!("an MCP server answers at {}, so use that URL", url.masked())
        } else {
            let change = path_change(settings.bridge.server.path(), &path);
            format!("an MCP server answers if you {change}")
        };
    }
}

/// Says how to get from one path to one of its [`usual_paths`], without the tokens that it may hold.
fn path_change(given: &str, found: &str) -> String {
    let last = found.rsplit('/').next().unwrap_or_default();
    if let Some(added) = found.strip_prefix(given) {
        format!("add {added} to the URL's path")
    } else if found == given.trim_end_matches('/') {
        "take the last / off the URL's path".into()
    } else if found.len() <= last.len() + 1 {
        format!("make the URL's path {found}")
    } else {
        format!("make {last} the last part of the URL's path")
    }
}

/// The paths near `given` where MCP servers are often found, the most likely first.
fn usual_paths(given: &str) -> Vec<String> {
    let path = given.trim_end_matches('/');
    let parent = path.rsplit_once('/').map_or("", |(parent, _)| parent);
    let candidates = [
        path.to_owned(),
        format!("{path}/"),
        format!("{path}/mcp"),
        format!("{parent}/mcp"),
        "/mcp".into(),
        format!("{parent}/sse"),
        "/".into(),
    ];
    let mut paths = Vec::new();
    for candidate in candidates {
        if !candidate.is_empty() && candidate != given && !paths.contains(&candidate) {
            paths.push(candidate);
        }
    }
    paths
}

fn answers_at(path: &str, options: &BridgeOptions) -> bool {
    let options = BridgeOptions {
        command_line: options.command_line.clone().with_default("max-time", "5s"),
        path: Some(path.into()),
        ..*options
    };
    Session::start(&options, |_| {}).is_ok_and(|mut session| session.initialize().is_ok())
}
