//! Hears whose each secret is, and ends what was the last account's when that changes.

use super::credentials::AccountChange;
use super::owed_replies::lose_accepted_calls;
use super::{Server, end_subscriptions};
use crate::bridge::calls::Call;
use crate::bridge::context::Context;
use crate::bridge::effects::{Effect, Probe};
use crate::bridge::events::SecretUpdate;
use crate::bridge::routes::{CredentialId, Route};
use crate::bridge::terms::{Dialect, SessionKey};
use crate::credential::Reading;

impl Server {
    pub fn update_secret(&mut self, id: CredentialId, update: SecretUpdate, cx: &mut Context<'_>) {
        if matches!(update, SecretUpdate::Outdated) {
            cx.request(Effect::RecallJobs);
        }
        let change = self.credentials.update(id, update, cx);
        self.credential_changed(id, &change, cx);
    }

    /// A worker has read the secrets of these credentials.
    pub fn secrets_read(
        &mut self,
        ids: &[CredentialId],
        readings: &[Reading],
        cx: &mut Context<'_>,
    ) {
        for (id, reading) in ids.iter().zip(readings) {
            let change = self.credentials.read_by_worker(*id, *reading);
            self.credential_changed(*id, &change, cx);
        }
    }

    /// The machine has slept, so each secret's lifetime has to be checked again.
    pub fn woke_up(&mut self, cx: &mut Context<'_>) {
        self.credentials.forget_all_calls();
        cx.request(Effect::RecallJobs);
    }

    /// Ends all that was the route's last account's: its cookies, its session, its streams, and
    /// what we knew of its lists. The calls that have left run to their end.
    pub fn change_account(&mut self, route: Route, cx: &mut Context<'_>) {
        self.accounts.replace(route);
        cx.request(Effect::RecallJobs);
        if let Some(key) = self.sessions.key_of(route) {
            self.replace_session(key, cx);
        }
        if route != Route::DEFAULT {
            return;
        }
        self.catalog.outdate();
        cx.request(Effect::DropLists);
        // With a legacy server, the new session has all this done.
        if self.era.connected() == Some(Dialect::Modern) {
            end_subscriptions(Call::is_in_flight, cx);
            self.announce_all_lists(cx);
        }
    }

    fn credential_changed(
        &mut self,
        id: CredentialId,
        change: &AccountChange,
        cx: &mut Context<'_>,
    ) {
        let routes = &cx.config.routes;
        let carries_it = |route: &Route| routes.ids_for(*route).any(|own| own == id);
        for route in routes.all().filter(carries_it) {
            match change {
                AccountChange::None => {}
                AccountChange::OnlyCookies => self.accounts.drop_cookies(route),
                AccountChange::OtherAccount => self.change_account(route, cx),
            }
        }
    }

    fn replace_session(&mut self, key: SessionKey, cx: &mut Context<'_>) {
        let was_open = self.sessions.is_open(key);
        let was_listening = self.streams.has_left(key, cx);
        let stops_stream = self.sessions.retire(key) || was_listening;
        if stops_stream {
            self.streams.stop(key, cx);
            lose_accepted_calls(key, cx);
        }
        // The stream may have been the probe, for which every call waits, even if it had not left yet.
        let is_probing = self.era.current_probe() == Some(Probe::OldStream);
        if is_probing && stops_stream {
            self.streams.seek_endpoint(key, cx);
        } else if was_listening && self.era.is_modern() {
            self.start_listening(key, cx);
        } else if was_open && !cx.host.has_left() {
            self.sessions.open(key, cx);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bridge::testing::*;

    #[test]
    fn probe_for_the_old_transport_goes_on_after_a_change_of_account() {
        let mut rig = Rig::in_session();
        rig.command(ServerCommand::Detect(vec![Probe::OldStream]));
        rig.server
            .change_account(Route::DEFAULT, &mut rig.shared.context());
        let effects = rig.apply_effects();
        let mut streams = rig.own_calls(OwnCall::Listen);
        for effect in effects {
            if let Effect::Discard(ended) = effect {
                streams.retain(|stream| *stream != ended);
            }
        }
        assert_eq!(streams.len(), 1);
    }
}
