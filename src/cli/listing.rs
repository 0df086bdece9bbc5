//! Fetches a server's lists through all their pages, and prints their items.

use std::io;

use serde_json::{Value, json};

use super::request_error::RequestError;
use super::schema::Schema;
use super::session::{Session, to_value};
use super::terminal::{self, ACCENT, BOLD, DIM, GOOD, one_line, paint, wrap_after};
use crate::rpc::{Json, JsonBuf, code, excerpt};

const MAX_PAGES: usize = 1000;

/// The exact text of each tool. A server that declares no tools may refuse to list them.
pub fn tools_as_sent(
    session: &mut Session<'_>,
    server_info: &Value,
) -> Result<Vec<JsonBuf>, RequestError> {
    let declares_tools = !server_info["capabilities"]["tools"].is_null();
    match named_tools(session) {
        Err(RequestError::Rpc(error)) if error.stage.is_none() && !declares_tools => Ok(Vec::new()),
        listed => listed,
    }
}

pub fn named_tools(session: &mut Session<'_>) -> Result<Vec<JsonBuf>, RequestError> {
    let mut tools = all(session, "tools/list", "tools")?;
    tools.retain(|tool| tool.view().string_at(&["name"]).is_some());
    Ok(tools)
}

/// A server that does not know the method has no such items.
pub fn all_if_offered(
    session: &mut Session<'_>,
    method: &str,
    key: &str,
) -> Result<Vec<Value>, RequestError> {
    match all(session, method, key) {
        Err(RequestError::Rpc(error)) if error.json["code"] == code::METHOD_NOT_FOUND => {
            Ok(Vec::new())
        }
        listed => Ok(listed?.iter().map(to_value).collect()),
    }
}

/// `key` is the member of each page that holds the items.
fn all(session: &mut Session<'_>, method: &str, key: &str) -> Result<Vec<JsonBuf>, RequestError> {
    let malformed = |cause: String| RequestError::local(&cause, "tell the server's operator");
    let mut items = Vec::new();
    let mut params = json!({});
    // The bridge ends a list whose cursors lead in a circle.
    for _ in 0..MAX_PAGES {
        let page = session.request(method, params)?;
        let Some(listed) = page.at(&[key]).filter(|listed| listed.is_array()) else {
            return Err(malformed(format!(
                "the server's result has no list of {key}"
            )));
        };
        items.extend(listed.items().map(Json::to_buf));

        let Some(cursor) = page.view().string_at(&["nextCursor"]) else {
            return Ok(items);
        };
        params = json!({"cursor": cursor});
    }
    Err(malformed(format!(
        "the pages of the server's {key} never end"
    )))
}

/// The item's name and parameters, in the form that the command line takes them.
pub fn signature(item: &Value, schema: Schema<'_>, remark: Option<&str>) -> String {
    let mut words = Vec::new();
    for (name, parameter) in schema.properties() {
        let key = paint(ACCENT, one_line(name));
        let kind = paint(DIM, one_line(&parameter.describe()));
        if schema.required().any(|required| required == name) {
            words.push(format!("{key}={kind}"));
        } else {
            words.push(format!("[{key}={kind}]"));
        }
    }
    words.extend(remark.map(|remark| paint(GOOD, remark)));
    let name = paint(BOLD, one_line(item["name"].as_str().unwrap_or_default()));
    if words.is_empty() {
        return name;
    }
    wrap_after(&format!("{name} "), &words.join(" "))
}

/// Prints `heading`, and below it the start of the item's description.
pub fn print_item(heading: &str, item: &Value) -> io::Result<()> {
    terminal::print(heading)?;
    let description = item["description"].as_str().or(item["title"].as_str());
    let first_paragraph = description.unwrap_or_default().trim().split("\n\n").next();
    if let Some(paragraph) = first_paragraph.filter(|text| !text.is_empty()) {
        terminal::print(wrap_after("    ", &excerpt(paragraph)))?;
    }
    terminal::print("")
}
