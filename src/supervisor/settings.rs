//! Everything that a session needs to know, checked and with its defaults filled in.

use std::path::PathBuf;
use std::time::Duration;

use ring::digest::{SHA256, digest};
use serde_json::{Value, json};

use crate::approvals::{ApprovalFiles, Unusable};
use crate::bridge::{self, Route};
use crate::credential::{self, capability_path};
use crate::net::{HeaderSources, Network};
use crate::oauth::{self, Login};
use crate::redact::{MASK, is_secret_name, replace_path_tokens};
use crate::rpc::{Failure, Level, LogEntry};
use crate::store::history::{HistoryFile, Origin};
use crate::store::selector::Purpose;
use crate::user::environment::{self, Environment, Folder};
use crate::user::text;
use crate::worker::{ReadTimeouts, SandboxChoice};

/// Paths that are strings here still hold their `~` and `${VAR}`. They are expanded when used, so
/// that a mistake in one becomes an error reply, which hosts show, and not an exit.
#[derive(Clone, Debug)]
pub struct Settings {
    pub bridge: bridge::Config,
    pub network: Network,
    pub headers: HeaderSources,
    pub oauth: oauth::Options,
    pub cap_ttl: Duration,
    /// With `None`, their number follows demand.
    pub spares: Option<usize>,
    pub warm: Duration,
    pub spawn: SpawnChoice,
    pub sandbox: SandboxChoice,
    pub requests_per_worker: usize,
    pub read_timeouts: ReadTimeouts,
    pub read_chunk_bytes: usize,
    /// `None` logs nothing.
    pub log_level: Option<Level>,
    /// The same, unless a subcommand reads the bridge's stderr and needs more.
    pub stderr_level: Option<Level>,
    pub keeps_history: bool,
    /// What is doubtful about these settings. It is logged at the start.
    pub warnings: Vec<LogEntry>,
    pub log_file: Option<String>,
    pub audit_file: Option<String>,
    pub trace_file: Option<String>,
    /// Whether to keep stored lists.
    pub cache: bool,
    pub lock_file: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum SpawnChoice {
    #[default]
    Auto,
    Fork,
    Exec,
}

impl Settings {
    /// The one in which they were read.
    pub fn environment(&self) -> &Environment {
        &self.oauth.environment
    }

    /// Its name stands for the server and for how it is reached, since each user may see other
    /// tools. Earlier releases' lists are found by it, so what is hashed must stay the same.
    pub fn stored_lists_path(&self) -> Option<PathBuf> {
        let name = self.hash_with(json!(self.login().key().ok()?)).ok()?;
        Some(
            self.environment()
                .folder(Folder::Cache)?
                .join(name + ".json"),
        )
    }

    fn header_command(&self) -> Option<&str> {
        match &self.bridge.routes.shared()?.origin {
            credential::Origin::Command(command) => Some(command),
            _ => None,
        }
    }

    /// Names the server and who uses it. The headers count as they are written. A new token in a variable
    /// or a file must not make a new account.
    fn lasting_identity(&self) -> Result<String, Failure> {
        let mut without_headers = Login {
            headers: HeaderSources::default(),
            ..self.login()
        };
        if without_headers.options.has_implied_profile() {
            // Older releases implied none, and their approvals must still be found.
            without_headers.options.profile = None;
        }
        self.hash_with(json!([without_headers.key()?, self.headers]))
    }

    fn hash_with(&self, login: Value) -> Result<String, Failure> {
        const NAME_BYTES: usize = 16;
        let routes = &self.bridge.routes;
        let capability = match routes.own(Route::DEFAULT).map(|own| &own.origin) {
            Some(credential::Origin::File(template)) => {
                capability_path(template, self.environment())?
                    .display()
                    .to_string()
            }
            Some(credential::Origin::Command(command)) => command.clone(),
            Some(credential::Origin::Aws { profile }) => {
                json!(["aws", profile, self.environment().variable("AWS_PROFILE")]).to_string()
            }
            Some(credential::Origin::Login) | None => String::new(),
        };
        let mut parts = vec![
            login,
            json!(capability),
            json!(self.network.trust.client_cert),
        ];
        // A gateway's headers may be all that tells two users apart.
        parts.extend(self.header_command().map(Value::from));
        let hash = digest(&SHA256, Value::Array(parts).to_string().as_bytes());
        Ok(text::hex(&hash.as_ref()[..NAME_BYTES]))
    }

    pub fn approval_files(&self) -> Result<ApprovalFiles, Unusable> {
        let account = self.lasting_identity();
        let state = self.environment().folder(Folder::State);
        Ok(ApprovalFiles {
            server: self.server_key(),
            has_query: self.bridge.server.query().is_some(),
            account: account.map_err(|failure| Unusable::new(failure.cause, failure.next))?,
            folder: state.map(|state| state.join("tools")),
            lock_file: self.lock_file.clone(),
        })
    }

    /// What approvals belong to: the URL's origin and path, less its tokens.
    pub fn server_key(&self) -> String {
        let url = &self.bridge.server;
        let mut path = url.path().to_owned();
        // A token that does not look like one is known by the name of its variable.
        let typed_path = self.oauth.typed_url.split('?').next().unwrap_or_default();
        for name in environment::names_in(typed_path).filter(|name| is_secret_name(name)) {
            let token = self.environment().variable(name);
            if let Some(token) = token.filter(|token| !token.is_empty()) {
                path = path.replace(&token, MASK);
            }
        }
        let location = format!("{}://{}{path}", url.scheme(), url.authority());
        replace_path_tokens(&location, |_| MASK.into())
    }

    /// The `review` command for these settings. Call it only for a message that is shown, since it
    /// may write a record of the launch.
    pub fn review_command(&self) -> String {
        format!(
            "mcp-ferry review {}",
            self.oauth
                .selector
                .advise(Purpose::Review, self.environment())
        )
    }

    /// `None` if no history is to be kept.
    pub fn history_file(&self) -> Option<HistoryFile> {
        if !self.keeps_history {
            return None;
        }
        HistoryFile::locate(self.environment())
    }

    pub fn log_origin(&self) -> Origin {
        Origin {
            name: self.bridge.name.clone(),
            url: self.bridge.server.masked(),
            profile: self.oauth.profile.clone(),
            host: None,
        }
    }

    pub fn login(&self) -> Login {
        Login {
            server: self.bridge.server.clone(),
            headers: self.headers.clone(),
            header_command: self.header_command().map(String::from),
            network: self.network.clone(),
            options: self.oauth.clone(),
        }
    }
}
