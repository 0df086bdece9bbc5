//! What happens when one of a call's time limits runs out.

use crate::bridge::calls::{Attempt, Call, Change, Limit, OwnCall};
use crate::bridge::cancellation;
use crate::bridge::context::{Context, View};
use crate::bridge::server::Server;
use crate::bridge::terms::Dialect;
use crate::rpc::{Failure, Stage, TRY_AGAIN};

pub fn expire(call: &Call, limit: Limit, server: &Server, cx: &mut Context<'_>) {
    // Some servers send a listening stream's head only with its first event.
    let is_stream = call.is_own(OwnCall::Listen) && !server.era().uses_old_transport();
    if is_stream && call.is_in_flight() {
        cx.change(call, Change::LimitExchange(None));
        return;
    }
    if call.is_in_flight() {
        cancellation::give_up(call, cx);
    }
    let failure = known_cause(call, server).unwrap_or_else(|| timed_out(call, limit));
    cx.fail(call, suspect_the_stream(call, failure, cx));
}

/// Adds a tip if the server has never begun to answer, while it does serve our listening stream.
/// A server that handles one request at a time does just that.
pub fn suspect_the_stream(call: &Call, mut failure: Failure, view: &View<'_>) -> Failure {
    let is_open = |other: &Call| {
        let attempt = other.phase().attempt();
        other.is_own(OwnCall::Listen)
            && attempt.is_some_and(|attempt| {
                attempt.status() == Some(200) && attempt.dialect != Dialect::OldSse
            })
    };
    let ran_out_of_time = failure.stage == Stage::Deadline
        || (matches!(failure.stage, Stage::Connect | Stage::Tls) && failure.transient);
    let had_no_answer = call.attempt().and_then(Attempt::status).is_none();
    if ran_out_of_time && had_no_answer && view.calls.active().any(is_open) {
        failure.next += "; if the server handles one request at a time, use --no-stream";
    }
    failure
}

/// What has kept the call from the server, which says more than that the time is up.
fn known_cause(call: &Call, server: &Server) -> Option<Failure> {
    if let Some(login) = server.credentials().pending_login()
        && call.need().is_some()
    {
        return Some(login.clone());
    }
    let failure = call.last_failure()?.failure()?;
    (failure.transient && !call.is_in_flight()).then(|| failure.clone())
}

fn timed_out(call: &Call, limit: Limit) -> Failure {
    let is_connecting = call.phase().has_worker() && !call.is_in_flight();
    let (time, what, next) = match limit {
        Limit::Exchange(time) => (time, "the server did not answer within", TRY_AGAIN),
        Limit::Idle(time) | Limit::Total(time) if is_connecting => (
            time,
            "no connection to the server was made within",
            "run `mcp-ferry check` to see which step hangs",
        ),
        Limit::Total(time) => (
            time,
            "the request was not finished after",
            "raise --max-time if it needs longer",
        ),
        Limit::Idle(time) => (
            time,
            "there was no reply and no progress for",
            "raise --timeout if it needs longer",
        ),
    };
    let failure =
        Failure::new(Stage::Deadline, format!("{what} {time:?}"), next).measured(time.as_millis());
    match limit {
        Limit::Exchange(_) => failure,
        Limit::Total(_) => failure.setting("--max-time"),
        Limit::Idle(_) => failure.setting("--timeout"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bridge::testing::*;

    #[test]
    fn a_call_that_times_out_is_cancelled_at_a_legacy_server() {
        let mut rig = Rig::in_session();
        let call = rig.tool_call("a");
        rig.send(call);
        rig.on(call, |call, server, cx| {
            expire(call, Limit::Idle(SECOND), server, cx)
        });
        let [
            Effect::AbandonId(_),
            Effect::Submit(_, cancellation),
            Effect::Finish(_, ending),
        ] = &rig.effects()[..]
        else {
            panic!("other effects were asked for");
        };
        assert!(cancellation.message().unwrap().is(Method::Cancelled));
        assert!(ending.failure().unwrap().next.contains("--timeout"));
    }
}
