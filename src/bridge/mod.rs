//! Every decision, with no I/O and no clock.
//!
//! [`Bridge::handle`] takes an event and the time, and [`Bridge::poll_action`] says what to do about
//! it. So the same code runs under the supervisor and under a simulation.
//!
//! This file is the wiring: it hands each event to the component that owns it, and applies the
//! effects that components ask for. Read from the top, it follows one call from its line to its
//! reply. `docs/internals/architecture.md` shows the components.

mod actions;
mod browser;
mod calls;
mod cancellation;
mod config;
mod context;
mod decision;
mod detach;
mod effects;
mod events;
pub mod glob;
mod guards;
mod host;
mod pages;
mod records;
mod recovery;
mod reply_edits;
mod routes;
mod server;
mod shutdown;
mod stored_lists;
mod tasks;
mod terms;
#[cfg(test)]
mod testing;
mod time;
pub mod tools;
mod translate;
mod wire;

use std::time::Instant;

pub use actions::{Action, StoredLists, StoredResults};
pub use config::{Config, FixedArgument, Limits, Policy, Translate, TransportChoice};
pub use events::{Ending, Event, ExchangeEvent, SecretUpdate, Timings};
pub use routes::{CredentialId, Route, Routes};
pub use server::StoredLogin;
pub use terms::{Era, Lane, Reuse, SessionEpoch, Ticket};
pub use time::Now;

use self::calls::{
    BatchKey, Call, Caller, Change, ExchangeResult, Need, NewCall, OwnCall, Owner, Reply,
};
use self::context::Shared;
use self::decision::Decision;
use self::detach::Detach;
use self::effects::{Effect, Outbox};
use self::guards::Guards;
use self::host::Host;
use self::host::intake::{self, BadMessage, Input};
use self::pages::Pages;
use self::recovery::{Recovery, timeouts};
use self::server::Server;
use self::shutdown::Shutdown;
use self::tasks::Tasks;
use self::tools::names::Names;
use crate::channel::Head;
use crate::rpc::{Failure, Json, Kind, Line, Message, Method, Outcome};

pub struct Bridge {
    /// The time, the settings, the table of calls and the host's profile.
    shared: Shared,
    host: Host,
    guards: Guards,
    stored_lists: stored_lists::StoredLists,
    pages: Pages,
    names: Names,
    detach: Detach,
    tasks: Tasks,
    server: Server,
    recovery: Recovery,
    shutdown: Shutdown,
    /// Whether something has happened that may let a call move.
    needs_advance: bool,
}

/// What the supervisor found at launch.
#[derive(Default)]
pub struct Launch {
    pub seed: u64,
    /// Random bytes, from which the tokens are made that nobody may guess.
    pub token_key: [u8; 32],
    pub login: StoredLogin,
    /// `None` turns the stored lists off.
    pub stored_lists: Option<StoredLists>,
}

impl Bridge {
    pub fn new(config: Config, launch: Launch, now: Now) -> Self {
        Self {
            host: Host::default(),
            guards: Guards::default(),
            stored_lists: stored_lists::StoredLists::new(launch.stored_lists, &config),
            pages: Pages::default(),
            names: Names::default(),
            detach: Detach::default(),
            tasks: Tasks::default(),
            server: Server::new(&config, launch.login),
            recovery: Recovery::new(launch.seed),
            shutdown: Shutdown::default(),
            shared: Shared::new(config, Outbox::new(launch.seed, launch.token_key), now),
            needs_advance: false,
        }
    }

    pub fn handle(&mut self, now: Now, event: Event) {
        self.set_time(now);
        self.needs_advance = true;
        match event {
            Event::Line(line) => self.take_line(line),
            Event::Exchange(ticket, event) => self.take_exchange_event(ticket, event),
            Event::Secret(id, update) => {
                self.server
                    .update_secret(id, update, &mut self.shared.context())
            }
            Event::AccountChanged => {
                for route in self.shared.config.routes.all() {
                    self.server
                        .change_account(route, &mut self.shared.context());
                }
            }
            Event::Verdict(ticket, verdict) => {
                let cx = &mut self.shared.context();
                self.guards.confirmation.command_ended(ticket, verdict, cx);
            }
            Event::Approvals(read) => self
                .guards
                .lock
                .approvals_read(*read, &mut self.shared.context()),
            Event::Written(lane) => self.shared.calls.free_slot(lane),
            Event::Stalled(is_stalled) => self.shared.host.set_stalled(is_stalled),
            Event::InputEnded => {
                self.shared.host.mark_left();
                self.host.abandon_questions(&mut self.shared.context());
                self.shutdown
                    .drain(&self.server, &mut self.shared.context());
            }
            Event::Stop => {
                self.shared.host.mark_left();
                self.shutdown.stop(&self.server, &mut self.shared.context());
            }
        }
        self.apply_effects();
    }

    /// Call it until it gives `None`: after any events, and when [`Self::next_deadline`] has come.
    pub fn poll_action(&mut self, now: Now) -> Option<Action> {
        self.set_time(now);
        if self.shared.outbox.actions.is_empty() && !self.needs_advance {
            self.needs_advance = self.next_deadline().is_some_and(|due| due <= now.instant);
        }
        while self.shared.outbox.actions.is_empty() && self.needs_advance {
            self.needs_advance = false;
            self.advance();
        }
        self.shared.outbox.actions.pop_front()
    }

    /// When [`Self::poll_action`] will next have something to do without an event.
    pub fn next_deadline(&self) -> Option<Instant> {
        let view = self.shared.view();
        let of_active = view.calls.active().flat_map(|call| {
            let limit = call.deadline().map(|(due, _)| due);
            [limit, call.paused_until(), self.server.deadline_for(call)]
        });
        // These two may answer a request that is still in the queue.
        let awaited = view.calls.active().chain(view.calls.first_in_queue());
        let early_answers = awaited.flat_map(|call| {
            [
                self.detach.deadline(call, &view),
                self.stored_lists.deadline(call),
            ]
        });
        let others = [
            view.calls.queue_deadline(),
            self.guards.lock.next_deadline(),
            self.guards.confirmation.next_deadline(),
            self.detach.next_deadline(),
            self.tasks.next_deadline(),
            self.host.next_deadline(),
            self.server.next_deadline(&view),
        ];
        of_active.chain(early_answers).chain(others).flatten().min()
    }

    /// False while a lane that drops nothing is full.
    pub fn wants_input(&self) -> bool {
        let calls = &self.shared.calls;
        !calls.is_full(Lane::Control) && !calls.is_full(Lane::Urgent)
    }

    /// From when spares should be kept warm. `None` once no more requests can come, and before the
    /// first if the user wants no connection until then.
    pub fn last_demand(&self) -> Option<Instant> {
        if self.shared.config.start_wait.is_zero() && !self.server.has_been_asked() {
            return None;
        }
        let may_send_more = !self.shared.host.has_left() || !self.shared.calls.queue().is_empty();
        may_send_more.then(|| self.shared.host.last_request())
    }

    /// The bytes that count against `--queue-bytes`.
    pub fn queued_bytes(&self) -> usize {
        self.shared.calls.queued_bytes()
    }

    /// The bytes of the payloads that it holds.
    pub fn held_bytes(&self) -> usize {
        self.shared.calls.held_bytes() + self.detach.held_bytes()
    }

    /// Whether every call is over, and only the sessions remain to be deleted.
    pub fn is_ending(&self) -> bool {
        self.shutdown.is_deleting()
    }

    /// Whether there is nothing left to do.
    pub fn is_finished(&self) -> bool {
        self.shutdown.is_finished(&self.shared.calls)
    }

    fn set_time(&mut self, now: Now) {
        let has_slept = now.has_slept_since(self.shared.view().clocks());
        self.shared.now = now.instant;
        self.shared.wall = now.wall;
        if has_slept {
            self.server.woke_up(&mut self.shared.context());
            self.apply_effects();
        }
    }

    // 1. A line becomes a call in the queue.

    fn take_line(&mut self, line: Line) {
        match intake::read_line(line, self.shared.config.limits.request_bytes) {
            Input::Single(message) => self.take_message(message, None),
            Input::Batch(members) => {
                let batch = self.shared.calls.open_batch();
                for member in members {
                    self.take_message(member, Some(batch));
                }
                self.shared
                    .calls
                    .close_batch(batch, &mut self.shared.outbox.actions);
            }
        }
    }

    fn take_message(&mut self, mut message: Result<Message, BadMessage>, batch: Option<BatchKey>) {
        let cx = &mut self.shared.context();
        let lacks_real_name = match &mut message {
            Ok(message) if cx.config.portable_tools => !self.names.restore(message),
            _ => false,
        };
        if let Some((message, caller)) = self.host.take_message(message, batch, &self.server, cx) {
            self.queue_call(message, caller, lacks_real_name);
        }
        self.apply_effects();
    }

    fn queue_call(&mut self, message: Message, caller: Option<Caller>, lacks_real_name: bool) {
        let is_first = !self.shared.host.has_spoken();
        let era = self.shared.host.learn(&message, self.shared.now);
        if is_first {
            records::host_started(&mut self.shared.context());
        }
        if message.is(Method::Initialize) && caller.is_some() {
            self.server.forget_era(&self.shared.config);
        }
        let task_route = self.server.accounts().route_of_task(&message);
        let mut call = NewCall::from_host(message, caller, era);
        call.route = task_route.unwrap_or(Route::DEFAULT);
        let ticket = self.shared.outbox.fresh_ticket();
        let admission = if lacks_real_name {
            // `check_call` admits it, once its name is known.
            self.names.hold(ticket);
            Ok(())
        } else {
            self.admit(&mut call)
        };
        self.shared.calls.insert(ticket, call, self.shared.now);
        if admission.is_ok() {
            self.fill_slots();
        }
        // Only a call that has to wait counts against the queue's budget.
        match admission.and_then(|()| self.shared.calls.check_queue_budget(ticket)) {
            Ok(()) => records::queued(ticket, &mut self.shared.context()),
            Err(failure) => self.finish_call(ticket, Ending::Failed(failure)),
        }
    }

    /// Gives a new call its lane and its route, or refuses it.
    fn admit(&mut self, call: &mut NewCall) -> Result<(), Failure> {
        let view = self.shared.view();
        self.stored_lists.admit(call);
        self.detach.admit(call, &view);
        // This is our own tool, which brings only the result of a call that was allowed.
        if call.lane == Lane::Waits {
            return Ok(());
        }
        self.guards.admit(call, &view)?;
        call.choose_route(&view.config.routes)
    }

    // 2. The call gets a slot, passes the guards, waits for the server and is sent.

    /// Moves everything that can move.
    fn advance(&mut self) {
        self.fill_slots();
        while let Some((ticket, failure)) = self.shared.calls.overdue_in_queue(self.shared.now) {
            self.finish_call(ticket, Ending::Failed(failure));
        }
        let cx = &mut self.shared.context();
        self.host.expire(cx);
        self.guards.lock.expire(cx);
        self.guards.confirmation.expire(cx);
        self.detach.expire(cx);
        self.apply_effects();
        let mut tickets = self.shared.calls.active_tickets();
        tickets.extend(self.shared.calls.first_in_queue().map(Call::ticket));
        for ticket in tickets {
            self.advance_call(ticket);
            self.apply_effects();
        }
        self.tasks
            .advance(&self.server, &self.detach, &mut self.shared.context());
        self.apply_effects();
        self.server.keep_alive(&mut self.shared.context());
        self.shutdown
            .continue_if_idle(&self.server, &mut self.shared.context());
        self.apply_effects();
    }

    fn fill_slots(&mut self) {
        while let Some(ticket) = self.shared.calls.start_next(self.shared.now) {
            records::started(ticket, &mut self.shared.context());
        }
    }

    fn advance_call(&mut self, ticket: Ticket) {
        if let Some(call) = self.shared.calls.active_mut(ticket) {
            call.hold_clocks(
                self.shared.now,
                self.shared.host.is_stalled(),
                self.host.holds_up(ticket),
            );
        }

        let cx = &mut self.shared.context();
        let Some(call) = cx.calls.get(ticket) else {
            return;
        };
        let early = self
            .detach
            .overdue(call, cx)
            .or_else(|| self.stored_lists.overdue(call, cx))
            .or_else(|| self.server.check_overdue(call, cx));
        if !early.is_pass() {
            self.carry_out(ticket, early);
        } else if let Some(limit) = call.expired_limit(cx.now) {
            timeouts::expire(call, limit, &self.server, cx);
        } else if call.is_due(cx.now) {
            self.check_call(ticket);
        }
    }

    /// Asks, in order, everybody who may hold or answer a call that is due to be sent.
    fn check_call(&mut self, ticket: Ticket) {
        let cx = &mut self.shared.context();
        let Some(call) = cx.calls.get(ticket) else {
            return;
        };
        if self.names.holds(ticket) && cx.config.fault.is_none() {
            let decision = match self.names.release(call, self.server.catalog(), cx) {
                Some(renamed) => self.admit_renamed(ticket, renamed),
                None => Decision::Wait(Need::ToolList),
            };
            return self.carry_out(ticket, decision);
        }
        let mut decision = match &cx.config.fault {
            Some(fault) => Decision::fail(fault.clone()),
            None => Decision::Pass,
        };
        // Handshakes, streams and resumed replies concern only the server.
        if call.is_ordinary() && !call.is_resuming() {
            decision = decision
                .or_else(|| self.detach.check(call))
                .or_else(|| self.stored_lists.check(call, cx))
                .or_else(|| self.guards.check(call, self.server.catalog(), cx));
        }
        if decision.is_pass() {
            decision = self.server.check(call, cx);
            if let Decision::Answer(reply) = &decision {
                self.stored_lists
                    .reply_arrived(call, reply, &self.server, cx);
            }
        }
        self.carry_out(ticket, decision);
    }

    /// Admits a call that was held for its real name. It is then checked anew.
    fn admit_renamed(&mut self, ticket: Ticket, mut renamed: NewCall) -> Decision {
        let admission = self.admit(&mut renamed);
        self.change(ticket, Change::Rename(Box::new(renamed)));
        match admission {
            Ok(()) => Decision::Wait(Need::Rewrite),
            Err(failure) => Decision::fail(failure),
        }
    }

    fn carry_out(&mut self, ticket: Ticket, decision: Decision) {
        match decision {
            Decision::Pass => self.send(ticket),
            Decision::Wait(need) => {
                // What it has just asked for may be there at once.
                let call = self.shared.calls.get(ticket);
                self.needs_advance |= call.is_some_and(|call| !call.waits_for(need));
                self.change(ticket, Change::WaitFor(need));
            }
            Decision::Park => {
                self.shared.calls.park(ticket);
                self.needs_advance = true;
            }
            Decision::Subscribe => self.change(ticket, Change::Subscribe),
            Decision::HandOver(reply, owner) => self.hand_over(ticket, reply, owner),
            Decision::Answer(reply) => self.answer(ticket, reply),
            Decision::Finish(ending) => self.finish_call(ticket, ending),
        }
    }

    fn send(&mut self, ticket: Ticket) {
        let cx = &mut self.shared.context();
        let Some(call) = cx.calls.get(ticket) else {
            return;
        };
        let exchange = wire::prepare(call, &self.server, cx);
        let audit = records::sending(call, cx);
        self.server.exchange_started(call, cx.now);
        if let Some(call) = self.shared.calls.active_mut(ticket) {
            call.send(exchange, audit, &mut self.shared.outbox.actions);
        }
    }

    // 3. The worker reports on the exchange.

    fn take_exchange_event(&mut self, ticket: Ticket, mut event: ExchangeEvent) {
        if let ExchangeEvent::Done(ending, _) = &mut event
            && self
                .server
                .will_reply_on_stream(ticket, ending, &self.shared.view())
        {
            *ending = Ending::Ended;
        }
        let Some(call) = self.shared.calls.active_mut(ticket) else {
            return;
        };
        if !call.phase().has_worker() {
            return;
        }
        match event {
            ExchangeEvent::Dispatched => call.mark_dispatched(),
            ExchangeEvent::Sending(readings) => {
                call.mark_sending(&readings);
                let ids = call.ids_in_job();
                self.server
                    .secrets_read(&ids, &readings, &mut self.shared.context());
            }
            ExchangeEvent::Withheld(readings) => {
                let ids = call.ids_in_job();
                call.mark_withheld();
                self.server
                    .secrets_read(&ids, &readings, &mut self.shared.context());
            }
            ExchangeEvent::Cursor { event, retry } => call.take_event(event, retry),
            ExchangeEvent::Head(head) => {
                let cookies = call.take_head(head);
                self.recovery.server_reached();
                self.server
                    .head_arrived(ticket, cookies, &mut self.shared.context());
            }
            ExchangeEvent::Endpoint(endpoint) => {
                self.server
                    .endpoint_arrived(ticket, &endpoint, &mut self.shared.context());
            }
            ExchangeEvent::Message { message, event } => {
                if call.take_message(event, &message) {
                    self.take_server_message(ticket, message);
                }
            }
            ExchangeEvent::Done(ending, timings) => match call.end_exchange(ending, timings) {
                Some(result) => self.end_exchange(ticket, result),
                None => self
                    .server
                    .request_accepted(ticket, &mut self.shared.context()),
            },
        }
    }

    /// A message has come on a call's stream, other than that call's own reply.
    fn take_server_message(&mut self, ticket: Ticket, message: Message) {
        let cx = &mut self.shared.context();
        let Some(source) = cx.calls.get(ticket) else {
            return;
        };
        match message.kind() {
            Kind::Request => self.host.take_question(source, message, cx),
            Kind::Notification => {
                self.server.notification_arrived(source, &message, cx);
                if !self
                    .tasks
                    .take_notification(&message, &self.server, &self.host, cx)
                {
                    self.host.take_notification(source, message, cx);
                }
            }
            // The old transport brings every reply so, and some servers bring resumed ones so.
            Kind::Result | Kind::Error => {
                if let Some(call) = cx.calls.awaiting_reply(source, &message) {
                    let head = source.attempt().and_then(|attempt| attempt.head.clone());
                    let ticket = call.ticket();
                    self.interrupt(ticket, Ending::Reply(message), head);
                }
            }
        }
    }

    /// Ends a call's exchange from outside its own worker.
    fn interrupt(&mut self, ticket: Ticket, ending: Ending, head: Option<Head>) {
        let actions = &mut self.shared.outbox.actions;
        let call = self.shared.calls.active_mut(ticket);
        if let Some(result) = call.and_then(|call| call.interrupt(ending, head, actions)) {
            self.end_exchange(ticket, result);
        }
    }

    /// A success goes straight to the call's owner. Anything else goes to recovery.
    fn end_exchange(&mut self, ticket: Ticket, mut result: ExchangeResult) {
        let cx = &mut self.shared.context();
        let Some(call) = cx.calls.get(ticket) else {
            return;
        };
        // Its result would open a session for the old account, or pass for the new one's list.
        if result.ending.is_success()
            && call.is_read_only()
            && !result.attempt.is_resumption()
            && self
                .server
                .accounts()
                .has_changed_since(call, &result.attempt)
        {
            self.recovery.ask_as_present_account(call, result, cx);
            return;
        }
        if self.recovery.doubt_era(call, &result, &self.server, cx) {
            return;
        }
        if let (Some(request), Ending::Reply(reply)) = (call.message(), &mut result.ending) {
            *reply = self.pages.mend(request, reply.clone(), cx);
            if cx.config.portable_tools && call.is_own(OwnCall::ListTools) {
                self.names.learn(reply);
            }
        }
        self.server.exchange_ended(call, &result, cx);
        // A listening stream is meant to stay open, so even its orderly end is a failure.
        if !result.ending.is_success() || call.is_own(OwnCall::Listen) {
            self.recovery.handle(call, result, &self.server, cx);
        } else if let Some(reply) = result.ending.result()
            && wire::needs_another_round(call, &result.attempt, reply)
            && let Some(proof) = call.safe_to_resend(&result)
        {
            self.host.ask_for_input(call, reply, proof, cx);
        } else if let Some(page) = result.ending.result()
            && let Some(request) = self.pages.next_request(call, page, cx)
            && let Some(proof) = call.safe_to_resend(&result)
        {
            let page = wire::translate_reply(call, page.clone(), &self.server, cx);
            self.stored_lists
                .reply_arrived(call, &page, &self.server, cx);
            self.pages.keep(call, page);
            cx.change(call, Change::NextPage(proof, request));
        } else if !self
            .tasks
            .follow(call, &result, &self.server, &self.host, cx)
        {
            cx.finish(call, result.ending);
        }
        self.server.report_listing(cx);
    }

    // 4. The call ends, and its owner gets the ending.

    fn finish_call(&mut self, ticket: Ticket, mut ending: Ending) {
        let cx = &mut self.shared.context();
        let Some(call) = cx.calls.get(ticket) else {
            return;
        };
        if let Ending::Failed(failure) = &mut ending {
            // The failure may be that of something it waited for, which knows nothing of this call.
            failure.outcome = call.outcome();
            // A wait never leaves, but the detached call that it is about may well have run.
            if call.lane() == Lane::Waits {
                failure.outcome = Outcome::Unknown;
            }
            if let Some(hint) = &cx.config.credential_hint
                && call.is_hosts_request()
            {
                failure.suspect_credential(hint);
            }
        }
        match (call.owner(), ending) {
            (Owner::Host(_) | Owner::Detached(_), Ending::Reply(reply)) => {
                let reply = wire::translate_reply(call, reply, &self.server, cx);
                self.stored_lists
                    .reply_arrived(call, &reply, &self.server, cx);
                self.guards.confirmation.reply_arrived(call, &reply, cx);
                self.answer(ticket, reply);
            }
            (Owner::Host(Caller { id, .. }) | Owner::Detached(id), Ending::Ended) => {
                let reply = Message::result(id, Json::EMPTY);
                self.answer(ticket, reply);
            }
            (Owner::Host(_) | Owner::Detached(_), Ending::Failed(failure)) => {
                match self.stored_lists.rescue(call, &failure, cx) {
                    Some(reply) => self.answer(ticket, reply),
                    None => {
                        let failure = call.with_warning_of_effects(failure);
                        let failure = cx.config.config_keys.point_to_file(failure);
                        self.remove_call(ticket, Some(Reply::Failure(failure)), None);
                    }
                }
            }
            (Owner::AbsentHost, ending) => {
                self.shared
                    .calls
                    .keep_ending(ticket, ending, &mut self.shared.outbox.actions);
            }
            (Owner::StoredLists, Ending::Reply(reply)) => {
                let reply = wire::translate_reply(call, reply, &self.server, cx);
                self.remove_call(ticket, None, Some(Ending::Reply(reply)));
            }
            (Owner::StoredLists | Owner::Server(_) | Owner::Task(_) | Owner::Nobody, ending) => {
                self.remove_call(ticket, None, Some(ending))
            }
        }
    }

    /// Ends a call of the host's with a reply that is in the host's era.
    fn answer(&mut self, ticket: Ticket, reply: Message) {
        let reply = self.edit_reply(ticket, reply);
        self.remove_call(ticket, Some(Reply::Message(reply)), None);
    }

    /// Answers the host now, while the call goes on for another owner.
    fn hand_over(&mut self, ticket: Ticket, reply: Message, owner: Owner) {
        let reply = Reply::Message(self.edit_reply(ticket, reply));
        let cx = &mut self.shared.context();
        let Some(call) = cx.calls.get(ticket) else {
            return;
        };
        // A detached call is recorded when it really ends.
        if !matches!(owner, Owner::Detached(_)) {
            records::ended(call, Some(&reply), None, cx);
        }
        let actions = &mut self.shared.outbox.actions;
        self.shared.calls.hand_over(ticket, &reply, owner, actions);
        self.needs_advance = true;
    }

    /// The one way out of the table. `reply` is for the host, and `ending` for any other owner.
    fn remove_call(&mut self, ticket: Ticket, reply: Option<Reply>, ending: Option<Ending>) {
        self.host.call_ending(ticket, &mut self.shared.context());
        let actions = &mut self.shared.outbox.actions;
        let Some(call) = self.shared.calls.remove(ticket, reply.as_ref(), actions) else {
            return;
        };
        self.needs_advance = true;
        let cx = &mut self.shared.context();
        records::ended(&call, reply.as_ref(), ending.as_ref(), cx);
        self.server.call_ended(&call, ending.as_ref(), cx);
        self.stored_lists.call_ended(&call, ending.as_ref(), cx);
        self.pages.call_ended(ticket);
        self.names.call_ended(ticket);
        self.guards.confirmation.call_ended(&call, cx);
        self.detach.call_ended(&call, reply.as_ref(), cx);
        self.tasks
            .request_ended(&call, ending.as_ref(), &self.host, cx);
    }

    // What components ask of each other.

    fn apply_effects(&mut self) {
        while let Some(effect) = self.shared.outbox.effects.pop_front() {
            self.needs_advance = true;
            self.apply(effect);
        }
    }

    fn apply(&mut self, effect: Effect) {
        let Shared {
            now, calls, outbox, ..
        } = &mut self.shared;
        let actions = &mut outbox.actions;
        match effect {
            Effect::Submit(ticket, call) => calls.insert(ticket, *call, *now),
            Effect::Change(ticket, change) => self.change(ticket, change),
            Effect::Unpark(ticket) => calls.unpark(ticket, *now),
            Effect::HostAnswered(answer) => {
                let cx = &mut self.shared.context();
                self.guards.confirmation.host_answered(&answer, cx);
                self.tasks.host_answered(&answer, cx);
            }
            Effect::Ask(ticket, requests) => {
                self.host
                    .ask_within(ticket, requests, &mut self.shared.context())
            }
            Effect::AwaitTask(ticket, task) => calls.await_task(ticket, task, *now),
            Effect::ToolsListed => {
                let cx = &mut self.shared.context();
                self.guards.lock.tools_listed(self.server.catalog(), cx);
            }
            Effect::Finish(ticket, ending) => self.finish_call(ticket, ending),
            Effect::Answer(ticket, reply) => self.answer(ticket, reply),
            Effect::Discard(ticket) => self.remove_call(ticket, None, None),
            Effect::Interrupt(ticket, failure) => {
                self.interrupt(ticket, Ending::Failed(failure), None)
            }
            Effect::Suspend(ticket, reply) => {
                calls.hand_over(ticket, &Reply::Message(reply), Owner::AbsentHost, actions)
            }
            Effect::Attach(ticket, caller) => {
                if let Some(ending) = calls.attach(ticket, caller, *now) {
                    self.finish_call(ticket, ending);
                }
            }
            Effect::Refuse(caller, reply) => calls.refuse(&caller, &reply, actions),
            Effect::AbandonId(id) => calls.abandon_id(id),
            Effect::AnnounceChange(list) => {
                self.host.announce_change(list, &mut self.shared.context())
            }
            Effect::Connected => self
                .stored_lists
                .server_connected(&self.server, &mut self.shared.context()),
            Effect::RecallJobs => calls.recall_jobs(actions),
            Effect::DropLists => self.stored_lists.drop_lists(&mut self.shared.context()),
            Effect::Server(command) => self.server.run(command, &mut self.shared.context()),
        }
    }

    fn change(&mut self, ticket: Ticket, change: Change) {
        let call = self.shared.calls.active_mut(ticket);
        let misfit = call.and_then(|call| call.apply(change, self.shared.now));
        // The simulation and the tests fail here. A user's session goes on.
        debug_assert!(
            misfit.is_none(),
            "{misfit:?} does not fit the phase of {ticket:?}"
        );
    }
}
