//! What has been tried for a call, so that each remedy is used a bounded number of times.

use std::time::Instant;

use super::attempt::ExchangeResult;
use crate::bridge::routes::CredentialId;
use crate::bridge::terms::SessionEpoch;
use crate::channel::SecretRequest;
use crate::redact::Url;

/// What is different about a call's next exchange.
#[derive(Clone, Debug, PartialEq)]
pub enum Remedy {
    FollowRedirect(Url),
    /// Go back to the configured URL, from one that a redirect once led to.
    LeaveRedirect,
    /// Move to a session that is opened with the call's own credential.
    SeparateSession,
    /// Fetch a credential's secret again, or read its file anew.
    Renew(CredentialId, SecretRequest),
    /// Ask again, because the answer was for an account that the route no longer has.
    AsPresentAccount,
    /// Try the same session on another connection, which may lead to the process that has it.
    AnotherConnection(Search),
    NewSession,
    /// List the tools again, to learn which arguments are mirrored in headers.
    RelistTools,
    DetectEra,
    /// Declare the client's capabilities as the server has shown that it needs them.
    Redeclare,
    /// The worker was dead before it sent anything, so take another at once.
    AnotherWorker,
    /// Wait for the fault to pass. The retry window has been running since that time.
    BackOff(Instant),
    /// Ask for the rest of the reply's stream.
    Resume,
    /// Open a listening stream again, from its last event or else from the start.
    Reconnect {
        from_last_event: bool,
    },
}

/// How far a call has got in looking for a connection that knows its session.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Search {
    pub refusals: u32,
    /// The refusals since the session last showed that it is alive.
    pub in_vain: u32,
    /// Whether one came on a connection that had known the session.
    pub was_refused_where_known: bool,
}

/// An exchange that failed, and what was done about it.
pub struct FailedExchange {
    pub result: ExchangeResult,
    pub remedy: Remedy,
}

#[derive(Default)]
pub struct Retries {
    pub latest: Option<Box<FailedExchange>>,
    /// It outlasts the remedies that come in between, such as a redirect before each try.
    pub search: Option<(SessionEpoch, Search)>,
    /// Redirects in a row.
    pub redirects: u8,
    pub left_redirect: bool,
    pub separate_session: bool,
    /// A credential stands here once for each of its renewals.
    pub renewals: Vec<CredentialId>,
    pub new_session: bool,
    pub relisted_tools: bool,
    pub detected_era: bool,
    pub redeclared: bool,
    /// Attempts that changed nothing but the worker and the time.
    pub repeats: u32,
    pub window_start: Option<Instant>,
}

impl Retries {
    /// Makes every remedy available again.
    pub(super) fn reset_budgets(&mut self) {
        *self = Self {
            latest: self.latest.take(),
            search: self.search,
            ..Self::default()
        };
    }

    pub(super) fn record(&mut self, result: ExchangeResult, remedy: Remedy) {
        if !matches!(remedy, Remedy::FollowRedirect(_)) {
            self.redirects = 0;
        }
        match remedy {
            Remedy::FollowRedirect(_) => self.redirects += 1,
            Remedy::LeaveRedirect => self.left_redirect = true,
            Remedy::SeparateSession => {
                self.separate_session = true;
                // The separate session may be replaced once too.
                self.new_session = false;
            }
            Remedy::Renew(id, _) => self.renewals.push(id),
            Remedy::NewSession => self.new_session = true,
            Remedy::RelistTools => self.relisted_tools = true,
            Remedy::DetectEra => self.detected_era = true,
            Remedy::Redeclare => self.redeclared = true,
            Remedy::AnotherWorker | Remedy::AsPresentAccount => self.repeats += 1,
            Remedy::BackOff(window_start) => {
                self.repeats += 1;
                self.window_start = Some(window_start);
            }
            Remedy::AnotherConnection(search) => {
                self.search = Some((result.attempt.session, search));
            }
            Remedy::Resume => {
                self.window_start = None;
                self.search = None;
            }
            Remedy::Reconnect { .. } => self.search = None,
        }
        self.latest = Some(Box::new(FailedExchange { result, remedy }));
    }
}
