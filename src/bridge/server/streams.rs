//! The listening streams, on which the server starts messages of its own.
//!
//! For a legacy session that is a GET. For a legacy host with a modern server, it is a
//! `subscriptions/listen` of ours.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::era::ServerEra;
use super::sessions::Sessions;
use crate::bridge::calls::{Attempt, Call, Change, NewCall, OwnCall, Payload};
use crate::bridge::context::{Context, View};
use crate::bridge::effects::Effect;
use crate::bridge::events::Ending;
use crate::bridge::terms::{Dialect, Era, SessionKey, Ticket};
use crate::bridge::translate::meta;
use crate::rpc::{Json, List, Message, Method, Stage};

/// A stream that has lasted this long was no failure.
pub const HEALTHY_LIFE: Duration = Duration::from_secs(5);
/// How long calls wait for the head of a new stream, on which the server may ask them something.
const HEAD_WAIT: Duration = Duration::from_secs(1);
/// How long the old transport has from its head to its `endpoint` event.
const ENDPOINT_WAIT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Streams {
    streams: BTreeMap<SessionKey, Stream>,
}

#[derive(Default)]
struct Stream {
    /// The call that holds it open.
    ticket: Option<Ticket>,
    /// Until when other calls wait for its head.
    awaited_until: Option<Instant>,
    /// It ended for a cause that may pass, so it is worth another try once a call gets through.
    retry_later: bool,
    /// Streams in a row that ended at once. The count outlives the session, or else a server could
    /// have us replace sessions in a loop.
    short_lives: u32,
}

// What other components may ask.
impl Streams {
    pub fn is_running(&self, key: SessionKey) -> bool {
        self.streams
            .get(&key)
            .is_some_and(|stream| stream.ticket.is_some())
    }

    /// Whether the stream's request has left, and so with the credential of that time.
    pub fn has_left(&self, key: SessionKey, view: &View<'_>) -> bool {
        let ticket = self.streams.get(&key).and_then(|stream| stream.ticket);
        let call = ticket.and_then(|ticket| view.calls.get(ticket));
        call.is_some_and(Call::is_in_flight)
    }

    pub fn is_open_or_opening(&self, key: SessionKey, view: &View<'_>) -> bool {
        let ticket = self.streams.get(&key).and_then(|stream| stream.ticket);
        let call = ticket.and_then(|ticket| view.calls.get(ticket));
        call.is_some_and(|call| call.paused_until().is_none())
    }

    /// A stream that was opened for another transport will never name an endpoint that we take.
    fn may_name_endpoint(&self, key: SessionKey, view: &View<'_>) -> bool {
        let Some(ticket) = self.streams.get(&key).and_then(|stream| stream.ticket) else {
            return false;
        };
        let under_way = view
            .calls
            .get(ticket)
            .and_then(|call| call.phase().attempt());
        under_way.is_none_or(|attempt| attempt.dialect == Dialect::OldSse)
    }

    pub fn awaited_until(&self, key: SessionKey) -> Option<Instant> {
        self.streams.get(&key)?.awaited_until
    }

    pub fn short_lives(&self, key: SessionKey) -> u32 {
        self.streams
            .get(&key)
            .map_or(0, |stream| stream.short_lives)
    }
}

impl Streams {
    /// Opens the session's stream, if it should have one and has none.
    pub(super) fn start(
        &mut self,
        key: SessionKey,
        era: &ServerEra,
        sessions: &Sessions,
        resources: &BTreeSet<String>,
        cx: &mut Context<'_>,
    ) {
        if !cx.config.listens || cx.host.has_left() || self.is_running(key) {
            return;
        }
        let payload = match own_subscription(era, resources, cx) {
            Some(request) => Payload::Message(request),
            None if sessions.is_open(key) && !era.uses_old_transport() => Payload::Stream,
            None => return,
        };
        self.submit(key, payload, cx);
        self.get_mut(key).awaited_until = Some(cx.now + HEAD_WAIT);
    }

    /// Opens the old transport's stream, which comes before its session.
    pub(super) fn seek_endpoint(&mut self, key: SessionKey, cx: &mut Context<'_>) {
        if !self.may_name_endpoint(key, cx) {
            self.stop(key, cx);
            self.submit(key, Payload::Stream, cx);
        }
    }

    pub(super) fn stop(&mut self, key: SessionKey, cx: &mut Context<'_>) {
        let stream = self.get_mut(key);
        stream.awaited_until = None;
        if let Some(ticket) = stream.ticket.take() {
            cx.request(Effect::Discard(ticket));
        }
    }

    /// The server has answered a stream's request with success.
    pub(super) fn opened(&mut self, call: &Call, attempt: &Attempt, cx: &mut Context<'_>) {
        let limit = (attempt.dialect == Dialect::OldSse).then_some(ENDPOINT_WAIT);
        cx.change(call, Change::StreamOpened);
        cx.change(call, Change::LimitExchange(limit));
        // A subscription is open only once it has been acknowledged.
        if attempt.dialect != Dialect::Modern {
            self.get_mut(attempt.session.key).awaited_until = None;
        }
    }

    /// The server has acknowledged our subscription.
    pub(super) fn acknowledged(&mut self) {
        self.get_mut(SessionKey::Default).awaited_until = None;
    }

    /// The stream has ended, and its call will reconnect.
    pub(super) fn dropped(&mut self, key: SessionKey, short_lives: u32) {
        let stream = self.get_mut(key);
        stream.short_lives = short_lives;
        stream.awaited_until = None;
    }

    /// The stream's call has ended for good.
    pub(super) fn ended(&mut self, key: SessionKey) {
        let stream = self.get_mut(key);
        stream.ticket = None;
        stream.awaited_until = None;
    }

    /// Lets the session go on without the stream of this call, which has ended for good.
    pub(super) fn do_without(
        &mut self,
        key: SessionKey,
        call: &Call,
        ending: &Ending,
        cx: &mut Context<'_>,
    ) {
        let status = call.attempt().and_then(Attempt::status);
        let is_stream = ending
            .failure()
            .is_some_and(|failure| failure.stage != Stage::ResponseBody);
        let is_transient = is_stream && matches!(status, None | Some(200 | 401));
        self.get_mut(key).retry_later = is_transient || call.cursor().was_open();
        cx.debug("no-stream", None, || match status {
            Some(status) => format!("going on without a listening stream (HTTP {status})"),
            None => "going on without a listening stream".into(),
        });
    }

    pub(super) fn retry_later(&mut self, key: SessionKey) {
        self.get_mut(key).retry_later = true;
    }

    /// A call has got through, so a stream that could not is worth trying now. Cuts its pause short,
    /// or returns true if it has to be started anew.
    pub(super) fn revive(&self, key: SessionKey, cx: &mut Context<'_>) -> bool {
        let Some(stream) = self.streams.get(&key) else {
            return false;
        };
        let Some(call) = stream.ticket.and_then(|ticket| cx.calls.get(ticket)) else {
            return stream.retry_later;
        };
        let had_no_answer = call
            .last_failure()
            .is_some_and(|failed| failed.status().is_none());
        if had_no_answer && call.paused_until().is_some() {
            cx.change(call, Change::Wake);
        }
        false
    }

    fn submit(&mut self, key: SessionKey, payload: Payload, cx: &mut Context<'_>) {
        let stream = self.get_mut(key);
        stream.ticket = Some(cx.submit(NewCall::for_session(OwnCall::Listen, payload, key)));
        stream.retry_later = false;
    }

    fn get_mut(&mut self, key: SessionKey) -> &mut Stream {
        self.streams.entry(key).or_default()
    }
}

/// The `subscriptions/listen` that stands in for a legacy host's stream. `None` unless the server
/// is modern and there is something to listen for.
fn own_subscription(
    era: &ServerEra,
    resources: &BTreeSet<String>,
    cx: &mut Context<'_>,
) -> Option<Message> {
    if !era.is_modern() || cx.host.era() != Era::Legacy {
        return None;
    }
    let capabilities: Json<'_> = era.discovery()?.get("capabilities")?;
    let mut lists = List::ALL.to_vec();
    lists.retain(|list| meta::announces_changes(capabilities, *list));
    if lists.is_empty() && resources.is_empty() {
        return None;
    }
    let params = meta::subscription_filter(&lists, resources.iter());
    Some(Message::request(cx.fresh_id(), Method::Listen, params))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bridge::testing::*;

    #[test]
    fn a_session_has_one_stream_at_most() {
        let mut rig = Rig::in_session();
        rig.start_listening();
        rig.start_listening();
        assert_eq!(rig.own_calls(OwnCall::Listen).len(), 1);
    }

    #[test]
    fn a_refused_stream_is_tried_after_a_call_only_if_the_cause_may_have_passed() {
        for (status, streams) in [(401, 1), (405, 0)] {
            let mut rig = Rig::in_session();
            rig.start_listening();
            rig.answer_own(OwnCall::Listen, status, refusal(status));
            let call = rig.tool_call("a");
            let ended = rig.exchange(call, 200, result(json!({})));
            rig.tell_server(call, &ended);
            rig.apply_effects();
            assert_eq!(rig.own_calls(OwnCall::Listen).len(), streams);
        }
    }
}
