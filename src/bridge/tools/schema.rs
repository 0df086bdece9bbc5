//! What mending, rewriting and the guards all have to know of JSON Schema.
//!
//! What runs for each keyword matches it as bytes. In a build for size, a match on a `str` makes a
//! call for each arm.

use crate::rpc::Node;

pub const TYPES: [&str; 7] = [
    "array", "boolean", "integer", "null", "number", "object", "string",
];

/// Where a keyword's value has further schemas.
#[derive(Clone, Copy, PartialEq)]
pub enum Holds {
    /// It is a schema, or an array of them.
    Schemas,
    /// It is an object whose values are schemas.
    NamedSchemas,
    Data,
}

pub fn holds(keyword: &str) -> Holds {
    match keyword.as_bytes() {
        b"properties" | b"patternProperties" | b"dependentSchemas" | b"dependencies" | b"$defs"
        | b"definitions" => Holds::NamedSchemas,
        b"items"
        | b"prefixItems"
        | b"additionalItems"
        | b"unevaluatedItems"
        | b"contains"
        | b"additionalProperties"
        | b"unevaluatedProperties"
        | b"propertyNames"
        | b"allOf"
        | b"anyOf"
        | b"oneOf"
        | b"not"
        | b"if"
        | b"then"
        | b"else"
        | b"contentSchema" => Holds::Schemas,
        _ => Holds::Data,
    }
}

/// Calls `see` with each schema in `root`, and with each of its keywords and that one's value.
pub fn visit<'a>(root: Node<'a>, mut see: impl FnMut(Node<'a>, &str, Node<'a>)) {
    let mut unvisited = Vec::with_capacity(16);
    unvisited.push(root);
    while let Some(schema) = unvisited.pop() {
        if schema.is_array() {
            unvisited.extend(schema.items());
        }
        for (keyword, value) in schema.members() {
            let keyword = keyword.string().unwrap_or_default();
            see(schema, &keyword, value);
            match holds(&keyword) {
                Holds::Schemas => unvisited.push(value),
                Holds::NamedSchemas => unvisited.extend(value.members().map(|(_, named)| named)),
                Holds::Data => {}
            }
        }
    }
}

/// Whether a keyword's value is of a type that JSON Schema does not allow there.
pub fn has_wrong_type(keyword: &str, value: Node<'_>) -> bool {
    let is_right = match keyword.as_bytes() {
        b"type" if value.is_array() => value.items().all(|one| is_one_of(one, &TYPES)),
        b"type" => is_one_of(value, &TYPES),
        b"enum" | b"required" | b"allOf" | b"anyOf" | b"oneOf" | b"prefixItems" => value.is_array(),
        b"$ref" | b"$id" | b"format" | b"pattern" => value.is_string(),
        b"minimum" | b"maximum" | b"exclusiveMinimum" | b"exclusiveMaximum" | b"multipleOf"
        | b"minLength" | b"maxLength" | b"minItems" | b"maxItems" | b"minProperties"
        | b"maxProperties" => value.json().is_number(),
        b"uniqueItems" => value.is_boolean(),
        b"properties" | b"patternProperties" | b"dependencies" | b"dependentRequired"
        | b"dependentSchemas" => value.is_object(),
        // Up to draft 2019-09 this describes a tuple.
        b"items" if value.is_array() => true,
        _ => holds(keyword) != Holds::Schemas || value.is_object() || value.is_boolean(),
    };
    !is_right
}

/// Whether a schema names another dialect than 2020-12, which is MCP's default.
pub fn has_other_dialect(root: Node<'_>) -> bool {
    let dialect = root.get("$schema").and_then(Node::string);
    dialect.is_some_and(|dialect| !dialect.contains("/draft/2020-12/"))
}

/// Whether the value of a `type` keyword is this name, or a list that has it.
pub fn names_type(types: Node<'_>, name: &str) -> bool {
    types.is(name) || types.items().any(|one| one.is(name))
}

pub fn is_one_of(value: Node<'_>, words: &[&str]) -> bool {
    value.string().is_some_and(|word| words.contains(&&*word))
}

/// Follows a JSON Pointer into the same schema (RFC 6901). Nothing is ever fetched.
pub fn resolve<'a>(root: Node<'a>, reference: &str) -> Option<Node<'a>> {
    let pointer = percent_encoding::percent_decode_str(reference.strip_prefix('#')?)
        .decode_utf8()
        .ok()?;
    if pointer.is_empty() {
        return Some(root);
    }
    let mut found = root;
    for step in pointer.strip_prefix('/')?.split('/') {
        found = if found.is_array() {
            found.items().nth(step.parse().ok()?)?
        } else if step.contains('~') {
            found.get(&step.replace("~1", "/").replace("~0", "~"))?
        } else {
            found.get(step)?
        };
    }
    Some(found)
}

/// How many references may be followed in this schema. To follow one may take a search through all
/// of it, so a huge schema gets few.
pub fn affordable_references(schema: Node<'_>) -> usize {
    20_000_000 / (schema.descendants().len() + 1)
}
