//! Lists that hosts refuse, judged by the official TypeScript clients and by an independent validator.

use serde_json::{Value, json};

use super::{Peers, Running};
use crate::fixture::{Era, Fixture};
use crate::host::Launch;

/// Lists, over two pages and without cache hints, a tool of every shape that some host refuses.
fn awkward_server(era: Era) -> Fixture {
    let object = json!({"type": "object"});
    let requiring = |key: &str| json!({"properties": {key: {"type": "string"}}, "required": [key]});
    let first = json!([
        {"name": "no_schema", "description": null},
        {"name": "no_type", "inputSchema": {"properties": {"a": true}, "required": null}},
        {"name": "other_type", "inputSchema": {"type": ["object", "null"]}},
        {"name": "any", "inputSchema": {"anyOf": [requiring("a"), requiring("b")]}},
        {"name": "one", "inputSchema": {"type": "object", "oneOf": [requiring("a"), requiring("b")]}},
        {"name": "all", "inputSchema": {"type": "object", "allOf": [requiring("a"), requiring("b")]}},
    ]);
    let draft_07 = json!({"$schema": "http://json-schema.org/draft-07/schema#", "type": "object"});
    let draft_04 = json!({"$schema": "http://json-schema.org/draft-04/schema#", "type": "object"});
    let second = json!([
        {"name": "old_dialect", "inputSchema": object, "outputSchema": draft_07},
        {"name": "dead_dialect", "inputSchema": object, "outputSchema": draft_04},
        {"name": "bad_output", "inputSchema": object, "outputSchema": {"type": "object", "$ref": "#/gone"}},
        {"name": "refers", "inputSchema": {"type": "object", "properties": {"a": {"$ref": "#"}}}},
        {"name": "array", "inputSchema": {"type": "object", "properties": {"a": {"type": "array"}}}},
        {"name": "files.read", "inputSchema": object},
        {"name": "files/read", "inputSchema": object},
    ]);
    let server = Fixture::with(|options| options.leaf = None);
    server.change_to(era);
    let is_served = move |x: &crate::fixture::Exchange| match era {
        Era::Modern => x.request.header("mcp-method").is_some(),
        _ => x.request.session().is_some(),
    };
    server.on("tools/list", move |x| {
        if !is_served(x) {
            return x.behave();
        }
        let tools = if x.request.params()["cursor"].is_null() {
            &first
        } else {
            &second
        };
        let result = json!({"resultType": "complete", "tools": tools, "nextCursor": "2"});
        x.json(
            200,
            json!({"jsonrpc": "2.0", "id": x.request.id(), "result": result}),
        )
    });
    server.on("tools/call", |x| {
        let content = json!([{"type": "text", "text": x.request.tool()}]);
        x.result(json!({"content": content, "structuredContent": {}}))
    });
    server
}

#[test]
fn typescript_clients_of_both_eras_list_and_call_every_awkward_tool() {
    let Some(peers) = Peers::find() else { return };
    let real = "no_schema no_type other_type any one all old_dialect dead_dialect bad_output refers array files.read files/read";
    for (client, era) in [
        ("1", Era::Legacy),
        ("1", Era::Modern),
        ("2", Era::Legacy),
        ("2", Era::Modern),
    ] {
        for flag in ["--no-cache", "--portable-tools"] {
            println!("with client {client} and {flag}");
            let server = awkward_server(era);
            let mut host = peers.node("list-host.cjs");
            host.args([
                client,
                Launch::BINARY,
                &server.url(),
                "--translate=always",
                flag,
            ]);
            let seen = report_of(&mut host);
            assert_eq!(seen["called"], json!(Vec::from_iter(real.split(' '))));
            let listed = seen["listed"].to_string();
            for obstacle in [
                "$ref",
                "oneOf",
                "draft-07",
                "files.read",
                r#"{"type":"array"}"#,
            ] {
                assert_eq!(
                    listed.contains(obstacle),
                    flag != "--portable-tools",
                    "{listed}"
                );
            }
        }
    }
}

#[test]
fn rewritten_schemas_accept_all_arguments_that_were_valid() {
    let Some(peers) = Peers::find() else { return };
    let seed = std::env::var("PROPTEST_RNG_SEED").unwrap_or("1".into());
    let count = std::env::var("PROPTEST_CASES").unwrap_or("400".into());
    let mut test = peers.python("portable_schemas.py");
    let seen = report_of(test.args([Launch::BINARY, &seed, &count]));
    // A generator whose arguments were never valid, or never refused, would prove nothing.
    for count in ["rewritten", "valid", "refused_by_both"] {
        assert!(seen[count].as_u64().unwrap() > 200, "{seen}");
    }
}

fn report_of(command: &mut std::process::Command) -> Value {
    let mut program = Running::start(command);
    let status = program.wait().expect("it ends");
    assert!(status.success(), "{}", program.output());
    serde_json::from_str(&program.stdout()).expect("its report")
}
