//! A call, as the other components see it. `transitions.rs` has everything that changes one.

use std::time::{Duration, Instant};

use super::attempt::{Attempt, ExchangeResult};
use super::clocks::{Clocks, Limit};
use super::cursor::Cursor;
use super::new_call::{Binding, Caller, NewCall, OwnCall, Owner, Payload};
use super::phase::{Need, Phase, Subscription, Wait};
use super::resend::SafeToResend;
use super::retries::{Remedy, Retries, Search};
use crate::bridge::routes::{CredentialId, Route};
use crate::bridge::terms::{Era, Lane, SessionEpoch, SessionKey, Ticket};
use crate::rpc::{Failure, Id, JsonBuf, Kind, Message, Method, Outcome};

pub struct Call {
    pub(super) ticket: Ticket,
    pub(super) spec: NewCall,
    pub(super) phase: Phase,
    /// Whether it has given its slot back, so that its bytes count as queued.
    pub(super) is_parked: bool,
    pub(super) arrived: Instant,
    /// When the host's latest request for it arrived. A suspended call has several.
    pub(super) asked: Instant,
    /// How long it waited for its slot.
    pub(super) queued_for: Duration,
    pub(super) clocks: Clocks,
    /// The furthest that any of its finished exchanges got.
    pub(super) outcome: Outcome,
    pub(super) retries: Retries,
    pub(super) cursor: Cursor,
    pub(super) input: Option<Box<RoundInput>>,
    pub(super) subscription: Option<Box<Subscription>>,
}

/// What a modern server has asked for with `input_required`, to be sent with the call's next round.
#[derive(Debug, Default)]
pub struct RoundInput {
    /// It is the server's own, and goes back byte for byte.
    pub request_state: Option<JsonBuf>,
    pub responses: Option<JsonBuf>,
}

impl Call {
    pub fn ticket(&self) -> Ticket {
        self.ticket
    }

    pub fn owner(&self) -> &Owner {
        &self.spec.owner
    }

    /// Whether it is a request of the host's.
    pub fn is_hosts_request(&self) -> bool {
        matches!(
            self.owner(),
            Owner::Host(_) | Owner::AbsentHost | Owner::Detached(_)
        )
    }

    /// Which of our own calls it is, if it is one.
    pub fn own(&self) -> Option<OwnCall> {
        match self.owner() {
            Owner::Server(own) => Some(*own),
            _ => None,
        }
    }

    pub fn is_own(&self, own: OwnCall) -> bool {
        self.own() == Some(own)
    }

    /// Whether it is routed as the host's messages are. Probes, handshakes and streams are not.
    pub fn is_ordinary(&self) -> bool {
        self.binding() == Binding::Route && !self.is_own(OwnCall::Probe)
    }

    pub fn caller(&self) -> Option<&Caller> {
        match self.owner() {
            Owner::Host(caller) => Some(caller),
            _ => None,
        }
    }

    /// The id under which the host is waiting for it.
    pub fn id(&self) -> Option<&Id> {
        self.caller().map(|caller| &caller.id)
    }

    pub fn may_open_browser(&self) -> bool {
        self.spec.may_open_browser
    }

    pub fn lane(&self) -> Lane {
        self.spec.lane
    }

    pub fn era(&self) -> Era {
        self.spec.era
    }

    pub fn tool(&self) -> Option<&str> {
        self.spec.tool.as_deref()
    }

    pub fn route(&self) -> Route {
        self.spec.route
    }

    pub fn binding(&self) -> Binding {
        self.spec.binding
    }

    pub fn payload(&self) -> &Payload {
        &self.spec.payload
    }

    pub fn message(&self) -> Option<&Message> {
        self.spec.message()
    }

    /// `None` for an answer, a GET and a DELETE.
    pub fn method(&self) -> Option<&Method> {
        self.message()?.method()
    }

    pub fn is(&self, method: Method) -> bool {
        self.method() == Some(&method)
    }

    pub fn is_request(&self) -> bool {
        self.message()
            .is_some_and(|message| message.kind() == Kind::Request)
    }

    pub fn is_read_only(&self) -> bool {
        self.method().is_some_and(Method::is_read_only)
    }

    pub fn phase(&self) -> &Phase {
        &self.phase
    }

    pub fn is_in_flight(&self) -> bool {
        self.phase.is_in_flight()
    }

    /// The id of the task as which the server is running it.
    pub fn task_id(&self) -> Option<&str> {
        match &self.phase {
            Phase::Task(_, id) => Some(id),
            _ => None,
        }
    }

    /// Whether the server has accepted its POST, so that every further exchange is a GET.
    pub fn is_resuming(&self) -> bool {
        matches!(self.phase, Phase::Interrupted(..) | Phase::Resumed(_))
    }

    /// What it waits for, and since when.
    pub fn need(&self) -> Option<(Need, Instant)> {
        match self.phase.wait()? {
            Wait::For { need, since } => Some((need, since)),
            Wait::Ready | Wait::Until(_) => None,
        }
    }

    pub fn waits_for(&self, wanted: Need) -> bool {
        self.need().is_some_and(|(need, _)| need == wanted)
    }

    pub fn paused_until(&self) -> Option<Instant> {
        match self.phase.wait()? {
            Wait::Until(until) => Some(until),
            Wait::Ready | Wait::For { .. } => None,
        }
    }

    /// Whether it should be checked for sending now.
    pub fn is_due(&self, now: Instant) -> bool {
        match self.phase.wait() {
            Some(Wait::Ready | Wait::For { .. }) => true,
            Some(Wait::Until(until)) => until <= now,
            None => false,
        }
    }

    /// Its latest exchange, whether that is under way or over.
    pub fn attempt(&self) -> Option<&Attempt> {
        let failed = self.last_failure().map(|failed| &failed.attempt);
        self.phase.attempt().or(failed)
    }

    /// The credentials whose files went with its latest job, in that job's order.
    pub fn ids_in_job(&self) -> Vec<CredentialId> {
        self.attempt()
            .into_iter()
            .flat_map(Attempt::ids_in_job)
            .collect()
    }

    /// Whether its latest exchange went to this session.
    pub fn was_sent_on(&self, key: SessionKey) -> bool {
        self.attempt()
            .is_some_and(|attempt| attempt.session.key == key)
    }

    /// The id of its latest exchange, as the server knows it.
    pub fn wire_id(&self) -> Option<&Id> {
        self.attempt()?.wire_id.as_ref()
    }

    /// The host's id for a subscription that went out under another id.
    pub fn renamed_subscription(&self) -> Option<&Id> {
        let id = self.id()?;
        (self.lane() == Lane::Subscriptions && self.wire_id() != Some(id)).then_some(id)
    }

    /// Adds the advice to check the call's effect before trying again, if it may have had one.
    pub fn with_warning_of_effects(&self, failure: Failure) -> Failure {
        if self.is_read_only() || self.lane() == Lane::Subscriptions {
            return failure;
        }
        failure.warning_of_effects()
    }

    /// How far it has got, counting the exchange under way.
    pub fn outcome(&self) -> Outcome {
        if self.is_in_flight() {
            Outcome::Unknown
        } else {
            self.outcome
        }
    }

    /// Proof that it may be sent again after this exchange, if it may.
    pub fn safe_to_resend(&self, result: &ExchangeResult) -> Option<SafeToResend> {
        SafeToResend::check(self.ticket, &self.spec, self.phase.attempt()?, result)
    }

    pub fn retries(&self) -> &Retries {
        &self.retries
    }

    /// The exchange that recovery is trying to improve on.
    pub fn last_failure(&self) -> Option<&ExchangeResult> {
        Some(&self.retries.latest.as_ref()?.result)
    }

    /// What recovery did about that exchange.
    pub fn last_remedy(&self) -> Option<&Remedy> {
        Some(&self.retries.latest.as_ref()?.remedy)
    }

    /// Its search for a connection that knows this session, if it has begun one.
    pub fn search_for(&self, session: SessionEpoch) -> Option<Search> {
        let (wanted, search) = self.retries.search?;
        (wanted == session).then_some(search)
    }

    pub fn cursor(&self) -> &Cursor {
        &self.cursor
    }

    pub fn input(&self) -> Option<&RoundInput> {
        self.input.as_deref()
    }

    pub fn arrived(&self) -> Instant {
        self.arrived
    }

    pub fn asked(&self) -> Instant {
        self.asked
    }

    /// What the host has been promised, once its `subscriptions/listen` has been acknowledged.
    pub fn subscription(&self) -> Option<&Subscription> {
        self.subscription.as_deref()
    }

    /// The id that the log and the audit know it by.
    pub fn logged_id(&self) -> Option<&Id> {
        match self.owner() {
            Owner::Detached(id) => Some(id),
            _ => self.id(),
        }
    }

    pub fn queued_for(&self) -> Duration {
        self.queued_for
    }

    /// The time limit that runs out first, and when.
    pub fn deadline(&self) -> Option<(Instant, Limit)> {
        self.clocks.next()
    }

    pub fn expired_limit(&self, now: Instant) -> Option<Limit> {
        let (due, limit) = self.deadline()?;
        (due <= now).then_some(limit)
    }

    /// What it costs to keep, with its bookkeeping.
    pub fn bytes(&self) -> usize {
        // An id is held three times, each time as it was spelt and as what it means.
        let id = self
            .message()
            .and_then(Message::id)
            .map_or(0, |id| 6 * id.spelling().len());
        let method = self.method().map_or(0, |method| method.name().len());
        let tool = self.tool().map_or(0, str::len);
        let message = self.message().map_or(0, Message::bytes);
        size_of::<Self>() + id + method + tool + message
    }
}
