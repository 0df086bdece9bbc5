//! Gives tools names that every host takes, and finds the real name again when one is called.
//!
//! A new name depends on the real name alone. So it is the same in every launch, and never passes to
//! another tool when the list changes. A call has its real name before any guard or route sees it.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap, HashSet};

use ring::digest::{SHA256, digest};
use serde_json::Value;

use super::{Tool, ToolList};
use crate::bridge::calls::{Call, NewCall};
use crate::bridge::context::Context;
use crate::bridge::server::Catalog;
use crate::bridge::terms::Ticket;
use crate::rpc::{Json, JsonBuf, Level, LogEntry, Message, Method, excerpt};
use crate::user::text;

const MAX_LENGTH: usize = 64;
/// A new name ends in this mark, and the start of the real name's hash.
const MARK: &str = "_x";
const HASH_BYTES: usize = 5;
const SUFFIX_LENGTH: usize = MARK.len() + 2 * HASH_BYTES;
/// Beyond this the names are forgotten, and learnt again from the next list.
const MAX_BYTES: usize = 16 << 20;

#[derive(Default)]
pub struct Names {
    /// Each real name as the server spelt it, by its new name.
    real: HashMap<String, JsonBuf>,
    bytes: usize,
    /// The calls that came under a new name which no list had explained yet.
    unexplained: BTreeSet<Ticket>,
}

impl Names {
    /// Renames the tools that need it, and leaves out each whose name is taken, since a model's API
    /// refuses a name twice. Returns a warning for each of those.
    pub fn rename(&mut self, list: &mut ToolList<'_>) -> Vec<LogEntry> {
        let mut warnings = Vec::new();
        let mut taken = HashSet::with_capacity(list.tools().len());
        list.retain(|tool| {
            let is_kept = taken.insert(tool.name.clone()) && self.rename_one(tool);
            if !is_kept {
                let name = excerpt(tool.name());
                let message = format!("a second tool under the name {name} is left out");
                warnings.push(LogEntry::new(Level::Warn, "tool-dropped", message));
            }
            is_kept
        });
        warnings
    }

    /// Learns from a list that the host does not get.
    pub fn learn(&mut self, reply: &Message) {
        let tools = reply.at(&["result", "tools"]).unwrap_or(Json::EMPTY);
        for real in tools.items().filter_map(|tool| tool.get("name")) {
            if let Cow::Owned(new) = portable_name(&real.string().unwrap_or_default()) {
                self.remember(new, real);
            }
        }
    }

    /// Gives a call that came under one of our names its real name. Returns false if no list has
    /// explained that name yet.
    pub fn restore(&self, message: &mut Message) -> bool {
        if !message.is(Method::CallTool) {
            return true;
        }
        let name = message.string_at(&["params", "name"]).unwrap_or_default();
        let Some(real) = self.real.get(&*name) else {
            return !looks_renamed(&name);
        };
        *message = message
            .clone()
            .edited(|json| json.with(&["params", "name"], real));
        true
    }

    /// Notes a call whose name could not be restored.
    pub fn hold(&mut self, ticket: Ticket) {
        self.unexplained.insert(ticket);
    }

    pub fn holds(&self, ticket: Ticket) -> bool {
        self.unexplained.contains(&ticket)
    }

    /// A held call under its real name. `None` while it has to wait for the tools to be listed.
    pub fn release(
        &mut self,
        call: &Call,
        catalog: &Catalog,
        cx: &mut Context<'_>,
    ) -> Option<NewCall> {
        let mut request = call.message()?.clone();
        // A name that stands for no listed tool is the real one, for the guards and the server alike.
        if !self.restore(&mut request) && catalog.awaits_listing(call, cx) {
            return None;
        }
        self.unexplained.remove(&call.ticket());
        Some(NewCall::from_host(
            request,
            call.caller().cloned(),
            call.era(),
        ))
    }

    pub fn call_ended(&mut self, ticket: Ticket) {
        self.unexplained.remove(&ticket);
    }

    /// Returns false if the new name stands for another tool.
    fn rename_one(&mut self, tool: &mut Tool<'_>) -> bool {
        let Cow::Owned(new) = portable_name(tool.name()) else {
            return true;
        };
        let real = tool.as_sent().get("name");
        if !real.is_some_and(|real| self.remember(new.clone(), real)) {
            return false;
        }
        tool.edit(|definition| Some(definition.with(&["name"], Value::from(new))));
        true
    }

    /// Returns false if the new name stands for another tool.
    fn remember(&mut self, new: String, real: Json<'_>) -> bool {
        if let Some(known) = self.real.get(&new) {
            return known.view().string() == real.string();
        }
        if self.bytes > MAX_BYTES {
            self.real.clear();
            self.bytes = 0;
        }
        self.bytes += 2 * MAX_LENGTH + real.text().len();
        self.real.insert(new, real.to_buf());
        true
    }
}

/// Whether every host takes this name.
pub fn is_portable(name: &str) -> bool {
    name.len() <= MAX_LENGTH && name.chars().all(is_plain)
}

/// Whether a name has the form of our new ones.
fn looks_renamed(name: &str) -> bool {
    let is_hex = |byte: u8| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
    name.rsplit_once(MARK)
        .is_some_and(|(_, hash)| hash.len() == 2 * HASH_BYTES && hash.bytes().all(is_hex))
}

/// A real name that looks like a new one is renamed too, so that the two kinds cannot meet.
pub fn portable_name(real: &str) -> Cow<'_, str> {
    if is_portable(real) && !looks_renamed(real) {
        return real.into();
    }
    let mut name = String::with_capacity(MAX_LENGTH);
    for character in real.chars().take(MAX_LENGTH - SUFFIX_LENGTH) {
        name.push(if is_plain(character) { character } else { '_' });
    }
    name += MARK;
    name += &text::hex(&digest(&SHA256, real.as_bytes()).as_ref()[..HASH_BYTES]);
    name.into()
}

fn is_plain(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '-')
}
