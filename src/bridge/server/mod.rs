//! What we know of the server, and what we keep open with it.
//!
//! The protocol couples eras, sessions and streams, so [`Server`] owns them all. Each part has its own
//! state and file, changes only itself, and returns what came of it. What follows for the other
//! parts is in the methods of `Server`, here and in these files:
//!
//! | file | job |
//! | --- | --- |
//! | `readiness.rs` | says what a call still waits for |
//! | `detection.rs`, `handshake.rs`, `old_transport.rs` | find the era, open a session, follow the old transport |
//! | `legacy_host.rs`, `modern_host.rs` | answer what a server of the other era does not know |
//! | `task_support.rs` | says which calls have to go out as tasks |
//! | `account_change.rs` | ends what was the last account's |

mod account_change;
mod accounts;
mod affinity;
mod catalog;
mod cookies;
mod credentials;
mod detection;
mod era;
mod handshake;
mod keep_alive;
mod legacy_host;
mod modern_host;
mod old_transport;
mod owed_replies;
mod preferences;
mod readiness;
mod sessions;
mod streams;
mod target;
mod task_support;

use std::collections::BTreeSet;
use std::time::Instant;

pub use catalog::{Catalog, NoDefinition};
pub use credentials::{StoredLogin, refused_secret};
pub use era::is_permitted;
pub use handshake::unrestorable;
pub use owed_replies::owes_replies;
pub use streams::HEALTHY_LIFE;
pub use target::{Target, within_origin};

use self::accounts::Accounts;
use self::affinity::Affinity;
use self::catalog::Keep;
use self::credentials::Credentials;
use self::era::ServerEra;
use self::keep_alive::KeepAlive;
use self::owed_replies::lose_accepted_calls;
use self::preferences::Preferences;
use self::sessions::{SessionState, Sessions};
use self::streams::Streams;
use super::calls::{Attempt, Call, ExchangeResult, OwnCall};
use super::config::Config;
use super::context::{Context, View};
use super::effects::{Effect, ServerCommand};
use super::events::Ending;
use super::terms::{Dialect, Lane, SessionKey, Ticket};
use super::translate::modern_host::subscription_ended;
use crate::channel::{Cookie, Verb};
use crate::rpc::{List, Message, Method, Outcome};

pub struct Server {
    target: Target,
    era: ServerEra,
    sessions: Sessions,
    affinity: Affinity,
    /// Whether the last page of a list of tools has come, and nobody has been told yet.
    has_finished_listing: bool,
    preferences: Preferences,
    streams: Streams,
    catalog: Catalog,
    credentials: Credentials,
    accounts: Accounts,
    keep_alive: KeepAlive,
    /// Whether a modern server has shown that it has the tasks extension.
    has_tasks_extension: bool,
}

// What other components may ask.
impl Server {
    pub fn era(&self) -> &ServerEra {
        &self.era
    }

    pub fn sessions(&self) -> &Sessions {
        &self.sessions
    }

    pub fn affinity(&self) -> &Affinity {
        &self.affinity
    }

    pub fn preferences(&self) -> &Preferences {
        &self.preferences
    }

    pub fn streams(&self) -> &Streams {
        &self.streams
    }

    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    pub fn credentials(&self) -> &Credentials {
        &self.credentials
    }

    pub fn accounts(&self) -> &Accounts {
        &self.accounts
    }

    /// Where a request goes. The old transport takes POSTs at its session's endpoint.
    pub fn target(&self, dialect: Dialect, verb: Verb, key: SessionKey) -> &Target {
        match &self.sessions.get(key).endpoint {
            Some(endpoint) if dialect == Dialect::OldSse && verb == Verb::Post => endpoint,
            _ => &self.target,
        }
    }

    pub fn has_been_asked(&self) -> bool {
        self.keep_alive.has_seen_exchange()
    }

    pub fn next_deadline(&self, view: &View<'_>) -> Option<Instant> {
        self.keep_alive.due(&self.era, view)
    }
}

// What only `Bridge` can do, since it alone holds the server mutably.
impl Server {
    pub fn new(config: &Config, login: StoredLogin) -> Self {
        Self {
            target: Target::new(config.server.clone()),
            era: ServerEra::new(config),
            sessions: Sessions::default(),
            affinity: Affinity::default(),
            has_finished_listing: false,
            preferences: Preferences::default(),
            streams: Streams::default(),
            catalog: Catalog::default(),
            credentials: Credentials::new(&config.routes, login),
            accounts: Accounts::default(),
            keep_alive: KeepAlive::default(),
            has_tasks_extension: false,
        }
    }

    pub fn run(&mut self, command: ServerCommand, cx: &mut Context<'_>) {
        use ServerCommand as Command;
        match command {
            Command::Detect(probes) => self.detect(probes, cx),
            Command::HostProbeRefused => self.era.suspect_legacy(),
            Command::KeepHandshake(initialize) => self.sessions.keep_handshake(initialize),
            Command::TakeOverOpening => self
                .sessions
                .set_state(SessionKey::Default, SessionState::Opening),
            Command::OpenSession(key) => self.sessions.open(key, cx),
            Command::SeparateSession(route) => self.sessions.separate(route),
            Command::SuspectAffinity(session) => self.affinity.suspect(session),
            Command::DropSuspicion => self.affinity.drop_suspicion(),
            Command::SetLogLevel(level) => self.set_log_level(&level, cx),
            Command::StreamDropped { key, short_lives } => self.streams.dropped(key, short_lives),
            Command::LeaveEndpoint(key) => self.leave_endpoint(key, cx),
            Command::ListTools => self.catalog.start_listing(cx),
            Command::MarkRefused(refused, request) => {
                self.credentials.mark_refused(refused, request)
            }
        }
    }

    /// The host has begun anew with `initialize`, so the server gets the chance to take it as it is.
    pub fn forget_era(&mut self, config: &Config) {
        self.era.forget(config);
    }

    pub fn keep_alive(&mut self, cx: &mut Context<'_>) {
        self.keep_alive.ping_if_due(&self.era, cx);
    }

    pub fn exchange_started(&mut self, call: &Call, now: Instant) {
        self.credentials.forget_call(call.ticket());
        self.keep_alive.note_exchange(now);
    }

    /// Stores a response's cookies, and notices a stream that has opened.
    pub fn head_arrived(&mut self, ticket: Ticket, cookies: Vec<Cookie>, cx: &mut Context<'_>) {
        let Some((call, attempt)) = cx.calls.with_attempt(ticket) else {
            return;
        };
        // In the last account's session, the server may set that account's cookies.
        if cx.config.cookies && !self.sessions.is_retired(attempt.session) {
            self.accounts
                .store_cookies(call, attempt, cookies, cx.clocks());
        }
        if call.is_own(OwnCall::Listen) && matches!(attempt.status(), Some(200..300)) {
            self.affinity.accepted(call, attempt, cx);
            self.streams.opened(call, attempt, cx);
        }
    }

    pub fn notification_arrived(
        &mut self,
        call: &Call,
        notification: &Message,
        cx: &mut Context<'_>,
    ) {
        match notification.method() {
            Some(Method::ToolsChanged) => self.catalog.outdate(),
            Some(Method::ListenAcknowledged) if call.is_own(OwnCall::Listen) => {
                self.streams.acknowledged();
                // The server replays nothing of what happened while the subscription was down.
                if call.last_failure().is_some() {
                    self.announce_all_lists(cx);
                }
            }
            _ => {}
        }
    }

    pub fn exchange_ended(&mut self, call: &Call, result: &ExchangeResult, cx: &mut Context<'_>) {
        let attempt = &result.attempt;
        if attempt.verb == Verb::Post {
            self.learn_target(result, cx.now);
        }
        // Without an event to go on from, the next stream will not bring what this one still owed.
        if call.is_own(OwnCall::Listen)
            && attempt.dialect == Dialect::Streamable
            && call.cursor().last_event().is_none()
        {
            lose_accepted_calls(attempt.session.key, cx);
        }
        self.learn_task_support(call, result);
        self.affinity.count_refusal(call, result);
        if !result.ending.is_success() || call.is_own(OwnCall::Listen) {
            return;
        }
        self.affinity.accepted(call, attempt, cx);
        if attempt.in_session && attempt.session.key.route() != call.route() && call.is_request() {
            self.sessions.note_served(call.route());
        }
        if call.is_hosts_request() && self.streams.revive(attempt.session.key, cx) {
            self.start_listening(attempt.session.key, cx);
        }
        if let Some(reply) = result.ending.result() {
            self.learn_from_result(call, attempt, reply, cx);
        }
    }

    /// A call has left the table. `ending` is `None` if it was discarded, or its reply has gone to the host.
    pub fn call_ended(&mut self, call: &Call, ending: Option<&Ending>, cx: &mut Context<'_>) {
        self.credentials.forget_call(call.ticket());
        if call.lane() == Lane::Subscriptions {
            self.hosts_subscription_ended(cx);
        }
        let Some(ending) = ending else { return };
        match call.own() {
            Some(OwnCall::Probe) => self.discover_ended(ending, cx),
            Some(OwnCall::Initialize) => self.initialize_ended(call, ending, cx),
            Some(OwnCall::Initialized) => self.initialized_ended(call, ending, cx),
            Some(OwnCall::Restore) => self.preferences.request_ended(call),
            Some(OwnCall::Listen) => self.stream_ended(call, ending, cx),
            Some(OwnCall::ListTools) => self.catalog.page_ended(ending, cx),
            None if call.is(Method::Initialized) => self.host_initialized(ending, cx),
            Some(OwnCall::Close) | None => {}
        }
    }

    /// Only a JSON-RPC reply proves that an MCP server is at a URL. Any page may accept a POST.
    fn learn_target(&mut self, result: &ExchangeResult, now: Instant) {
        let attempt = &result.attempt;
        let target = match attempt.dialect {
            Dialect::OldSse => self.sessions.endpoint_mut(attempt.session),
            _ => Some(&mut self.target),
        };
        let Some(target) = target else { return };
        match result.ending {
            Ending::Reply(_) if result.has_ok_status() => {
                target.remember(&attempt.url, attempt.started)
            }
            Ending::Ended => {}
            _ if result.outcome() == Outcome::NotSent => {}
            // Another of the server's processes has answered, so the place is right.
            _ if self.affinity.is_tied() && result.says_session_is_lost(false) => {}
            _ => target.note_failure(&attempt.url, now),
        }
    }

    fn learn_from_result(
        &mut self,
        call: &Call,
        attempt: &Attempt,
        reply: &Message,
        cx: &mut Context<'_>,
    ) {
        let is_modern = attempt.dialect == Dialect::Modern;
        if is_modern && self.era.is_proved_modern_by(call, reply, cx) {
            self.found_modern_server(cx);
        }
        if call.is(Method::CallTool) {
            self.credentials.take_challenge(call, attempt, reply, cx);
        }
        if call.is(Method::ListTools) {
            self.learn_tools(call, reply, is_modern, cx);
        }
        if is_modern {
            self.notice_legacy_tasks(call, reply);
        }
        self.accounts.note_task(call, reply);
        let (Some(request), true) = (call.message(), call.is_hosts_request()) else {
            return;
        };
        if request.is(Method::Initialize) && !is_modern {
            self.opened_by_host(request, attempt, reply, cx);
        }
        self.preferences.learn(request, &self.sessions, cx);
    }

    /// Call it after an exchange's reply has been passed on. A long list is then not held for the
    /// edits and for the approvals at once.
    pub fn report_listing(&mut self, cx: &mut Context<'_>) {
        if std::mem::take(&mut self.has_finished_listing) {
            cx.request(Effect::ToolsListed);
        }
    }

    fn learn_tools(&mut self, call: &Call, reply: &Message, is_modern: bool, cx: &Context<'_>) {
        let keep = Keep {
            definitions: cx.config.policy.needs_definitions(),
            headers: is_modern,
        };
        // Reading a long list takes time, so it is done only if something will use it.
        if (keep.definitions || keep.headers || self.has_legacy_tasks())
            && let Some(request) = call.message()
            && self.catalog.learn(request, reply, keep)
        {
            self.has_finished_listing = true;
        }
    }

    /// After a new session or a new era, anything may be different.
    fn announce_all_lists(&mut self, cx: &mut Context<'_>) {
        self.catalog.outdate();
        let opening = match self.era.discovery() {
            Some(discovery) if self.era.is_modern() => discovery,
            _ => self.sessions.initialize_result(),
        };
        for list in List::ALL {
            if opening.at(&["capabilities", list.name()]).is_some() {
                cx.request(Effect::AnnounceChange(list));
            }
        }
    }

    fn set_log_level(&mut self, level: &str, cx: &mut Context<'_>) {
        self.preferences
            .set_log_level(level, None, &self.sessions, cx);
    }

    /// Be subscribed to exactly these resources.
    fn set_subscriptions(&mut self, wanted: BTreeSet<String>, cx: &mut Context<'_>) {
        self.preferences
            .set_subscriptions(wanted, &self.sessions, cx);
    }

    pub(super) fn start_listening(&mut self, key: SessionKey, cx: &mut Context<'_>) {
        let resources = self.preferences.subscriptions();
        self.streams
            .start(key, &self.era, &self.sessions, resources, cx);
    }

    fn stream_ended(&mut self, stream: &Call, ending: &Ending, cx: &mut Context<'_>) {
        let key = self.sessions.key_for(stream);
        self.streams.ended(key);
        if self.era.uses_old_transport() {
            self.old_stream_ended(stream, ending, cx);
        } else {
            lose_accepted_calls(key, cx);
            self.streams.do_without(key, stream, ending, cx);
        }
    }
}

/// Ends some of the host's subscriptions in the way that tells it to subscribe again.
fn end_subscriptions(is_meant: impl Fn(&Call) -> bool, cx: &mut Context<'_>) {
    for call in cx.calls.active() {
        if let (Lane::Subscriptions, Some(id), true) = (call.lane(), call.id(), is_meant(call)) {
            let ended = subscription_ended(id);
            cx.request(Effect::Answer(call.ticket(), ended));
        }
    }
}
