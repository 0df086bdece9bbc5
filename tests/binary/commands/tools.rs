//! `tools`.

use serde_json::json;

use super::{command, offer, run};
use crate::fixture::{Era, Fixture};
use crate::host::Launch;
use crate::peers::{Peers, Server};

#[test]
fn every_page_is_listed() {
    let server = Fixture::https();
    server.on("tools/list", |x| {
        match x.request.params()["cursor"].as_str() {
            None => x.result(json!({"tools": [{"name": "first"}], "nextCursor": "2"})),
            Some("2") => x.result(json!({"tools": [], "nextCursor": "3"})),
            Some(_) => x.result(json!({"tools": [{"name": "last", "extra": 1}]})),
        }
    });
    run(command("tools", &server, &[]))
        .exits(0)
        .says("first last 2 tools");
    let listed = run(command("tools", &server, &["--json"])).exits(0).json();
    assert_eq!(
        listed,
        json!({"tools": [
            {"name": "first", "inputSchema": {"type": "object"}},
            {"name": "last", "extra": 1, "inputSchema": {"type": "object"}},
        ]})
    );
}

#[test]
fn pages_in_a_circle_end() {
    let server = Fixture::https();
    server.on("tools/list", |x| {
        x.result(json!({"tools": [{"name": "once"}], "nextCursor": "again"}))
    });
    run(command("tools", &server, &[])).exits(0).says("1 tool");
}

#[test]
fn parameters_are_shown_as_call_takes_them() {
    let server = Fixture::https();
    let properties = json!({
        "query": {"type": "string"},
        "order": {"enum": ["new", "old"]},
        "labels": {"type": "array", "items": {"type": "string"}},
    });
    let schema = json!({"type": "object", "properties": properties, "required": ["query"]});
    offer(
        &server,
        json!([{"name": "find", "description": "Finds.\n\nAt length.", "inputSchema": schema}]),
    );
    run(command("tools", &server, &[]))
        .says("find query=string [order=new|old] [labels=string[]] Finds. 1 tool");
}

#[test]
fn policy_applies_in_either_era() {
    for era in [Era::Legacy, Era::Modern] {
        let ran = run(command(
            "tools",
            &Fixture::of(era),
            &["--read-only", "--deny-tool=big"],
        ));
        ran.exits(0)
            .says("whoami")
            .says("2 tools")
            .never_says("sleep");
    }
}

#[test]
fn failure_is_words_for_people_and_json_for_scripts() {
    let url = format!("https://{}/mcp", Fixture::vacant_address());
    let tools =
        |flag| run(Launch::bare().args(&["tools", &url, "--retry-window=0", flag])).exits(1);
    assert_eq!(
        tools("--ipv4")
            .says("error: cannot connect")
            .says("tip: check that the server")
            .stdout,
        ""
    );
    assert_eq!(tools("--json").json()["error"]["data"]["stage"], "connect");
}

#[test]
#[cfg(unix)] // It needs a pseudo-terminal.
fn control_characters_never_reach_a_terminal() {
    let server = Fixture::https();
    let evil = "a\u{1b}]0;b\u{7}\u{9b}c\u{202e}d";
    offer(
        &server,
        json!([{"name": evil, "description": evil, "inputSchema": {"properties": {evil: {"type": evil}}}}]),
    );
    for flags in [&[][..], &["--json"]] {
        let shown = super::on_terminal(command("tools", &server, flags).env("NO_COLOR", "1"));
        assert!(
            shown.contains("0;b") && !shown.contains(['\x1b', '\x07', '\u{9b}', '\u{202e}']),
            "{shown}"
        );
    }
    assert_eq!(
        run(command("tools", &server, &["--json"])).json()["tools"][0]["name"],
        evil
    );
}

#[test]
fn reference_server_is_checked_listed_and_called() {
    let Some(peers) = Peers::find() else { return };
    let server = Server::start(&mut peers.server_everything());
    let ferry =
        |name, rest: &[&str]| run(Launch::bare().args(&[name, &server.url()]).args(rest)).exits(0);
    ferry("check", &[]).says("Ready");
    ferry("tools", &[]).says("get-sum a=number b=number");
    assert_eq!(
        ferry("call", &["get-sum", "a=20", "b=22"]).stdout,
        "The sum of 20 and 22 is 42.\n"
    );
    run(Launch::bare().args(&["call", &server.url(), "getsum"]))
        .exits(1)
        .says("did you mean get-sum?");
    ferry("call", &["get-tiny-image"]).says("[image, image/png,");
}

#[test]
fn list_is_that_of_a_capable_host() {
    let server = Fixture::https();
    run(command("tools", &server, &[])).exits(0);
    let opening = server.wait_for("initialize");
    for name in ["elicitation", "roots", "sampling"] {
        assert!(opening.params()["capabilities"][name].is_object(), "{name}");
    }
}

#[test]
fn one_tool_says_why_it_is_hidden_and_a_typo_gets_a_suggestion() {
    let server = Fixture::https();
    let tools = |words| run(command("tools", &server, words));
    let shown = tools(&["sleep", "--read-only", "--json"]).exits(0).json();
    assert_eq!(shown["tool"]["name"], "sleep");
    assert_eq!(shown["call"]["blocked"], "hidden by --read-only");
    tools(&["ecoh"]).exits(1).says("did you mean echo?");
    assert_eq!(server.count("tools/call"), 0);
}

#[test]
fn one_tool_names_the_lock_the_audit_file_and_a_key_in_a_header() {
    let flags = ["echo", "--lock-tools", "--audit=-", "-HX-API-Key: hunter2"];
    run(command("tools", &Fixture::https(), &flags))
        .exits(0)
        .says("stays as it was approved")
        .says("is recorded by --audit")
        .says("goes with the header X-API-Key")
        .never_says("hunter2");
}
