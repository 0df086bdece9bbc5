//! The pages of every kind of list: mends what is wrong with one, ends a list whose cursors lead in
//! a circle, and joins the pages of the tools for `--portable-tools`.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use serde_json::json;

use super::calls::Call;
use super::context::{Context, View};
use super::terms::Ticket;
use crate::rpc::{Json, JsonBuf, Kind, Level, LogEntry, Message, Method, code};

/// How many listings may be between two pages at once.
const MAX_LISTINGS: usize = 16;
/// How many pages of one listing are remembered.
const MAX_REMEMBERED: usize = 10_000;
/// After so many pages the host gets what there is, with the cursor for the rest.
const MAX_JOINED: usize = 1000;

#[derive(Default)]
pub struct Pages {
    /// The listings that have a page to come, oldest first.
    unfinished: VecDeque<Listing>,
    /// The pages that a call of the host's has fetched so far.
    fetched: BTreeMap<Ticket, Vec<Message>>,
}

/// One walk through a list, by the host or by us. Cursors and pages are kept as hashes.
#[derive(Default)]
struct Listing {
    next: u64,
    cursors: BTreeSet<u64>,
    pages: BTreeSet<u64>,
}

impl Pages {
    /// Returns the page with a cursor that a host can follow, or with none.
    pub fn mend(&mut self, request: &Message, mut page: Message, cx: &mut Context<'_>) -> Message {
        let Some(method) = request.method() else {
            return page;
        };
        if !method.is_list() {
            return page;
        }
        let name_of = |cursor: Json<'_>| Some(hash((method.name(), cursor.string()?)));
        let asked = request.at(&["params", "cursor"]).and_then(name_of);
        if page.kind() != Kind::Result {
            let was_offered = self.unfinished.iter().any(|one| Some(one.next) == asked);
            if was_offered && let Some(last) = end_after_empty_cursor(request, &page) {
                warn(
                    method,
                    "ends in an empty cursor, which the server then refuses",
                    cx,
                );
                self.take_listing(asked);
                return last;
            }
            return page;
        }
        if let Some(mended) = with_valid_members(method, &page) {
            warn(
                method,
                "has a null for its items, or a nextCursor that is no string",
                cx,
            );
            page = page.edited(|_| mended);
        }

        let mut listing = self.take_listing(asked);
        let Some(next) = page.next_cursor().and_then(name_of) else {
            return page;
        };
        let items = items_of(&page);
        // Its length and its first item tell a page from the others, and take no time to hash.
        let outline = items.map(|(_, all)| (all.text().len(), all.items().next().map(Json::text)));
        let outline = hash(outline);
        if !listing.cursors.contains(&next) {
            if listing.cursors.len() < MAX_REMEMBERED {
                listing.pages.insert(outline);
            }
            listing.next = next;
            self.keep_listing(listing);
            cx.debug("list-continues", None, || {
                "the list has another page".into()
            });
            return page;
        }

        warn(method, "has pages that lead in a circle", cx);
        let mut last = page.json().without(&["result", "nextCursor"]);
        // A server that ignores the cursor sends the same page again.
        if let (Some((key, _)), true) = (items, listing.pages.contains(&outline)) {
            last = last.with(&["result", &key.string().unwrap_or_default()], json!([]));
        }
        page.edited(|_| last)
    }

    /// The listing that asks for the page with this cursor, or else a new one.
    fn take_listing(&mut self, asked: Option<u64>) -> Listing {
        let Some(asked) = asked else {
            return Listing::default();
        };
        let place = self.unfinished.iter().rposition(|one| one.next == asked);
        let listing = place.and_then(|place| self.unfinished.remove(place));
        let mut listing = listing.unwrap_or_default();
        if listing.cursors.len() >= MAX_REMEMBERED {
            listing.cursors.pop_last();
        }
        listing.cursors.insert(asked);
        listing
    }

    fn keep_listing(&mut self, listing: Listing) {
        if self.unfinished.len() >= MAX_LISTINGS {
            self.unfinished.pop_front();
        }
        self.unfinished.push_back(listing);
    }

    /// The request for the page that the call has to fetch before the host gets its reply, if any.
    pub fn next_request(&self, call: &Call, page: &Message, view: &View<'_>) -> Option<Message> {
        if !view.config.portable_tools || !call.is(Method::ListTools) || call.caller().is_none() {
            return None;
        }
        let cursor = page.next_cursor()?;
        let fetched = self.fetched.get(&call.ticket());
        let fetched = fetched.map_or(&[][..], Vec::as_slice);
        let bytes = fetched.iter().map(Message::bytes).sum::<usize>() + page.bytes();
        if fetched.len() + 1 >= MAX_JOINED || bytes >= view.config.limits.response_bytes {
            return None;
        }
        let request = call.message()?.clone();
        Some(request.edited(|json| json.with(&["params", "cursor"], cursor)))
    }

    pub fn keep(&mut self, call: &Call, page: Message) {
        self.fetched.entry(call.ticket()).or_default().push(page);
    }

    /// The call's last page, with the tools of its earlier ones in front.
    pub fn join(&mut self, call: &Call, last: Message) -> Message {
        let Some(earlier) = self.fetched.remove(&call.ticket()) else {
            return last;
        };
        if last.kind() != Kind::Result {
            return last;
        }
        let pages = || earlier.iter().chain([&last]);
        let tools = pages().filter_map(|page| page.at(&["result", "tools"]));
        let tools = JsonBuf::array(tools.flat_map(Json::items));
        // The whole may be cached no longer, and no more widely, than any of its parts.
        let lifetime = |page: &Message| page.at(&["result", "ttlMs"])?.integer();
        let shortest = pages().filter_map(lifetime).min();
        let private = pages()
            .filter_map(|page| page.at(&["result", "cacheScope"]))
            .find(|scope| scope.is("private"));
        let joined = last
            .json()
            .with_some(&["result", "ttlMs"], shortest.map(|ms| json!(ms)))
            .with_some(&["result", "cacheScope"], private)
            .with(&["result", "tools"], tools);
        last.edited(|_| joined)
    }

    pub fn call_ended(&mut self, ticket: Ticket) {
        self.fetched.remove(&ticket);
    }
}

/// Adds the cache hints that a modern list or resource must have. They promise nothing.
pub fn with_cache_hints(method: &Method, reply: Message, cx: &mut Context<'_>) -> Message {
    let needs_hints = method.fetched_list().is_some() || *method == Method::ReadResource;
    let kind = reply.at(&["result", "resultType"]);
    if !needs_hints || reply.kind() != Kind::Result || kind.is_some_and(|kind| !kind.is("complete"))
    {
        return reply;
    }
    let lifetime = reply.at(&["result", "ttlMs"]);
    let lifetime = lifetime.and_then(|ms| ms.text().parse::<f64>().ok());
    let scope = reply.at(&["result", "cacheScope"]);
    let has_lifetime = lifetime.is_some_and(|ms| ms >= 0.0 && ms.fract() == 0.0);
    let has_scope = scope.is_some_and(|scope| scope.is("public") || scope.is("private"));
    if has_lifetime && has_scope && kind.is_some() {
        return reply;
    }
    warn(method, "lacks a valid resultType, ttlMs or cacheScope", cx);
    reply.edited(|json| {
        let mut json = json.with_default(&["result", "resultType"], json!("complete"));
        if !has_lifetime {
            json = json.with(&["result", "ttlMs"], json!(0));
        }
        if !has_scope {
            json = json.with(&["result", "cacheScope"], json!("private"));
        }
        json
    })
}

/// An empty cursor is one like any other, but some servers mean the end of the list by it. Most of
/// those start over when they get it back, which is a circle. For the others this is the last page.
fn end_after_empty_cursor(request: &Message, error: &Message) -> Option<Message> {
    let is_refused = matches!(
        error.error_code(),
        Some(code::INVALID_PARAMS | code::INTERNAL_ERROR)
    );
    if !is_refused || !request.at(&["params", "cursor"])?.is("") {
        return None;
    }
    let key = request.method()?.items_key()?;
    Some(Message::result(error.id()?, json!({key: []})))
}

/// Go and Java write `null` for no cursor and for no items, and the TypeScript client refuses both.
fn with_valid_members(method: &Method, page: &Message) -> Option<JsonBuf> {
    let path = ["result", "nextCursor"];
    let mut mended = match page.at(&path) {
        Some(cursor) if cursor.is_number() => Some(page.json().with(&path, json!(cursor.text()))),
        Some(cursor) if cursor.string().is_none() => Some(page.json().without(&path)),
        _ => None,
    };
    if let Some(key) = method.items_key()
        && page.at(&["result", key]).is_some_and(Json::is_null)
    {
        let so_far = mended.as_ref().unwrap_or(page.json());
        mended = Some(so_far.with(&["result", key], json!([])));
    }
    mended
}

/// The key and the value of the member that holds a page's items.
fn items_of(page: &Message) -> Option<(Json<'_>, Json<'_>)> {
    let mut members = page.json().members_of(page.at(&["result"])?);
    members.find(|(_, value)| value.is_array())
}

fn warn(method: &Method, fault: &str, cx: &mut Context<'_>) {
    let message = format!(
        "the server's {} {fault}, which breaks the specification; mcp-ferry mends that",
        method.name()
    );
    cx.log_once(LogEntry::new(Level::Warn, "list-mended", message));
}

fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}
