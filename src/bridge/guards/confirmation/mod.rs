//! Holds a call until somebody confirms it: `--confirm-tool` and `--confirm-writes`.
//!
//! | who is asked | how | meanwhile the call |
//! | --- | --- | --- |
//! | `--confirm-command` | a helper runs it | is parked |
//! | a legacy host | an `elicitation/create` request | is parked |
//! | a modern host | an `input_required` result (`retries.rs`) | has ended, and comes again as a retry |
//!
//! A yes belongs to one ticket. So it covers every resend of that call, and no other call.

mod question;
mod refusal;
mod retries;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use self::refusal::{NotConfirmed, refuse};
use self::retries::{ExpectedRetries, Retry};
use super::guard::{Guard, ToolCall};
use crate::bridge::actions::Action;
use crate::bridge::calls::{Call, Change, Need};
use crate::bridge::config::Policy;
use crate::bridge::context::{Context, View};
use crate::bridge::decision::Decision;
use crate::bridge::effects::Effect;
use crate::bridge::records;
use crate::bridge::terms::{Era, Ticket};
use crate::bridge::tools::is_marked_read_only;
use crate::rpc::{Id, Message, Method};

/// How many runs of `--confirm-command` may be under way at once.
const MAX_COMMANDS: usize = 16;
const MAX_PARKED: usize = 1024;
const HOST_HAS_LEFT: &str = "the host has closed its input";

#[derive(Default)]
pub struct Confirmation {
    allowed: BTreeSet<Ticket>,
    parked: BTreeMap<Ticket, Parked>,
    retries: ExpectedRetries,
}

struct Parked {
    asking: Asking,
    until: Instant,
}

#[derive(PartialEq)]
enum Asking {
    /// The host has a request of ours, under this id.
    Host(Id),
    Command,
    /// Other calls' commands have to end first.
    CommandLater,
}

impl Guard for Confirmation {
    fn needs_definition(&self, tool: &str, policy: &Policy) -> bool {
        policy.confirm_writes && !policy.confirms_name(tool)
    }

    fn check(&mut self, tool_call: &ToolCall<'_>, cx: &mut Context<'_>) -> Decision {
        let &ToolCall {
            call,
            request,
            tool,
            definition,
        } = tool_call;
        let policy = &cx.config.policy;
        if !policy.confirms_some() || self.allowed.contains(&call.ticket()) {
            return Decision::Pass;
        }
        match self.retries.take(request, cx.now) {
            Retry::Unrelated => {}
            Retry::Yes(request) => {
                self.allow(call, cx);
                cx.change(call, Change::Rewrite(request));
                return Decision::Wait(Need::Rewrite);
            }
            Retry::NextRound => {
                self.allowed.insert(call.ticket());
                return Decision::Pass;
            }
            Retry::No(why) => return Decision::fail(refuse(call, &why, cx)),
        }
        let may_write = !definition.is_ok_and(is_marked_read_only);
        let needs_confirmation = policy.confirms_name(tool) || (policy.confirm_writes && may_write);
        if !needs_confirmation {
            return Decision::Pass;
        }
        self.ask(call, request, cx)
            .unwrap_or_else(|why| Decision::fail(refuse(call, &why, cx)))
    }
}

impl Confirmation {
    /// The host has answered a request of our own.
    pub fn host_answered(&mut self, answer: &Message, cx: &mut Context<'_>) {
        let Some(id) = answer.id() else { return };
        let asking = Asking::Host(id.clone());
        if let Some(ticket) = self.parked_where(|parked| parked.asking == asking).pop() {
            self.decide(ticket, question::read_answer(answer.at(&["result"])), cx);
        }
    }

    /// `--confirm-command` has allowed the call, or else has said why not.
    pub fn command_ended(
        &mut self,
        ticket: Ticket,
        verdict: Result<(), String>,
        cx: &mut Context<'_>,
    ) {
        self.decide(ticket, verdict.map_err(NotConfirmed::ByCommand), cx);
    }

    /// A modern server may ask for input in turn. The host's retry is then still the same call.
    pub fn reply_arrived(&mut self, call: &Call, reply: &Message, view: &View<'_>) {
        if self.allowed.contains(&call.ticket())
            && reply.asks_for_input()
            && let Some(request) = call.message()
        {
            self.retries
                .expect_next_round(request, reply, answer_deadline(view));
        }
    }

    pub fn call_ended(&mut self, call: &Call, cx: &mut Context<'_>) {
        self.allowed.remove(&call.ticket());
        if self.parked.contains_key(&call.ticket()) {
            self.withdraw(call.ticket(), cx);
            records::confirmation(call, "cancelled", cx);
        }
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.parked.values().map(|parked| parked.until).min()
    }

    /// Refuses the calls that can get no answer any more, and starts the commands whose turn it is.
    pub fn expire(&mut self, cx: &mut Context<'_>) {
        let now = cx.now;
        for ticket in self.parked_where(|parked| parked.until <= now) {
            self.withdraw(ticket, cx);
            fail(ticket, &NotConfirmed::TimedOut, cx);
        }
        if cx.host.has_left() {
            for ticket in self.parked_where(|parked| matches!(parked.asking, Asking::Host(_))) {
                self.decide(ticket, Err(NotConfirmed::CannotAsk(HOST_HAS_LEFT)), cx);
            }
        }
        self.start_commands(cx);
    }

    fn parked_where(&self, is_meant: impl Fn(&Parked) -> bool) -> Vec<Ticket> {
        let meant = self.parked.iter().filter(|(_, parked)| is_meant(parked));
        meant.map(|(ticket, _)| *ticket).collect()
    }

    fn ask(
        &mut self,
        call: &Call,
        request: &Message,
        cx: &mut Context<'_>,
    ) -> Result<Decision, NotConfirmed> {
        if question::is_ambiguous(request) {
            return Err(NotConfirmed::Ambiguous);
        }
        if cx.config.policy.confirm_command.is_some() {
            return self.park(call, Asking::CommandLater, cx);
        }
        if cx.host.has_left() {
            return Err(NotConfirmed::CannotAsk(HOST_HAS_LEFT));
        }
        if !cx.host.can_elicit() {
            return Err(NotConfirmed::CannotAsk("this host cannot show a question"));
        }
        let form = question::form(call, cx.config)?;
        if cx.host.era() == Era::Legacy {
            let id = cx.fresh_id();
            let decision = self.park(call, Asking::Host(id.clone()), cx)?;
            if matches!(decision, Decision::Park) {
                cx.publish(&Message::request(id, Method::Elicit, form));
            }
            return Ok(decision);
        }
        let id = call.id().ok_or(NotConfirmed::CannotAsk(
            "the host no longer waits for this call",
        ))?;
        let result = self
            .retries
            .ask(request, form, cx.fresh_token(), answer_deadline(cx))?;
        records::confirmation(call, "asked", cx);
        Ok(Decision::Answer(Message::result(id, result)))
    }

    fn park(
        &mut self,
        call: &Call,
        asking: Asking,
        cx: &mut Context<'_>,
    ) -> Result<Decision, NotConfirmed> {
        if self.parked.len() >= MAX_PARKED {
            return Err(NotConfirmed::CannotAsk(
                "too many calls are waiting for one",
            ));
        }
        if let Err(failure) = cx.calls.check_room_for(call.bytes()) {
            return Ok(Decision::fail(failure));
        }
        let until = answer_deadline(cx);
        self.parked.insert(call.ticket(), Parked { asking, until });
        Ok(Decision::Park)
    }

    fn start_commands(&mut self, cx: &mut Context<'_>) {
        let running = self
            .parked
            .values()
            .filter(|parked| parked.asking == Asking::Command)
            .count();
        let waiting = self
            .parked
            .iter_mut()
            .filter(|(_, parked)| parked.asking == Asking::CommandLater);
        // `--workers` has been fitted to the limit on open files, of which each command needs some.
        let allowed = MAX_COMMANDS.min(cx.config.limits.workers);
        for (ticket, parked) in waiting.take(allowed.saturating_sub(running)) {
            if let Some(call) = cx.calls.get(*ticket) {
                parked.asking = Asking::Command;
                cx.act(Action::Confirm(
                    *ticket,
                    question::for_command(call, cx.config),
                ));
            }
        }
    }

    fn decide(&mut self, ticket: Ticket, answer: Result<(), NotConfirmed>, cx: &mut Context<'_>) {
        let (Some(_), Some(call)) = (self.parked.remove(&ticket), cx.calls.get(ticket)) else {
            return;
        };
        match answer {
            Ok(()) => {
                self.allow(call, cx);
                cx.request(Effect::Unpark(ticket));
            }
            Err(why) => fail(ticket, &why, cx),
        }
    }

    fn allow(&mut self, call: &Call, cx: &mut Context<'_>) {
        self.allowed.insert(call.ticket());
        records::confirmation(call, "allowed", cx);
    }

    /// Takes the question back, so that no dialog stays open for a call that is over.
    fn withdraw(&mut self, ticket: Ticket, cx: &mut Context<'_>) {
        match self.parked.remove(&ticket).map(|parked| parked.asking) {
            Some(Asking::Host(id)) => cx.withdraw_request(&id),
            Some(Asking::Command) => cx.act(Action::CancelConfirm(ticket)),
            Some(Asking::CommandLater) | None => {}
        }
    }
}

fn fail(ticket: Ticket, why: &NotConfirmed, cx: &mut Context<'_>) {
    if let Some(call) = cx.calls.get(ticket) {
        let failure = refuse(call, why, cx);
        cx.fail(call, failure);
    }
}

fn answer_deadline(view: &View<'_>) -> Instant {
    view.now + view.config.limits.time_without_progress()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bridge::testing::*;

    #[test]
    fn only_so_many_commands_run_at_once_and_a_yes_holds_for_its_call_alone() {
        let mut rig = Rig::with(|config| {
            config.policy.confirm = vec!["DROP*".into()];
            config.policy.confirm_command = Some("ask".into());
            config.limits.queue_bytes = usize::MAX / 2;
            config.limits.workers = 2 * MAX_COMMANDS;
        });
        let mut guards = crate::bridge::guards::Guards::default();
        let mut tickets = Vec::new();
        for _ in 0..=MAX_COMMANDS {
            let ticket = rig.tool_call("drop_table");
            assert!(matches!(
                rig.on(ticket, |call, server, cx| guards.check(
                    call,
                    server.catalog(),
                    cx
                )),
                Decision::Park
            ));
            rig.shared.calls.park(ticket);
            tickets.push(ticket);
        }
        let mut confirmation = guards.confirmation;
        confirmation.expire(&mut rig.shared.context());
        assert_eq!(rig.actions().len(), MAX_COMMANDS);

        confirmation.command_ended(tickets[0], Ok(()), &mut rig.shared.context());
        confirmation.expire(&mut rig.shared.context());
        assert!(
            matches!(rig.actions()[..], [Action::Confirm(ticket, _)] if ticket == tickets[MAX_COMMANDS])
        );
        assert_eq!(Vec::from_iter(confirmation.allowed), [tickets[0]]);
    }
}
