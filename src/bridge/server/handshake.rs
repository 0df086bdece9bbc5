//! Follows a legacy handshake, the host's or our replay of it, until its session is open or has failed.

use super::Server;
use super::owed_replies::lose_accepted_calls;
use super::sessions::SessionState;
use crate::bridge::calls::{
    Attempt, Binding, Call, ExchangeResult, Need, NewCall, OwnCall, Payload,
};
use crate::bridge::context::Context;
use crate::bridge::effects::Probe;
use crate::bridge::events::Ending;
use crate::bridge::terms::{Dialect, SessionKey};
use crate::rpc::{Failure, Json, Level, LogEntry, Message, Method, Stage};

impl Server {
    /// The host's own `initialize` has succeeded.
    pub(super) fn opened_by_host(
        &mut self,
        request: &Message,
        attempt: &Attempt,
        reply: &Message,
        cx: &mut Context<'_>,
    ) {
        self.sessions.keep_handshake(request.clone());
        self.adopt_session(attempt, reply, cx);
        self.sessions
            .set_state(SessionKey::Default, SessionState::Open);
        self.sessions.note_host_served();
    }

    /// A server that never got this notification may refuse every call, so the next call opens a
    /// new session then.
    pub(super) fn host_initialized(&mut self, ending: &Ending, cx: &mut Context<'_>) {
        let is_undelivered = ending.failure().is_some_and(|failure| failure.transient);
        if is_undelivered && self.era.connected() == Some(Dialect::Streamable) {
            self.sessions.forget(SessionKey::Default);
        } else {
            self.start_listening(SessionKey::Default, cx);
        }
    }

    /// Our `initialize` has ended.
    pub(super) fn initialize_ended(&mut self, call: &Call, ending: &Ending, cx: &mut Context<'_>) {
        let (Some(reply), Some(attempt)) = (ending.result(), call.attempt()) else {
            self.opening_failed(call, ending, cx);
            return;
        };
        let key = attempt.session.key;
        if key == SessionKey::Default && self.era.connected() == Some(Dialect::Modern) {
            self.sessions.note_host_served();
        }
        self.adopt_session(attempt, reply, cx);
        let initialized = Payload::Message(Message::notification(Method::Initialized, Json::EMPTY));
        cx.submit(NewCall {
            binding: Binding::Epoch(self.sessions.epoch(key)),
            ..NewCall::for_session(OwnCall::Initialized, initialized, key)
        });
    }

    /// Our `notifications/initialized` has ended.
    pub(super) fn initialized_ended(&mut self, call: &Call, ending: &Ending, cx: &mut Context<'_>) {
        let session = self.sessions.epoch_for(call);
        if self.sessions.is_retired(session) {
            // The account has changed in the middle of the handshake.
            self.sessions.set_state(session.key, SessionState::Closed);
            self.sessions.open(session.key, cx);
        } else if matches!(ending, Ending::Ended) {
            self.session_opened(session.key, cx);
        } else if self.affinity.was_noticed_in(session) {
            // The connection of its `initialize` was not kept. That of the next one will be.
            self.sessions.set_state(session.key, SessionState::Closed);
            self.sessions.open(session.key, cx);
        } else {
            self.opening_failed(call, ending, cx);
        }
    }

    fn adopt_session(&mut self, attempt: &Attempt, reply: &Message, cx: &mut Context<'_>) {
        let key = attempt.session.key;
        if attempt.dialect == Dialect::Streamable {
            self.streams.stop(key, cx);
            lose_accepted_calls(key, cx);
        }
        self.sessions.adopt(attempt, reply);
        if key == SessionKey::Default {
            let version = self.sessions.get(key).version.as_deref();
            self.era
                .found(attempt.dialect, version.unwrap_or_default(), cx);
        }
    }

    /// Gives a new session its stream, its log level and its subscriptions.
    fn session_opened(&mut self, key: SessionKey, cx: &mut Context<'_>) {
        self.sessions.set_state(key, SessionState::Open);
        self.start_listening(key, cx);
        self.preferences.restore(self.sessions.epoch(key), cx);

        let is_for_other_account = self.sessions.take_account_change();
        if let SessionKey::Separate(route) = key {
            let route = cx.config.routes.name(route);
            let message = format!("the route {route} has a session of its own");
            cx.log(LogEntry::new(Level::Info, "session-opened", message));
            return;
        }
        self.era.probe_succeeded(Probe::Initialize);
        if self.sessions.note_host_served() {
            let message = if is_for_other_account {
                "the credential is another account's, so a new session was opened"
            } else {
                "the server had lost the session, so a new one was opened"
            };
            cx.log(LogEntry::new(Level::Info, "session-restored", message));
            self.announce_all_lists(cx);
        }
    }

    fn opening_failed(&mut self, call: &Call, ending: &Ending, cx: &mut Context<'_>) {
        let key = self.sessions.key_for(call);
        // With its old id, the next request finds out for itself whether the session is really gone.
        if self.sessions.get(key).id.is_some() && call.is_own(OwnCall::Initialize) {
            self.sessions.set_state(key, SessionState::Open);
        } else {
            self.sessions.set_state(key, SessionState::Closed);
        }
        self.streams.retry_later(key);
        if key == SessionKey::Default && self.era.current_probe() == Some(Probe::Initialize) {
            self.probe_failed(Probe::Initialize, ending, cx);
            return;
        }
        self.era.restore_transport();
        // The calls that still need a session fail here, or they would ask for one for ever. The
        // others can go on, because the server has turned out to be modern.
        let ending = ending_for_waiting_calls(call, ending.clone());
        for waiting in cx.calls.waiting_for(Need::Session(key)) {
            if self.era.dialect_of(waiting, cx).is_legacy() {
                cx.finish(waiting, ending.clone());
            }
        }
    }
}

/// The failure of a call whose session cannot be restored.
pub fn unrestorable(what: &str, result: &ExchangeResult) -> Failure {
    let next = "try again later; a server behind a load balancer needs sticky sessions";
    result.explain(Stage::Session, what, next)
}

/// Why the calls that waited for a session cannot be sent.
fn ending_for_waiting_calls(handshake: &Call, ending: Ending) -> Ending {
    let Some(attempt) = handshake.attempt().cloned() else {
        return ending;
    };
    let result = match (ending, handshake.last_failure()) {
        // The handshake was refused, and then given up because the server is modern. `Ended` would
        // read as a success, so the calls get that refusal.
        (Ending::Ended, Some(refusal)) => refusal.clone(),
        (ending, _) => ExchangeResult { attempt, ending },
    };
    // A fault of the network or of the credential says more than a word about the session would.
    let is_about_access = matches!(result.status(), None | Some(401 | 403));
    if is_about_access || result.stage() == Some(Stage::Auth) {
        return result.ending;
    }
    Ending::Failed(unrestorable(
        "the server would not open a new session",
        &result,
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bridge::recovery::Recovery;
    use crate::bridge::testing::*;

    #[test]
    fn a_restored_session_is_a_new_epoch_and_news_to_the_host() {
        let mut rig = Rig::in_session();
        let before = rig.server.sessions().epoch(SessionKey::Default);
        rig.command(ServerCommand::OpenSession(SessionKey::Default));
        rig.answer_own(
            OwnCall::Initialize,
            200,
            result(json!({"capabilities": {"tools": {}}})),
        );
        let effects = rig.answer_own(OwnCall::Initialized, 202, Ending::Ended);
        assert!(matches!(effects[..], [Effect::AnnounceChange(_)]));
        assert!(!rig.server.sessions().is_current(before));
    }

    #[test]
    fn a_handshake_that_finds_a_modern_server_ends_only_the_calls_that_still_need_a_session() {
        let mut rig = Rig::new();
        let stray = rig.tool_call("a");
        let translated = rig.modern_request("tools/list", json!({}));
        for call in [stray, translated] {
            rig.change(call, Change::WaitFor(Need::Session(SessionKey::Default)));
        }
        rig.server.sessions.make_handshake(&rig.shared.context());
        rig.command(ServerCommand::OpenSession(SessionKey::Default));
        let handshake = rig.own_calls(OwnCall::Initialize)[0];
        let refused = rig.refuse(handshake, 400);
        rig.on(handshake, |call, server, cx| {
            Recovery::new(0).handle(call, refused, server, cx)
        });
        rig.apply_effects();
        let discovery = json!({"supportedVersions": ["2026-07-28"]});
        rig.answer_own(OwnCall::Probe, 200, result(discovery));
        rig.remove(handshake, Some(&Ending::Ended));
        let [Effect::Finish(call, Ending::Failed(failure))] = &rig.apply_effects()[..] else {
            panic!("not exactly one call has failed");
        };
        assert_eq!((*call, failure.stage), (stray, Stage::Session));
    }

    #[test]
    fn a_session_that_cannot_be_replaced_keeps_its_id_and_fails_its_waiting_calls() {
        let mut rig = Rig::in_session();
        let call = rig.tool_call("a");
        rig.change(call, Change::WaitFor(Need::Session(SessionKey::Default)));
        rig.command(ServerCommand::OpenSession(SessionKey::Default));
        let effects = rig.answer_own(OwnCall::Initialize, 500, refusal(500));
        assert!(
            matches!(&effects[..], [Effect::Finish(_, Ending::Failed(failure))] if failure.stage == Stage::Session)
        );
        assert_eq!(
            rig.server.sessions().get(SessionKey::Default).id.as_deref(),
            Some("s1")
        );
    }

    #[test]
    fn a_session_whose_initialized_notification_was_lost_is_closed() {
        for (ending, stays_open) in [
            (Ending::Ended, true),
            (fault(Stage::Connect, Outcome::NotSent), false),
        ] {
            let mut rig = Rig::in_session();
            let initialized = Message::notification(Method::Initialized, json!({}));
            let call = rig.add(NewCall::from_host(initialized, None, Era::Legacy));
            rig.remove(call, Some(&ending));
            assert_eq!(
                rig.server.sessions().is_open(SessionKey::Default),
                stays_open
            );
        }
    }
}
