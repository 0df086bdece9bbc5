//! A reply stream with event ids is resumed by GET. The POST is never repeated.

use std::time::Duration;

use serde_json::json;

use crate::fixture::{Exchange, Fixture, Request};
use crate::host::{Home, Host, SHORT_TIMEOUT, both_ways, call, notification};

fn resuming(request: &Request) -> bool {
    request.verb == "GET" && request.header("last-event-id").is_some()
}

fn step(x: &mut Exchange, n: u32) {
    x.event_with_id(&format!("e{n}"), notification("step", json!({"n": n})));
}

#[test]
fn ended_or_broken_stream_is_resumed_with_the_same_credential() {
    let endings: [fn(&mut Exchange); 2] = [
        |_| (),
        |x| {
            x.chunk("id: unfinished\ndata: {\"jsonrpc\"");
            x.cut();
        },
    ];
    both_ways(|spawn| {
        for ending in endings {
            let (server, home) = (Fixture::https(), Home::new());
            server.on("long", move |x| {
                x.chunk("retry: 300\n\n");
                step(x, 1);
                ending(x);
            });
            server.on(resuming, |x| {
                x.event_with_id("e3", json!({"jsonrpc": "2.0", "id": 1, "result": {}}))
            });
            server.once(resuming, |x| step(x, 2));
            let route = format!("--tool-cap=long={}", home.write("own", "own-secret"));
            let mut host = Host::ready(&server, &[spawn, &route]);
            host.send(call(1, "long", json!({})));
            host.reply(1).result();
            assert_eq!(
                host.unread()
                    .iter()
                    .map(|m| &m["params"]["n"])
                    .collect::<Vec<_>>(),
                [1, 2]
            );

            let [post] = server.received("long").try_into().unwrap();
            let [first, second] = server.received(resuming).try_into().unwrap();
            assert_eq!(
                [&first, &second].map(|r| r.header("last-event-id")),
                [Some("e1"), Some("e2")]
            );
            assert_eq!(
                (first.bearer(), first.session()),
                (Some("own-secret"), Some("session-1"))
            );
            assert!((first.at - post.at).min(second.at - first.at) >= Duration::from_millis(300));
        }
    });
}

#[test]
fn event_that_the_server_replays_is_delivered_once() {
    let server = Fixture::https();
    server.on("long", |x| step(x, 1));
    server.on(resuming, |x| {
        step(x, 1);
        x.event(json!({"jsonrpc": "2.0", "id": 1, "result": {}}));
    });
    let mut host = Host::ready(&server, &[]);
    host.send(call(1, "long", json!({})));
    host.reply(1).result();
    assert_eq!(host.unread().len(), 1);
}

#[test]
fn post_is_never_repeated_whatever_the_get_is_answered() {
    for status in [400, 401, 404, 405, 429, 500] {
        let server = Fixture::https();
        server.on("long", |x| x.chunk("id: primed\nretry: 10\ndata:\n\n"));
        server.on(resuming, move |x| x.status(status));
        let mut host = Host::ready(
            &server,
            &[
                "--retry-window=500ms",
                "--header=Authorization: Bearer static",
            ],
        );
        assert_eq!(
            host.call("long", json!({})).data()["outcome"],
            "unknown",
            "{status}"
        );
        host.finish();
        assert!(
            server.count("long") == 1 && server.count(resuming) >= 1,
            "{status}"
        );
    }
}

#[test]
fn resumption_runs_under_the_deadline_of_its_request() {
    let server = Fixture::https();
    server.on("long", |x| step(x, 1));
    server.on(resuming, |x| x.chunk("id: again\ndata:\n\n"));
    Host::ready(&server, &[SHORT_TIMEOUT])
        .call("long", json!({}))
        .assert_failure("deadline", "unknown");
}
