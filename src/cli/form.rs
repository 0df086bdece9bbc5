//! Puts a server's elicitation, or our own request for a confirmation, to the person at the terminal.

use serde_json::{Map, Value, json};

use super::arguments::convert;
use super::request_error::RequestError;
use super::schema::Schema;
use super::terminal::{self, BOLD, DIM, eprint, escape_controls, one_line, paint};

/// Shows a prompt, and returns what is typed. That is `None` at the end of stdin.
type ReadAnswer<'a> = dyn FnMut(&str) -> Result<Option<String>, RequestError> + 'a;

/// Takes the parameters of `elicitation/create`, and returns its result.
pub fn ask(params: &Value, read_answer: &mut ReadAnswer<'_>) -> Result<Value, RequestError> {
    let message = escape_controls(params["message"].as_str().unwrap_or_default());
    eprint(format!("{} {message}", paint(BOLD, "The server asks:")));
    if let Some(url) = params["url"].as_str() {
        eprint(format!("\n  {}\n", one_line(url)));
        let will_open = confirm("Will you open that page?", read_answer)?;
        let action = if will_open { "accept" } else { "decline" };
        return Ok(json!({"action": action}));
    }
    let Some(content) = fill_in(Schema::new(&params["requestedSchema"]), read_answer)? else {
        return Ok(json!({"action": "cancel"}));
    };
    if !confirm("Send that?", read_answer)? {
        return Ok(json!({"action": "decline"}));
    }
    Ok(json!({"action": "accept", "content": content}))
}

/// Whether the form is the single box with which the bridge asks for a confirmation.
pub fn is_confirmation(params: &Value) -> bool {
    params["requestedSchema"]["required"] == json!(["allow"])
}

/// Like [`ask`], for the bridge's own question.
pub fn confirm_call(
    params: &Value,
    read_answer: &mut ReadAnswer<'_>,
) -> Result<Value, RequestError> {
    let message = escape_controls(params["message"].as_str().unwrap_or_default());
    eprint(format!("{} {message}", paint(BOLD, "mcp-ferry asks:")));
    if !confirm("Allow this one call?", read_answer)? {
        return Ok(json!({"action": "decline"}));
    }
    Ok(json!({"action": "accept", "content": {"allow": true}}))
}

fn confirm(question: &str, read_answer: &mut ReadAnswer<'_>) -> Result<bool, RequestError> {
    read_answer(&format!("{question} [y/N]")).map(terminal::is_yes)
}

/// `None` at the end of stdin.
fn fill_in(
    form: Schema<'_>,
    read_answer: &mut ReadAnswer<'_>,
) -> Result<Option<Map<String, Value>>, RequestError> {
    let mut content = Map::new();
    for (name, field) in form.properties() {
        if let Some(description) = field.get("description").as_str() {
            eprint(paint(DIM, format!("  {}", one_line(description))));
        }
        let is_required = form.required().any(|required| required == name);
        loop {
            let Some(typed) = read_answer(&prompt(name, field, is_required))? else {
                return Ok(None);
            };
            match read(&typed, field) {
                Some(Value::Null) if is_required => {
                    eprint("  This one needs an answer. Ctrl-D cancels.")
                }
                Some(Value::Null) => break,
                Some(value) => {
                    content.insert(name.into(), value);
                    break;
                }
                None => eprint(format!("  Write {}.", one_line(&expected(field)))),
            }
        }
    }
    Ok(Some(content))
}

fn prompt(name: &str, field: Schema<'_>, is_required: bool) -> String {
    let mut notes = vec![expected(field)];
    match field.get("default") {
        Value::Null if is_required => {}
        Value::Null => notes.push("optional".into()),
        default => notes.push(format!("Enter for {default}")),
    }
    let title = field.get("title").as_str().unwrap_or(name);
    format!("  {} ({}):", one_line(title), one_line(&notes.join("; ")))
}

fn expected(field: Schema<'_>) -> String {
    if let Some(item) = field.item() {
        return format!("any of {}, with commas between", item.choices().join(", "));
    }
    match (field.choices(), field.types().as_slice()) {
        (choices, _) if !choices.is_empty() => format!("one of {}", choices.join(", ")),
        (_, ["boolean"]) => "yes or no".into(),
        (_, ["integer"]) => "a whole number".into(),
        (_, ["number"]) => "a number".into(),
        _ => "text".into(),
    }
}

/// The value that `typed` stands for. `Null` if the field is left empty, and `None` if it does not fit.
fn read(typed: &str, field: Schema<'_>) -> Option<Value> {
    if typed.is_empty() {
        return Some(field.get("default").clone());
    }
    if let Some(item) = field.item() {
        return typed
            .split(',')
            .map(|piece| read_one(piece.trim(), item))
            .collect();
    }
    read_one(typed, field)
}

fn read_one(typed: &str, field: Schema<'_>) -> Option<Value> {
    let choices = field.choices();
    if !choices.is_empty() && !choices.contains(&typed) {
        return None;
    }
    match (field.types().as_slice(), typed.to_lowercase().as_str()) {
        (["boolean"], "y" | "yes") => Some(true.into()),
        (["boolean"], "n" | "no") => Some(false.into()),
        _ => serde_json::from_slice(convert(typed, Some(field))?.as_bytes()).ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn answers_take_the_type_of_their_field() {
        let colours = json!({"type": "array", "items": {"enum": ["red", "green"]}});
        for (typed, field, expected) in [
            ("007", json!({"type": "string"}), Some(json!("007"))),
            ("7", json!({"type": "integer"}), Some(json!(7))),
            ("7.5", json!({"type": "integer"}), None),
            ("No", json!({"type": "boolean"}), Some(json!(false))),
            ("", json!({"type": "number", "default": 2}), Some(json!(2))),
            (
                "b",
                json!({"type": "string", "oneOf": [{"const": "a"}]}),
                None,
            ),
            ("green, red", colours.clone(), Some(json!(["green", "red"]))),
            ("red, blue", colours, None),
        ] {
            assert_eq!(read(typed, Schema::new(&field)), expected, "{typed}");
        }
    }
}
