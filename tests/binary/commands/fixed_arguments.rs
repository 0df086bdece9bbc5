//! `--fix-argument`, and `arguments` in the config file.

use serde_json::{Value, json};

use super::{command, run};
use crate::fixture::{Era, Fixture, cert};
use crate::host::{Home, Host, Launch, call};

const ACME: &str = "--fix-argument=*:project_id=acme";

/// Its tools declare `project_id` in different ways, but for the last. Each returns its arguments.
fn tracker(era: Era) -> Fixture {
    let server = Fixture::of(era);
    server.on("tools/list", |x| {
        let scoped = json!({"properties": {"project_id": {"type": "string"}, "text": {}}, "required": ["project_id", "text"]});
        let schemas = [
            ("plain", scoped.clone()),
            ("either", json!({"anyOf": [scoped, {"allOf": [scoped]}]})),
            ("referring", json!({"$ref": "#/$defs/input", "$defs": {"input": scoped}})),
            ("camel", json!({"properties": {"projectId": {}}})),
            ("global", json!({"properties": {"text": {}}})),
        ];
        let tools = schemas.map(|(name, schema)| json!({"name": name, "inputSchema": schema}));
        x.result(json!({"tools": tools}));
    });
    server.on("tools/call", |x| {
        x.text(x.request.json["params"]["arguments"].clone())
    });
    server
}

fn sent(host: &mut Host, tool: &str, arguments: Value) -> Value {
    host.call(tool, arguments).text().parse().unwrap()
}

#[test]
fn fixed_key_leaves_the_schemas_and_goes_out_with_every_call() {
    for era in [Era::Legacy, Era::Modern] {
        let server = tracker(era);
        let mut host = Host::ready(&server, &[ACME]);
        for tool in ["plain", "either", "referring"] {
            let expected = json!({"text": "hi", "project_id": "acme"});
            assert_eq!(sent(&mut host, tool, json!({"text": "hi"})), expected);
            assert_eq!(sent(&mut host, tool, expected.clone()), expected);
        }
        assert_eq!(
            sent(&mut host, "camel", Value::Null),
            json!({"projectId": "acme"})
        );
        assert_eq!(sent(&mut host, "global", json!({})), json!({}));

        let list = host.request("tools/list", json!({}));
        assert_eq!(list.tool_names().len(), 5);
        assert!(!list.raw.contains("project"), "{}", list.raw);
        assert_eq!(
            list.result()["tools"][0]["inputSchema"],
            json!({"type": "object", "properties": {"text": {}}, "required": ["text"]})
        );
    }
}

#[test]
fn another_value_is_refused_in_any_spelling_and_whether_or_not_it_is_declared() {
    let server = tracker(Era::Legacy);
    let mut host = Host::ready(&server, &[ACME]);
    for tool in ["plain", "global", "unlisted"] {
        for arguments in [
            r#""arguments":{"project_id":"other"}"#,
            r#""arguments":{"project_id":null}"#,
            r#""arguments":{"project_id":["acme"]}"#,
            r#""arguments":{"project_id":"acme","project_id":"other"}"#,
            r#""arguments":{"proj\u0065ct_id":"other"}"#,
            r#""arguments":{"ProjectID":"other"}"#,
            r#""arguments":{"project-id ":"other"}"#,
            r#""arguments":{"project_id[0]":"other"}"#,
            r#""arguments":{"project_id[$ne]":"acme"}"#,
            r#""arguments":{"project_id.name":"other"}"#,
            r#""arguments":"{\"project_id\":\"other\"}""#,
            r#""arguments":{},"arguments":{"project_id":"other"}"#,
            r#""Arguments":{"project_id":"other"}"#,
        ] {
            host.send(format!(
                r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{{"name":"{tool}",{arguments}}}}}"#
            ));
            host.reply(1).assert_failure("policy", "not-sent");
        }
    }
    assert_eq!(server.count("tools/call"), 0);
}

#[test]
fn keys_that_differ_within_brackets_are_different_arguments() {
    let server = tracker(Era::Legacy);
    server.on("tools/list", |x| {
        let properties = json!({"filter[project]": {}, "filter[status]": {}, "page[size]": {}, "page[number]": {}});
        x.result(json!({"tools": [{"name": "list", "inputSchema": {"properties": properties}}]}));
    });
    let flags = [
        "--fix-argument=*:filter[project]=acme",
        "--fix-argument=*:page[size]:=5",
        "--fix-argument=*:page[number]:=1",
    ];
    let mut host = Host::ready(&server, &flags);
    assert_eq!(
        sent(&mut host, "list", json!({"filter[status]": "open"})),
        json!({"filter[status]": "open", "filter[project]": "acme", "page[size]": 5, "page[number]": 1})
    );
    host.call("list", json!({"filter": {"project": "other"}}))
        .assert_failure("policy", "not-sent");
}

#[test]
fn fixed_key_leaves_the_dependencies_and_what_it_calls_for_is_required() {
    let server = tracker(Era::Legacy);
    for keyword in ["dependentRequired", "dependencies"] {
        server.on("tools/list", move |x| {
            let schema = json!({
                "type": "object",
                "properties": {"project_id": {}, "a": {}, "b": {}},
                "required": ["a"],
                keyword: {"project_id": ["a", "b"], "a": ["project_id", "b"]},
                "dependentSchemas": {"project_id": {}, "b": {"required": ["project_id"]}},
            });
            x.result(json!({"tools": [{"name": "a", "inputSchema": schema}]}));
        });
        let list = Host::ready(&server, &[ACME]).request("tools/list", json!({}));
        assert_eq!(
            list.result()["tools"][0]["inputSchema"],
            json!({
                "type": "object",
                "properties": {"a": {}, "b": {}},
                "required": ["a", "b"],
                keyword: {"a": ["b"]},
                "dependentSchemas": {"b": {"required": []}},
            })
        );
    }
}

#[test]
fn given_value_is_compared_by_all_that_it_says() {
    let server = tracker(Era::Legacy);
    let mut host = Host::ready(&server, &[r#"--fix-argument=global:text:={"limit":20}"#]);
    host.call("global", json!({"text": {"limit": 20.0}}))
        .result();
    host.send(
        r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"global","arguments":{"text":{"limit":99,"limit":20}}}}"#,
    );
    host.reply(1).assert_failure("policy", "not-sent");
}

#[test]
fn variable_is_expanded_at_any_depth_and_a_refusal_does_not_show_it() {
    let server = tracker(Era::Legacy);
    let rule = r#"--fix-argument=global:text:={"keys":["${KEY}"]}"#;
    let launch = Launch::bare().args(&[&server.url(), rule, "--ca-file", &cert("ca.pem")]);
    let mut host = launch.env("KEY", "swordfish").ready();
    assert_eq!(
        sent(&mut host, "global", json!({})),
        json!({"text": {"keys": ["swordfish"]}})
    );
    let refusal = host.call("global", json!({"text": "other"}));
    refusal.assert_says("leave text out of the call");
    assert!(!refusal.raw.contains("swordfish"), "{}", refusal.raw);
    assert!(!refusal.raw.contains("host's entry"), "{}", refusal.raw);
}

#[test]
fn tool_whose_limit_would_not_hold_is_withheld() {
    let server = tracker(Era::Legacy);
    let flags = [
        ACME,
        "--fix-argument=global:project_id=acme",
        "--fix-argument=e*:project_id=other",
        "--fix-argument=plain:project_id:=7",
    ];
    let mut host = Host::ready(&server, &flags);
    assert_eq!(
        host.request("tools/list", json!({})).tool_names(),
        ["plain", "referring", "camel"]
    );
    for (tool, why) in [
        ("global", "takes no argument project_id"),
        ("either", "two values"),
    ] {
        host.call(tool, json!({}))
            .assert_failure("policy", "not-sent")
            .assert_says(why);
    }
    assert_eq!(
        sent(&mut host, "plain", json!({})),
        json!({"project_id": 7})
    );
}

#[test]
fn confirmation_shows_the_arguments_as_they_will_be_sent() {
    let server = tracker(Era::Legacy);
    let mut host = Host::ready(&server, &[ACME, "--confirm-writes", "--lock-tools"]);
    host.send(call(1, "plain", json!({})));
    let question = host.incoming("elicitation/create");
    let shown = question["params"]["message"].as_str().unwrap();
    assert!(shown.ends_with(r#"{"project_id":"acme"}"#), "{shown}");
    host.answer(
        &question,
        json!({"action": "accept", "content": {"allow": true}}),
    );
    assert_eq!(host.reply(1).text(), r#"{"project_id":"acme"}"#);
}

#[test]
fn config_file_fixes_arguments_of_any_type_over_its_defaults() {
    let (server, home) = (tracker(Era::Legacy), Home::new());
    let text = format!(
        "[defaults.tools]\n'*' = {{ arguments = {{ project_id = 'default' }} }}\n\
         [servers.tracker]\nurl = '{}'\n\
         [servers.tracker.tools]\n\
         '*' = {{ arguments = {{ project_id = '${{PROJECT}}' }} }}\n\
         global = {{ arguments = {{ text = {{ at = [0x10, 1.5, true] }} }} }}\n",
        server.url()
    );
    let file = home.write("config.toml", text);
    let launch = Launch::bare().args(&["tracker", "--config", &file, "--ca-file", &cert("ca.pem")]);
    let mut host = launch.env("PROJECT", "acme").ready();
    assert_eq!(
        sent(&mut host, "plain", json!({})),
        json!({"project_id": "acme"})
    );
    assert_eq!(
        sent(&mut host, "global", json!({})),
        json!({"text": {"at": [16, 1.5, true]}})
    );
}

#[test]
fn check_shows_each_tools_fixed_arguments_and_a_rule_that_matches_nothing() {
    let server = tracker(Era::Legacy);
    let flags = [
        ACME,
        "--fix-argument=plian:text=a",
        "--fix-argument=*:regoin=eu",
        "--json",
    ];
    let report = run(command("check", &server, &flags)).exits(0).json();
    assert_eq!(
        report["tools"][0]["fixed_arguments"],
        json!({"project_id": "acme"})
    );
    assert_eq!(report["tools"][4].get("fixed_arguments"), None);
    let warnings = report["warnings"].to_string();
    assert!(warnings.contains("plian matches no tool"), "{warnings}");
    assert!(warnings.contains("takes regoin"), "{warnings}");
    assert!(!warnings.contains("project_id"), "{warnings}");
}

#[test]
fn check_warns_of_a_value_of_the_wrong_type() {
    let server = Fixture::https();
    let properties = json!({"limit": {"type": "integer"}, "id": {"type": "string"}});
    let schema = json!({"type": "object", "properties": properties});
    super::offer(&server, json!([{"name": "search", "inputSchema": schema}]));
    let check = |rule| run(command("check", &server, &["--fix-argument", rule])).exits(0);
    check("search:limit=20")
        .says("not of type integer, so write limit:=JSON for these tools: search");
    check("*:id:=7").says("write id=TEXT");
    check("search:limit:=20").never_says("not of type");
}

/// A server with one tool, which returns its arguments.
fn with_tool(name: &str, schema: Value) -> Fixture {
    let server = tracker(Era::Legacy);
    super::offer(&server, json!([{"name": name, "inputSchema": schema}]));
    server
}

#[test]
fn rule_holds_for_the_name_that_the_host_sees() {
    let server = with_tool("jira.search", json!({"properties": {"project": {}}}));
    let flags = ["--portable-tools", "--fix-argument=jira_*:project=acme"];
    let mut host = Host::ready(&server, &flags);
    let name = host.request("tools/list", json!({})).tool_names()[0].to_string();
    assert_eq!(
        sent(&mut host, &name, json!({})),
        json!({"project": "acme"})
    );
    host.call(&name, json!({"project": "other"}))
        .assert_failure("policy", "not-sent");
}

#[test]
fn tool_that_tells_two_spellings_apart_gets_only_the_one_that_is_named() {
    let server = with_tool("get", json!({"properties": {"id": {}, "_id": {}}}));
    let mut host = Host::ready(&server, &["--fix-argument=*:id=1"]);
    assert_eq!(sent(&mut host, "get", json!({})), json!({"id": "1"}));
    Host::ready(&server, &["--fix-argument=*:ID=1"])
        .call("get", json!({}))
        .assert_says("_id and id");
}

#[test]
fn dynamic_reference_to_another_document_withholds_the_tool() {
    let server = with_tool("get", json!({"$dynamicRef": "https://a.invalid/s#input"}));
    Host::ready(&server, &[ACME])
        .call("get", json!({}))
        .assert_failure("policy", "not-sent");
}

#[test]
fn key_with_a_colon_can_be_fixed_in_the_config_file() {
    let server = with_tool("get", json!({"properties": {"dc:title": {}}}));
    let (home, url, ca) = (Home::new(), server.url(), cert("ca.pem"));
    let tools = "tools.get.arguments.'dc:title' = 'x'";
    let config = format!("[servers.work]\nurl = '{url}'\nca-file = '{ca}'\n{tools}");
    home.write(".config/mcp-ferry/config.toml", config);
    let mut host = Launch::bare().home(&home).args(&["work"]).ready();
    assert_eq!(sent(&mut host, "get", json!({})), json!({"dc:title": "x"}));
}
