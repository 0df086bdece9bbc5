//! The remedy for a fault that may pass by itself: pause, and try again within the retry window.

use std::time::{Duration, Instant};

use super::plan::{Case, Plan};
use crate::bridge::calls::{Call, Need, OwnCall, Remedy};
use crate::bridge::context::View;
use crate::rpc::{Method, Outcome, Stage};

/// How many workers may turn out dead before a call pauses as after any other failure.
const FREE_RETRIES: u32 = 4;
/// How often `server/discover` is repeated after a 500.
const PROBE_RETRIES: u32 = 2;
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

pub struct Backoff {
    /// For the jitter, which keeps copies of the bridge from retrying in step.
    rng: fastrand::Rng,
    /// Since when every attempt to connect has failed.
    unreachable_since: Option<Instant>,
    /// When the retry window of the host's `server/discover` began.
    probe_window_start: Option<Instant>,
}

impl Backoff {
    pub fn new(seed: u64) -> Self {
        Self {
            rng: fastrand::Rng::with_seed(seed),
            unreachable_since: None,
            probe_window_start: None,
        }
    }

    pub fn server_reached(&mut self) {
        self.unreachable_since = None;
    }

    pub fn retry(&mut self, case: &Case<'_>, view: &View<'_>) -> Option<Plan> {
        let Case { call, result, .. } = *case;
        let is_transient = match result.failure() {
            Some(failure) => failure.transient,
            None => matches!(result.status(), Some(408 | 429)),
        };
        // A stream that has been open is for `streams::reconnect` to judge.
        let was_stream = call.is_own(OwnCall::Listen) && result.outcome() == Outcome::Unknown;
        if !is_transient || was_stream || chokes_on_probe(case) {
            return None;
        }
        let lost_its_worker = matches!(result.stage(), Some(Stage::Transport | Stage::WorkerDied));
        let is_dead_spare = lost_its_worker && result.outcome() == Outcome::NotSent;
        if is_dead_spare && call.retries().repeats < FREE_RETRIES {
            return Some(Plan::retry_now(Remedy::AnotherWorker));
        }
        // The session is ending, and nobody waits for its DELETE.
        if call.is_own(OwnCall::Close) {
            return None;
        }
        let mut window_start = view.now;
        if matches!(
            result.stage(),
            Some(Stage::Dns | Stage::Connect | Stage::Proxy | Stage::Tls)
        ) {
            // A call that was queued while the server was down has used its window since then.
            let since = *self.unreachable_since.get_or_insert(result.attempt.started);
            window_start = since.max(call.arrived());
        }
        window_start = self.share_opening_window(call, window_start);
        self.pause(call, window_start, result.retry_after(), view)
    }

    /// A host whose probe fails goes on to `initialize`. If each spent a whole window, the host's own
    /// limit would come first, and the person would never see our error.
    fn share_opening_window(&mut self, call: &Call, window_start: Instant) -> Instant {
        if call.is_hosts_request() && call.is(Method::Discover) {
            self.probe_window_start = Some(call.retries().window_start.unwrap_or(window_start));
        }
        if call.is_hosts_request() && call.is(Method::Initialize) {
            return self.probe_window_start.take().unwrap_or(window_start);
        }
        window_start
    }

    /// A pause before the next attempt, unless it would end after the retry window or the call's
    /// deadline. `window_start` counts only if the call's window is not running yet.
    pub fn pause(
        &mut self,
        call: &Call,
        window_start: Instant,
        at_least: Duration,
        view: &View<'_>,
    ) -> Option<Plan> {
        let window_start = call.retries().window_start.unwrap_or(window_start);
        let window_start = window_start.max(first_waiter(call, view).unwrap_or(window_start));
        let window_end = window_start + view.config.limits.retry_window;
        let window_left = window_end.saturating_duration_since(view.now);

        let doublings = call.retries().repeats.min(16);
        let longest = FIRST_PAUSE
            .saturating_mul(1 << doublings)
            .min(LONGEST_PAUSE);
        let jittered = longest.mul_f64(0.5 + self.rng.f64() / 2.0);
        let pause = jittered.min(window_left).max(at_least);

        if window_left.is_zero() || pause > window_left {
            return None;
        }
        if call
            .deadline()
            .is_some_and(|(deadline, _)| deadline <= view.now + pause)
        {
            return None;
        }
        Some(Plan::Retry(Remedy::BackOff(window_start), pause))
    }
}

/// When the oldest of the host's calls arrived that waits for this handshake of ours. The handshake
/// may have begun in the background long before, and that call is owed a window of its own.
fn first_waiter(call: &Call, view: &View<'_>) -> Option<Instant> {
    call.own()?;
    let waits = |other: &&Call| {
        other.is_hosts_request()
            && matches!(
                other.need(),
                Some((Need::Era | Need::Session(_) | Need::Endpoint(_), _))
            )
    };
    view.calls.active().find(waits).map(Call::arrived)
}

/// Some legacy servers answer any unknown method with 500, and no waiting will change that.
fn chokes_on_probe(case: &Case<'_>) -> bool {
    case.call.is(Method::Discover)
        && case.result.status() == Some(500)
        && !case.server.era().is_modern()
        && case.call.retries().repeats >= PROBE_RETRIES
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bridge::testing::*;

    fn plan(
        rig: &mut Rig,
        ticket: Ticket,
        head: Option<crate::channel::Head>,
        ending: Ending,
    ) -> Option<Plan> {
        rig.send(ticket);
        let result = rig.end(ticket, head, ending);
        rig.on(ticket, |call, server, cx| {
            Backoff::new(0).retry(
                &Case {
                    call,
                    result: &result,
                    server,
                },
                cx,
            )
        })
    }

    #[test]
    fn a_dead_spare_is_replaced_at_once() {
        let mut rig = Rig::new();
        let call = rig.tool_call("a");
        let plan = plan(
            &mut rig,
            call,
            None,
            fault(Stage::Transport, Outcome::NotSent),
        );
        assert_eq!(plan, Some(Plan::retry_now(Remedy::AnotherWorker)));
    }

    #[test]
    fn retry_after_is_obeyed_only_within_the_window() {
        for (seconds, is_retried) in [(3, true), (11, false)] {
            let mut rig = Rig::new();
            let call = rig.tool_call("a");
            let mut head = head(429);
            head.retry_after = Some(seconds * SECOND);
            let retry = Plan::Retry(Remedy::BackOff(rig.shared.now), seconds * SECOND);
            assert_eq!(
                plan(&mut rig, call, Some(head), refusal(429)),
                is_retried.then_some(retry)
            );
        }
    }

    #[test]
    fn a_fault_that_will_not_pass_is_not_retried() {
        let mut rig = Rig::new();
        let call = rig.tool_call("a");
        assert_eq!(plan(&mut rig, call, Some(head(403)), refusal(403)), None);
    }
}
