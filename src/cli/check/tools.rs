//! Works out what a call to each tool would meet: which credential, a question, or a refusal.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};

use super::report::{Report, Tool};
use crate::approvals::{Approved, Definition};
use crate::bridge::tools::is_marked_read_only;
use crate::bridge::{Config, Route, glob};
use crate::cli::schema::Schema;
use crate::cli::session::to_value;
use crate::cli::terminal::count;
use crate::rpc::{JsonBuf, excerpt};
use crate::supervisor::Settings;
use crate::user::problem::did_you_mean;

/// `default` describes the default route's credential.
pub fn report(
    report: &mut Report,
    tools: &[JsonBuf],
    instructions: &Definition,
    settings: &Settings,
    default: &str,
) {
    let config = &settings.bridge;
    let approved = read_approved(report, settings);
    let review = LazyCell::new(|| settings.review_command());
    let lock_flag = match settings.lock_file {
        Some(_) => "--lock-file",
        None => "--lock-tools",
    };
    let mut wrong_types = BTreeMap::new();
    for sent in tools {
        let listed = &to_value(sent);
        let name = listed["name"].as_str().unwrap_or_default();
        let is_read_only = is_marked_read_only(sent.view());
        let mut tool = match (
            hidden_by(name, is_read_only, config),
            config.routes.for_tool(name),
        ) {
            (Some(reason), _) => Tool::blocked(name, reason),
            (None, _) if config.policy.lock && is_withheld(sent, approved.as_ref()) => Tool {
                withheld: true,
                ..Tool::blocked(
                    name,
                    &format!("withheld by {lock_flag} until `{}`", *review),
                )
            },
            (None, Ok(Route::DEFAULT)) => Tool::allowed(name, default.into()),
            (None, Ok(route)) => Tool::allowed(name, config.routes.describe(route)),
            (None, Err(ambiguous)) => {
                report.warnings.push(ambiguous.to_string());
                Tool::blocked(name, "refused, because two routes match")
            }
        };
        if tool.blocked.is_none() {
            tool.confirmed_by = confirmed_by(name, is_read_only, config);
            tool = with_fixed_arguments(tool, sent, config);
            note_wrong_types(&tool, Schema::of_tool(listed), &mut wrong_types);
        }
        report.tools.push(tool);
    }
    if config.policy.lock
        && let Some(approved) = &approved
    {
        warn_of_withheld(report, approved, instructions, settings);
    }
    for (fault, names) in wrong_types {
        report
            .warnings
            .push(format!("{fault}: {}", excerpt(&names.join(", "))));
    }
    warn_of_repeated_names(report);
    warn_of_unused_patterns(report, config);
}

/// `None` if the tools are not locked, or if the approvals cannot be used.
fn read_approved(report: &mut Report, settings: &Settings) -> Option<Approved> {
    if !settings.bridge.policy.lock {
        return None;
    }
    match settings.approval_files().and_then(|files| files.read()) {
        Ok(approved) => {
            report.warnings.extend(approved.why_empty.clone());
            if approved.tools.is_none() {
                let warning =
                    "--lock-tools has approved nothing yet, and will take the first list as it is";
                report.warnings.push(warning.into());
            }
            Some(approved)
        }
        Err(unusable) => {
            let review = || format!("run `{}`", settings.review_command());
            let next = unusable.next.unwrap_or_else(review);
            report.warnings.push(format!("{}; {next}", unusable.cause));
            None
        }
    }
}

fn is_withheld(tool: &JsonBuf, approved: Option<&Approved>) -> bool {
    let (Some(approved), Some((name, definition))) = (approved, Definition::of_tool(tool.view()))
    else {
        return true;
    };
    approved.tools.is_some() && !approved.has(Some(&name), &definition)
}

/// Names what waits for a review, also where only a host has been offered it.
fn warn_of_withheld(
    report: &mut Report,
    approved: &Approved,
    instructions: &Definition,
    settings: &Settings,
) {
    let withheld_here = report.tools.iter().filter(|tool| tool.withheld);
    let mut names = BTreeSet::from_iter(withheld_here.map(|tool| tool.name.clone()));
    if let Ok(files) = settings.approval_files() {
        names.extend(
            files
                .withheld(approved)
                .into_iter()
                .filter_map(|one| one.tool),
        );
    }
    if !names.is_empty() {
        report.warnings.push(format!(
            "--lock-tools withholds {} until `{}`: {}",
            count(names.len(), "tool"),
            settings.review_command(),
            excerpt(&Vec::from_iter(names).join(", "))
        ));
    }
    let is_changed = approved.instructions.is_some() && !approved.has(None, instructions);
    if is_changed && !instructions.is_empty() {
        report.warnings.push(format!(
            "the server's instructions are withheld by --lock-tools until `{}`",
            settings.review_command()
        ));
    }
}

fn hidden_by(name: &str, is_read_only: bool, config: &Config) -> Option<&'static str> {
    let policy = &config.policy;
    if policy.check_name(name).is_err() {
        Some("hidden by --allow-tool or --deny-tool")
    } else if policy.check_hint(name, is_read_only).is_err() {
        Some("hidden by --read-only")
    } else {
        None
    }
}

fn confirmed_by(name: &str, is_read_only: bool, config: &Config) -> Option<String> {
    let policy = &config.policy;
    let is_named = policy.confirms_name(name);
    let who = match policy.confirm_command {
        Some(_) => "--confirm-command",
        None => "the host",
    };
    (is_named || (policy.confirm_writes && !is_read_only)).then(|| who.into())
}

fn with_fixed_arguments(mut tool: Tool, definition: &JsonBuf, config: &Config) -> Tool {
    match config.policy.fixed_arguments(&tool.name, definition.view()) {
        Ok(fixed) => {
            tool.fixed_arguments = fixed
                .into_iter()
                .map(|(key, value)| (key, value.clone()))
                .collect();
            tool
        }
        Err(why) => Tool::blocked(&tool.name, &format!("withheld, like any tool that {why}")),
    }
}

/// Adds the tool's name under each fixed argument whose type its schema does not allow.
fn note_wrong_types(tool: &Tool, schema: Schema<'_>, faults: &mut BTreeMap<String, Vec<String>>) {
    for (key, value) in &tool.fixed_arguments {
        // With `anyOf`, several branches may describe one key.
        let mut described = schema.properties();
        described.retain(|(name, _)| *name == key.as_str());
        if described.iter().any(|(_, own)| own.allows_type_of(value)) {
            continue;
        }
        let Some((_, wanted)) = described.first() else {
            continue;
        };
        let form = if wanted.types().contains(&"string") {
            "=TEXT"
        } else {
            ":=JSON"
        };
        let fault = format!(
            "--fix-argument gives {key} a value that is not of type {}, so write {key}{form} for these tools",
            wanted.describe()
        );
        faults.entry(fault).or_default().push(tool.name.clone());
    }
}

fn warn_of_repeated_names(report: &mut Report) {
    let mut seen = BTreeSet::new();
    let names = report.tools.iter().map(|tool| tool.name.as_str());
    let repeated: BTreeSet<_> = names.filter(|name| !seen.insert(*name)).collect();
    if !repeated.is_empty() {
        let names = excerpt(&Vec::from_iter(repeated).join(", "));
        report.warnings.push(format!(
            "the server lists several tools under one name, which hosts and guards may refuse: {names}; \
             tell the server's operator"
        ));
    }
}

/// A pattern that matches no tool is probably a typo.
fn warn_of_unused_patterns(report: &mut Report, config: &Config) {
    let names: Vec<_> = report.tools.iter().map(|tool| tool.name.as_str()).collect();
    let is_used = |pattern: &str| names.iter().any(|name| glob::matches(pattern, name));
    let is_used_in_any_case =
        |pattern: &str| names.iter().any(|name| config.policy.covers(pattern, name));
    let mut warn = |kind: &str, pattern: &str| {
        let mut warning = format!("{kind} {pattern} matches no tool");
        if let Some(suggestion) = did_you_mean(pattern, names.iter().copied()) {
            warning += &format!("; {suggestion}");
        }
        report.warnings.push(warning);
    };
    for pattern in config.routes.patterns() {
        if !is_used(pattern) {
            warn("the route", pattern);
        }
    }
    for pattern in &config.policy.allow {
        if !is_used(pattern) {
            warn("--allow-tool", pattern);
        }
    }
    for pattern in &config.policy.confirm {
        if !is_used_in_any_case(pattern) {
            warn("--confirm-tool", pattern);
        }
    }
    for pattern in &config.policy.deny {
        if !is_used_in_any_case(pattern) {
            warn("--deny-tool", pattern);
        }
    }
    let mut unused_keys = Vec::new();
    for rule in &config.policy.fixed {
        let mut matching = report
            .tools
            .iter()
            .filter(|tool| config.policy.covers(&rule.tools, &tool.name));
        if !is_used_in_any_case(&rule.tools) {
            warn("--fix-argument", &rule.tools);
        } else if !matching.any(|tool| tool.fixed_arguments.keys().any(|key| rule.is_for(key))) {
            unused_keys.push(format!(
                "--fix-argument sets nothing: no usable tool that matches {} takes {}",
                rule.tools, rule.key
            ));
        }
    }
    report.warnings.extend(unused_keys);
}
