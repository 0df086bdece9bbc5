//! The GET stream, for messages that the server starts.

use std::time::Duration;

use serde_json::json;

use crate::fixture::{Fixture, Request};
use crate::host::{Host, SHORT_TIMEOUT, both_ways, call, notification};

const CHANGED: &str = "notifications/tools/list_changed";

fn listening() -> Fixture {
    Fixture::with(|options| options.listening = true)
}

#[test]
fn stream_has_its_own_lane_and_no_deadline() {
    both_ways(|spawn| {
        let server = listening();
        let mut host = Host::ready(
            &server,
            &[
                spawn,
                "--workers=1",
                SHORT_TIMEOUT,
                &SHORT_TIMEOUT.replace("timeout", "max-time"),
            ],
        );
        let stream = server.wait_for("GET");
        assert_eq!(
            (stream.session(), stream.header("mcp-protocol-version")),
            (Some("session-1"), Some("2025-11-25"))
        );
        assert!(
            stream
                .header("accept")
                .unwrap()
                .contains("text/event-stream")
        );
        host.call("hold", json!({})).assert_stage("deadline");
        server.push(notification(CHANGED, json!({})));
        host.incoming(CHANGED);
        assert_eq!(server.count("GET"), 1);
    });
}

#[test]
fn session_goes_on_when_the_first_get_is_refused() {
    for status in [400, 404, 405, 406] {
        let server = Fixture::https();
        server.on("GET", move |x| x.status(status));
        let mut host = Host::ready(&server, &[]);
        host.call("sleep", json!({"ms": 400})).result();
        host.finish();
        assert_eq!(
            (server.count("GET"), server.count("initialize")),
            (1, 1),
            "{status}"
        );
    }
}

#[test]
fn stream_reconnects_where_it_left_off() {
    let server = listening();
    server.once("GET", |x| {
        x.event_with_id("event-7", notification("first", json!({})))
    });
    let mut host = Host::ready(&server, &[]);
    host.incoming("first");
    assert_eq!(
        server.wait_for_nth(2, "GET").header("last-event-id"),
        Some("event-7")
    );
    server.push(notification("second", json!({})));
    host.incoming("second");
}

#[test]
fn not_found_on_a_stream_that_worked_is_a_lost_session() {
    let server = listening();
    let mut host = Host::ready(&server, &[]);
    server.push(notification("proof", json!({})));
    host.incoming("proof");
    server.forget_sessions();
    server.close_connections();
    server.wait_for(|r: &Request| r.verb == "GET" && r.session() == Some("session-2"));
    host.incoming(CHANGED);
}

#[test]
fn stream_that_keeps_closing_is_retried_after_doubling_pauses() {
    for (retry, pauses) in [(1, &[250, 500, 1000][..]), (700, &[700, 1400])] {
        let server = Fixture::https();
        server.on("GET", move |x| x.chunk(format!("retry: {retry}\n\n")));
        let _host = Host::ready(&server, &[]);
        server.wait_for_nth(pauses.len() + 1, "GET");
        for (pair, &pause) in server.received("GET").windows(2).zip(pauses) {
            assert!(
                pair[1].at - pair[0].at >= Duration::from_millis(pause),
                "sooner than {pause} ms"
            );
        }
    }
}

#[test]
fn calls_wait_a_while_for_the_head_of_the_stream_and_lists_do_not() {
    let server = Fixture::https();
    server.on("GET", |x| x.stall());
    let mut host = Host::ready(&server, &[]);
    host.send(call(1, "echo", json!({})));
    host.request("tools/list", json!({})).result();
    host.reply(1).result();
    let (initialized, call) = (
        server.wait_for("notifications/initialized"),
        server.wait_for("echo"),
    );
    assert!(call.at - initialized.at >= Duration::from_millis(500));
    assert!(server.wait_for("tools/list").at < call.at);
}

#[test]
fn result_on_the_stream_that_nobody_asked_for_is_dropped() {
    let server = listening();
    let mut host = Host::ready(&server, &[]);
    server.push(json!({"jsonrpc": "2.0", "id": 99, "result": {}}));
    server.push(notification("after", json!({})));
    host.incoming("after");
    host.finish();
}

#[test]
fn new_message_under_an_old_event_id_is_no_replay() {
    let server = listening();
    server.on("GET", |x| {
        x.event_with_id("1", notification("second", json!({})))
    });
    server.once("GET", |x| {
        x.event_with_id("1", notification("first", json!({})))
    });
    let mut host = Host::ready(&server, &[]);
    host.incoming("first");
    host.incoming("second");
}

#[test]
fn greeting_on_each_stream_does_not_keep_the_pauses_short() {
    let server = Fixture::https();
    server.on("GET", |x| x.event(notification("welcome", json!({}))));
    let _host = Host::ready(&server, &[]);
    assert!(
        server.wait_for_nth(4, "GET").at - server.wait_for_nth(3, "GET").at
            >= Duration::from_secs(1)
    );
}

#[test]
fn stream_that_a_gateway_refused_for_a_while_is_reopened_after_a_call() {
    let server = listening();
    server.once("GET", |x| x.status(403));
    server.once("GET", |x| x.event(notification("first", json!({}))));
    let mut host = Host::ready(&server, &["--debug"]);
    host.log(|line| line["event"] == "no-stream");
    host.assert_works();
    server.push(notification("second", json!({})));
    host.incoming("second");
}

#[test]
fn deadline_suggests_no_stream_to_a_server_with_one_slot_and_that_works() {
    let server = Fixture::with(|options| {
        options.leaf = None;
        options.listening = true;
        options.one_at_a_time = true;
    });
    let mut host = Host::ready(&server, &[SHORT_TIMEOUT]);
    server.wait_for("GET");
    host.call("echo", json!({}))
        .assert_stage("deadline")
        .assert_says("--no-stream");
    drop(host);

    Host::ready(&server, &["--no-stream"]).assert_works();
    assert_eq!(server.count("GET"), 1);
}
