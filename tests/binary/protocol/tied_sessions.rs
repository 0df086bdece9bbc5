//! A server with several processes, of which only the one that opened a session knows it.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::json;

use crate::fixture::{Exchange, Fixture, Request, cert};
use crate::host::{Home, Host, Launch, both_ways, call};

/// What the server's processes have done.
#[derive(Default)]
struct Processes {
    /// Which of them has each session.
    owners: HashMap<String, usize>,
    served: Vec<Request>,
}

type Shared = Arc<Mutex<Processes>>;

/// As the SDKs say it, who have not read the request yet.
fn not_found(x: &mut Exchange) {
    let error = json!({"code": -32600, "message": "Session not found"});
    x.json(404, json!({"jsonrpc": "2.0", "id": null, "error": error}));
}

fn not_found_under_its_id(x: &mut Exchange) {
    x.error(404, -32600, "Session not found");
}

/// `process_of` says which process a request reaches, and `refuse` is how the others answer.
fn tie(
    server: &Fixture,
    refuse: fn(&mut Exchange),
    process_of: impl Fn(&Request) -> usize + Send + Sync + 'static,
) -> Shared {
    let shared = Shared::default();
    let state = shared.clone();
    server.on("*", move |x| {
        let process = process_of(&x.request);
        let mut processes = state.lock().unwrap();
        if x.request.method() == "initialize" {
            let session = format!("session-{}", processes.owners.len() + 1);
            processes.owners.insert(session, process);
        }
        let session = x.request.session();
        if session.is_some_and(|id| processes.owners.get(id) != Some(&process)) {
            drop(processes);
            return refuse(x);
        }
        processes.served.push(x.request.clone());
        drop(processes);
        x.behave();
    });
    shared
}

fn runs(processes: &Shared, tool: &str) -> usize {
    let served = &processes.lock().unwrap().served;
    served.iter().filter(|r| r.tool() == Some(tool)).count()
}

fn warnings(host: &Host) -> usize {
    let logs = host.logs();
    logs.iter()
        .filter(|entry| entry["event"] == "sessions-tied")
        .count()
}

fn burst(host: &mut Host, ids: std::ops::Range<u32>) {
    for id in ids.clone() {
        host.send(call(id, "echo", json!({"text": id.to_string()})));
    }
    for id in ids {
        assert_eq!(host.reply(id).text(), id.to_string());
    }
}

/// Opens a session whose `notifications/initialized` reaches another process at first.
fn ready(server: &Fixture, flags: &[&str]) -> Host {
    server.once("notifications/initialized", not_found);
    Host::ready(server, flags)
}

#[test]
fn calls_find_the_process_that_has_their_session_and_run_once() {
    both_ways(|spawn| {
        let bare = |x: &mut Exchange| x.status(404);
        for refuse in [not_found, not_found_under_its_id, bare] {
            let server = Fixture::with(|options| options.listening = true);
            let processes = tie(&server, refuse, |r| r.connection % 4);
            let mut host = ready(&server, &[spawn]);
            burst(&mut host, 0..20);

            host.send(call(50, "ask", json!({})));
            let question = host.incoming("elicitation/create");
            host.answer(&question, json!({"action": "decline"}));
            assert!(host.reply(50).text().contains("decline"));

            server.push(json!({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}));
            host.incoming("notifications/tools/list_changed");
            host.finish();

            assert_eq!((runs(&processes, "echo"), runs(&processes, "ask")), (20, 1));
            assert_eq!((server.count("initialize"), warnings(&host)), (1, 1));
            let served = &processes.lock().unwrap().served;
            assert_eq!(served.last().unwrap().verb, "DELETE");
        }
    });
}

#[test]
fn connection_that_knows_the_session_is_kept_and_found_again_once_it_is_closed() {
    let server = Fixture::https();
    let processes = tie(&server, not_found, |r| r.connection % 3);
    let mut host = ready(&server, &[]);
    (0..10).for_each(|_| host.assert_works());
    assert_eq!(server.count("echo"), 10, "no call was refused");

    let kept = server.wait_for("echo");
    server.close_connections();
    server.wait_for_close(&kept);
    host.request("tools/list", json!({})).result();
    host.assert_works();
    assert_eq!(
        (runs(&processes, "echo"), server.count("initialize")),
        (11, 1)
    );
}

#[test]
fn session_that_only_its_first_connection_knows_is_served_on_that() {
    let server = Fixture::https();
    let processes = tie(&server, not_found, |r| r.connection);
    let mut host = Host::ready(&server, &[]);
    burst(&mut host, 0..20);
    assert_eq!(server.count("initialize"), 2);

    server.close_connections();
    host.request("tools/list", json!({})).result();
    burst(&mut host, 20..25);
    host.finish();
    assert_eq!(
        (runs(&processes, "echo"), server.count("initialize")),
        (25, 3)
    );
    assert_eq!(warnings(&host), 1);
}

#[test]
fn server_that_gains_processes_in_a_restart_is_noticed() {
    let server = Fixture::https();
    let mut host = Host::ready(&server, &[]);
    host.assert_works();
    let opening = Mutex::new(HashSet::new());
    server.on("*", move |x| {
        let mut opening = opening.lock().unwrap();
        let is_known = opening.contains(&x.request.connection);
        if x.request.method() == "initialize" {
            opening.insert(x.request.connection);
        } else if !is_known {
            return not_found(x);
        }
        x.behave();
    });
    burst(&mut host, 0..5);
    assert_eq!(server.count("initialize"), 3);
}

#[test]
fn open_stream_shows_that_a_refused_session_is_alive() {
    let server = Fixture::with(|options| options.listening = true);
    let mut host = Host::ready(&server, &[]);
    server.push(json!({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}));
    host.incoming("notifications/tools/list_changed");
    server.times(3, "echo", not_found);
    host.assert_works();
    host.finish();
    assert_eq!((server.count("initialize"), warnings(&host)), (1, 1));
}

#[test]
fn stream_that_is_refused_at_once_is_a_sign_too() {
    let server = Fixture::with(|options| options.listening = true);
    server.times(40, "GET", not_found);
    let mut host = Host::ready(&server, &[]);
    server.push(json!({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}));
    host.incoming("notifications/tools/list_changed");
    host.finish();
    assert_eq!((server.count("initialize"), warnings(&host)), (1, 1));
}

#[test]
fn proxy_that_spreads_the_requests_of_one_connection_is_survived() {
    let server = Fixture::https();
    let turn = Mutex::new(0_usize);
    let processes = tie(&server, not_found, move |request| {
        let mut turn = turn.lock().unwrap();
        *turn += usize::from(request.verb == "POST");
        *turn % 3
    });
    let mut host = Host::ready(&server, &[]);
    (0..10).for_each(|_| host.assert_works());
    assert_eq!(runs(&processes, "echo"), 10);
}

#[test]
fn lost_session_costs_one_refusal_with_or_without_a_tie() {
    for is_tied in [false, true] {
        let server = Fixture::https();
        if is_tied {
            server.once("notifications/initialized", not_found);
        }
        let mut host = Host::ready(&server, &[]);
        (0..2).for_each(|_| host.assert_works());
        server.forget_sessions();
        host.assert_works();
        host.finish();
        assert_eq!((server.count("echo"), server.count("initialize")), (4, 2));
        assert_eq!(warnings(&host), usize::from(is_tied));
    }
}

#[test]
fn restart_that_breaks_the_stream_costs_a_call_one_refusal() {
    let server = Fixture::with(|options| options.listening = true);
    let processes = tie(&server, not_found, |r| r.connection % 4);
    let mut host = ready(&server, &[]);
    host.assert_works();
    server.push(json!({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}));
    host.incoming("notifications/tools/list_changed");

    let (streams, before) = (server.count("GET"), server.count("echo"));
    // This keeps the stream from finding out first.
    server.once("GET", |x| x.stall());
    let no_process = usize::MAX;
    (processes.lock().unwrap().owners).insert("session-1".into(), no_process);
    server.close_connections();
    server.wait_for_nth(streams + 1, "GET");
    host.assert_works();
    let calls = server.received("echo").split_off(before);
    let in_old_session = calls.iter().filter(|r| r.session() == Some("session-1"));
    assert_eq!(in_old_session.count(), 1);
}

#[test]
fn calls_share_one_search_for_a_session_that_is_gone() {
    let server = Fixture::https();
    let mut host = ready(&server, &["--no-stream"]);
    host.assert_works();
    let kept = server.wait_for("echo");
    server.forget_sessions();
    server.close_connections();
    server.wait_for_close(&kept);
    burst(&mut host, 0..8);
    assert!(server.count("echo") < 2 * 32, "{}", server.count("echo"));
}

#[test]
fn search_behind_a_redirect_finds_the_session_or_ends() {
    let server = Fixture::https();
    let processes = tie(&server, not_found, |r| r.connection % 3);
    let is_first = |r: &Request| r.session() == Some("session-1");
    server.on(is_first, not_found);
    server.on("/mcp", |x| x.header("Location", "/mcp/").status(307));
    let mut host = Host::ready(&server, &[]);
    burst(&mut host, 0..8);
    assert_eq!(runs(&processes, "echo"), 8);
}

#[test]
fn one_tools_words_about_a_session_start_no_search() {
    let server = Fixture::with(|options| options.listening = true);
    let mut host = Host::ready(&server, &[]);
    server.wait_for("GET");
    server.on("upstream", not_found_under_its_id);
    assert!(host.call("upstream", json!({})).get("error").is_some());
    host.assert_works();
    host.finish();
    assert_eq!((server.count("upstream"), warnings(&host)), (2, 0));
}

#[test]
fn server_with_one_process_is_not_taken_for_one_with_several() {
    let troubles: [fn(&Fixture); 2] = [
        |server| server.on("GET", not_found),
        |server| {
            server.on("*", |x| match x.request.session() {
                Some("session-1") => not_found(x),
                _ => x.behave(),
            })
        },
    ];
    for trouble in troubles {
        let server = Fixture::with(|options| options.listening = true);
        trouble(&server);
        let mut host = Host::ready(&server, &[]);
        (0..5).for_each(|_| host.assert_works());
        host.finish();
        assert_eq!(warnings(&host), 0);
    }
}

#[test]
fn call_that_may_have_run_tries_no_other_connection() {
    let server = Fixture::https();
    let mut host = ready(&server, &[]);
    server.on("late", |x| x.error(500, -32603, "Session not found"));
    server.on("order", |x| x.error(404, -32000, "order 7 was not found"));
    for tool in ["late", "order"] {
        assert!(host.call(tool, json!({})).get("error").is_some());
        assert_eq!(server.count(tool), 1);
    }
}

#[test]
fn no_connection_carries_two_routes_or_two_accounts() {
    for flag in ["--requests-per-worker=1", "--requests-per-worker=100"] {
        let server = Fixture::https();
        tie(&server, not_found, |r| r.connection % 2);
        let files = Home::new();
        let default = files.write("default", "alice-secret");
        let own = format!("whoami={}", files.write("own", "guest-secret"));
        let mut host = ready(&server, &[flag, "--cap-file", &default, "--tool-cap", &own]);
        for account in ["alice-secret", "bobby-secret"] {
            files.write("default", account);
            for _ in 0..3 {
                host.assert_works();
                assert_eq!(host.call("whoami", json!({})).text(), "terces-tseug");
            }
            let last = server.received("echo").pop().unwrap();
            assert_eq!(last.bearer(), Some(account));
        }
        let mut bearers = HashMap::new();
        for request in server.received("*") {
            let bearer = request.bearer().map(String::from);
            let first = bearers.entry(request.connection).or_insert(bearer.clone());
            assert_eq!(*first, bearer, "{request:?}");
        }
    }
}

#[test]
fn kept_connection_is_closed_before_the_time_that_the_server_names() {
    for (flag, is_tied) in [("--requests-per-worker=9", false), ("--spares=0", true)] {
        let server = Fixture::https();
        if is_tied {
            server.once("notifications/initialized", not_found);
        }
        server.on("echo", |x| {
            x.header("Keep-Alive", "max=7, Timeout=2").behave()
        });
        let mut host = Host::ready(&server, &[flag]);
        host.assert_works();
        let request = server.wait_for("echo");
        server.wait_for_close(&request);
        assert!(
            request.at.elapsed() >= Duration::from_secs(1),
            "it was kept"
        );
        host.assert_works();
    }
}

#[test]
fn check_names_the_cause() {
    let server = Fixture::with(|options| options.listening = true);
    tie(&server, not_found, |r| r.connection % 4);
    let arguments = [
        "check",
        &server.url(),
        "--ca-file",
        &cert("ca.pem"),
        "--json",
    ];
    let output = Launch::bare().args(&arguments).output();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{report}");
    assert!(report.contains("stateless_http=True"), "{report}");
}
