//! Rewrites what is valid in a tool, but what some hosts refuse: `--portable-tools`.
//!
//! A rewritten schema accepts all arguments that the original did. It may accept more, which the
//! server still checks.

mod inline;
mod merge;
mod obstacle;

use std::collections::BTreeSet;

use serde_json::Value;

pub use self::obstacle::Obstacle;
use super::{ToolList, names, schema};
use crate::rpc::{Index, Json, JsonBuf, Node};

/// How far inlining may make one schema grow beyond twice its size, and all of a list's together.
const MAX_GROWTH: usize = 64 << 10;
const MAX_LIST_GROWTH: usize = 16 << 20;

/// A tool with its schemas rewritten, or `None` if they need no change.
pub fn rewritten(tool: Node<'_>, list_bytes: usize) -> Option<JsonBuf> {
    // Each tool has its share of what the list may grow by.
    let shares = list_bytes.div_ceil(tool.text().len().max(1));
    let growth = MAX_GROWTH.min(MAX_LIST_GROWTH / shares.max(1));
    rewrite(tool, growth, &mut BTreeSet::new())
}

/// Gives each tool the schemas that [`rewritten`] has made, and whole characters. `names.rs` renames.
pub fn rewrite_all(list: &mut ToolList<'_>) {
    let list_bytes = list.sent.text().len();
    for tool in &mut list.tools {
        let Some(prepared) = tool.findings.rewritten.take() else {
            continue;
        };
        if tool.edited.is_none() {
            tool.edited = Some(prepared);
        } else {
            // A guard has changed the tool since it was read.
            tool.edit(|changed| rewritten(Index::of(changed)?.root(), list_bytes));
        }
    }
    if list.mentions("\\ud") || list.mentions("\\uD") {
        list.edit_each(with_whole_characters);
    }
}

/// What `--portable-tools` would change in this tool.
pub fn obstacles(tool: Json<'_>) -> BTreeSet<Obstacle> {
    let mut found = BTreeSet::new();
    if let Some(index) = Index::of(tool) {
        rewrite(index.root(), MAX_GROWTH, &mut found);
    }
    if with_whole_characters(tool).is_some() {
        found.insert(Obstacle::Unreadable);
    }
    if !names::is_portable(&tool.string_at(&["name"]).unwrap_or_default()) {
        found.insert(Obstacle::Name);
    }
    found
}

fn rewrite(tool: Node<'_>, growth: usize, found: &mut BTreeSet<Obstacle>) -> Option<JsonBuf> {
    let mut edited = None;
    if let Some(input) = tool.get("inputSchema")
        && let Some(rewritten) = rewrite_input_schema(input, growth, found)
    {
        edited = Some(tool.json().replacing([(input.json(), rewritten)]));
    }
    if tool.get("outputSchema").is_some_and(is_refused) {
        found.insert(Obstacle::OutputSchema);
        let so_far = edited.as_ref().map_or(tool.json(), JsonBuf::view);
        edited = so_far.without(&["outputSchema"]);
    }
    edited
}

fn rewrite_input_schema(
    root: Node<'_>,
    growth: usize,
    found: &mut BTreeSet<Obstacle>,
) -> Option<JsonBuf> {
    if !root.is_object() {
        return None;
    }
    let inlined = inline::rewrite(root, growth, found);
    if !needs_merging(root) {
        return inlined;
    }
    let Some(inlined) = inlined else {
        return Some(merge::into_one_object(root, found));
    };
    match Index::of(inlined.view()) {
        Some(index) => Some(merge::into_one_object(index.root(), found)),
        None => Some(inlined.with(&["type"], Value::from("object"))),
    }
}

fn needs_merging(root: Node<'_>) -> bool {
    root.members().any(|(keyword, _)| {
        let keyword = keyword.string().unwrap_or_default();
        keyword == "$ref" || merge::COMBINATORS.contains(&&*keyword)
    })
}

/// Whether some host would refuse a tool for this output schema.
fn is_refused(output: Node<'_>) -> bool {
    let mut is_refused = schema::has_other_dialect(output);
    schema::visit(output, |_, keyword, value| {
        is_refused |= keyword == "$ref" && !value.string().unwrap_or_default().starts_with('#');
    });
    is_refused
}

/// Puts U+FFFD for half an emoji, which is left where a server has cut a description short.
fn with_whole_characters(tool: Json<'_>) -> Option<JsonBuf> {
    if !tool.text().contains("\\ud") && !tool.text().contains("\\uD") {
        return None;
    }
    let mut edits = Vec::new();
    for string in tool.strings() {
        if serde_json::from_str::<String>(string.text()).is_err() {
            edits.push((string, Value::from(string.string()?).into()));
        }
    }
    (!edits.is_empty()).then(|| tool.replacing(edits))
}
