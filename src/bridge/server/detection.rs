//! Probes for the server's era and transport, one way after another, and acts on what they find.

use super::era::Discovered;
use super::{Server, end_subscriptions};
use crate::bridge::calls::{Need, NewCall, OwnCall, Owner, Phase};
use crate::bridge::context::Context;
use crate::bridge::effects::Probe;
use crate::bridge::events::Ending;
use crate::bridge::terms::{Dialect, Era, SessionKey};
use crate::rpc::{Failure, Json, Message, Method, Stage};

impl Server {
    /// Tries these in order, unless other probes are under way.
    pub(super) fn detect(&mut self, probes: Vec<Probe>, cx: &mut Context<'_>) {
        if self.era.begin_detection(probes, cx.config) {
            self.start_probe(cx);
        }
    }

    pub(super) fn probe_failed(&mut self, probe: Probe, ending: &Ending, cx: &mut Context<'_>) {
        if self.era.probe_failed(probe, ending, cx.config) {
            self.start_probe(cx);
        }
    }

    /// Our `server/discover` has ended.
    pub(super) fn discover_ended(&mut self, ending: &Ending, cx: &mut Context<'_>) {
        match self.era.discover_ended(ending, cx) {
            Discovered::ModernServer => self.found_modern_server(cx),
            Discovered::OtherVersion => self.start_probe(cx),
            Discovered::Nothing => {
                if cx.config.era == Some(Era::Modern) {
                    cx.finish_waiting(Need::Era, &ending_for_waiting_calls(ending));
                }
                self.probe_failed(Probe::Discover, ending, cx);
            }
        }
    }

    fn start_probe(&mut self, cx: &mut Context<'_>) {
        match self.era.current_probe() {
            Some(Probe::Discover) => {
                let request = Message::request(cx.fresh_id(), Method::Discover, Json::EMPTY);
                cx.submit(NewCall::own(
                    Owner::Server(OwnCall::Probe),
                    request,
                    Era::Modern,
                ));
            }
            Some(Probe::Initialize) => {
                self.sessions.make_handshake(cx);
                self.sessions.open(SessionKey::Default, cx);
            }
            Some(Probe::OldStream) => {
                self.era.try_old_transport();
                self.leave_endpoint(SessionKey::Default, cx);
                self.streams.seek_endpoint(SessionKey::Default, cx);
            }
            None => {
                if let Some(failure) = self.era.end_detection() {
                    cx.finish_waiting(Need::Era, &Ending::Failed(failure));
                }
            }
        }
    }

    pub(super) fn found_modern_server(&mut self, cx: &mut Context<'_>) {
        let before = self.era.connected();
        let version = self.era.modern_version(cx).to_owned();
        self.era.found(Dialect::Modern, &version, cx);
        if before == Some(Dialect::Modern) {
            return;
        }
        if before.is_some() {
            self.drop_sessions(cx);
            self.announce_all_lists(cx);
        }
        if self.sessions.has_handshake() && cx.host.era() == Era::Legacy {
            self.start_listening(SessionKey::Default, cx);
        }
    }

    /// The server has become modern. Its sessions are gone, with the subscriptions that we served.
    fn drop_sessions(&mut self, cx: &mut Context<'_>) {
        for key in self.sessions.keys().collect::<Vec<_>>() {
            self.streams.stop(key, cx);
            self.sessions.forget(key);
        }
        end_subscriptions(|call| matches!(call.phase(), Phase::Subscribed), cx);
    }
}

/// A probe's error can stand for another call's error, but its result is no result of theirs.
fn ending_for_waiting_calls(ending: &Ending) -> Ending {
    if ending.result().is_none() {
        return ending.clone();
    }
    let cause = "the server's answer to server/discover names no protocol version";
    Ending::Failed(
        Failure::new(Stage::ResponseBody, cause, "leave out --protocol modern")
            .setting("--protocol"),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bridge::testing::*;
    use crate::rpc::List;

    #[test]
    fn the_probes_are_tried_in_order_until_one_works() {
        let mut rig = Rig::new();
        rig.command(ServerCommand::Detect(vec![
            Probe::Discover,
            Probe::Initialize,
        ]));
        rig.answer_own(OwnCall::Probe, 400, refusal(400));
        assert_eq!(rig.server.era().current_probe(), Some(Probe::Initialize));
        rig.answer_own(OwnCall::Initialize, 200, result(json!({})));
        assert_eq!(rig.server.era().connected(), Some(Dialect::Streamable));
        assert_eq!(rig.server.era().current_probe(), None);
    }

    #[test]
    fn a_server_that_becomes_modern_loses_its_session_and_is_news_to_the_host() {
        let mut rig = Rig::in_session();
        let before = rig.server.sessions().epoch(SessionKey::Default);
        rig.command(ServerCommand::Detect(vec![Probe::Discover]));
        let discovery = json!({"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}});
        let effects = rig.answer_own(OwnCall::Probe, 200, result(discovery));
        assert!(!rig.server.sessions().is_current(before));
        let announces = |effect: &Effect| matches!(effect, Effect::AnnounceChange(List::Tools));
        assert!(effects.iter().any(announces));
    }
}
