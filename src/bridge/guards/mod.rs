//! May this call leave, and may the host see this tool?
//!
//! A guard judges a tool as the server sent it, before any edit of ours. One that cannot decide
//! refuses. To add one, implement [`Guard`] in a new file, and name it in [`Guards`].

mod confirmation;
mod fixed_arguments;
mod guard;
mod lock;
mod policy;

use std::collections::BTreeSet;

use self::confirmation::Confirmation;
use self::fixed_arguments::FixedArguments;
pub use self::guard::with_single;
use self::guard::{Guard, ToolCall};
use self::lock::Lock;
use self::policy::ToolPolicy;
use super::calls::{Call, Need, NewCall};
use super::config::Policy;
use super::context::{Context, View};
use super::decision::Decision;
use super::server::Catalog;
use super::tools::{Tool, ToolList};
use crate::rpc::{Failure, Json, Method, Stage, has_duplicate_key};

#[derive(Default)]
pub struct Guards {
    pub lock: Lock,
    policy: ToolPolicy,
    fixed: FixedArguments,
    pub confirmation: Confirmation,
}

impl Guards {
    /// In the order in which a call meets them. Confirmation is last, to show the call as it will leave.
    fn all(&mut self) -> [&mut dyn Guard; 4] {
        [
            &mut self.lock,
            &mut self.policy,
            &mut self.fixed,
            &mut self.confirmation,
        ]
    }

    pub fn admit(&mut self, call: &NewCall, view: &View<'_>) -> Result<(), Failure> {
        let calls_a_tool = call
            .message()
            .is_some_and(|message| message.is(Method::CallTool));
        if calls_a_tool && call.tool.is_none() && view.config.policy.has_guards() {
            let cause = "the call names no tool that the policy could admit";
            return Err(Failure::new(Stage::Policy, cause, "set params.name"));
        }
        self.all()
            .into_iter()
            .try_for_each(|guard| guard.admit(call, view))
    }

    /// The decision of the first guard that does not let the call pass.
    pub fn check(&mut self, call: &Call, catalog: &Catalog, cx: &mut Context<'_>) -> Decision {
        let (Some(tool), Some(request)) = (call.tool(), call.message()) else {
            return Decision::Pass;
        };
        let policy = &cx.config.policy;
        let needs_list = self
            .all()
            .iter()
            .any(|guard| guard.needs_definition(tool, policy));
        let is_known = catalog.has(tool) && !self.lock.awaits_first_list(policy);
        if needs_list && !is_known && catalog.awaits_listing(call, cx) {
            return Decision::Wait(Need::ToolList);
        }
        let call = ToolCall {
            call,
            request,
            tool,
            definition: catalog.definition(tool),
        };
        let mut decisions = self.all().into_iter().map(|guard| guard.check(&call, cx));
        decisions
            .find(|decision| !decision.is_pass())
            .unwrap_or(Decision::Pass)
    }

    /// Takes out of a list whatever the host may not see.
    pub fn filter(&mut self, list: &mut ToolList<'_>, cx: &mut Context<'_>) {
        let conflicting = conflicting_names(list, &cx.config.policy);
        list.retain(|tool| {
            if is_ambiguous(tool.as_sent()) || conflicting.contains(tool.name()) {
                let because = "it or one of its keys is listed twice, so no guard can judge it";
                cx.log_once(tool.left_out(because));
                return false;
            }
            self.all().into_iter().all(|guard| guard.show(tool, cx))
        });
    }
}

/// Whether a host could read another name or other hints in a definition than we do.
fn is_ambiguous(definition: Json<'_>) -> bool {
    has_duplicate_key(definition) || definition.get("annotations").is_some_and(has_duplicate_key)
}

/// The names that have two different definitions. That matters only to a guard that reads them.
fn conflicting_names(list: &ToolList<'_>, policy: &Policy) -> BTreeSet<String> {
    let mut conflicting = BTreeSet::new();
    if !policy.needs_definitions() {
        return conflicting;
    }
    let mut tools: Vec<&Tool<'_>> = list.tools().iter().collect();
    tools.sort_unstable_by_key(|tool| tool.name());
    for (tool, next) in tools.iter().zip(tools.iter().skip(1)) {
        if tool.name() == next.name() && tool.as_sent() != next.as_sent() {
            conflicting.insert(tool.name().to_owned());
        }
    }
    conflicting
}
