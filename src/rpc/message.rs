//! One JSON-RPC message: its text, and what its envelope says.

use std::borrow::Cow;

use serde_json::json;

use super::ambiguity::is_spelling_of;
use super::{Id, Json, JsonBuf, JsonText, Method};

const ENVELOPE: [&str; 6] = ["jsonrpc", "id", "method", "params", "result", "error"];

/// The error codes that JSON-RPC and MCP define.
pub mod code {
    pub const INVALID_REQUEST: i64 = -32600;
    pub const METHOD_NOT_FOUND: i64 = -32601;
    pub const INVALID_PARAMS: i64 = -32602;
    pub const INTERNAL_ERROR: i64 = -32603;
    pub const HEADER_MISMATCH: i64 = -32020;
    pub const MISSING_CAPABILITY: i64 = -32021;
    pub const UNSUPPORTED_VERSION: i64 = -32022;
    /// Retired in 2026-07-28.
    pub const RESOURCE_NOT_FOUND: i64 = -32002;
    /// Retired in 2026-07-28.
    pub const URL_ELICITATION_REQUIRED: i64 = -32042;
}

#[derive(Clone, Debug)]
pub struct Message {
    json: JsonBuf,
    kind: Kind,
    id: Option<Id>,
    /// A response has none.
    method: Option<Method>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Request,
    Notification,
    Result,
    /// The only kind that may lack a usable id although it needs one.
    Error,
}

impl Message {
    const MAX_METHOD_BYTES: usize = 1024;

    /// Checks the envelope. The error completes the sentence "the message is not JSON-RPC: …".
    pub fn scan(json: JsonBuf) -> Result<Self, String> {
        if !json.view().is_object() {
            return Err("it is not an object".into());
        }
        let [version, id, method, params, result, error] = envelope_members(&json)?;
        if !version.is_some_and(|version| version.is("2.0")) {
            return Err(r#"it lacks "jsonrpc":"2.0""#.into());
        }
        if let Some(params) = params {
            if !(params.is_object() || params.is_array() || params.is_null()) {
                return Err(r#"its "params" is not an object"#.into());
            }
            if has_two_names(&json, params) {
                return Err(r#"it has a duplicate "name" key"#.into());
            }
        }
        let kind = match (method, result, error) {
            (Some(_), None, None) if id.is_some() => Kind::Request,
            (Some(_), None, None) => Kind::Notification,
            (None, Some(_), None) => Kind::Result,
            (None, None, Some(error)) if is_error_object(error) => Kind::Error,
            (None, None, Some(_)) => return Err(r#"its "error" lacks a code or a message"#.into()),
            _ => return Err(r#"it needs exactly one of "method", "result" and "error""#.into()),
        };
        let id = id.and_then(Id::read);
        if id.is_none() && matches!(kind, Kind::Request | Kind::Result) {
            return Err(format!(
                "its id is not a number or a string of up to {} bytes",
                Id::MAX_BYTES
            ));
        }
        let method = match method.map(Json::string) {
            None => None,
            Some(Some(method)) if method.len() <= Self::MAX_METHOD_BYTES => {
                Some(Method::from(&*method))
            }
            Some(_) => return Err(r#"its "method" is not a short string"#.into()),
        };
        Ok(Self {
            json,
            kind,
            id,
            method,
        })
    }

    pub fn request(id: Id, method: impl Into<Method>, params: impl JsonText) -> Self {
        Self::notification(method, params).with_id(&id)
    }

    pub fn notification(method: impl Into<Method>, params: impl JsonText) -> Self {
        let method = method.into();
        let envelope = JsonBuf::from(json!({"jsonrpc": "2.0", "method": method.name()}));
        let json = envelope.with(&["params"], params);
        Self {
            json,
            kind: Kind::Notification,
            id: None,
            method: Some(method),
        }
    }

    pub fn result(id: &Id, result: impl JsonText) -> Self {
        Self::response(id, Kind::Result, "result", result)
    }

    pub fn error(id: &Id, error: impl JsonText) -> Self {
        Self::response(id, Kind::Error, "error", error)
    }

    fn response(id: &Id, kind: Kind, key: &str, value: impl JsonText) -> Self {
        let json = JsonBuf::from(json!({"jsonrpc": "2.0"}))
            .with(&["id"], id)
            .with(&[key], value);
        Self {
            json,
            kind,
            id: Some(id.clone()),
            method: None,
        }
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    pub fn is_response(&self) -> bool {
        matches!(self.kind, Kind::Result | Kind::Error)
    }

    pub fn id(&self) -> Option<&Id> {
        self.id.as_ref()
    }

    /// `None` for a response.
    pub fn method(&self) -> Option<&Method> {
        self.method.as_ref()
    }

    pub fn is(&self, method: Method) -> bool {
        self.method == Some(method)
    }

    pub fn json(&self) -> &JsonBuf {
        &self.json
    }

    pub fn bytes(&self) -> usize {
        self.json.as_bytes().len()
    }

    pub fn at(&self, path: &[&str]) -> Option<Json<'_>> {
        self.json.at(path)
    }

    pub fn string_at(&self, path: &[&str]) -> Option<Cow<'_, str>> {
        self.at(path)?.string()
    }

    pub fn error_code(&self) -> Option<i64> {
        if self.kind != Kind::Error {
            return None;
        }
        self.at(&["error", "code"])?.integer()
    }

    /// The cursor of the page that follows this one, in a list of any kind. Even an empty one counts.
    pub fn next_cursor(&self) -> Option<Json<'_>> {
        let cursor = self.at(&["result", "nextCursor"])?;
        (!cursor.is_null()).then_some(cursor)
    }

    /// Whether it is a result in which a tool reports its own failure.
    pub fn is_tool_error(&self) -> bool {
        self.at(&["result", "isError"]).is_some_and(Json::is_true)
    }

    /// Whether a modern server wants input from the host before it can finish the call.
    pub fn asks_for_input(&self) -> bool {
        let kind = self.at(&["result", "resultType"]);
        kind.is_some_and(|kind| kind.is("input_required"))
    }

    /// The token under which a request asks to hear of progress.
    pub fn progress_token(&self) -> Option<Json<'_>> {
        self.at(&["params", "_meta", "progressToken"])
    }

    /// The same message under `id`, spelt exactly so. A notification becomes a request.
    #[must_use]
    pub fn with_id(mut self, id: &Id) -> Self {
        if self
            .id
            .as_ref()
            .is_none_or(|own| own.spelling() != id.spelling())
        {
            self.json = self.json.with(&["id"], id);
            self.id = Some(id.clone());
        }
        if self.kind == Kind::Notification {
            self.kind = Kind::Request;
        }
        self
    }

    /// Applies an edit that leaves the envelope as it is.
    #[must_use]
    pub fn edited(mut self, edit: impl FnOnce(&JsonBuf) -> JsonBuf) -> Self {
        self.json = edit(&self.json);
        self
    }
}

/// Finds the members of the envelope. Parsers differ on which of two equal keys counts, and some
/// ignore letter case. So each key may stand only once, and only as JSON-RPC spells it.
fn envelope_members(json: &JsonBuf) -> Result<[Option<Json<'_>>; ENVELOPE.len()], String> {
    let mut found = [None; ENVELOPE.len()];
    for (name, value) in json.members_of(json.view()) {
        let name = name.string().unwrap_or_default();
        let mut slots = ENVELOPE.iter().zip(&mut found);
        let Some((key, slot)) = slots.find(|(key, _)| is_spelling_of(&name, key)) else {
            continue;
        };
        if slot.replace(value).is_some() {
            return Err(format!("it has a duplicate \"{key}\" key"));
        }
        if name != *key {
            return Err(format!("it has another spelling of the key \"{key}\""));
        }
    }
    Ok(found)
}

/// The name chooses a call's credential, so the server must not be able to read another.
fn has_two_names(json: &JsonBuf, params: Json<'_>) -> bool {
    let keys = json.members_of(params).filter_map(|(key, _)| key.string());
    keys.filter(|key| is_spelling_of(key, "name")).count() > 1
}

fn is_error_object(error: Json<'_>) -> bool {
    error.get("code").and_then(Json::integer).is_some()
        && error.get("message").and_then(Json::string).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_that_folds_to_another_is_a_duplicate() {
        for twin in ["PARAMS", "paramſ"] {
            let json = json!({"jsonrpc": "2.0", "method": "m", "params": {}, twin: {}});
            assert!(
                Message::scan(json.into())
                    .unwrap_err()
                    .contains("duplicate"),
                "{twin}"
            );
        }
    }
}
