//! Shows on stderr what happens while `tools` or `call` waits: progress, a login, warnings.

use std::io::{self, IsTerminal, Write};

use serde::Deserialize;
use serde_json::Value;

use super::exit::Error;
use super::host_era::HostEra;
use super::inner_bridge::{BridgeOptions, Purpose};
use super::request_error::RequestError;
use super::session::{Session, SideMessage};
use super::terminal::{ACCENT, BAD, DIM, WARNING, eprint, escape_controls, one_line, paint};
use crate::config::CommandLine;
use crate::oauth::URL_EVENT;
use crate::rpc::{Json, Level, Message, Method};

const BAR_COLUMNS: usize = 28;
/// The width of the piece that travels along the bar when the total is not known.
const MARKER_COLUMNS: usize = 4;

const ERASE_LINE: &str = "\r\x1b[K";
const WRAP_OFF: &str = "\x1b[?7l";
const WRAP_ON: &str = "\x1b[?7h";

/// Starts a session whose progress is displayed.
///
/// It retries only briefly, because a person at a terminal would rather hear that a server is down.
pub fn start_session(
    command_line: CommandLine,
    purpose: Purpose,
) -> Result<Session<'static>, Error> {
    let command_line = command_line.with_default("retry-window", "2s");
    let mut display = ProgressDisplay {
        level: command_line.settings()?.log_level,
        bar_is_shown: false,
        typing: None,
    };
    let options = BridgeOptions {
        command_line,
        purpose,
        path: None,
    };
    let session = Session::start(&options, move |message| display.show(message))?;
    Ok(session)
}

/// Opens a session as a host with every capability, since some servers list more tools to one.
/// Also returns what the server says of itself.
pub fn open_for_listing(
    command_line: &CommandLine,
    purpose: Purpose,
    era: HostEra,
) -> Result<(Session<'static>, Value), RequestError> {
    let mut session = start_session(command_line.clone(), purpose)?;
    session.declare_every_capability();
    let server = match session.open(era) {
        // An older server may refuse a capability that it does not know.
        Err(RequestError::Rpc(error)) if error.is_servers_refusal() => {
            session = start_session(command_line.clone(), purpose)?;
            session.open(era)?
        }
        opened => opened?,
    };
    Ok((session, server))
}

struct ProgressDisplay {
    /// The user's `--log-level`. `None` is silence.
    level: Option<Level>,
    bar_is_shown: bool,
    /// What has to be shown again below each line that is printed.
    typing: Option<String>,
}

impl ProgressDisplay {
    fn show(&mut self, message: SideMessage) {
        match message {
            SideMessage::Log(entry) => self.show_log(&entry),
            SideMessage::MakeRoom => self.erase_bar(),
            SideMessage::Typing(typing) => self.typing = typing,
            SideMessage::Notification(message) => match message.method() {
                Some(Method::Progress) if self.level >= Some(Level::Info) => {
                    self.show_progress(&message)
                }
                Some(Method::LogMessage) => self.show_server_log(&message),
                _ => {}
            },
        }
    }

    fn show_log(&mut self, entry: &Value) {
        if self.level == Some(Level::Debug) {
            return self.print(&paint(DIM, escape_controls(&entry.to_string())));
        }
        let level = Level::deserialize(&entry["level"]).ok();
        // An entry with an id is about a request, and that request's reply says the same.
        if level > self.level || entry.get("id").is_some() {
            return;
        }
        let message = one_line(entry["message"].as_str().unwrap_or_default());
        // A host need not care about a new session, but a person who has built up state in one does.
        let is_warning = level <= Some(Level::Warn) || entry["event"] == "session-restored";
        if entry["event"] == URL_EVENT || entry["event"] == "logged-in" {
            self.print(&message);
        } else if is_warning {
            self.print(&format!("{} {message}", paint(WARNING, "warning:")));
        }
    }

    fn show_server_log(&mut self, message: &Message) {
        let name = message
            .string_at(&["params", "level"])
            .unwrap_or("info".into());
        let (level, style) = match &*name {
            "debug" => (Level::Debug, DIM),
            "warning" => (Level::Warn, WARNING),
            "error" | "critical" | "alert" | "emergency" => (Level::Error, BAD),
            _ => (Level::Info, DIM),
        };
        if Some(level) > self.level {
            return;
        }
        let label = match message.string_at(&["params", "logger"]) {
            Some(logger) => format!("server {name} ({logger}):"),
            None => format!("server {name}:"),
        };
        let data = message.at(&["params", "data"]).unwrap_or(Json::EMPTY);
        let text = data.string().unwrap_or(data.text().into());
        self.print(&format!(
            "{} {}",
            paint(style, one_line(&label)),
            one_line(&text)
        ));
    }

    fn show_progress(&mut self, message: &Message) {
        let number = |key| message.at(&["params", key])?.text().parse::<f64>().ok();
        let done = number("progress").unwrap_or_default();
        let total = number("total").filter(|total| *total > 0.0);
        let amount = match total {
            Some(total) => format!("{}/{}", round(done), round(total)),
            None => round(done).to_string(),
        };
        let text = message.string_at(&["params", "message"]);
        let text = one_line(&text.unwrap_or_default());
        if !io::stderr().is_terminal() {
            return eprint(format!("progress: {amount} {text}").trim_end());
        }
        // Only one line is erased next time, so a long text must not wrap onto a second.
        let _ = write!(io::stderr(), "{ERASE_LINE}{WRAP_OFF}");
        let _ = write!(anstream::stderr(), "{} {amount} {text}", bar(done, total));
        let _ = write!(io::stderr(), "{WRAP_ON}");
        self.bar_is_shown = true;
    }

    fn print(&mut self, line: &str) {
        self.erase_bar();
        let Some(typing) = &self.typing else {
            return eprint(line);
        };
        let _ = write!(io::stderr(), "{ERASE_LINE}");
        let _ = write!(anstream::stderr(), "{line}\n{typing}");
    }

    fn erase_bar(&mut self) {
        if self.bar_is_shown {
            let _ = write!(io::stderr(), "{ERASE_LINE}");
            self.bar_is_shown = false;
        }
    }
}

impl Drop for ProgressDisplay {
    fn drop(&mut self) {
        self.erase_bar();
    }
}

fn bar(done: f64, total: Option<f64>) -> String {
    let (before, filled) = match total {
        Some(total) => {
            let share = (done / total).clamp(0.0, 1.0);
            (0, (share * BAR_COLUMNS as f64) as usize)
        }
        None => {
            let positions = BAR_COLUMNS - MARKER_COLUMNS + 1;
            (done as usize % positions, MARKER_COLUMNS)
        }
    };
    let empty = |columns: usize| paint(DIM, "─".repeat(columns));
    empty(before) + &paint(ACCENT, "━".repeat(filled)) + &empty(BAR_COLUMNS - before - filled)
}

/// Rounds to two decimals.
fn round(number: f64) -> f64 {
    (number * 100.0).round() / 100.0
}
