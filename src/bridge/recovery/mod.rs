//! Why an exchange failed, and what to do about it.
//!
//! Each remedy recognises one kind of failure, asks for the repair, and proposes a plan. No remedy
//! decides whether the call may be sent again: that takes a `SafeToResend`, from `calls/resend.rs`.
//! Without one the repair is still made, for the next call, and this call ends with its error.

mod aws;
mod backoff;
mod connections;
mod credentials;
mod eras;
mod plan;
mod redirects;
mod refusal;
mod sessions;
mod streams;
pub mod timeouts;

use std::time::Duration;

use self::backoff::Backoff;
use self::plan::{Case, Plan};
use super::calls::{Call, Change, ExchangeResult, Remedy, Retry};
use super::cancellation;
use super::context::Context;
use super::effects::{Probe, ServerCommand};
use super::events::Ending;
use super::routes::Routes;
use super::server::{Server, refused_secret};
use crate::rpc::{Outcome, Stage};

pub struct Recovery {
    backoff: Backoff,
}

impl Recovery {
    pub fn new(seed: u64) -> Self {
        Self {
            backoff: Backoff::new(seed),
        }
    }

    /// The server has sent a response's head, so it can be reached.
    pub fn server_reached(&mut self) {
        self.backoff.server_reached();
    }

    /// Asks for exactly one of two things: another exchange for the call, or its end.
    pub fn handle(
        &mut self,
        call: &Call,
        result: ExchangeResult,
        server: &Server,

        cx: &mut Context<'_>,
    ) {
        if result.failure().is_some() && call.outcome() == Outcome::Unknown {
            cancellation::abandon_id(call, cx);
        }
        let result = underlying_refusal(call, result, &cx.config.routes);
        let case = Case {
            call,
            result: &result,
            server,
        };
        match self.plan(&case, cx) {
            Plan::Retry(remedy, pause) => retry(call, result, remedy, pause, cx),
            Plan::GiveUp(failure) => cx.fail(call, failure),
            Plan::Accept => accept(call, result, cx),
        }
    }

    /// Sends a read-only call again, whose answer was for an account that its route no longer has.
    pub fn ask_as_present_account(
        &self,
        call: &Call,
        result: ExchangeResult,
        cx: &mut Context<'_>,
    ) {
        retry(call, result, Remedy::AsPresentAccount, Duration::ZERO, cx);
    }

    /// Probes for the era if a successful exchange puts that in doubt. Returns whether it has.
    pub fn doubt_era(
        &self,
        call: &Call,
        result: &ExchangeResult,
        server: &Server,
        cx: &mut Context<'_>,
    ) -> bool {
        if !eras::names_modern_revision(
            &Case {
                call,
                result,
                server,
            },
            cx,
        ) {
            return false;
        }
        cx.command(ServerCommand::Detect(vec![Probe::Discover]));
        retry(call, result.clone(), Remedy::DetectEra, Duration::ZERO, cx);
        true
    }

    /// The plan of the first remedy that recognises the failure.
    fn plan(&mut self, case: &Case<'_>, cx: &mut Context<'_>) -> Plan {
        let routes = &cx.config.routes;
        tool_has_failed(case)
            .or_else(|| redirects::follow(case))
            // A gateway's refusal looks like the server's, and the route's own may cost a browser tab.
            .or_else(|| credentials::renew(routes.shared_id()?, case, cx))
            .or_else(|| connections::search(case, cx))
            .or_else(|| sessions::separate(case, cx))
            .or_else(|| credentials::renew(routes.own_id(case.call.route())?, case, cx))
            .or_else(|| streams::resume(case, &mut self.backoff, cx))
            .or_else(|| redirects::leave(case))
            .or_else(|| sessions::replace(case, cx))
            .or_else(|| sessions::use_older_spelling(case))
            .or_else(|| sessions::replace_endpoint(case, cx))
            .or_else(|| streams::reconnect(case, cx))
            .or_else(|| eras::relist_tools(case, cx))
            .or_else(|| eras::declare_tasks(case, cx))
            .or_else(|| eras::detect(case, cx))
            .or_else(|| self.backoff.retry(case, cx))
            .unwrap_or(Plan::Accept)
    }
}

/// An error that follows the server's progress is the call's own answer, and needs no repair.
fn tool_has_failed(case: &Case<'_>) -> Option<Plan> {
    let is_answer = case.result.attempt.server_began && case.result.ending.error().is_some();
    (is_answer && !case.call.is_read_only()).then_some(Plan::Accept)
}

/// A worker fails at `credential` if the capability is still the one that the server refused. Then
/// it is that refusal which has to be dealt with.
fn underlying_refusal(call: &Call, result: ExchangeResult, routes: &Routes) -> ExchangeResult {
    let is_unchanged =
        result.stage() == Some(Stage::Credential) && refused_secret(call, routes).is_some();
    match call.last_failure() {
        Some(refusal) if is_unchanged => refusal.clone(),
        _ => result,
    }
}

fn retry(
    call: &Call,
    failed: ExchangeResult,
    remedy: Remedy,
    pause: Duration,
    cx: &mut Context<'_>,
) {
    // A GET for the rest of a reply does not send the call again, so it needs no proof.
    let resumes = remedy == Remedy::Resume || failed.attempt.is_resumption();
    let proof = call.safe_to_resend(&failed);
    if !resumes && proof.is_none() {
        accept(call, failed, cx);
        return;
    }
    cx.debug("retry", call.id(), || {
        format!("trying again after: {}", failed.describe())
    });
    let retry = Box::new(Retry {
        failed,
        remedy,
        pause,
    });
    match proof {
        Some(proof) if !resumes => cx.change(call, Change::Resend(proof, retry)),
        _ => cx.change(call, Change::Resume(retry)),
    }
}

fn accept(call: &Call, result: ExchangeResult, cx: &mut Context<'_>) {
    // The server cannot tell that we have stopped listening, and may still be working on the call.
    let is_our_doing = matches!(result.stage(), Some(Stage::WorkerDied | Stage::Deadline));
    if is_our_doing && result.outcome() == Outcome::Unknown {
        cancellation::give_up(call, cx);
    }
    match credentials::name_the_credential(call, result, cx) {
        Ending::Failed(failure) => cx.fail(call, timeouts::suspect_the_stream(call, failure, cx)),
        ending => cx.finish(call, ending),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bridge::testing::*;

    #[test]
    fn a_repair_is_made_even_for_a_call_that_cannot_be_sent_again() {
        let mut rig = Rig::in_session();
        let call = rig.tool_call("a");
        rig.send(call);
        rig.change(call, Change::Progress);
        let result = rig.end(call, Some(head(404)), refusal(404));
        rig.on(call, |call, server, cx| {
            Recovery::new(0).handle(call, result, server, cx)
        });
        assert!(matches!(
            rig.apply_effects().last(),
            Some(Effect::Finish(..))
        ));
        assert_eq!(rig.own_calls(OwnCall::Initialize).len(), 1);
        assert!(!rig.call(call).is_due(rig.shared.now));
    }
}
