//! The remedy for a session that only some of the server's connections know: try it on others.
//!
//! Such a refusal reads just like that of a server which has restarted. So a call searches only with
//! a reason to think that the session is alive, and the better the reason, the longer. If it finds
//! nothing, `sessions::replace` opens a new session, whose handshake and first call share a connection.

use std::time::Duration;

use super::plan::{Case, Plan};
use super::sessions;
use crate::bridge::calls::{Binding, Call, OwnCall, Remedy, Search};
use crate::bridge::context::{Context, View};
use crate::bridge::effects::ServerCommand;
use crate::bridge::terms::Dialect;
use crate::rpc::Method;

/// Finds one of eight equally busy processes 99 times in 100. These tries have no pauses between them.
const SHORT_SEARCH: u32 = 32;
/// For a session that is known to be alive, in a process that accepts few of the connections.
const LONG_SEARCH: u32 = 128;
/// Ends even a search during which the session keeps serving other calls.
const MAX_REFUSALS: u32 = 512;
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

/// The reasons to think that a session is alive.
#[derive(Clone, Copy)]
struct Signs {
    has_open_response: bool,
    is_serving_others: bool,
    /// It was opened a moment ago, and the refusal is one that an SDK would give.
    is_too_new_to_be_lost: bool,
}

pub fn search(case: &Case<'_>, cx: &mut Context<'_>) -> Option<Plan> {
    let Case {
        call,
        result,
        server,
    } = *case;
    let attempt = &result.attempt;
    let is_in_session = attempt.dialect == Dialect::Streamable && attempt.in_session;
    let may_repeat = if attempt.is_resumption() {
        // An error that comes on the resumed stream is the call's own.
        !result.has_ok_status()
    } else {
        call.safe_to_resend(result).is_some()
    };
    if !is_in_session || !may_repeat || !sessions::is_lost(case) {
        return None;
    }
    // The SDKs refuse a session before they read the call. An error under the call's own id may
    // be one tool's, and so is no sign of several processes.
    if !result.is_bare() && !server.affinity().is_confirmed() {
        return None;
    }

    let is_wanted = is_session_still_wanted(case);
    let is_first_sign = is_wanted && was_just_opened(case) && !server.affinity().is_tied();
    if is_first_sign {
        cx.command(ServerCommand::SuspectAffinity(attempt.session));
    }
    let signs = signs_of_life(case, cx);
    let search = count_refusal(case, signs);
    if is_wanted && search.in_vain <= limit(case, signs, cx) && search.refusals <= MAX_REFUSALS {
        let milliseconds = search.refusals.saturating_sub(SHORT_SEARCH);
        let pause = Duration::from_millis(milliseconds.into()).min(LONGEST_PAUSE);
        return Some(Plan::Retry(Remedy::AnotherConnection(search), pause));
    }

    // Some servers refuse every stream in these words.
    if call.is_own(OwnCall::Listen) && server.affinity().was_noticed_in(attempt.session) {
        cx.command(ServerCommand::DropSuspicion);
    }
    if !call.retries().new_session || call.binding() != Binding::Route || is_guest(case) {
        return None;
    }
    if !is_first_sign && !server.affinity().was_noticed_in(attempt.session) {
        cx.command(ServerCommand::DropSuspicion);
        return None;
    }
    // The call has had its new session, but we did not know yet to keep that one's connection.
    if server.sessions().is_current(attempt.session) {
        cx.command(ServerCommand::OpenSession(attempt.session.key));
    }
    Some(Plan::retry_now(Remedy::NewSession))
}

/// Whether the call's next exchange would go to the same session.
fn is_session_still_wanted(case: &Case<'_>) -> bool {
    let (attempt, sessions) = (&case.result.attempt, case.server.sessions());
    if attempt.is_resumption() || matches!(case.call.binding(), Binding::Epoch(_)) {
        return sessions.can_reach(attempt.session);
    }
    sessions.is_current(attempt.session) && sessions.is_open(attempt.session.key)
}

/// Whether the server has had no time to lose the session.
fn was_just_opened(case: &Case<'_>) -> bool {
    let call = case.call;
    if call.is_own(OwnCall::Listen) {
        return names_session(case) && !call.cursor().was_open();
    }
    !is_guest(case) && (call.is(Method::Initialized) || call.retries().new_session)
}

/// Whether the refusal is in an SDK's own words. A bare 404 may also come from a gateway, or say
/// that there is no stream.
fn names_session(case: &Case<'_>) -> bool {
    case.result.says_session_is_lost(false)
}

/// A server may also refuse a session to every route but the one that opened it.
fn is_guest(case: &Case<'_>) -> bool {
    case.result.attempt.session.key.route() != case.call.route()
}

fn may_be_unwelcome(case: &Case<'_>) -> bool {
    is_guest(case) && !case.server.sessions().has_served(case.call.route())
}

/// The call's search, with this refusal.
fn count_refusal(case: &Case<'_>, signs: Signs) -> Search {
    let session = case.result.attempt.session;
    let mut search = case.call.search_for(session).unwrap_or_default();
    if search.refusals > 0 && signs.is_serving_others {
        search.in_vain = 0;
    }
    search.refusals += 1;
    search.in_vain += 1;
    search.was_refused_where_known |= case.result.attempt.knew_session();
    search
}

fn signs_of_life(case: &Case<'_>, view: &View<'_>) -> Signs {
    let is_like_an_sdk = names_session(case) || case.call.is(Method::Initialized);
    Signs {
        has_open_response: has_open_response(case, view),
        is_serving_others: is_serving_others(case, view),
        is_too_new_to_be_lost: was_just_opened(case) && is_like_an_sdk,
    }
}

/// Whether the session is serving other calls. Then a new session would cut those off from the
/// host's answers, and their connections will come free.
fn is_serving_others(case: &Case<'_>, view: &View<'_>) -> bool {
    let Case {
        call,
        result,
        server,
    } = *case;
    let attempt = &result.attempt;
    let is_awaited = call.is_hosts_request() || !view.host.has_left();
    let is_stream = call.is_own(OwnCall::Listen);
    if !server.affinity().is_tied() || !is_awaited || may_be_unwelcome(case) || is_stream {
        return false;
    }
    let previous = call.last_failure().unwrap_or(result);
    let since = previous.attempt.started;
    // One that left later may only be searching too.
    let is_being_served = |other: &Call| {
        let theirs = other.phase().attempt();
        other.is_request()
            && other.is_in_flight()
            && theirs
                .is_some_and(|theirs| theirs.session == attempt.session && theirs.started < since)
    };
    server.affinity().has_accepted_since(attempt.session, since)
        || view.calls.active().any(is_being_served)
}

/// Whether the server holds a response open in the session. A restart would have ended that.
fn has_open_response(case: &Case<'_>, view: &View<'_>) -> bool {
    let with_worker = view.calls.active().filter(|call| call.phase().has_worker());
    with_worker.filter_map(Call::attempt).any(|attempt| {
        attempt.session == case.result.attempt.session && attempt.status() == Some(200)
    })
}

/// Whether the session's stream has broken. A restart does that.
fn has_broken_stream(case: &Case<'_>, view: &View<'_>) -> bool {
    let mut streams = view
        .calls
        .active()
        .filter(|call| call.is_own(OwnCall::Listen) && call.cursor().was_open());
    streams.any(|stream| {
        stream.last_failure().is_some_and(|failed| {
            failed.attempt.session == case.result.attempt.session && !failed.ending.is_success()
        })
    })
}

/// Whether a session that shows no sign of life has been given enough chances. The stream looks on,
/// since no call waits for it.
fn seems_restarted(case: &Case<'_>, signs: Signs, view: &View<'_>) -> bool {
    let affinity = case.server.affinity();
    let has_refused_enough = affinity.refusals_in_a_row(case.result.attempt.session) > SHORT_SEARCH;
    let is_stream = case.call.is_own(OwnCall::Listen);
    let has_lost_stream = has_broken_stream(case, view) && !signs.has_open_response;
    !is_stream && (has_refused_enough || has_lost_stream)
}

/// How many other connections to try. The cases go from the best reason for a search to the worst.
fn limit(case: &Case<'_>, signs: Signs, view: &View<'_>) -> u32 {
    let Case { call, server, .. } = *case;
    let is_new = signs.is_too_new_to_be_lost;
    // The process that had the session has lost it.
    if case.result.attempt.knew_session() && !server.affinity().varies_by_request() && !is_new {
        return 0;
    }

    let is_tied = server.affinity().is_tied();
    let is_alive = signs.has_open_response && !may_be_unwelcome(case);
    // No new session can take an answer or a cancellation.
    let has_no_other_way = matches!(call.binding(), Binding::Epoch(_));
    if (is_alive && (is_tied || has_no_other_way)) || (is_new && call.is_own(OwnCall::Listen)) {
        return LONG_SEARCH;
    }
    if is_new || (is_alive && names_session(case)) {
        return SHORT_SEARCH;
    }
    let may_be_alive = signs.is_serving_others || !seems_restarted(case, signs, view);
    if is_tied && (may_be_alive || has_no_other_way) {
        return SHORT_SEARCH;
    }
    0
}
