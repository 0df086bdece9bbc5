//! The user's settings that the bridge needs for its decisions.

use std::time::Duration;

use super::routes::Routes;
use super::terms::Era;
use crate::redact::Url;
use crate::rpc::{ConfigKeys, Failure};

#[derive(Clone, Debug)]
pub struct Config {
    pub server: Url,
    /// Its name in the config file, if it has one.
    pub name: Option<String>,
    /// Set when the URL needs a variable that is unset. It is then the answer to every request.
    pub fault: Option<Failure>,
    /// The settings that came from the config file, for errors to point there.
    pub config_keys: ConfigKeys,
    pub limits: Limits,
    pub routes: Routes,
    /// Added to the `_meta` of each request that lacks these keys.
    pub meta: Vec<(String, String)>,
    /// What looks wrong with the user's headers or URL. It is added to the error for a refusal.
    pub credential_hint: Option<String>,
    /// The command that makes a new login, for errors.
    pub login_command: String,
    pub policy: Policy,
    pub transport: TransportChoice,
    /// The server's era, if the user has given it with `--protocol`.
    pub era: Option<Era>,
    pub translate: Translate,
    pub cookies: bool,
    /// How long the session may be idle before we ping the server.
    pub keep_alive: Option<Duration>,
    /// How long the host waits for the server, in all, before it gets the stored lists.
    pub start_wait: Duration,
    /// When a tool's call that is still running gets an interim result.
    pub detach_after: Option<Duration>,
    pub hides_output_schemas: bool,
    /// Whether tools are rewritten into what every host takes.
    pub portable_tools: bool,
    /// Whether a result's structured content reaches the host as text.
    pub text_results: bool,
    /// For `review` and `check`, which judge a tool as the guards do: its schemas are not translated.
    pub shows_tools_as_sent: bool,
    /// Whether we keep a stream open on which the server can start messages.
    pub listens: bool,
    /// Whether debug lines are logged. Otherwise they are not even built.
    pub verbose: bool,
    pub audit: bool,
}

#[derive(Clone, Debug)]
pub struct Limits {
    pub workers: usize,
    pub request_bytes: usize,
    pub response_bytes: usize,
    pub queue_bytes: usize,
    pub queue_timeout: Duration,
    pub retry_window: Duration,
    /// How long a call may go without a reply or progress.
    pub timeout: Duration,
    /// How long a call may take, even with progress.
    pub max_time: Duration,
}

impl Limits {
    /// How long a call has if the server reports no progress.
    pub fn time_without_progress(&self) -> Duration {
        self.timeout.min(self.max_time)
    }
}

/// Which tools the host may see and call. `guards/` enforces it.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    /// With no pattern here, every tool is allowed.
    pub allow: Vec<String>,
    pub deny: Vec<String>,
    /// Whether denying and confirming also go by the names that `--portable-tools` shows.
    pub has_portable_names: bool,
    pub read_only: bool,
    /// Whether a tool whose definition has changed is withheld.
    pub lock: bool,
    /// The command that approves such a change, for errors.
    pub review_command: String,
    /// The tools whose calls wait for confirmation.
    pub confirm: Vec<String>,
    pub confirm_writes: bool,
    /// Confirms, in place of the person at the host.
    pub confirm_command: Option<String>,
    pub fixed: Vec<FixedArgument>,
}

/// An argument that has one value in every call of the tools that match.
#[derive(Clone, Debug)]
pub struct FixedArgument {
    /// A tool's name, or a glob.
    pub tools: String,
    pub key: String,
    pub value: serde_json::Value,
}

impl Policy {
    pub fn has_guards(&self) -> bool {
        let judges_names = !self.allow.is_empty() || !self.deny.is_empty();
        judges_names || self.confirms_some() || self.needs_definitions()
    }

    /// Whether a guard goes by what the server says of its tools.
    pub fn needs_definitions(&self) -> bool {
        self.read_only || self.confirm_writes || self.lock || !self.fixed.is_empty()
    }

    pub fn confirms_some(&self) -> bool {
        !self.confirm.is_empty() || self.confirm_writes
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum TransportChoice {
    #[default]
    HttpFirst,
    SseFirst,
    HttpOnly,
    SseOnly,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Translate {
    #[default]
    Auto,
    Always,
    Never,
}
