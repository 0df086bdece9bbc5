//! What the log and the audit file are told of a call: what it was, how it ended, how long it took.

use std::time::Duration;

use serde_json::{Value, json};

use super::actions::Action;
use super::calls::{Call, Owner, Reply};
use super::context::Context;
use super::events::Ending;
use super::terms::Ticket;
use super::translate::trace_context::traceparent;
use crate::rpc::{Id, Kind, Level, LogEntry, Message, Method, excerpt};

pub fn host_started(cx: &mut Context<'_>) {
    let host = cx.host.name();
    let message = format!("started, in version {}", env!("CARGO_PKG_VERSION"));
    cx.log(
        LogEntry::new(Level::Info, LogEntry::HOST_STARTED, message).fields(json!({"host": host})),
    );
}

/// A call has arrived. It is logged only if it has to wait for a slot.
pub fn queued(ticket: Ticket, cx: &mut Context<'_>) {
    let queue = cx.calls.queue();
    if cx.config.verbose
        && let Some(call) = queue.get(ticket)
    {
        let fields = json!({"queued": queue.len(), "queued_bytes": queue.bytes()});
        let entry = LogEntry::new(Level::Debug, "queued", "waiting for a slot");
        cx.log(entry.id(call.id()).fields(fields));
    }
}

pub fn started(ticket: Ticket, cx: &mut Context<'_>) {
    if cx.config.verbose
        && let Some(call) = cx.calls.get(ticket)
        && call.is_hosts_request()
    {
        let fields = json!({"wait_ms": call.queued_for().as_millis()});
        let entry = LogEntry::new(Level::Debug, "started", "it has a slot");
        cx.log(entry.id(call.id()).fields(fields));
    }
}

/// A tool's call is audited before it leaves, so that the line is there even if we are killed.
pub fn sending(call: &Call, cx: &Context<'_>) -> Option<Value> {
    if !cx.config.audit || !call.is(Method::CallTool) || call.is_resuming() {
        return None;
    }
    let mut line = audit_line("sending", call, cx);
    line["resent"] = (call.last_failure().is_some() || call.input().is_some()).into();
    Some(line)
}

/// What became of the question whether a call may go out.
pub fn confirmation(call: &Call, decision: &str, cx: &mut Context<'_>) {
    if !cx.config.audit {
        return;
    }
    let mut line = audit_line("confirmation", call, cx);
    line["decision"] = decision.into();
    line["by"] = match cx.config.policy.confirm_command {
        Some(_) => "command".into(),
        None => "host".into(),
    };
    cx.act(Action::Audit(line));
}

/// A call has left the table, with a `reply` for the host or an `ending` for another owner.
pub fn ended(call: &Call, reply: Option<&Reply>, ending: Option<&Ending>, cx: &mut Context<'_>) {
    match (call.owner(), ending) {
        _ if call.is_hosts_request() => request_ended(call, reply, cx),
        (Owner::Nobody, Some(ending)) => warn_if_undelivered(call, ending, cx),
        _ => {}
    }
}

/// A request has no reply if it was cancelled.
fn request_ended(call: &Call, reply: Option<&Reply>, cx: &mut Context<'_>) {
    if let Some(Reply::Failure(failure)) = reply {
        let entry = LogEntry::failure(Level::Error, "request-failed", failure);
        cx.log(entry.id(call.logged_id()).fields(identify(call)));
    } else if call.is(Method::CallTool) {
        tool_call_ended(call, reply, cx);
    }
    let ended = how_it_ended(reply);
    if cx.config.verbose {
        let entry = LogEntry::new(Level::Debug, "done", format!("ended: {ended}"));
        cx.log(
            entry
                .id(call.logged_id())
                .fields(identify(call))
                .fields(durations(call)),
        );
    }
    if !cx.config.audit {
        return;
    }
    let stage = match reply {
        Some(Reply::Failure(failure)) => Some(failure.stage),
        _ => None,
    };
    let written = reply
        .zip(call.logged_id())
        .map(|(reply, id)| reply.to_message(id));
    let mut line = audit_line("ended", call, cx);
    line["outcome"] = outcome(reply);
    line["stage"] = json!(stage);
    line["response_bytes"] = json!(written.as_ref().map_or(0, Message::bytes));
    line["phases"] = durations(call);
    cx.act(Action::Audit(line));
}

/// It says nothing of the arguments or the result, not even the text of the server's error.
fn tool_call_ended(call: &Call, reply: Option<&Reply>, cx: &mut Context<'_>) {
    let outcome = outcome(reply);
    let tool = excerpt(call.tool().unwrap_or_default());
    let ms = cx.now.saturating_duration_since(call.arrived()).as_millis();
    let code = match reply {
        Some(Reply::Message(message)) => message.error_code(),
        _ => None,
    };
    let what = match (outcome.as_str(), code) {
        (Some("result"), _) => "succeeded".into(),
        (Some("tool-error"), _) => "reported a failure".into(),
        (Some("cancelled"), _) => "was cancelled".into(),
        (_, Some(code)) => format!("got the server's error {code}"),
        _ => "got an error from the server".into(),
    };
    let message = format!("{tool} {what} after {ms} ms");
    let entry = LogEntry::new(Level::Info, LogEntry::TOOL_CALL, message);
    cx.log(
        entry
            .id(call.logged_id())
            .fields(json!({"tool": tool, "outcome": outcome, "code": code, "elapsed_ms": ms})),
    );
}

fn how_it_ended(reply: Option<&Reply>) -> &'static str {
    match reply {
        Some(Reply::Message(message)) if message.kind() == Kind::Result => "result",
        Some(_) => "error",
        None => "cancelled",
    }
}

fn outcome(reply: Option<&Reply>) -> Value {
    match reply {
        Some(Reply::Failure(failure)) => json!(failure.outcome),
        Some(Reply::Message(message)) if message.is_tool_error() => json!("tool-error"),
        _ => json!(how_it_ended(reply)),
    }
}

/// Nobody waits for a notification or an answer, so only the log can say that one did not arrive.
fn warn_if_undelivered(call: &Call, ending: &Ending, cx: &mut Context<'_>) {
    let entry = match (ending.failure(), ending.error()) {
        (Some(failure), _) => LogEntry::failure(Level::Warn, "undelivered", failure),
        // Any reply to a ping of ours shows that the server is there.
        (_, Some(error)) if !call.is_request() => {
            let reason = excerpt(&error.string_at(&["error", "message"]).unwrap_or_default());
            let message = format!("the server refused a message: {reason}");
            LogEntry::new(Level::Warn, "undelivered", message)
        }
        _ => return,
    };
    cx.log(entry.fields(identify(call)));
}

fn audit_line(event: &str, call: &Call, cx: &Context<'_>) -> Value {
    let mut line = json!({
        "event": event,
        "host": cx.host.name(),
        "id": call.logged_id().map(Id::to_value),
        "call": call.ticket().0,
        "method": call.method().map(Method::name),
        "tool": call.tool(),
        "route": cx.config.routes.name(call.route()),
        "request_bytes": call.message().map_or(0, Message::bytes),
    });
    if let Some(value) = call.message().and_then(traceparent) {
        line["traceparent"] = value.into();
    }
    line
}

fn identify(call: &Call) -> Value {
    let method = call.method().map(|method| excerpt(method.name()));
    json!({"method": method, "tool": call.tool().map(excerpt)})
}

fn durations(call: &Call) -> Value {
    let timings = call
        .attempt()
        .map(|attempt| attempt.timings)
        .unwrap_or_default();
    let ms = |time: Duration| time.as_micros() as f64 / 1000.0;
    json!({
        "wait_ms": ms(call.queued_for()),
        "lookup_ms": ms(timings.lookup),
        "connect_ms": ms(timings.connect),
        "proxy_ms": ms(timings.proxy),
        "tls_ms": ms(timings.tls),
        "first_byte_ms": ms(timings.first_byte),
        "body_ms": ms(timings.body),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bridge::testing::*;

    #[test]
    fn the_audit_takes_an_outcome_only_from_our_own_failure() {
        let failure = Failure::new(Stage::Connect, "refused", "try again");
        let forged = Reply::Message(Message::error(&id(1), failure.to_error()));
        for (reply, outcome) in [(Reply::Failure(failure), "not-sent"), (forged, "error")] {
            let mut rig = Rig::with(|config| config.audit = true);
            let call = rig.tool_call("a");
            rig.on(call, |call, _, cx| ended(call, Some(&reply), None, cx));
            assert!(
                matches!(rig.actions().last(), Some(Action::Audit(line)) if line["outcome"] == outcome)
            );
        }
    }
}
