//! Acknowledges a modern host's subscription to the lists while the server is not there yet.
//!
//! Claude Code asks for no list until its subscription has been acknowledged.

use super::StoredLists;
use super::replies::{capabilities, with_list_changes};
use super::store::Key;
use crate::bridge::calls::{Call, Need, Phase};
use crate::bridge::context::Context;
use crate::bridge::decision::Decision;
use crate::bridge::host::acknowledgement::{acknowledge, offered_lists};
use crate::bridge::terms::Era;
use crate::bridge::translate::meta;
use crate::rpc::{JsonBuf, Method};

impl StoredLists {
    /// One that watches anything else, such as a resource or a task, is left to the server.
    pub(super) fn is_list_subscription(&self, call: &Call) -> bool {
        call.is(Method::Listen)
            && self.stored_discovery().is_some()
            && call.message().is_some_and(meta::subscribes_only_to_lists)
    }

    pub(super) fn owes_acknowledgement(&self, call: &Call) -> bool {
        if !self.is_list_subscription(call)
            || call.subscription().is_some()
            || matches!(call.phase(), Phase::Queued)
        {
            return false;
        }
        let tools = Key::new(Era::Modern, Method::ListTools).to_string();
        self.served_opening.is_some()
            || (self.has_tools(Era::Modern) && !self.given.contains(&tools))
    }

    pub(super) fn acknowledge(&self, call: &Call, cx: &mut Context<'_>) {
        if let Some(discovery) = self.stored_discovery() {
            let discovery = with_list_changes(discovery.clone());
            acknowledge(call, capabilities(&discovery), Vec::new(), cx);
        }
    }

    pub(super) fn hold_subscription(&self, call: &Call) -> Decision {
        if !self.is_connected {
            return Decision::Wait(Need::Connection);
        }
        match self.stored_discovery() {
            // It was we who offered these notifications, and the server might refuse the request.
            Some(discovery) if offered_lists(call, capabilities(discovery)).is_empty() => {
                Decision::Subscribe
            }
            _ => Decision::Pass,
        }
    }

    fn stored_discovery(&self) -> Option<&JsonBuf> {
        self.store.result(&Key::new(Era::Modern, Method::Discover))
    }
}
