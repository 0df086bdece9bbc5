//! What the components' unit tests share: a table of calls and a server, without a `Bridge`.
//!
//! A test sets the scene on a [`Rig`], runs one component, and looks at what that asked for.

pub use std::time::{Duration, Instant};

pub use serde_json::{Value, json};

pub use super::actions::Action;
pub use super::calls::{Call, Caller, Change, ExchangeResult, NewCall, OwnCall, Owner};
pub use super::config::Config;
pub use super::decision::Decision;
pub use super::effects::{Effect, ServerCommand};
pub use super::events::Ending;
pub use super::routes::{CredentialId, Route, Routes};
pub use super::terms::{Era, SessionKey, Ticket};
pub use super::time::Now;
pub use crate::credential::{Credential, Origin};
pub use crate::rpc::{Failure, Id, JsonBuf, Message, Method, Outcome, Stage};

use super::config::{Limits, Policy, Translate, TransportChoice};
use super::context::{Context, Shared};
use super::effects::Outbox;
use super::events::Timings;
use super::server::Server;
use super::translate::meta;
use super::wire;
use crate::channel::{Head, Job};

pub const SECOND: Duration = Duration::from_secs(1);

pub struct Rig {
    pub shared: Shared,
    pub server: Server,
    last_id: u64,
}

impl Rig {
    pub fn new() -> Self {
        Self::with(|_| {})
    }

    pub fn with(edit: impl FnOnce(&mut Config)) -> Self {
        let mut config = default_config();
        edit(&mut config);
        let now = clocks_now();
        Self {
            server: Server::new(&config, Default::default()),
            shared: Shared::new(config, Outbox::new(0, [0; 32]), now),
            last_id: 0,
        }
    }

    /// A rig whose default credential comes from a command.
    pub fn with_command() -> Self {
        let command = Credential::bearer(Origin::Command("token".into()));
        Self::with(|config| config.routes = Routes::new(Some(command)))
    }

    pub fn default_credential(&self) -> CredentialId {
        self.shared.config.routes.own_id(Route::DEFAULT).unwrap()
    }

    /// A rig in which a legacy host has opened the session `s1`.
    pub fn in_session() -> Self {
        Self::new().opened()
    }

    pub fn opened(mut self) -> Self {
        let initialize = self.request("initialize", json!({"protocolVersion": "2025-11-25"}));
        self.send(initialize);
        let head = Head {
            session: Some("s1".into()),
            ..head(200)
        };
        let capabilities = json!({"tools": {}, "logging": {}, "resources": {"subscribe": true}});
        let opening = json!({"protocolVersion": "2025-11-25", "capabilities": capabilities});
        let ended = self.end(initialize, Some(head), result(opening));
        self.tell_server(initialize, &ended);
        self.remove(initialize, None);
        self.apply_effects();
        self.actions();
        self
    }

    pub fn wait(&mut self, time: Duration) {
        self.shared.now += time;
    }

    /// Adds a request of the host's. The ids count from 1.
    pub fn request(&mut self, method: &str, params: Value) -> Ticket {
        self.last_id += 1;
        let request = Message::request(id(self.last_id), method, params);
        let era = self.shared.host.learn(&request, self.shared.now);
        let mut call = NewCall::from_host(request, Some(caller(self.last_id)), era);
        call.choose_route(&self.shared.config.routes).unwrap();
        self.add(call)
    }

    /// The same from a modern host, which can be asked for input.
    pub fn modern_request(&mut self, method: &str, mut params: Value) -> Ticket {
        params["_meta"][meta::VERSION] = meta::FIRST_MODERN.into();
        params["_meta"][meta::CAPABILITIES] = json!({"elicitation": {}});
        self.request(method, params)
    }

    pub fn tool_call(&mut self, tool: &str) -> Ticket {
        self.request("tools/call", json!({"name": tool}))
    }

    /// Adds a call, and gives out the free slots.
    pub fn add(&mut self, call: NewCall) -> Ticket {
        let ticket = self.shared.outbox.fresh_ticket();
        self.insert(ticket, call);
        ticket
    }

    pub fn call(&self, ticket: Ticket) -> &Call {
        self.shared.calls.get(ticket).unwrap()
    }

    pub fn call_mut(&mut self, ticket: Ticket) -> &mut Call {
        self.shared.calls.active_mut(ticket).unwrap()
    }

    /// Our own calls of this kind.
    pub fn own_calls(&self, own: OwnCall) -> Vec<Ticket> {
        let calls = self.shared.calls.all();
        let matching = calls.filter(|call| call.is_own(own));
        matching.map(Call::ticket).collect()
    }

    pub fn change(&mut self, ticket: Ticket, change: Change) {
        let now = self.shared.now;
        drop(self.call_mut(ticket).apply(change, now));
    }

    /// Runs a component on one call.
    pub fn on<T>(
        &mut self,
        ticket: Ticket,
        run: impl for<'a> FnOnce(&'a Call, &Server, &mut Context<'a>) -> T,
    ) -> T {
        let cx = &mut self.shared.context();
        run(cx.calls.get(ticket).unwrap(), &self.server, cx)
    }

    /// The same, for what changes the server component.
    pub fn on_server<T>(
        &mut self,
        ticket: Ticket,
        run: impl for<'a> FnOnce(&'a Call, &mut Server, &mut Context<'a>) -> T,
    ) -> T {
        let cx = &mut self.shared.context();
        run(cx.calls.get(ticket).unwrap(), &mut self.server, cx)
    }

    /// Asks the server component what the call still waits for.
    pub fn check(&mut self, ticket: Ticket) -> Decision {
        self.on_server(ticket, |call, server, cx| server.check(call, cx))
    }

    pub fn start_listening(&mut self) {
        self.server
            .start_listening(SessionKey::Default, &mut self.shared.context());
        self.apply_effects();
    }

    /// The server says that its tools have changed.
    pub fn tools_changed(&mut self) {
        let ping = self.request("ping", json!({}));
        let notification = Message::notification(Method::ToolsChanged, json!({}));
        self.on_server(ping, |call, server, cx| {
            server.notification_arrived(call, &notification, cx)
        });
        self.remove(ping, None);
    }

    /// Hands the call to a worker, and returns that worker's job.
    pub fn send(&mut self, ticket: Ticket) -> Job {
        let exchange = self.on(ticket, wire::prepare);
        let now = self.shared.now;
        self.server
            .exchange_started(self.shared.calls.get(ticket).unwrap(), now);
        let mut actions = Default::default();
        self.call_mut(ticket).send(exchange, None, &mut actions);
        self.call_mut(ticket).mark_dispatched();
        match actions.pop_front() {
            Some(Action::Start { job, .. }) => job,
            other => panic!("the call was not sent: {other:?}"),
        }
    }

    /// Ends the call's exchange as its worker would.
    pub fn end(&mut self, ticket: Ticket, head: Option<Head>, ending: Ending) -> ExchangeResult {
        let call = self.call_mut(ticket);
        if let Some(head) = head {
            call.take_head(head);
        }
        call.end_exchange(ending, Timings::default()).unwrap()
    }

    /// Sends the call, and has the server answer with this status.
    pub fn exchange(&mut self, ticket: Ticket, status: u16, ending: Ending) -> ExchangeResult {
        self.send(ticket);
        self.end(ticket, Some(head(status)), ending)
    }

    /// Sends the call, and has the server answer with a bare status.
    pub fn refuse(&mut self, ticket: Ticket, status: u16) -> ExchangeResult {
        self.exchange(ticket, status, refusal(status))
    }

    /// Lets the server component learn from an exchange.
    pub fn tell_server(&mut self, ticket: Ticket, ended: &ExchangeResult) {
        let cx = &mut self.shared.context();
        let call = cx.calls.get(ticket).unwrap();
        self.server.exchange_ended(call, ended, cx);
    }

    /// Takes a call out of the table, and tells the server component.
    pub fn remove(&mut self, ticket: Ticket, ending: Option<&Ending>) -> Box<Call> {
        let actions = &mut self.shared.outbox.actions;
        let call = self.shared.calls.remove(ticket, None, actions).unwrap();
        let cx = &mut self.shared.context();
        self.server.call_ended(&call, ending, cx);
        call
    }

    /// Plays the only call of this kind to its end, and returns the effects left over.
    pub fn answer_own(&mut self, own: OwnCall, status: u16, ending: Ending) -> Vec<Effect> {
        let [ticket] = self.own_calls(own)[..] else {
            panic!("there is not exactly one {own:?}");
        };
        let ended = self.exchange(ticket, status, ending);
        self.tell_server(ticket, &ended);
        self.remove(ticket, Some(&ended.ending));
        self.apply_effects()
    }

    /// Gives the server component a command, and returns the effects left over.
    pub fn command(&mut self, command: ServerCommand) -> Vec<Effect> {
        self.server.run(command, &mut self.shared.context());
        self.apply_effects()
    }

    /// Applies the effects that add or change calls, and the server's commands. Returns the others.
    pub fn apply_effects(&mut self) -> Vec<Effect> {
        let mut others = Vec::new();
        while let Some(effect) = self.shared.outbox.effects.pop_front() {
            match effect {
                Effect::Submit(ticket, call) => self.insert(ticket, *call),
                Effect::Change(ticket, change) => self.change(ticket, change),
                Effect::Server(command) => self.server.run(command, &mut self.shared.context()),
                other => others.push(other),
            }
        }
        others
    }

    /// Takes the effects that have been asked for, without applying any.
    pub fn effects(&mut self) -> Vec<Effect> {
        self.shared.outbox.effects.drain(..).collect()
    }

    pub fn actions(&mut self) -> Vec<Action> {
        self.shared.outbox.actions.drain(..).collect()
    }

    /// Takes the actions, and returns the lines for the host among them.
    pub fn published(&mut self) -> Vec<Value> {
        let lines = self
            .actions()
            .into_iter()
            .filter_map(|action| match action {
                Action::Publish { line, .. } => Some(value(&line)),
                _ => None,
            });
        lines.collect()
    }

    fn insert(&mut self, ticket: Ticket, call: NewCall) {
        let Shared { calls, now, .. } = &mut self.shared;
        calls.insert(ticket, call, *now);
        while calls.start_next(*now).is_some() {}
    }
}

pub fn clocks_now() -> Now {
    Now {
        instant: Instant::now(),
        wall: std::time::SystemTime::now(),
    }
}

pub fn id(number: u64) -> Id {
    Id::try_from(number.to_string()).unwrap()
}

pub fn caller(number: u64) -> Caller {
    Caller {
        id: id(number),
        batch: None,
    }
}

pub fn value(json: &JsonBuf) -> Value {
    serde_json::from_slice(json.as_bytes()).unwrap()
}

pub fn head(status: u16) -> Head {
    Head {
        status,
        ..Head::default()
    }
}

pub fn result(result: Value) -> Ending {
    Ending::Reply(Message::result(&id(1), result))
}

pub fn error(code: i64, message: &str) -> Ending {
    let error = json!({"code": code, "message": message});
    Ending::Reply(Message::error(&id(1), error))
}

/// What a worker reports of a status that came with no JSON-RPC error.
pub fn refusal(status: u16) -> Ending {
    let mut failure = Failure::new(Stage::HttpStatus, format!("HTTP {status}"), "try again");
    failure.outcome = Outcome::Unknown;
    failure.transient = matches!(status, 408 | 429 | 500..);
    failure.http = Some(Box::default());
    Ending::Failed(failure)
}

/// A fault of the network, which may pass.
pub fn fault(stage: Stage, outcome: Outcome) -> Ending {
    let failure = Failure::new(stage, "it broke", "try again");
    Ending::Failed(failure.outcome(outcome).transient())
}

fn default_config() -> Config {
    Config {
        server: "https://example.com/mcp".parse().unwrap(),
        fault: None,
        config_keys: Default::default(),
        limits: Limits {
            workers: 4,
            request_bytes: 4096,
            response_bytes: 4096,
            queue_bytes: 4096,
            queue_timeout: 30 * SECOND,
            retry_window: 10 * SECOND,
            timeout: 60 * SECOND,
            max_time: 600 * SECOND,
        },
        routes: Routes::new(Some(Credential::bearer(Origin::Login))),
        name: None,

        meta: Vec::new(),
        credential_hint: None,
        login_command: String::new(),
        policy: Policy::default(),
        transport: TransportChoice::HttpFirst,
        era: None,
        translate: Translate::Auto,
        cookies: true,
        keep_alive: None,
        start_wait: SECOND,
        detach_after: None,
        hides_output_schemas: false,
        portable_tools: false,
        text_results: false,
        shows_tools_as_sent: false,
        listens: true,
        verbose: false,
        audit: false,
    }
}
