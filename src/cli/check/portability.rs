//! Says which tools break the specification, and which ones some hosts would refuse.

use std::collections::BTreeMap;

use super::report::{HostObstacle, Report, Tool};
use crate::bridge::tools::mend::mend;
use crate::bridge::tools::portable::{Obstacle, obstacles};
use crate::bridge::{Config, Era};
use crate::rpc::{JsonBuf, excerpt};

/// `tools` are as a server of this `era` sent them, and in the order of the report's.
pub fn report(report: &mut Report, tools: &[JsonBuf], has_pages: bool, config: &Config, era: Era) {
    let mut faults: BTreeMap<String, Vec<String>> = BTreeMap::new();
    let mut refused: BTreeMap<Obstacle, Vec<String>> = BTreeMap::new();
    for (tool, sent) in report.tools.iter_mut().zip(tools) {
        if tool.blocked.is_some() {
            continue;
        }
        let name = excerpt(&tool.name);
        match mend(sent.view(), era) {
            Ok(None) => {}
            Ok(Some(mended)) => {
                for fault in mended.faults {
                    faults.entry(fault).or_default().push(name.clone());
                }
            }
            Err(why) => {
                *tool = Tool::blocked(&tool.name, "left out, for breaking the specification");
                report.warnings.push(format!(
                    "the tool {name} is left out, because it {why}; tell the server's operator"
                ));
                continue;
            }
        }
        // A modern host has the least mended for it.
        let mended = mend(sent.view(), Era::Modern).ok().flatten();
        let mut shown = mended.map_or_else(|| sent.clone(), |mended| mended.definition);
        if config.hides_output_schemas {
            shown = shown.without(&["outputSchema"]);
        }
        for obstacle in obstacles(shown.view()) {
            refused.entry(obstacle).or_default().push(name.clone());
        }
    }
    for (fault, names) in faults {
        report.warnings.push(format!(
            "a tool with {fault} breaks the specification, and mcp-ferry mends it: {}",
            names.join(", ")
        ));
    }
    if config.portable_tools {
        return;
    }
    for (obstacle, names) in refused {
        let (what, hosts) = describe(obstacle);
        report.add_obstacle(HostObstacle::new(what, hosts, names));
    }
    if has_pages {
        let what = "the list's later pages";
        report.add_obstacle(HostObstacle::new(what, &["copilot-cli"], Vec::new()));
    }
}

/// What a host would refuse, and the hosts that are reported to.
fn describe(obstacle: Obstacle) -> (&'static str, &'static [&'static str]) {
    match obstacle {
        Obstacle::RootCombinator => (
            "a tool with anyOf, oneOf or allOf at its schema's root",
            &["claude-code"],
        ),
        Obstacle::Reference => ("a tool with $ref in its schema", &["claude-code", "gemini"]),
        Obstacle::ArrayWithoutItems => ("a tool with an array without items", &["vscode"]),
        Obstacle::BooleanSchema => (
            "a tool with true or false as a property's schema",
            &["claude-code", "opencode"],
        ),
        Obstacle::InvalidKeyword => (
            "a tool with an invalid keyword inside its schema",
            &["claude-code"],
        ),
        Obstacle::OutputSchema => (
            "a tool whose outputSchema is not in the dialect 2020-12, or refers to another document",
            &["claude-code", "claude-desktop"],
        ),
        Obstacle::Unreadable => (
            "a tool with half an emoji or an infinite number",
            &["claude-code", "codex"],
        ),
        Obstacle::Name => (
            "a tool whose name is not up to 64 letters, digits, _ and -",
            &["copilot-cli"],
        ),
    }
}
