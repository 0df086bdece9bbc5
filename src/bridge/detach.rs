//! Lets a tool's call outlast the host's time limit: `--detach-after`.
//!
//! A call that is still running after that time gets an interim result with a handle, and goes on.
//! The model then calls our own tool, `wait_for_result`, which brings the real result.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::calls::{Call, Need, NewCall, Owner, Payload, Phase, Reply};
use super::context::{Context, View};
use super::decision::Decision;
use super::terms::{Era, Lane, Ticket};
use super::tools::ToolList;
use super::translate::modern_host;
use crate::rpc::{Id, Level, LogEntry, Message, Method, Outcome, excerpt};

const TOOL: &str = "wait_for_result";
const HANDLE_KEY: &str = "mcp-ferry/handle";
/// How long a result is held.
const LIFETIME: Duration = Duration::from_secs(3600);
const MAX_RESULTS: usize = 1024;
const MAX_TAKEN_NAMES: usize = 64;

#[derive(Default)]
pub struct Detach {
    /// The handle of each detached call that is still running.
    running: BTreeMap<Ticket, String>,
    /// The results that have not been collected, oldest first.
    held: Vec<Held>,
    /// The server's tools whose names are like that of ours.
    taken_names: BTreeSet<String>,
}

struct Held {
    handle: String,
    /// The id of the host's request, and its tool.
    id: Id,
    tool: String,
    reply: Message,
    /// The request, if the reply is a modern server's `input_required`: the host's retry needs it.
    request: Option<Message>,
    expires: Instant,
}

impl Detach {
    /// Moves lists and the calls of our tool to other lanes, since detached calls may hold every slot.
    pub fn admit(&mut self, call: &mut NewCall, view: &View<'_>) {
        if view.config.detach_after.is_none() || call.lane != Lane::Calls {
            return;
        }
        if call.tool.as_ref() == Some(&self.tool_name()) && !self.continue_with_input(call) {
            call.lane = Lane::Waits;
        } else if call
            .message()
            .and_then(Message::method)
            .is_some_and(Method::is_list)
        {
            call.lane = Lane::Control;
        }
    }

    /// Holds a call of our tool until the result is there.
    pub fn check(&mut self, call: &Call) -> Decision {
        if call.lane() != Lane::Waits {
            return Decision::Pass;
        }
        // The host is away with a task's question, and will come back.
        let Some(id) = call.id() else {
            return Decision::Wait(Need::Result);
        };
        let handle = handle_in(call.message());
        if self.running_call(&handle).is_some() {
            return Decision::Wait(Need::Result);
        }
        Decision::Answer(self.collect_for(id, call.era(), &handle))
    }

    /// The call of our tool with which the host is waiting for this detached call.
    pub fn waiter_for(&self, ticket: Ticket, view: &View<'_>) -> Option<Ticket> {
        let handle = self.running.get(&ticket)?;
        let waits = view.calls.waiting_for(Need::Result);
        let mut awaited = waits.filter(|call| call.caller().is_some());
        awaited
            .find(|call| handle_in(call.message()) == *handle)
            .map(Call::ticket)
    }

    pub fn deadline(&self, call: &Call, view: &View<'_>) -> Option<Instant> {
        let after = view.config.detach_after?;
        // A host that has left could never come back for the result.
        let can_detach =
            call.is(Method::CallTool) && call.caller().is_some() && !view.host.has_left();
        can_detach.then(|| call.asked() + after)
    }

    /// Gives the host an interim result, if the call's deadline has come.
    pub fn overdue(&mut self, call: &Call, cx: &mut Context<'_>) -> Decision {
        match self.deadline(call, cx) {
            Some(due) if due <= cx.now => self.detach(call, cx),
            _ => Decision::Pass,
        }
    }

    fn detach(&mut self, call: &Call, cx: &mut Context<'_>) -> Decision {
        let Some(id) = call.id() else {
            return Decision::Pass;
        };
        if call.lane() == Lane::Waits {
            let handle = handle_in(call.message());
            let reply = match self
                .running_call(&handle)
                .and_then(|ticket| cx.calls.get(ticket))
            {
                Some(awaited) => tool_result(id, call.era(), self.interim_result(awaited, &handle)),
                None => self.collect_for(id, call.era(), &handle),
            };
            return Decision::Answer(reply);
        }
        let handle = cx.fresh_token();
        let reply = tool_result(id, call.era(), self.interim_result(call, &handle));
        self.running.insert(call.ticket(), handle);
        let tool = excerpt(call.tool().unwrap_or_default());
        let message = format!(
            "the call to {tool} {}, so the host got an interim result",
            state_of(call)
        );
        cx.log(LogEntry::new(Level::Info, "detached", message).id(Some(id)));
        Decision::HandOver(reply, Owner::Detached(id.clone()))
    }

    /// Adds our tool to the list's last page, when all the server's names are known.
    pub fn add_tool(&mut self, list: &mut ToolList<'_>) {
        for tool in list.tools() {
            if tool.name().contains(TOOL) && self.taken_names.len() < MAX_TAKEN_NAMES {
                self.taken_names.insert(tool.name().to_owned());
            }
        }
        if list.is_last_page() {
            list.add(definition(&self.tool_name()).into());
        }
    }

    fn keep_reply(&mut self, handle: String, call: &Call, reply: &Reply, cx: &mut Context<'_>) {
        let Some(id) = call.logged_id() else {
            return;
        };
        let reply = reply.to_message(id);
        let request = if reply.asks_for_input() {
            call.message().cloned()
        } else {
            None
        };
        self.held.push(Held {
            handle,
            id: id.clone(),
            tool: excerpt(call.tool().unwrap_or_default()),
            reply,
            request,
            expires: cx.now + LIFETIME,
        });
        self.make_room(cx);
    }

    /// Drops the oldest results that nobody waits for. The newest always stays, since it was within
    /// the budget for one reply.
    fn make_room(&mut self, cx: &mut Context<'_>) {
        let waits = cx.calls.all().filter(|call| call.lane() == Lane::Waits);
        let awaited: BTreeSet<String> = waits.map(|call| handle_in(call.message())).collect();
        while self.held.len() > MAX_RESULTS || self.held_bytes() > cx.config.limits.response_bytes {
            let mut older = self.held.iter().take(self.held.len() - 1);
            let Some(index) = older.position(|held| !awaited.contains(&held.handle)) else {
                return;
            };
            self.held
                .remove(index)
                .log_loss("newer results needed its room", cx);
        }
    }

    /// Keeps the reply of a detached call, which the host has not been given.
    pub fn call_ended(&mut self, call: &Call, reply: Option<&Reply>, cx: &mut Context<'_>) {
        if let (Some(handle), Some(reply)) = (self.running.remove(&call.ticket()), reply) {
            self.keep_reply(handle, call, reply, cx);
        }
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        Some(self.held.first()?.expires)
    }

    pub fn expire(&mut self, cx: &mut Context<'_>) {
        if self.held.is_empty() {
            return;
        }
        let is_over = cx.host.has_left() && !cx.calls.all().any(|call| call.lane() == Lane::Waits);
        let now = cx.now;
        for held in self
            .held
            .extract_if(.., |held| is_over || held.expires <= now)
        {
            held.log_loss(
                if is_over {
                    "the host has left"
                } else {
                    "it has expired"
                },
                cx,
            );
        }
    }

    pub fn held_bytes(&self) -> usize {
        let bytes =
            |held: &Held| held.reply.bytes() + held.request.as_ref().map_or(0, Message::bytes);
        self.held.iter().map(bytes).sum()
    }

    fn tool_name(&self) -> String {
        let mut name = TOOL.to_owned();
        while self.taken_names.contains(&name) {
            name.insert_str(0, "ferry_");
        }
        name
    }

    fn running_call(&self, handle: &str) -> Option<Ticket> {
        let mut running = self.running.iter();
        running
            .find(|(_, own)| *own == handle)
            .map(|(ticket, _)| *ticket)
    }

    fn collect_for(&mut self, id: &Id, era: Era, handle: &str) -> Message {
        self.collect(handle)
            .unwrap_or_else(|| tool_result(id, era, no_such_handle()))
    }

    /// Hands a result out. One that asks for input stays until the host brings that input.
    fn collect(&mut self, handle: &str) -> Option<Message> {
        let index = self.held.iter().position(|held| held.handle == handle)?;
        if self.held[index].request.is_some() {
            return Some(self.held[index].reply.clone());
        }
        Some(self.held.remove(index).reply)
    }

    /// A modern host brings the input that the server asked for in a retry of our tool. This turns
    /// that into a retry of the server's tool, which then meets every guard. Returns whether it did.
    fn continue_with_input(&mut self, call: &mut NewCall) -> bool {
        let Some(retry) = call.message() else {
            return false;
        };
        let has_input = ["inputResponses", "requestState"]
            .iter()
            .any(|key| retry.at(&["params", key]).is_some());
        let handle = handle_in(Some(retry));
        let is_awaited =
            |held: &mut Held| has_input && held.handle == handle && held.request.is_some();
        let Some(first) = self
            .held
            .extract_if(.., is_awaited)
            .next()
            .and_then(|held| held.request)
        else {
            return false;
        };
        let retry = retry.clone().edited(|json| {
            json.without(&["params", "arguments"])
                .with_some(&["params", "name"], first.at(&["params", "name"]))
                .with_some(&["params", "arguments"], first.at(&["params", "arguments"]))
        });
        call.tool = first.string_at(&["params", "name"]).map(String::from);
        call.payload = Payload::Message(retry);
        true
    }

    fn interim_result(&self, call: &Call, handle: &str) -> Value {
        let text = format!(
            "The call {}. Do not repeat it: that would run it a second time. To get its result, call the tool {} with {}.",
            state_of(call),
            self.tool_name(),
            json!({"handle": handle})
        );
        json!({"content": [{"type": "text", "text": text}], "_meta": {HANDLE_KEY: handle}})
    }
}

impl Held {
    fn log_loss(&self, why: &str, cx: &mut Context<'_>) {
        let message = format!(
            "the result of the call to {} was never collected, and {why}",
            self.tool
        );
        let entry = LogEntry::new(Level::Warn, "result-uncollected", message);
        cx.log(entry.id(Some(&self.id)).fields(json!({"tool": self.tool})));
    }
}

/// Completes the sentence "the call …".
fn state_of(call: &Call) -> &'static str {
    match call.phase() {
        Phase::Parked => "has not been sent yet: it waits for the user's confirmation",
        Phase::Queued => "has not been sent yet: it waits for earlier calls to end",
        Phase::AwaitingInput(_) => "waits for the user to answer the server's question",
        _ if call.outcome() == Outcome::Unknown => "is still running",
        _ => "has not started yet: it waits for the server",
    }
}

fn handle_in(request: Option<&Message>) -> String {
    let handle = request.and_then(|request| request.string_at(&["params", "arguments", "handle"]));
    handle.unwrap_or_default().trim().to_owned()
}

fn tool_result(id: &Id, era: Era, result: Value) -> Message {
    let reply = Message::result(id, result);
    match era {
        Era::Legacy => reply,
        Era::Modern => modern_host::modern_reply(None, reply),
    }
}

fn no_such_handle() -> Value {
    let text = "No call has this handle. Pass it exactly as it was given. A result can be collected only once, and only within an hour. If it is gone, the call may have run, so check its effect before repeating it.";
    json!({"content": [{"type": "text", "text": text}], "isError": true})
}

fn definition(name: &str) -> Value {
    let handle =
        json!({"type": "string", "description": "The handle that the interim result gave"});
    json!({
    "name": name,
    "description": "Waits for a tool call that has not ended in time, and returns its result. If it gives the handle back, call it again with that.",
    "inputSchema": {"type": "object", "properties": {"handle": handle}, "required": ["handle"]},
    "annotations": {"readOnlyHint": true, "openWorldHint": false},
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bridge::testing::*;

    /// Detaches a call, ends it with a result of this size, and returns its handle.
    fn hold(rig: &mut Rig, detach: &mut Detach, bytes: usize) -> String {
        let ticket = rig.tool_call("slow");
        rig.on(ticket, |call, _, cx| detach.detach(call, cx));
        let handle = detach.running[&ticket].clone();
        let reply = Reply::Message(Message::result(&id(1), json!({"text": "x".repeat(bytes)})));
        rig.on(ticket, |call, _, cx| {
            detach.call_ended(call, Some(&reply), cx)
        });
        handle
    }

    fn has_logged_a_loss(rig: &mut Rig) -> bool {
        matches!(rig.actions().last(), Some(Action::Log(entry)) if entry.event == "result-uncollected")
    }

    #[test]
    fn the_oldest_result_makes_room_for_a_new_one() {
        let (mut rig, mut detach) = (Rig::new(), Detach::default());
        let old = hold(&mut rig, &mut detach, 3000);
        let new = hold(&mut rig, &mut detach, 3000);
        assert!(has_logged_a_loss(&mut rig));
        assert!(detach.collect(&old).is_none());
        assert!(detach.collect(&new).is_some());
        assert_eq!(detach.held_bytes(), 0);
    }

    #[test]
    fn a_result_expires() {
        let (mut rig, mut detach) = (Rig::new(), Detach::default());
        let handle = hold(&mut rig, &mut detach, 1);
        assert_eq!(detach.next_deadline(), Some(rig.shared.now + LIFETIME));
        rig.wait(LIFETIME);
        detach.expire(&mut rig.shared.context());
        assert!(has_logged_a_loss(&mut rig));
        assert!(detach.collect(&handle).is_none());
    }
}
