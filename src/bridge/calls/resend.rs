//! The one place that can allow a call to be sent again.
//!
//! The promise is that a call which may have run is never sent again. The table sends a call
//! again only in exchange for a [`SafeToResend`], and only [`SafeToResend::check`] can make one.

use super::attempt::{Attempt, ExchangeResult};
use super::new_call::{NewCall, OwnCall, Owner};
use crate::bridge::terms::{Dialect, Ticket};
use crate::rpc::{Message, Method, Outcome};

/// Proof that one call's latest exchange did not run it, or that running it twice does no harm.
#[derive(Debug)]
pub struct SafeToResend(Ticket);

impl SafeToResend {
    /// `latest` is the exchange as the table has it, and `result` as recovery has it.
    pub(super) fn check(
        ticket: Ticket,
        call: &NewCall,
        latest: &Attempt,
        result: &ExchangeResult,
    ) -> Option<Self> {
        // Once the server has begun, no error of its can be a refusal.
        let has_begun = latest.server_began || latest.is_resumption();
        let did_not_run = !has_begun && result.outcome() != Outcome::Unknown;
        let is_safe = is_harmless(call) || asks_for_input(result) || did_not_run;
        is_safe.then_some(Self(ticket))
    }

    pub(super) fn is_for(&self, ticket: Ticket) -> bool {
        self.0 == ticket
    }
}

/// Whether sending the call twice does no more than sending it once.
fn is_harmless(call: &NewCall) -> bool {
    let method = call.message().and_then(Message::method);
    // These only bring a session into a state, so a second one changes nothing.
    let sets_up_session = method == Some(&Method::Initialized)
        || matches!(
            call.owner,
            Owner::Server(OwnCall::Listen | OwnCall::Restore)
        );
    sets_up_session || method.is_some_and(Method::is_read_only)
}

/// Whether a modern server has itself asked for the call again, with the host's input.
fn asks_for_input(result: &ExchangeResult) -> bool {
    let reply = result.ending.result();
    result.attempt.dialect == Dialect::Modern && reply.is_some_and(Message::asks_for_input)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bridge::testing::*;
    use crate::rpc::code;

    fn may_resend(rig: &Rig, ticket: Ticket, ended: &ExchangeResult) -> bool {
        rig.call(ticket).safe_to_resend(ended).is_some()
    }

    #[test]
    fn a_refused_call_may_be_sent_again_and_one_that_may_have_run_may_not() {
        for (status, is_safe) in [
            (401, true),
            (404, true),
            (429, true),
            (400, false),
            (403, false),
            (408, false),
            (500, false),
            (503, false),
        ] {
            let mut rig = Rig::in_session();
            let call = rig.tool_call("pay");
            let ended = rig.refuse(call, status);
            assert_eq!(may_resend(&rig, call, &ended), is_safe, "{status}");
        }
    }

    #[test]
    fn a_read_only_request_may_always_be_sent_again() {
        let mut rig = Rig::in_session();
        let list = rig.request("tools/list", json!({}));
        let ended = rig.refuse(list, 500);
        assert!(may_resend(&rig, list, &ended));
    }

    #[test]
    fn no_error_is_a_refusal_once_the_server_has_begun() {
        for has_begun in [false, true] {
            let mut rig = Rig::new();
            let call = rig.modern_request("tools/call", json!({"name": "pay"}));
            rig.send(call);
            if has_begun {
                rig.change(call, Change::Progress);
            }
            let ended = rig.end(
                call,
                Some(head(200)),
                error(code::HEADER_MISMATCH, "mismatch"),
            );
            assert_eq!(may_resend(&rig, call, &ended), !has_begun);
        }
    }

    #[test]
    fn a_tools_own_words_about_a_session_are_no_refusal() {
        for (words, is_safe) in [
            ("Bad Request: Server not initialized", true),
            ("database server not initialized", false),
            ("missing session", false),
        ] {
            let mut rig = Rig::new();
            let call = rig.modern_request("tools/call", json!({"name": "pay"}));
            let ended = rig.exchange(call, 200, error(-32000, words));
            assert_eq!(may_resend(&rig, call, &ended), is_safe, "{words}");
        }
    }

    #[test]
    fn a_tool_may_say_that_something_is_gone() {
        for (words, is_safe) in [("Session not found", true), ("Gone", false)] {
            let mut rig = Rig::in_session();
            let call = rig.tool_call("pay");
            rig.send(call);
            let own_id = rig.call(call).wire_id().unwrap();
            let reply = Message::error(own_id, json!({"code": -32000, "message": words}));
            let ended = rig.end(call, Some(head(404)), Ending::Reply(reply));
            assert_eq!(may_resend(&rig, call, &ended), is_safe, "{words}");
        }
    }

    #[test]
    fn a_legacy_tool_may_fail_with_a_code_that_the_modern_era_reserves() {
        let mut rig = Rig::in_session();
        let call = rig.tool_call("pay");
        let ended = rig.exchange(call, 200, error(code::HEADER_MISMATCH, "card declined"));
        assert!(!may_resend(&rig, call, &ended));
    }
}
