//! Mends a tool that breaks the specification, where its meaning is plain.
//!
//! A host that validates a list drops every tool for one bad one. Nothing here adds to what the
//! server has said of a tool, so the host sees no word that the guards have not judged.

use serde_json::json;

use super::compilable::is_compilable;
use super::schema::{self, TYPES, is_one_of};
use crate::bridge::terms::Era;
use crate::rpc::{Index, Json, JsonBuf, Node};

/// Why a tool cannot be mended. It completes the sentence "the tool …".
pub type Unmendable = &'static str;

pub struct Mended {
    pub definition: JsonBuf,
    /// What was wrong. Each completes the sentence "the tool has …".
    pub faults: Vec<String>,
}

/// Whether a tool keeps to the specification of the host's era.
pub fn is_valid(tool: Node<'_>, era: Era) -> bool {
    matches!(mend_node(tool, era), Ok(None))
}

/// `None` if nothing is wrong with the tool, or if it is too large to tell.
pub fn mend(tool: Json<'_>, era: Era) -> Result<Option<Mended>, Unmendable> {
    match Index::of(tool) {
        Some(index) => mend_node(index.root(), era),
        None => Ok(None),
    }
}

fn mend_node(tool: Node<'_>, era: Era) -> Result<Option<Mended>, Unmendable> {
    let mut faults = Vec::new();
    let mut has_name = false;
    let mut has_input_schema = false;
    let mut definition = edit_members(tool, |key, value| {
        let edit = match key {
            "name" => {
                has_name = value.is_string() && value.text() != r#""""#;
                Edit::Keep
            }
            "title" | "description" => keep_if(value.is_string()),
            "_meta" => keep_if(value.is_object()),
            "icons" => keep_if(value.is_array() && value.items().all(is_icon)),
            "execution" => keep_if(is_execution(value)),
            "annotations" => mend_annotations(value)?,
            "outputSchema" => mend_output_schema(value, era),
            "inputSchema" => {
                has_input_schema = true;
                mend_object_schema(value, era)?
            }
            _ => Edit::Keep,
        };
        if !matches!(edit, Edit::Keep) {
            faults.push(describe_fault(key, value));
        }
        Ok(edit)
    })?;
    if !has_name {
        return Err("has no name");
    }
    if !has_input_schema {
        faults.push("no inputSchema".into());
        let so_far = definition.as_ref().map_or(tool.json(), JsonBuf::view);
        definition = Some(so_far.with(&["inputSchema"], any_object()));
    }
    Ok(definition.map(|definition| Mended { definition, faults }))
}

fn describe_fault(key: &str, value: Node<'_>) -> String {
    let is_of_objects = value.get("type").is_some_and(|kind| kind.is("object"));
    if value.json().is_null() {
        format!("null for {key}")
    } else if key.ends_with("Schema") && !is_of_objects {
        format!("an {key} whose type is not \"object\"")
    } else {
        format!("an invalid value for {key}")
    }
}

/// A hint that is left out has its default, which is always the cautious one.
fn mend_annotations(annotations: Node<'_>) -> Result<Edit, Unmendable> {
    if !annotations.is_object() {
        return Ok(Edit::Remove);
    }
    let edited = edit_members(annotations, |key, value| {
        Ok(match key {
            "title" => keep_if(value.is_string()),
            "readOnlyHint" | "destructiveHint" | "idempotentHint" | "openWorldHint" => {
                keep_if(value.is_boolean())
            }
            _ => Edit::Keep,
        })
    })?;
    Ok(edited.map_or(Edit::Keep, Edit::Replace))
}

fn is_icon(icon: Node<'_>) -> bool {
    let is_valid = |(key, value): (Node<'_>, Node<'_>)| match &*key.string().unwrap_or_default() {
        "src" | "mimeType" => value.is_string(),
        "sizes" => is_list_of_strings(value),
        "theme" => is_one_of(value, &["light", "dark"]),
        _ => true,
    };
    icon.get("src").is_some() && icon.members().all(is_valid)
}

fn is_execution(execution: Node<'_>) -> bool {
    let is_known = |support| is_one_of(support, &["required", "optional", "forbidden"]);
    execution.is_object() && execution.get("taskSupport").is_none_or(is_known)
}

/// A tool works without this schema, so one that is beyond mending is left out.
fn mend_output_schema(schema: Node<'_>, era: Era) -> Edit {
    if !schema.is_object() || !is_compilable(schema) {
        return Edit::Remove;
    }
    if era == Era::Modern {
        return keep_if(schema.get("$schema").is_none_or(Node::is_string));
    }
    // Unlike arguments, a result that nobody has called an object may well be something else.
    if schema.get("type").is_none() && schema.get("properties").is_none() {
        return Edit::Remove;
    }
    mend_object_schema(schema, era).unwrap_or(Edit::Remove)
}

/// Mends a schema that has to describe an object.
fn mend_object_schema(schema: Node<'_>, era: Era) -> Result<Edit, Unmendable> {
    if is_nothing(schema) || schema.json().is_true() {
        return Ok(Edit::Replace(any_object()));
    }
    if !schema.is_object() {
        return Err("has an inputSchema that is no schema");
    }
    let mut has_type = false;
    let mut edited = edit_members(schema, |keyword, value| match keyword {
        "type" => {
            has_type = true;
            mend_type(value, schema)
        }
        "properties" => mend_properties(value, era),
        "required" => Ok(mend_required(value)),
        "$schema" => Ok(keep_if(value.is_string())),
        _ => Ok(Edit::Keep),
    })?;
    if !has_type {
        let so_far = edited.as_ref().map_or(schema.json(), JsonBuf::view);
        edited = Some(so_far.with(&["type"], json!("object")));
    }
    Ok(edited.map_or(Edit::Keep, Edit::Replace))
}

fn mend_type(kind: Node<'_>, schema: Node<'_>) -> Result<Edit, Unmendable> {
    if kind.is("object") {
        return Ok(Edit::Keep);
    }
    let name = kind.string().unwrap_or_default();
    let means_object = is_nothing(kind)
        || name.eq_ignore_ascii_case("object")
        || schema::names_type(kind, "object")
        || schema.get("properties").is_some_and(Node::is_object);
    if !means_object {
        return Err("has an inputSchema that describes no object, so no arguments could fit it");
    }
    Ok(Edit::Replace(json!("object").into()))
}

fn mend_properties(properties: Node<'_>, era: Era) -> Result<Edit, Unmendable> {
    if is_nothing(properties) {
        return Ok(Edit::Replace(Json::EMPTY.to_buf()));
    }
    if !properties.is_object() {
        return Err("has an inputSchema whose properties are not an object");
    }
    if properties.members().all(|(_, value)| value.is_object()) {
        return Ok(Edit::Keep);
    }
    let edited = edit_members(properties, |_, property| match property.text() {
        _ if property.is_object() => Ok(Edit::Keep),
        // These are schemas too, but the legacy era allows only objects here.
        "true" | "false" if era == Era::Modern => Ok(Edit::Keep),
        "false" => Ok(Edit::Replace(json!({"not": {}}).into())),
        "true" => Ok(Edit::Replace(Json::EMPTY.to_buf())),
        _ if is_nothing(property) => Ok(Edit::Replace(Json::EMPTY.to_buf())),
        _ if is_one_of(property, &TYPES) => {
            Ok(Edit::Replace(Json::EMPTY.with(&["type"], property.json())))
        }
        _ => Err("has an inputSchema with a property that is no schema"),
    })?;
    Ok(edited.map_or(Edit::Keep, Edit::Replace))
}

fn mend_required(required: Node<'_>) -> Edit {
    if is_list_of_strings(required) {
        return Edit::Keep;
    }
    let names = required.items().chain([required]);
    let names = names.filter(|name| name.is_string() && !is_nothing(*name));
    Edit::Replace(JsonBuf::array(names.map(Node::json)))
}

/// What Go and PHP write for an empty value.
fn is_nothing(value: Node<'_>) -> bool {
    matches!(value.text(), "null" | r#""""#) || (value.is_array() && value.items().next().is_none())
}

fn is_list_of_strings(value: Node<'_>) -> bool {
    value.is_array() && value.items().all(Node::is_string)
}

fn any_object() -> JsonBuf {
    json!({"type": "object"}).into()
}

/// What becomes of one member of an object.
enum Edit {
    Keep,
    Remove,
    Replace(JsonBuf),
}

fn keep_if(is_valid: bool) -> Edit {
    if is_valid { Edit::Keep } else { Edit::Remove }
}

/// The object with `edit` applied to each member. `None` if all of them are kept.
fn edit_members<'a>(
    object: Node<'a>,
    mut edit: impl FnMut(&str, Node<'a>) -> Result<Edit, Unmendable>,
) -> Result<Option<JsonBuf>, Unmendable> {
    let mut edits = Vec::new();
    for (key, value) in object.members() {
        match edit(&key.string().unwrap_or_default(), value)? {
            Edit::Keep => {}
            other => edits.push((key, other)),
        }
    }
    if edits.is_empty() {
        return Ok(None);
    }
    let mut members = Vec::new();
    let mut edits = edits.iter().peekable();
    for (key, value) in object.members() {
        match edits.next_if(|(edited, _)| *edited == key) {
            None | Some((_, Edit::Keep)) => members.push((key.json(), value.json())),
            Some((_, Edit::Replace(new))) => members.push((key.json(), new.view())),
            Some((_, Edit::Remove)) => {}
        }
    }
    Ok(Some(JsonBuf::object(members)))
}
