//! The commands, with tools that break the specification or that some hosts refuse.

use serde_json::json;

use super::{command, offer, run};
use crate::fixture::{Fixture, cert};
use crate::host::{Home, Launch};

fn server_with_obstacles() -> Fixture {
    let server = Fixture::https();
    let array = json!({"type": "object", "properties": {"a": {"type": "array"}}});
    offer(
        &server,
        json!([
            {"name": "bare"},
            {"name": "hopeless", "inputSchema": {"type": "string"}},
            {"name": "files.read", "inputSchema": {"type": "object"}},
            {"name": "listy", "inputSchema": array},
        ]),
    );
    server
}

#[test]
fn check_names_the_tools_the_hosts_and_the_flag() {
    let server = server_with_obstacles();
    run(command("check", &server, &[]))
        .exits(0)
        .says("a tool with no inputSchema breaks the specification, and mcp-ferry mends it: bare")
        .says("the tool hopeless is left out")
        .says("vscode cannot use a tool with an array without items: listy; add --portable-tools")
        .says("copilot-cli cannot use a tool whose name")
        .never_says("codex")
        .says("but some hosts need");
    run(command("check", &server, &["--portable-tools"]))
        .exits(0)
        .says("files.read")
        .never_says("cannot use");

    server.on("tools/list", |x| {
        x.result(json!({"tools": [], "nextCursor": "same"}))
    });
    run(command("check", &server, &[]))
        .says("copilot-cli cannot use the list's later pages")
        .says("lead in a circle");
}

#[test]
fn check_of_a_host_speaks_of_that_host_only() {
    let (server, home) = (server_with_obstacles(), Home::new());
    let entry =
        json!({"command": Launch::BINARY, "args": [server.url(), "--ca-file", cert("ca.pem")]});
    let file = home.write("mcp.json", json!({"servers": {"odd": entry}}).to_string());
    run(Launch::bare().args(&["check", "--host", "vscode", "--file", &file]))
        .exits(0)
        .says("vscode cannot use")
        .never_says("codex");
}

#[test]
fn half_an_emoji_and_an_infinite_number_stop_no_command() {
    const TOOL: &str = r#"{"name":"echo","description":"Cut \ud83d","inputSchema":{"type":"object","properties":{"text":{"type":"string","description":"\udc00"},"n":{"type":"number","maximum":1e999}}}}"#;
    let (server, home) = (Fixture::https(), Home::new());
    server.on("tools/list", |x| {
        let id = x.request.id().clone();
        x.json(
            200,
            format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{{"tools":[{TOOL}]}}}}"#),
        )
    });
    let ran = |name, rest: &[&str]| run(command(name, &server, rest).home(&home)).exits(0);
    ran("tools", &[]).says("[n=number]").says("Cut");
    ran("tools", &["--json"]).says("Cut");
    ran("tools", &["--json", "--portable-tools"]).never_says("maximum");
    ran("check", &[]).says("1 tool").says("half an emoji");
    ran("call", &["echo", "text=hi", "n=2"]).says("hi");
    assert_eq!(*server.wait_for("echo").argument("n"), 2);
    ran("review", &["--yes"]).says("Approved");
    ran("review", &["--check", "--json"]);
}

#[test]
fn tools_follows_an_empty_cursor() {
    let server = Fixture::https();
    server.on("tools/list", |x| match x.request.params().get("cursor") {
        None => x.result(json!({"tools": [{"name": "early"}], "nextCursor": ""})),
        Some(_) => x.result(json!({"tools": [{"name": "late"}]})),
    });
    run(command("tools", &server, &[]))
        .exits(0)
        .says("early")
        .says("late");
}
