//! A modern host and a legacy server.

use serde_json::{Value, json};

use crate::fixture::modern::meta;
use crate::fixture::{Fixture, question};
use crate::host::{Host, Message, both_ways, cancel, modern, notification, request};

/// A session in which the bridge has found the server's era.
fn pair(flags: &[&str]) -> (Fixture, Host) {
    let server = Fixture::with(|options| options.listening = true);
    let mut host = Host::start(&server, flags);
    host.modern_request("tools/list", json!({})).result();
    (server, host)
}

/// The parameters that continue a call of `tool` whose one question was `interim`.
fn continuation(tool: &str, interim: &Message, answer: Value) -> Value {
    let result = interim.result();
    assert_eq!(result["resultType"], "input_required");
    let (key, asked) = result["inputRequests"]
        .as_object()
        .unwrap()
        .iter()
        .next()
        .unwrap();
    assert_eq!(
        (&asked["method"], &asked["params"]["message"]),
        (&json!("elicitation/create"), &question()["message"])
    );
    json!({"name": tool, "inputResponses": {key: answer}, "requestState": result["requestState"]})
}

#[test]
fn bridge_holds_the_session_and_completes_the_results() {
    both_ways(|spawn| {
        let (server, mut host) = pair(&[spawn]);
        let list = host.modern_request("tools/list", json!({}));
        assert!(list.result()["ttlMs"].is_u64() && list.result()["cacheScope"] == "private");
        let echo = host.modern_request(
            "tools/call",
            json!({"name": "echo", "arguments": {"text": "hi"}}),
        );
        assert_eq!(
            (echo.text(), &echo.result()["resultType"]),
            ("hi", &json!("complete"))
        );
        host.finish();
        let [opening] = server.received("initialize").try_into().unwrap();
        assert_eq!(opening.params()["clientInfo"]["name"], "test-host");
        assert_eq!(server.wait_for("echo").session(), Some("session-1"));
        assert_eq!(
            (
                server.count("notifications/initialized"),
                server.count("DELETE")
            ),
            (1, 1)
        );
    });
}

#[test]
fn question_becomes_input_required_and_the_retry_takes_no_new_slot() {
    let (server, mut host) = pair(&["--workers=1"]);
    let interim = host.modern_request("tools/call", json!({"name": "ask"}));
    let answer = json!({"action": "accept", "content": {"name": "Ada"}});
    let done = host.modern_request("tools/call", continuation("ask", &interim, answer.clone()));
    assert!(done.text().contains("Ada") && done.result()["resultType"] == "complete");
    assert_eq!(
        (
            server.count("ask"),
            &server.wait_for("answer").json["result"]
        ),
        (1, &answer)
    );
    host.finish();
    assert!(host.unread().is_empty());
}

#[test]
fn exchange_that_nobody_continues_expires_and_is_not_run_again() {
    let (server, mut host) = pair(&["--workers=1", "--timeout=3", "--max-time=4"]);
    let interim = host.modern_request("tools/call", json!({"name": "ask"}));
    server.wait_for_close(&server.wait_for("ask"));
    let late = host.modern_request(
        "tools/call",
        continuation("ask", &interim, json!({"action": "decline"})),
    );
    assert!(late.get("error").is_some());
    host.modern_request("tools/call", json!({"name": "echo"}))
        .result();
    host.finish();
    assert_eq!(server.count("ask"), 1);
}

#[test]
fn ping_is_answered_here_and_what_the_host_cannot_take_is_refused() {
    let (server, mut host) = pair(&[]);
    for (carrier, asked, member) in [
        ("tools/call", "ping", "result"),
        ("tools/call", "sampling/createMessage", "error"),
        ("prompts/list", "elicitation/create", "error"),
    ] {
        server.once(carrier, move |x| {
            let answer = x.ask(json!(asked), asked, question());
            x.result(json!({"answer": answer}));
        });
        let reply = host.modern_request(carrier, json!({"name": "echo"}));
        assert!(reply.result()["answer"].get(member).is_some(), "{reply:?}");
    }
    assert!(host.unread().is_empty());
}

#[test]
fn question_on_the_listening_stream_belongs_to_the_only_call_or_is_refused() {
    let (server, mut host) = pair(&[]);
    server.push(request("stray", "elicitation/create", question()));
    assert!(server.wait_for("answer").json.get("error").is_some());

    host.send(modern(1, "tools/call", json!({"name": "hold"})));
    server.wait_for("hold");
    server.push(request("owned", "elicitation/create", question()));
    let interim = host.reply(1);
    host.send(modern(
        2,
        "tools/call",
        continuation("hold", &interim, json!({"action": "decline"})),
    ));
    assert_eq!(
        server.wait_for_nth(2, "answer").json["result"]["action"],
        "decline"
    );

    host.send(modern(3, "tools/call", json!({"name": "hold"})));
    server.wait_for_nth(2, "hold");
    server.push(request("ambiguous", "elicitation/create", question()));
    assert!(server.wait_for_nth(3, "answer").json.get("error").is_some());
    server.release();
    assert_eq!(
        (host.reply(2).text(), host.reply(3).text()),
        ("released", "released")
    );
}

#[test]
fn subscription_is_acknowledged_filtered_and_tagged() {
    let (server, mut host) = pair(&[]);
    let filter = json!({"toolsListChanged": true, "resourceSubscriptions": ["a:wanted"]});
    host.send(modern(
        "s",
        "subscriptions/listen",
        json!({"notifications": filter}),
    ));
    let first = host.next_message();
    assert_eq!(first["method"], "notifications/subscriptions/acknowledged");
    assert_eq!(first["params"]["notifications"], filter);
    assert_eq!(
        server.wait_for("resources/subscribe").params()["uri"],
        "a:wanted"
    );

    server.push(notification(
        "notifications/prompts/list_changed",
        json!({}),
    ));
    server.push(notification(
        "notifications/resources/updated",
        json!({"uri": "a:other"}),
    ));
    server.push(notification(
        "notifications/resources/updated",
        json!({"uri": "a:wanted"}),
    ));
    server.push(json!({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}));
    let (updated, changed) = (host.next_message(), host.next_message());
    assert_eq!(
        (&updated["params"]["uri"], &changed["method"]),
        (
            &json!("a:wanted"),
            &json!("notifications/tools/list_changed")
        )
    );
    for message in [first, updated, changed] {
        assert_eq!(message["params"]["_meta"][meta("subscriptionId")], "s");
    }
    host.send(cancel("s"));
    host.finish();
}

#[test]
fn only_the_logs_that_a_request_asked_for_reach_the_host() {
    let (server, mut host) = pair(&[]);
    server.on("echo", |x| {
        for level in ["debug", "error"] {
            x.notify(
                "notifications/message",
                json!({"level": level, "data": "words"}),
            );
        }
        x.text("");
    });
    host.modern_request("tools/call", json!({"name": "echo"}))
        .result();
    assert!(host.unread().is_empty());
    host.modern_request(
        "tools/call",
        json!({"name": "echo", "_meta": {meta("logLevel"): "warning"}}),
    )
    .result();
    assert_eq!(
        host.unread()
            .iter()
            .map(|log| &log["params"]["level"])
            .collect::<Vec<_>>(),
        ["error"]
    );
}

#[test]
fn retired_error_code_is_translated() {
    let (server, mut host) = pair(&[]);
    server.on("resources/read", |x| {
        x.error(200, -32002, "Resource not found")
    });
    assert_eq!(
        host.modern_request("resources/read", json!({"uri": "a:b"}))["error"]["code"],
        -32602
    );
}

#[test]
fn cancellation_is_forwarded_as_the_legacy_server_expects() {
    let (server, mut host) = pair(&[]);
    host.send(modern(1, "tools/call", json!({"name": "hold"})));
    let held = server.wait_for("hold");
    host.send(cancel(1));
    assert_eq!(
        &server.wait_for("notifications/cancelled").params()["requestId"],
        held.id()
    );
}
