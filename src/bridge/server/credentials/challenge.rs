//! A demand for authorization that comes in a tool's result, and not as a 401.

use super::{Credentials, State};
use crate::bridge::actions::Action;
use crate::bridge::calls::{Attempt, Call};
use crate::bridge::context::Context;
use crate::channel::SecretRequest;
use crate::rpc::{Failure, Json, Level, LogEntry, Message, Stage};
use crate::store::selector::Purpose;

impl Credentials {
    /// Some servers refuse a tool's call in its result, and put the challenge in `_meta`. The tool may
    /// have run, so the host gets that result, while a login starts for the next call.
    pub(in crate::bridge::server) fn take_challenge(
        &mut self,
        call: &Call,
        attempt: &Attempt,
        reply: &Message,
        cx: &mut Context<'_>,
    ) {
        let Some(challenge) = challenge_in(reply) else {
            return;
        };
        let routes = &cx.config.routes;
        let carried = routes
            .own_id(call.route())
            .and_then(|id| attempt.carried(id));
        let has_sent = attempt.has_own_secret();
        let wants_scope = has_sent && challenge.contains("insufficient_scope");
        let is_login = carried.is_some_and(|own| routes.credential(own.id).is_login());
        let next = if is_login {
            cx.act(Action::RecordLaunch(Purpose::Login));
            format!(
                "log in, in the tab that opens or with `{}`, and call it again",
                cx.config.login_command
            )
        } else {
            "check that the credential is current, and what it is allowed to do".into()
        };
        let sent = routes.describe(call.route());
        let cause = format!("a tool's result asks for authorization, after a call with {sent}");
        let failure = Failure::new(Stage::Auth, cause, next).outcome(call.outcome());
        cx.log(LogEntry::failure(Level::Warn, "credential-refused", &failure).id(call.id()));

        let Some(carried) = carried else { return };
        let secret = self.secret_mut(carried.id);
        let is_current = secret.generation == carried.generation && secret.fetching.is_none();
        if !is_current || matches!(secret.state, State::InFile) || (wants_scope && !is_login) {
            return;
        }
        let ask = SecretRequest::Refused {
            status: if wants_scope { 403 } else { 401 },
            challenge: Some(challenge),
            sent: carried.sent,
            person_waits: call.may_open_browser(),
        };
        secret.only_for = if is_login && !has_sent {
            call.tool().map(String::from)
        } else {
            None
        };
        secret.fetching = Some(ask.clone());
        cx.act(Action::Fetch {
            id: carried.id,
            ask,
        });
    }
}

/// The challenges in a failed tool's `_meta`, joined as those of several headers are.
fn challenge_in(reply: &Message) -> Option<String> {
    const MAX_BYTES: usize = 8 << 10;
    if !reply.is_tool_error() {
        return None;
    }
    let given = reply.at(&["result", "_meta", "mcp/www_authenticate"])?;
    if given.text().len() > MAX_BYTES {
        return None;
    }
    let mut challenges = Vec::new();
    for one in given.items().chain([given]).filter_map(Json::string) {
        // Some servers put single quotes around it.
        challenges.push(one.trim_matches('\'').to_owned());
    }
    (!challenges.is_empty()).then(|| challenges.join(", "))
}
