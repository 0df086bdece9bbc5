//! Finds the arguments that a tool's input schema declares, and takes one out.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::bridge::tools::schema::resolve;
use crate::rpc::{Index, Json, JsonBuf};

/// How many schemas may describe one tool's arguments.
const MAX_PARTS: usize = 1000;
/// The keywords that say, for an argument, which others it calls for or which schema then applies.
const DEPENDENCIES: [&str; 3] = ["dependentRequired", "dependentSchemas", "dependencies"];

/// `None` if the schema refers to something that we cannot follow.
pub fn declared_keys(tool: Json<'_>) -> Option<BTreeSet<String>> {
    let mut keys = BTreeSet::new();
    for part in parts(tool.get("inputSchema").unwrap_or(Json::EMPTY))? {
        let properties = member(part, "properties").members().map(|(key, _)| key);
        let names = properties.chain(member(part, "required").items());
        keys.extend(names.filter_map(Json::string).map(String::from));
    }
    Some(keys)
}

/// The tool with a schema that does not mention this argument.
pub fn without_key(tool: Json<'_>, key: &str) -> Option<JsonBuf> {
    let mut schema = with_referred_property_moved(tool.get("inputSchema")?, key);
    // One part may lie within another, so they are edited one at a time.
    while let Some(parts) = parts(schema.view()) {
        let Some((part, edited)) = parts
            .iter()
            .find_map(|&part| Some((part, without_mention(part, key)?)))
        else {
            break;
        };
        // The only part is the root. Most schemas are like that.
        if parts.len() == 1 {
            return Some(tool.with(&["inputSchema"], edited));
        }
        schema = schema.view().replacing([(part, edited)]);
    }
    Some(tool.with(&["inputSchema"], schema))
}

/// `None` if the part does not mention the key.
fn without_mention(part: Json<'_>, key: &str) -> Option<JsonBuf> {
    let mut edited = part.without(&["properties", key]);
    let mut apply = |edit: &dyn Fn(Json<'_>) -> Option<JsonBuf>| {
        if let Some(next) = edit(edited.as_ref().map_or(part, JsonBuf::view)) {
            edited = Some(next);
        }
    };
    if part.text().contains("\"dependen") {
        for keyword in DEPENDENCIES {
            apply(&|part| without_dependents(part, keyword, key));
            apply(&|part| {
                let lists = member(part, keyword).members().map(|(_, list)| list);
                without_name(part, lists, key)
            });
        }
    }
    apply(&|part| without_name(part, part.get("required"), key));
    edited
}

/// Takes out what depends on the key. That is always given, so the arguments that it calls for are
/// always required. A schema that depends on it is left to the server.
fn without_dependents(part: Json<'_>, keyword: &str, key: &str) -> Option<JsonBuf> {
    let dependents = part.at(&[keyword, key])?;
    let rest = part.without(&[keyword, key])?;
    if !dependents.is_array() {
        return Some(rest);
    }
    let mut seen = BTreeSet::new();
    let names = member(part, "required").items().chain(dependents.items());
    let required = JsonBuf::array(names.filter(|name| seen.insert(name.text())));
    Some(rest.with(&["required"], required))
}

/// Takes the key out of these lists of the part's. `None` if none of them has it.
fn without_name<'a>(
    part: Json<'a>,
    lists: impl IntoIterator<Item = Json<'a>>,
    key: &str,
) -> Option<JsonBuf> {
    let mut edits = Vec::new();
    for list in lists {
        if list.items().any(|name| name.is(key)) {
            let others = list.items().filter(|name| !name.is(key));
            edits.push((list, JsonBuf::array(others)));
        }
    }
    (!edits.is_empty()).then(|| part.replacing(edits))
}

/// Zod writes a repeated schema as a `$ref` to the first property that had it. If that is the one
/// which goes, such references lead to a copy under `$defs`.
fn with_referred_property_moved(root: Json<'_>, key: &str) -> JsonBuf {
    // Few schemas have a reference, and reading every string takes time.
    if !root.text().contains('#') {
        return root.to_buf();
    }
    let step = key.replace('~', "~0").replace('/', "~1");
    let old = format!("#/properties/{step}");
    let mut edits = Vec::new();
    for string in root.strings() {
        let text = string.string().unwrap_or_default();
        if let Some(rest) = text.strip_prefix(&old)
            && (rest.is_empty() || rest.starts_with('/'))
        {
            edits.push((
                string,
                Value::from(format!("#/$defs/fixed-{step}{rest}")).into(),
            ));
        }
    }
    if edits.is_empty() {
        return root.to_buf();
    }
    let root = root.replacing(edits);
    root.with_some(
        &["$defs", &format!("fixed-{key}")],
        root.at(&["properties", key]),
    )
}

/// The schemas that describe the arguments as a whole: the root, and what its combinators and
/// references lead to.
fn parts(root: Json<'_>) -> Option<Vec<Json<'_>>> {
    let index = Index::of(root)?;
    let mut parts = Vec::new();
    let mut followed = BTreeSet::new();
    let mut unvisited = vec![index.root()];
    while let Some(part) = unvisited.pop() {
        if parts.len() >= MAX_PARTS {
            return None;
        }
        parts.push(index.json_of(part));
        for (keyword, value) in part.members() {
            match &*keyword.string().unwrap_or_default() {
                "allOf" | "anyOf" | "oneOf" => unvisited.extend(value.items()),
                "then" | "else" => unvisited.push(value),
                "dependentSchemas" | "dependencies" => {
                    let dependents = value.members().map(|(_, dependent)| dependent);
                    unvisited.extend(dependents.filter(|dependent| dependent.is_object()));
                }
                "$ref" | "$dynamicRef" | "$recursiveRef" if followed.insert(value.text()) => {
                    unvisited.push(resolve(index.root(), &value.string()?)?)
                }
                _ => {}
            }
        }
    }
    Some(parts)
}

fn member<'a>(schema: Json<'a>, keyword: &str) -> Json<'a> {
    schema.get(keyword).unwrap_or(Json::EMPTY)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bridge::testing::*;

    fn tool(schema: Value) -> JsonBuf {
        json!({"inputSchema": schema}).into()
    }

    #[test]
    fn references_in_a_circle_end_and_foreign_ones_are_not_guessed_at() {
        let circle = tool(
            json!({"$ref": "#/$defs/a%20b", "$defs": {"a b": {"$ref": "#", "required": ["x"]}}}),
        );
        assert_eq!(declared_keys(circle.view()), Some(["x".into()].into()));
        let foreign = tool(json!({"$ref": "https://example.com/schema"}));
        assert_eq!(declared_keys(foreign.view()), None);
    }

    #[test]
    fn reference_to_the_property_that_goes_still_leads_somewhere() {
        let properties = json!({"from": {"type": "string"}, "to": {"$ref": "#/properties/from"}});
        let edited = without_key(tool(json!({"properties": properties})).view(), "from").unwrap();
        assert_eq!(
            value(&edited)["inputSchema"],
            json!({
                "properties": {"to": {"$ref": "#/$defs/fixed-from"}},
                "$defs": {"fixed-from": {"type": "string"}},
            })
        );
    }
}
