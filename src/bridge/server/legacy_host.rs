//! For a legacy host with a modern server: answers the messages that the server no longer knows.

use super::Server;
use super::preferences::add_subscription;
use crate::bridge::calls::{Call, Need};
use crate::bridge::context::Context;
use crate::bridge::decision::Decision;
use crate::bridge::effects::Probe;
use crate::bridge::events::Ending;
use crate::bridge::terms::{Dialect, Era, SessionKey};
use crate::bridge::translate::legacy_host::initialize_result;
use crate::rpc::{Failure, Json, JsonText, Message, Method, Stage};

impl Server {
    pub(super) fn serve_legacy_host(&mut self, call: &Call, cx: &mut Context<'_>) -> Decision {
        if call.era() != Era::Legacy || self.era().dialect_of(call, cx) != Dialect::Modern {
            return Decision::Pass;
        }
        let Some(discovery) = self.era().discovery() else {
            self.detect(vec![Probe::Discover], cx);
            return Decision::Wait(Need::Era);
        };
        let Some(message) = call.message() else {
            return Decision::Pass;
        };
        let param = |key| message.string_at(&["params", key]).unwrap_or_default();
        match message.method() {
            Some(Method::Initialize) => {
                let server_host = cx.config.server.host_str();
                let result = initialize_result(discovery, &param("protocolVersion"), server_host);
                self.sessions.keep_handshake(message.clone());
                answer(call, result)
            }
            Some(Method::Initialized | Method::RootsChanged | Method::Progress | Method::Ping) => {
                answer(call, Json::EMPTY)
            }
            Some(Method::SetLogLevel) => {
                self.set_log_level(&param("level"), cx);
                answer(call, Json::EMPTY)
            }
            Some(Method::Subscribe | Method::Unsubscribe) => {
                change_subscription(call, &param("uri"), self, cx)
            }
            _ => Decision::Pass,
        }
    }
}

/// Replaces our `subscriptions/listen`. The host is answered once the new one is open, so that it
/// misses no update after that.
fn change_subscription(
    call: &Call,
    uri: &str,
    server: &mut Server,
    cx: &mut Context<'_>,
) -> Decision {
    let new_stream = Need::Stream(SessionKey::Default);
    if !call.waits_for(new_stream) {
        let current = server.preferences().subscriptions();
        let mut wanted = current.clone();
        if call.is(Method::Unsubscribe) {
            wanted.remove(uri);
        } else if !add_subscription(&mut wanted, uri) {
            let cause = "there are too many subscriptions, or this URI is too long for one";
            let next = "unsubscribe from some, or use a shorter URI";
            return Decision::fail(Failure::new(Stage::QueueFull, cause, next));
        }
        if wanted != *current {
            server.set_subscriptions(wanted, cx);
            server.streams.stop(SessionKey::Default, cx);
            server.start_listening(SessionKey::Default, cx);
            return Decision::Wait(new_stream);
        }
    }
    server
        .await_stream(call, cx)
        .or_else(|| answer(call, Json::EMPTY))
}

/// Gives a request this result, and absorbs a notification.
fn answer(call: &Call, result: impl JsonText) -> Decision {
    match call.id() {
        Some(id) => Decision::Answer(Message::result(id, result)),
        None => Decision::Finish(Ending::Ended),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bridge::testing::*;

    #[test]
    fn initialize_is_answered_from_the_servers_discovery() {
        let mut rig = Rig::with(|config| config.era = Some(Era::Modern));
        let call = rig.request("initialize", json!({"protocolVersion": "2025-06-18"}));
        assert!(matches!(rig.check(call), Decision::Wait(Need::Era)));
        rig.apply_effects();
        let discovery = json!({"supportedVersions": ["2026-07-28"], "instructions": "Hello"});
        rig.answer_own(OwnCall::Probe, 200, result(discovery));

        let Decision::Answer(reply) = rig.check(call) else {
            panic!("it was not answered");
        };
        let opening = &value(reply.json())["result"];
        assert_eq!(opening["protocolVersion"], "2025-06-18");
        assert_eq!(opening["instructions"], "Hello");
    }

    #[test]
    fn a_legacy_server_gets_the_hosts_ping() {
        let mut rig = Rig::in_session();
        let ping = rig.request("ping", json!({}));
        assert!(rig.check(ping).is_pass());
    }
}
