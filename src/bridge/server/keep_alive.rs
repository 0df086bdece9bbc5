//! Pings the server while the session is idle, for `--keep-alive`.

use std::time::Instant;

use super::era::ServerEra;
use crate::bridge::calls::{Call, NewCall, OwnCall, Owner};
use crate::bridge::context::{Context, View};
use crate::bridge::terms::Lane;
use crate::rpc::{Json, Message, Method};

#[derive(Default)]
pub struct KeepAlive {
    last_exchange: Option<Instant>,
}

impl KeepAlive {
    pub fn has_seen_exchange(&self) -> bool {
        self.last_exchange.is_some()
    }

    pub fn note_exchange(&mut self, now: Instant) {
        self.last_exchange = Some(now);
    }

    /// When the next ping is due, unless something else is under way.
    pub fn due(&self, era: &ServerEra, view: &View<'_>) -> Option<Instant> {
        let interval = view.config.keep_alive?;
        let only_listens =
            |call: &Call| call.is_own(OwnCall::Listen) || call.lane() == Lane::Subscriptions;
        let is_idle = view.calls.queue().is_empty() && view.calls.active().all(only_listens);
        let is_wanted = is_idle && era.connected().is_some() && !view.host.has_left();
        is_wanted.then_some(self.last_exchange? + interval)
    }

    pub fn ping_if_due(&mut self, era: &ServerEra, cx: &mut Context<'_>) {
        if self.due(era, cx).is_none_or(|due| cx.now < due) {
            return;
        }
        self.last_exchange = Some(cx.now);
        // The modern era has no `ping`.
        let method = if era.is_modern() {
            Method::Discover
        } else {
            Method::Ping
        };
        let request = Message::request(cx.fresh_id(), method, Json::EMPTY);
        cx.submit(NewCall::own(Owner::Nobody, request, cx.host.era()));
    }
}

#[cfg(test)]
mod tests {
    use crate::bridge::testing::*;

    #[test]
    fn a_ping_is_due_only_while_nothing_else_is_under_way() {
        let mut rig = Rig::with(|config| config.keep_alive = Some(SECOND)).opened();
        let due = |rig: &Rig| rig.server.next_deadline(&rig.shared.view());
        assert_eq!(due(&rig), Some(rig.shared.now + SECOND));
        rig.tool_call("a");
        assert_eq!(due(&rig), None);
    }
}
