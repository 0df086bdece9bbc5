//! Merges the `anyOf`, `oneOf` and `allOf` at a schema's root into one object.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::obstacle::Obstacle;
use crate::bridge::tools::schema;
use crate::rpc::{Json, JsonBuf, Node};

pub const COMBINATORS: [&str; 3] = ["allOf", "anyOf", "oneOf"];
/// A combinator that lies deeper within others is taken to allow anything.
const MAX_DEPTH: usize = 32;
/// More alternatives are not spelt out in the description.
const MAX_DESCRIBED: usize = 32;

/// `root` has no references left.
pub fn into_one_object(root: Node<'_>, found: &mut BTreeSet<Obstacle>) -> JsonBuf {
    let shape = Shape::of(root, 0);
    let mut out = String::with_capacity(root.text().len() + 64);
    out += r#"{"type":"object","properties":{"#;
    for (place, property) in shape.properties.iter().enumerate() {
        let separator = if place == 0 { "" } else { "," };
        out.extend([separator, property.key.text(), ":", property.schema.text()]);
    }
    out.push('}');
    if !shape.required.is_empty() {
        let names = JsonBuf::array(shape.required.iter().map(|name| name.json()));
        out.extend([r#","required":"#, names.view().text()]);
    }
    if shape.is_closed {
        out += r#","additionalProperties":false"#;
    }
    let mut description = Vec::new();
    for (key, value) in root.members() {
        match &*key.string().unwrap_or_default() {
            keyword if COMBINATORS.contains(&keyword) => {
                found.insert(Obstacle::RootCombinator);
            }
            "description" => description.extend(value.string().map(String::from)),
            "additionalProperties" if shape.is_closed => {}
            // It would refuse what only the alternatives' other keywords have evaluated.
            "unevaluatedProperties" => {}
            "type" | "properties" | "required" => {}
            _ => out.extend([",", key.text(), ":", value.text()]),
        }
    }
    description.extend(shape.notes);
    if !description.is_empty() {
        out += r#","description":"#;
        out += &Value::from(description.join(" ")).to_string();
    }
    out.push('}');
    JsonBuf::written(out)
}

/// What is true of every object that a schema accepts.
#[derive(Default)]
struct Shape<'a> {
    properties: Vec<Property<'a>>,
    required: Vec<Node<'a>>,
    /// Whether it has no other properties.
    is_closed: bool,
    /// Tell the model what one object cannot say.
    notes: Vec<String>,
}

struct Property<'a> {
    key: Node<'a>,
    schema: Schema<'a>,
}

/// A property's schema: the server's own, or one that is made of several.
enum Schema<'a> {
    Given(Json<'a>),
    Made(JsonBuf),
}

impl Schema<'_> {
    fn json(&self) -> Json<'_> {
        match self {
            Self::Given(json) => *json,
            Self::Made(json) => json.view(),
        }
    }

    fn text(&self) -> &str {
        self.json().text()
    }
}

impl<'a> Shape<'a> {
    fn of(schema: Node<'a>, depth: usize) -> Self {
        let mut own = Self::default();
        let mut parts = Vec::new();
        for (keyword, value) in schema.members() {
            match &*keyword.string().unwrap_or_default() {
                "properties" => {
                    for (key, property) in value.members() {
                        let schema = if property.is_object() {
                            Schema::Given(property.json())
                        } else {
                            Schema::Given(Json::EMPTY)
                        };
                        own.properties.push(Property { key, schema });
                    }
                }
                "required" if value.is_string() && !value.is("") => own.required.push(value),
                "required" => own
                    .required
                    .extend(value.items().filter(|one| one.is_string())),
                "additionalProperties" => {
                    own.is_closed =
                        value.text() == "false" && schema.get("patternProperties").is_none();
                }
                _ if depth == MAX_DEPTH => {}
                "allOf" => parts.extend(value.items().map(|part| Self::of(part, depth + 1))),
                "anyOf" | "oneOf" => {
                    let alternatives = value.items().filter(|one| accepts_objects(*one));
                    let shapes = alternatives.map(|one| Self::of(one, depth + 1));
                    parts.push(Self::any_of(shapes.collect()));
                }
                _ => {}
            }
        }
        if parts.is_empty() {
            return own;
        }
        parts.insert(0, own);
        Self::all_of(parts)
    }

    /// Where several parts describe a property, any one of them is true. One with a type says most.
    fn all_of(parts: Vec<Self>) -> Self {
        let mut all = Self::default();
        let mut places = BTreeMap::new();
        let mut required = BTreeSet::new();
        for part in parts {
            for property in part.properties {
                let place = *places
                    .entry(name_of(property.key))
                    .or_insert(all.properties.len());
                match all.properties.get_mut(place) {
                    None => all.properties.push(property),
                    Some(known) if known.schema.json().get("type").is_some() => {}
                    Some(known) => {
                        let both = JsonBuf::array([known.schema.json(), property.schema.json()]);
                        known.schema = Schema::Made(Json::EMPTY.with(&["allOf"], both));
                    }
                }
            }
            let new_names = part.required.into_iter();
            all.required
                .extend(new_names.filter(|name| required.insert(name_of(*name))));
            all.is_closed |= part.is_closed;
            all.notes.extend(part.notes);
        }
        all
    }

    /// An alternative that is not closed allows any value for a property that it does not name.
    fn any_of(alternatives: Vec<Self>) -> Self {
        let Some(first) = alternatives.first() else {
            return Self::default();
        };
        let mut any = Self {
            required: first.required.clone(),
            ..Self::default()
        };
        let mut open_count = 0;
        let mut places = BTreeMap::new();
        // Each property's key, its schemas, and the open alternatives that name it.
        let mut named: Vec<(Node<'a>, Vec<Json<'_>>, BTreeSet<usize>)> = Vec::new();
        for (number, alternative) in alternatives.iter().enumerate() {
            open_count += usize::from(!alternative.is_closed);
            let required = BTreeSet::from_iter(alternative.required.iter().copied().map(name_of));
            any.required
                .retain(|name| required.contains(&name_of(*name)));
            for property in &alternative.properties {
                let place = *places.entry(name_of(property.key)).or_insert(named.len());
                if place == named.len() {
                    named.push((property.key, Vec::new(), BTreeSet::new()));
                }
                if let Some((_, schemas, open)) = named.get_mut(place) {
                    schemas.push(property.schema.json());
                    if !alternative.is_closed {
                        open.insert(number);
                    }
                }
            }
        }
        for (key, mut schemas, open) in named {
            if open.len() < open_count {
                schemas.push(Json::EMPTY);
            }
            let schema = Schema::Made(either(schemas));
            any.properties.push(Property { key, schema });
        }
        any.is_closed = open_count == 0;
        any.notes
            .extend(describe(&alternatives, any.required.len()));
        any
    }
}

/// A schema that accepts what any of these does. Hosts look for its type at the top.
fn either(mut schemas: Vec<Json<'_>>) -> JsonBuf {
    let mut seen = BTreeSet::new();
    schemas.retain(|schema| seen.insert(schema.text()));
    if let [only] = schemas[..] {
        return only.to_buf();
    }
    let mut out = String::from("{");
    let mut types = schemas.iter().map(|schema| schema.get("type"));
    // An array would need `items` here as well.
    if let Some(Some(kind)) = types.next()
        && types.all(|other| other == Some(kind))
        && !kind.text().contains("array")
    {
        out.extend([r#""type":"#, kind.text(), ","]);
    }
    out += r#""anyOf":["#;
    for (place, schema) in schemas.iter().enumerate() {
        out.extend([if place == 0 { "" } else { "," }, schema.text()]);
    }
    out += "]}";
    JsonBuf::written(out)
}

/// Says which arguments go together, unless each alternative requires just the `shared` ones.
fn describe(alternatives: &[Shape<'_>], shared: usize) -> Option<String> {
    let is_needed = alternatives.iter().any(|one| one.required.len() > shared);
    if !is_needed || alternatives.len() > MAX_DESCRIBED {
        return None;
    }
    let mut note = String::from("Give the arguments of one of these sets:");
    for alternative in alternatives {
        note += " (";
        for (place, key) in alternative.required.iter().enumerate() {
            note += if place == 0 { "" } else { ", " };
            note += &name_of(*key);
            let mut properties = alternative.properties.iter().take(MAX_DESCRIBED);
            let property = properties.find(|property| property.key.text() == key.text());
            if let Some(value) = property.and_then(|property| property.schema.json().get("const")) {
                note.extend([" = ", value.text()]);
            }
        }
        note.push(')');
    }
    Some(note + ".")
}

fn accepts_objects(schema: Node<'_>) -> bool {
    let kind = schema.get("type");
    schema.text() != "false" && kind.is_none_or(|kind| schema::names_type(kind, "object"))
}

fn name_of(key: Node<'_>) -> Cow<'_, str> {
    key.string().unwrap_or_default()
}
