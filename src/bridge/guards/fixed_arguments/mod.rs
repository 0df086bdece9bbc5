//! Says on what a tool may be called: `--fix-argument`.
//!
//! A fixed argument leaves the schema that the host sees, and goes out with every call. A call that
//! gives it another value is refused, whether or not the tool declares it.

mod schema;

use std::collections::BTreeSet;

use serde_json::Value;

use super::guard::{Guard, ToolCall};
use crate::approvals::canonical;
use crate::bridge::calls::{Change, Need};
use crate::bridge::config::{FixedArgument, Policy};
use crate::bridge::context::Context;
use crate::bridge::decision::Decision;
use crate::bridge::tools::Tool;
use crate::rpc::{
    Failure, FailureKind, Json, JsonBuf, Message, Stage, excerpt, has_other_spelling,
};

#[derive(Default)]
pub struct FixedArguments;

impl Guard for FixedArguments {
    fn needs_definition(&self, tool: &str, policy: &Policy) -> bool {
        policy
            .fixed
            .iter()
            .any(|rule| policy.covers(&rule.tools, tool))
    }

    fn check(&mut self, call: &ToolCall<'_>, cx: &mut Context<'_>) -> Decision {
        let policy = &cx.config.policy;
        if !self.needs_definition(call.tool, policy) {
            return Decision::Pass;
        }
        match with_fixed_arguments(call, policy) {
            Ok(request) if request.json() == call.request.json() => Decision::Pass,
            Ok(request) => {
                cx.change(call.call, Change::Rewrite(request));
                Decision::Wait(Need::Rewrite)
            }
            Err(failure) => Decision::fail(failure),
        }
    }

    fn show(&mut self, tool: &mut Tool<'_>, cx: &mut Context<'_>) -> bool {
        match cx
            .config
            .policy
            .fixed_arguments(tool.name(), tool.as_sent())
        {
            Ok(fixed) => {
                for (key, _) in fixed {
                    tool.edit(|definition| schema::without_key(definition, &key));
                }
                true
            }
            Err(why) => {
                cx.log_once(tool.left_out(&format!("it {why}")));
                false
            }
        }
    }
}

impl Policy {
    /// What goes out with each call of a tool, under the keys as the tool spells them. The error says
    /// why its limits would not hold, and completes the sentence "the tool …".
    pub fn fixed_arguments(
        &self,
        tool: &str,
        definition: Json<'_>,
    ) -> Result<Vec<(String, &Value)>, String> {
        let rules = self.rules_for(tool)?;
        if rules.is_empty() {
            return Ok(Vec::new());
        }
        let declared = schema::declared_keys(definition)
            .ok_or("has a schema in which --fix-argument cannot tell what it takes")?;
        let mut fixed = Vec::new();
        for rule in rules {
            if let Some(key) = rule.key_among(&declared)? {
                fixed.push((key.clone(), &rule.value));
            }
        }
        Ok(fixed)
    }

    /// One rule for each key. One that names the tool wins over a pattern.
    fn rules_for(&self, tool: &str) -> Result<Vec<&FixedArgument>, String> {
        let mut matching: Vec<_> = self
            .fixed
            .iter()
            .filter(|rule| self.covers(&rule.tools, tool))
            .collect();
        matching.sort_by_key(|rule| !rule.names_one_tool());
        let mut chosen: Vec<&FixedArgument> = Vec::new();
        for rule in matching {
            let Some(rival) = chosen.iter().find(|rival| rival.is_for(&rule.key)) else {
                chosen.push(rule);
                continue;
            };
            if rival.value != rule.value && rival.names_one_tool() == rule.names_one_tool() {
                return Err(format!(
                    "gets two values for {}, from --fix-argument {} and {}",
                    rule.key, rival.tools, rule.tools
                ));
            }
        }
        Ok(chosen)
    }
}

impl FixedArgument {
    /// Whether a server might take `key` for this rule's: `projectId` and `Project-ID` for `project_id`.
    pub fn is_for(&self, key: &str) -> bool {
        bare_key(key).eq(bare_key(&self.key))
    }

    /// The rule's key as a tool spells it. A tool that declares several spellings tells them apart.
    fn key_among<'a>(&self, declared: &'a BTreeSet<String>) -> Result<Option<&'a String>, String> {
        if let Some(exact) = declared.get(&self.key) {
            return Ok(Some(exact));
        }
        let mut alike = declared.iter().filter(|key| self.is_for(key));
        match (alike.next(), alike.next()) {
            (Some(one), Some(other)) => Err(format!(
                "takes {} and {}, and --fix-argument names neither exactly",
                excerpt(one),
                excerpt(other)
            )),
            (None, _) if self.names_one_tool() => Err(format!(
                "takes no argument {}, which --fix-argument has to set",
                self.key
            )),
            (key, _) => Ok(key),
        }
    }

    fn names_one_tool(&self) -> bool {
        !self.tools.contains(['*', '?'])
    }

    /// Whether a call may give this argument. Some servers read `project[id]` and `project.id` as
    /// parts of `project`, so neither a part of the fixed argument nor what holds it may be given.
    fn allows(&self, key: &str, value: Json<'_>) -> bool {
        if self.is_for(key) {
            return canonical(value.text()) == canonical(&self.value.to_string());
        }
        !is_part_of(key, &self.key) && !is_part_of(&self.key, key)
    }
}

/// A key's letters and digits in one case.
fn bare_key(key: &str) -> impl Iterator<Item = char> {
    let letters = key.chars().filter(|character| character.is_alphanumeric());
    letters
        .flat_map(char::to_uppercase)
        .flat_map(char::to_lowercase)
}

/// Whether `key` is `whole` with more after a bracket or a dot.
fn is_part_of(key: &str, whole: &str) -> bool {
    let whole: String = bare_key(whole).collect();
    let mut start = String::new();
    for piece in key.split_inclusive(['[', '.']) {
        start.extend(bare_key(piece));
        if start.len() >= whole.len() {
            return start == whole && piece.ends_with(['[', '.']);
        }
    }
    false
}

/// The request as it may leave.
fn with_fixed_arguments(call: &ToolCall<'_>, policy: &Policy) -> Result<Message, Failure> {
    let refuse = |why: &str, next: &str| {
        let cause = format!("the tool \"{}\" {why}", excerpt(call.tool));
        Failure::new(Stage::Policy, cause, next).setting("--fix-argument")
    };
    let withheld = |why: String| {
        let next = "use another tool, or ask the user to change --fix-argument";
        refuse(&why, next).kind(FailureKind::DeniedByFlag)
    };
    let definition = call.definition.map_err(|why| withheld(why.to_string()))?;
    let fixed = policy
        .fixed_arguments(call.tool, definition)
        .map_err(withheld)?;
    let Some(given) = given_arguments(call.request) else {
        let why = "has fixed arguments, and the call's are not one object";
        return Err(refuse(why, "give params.arguments once, as an object"));
    };

    let rules = policy.rules_for(call.tool).map_err(withheld)?;
    for (key, value) in given.members() {
        let key = key.string().unwrap_or_default();
        if let Some(rule) = rules.iter().find(|rule| !rule.allows(&key, value)) {
            // The value is not named, since it may be a secret from a variable.
            let why = format!("has its argument {} set by --fix-argument", rule.key);
            let next = format!("leave {} out of the call", excerpt(&key));
            return Err(refuse(&why, &next));
        }
    }

    let mut request = call.request.clone();
    for (key, value) in fixed {
        let path = ["params", "arguments", &key];
        request = request.edited(|json: &JsonBuf| json.with_default(&path, value));
    }
    Ok(request)
}

/// `None` if a server could read other arguments in the request than we do.
fn given_arguments(request: &Message) -> Option<Json<'_>> {
    let params = request.at(&["params"])?;
    let arguments = params.get("arguments").unwrap_or(Json::EMPTY);
    let is_usable = arguments.is_object() || arguments.is_null();
    (is_usable && !has_other_spelling(params, "arguments")).then_some(arguments)
}
