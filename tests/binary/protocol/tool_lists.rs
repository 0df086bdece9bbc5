//! Lists that hosts would refuse: mending, `--portable-tools` and `--text-results`.

use serde_json::{Value, json};

use crate::fixture::{Era, Fixture};
use crate::host::{Home, Host, Launch, Message};

const PORTABLE: &str = "--portable-tools";

fn tool(name: &str) -> Value {
    json!({"name": name, "inputSchema": {"type": "object"}})
}

fn offering(tools: Value) -> Fixture {
    let server = Fixture::https();
    server.on("tools/list", move |x| x.result(json!({"tools": tools})));
    server
}

/// Answers with exactly this text as the result.
fn answer_raw(server: &Fixture, method: &'static str, result: &'static str) {
    server.on(method, move |x| {
        let id = x.request.id().clone();
        x.json(
            200,
            format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#),
        )
    });
}

fn list(host: &mut Host) -> Message {
    host.request("tools/list", json!({}))
}

/// The input schema that a host gets for this one, under `--portable-tools`.
fn portable(schema: Value) -> Value {
    let server = offering(json!([{"name": "a", "inputSchema": schema}]));
    list(&mut Host::ready(&server, &[PORTABLE])).result()["tools"][0]["inputSchema"].clone()
}

#[test]
fn broken_tools_are_mended_or_left_out_with_one_warning() {
    let object = json!({"type": "object"});
    let server = offering(json!([
        {"name": "none"},
        {"name": "null", "inputSchema": null, "description": null, "annotations": [], "outputSchema": null},
        {"name": "untyped", "inputSchema": {"properties": {"a": true, "b": "string"}, "required": null}},
        {"name": "nullable", "inputSchema": {"type": ["object", "null"], "properties": []}},
        {"name": "hinted", "inputSchema": object, "annotations": {"title": "T", "readOnlyHint": "yes"}},
        {"name": "dangling", "inputSchema": object, "outputSchema": {"type": "object", "$ref": "#/$defs/gone"}},
        {"name": "string", "inputSchema": {"type": "string"}},
        {"inputSchema": object},
        7,
        tool("good"),
    ]));
    let mut host = Host::ready(&server, &[]);
    list(&mut host);
    assert_eq!(
        list(&mut host).result()["tools"],
        json!([
            tool("none"),
            tool("null"),
            {"name": "untyped", "inputSchema": {"properties": {"a": {}, "b": {"type": "string"}}, "required": [], "type": "object"}},
            {"name": "nullable", "inputSchema": {"type": "object", "properties": {}}},
            {"name": "hinted", "inputSchema": object, "annotations": {"title": "T"}},
            tool("dangling"),
            tool("good"),
        ])
    );
    host.finish();
    assert_eq!(
        host.stderr().matches("the tool string is left out").count(),
        1
    );
    assert_eq!(host.stderr().matches("without a name").count(), 1);
}

/// Each verdict is Ajv's, which the TypeScript client compiles with.
#[test]
fn output_schema_is_left_out_only_if_a_host_could_not_compile_it() {
    let patterns =
        |patterns: &[&str]| Vec::from_iter(patterns.iter().map(|one| json!({"pattern": one})));
    let mut broken = patterns(&[
        r"^\_$",
        r"a\Z",
        r"a\-b",
        "(?P<n>a)",
        "(?i)a",
        "a++",
        "{a}",
        "a{,2}",
        r"[\w-.]",
        "[z-a]",
        "(a",
        "[[:alpha:]]",
        r"\p{Alnum}",
        "(?=a)*",
        r"\p{script=Han}",
        "(?<n>a)(?<n>b)",
        r"(a)\2",
        r"(?<n>a)\k<m>",
    ]);
    broken.extend([
        json!({"enum": []}),
        json!({"enum": "a"}),
        json!({"$ref": "https://example.invalid/schema"}),
        json!({"$ref": "other.json#/a"}),
        json!({"$ref": "#nowhere"}),
        json!({"$ref": 1}),
        json!({"type": "str"}),
        json!({"type": ["string", "any"]}),
        json!({"required": true}),
        json!({"anyOf": {}}),
        json!({"exclusiveMinimum": true}),
        json!({"maxLength": "5"}),
        json!({"format": 1}),
        json!({"items": "string"}),
        json!({"nullable": true}),
        json!({"properties": []}),
        json!({"properties": {"a": null}}),
        json!({"patternProperties": {r"\_": {"type": "string"}}}),
        json!({"additionalProperties": "no"}),
        json!({"uniqueItems": 1}),
        json!({"id": "a"}),
        json!({"$ref": "#/properties/a/parts/b", "parts": {"b": {"pattern": r"\_"}}}),
        json!({"$ref": "#/properties/a/parts/b", "parts": {"b": {"$ref": "#/gone"}}}),
        json!({"$ref": "#/properties/a"}),
        json!({"anyOf": [{"$id": "urn:a"}, {"$id": "urn:a", "title": "Other"}]}),
        json!({"$id": "https://a.invalid/get-user.json", "items": {"$ref": "user.json"}}),
        json!({"type": ["string", "null"], "nullable": false}),
        json!({"type": "string", "formatMinimum": "2020-01-01"}),
        json!({"$anchor": "1 a"}),
        json!({"items": [{}, {}]}),
        json!({"dependentRequired": []}),
    ]);
    let mut sound = patterns(&[
        r"^[\w-]+\.[a-z0-9_\-]{2,}?$",
        r"(?<n>a)\k<n>\1(?<!b)",
        r"\p{L}\p{Script=Han}\u00e9\x41\/\b",
        r"\2(a)(b)",
        r"[\ud83d\ude00-\ud83d\ude4f]",
    ]);
    sound.extend([
        json!({"enum": [null], "type": "null", "nullable": true, "default": {"enum": []}}),
        json!({"properties": {"id": true, "pattern": {}}, "items": {"$ref": "#"}}),
        json!({"$ref": "#/properties/a/parts/b", "parts": {"b": {"items": {"$ref": "#/properties/a/parts/b"}}}}),
        json!({"$id": "https://a.invalid/user.json", "items": {"$ref": "user.json"}}),
        json!({"$ref": "#a", "$defs": {"a": {"$anchor": "a"}}}),
        json!({"items": {"$ref": "urn:a"}, "$defs": {"a": {"$id": "urn:a"}}}),
    ]);
    let described = |(number, property): (usize, &Value)| {
        let mut tool = tool(&format!("t{number}"));
        tool["outputSchema"] = json!({"type": "object", "properties": {"a": property}});
        tool
    };
    let sent = Vec::from_iter(broken.iter().chain(&sound).enumerate().map(described));
    let listed = list(&mut Host::ready(&offering(json!(sent)), &[]));
    for (number, sent) in sent.iter().enumerate() {
        let mut expected = sent.clone();
        if number < broken.len() {
            expected = tool(&format!("t{number}"));
        }
        assert_eq!(listed.result()["tools"][number], expected, "{sent}");
    }
}

#[test]
fn half_an_emoji_becomes_one_replacement_character() {
    let server = Fixture::https();
    let result = r#"{"tools":[{"name":"a","description":"\ud83d\ude00 \ude00\ud7ff\ud83d","inputSchema":{"type":"object"}}]}"#;
    answer_raw(&server, "tools/list", result);
    let listed = list(&mut Host::ready(&server, &[PORTABLE]));
    assert_eq!(
        listed.result()["tools"][0]["description"],
        "\u{1f600} \u{fffd}\u{d7ff}\u{fffd}"
    );
}

#[test]
fn valid_list_keeps_its_bytes() {
    const ODD: &str = r##"{ "tools": [ {"name":"a.b","description":"\ud83d","x":1.0,"inputSchema":{"type":"object","anyOf":[{"$ref":"#/$defs/a"}],"$defs":{"a":{"maximum":1e999}}}} ], "nextCursor":"2" }"##;
    const PLAIN: &str = r#"{ "tools": [ {"name":"a", "inputSchema":{ "type":"object","properties":{"$ref":{"default":{"type":"array"}}}}} ] }"#;
    for (result, flags) in [(ODD, &[][..]), (PLAIN, &[PORTABLE][..])] {
        let server = Fixture::https();
        answer_raw(&server, "tools/list", result);
        let listed = list(&mut Host::ready(&server, flags));
        assert!(listed.raw.contains(result), "{listed:?}");
    }
}

#[test]
fn modern_list_gets_the_hints_that_it_lacks_and_loses_its_nulls() {
    let server = Fixture::of(Era::Modern);
    answer_raw(
        &server,
        "prompts/list",
        r#"{"prompts":null,"nextCursor":null,"ttlMs":-1}"#,
    );
    let listed = Host::start(&server, &[]).modern_request("prompts/list", json!({}));
    assert_eq!(
        *listed.result(),
        json!({"prompts": [], "ttlMs": 0, "resultType": "complete", "cacheScope": "private"})
    );
}

/// Has each page name the next as `following` says. A page holds one item, named by its cursor.
fn page(
    server: &Fixture,
    method: &'static str,
    key: &'static str,
    following: fn(&str) -> Option<&'static str>,
) {
    server.on(method, move |x| {
        let cursor = x.request.params()["cursor"]
            .as_str()
            .unwrap_or("first")
            .to_owned();
        let mut result = json!({key: [tool(&cursor)]});
        if let Some(next) = following(&cursor) {
            result["nextCursor"] = next.into();
        }
        x.result(result)
    });
}

/// Follows the cursors as a host does, and returns the names.
fn walk(host: &mut Host, method: &str, key: &str) -> Vec<Value> {
    let mut names = Vec::new();
    let mut params = json!({});
    for _ in 0..10 {
        let page = host.request(method, params).result().clone();
        names.extend(
            page[key]
                .as_array()
                .unwrap()
                .iter()
                .map(|item| item["name"].clone()),
        );
        match page.get("nextCursor") {
            Some(cursor) => params = json!({"cursor": cursor}),
            None => return names,
        }
    }
    panic!("the list does not end: {names:?}");
}

#[test]
fn every_kind_of_list_ends_when_its_pages_lead_in_a_circle() {
    let server = Fixture::https();
    let mut host = Host::ready(&server, &[]);
    for (method, key) in [
        ("tools/list", "tools"),
        ("prompts/list", "prompts"),
        ("resources/list", "resources"),
        ("resources/templates/list", "resourceTemplates"),
        ("widgets/list", "widgets"),
    ] {
        page(&server, method, key, |_| Some("b"));
        assert_eq!(walk(&mut host, method, key), ["first", "b"]);
        page(&server, method, key, |cursor| match cursor {
            "b" => Some("c"),
            "c" => Some("d"),
            _ => Some("b"),
        });
        for _ in 0..2 {
            assert_eq!(walk(&mut host, method, key), ["first", "b", "c", "d"]);
        }
    }
}

#[test]
fn server_that_ignores_the_cursor_has_its_tools_listed_once() {
    for cursor in ["again", ""] {
        for flags in [&[][..], &[PORTABLE], &["--lock-tools"]] {
            let server = Fixture::https();
            server.on("tools/list", move |x| {
                x.result(json!({"tools": [tool("echo")], "nextCursor": cursor}))
            });
            let mut host = Host::ready(&server, flags);
            host.assert_works();
            assert_eq!(walk(&mut host, "tools/list", "tools"), ["echo"]);
        }
    }
}

#[test]
fn empty_cursor_is_followed_by_the_guards_the_store_and_the_joining_of_pages() {
    let (server, home) = (Fixture::https(), Home::new());
    server.on("tools/list", |x| match x.request.params().get("cursor") {
        None => x.result(json!({"tools": [tool("first")], "nextCursor": ""})),
        Some(_) => x.result(json!({"tools": [tool("echo")]})),
    });
    Host::ready(&server, &["--lock-tools"]).assert_works();

    let launch = |flags: &[&str]| Launch::to(&server.url()).home(&home).args(flags).ready();
    for flags in [
        &["--start-wait=10m"][..],
        &["--start-wait=0"],
        &["--start-wait=0", PORTABLE],
    ] {
        let mut host = launch(flags);
        assert_eq!(walk(&mut host, "tools/list", "tools"), ["first", "echo"]);
        host.finish();
    }
    assert_eq!(
        list(&mut Host::ready(&server, &[PORTABLE])).tool_names(),
        ["first", "echo"]
    );
}

#[test]
fn list_ends_at_an_empty_cursor_that_the_server_refuses() {
    let server = Fixture::https();
    server.on("tools/list", |x| match x.request.params().get("cursor") {
        None => x.result(json!({"tools": [tool("echo")], "nextCursor": ""})),
        Some(_) => x.error(200, -32602, "Invalid cursor"),
    });
    for flags in [&[][..], &[PORTABLE], &["--lock-tools"]] {
        let mut host = Host::ready(&server, flags);
        host.assert_works();
        assert_eq!(walk(&mut host, "tools/list", "tools"), ["echo"]);
        // This one the server has not offered.
        let refused = host.request("tools/list", json!({"cursor": "other"}));
        assert_eq!(refused["error"]["code"], -32602);
    }
}

#[test]
fn pages_are_joined_from_the_server_and_from_the_store() {
    let (server, home) = (Fixture::https(), Home::new());
    page(&server, "tools/list", "tools", |cursor| match cursor {
        "first" => Some("b"),
        "b" => Some("c"),
        _ => None,
    });
    for wait in ["--start-wait=10m", "--start-wait=0"] {
        let mut host = Launch::to(&server.url())
            .home(&home)
            .args(&[PORTABLE, wait])
            .ready();
        let listed = list(&mut host);
        assert_eq!(listed.tool_names(), ["first", "b", "c"]);
        assert!(listed.result().get("nextCursor").is_none());
        host.finish();
        assert_eq!(server.count("tools/list"), 3);
    }
}

#[test]
fn references_are_inlined_and_arrays_get_items() {
    let point = json!({"type": "object", "properties": {"tags": {"type": "array"}, "next": {"$ref": "#/$defs/point"}}});
    let properties = json!({
        "at": {"$ref": "#/$defs/point", "description": "Where"},
        "far": {"$ref": "https://example.invalid/schema"},
    });
    assert_eq!(
        portable(json!({"type": "object", "properties": properties, "$defs": {"point": point}})),
        json!({"type": "object", "properties": {
            "at": {"description": "Where", "type": "object", "properties": {
                "tags": {"type": "array", "items": {}},
                "next": {"type": "object"},
            }},
            "far": {},
        }})
    );
}

#[test]
fn keywords_with_values_that_the_specification_refuses_are_left_out() {
    let around = |property| json!({"type": "object", "properties": {"a": property}});
    for (sent, expected) in [
        (json!({"type": "int"}), json!({})),
        (
            json!({"minimum": 1, "exclusiveMinimum": true}),
            json!({"minimum": 1}),
        ),
        (
            json!({"maxLength": null, "anyOf": null, "format": null}),
            json!({}),
        ),
        (
            json!({"type": "array", "items": []}),
            json!({"type": "array", "items": {}}),
        ),
        (
            json!({"properties": {"b": null, "c": "string"}}),
            json!({"properties": {"b": {}, "c": {"type": "string"}}}),
        ),
    ] {
        assert_eq!(portable(around(sent)), around(expected));
    }
}

#[test]
fn one_required_name_without_its_list_stays_required() {
    let plain = json!({"x": {"type": "string"}});
    let with_array = json!({"x": {"type": "array"}});
    for schema in [
        json!({"type": "object", "properties": plain, "required": "x"}),
        json!({"type": "object", "properties": with_array, "required": "x"}),
        json!({"properties": plain, "required": "x", "allOf": [{}]}),
        json!({"allOf": [{"properties": plain, "required": "x"}]}),
    ] {
        assert_eq!(
            portable(schema.clone())["required"],
            json!(["x"]),
            "{schema}"
        );
    }
    let word = json!({"type": "object", "properties": {"x": {"required": "yes"}}});
    assert_eq!(portable(word)["properties"], json!({"x": {}}));
}

#[test]
fn schema_is_rewritten_without_its_fixed_argument() {
    let properties = json!({"project": {}, "tags": {"type": "array"}});
    let schema = json!({"type": "object", "properties": properties});
    let server = offering(json!([{"name": "a", "inputSchema": schema}]));
    let listed = list(&mut Host::ready(
        &server,
        &[PORTABLE, "--fix-argument=a:project=x"],
    ));
    assert_eq!(
        listed.result()["tools"][0]["inputSchema"]["properties"],
        json!({"tags": {"type": "array", "items": {}}})
    );
}

#[test]
fn alternatives_at_the_root_become_one_object() {
    let alternative = |kind: &str, key: &str| {
        let properties =
            json!({"kind": {"type": "string", "const": kind}, key: {"type": "number"}});
        json!({"properties": properties, "required": ["kind", key], "additionalProperties": false})
    };
    let kinds = json!([{"type": "string", "const": "disc"}, {"type": "string", "const": "square"}]);
    assert_eq!(
        portable(json!({"oneOf": [alternative("disc", "radius"), alternative("square", "side")]})),
        json!({
            "type": "object",
            "properties": {"kind": {"type": "string", "anyOf": kinds}, "radius": {"type": "number"}, "side": {"type": "number"}},
            "required": ["kind"],
            "additionalProperties": false,
            "description": "Give the arguments of one of these sets: (kind = \"disc\", radius) (kind = \"square\", side).",
        })
    );
}

#[test]
fn schema_that_would_explode_stays_small() {
    let mut schema = json!({"type": "object", "properties": {"a": {"$ref": "#/$defs/0"}}});
    for level in 0..60 {
        let next = json!({"$ref": format!("#/$defs/{}", level + 1)});
        schema["$defs"][level.to_string()] =
            json!({"type": "object", "properties": {"l": next, "r": next}});
    }
    let rewritten = portable(schema);
    assert_eq!(
        rewritten["properties"]["a"]["properties"]["r"]["type"],
        "object"
    );
    let text = rewritten.to_string();
    assert!(text.len() < 100_000 && !text.contains("$ref"));
}

#[test]
fn new_names_are_plain_distinct_and_the_same_in_any_list() {
    let long = "n".repeat(70);
    let real = [
        "a.b",
        "a/b",
        "a_b",
        "ü",
        &format!("{long}1"),
        &format!("{long}2"),
    ];
    let server = offering(real.map(tool).into());
    let first = list(&mut Host::ready(&server, &[PORTABLE]));
    let first = first.tool_names();
    assert_eq!(first[2], "a_b");

    // The server now has a tool whose real name is one of our new ones, and lists another twice.
    let mut real = real.to_vec();
    real.insert(0, first[0]);
    let server = offering(real.iter().chain(&["a.b"]).map(|name| tool(name)).collect());
    server.on("tools/call", |x| {
        x.text(x.request.tool().unwrap().to_owned())
    });
    let mut host = Host::ready(&server, &[PORTABLE]);
    let second = list(&mut host);
    let second = second.tool_names();
    assert_eq!(second[1..], first);
    for (new, real) in second.iter().zip(real) {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
        assert!(new.len() <= 64 && new.bytes().all(is_plain), "{new}");
        assert_eq!(host.call(new, json!({})).text(), real);
    }
}

#[test]
fn guards_routes_and_the_audit_go_by_the_real_name_with_or_without_a_list() {
    let reading =
        json!({"name": "db.read", "inputSchema": {"type": "object", "properties": {"db": {}}}});
    for era in [Era::Legacy, Era::Modern] {
        let server = offering(json!([reading, tool("db.drop"), tool("db.pay")]));
        server.change_to(era);
        server.on("db.read", |x| x.text("read"));
        let home = Home::new();
        let launch = || Launch::to(&server.url()).home(&home).args(&[PORTABLE]);
        let mut earlier = launch().args(&["--start-wait=10m"]).ready();
        let names = list(&mut earlier);
        let names = names.tool_names();
        earlier.finish();

        let route = format!("--tool-cap=db.read={}", home.write("token", "reader"));
        for (run, start) in ["unlisted", "listed", "stored"].into_iter().enumerate() {
            let audit = home.join(&format!("audit-{start}"));
            let mut host = launch()
                .args(&[&route, "--deny-tool=db.drop", "--confirm-tool=db.pay"])
                .args(&["--confirm-command=exit 1", "--audit", &audit])
                .args(&["--fix-argument=db.read:db=test"])
                .args(&[if start == "stored" {
                    "--start-wait=0"
                } else {
                    "--start-wait=10m"
                }])
                .ready();
            if start != "unlisted" {
                assert_eq!(list(&mut host).tool_names(), [names[0], names[2]]);
            }
            // Each of the three is the first call once.
            for turn in 0..3 {
                let which = (run + turn) % 3;
                let reply = host.call(names[which], json!({}));
                match which {
                    0 => assert_eq!(reply.text(), "read"),
                    1 => {
                        _ = reply
                            .assert_failure("policy", "not-sent")
                            .assert_says("db.drop")
                    }
                    _ => {
                        _ = reply
                            .assert_failure("policy", "not-sent")
                            .assert_says("db.pay")
                    }
                }
            }
            host.finish();
            let audit = std::fs::read_to_string(audit).unwrap();
            assert!(
                audit.contains("db.drop") && !audit.contains("db_"),
                "{audit}"
            );
        }
        let calls = server.received("tools/call");
        assert_eq!(calls.len(), 3);
        for call in calls {
            assert_eq!(call.tool(), Some("db.read"));
            assert_eq!(call.bearer(), Some("reader"));
            assert_eq!(call.argument("db"), "test");
        }
    }
}

#[test]
fn first_call_by_a_new_name_meets_the_guard_of_its_real_name() {
    let server = offering(json!([tool("db.drop")]));
    let listed = list(&mut Host::ready(&server, &[PORTABLE]));
    let new = listed.tool_names()[0];
    let mut host = Host::ready(&server, &[PORTABLE, "--deny-tool=db.*"]);
    host.call(new, json!({}))
        .assert_failure("policy", "not-sent");

    server.on("tools/list", |x| x.error(200, -32603, "no list today"));
    let mut host = Host::ready(&server, &[PORTABLE]);
    host.call(new, json!({}))
        .assert_says("real name is not known");
    assert_eq!(server.count("tools/call"), 0);
}

#[test]
fn modern_host_answers_a_renamed_tools_question() {
    let server = offering(json!([tool("a.sk")]));
    server.on("a.sk", |x| {
        if x.request.session().is_none() {
            return x.behave();
        }
        let answer = x.ask(json!("q"), "elicitation/create", crate::fixture::question());
        x.text(answer.unwrap_or_default())
    });
    let mut host = Host::start(&server, &[PORTABLE]);
    let listed = host.modern_request("tools/list", json!({}));
    let mut params = json!({"name": listed.tool_names()[0], "arguments": {}});
    let asked = host.modern_request("tools/call", params.clone());
    let key = asked.result()["inputRequests"]
        .as_object()
        .unwrap()
        .keys()
        .next()
        .unwrap();
    params["requestState"] = asked.result()["requestState"].clone();
    params["inputResponses"][key] = json!({"action": "accept", "content": {"name": "Ada"}});
    assert!(
        host.modern_request("tools/call", params)
            .text()
            .contains("Ada")
    );
}

#[test]
fn structured_content_becomes_text_unless_that_is_there_already() {
    let mut described = tool("a");
    described["outputSchema"] = json!({"type": "object"});
    let server = offering(json!([described]));
    let text = |text: &str| json!({"type": "text", "text": text});
    let mut host = Host::ready(&server, &["--text-results"]);
    assert_eq!(list(&mut host).result()["tools"], json!([tool("a")]));
    for (content, expected) in [
        (
            json!([text("One.")]),
            json!([text("One."), text(r#"{"n":1}"#)]),
        ),
        (json!([text("{ \"n\": 1 }")]), json!([text("{ \"n\": 1 }")])),
        (Value::Null, json!([text(r#"{"n":1}"#)])),
    ] {
        server.on("a", move |x| {
            x.result(json!({"content": content, "structuredContent": {"n": 1}}))
        });
        assert_eq!(
            *host.call("a", json!({})).result(),
            json!({"content": expected})
        );
    }
}
