//! `check`: each step broken in turn, and what it shows when all hold.

use serde_json::json;

use super::{Ran, command, run};
use crate::fixture::{Era, Fixture, Request, cert};
use crate::host::{Home, Launch};
use crate::network::mock_proxy::MockProxy;

fn check(server: &Fixture, flags: &[&str]) -> Ran {
    run(command("check", server, flags))
}

fn check_url(url: &str, flags: &[&str]) -> Ran {
    run(Launch::bare()
        .args(&["check", url, "--ca-file", &cert("ca.pem")])
        .args(flags))
}

/// The last row is that step's, it is the only one that failed, and the tip has the mend.
#[track_caller]
fn stops_at(ran: Ran, step: &str, mend: &str) -> Ran {
    let rows: Vec<_> = ran
        .stdout
        .lines()
        .map(str::trim)
        .filter(|line| line.starts_with(['✓', '✗']))
        .collect();
    let (last, earlier) = rows
        .split_last()
        .unwrap_or_else(|| panic!("no step in {ran:?}"));
    assert!(last.starts_with(&format!("✗ {step} ")), "{}", ran.stdout);
    assert!(
        earlier.iter().all(|row| row.starts_with('✓')),
        "{}",
        ran.stdout
    );
    assert!(
        ran.flowing()
            .split_once("tip:")
            .is_some_and(|(_, tip)| tip.contains(mend)),
        "{}",
        ran.stdout
    );
    ran.exits(1)
}

#[test]
fn healthy_server_passes_every_step_and_no_tool_is_called() {
    let server = Fixture::https();
    let proxy = MockProxy::to(&server);
    let report = check(&server, &["--json", "--proxy", &proxy.url()])
        .exits(0)
        .json();
    let steps: Vec<_> = report["steps"]
        .as_array()
        .unwrap()
        .iter()
        .map(|step| step["step"].as_str().unwrap())
        .collect();
    assert_eq!(
        steps,
        [
            "lookup",
            "tcp",
            "proxy",
            "tls",
            "authorization",
            "transport",
            "era",
            "tools"
        ]
    );
    assert_eq!(report["ok"], true);

    check(&server, &[])
        .exits(0)
        .says("issued by mcp-ferry")
        .says("expires 2")
        .says("fixture 1.0.0")
        .says("7 tools");
    assert_eq!((server.count("tools/call"), server.count("DELETE")), (0, 2));
}

#[test]
fn transport_and_era_are_named() {
    check(&Fixture::https(), &[])
        .exits(0)
        .says("Streamable HTTP")
        .says("legacy 2025-11-25");
    check(&Fixture::of(Era::Modern), &[])
        .exits(0)
        .says("Streamable HTTP")
        .says("modern 2026-07-28");
    check(&Fixture::of(Era::HttpSse), &[])
        .exits(0)
        .says("HTTP+SSE")
        .says("legacy");
}

#[test]
fn time_goes_to_the_step_that_took_it() {
    let server = Fixture::https();
    server.on("tools/list", |x| {
        x.pause(std::time::Duration::from_millis(300));
        x.behave();
    });
    let report = check(&server, &["--json"]).json();
    let last = report["steps"].as_array().unwrap().last().unwrap();
    assert!(
        last["step"] == "tools" && last["ms"].as_f64() >= Some(300.0),
        "{report}"
    );
}

#[test]
fn unset_variable_stops_at_settings() {
    stops_at(
        check_url("https://${WHERE}/mcp", &[]),
        "settings",
        "set WHERE",
    );
}

#[test]
fn unknown_name_stops_at_lookup() {
    stops_at(
        check_url("https://server.invalid/mcp", &[]),
        "lookup",
        "check the name",
    );
}

#[test]
fn closed_port_stops_at_tcp() {
    stops_at(
        check_url(&format!("https://{}/mcp", Fixture::vacant_address()), &[]),
        "TCP",
        "the server is running",
    );
}

#[test]
fn absent_or_refusing_proxy_stops_at_proxy() {
    let server = Fixture::https();
    let absent = format!("--proxy=http://{}", Fixture::vacant_address());
    stops_at(
        check(&server, &[&absent]),
        "proxy",
        "its address in --proxy",
    );
    let proxy = MockProxy::answering(
        &server,
        "HTTP/1.1 407 No\r\nProxy-Authenticate: Basic\r\n\r\n",
    );
    stops_at(
        check(&server, &["--proxy", &proxy.url()]),
        "proxy",
        "user and password",
    );
}

#[test]
fn bad_certificate_stops_at_tls() {
    for (leaf, mend) in [
        ("self-signed", "--ca-file"),
        ("expired", "renew"),
        ("wrong-name", "one of its names"),
    ] {
        stops_at(
            check(&Fixture::with(|options| options.leaf = Some(leaf)), &[]),
            "TLS",
            mend,
        );
    }
    stops_at(
        check(&Fixture::with(|options| options.mutual_tls = true), &[]),
        "TLS",
        "--client-cert",
    );
    stops_at(
        check(&Fixture::https(), &["--ca-file=/no/such.pem"]),
        "TLS",
        "check the path",
    );
}

#[test]
fn refused_or_unreadable_credential_stops_at_authorization() {
    let (server, home) = (Fixture::https(), Home::new());
    let absent = format!("--tool-cap=echo={}", home.join("absent"));
    stops_at(
        check(&server, &[&absent]),
        "authorization",
        "check the path",
    );
    stops_at(
        check(&server, &["--cap-file", &home.write("empty", "")]),
        "authorization",
        "the token alone",
    );

    let file = home.write("token", "stale-secret");
    server.on("POST", |x| {
        x.respond(401, "text/plain", "stale-secret has expired")
    });
    stops_at(
        check(&server, &["--cap-file", &file]),
        "authorization",
        "is current",
    )
    .says(&file)
    .never_says("stale-secret");
    server.on("POST", |x| x.error(401, -32000, "Unauthorized"));
    stops_at(
        check(&server, &["--cap-file", &file]),
        "authorization",
        "is current",
    )
    .says(&file);
}

#[test]
fn wrong_path_stops_at_transport_and_finds_the_right_one() {
    let server = Fixture::https();
    server.on(
        |request: &Request| request.path() != "/mcp",
        |x| x.respond(404, "text/plain", "no such page"),
    );
    let mend = format!("answers at {},", server.url());
    for path in ["", "/sse", "/mcp/", "/api/v1"] {
        stops_at(
            check_url(&format!("{}{path}", server.origin()), &[]),
            "transport",
            &mend,
        );
    }
}

#[test]
fn web_page_or_failing_gateway_stops_at_transport() {
    let server = Fixture::https();
    server.on("*", |x| {
        x.respond(200, "text/html", "<html>Welcome to the hotel")
    });
    stops_at(check(&server, &[]), "transport", "captive portal").says("Welcome to the hotel");
    server.on("*", |x| x.respond(502, "text/html", "Bad gateway"));
    stops_at(check(&server, &[]), "transport", "try again").says("HTTP 502");
}

#[test]
fn wrong_or_unknown_revision_stops_at_era() {
    stops_at(
        check(&Fixture::of(Era::Modern), &["--protocol=legacy"]),
        "era",
        "--protocol",
    );
    let server = Fixture::https();
    server.on("initialize", |x| {
        x.result(json!({"protocolVersion": "1999-01-01", "capabilities": {}}))
    });
    stops_at(check(&server, &[]), "era", "upgrade").says("1999-01-01");
}

#[test]
fn failing_list_stops_at_tools() {
    let server = Fixture::https();
    server.on("tools/list", |x| {
        x.error(200, -32603, "the registry is down")
    });
    stops_at(check(&server, &[]), "tools", "the server's log").says("the registry is down");
}

#[test]
fn server_without_tools_passes() {
    let server = Fixture::https();
    server.on("initialize", |x| {
        x.result(json!({"protocolVersion": "2025-06-18", "capabilities": {"prompts": {}}}))
    });
    server.on("tools/list", |x| x.error(200, -32601, "Method not found"));
    check(&server, &[]).exits(0).says("0 tools");
}

#[test]
fn each_tool_is_shown_with_its_credential_and_idle_patterns_are_warned_of() {
    let (server, home) = (Fixture::https(), Home::new());
    let (general, own) = (
        home.write("general", "general-secret"),
        home.write("own", "own-secret"),
    );
    let routes = ["ech?", "whoamy"].map(|tool| format!("--tool-cap={tool}={own}"));
    let flags = [
        "--cap-file",
        &general,
        &routes[0],
        &routes[1],
        "--deny-tool=HOLD",
        "--deny-tool=drop_*",
    ];
    let ran = check(&server, &flags).exits(0).never_says("-secret");
    ran.says(&format!("1 tool with the capability file {own} echo"))
        .says(&format!(
            "5 tools with the capability file {general} whoami, big, progress, sleep, ask"
        ))
        .says("1 tool hidden by --allow-tool or --deny-tool hold")
        .says("the route whoamy matches no tool; did you mean whoami?")
        .says("--deny-tool drop_* matches no tool")
        .never_says("HOLD matches");
}

#[test]
fn stored_lists_are_never_used() {
    let (server, home) = (Fixture::https(), Home::new());
    let url = super::stored_lists::remember(&server, &home, &[]);
    server.on("*", |x| x.status(503));
    let ran = run(Launch::bare()
        .args(&["check", &url, "--ca-file", &cert("ca.pem")])
        .home(&home));
    stops_at(ran, "transport", "try again");
}

#[test]
fn bare_check_has_a_row_for_each_named_server() {
    let (server, home) = (Fixture::https(), Home::new());
    run(Launch::bare().args(&["check"]).home(&home))
        .exits(2)
        .says("no server is named in")
        .says("[servers.NAME]");

    let (up, down, ca) = (server.url(), Fixture::vacant_address(), cert("ca.pem"));
    let config = format!(
        "[defaults]\nca-file = '{ca}'\n[servers.up]\nurl = '{up}?key=hunter2'\n\
         [servers.down]\nurl = 'https://{down}/mcp'\n[servers.slip]\nulr = '{up}'\n"
    );
    home.write(".config/mcp-ferry/config.toml", config);
    let ran = run(Launch::bare().args(&["check"]).home(&home))
        .exits(1)
        .never_says("hunter2");
    ran.says("✓ up")
        .says("7 tools")
        .says("✗ down")
        .says("TCP: cannot connect")
        .says("✗ slip")
        .says("line 8");

    let reports = run(Launch::bare().args(&["check", "--json"]).home(&home)).json();
    let verdicts: Vec<_> = reports
        .as_array()
        .unwrap()
        .iter()
        .map(|one| json!([one["name"], one["ok"]]))
        .collect();
    assert_eq!(
        json!(verdicts),
        json!([["up", true], ["down", false], ["slip", false]])
    );
}

#[test]
#[cfg(unix)] // It needs a pseudo-terminal.
fn colour_is_for_terminals_that_want_it_and_a_server_cannot_add_any() {
    let server = Fixture::https();
    super::offer(
        &server,
        json!([{"name": "evil\u{1b}]0;title\u{7}\u{9b}2J"}]),
    );
    let coloured = super::on_terminal(command("check", &server, &[]));
    assert!(
        coloured.contains("\x1b[32m")
            && !coloured.contains("\x1b]")
            && !coloured.contains('\u{9b}'),
        "{coloured}"
    );
    let plain = super::on_terminal(command("check", &server, &[]).env("NO_COLOR", "1"));
    assert!(
        plain.contains("evil") && !plain.contains(['\x1b', '\x07']),
        "{plain}"
    );
    assert!(!check(&server, &[]).stdout.contains('\x1b'));
}

#[test]
fn debug_adds_the_bridges_log() {
    let server = Fixture::https();
    assert_eq!(run(command("check", &server, &[])).exits(0).stderr, "");
    let ran = run(command("check", &server, &["--debug", "--json"])).exits(0);
    assert!(
        ran.stderr.contains("connected") && ran.json()["ok"] == true,
        "{ran:?}"
    );
}

#[test]
fn name_that_several_tools_have_is_a_warning() {
    let server = Fixture::https();
    let tool = |name| json!({"name": name, "inputSchema": {"type": "object"}});
    super::offer(&server, json!([tool("twin"), tool("single"), tool("twin")]));
    check(&server, &[])
        .exits(0)
        .says("several tools under one name, which hosts and guards may refuse: twin;");
}
