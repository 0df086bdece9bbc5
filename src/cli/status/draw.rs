//! Draws a server's row for people.

use chrono::{DateTime, Local};

use super::history::Moment;
use super::row::Row;
use crate::cli::logins::describe_token;
use crate::cli::servers::ProjectServer;
use crate::cli::terminal::{
    BAD, BOLD, DIM, GOOD, WARNING, one_line, pad, paint, roughly, wrap_after,
};

const LABEL_COLUMNS: usize = 14;

pub fn row(row: &Row) -> String {
    let url = paint(DIM, one_line(row.url.as_deref().unwrap_or_default()));
    let mut lines = vec![format!(
        "{} {}  {url}",
        mark(row),
        paint(BOLD, one_line(&row.name))
    )];
    let mut add = |label: &str, text: &str| {
        let lead = format!("  {}", paint(DIM, pad(label, LABEL_COLUMNS)));
        lines.push(wrap_after(&lead, &one_line(text)));
    };
    add("hosts", &hosts(row));
    if let Some(problem) = &row.problem {
        add("problem", &problem.cause);
        add("next step", &problem.next);
    } else if let Some(credential) = &row.credential {
        add("credential", credential);
    } else {
        add("login", &login(row));
    }
    if !row.guards.is_empty() {
        add("guards", &row.guards.join(", "));
    }
    add(
        "last success",
        &row.last_success
            .as_ref()
            .map_or("none in the log".into(), moment),
    );
    let known_cause = row.problem.as_ref().map(|problem| &problem.cause);
    if let Some(failure) = &row.last_failure
        && Some(&failure.advice.cause) != known_cause
    {
        add(
            "last failure",
            &format!("{}: {}", moment(&failure.moment), failure.advice.cause),
        );
        add("next step", &failure.advice.next);
    }
    if let Some(review) = &row.review {
        let mut waiting = review.tools.clone();
        if review.instructions {
            waiting.push("the server's instructions".into());
        }
        add(
            "to review",
            &format!("{}; run `{}`", waiting.join(", "), review.command),
        );
    }
    lines.join("\n")
}

pub fn project(servers: &[ProjectServer]) -> String {
    let mut lines = vec![
        "This project names these too. If you trust it, add --project to use them.".to_owned(),
    ];
    for server in servers {
        let file = paint(DIM, one_line(&server.file));
        lines.push(format!("  {}  {file}", paint(BOLD, one_line(&server.name))));
    }
    lines.join("\n")
}

fn mark(row: &Row) -> String {
    // These times are all in UTC, so they compare as text.
    let success = row.last_success.as_ref().map(|success| &success.time);
    let failure = row
        .last_failure
        .as_ref()
        .map(|failure| &failure.moment.time);
    if row.problem.is_some() || failure > success {
        paint(BAD, "✗")
    } else if row.review.is_some() {
        paint(WARNING, "!")
    } else if success.is_some() {
        paint(GOOD, "✓")
    } else {
        paint(DIM, "-")
    }
}

fn hosts(row: &Row) -> String {
    let mut hosts = Vec::new();
    for installed in &row.hosts {
        let mut host = installed.host.clone();
        if installed.entry != row.name {
            host += &format!(" (as {})", installed.entry);
        }
        if let Some(folder) = &installed.project {
            host += &format!(" (in {folder})");
        }
        // Some hosts read several files.
        if !hosts.contains(&host) {
            hosts.push(host);
        }
    }
    if hosts.is_empty() {
        return format!("none; add it with `mcp-ferry install HOST {}`", row.name);
    }
    hosts.join(", ")
}

fn login(row: &Row) -> String {
    let Some(login) = &row.login else {
        return "none stored".into();
    };
    match &row.profile {
        Some(profile) => format!("as {profile}; its token {}", describe_token(login)),
        None => format!("its token {}", describe_token(login)),
    }
}

fn moment(moment: &Moment) -> String {
    let Ok(time) = moment.time.parse::<DateTime<Local>>() else {
        return moment.time.clone();
    };
    let age = (Local::now() - time).to_std().unwrap_or_default();
    let mut text = format!("{} ({} ago)", time.format("%F %R"), roughly(age));
    match moment.host.as_deref() {
        Some("mcp-ferry") => text += ", from the command line",
        Some(host) => text += &format!(", in {host}"),
        None => {}
    }
    text
}
