//! The server's opening reply and lists as they are stored for the next launch, within a bound.

use std::fmt;

use crate::bridge::actions::{Action, StoredLists, StoredResults};
use crate::bridge::calls::Call;
use crate::bridge::context::Context;
use crate::bridge::terms::Era;
use crate::rpc::{Json, JsonBuf, Level, LogEntry, Message, Method, code};

/// For all the pages of one list.
const MAX_LIST_BYTES: usize = 8 << 20;
const MAX_BYTES: usize = 24 << 20;
const MAX_ENTRIES: usize = 4096;
const MAX_CURSOR_BYTES: usize = 1024;

/// Names a request whose reply can be stored.
#[derive(Clone, Debug, PartialEq)]
pub struct Key {
    pub era: Era,
    pub method: Method,
    /// The protocol version of `initialize`, or the cursor of a list's later page.
    pub variant: String,
}

impl Key {
    pub fn of(call: &Call) -> Option<Self> {
        Self::of_request(call.message()?, call.era())
    }

    pub fn of_request(request: &Message, era: Era) -> Option<Self> {
        let method = request.method()?;
        let param = match method {
            Method::Initialize => "protocolVersion",
            _ if *method == Method::Discover || method.fetched_list().is_some() => "cursor",
            _ => return None,
        };
        let variant = match request.string_at(&["params", param]) {
            // An empty cursor asks for a later page, which must not take the first one's place.
            Some(cursor) if cursor.is_empty() && method.is_list() => "\"\"".into(),
            variant => variant.unwrap_or_default(),
        };
        (variant.len() <= MAX_CURSOR_BYTES).then(|| Self {
            era,
            method: method.clone(),
            variant: variant.into(),
        })
    }

    pub fn new(era: Era, method: Method) -> Self {
        Self {
            era,
            method,
            variant: String::new(),
        }
    }

    pub fn first_page(&self) -> Self {
        Self::new(self.era, self.method.clone())
    }

    /// Whether it is `initialize` or `server/discover`.
    pub fn is_opening(&self) -> bool {
        !self.method.is_list()
    }

    pub fn is_later_page(&self) -> bool {
        self.method.is_list() && !self.variant.is_empty()
    }

    /// Where the server's -32601 to this request is stored.
    fn of_refusal(&self) -> String {
        format!("refused {self}")
    }
}

/// The key as the file spells it. That of a first page begins those of the later pages.
impl fmt::Display for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let era = match self.era {
            Era::Modern => "modern",
            Era::Legacy => "legacy",
        };
        write!(formatter, "{era} {} {}", self.method.name(), self.variant)
    }
}

#[derive(Default)]
pub struct ListStore {
    /// As the host got them, but before our edits.
    entries: StoredResults,
    is_enabled: bool,
    /// False if a later launch could not tell whose the lists are. Then only the opening reply and the
    /// tools are kept, which a host cannot start without.
    keeps_all_lists: bool,
    has_unwritten_changes: bool,
}

impl ListStore {
    /// With `None`, nothing is ever stored.
    pub fn new(lists: Option<StoredLists>) -> Self {
        let is_enabled = lists.is_some();
        let lists = lists.unwrap_or_default();
        Self {
            entries: lists.results,
            is_enabled,
            keeps_all_lists: lists.is_account_known,
            has_unwritten_changes: false,
        }
    }

    pub fn clear(&mut self, cx: &mut Context<'_>) {
        self.entries.clear();
        self.has_unwritten_changes = false;
        cx.act(Action::DropLists);
    }

    pub fn result(&self, key: &Key) -> Option<&JsonBuf> {
        // An earlier release kept every list.
        if !self.keeps(key) {
            return None;
        }
        self.entries.get(&key.to_string())
    }

    /// The error with which the server has said that it has no such list.
    pub fn refusal(&self, key: &Key) -> Option<&JsonBuf> {
        self.entries.get(&key.of_refusal())
    }

    /// Whether the result of an `initialize` is stored, for whichever protocol version.
    pub fn has_initialize_result(&self) -> bool {
        let prefix = Key::new(Era::Legacy, Method::Initialize).to_string();
        self.entries.keys().any(|name| name.starts_with(&prefix))
    }

    /// Stores a result, or the refusal of a list. Returns false if just this was stored already.
    pub fn put_reply(&mut self, key: &Key, reply: &Message, cx: &mut Context<'_>) -> bool {
        if let Some(result) = reply.at(&["result"]) {
            return self.put(key, result, cx);
        }
        let has_no_such_list = reply.error_code() == Some(code::METHOD_NOT_FOUND)
            && !key.is_opening()
            && !key.is_later_page();
        let (Some(error), true) = (reply.at(&["error"]), has_no_such_list && self.is_enabled)
        else {
            return true;
        };
        if self.refusal(key).is_some() {
            return false;
        }
        self.remove_list(key);
        if self.has_room_for(key, error) {
            self.entries.insert(key.of_refusal(), error.to_buf());
        }
        self.write(cx);
        true
    }

    /// Returns false if just this was stored already.
    pub fn put(&mut self, key: &Key, result: Json<'_>, cx: &mut Context<'_>) -> bool {
        let lacks_first_page = key.is_later_page() && self.result(&key.first_page()).is_none();
        if !self.keeps(key) || lacks_first_page {
            return true;
        }
        let is_new = self.result(key).map(JsonBuf::view) != Some(result);
        let mut fits = true;
        if is_new {
            self.has_unwritten_changes = true;
            self.entries.remove(&key.to_string());
            // After a new first page, the cursors of the earlier list lead nowhere.
            if !key.is_opening() && !key.is_later_page() {
                self.remove_list(key);
            }
            fits = self.has_room_for(key, result);
            if fits {
                self.entries.insert(key.to_string(), result.to_buf());
            } else {
                self.drop_too_large(key, cx);
            }
        }
        // A list may have hundreds of pages, so the file is not written for each.
        let is_middle_page = key.is_later_page() && result.get("nextCursor").is_some() && fits;
        if self.has_unwritten_changes && !is_middle_page {
            self.write(cx);
        }
        is_new
    }

    pub fn keeps(&self, key: &Key) -> bool {
        let is_essential = key.is_opening() || key.method == Method::ListTools;
        self.is_enabled && (is_essential || self.keeps_all_lists)
    }

    fn has_room_for(&self, key: &Key, value: Json<'_>) -> bool {
        let prefix = key.first_page().to_string();
        let mut bytes = key.variant.len() + value.text().len();
        let mut list_bytes = bytes;
        for (name, stored) in &self.entries {
            let size = name.len() + stored.as_bytes().len();
            bytes += size;
            if name.starts_with(&prefix) {
                list_bytes += size;
            }
        }
        self.entries.len() < MAX_ENTRIES && bytes <= MAX_BYTES && list_bytes <= MAX_LIST_BYTES
    }

    /// The old list goes too, or it would be served for ever.
    fn drop_too_large(&mut self, key: &Key, cx: &mut Context<'_>) {
        self.remove_list(key);
        let message = format!(
            "the result of {} is too large to store (the limit is {} MiB), so each launch has to wait for the server",
            key.method.name(),
            MAX_LIST_BYTES >> 20
        );
        cx.log(LogEntry::new(Level::Warn, "list-too-large", message));
    }

    fn remove_list(&mut self, key: &Key) {
        let first_page = key.first_page();
        let prefix = first_page.to_string();
        self.entries.retain(|name, _| !name.starts_with(&prefix));
        self.entries.remove(&first_page.of_refusal());
    }

    fn write(&mut self, cx: &mut Context<'_>) {
        self.has_unwritten_changes = false;
        cx.act(Action::StoreLists(self.entries.clone()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bridge::testing::*;

    fn empty_store() -> ListStore {
        ListStore::new(Some(StoredLists {
            is_account_known: true,
            ..Default::default()
        }))
    }

    fn put_page(store: &mut ListStore, cursor: &str, result: Value) -> (Key, Vec<Action>) {
        let key = Key {
            variant: cursor.into(),
            ..Key::new(Era::Legacy, Method::ListTools)
        };
        let mut rig = Rig::new();
        store.put(
            &key,
            JsonBuf::from(result).view(),
            &mut rig.shared.context(),
        );
        (key, rig.actions())
    }

    #[test]
    fn a_new_first_page_removes_the_later_ones() {
        let mut store = empty_store();
        put_page(&mut store, "", json!({"nextCursor": "2"}));
        let (second, _) = put_page(&mut store, "2", json!({}));
        put_page(&mut store, "", json!({"nextCursor": "2"}));
        assert!(store.result(&second).is_some());
        put_page(&mut store, "", json!({"nextCursor": "b"}));
        assert!(store.result(&second).is_none());
    }

    #[test]
    fn a_list_whose_pages_are_too_large_together_is_removed_whole() {
        let mut store = empty_store();
        let page = json!({"tools": ["x".repeat(MAX_LIST_BYTES / 2)], "nextCursor": "next"});
        put_page(&mut store, "", page.clone());
        let (_, actions) = put_page(&mut store, "2", page);
        assert!(
            matches!(&actions[..], [Action::Log(_), Action::StoreLists(lists)] if lists.is_empty())
        );
    }
}
