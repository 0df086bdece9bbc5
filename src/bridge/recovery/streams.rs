//! The remedies for an event stream that has ended: a reply's stream, or a listening stream.

use std::time::Duration;

use super::backoff::Backoff;
use super::plan::{Case, Plan};
use super::sessions;
use crate::bridge::calls::{OwnCall, Remedy};
use crate::bridge::cancellation;
use crate::bridge::context::Context;
use crate::bridge::effects::ServerCommand;
use crate::bridge::server::HEALTHY_LIFE;
use crate::bridge::terms::Dialect;
use crate::rpc::{Method, Stage, TRY_AGAIN};

const LONGEST_RESUME_PAUSE: Duration = Duration::from_secs(4);
const LONGEST_RECONNECT_PAUSE: Duration = Duration::from_secs(30);
/// How long a request of ours goes on resuming. It has no deadline but that of each exchange.
const OWN_RESUME_LIMIT: Duration = Duration::from_secs(30);

/// Once the server has accepted a POST, the only way on is a GET from the last event.
pub fn resume(case: &Case<'_>, backoff: &mut Backoff, cx: &mut Context<'_>) -> Option<Plan> {
    let Case { call, result, .. } = *case;
    let cursor = call.cursor();
    let has_time = call.is_hosts_request() || cx.now <= call.arrived() + OWN_RESUME_LIMIT;
    if is_resumable(case) && has_time {
        let pause = cursor.pause(cursor.doublings(), LONGEST_RESUME_PAUSE);
        return Some(Plan::Retry(Remedy::Resume, pause));
    }
    if !result.attempt.is_resumption() {
        return None;
    }

    // From here on, it is the GET that has failed.
    let is_transient = match result.status() {
        // The error came on the resumed stream, so it is the call's own.
        Some(200) if result.ending.error().is_some() => return Some(Plan::Accept),
        Some(200) => false,
        Some(408 | 409 | 429) => true,
        _ => result.failure().is_some_and(|failure| failure.transient),
    };
    let at_least = cursor.retry().max(result.retry_after());
    if is_transient && let Some(plan) = backoff.pause(call, cx.now, at_least, cx) {
        return Some(plan);
    }
    let stage = match result.stage() {
        _ if sessions::is_lost(case) => Stage::Session,
        stage => stage.unwrap_or(Stage::HttpStatus),
    };
    cancellation::give_up(call, cx);
    let what = "the reply's stream broke off and could not be resumed";
    Some(Plan::GiveUp(result.explain(stage, what, TRY_AGAIN)))
}

/// Whether an accepted request's event stream stopped short, after an event to go on from.
fn is_resumable(case: &Case<'_>) -> bool {
    let Case { call, result, .. } = *case;
    let http = result.failure().and_then(|failure| failure.http.as_ref());
    let content_type = http
        .and_then(|http| http.content_type.as_deref())
        .unwrap_or_default();
    let stopped_short = match result.stage() {
        Some(Stage::Transport) => true,
        Some(Stage::ResponseBody) => content_type.to_lowercase().contains("event-stream"),
        _ => false,
    };
    let was_accepted =
        result.status() == Some(200) && result.attempt.dialect == Dialect::Streamable;
    // `initialize` has no session yet in which to resume.
    let can_resume = call.is_request() && !call.is(Method::Initialize);
    stopped_short && was_accepted && can_resume && call.cursor().last_event().is_some()
}

/// Opens a listening stream again, after a pause that grows while it keeps closing at once.
pub fn reconnect(case: &Case<'_>, cx: &mut Context<'_>) -> Option<Plan> {
    let Case {
        call,
        result,
        server,
    } = *case;
    let attempt = &result.attempt;
    let cursor = call.cursor();
    // The old transport's stream is its session, so it cannot simply be opened again.
    let reconnects = call.is_own(OwnCall::Listen) && attempt.dialect != Dialect::OldSse;
    if !reconnects || cx.host.has_left() || !may_work_again(case) {
        return None;
    }
    // After a 400, the server may only have forgotten the event that we asked to go on from.
    let from_last_event = result.status() != Some(400);
    // A server that polls closes at once on purpose, and has event ids. A mere first event on each
    // stream is no progress.
    let is_polling = attempt.dialect == Dialect::Streamable
        && cursor.brought_message()
        && cursor.last_event().is_some();
    let has_lasted = result.status().is_some() && cx.now >= attempt.started + HEALTHY_LIFE;
    let key = attempt.session.key;
    let doublings = if is_polling || has_lasted {
        0
    } else {
        server.streams().short_lives(key)
    };
    cx.command(ServerCommand::StreamDropped {
        key,
        short_lives: doublings + 1,
    });

    let pause = cursor
        .pause(doublings, LONGEST_RECONNECT_PAUSE)
        .max(result.retry_after());
    Some(Plan::Retry(Remedy::Reconnect { from_last_event }, pause))
}

fn may_work_again(case: &Case<'_>) -> bool {
    let Case { call, result, .. } = *case;
    match result.status() {
        Some(200..300) => {
            let is_not_a_stream = result.stage() == Some(Stage::ResponseBody) && !call.is_request();
            result.ending.error().is_none() && !is_not_a_stream
        }
        Some(400) => !sessions::is_lost(case) && call.cursor().last_event().is_some(),
        Some(408 | 409 | 429 | 500 | 502..) => true,
        Some(_) => false,
        // Every further attempt with a password that the proxy refuses could lock the account.
        None => !result
            .failure()
            .is_some_and(|failure| failure.stage == Stage::Proxy && failure.measured == Some(407)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bridge::testing::*;

    #[test]
    fn a_broken_reply_is_resumed_only_from_an_event_id() {
        for event in [None, Some("7".to_owned())] {
            let mut rig = Rig::in_session();
            let ticket = rig.tool_call("a");
            rig.send(ticket);
            rig.call_mut(ticket).take_event(event.clone(), None);
            let result = rig.end(
                ticket,
                Some(head(200)),
                fault(Stage::Transport, Outcome::Unknown),
            );
            let plan = rig.on(ticket, |call, server, cx| {
                resume(
                    &Case {
                        call,
                        result: &result,
                        server,
                    },
                    &mut Backoff::new(0),
                    cx,
                )
            });
            assert_eq!(
                matches!(plan, Some(Plan::Retry(Remedy::Resume, _))),
                event.is_some()
            );
        }
    }

    #[test]
    fn a_listening_stream_reconnects_unless_the_server_offers_none() {
        for (status, reconnects) in [(503, true), (405, false)] {
            let mut rig = Rig::in_session();
            rig.start_listening();
            let stream = rig.own_calls(OwnCall::Listen)[0];
            let result = rig.refuse(stream, status);
            let plan = rig.on(stream, |call, server, cx| {
                reconnect(
                    &Case {
                        call,
                        result: &result,
                        server,
                    },
                    cx,
                )
            });
            assert_eq!(plan.is_some(), reconnects);
        }
    }
}
