//! The remedy for a credential that the server refuses, and the error when it does not help.

use super::plan::{Case, Plan};
use super::refusal::CredentialRefusal;
use super::{aws, sessions};
use crate::bridge::actions::Action;
use crate::bridge::browser;
use crate::bridge::calls::{Binding, Call, ExchangeResult, OwnCall, Remedy};
use crate::bridge::context::{Context, View};
use crate::bridge::effects::ServerCommand;
use crate::bridge::events::Ending;
use crate::bridge::routes::CredentialId;
use crate::channel::SecretRequest;
use crate::credential::{Credential, Usage};
use crate::rpc::{Failure, FailureKind, Level, LogEntry, Stage};
use crate::store::selector::Purpose;

/// For one call: first another copy's token, and then a renewed one.
const MAX_RENEWALS: usize = 2;
/// For one call: authorizations that each ask for more scope.
const MAX_STEP_UPS: usize = 3;

/// Has a helper renew a credential's secret, or a worker read the capability file again.
pub fn renew(id: CredentialId, case: &Case<'_>, cx: &mut Context<'_>) -> Option<Plan> {
    let Case { call, result, .. } = *case;
    if is_browser_challenge(result) {
        return None;
    }
    let attempt = &result.attempt;
    let head = attempt.head.as_ref()?;
    let carried = attempt.carried(id)?;
    let refusal = CredentialRefusal::of_credential(attempt, carried)?;
    // Some servers give a bare 401 for a session that they have lost.
    if head.challenge.is_none() && !call.retries().new_session && sessions::is_lost(case) {
        return None;
    }
    let renewals = call.retries().renewals.iter().filter(|own| **own == id);
    if call.is_own(OwnCall::Close) || renewals.count() >= renewal_limit(id, refusal, case, cx) {
        return None;
    }
    let request = |person_waits| SecretRequest::Refused {
        status: head.status,
        challenge: head.challenge.clone(),
        sent: carried.sent,
        person_waits,
    };
    // A call that may have run stays failed, but the next one gets a new secret.
    if !attempt.is_resumption() && call.safe_to_resend(result).is_none() {
        cx.command(ServerCommand::MarkRefused(carried, request(false)));
        return None;
    }
    let person_waits = browser::person_waits(call, cx);
    Some(Plan::retry_now(Remedy::Renew(id, request(person_waits))))
}

/// How often one call may have its secret renewed.
fn renewal_limit(
    id: CredentialId,
    refusal: CredentialRefusal,
    case: &Case<'_>,
    view: &View<'_>,
) -> usize {
    let call = case.call;
    // If a new token is refused too, the session may be bound to the old one. So after one renewal,
    // a new session comes next.
    let may_replace_session = case.result.attempt.in_session
        && !call.retries().new_session
        && call.binding() == Binding::Route;
    let is_login = view.config.routes.credential(id).is_login();
    match refusal {
        CredentialRefusal::Scope if is_login && browser::person_waits(call, view) => MAX_STEP_UPS,
        CredentialRefusal::Scope => 0,
        CredentialRefusal::Token if is_login && !may_replace_session => MAX_RENEWALS,
        _ => 1,
    }
}

/// The ending of a call that is not tried again. If the server refused the credential, the error
/// says where that came from. A JSON-RPC error of the server's passes on, and the log says it.
pub fn name_the_credential(call: &Call, result: ExchangeResult, cx: &mut Context<'_>) -> Ending {
    let status = match (result.status(), CredentialRefusal::of(&result.attempt)) {
        _ if is_browser_challenge(&result) => return result.ending,
        (Some(status @ 403), _) | (Some(status), Some(CredentialRefusal::Token)) => status,
        _ => return result.ending,
    };
    let routes = &cx.config.routes;
    let own = routes.describe(call.route());
    let if_given = "check that the credential is current, and what it is allowed to do";
    let (stage, sent, mut next) = if routes.is_given_a_credential(call.route()) {
        (Stage::HttpStatus, own, if_given.into())
    } else if let (Some(shared), false) = (routes.shared(), result.attempt.has_own_secret()) {
        (Stage::HttpStatus, shared.describe(), if_given.into())
    } else if let (Some(header), false) = (&routes.key_header, result.attempt.has_own_secret()) {
        (
            Stage::HttpStatus,
            format!("the header {header}"),
            if_given.into(),
        )
    } else if status == 403 && !result.attempt.has_own_secret() {
        // This is a firewall's refusal, rather than a demand for a login.
        return result.ending;
    } else if status == 401 && has_new_token(call, &result, cx) {
        let mut next = String::from(
            "the token was only just issued, so it may be for another audience: check --resource and --scope against the server's documentation, or ask its operator",
        );
        if let Some(header) = &routes.key_header {
            next = format!("check that the header {header} is current; otherwise {next}");
        }
        (Stage::Auth, own, next)
    } else if routes.uses_login() {
        cx.act(Action::RecordLaunch(Purpose::Login));
        let command = &cx.config.login_command;
        let next = format!("check what the account may do, or log in anew with `{command}`");
        (Stage::Auth, own, next)
    } else {
        let next = "give one with --cap-file or --header, or leave out --login off";
        (
            Stage::Auth,
            "a request with no credential".into(),
            next.into(),
        )
    };
    let mut cause = format!("the server answered HTTP {status} to {sent}");
    let asked_scope = result
        .attempt
        .head
        .as_ref()
        .and_then(|head| head.asked_scope.clone());
    if let Some(scope) = &asked_scope {
        cause += &format!(", and asks for the scope {scope}");
    }
    if let Some(Usage::Signature(scope)) = routes.own(call.route()).map(|own| &own.usage)
        && let Some(explanation) = aws::explain(&result.ending, scope)
    {
        cause += &format!(": {}", explanation.cause);
        next = explanation.next;
    }
    let setting = routes
        .own(call.route())
        .map_or("--header", Credential::setting);
    let failure = Failure::new(stage, cause, next)
        .setting(setting)
        .quoting(asked_scope);
    match result.ending {
        Ending::Failed(refusal) => Ending::Failed(Failure {
            outcome: refusal.outcome,
            measured: refusal.measured,
            http: refusal.http,
            transient: refusal.transient,
            ..failure
        }),
        other => {
            let failure = failure.outcome(call.outcome());
            cx.log(LogEntry::failure(Level::Warn, "credential-refused", &failure).id(call.id()));
            other
        }
    }
}

fn is_browser_challenge(result: &ExchangeResult) -> bool {
    let kind = result.failure().map(|failure| failure.kind);
    kind == Some(FailureKind::BrowserChallenge)
}

/// Whether the request carried a token that the login had got for this very call.
fn has_new_token(call: &Call, result: &ExchangeResult, view: &View<'_>) -> bool {
    let login = view.config.routes.login_id();
    result.attempt.has_own_secret() && login.is_some_and(|id| call.retries().renewals.contains(&id))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bridge::testing::*;

    fn plan_after_401(rig: &mut Rig, method: &str) -> Option<Plan> {
        let ticket = rig.request(method, json!({}));
        let result = rig.refuse(ticket, 401);
        let id = rig.shared.config.routes.own_id(Route::DEFAULT)?;
        rig.on(ticket, |call, server, cx| {
            renew(
                id,
                &Case {
                    call,
                    result: &result,
                    server,
                },
                cx,
            )
        })
    }

    #[test]
    fn a_browser_may_open_for_a_call_but_not_for_a_ping() {
        for (method, may_open) in [("tools/call", true), ("ping", false)] {
            let plan = plan_after_401(&mut Rig::new(), method);
            let Some(Plan::Retry(Remedy::Renew(_, SecretRequest::Refused { person_waits, .. }), _)) =
                plan
            else {
                panic!("no renewal for {method}");
            };
            assert_eq!(person_waits, may_open);
        }
    }

    #[test]
    fn a_fixed_header_is_not_renewed_but_named_in_the_error() {
        let mut rig = Rig::with(|config| {
            config.routes = Routes::new(None);
            config.routes.has_authorization_header = true;
        });
        assert_eq!(plan_after_401(&mut rig, "tools/call"), None);
        let call = rig.tool_call("a");
        let result = rig.refuse(call, 401);
        let ending = rig.on(call, |call, _, cx| name_the_credential(call, result, cx));
        assert!(
            ending
                .failure()
                .unwrap()
                .cause
                .contains("the Authorization header")
        );
    }
}
