//! `call`.

use std::fs;
use std::io::Write;

use serde_json::json;

use super::{Ran, command, offer, run};
use crate::fixture::{Era, Fixture};
use crate::host::process::Signal;
use crate::host::{Home, eventually, notification, process};

fn call(server: &Fixture, words: &[&str]) -> Ran {
    run(command("call", server, words))
}

/// A server whose tool `save` has a parameter of each kind.
fn typed_server() -> Fixture {
    let server = Fixture::https();
    let properties = json!({
        "title": {"type": "string"},
        "count": {"type": "integer"},
        "ratio": {"anyOf": [{"type": "number"}, {"type": "null"}]},
        "draft": {"type": ["boolean", "null"]},
        "ids": {"type": "array", "items": {"$ref": "#/$defs/id"}},
        "owner": {"type": "object"},
        "knot": {"$ref": "#/properties/knot"},
    });
    let schema = json!({
        "properties": properties, "required": ["title"], "additionalProperties": false,
        "$defs": {"id": {"type": "integer"}},
    });
    offer(&server, json!([{"name": "save", "inputSchema": schema}]));
    server.on("save", |x| x.text("saved"));
    server
}

#[test]
fn result_goes_to_stdout_in_either_era() {
    for era in [Era::Legacy, Era::Modern, Era::HttpSse] {
        let ran = call(&Fixture::of(era), &["echo", "text=grüß = dich"]).exits(0);
        assert_eq!(
            (ran.stdout.as_str(), ran.stderr.as_str()),
            ("grüß = dich\n", "")
        );
    }
}

#[test]
fn values_are_typed_by_the_schema_and_numbers_keep_their_spelling() {
    let server = typed_server();
    let pairs = "save title=007 count=12345678901234567890123 ratio=1.50 draft=true ids=1 ids=2 owner={} knot=1";
    call(&server, &pairs.split(' ').collect::<Vec<_>>()).exits(0);
    let sent = r#"{"title":"007","count":12345678901234567890123,"ratio":1.50,"draft":true,"ids":[1,2],"owner":{},"knot":"1"}"#;
    assert!(
        server.wait_for("save").text().contains(sent),
        "{}",
        server.wait_for("save").text()
    );
}

#[test]
fn json_comes_from_a_pair_a_flag_a_file_or_stdin() {
    let (server, home) = (typed_server(), Home::new());
    let object = "{\r\n \"title\": \"old\",\r\n \"count\": 1\r\n}";
    let file = format!(
        "@{}",
        home.write("arguments.json", format!("\u{feff}{object}"))
    );
    for source in [object, &file, "-"] {
        let mut launch = command(
            "call",
            &server,
            &["save", "--args", source, "title=new", "ids:=[3]"],
        );
        let mut child = launch.command.spawn().unwrap();
        let _ = child.stdin.take().unwrap().write_all(object.as_bytes());
        Ran::from(child.wait_with_output().unwrap()).exits(0);
        let sent = server.received("save").pop().unwrap();
        assert_eq!(
            sent.params()["arguments"],
            json!({"title": "new", "count": 1, "ids": [3]})
        );
    }
}

#[test]
fn argument_that_cannot_be_right_is_refused_unsent_and_unquoted() {
    let server = typed_server();
    let cases = [
        ("count=hunter2", "count has to be of type integer"),
        ("count=1.5", "count has to be of type integer"),
        ("ids=hunter2", "ids has to be of type integer[]"),
        ("cuont=hunter2", "did you mean count?"),
        ("count=1", "add title=<string>"),
        ("owner:={hunter2", "not valid JSON"),
        ("hunter2", "key=value"),
        ("--args=[\"hunter2\"]", "not a JSON object"),
    ];
    for (word, words) in cases {
        call(&server, &["save", word])
            .exits(2)
            .says(words)
            .never_says("hunter2");
    }
    assert_eq!(server.count("tools/call"), 0);
}

#[test]
fn every_kind_of_failure_exits_with_one() {
    let server = Fixture::https();
    call(&server, &["ecoh"])
        .exits(1)
        .says("Unknown tool")
        .says("did you mean echo?");
    call(&server, &["echo", "--deny-tool=echo"])
        .exits(1)
        .says("is denied");
    server.once("echo", |x| {
        x.result(json!({"isError": true, "content": [{"type": "text", "text": "no luck"}]}))
    });
    assert_eq!(call(&server, &["echo"]).exits(1).stdout, "no luck\n");
    server.once("echo", |x| x.status(502));
    assert_eq!(
        call(&server, &["echo", "--json"]).exits(1).json()["error"]["data"]["outcome"],
        "unknown"
    );
}

#[test]
fn json_is_the_whole_result_and_structured_content_stands_in_for_text() {
    let server = Fixture::https();
    let result = json!({"content": [], "structuredContent": {"sum": 42}});
    let reply = result.clone();
    server.on("echo", move |x| x.result(reply.clone()));
    assert_eq!(call(&server, &["echo", "--json"]).json(), result);
    assert_eq!(call(&server, &["echo"]).json(), json!({"sum": 42}));
}

#[test]
fn tool_gets_its_own_credential() {
    let (server, home) = (Fixture::https(), Home::new());
    let route = format!("--tool-cap=whoami={}", home.write("own", "own-secret"));
    assert_eq!(call(&server, &["whoami", &route]).stdout, "terces-nwo\n");
}

#[test]
#[cfg(unix)] // It needs a pseudo-terminal.
fn progress_is_a_bar_on_a_terminal_and_lines_elsewhere() {
    let server = Fixture::https();
    let ran = call(&server, &["progress", "steps:=2"]).exits(0);
    assert_eq!(ran.stdout, "done\n");
    assert_eq!(
        ran.stderr
            .lines()
            .filter(|line| line.starts_with("progress: "))
            .count(),
        2,
        "{ran:?}"
    );
    assert_eq!(call(&server, &["progress", "--silent"]).stderr, "");

    let shown = super::on_terminal(command("call", &server, &["progress"]));
    assert!(
        shown.contains('━') && shown.ends_with("\r\x1b[Kdone\r\n"),
        "{shown:?}"
    );
}

#[test]
#[cfg(unix)] // It needs a pseudo-terminal.
fn pipe_gets_the_text_as_it_is_and_a_terminal_gets_it_tamed() {
    let server = Fixture::https();
    let words = ["echo", "text=a\x1b[2Jb"];
    assert_eq!(call(&server, &words).stdout, "a\x1b[2Jb\n");
    assert_eq!(
        super::on_terminal(command("call", &server, &words)),
        "a\\u{1b}[2Jb\r\n"
    );
}

#[test]
fn question_from_the_server_is_declined_and_does_not_hang() {
    call(&Fixture::https(), &["ask"])
        .exits(0)
        .says("a command line cannot answer");
}

#[test]
#[cfg_attr(windows, ignore = "it sends a Unix signal")]
fn ctrl_c_cancels_the_call() {
    let server = Fixture::https();
    let mut launch = command("call", &server, &["hold"]);
    let child = launch.command.spawn().unwrap();
    let held = server.wait_for("hold");
    process::signal(child.id(), Signal::SIGINT);
    Ran::from(child.wait_with_output().unwrap())
        .exits(130)
        .says("cancelled");
    assert_eq!(
        server.wait_for("notifications/cancelled").params()["requestId"],
        *held.id()
    );
}

#[test]
fn required_argument_with_a_default_gets_it() {
    let server = Fixture::https();
    let properties = json!({"scale": {"default": "css"}, "type": {"$ref": "#/$defs/type"}, "free": {"default": 1}});
    let schema = json!({"properties": properties, "required": ["scale", "type"], "$defs": {"type": {"default": "png"}}});
    offer(&server, json!([{"name": "echo", "inputSchema": schema}]));
    call(&server, &["echo"]).exits(0);
    let sent = server.wait_for("echo");
    assert_eq!(
        sent.params()["arguments"],
        json!({"scale": "css", "type": "png"})
    );
}

#[test]
#[cfg(unix)] // It reads a Unix device.
fn endless_arguments_are_refused() {
    call(&Fixture::https(), &["echo", "--args=@/dev/zero"])
        .exits(2)
        .says("raise --request-bytes");
}

#[test]
fn binary_parts_are_saved_as_new_files_inside_the_folder() {
    let (server, home) = (Fixture::https(), Home::new());
    server.on("tools/call", |x| {
        let resource = json!({"uri": "file:///../../x.sh", "mimeType": "a/../../b", "blob": "Yg"});
        x.result(json!({"content": [
            {"type": "image", "mimeType": "image/png", "data": "YQ==\n"},
            {"type": "audio", "mimeType": "audio/wav", "data": "!"},
            {"type": "resource", "resource": resource},
        ]}))
    });
    home.write("out/shot-1.png", "mine");
    let out = home.join("out");
    call(&server, &["../shot", "--out", &out])
        .exits(1)
        .says("is not base64");
    let read = |name| std::fs::read_to_string(home.join(&format!("out/{name}"))).unwrap();
    assert_eq!(
        ["shot-1.png", "shot-2.png", "shot-3.bin"].map(read),
        ["mine", "a", "b"]
    );
    assert_eq!(std::fs::read_dir(&out).unwrap().count(), 3);

    call(&server, &["echo", "--out", &home.join("out/shot-1.png")]).exits(2);
    assert_eq!(server.count("tools/call"), 1);
}

#[test]
fn log_messages_are_asked_for_and_keep_their_level_in_either_era() {
    for era in [Era::Legacy, Era::Modern] {
        for host in ["--host-era=legacy", "--host-era=modern"] {
            let server = Fixture::of(era);
            server.on("echo", |x| {
                for level in ["info", "warning", "critical"] {
                    x.notify(
                        "notifications/message",
                        json!({"level": level, "data": "hm"}),
                    );
                }
                x.text("done");
            });
            let ran = call(&server, &["echo", host, "--log-level=warn"]).exits(0);
            assert_eq!(ran.stderr, "server warning: hm\nserver critical: hm\n");
            let asked = match era {
                Era::Modern => {
                    server.wait_for("echo").params()["_meta"]["io.modelcontextprotocol/logLevel"]
                        .clone()
                }
                _ => server.wait_for("logging/setLevel").params()["level"].clone(),
            };
            assert_eq!(asked, "warning");
        }
    }
}

#[test]
fn result_that_breaks_the_output_schema_gets_a_warning() {
    let server = Fixture::https();
    let schema = json!({"type": "object", "properties": {"sum": {"type": "number"}}, "required": ["sum"], "additionalProperties": false});
    offer(
        &server,
        json!([{"name": "echo", "inputSchema": {"type": "object"}, "outputSchema": schema}]),
    );
    for (result, warning) in [
        (json!({"content": []}), "it has no structuredContent\n"),
        (
            json!({"structuredContent": {"total": 1}}),
            "sum is missing; total is not allowed\n",
        ),
        (
            json!({"structuredContent": {"sum": "1"}}),
            "sum is of type string, not number\n",
        ),
        (json!({"structuredContent": {"sum": 1}}), ""),
        (json!({"content": [], "isError": true}), ""),
    ] {
        server.once("echo", move |x| x.result(result.clone()));
        let stderr = call(&server, &["echo", "--json"]).stderr;
        assert!(stderr.ends_with(warning), "{stderr}");
        assert_eq!(stderr.is_empty(), warning.is_empty(), "{stderr}");
    }
}

#[test]
fn whole_trace_goes_to_stderr() {
    let server = Fixture::https();
    server.on("echo", |x| x.text("x".repeat(300_000)));
    for name in ["-", "/dev/stderr"] {
        let ran = call(&server, &["echo", "--trace", name]).exits(0);
        let parse = |line| serde_json::from_str::<serde_json::Value>(line).unwrap();
        let results = ran
            .stderr
            .lines()
            .map(parse)
            .filter(|line| line["message"]["result"]["content"].is_array());
        let directions: Vec<_> = results.map(|line| line["direction"].clone()).collect();
        assert_eq!(directions, ["from-server", "to-host"]);
    }
}

#[test]
fn log_message_that_comes_just_after_the_result_is_shown() {
    let server = Fixture::with(|options| options.listening = true);
    // The command waits until its result is read, which is more than a pipe holds.
    server.on("echo", |x| x.text("x".repeat(1 << 20)));
    let home = Home::new();
    let trace = home.join("trace");
    let mut launch = command("call", &server, &["echo", "--trace", &trace]);
    let child = launch.command.spawn().unwrap();
    let is_traced = |text| fs::read_to_string(&trace).ok()?.find(text);
    eventually("the result", || is_traced("xxxx"));
    let params = json!({"level": "error", "data": "last words"});
    server.push(notification("notifications/message", params));
    eventually("the log message", || is_traced("last words"));

    let ran = Ran::from(child.wait_with_output().unwrap()).exits(0);
    assert!(ran.stderr.contains("last words"), "{}", ran.stderr);
}
