//! What the files on this machine say of one server. This is also the shape of `--json`.

use serde::Serialize;

use super::history::{Advice, Histories, LoggedFailure, Moment};
use crate::bridge::Route;
use crate::cli::edit::uninstall_command;
use crate::cli::servers::{Place, Server, check_folder, split_name};
use crate::config::CommandLine;
use crate::hosts::HostEntry;
use crate::oauth::Summary;
use crate::supervisor::Settings;
use crate::user::problem::Problem;

#[derive(Default, Serialize)]
pub struct Row {
    /// Its name in the config file, or else that of its first entry in a host.
    pub name: String,
    #[serde(rename = "configured")]
    pub is_configured: bool,
    pub url: Option<String>,
    pub profile: Option<String>,
    pub hosts: Vec<Installed>,
    /// What is wrong with its settings.
    pub problem: Option<Advice>,
    /// Where its default credential comes from, unless that is a login.
    pub credential: Option<String>,
    pub login: Option<Summary>,
    /// The guards in force, each as its flag is written.
    pub guards: Vec<String>,
    pub last_success: Option<Moment>,
    pub last_failure: Option<LoggedFailure>,
    pub review: Option<Review>,
}

#[derive(Serialize)]
pub struct Installed {
    pub host: String,
    pub entry: String,
    /// The folder for which alone Claude Code keeps the entry.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
}

/// The tools that `--lock-tools` withheld when they were last listed.
#[derive(Serialize)]
pub struct Review {
    pub tools: Vec<String>,
    /// Whether the server's instructions wait too.
    pub instructions: bool,
    pub command: String,
}

impl Row {
    pub fn of(server: &Server, histories: &mut Histories) -> Self {
        let mut row = match server.entries.first().map(check_entry) {
            Some(Err(problem)) => Self::broken(problem),
            _ => Self::of_startable(server, histories),
        };
        for entry in &server.entries {
            row.hosts.push(Installed {
                host: entry.host.name().into(),
                entry: entry.name().into(),
                project: entry.project().map(String::from),
            });
        }
        if !row.is_configured
            && let Some(entry) = server.entries.first()
        {
            row.name = entry.name().into();
        }
        row
    }

    fn of_startable(server: &Server, histories: &mut Histories) -> Self {
        let mut row = match server.settings() {
            Ok(settings) => Self::from_settings(&settings),
            Err(_) if server.has_gone() => Self::broken(gone(&server.entries)),
            Err(problem) => Self::broken(problem),
        };
        row.guards = server
            .command_line
            .iter()
            .flat_map(CommandLine::guards)
            .collect();
        if server.config.is_some() {
            row.name.clone_from(&server.name);
            row.is_configured = true;
        }
        let latest = histories.latest(&server.environment, row.logged_as(), row.profile.clone());
        row.last_success = latest.success;
        row.last_failure = latest.failure;
        row
    }

    fn broken(problem: Problem) -> Self {
        let mut row = Self::default();
        row.set_problem(problem);
        row
    }

    /// Whether a second entry adds nothing to this row but its host.
    pub fn is_same_server(&self, other: &Self) -> bool {
        let identity = |row: &Self| {
            serde_json::json!([
                row.name,
                row.is_configured,
                row.url,
                row.profile,
                row.problem,
                row.credential,
                row.login,
                row.guards
            ])
        };
        self.name == other.name && identity(self) == identity(other)
    }

    pub fn is_called(&self, word: &str) -> bool {
        let (place, name) = split_name(word);
        let mut entries = self.hosts.iter().filter(|own| own.entry == name);
        match place {
            Place::Anywhere => self.name == name || entries.next().is_some(),
            Place::Config => self.is_configured && self.name == name,
            Place::Host(host) => entries.any(|own| own.host == host.name()),
        }
    }

    /// The `server` of its lines in the history.
    pub fn logged_as(&self) -> String {
        match &self.url {
            Some(url) if !self.is_configured => url.clone(),
            _ => self.name.clone(),
        }
    }

    fn from_settings(settings: &Settings) -> Self {
        if let Some(fault) = &settings.bridge.fault {
            return Self::broken(fault.clone().into());
        }
        let mut row = Self {
            url: Some(settings.bridge.server.masked()),
            profile: settings.oauth.profile.clone(),
            ..Self::default()
        };
        if settings.bridge.routes.uses_login() {
            match settings.login().summary() {
                Ok(summary) => row.login = summary,
                Err(failure) => row.set_problem(failure.into()),
            }
        } else {
            row.credential = Some(settings.bridge.routes.describe(Route::DEFAULT));
        }
        if let Err(failure) = settings
            .headers
            .load(&settings.bridge.server, settings.environment())
        {
            row.set_problem(failure.into());
        }
        // With wrong settings a review would fail too, so that problem comes first.
        if settings.bridge.policy.lock && row.problem.is_none() {
            row.read_approvals(settings);
        }
        row
    }

    fn read_approvals(&mut self, settings: &Settings) {
        let review = || format!("run `{}`", settings.review_command());
        let files = settings.approval_files();
        let (approved, files) = match files.and_then(|files| Ok((files.read()?, files))) {
            Ok(read) => read,
            Err(unusable) => {
                let next = unusable.next.unwrap_or_else(review);
                return self.set_problem(Problem::new(unusable.cause, next));
            }
        };
        if let Some(why) = &approved.why_empty {
            let cause = format!("{why}, so every tool is withheld");
            self.set_problem(Problem::new(cause, review()));
        }
        let withheld = files.withheld(&approved);
        let instructions = withheld.iter().any(|one| one.tool.is_none());
        let mut tools = files.withheld_earlier();
        tools.extend(withheld.into_iter().filter_map(|one| one.tool));
        if instructions || !tools.is_empty() {
            self.review = Some(Review {
                tools: Vec::from_iter(tools),
                instructions,
                command: settings.review_command(),
            });
        }
    }

    fn set_problem(&mut self, Problem { cause, next }: Problem) {
        self.problem = Some(Advice { cause, next });
    }
}

/// Fails if the entry would not even start a bridge.
fn check_entry(entry: &HostEntry) -> Result<(), Problem> {
    check_folder(entry)?;
    entry.check_starts_bridge()
}

fn gone(entries: &[HostEntry]) -> Problem {
    let commands = Vec::from_iter(entries.iter().map(|entry| uninstall_command(entry, None)));
    let next = format!("put it back, or run {}", commands.join(" and "));
    Problem::new("it is no longer in the config file", next)
}
