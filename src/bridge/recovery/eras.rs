//! The remedies for a refusal of how a call was sent: its era, its transport or its headers.

use super::plan::{Case, Plan};
use crate::bridge::calls::{ExchangeResult, OwnCall, Remedy};
use crate::bridge::config::Translate;
use crate::bridge::context::Context;
use crate::bridge::effects::{Probe, ServerCommand};
use crate::bridge::routes::Route;
use crate::bridge::server::is_permitted;
use crate::bridge::terms::{Dialect, Era, SessionKey};
use crate::bridge::translate::meta::FIRST_MODERN;
use crate::bridge::translate::{legacy_host, tasks};
use crate::rpc::{Json, Method, code};

/// A modern server has missed a mirrored argument, so we learn the tool's annotations again.
pub fn relist_tools(case: &Case<'_>, cx: &mut Context<'_>) -> Option<Plan> {
    let Case { call, result, .. } = *case;
    let is_mismatch = result.attempt.dialect == Dialect::Modern
        && result.error_code() == Some(code::HEADER_MISMATCH);
    if !is_mismatch || call.tool().is_none() || call.retries().relisted_tools {
        return None;
    }
    cx.command(ServerCommand::ListTools);
    Some(Plan::retry_now(Remedy::RelistTools))
}

/// A modern server runs the tool only as a task. It has not told us before, or we would have
/// declared the extension.
pub fn declare_tasks(case: &Case<'_>, cx: &Context<'_>) -> Option<Plan> {
    let Case {
        call,
        result,
        server,
    } = *case;
    let is_demanded = result.ending.error().is_some_and(tasks::demands_extension);
    let can_declare = server.asks_for_task(call, result.attempt.dialect, cx);
    (is_demanded && can_declare && !call.retries().redeclared)
        .then(|| Plan::retry_now(Remedy::Redeclare))
}

/// Probes for another era or transport. The call waits for that.
pub fn detect(case: &Case<'_>, cx: &mut Context<'_>) -> Option<Plan> {
    let Case {
        call,
        result,
        server,
    } = *case;
    // Of a session's own calls, only an `initialize` that is not itself a probe can start probes.
    let is_replay = call.is_own(OwnCall::Initialize) && server.era().current_probe().is_none();
    if !(call.is_ordinary() || is_replay) || call.retries().detected_era || !is_refusal(case) {
        return None;
    }
    // Another call's refusal may have settled the matter while this one was on its way.
    if result.attempt.dialect == server.era().dialect_of(call, cx) {
        let mut probes = choose_probes(case, cx);
        probes.retain(|probe| is_permitted(*probe, cx.config));
        if probes.is_empty() {
            return None;
        }
        cx.command(ServerCommand::Detect(probes));
    }
    Some(Plan::retry_now(Remedy::DetectEra))
}

/// Whether the server has answered `initialize` with a modern revision, which has no such request.
/// It may be a modern server that humours the request, so that is worth one probe.
pub fn names_modern_revision(case: &Case<'_>, cx: &Context<'_>) -> bool {
    let Case {
        call,
        result,
        server,
    } = *case;
    let (Some(request), Some(reply)) = (call.message(), result.ending.result()) else {
        return false;
    };
    if !call.is(Method::Initialize) || result.attempt.dialect != Dialect::Streamable {
        return false;
    }
    let Some(named) = legacy_host::unasked_modern_revision(request, reply) else {
        return false;
    };
    // A server that has held a session under this name has been probed before.
    let is_known = server.sessions().get(SessionKey::Default).version.as_ref() == Some(&named);
    let may_probe =
        is_permitted(Probe::Discover, cx.config) && server.era().current_probe().is_none();
    may_probe && !is_known && !call.retries().detected_era && call.route() == Route::DEFAULT
}

/// Whether the server turned the message away as it would one of another era.
fn is_refusal(case: &Case<'_>) -> bool {
    let Case { call, result, .. } = *case;
    match (result.status(), result.error_code()) {
        (Some(400 | 404 | 405 | 406 | 415), _) => true,
        (Some(200..300), Some(code::INVALID_REQUEST | code::METHOD_NOT_FOUND)) => true,
        (Some(200..300), Some(_)) => call.is_read_only() || result.demands_handshake(),
        // A legacy server may choke on the probe in any way.
        (Some(422 | 500 | 501), _) => call.is(Method::Discover),
        _ => false,
    }
}

/// What to try after the refusal, in order.
fn choose_probes(case: &Case<'_>, cx: &mut Context<'_>) -> Vec<Probe> {
    let Case { call, result, .. } = *case;
    let mut probes = match result.attempt.dialect {
        Dialect::Modern => probes_after_modern_request(case, cx),
        Dialect::Streamable if call.is(Method::Initialize) => vec![Probe::Discover],
        Dialect::Streamable | Dialect::OldSse => Vec::new(),
    };
    if probes.is_empty() || is_modern_error(result) {
        return probes;
    }
    // It is for the default session to find the transport.
    if call.is_own(OwnCall::Initialize) && call.route() != Route::DEFAULT {
        return Vec::new();
    }
    if matches!(result.status(), Some(400 | 404 | 405)) {
        probes.push(Probe::OldStream);
    }
    probes
}

fn probes_after_modern_request(case: &Case<'_>, cx: &mut Context<'_>) -> Vec<Probe> {
    let Case {
        call,
        result,
        server,
    } = *case;
    if is_modern_error(result) || !cx.may_translate(call) || cx.config.era == Some(Era::Modern) {
        return Vec::new();
    }
    if call.is_hosts_request() && call.is(Method::Discover) {
        if cx.config.translate == Translate::Always {
            return vec![Probe::Initialize];
        }
        // A host that speaks both eras will take this refusal as its cue for `initialize`.
        cx.command(ServerCommand::HostProbeRefused);
        return Vec::new();
    }
    if server.era().is_modern() && is_about_the_request(result) {
        return Vec::new();
    }
    vec![Probe::Discover, Probe::Initialize]
}

/// The errors by which the specification recognises a modern server.
fn is_modern_error(result: &ExchangeResult) -> bool {
    match result.error_code() {
        Some(code::UNSUPPORTED_VERSION) => result.supported_versions().is_none_or(|supported| {
            let mut versions = supported.items().filter_map(Json::string);
            versions.any(|version| *version >= *FIRST_MODERN)
        }),
        Some(code::HEADER_MISMATCH | code::MISSING_CAPABILITY) => true,
        Some(code::METHOD_NOT_FOUND) => result.status() == Some(404),
        _ => false,
    }
}

/// Whether the error is an ordinary one, which gives no reason to think that the era has changed.
fn is_about_the_request(result: &ExchangeResult) -> bool {
    let has_ordinary_code = matches!(
        result.error_code(),
        Some(code::INVALID_PARAMS | code::METHOD_NOT_FOUND | code::INTERNAL_ERROR)
    );
    let mentions_session = result.mentions(&["initializ", "session id"]);
    (has_ordinary_code || result.status() == Some(200)) && !mentions_session
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bridge::testing::*;

    fn probes_after(rig: &mut Rig, ticket: Ticket, status: u16, ending: Ending) -> Vec<Probe> {
        let result = rig.exchange(ticket, status, ending);
        rig.on(ticket, |call, server, cx| {
            detect(
                &Case {
                    call,
                    result: &result,
                    server,
                },
                cx,
            )
        });
        match rig.effects().pop() {
            Some(Effect::Server(ServerCommand::Detect(probes))) => probes,
            _ => Vec::new(),
        }
    }

    #[test]
    fn a_refused_initialize_leads_to_the_other_era_and_then_the_old_transport() {
        let mut rig = Rig::new();
        let call = rig.request("initialize", json!({}));
        assert_eq!(
            probes_after(&mut rig, call, 405, refusal(405)),
            [Probe::Discover, Probe::OldStream]
        );
    }

    #[test]
    fn a_modern_error_gives_no_reason_to_probe() {
        let mut rig = Rig::new();
        let call = rig.modern_request("tools/list", json!({}));
        let ending = error(code::MISSING_CAPABILITY, "needs sampling");
        assert_eq!(probes_after(&mut rig, call, 400, ending), []);
    }
}
