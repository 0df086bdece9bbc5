//! One HTTP exchange of a call: what was sent, what has come back, and how it ended.

use std::time::{Duration, Instant};

use crate::bridge::events::{Ending, Timings};
use crate::bridge::routes::CredentialId;
use crate::bridge::terms::{Dialect, Generation, SessionEpoch};
use crate::channel::{Head, Verb};
use crate::credential::Fingerprint;
use crate::redact::Url;
use crate::rpc::{Failure, HttpDetails, Id, Json, Stage, excerpt};

#[derive(Clone, Debug)]
pub struct Attempt {
    pub verb: Verb,
    pub url: Url,
    pub dialect: Dialect,
    pub session: SessionEpoch,
    /// Whether the request named that session, by its id or by its endpoint.
    pub in_session: bool,
    /// Whether the server has yet to answer anything in this dialect.
    pub is_first_contact: bool,
    /// The request's id as the server knows it.
    pub wire_id: Option<Id>,
    pub started: Instant,
    pub account: Generation,
    pub credentials: Vec<Carried>,

    /// Whether a worker has the job.
    pub dispatched: bool,
    pub head: Option<Head>,
    /// Whether the server has shown that it is running the call: by progress, a log message, a
    /// question or an event id.
    pub server_began: bool,
    pub timings: Timings,
}

/// One of the credentials of an exchange's route.
#[derive(Clone, Copy, Debug)]
pub struct Carried {
    pub id: CredentialId,
    /// Whether it is a gateway's, and not the route's own.
    pub is_shared: bool,
    /// How often its secret had been fetched by then.
    pub generation: u32,
    /// False for a login that has no token.
    pub is_in_job: bool,
    /// The secret that the request carried, once it has left.
    pub sent: Option<Fingerprint>,
}

impl Attempt {
    /// Whether the server had accepted the session on this exchange's connection before.
    pub fn knew_session(&self) -> bool {
        self.head.as_ref().is_some_and(|head| head.knew_session)
    }

    pub fn carried(&self, id: CredentialId) -> Option<Carried> {
        self.credentials
            .iter()
            .copied()
            .find(|carried| carried.id == id)
    }

    /// The credentials whose files go with the job, in its order.
    pub fn ids_in_job(&self) -> impl Iterator<Item = CredentialId> {
        let in_job = self.credentials.iter().filter(|carried| carried.is_in_job);
        in_job.map(|carried| carried.id)
    }

    /// Whether the request has left with a secret of the route's own.
    pub fn has_own_secret(&self) -> bool {
        let mut own = self.credentials.iter().filter(|carried| !carried.is_shared);
        own.any(|carried| carried.sent.is_some())
    }

    /// `None` until the response's head has come.
    pub fn status(&self) -> Option<u16> {
        self.head.as_ref().map(|head| head.status)
    }

    pub fn location(&self) -> Option<&str> {
        self.head.as_ref()?.location.as_deref()
    }

    /// The response's challenge, if that is the reason for its status. Some gateways add one to
    /// every response, so it does not count where the status has a meaning of its own in MCP.
    pub fn challenge(&self) -> Option<&str> {
        let head = self.head.as_ref()?;
        let challenge = head.challenge.as_deref()?;
        let is_meant = match head.status {
            ..300 => false,
            _ if challenge.contains("invalid_token") => true,
            300..=399 | 401 | 403 => true,
            405 | 408 | 429 | 500.. => false,
            _ => !self.has_own_secret() && !self.in_session,
        };
        is_meant.then_some(challenge)
    }

    /// Whether it is a GET for the rest of a reply whose POST the server has accepted.
    pub fn is_resumption(&self) -> bool {
        self.verb == Verb::Get && self.wire_id.is_some()
    }
}

/// An exchange that is over.
#[derive(Clone, Debug)]
pub struct ExchangeResult {
    pub attempt: Attempt,
    pub ending: Ending,
}

impl ExchangeResult {
    /// Whether the response has come whole, and holds nothing under the call's own id.
    pub fn is_bare(&self) -> bool {
        match &self.ending {
            Ending::Reply(reply) => {
                let ids = self.attempt.wire_id.as_ref().zip(reply.id());
                !ids.is_some_and(|(sent, echo)| sent.is_echoed_by(echo))
            }
            Ending::Failed(failure) => {
                let is_page = |http: &HttpDetails| !http.may_be_reply;
                failure.stage == Stage::HttpStatus && failure.http.as_deref().is_some_and(is_page)
            }
            Ending::Ended => false,
        }
    }

    pub fn status(&self) -> Option<u16> {
        self.attempt.status()
    }

    /// Whether the status was a 2xx, whatever the body held.
    pub fn has_ok_status(&self) -> bool {
        matches!(self.status(), Some(200..300))
    }

    /// The pause that the server asked for, or none.
    pub fn retry_after(&self) -> Duration {
        let head = self.attempt.head.as_ref();
        head.and_then(|head| head.retry_after).unwrap_or_default()
    }

    pub fn failure(&self) -> Option<&Failure> {
        self.ending.failure()
    }

    pub fn stage(&self) -> Option<Stage> {
        self.failure().map(|failure| failure.stage)
    }

    pub fn error_code(&self) -> Option<i64> {
        self.ending.error()?.error_code()
    }

    /// The protocol versions that the server's error says it speaks.
    pub fn supported_versions(&self) -> Option<Json<'_>> {
        self.ending.error()?.at(&["error", "data", "supported"])
    }

    /// Whether the server's reason contains one of these lower-case phrases.
    pub fn mentions(&self, phrases: &[&str]) -> bool {
        let reason = self.reason().unwrap_or_default().to_lowercase();
        phrases.iter().any(|phrase| reason.contains(phrase))
    }

    /// Whether the server's reason is one of these lower-case phrases, and no more. A status's name
    /// may stand before it, as in "Bad Request: ".
    pub fn gives_reason(&self, phrases: &[&str]) -> bool {
        const STATUS_NAMES: [&str; 4] = [
            "bad request: ",
            "not found: ",
            "unauthorized: ",
            "invalid request: ",
        ];
        let reason = self.reason().unwrap_or_default().to_lowercase();
        let bare = STATUS_NAMES
            .iter()
            .find_map(|name| reason.strip_prefix(name));
        phrases.contains(&bare.unwrap_or(&reason).trim_end_matches('.'))
    }

    /// The status and the server's reason, for use in a failure's cause.
    pub fn describe(&self) -> String {
        match (self.status(), self.reason(), self.failure()) {
            (Some(status), Some(reason), _) => format!("HTTP {status}, {reason}"),
            (Some(status), None, _) => format!("HTTP {status}"),
            (None, _, Some(failure)) => failure.cause.clone(),
            (None, _, None) => "no response".into(),
        }
    }

    /// A failure of ours that keeps what the server's response looked like.
    pub fn explain(&self, stage: Stage, what: &str, next: &str) -> Failure {
        let cause = format!("{what} ({})", self.describe());
        let mut explained = Failure::new(stage, cause, next).quoting(self.reason());
        if let Some(failure) = self.failure() {
            explained.http = failure.http.clone();
            explained.said.extend(failure.said.clone());
        }
        explained
    }

    /// What the server gave as its reason. The worker has already masked any secret in it.
    fn reason(&self) -> Option<String> {
        let reason = match &self.ending {
            Ending::Reply(reply) => excerpt(&reply.string_at(&["error", "message"])?),
            Ending::Failed(failure) => failure.http.as_ref()?.body.clone()?,
            Ending::Ended => return None,
        };
        (!reason.is_empty()).then_some(reason)
    }
}
