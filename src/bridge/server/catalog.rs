//! The server's tools as it last listed them, for the guards and for the headers of a modern call.
//!
//! It learns from every list that the server sends, and lists the tools itself when a call needs
//! that. It never learns from a stored list, which is no ground for letting a call through.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;

use crate::bridge::calls::{Call, Need, NewCall, OwnCall, Owner, Remedy};
use crate::bridge::context::Context;
use crate::bridge::effects::ServerCommand;
use crate::bridge::events::Ending;
use crate::bridge::translate::headers::{HeaderParam, header_params};
use crate::bridge::translate::tasks;
use crate::rpc::{Failure, Json, JsonBuf, Message, Method, Stage};

const MAX_PAGES: usize = 250;
const MAX_BYTES: usize = 64 << 20;
/// What a tool costs to keep, besides its name, its definition and its headers.
const TOOL_BYTES: usize = 128;
/// How many listings may be between two pages at once: the host's, and our own.
const MAX_LISTINGS: usize = 8;

#[derive(Default)]
pub struct Catalog {
    tools: BTreeMap<String, Entry>,
    bytes: usize,
    /// Counts the listings, so that each has a number.
    last_listing: u64,
    /// The listings that have a page to come, each with that page's cursor.
    unfinished: VecDeque<(u64, JsonBuf)>,
    /// The page that our own listing is fetching, if one is under way.
    own_page: Option<usize>,
    /// Whether the latest listing was longer than we read or keep.
    is_too_long: bool,
    /// Whether we have read all that the server will list, since its list last changed.
    is_read: bool,
}

struct Entry {
    /// As the server sent it. It is kept only if a guard reads it.
    definition: Option<JsonBuf>,
    headers: Vec<HeaderParam>,
    needs_task: bool,
    bytes: usize,
    /// The latest listing that had the tool.
    listing: u64,
    /// False once the list may have changed.
    is_current: bool,
    is_ambiguous: bool,
}

/// Why there is no definition of a tool. It completes the sentence "the tool …".
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NoDefinition {
    NotListed,
    BeyondLimits,
    Ambiguous,
}

impl fmt::Display for NoDefinition {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotListed => write!(formatter, "is not in the server's list"),
            Self::Ambiguous => write!(formatter, "is listed twice, with different definitions"),
            Self::BeyondLimits => write!(
                formatter,
                "is not in the part of the server's list that mcp-ferry reads, which is {MAX_PAGES} pages or {} MiB",
                MAX_BYTES >> 20
            ),
        }
    }
}

// What other components may ask.
impl Catalog {
    /// Whether a current list has the tool.
    pub fn has(&self, tool: &str) -> bool {
        self.current(tool).is_some()
    }

    /// The tool as the server's current list has it.
    pub fn definition(&self, tool: &str) -> Result<Json<'_>, NoDefinition> {
        match self.current(tool) {
            Some(entry) => entry.definition().ok_or(NoDefinition::Ambiguous),
            None if self.is_too_long => Err(NoDefinition::BeyondLimits),
            None => Err(NoDefinition::NotListed),
        }
    }

    /// Each tool that has one definition, by name.
    pub fn definitions(&self) -> impl Iterator<Item = (&str, Json<'_>)> {
        let tools = self.tools.iter();
        tools.filter_map(|(name, entry)| Some((name.as_str(), entry.definition()?)))
    }

    /// A mapping outlasts a change of the list, because a stale one only costs a retry.
    pub fn headers(&self, tool: &str) -> &[HeaderParam] {
        self.tools.get(tool).map_or(&[], |entry| &entry.headers)
    }

    pub fn is_listing(&self) -> bool {
        self.own_page.is_some()
    }

    /// Has the tools listed for a call whose tool is in no current list, and returns whether the call
    /// has to wait. It waits for only one listing.
    pub fn awaits_listing(&self, call: &Call, cx: &mut Context<'_>) -> bool {
        if self.is_listing() {
            return true;
        }
        if call.waits_for(Need::ToolList) {
            return false;
        }
        cx.command(ServerCommand::ListTools);
        true
    }

    pub fn is_read(&self) -> bool {
        self.is_read
    }

    /// Whether a legacy server runs the tool only as a task.
    pub fn needs_task(&self, tool: &str) -> bool {
        self.tools.get(tool).is_some_and(|entry| entry.needs_task)
    }

    pub fn has_tool_that_needs_task(&self) -> bool {
        self.tools.values().any(|entry| entry.needs_task)
    }

    fn current(&self, tool: &str) -> Option<&Entry> {
        self.tools.get(tool).filter(|entry| entry.is_current)
    }
}

impl Entry {
    fn definition(&self) -> Option<Json<'_>> {
        let definition = self.definition.as_ref()?;
        (!self.is_ambiguous).then(|| definition.view())
    }
}

/// What is worth keeping of each tool.
#[derive(Clone, Copy)]
pub(super) struct Keep {
    pub definitions: bool,
    /// Only a modern server mirrors arguments in headers.
    pub headers: bool,
}

impl Catalog {
    /// The list may have changed, so a guard has to see it again.
    pub(super) fn outdate(&mut self) {
        self.is_read = false;
        for entry in self.tools.values_mut() {
            entry.is_current = false;
        }
    }

    /// Learns from one page of `tools/list`. Returns whether that has made a list whole.
    pub(super) fn learn(&mut self, request: &Message, reply: &Message, keep: Keep) -> bool {
        let Some(tools) = reply.at(&["result", "tools"]) else {
            return false;
        };
        let listing = self.listing_of(request);
        // A page of no known listing still tells the truth about its own tools.
        let number = listing.unwrap_or_else(|| self.new_listing());
        for tool in tools.items() {
            self.insert(tool, number, keep);
        }
        let Some(listing) = listing else {
            return false;
        };
        let Some(cursor) = reply.next_cursor() else {
            self.finish(listing);
            return !self.is_too_long;
        };
        if self.unfinished.len() >= MAX_LISTINGS {
            self.unfinished.pop_front();
        }
        self.unfinished.push_back((listing, cursor.to_buf()));
        false
    }

    pub(super) fn start_listing(&mut self, cx: &mut Context<'_>) {
        if !self.is_listing() {
            self.fetch_page(1, Json::EMPTY.to_buf(), cx);
        }
    }

    /// A page of our own listing has ended.
    pub(super) fn page_ended(&mut self, ending: &Ending, cx: &mut Context<'_>) {
        let page = self.own_page.take().unwrap_or(MAX_PAGES);
        let may_pass = ending.failure().is_some_and(|failure| failure.transient);
        if may_pass {
            cx.finish_waiting(Need::TaskSupport, ending);
        }
        let Some(reply) = ending.result() else {
            self.is_read = !may_pass;
            fail_waiting_calls(ending, cx);
            return;
        };
        match reply.next_cursor() {
            Some(_) if page >= MAX_PAGES || self.is_too_long => self.is_too_long = true,
            Some(cursor) => self.fetch_page(page + 1, Json::EMPTY.with(&["cursor"], cursor), cx),
            None => {}
        }
        self.is_read |= !self.is_listing();
    }

    fn fetch_page(&mut self, page: usize, params: JsonBuf, cx: &mut Context<'_>) {
        self.own_page = Some(page);
        let request = Message::request(cx.fresh_id(), Method::ListTools, params);
        let owner = Owner::Server(OwnCall::ListTools);
        cx.submit(NewCall::own(owner, request, cx.host.era()));
    }

    /// The listing that this request begins or continues. `None` if we have missed its earlier pages.
    fn listing_of(&mut self, request: &Message) -> Option<u64> {
        let Some(asked) = request.string_at(&["params", "cursor"]) else {
            self.is_too_long = false;
            return Some(self.new_listing());
        };
        let mut unfinished = self.unfinished.iter();
        let index = unfinished.rposition(|(_, cursor)| cursor.view().is(&asked))?;
        self.unfinished.remove(index).map(|(listing, _)| listing)
    }

    fn new_listing(&mut self) -> u64 {
        self.last_listing += 1;
        self.last_listing
    }

    /// A tool that has left the list must not pass on an earlier listing.
    fn finish(&mut self, listing: u64) {
        self.is_read = true;
        self.tools.retain(|_, entry| entry.listing >= listing);
        self.bytes = self.tools.values().map(|entry| entry.bytes).sum();
        for entry in self.tools.values_mut() {
            entry.is_current = true;
        }
    }

    fn insert(&mut self, tool: Json<'_>, listing: u64, keep: Keep) {
        let Some(name) = tool.string_at(&["name"]) else {
            return;
        };
        let mut entry = Entry {
            definition: None,
            headers: Vec::new(),
            needs_task: tasks::support_of(tool).is_some_and(|support| support.is("required")),
            bytes: TOOL_BYTES + name.len(),
            listing,
            is_current: true,
            is_ambiguous: false,
        };
        if let Some(old) = self.tools.remove(&*name) {
            self.bytes -= old.bytes;
            entry.listing = listing.max(old.listing);
            entry.is_ambiguous = old.listing == listing && old.definition() != Some(tool);
        }
        if keep.headers {
            let Ok(headers) = header_params(tool) else {
                return;
            };
            entry.bytes += headers.iter().map(HeaderParam::bytes).sum::<usize>();
            entry.headers = headers;
        }
        if keep.definitions {
            entry.bytes += tool.text().len();
            entry.definition = Some(tool.to_buf());
        } else if entry.headers.is_empty() && !entry.needs_task {
            return;
        }
        if self.bytes + entry.bytes > MAX_BYTES {
            self.is_too_long = true;
            return;
        }
        self.bytes += entry.bytes;
        self.tools.insert(name.into_owned(), entry);
    }
}

fn fail_waiting_calls(listing: &Ending, cx: &mut Context<'_>) {
    let failure = listing.failure().cloned().unwrap_or_else(|| {
        if cx.config.portable_tools && !cx.config.policy.needs_definitions() {
            let cause = "the server would not list its tools, so this one's real name is not known";
            return Failure::new(Stage::Policy, cause, "call it by its real name");
        }
        let cause =
            "the server would not list its tools, which the guards of this entry have to see";
        Failure::new(
            Stage::Policy,
            cause,
            "use --allow-tool or --confirm-tool instead",
        )
    });
    for call in cx.calls.waiting_for(Need::ToolList) {
        match (call.last_remedy(), call.last_failure()) {
            // The listing was meant to overcome a refusal, so that refusal stands.
            (Some(Remedy::RelistTools), Some(refusal)) => cx.finish(call, refusal.ending.clone()),
            _ => cx.fail(call, failure.clone()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bridge::testing::*;

    /// Shows the catalog one page, and returns whether that has made the list whole.
    fn learn(
        catalog: &mut Catalog,
        cursor: Option<&str>,
        tools: Value,
        next: Option<&str>,
    ) -> bool {
        let request = Message::request(id(1), "tools/list", json!({"cursor": cursor}));
        let reply = Message::result(&id(1), json!({"tools": tools, "nextCursor": next}));
        let keep = Keep {
            definitions: true,
            headers: false,
        };
        catalog.learn(&request, &reply, keep)
    }

    #[test]
    fn a_listing_follows_the_cursors_to_the_last_page() {
        let mut rig = Rig::with(|config| config.policy.read_only = true).opened();
        rig.command(ServerCommand::ListTools);
        let first = json!({"tools": [], "nextCursor": "2"});
        rig.answer_own(OwnCall::ListTools, 200, result(first));
        assert!(rig.server.catalog().is_listing());
        let last = json!({"tools": [{"name": "late"}]});
        rig.answer_own(OwnCall::ListTools, 200, result(last));
        assert!(!rig.server.catalog().is_listing());
        assert!(rig.server.catalog().has("late"));
    }

    #[test]
    fn definitions_are_not_believed_once_the_list_may_have_changed() {
        let mut catalog = Catalog::default();
        learn(&mut catalog, None, json!([{"name": "a"}]), None);
        assert!(catalog.definition("a").is_ok());
        catalog.outdate();
        assert_eq!(catalog.definition("a"), Err(NoDefinition::NotListed));
    }

    #[test]
    fn list_is_whole_only_if_every_page_was_seen() {
        let mut catalog = Catalog::default();
        assert!(!learn(
            &mut catalog,
            Some("2"),
            json!([{"name": "gone"}]),
            None
        ));
        assert!(!learn(
            &mut catalog,
            None,
            json!([{"name": "a"}]),
            Some("2")
        ));
        assert!(!learn(&mut catalog, Some("3"), json!([]), None));
        assert!(learn(&mut catalog, Some("2"), json!([{"name": "b"}]), None));
        let names: Vec<_> = catalog.definitions().map(|(name, _)| name).collect();
        assert_eq!(names, ["a", "b"]);
    }

    #[test]
    fn name_with_two_definitions_in_one_list_has_none() {
        let mut catalog = Catalog::default();
        learn(
            &mut catalog,
            None,
            json!([{"name": "a"}, {"name": "b"}]),
            Some("2"),
        );
        let again = json!([{"name": "a", "title": "other"}, {"name": "b"}]);
        learn(&mut catalog, Some("2"), again, None);
        assert_eq!(catalog.definition("a"), Err(NoDefinition::Ambiguous));
        assert!(catalog.definition("b").is_ok());
    }
}
