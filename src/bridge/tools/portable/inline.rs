//! Writes a schema anew, with its references inlined and with `items` for every array.
//!
//! A reference that leads in a circle, to another document or too far is cut, and then allows more
//! than it did. Under `not`, `if` or `oneOf`, a part that allows more makes the whole allow less. So a
//! schema that cannot be written exactly is written loosely, without such keywords.

use std::collections::BTreeSet;

use super::obstacle::Obstacle;
use crate::bridge::tools::schema::{self, Holds};
use crate::rpc::{Json, JsonBuf, Node};

/// How many schemas may lie within each other.
const MAX_DEPTH: usize = 64;
/// How many references may be followed within each other, in each loose attempt.
const LOOSE_REACHES: [usize; 5] = [16, 4, 2, 1, 0];
/// How many parts of a schema may have an `$id` or an `$anchor`.
const MAX_NAMED: usize = 256;

/// `None` if the schema needs no change. It grows to at most twice its size, plus `growth`.
pub fn rewrite(root: Node<'_>, growth: usize, found: &mut BTreeSet<Obstacle>) -> Option<JsonBuf> {
    if !has_obstacles(root, found) {
        return None;
    }
    let dialect = root.get("$schema").and_then(Node::string);
    let named = named_parts(root);
    let mut writer = Writer {
        root,
        ignores_siblings: dialect.is_some_and(|dialect| dialect.contains("/draft-0")),
        has_too_many_names: named.len() > MAX_NAMED,
        named,
        limit: 2 * root.text().len() + growth,
        is_exact: true,
        reach: MAX_DEPTH,
        affordable: 0,
        within: Vec::with_capacity(16),
        out: String::with_capacity(2 * root.text().len()),
    };
    let mut reaches = LOOSE_REACHES.into_iter();
    while writer.attempt().is_err() {
        let Some(reach) = reaches.next() else {
            return Some(Json::EMPTY.with(&["type"], serde_json::json!("object")));
        };
        writer.is_exact = false;
        writer.reach = reach;
    }
    Some(JsonBuf::written(writer.out))
}

fn has_obstacles(root: Node<'_>, found: &mut BTreeSet<Obstacle>) -> bool {
    let mut has_any = false;
    schema::visit(root, |schema, keyword, value| {
        let obstacle = match keyword.as_bytes() {
            b"$ref" | b"$dynamicRef" | b"$recursiveRef" => Obstacle::Reference,
            b"type" if lacks_items(schema, value) => Obstacle::ArrayWithoutItems,
            b"properties" if value.members().any(|(_, one)| one.is_boolean()) => {
                Obstacle::BooleanSchema
            }
            // What is wrong at the root is mended without any flag.
            _ if schema != root && is_invalid(keyword, value) => Obstacle::InvalidKeyword,
            b"properties" if schema != root && value.members().any(|(_, one)| !one.is_object()) => {
                Obstacle::InvalidKeyword
            }
            _ if is_infinite_bound(keyword, value) => Obstacle::Unreadable,
            _ => return,
        };
        found.insert(obstacle);
        has_any = true;
    });
    has_any
}

/// The parts below the root that a reference may call by name.
fn named_parts(root: Node<'_>) -> Vec<Node<'_>> {
    let mut named = Vec::new();
    if root.text().contains("$id") || root.text().contains("$anchor") {
        let has_name = |part: &Node<'_>| {
            let mut names = ["$id", "$anchor"].into_iter();
            names.any(|key| part.get(key).is_some_and(Node::is_string))
        };
        named.extend(root.descendants().filter(has_name).take(MAX_NAMED + 1));
    }
    named
}

/// This attempt cannot be exact, or is too large.
struct GiveUp;

struct Writer<'a> {
    root: Node<'a>,
    /// Up to draft-07, whatever stands beside a `$ref` counts for nothing.
    ignores_siblings: bool,
    named: Vec<Node<'a>>,
    has_too_many_names: bool,
    /// The most bytes that may be written.
    limit: usize,
    is_exact: bool,
    /// How many more references may be followed from here, and how many more in all.
    reach: usize,
    affordable: usize,
    /// The schemas that are being written, the outermost first.
    within: Vec<Node<'a>>,
    out: String,
}

impl<'a> Writer<'a> {
    fn attempt(&mut self) -> Result<(), GiveUp> {
        self.out.clear();
        self.within.clear();
        self.affordable = schema::affordable_references(self.root);
        self.write_schema(self.root)
    }

    fn write_schema(&mut self, schema: Node<'a>) -> Result<(), GiveUp> {
        self.out.push('{');
        self.write_keywords(schema, &[])?;
        self.close('}');
        Ok(())
    }

    /// Writes a schema without its braces. `written` are keywords that the object has already.
    fn write_keywords(&mut self, schema: Node<'a>, written: &[&'a str]) -> Result<(), GiveUp> {
        if self.out.len() > self.limit {
            return Err(GiveUp);
        }
        if self.within.len() >= MAX_DEPTH {
            return self.loosen();
        }
        if schema.text() == "false" {
            self.out += r#""not":{},"#;
            return Ok(());
        }
        self.within.push(schema);
        match schema.get("$ref") {
            Some(reference) => self.write_reference(schema, reference, written)?,
            None => self.write_own_keywords(schema, written)?,
        }
        self.within.pop();
        Ok(())
    }

    fn write_reference(
        &mut self,
        schema: Node<'a>,
        reference: Node<'a>,
        written: &[&'a str],
    ) -> Result<(), GiveUp> {
        let target = self.follow(reference)?;
        let has_constraints = schema.members().any(|(key, value)| {
            let keyword = key.string().unwrap_or_default();
            let repeats_type = || {
                let theirs = target.filter(|target| target.get("$ref").is_none());
                let theirs = theirs.and_then(|target| target.get("type"));
                keyword == "type" && theirs.is_some_and(|kind| kind.text() == value.text())
            };
            !is_annotation(&keyword) && !serves_references(&keyword) && !repeats_type()
        });
        if has_constraints && !self.ignores_siblings {
            return self.write_beside_constraints(schema, target, written);
        }
        if has_constraints {
            // Some validators apply them all the same.
            self.loosen()?;
        }

        let mut written = written.to_vec();
        for (key, value) in schema.members() {
            let keyword = key.string().unwrap_or_default();
            let is_kept = is_annotation(&keyword) || (keyword == "$schema" && schema == self.root);
            if is_kept && !written.contains(&key.text()) {
                self.copy(key, value);
                written.push(key.text());
            }
        }
        self.write_target(target, &written)
    }

    /// The keywords of both may clash, so the target goes into an `allOf`.
    fn write_beside_constraints(
        &mut self,
        schema: Node<'a>,
        target: Option<Node<'a>>,
        written: &[&'a str],
    ) -> Result<(), GiveUp> {
        self.write_own_keywords(schema, &[written, &[r#""allOf""#]].concat())?;
        self.out += r#""allOf":["#;
        for part in schema.get("allOf").into_iter().flat_map(Node::items) {
            self.write_schema(part)?;
            self.out.push(',');
        }
        self.out.push('{');
        self.write_target(target, &[])?;
        self.close('}');
        self.out += "],";
        Ok(())
    }

    fn write_target(
        &mut self,
        target: Option<Node<'a>>,
        written: &[&'a str],
    ) -> Result<(), GiveUp> {
        let Some(target) = target else {
            return self.loosen();
        };
        if self.reach > 0 && !self.within.contains(&target) {
            self.reach -= 1;
            self.write_keywords(target, written)?;
            self.reach += 1;
            return Ok(());
        }
        // Its type still tells the model what kind of value to give.
        if let (Some(kind), None) = (target.get("type"), target.get("$ref")) {
            self.out.extend([r#""type":"#, kind.text(), ","]);
            if schema::names_type(kind, "array") {
                self.out += r#""items":{},"#;
            }
        }
        self.loosen()
    }

    fn write_own_keywords(&mut self, schema: Node<'a>, written: &[&'a str]) -> Result<(), GiveUp> {
        for (key, value) in schema.members() {
            let keyword = key.string().unwrap_or_default();
            match keyword.as_bytes() {
                _ if written.contains(&key.text()) => {}
                b"$schema" | b"$id" if schema == self.root => self.copy(key, value),
                b"required" if self.names_one_property(schema, value) => {
                    self.out.extend([r#""required":["#, value.text(), "],"]);
                }
                _ if serves_references(&keyword) || is_invalid(&keyword, value) => {}
                b"$dynamicRef" | b"$recursiveRef" => self.loosen()?,
                _ if is_infinite_bound(&keyword, value) => self.loosen()?,
                b"not"
                | b"if"
                | b"then"
                | b"else"
                | b"maxContains"
                | b"unevaluatedProperties"
                | b"unevaluatedItems"
                    if !self.is_exact => {}
                b"oneOf" if !self.is_exact => {
                    if schema.get("anyOf").is_none() {
                        self.write_member(r#""anyOf""#, "anyOf", value)?;
                    }
                }
                b"type" if lacks_items(schema, value) => {
                    // These would now count as evaluated.
                    if self.root.text().contains("unevaluatedItems") {
                        self.loosen()?;
                    }
                    self.copy(key, value);
                    self.out += r#""items":{},"#;
                }
                _ => self.write_member(key.text(), &keyword, value)?,
            }
        }
        Ok(())
    }

    /// Whether a `required` is one name without its list. Below the root it may also be a word such
    /// as `"yes"`, which says that the property itself is required.
    fn names_one_property(&self, schema: Node<'a>, required: Node<'a>) -> bool {
        let Some(name) = required.string().filter(|name| !name.is_empty()) else {
            return false;
        };
        let properties = schema.get("properties");
        schema == self.root || properties.is_some_and(|all| all.get(&name).is_some())
    }

    fn write_member(&mut self, key: &str, keyword: &str, value: Node<'a>) -> Result<(), GiveUp> {
        self.out += key;
        self.out.push(':');
        match schema::holds(keyword) {
            Holds::Schemas if value.is_object() => self.write_schema(value)?,
            Holds::Schemas if value.is_array() => {
                self.out.push('[');
                for item in value.items() {
                    self.write_schema(item)?;
                    self.out.push(',');
                }
                self.close(']');
            }
            Holds::NamedSchemas if value.is_object() => {
                self.out.push('{');
                for (name, named) in value.members() {
                    if keyword == "properties" && schema::is_one_of(named, &schema::TYPES) {
                        self.out
                            .extend([name.text(), r#":{"type":"#, named.text(), "},"]);
                    } else if keyword == "properties" || named.is_object() || named.is_boolean() {
                        self.out.extend([name.text(), ":"]);
                        self.write_schema(named)?;
                        self.out.push(',');
                    } else {
                        self.copy(name, named);
                    }
                }
                self.close('}');
            }
            _ => self.out += value.text(),
        }
        self.out.push(',');
        Ok(())
    }

    /// The part of this schema that a reference leads to, if there is one.
    fn follow(&mut self, reference: Node<'a>) -> Result<Option<Node<'a>>, GiveUp> {
        if self.affordable == 0 && self.reach > 0 {
            return Err(GiveUp);
        }
        let (Some(text), false) = (reference.string(), self.has_too_many_names) else {
            return Ok(None);
        };
        let Some(left) = self.affordable.checked_sub(1) else {
            return Ok(None);
        };
        self.affordable = left;

        let has =
            |part: Node<'a>, key: &str, name: &str| part.get(key).is_some_and(|own| own.is(name));
        let base = self.base_of(reference);
        let mut named = self.named.iter().copied();
        let target = match text.strip_prefix('#') {
            Some(anchor) if !anchor.is_empty() && !anchor.starts_with('/') => named.find(|part| {
                (has(*part, "$anchor", anchor) || has(*part, "$id", &text))
                    && self.base_of(*part) == base
            }),
            Some(_) => schema::resolve(base, &text),
            None => named
                .chain([self.root])
                .find(|part| has(*part, "$id", &text)),
        };
        Ok(target.filter(|target| target.is_object() || target.is_boolean()))
    }

    /// What `#` means at this place: the innermost part with an `$id`, or else the root.
    fn base_of(&self, place: Node<'a>) -> Node<'a> {
        let is_base = |part: &Node<'a>| {
            let id = || part.get("$id").and_then(Node::string);
            part.contains(place) && id().is_some_and(|id| !id.starts_with('#'))
        };
        let innermost = self.named.iter().copied().rfind(is_base);
        innermost.unwrap_or(self.root)
    }

    /// What is written allows more than the original, which only a loose attempt may.
    fn loosen(&self) -> Result<(), GiveUp> {
        if self.is_exact { Err(GiveUp) } else { Ok(()) }
    }

    fn copy(&mut self, key: Node<'a>, value: Node<'a>) {
        self.out += key.text();
        self.out.push(':');
        self.out += value.text();
        self.out.push(',');
    }

    /// Each member and item is written with a comma after it, which the last one must not have.
    fn close(&mut self, bracket: char) {
        if self.out.ends_with(',') {
            self.out.pop();
        }
        self.out.push(bracket);
    }
}

/// `kind` is the schema's `type`.
fn lacks_items(schema: Node<'_>, kind: Node<'_>) -> bool {
    let is_usable = |items| !is_invalid("items", items);
    schema::names_type(kind, "array") && !schema.get("items").is_some_and(is_usable)
}

/// A model's API refuses the whole request for one such keyword.
fn is_invalid(keyword: &str, value: Node<'_>) -> bool {
    match keyword.as_bytes() {
        b"description" | b"title" => !value.is_string(),
        // PHP writes `{}` so.
        b"items" if value.is_array() => value.items().next().is_none(),
        _ => schema::has_wrong_type(keyword, value),
    }
}

fn is_infinite_bound(keyword: &str, value: Node<'_>) -> bool {
    matches!(
        keyword.as_bytes(),
        b"minimum" | b"maximum" | b"exclusiveMinimum" | b"exclusiveMaximum"
    ) && value.text().parse().is_ok_and(f64::is_infinite)
}

/// Whether a keyword only describes, and rules no value out.
fn is_annotation(keyword: &str) -> bool {
    matches!(
        keyword.as_bytes(),
        b"description"
            | b"title"
            | b"default"
            | b"examples"
            | b"deprecated"
            | b"readOnly"
            | b"writeOnly"
            | b"$comment"
    )
}

/// Whether a keyword has no use once the references are gone.
fn serves_references(keyword: &str) -> bool {
    matches!(
        keyword.as_bytes(),
        b"$ref"
            | b"$defs"
            | b"definitions"
            | b"$id"
            | b"$schema"
            | b"$anchor"
            | b"$dynamicAnchor"
            | b"$recursiveAnchor"
            | b"discriminator"
    )
}
