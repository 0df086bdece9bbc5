//! For a modern host with a legacy server: opens the session that the host knows nothing of, and
//! serves `server/discover` and `subscriptions/listen`, which the server does not know.

use std::collections::BTreeSet;

use super::Server;
use super::preferences::add_subscription;
use super::sessions::SessionState;
use crate::bridge::calls::{Call, Need};
use crate::bridge::config::Translate;
use crate::bridge::context::Context;
use crate::bridge::decision::Decision;
use crate::bridge::host::acknowledgement::acknowledge;
use crate::bridge::terms::{Era, SessionKey};
use crate::bridge::translate::modern_host::{
    LOG_LEVELS, asked_log_rank, discover_result, log_rank, refuse_bad_meta, refuse_discover,
};
use crate::rpc::{Json, Message, Method};

impl Server {
    pub(super) fn serve_modern_host(&mut self, call: &Call, cx: &mut Context<'_>) -> Decision {
        if call.era() != Era::Modern || !self.era().dialect_of(call, cx).is_legacy() {
            return Decision::Pass;
        }
        let sessions = self.sessions();
        let discover_id = if call.is(Method::Discover) {
            call.id()
        } else {
            None
        };
        // A host that speaks both eras is better off speaking the server's.
        let is_translating = sessions.has_handshake() || cx.config.translate == Translate::Always;
        if let (Some(id), false) = (discover_id, is_translating) {
            return Decision::Answer(refuse_discover(id));
        }

        // For the host we are the modern server now, so it is we who have to check.
        if call.is_hosts_request()
            && let Some(error) = call.message().and_then(refuse_bad_meta)
        {
            return Decision::Answer(error);
        }
        let key = sessions.key_for(call);
        if sessions.get(key).state == SessionState::Closed {
            self.sessions.make_handshake(cx);
            self.sessions.open(key, cx);
            return Decision::Wait(Need::Session(key));
        }
        let decision = self.await_session(call, cx);
        if !decision.is_pass() {
            return decision;
        }
        if let Some(level) = more_talkative_level(call, self) {
            self.set_log_level(level, cx);
            return Decision::Wait(Need::Session(key));
        }

        if let Some(id) = discover_id {
            return Decision::Answer(Message::result(
                id,
                discover_result(self.sessions.initialize_result()),
            ));
        }
        if call.is(Method::Listen) {
            return serve_subscription(call, self, cx);
        }
        Decision::Pass
    }

    /// The server need no longer watch what only that subscription wanted.
    pub(super) fn hosts_subscription_ended(&mut self, cx: &mut Context<'_>) {
        update_resources(self, cx);
    }
}

/// The log level that a call asks for, if the session does not send that much yet.
fn more_talkative_level(call: &Call, server: &Server) -> Option<&'static str> {
    let asked = asked_log_rank(call.message()?)?;
    let current = server.preferences().log_level().and_then(log_rank);
    server.sessions().capabilities().get("logging")?;
    if current.is_some_and(|current| current <= asked) {
        return None;
    }
    LOG_LEVELS.get(asked).copied()
}

/// Acknowledges once the server knows the resources and its stream is open.
fn serve_subscription(call: &Call, server: &mut Server, cx: &mut Context<'_>) -> Decision {
    if update_resources(server, cx) {
        return Decision::Wait(Need::Session(SessionKey::Default));
    }
    let decision = server.await_stream(call, cx);
    if !decision.is_pass() {
        return decision;
    }
    let capabilities = server.sessions().capabilities();
    let mut resources = asked_resources(call, server);
    resources.retain(|uri| server.preferences().subscriptions().contains(uri));
    acknowledge(call, capabilities, resources, cx);
    Decision::Subscribe
}

/// Keeps the session subscribed to just the resources that some subscription of the host's wants.
/// Returns whether that takes a change.
fn update_resources(server: &mut Server, cx: &mut Context<'_>) -> bool {
    let is_served = cx.host.era() == Era::Modern && server.sessions().is_open(SessionKey::Default);
    if !is_served || cx.host.has_left() {
        return false;
    }
    let mut wanted = BTreeSet::new();
    for call in cx.calls.active().filter(|call| call.is(Method::Listen)) {
        for uri in asked_resources(call, server) {
            add_subscription(&mut wanted, &uri);
        }
    }
    if wanted == *server.preferences().subscriptions() {
        return false;
    }
    server.set_subscriptions(wanted, cx);
    true
}

/// None, if the server does not offer subscriptions to resources.
fn asked_resources(call: &Call, server: &Server) -> Vec<String> {
    let offer = server
        .sessions()
        .capabilities()
        .at(&["resources", "subscribe"]);
    match filter_of(call).get("resourceSubscriptions") {
        Some(uris) if offer.is_some_and(Json::is_true) => uris
            .items()
            .filter_map(Json::string)
            .map(String::from)
            .collect(),
        _ => Vec::new(),
    }
}

fn filter_of(call: &Call) -> Json<'_> {
    let filter = call
        .message()
        .and_then(|request| request.at(&["params", "notifications"]));
    filter.unwrap_or(Json::EMPTY)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bridge::testing::*;

    #[test]
    fn a_probe_is_refused_so_that_the_host_can_speak_the_servers_era() {
        let mut rig = Rig::with(|config| config.era = Some(Era::Legacy));
        let probe = rig.modern_request("server/discover", json!({}));
        let decision = rig.check(probe);
        assert!(matches!(decision, Decision::Answer(reply) if reply.error_code() == Some(-32601)));
    }

    #[test]
    fn any_other_request_opens_a_session_and_waits_for_it() {
        let mut rig = Rig::with(|config| config.era = Some(Era::Legacy));
        let list = rig.modern_request("tools/list", json!({}));
        assert!(matches!(rig.check(list), Decision::Wait(Need::Session(_))));
        rig.apply_effects();
        rig.answer_own(OwnCall::Initialize, 200, result(json!({})));
        rig.answer_own(OwnCall::Initialized, 202, Ending::Ended);
        assert!(rig.check(list).is_pass());
    }
}
