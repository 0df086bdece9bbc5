//! Fetches the lists that the host got from the store, and tells the host of those that changed.

use super::store::{Key, ListStore};
use crate::bridge::calls::{Call, NewCall, Owner};
use crate::bridge::context::Context;
use crate::bridge::effects::Effect;
use crate::bridge::events::Ending;
use crate::bridge::terms::{Lane, Ticket};
use crate::rpc::{Failure, Json, JsonBuf, Message, Stage};

/// It ends a list whose cursors lead in a circle.
const MAX_PAGES: usize = 4096;

#[derive(Default)]
pub struct ListRefresh {
    lists: Vec<Refresh>,
}

struct Refresh {
    first_page: Key,
    /// The call for the next page. `None` until the server is worth asking.
    ticket: Option<Ticket>,
    pages: usize,
    has_changed: bool,
}

impl ListRefresh {
    /// Notes a list that has been served. `under_way` is a call that is fetching its first page.
    pub fn add(&mut self, first_page: Key, under_way: Option<Ticket>) {
        if !self.has(&first_page) {
            self.lists.push(Refresh {
                first_page,
                ticket: under_way,
                pages: 0,
                has_changed: false,
            });
        }
    }

    pub fn has(&self, first_page: &Key) -> bool {
        self.lists.iter().any(|list| list.first_page == *first_page)
    }

    /// Asks for each list that is not being fetched yet.
    pub fn start(&mut self, cx: &mut Context<'_>) {
        for list in &mut self.lists {
            if list.ticket.is_none() {
                list.pages = 0;
                list.fetch(Json::EMPTY.to_buf(), cx);
            }
        }
    }

    /// Does nothing unless the call was one of ours.
    pub fn call_ended(
        &mut self,
        call: &Call,
        ending: &Ending,
        store: &mut ListStore,
        cx: &mut Context<'_>,
    ) {
        let is_its = |list: &Refresh| list.ticket == Some(call.ticket());
        let Some(index) = self.lists.iter().position(is_its) else {
            return;
        };
        let list = &mut self.lists[index];
        list.ticket = None;
        match (ending, Key::of(call)) {
            // It is asked for again once a call has got through.
            (Ending::Failed(failure), _) if !is_about_the_list(failure) => return,
            (Ending::Reply(reply), Some(key)) => {
                list.pages += 1;
                list.has_changed |= store.put_reply(&key, reply, cx);
                let is_stored = store.result(&key).is_some();
                if let Some(cursor) = reply.next_cursor()
                    && is_stored
                    && list.pages < MAX_PAGES
                {
                    list.fetch(Json::EMPTY.with(&["cursor"], cursor), cx);
                    return;
                }
            }
            // The host should ask for itself, and see the error.
            _ => list.has_changed = true,
        }
        let list = self.lists.remove(index);
        if let (Some(changed), true) = (list.first_page.method.fetched_list(), list.has_changed) {
            cx.request(Effect::AnnounceChange(changed));
        }
    }
}

/// Whether asking again would fail in the same way, however well the server works.
fn is_about_the_list(failure: &Failure) -> bool {
    let is_bad_reply = matches!(
        failure.stage,
        Stage::ResponseSize | Stage::ResponseBody | Stage::ResponseParse
    );
    is_bad_reply && !failure.transient
}

impl Refresh {
    fn fetch(&mut self, params: JsonBuf, cx: &mut Context<'_>) {
        let request = Message::request(cx.fresh_id(), self.first_page.method.clone(), params);
        // In this lane it waits until the host's handshake is over.
        let call = NewCall {
            lane: Lane::Control,
            ..NewCall::own(Owner::StoredLists, request, self.first_page.era)
        };
        self.ticket = Some(cx.submit(call));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bridge::testing::*;

    #[test]
    fn the_host_hears_of_a_change_only_after_the_last_page() {
        let mut rig = Rig::in_session();
        let mut store = ListStore::new(Some(Default::default()));
        let mut refresh = ListRefresh::default();
        refresh.add(Key::new(Era::Legacy, Method::ListTools), None);
        refresh.start(&mut rig.shared.context());
        for page in [json!({"nextCursor": "2"}), json!({})] {
            assert!(rig.apply_effects().is_empty());
            let ticket = refresh.lists[0].ticket.unwrap();
            rig.on(ticket, |call, _, cx| {
                refresh.call_ended(call, &result(page), &mut store, cx)
            });
        }
        assert!(matches!(rig.effects()[..], [Effect::AnnounceChange(_)]));
    }
}
