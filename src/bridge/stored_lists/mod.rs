//! Starts without the server, from the opening reply and the lists that the last launch stored.
//!
//! A host that gets no tools in its first second or so goes on without them, and one that gets an
//! error drops the connector for good. So the host waits for the server for `--start-wait` in all.
//! After that we answer the opening requests from the store, while the connection goes on
//! in the background and the lists are fetched anew.
//!
//! The decisions are here and in `subscription.rs`. [`ListStore`] only holds the results, and
//! [`ListRefresh`] only fetches them again.

mod refresh;
mod replies;
mod store;
mod subscription;

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use serde_json::json;

use self::refresh::ListRefresh;
use self::replies::{as_reply, fresh_opening_result, with_list_changes};
use self::store::{Key, ListStore};
use crate::bridge::actions;
use crate::bridge::calls::{Attempt, Call, Change, NewCall, OwnCall, Owner};
use crate::bridge::config::Config;
use crate::bridge::context::Context;
use crate::bridge::decision::Decision;
use crate::bridge::effects::ServerCommand;
use crate::bridge::events::Ending;
use crate::bridge::server::Server;
use crate::bridge::terms::{Era, Lane};
use crate::bridge::translate::modern_host;
use crate::bridge::wire;
use crate::rpc::{Failure, Json, Kind, Level, LogEntry, Message, Method, Stage};

/// How long the start lasts once the server has answered, unless a call gets through before.
const START_LASTS: Duration = Duration::from_secs(10);

pub struct StoredLists {
    store: ListStore,
    refresh: ListRefresh,
    /// What is left of `--start-wait`, and up to when the host's waiting has been taken off it.
    wait_left: Duration,
    counted_until: Option<Instant>,
    /// The opening request that we answered from the store, if we did.
    served_opening: Option<Key>,
    /// The first pages that the host has had. A host that asks again wants the server's word.
    given: BTreeSet<String>,
    has_served: bool,
    is_connected: bool,
    /// When the start is over, and the store stands in for no further list.
    start_ends: Option<Instant>,
    /// The request with which the host opened.
    opening: Option<Key>,
    /// False if the server should be left alone until the first call.
    connects_early: bool,
}

impl StoredLists {
    pub fn new(results: Option<actions::StoredLists>, config: &Config) -> Self {
        Self {
            store: ListStore::new(results),
            refresh: ListRefresh::default(),
            wait_left: config.start_wait,
            counted_until: None,
            served_opening: None,
            given: BTreeSet::new(),
            has_served: false,
            is_connected: false,
            start_ends: None,
            opening: None,
            connects_early: !config.start_wait.is_zero(),
        }
    }

    /// No browser opens for a request that is only part of the host's start.
    pub fn admit(&self, call: &mut NewCall) {
        let Some(request) = call.message() else {
            return;
        };
        let is_part_of_start = match Key::of_request(request, call.era) {
            Some(key) => self.has_reply(&key),
            None => {
                (request.is(Method::Listen) || request.is(Method::SetLogLevel))
                    && self.has_tools(call.era)
            }
        };
        if is_part_of_start {
            call.may_open_browser = false;
        }
    }

    /// A host that started from the store needs a few more answers while the server is not there.
    pub fn check(&mut self, call: &Call, cx: &mut Context<'_>) -> Decision {
        let (Some(message), Some(_)) = (call.message(), &self.served_opening) else {
            return Decision::Pass;
        };
        if self.is_list_subscription(call) {
            return self.hold_subscription(call);
        }
        match (call.id(), message.method()) {
            // The session that we open gets one of ours.
            (None, Some(Method::Initialized)) => Decision::Finish(Ending::Ended),
            _ if self.is_connected => Decision::Pass,
            (None, Some(Method::RootsChanged)) => Decision::Finish(Ending::Ended),
            (Some(id), Some(Method::Ping)) => Decision::Answer(Message::result(id, Json::EMPTY)),
            (Some(id), Some(Method::SetLogLevel)) => {
                let level = message.string_at(&["params", "level"]).unwrap_or_default();
                cx.command(ServerCommand::SetLogLevel(level.into_owned()));
                Decision::Answer(Message::result(id, Json::EMPTY))
            }
            _ => Decision::Pass,
        }
    }

    /// When the host will have waited long enough for an opening request.
    pub fn deadline(&self, call: &Call) -> Option<Instant> {
        call.id()?;
        let is_awaited = match Key::of(call) {
            Some(key) => self.stands_in_for(&key, call),
            None => self.owes_acknowledgement(call),
        };
        is_awaited.then(|| self.start_of_wait(call) + self.wait_left)
    }

    /// Answers from the store, if the call's deadline has come.
    pub fn overdue(&mut self, call: &Call, cx: &mut Context<'_>) -> Decision {
        if self.deadline(call).is_none_or(|due| cx.now < due) {
            return Decision::Pass;
        }
        let why = match call.last_failure() {
            Some(failed) => failed.describe(),
            None if cx.config.start_wait.is_zero() => "--start-wait is 0".into(),
            None => format!(
                "the server has not answered within {:?}",
                cx.config.start_wait
            ),
        };
        self.start_serving(&why, cx);
        let Some(key) = Key::of(call) else {
            self.acknowledge(call, cx);
            return Decision::Pass;
        };
        let new_owner = self.take_over(call, &key, cx);
        match (self.serve(call, &key, cx), new_owner) {
            (Some(reply), Some(owner)) => Decision::HandOver(reply, owner),
            (Some(reply), None) => Decision::Answer(reply),
            (None, _) => Decision::Pass,
        }
    }

    /// A fault that the user has to fix, such as a bad certificate, is never hidden.
    pub fn rescue(
        &mut self,
        call: &Call,
        failure: &Failure,
        cx: &mut Context<'_>,
    ) -> Option<Message> {
        let key = Key::of(call)?;
        let is_out_of_reach =
            failure.transient || matches!(failure.stage, Stage::Dns | Stage::Connect);
        let needs_login = failure.stage == Stage::Auth && !call.may_open_browser();
        let is_current =
            !self.is_after_start(call) || self.given.contains(&key.first_page().to_string());
        let stands_in =
            (needs_login && is_current) || (is_out_of_reach && self.stands_in_for(&key, call));
        if !self.has_reply(&key) || !stands_in {
            return None;
        }
        self.connects_early = false;
        self.start_serving(&failure.cause, cx);
        self.serve(call, &key, cx)
    }

    /// Stores a reply that the host gets from the server, before any edit.
    pub fn reply_arrived(
        &mut self,
        call: &Call,
        reply: &Message,
        server: &Server,
        cx: &mut Context<'_>,
    ) {
        let Some(key) = Key::of(call) else { return };
        if reply.kind() == Kind::Result && key.is_opening() {
            self.opening = Some(key.clone());
        } else if reply.kind() == Kind::Result {
            self.restore_opening(server, cx);
        }
        if key.method == Method::Initialize {
            self.served_opening = None;
        }
        if !key.is_later_page() {
            self.given.insert(key.first_page().to_string());
        }
        self.store.put_reply(&key, reply, cx);
    }

    /// The stored page that a request for a later page of a list asks for.
    pub fn later_page(&self, request: &Message, era: Era) -> Option<Message> {
        let key = Key::of_request(request, era)?;
        let result = self.store.result(&key)?.clone();
        Some(as_reply(request.id()?, &key, result))
    }

    pub fn server_connected(&mut self, server: &Server, cx: &mut Context<'_>) {
        self.is_connected = true;
        self.start_ends.get_or_insert(cx.now + START_LASTS);
        if let Some(key) = &self.served_opening
            && let Some(fresh) = fresh_opening_result(key, server, cx)
        {
            self.store.put(key, fresh.view(), cx);
        }
        self.refresh.start(cx);
    }

    /// The default route has another account.
    pub fn drop_lists(&mut self, cx: &mut Context<'_>) {
        self.store.clear(cx);
    }

    pub fn call_ended(&mut self, call: &Call, ending: Option<&Ending>, cx: &mut Context<'_>) {
        if let Some(ending) = ending {
            self.refresh.call_ended(call, ending, &mut self.store, cx);
        }
        if !call.is_hosts_request() {
            return;
        }
        if Key::of(call).is_some() {
            let waited = cx.now.saturating_duration_since(self.start_of_wait(call));
            self.wait_left = self.wait_left.saturating_sub(waited);
            self.counted_until = Some(cx.now);
        } else if got_through(call) && !cx.host.has_left() {
            if is_real_use(call) && !self.is_after_start(call) {
                self.start_ends = Some(cx.now);
            }
            self.refresh.start(cx);
        }
    }

    fn start_of_wait(&self, call: &Call) -> Instant {
        self.counted_until
            .unwrap_or(call.arrived())
            .max(call.arrived())
    }

    fn start_serving(&mut self, why: &str, cx: &mut Context<'_>) {
        self.wait_left = Duration::ZERO;
        if self.has_served {
            return;
        }
        self.has_served = true;
        // A server that is merely slow is nothing to warn of.
        let level = if self.connects_early || cx.config.start_wait.is_zero() {
            Level::Info
        } else {
            Level::Warn
        };
        let message = format!("starting from the stored lists: {why}");
        cx.log(LogEntry::new(level, "started-from-cache", message));
    }

    fn has_tools(&self, era: Era) -> bool {
        self.store
            .result(&Key::new(era, Method::ListTools))
            .is_some()
    }

    /// Whether [`Self::serve`] can answer this request.
    fn has_reply(&self, key: &Key) -> bool {
        let is_stored = self.store.result(key).is_some() || self.store.refusal(key).is_some();
        match key.method {
            Method::Initialize => is_stored && !self.is_connected,
            Method::Discover => {
                is_stored || (self.store.has_initialize_result() && !self.is_connected)
            }
            Method::ListTools => is_stored,
            // The tools must not wait for a list that another host never asked for.
            _ => is_stored || (self.has_tools(key.era) && !key.is_later_page()),
        }
    }

    fn is_after_start(&self, call: &Call) -> bool {
        self.start_ends.is_some_and(|end| end <= call.arrived())
    }

    /// Stores the opening reply anew, after the last account's has gone. The host asks only once.
    fn restore_opening(&mut self, server: &Server, cx: &mut Context<'_>) {
        let Some(key) = &self.opening else { return };
        if self.store.result(key).is_some() || !self.store.keeps(key) {
            return;
        }
        if let Some(fresh) = fresh_opening_result(key, server, cx) {
            self.store.put(key, fresh.view(), cx);
        } else {
            self.refresh.add(key.clone(), None);
            self.refresh.start(cx);
        }
    }

    /// Whether we answer this request if the server is late.
    fn stands_in_for(&self, key: &Key, call: &Call) -> bool {
        let first_page = key.first_page();
        let is_wanted = if key.is_later_page() {
            // A list that came from the server has its later pages from there too.
            self.refresh.has(&first_page)
        } else if self.is_connected {
            let is_stored = self.store.result(key).is_some() || self.store.refusal(key).is_some();
            is_stored && !self.is_after_start(call) && !self.given.contains(&first_page.to_string())
        } else {
            true
        };
        is_wanted && self.has_reply(key)
    }

    /// Lets a request that has reached the server go on as ours, and returns its new owner. Sending
    /// it anew would lose time, and leave the server with a session that nobody uses.
    fn take_over(&mut self, call: &Call, key: &Key, cx: &mut Context<'_>) -> Option<Owner> {
        let is_refused_probe = key.method == Method::Discover && self.store.result(key).is_none();
        if !call.is_in_flight() || key.is_later_page() || is_refused_probe || self.refresh.has(key)
        {
            return None;
        }
        cx.change(
            call,
            Change::LimitExchange(Some(wire::own_exchange_limit(cx.config))),
        );
        if key.method == Method::Initialize {
            cx.command(ServerCommand::TakeOverOpening);
            return Some(Owner::Server(OwnCall::Initialize));
        }
        self.refresh.add(key.clone(), Some(call.ticket()));
        Some(Owner::StoredLists)
    }

    fn serve(&mut self, call: &Call, key: &Key, cx: &mut Context<'_>) -> Option<Message> {
        let id = call.id()?;
        let stored = self.store.result(key).cloned();
        if key.method == Method::Discover && stored.is_none() {
            // A host that speaks both eras goes on to `initialize`, which is stored.
            return Some(modern_host::refuse_discover(id));
        }
        if key.method == Method::Initialize {
            cx.command(ServerCommand::KeepHandshake(call.message()?.clone()));
        } else if !key.is_later_page() {
            self.given.insert(key.to_string());
            self.refresh.add(key.clone(), None);
            if self.connects_early {
                self.refresh.start(cx);
            }
        }
        if let Some(error) = self.store.refusal(key) {
            return Some(Message::error(id, error));
        }

        let mut result = match stored {
            Some(result) => result,
            None => json!({key.method.items_key()?: []}).into(),
        };
        if key.is_opening() {
            self.served_opening = Some(key.clone());
            self.opening = Some(key.clone());
            result = with_list_changes(result);
        }
        Some(as_reply(id, key, result))
    }
}

fn got_through(call: &Call) -> bool {
    matches!(call.attempt().and_then(Attempt::status), Some(200..300))
}

/// Whether it is more than a part of the host's start.
fn is_real_use(call: &Call) -> bool {
    call.lane() == Lane::Calls && !call.is(Method::SetLogLevel)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bridge::testing::*;

    fn stored(rig: &Rig) -> StoredLists {
        let tools = JsonBuf::from(json!({"tools": [{"name": "stored"}]}));
        let opening = JsonBuf::from(json!({"capabilities": {}}));
        let stored = [
            ("legacy tools/list ".into(), tools),
            ("legacy initialize ".into(), opening),
        ];
        let lists = actions::StoredLists {
            results: stored.into(),
            is_account_known: true,
        };
        StoredLists::new(Some(lists), &rig.shared.config)
    }

    fn deadline(rig: &mut Rig, lists: &StoredLists, ticket: Ticket) -> Option<Instant> {
        rig.on(ticket, |call, _, _| lists.deadline(call))
    }

    #[test]
    fn only_a_fault_that_may_pass_is_hidden() {
        for (stage, is_hidden) in [(Stage::Connect, true), (Stage::Tls, false)] {
            let mut rig = Rig::new();
            let mut lists = stored(&rig);
            let list = rig.request("tools/list", json!({}));
            let failure = Failure::new(stage, "it broke", "try again");
            let reply = rig.on(list, |call, _, cx| lists.rescue(call, &failure, cx));
            assert_eq!(reply.is_some(), is_hidden);
        }
    }

    #[test]
    fn the_opening_requests_share_one_wait_and_the_hosts_own_pauses_are_free() {
        let mut rig = Rig::new();
        let mut lists = stored(&rig);
        let initialize = rig.request("initialize", json!({}));
        rig.wait(SECOND / 4);
        rig.on(initialize, |call, _, cx| lists.call_ended(call, None, cx));
        rig.wait(10 * SECOND);
        let list = rig.request("tools/list", json!({}));
        assert_eq!(
            deadline(&mut rig, &lists, list),
            Some(rig.shared.now + SECOND * 3 / 4)
        );
    }

    #[test]
    fn a_host_that_asks_again_waits_for_the_server() {
        let mut rig = Rig::in_session();
        let mut lists = stored(&rig);
        lists.server_connected(&rig.server, &mut rig.shared.context());
        let list = rig.request("tools/list", json!({}));
        rig.wait(SECOND);
        rig.on(list, |call, _, cx| lists.overdue(call, cx));
        let again = rig.request("tools/list", json!({}));
        assert_eq!(deadline(&mut rig, &lists, again), None);
    }
}
