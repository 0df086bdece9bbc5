//! What a person or a command is shown of a call, and which answer counts as a yes.

use serde_json::json;

use super::refusal::NotConfirmed;
use crate::bridge::calls::Call;
use crate::bridge::config::Config;
use crate::rpc::{Json, JsonBuf, Message, excerpt, has_duplicate_key, has_other_spelling};
use crate::user::text::visible;

/// Arguments up to this length are shown as they are. More would not be read.
const WHOLE_CHARACTERS: usize = 2000;
/// In longer arguments, a value is cut to this many characters, and a list to this many items.
const VALUE_CHARACTERS: usize = 200;
const LIST_ITEMS: usize = 20;
const MAX_DEPTH: usize = 16;
/// No host shows more.
const MAX_BYTES: usize = 32 * 1024;

/// The parameters of the elicitation. The box starts unticked, because some hosts accept a form
/// with its defaults unasked.
pub fn form(call: &Call, config: &Config) -> Result<JsonBuf, NotConfirmed> {
    let tool = visible(&excerpt(call.tool().unwrap_or_default()));
    let server = server_name(config);
    let arguments = describe(arguments(call));
    if arguments.len() > MAX_BYTES {
        return Err(NotConfirmed::CannotAsk(
            "it has more arguments than a question can show",
        ));
    }
    let message = format!("Run the tool \"{tool}\" of {server}?\n\n{arguments}");
    let allow = json!({"type": "boolean", "title": "Allow this one call", "default": false});
    let schema = json!({"type": "object", "properties": {"allow": allow}, "required": ["allow"]});
    Ok(json!({"message": message, "requestedSchema": schema}).into())
}

/// What `--confirm-command` gets on its stdin. The arguments keep their exact bytes.
pub fn for_command(call: &Call, config: &Config) -> JsonBuf {
    let facts = json!({
        "version": 1,
        "server": server_name(config),
        "url": config.server.masked(),
        "tool": call.tool(),
        "route": config.routes.name(call.route()),
    });
    JsonBuf::from(facts).with(&["arguments"], arguments(call))
}

/// `result` is `None` if the host has answered with an error.
pub fn read_answer(result: Option<Json<'_>>) -> Result<(), NotConfirmed> {
    let result = result.ok_or(NotConfirmed::CannotAsk(
        "the host could not show the question",
    ))?;
    let is_accepted = result
        .get("action")
        .is_some_and(|action| action.is("accept"));
    let is_ticked = result.at(&["content", "allow"]).is_some_and(Json::is_true);
    if is_accepted && is_ticked {
        Ok(())
    } else {
        Err(NotConfirmed::Declined)
    }
}

/// Whether the server could read other arguments in the call than those that are shown.
pub fn is_ambiguous(request: &Message) -> bool {
    let params = request.at(&["params"]).unwrap_or(Json::EMPTY);
    has_duplicate_key(params)
        || has_other_spelling(params, "arguments")
        || params.get("arguments").is_some_and(has_duplicate_key)
}

fn server_name(config: &Config) -> String {
    config
        .name
        .clone()
        .unwrap_or_else(|| config.server.masked())
}

fn arguments(call: &Call) -> Json<'_> {
    let given = call
        .message()
        .and_then(|request| request.at(&["params", "arguments"]));
    given.unwrap_or(Json::EMPTY)
}

fn describe(arguments: Json<'_>) -> String {
    if arguments.text().chars().nth(WHOLE_CHARACTERS).is_none() {
        return format!("Arguments: {}", visible(arguments.text()));
    }
    format!(
        "Arguments, with long values shortened (allowing the call allows the rest unseen): {}",
        visible(&shortened(arguments, 0))
    )
}

/// The value with every key of its objects, so that a long value cannot push another out of sight.
fn shortened(value: Json<'_>, depth: usize) -> String {
    let text = value.text();
    let Some((end, _)) = text.char_indices().nth(VALUE_CHARACTERS) else {
        return text.into();
    };
    if value.is_object() && depth < MAX_DEPTH {
        let show = |(key, value)| format!("{key}:{}", shortened(value, depth + 1));
        let members: Vec<String> = value.members().map(show).collect();
        return format!("{{{}}}", members.join(","));
    }
    if value.is_array() && depth < MAX_DEPTH {
        let first = value.items().take(LIST_ITEMS);
        let mut items: Vec<String> = first.map(|item| shortened(item, depth + 1)).collect();
        let more = value.items().count() - items.len();
        if more > 0 {
            items.push(format!("…({more} more items)"));
        }
        return format!("[{}]", items.join(","));
    }
    format!("{}…({} more bytes)", &text[..end], text.len() - end)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn json(text: &str) -> Json<'_> {
        Json::parse(text).unwrap()
    }

    #[test]
    fn only_an_accepted_form_that_is_ticked_is_a_yes() {
        let is_yes = |text| read_answer(Some(json(text))).is_ok();
        assert!(is_yes(r#"{"action":"accept","content":{"allow":true}}"#));
        assert!(!is_yes(r#"{"action":"accept"}"#));
        assert!(!is_yes(r#"{"action":"accept","content":{"allow":false}}"#));
        assert!(!is_yes(r#"{"action":"cancel","content":{"allow":true}}"#) && !is_yes("{}"));
    }

    #[test]
    fn long_arguments_are_said_to_be_cut() {
        assert_eq!(describe(json("\"a\u{202E}\"")), "Arguments: \"a\\u{202e}\"");
        let long = format!("\"{}\"", "é".repeat(3000));
        assert!(describe(json(&long)).ends_with("é…(5603 more bytes)"));
    }
}
