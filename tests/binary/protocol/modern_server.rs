//! A modern host and a modern server: the bridge adds the headers and nothing else.

use serde_json::{Value, json};

use crate::fixture::modern::{VERSION, meta};
use crate::fixture::{Era, Fixture};
use crate::host::{Host, SHORT_TIMEOUT, both_ways, cancel, modern, notification};

fn tool(name: &str, properties: Value) -> Value {
    json!({"name": name, "inputSchema": {"type": "object", "properties": properties}})
}

fn mirrored(kind: &str, header: &str) -> Value {
    json!({"type": kind, "x-mcp-header": header})
}

#[test]
fn matching_pair_pays_nothing() {
    both_ways(|spawn| {
        let server = Fixture::of(Era::Modern);
        let mut host = Host::start(&server, &[spawn]);
        let line = modern(1, "tools/call", json!({"name": "ask"}));
        host.send(&line);
        assert_eq!(host.reply(1).result()["resultType"], "input_required");
        host.finish();
        let [only] = server.received("*").try_into().unwrap();
        assert_eq!((only.text(), only.session()), (line.to_string(), None));
        let headers =
            ["mcp-protocol-version", "mcp-method", "mcp-name"].map(|name| only.header(name));
        assert_eq!(headers, [VERSION, "tools/call", "ask"].map(Some));
    });
}

#[test]
fn name_header_is_encoded_when_it_must_be() {
    let server = Fixture::of(Era::Modern);
    server.on("POST", |x| x.result(json!({})));
    let mut host = Host::start(&server, &[]);
    for (method, key, name, header) in [
        (
            "resources/read",
            "uri",
            "file:///a b.txt",
            Some("file:///a b.txt"),
        ),
        ("prompts/get", "name", "é", Some("=?base64?w6k=?=")),
        ("tools/call", "name", " a", Some("=?base64?IGE=?=")),
        ("tools/call", "name", "a\r\nb", Some("=?base64?YQ0KYg==?=")),
        (
            "tools/call",
            "name",
            "=?base64?a?=",
            Some("=?base64?PT9iYXNlNjQ/YT89?="),
        ),
        ("tools/list", "name", "ignored", None),
    ] {
        host.modern_request(method, json!({key: name})).result();
        assert_eq!(
            server.received(method).last().unwrap().header("mcp-name"),
            header
        );
    }
    host.modern_request("a\r\nX-Injected: yes", json!({}));
    assert!(
        server
            .received("*")
            .iter()
            .all(|request| request.header("x-injected").is_none())
    );
}

#[test]
fn annotated_arguments_are_mirrored_into_headers() {
    let server = Fixture::of(Era::Modern);
    let properties = json!({
        "region": mirrored("string", "Region"),
        "count": mirrored("integer", "Count"),
        "nested": {"type": "object", "properties": {"dry": mirrored("boolean", "Dry")}},
        "word": mirrored("string", "Word"),
        "null": mirrored("string", "Null"),
        "absent": mirrored("string", "Absent"),
    });
    server.on("tools/list", move |x| {
        x.result(json!({"tools": [tool("echo", properties.clone())]}))
    });
    let mut host = Host::start(&server, &[]);
    host.modern_request("tools/list", json!({})).result();
    let arguments = json!({"region": "north", "count": -7, "nested": {"dry": false}, "word": "é", "null": null});
    host.modern_request(
        "tools/call",
        json!({"name": "echo", "arguments": arguments}),
    )
    .result();
    let call = server.wait_for("echo");
    let headers = ["region", "count", "dry", "word", "null", "absent"]
        .map(|name| call.header(&format!("mcp-param-{name}")));
    assert_eq!(
        headers,
        [
            Some("north"),
            Some("-7"),
            Some("false"),
            Some("=?base64?w6k=?="),
            None,
            None
        ]
    );
}

#[test]
fn tools_with_invalid_annotations_are_dropped() {
    let tools = json!([
        tool("empty", json!({"a": mirrored("string", "")})),
        tool("spaced", json!({"a": mirrored("string", "A B")})),
        tool(
            "valid",
            json!({"a": mirrored("string", "A"), "x-mcp-header": {"type": "string"}})
        ),
        tool(
            "twice",
            json!({"a": mirrored("string", "A"), "b": mirrored("string", "a")})
        ),
        tool("float", json!({"a": mirrored("number", "A")})),
        tool("object", json!({"a": mirrored("object", "A")})),
        tool(
            "in-array",
            json!({"a": {"type": "array", "items": mirrored("string", "A")}})
        ),
        tool(
            "in-choice",
            json!({"a": {"oneOf": [mirrored("string", "A")]}})
        ),
    ]);
    let server = Fixture::of(Era::Modern);
    server.on("tools/list", move |x| x.result(json!({"tools": tools})));
    let mut host = Host::start(&server, &[]);
    assert_eq!(
        host.modern_request("tools/list", json!({})).tool_names(),
        ["valid"]
    );
    host.log(|line| line["level"] == "warn" && line.to_string().contains("in-choice"));
}

#[test]
fn header_mismatch_makes_the_bridge_list_the_tools_and_try_once_more() {
    let server = Fixture::of(Era::Modern);
    server.on("tools/list", |x| {
        match x.request.params()["cursor"].as_str() {
            None => x.result(json!({"tools": [], "nextCursor": "two"})),
            Some(_) => x.result(
                json!({"tools": [tool("echo", json!({"text": mirrored("string", "Text")}))]}),
            ),
        }
    });
    server.on("echo", |x| match x.request.header("mcp-param-text") {
        Some("good") => x.behave(),
        _ => x.error(400, -32020, "Header mismatch"),
    });
    let mut host = Host::start(&server, &[]);
    let mut echo = |text| {
        host.modern_request(
            "tools/call",
            json!({"name": "echo", "arguments": {"text": text}}),
        )
    };
    assert_eq!(echo("good").text(), "good");
    assert_eq!((server.count("tools/list"), server.count("echo")), (2, 2));
    assert_eq!(echo("bad")["error"]["code"], -32020);
    assert!(server.count("echo") <= 4);
    host.finish();
}

#[test]
fn endless_pages_of_tools_are_given_up() {
    let server = Fixture::http();
    server.change_to(Era::Modern);
    server.on("tools/list", |x| {
        x.result(json!({"tools": [], "nextCursor": x.request.connection.to_string()}))
    });
    server.on("echo", |x| x.error(400, -32020, "Header mismatch"));
    let reply = Host::start(&server, &[]).modern_request("tools/call", json!({"name": "echo"}));
    assert!(reply.get("error").is_some() && server.count("tools/list") > 1);
}

#[test]
fn subscription_takes_no_slot_and_cancelling_only_closes_the_connection() {
    let server = Fixture::of(Era::Modern);
    let mut host = Host::start(&server, &["--workers=1", SHORT_TIMEOUT]);
    host.send(modern(
        1,
        "subscriptions/listen",
        json!({"notifications": {"toolsListChanged": true}}),
    ));
    host.incoming("notifications/subscriptions/acknowledged");
    host.modern_request("tools/call", json!({"name": "hold"}))
        .assert_stage("deadline");
    server.push(notification("notifications/tools/list_changed", json!({})));
    assert_eq!(
        host.next_message()["params"]["_meta"][meta("subscriptionId")],
        1
    );

    host.send(modern(2, "tools/call", json!({"name": "hold"})));
    for (id, request) in [
        (1, server.wait_for("subscriptions/listen")),
        (2, server.wait_for_nth(2, "hold")),
    ] {
        host.send(cancel(id));
        server.wait_for_close(&request);
    }
    host.finish();
    assert_eq!(server.count("*"), 3);
}

#[test]
fn open_subscription_does_not_outlast_stdin() {
    let server = Fixture::of(Era::Modern);
    let mut host = Host::start(&server, &[]);
    host.send(modern(
        1,
        "subscriptions/listen",
        json!({"notifications": {"toolsListChanged": true}}),
    ));
    host.incoming("notifications/subscriptions/acknowledged");
    host.close_stdin();
    assert!(host.wait().success());
}

#[test]
fn modern_errors_are_passed_on_and_start_no_recovery() {
    let server = Fixture::of(Era::Modern);
    let mut host = Host::start(&server, &[]);
    let mut future = modern(1, "tools/list", json!({}));
    future["params"]["_meta"][meta("protocolVersion")] = "2099-01-01".into();
    host.send(future);
    assert_eq!(host.reply(1).data()["supported"], json!([VERSION]));
    assert_eq!(
        host.modern_request("vendor/thing", json!({}))["error"]["code"],
        -32601
    );
    host.finish();
    assert_eq!(server.count("*"), 2);
}
