//! A list of tools on its way to the host: it is read once, edited, and written once.
//!
//! `Bridge::edit_tool_list` applies the edits in order. The small ones are in `edits.rs`.

pub mod edits;
pub mod mend;
pub mod names;
pub mod portable;
pub mod schema;

use std::borrow::Cow;

use crate::rpc::{Json, JsonBuf, Message};

/// One page of `tools/list`.
pub struct ToolList<'a> {
    sent: Json<'a>,
    tools: Vec<Tool<'a>>,
    /// Our own tools, which follow the server's.
    added: Vec<JsonBuf>,
    has_removed: bool,
    is_last_page: bool,
}

pub struct Tool<'a> {
    name: Cow<'a, str>,
    sent: Json<'a>,
    edited: Option<JsonBuf>,
}

impl<'a> ToolList<'a> {
    /// Returns the reply with its tools edited. If no edit applies, no byte changes.
    pub fn edit(reply: Message, edit: impl FnOnce(&mut ToolList<'_>)) -> Message {
        let Some(mut list) = ToolList::read(&reply) else {
            return reply;
        };
        edit(&mut list);
        if list.is_as_sent() {
            return reply;
        }
        let tools = list.tools.iter().map(Tool::definition);
        let tools = tools.chain(list.added.iter().map(JsonBuf::view));
        let json = reply.json().view().replacing_items(list.sent, tools);
        reply.edited(|_| json)
    }

    fn read(reply: &'a Message) -> Option<Self> {
        let tools = reply.at(&["result", "tools"])?;
        Some(Self {
            sent: tools,
            tools: tools.items().map(Tool::new).collect(),
            added: Vec::new(),
            has_removed: !tools.is_array(),
            is_last_page: next_cursor(reply).is_none(),
        })
    }

    fn is_as_sent(&self) -> bool {
        let has_edits = self.tools.iter().any(|tool| tool.edited.is_some());
        !has_edits && !self.has_removed && self.added.is_empty()
    }

    pub fn tools(&self) -> &[Tool<'a>] {
        &self.tools
    }

    pub fn is_last_page(&self) -> bool {
        self.is_last_page
    }

    /// Keeps the tools for which `keep` is true. It may edit them as well.
    pub fn retain(&mut self, keep: impl FnMut(&mut Tool<'a>) -> bool) {
        let before = self.tools.len();
        self.tools.retain_mut(keep);
        self.has_removed |= self.tools.len() < before;
    }

    /// Replaces each definition for which `edit` gives another.
    pub fn edit_each(&mut self, edit: impl Fn(Json<'_>) -> Option<JsonBuf>) {
        for tool in &mut self.tools {
            tool.edit(&edit);
        }
    }

    pub fn add(&mut self, definition: JsonBuf) {
        self.added.push(definition);
    }
}

impl<'a> Tool<'a> {
    pub fn new(sent: Json<'a>) -> Self {
        Self {
            name: sent.string_at(&["name"]).unwrap_or_default(),
            sent,
            edited: None,
        }
    }

    /// Empty if it has none.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The definition as the server sent it, which is what guards judge.
    pub fn as_sent(&self) -> Json<'a> {
        self.sent
    }

    /// The definition with the edits so far.
    pub fn definition(&self) -> Json<'_> {
        self.edited.as_ref().map_or(self.sent, JsonBuf::view)
    }

    /// Replaces the definition, if `edit` gives another.
    pub fn edit(&mut self, edit: impl FnOnce(Json<'_>) -> Option<JsonBuf>) {
        if let Some(edited) = edit(self.definition()) {
            self.edited = Some(edited);
        }
    }
}

/// The cursor of the page that follows this one, in a list of any kind.
pub fn next_cursor(reply: &Message) -> Option<Json<'_>> {
    let cursor = reply.at(&["result", "nextCursor"])?;
    (!cursor.is_null()).then_some(cursor)
}

/// The cursor that we follow ourselves. Some servers end a list with an empty one.
pub fn following_cursor(reply: &Message) -> Option<Json<'_>> {
    next_cursor(reply).filter(|cursor| !cursor.is(""))
}

/// Whether a tool's definition has `readOnlyHint`.
pub fn is_marked_read_only(definition: Json<'_>) -> bool {
    let hint = definition.at(&["annotations", "readOnlyHint"]);
    hint.is_some_and(Json::is_true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn list_that_no_edit_applies_to_keeps_its_bytes() {
        let text =
            r#"{"jsonrpc":"2.0","id":1,"result":{"tools": [ {"name":"a"} , {"name":"b"} ]}}"#;
        let reply = Message::scan(JsonBuf::parse(text.into()).unwrap()).unwrap();
        let edited = ToolList::edit(reply, |list| {
            list.retain(|_| true);
            list.edit_each(|_| None);
        });
        assert_eq!(edited.json().to_string(), text);
    }
}
