//! Why a subcommand's request got no result.

use std::io;

use serde::Deserialize;
use serde_json::{Value, json};

use super::exit::{Error, Exit};
use super::terminal;
use crate::rpc::{HttpDetails, Stage, code};
use crate::sys::Signal;

pub const EXIT_AFTER_CTRL_C: u8 = 130;

pub enum RequestError {
    Rpc(Box<RpcError>),
    /// The user pressed Ctrl-C, or another signal came.
    Interrupted(Signal),
}

/// A JSON-RPC error, from the server or from the bridge.
pub struct RpcError {
    /// Only the bridge's own errors have a stage.
    pub stage: Option<Stage>,
    pub cause: String,
    pub next: String,
    pub http: Option<HttpDetails>,
    /// The whole `error` member of the reply.
    pub json: Value,
}

impl RpcError {
    /// Whether the server has answered, and has refused the request itself and not our credential.
    pub fn is_servers_refusal(&self) -> bool {
        let status = self.http.as_ref().map(|http| http.status);
        match self.stage {
            None => true,
            Some(Stage::Auth | Stage::Credential) => false,
            Some(_) => status.is_some_and(|status| !matches!(status, 401 | 403)),
        }
    }
}

impl RequestError {
    /// Reads the `error` member of a reply.
    pub fn from_reply(error: Value) -> Self {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let data = &error["data"];
        let mut stage = None;
        if data["source"] == "mcp-ferry" {
            stage = Stage::deserialize(&data["stage"]).ok();
        }
        let (cause, next) = if stage.is_some() {
            (text(&data["cause"]), text(&data["next"]))
        } else {
            let message = text(&error["message"]);
            let cause = format!("the server answered error {}: {message}", error["code"]);
            (cause, String::new())
        };
        Self::Rpc(Box::new(RpcError {
            stage,
            cause,
            next,
            http: HttpDetails::deserialize(&data["http"]).ok(),
            json: error,
        }))
    }

    /// An error that the command found by itself, and that did not come in a reply.
    pub fn local(cause: &str, next: &str) -> Self {
        Self::Rpc(Box::new(RpcError {
            stage: None,
            cause: cause.into(),
            next: next.into(),
            http: None,
            json: json!({"code": code::INTERNAL_ERROR, "message": format!("{cause}; {next}")}),
        }))
    }

    pub fn is_ctrl_c(&self) -> bool {
        matches!(self, Self::Interrupted(signal) if signal.exit_status() == EXIT_AFTER_CTRL_C)
    }

    /// Adds `tip`, unless the error has advice of its own.
    #[must_use]
    pub fn or_advise(mut self, tip: &str) -> Self {
        if let Self::Rpc(error) = &mut self
            && error.next.is_empty()
        {
            error.next = tip.into();
        }
        self
    }

    /// Ends the command. Under `--json` the error goes to stdout, where a script expects it.
    pub fn exit(self, as_json: bool) -> Exit {
        match self {
            Self::Interrupted(signal) => Err(Error::Silent(signal.exit_status())),
            Self::Rpc(error) if as_json => {
                terminal::print_json(json!({"error": error.json}))?;
                Ok(1)
            }
            Self::Rpc(error) => {
                let cause = match error.http.and_then(|http| http.body) {
                    Some(body) => format!("{}: {body}", error.cause),
                    None => error.cause,
                };
                Err(Error::failed(cause, error.next))
            }
        }
    }
}

/// For an error that `--json` has to show like any other.
impl From<Error> for RequestError {
    fn from(error: Error) -> Self {
        match error {
            Error::Usage(problem) | Error::Failed(problem) => {
                Self::local(&problem.cause, &problem.next)
            }
            Error::Silent(_) => Self::local("the output was closed", "run it again"),
        }
    }
}

impl From<io::Error> for RequestError {
    fn from(error: io::Error) -> Self {
        let cause = format!("cannot start the bridge: {error}");
        Self::local(&cause, "check the limits on files and processes")
    }
}
