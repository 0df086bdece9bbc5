//! When time runs out, and what stops the clock.

use std::time::Duration;

use serde_json::json;

use crate::fixture::Fixture;
use crate::host::{Host, SHORT_TIMEOUT, both_ways, call, request};

#[test]
fn silent_call_times_out_and_is_cancelled_at_the_server() {
    both_ways(|spawn| {
        let server = Fixture::https();
        let mut host = Host::ready(&server, &[spawn, SHORT_TIMEOUT]);
        let error = host.call("hold", json!({}));
        error
            .assert_failure("deadline", "unknown")
            .assert_says("--timeout");
        assert_eq!(
            server.wait_for("notifications/cancelled").params()["requestId"],
            error["id"]
        );
        host.assert_works();
        host.finish();
        assert_eq!(server.count("hold"), 1);
    });
}

#[test]
fn progress_extends_the_timeout_up_to_the_maximum() {
    let server = Fixture::https();
    let mut host = Host::ready(&server, &["--timeout=1s", "--max-time=3s"]);
    for (id, steps) in [(1, 15), (2, 1000)] {
        let arguments = json!({"steps": steps, "ms": 100});
        let params =
            json!({"name": "progress", "arguments": arguments, "_meta": {"progressToken": id}});
        host.send(request(id, "tools/call", params));
    }
    assert_eq!(host.reply(1).text(), "done");
    host.reply(2)
        .assert_failure("deadline", "unknown")
        .assert_says("--max-time");
}

#[test]
fn keep_alive_comments_do_not_extend_the_timeout() {
    let server = Fixture::https();
    server.on("drip", |x| {
        while !x.client_gone() {
            x.chunk(": still here\n\n");
            x.pause(Duration::from_millis(50));
        }
    });
    Host::ready(&server, &[SHORT_TIMEOUT])
        .call("drip", json!({}))
        .assert_stage("deadline");
}

#[test]
fn clock_stands_still_while_the_server_waits_for_the_host() {
    let server = Fixture::https();
    let mut host = Host::ready(&server, &[SHORT_TIMEOUT]);
    host.send(call(1, "ask", json!({})));
    let question = host.incoming("elicitation/create");
    host.call("hold", json!({})).assert_stage("deadline");
    host.answer(&question, json!({"action": "decline"}));
    assert!(host.reply(1).text().contains("decline"));
}
