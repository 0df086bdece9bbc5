//! Workers that connect before their request exists.

use std::io::Write;
use std::net::TcpListener;
use std::thread::sleep;
use std::time::Duration;

use serde_json::json;

use crate::fixture::Fixture;
use crate::host::process::Signal;
use crate::host::{Host, Launch, both_ways, eventually, notification, process};

#[test]
fn spares_are_dialled_at_start_up_used_and_replaced() {
    both_ways(|spawn| {
        let server = Fixture::https();
        let mut host = Host::start(&server, &[spawn, "--spares=3"]);
        server.wait_for_unused(3);
        host.assert_works();
        assert!(server.wait_for("echo").connection <= 3);
        server.wait_for_unused(3);
        assert_eq!(server.connections(), 4);
    });
}

#[test]
fn there_are_no_spares_for_plain_http_or_when_turned_off() {
    for (server, flags) in [
        (Fixture::http(), &[][..]),
        (Fixture::https(), &["--spares=0"]),
    ] {
        let mut host = Host::start(&server, flags);
        host.assert_works();
        host.finish();
        assert_eq!(server.connections(), 1);
    }
}

#[test]
fn closed_or_killed_spares_cost_no_request() {
    both_ways(|spawn| {
        let server = Fixture::https();
        let mut host = Host::start(&server, &[spawn, "--spares=3"]);
        server.wait_for_unused(3);
        host.workers()
            .into_iter()
            .for_each(|spare| process::signal(spare, Signal::SIGKILL));
        host.assert_works();
        server.wait_for_unused(3);
        server.close_connections();
        host.assert_works();
        host.finish();
        assert_eq!(server.count("echo"), 2);
    });
}

#[test]
fn spare_that_is_answered_with_408_costs_no_request() {
    let server = Fixture::with(|options| {
        options.idle_limit = Some(Duration::from_millis(500));
        options.idle_notice = true;
    });
    let mut host = Host::start(&server, &["--spares=1"]);
    eventually("a replacement", || (server.connections() > 1).then_some(()));
    host.assert_works();
    assert_eq!(server.count("echo"), 1);
}

#[test]
fn idle_bridge_has_no_spares_and_no_wake_ups() {
    let server = Fixture::https();
    let mut host = Host::ready(&server, &["--warm=3s", "--spares=3"]);
    host.assert_works();
    eventually("the spares to go, though pings go on", || {
        host.request("ping", json!({})).result();
        sleep(Duration::from_millis(100));
        host.children().is_empty().then_some(())
    });
    #[cfg(target_os = "linux")]
    eventually("a second with no wake-up", || {
        let before = process::figure(host.pid(), "voluntary_ctxt_switches");
        sleep(Duration::from_millis(1100));
        (process::figure(host.pid(), "voluntary_ctxt_switches") == before).then_some(())
    });
    host.assert_works();
    server.wait_for_unused(3);
}

#[test]
fn cold_bridge_still_serves_what_does_not_warm_it() {
    let server = Fixture::https();
    let mut host = Host::ready(&server, &["--warm=300ms"]);
    host.assert_works();
    eventually("the spares to go", || {
        host.children().is_empty().then_some(())
    });
    host.request("ping", json!({})).result();
    host.send(notification("note", json!({})));
    server.wait_for("note");
}

#[test]
fn failing_server_causes_no_dial_storm() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let _host = Launch::to(&format!("https://{}/mcp", listener.local_addr().unwrap())).start();
    let mut dials = 0;
    for _ in 0..400 {
        if let Ok((mut socket, _)) = listener.accept() {
            let _ = socket.write_all(b"not TLS\n");
            dials += 1;
        }
        sleep(Duration::from_millis(5));
    }
    assert!((1..=20).contains(&dials), "{dials} dials in two seconds");
}

#[test]
fn server_that_takes_one_connection_at_a_time_works() {
    both_ways(|spawn| {
        let server = Fixture::with(|options| options.one_at_a_time = true);
        let mut host = Host::ready(&server, &[spawn]);
        (0..5).for_each(|_| host.assert_works());
        host.finish();
        assert_eq!(server.count("DELETE"), 1);
    });
}
