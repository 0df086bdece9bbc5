//! Decides whether a login may open a browser. Only a real use of the server may.

use super::calls::{Call, Need, OwnCall};
use super::context::View;
use super::terms::Dialect;

/// Whether a person's request is this call, or waits for it.
pub fn person_waits(call: &Call, view: &View<'_>) -> bool {
    let Some(own) = call.own() else {
        return call.may_open_browser();
    };
    let mut waiting = view
        .calls
        .active()
        .filter(|other| other.need().is_some() && other.may_open_browser());
    match own {
        // Only if the probe stands in for a request that has not been tried itself.
        OwnCall::Probe => waiting.any(|other| other.last_failure().is_none()),
        OwnCall::Initialize | OwnCall::Initialized | OwnCall::ListTools => waiting.next().is_some(),
        // Only the old transport needs its stream before anything can be sent.
        OwnCall::Listen => {
            let is_old_transport = call
                .attempt()
                .is_some_and(|attempt| attempt.dialect == Dialect::OldSse);
            is_old_transport && waiting.any(|other| !other.waits_for(Need::ToolList))
        }
        OwnCall::Restore | OwnCall::Close => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bridge::testing::*;

    #[test]
    fn our_handshake_may_open_a_browser_once_a_call_waits_for_it() {
        let mut rig = Rig::in_session();
        rig.command(ServerCommand::OpenSession(SessionKey::Default));
        let handshake = rig.own_calls(OwnCall::Initialize)[0];
        for (method, may_open) in [("ping", false), ("tools/call", true)] {
            let waiting = rig.request(method, json!({}));
            rig.change(waiting, Change::WaitFor(Need::Session(SessionKey::Default)));
            assert_eq!(
                person_waits(rig.call(handshake), &rig.shared.view()),
                may_open
            );
        }
    }
}
