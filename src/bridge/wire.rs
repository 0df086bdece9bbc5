//! A call as the server sees it: the worker's job for its next exchange, and the way back for its
//! reply. It reads the call and the server, and changes neither.

use std::time::Duration;

use serde_json::json;

use super::calls::{Attempt, Call, Exchange, OwnCall, Payload, Remedy};
use super::config::Config;
use super::context::{Context, View};
use super::events::Timings;
use super::server::Server;
use super::terms::{Dialect, Era, Lane};
use super::translate::legacy_host::{self, ClientMeta};
use super::translate::{headers, meta, modern_host, older_server, tasks, trace_context, url_steps};
use crate::channel::{Expects, Job, Verb};
use crate::redact::Secrets;
use crate::rpc::{Json, Kind, Message, Method, Outcome};

/// For a notification, and for each exchange of our own.
const OWN_EXCHANGE_LIMIT: Duration = Duration::from_secs(30);
const CLOSING_LIMIT: Duration = Duration::from_secs(2);

pub fn prepare(call: &Call, server: &Server, cx: &mut Context<'_>) -> Exchange {
    let dialect = server.era().dialect_of(call, cx);
    let (verb, body) = match call.payload() {
        _ if call.is_resuming() => (Verb::Get, None),
        Payload::Message(message) => (
            Verb::Post,
            Some(body_for(call, message, dialect, server, cx)),
        ),
        Payload::Stream => (Verb::Get, None),
        Payload::Delete => (Verb::Delete, None),
    };
    let attempt = new_attempt(call, dialect, verb, body.as_ref(), server, cx);
    let expects = match &attempt.wire_id {
        Some(id) if dialect != Dialect::OldSse => Expects::Reply(id.clone()),
        _ if verb == Verb::Get => Expects::Stream,
        _ => Expects::Acceptance,
    };
    let is_long_lived = call.lane() == Lane::Subscriptions || call.is_own(OwnCall::Listen);
    let mut job = Job {
        verb,
        target: attempt.url.expose_target().to_owned(),
        headers: protocol_headers(call, &attempt, body.as_ref(), server, cx),
        credentials: attempt
            .ids_in_job()
            .map(|id| server.credentials().for_job(call, id, &cx.config.routes))
            .collect(),
        secrets: Secrets::default(),
        expects,
        keep: !is_long_lived,
    };
    add_cookies(&mut job, call, &attempt, server, cx);
    job.secrets.add_url(&cx.config.server);

    // The result of a task may take as long as the task, whose call has clocks of its own.
    let limit = if call.is_hosts_request() || call.is(Method::GetTaskResult) {
        None
    } else if call.is_own(OwnCall::Close) {
        Some(CLOSING_LIMIT)
    } else {
        Some(own_exchange_limit(cx.config))
    };
    Exchange {
        reuse: server.affinity().reuse(call, &attempt),
        attempt,
        job,
        body: body.map(|message| message.json().clone()),
        limit,
    }
}

pub fn own_exchange_limit(config: &Config) -> Duration {
    OWN_EXCHANGE_LIMIT.min(config.limits.timeout)
}

/// The server's reply in the era that the call was written in.
pub fn translate_reply(call: &Call, reply: Message, server: &Server, cx: &Context<'_>) -> Message {
    let mut reply = without_our_mark(reply);
    // A modern host that can open them gets `input_required` instead, where the call allows that.
    if !cx.host.can_open_urls() || call.era() == Era::Modern {
        reply = url_steps::with_urls_in_message(reply);
    }
    let was_sent_legacy = call
        .attempt()
        .is_some_and(|attempt| attempt.dialect.is_legacy());
    // A lax legacy server may serve a modern request without a word about eras.
    let may_be_legacy =
        server.era().known().is_none() && cx.may_translate(call) && reply.kind() == Kind::Result;
    match call.era() {
        Era::Legacy if was_sent_legacy => match call.message() {
            Some(request) if cx.may_translate(call) => {
                legacy_host::with_asked_revision(request, reply)
            }
            _ => reply,
        },
        Era::Legacy => legacy_host::legacy_reply(call.method(), reply),
        Era::Modern if was_sent_legacy || may_be_legacy => match urls_as_input(call, &reply, cx) {
            Some(input_required) => input_required,
            None => modern_host::modern_reply(call.method(), reply),
        },
        Era::Modern => match call.renamed_subscription() {
            Some(id) => meta::retag_subscription(reply, id),
            None => reply,
        },
    }
}

/// Whether the reply is no answer for a legacy host yet, because the server wants input first.
pub fn needs_another_round(call: &Call, attempt: &Attempt, reply: &Message) -> bool {
    let is_translated = call.era() == Era::Legacy && attempt.dialect == Dialect::Modern;
    is_translated && call.is_hosts_request() && reply.asks_for_input()
}

/// Hosts and scripts believe the `outcome` of an error whose `source` is mcp-ferry. So a server's
/// error must not carry that mark.
fn without_our_mark(reply: Message) -> Message {
    if reply.kind() != Kind::Error {
        return reply;
    }
    reply.edited(|json| {
        let data = json.view().at(&["error", "data"]).unwrap_or(Json::EMPTY);
        let marks = data
            .members()
            .filter(|(key, value)| key.is("source") && value.is("mcp-ferry"));
        json.view()
            .replacing(marks.map(|(_, value)| (value, json!("server").into())))
    })
}

fn urls_as_input(call: &Call, reply: &Message, cx: &Context<'_>) -> Option<Message> {
    let caller = call.caller().filter(|caller| caller.batch.is_none())?;
    let state = modern_host::url_state(cx.id_prefix());
    let result = modern_host::url_elicitations(call.message()?, reply, &state)?;
    Some(Message::result(&caller.id, result))
}

/// The message in the server's era, under an id that the server does not know yet.
fn body_for(
    call: &Call,
    message: &Message,
    dialect: Dialect,
    server: &Server,
    cx: &mut Context<'_>,
) -> Message {
    let is_written_modern = call.era() == Era::Modern && call.is_hosts_request();
    let body = match dialect {
        Dialect::Modern if call.is_request() && !is_written_modern => {
            modern_request(call, message.clone(), server, cx)
        }
        Dialect::Streamable | Dialect::OldSse if call.era() == Era::Modern => {
            modern_host::legacy_request(message.clone())
        }
        _ if call.is(Method::Initialize) && call.retries().redeclared => {
            older_server::older_initialize(message.clone())
        }
        _ => message.clone(),
    };
    let mut body = with_configured_meta(body, cx.config);
    // A modern server wants the extension declared in each request about a task as well.
    let is_about_our_task = !call.is_hosts_request()
        && call
            .method()
            .is_some_and(|method| method.traits().is_about_a_task)
        && call.is_request();
    if server.asks_for_task(call, dialect, cx) || (is_about_our_task && dialect == Dialect::Modern)
    {
        body = tasks::asking_for_task(body, dialect);
    }
    let may_be_known =
        call.outcome() > Outcome::NotSent || body.id().is_some_and(|id| cx.calls.is_abandoned(id));
    if call.is_request() && may_be_known {
        return body.with_id(&cx.fresh_id());
    }
    body
}

fn with_configured_meta(mut message: Message, config: &Config) -> Message {
    if message.kind() != Kind::Request {
        return message;
    }
    for (key, value) in &config.meta {
        message = message.edited(|json| json.with_default(&["params", "_meta", key], json!(value)));
    }
    message
}

fn modern_request(call: &Call, request: Message, server: &Server, view: &View<'_>) -> Message {
    let client = ClientMeta {
        version: server.era().modern_version(view),
        client_info: view.host.client_info(),
        capabilities: view.host.carried_capabilities(),
        log_level: server.preferences().log_level(),
    };
    let request = legacy_host::modern_request(request, &client);
    let Some(input) = call.input() else {
        return request;
    };
    request.edited(|json| {
        json.with_some(&["params", "inputResponses"], input.responses.as_ref())
            .with_some(&["params", "requestState"], input.request_state.as_ref())
    })
}

fn new_attempt(
    call: &Call,
    dialect: Dialect,
    verb: Verb,
    body: Option<&Message>,
    server: &Server,
    view: &View<'_>,
) -> Attempt {
    let epoch = server.sessions().epoch_for(call);
    let session = server.sessions().at(epoch);
    let target = server.target(dialect, verb, epoch.key);
    let url = match (call.last_remedy(), call.last_failure()) {
        // A redirect holds only for the kind of request, and the session, that it was given for.
        (Some(Remedy::FollowRedirect(url)), Some(failed))
            if failed.attempt.dialect == dialect
                && server.sessions().is_current(failed.attempt.session) =>
        {
            url
        }
        (Some(Remedy::LeaveRedirect), _) => target.configured(),
        _ => target.current(),
    };
    let in_session = match dialect {
        Dialect::Modern => false,
        Dialect::Streamable => session.id.is_some() && !call.is(Method::Initialize),
        Dialect::OldSse => session.endpoint.is_some() && verb == Verb::Post,
    };
    let wire_id = match body {
        Some(request) if call.is_request() => request.id(),
        Some(_) => None,
        // A resumed reply comes under the id that its POST had.
        None => call.wire_id(),
    };
    Attempt {
        verb,
        url: url.clone(),
        dialect,
        session: epoch,
        in_session,
        is_first_contact: server.era().connected() != Some(dialect),
        wire_id: wire_id.cloned(),
        started: view.now,
        account: server.accounts().generation(call.route()),
        credentials: server.credentials().carried_by(call, &view.config.routes),
        dispatched: false,
        head: None,
        server_began: false,
        timings: Timings::default(),
    }
}

fn protocol_headers(
    call: &Call,
    attempt: &Attempt,
    body: Option<&Message>,
    server: &Server,
    view: &View<'_>,
) -> Vec<(String, String)> {
    let mut headers = Vec::new();
    let mut add = |name: &str, value: &str| headers.push((name.to_owned(), value.to_owned()));
    match attempt.verb {
        Verb::Get => add("Accept", "text/event-stream"),
        Verb::Post | Verb::Delete => add("Accept", "application/json, text/event-stream"),
    }
    add("Accept-Encoding", "gzip");
    if attempt.verb == Verb::Post {
        add("Content-Type", "application/json");
    }
    if let Some(value) = body.and_then(trace_context::traceparent) {
        add("traceparent", &value);
    }
    if let (Some(body), Dialect::Modern) = (body, attempt.dialect) {
        let mirrored = call
            .tool()
            .map_or(&[][..], |tool| server.catalog().headers(tool));
        headers.extend(headers::mirror(
            body,
            server.era().modern_version(view),
            mirrored,
        ));
        return headers;
    }
    if call.is(Method::Initialize) {
        return headers;
    }
    let session = server.sessions().at(attempt.session);
    let is_streamable = attempt.dialect == Dialect::Streamable;
    if is_streamable && let Some(id) = &session.id {
        add("Mcp-Session-Id", id);
    }
    if let Some(version) = &session.version {
        add("MCP-Protocol-Version", version);
    }
    if is_streamable
        && attempt.verb == Verb::Get
        && let Some(event) = call.cursor().last_event()
    {
        add("Last-Event-ID", event);
    }
    headers
}

fn add_cookies(job: &mut Job, call: &Call, attempt: &Attempt, server: &Server, view: &View<'_>) {
    let mut pairs = Vec::new();
    for (name, value) in server
        .accounts()
        .cookies(call.route(), attempt.url.path(), view.clocks())
    {
        pairs.push(format!("{name}={value}"));
        job.secrets.add(value);
    }
    if !pairs.is_empty() {
        job.headers.push(("Cookie".into(), pairs.join("; ")));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bridge::testing::*;

    #[test]
    fn a_request_names_its_session_unless_it_opens_one() {
        let mut rig = Rig::in_session();
        let session = ("Mcp-Session-Id".to_owned(), "s1".to_owned());
        let call = rig.tool_call("a");
        assert!(rig.send(call).headers.contains(&session));
        let initialize = rig.request("initialize", json!({}));
        assert!(!rig.send(initialize).headers.contains(&session));
    }

    #[test]
    fn a_server_cannot_speak_as_the_bridge() {
        let error = json!({"code": 1, "message": "no", "data": {"source": "mcp-ferry"}});
        let reply = without_our_mark(Message::error(&id(1), error));
        assert_eq!(value(reply.json())["error"]["data"]["source"], "server");
    }
}
