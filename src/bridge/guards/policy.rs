//! Decides which tools the host may see and call: `--allow-tool`, `--deny-tool` and `--read-only`.
//!
//! A tool's name is judged as soon as its call arrives. `--read-only` needs the server's word on
//! the tool, so a call may have to wait while we list the tools. Whatever cannot be called is also
//! taken out of the lists that the host gets.

use super::guard::{Guard, ToolCall};
use crate::bridge::calls::NewCall;
use crate::bridge::config::Policy;
use crate::bridge::context::{Context, View};
use crate::bridge::decision::Decision;
use crate::bridge::glob;
use crate::bridge::server::NoDefinition;
use crate::bridge::tools::names::portable_name;
use crate::bridge::tools::{Tool, is_marked_read_only};
use crate::rpc::{Failure, FailureKind, Stage, excerpt};

#[derive(Default)]
pub struct ToolPolicy;

impl Guard for ToolPolicy {
    fn admit(&self, call: &NewCall, view: &View<'_>) -> Result<(), Failure> {
        match &call.tool {
            Some(tool) => view.config.policy.check_name(tool),
            None => Ok(()),
        }
    }

    fn needs_definition(&self, _tool: &str, policy: &Policy) -> bool {
        policy.read_only
    }

    fn check(&mut self, call: &ToolCall<'_>, cx: &mut Context<'_>) -> Decision {
        let policy = &cx.config.policy;
        let is_read_only = match call.definition {
            _ if !policy.read_only => return Decision::Pass,
            Ok(definition) => is_marked_read_only(definition),
            Err(NoDefinition::NotListed) => false,
            Err(why) => {
                let cause = format!("the tool \"{}\" {why}", excerpt(call.tool));
                let next = "use --allow-tool instead of --read-only";
                let failure = Failure::new(Stage::Policy, cause, next);
                return Decision::fail(failure.setting("--read-only"));
            }
        };
        match policy.check_hint(call.tool, is_read_only) {
            Ok(()) => Decision::Pass,
            Err(failure) => Decision::fail(failure),
        }
    }

    fn show(&mut self, tool: &mut Tool<'_>, cx: &mut Context<'_>) -> bool {
        let policy = &cx.config.policy;
        let is_hidden_by_hint = policy.read_only && !is_marked_read_only(tool.as_sent());
        !is_hidden_by_hint && policy.check_name(tool.name()).is_ok()
    }
}

impl Policy {
    /// Whether a tool has to be confirmed whatever its hints.
    pub fn confirms_name(&self, tool: &str) -> bool {
        self.confirm
            .iter()
            .any(|pattern| self.covers(pattern, tool))
    }

    /// Whether a pattern that restricts tools holds for this one. To err on the safe side, it ignores
    /// letter case, and takes the name that the host sees as well as the real one.
    pub fn covers(&self, pattern: &str, tool: &str) -> bool {
        let matches = |name: &str| glob::matches_in_any_case(pattern, name);
        matches(tool) || (self.has_portable_names && matches(&portable_name(tool)))
    }

    /// The part of the policy that needs only the tool's name.
    pub fn check_name(&self, tool: &str) -> Result<(), Failure> {
        for pattern in &self.deny {
            if self.covers(pattern, tool) {
                return Err(denied(tool, &format!("is denied by --deny-tool {pattern}"))
                    .setting("--deny-tool"));
            }
        }
        let is_allowed = |pattern: &String| glob::matches(pattern, tool);
        if !self.allow.is_empty() && !self.allow.iter().any(is_allowed) {
            return Err(denied(tool, "matches no --allow-tool").setting("--allow-tool"));
        }
        Ok(())
    }

    /// The part that needs the server's word on the tool.
    pub fn check_hint(&self, tool: &str, marked_read_only: bool) -> Result<(), Failure> {
        if self.read_only && !marked_read_only {
            let why = "is not marked readOnlyHint by the server, which --read-only requires";
            return Err(denied(tool, why).setting("--read-only"));
        }
        Ok(())
    }
}

fn denied(tool: &str, why: &str) -> Failure {
    let cause = format!("the tool \"{}\" {why}", excerpt(tool));
    let next = "use another tool, or ask the user to change that flag";
    Failure::new(Stage::Policy, cause, next).kind(FailureKind::DeniedByFlag)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bridge::calls::Need;
    use crate::bridge::guards::Guards;
    use crate::bridge::testing::*;
    use crate::bridge::tools::ToolList;

    fn check(rig: &mut Rig, ticket: Ticket) -> Decision {
        rig.on(ticket, |call, server, cx| {
            Guards::default().check(call, server.catalog(), cx)
        })
    }

    fn tools() -> Value {
        json!({"tools": [{"name": "read", "annotations": {"readOnlyHint": true}}, {"name": "write"}]})
    }

    #[test]
    fn denying_wins_and_ignores_letter_case() {
        let policy = Policy {
            allow: vec!["file_*".into()],
            deny: vec!["*_delete".into()],
            ..Policy::default()
        };
        assert!(policy.check_name("file_read").is_ok());
        assert!(policy.check_name("file_DELETE").is_err());
        assert!(policy.check_name("FILE_read").is_err());
    }

    #[test]
    fn name_that_the_host_sees_can_be_denied_too() {
        let mut policy = Policy {
            deny: vec!["files_delete*".into()],
            ..Policy::default()
        };
        assert!(policy.check_name("files.delete").is_ok());
        policy.has_portable_names = true;
        assert!(policy.check_name("files.delete").is_err());
    }

    #[test]
    fn read_only_lists_the_tools_once_and_goes_by_their_hints() {
        let mut rig = Rig::with(|config| config.policy.read_only = true).opened();
        let calls = ["read", "write", "unknown"].map(|tool| rig.tool_call(tool));
        for call in calls {
            assert!(matches!(
                check(&mut rig, call),
                Decision::Wait(Need::ToolList)
            ));
            rig.apply_effects();
            rig.change(call, Change::WaitFor(Need::ToolList));
        }
        rig.answer_own(OwnCall::ListTools, 200, result(tools()));
        assert!(check(&mut rig, calls[0]).is_pass());
        assert!(matches!(check(&mut rig, calls[1]), Decision::Finish(_)));
        assert!(matches!(check(&mut rig, calls[2]), Decision::Finish(_)));
    }

    #[test]
    fn what_cannot_be_called_is_not_listed() {
        let mut rig = Rig::with(|config| config.policy.deny = vec!["read".into()]);
        let reply = ToolList::edit(
            Message::result(&id(1), tools()),
            |_| Default::default(),
            |list| Guards::default().filter(list, &mut rig.shared.context()),
        );
        assert_eq!(
            value(reply.json())["result"]["tools"],
            json!([{"name": "write"}])
        );
    }
}
