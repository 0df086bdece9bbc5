//! A legacy host with a modern server: we play the session that the server no longer has.

use serde_json::{Value, json};

use super::meta::{self, FIRST_MODERN, LAST_LEGACY};
use super::modern_host::is_url_elicitation;
use crate::rpc::{Id, Json, JsonBuf, Message, Method};

/// What a legacy host says once, and a modern request has to repeat each time.
pub struct ClientMeta<'a> {
    pub version: &'a str,
    pub client_info: JsonBuf,
    pub capabilities: JsonBuf,
    pub log_level: Option<&'a str>,
}

pub fn modern_request(request: Message, client: &ClientMeta<'_>) -> Message {
    let params = request.at(&["params"]).unwrap_or(Json::EMPTY);
    let fields = params
        .get("_meta")
        .unwrap_or(Json::EMPTY)
        .with(&[meta::VERSION], Value::from(client.version))
        .with(&[meta::CLIENT_INFO], &client.client_info)
        .with(&[meta::CAPABILITIES], &client.capabilities)
        .with_some(&[meta::LOG_LEVEL], client.log_level.map(Value::from));
    let params = params.with(&["_meta"], fields);
    request.edited(|json| json.with(&["params"], params))
}

/// The result of `initialize`, made from that of `server/discover`.
pub fn initialize_result(
    discovery: Json<'_>,
    asked_version: &str,
    server_host: Option<&str>,
) -> JsonBuf {
    let is_legacy_version = !asked_version.is_empty() && asked_version < FIRST_MODERN;
    let version = if is_legacy_version {
        asked_version
    } else {
        LAST_LEGACY
    };
    let capabilities = discovery
        .get("capabilities")
        .unwrap_or(Json::EMPTY)
        .to_buf();
    let server_info = discovery.at(&["_meta", meta::SERVER_INFO]);
    let outline = json!({
        "protocolVersion": version,
        "capabilities": {},
        "serverInfo": {"name": server_host, "version": "unknown"},
    });
    JsonBuf::from(outline)
        .with(
            &["capabilities"],
            capabilities.without(&meta::TASKS_EXTENSION),
        )
        .with_some(&["serverInfo"], server_info.or(discovery.get("serverInfo")))
        .with_some(&["instructions"], discovery.get("instructions"))
}

/// The modern revision that a server names in answer to an `initialize` that asked for a legacy one.
pub fn unasked_modern_revision(initialize: &Message, reply: &Message) -> Option<String> {
    let asked = initialize.string_at(&["params", "protocolVersion"])?;
    let named = reply.string_at(&["result", "protocolVersion"])?;
    (!is_modern(&asked) && is_modern(&named)).then(|| named.into_owned())
}

/// A legacy host quits when `initialize` brings a modern revision. A server that names one and yet
/// holds a session speaks the host's era after all.
pub fn with_asked_revision(request: &Message, reply: Message) -> Message {
    if !request.is(Method::Initialize) {
        return reply;
    }
    let asked = request
        .string_at(&["params", "protocolVersion"])
        .unwrap_or_default();
    let result = reply
        .at(&["result"])
        .map(|result| in_legacy_revision(result, &asked));
    reply.edited(|json| json.with_some(&["result"], result))
}

/// The result of an `initialize`, with the `asked` revision in place of a modern one.
pub fn in_legacy_revision(result: Json<'_>, asked: &str) -> JsonBuf {
    let named = result.string_at(&["protocolVersion"]).unwrap_or_default();
    if !is_modern(&named) || asked.is_empty() || is_modern(asked) {
        return result.to_buf();
    }
    result.with(&["protocolVersion"], Value::from(asked))
}

fn is_modern(revision: &str) -> bool {
    revision >= FIRST_MODERN
}

/// Fixes what the legacy schema forbids: structured output that is not an object.
pub fn legacy_reply(method: Option<&Method>, reply: Message) -> Message {
    match method {
        Some(Method::CallTool) => reply.edited(wrap_structured_content),
        _ => reply,
    }
}

/// The legacy request that asks the host for one input.
pub fn request_for(input: Json<'_>, id: &Id) -> Message {
    let method = input.string_at(&["method"]).unwrap_or_default();
    let mut params = input.get("params").unwrap_or(Json::EMPTY).to_buf();
    // The legacy schema requires an id for an elicitation that happens at a URL.
    if is_url_elicitation(params.view()) {
        params = params.with_default(&["elicitationId"], id);
    }
    Message::request(id.clone(), &*method, params)
}

fn wrap_structured_content(reply: &JsonBuf) -> JsonBuf {
    let path = ["result", "structuredContent"];
    match reply.at(&path) {
        Some(content) if !content.is_object() => {
            reply.with(&path, Json::EMPTY.with(&["result"], content))
        }
        _ => reply.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bridge::testing::*;

    #[test]
    fn structured_content_that_is_no_object_is_wrapped() {
        let reply = Message::result(&id(1), json!({"structuredContent": [1]}));
        let reply = legacy_reply(Some(&Method::CallTool), reply);
        assert_eq!(
            value(reply.json())["result"]["structuredContent"],
            json!({"result": [1]})
        );
    }
}
