//! Withholds each tool that is new or has changed since it was approved: `--lock-tools`.
//!
//! The first complete list is taken as approved, unless the server has approvals or there is a lock
//! file. After that only `mcp-ferry review` approves anything. A tool that
//! differs is taken out of every list that the host gets, stored ones included. A call goes out
//! only if the server's current list has the approved definition, so it may wait for a listing.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::guard::{Guard, ToolCall, with_single};
use crate::approvals::{
    Approvals, Definition, Digest, Scope, ToolDigests, Tools, Unusable, Update, Variant,
};
use crate::bridge::actions::Action;
use crate::bridge::calls::NewCall;
use crate::bridge::config::Policy;
use crate::bridge::context::{Context, View};
use crate::bridge::decision::Decision;
use crate::bridge::effects::Effect;
use crate::bridge::server::Catalog;
use crate::bridge::tools::Tool;
use crate::rpc::{Failure, Json, Level, List, LogEntry, Message, Method, Stage, excerpt};
use crate::store::selector::Purpose;

/// While something is withheld, the supervisor is woken this often to look for an approval.
const LOOK_EVERY: Duration = Duration::from_secs(1);
/// The most entries of [`Lock::digests`], so that a list that keeps changing cannot fill the memory.
const MAX_DIGESTS: usize = 100_000;

#[derive(Default)]
pub struct Lock {
    approvals: Approvals,
    /// The digest of each definition that we have read, by that of its text as it was sent.
    digests: BTreeMap<Digest, Digest>,
    /// What the latest whole list had that is not approved.
    withheld: Vec<(String, Digest)>,
    has_warned: bool,
    /// While this is set, no tool is listed or called.
    unusable: Option<Unusable>,
    /// When to wake the supervisor next. `None` while nothing is withheld.
    look_at: Option<Instant>,
}

impl Guard for Lock {
    fn admit(&self, call: &NewCall, view: &View<'_>) -> Result<(), Failure> {
        let lists_tools = call
            .message()
            .is_some_and(|message| message.is(Method::ListTools));
        match &self.unusable {
            Some(unusable) if lists_tools || call.tool.is_some() => Err(blocked(unusable, view)),
            _ => Ok(()),
        }
    }

    fn needs_definition(&self, tool: &str, policy: &Policy) -> bool {
        policy.lock && self.unusable.is_none() && !self.approvals.is_new(tool)
    }

    fn check(&mut self, call: &ToolCall<'_>, cx: &mut Context<'_>) -> Decision {
        if !cx.config.policy.lock {
            return Decision::Pass;
        }
        if let Some(unusable) = &self.unusable {
            return Decision::fail(blocked(unusable, cx));
        }
        let is_approved = call
            .definition
            .is_ok_and(|tool| self.allows(call.tool, tool));
        let why = match call.definition {
            _ if self.approvals.is_new(call.tool) => match &self.approvals.why_empty {
                Some(why) => format!("is not approved, since {why}"),
                None => "is not among the approved tools".into(),
            },
            Err(why) => why.to_string(),
            Ok(_) if self.approvals.tools.is_none() => {
                "cannot be approved, since the server's list never ends".into()
            }
            Ok(_) if is_approved => return Decision::Pass,
            Ok(_) => "has changed since it was approved".into(),
        };
        // The review that the error asks for has to work, even if the state folder was deleted.
        if let (Ok(tool), false) = (call.definition, is_approved) {
            note_withheld(Scope::Tool(call.tool.into()), [tool], cx);
        }
        cx.act(Action::RecordLaunch(Purpose::Review));
        self.look_for_approval(cx);
        let cause = format!("the tool \"{}\" {why}", excerpt(call.tool));
        Decision::fail(Failure::new(Stage::Policy, cause, ask_for_review(cx)))
    }

    fn show(&mut self, tool: &mut Tool<'_>, cx: &mut Context<'_>) -> bool {
        if !cx.config.policy.lock || self.allows(tool.name(), tool.as_sent()) {
            return true;
        }
        self.look_for_approval(cx);
        false
    }
}

impl Lock {
    /// Whether nothing is approved until a list has come whole, even if its first page has the tool.
    pub fn awaits_first_list(&self, policy: &Policy) -> bool {
        policy.lock && self.approvals.tools.is_none()
    }

    /// The server has sent the last page of a list.
    pub fn tools_listed(&mut self, catalog: &Catalog, cx: &mut Context<'_>) {
        if !cx.config.policy.lock || self.unusable.is_some() {
            return;
        }
        if self.approvals.tools.is_none() {
            return self.approve_first_list(catalog, cx);
        }
        self.withheld.clear();
        let mut tools = Vec::new();
        for (name, tool) in catalog.definitions() {
            if let Some(digest) = self.digest_of(tool)
                && self.approvals.withholds(name, digest)
                && cx.config.policy.check_name(name).is_ok()
            {
                self.withheld.push((name.into(), digest));
                tools.push(tool);
            }
        }
        note_withheld(Scope::AllTools, tools, cx);
        if !self.withheld.is_empty() {
            self.warn_of_withheld(cx);
        }
    }

    /// The supervisor has read the files.
    pub fn approvals_read(&mut self, read: Result<Approvals, Unusable>, cx: &mut Context<'_>) {
        match read {
            Ok(approvals) => self.take_up(approvals, cx),
            Err(unusable) if self.unusable.as_ref() == Some(&unusable) => {}
            Err(unusable) => {
                let failure = blocked(&unusable, cx);
                cx.log(LogEntry::failure(
                    Level::Error,
                    "approvals-unusable",
                    &failure,
                ));
                self.unusable = Some(unusable);
                self.look_for_approval(cx);
            }
        }
    }

    pub fn withhold_instructions(&mut self, reply: Message, cx: &mut Context<'_>) -> Message {
        if !cx.config.policy.lock {
            return reply;
        }
        let reply = with_single("instructions", reply);
        let Some(result) = reply.at(&["result"]) else {
            return reply;
        };
        let text = Definition::of_instructions(result.get("instructions"));
        if self.unusable.is_none() && self.approvals.instructions.is_none() {
            self.approvals.instructions = Some(vec![text.digest()]);
            cx.act(Action::RecordApprovals(Update::FirstInstructions(text)));
            return reply;
        }
        let mut approved = self.approvals.instructions.iter().flatten();
        let is_approved = self.unusable.is_none() && approved.any(|one| *one == text.digest());
        let is_withheld = !is_approved && !text.is_empty();
        let host = cx.host.kind();
        let variant = is_withheld.then(|| Variant {
            tool: None,
            host: host.clone(),
            definition: text,
        });
        cx.act(Action::RecordApprovals(Update::Withheld {
            host,
            scope: Scope::Instructions,
            variants: Vec::from_iter(variant),
        }));
        if !is_withheld {
            return reply;
        }
        let command = &cx.config.policy.review_command;
        let message = format!(
            "the server's instructions are not the approved ones, and are withheld until `{command}`"
        );
        cx.act(Action::RecordLaunch(Purpose::Review));
        cx.log(LogEntry::new(Level::Warn, "instructions-withheld", message));
        reply.edited(|json| json.without(&["result", "instructions"]))
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.look_at
    }

    pub fn expire(&mut self, view: &View<'_>) {
        if view.host.has_left() {
            self.look_at = None;
        } else if self.look_at.is_some_and(|due| due <= view.now) {
            self.look_at = Some(view.now + LOOK_EVERY);
        }
    }

    fn allows(&mut self, name: &str, tool: Json<'_>) -> bool {
        if self.unusable.is_some() {
            return false;
        }
        // The first list is taken as it is, so no digest is needed yet.
        if self.approvals.tools.is_none() {
            return Definition::name_of(tool).is_some();
        }
        self.digest_of(tool)
            .is_some_and(|digest| !self.approvals.withholds(name, digest))
    }

    /// Reads each definition only once, since that takes far longer than to hash its text.
    fn digest_of(&mut self, tool: Json<'_>) -> Option<Digest> {
        let as_sent = Digest::of(tool.text());
        if let Some(digest) = self.digests.get(&as_sent) {
            return Some(*digest);
        }
        let digest = Definition::of_tool(tool)?.1.digest();
        if self.digests.len() >= MAX_DIGESTS {
            self.digests.clear();
        }
        self.digests.insert(as_sent, digest);
        Some(digest)
    }

    fn approve_first_list(&mut self, catalog: &Catalog, cx: &mut Context<'_>) {
        let mut tools = Tools::new();
        let mut approved = Vec::new();
        for (_, tool) in catalog.definitions() {
            if let Some((name, definition)) = Definition::of_tool(tool) {
                let digest = definition.digest();
                self.digests.insert(Digest::of(tool.text()), digest);
                approved.push((name.clone(), digest));
                tools.insert(name, definition);
            }
        }
        self.approvals.tools = Some(ToolDigests::new(approved));
        let count = tools.len();
        let message = format!("--lock-tools takes the server's {count} tools as approved");
        cx.log(LogEntry::new(Level::Info, "tools-locked", message));
        cx.act(Action::RecordApprovals(Update::FirstTools(tools)));
    }

    /// Warns once, until all are approved.
    fn warn_of_withheld(&mut self, cx: &mut Context<'_>) {
        if !self.has_warned {
            let names = Vec::from_iter(self.withheld.iter().map(|(name, _)| name.as_str()));
            let names = excerpt(&names.join(", "));
            let command = &cx.config.policy.review_command;
            let why = self.approvals.why_empty.as_ref();
            let why = why.map_or("are new or changed".into(), |why| {
                format!("are not approved, since {why}")
            });
            let message = format!("these tools {why}, and are withheld until `{command}`: {names}");
            cx.log(LogEntry::new(Level::Warn, "tools-withheld", message));
        }
        self.has_warned = true;
        self.look_for_approval(cx);
    }

    /// The files have changed: a review has approved something, or another bridge has written first.
    fn take_up(&mut self, approvals: Approvals, cx: &mut Context<'_>) {
        let was_unusable = self.unusable.take().is_some();
        if was_unusable || approvals.tools != self.approvals.tools {
            if was_unusable || self.approvals.tools.is_some() {
                cx.request(Effect::AnnounceChange(List::Tools));
            }
            // An approval may come in parts, so we look on while other tools wait.
            self.withheld
                .retain(|(name, digest)| approvals.withholds(name, *digest));
            if self.withheld.is_empty() {
                self.look_at = None;
                self.has_warned = false;
            }
        }
        self.approvals = approvals;
    }

    fn look_for_approval(&mut self, cx: &mut Context<'_>) {
        if self.look_at.is_none() {
            cx.act(Action::RecordLaunch(Purpose::Review));
            self.look_at = Some(cx.now + LOOK_EVERY);
        }
    }
}

/// Has these tools kept for `review`, to which the server may list others.
fn note_withheld<'a>(
    scope: Scope,
    tools: impl IntoIterator<Item = Json<'a>>,
    cx: &mut Context<'_>,
) {
    let host = cx.host.kind();
    let mut variants = Vec::new();
    for (name, definition) in tools.into_iter().filter_map(Definition::of_tool) {
        variants.push(Variant {
            tool: Some(name),
            host: host.clone(),
            definition,
        });
    }
    cx.act(Action::RecordApprovals(Update::Withheld {
        host,
        scope,
        variants,
    }));
}

fn ask_for_review(view: &View<'_>) -> String {
    let command = &view.config.policy.review_command;
    format!("ask the user to run `{command}` in a terminal, and to read what has changed")
}

fn blocked(unusable: &Unusable, view: &View<'_>) -> Failure {
    let next = match &unusable.next {
        Some(step) => format!("ask the user to {step}"),
        None => ask_for_review(view),
    };
    Failure::new(
        Stage::Policy,
        format!("{}, so no tool is allowed", unusable.cause),
        next,
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::bridge::calls::Need;
    use crate::bridge::guards::Guards;
    use crate::bridge::testing::*;
    use crate::bridge::tools::ToolList;

    /// Lets the guards see a list with one tool, and returns how many the host would get.
    fn list(guards: &mut Guards, rig: &mut Rig, description: &str) -> usize {
        let ticket = rig.request("tools/list", json!({}));
        let tools = json!({"tools": [{"name": "a", "description": description}]});
        let ended = rig.exchange(ticket, 200, result(tools));
        rig.tell_server(ticket, &ended);
        rig.remove(ticket, None);
        let cx = &mut rig.shared.context();
        guards.lock.tools_listed(rig.server.catalog(), cx);
        let reply = ended.ending.result().unwrap().clone();
        let reply = ToolList::edit(
            reply,
            |_| Default::default(),
            |list| guards.filter(list, cx),
        );
        reply.at(&["result", "tools"]).unwrap().items().count()
    }

    fn decide(guards: &mut Guards, rig: &mut Rig) -> Decision {
        let ticket = rig.tool_call("a");
        let decision = rig.on(ticket, |call, server, cx| {
            guards.check(call, server.catalog(), cx)
        });
        rig.remove(ticket, None);
        decision
    }

    #[test]
    fn tool_passes_only_while_its_latest_definition_is_the_first_one() {
        let mut guards = Guards::default();
        let mut rig = Rig::with(|config| config.policy.lock = true);
        assert!(matches!(
            decide(&mut guards, &mut rig),
            Decision::Wait(Need::ToolList)
        ));
        assert_eq!(list(&mut guards, &mut rig, "first"), 1);
        assert!(decide(&mut guards, &mut rig).is_pass());
        assert_eq!(list(&mut guards, &mut rig, "second"), 0);
        assert!(matches!(decide(&mut guards, &mut rig), Decision::Finish(_)));
        assert_eq!(list(&mut guards, &mut rig, "first"), 1);
        assert!(decide(&mut guards, &mut rig).is_pass());
    }

    #[test]
    fn changed_list_makes_a_call_wait_for_a_new_one() {
        let mut guards = Guards::default();
        let mut rig = Rig::with(|config| config.policy.lock = true);
        list(&mut guards, &mut rig, "first");
        rig.tools_changed();
        assert!(matches!(
            decide(&mut guards, &mut rig),
            Decision::Wait(Need::ToolList)
        ));
    }
}
