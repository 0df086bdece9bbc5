//! Says whether a host can compile an output schema.
//!
//! The TypeScript client compiles every one with Ajv as it lists, and gives up at the first error.

use super::pattern::is_javascript_pattern;
use super::schema::{self, Holds, TYPES, is_one_of};
use crate::rpc::Node;

pub fn is_compilable(root: Node<'_>) -> bool {
    let mut is_valid = true;
    let mut has_inner_id = false;
    let mut names = Vec::new();
    let mut references = Vec::new();
    schema::visit(root, |schema, keyword, value| {
        is_valid &= is_valid_keyword(schema, keyword, value);
        has_inner_id |= keyword == "$id" && schema != root;
        match keyword {
            "$id" | "$anchor" | "$dynamicAnchor" => names.extend(value.string()),
            "$ref" => references.extend(value.string()),
            _ => {}
        }
    });
    references.truncate(schema::affordable_references(root));
    let leads_somewhere = |reference: &str| {
        let (document, place) = reference.split_once('#').unwrap_or((reference, ""));
        // Nothing is fetched, so another document has to be a part of this one. Either may be relative.
        let is_that_document = |name: &str| {
            let name = name.trim_end_matches('#');
            !name.is_empty() && (name.ends_with(document) || document.ends_with(name))
        };
        if !document.is_empty() {
            names.iter().any(|name| is_that_document(name))
        } else if place.is_empty() || place.starts_with('/') {
            // Below an `$id`, pointers start from there and not from the root.
            has_inner_id || place == "/" || schema::resolve(root, reference).is_some()
        } else {
            names.iter().any(|name| name == place || name == reference)
        }
    };
    is_valid && references.iter().all(|to| leads_somewhere(to))
}

fn is_valid_keyword(schema: Node<'_>, keyword: &str, value: Node<'_>) -> bool {
    let is_pattern = |text: Node<'_>| {
        text.string()
            .is_some_and(|text| is_javascript_pattern(&text))
    };
    match keyword {
        "type" if value.is_array() => value.items().all(|one| is_one_of(one, &TYPES)),
        "type" => is_one_of(value, &TYPES),
        "enum" => value.items().next().is_some(),
        "required" | "allOf" | "anyOf" | "oneOf" | "prefixItems" => value.is_array(),
        "$ref" | "$id" | "format" => value.is_string(),
        "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" | "multipleOf"
        | "minLength" | "maxLength" | "minItems" | "maxItems" | "minProperties"
        | "maxProperties" => value.json().is_number(),
        "uniqueItems" => value.is_boolean(),
        "nullable" => value.is_boolean() && schema.get("type").is_some(),
        "pattern" => is_pattern(value),
        "properties" | "patternProperties" | "dependencies" => {
            let is_valid = |(key, named): (Node<'_>, Node<'_>)| {
                !named.json().is_null() && (keyword != "patternProperties" || is_pattern(key))
            };
            value.is_object() && value.members().all(is_valid)
        }
        "items" if value.is_array() => true,
        // Draft 4 spelt `$id` so.
        "id" => false,
        _ => schema::holds(keyword) != Holds::Schemas || value.is_object() || value.is_boolean(),
    }
}
