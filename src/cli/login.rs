//! `mcp-ferry login` and `logout`.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use clap::Args;
use serde_json::{Value, json};

use super::exit::{Error, Exit};
use super::input::{Input, InputLine};
use super::servers::{self, Sameness};
use super::terminal::{self, BOLD, DIM, GOOD, eprint, escape_controls, one_line, paint, warn};
use super::{logins, outcome};
use crate::bridge::Route;
use crate::config::{Flag, ServerFlags};
use crate::oauth::{self, Progress, Summary};
use crate::rpc::{Failure, Level, LogEntry, Stage};
use crate::supervisor::{Settings, remove_stored_lists};
use crate::user::environment::Environment;
use crate::user::problem::Problem;

#[derive(Args)]
pub struct Login {
    /// Only print the address, and take the one that the browser ends at from stdin
    #[arg(long)]
    no_browser: bool,
    /// The server's URL, or a name that `status` shows
    server: String,
    #[command(flatten)]
    target: Target,
}

#[derive(Args)]
pub struct Logout {
    /// The server's URL, or a name that `status` shows
    #[arg(required_unless_present_any = ["key", "all"])]
    server: Option<String>,
    /// The login that `mcp-ferry logins` shows with this key, whatever flags it was made with
    #[arg(long, conflicts_with = "server")]
    key: Option<String>,
    /// Every stored login
    #[arg(long, conflicts_with_all = ["server", "key"])]
    all: bool,
    #[command(flatten)]
    target: Target,
}

#[derive(Args)]
struct Target {
    /// The callback's port, as --callback-port
    port: Option<String>,
    /// Print the result, or {"error": ...}, as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    flags: ServerFlags,
}

impl Login {
    pub fn run(self) -> Exit {
        let settings = self.target.settings(&self.server)?;
        check_login_is_used(&settings)?;
        let keys = settings.bridge.config_keys.clone();
        let result = log_in(&settings, !self.no_browser);
        let summary = result
            .map_err(|failure| Error::reported(keys.point_to_file(failure), self.target.json))?;
        if self.target.json {
            terminal::print_json(json!(summary))?;
        } else {
            let logged_in = paint(GOOD, "Logged in");
            terminal::print(format!("{logged_in} to {}", logins::describe(&summary)))?;
        }
        if let Some(folder) = unusual_state_home(self.target.flags.environment()) {
            let note = format!(
                "A host finds this login only with XDG_STATE_HOME={} in its entry.",
                folder.display()
            );
            eprint(paint(DIM, note));
        }
        if settings.oauth.has_implied_profile() && !self.target.json {
            let note = "A host finds this login if its entry has this --profile, or the same # in \
                        its URL and the same MCP_REMOTE_CONFIG_DIR. For the server's usual login, \
                        add --profile ''.";
            eprint(paint(DIM, note));
        }
        Ok(0)
    }
}

impl Logout {
    pub fn run(self) -> Exit {
        if self.all {
            let as_json = self.target.json;
            return outcome::report(as_json, || log_out_of_all(&self.target.flags));
        }
        let settings = match &self.key {
            Some(key) => self.settings_of_stored(key)?,
            None => self
                .target
                .settings(self.server.as_deref().unwrap_or_default())?,
        };
        let keys = settings.bridge.config_keys.clone();
        let fail = |failure| Error::reported(keys.point_to_file(failure), self.target.json);
        let login = usable_login(settings.clone()).map_err(fail)?;
        let logout = match &self.key {
            Some(key) => login.log_out_by_key(key, &mut show_warning),
            None => login.log_out(&mut show_warning),
        };
        let logout = logout.map_err(fail)?;
        if logout.removed {
            after_logout(&settings);
        }
        if self.target.json {
            terminal::print_json(json!(logout))?;
            return Ok(0);
        }
        let server = login.server.masked();
        terminal::print(describe_logout(&logout, &server))?;
        Ok(0)
    }

    /// The settings for the server of the stored login with this key.
    fn settings_of_stored(&self, key: &str) -> Result<Settings, Error> {
        let fail = |failure| Error::reported(failure, self.target.json);
        let logins = oauth::stored_logins(self.target.flags.environment(), drop).map_err(fail)?;
        let Some(stored) = logins.into_iter().find(|login| login.key == key) else {
            let cause = "no login that can be opened has that key";
            return Err(fail(Failure::new(
                Stage::Auth,
                cause,
                "run `mcp-ferry logins`",
            )));
        };
        Ok(settings_of(&stored, &self.target.flags)?)
    }
}

impl Target {
    fn settings(&self, server: &str) -> Result<Settings, Problem> {
        match &self.port {
            Some(port) => self.flags.settings(&[server.into(), port.clone()]),
            None => servers::command_line(server, &self.flags, Sameness::Account)?.settings(),
        }
    }
}

/// The settings for the server of a stored login.
fn settings_of(stored: &Summary, flags: &ServerFlags) -> Result<Settings, Problem> {
    let mut command_line = flags.command_line(std::slice::from_ref(&stored.server))?;
    // Nothing goes to the server, and a login over plain HTTP was allowed when it was made.
    command_line.flags.push(Flag::switch("allow-http"));
    let mut settings = command_line.settings()?;
    settings.oauth.profile = stored.profile.clone();
    Ok(settings)
}

/// Ends every login. One that fails does not hold the others back. Returns what `--json` prints.
pub fn log_out_of_all(flags: &ServerFlags) -> Result<Value, Error> {
    let mut failures = Vec::new();
    let logins = oauth::stored_logins(flags.environment(), |failure| failures.push(failure))?;
    if logins.is_empty() && failures.is_empty() {
        terminal::print("There are no logins.")?;
    }
    let mut ended = Vec::new();
    for stored in &logins {
        let settings = settings_of(stored, flags)?;
        match settings
            .login()
            .log_out_by_key(&stored.key, &mut show_warning)
        {
            Ok(logout) => {
                after_logout(&settings);
                terminal::print(describe_logout(&logout, &one_line(&stored.server)))?;
                ended.push(json!({"server": stored.server, "profile": stored.profile, "revoked": logout.revoked}));
            }
            Err(failure) => failures.push(failure),
        }
    }
    for failure in &failures {
        warn(failure.to_string());
    }
    if !failures.is_empty() {
        let cause = format!(
            "{} could not be ended",
            terminal::count(failures.len(), "login")
        );
        return Err(Error::failed(cause, "see the warnings, and run this again"));
    }
    Ok(json!({"logins": ended}))
}

fn after_logout(settings: &Settings) {
    remove_stored_lists(settings);
    record(
        settings,
        LogEntry::new(Level::Info, "logged-out", "logged out"),
    );
}

fn describe_logout(logout: &oauth::Logout, server: &str) -> String {
    if !logout.removed {
        format!("There is no login to {server} with these flags; `mcp-ferry logins` lists all.")
    } else if logout.revoked {
        format!("Logged out of {server}, and revoked its tokens.")
    } else {
        format!("Logged out of {server}. Its tokens are deleted here, but not revoked.")
    }
}

/// Logs in on the terminal, and notes the result in the history.
pub fn log_in(settings: &Settings, opens_browser: bool) -> Result<Summary, Failure> {
    let result = usable_login(settings.clone()).and_then(|login| prompt(&login, opens_browser));
    if result.is_ok() {
        remove_stored_lists(settings);
    }
    let entry = match &result {
        Ok(_) => LogEntry::new(Level::Info, "logged-in", "logged in"),
        Err(failure) => LogEntry::failure(Level::Error, "login-failed", failure),
    };
    record(settings, entry);
    result
}

fn prompt(login: &oauth::Login, opens_browser: bool) -> Result<Summary, Failure> {
    let mut unused_input = Some(Input::unlimited());
    let is_over = &AtomicBool::new(false);
    thread::scope(|scope| {
        let mut on_progress = |progress| match progress {
            Progress::LogEntry(entry) if entry.event == oauth::URL_EVENT => {
                let is_device_login = entry.fields.get("user_code").is_some_and(Value::is_string);
                if !is_device_login && let Some(mut input) = unused_input.take() {
                    input.start();
                    let login = login.clone();
                    scope.spawn(move || read_pasted_addresses(input, &login, is_over));
                }
                show_prompt(&entry);
            }
            other => show_warning(other),
        };
        let result = login.log_in(opens_browser, &mut on_progress);
        is_over.store(true, Ordering::Relaxed);
        result
    })
}

/// Adds a line to the history, as a bridge would.
fn record(settings: &Settings, entry: LogEntry) {
    if let Some(history) = settings.history_file() {
        let mut origin = settings.log_origin();
        origin.host = Some("mcp-ferry".into());
        history.add(&origin, &entry);
    }
}

/// Fails if the settings are incomplete, as when a variable in the URL is unset.
fn usable_login(settings: Settings) -> Result<oauth::Login, Failure> {
    match settings.bridge.fault {
        Some(fault) => Err(fault),
        None => Ok(settings.login()),
    }
}

/// Refuses a login that the bridge would ignore when it runs with the same flags.
fn check_login_is_used(settings: &Settings) -> Result<(), Problem> {
    let routes = &settings.bridge.routes;
    if routes.uses_login() {
        return Ok(());
    }
    let (why, next) = if routes.is_given_a_credential(Route::DEFAULT) {
        (
            "the server is given a credential",
            "leave out the Authorization header, --cap-* or --aws-sigv4",
        )
    } else {
        ("--login is off", "add --login manual")
    };
    let cause = format!("a login would not be used: {why}");
    let at_fault = [
        "--login",
        "--aws-sigv4",
        "capability file",
        "credential command",
        "--header",
    ];
    let pointer = settings.bridge.config_keys.pointer(&at_fault);
    Err(Problem::new(
        cause,
        next.to_owned() + &pointer.unwrap_or_default(),
    ))
}

fn show_prompt(entry: &LogEntry) {
    let field = |name| entry.fields.get(name)?.as_str().map(escape_controls);
    let url = field("url").unwrap_or_default();
    eprint(format!("To log in, open\n\n  {url}\n"));
    match field("user_code") {
        Some(code) => eprint(format!("and enter the code {}", paint(BOLD, code))),
        None if io::stdin().is_terminal() => eprint(
            "If the browser is on another machine, it ends at a page that does not load. Paste \
             its address here.",
        ),
        None => eprint(
            "Waiting for the browser to come back to this machine. If it is on another one, run \
             this in a terminal, or forward the port of the redirect URI.",
        ),
    }
}

/// Hands each line of stdin to the waiting login.
fn read_pasted_addresses(mut input: Input, login: &oauth::Login, is_over: &AtomicBool) {
    const PAUSE: Duration = Duration::from_millis(20);
    while !is_over.load(Ordering::Relaxed) {
        match input.next_line(PAUSE) {
            Ok(None) => {}
            Ok(Some(InputLine::Whole(line))) => {
                let line = String::from_utf8_lossy(&line);
                if !line.trim().is_empty()
                    && let Err(failure) = login.paste(line.trim())
                {
                    warn(failure.to_string());
                }
            }
            Ok(Some(InputLine::TooLong(why))) => warn(format!("{}; {}", why.cause, why.next)),
            Ok(Some(InputLine::End)) | Err(_) => return,
        }
    }
}

fn show_warning(progress: Progress) {
    if let Progress::LogEntry(entry) = progress
        && entry.level <= Level::Warn
    {
        warn(&entry.message);
    }
}

/// `XDG_STATE_HOME`, if it is not the default. Hosts do not pass that variable on.
fn unusual_state_home(environment: &Environment) -> Option<PathBuf> {
    let folder = environment.folder_variable("XDG_STATE_HOME")?;
    let default = environment.home().map(|home| home.join(".local/state"));
    (Some(&folder) != default.as_ref()).then_some(folder)
}
