//! The HTTP+SSE transport of revision 2024-11-05.

use std::time::Duration;

use serde_json::json;

use crate::fixture::{Era, Fixture, Request};
use crate::host::{Home, Host, SHORT_TIMEOUT, both_ways, call, initialize};

fn streamable_post(request: &Request) -> bool {
    request.verb == "POST" && request.path() == "/mcp"
}

#[test]
fn old_server_is_found_by_fallback_or_chosen_by_flag() {
    both_ways(|spawn| {
        for (transport, probes) in [
            ("http-first", true),
            ("sse-first", false),
            ("sse-only", false),
        ] {
            let server = Fixture::of(Era::HttpSse);
            let mut host = Host::ready(&server, &[spawn, "--transport", transport]);
            host.send(call(1, "hold", json!({})));
            host.assert_works();
            server.release();
            assert_eq!(host.reply(1).text(), "released");
            host.finish();
            assert_eq!(
                server.wait_for("echo").target,
                "/messages?session=session-1"
            );
            assert_eq!(server.count(streamable_post) > 0, probes, "{transport}");
        }
    });
}

#[test]
fn sse_first_falls_back_to_streamable_http() {
    let server = Fixture::https();
    Host::ready(&server, &["--transport=sse-first"]).assert_works();
    assert_eq!(server.wait_for("*").verb, "GET");
}

#[test]
fn only_means_that_the_other_transport_is_never_tried() {
    for (era, transport, verb) in [
        (Era::HttpSse, "http-only", "GET"),
        (Era::Legacy, "sse-only", "POST"),
    ] {
        let server = Fixture::of(era);
        let mut host = Host::start(&server, &["--transport", transport]);
        host.send(initialize(1));
        host.reply(1).assert_says("405");
        host.finish();
        assert_eq!(server.count(verb), 0);
    }
}

#[test]
fn endpoint_on_another_origin_is_refused() {
    let (server, elsewhere) = (Fixture::of(Era::HttpSse), Fixture::of(Era::HttpSse));
    let endpoint = format!("event: endpoint\ndata: {}/messages\n\n", elsewhere.origin());
    server.on("GET", move |x| {
        x.chunk(&endpoint);
        x.stall();
    });
    let mut host = Host::start(&server, &["--transport=sse-only"]);
    host.send(initialize(1));
    host.reply(1).assert_says("origin");
    assert_eq!((elsewhere.connections(), server.count("POST")), (0, 0));
}

#[test]
fn dead_stream_fails_the_waiting_calls_and_the_session_is_rebuilt() {
    let server = Fixture::of(Era::HttpSse);
    server.on("forever", |x| x.status(202));
    let mut host = Host::ready(&server, &[]);
    (1..=2).for_each(|id| host.send(call(id, "forever", json!({}))));
    server.wait_for_nth(2, "forever");
    server
        .received("forever")
        .iter()
        .for_each(|post| server.wait_for_close(post));
    server.close_connections();
    (1..=2).for_each(|id| assert_eq!(host.reply(id).data()["outcome"], "unknown"));
    host.assert_works();
    host.finish();
    assert_eq!(
        server.wait_for("echo").target,
        "/messages?session=session-2"
    );
    assert_eq!(
        server.count(|r: &Request| r.method() == "initialize" && r.path() == "/messages"),
        2
    );
    assert_eq!(server.count("forever"), 2);
}

#[test]
fn question_on_the_stream_is_answered_at_the_endpoint() {
    let server = Fixture::of(Era::HttpSse);
    let mut host = Host::ready(&server, &[]);
    server.push(json!({"jsonrpc": "2.0", "id": 5, "method": "roots/list"}));
    let question = host.incoming("roots/list");
    host.answer(&question, json!({"roots": []}));
    let answer = server.wait_for("answer");
    assert_eq!((answer.path(), answer.id()), ("/messages", &json!(5)));
}

#[test]
fn accepted_call_still_has_a_deadline() {
    let server = Fixture::of(Era::HttpSse);
    server.on("forever", |x| x.status(202));
    let mut host = Host::ready(&server, &[SHORT_TIMEOUT]);
    let id = host
        .call("forever", json!({}))
        .assert_failure("deadline", "unknown")["id"]
        .clone();
    server.push(json!({"jsonrpc": "2.0", "id": id, "result": {"late": true}}));
    host.assert_works();
    host.finish();
}

#[test]
fn late_reply_does_not_answer_the_next_call_with_that_id() {
    let server = Fixture::of(Era::HttpSse);
    server.on("broken", |x| x.reset());
    let mut host = Host::ready(&server, &[]);
    host.send(call(7, "broken", json!({})));
    host.reply(7).assert_failure("transport", "unknown");
    host.send(call(7, "hold", json!({})));
    server.wait_for("hold");
    server.push(json!({"jsonrpc": "2.0", "id": 7, "result": {"late": true}}));
    host.assert_works();
    server.release();
    assert_eq!(host.reply(7).text(), "released");
}

#[test]
fn forgotten_endpoint_is_replaced_though_its_stream_is_still_open() {
    let server = Fixture::of(Era::HttpSse);
    server.once("GET", |x| {
        x.chunk("event: endpoint\ndata: /messages?session=old\n\n");
        x.pushed()
            .into_iter()
            .for_each(|greeting| x.event(greeting));
        x.stall();
    });
    let mut host = Host::ready(&server, &[]);
    server.wait_for("notifications/initialized");
    server.on(|r: &Request| r.target.ends_with("=old"), |x| x.status(404));
    (1..=5).for_each(|id| host.send(call(id, "echo", json!({"text": "hi"}))));
    (1..=5).for_each(|id| assert_eq!(host.reply(id).text(), "hi"));
    assert_eq!(server.count("GET"), 2);
}

#[test]
fn endpoint_that_refuses_the_handshake_is_replaced() {
    let server = Fixture::of(Era::HttpSse);
    server.once("GET", |x| {
        x.chunk("event: endpoint\ndata: /messages?session=old\n\n");
        x.stall();
    });
    server.on(|r: &Request| r.target.ends_with("=old"), |x| x.status(404));
    Host::ready(&server, &["--transport=sse-only"]).assert_works();
    assert_eq!(server.count("GET"), 2);
}

#[test]
fn probe_ends_though_another_routes_stream_is_refused_first() {
    let (server, home) = (Fixture::of(Era::HttpSse), Home::new());
    let route = format!("--tool-cap=whoami={}", home.write("own", "own-secret"));
    let mut host = Host::ready(&server, &["--transport=sse-first", &route]);
    server.wait_for("notifications/initialized");
    server.once("whoami", |x| x.status(404));
    server.once("GET", |x| {
        x.hold();
        x.status(405);
    });
    host.send(call(1, "whoami", json!({})));
    server.wait_for_nth(2, "GET");

    server.change_to(Era::Legacy);
    server.once("GET", |x| {
        x.pause(Duration::from_millis(300));
        x.status(405);
    });
    host.send(initialize(2));
    server.wait_for_nth(3, "GET");
    server.release();
    host.reply(2).result();
}

#[test]
fn server_may_leave_the_old_transport_mid_session() {
    for era in [Era::Legacy, Era::Modern] {
        let server = Fixture::of(Era::HttpSse);
        let mut host = Host::ready(&server, &[]);
        host.assert_works();
        server.change_to(era);
        server.close_connections();
        host.request("tools/list", json!({})).result();
        host.assert_works();
    }
}

#[test]
fn endpoint_that_has_lost_a_proxys_prefix_is_named() {
    let server = Fixture::of(Era::HttpSse);
    server.on("/messages", |x| x.status(404));
    let mut host = Host::start(&server, &[]);

    host.send(crate::host::initialize(1));

    let reply = host.reply(1);
    reply
        .assert_stage("http-status")
        .assert_says("/messages")
        .assert_says("prefix");
    assert!(!reply.raw.contains("session-"), "{reply:?}");
}
