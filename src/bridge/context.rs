//! What a component gets besides its own state: read-only views, and a way to ask for things.

use std::ops::Deref;
use std::time::{Instant, SystemTime};

use serde_json::json;

use super::actions::Action;
use super::calls::{Call, Calls, Change, Need, NewCall};
use super::config::{Config, Translate};
use super::effects::{Effect, Outbox, ServerCommand};
use super::events::Ending;
use super::host::profile::HostProfile;
use super::terms::Ticket;
use super::time::Now;
use crate::rpc::{Failure, Id, Level, LogEntry, Message, Method};

/// The state that every component may read. Only `Bridge` can change it.
pub struct Shared {
    pub now: Instant,
    pub wall: SystemTime,
    pub config: Config,
    pub calls: Calls,
    pub host: HostProfile,
    pub outbox: Outbox,
}

impl Shared {
    pub fn new(config: Config, outbox: Outbox, now: Now) -> Self {
        Self {
            now: now.instant,
            wall: now.wall,
            calls: Calls::new(&config.limits),
            host: HostProfile::new(now.instant),
            outbox,
            config,
        }
    }

    pub fn view(&self) -> View<'_> {
        View {
            now: self.now,
            wall: self.wall,
            config: &self.config,
            calls: &self.calls,
            host: &self.host,
        }
    }

    pub fn context(&mut self) -> Context<'_> {
        let view = View {
            now: self.now,
            wall: self.wall,
            config: &self.config,
            calls: &self.calls,
            host: &self.host,
        };
        Context {
            view,
            outbox: &mut self.outbox,
        }
    }
}

/// The shared state, read-only.
pub struct View<'a> {
    pub now: Instant,
    wall: SystemTime,
    pub config: &'a Config,
    pub calls: &'a Calls,
    pub host: &'a HostProfile,
}

impl View<'_> {
    /// The time by both clocks, for what has a lifetime.
    pub fn clocks(&self) -> Now {
        Now {
            instant: self.now,
            wall: self.wall,
        }
    }

    /// Whether a call may be translated into the server's era. A stray message of the era that the
    /// host has left is sent as it is.
    pub fn may_translate(&self, call: &Call) -> bool {
        self.config.translate != Translate::Never && call.era() == self.host.era()
    }
}

/// A [`View`], and the way to ask for effects and actions.
pub struct Context<'a> {
    view: View<'a>,
    outbox: &'a mut Outbox,
}

impl<'a> Deref for Context<'a> {
    type Target = View<'a>;

    fn deref(&self) -> &View<'a> {
        &self.view
    }
}

impl Context<'_> {
    pub fn request(&mut self, effect: Effect) {
        self.outbox.effects.push_back(effect);
    }

    pub fn command(&mut self, command: ServerCommand) {
        self.request(Effect::Server(command));
    }

    pub fn submit(&mut self, call: NewCall) -> Ticket {
        let ticket = self.outbox.fresh_ticket();
        self.request(Effect::Submit(ticket, Box::new(call)));
        ticket
    }

    pub fn change(&mut self, call: &Call, change: Change) {
        self.request(Effect::Change(call.ticket(), change));
    }

    pub fn finish(&mut self, call: &Call, ending: Ending) {
        self.request(Effect::Finish(call.ticket(), ending));
    }

    pub fn fail(&mut self, call: &Call, failure: Failure) {
        self.finish(call, Ending::Failed(failure));
    }

    pub fn discard(&mut self, call: &Call) {
        self.request(Effect::Discard(call.ticket()));
    }

    /// Ends the calls that wait for something which cannot be had.
    pub fn finish_waiting(&mut self, need: Need, ending: &Ending) {
        for call in self.calls.waiting_for(need) {
            self.finish(call, ending.clone());
        }
    }

    pub fn act(&mut self, action: Action) {
        self.outbox.actions.push_back(action);
    }

    /// Writes a request or a notification to the host. Replies go through the table of calls.
    pub fn publish(&mut self, message: &Message) {
        let line = message.json().clone();
        self.act(Action::Publish { line, slot: None });
    }

    /// Takes back a request of ours, so that the host closes its dialog.
    pub fn withdraw_request(&mut self, id: &Id) {
        let params = json!({"requestId": id.to_value()});
        self.publish(&Message::notification(Method::Cancelled, params));
    }

    pub fn log(&mut self, entry: LogEntry) {
        self.act(Action::Log(entry));
    }

    /// Logs what would otherwise come again with each list.
    pub fn log_once(&mut self, entry: LogEntry) {
        const MAX_REMEMBERED: usize = 1000;
        let warned = &mut self.outbox.warned;
        if warned.len() < MAX_REMEMBERED && warned.insert(entry.message.clone()) {
            self.log(entry);
        }
    }

    /// Logs a debug line about a call. The message is built only if somebody will read it.
    pub fn debug(&mut self, event: &str, id: Option<&Id>, message: impl FnOnce() -> String) {
        if self.config.verbose {
            self.log(LogEntry::new(Level::Debug, event, message()).id(id));
        }
    }

    pub fn fresh_name(&mut self) -> String {
        self.outbox.fresh_name()
    }

    pub fn fresh_token(&mut self) -> String {
        self.outbox.fresh_token()
    }

    pub fn fresh_id(&mut self) -> Id {
        Id::text(self.fresh_name())
    }

    /// What every name and id of ours begins with.
    pub fn id_prefix(&self) -> &str {
        self.outbox.id_prefix()
    }
}
