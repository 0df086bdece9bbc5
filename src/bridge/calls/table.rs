//! Holds every call from its arrival to its end, with its slot and the reply that it owes.

use std::collections::{BTreeMap, VecDeque};
use std::time::Instant;

use super::attempt::Attempt;
use super::batches::BatchKey;
use super::call::Call;
use super::clocks::Clocks;
use super::new_call::{Binding, Caller, NewCall, Owner};
use super::phase::{Need, Phase};
use super::queue::Queue;
use super::replies::{Replies, Reply};
use crate::bridge::actions::Actions;
use crate::bridge::config::Limits;
use crate::bridge::events::Ending;
use crate::bridge::terms::{Lane, SessionKey, Ticket};
use crate::rpc::{Failure, Id, Message, Stage};

const REMEMBERED_IDS: usize = 256;
/// With more calls under way than this, a task keeps its slot, which holds further calls back.
const MAX_BESIDE_TASKS: usize = 1024;

pub struct Calls {
    limits: Limits,
    queue: Queue,
    /// The calls that hold a slot, or are parked.
    active: BTreeMap<Ticket, Box<Call>>,
    parked_bytes: usize,
    replies: Replies,
    /// The latest ids whose replies we have stopped waiting for. A legacy server may still send
    /// those, and the next call under the same id would take the reply for its own.
    abandoned_ids: VecDeque<Id>,
}

// What every component may ask.
impl Calls {
    pub fn get(&self, ticket: Ticket) -> Option<&Call> {
        match self.active.get(&ticket) {
            Some(call) => Some(call),
            None => self.queue.get(ticket),
        }
    }

    /// A call and its latest exchange, if it has had one.
    pub fn with_attempt(&self, ticket: Ticket) -> Option<(&Call, &Attempt)> {
        let call = self.get(ticket)?;
        Some((call, call.attempt()?))
    }

    /// The calls that have left the queue, oldest first.
    pub fn active(&self) -> impl Iterator<Item = &Call> {
        self.active.values().map(Box::as_ref)
    }

    pub fn active_tickets(&self) -> Vec<Ticket> {
        self.active.keys().copied().collect()
    }

    pub fn all(&self) -> impl Iterator<Item = &Call> {
        self.queue.calls().chain(self.active())
    }

    /// The host's oldest requests in the queue. An early answer can end their wait, and looking
    /// at a few keeps a long queue cheap.
    pub fn first_in_queue(&self) -> impl Iterator<Item = &Call> {
        let awaited = self.queue.calls().filter(|call| call.caller().is_some());
        awaited.take(8)
    }

    pub fn queue(&self) -> &Queue {
        &self.queue
    }

    pub fn waiting_for(&self, need: Need) -> impl Iterator<Item = &Call> {
        self.active().filter(move |call| call.waits_for(need))
    }

    /// The call that has this id of the host's, if the id is in use.
    pub fn ticket_of(&self, id: &Id) -> Option<Ticket> {
        self.replies.ticket_of(id)
    }

    /// The call that a reply is for, which has come on the listening stream of `source`.
    pub fn awaiting_reply(&self, source: &Call, reply: &Message) -> Option<&Call> {
        let session = source.attempt()?.session.key;
        let id = reply.id()?;
        let candidates = || {
            let in_flight = self.active().filter(|call| call.is_in_flight());
            in_flight.filter(move |call| call.was_sent_on(session))
        };
        let is_echo = |call: &&Call| call.wire_id().is_some_and(|sent| sent.is_echoed_by(id));
        let exact = candidates().find(|call| call.wire_id() == Some(id));
        exact.or_else(|| candidates().find(is_echo))
    }

    pub fn is_abandoned(&self, id: &Id) -> bool {
        self.abandoned_ids.contains(id)
    }

    /// Whether a lane that drops nothing should be given no more.
    pub fn is_full(&self, lane: Lane) -> bool {
        self.queue.is_full(lane, self.limits.request_bytes)
    }

    /// The bytes that count against `--queue-bytes`.
    pub fn queued_bytes(&self) -> usize {
        self.queue.budgeted_bytes() + self.parked_bytes + self.replies.batches().error_bytes()
    }

    /// The bytes of all the messages in the table.
    pub fn held_bytes(&self) -> usize {
        let active: usize = self.active().map(Call::bytes).sum();
        self.queue.bytes() + self.replies.batches().bytes() + active
    }

    /// Fails for a call that has just arrived, if it has to wait and the queue has no room.
    pub fn check_queue_budget(&self, ticket: Ticket) -> Result<(), Failure> {
        if !self.queue.is_budgeted(ticket) {
            return Ok(());
        }
        self.check_room_for(0)
    }

    /// Fails if the calls that wait would be over their budget with so many more bytes.
    pub fn check_room_for(&self, bytes: usize) -> Result<(), Failure> {
        let budget = self.limits.queue_bytes;
        if self.queued_bytes() + bytes <= budget {
            return Ok(());
        }
        let cause = format!("the queue is at its budget of {budget} bytes");
        let next = "wait for earlier calls to finish, or raise --queue-bytes or --workers";
        Err(Failure::new(Stage::QueueFull, cause, next).measured(budget))
    }

    /// When the oldest queued call will have waited too long.
    pub fn queue_deadline(&self) -> Option<Instant> {
        Some(self.queue.oldest_budgeted()?.arrived() + self.limits.queue_timeout)
    }

    /// A queued call that has waited too long, and its error.
    pub fn overdue_in_queue(&self, now: Instant) -> Option<(Ticket, Failure)> {
        if now < self.queue_deadline()? {
            return None;
        }
        let budget = self.limits.queue_timeout;
        let cause = format!("no slot came free within {budget:?}");
        let next =
            "try again when earlier calls have finished, or raise --workers or --queue-timeout-ms";
        let failure = Failure::new(Stage::QueueTimeout, cause, next).measured(budget.as_millis());
        Some((self.queue.oldest_budgeted()?.ticket(), failure))
    }
}

// What only `Bridge` can do, since it alone holds the table mutably.
impl Calls {
    pub fn new(limits: &Limits) -> Self {
        Self {
            limits: limits.clone(),
            queue: Queue::new(limits.workers),
            active: BTreeMap::new(),
            parked_bytes: 0,
            replies: Replies::new(limits.response_bytes),
            abandoned_ids: VecDeque::new(),
        }
    }

    pub fn insert(&mut self, ticket: Ticket, call: NewCall, now: Instant) {
        if let Owner::Host(caller) = &call.owner {
            self.replies.owe(caller, ticket);
        }
        self.queue.push(Box::new(Call::new(ticket, call, now)));
    }

    /// Gives a free slot to a queued call, and returns that call.
    pub fn start_next(&mut self, now: Instant) -> Option<Ticket> {
        let mut call = self.queue.take_next()?;
        let ticket = call.ticket();
        call.take_slot(now, &self.limits);
        self.active.insert(ticket, call);
        Some(ticket)
    }

    /// Frees the slot of a call that has yet to be sent. Its clocks stop, and its bytes count as queued.
    pub fn park(&mut self, ticket: Ticket) {
        if let Some(call) = self.active.get_mut(&ticket)
            && matches!(call.phase, Phase::Unsent(_))
        {
            call.phase = Phase::Parked;
            call.is_parked = true;
            call.clocks = Clocks::default();
            self.parked_bytes += call.bytes();
            self.queue.free_slot(call.lane());
        }
    }

    /// Queues a parked call again. It is older than the calls that came meanwhile, so it goes first.
    pub fn unpark(&mut self, ticket: Ticket, now: Instant) {
        let is_parked = self
            .get(ticket)
            .is_some_and(|call| matches!(call.phase, Phase::Parked));
        if is_parked && let Some(mut call) = self.active.remove(&ticket) {
            self.parked_bytes -= call.bytes();
            call.phase = Phase::Queued;
            call.is_parked = false;
            call.arrived = now;
            self.queue.push(call);
        }
    }

    /// The call's exchange has started a task. Its slot is freed if the queue has room for its bytes.
    pub fn await_task(&mut self, ticket: Ticket, task: String, now: Instant) {
        let bytes = self.get(ticket).map_or(0, Call::bytes);
        let has_room = self.active.len() <= MAX_BESIDE_TASKS && self.check_room_for(bytes).is_ok();
        if let Some(call) = self.active.get_mut(&ticket)
            && let Phase::Returned(attempt) = &call.phase
        {
            call.phase = Phase::Task(attempt.clone(), task);
            call.retries = Default::default();
            call.clocks.restart_idle(now);
            if has_room {
                call.is_parked = true;
                self.parked_bytes += bytes;
                self.queue.free_slot(call.lane());
            }
        }
    }

    /// A call that has left the queue, for one of the changes in `transitions.rs`.
    pub fn active_mut(&mut self, ticket: Ticket) -> Option<&mut Call> {
        self.active.get_mut(&ticket).map(Box::as_mut)
    }

    /// Takes back every job that no worker has yet. Their calls are checked again.
    pub fn recall_jobs(&mut self, actions: &mut Actions) {
        for call in self.active.values_mut() {
            call.recall(actions);
        }
    }

    /// Takes a call out of the table, and frees all that it held. If the host is waiting for it, the
    /// host gets `reply`, or else nothing.
    pub fn remove(
        &mut self,
        ticket: Ticket,
        reply: Option<&Reply>,
        actions: &mut Actions,
    ) -> Option<Box<Call>> {
        let mut call = match self.active.remove(&ticket) {
            Some(call) => call,
            None => self.queue.remove(ticket)?,
        };
        call.stop_exchange(actions);
        self.queue.lift_barrier(ticket);
        if call.is_parked {
            self.parked_bytes -= call.bytes();
        }
        let has_slot = !call.is_parked && !matches!(call.phase(), Phase::Queued);
        let mut slot = has_slot.then_some(call.lane());
        match (call.caller(), reply) {
            (Some(caller), Some(reply)) if caller.batch.is_none() => {
                // The slot goes with the line, so a host that stops reading stops new calls too.
                self.replies.send(caller, reply, slot.take(), actions);
            }
            (Some(caller), Some(reply)) => self.replies.send(caller, reply, None, actions),
            (Some(caller), None) => self.replies.cancel(caller, actions),
            (None, _) => {}
        }
        if let Some(lane) = slot {
            self.queue.free_slot(lane);
        }
        Some(call)
    }

    /// Replies to the host now. The call goes on, for another owner.
    pub fn hand_over(
        &mut self,
        ticket: Ticket,
        reply: &Reply,
        owner: Owner,
        actions: &mut Actions,
    ) {
        let Some(call) = self.active.get_mut(&ticket).or(self.queue.get_mut(ticket)) else {
            return;
        };
        let Some(caller) = call.caller().cloned() else {
            return;
        };
        if let Owner::Server(_) = owner {
            call.spec.binding = Binding::Session(SessionKey::Default);
        }
        call.spec.owner = owner;
        self.replies.send(&caller, reply, None, actions);
        self.queue.lift_barrier(ticket);
        // The host may use the id again, while the server still knows this call by it.
        self.abandon_id(caller.id);
    }

    /// Keeps the ending of a call that was suspended, until the host comes back for it.
    pub fn keep_ending(&mut self, ticket: Ticket, ending: Ending, actions: &mut Actions) {
        if let Some(call) = self.active.get_mut(&ticket) {
            call.stop_exchange(actions);
            call.keep_ending(ending);
        }
    }

    /// Lets `caller` wait for a call that was suspended. Returns its ending, if that has come.
    pub fn attach(&mut self, ticket: Ticket, caller: Caller, now: Instant) -> Option<Ending> {
        let call = self.active.get_mut(&ticket)?;
        if call.spec.owner != Owner::AbsentHost {
            return None;
        }
        self.replies.owe(&caller, ticket);
        call.spec.owner = Owner::Host(caller);
        call.asked = now;
        match call.phase() {
            Phase::Finished(_, ending) => Some(Ending::clone(ending)),
            _ => None,
        }
    }

    /// Replies to a request for which no call is made.
    pub fn refuse(&mut self, caller: &Caller, reply: &Reply, actions: &mut Actions) {
        self.replies.write(caller, reply, None, actions);
    }

    pub fn open_batch(&mut self) -> BatchKey {
        self.replies.open_batch()
    }

    /// Every member of the batch has been read.
    pub fn close_batch(&mut self, key: BatchKey, actions: &mut Actions) {
        self.replies.leave_batch(key, actions);
    }

    /// A reply that held a slot has been written.
    pub fn free_slot(&mut self, lane: Lane) {
        self.queue.free_slot(lane);
    }

    pub fn abandon_id(&mut self, id: Id) {
        if self.is_abandoned(&id) {
            return;
        }
        if self.abandoned_ids.len() >= REMEMBERED_IDS {
            self.abandoned_ids.pop_front();
        }
        self.abandoned_ids.push_back(id);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bridge::testing::*;

    #[test]
    fn a_slot_is_held_until_its_reply_is_written() {
        let mut rig = Rig::with(|config| config.limits.workers = 1);
        let first = rig.tool_call("a");
        let second = rig.tool_call("b");
        let now = rig.shared.now;
        let calls = &mut rig.shared.calls;
        let reply = Reply::Message(Message::result(&id(1), json!({})));
        calls.remove(first, Some(&reply), &mut Actions::new());
        assert_eq!(calls.start_next(now), None);
        calls.free_slot(Lane::Calls);
        assert_eq!(calls.start_next(now), Some(second));
    }

    #[test]
    fn removing_a_call_kills_its_worker() {
        let mut rig = Rig::new();
        let call = rig.tool_call("a");
        rig.send(call);
        assert_eq!(rig.remove(call, None).outcome(), Outcome::Unknown);
        assert!(matches!(rig.actions()[..], [Action::Kill(killed)] if killed == call));
    }

    #[test]
    fn only_a_call_that_waits_counts_against_the_budgets() {
        let mut rig = Rig::with(|config| {
            config.limits.workers = 1;
            config.limits.queue_bytes = 1;
        });
        let running = rig.tool_call("a");
        let waiting = rig.tool_call("b");
        let calls = &rig.shared.calls;
        assert!(calls.check_queue_budget(running).is_ok());
        assert_eq!(
            calls.check_queue_budget(waiting).unwrap_err().stage,
            Stage::QueueFull
        );
        let now = rig.shared.now;
        assert!(calls.overdue_in_queue(now + 29 * SECOND).is_none());
        assert_eq!(
            calls.overdue_in_queue(now + 30 * SECOND).unwrap().0,
            waiting
        );
    }

    #[test]
    fn a_suspended_call_keeps_its_ending_for_the_request_that_comes_back() {
        let mut rig = Rig::new();
        let call = rig.tool_call("a");
        let calls = &mut rig.shared.calls;
        let actions = &mut Actions::new();
        let interim = Reply::Message(Message::result(&id(1), json!({})));
        calls.hand_over(call, &interim, Owner::AbsentHost, actions);
        assert_eq!(calls.ticket_of(&id(1)), None);
        calls.keep_ending(call, result(json!({})), actions);
        assert!(calls.attach(call, caller(2), rig.shared.now).is_some());
        assert_eq!(calls.ticket_of(&id(2)), Some(call));
    }
}
