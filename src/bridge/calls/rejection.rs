//! Recognises the answers that a server gives before it runs anything.
//!
//! A status alone proves little: a time-out layer, a firewall or the tool itself may answer with any
//! after the work is done. So only the answers in this file count, and all others leave the outcome
//! unknown. An error under the call's own id shows that the server has read the call, and counts
//! only if the protocol or the SDKs give it a meaning.

use super::attempt::ExchangeResult;
use crate::bridge::terms::Dialect;
use crate::rpc::{Outcome, code};

/// What the SDKs say to a request that came without a handshake.
const DEMANDS_HANDSHAKE: [&str; 5] = [
    "server not initialized",
    "received request before initialization was complete",
    "no valid session id provided",
    "missing session id",
    "unexpected message, expect initialize request",
];

/// What they say of a session that they do not know.
const UNKNOWN_SESSION: [&str; 9] = [
    "session not found",
    "session not initialized",
    "session not found or expired",
    "session has been terminated",
    "session terminated",
    "invalid session id",
    "invalid or expired session id",
    "invalid or missing session id",
    "unknown session",
];

/// Refusals of a credential that come as a plain 403: AWS's of its keys, and the Go SDK's of a
/// stranger in a session.
const REFUSES_CREDENTIAL: [&str; 5] = [
    "the security token included in the request is",
    "expiredtoken",
    "signature expired",
    "the request signature we calculated does not match",
    "session user mismatch",
];

impl ExchangeResult {
    /// What this exchange says of whether the call ran.
    pub fn outcome(&self) -> Outcome {
        if self.attempt.server_began || self.attempt.is_resumption() {
            return Outcome::Unknown;
        }
        let Some(head) = &self.attempt.head else {
            return self
                .failure()
                .map_or(Outcome::Unknown, |failure| failure.outcome);
        };
        let status = head.status;
        let is_rejected = (head.is_early && !self.has_ok_status())
            || self.demands_credential(status)
            || self.is_gateways_refusal(status)
            || (matches!(status, 400 | 404) && self.says_session_is_lost(self.is_bare()))
            || self.refuses_era(status);
        if is_rejected {
            Outcome::Rejected
        } else {
            Outcome::Unknown
        }
    }

    /// Whether a legacy server says that it no longer has the session. The specification says 404,
    /// but servers say it under any status, and one that has become modern refuses the old dialect.
    ///
    /// Unless `is_about_the_transport`, the error may be a tool's own, about an order that was not
    /// found or the session of a browser. Then only the SDKs' exact words count.
    pub fn says_session_is_lost(&self, is_about_the_transport: bool) -> bool {
        let Some(status) = self.status() else {
            return false;
        };
        if !self.attempt.dialect.is_legacy() {
            return false;
        }
        if self.refuses_version(status) || (status == 400 && self.names_protocol_header()) {
            return true;
        }
        // A tool may have a session of its own among its arguments.
        if self.error_code() == Some(code::INVALID_PARAMS) && !matches!(status, 404 | 410) {
            return false;
        }
        // Under another status, "Gone" may be a tool's word for what it was asked about.
        let is_gone = status == 410 && self.gives_reason(&["gone"]);
        let is_unknown =
            self.attempt.in_session && (is_gone || self.gives_reason(&UNKNOWN_SESSION));
        if is_unknown || self.demands_handshake() {
            return true;
        }
        if !is_about_the_transport {
            return false;
        }
        match (status, self.error_code()) {
            (404, Some(code::METHOD_NOT_FOUND)) => false,
            (404 | 410, _) => self.attempt.in_session,
            (200 | 400, Some(code::UNSUPPORTED_VERSION | code::HEADER_MISMATCH)) => true,
            (400, _) => self.complains_of_handshake(),
            // In a 429 or a 403, words about a session are more likely about a quota or a login.
            (409 | 412 | 422, _) => self.mentions(&["initialize"]),
            _ => false,
        }
    }

    /// Whether the server's reason is, word for word, that the request came without a handshake.
    pub fn demands_handshake(&self) -> bool {
        self.gives_reason(&DEMANDS_HANDSHAKE)
    }

    fn demands_credential(&self, status: u16) -> bool {
        let Some(challenge) = self.attempt.challenge() else {
            return matches!(status, 401 | 407);
        };
        let names_the_fault = ["invalid_token", "insufficient_scope", "scope="]
            .iter()
            .any(|words| challenge.contains(words));
        status == 401 || (status < 500 && (names_the_fault || self.is_bare()))
    }

    fn is_gateways_refusal(&self, status: u16) -> bool {
        if !self.is_bare() {
            return false;
        }
        match status {
            307 | 308 => self.attempt.location().is_some(),
            403 => self.mentions(&REFUSES_CREDENTIAL),
            429 => true,
            _ => false,
        }
    }

    /// Whether the server turns the request away as one of another era.
    fn refuses_era(&self, status: u16) -> bool {
        if self.refuses_version(status) {
            return true;
        }
        if self.attempt.dialect != Dialect::Modern {
            return false;
        }
        // The specification has a client try the older ways after these, when it first meets a server.
        let may_be_older = matches!(status, 400 | 404 | 405 | 406 | 415);
        if may_be_older && self.is_bare() && self.attempt.is_first_contact {
            return true;
        }
        match (status, self.error_code()) {
            // Only the modern era reserves these codes.
            (200 | 400, Some(code::HEADER_MISMATCH)) => true,
            (400, Some(code::UNSUPPORTED_VERSION | code::MISSING_CAPABILITY)) => true,
            (400, _) if self.names_protocol_header() => true,
            (400, _) if self.is_bare() && self.complains_of_handshake() => true,
            (200 | 400 | 404, _) => self.demands_handshake(),
            _ => false,
        }
    }

    /// In the legacy era this code is any tool's to use, so the list of versions has to be there.
    fn refuses_version(&self, status: u16) -> bool {
        // The old transport has accepted the request before any error can come on its stream.
        let is_refusal =
            status == 400 || (status == 200 && self.attempt.dialect != Dialect::OldSse);
        is_refusal
            && self.error_code() == Some(code::UNSUPPORTED_VERSION)
            && self.supported_versions().is_some()
    }

    fn names_protocol_header(&self) -> bool {
        self.mentions(&[
            "mcp-session-id",
            "mcp-protocol-version",
            "unsupported protocol version",
        ])
    }

    fn complains_of_handshake(&self) -> bool {
        self.mentions(&[
            "session",
            "not initialized",
            "protocol version",
            "protocolversion",
        ])
    }
}
