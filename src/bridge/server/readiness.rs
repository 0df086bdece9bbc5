//! What a call still waits for before it can be sent: the server's era, a session, a stream, a secret.

use std::time::{Duration, Instant};

use super::Server;
use super::sessions::SessionState;
use crate::bridge::calls::{Call, Need, OwnCall, Remedy};
use crate::bridge::cancellation;
use crate::bridge::config::{Translate, TransportChoice};
use crate::bridge::context::{Context, View};
use crate::bridge::decision::Decision;
use crate::bridge::effects::Probe;
use crate::bridge::events::Ending;
use crate::bridge::terms::{Dialect, Era, Lane};
use crate::rpc::{Failure, Method, Stage, TRY_AGAIN};

/// How long a call waits for a person to log in: just under the minute that most hosts allow.
const LOGIN_WAIT: Duration = Duration::from_secs(50);

impl Server {
    /// Says what the call still waits for, and asks for that if nobody has. A message that the
    /// server's era does not know is answered here instead.
    pub fn check(&mut self, call: &Call, cx: &mut Context<'_>) -> Decision {
        let mut decision = self
            .require_own_session(call)
            .or_else(|| self.await_era(call, cx));
        // Handshakes, streams and resumed replies are what the other calls wait for.
        if call.is_ordinary() && !call.is_resuming() {
            decision = decision
                .or_else(|| self.await_tool_headers(call))
                .or_else(|| self.serve_legacy_host(call, cx))
                .or_else(|| self.serve_modern_host(call, cx))
                .or_else(|| self.await_session(call, cx))
                .or_else(|| self.await_task_support(call, cx))
                .or_else(|| self.await_stream(call, cx));
        }
        decision
            .or_else(|| self.await_endpoint(call, cx))
            .or_else(|| self.await_secret(call, cx))
    }

    /// When the call has waited long enough for a stream or for a person's login.
    pub fn deadline_for(&self, call: &Call) -> Option<Instant> {
        match call.need()? {
            (Need::Stream(key), _) => self.streams.awaited_until(key),
            (Need::Secret(_), since) => {
                self.credentials.pending_login().map(|_| since + LOGIN_WAIT)
            }
            _ => None,
        }
    }

    /// Fails a call that has waited too long for a login. That goes on, and the next call finds it done.
    pub fn check_overdue(&self, call: &Call, cx: &mut Context<'_>) -> Decision {
        let (Some((Need::Secret(_), since)), Some(failure)) =
            (call.need(), self.credentials.pending_login())
        else {
            return Decision::Pass;
        };
        if cx.now < since + LOGIN_WAIT {
            return Decision::Pass;
        }
        if call.is_in_flight() {
            cancellation::give_up(call, cx);
        }
        Decision::fail(failure.clone())
    }

    /// An answer, a cancellation or a resumption would mean something else to a new session.
    fn require_own_session(&self, call: &Call) -> Decision {
        if self.sessions.can_reach(self.sessions.epoch_for(call)) {
            return Decision::Pass;
        }
        let cause = "the server lost the session that this belonged to";
        Decision::fail(Failure::new(Stage::Session, cause, TRY_AGAIN))
    }

    fn await_era(&mut self, call: &Call, cx: &mut Context<'_>) -> Decision {
        if call.is_resuming() || !(call.is_ordinary() || was_refused(call)) {
            return Decision::Pass;
        }
        match self.era.current_probe() {
            // The probe is this very call, which must not wait for itself.
            Some(Probe::Initialize) if call.is_own(OwnCall::Initialize) => {}
            Some(_) => return Decision::Wait(Need::Era),
            None => {}
        }
        if was_refused(call) {
            return after_probes(call, self, cx);
        }
        let Some(probes) = probes_before_sending(call, self, cx) else {
            return Decision::Pass;
        };
        self.detect(probes, cx);
        match self.era.current_probe() {
            Some(_) => Decision::Wait(Need::Era),
            None => Decision::Pass,
        }
    }

    /// A call that a modern server has refused for its headers waits until the tools are listed again.
    fn await_tool_headers(&self, call: &Call) -> Decision {
        if call.last_remedy() == Some(&Remedy::RelistTools) && self.catalog.is_listing() {
            return Decision::Wait(Need::ToolList);
        }
        Decision::Pass
    }

    /// A call to a legacy server waits until its session is open and has been restored.
    pub(super) fn await_session(&mut self, call: &Call, cx: &mut Context<'_>) -> Decision {
        if !self.era.dialect_of(call, cx).is_legacy() {
            return Decision::Pass;
        }
        let key = self.sessions.key_for(call);
        let wait = Decision::Wait(Need::Session(key));
        match self.sessions.get(key).state {
            SessionState::Opening => wait,
            _ if call.is(Method::Initialize) => Decision::Pass,
            SessionState::Closed if self.sessions.has_handshake() => {
                self.sessions.open(key, cx);
                wait
            }
            // The host's session was lost, and we have sent this notification to the new one.
            _ if call.is(Method::Initialized) && call.retries().new_session => {
                Decision::Finish(Ending::Ended)
            }
            _ if self.preferences.is_restoring(self.sessions.epoch(key)) => wait,
            _ => Decision::Pass,
        }
    }

    /// A server may ask its question on the listening stream, and drop it if none is open yet. So a
    /// call waits a moment while that opens.
    pub(super) fn await_stream(&self, call: &Call, view: &View<'_>) -> Decision {
        let key = self.sessions.key_for(call);
        let is_opening = self
            .streams
            .awaited_until(key)
            .is_some_and(|until| view.now < until);
        let is_request = matches!(call.lane(), Lane::Calls | Lane::Subscriptions);
        // No server asks questions before it gives a list.
        let may_be_asked = is_request && !call.method().is_some_and(Method::is_list);
        if is_opening && may_be_asked && !view.host.has_left() {
            return Decision::Wait(Need::Stream(key));
        }
        Decision::Pass
    }

    /// A POST on the old HTTP+SSE transport waits until the stream has named the endpoint for it.
    fn await_endpoint(&mut self, call: &Call, cx: &mut Context<'_>) -> Decision {
        let key = self.sessions.key_for(call);
        let is_post = call.message().is_some() && !call.is_resuming();
        let needs_endpoint = is_post && self.era.dialect_of(call, cx) == Dialect::OldSse;
        if !needs_endpoint || self.sessions.get(key).endpoint.is_some() {
            return Decision::Pass;
        }
        self.streams.seek_endpoint(key, cx);
        Decision::Wait(Need::Endpoint(key))
    }

    /// A call waits while a helper fetches a command's output, or a login's token.
    fn await_secret(&mut self, call: &Call, cx: &mut Context<'_>) -> Decision {
        let Some(id) = self.credentials.missing_for(call, cx) else {
            return Decision::Pass;
        };
        self.credentials.fetch(call, id, cx);
        Decision::Wait(Need::Secret(id))
    }
}

/// Whether the server has just refused the call in a way that made us doubt its era.
fn was_refused(call: &Call) -> bool {
    call.last_remedy() == Some(&Remedy::DetectEra)
}

/// A refused call goes out again only if the probes have found another way to send it.
fn after_probes(call: &Call, server: &Server, view: &View<'_>) -> Decision {
    if call.is_own(OwnCall::Initialize) && server.era().connected() == Some(Dialect::Modern) {
        return Decision::Finish(Ending::Ended);
    }
    match call.last_failure() {
        // That was an `initialize` whose session we have not taken, so it opens another.
        Some(doubted) if doubted.ending.is_success() => Decision::Pass,
        // The probes found the dialect that the call used, so the refusal had another cause.
        Some(refusal) if refusal.attempt.dialect == server.era().dialect_of(call, view) => {
            Decision::Finish(refusal.ending.clone())
        }
        _ => Decision::Pass,
    }
}

/// We probe before a call is refused only if the user asks for the old transport first, or if the
/// refusal is certain.
fn probes_before_sending(call: &Call, server: &Server, view: &View<'_>) -> Option<Vec<Probe>> {
    let era = server.era();
    if call.retries().detected_era {
        return None;
    }
    let prefers_old_transport = view.config.transport == TransportChoice::SseFirst;
    if prefers_old_transport && era.uses_old_transport() && era.known().is_none() {
        return Some(vec![Probe::OldStream]);
    }
    // Another call's refusal may have found the legacy server already, whose session is in use.
    let expects_refusal = era.seems_legacy() && era.known() != Some(Era::Legacy);
    let is_hosts_probe = call.is(Method::Discover) && view.config.translate != Translate::Always;
    let needs_translation =
        call.era() == Era::Modern && view.may_translate(call) && !is_hosts_probe;
    (expects_refusal && needs_translation).then(|| vec![Probe::Initialize, Probe::OldStream])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bridge::testing::*;

    #[test]
    fn the_first_message_goes_out_without_a_probe() {
        let mut rig = Rig::new();
        let call = rig.request("initialize", json!({}));
        assert!(rig.check(call).is_pass());
        assert!(rig.effects().is_empty());
    }

    #[test]
    fn calls_wait_while_a_probe_is_under_way() {
        let mut rig = Rig::new();
        let call = rig.tool_call("a");
        rig.command(ServerCommand::Detect(vec![Probe::Discover]));
        assert!(matches!(rig.check(call), Decision::Wait(Need::Era)));
    }

    #[test]
    fn a_modern_request_is_not_sent_where_the_hosts_probe_was_refused() {
        let mut rig = Rig::new();
        rig.command(ServerCommand::HostProbeRefused);
        let call = rig.modern_request("tools/list", json!({}));
        assert!(matches!(rig.check(call), Decision::Wait(Need::Era)));
        rig.apply_effects();
        assert_eq!(rig.own_calls(OwnCall::Initialize).len(), 1);
    }

    #[test]
    fn an_answer_is_not_sent_to_the_session_that_replaced_its_own() {
        let mut rig = Rig::in_session();
        let session = rig.server.sessions().epoch(SessionKey::Default);
        let answer = Message::result(&id(5), json!({}));
        let call = rig.add(NewCall::in_session(
            Owner::Nobody,
            answer,
            session,
            Route::DEFAULT,
        ));
        let check = |rig: &mut Rig| rig.check(call);
        assert!(check(&mut rig).is_pass());
        rig.server.sessions.forget(SessionKey::Default);
        assert!(matches!(
            check(&mut rig),
            Decision::Finish(Ending::Failed(_))
        ));
    }

    #[test]
    fn a_call_waits_until_a_new_session_has_been_restored() {
        let mut rig = Rig::in_session();
        let call = rig.tool_call("a");
        let passes = |rig: &mut Rig| {
            rig.on_server(call, |call, server, cx| server.await_session(call, cx))
                .is_pass()
        };
        rig.command(ServerCommand::SetLogLevel("debug".into()));
        rig.answer_own(OwnCall::Restore, 200, result(json!({})));
        assert!(passes(&mut rig));

        rig.command(ServerCommand::OpenSession(SessionKey::Default));
        assert!(!passes(&mut rig));
        rig.answer_own(OwnCall::Initialize, 200, result(json!({})));
        rig.answer_own(OwnCall::Initialized, 202, Ending::Ended);
        assert!(!passes(&mut rig));
        rig.answer_own(OwnCall::Restore, 200, result(json!({})));
        assert!(passes(&mut rig));
    }

    #[test]
    fn a_call_waits_a_second_for_the_stream_and_a_list_does_not() {
        let mut rig = Rig::in_session();
        rig.start_listening();
        let list = rig.request("tools/list", json!({}));
        let call = rig.tool_call("a");
        assert!(rig.check(list).is_pass());
        assert!(!rig.check(call).is_pass());
        rig.wait(SECOND);
        assert!(rig.check(call).is_pass());
    }

    #[test]
    fn only_the_old_transport_waits_for_an_endpoint() {
        for (transport, streams) in [
            (TransportChoice::HttpFirst, 0),
            (TransportChoice::SseOnly, 1),
        ] {
            let mut rig = Rig::with(|config| config.transport = transport);
            let call = rig.request("initialize", json!({}));
            let decision = rig.check(call);
            rig.apply_effects();
            assert_eq!(decision.is_pass(), streams == 0);
            assert_eq!(rig.own_calls(OwnCall::Listen).len(), streams);
        }
    }

    #[test]
    fn two_calls_wait_for_one_fetch() {
        let mut rig = Rig::with_command();
        for _ in 0..2 {
            let call = rig.tool_call("a");
            let decision = rig.check(call);
            assert!(matches!(decision, Decision::Wait(Need::Secret(_))));
            rig.apply_effects();
        }
        assert!(matches!(rig.actions()[..], [Action::Fetch { .. }]));
    }

    #[test]
    fn a_call_does_not_wait_for_a_login_for_ever() {
        let mut rig = Rig::new();
        let call = rig.tool_call("a");
        let id = rig.default_credential();
        rig.change(call, Change::WaitFor(Need::Secret(id)));
        let pending = Failure::new(Stage::Auth, "a login is under way", "finish it");
        let update = crate::bridge::events::SecretUpdate::Waiting(pending);
        rig.server
            .update_secret(id, update, &mut rig.shared.context());
        let deadline = rig.server.deadline_for(rig.call(call));
        assert_eq!(deadline, Some(rig.shared.now + LOGIN_WAIT));
    }
}
