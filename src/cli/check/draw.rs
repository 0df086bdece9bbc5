//! Draws reports for people: a single one as a waterfall chart, several as one row each.

use std::collections::BTreeMap;

use super::report::{Report, StepFailure, StepResult, Verdict, count_tools};
use crate::cli::terminal::{
    self, ACCENT, BAD, BOLD, DIM, GOOD, WARNING, columns, escape_controls, one_line, pad, paint,
    wrap_after,
};
use crate::user::environment::Environment;

/// The columns of a row that come before its text, not counting the name: the mark and the time.
const ROW_LEAD_COLUMNS: usize = 14;
/// Longer instructions would push the steps off the screen.
const INSTRUCTION_LINES: usize = 8;

pub fn waterfall(report: &Report, environment: &Environment) -> String {
    let paragraphs = [
        title(report),
        step_lines(report, environment),
        era_lines(report),
        server_lines(report),
        sandbox_line(report),
        tools_by_credential(report, environment),
        warnings(&report.warnings, "  "),
        conclusion(report),
    ];
    join_non_empty(paragraphs, "\n\n")
}

pub fn rows(reports: &[Report]) -> String {
    let name_widths = reports.iter().map(|report| columns(&name(report)));
    let name_width = name_widths.max().unwrap_or_default();
    let shared = shared_warnings(reports);
    let mut lines = Vec::new();
    for report in reports {
        let own = report
            .warnings
            .iter()
            .filter(|warning| !shared.contains_key(warning.as_str()));
        lines.push(row(report, name_width));
        lines.push(warnings(own, &" ".repeat(name_width + ROW_LEAD_COLUMNS)));
    }
    for (warning, names) in shared {
        lines.push(warnings(
            [&format!("for {}: {warning}", names.join(", "))],
            "",
        ));
    }
    join_non_empty(lines, "\n")
}

/// The warnings that several servers have, as those from `[defaults]` do, with the servers' names.
fn shared_warnings(reports: &[Report]) -> BTreeMap<&str, Vec<String>> {
    let mut servers: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    for report in reports {
        for warning in &report.warnings {
            servers.entry(warning).or_default().push(name(report));
        }
    }
    servers.retain(|_, names| names.len() > 1);
    servers
}

fn row(report: &Report, name_width: usize) -> String {
    let indent = " ".repeat(name_width + ROW_LEAD_COLUMNS);
    let name = pad(&paint(BOLD, name(report)), name_width);
    let total = time(report.total_ms());
    let lead = |mark| format!("{mark} {name} {total:>8}   ");
    match report.failure() {
        Some((step, failure)) => {
            let label = paint(BAD, format!("{}:", step.label()));
            let text = format!("{label} {}", one_line(&failure.cause));
            wrap_after(&lead(paint(BAD, "✗")), &text) + &advice(failure, &indent)
        }
        None => {
            let tools = count_tools(&report.tools);
            let url = paint(DIM, report.url.as_deref().unwrap_or_default());
            format!("{}{tools:9}  {url}", lead(paint(GOOD, "✓")))
        }
    }
}

fn name(report: &Report) -> String {
    one_line(report.name.as_deref().unwrap_or_default())
}

fn title(report: &Report) -> String {
    let mut parts = Vec::new();
    if report.name.is_some() {
        parts.push(paint(BOLD, name(report)));
    }
    parts.extend(report.url.clone());
    parts.join("  ")
}

/// One line for each step, with a bar that shows when it started and how long it took.
fn step_lines(report: &Report, environment: &Environment) -> String {
    let total_ms = report.total_ms().max(f64::MIN_POSITIVE);
    let chart_width = terminal::width() / 5;
    let column_at = |ms: f64| (ms / total_ms * chart_width as f64).round() as usize;
    let mut elapsed_ms = 0.0;
    let mut lines = Vec::new();
    for StepResult { step, ms, verdict } in &report.steps {
        let start = column_at(elapsed_ms).min(chart_width - 1);
        elapsed_ms += ms;
        let end = column_at(elapsed_ms).min(chart_width);
        let (mark, colour, found) = match verdict {
            Verdict::Passed { found } => {
                (paint(GOOD, "✓"), ACCENT, shorten_home(found, environment))
            }
            Verdict::Failed(_) => (paint(BAD, "✗"), BAD, "failed".into()),
        };
        let bar = match end.saturating_sub(start) {
            0 => "▏".into(),
            length => "█".repeat(length),
        };
        let chart = pad(&(" ".repeat(start) + &paint(colour, bar)), chart_width);
        let lead = format!("  {mark} {:13} {:>8}  {chart}  ", step.label(), time(*ms));
        lines.push(wrap_after(&lead, &found));
    }
    lines.join("\n")
}

/// One line for a host of each era. A failure's cause is in the warning or the error below.
fn era_lines(report: &Report) -> String {
    let mut lines = Vec::new();
    for era in &report.eras {
        let found = match &era.verdict {
            Verdict::Passed { found } => one_line(found),
            Verdict::Failed(_) => paint(BAD, "fails"),
        };
        lines.push(format!("  a {} host: {found}", era.host));
    }
    lines.join("\n")
}

/// What the server says of itself: its capabilities, and its instructions for the model.
fn server_lines(report: &Report) -> String {
    let Some(capabilities) = report.capabilities.as_object() else {
        return String::new();
    };
    let mut names = Vec::new();
    for (name, details) in capabilities {
        let details = details.as_object().into_iter().flatten();
        let offered = details.filter(|(_, value)| **value != false);
        let offered: Vec<_> = offered.map(|(key, _)| key.as_str()).collect();
        if offered.is_empty() {
            names.push(name.clone());
        } else {
            names.push(format!("{name} ({})", offered.join(", ")));
        }
    }
    if names.is_empty() {
        names.push("none".into());
    }
    let mut lines = vec![wrap_after("  capabilities: ", &one_line(&names.join(", ")))];
    let instructions = report.instructions.as_deref().unwrap_or_default().trim();
    if !instructions.is_empty() {
        let text = wrap_after("  instructions: ", &escape_controls(instructions));
        lines.extend(text.lines().take(INSTRUCTION_LINES).map(String::from));
        let more = text.lines().skip(INSTRUCTION_LINES).count();
        if more > 0 {
            let note = format!("({}; --json has all)", terminal::count(more, "more line"));
            lines.push(format!("{:16}{}", "", paint(DIM, note)));
        }
    }
    lines.join("\n")
}

fn sandbox_line(report: &Report) -> String {
    let Some(proof) = report.sandbox.as_ref().filter(|_| report.ok) else {
        return String::new();
    };
    let mark = if proof.is_complete() {
        paint(GOOD, "✓")
    } else {
        paint(WARNING, "!")
    };
    wrap_after(&format!("  {mark} sandbox  "), &proof.describe())
}

/// The tools, grouped by the credential that a call would carry. Blocked tools come last.
fn tools_by_credential(report: &Report, environment: &Environment) -> String {
    let mut tools: Vec<_> = report.tools.iter().collect();
    tools.sort_by_key(|tool| tool.blocked.is_some());
    let mut groups: Vec<(String, Vec<String>)> = Vec::new();
    for tool in tools {
        let mut heading = match (&tool.credential, &tool.confirmed_by) {
            (Some(credential), Some(who)) => format!("with {credential}, once confirmed by {who}"),
            (Some(credential), None) => format!("with {credential}"),
            (None, _) => tool.blocked.clone().unwrap_or_default(),
        };
        for (key, value) in &tool.fixed_arguments {
            heading += &one_line(&format!(", with {key} fixed to {value}"));
        }
        match groups.iter_mut().find(|(known, _)| *known == heading) {
            Some((_, names)) => names.push(one_line(&tool.name)),
            None => groups.push((heading, vec![one_line(&tool.name)])),
        }
    }
    let mut lines = Vec::new();
    for (heading, names) in groups {
        let count = paint(BOLD, terminal::count(names.len(), "tool"));
        lines.push(format!("  {count} {}", shorten_home(&heading, environment)));
        lines.push(paint(DIM, wrap_after("    ", &names.join(", "))));
    }
    lines.join("\n")
}

fn warnings<'a>(warnings: impl IntoIterator<Item = &'a String>, indent: &str) -> String {
    let lead = format!("{indent}{} ", paint(WARNING, "warning:"));
    let lines = warnings
        .into_iter()
        .map(|warning| wrap_after(&lead, &one_line(warning)));
    join_non_empty(lines, "\n")
}

fn conclusion(report: &Report) -> String {
    let Some((_, failure)) = report.failure() else {
        let ready = paint(GOOD.bold(), "Ready");
        let but = if report.obstacles.is_empty() {
            ""
        } else {
            ", but some hosts need --portable-tools"
        };
        return format!("  {ready} in {}{but}", time(report.total_ms()));
    };
    let lead = format!("  {} ", paint(BAD, "error:"));
    wrap_after(&lead, &one_line(&failure.cause)) + &advice(failure, "  ")
}

/// The lines below a failure: what the server answered, if anything, and what to do next.
fn advice(failure: &StepFailure, indent: &str) -> String {
    let line = |label: String, text: &str| {
        let lead = format!("{indent}{label} ");
        format!("\n{}", wrap_after(&lead, &one_line(text)))
    };
    let mut advice = String::new();
    if let Some(body) = failure.http.as_ref().and_then(|http| http.body.as_deref()) {
        advice += &line(paint(DIM, " body:"), body);
    }
    advice + &line(paint(GOOD, "  tip:"), &failure.next)
}

/// Writes `~` for the home folder at the start of a path.
fn shorten_home(text: &str, environment: &Environment) -> String {
    match environment.home() {
        // A home of `/` would match every path.
        Some(home) if home.parent().is_some() => {
            one_line(&text.replace(&format!(" {}/", home.display()), " ~/"))
        }
        _ => one_line(text),
    }
}

fn time(ms: f64) -> String {
    match ms {
        ..9.95 => format!("{ms:.1} ms"),
        ..999.5 => format!("{ms:.0} ms"),
        _ => format!("{:.1} s", ms / 1000.0),
    }
}

fn join_non_empty(parts: impl IntoIterator<Item = String>, separator: &str) -> String {
    let parts: Vec<_> = parts.into_iter().filter(|part| !part.is_empty()).collect();
    parts.join(separator)
}
