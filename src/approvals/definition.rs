//! The parts of a tool's definition that a model reads or a host acts on.

use std::rc::Rc;

use ring::digest::{SHA256, digest};
use serde::{Deserialize, Deserializer, Serialize, Serializer, ser};
use serde_json::value::RawValue;

use super::canonical::canonical;
use crate::rpc::{Json, is_spelling_of};

/// A tool's definition or a server's instructions, as canonical JSON. Two are equal whatever the
/// order of their keys, and however their strings and numbers were spelled.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Definition(Rc<str>);

/// Stands for a definition in a running bridge.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Digest([u8; 32]);

impl Definition {
    /// Reads one item of `tools/list`, and returns it with its name. `None` if it has no name, or
    /// if the host might read another name than we do.
    pub fn of_tool(tool: Json<'_>) -> Option<(String, Self)> {
        let keys = [
            "name",
            "annotations",
            "description",
            "inputSchema",
            "outputSchema",
            "title",
        ];
        let Some([name, hints, description, input, output, title]) = pick(tool, keys) else {
            return Self::of_ambiguous_tool(tool);
        };
        let keys = ["title", "readOnlyHint", "destructiveHint"];
        let Some([hinted_title, read_only, destructive]) = pick(hints.unwrap_or(Json::EMPTY), keys)
        else {
            return Self::of_ambiguous_tool(tool);
        };
        // These are the specification's defaults, so spelling one out is no change.
        let is_read_only = read_only.is_some_and(Json::is_true);
        let is_harmless = destructive.is_some_and(|hint| hint.text() == "false");
        let word = |yes: bool| Some(if yes { "true" } else { "false" });

        let mut kept = String::with_capacity(tool.text().len() + 64);
        for (key, value) in [
            ("annotatedTitle", hinted_title.map(Json::text)),
            ("description", description.map(Json::text)),
            ("destructive", word(!is_read_only && !is_harmless)),
            ("inputSchema", input.map(Json::text)),
            ("outputSchema", output.map(Json::text)),
            ("readOnly", word(is_read_only)),
            ("title", title.map(Json::text)),
        ] {
            if let Some(value) = value.filter(|value| *value != "null") {
                let separator = if kept.is_empty() { "{\"" } else { ",\"" };
                kept.extend([separator, key, "\":", value]);
            }
        }
        kept.push('}');
        Some((name?.string()?.into(), Self::of_text(&kept)))
    }

    /// `None` if the tool has no name, or if the host might read another than we do.
    pub fn name_of(tool: Json<'_>) -> Option<String> {
        let [name] = pick(tool, ["name"])?;
        Some(name?.string()?.into())
    }

    /// Hosts may differ on what such a tool says, so all of it counts.
    fn of_ambiguous_tool(tool: Json<'_>) -> Option<(String, Self)> {
        Some((Self::name_of(tool)?, Self::of_text(tool.text())))
    }

    /// No instructions count as an empty string.
    pub fn of_instructions(given: Option<Json<'_>>) -> Self {
        let given = given.filter(|text| !text.is_null());
        Self::of_text(given.map_or("\"\"", Json::text))
    }

    fn of_text(json: &str) -> Self {
        Self(canonical(json).into())
    }

    /// Whether these are no instructions at all.
    pub fn is_empty(&self) -> bool {
        self.text() == "\"\""
    }

    pub fn text(&self) -> &str {
        &self.0
    }

    pub fn digest(&self) -> Digest {
        Digest::of(self.text())
    }
}

impl Digest {
    pub fn of(text: &str) -> Self {
        let mut bytes = [0; 32];
        bytes.copy_from_slice(digest(&SHA256, text.as_bytes()).as_ref());
        Self(bytes)
    }
}

/// The values of these keys. `None` if one stands twice or in other letter case, since some
/// parsers take `Description` for `description`.
fn pick<'a, const N: usize>(object: Json<'a>, keys: [&str; N]) -> Option<[Option<Json<'a>>; N]> {
    let mut values = [None; N];
    for (key, value) in object.members() {
        let key = key.string()?;
        let mut slots = keys.iter().zip(&mut values);
        if let Some((_, slot)) = slots.find(|(wanted, _)| **wanted == key) {
            if slot.replace(value).is_some() {
                return None;
            }
            continue;
        }
        if keys.iter().any(|wanted| is_spelling_of(&key, wanted)) {
            return None;
        }
    }
    Some(values)
}

impl Serialize for Definition {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let raw: &RawValue = serde_json::from_str(self.text()).map_err(ser::Error::custom)?;
        raw.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Definition {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = <&RawValue>::deserialize(deserializer)?;
        Ok(Self::of_text(raw.get()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Option<Definition> {
        Some(Definition::of_tool(Json::parse(text).unwrap())?.1)
    }

    #[test]
    fn order_escapes_defaults_and_other_members_are_no_change() {
        assert_eq!(
            read(r#"{"name":"a","description":"x","inputSchema":{"b":1,"c":2}}"#).unwrap(),
            read(r#"{"inputSchema":{"c":2,"b":1},"description":"\u0078","name":"a","title":null,"_meta":{"at":1},
                "annotations":{"readOnlyHint":false,"destructiveHint":true}}"#).unwrap(),
        );
    }

    #[test]
    fn each_locked_part_is_a_change() {
        for part in [
            r#""title":"t""#,
            r#""Description":"d""#,
            r#""title":null,"title":"t""#,
            r#""outputSchema":{}"#,
            r#""annotations":{"title":"t"}"#,
            r#""Annotations":{"title":"t"}"#,
            r#""annotations":{"readOnlyHint":true}"#,
            r#""annotations":{"ReadOnlyHint":true}"#,
            r#""annotations":{"destructiveHint":false}"#,
        ] {
            assert_ne!(
                read(&format!(r#"{{"name":"a",{part}}}"#)).unwrap(),
                read(r#"{"name":"a"}"#).unwrap()
            );
        }
    }

    #[test]
    fn tool_with_two_names_has_no_definition() {
        assert_eq!(read(r#"{"name":"a","NAME":"b"}"#), None);
    }
}
