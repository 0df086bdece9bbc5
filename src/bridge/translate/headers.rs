//! The headers in which a modern request mirrors its body (2026-07-28, Streamable HTTP, "Request
//! Metadata").

use base64::prelude::{BASE64_STANDARD, Engine};

use super::meta;
use crate::net::is_token;
use crate::rpc::{Json, Message};

pub const ANNOTATION: &str = "x-mcp-header";
const MAX_DEPTH: usize = 64;
const MAX_PARAMS: usize = 100;
const MAX_SAFE_INTEGER: f64 = 9_007_199_254_740_991.0;

/// A tool's argument that is mirrored in `Mcp-Param-{name}`.
#[derive(Debug, PartialEq)]
pub struct HeaderParam {
    name: String,
    path: Vec<String>,
}

impl HeaderParam {
    /// What it costs to keep.
    pub fn bytes(&self) -> usize {
        let parts = self.path.iter().chain([&self.name]);
        parts.map(|part| part.len() + size_of::<String>()).sum()
    }

    /// The argument's value as header text, if it is given and has such a form.
    fn value_in(&self, arguments: Json<'_>) -> Option<String> {
        let mut value = arguments;
        for key in &self.path {
            value = value.get(key)?;
        }
        match value.text() {
            word @ ("true" | "false") => Some(word.into()),
            digits if value.is_number() => Some(plain_integer(digits)),
            _ => value.string().map(String::from),
        }
    }
}

/// `version` is for a message that names none. `mirrored` are the parameters of the tool it calls.
pub fn mirror(message: &Message, version: &str, mirrored: &[HeaderParam]) -> Vec<(String, String)> {
    let params = message.at(&["params"]).unwrap_or(Json::EMPTY);
    let own_version = params.string_at(&["_meta", meta::VERSION]);
    let mut headers = Vec::new();
    let mut add = |name: &str, value: &str| headers.push((name.to_owned(), encode(value)));

    add(
        "MCP-Protocol-Version",
        own_version.as_deref().unwrap_or(version),
    );
    if let Some(method) = message.method() {
        add("Mcp-Method", method.name());
    }
    let name_key = message
        .method()
        .and_then(|method| method.traits().name_param);
    if let Some(name) = name_key.and_then(|key| params.string_at(&[key])) {
        add("Mcp-Name", &name);
    }
    for param in mirrored {
        if let Some(value) = params
            .get("arguments")
            .and_then(|given| param.value_in(given))
        {
            add(&format!("Mcp-Param-{}", param.name), &value);
        }
    }
    headers
}

/// A part of a schema that has yet to be searched for annotations.
struct Unvisited<'a> {
    schema: Json<'a>,
    depth: usize,
    /// The argument that it describes, if nothing but `properties` leads to it.
    path: Option<Vec<String>>,
}

/// The annotations of a tool's input schema. The error completes "an x-mcp-header of its schema …".
pub fn header_params<'a>(tool: Json<'a>) -> Result<Vec<HeaderParam>, &'static str> {
    let mut params = Vec::new();
    let mut unvisited = vec![Unvisited {
        schema: tool.get("inputSchema").unwrap_or(Json::EMPTY),
        depth: 0,
        path: Some(Vec::new()),
    }];
    while let Some(Unvisited {
        schema,
        depth,
        path,
    }) = unvisited.pop()
    {
        if depth > MAX_DEPTH {
            return Err("is nested too deeply");
        }
        let mut visit = |schema: Json<'a>, path| {
            if schema.text().contains(ANNOTATION) {
                let depth = depth + 1;
                unvisited.push(Unvisited {
                    schema,
                    depth,
                    path,
                });
            }
        };
        for item in schema.items() {
            visit(item, None);
        }
        for (keyword, value) in schema.members() {
            match &*keyword.string().unwrap_or_default() {
                ANNOTATION => params.push(check(schema, value, path.as_deref(), &params)?),
                // These hold data, in which the annotation's name means nothing.
                "const" | "default" | "enum" | "examples" => {}
                "properties" => {
                    for (name, property) in value.members() {
                        let name = name.string().unwrap_or_default().into_owned();
                        visit(
                            property,
                            path.clone().map(|path| [path, vec![name]].concat()),
                        );
                    }
                }
                "patternProperties" | "dependentSchemas" | "$defs" | "definitions" => {
                    for (_, child) in value.members() {
                        visit(child, None);
                    }
                }
                _ => visit(value, None),
            }
        }
    }
    Ok(params)
}

/// Checks one annotation, whose value is `name`, against the specification's rules.
fn check(
    schema: Json<'_>,
    name: Json<'_>,
    path: Option<&[String]>,
    earlier: &[HeaderParam],
) -> Result<HeaderParam, &'static str> {
    let Some(path @ [_, ..]) = path else {
        return Err("is not on a property that `properties` alone leads to");
    };
    let Some(name) = name.string().filter(|name| is_token(name)) else {
        return Err("is no valid header name");
    };
    let is_repeated = earlier
        .iter()
        .any(|param| param.name.eq_ignore_ascii_case(&name));
    if is_repeated || earlier.len() >= MAX_PARAMS {
        return Err("is given twice, or is one too many");
    }
    if !has_header_type(schema) {
        return Err("is not on a string, an integer or a boolean");
    }
    Ok(HeaderParam {
        name: name.into_owned(),
        path: path.to_vec(),
    })
}

fn has_header_type(schema: Json<'_>) -> bool {
    let mut types: Vec<Json<'_>> = match schema.get("type") {
        Some(several) if several.is_array() => several.items().collect(),
        one => one.into_iter().collect(),
    };
    types.retain(|kind| !kind.is("null"));
    let fits = |kind: &Json<'_>| kind.is("string") || kind.is("integer") || kind.is("boolean");
    !types.is_empty() && types.iter().all(fits)
}

/// Spells `1.0` and `1e0` as `1`, and leaves any other number as it is.
fn plain_integer(digits: &str) -> String {
    match digits.parse::<f64>() {
        Ok(number) if number.fract() == 0.0 && number.abs() <= MAX_SAFE_INTEGER => {
            number.to_string()
        }
        _ => digits.into(),
    }
}

/// Wraps a value in Base64 if a header could not carry it as it is.
fn encode(value: &str) -> String {
    let is_plain = value.bytes().all(|byte| matches!(byte, b' '..=b'~')) && value.trim() == value;
    let looks_encoded = value.starts_with("=?base64?") && value.ends_with("?=");
    if is_plain && !looks_encoded {
        return value.into();
    }
    format!("=?base64?{}?=", BASE64_STANDARD.encode(value))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bridge::testing::*;

    #[test]
    fn a_value_that_no_header_can_carry_is_wrapped_in_base64() {
        assert_eq!(encode("plain"), "plain");
        assert_eq!(encode(" a"), "=?base64?IGE=?=");
        assert_ne!(encode("=?base64?IGE=?="), "=?base64?IGE=?=");
    }

    #[test]
    fn an_annotated_argument_is_mirrored() {
        let count = json!({"type": "integer", "x-mcp-header": "Count"});
        let tool = JsonBuf::from(json!({"inputSchema": {"properties": {"count": count}}}));
        let params = header_params(tool.view()).unwrap();
        let call = Message::request(
            id(1),
            Method::CallTool,
            json!({"name": "a", "arguments": {"count": 2.0}}),
        );
        let headers = mirror(&call, "2026-07-28", &params);
        assert!(headers.contains(&("Mcp-Name".into(), "a".into())));
        assert!(headers.contains(&("Mcp-Param-Count".into(), "2".into())));
    }
}
