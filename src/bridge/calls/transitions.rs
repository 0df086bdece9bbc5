//! Everything that changes a call. A change that does not fit the call's phase is handed back.

use std::time::{Duration, Instant};

use serde_json::Value;

use super::attempt::{Attempt, ExchangeResult};
use super::call::{Call, RoundInput};
use super::clocks::{Clocks, Hold};
use super::cursor::Cursor;
use super::new_call::{NewCall, OwnCall, Payload};
use super::phase::{Need, Phase, Subscription, Wait};
use super::resend::SafeToResend;
use super::retries::{Remedy, Retries};
use crate::bridge::actions::{Action, Actions};
use crate::bridge::config::Limits;
use crate::bridge::events::{Ending, Timings};
use crate::bridge::terms::{Dialect, Lane, Reuse, Ticket};
use crate::channel::{Cookie, Head, Job};
use crate::credential::Reading;
use crate::rpc::{JsonBuf, Message, Outcome};

/// What a component may ask the table to do to a call.
#[derive(Debug)]
pub enum Change {
    /// Hold it until this is there.
    WaitFor(Need),
    /// Replace its message, before that has ever been sent.
    Rewrite(Message),
    /// Take the message, the tool and the route of this one, before it has ever been sent.
    Rename(Box<NewCall>),
    /// Send it again with this message, which asks for a list's next page.
    NextPage(SafeToResend, Message),
    /// Cut its pause short.
    Wake,
    /// Send its message again.
    Resend(SafeToResend, Box<Retry>),
    /// Ask for the rest of its reply with a GET.
    Resume(Box<Retry>),
    /// Wait for the input that a modern server has asked for.
    AwaitInput(SafeToResend),
    /// Send it again with that input, after a pause.
    NextRound(RoundInput, Duration),
    /// The host has been told that its subscription will bring this.
    Acknowledge(Subscription),
    /// Serve its subscription ourselves.
    Subscribe,
    /// The server has reported progress on it, on whichever stream.
    Progress,
    /// The server has asked a question that may be about it, on another stream.
    Begun,
    /// It is a listening stream, and is now open.
    StreamOpened,
    /// Replace the time limit of its exchange.
    LimitExchange(Option<Duration>),
}

/// An exchange that is ready to start.
pub struct Exchange {
    pub attempt: Attempt,
    pub reuse: Reuse,
    pub job: Job,
    pub body: Option<JsonBuf>,
    /// Its time limit. The host's requests have clocks of their own instead.
    pub limit: Option<Duration>,
}

/// Another exchange after one that failed.
#[derive(Debug)]
pub struct Retry {
    pub failed: ExchangeResult,
    pub remedy: Remedy,
    pub pause: Duration,
}

impl Call {
    pub(super) fn new(ticket: Ticket, spec: NewCall, now: Instant) -> Self {
        Self {
            ticket,
            spec,
            phase: Phase::Queued,
            is_parked: false,
            arrived: now,
            asked: now,
            queued_for: Duration::ZERO,
            clocks: Clocks::default(),
            outcome: Outcome::NotSent,
            retries: Retries::default(),
            cursor: Cursor::default(),
            input: None,
            subscription: None,
        }
    }

    pub(super) fn take_slot(&mut self, now: Instant, limits: &Limits) {
        self.phase = Phase::Unsent(Wait::Ready);
        self.queued_for = now.saturating_duration_since(self.arrived);
        // Subscriptions and waits are meant to last, and our own calls are timed by the exchange.
        if self.is_hosts_request() && !matches!(self.lane(), Lane::Subscriptions | Lane::Waits) {
            self.clocks.start(now, limits.timeout, limits.max_time);
        }
    }

    /// Returns the change if it does not fit the call's phase, which is a fault of ours.
    #[must_use]
    pub fn apply(&mut self, change: Change, now: Instant) -> Option<Change> {
        match (change, &mut self.phase) {
            (Change::WaitFor(need), Phase::Unsent(wait) | Phase::Interrupted(_, wait)) => {
                let since = match *wait {
                    Wait::For { need: known, since } if known == need => since,
                    _ => now,
                };
                *wait = Wait::For { need, since };
            }
            (Change::Rewrite(message), Phase::Unsent(_)) => {
                self.spec.payload = Payload::Message(message)
            }
            (Change::Rename(renamed), Phase::Unsent(_)) => {
                self.spec.payload = renamed.payload;
                self.spec.tool = renamed.tool;
                self.spec.route = renamed.route;
            }
            (Change::NextPage(proof, request), Phase::Returned(_)) if proof.is_for(self.ticket) => {
                self.phase = Phase::Unsent(Wait::Ready);
                self.spec.payload = Payload::Message(request);
                self.retries = Retries::default();
                self.cursor = Cursor::default();
                self.clocks.restart_idle(now);
            }
            (Change::Wake, Phase::Unsent(wait @ Wait::Until(_))) => *wait = Wait::Ready,
            (Change::Resend(proof, retry), Phase::Returned(_)) if proof.is_for(self.ticket) => {
                self.phase = Phase::Unsent(after(now, retry.pause));
                self.record_retry(*retry);
            }
            (Change::Resume(retry), Phase::Returned(_)) => {
                let attempt = Box::new(retry.failed.attempt.clone());
                self.phase = Phase::Interrupted(attempt, after(now, retry.pause));
                self.record_retry(*retry);
            }
            (Change::AwaitInput(proof), Phase::Returned(_)) if proof.is_for(self.ticket) => {
                self.phase = Phase::AwaitingInput(proof);
                self.retries = Retries::default();
                self.clocks.restart_idle(now);
            }
            (Change::NextRound(input, pause), Phase::AwaitingInput(_proof)) => {
                self.phase = Phase::Unsent(after(now, pause));
                self.input = Some(Box::new(input));
            }
            (Change::Acknowledge(subscription), _) => {
                self.subscription = Some(Box::new(subscription))
            }
            (Change::Subscribe, Phase::Unsent(_)) => self.phase = Phase::Subscribed,
            (Change::Progress, phase) => {
                if let Phase::Sent(attempt) | Phase::Accepted(attempt) = phase {
                    attempt.server_began = true;
                }
                self.clocks.restart_idle(now);
            }
            (
                Change::Begun,
                Phase::Sent(attempt)
                | Phase::Accepted(attempt)
                | Phase::Interrupted(attempt, _)
                | Phase::Resumed(attempt),
            ) => attempt.server_began = true,
            (Change::Begun, Phase::Task(..)) => {}
            (Change::StreamOpened, Phase::Sent(_)) => {
                self.cursor.mark_open();
                self.retries.reset_budgets();
            }
            (Change::LimitExchange(limit), phase) if phase.is_in_flight() || phase.has_worker() => {
                self.clocks.limit_exchange(now, limit)
            }
            (misfit, _) => return Some(misfit),
        }
        None
    }

    /// Starts the exchange that is due. Nothing else starts a worker, and a message leaves only
    /// from `Unsent`.
    pub fn send(&mut self, exchange: Exchange, audit: Option<Value>, actions: &mut Actions) {
        let started = exchange.attempt.started;
        let credentials = exchange.attempt.ids_in_job().collect();
        let attempt = Box::new(exchange.attempt);
        self.phase = match self.phase {
            Phase::Unsent(_) => Phase::Sent(attempt),
            Phase::Interrupted(..) if exchange.body.is_none() => Phase::Resumed(attempt),
            _ => return,
        };
        self.clocks.limit_exchange(started, exchange.limit);
        actions.push_back(Action::Start {
            ticket: self.ticket,
            route: self.route(),
            reuse: exchange.reuse,
            credentials,
            job: exchange.job,
            body: exchange.body,
            audit,
        });
    }

    pub fn mark_dispatched(&mut self) {
        self.update_attempt(|attempt| attempt.dispatched = true);
    }

    pub fn mark_sending(&mut self, readings: &[Reading]) {
        self.update_attempt(|attempt| {
            let in_job = attempt
                .credentials
                .iter_mut()
                .filter(|carried| carried.is_in_job);
            for (carried, reading) in in_job.zip(readings) {
                carried.sent = Some(reading.secret);
            }
        });
    }

    /// The worker has ended its job without sending it, so the call is checked again.
    pub fn mark_withheld(&mut self) {
        self.phase = match std::mem::replace(&mut self.phase, Phase::Queued) {
            Phase::Sent(_) => Phase::Unsent(Wait::Ready),
            Phase::Resumed(attempt) => Phase::Interrupted(attempt, Wait::Ready),
            other => other,
        };
    }

    /// Takes back a job that no worker has yet, because what it was made with may no longer hold.
    pub(super) fn recall(&mut self, actions: &mut Actions) {
        if let Phase::Sent(attempt) | Phase::Resumed(attempt) = &self.phase
            && !attempt.dispatched
        {
            actions.push_back(Action::Kill(self.ticket));
            self.mark_withheld();
        }
    }

    /// Keeps a response's head, and returns its cookies, which belong to the account.
    pub fn take_head(&mut self, mut head: Head) -> Vec<Cookie> {
        let cookies = std::mem::take(&mut head.cookies);
        self.update_attempt(|attempt| attempt.head = Some(head));
        cookies
    }

    /// Takes an SSE event that held no message.
    pub fn take_event(&mut self, event: Option<String>, retry: Option<Duration>) {
        if event.is_some() {
            self.update_attempt(|attempt| attempt.server_began = true);
        }
        self.cursor.advance(event, retry);
    }

    /// Takes a message that came before the reply. Returns false if the host has had it already.
    pub fn take_message(&mut self, event: Option<String>, message: &Message) -> bool {
        self.update_attempt(|attempt| attempt.server_began = true);
        self.cursor.admit(event, message)
    }

    /// The worker has reported the end of the exchange. There is no result yet if the server
    /// has only accepted a request, whose reply will come on the stream.
    pub fn end_exchange(&mut self, ending: Ending, timings: Timings) -> Option<ExchangeResult> {
        let (Phase::Sent(attempt) | Phase::Resumed(attempt)) = &self.phase else {
            return None;
        };
        let attempt = Attempt {
            timings,
            ..Attempt::clone(attempt)
        };
        let has_stream = attempt.dialect == Dialect::OldSse || attempt.status() == Some(202);
        let is_accepted = has_stream && matches!(ending, Ending::Ended);
        if is_accepted && self.is_request() {
            self.phase = Phase::Accepted(Box::new(attempt));
            return None;
        }
        Some(self.return_with(ExchangeResult { attempt, ending }))
    }

    /// The exchange's ending has come from elsewhere than its own worker. `head` is that of the
    /// stream which has brought the reply, and a lost reply has none.
    pub fn interrupt(
        &mut self,
        ending: Ending,
        head: Option<Head>,
        actions: &mut Actions,
    ) -> Option<ExchangeResult> {
        if !self.phase.awaits_server() && !self.is_in_flight() {
            return None;
        }
        let mut attempt = self.phase.attempt()?.clone();
        attempt.head = head;
        self.stop_exchange(actions);
        Some(self.return_with(ExchangeResult { attempt, ending }))
    }

    /// Gives up the exchange under way, if there is one.
    pub(super) fn stop_exchange(&mut self, actions: &mut Actions) {
        self.outcome = self.outcome();
        if self.phase.has_worker() {
            actions.push_back(Action::Kill(self.ticket));
        }
        self.phase = match std::mem::replace(&mut self.phase, Phase::Queued) {
            Phase::Sent(attempt)
            | Phase::Accepted(attempt)
            | Phase::Interrupted(attempt, _)
            | Phase::Resumed(attempt) => Phase::Returned(attempt),
            other => other,
        };
    }

    pub(super) fn keep_ending(&mut self, ending: Ending) {
        let attempt = self.attempt().cloned().map(Box::new);
        self.phase = Phase::Finished(attempt, Box::new(ending));
        self.clocks = Clocks::default();
    }

    /// Stops or restarts the clocks, which do not run while it is the host that we wait for.
    pub fn hold_clocks(&mut self, now: Instant, output_is_stalled: bool, has_question: bool) {
        // The closing DELETE must end in time, even for a host that has stopped reading.
        let awaits_server = self.phase.awaits_server() || self.task_id().is_some();
        let is_unread = awaits_server && !self.is_own(OwnCall::Close);
        let hold = if output_is_stalled && is_unread {
            Hold::Output
        } else if has_question {
            Hold::Question
        } else {
            Hold::None
        };
        self.clocks.hold(now, hold);
    }

    fn return_with(&mut self, result: ExchangeResult) -> ExchangeResult {
        self.outcome = self.outcome.max(result.outcome());
        self.phase = Phase::Returned(Box::new(result.attempt.clone()));
        self.clocks.limit_exchange(result.attempt.started, None);
        result
    }

    fn record_retry(&mut self, retry: Retry) {
        match retry.remedy {
            Remedy::Resume => self.cursor.end_exchange(),
            Remedy::Reconnect { from_last_event } => {
                self.cursor.end_exchange();
                if !from_last_event {
                    self.cursor.forget_last_event();
                }
            }
            _ => {}
        }
        self.retries.record(retry.failed, retry.remedy);
    }

    fn update_attempt(&mut self, update: impl FnOnce(&mut Attempt)) {
        if let Phase::Sent(attempt) | Phase::Resumed(attempt) = &mut self.phase {
            update(attempt);
        }
    }
}

fn after(now: Instant, pause: Duration) -> Wait {
    if pause.is_zero() {
        Wait::Ready
    } else {
        Wait::Until(now + pause)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bridge::testing::*;

    #[test]
    fn a_call_counts_as_sent_only_once_a_worker_has_it() {
        let mut rig = Rig::new();
        let call = rig.tool_call("a");
        let exchange = rig.on(call, crate::bridge::wire::prepare);
        rig.call_mut(call).send(exchange, None, &mut Actions::new());
        assert_eq!(rig.call(call).outcome(), Outcome::NotSent);
        rig.call_mut(call).mark_dispatched();
        assert_eq!(rig.call(call).outcome(), Outcome::Unknown);
    }

    #[test]
    fn a_call_that_has_returned_cannot_simply_be_sent_again() {
        let mut rig = Rig::new();
        let call = rig.tool_call("a");
        rig.refuse(call, 500);
        rig.change(call, Change::Wake);
        let exchange = rig.on(call, crate::bridge::wire::prepare);
        let mut actions = Actions::new();
        rig.call_mut(call).send(exchange, None, &mut actions);
        assert!(actions.is_empty());
    }

    #[test]
    fn waiting_again_for_the_same_thing_keeps_the_start_of_the_wait() {
        let mut rig = Rig::new();
        let call = rig.tool_call("a");
        let start = rig.shared.now;
        rig.change(call, Change::WaitFor(Need::Era));
        rig.wait(SECOND);
        rig.change(call, Change::WaitFor(Need::Era));
        assert_eq!(rig.call(call).need(), Some((Need::Era, start)));
    }
}
