//! A legacy server's sessions: the default one, and one for each route that it refuses there.
//!
//! The host opens the first session itself. We open every other by replaying its `initialize`.

use std::collections::{BTreeMap, BTreeSet};

use super::target::Target;
use crate::bridge::calls::{Attempt, Binding, Call, NewCall, OwnCall, Payload, Phase};
use crate::bridge::context::Context;
use crate::bridge::routes::Route;
use crate::bridge::terms::{Dialect, Era, SessionEpoch, SessionKey};
use crate::bridge::translate::modern_host;
use crate::redact::Url;
use crate::rpc::{Json, JsonBuf, Message};

/// For a session's id and its protocol version, which go back in headers.
const MAX_HEADER_BYTES: usize = 8192;

#[derive(Default)]
pub struct Sessions {
    default: Session,
    separate: BTreeMap<Route, Session>,
    /// The other routes that the default session has served.
    served_routes: BTreeSet<Route>,
    /// Whether the host has been served before, so that a new default session is news to it.
    host_was_served: bool,
    /// Whether the next session replaces another account's, and not a lost one.
    is_for_other_account: bool,
    /// The `initialize` that opens a session.
    handshake: Option<Message>,
    /// The server's result of that in the default session.
    initialize_result: Option<JsonBuf>,
}

#[derive(Default)]
pub struct Session {
    pub state: SessionState,
    pub id: Option<String>,
    pub version: Option<String>,
    /// Where the old HTTP+SSE transport takes POSTs.
    pub endpoint: Option<Target>,
    epoch: u32,
    /// The session of the account before, in which calls may still be under way.
    retired: Option<Box<Session>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum SessionState {
    #[default]
    Closed,
    Opening,
    Open,
}

// What other components may ask.
impl Sessions {
    pub fn get(&self, key: SessionKey) -> &Session {
        match key {
            SessionKey::Separate(route) => self.separate.get(&route).unwrap_or(&self.default),
            SessionKey::Default => &self.default,
        }
    }

    pub fn keys(&self) -> impl Iterator<Item = SessionKey> {
        let separate = self.separate.keys().copied().map(SessionKey::Separate);
        [SessionKey::Default].into_iter().chain(separate)
    }

    /// The session that a call would be sent to now.
    pub fn key_for(&self, call: &Call) -> SessionKey {
        match (call.binding(), call.phase()) {
            (Binding::Session(key) | Binding::Epoch(SessionEpoch { key, .. }), _) => key,
            (_, Phase::Interrupted(accepted, _)) => accepted.session.key,
            _ if self.separate.contains_key(&call.route()) => SessionKey::Separate(call.route()),
            _ => SessionKey::Default,
        }
    }

    /// The session as it is now.
    pub fn epoch(&self, key: SessionKey) -> SessionEpoch {
        let epoch = self.get(key).epoch;
        SessionEpoch { key, epoch }
    }

    pub fn is_current(&self, session: SessionEpoch) -> bool {
        self.epoch(session.key) == session
    }

    /// Whether a message about a call under way can still go to that call's session.
    pub fn can_reach(&self, session: SessionEpoch) -> bool {
        self.is_current(session)
            || self
                .retired(session)
                .is_some_and(|old| old.endpoint.is_none())
    }

    /// Whether it is the session of an account that its route no longer has.
    pub fn is_retired(&self, session: SessionEpoch) -> bool {
        self.retired(session).is_some()
    }

    /// The session as it was at that time, if we still have it, and else as it is now.
    pub fn at(&self, session: SessionEpoch) -> &Session {
        self.retired(session).unwrap_or(self.get(session.key))
    }

    /// The session that a call would be sent to now.
    pub fn epoch_for(&self, call: &Call) -> SessionEpoch {
        match (call.binding(), call.phase()) {
            (Binding::Epoch(session), _) => session,
            (_, Phase::Interrupted(accepted, _)) => accepted.session,
            _ => self.epoch(self.key_for(call)),
        }
    }

    /// The session that a route's credential opens, if there is one.
    pub fn key_of(&self, route: Route) -> Option<SessionKey> {
        self.keys().find(|key| key.route() == route)
    }

    fn retired(&self, session: SessionEpoch) -> Option<&Session> {
        let retired = self.get(session.key).retired.as_deref()?;
        (retired.epoch == session.epoch).then_some(retired)
    }

    pub fn is_open(&self, key: SessionKey) -> bool {
        self.get(key).state == SessionState::Open
    }

    pub fn has_handshake(&self) -> bool {
        self.handshake.is_some()
    }

    /// Whether the default session has served a request of this route before.
    pub fn has_served(&self, route: Route) -> bool {
        self.served_routes.contains(&route)
    }

    /// The server's result of `initialize`, or an empty object.
    pub fn initialize_result(&self) -> Json<'_> {
        self.initialize_result
            .as_ref()
            .map_or(Json::EMPTY, JsonBuf::view)
    }

    pub fn capabilities(&self) -> Json<'_> {
        self.initialize_result()
            .get("capabilities")
            .unwrap_or(Json::EMPTY)
    }
}

impl Sessions {
    pub(super) fn keep_handshake(&mut self, initialize: Message) {
        self.handshake = Some(initialize);
    }

    /// A modern host's capabilities may still change until the first session has been opened.
    pub(super) fn make_handshake(&mut self, cx: &Context<'_>) {
        let is_provisional = cx.host.era() == Era::Modern && self.default.epoch == 0;
        if self.handshake.is_none() || is_provisional {
            let capabilities = cx.host.carried_capabilities();
            self.handshake = Some(modern_host::handshake(
                &cx.host.client_info(),
                &capabilities,
            ));
        }
    }

    pub(super) fn separate(&mut self, route: Route) {
        self.separate.entry(route).or_default();
    }

    pub(super) fn note_served(&mut self, route: Route) {
        self.served_routes.insert(route);
    }

    pub(super) fn set_endpoint(&mut self, key: SessionKey, endpoint: Url) {
        self.get_mut(key).endpoint = Some(Target::new(endpoint));
    }

    pub(super) fn endpoint_mut(&mut self, session: SessionEpoch) -> Option<&mut Target> {
        if !self.is_current(session) {
            return None;
        }
        self.get_mut(session.key).endpoint.as_mut()
    }

    /// The server's side of the session is gone.
    pub(super) fn forget(&mut self, key: SessionKey) {
        let session = self.get_mut(key);
        session.id = None;
        session.version = None;
        session.endpoint = None;
        session.epoch += 1;
        if session.state == SessionState::Open {
            session.state = SessionState::Closed;
        }
    }

    /// The session was another account's, so no new call may use it. Returns whether there was one.
    pub(super) fn retire(&mut self, key: SessionKey) -> bool {
        let session = self.get_mut(key);
        let exists = session.state == SessionState::Open
            || session.id.is_some()
            || session.endpoint.is_some();
        if !exists {
            return false;
        }
        session.retired = Some(Box::new(Session {
            id: session.id.take(),
            version: session.version.take(),
            endpoint: session.endpoint.take(),
            epoch: session.epoch,
            ..Session::default()
        }));
        self.forget(key);
        self.is_for_other_account = true;
        true
    }

    /// Replays the handshake. Until that succeeds, the session keeps the id that it had.
    pub(super) fn open(&mut self, key: SessionKey, cx: &mut Context<'_>) {
        let Some(handshake) = self.handshake.clone() else {
            return;
        };
        if self.get(key).state == SessionState::Opening {
            return;
        }
        self.get_mut(key).state = SessionState::Opening;
        let initialize = Payload::Message(handshake.with_id(&cx.fresh_id()));
        cx.submit(NewCall::for_session(OwnCall::Initialize, initialize, key));
    }

    /// Takes the session that a successful `initialize` names. No other response can name one.
    pub(super) fn adopt(&mut self, attempt: &Attempt, reply: &Message) {
        let key = attempt.session.key;
        // On the old transport the session began earlier, with its stream.
        let mut id = None;
        if attempt.dialect == Dialect::Streamable {
            self.forget(key);
            id = attempt.head.as_ref().and_then(|head| head.session.clone());
        }
        let version = reply
            .string_at(&["result", "protocolVersion"])
            .map(String::from);
        let session = self.get_mut(key);
        session.id = id.filter(|id| fits_a_header(id));
        session.version = version.filter(|version| fits_a_header(version));
        if key == SessionKey::Default {
            self.initialize_result = reply.at(&["result"]).map(Json::to_buf);
        }
    }

    pub(super) fn set_state(&mut self, key: SessionKey, state: SessionState) {
        self.get_mut(key).state = state;
    }

    /// Notes that the host is being served. Returns whether it had been before.
    pub(super) fn note_host_served(&mut self) -> bool {
        std::mem::replace(&mut self.host_was_served, true)
    }

    /// Whether the session that has just opened replaces another account's, and not a lost one.
    pub(super) fn take_account_change(&mut self) -> bool {
        std::mem::take(&mut self.is_for_other_account)
    }

    fn get_mut(&mut self, key: SessionKey) -> &mut Session {
        match key {
            SessionKey::Separate(route) => self.separate.entry(route).or_default(),
            SessionKey::Default => &mut self.default,
        }
    }
}

fn fits_a_header(text: &str) -> bool {
    text.len() <= MAX_HEADER_BYTES && !text.contains(char::is_control)
}
