//! The remedies for a session that the server has lost, or that it refuses to a route.

use super::plan::{Case, Plan};
use crate::bridge::calls::{Binding, ExchangeResult, OwnCall, Remedy};
use crate::bridge::context::Context;
use crate::bridge::effects::ServerCommand;
use crate::bridge::server::{owes_replies, unrestorable};
use crate::bridge::terms::Dialect;
use crate::bridge::translate::older_server::older_initialize;
use crate::rpc::{Failure, Method, Stage, code};

/// Whether the server no longer has the session.
pub fn is_lost(case: &Case<'_>) -> bool {
    let Case { call, result, .. } = *case;
    // These requests name nothing of their own that could be missing.
    let has_no_subject = call.is(Method::Ping) || call.method().is_some_and(Method::is_list);
    !call.is(Method::Initialize) && result.says_session_is_lost(has_no_subject || result.is_bare())
}

/// A session may belong to the identity that opened it, so a route that is refused in another
/// route's session gets one of its own.
pub fn separate(case: &Case<'_>, cx: &mut Context<'_>) -> Option<Plan> {
    let Case {
        call,
        result,
        server,
    } = *case;
    let attempt = &result.attempt;
    let is_guest = attempt.in_session && attempt.session.key.route() != call.route();
    let is_refused = matches!(result.status(), Some(401 | 403)) || is_lost(case);
    let can_move = call.binding() == Binding::Route && !attempt.is_resumption();
    if !is_guest || !is_refused || !can_move || call.retries().separate_session {
        return None;
    }
    // A route that has been served there is more likely to have met a restart, so try that first.
    if server.sessions().has_served(call.route()) && !call.retries().new_session {
        return None;
    }
    cx.command(ServerCommand::SeparateSession(call.route()));
    Some(Plan::retry_now(Remedy::SeparateSession))
}

/// Opens a new session in place of a lost one.
pub fn replace(case: &Case<'_>, cx: &mut Context<'_>) -> Option<Plan> {
    let Case {
        call,
        result,
        server,
    } = *case;
    let session = result.attempt.session;
    let is_stream = call.is_own(OwnCall::Listen);
    let needs_new_session = if is_stream {
        // A first GET may be refused only because the server offers no stream.
        is_lost(case) && call.cursor().was_open()
    } else {
        call.binding() == Binding::Route && (is_lost(case) || may_be_bound_to_old_token(case, cx))
    };
    if !needs_new_session || !server.sessions().has_handshake() {
        return None;
    }
    if call.retries().new_session {
        return Some(Plan::GiveUp(unrestorable(
            "the server lost the new session as well",
            result,
        )));
    }
    // Another call may have noticed first.
    if server.sessions().is_current(session) {
        if result.attempt.dialect == Dialect::OldSse {
            cx.command(ServerCommand::LeaveEndpoint(session.key));
        }
        cx.command(ServerCommand::OpenSession(session.key));
    }
    // The new session opens a stream of its own.
    Some(if is_stream {
        Plan::Accept
    } else {
        Plan::retry_now(Remedy::NewSession)
    })
}

/// A session may be bound to the token that opened it, so a fresh session is tried before the token
/// is blamed. On the old transport, that guess would cost the replies which the stream still owes.
fn may_be_bound_to_old_token(case: &Case<'_>, cx: &Context<'_>) -> bool {
    let attempt = &case.result.attempt;
    attempt.status() == Some(401)
        && attempt.in_session
        && !case.call.retries().new_session
        && !owes_replies(attempt.session.key, cx)
}

/// On the old transport, a handshake that is refused at an endpoint would be refused there for
/// ever. So it gets a new endpoint.
pub fn replace_endpoint(case: &Case<'_>, cx: &mut Context<'_>) -> Option<Plan> {
    let attempt = &case.result.attempt;
    let is_refused =
        case.call.is(Method::Initialize) && matches!(attempt.status(), Some(400 | 404 | 405));
    if !is_refused || attempt.dialect != Dialect::OldSse {
        return None;
    }
    if case.server.sessions().is_current(attempt.session) {
        cx.command(ServerCommand::LeaveEndpoint(attempt.session.key));
    }
    if !case.call.retries().new_session {
        return Some(Plan::retry_now(Remedy::NewSession));
    }
    (attempt.status() != Some(400)).then(|| Plan::GiveUp(missing_endpoint(case.result)))
}

/// Java servers before SDK 0.18 cannot parse the capabilities that 2025-11-25 has added. They say
/// so with -32603, with a 400 that holds a stack trace, or with a 400 that says next to nothing.
pub fn use_older_spelling(case: &Case<'_>) -> Option<Plan> {
    const WORDS: [&str; 4] = [
        "unrecognized field",
        "unrecognizedproperty",
        "stacktrace",
        "invalid message format",
    ];
    let Case { call, result, .. } = *case;
    if !call.is(Method::Initialize) || call.retries().redeclared {
        return None;
    }
    let is_refused = result.error_code() == Some(code::INTERNAL_ERROR) || result.mentions(&WORDS);
    let request = call.message()?;
    let has_other_spelling = older_initialize(request.clone()).json() != request.json();
    (is_refused && has_other_spelling).then(|| Plan::retry_now(Remedy::Redeclare))
}

/// The user's URL is right, since its stream has named the endpoint.
fn missing_endpoint(result: &ExchangeResult) -> Failure {
    let endpoint = result.attempt.url.masked();
    let what = format!(
        "the server's event stream names {endpoint} for messages, but nothing takes them there"
    );
    let next = "if a proxy serves it under a path prefix, have the server put that prefix in its endpoint, or have the proxy forward this path too";
    Failure {
        measured: result.status().map(u64::from),
        ..result.explain(Stage::HttpStatus, &what, next)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bridge::testing::*;
    use crate::rpc::code;

    fn is_lost_after(status: u16, ending: Ending) -> bool {
        let mut rig = Rig::in_session();
        let ticket = rig.tool_call("a");
        let result = rig.exchange(ticket, status, ending);
        rig.on(ticket, |call, server, _| {
            is_lost(&Case {
                call,
                result: &result,
                server,
            })
        })
    }

    #[test]
    fn a_lost_session_is_told_from_other_refusals() {
        assert!(is_lost_after(404, refusal(404)));
        let not_found = json!({"code": -32000, "message": "order 7 was not found"});
        let under_its_id = Ending::Reply(Message::error(&id(2), not_found));
        assert!(!is_lost_after(404, under_its_id));
        assert!(is_lost_after(
            400,
            error(-32000, "No valid session ID provided")
        ));
        assert!(!is_lost_after(
            404,
            error(code::METHOD_NOT_FOUND, "no such method")
        ));
        assert!(!is_lost_after(
            400,
            error(code::INVALID_PARAMS, "session is required")
        ));
    }

    #[test]
    fn two_calls_that_notice_open_one_session() {
        let mut rig = Rig::in_session();
        for ticket in [rig.tool_call("a"), rig.tool_call("b")] {
            let result = rig.refuse(ticket, 404);
            let plan = rig.on(ticket, |call, server, cx| {
                replace(
                    &Case {
                        call,
                        result: &result,
                        server,
                    },
                    cx,
                )
            });
            assert_eq!(plan, Some(Plan::retry_now(Remedy::NewSession)));
            rig.apply_effects();
        }
        assert_eq!(rig.own_calls(OwnCall::Initialize).len(), 1);
    }
}
