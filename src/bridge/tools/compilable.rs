//! Says whether a host can compile an output schema.
//!
//! The TypeScript client compiles every one with Ajv as it lists, and gives up at the first error.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use super::pattern::is_javascript_pattern;
use super::schema::{self, Holds};
use crate::rpc::Node;

pub fn is_compilable(root: Node<'_>) -> bool {
    let mut survey = Survey {
        root,
        is_valid: true,
        ids: BTreeMap::new(),
        anchors: Vec::new(),
        references: Vec::new(),
    };
    survey.add(root);
    let mut followed = BTreeSet::new();
    for _ in 0..schema::affordable_references(root) {
        let Some((holder, reference)) = survey.references.pop() else {
            break;
        };
        let target = schema::resolve(root, &reference);
        if target == Some(holder) || (target.is_none() && !survey.has_name(&reference)) {
            return false;
        }
        if let Some(target) = target
            && leads_into_data(&reference)
            && followed.insert(reference)
        {
            survey.add(target);
        }
    }
    survey.is_valid
}

/// What has been found in the parts of a schema that were looked at so far.
struct Survey<'a> {
    root: Node<'a>,
    is_valid: bool,
    /// Each `$id`, with the schema that has it.
    ids: BTreeMap<Cow<'a, str>, Node<'a>>,
    anchors: Vec<Cow<'a, str>>,
    /// Those that are yet to be followed, each with the schema that has it.
    references: Vec<(Node<'a>, Cow<'a, str>)>,
}

impl<'a> Survey<'a> {
    fn add(&mut self, part: Node<'a>) {
        schema::visit(part, |schema, keyword, value| {
            self.is_valid &= is_valid_keyword(self.root, schema, keyword, value);
            if !keyword.starts_with('$') {
                return;
            }
            match (keyword, value.string()) {
                ("$id", Some(id)) => {
                    let namesake = self.ids.insert(id, schema);
                    self.is_valid &= namesake.is_none_or(|other| other.text() == schema.text());
                }
                ("$anchor" | "$dynamicAnchor", Some(anchor)) => self.anchors.push(anchor),
                ("$ref", Some(reference)) => self.references.push((schema, reference)),
                _ => {}
            }
        });
    }

    /// Whether a reference that is no pointer from the root leads somewhere.
    fn has_name(&self, reference: &str) -> bool {
        let (document, place) = reference.split_once('#').unwrap_or((reference, ""));
        if !document.is_empty() {
            // Nothing is fetched, so another document has to be a part of this one.
            let mut ids = self.ids.keys().map(|id| id.trim_end_matches('#'));
            ids.any(|id| ends_with_path(id, document) || ends_with_path(document, id))
        } else if place.is_empty() || place.starts_with('/') {
            // Below an `$id`, pointers start from there.
            let mut bases = self.ids.values();
            place == "/" || bases.any(|base| schema::resolve(*base, reference).is_some())
        } else {
            self.anchors.iter().any(|anchor| anchor == place) || self.ids.contains_key(reference)
        }
    }
}

/// Whether a pointer passes a keyword that holds no schemas, as `#/components/schemas/User` does.
/// Then no walk through the schema has looked at its target.
fn leads_into_data(pointer: &str) -> bool {
    let mut steps = pointer.split('/').skip(1);
    while let Some(step) = steps.next() {
        match schema::holds(step) {
            Holds::NamedSchemas => drop(steps.next()),
            Holds::Data if step.parse::<usize>().is_err() => return true,
            Holds::Data | Holds::Schemas => {}
        }
    }
    false
}

/// Whether `relative` is `url`, or its last segments.
fn ends_with_path(url: &str, relative: &str) -> bool {
    let relative = relative.trim_start_matches(['.', '/']);
    let before = url.strip_suffix(relative);
    !relative.is_empty() && before.is_some_and(|start| start.is_empty() || start.ends_with('/'))
}

fn is_valid_keyword(root: Node<'_>, schema: Node<'_>, keyword: &str, value: Node<'_>) -> bool {
    if schema::has_wrong_type(keyword, value) {
        return false;
    }
    let is_pattern = |text: Node<'_>| {
        text.string()
            .is_some_and(|text| is_javascript_pattern(&text))
    };
    match keyword.as_bytes() {
        b"$schema" if schema == root => value.string().is_none_or(|url| is_known_dialect(&url)),
        b"enum" => value.items().next().is_some(),
        b"nullable" => {
            let fits = |types| value.json().is_true() || !schema::names_type(types, "null");
            value.is_boolean() && schema.get("type").is_some_and(fits)
        }
        b"pattern" => is_pattern(value),
        b"properties" | b"patternProperties" | b"dependencies" => {
            let is_valid = |(key, named): (Node<'_>, Node<'_>)| {
                !named.json().is_null() && (keyword != "patternProperties" || is_pattern(key))
            };
            value.members().all(is_valid)
        }
        b"items" => !value.is_array() || schema::has_other_dialect(root),
        b"formatMinimum"
        | b"formatMaximum"
        | b"formatExclusiveMinimum"
        | b"formatExclusiveMaximum" => schema.get("format").is_some(),
        b"$anchor" | b"$dynamicAnchor" => value.string().is_some_and(|name| is_anchor(&name)),
        // Draft 4 spelt `$id` so.
        b"id" => false,
        _ => true,
    }
}

fn is_known_dialect(url: &str) -> bool {
    let drafts = [
        "/draft/2020-12/",
        "/draft/2019-09/",
        "/draft-07/",
        "/draft-06/",
    ];
    drafts.iter().any(|draft| url.contains(draft))
}

fn is_anchor(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        && name
            .chars()
            .all(|one| one.is_ascii_alphanumeric() || "-._".contains(one))
}
