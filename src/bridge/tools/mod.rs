//! A list of tools on its way to the host: it is read once, edited, and written once.
//!
//! `Bridge::edit_tool_list` applies the edits in order. The small ones are in `edits.rs`.

mod compilable;
pub mod edits;
pub mod mend;
pub mod names;
mod pattern;
pub mod portable;
pub mod schema;

use std::borrow::Cow;

use crate::rpc::{Index, Json, JsonBuf, Level, LogEntry, Message, Node, excerpt};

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
    findings: Findings,
}

/// What is found out about a tool as the list is read. Most tools are not read again.
#[derive(Default)]
pub struct Findings {
    pub needs_mending: bool,
    /// The tool as it was sent, with its schemas rewritten, if they need that.
    pub rewritten: Option<JsonBuf>,
}

impl<'a> ToolList<'a> {
    /// Returns the reply with its tools edited. If no edit applies, no byte changes.
    /// `inspect` sees each tool as the list is read.
    pub fn edit(
        reply: Message,
        inspect: impl Fn(Node<'_>) -> Findings,
        edit: impl FnOnce(&mut ToolList<'_>),
    ) -> Message {
        let Some(mut list) = ToolList::read(&reply, inspect) else {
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

    fn read(reply: &'a Message, inspect: impl Fn(Node<'_>) -> Findings) -> Option<Self> {
        let sent = reply.at(&["result", "tools"])?;
        let mut tools = Vec::new();
        Index::for_each_item(sent, |tool, root| {
            tools.push(Tool {
                name: tool.string_at(&["name"]).unwrap_or_default(),
                sent: tool,
                edited: None,
                findings: root.map(&inspect).unwrap_or_default(),
            });
        });
        Some(Self {
            sent,
            tools,
            added: Vec::new(),
            has_removed: !sent.is_array(),
            is_last_page: reply.next_cursor().is_none(),
        })
    }

    fn is_as_sent(&self) -> bool {
        let has_edits = self.tools.iter().any(|tool| tool.edited.is_some());
        !has_edits && !self.has_removed && self.added.is_empty()
    }

    pub fn tools(&self) -> &[Tool<'a>] {
        &self.tools
    }

    /// Whether the list's text has this anywhere. It is far quicker than asking each tool.
    pub fn mentions(&self, text: &str) -> bool {
        memchr::memmem::find(self.sent.text().as_bytes(), text.as_bytes()).is_some()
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

    /// The warning that the host does not get this tool.
    pub fn left_out(&self, because: &str) -> LogEntry {
        let name = excerpt(&self.name);
        let message = format!("the tool {name} is left out, because {because}");
        LogEntry::new(Level::Warn, "tool-dropped", message)
    }

    /// Replaces the definition, if `edit` gives another.
    pub fn edit(&mut self, edit: impl FnOnce(Json<'_>) -> Option<JsonBuf>) {
        if let Some(edited) = edit(self.definition()) {
            self.edited = Some(edited);
        }
    }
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
        let edited = ToolList::edit(
            reply,
            |_| Findings::default(),
            |list| {
                list.retain(|_| true);
                list.edit_each(|_| None);
            },
        );
        assert_eq!(edited.json().to_string(), text);
    }
}
