//! The edits to a list of tools and to their results, as pure functions.

use serde_json::json;

use super::ToolList;
use super::mend::mend;
use crate::approvals::canonical;
use crate::bridge::terms::Era;
use crate::bridge::translate::headers::header_params;
use crate::rpc::{Json, JsonBuf, Level, LogEntry, Message};

/// Leaves out each tool whose `x-mcp-header` is invalid, as the specification requires of a modern
/// client. Returns a warning for each.
pub fn drop_invalid_header_tools(list: &mut ToolList<'_>) -> Vec<LogEntry> {
    let mut warnings = Vec::new();
    list.retain(|tool| {
        let Err(why) = header_params(tool.as_sent()) else {
            return true;
        };
        warnings.push(tool.left_out(&format!("an x-mcp-header of its schema {why}")));
        false
    });
    warnings
}

/// Leaves out what has no name, with one warning for all of it.
pub fn drop_nameless(list: &mut ToolList<'_>) -> Option<LogEntry> {
    let before = list.tools().len();
    list.retain(|tool| !tool.name().is_empty());
    let message = "the server lists a tool without a name, which is left out";
    (list.tools().len() < before).then(|| LogEntry::new(Level::Warn, "tool-dropped", message))
}

/// Mends each tool that breaks the specification, or else leaves it out with a warning.
pub fn mend_all(list: &mut ToolList<'_>, era: Era) -> Vec<LogEntry> {
    let mut warnings = Vec::new();
    list.retain(|tool| {
        if !tool.findings.needs_mending {
            return true;
        }
        match mend(tool.definition(), era) {
            Ok(mended) => {
                tool.edit(|_| Some(mended?.definition));
                true
            }
            Err(why) => {
                warnings.push(tool.left_out(&format!("it {why}")));
                false
            }
        }
    });
    warnings
}

/// A legacy host takes only objects as structured output. The content is wrapped in one, but the
/// schema is not, because that would break its `$ref`s.
pub fn without_non_object_output_schema(tool: Json<'_>) -> Option<JsonBuf> {
    let kind = tool.at(&["outputSchema", "type"]);
    if kind.is_some_and(|kind| kind.is("object")) {
        return None;
    }
    without_output_schema(tool)
}

/// Some hosts refuse a tool for that schema's dialect, and an interim result fits no schema.
pub fn without_output_schema(tool: Json<'_>) -> Option<JsonBuf> {
    tool.without(&["outputSchema"])
}

/// Moves the structured content of a tool's result into its content, as text: `--text-results`.
/// Left in place, it is all that some hosts would show. `path` leads to the result.
pub fn with_structure_as_text(reply: Message, path: &[&str]) -> Message {
    let member = |key| [path, &[key]].concat();
    let Some(structure) = reply.at(&member("structuredContent")) else {
        return reply;
    };
    let content = reply.at(&member("content")).unwrap_or(Json::EMPTY);
    // The specification asks servers to add this text themselves, and many do.
    let meaning = canonical(structure.text());
    let is_the_same = |item: Json<'_>| {
        let text = item.string_at(&["text"]).unwrap_or_default();
        Json::parse(&text).is_ok_and(|json| canonical(json.text()) == meaning)
    };
    let text = JsonBuf::from(json!({"type": "text", "text": structure.text()}));
    let mut items = Vec::from_iter(content.items());
    if !structure.is_null() && !content.items().any(is_the_same) {
        items.push(text.view());
    }
    let json = reply.json().without(&member("structuredContent"));
    let json = json.with(&member("content"), JsonBuf::array(items));
    reply.edited(|_| json)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bridge::testing::*;

    fn edited(tools: Value, edit: impl FnOnce(&mut ToolList<'_>)) -> Value {
        let reply = ToolList::edit(
            Message::result(&id(1), json!({"tools": tools})),
            |_| Default::default(),
            edit,
        );
        value(reply.json())["result"]["tools"].clone()
    }

    #[test]
    fn a_tool_with_an_invalid_annotation_is_left_out() {
        let tool = |name, kind| {
            let region = json!({"type": kind, "x-mcp-header": "Region"});
            json!({"name": name, "inputSchema": {"properties": {"region": region}}})
        };
        let tools = json!([tool("good", "string"), tool("bad", "object")]);
        let kept = edited(tools, |list| {
            assert_eq!(drop_invalid_header_tools(list).len(), 1)
        });
        assert_eq!(kept, json!([tool("good", "string")]));
    }

    #[test]
    fn only_the_output_schema_is_left_out() {
        let tools = json!([{"name": "a", "outputSchema": {}}, {"name": "b"}]);
        assert_eq!(
            edited(tools, |list| list.edit_each(without_output_schema)),
            json!([{"name": "a"}, {"name": "b"}])
        );
    }
}
