//! The end of the session: finish the calls under way, then delete the server's sessions.

use super::calls::{Call, Calls, Need, NewCall, OwnCall, Owner, Payload};
use super::context::Context;
use super::server::{Server, owes_replies};
use super::terms::Lane;
use crate::rpc::{Failure, Stage, TRY_AGAIN};

#[derive(Default)]
pub struct Shutdown {
    /// Whether every call is over, and only the sessions remain to be deleted.
    is_deleting: bool,
}

impl Shutdown {
    pub fn is_deleting(&self) -> bool {
        self.is_deleting
    }

    pub fn is_finished(&self, calls: &Calls) -> bool {
        self.is_deleting && calls.all().next().is_none()
    }

    /// The host has closed its input. Drops the calls that would never end by themselves.
    pub fn drain(&self, server: &Server, cx: &mut Context<'_>) {
        // A stream that brings replies stays to the last.
        let keeps_streams = server.era().uses_old_transport()
            || server.sessions().keys().any(|key| owes_replies(key, cx));
        for call in cx.calls.all() {
            let is_stream = call.is_own(OwnCall::Listen) && !keeps_streams;
            if is_stream || call.lane() == Lane::Subscriptions || *call.owner() == Owner::AbsentHost
            {
                cx.discard(call);
            }
        }
    }

    /// We have been told to stop now, so the requests under way fail.
    pub fn stop(&mut self, server: &Server, cx: &mut Context<'_>) {
        if self.is_deleting {
            return;
        }
        let cause = "mcp-ferry was told to stop before the reply came";
        for call in cx.calls.all() {
            if call.logged_id().is_some() && call.lane() != Lane::Subscriptions {
                cx.fail(call, Failure::new(Stage::Transport, cause, TRY_AGAIN));
            }
        }
        self.delete_sessions(server, cx);
    }

    /// Deletes the sessions once the host has left and its last message has been dealt with.
    pub fn continue_if_idle(&mut self, server: &Server, cx: &mut Context<'_>) {
        if self.is_deleting {
            return drop_latecomers(cx);
        }
        if !cx.host.has_left() {
            return;
        }
        let matters = |call: &Call| call.is_hosts_request() || *call.owner() == Owner::Nobody;
        if cx.calls.queue().is_empty() && !cx.calls.active().any(matters) {
            self.delete_sessions(server, cx);
        }
    }

    fn delete_sessions(&mut self, server: &Server, cx: &mut Context<'_>) {
        self.is_deleting = true;
        for call in cx.calls.all() {
            cx.discard(call);
        }
        for key in server.sessions().keys() {
            if server.sessions().get(key).id.is_some() {
                cx.submit(NewCall::for_session(OwnCall::Close, Payload::Delete, key));
            }
        }
    }
}

/// A call that ends with the session may still cancel its task. That is worth one request, but no
/// handshake or stream, which nothing would end.
fn drop_latecomers(cx: &mut Context<'_>) {
    for call in cx.calls.all() {
        let can_leave = matches!(call.need(), None | Some((Need::Secret(_), _)));
        let is_wanted =
            call.is_own(OwnCall::Close) || (*call.owner() == Owner::Nobody && can_leave);
        if !is_wanted {
            cx.discard(call);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bridge::testing::*;

    #[test]
    fn the_session_is_deleted_once_the_last_call_has_ended() {
        let mut rig = Rig::in_session();
        let mut shutdown = Shutdown::default();
        let call = rig.tool_call("a");
        rig.shared.host.mark_left();
        shutdown.continue_if_idle(&rig.server, &mut rig.shared.context());
        assert!(!shutdown.is_deleting());

        rig.remove(call, None);
        shutdown.continue_if_idle(&rig.server, &mut rig.shared.context());
        rig.apply_effects();
        assert!(!shutdown.is_finished(&rig.shared.calls));
        rig.answer_own(OwnCall::Close, 200, Ending::Ended);
        assert!(shutdown.is_finished(&rig.shared.calls));
    }
}
