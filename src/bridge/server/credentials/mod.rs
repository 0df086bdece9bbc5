//! Whether each credential's secret is at hand, when a helper has to fetch it, and whose it is.
//!
//! The secret itself is never here: the supervisor holds it as a descriptor, and helpers and workers
//! report only fingerprints.

mod challenge;
mod owner;

use std::collections::{BTreeMap, BTreeSet};

use self::owner::Owner;
use crate::bridge::actions::Action;
use crate::bridge::browser;
use crate::bridge::calls::{Call, Carried, Need, OwnCall, Remedy};
use crate::bridge::context::{Context, View};
use crate::bridge::events::SecretUpdate;
use crate::bridge::routes::{CredentialId, Routes};
use crate::bridge::terms::Ticket;
use crate::bridge::time::Lifetime;
use crate::channel::{JobCredential, SecretRequest};
use crate::credential::{Fingerprint, Reading};
use crate::rpc::Failure;

pub struct Credentials {
    secrets: BTreeMap<CredentialId, Secret>,
    /// The calls that waited for a fetch. They go out with what it brought, however short its life.
    released: BTreeSet<(Ticket, CredentialId)>,
}

/// The login that the supervisor found at launch.
#[derive(Clone, Copy, Default)]
pub struct StoredLogin {
    /// Whether it is worth asking a helper before the first request.
    pub exists: bool,
    pub account: Option<Fingerprint>,
}

/// What a new secret means for the routes that carry it.
#[derive(Debug, PartialEq)]
pub enum AccountChange {
    None,
    /// The cookies came with another secret, and yet there is no sign of another account.
    OnlyCookies,
    OtherAccount,
}

#[derive(Default)]
struct Secret {
    state: State,
    /// What it was when a helper or a worker last read it.
    reading: Option<Reading>,
    owner: Owner,
    /// Counts the fetches, so that the refusal of an old secret fetches no new one.
    generation: u32,
    /// The server has refused it to a call that could not be sent again, so the next call renews it.
    refusal: Option<SecretRequest>,
    fetching: Option<SecretRequest>,
    /// Set if only this tool has asked for the login under way. Other calls go on without it.
    only_for: Option<String>,
    /// Set while a person is logging in. It is the error for a call that cannot wait for that.
    pending_login: Option<Failure>,
}

#[derive(Clone, Copy, Default)]
enum State {
    /// Each worker reads it from the user's file.
    InFile,
    #[default]
    Unfetched,
    /// There is no login, so requests go without one.
    Absent,
    Held(Lifetime),
}

// What other components may ask.
impl Credentials {
    /// The credential for which the call has to wait, if there is one.
    pub fn missing_for(&self, call: &Call, view: &View<'_>) -> Option<CredentialId> {
        let mut needed = view.config.routes.ids_for(call.route());
        needed.find(|id| !self.is_ready(call, *id, view))
    }

    /// The error for a call that cannot wait for the login under way.
    pub fn pending_login(&self) -> Option<&Failure> {
        let mut secrets = self.secrets.values();
        secrets.find_map(|secret| secret.pending_login.as_ref())
    }

    /// The route's credentials as they stand, for the call's next exchange.
    pub fn carried_by(&self, call: &Call, routes: &Routes) -> Vec<Carried> {
        let carried = |id| Carried {
            id,
            is_shared: routes.shared_id() == Some(id),
            generation: self.secrets[&id].generation,
            is_in_job: self.secrets[&id].can_be_sent(),
            sent: None,
        };
        routes.ids_for(call.route()).map(carried).collect()
    }

    /// How the call's worker is to send a credential.
    pub fn for_job(&self, call: &Call, id: CredentialId, routes: &Routes) -> JobCredential {
        let credential = routes.credential(id);
        JobCredential {
            name: credential.describe(),
            usage: credential.usage.clone(),
            known: self.secrets[&id].reading,
            refused: refused_secret(call, routes)
                .and_then(|(refused, secret)| (refused == id).then_some(secret)),
        }
    }

    fn is_ready(&self, call: &Call, id: CredentialId, view: &View<'_>) -> bool {
        let secret = &self.secrets[&id];
        let is_released = self.released.contains(&(call.ticket(), id));
        if is_released || call.is_own(OwnCall::Close) || matches!(secret.state, State::InFile) {
            return true;
        }
        let is_concerned = secret.only_for.is_none() || secret.only_for.as_deref() == call.tool();
        let is_being_replaced =
            is_concerned && secret.fetching.as_ref().is_some_and(is_refused_token);
        if is_being_replaced || self.renewal_for(call, id).is_some() || secret.refusal.is_some() {
            return false;
        }
        match secret.state {
            State::Unfetched => false,
            State::InFile | State::Absent => true,
            State::Held(lifetime) => !lifetime.is_over(view.clocks()),
        }
    }

    /// The renewal that a call has asked for, unless a newer secret has come since its refusal.
    fn renewal_for<'a>(&self, call: &'a Call, id: CredentialId) -> Option<&'a SecretRequest> {
        let Remedy::Renew(refused, request) = call.last_remedy()? else {
            return None;
        };
        let carried = call.last_failure()?.attempt.carried(id)?;
        let is_current = *refused == id && carried.generation == self.secrets[&id].generation;
        is_current.then_some(request)
    }
}

impl Credentials {
    pub(super) fn new(routes: &Routes, login: StoredLogin) -> Self {
        let mut secrets = BTreeMap::new();
        for (id, credential) in routes.credentials() {
            let mut secret = Secret::default();
            if credential.file().is_some() {
                secret.state = State::InFile;
            }
            if credential.is_login() {
                secret.owner.change_to(login.account);
                if !login.exists {
                    secret.state = State::Absent;
                }
            }
            secrets.insert(id, secret);
        }
        Self {
            secrets,
            released: BTreeSet::new(),
        }
    }

    /// Asks a helper for the secret that the call waits for, unless one is at it.
    pub(super) fn fetch(&mut self, call: &Call, id: CredentialId, cx: &mut Context<'_>) {
        let mut renewal = self.renewal_for(call, id).cloned();
        // A person's call may have begun to wait for this one since the refusal.
        if let Some(SecretRequest::Refused { person_waits, .. }) = &mut renewal {
            *person_waits = browser::person_waits(call, cx);
        }
        let secret = self.secret_mut(id);
        if secret.fetching.is_some() {
            return;
        }
        let ask = renewal.or(secret.refusal.take());
        let ask = ask.unwrap_or(SecretRequest::Current);
        secret.only_for = None;
        secret.fetching = Some(ask.clone());
        cx.act(Action::Fetch { id, ask });
    }

    /// Has the next call renew the secret, unless a new one has come since the refusal.
    pub(super) fn mark_refused(&mut self, refused: Carried, request: SecretRequest) {
        let secret = self.secret_mut(refused.id);
        if secret.generation == refused.generation && secret.fetching.is_none() {
            secret.refusal = Some(request);
        }
    }

    /// Takes what the supervisor says of a secret that helpers fetch.
    pub(super) fn update(
        &mut self,
        id: CredentialId,
        update: SecretUpdate,
        cx: &mut Context<'_>,
    ) -> AccountChange {
        let secret = self.secret_mut(id);
        let (state, reading, account) = match update {
            SecretUpdate::Waiting(failure) => {
                secret.pending_login = Some(failure);
                return AccountChange::None;
            }
            SecretUpdate::Failed(failure) => {
                secret.pending_login = None;
                let request = secret.fetching.take();
                self.fetch_failed(id, request.as_ref(), &failure, cx);
                return AccountChange::None;
            }
            SecretUpdate::Outdated => {
                secret.state = State::Unfetched;
                secret.refusal = None;
                self.released.retain(|(_, released)| *released != id);
                return AccountChange::None;
            }
            SecretUpdate::Held { reading, fresh_for } => {
                let lifetime = Lifetime::new(cx.clocks(), fresh_for);
                (State::Held(lifetime), Some(reading), Some(reading.account))
            }
            SecretUpdate::Absent(account) => (State::Absent, None, account),
        };
        let has_lost_token = secret.reading.is_some() && reading.is_none();
        secret.state = state;
        secret.reading = reading;
        secret.refusal = None;
        secret.fetching = None;
        secret.pending_login = None;
        secret.generation += 1;
        let is_new_at_each_run =
            cx.config.routes.credential(id).is_from_command() && secret.owner.is_new_again(account);
        let is_other_account = secret.owner.change_to(account);

        let waiting = cx.calls.waiting_for(Need::Secret(id));
        self.released
            .extend(waiting.map(|call| (call.ticket(), id)));
        cx.debug("credential-ready", None, || {
            "a helper has answered for a credential".into()
        });
        if is_other_account && !is_new_at_each_run {
            AccountChange::OtherAccount
        } else if is_other_account || has_lost_token {
            AccountChange::OnlyCookies
        } else {
            AccountChange::None
        }
    }

    /// Takes what a worker has found in a capability file.
    pub(super) fn read_by_worker(&mut self, id: CredentialId, reading: Reading) -> AccountChange {
        let secret = self.secret_mut(id);
        if !matches!(secret.state, State::InFile) {
            return AccountChange::None;
        }
        secret.reading = Some(reading);
        if secret.owner.change_to(Some(reading.account)) {
            AccountChange::OtherAccount
        } else {
            AccountChange::None
        }
    }

    /// The call has been sent or has ended, so a later exchange of it needs a fresh secret.
    pub(super) fn forget_call(&mut self, ticket: Ticket) {
        self.released.retain(|(released, _)| *released != ticket);
    }

    /// Much time has passed, so what was just fetched may have ended since.
    pub(super) fn forget_all_calls(&mut self) {
        self.released.clear();
    }

    /// Fails the waiting calls, except those that could still get further than this fetch did.
    fn fetch_failed(
        &mut self,
        id: CredentialId,
        request: Option<&SecretRequest>,
        failure: &Failure,
        cx: &mut Context<'_>,
    ) {
        let could_open_browser = request.is_some_and(may_open_browser);
        let was_background_renewal = request.is_some_and(is_refused_token) && !could_open_browser;
        for call in cx.calls.waiting_for(Need::Secret(id)) {
            match self.renewal_for(call, id) {
                // It was only held back. If it can go out as it is, its own refusal starts a login.
                None if was_background_renewal => {}
                // Its own fetch comes next, and may open a browser.
                Some(_) if !could_open_browser && browser::person_waits(call, cx) => {}
                _ => cx.fail(call, failure.clone()),
            }
        }
    }

    fn secret_mut(&mut self, id: CredentialId) -> &mut Secret {
        self.secrets.entry(id).or_default()
    }
}

impl Secret {
    fn can_be_sent(&self) -> bool {
        matches!(self.state, State::InFile | State::Held(_))
    }
}

/// The capability that the server has just refused. The call is sent again only if the file or the
/// command has another by now.
pub fn refused_secret(call: &Call, routes: &Routes) -> Option<(CredentialId, Fingerprint)> {
    let Remedy::Renew(id, _) = call.last_remedy()? else {
        return None;
    };
    if routes.credential(*id).is_login() {
        return None;
    }
    Some((*id, call.last_failure()?.attempt.carried(*id)?.sent?))
}

/// Whether the server has refused the token itself. A 403 that a person has to deal with is usually
/// about what it may do.
fn is_refused_token(request: &SecretRequest) -> bool {
    matches!(request, SecretRequest::Refused { status, person_waits, .. } if *status != 403 || !person_waits)
}

fn may_open_browser(request: &SecretRequest) -> bool {
    matches!(
        request,
        SecretRequest::Refused {
            person_waits: true,
            ..
        }
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bridge::testing::*;

    /// A call has waited for a command, and this has come of it.
    fn after(update: SecretUpdate) -> (Rig, Ticket) {
        let mut rig = Rig::with_command();
        let call = rig.tool_call("a");
        let id = rig.default_credential();
        rig.check(call);
        rig.change(call, Change::WaitFor(Need::Secret(id)));
        rig.server
            .update_secret(id, update, &mut rig.shared.context());
        (rig, call)
    }

    fn held(token: &str, fresh_for: Duration) -> SecretUpdate {
        let fingerprint = Fingerprint::of(token);
        SecretUpdate::Held {
            reading: Reading {
                secret: fingerprint,
                account: fingerprint,
            },
            fresh_for: Some(fresh_for),
        }
    }

    fn is_ready(rig: &Rig, ticket: Ticket) -> bool {
        let credentials = rig.server.credentials();
        credentials
            .missing_for(rig.call(ticket), &rig.shared.view())
            .is_none()
    }

    #[test]
    fn a_call_goes_out_with_the_secret_that_it_waited_for_however_short_its_life() {
        let (mut rig, waited) = after(held("a", Duration::ZERO));
        let later = rig.tool_call("b");
        assert!(is_ready(&rig, waited));
        assert!(!is_ready(&rig, later));
    }

    #[test]
    fn a_secret_ends_while_the_machine_sleeps() {
        let (mut rig, _) = after(held("a", 60 * SECOND));
        let later = rig.tool_call("b");
        assert!(is_ready(&rig, later));
        rig.shared.wall += 60 * SECOND;
        assert!(!is_ready(&rig, later));
    }

    #[test]
    fn a_failed_fetch_fails_the_calls_that_waited() {
        let failure = Failure::new(Stage::Credential, "it exited with 1", "run it yourself");
        let (mut rig, waited) = after(SecretUpdate::Failed(failure));
        assert!(
            matches!(rig.effects()[..], [Effect::Finish(ticket, Ending::Failed(_))] if ticket == waited)
        );
    }

    #[test]
    fn new_output_is_another_account_unless_the_command_never_repeats_itself() {
        let mut rig = Rig::with_command();
        let id = rig.default_credential();
        let mut credentials = Credentials::new(&rig.shared.config.routes, StoredLogin::default());
        for (token, change) in [
            ("a", AccountChange::None),
            ("b", AccountChange::OtherAccount),
            ("a", AccountChange::OtherAccount),
            ("c", AccountChange::OnlyCookies),
            ("c", AccountChange::None),
            ("d", AccountChange::OtherAccount),
        ] {
            let update = held(token, SECOND);
            assert_eq!(
                credentials.update(id, update, &mut rig.shared.context()),
                change
            );
        }
    }
}
