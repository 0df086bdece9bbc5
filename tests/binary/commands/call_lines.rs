//! `call SERVER -`.

use std::io::Write;

use serde_json::{Value, json};

use super::{Ran, command, offer, run};
use crate::fixture::{Era, Fixture};

pub fn call_lines(server: &Fixture, flags: &[&str], input: impl AsRef<[u8]>) -> Ran {
    let mut launch = command("call", server, &["-"]).args(flags);
    let mut child = launch.command.spawn().unwrap();
    child
        .stdin
        .take()
        .unwrap()
        .write_all(input.as_ref())
        .unwrap();
    child.wait_with_output().unwrap().into()
}

#[test]
fn all_lines_share_one_session_and_one_list() {
    let server = Fixture::https();
    let input =
        "\u{feff}echo text='a b'\r\n\n# a comment\necho --args '{\"text\": \"c\"}'\necho text=d#e";
    assert_eq!(
        call_lines(&server, &[], input).exits(0).stdout,
        "a b\nc\nd#e\n"
    );
    assert_eq!(
        (server.count("initialize"), server.count("tools/list")),
        (1, 1)
    );
}

#[test]
fn with_json_each_call_is_one_line_and_bad_lines_do_not_stop_the_rest() {
    let long = format!("echo text={}", "hunter2".repeat(1000));
    let bad: [&[u8]; 7] = [
        b"echo text='hunter2",
        b"echo hunter2",
        b"echo --hunter2",
        b"echo --args -",
        b"echo text=\xff\xfe",
        b"absent",
        long.as_bytes(),
    ];
    let input = [&bad.join(&b'\n')[..], b"\necho text=last\n"].concat();
    for era in [Era::Legacy, Era::Modern] {
        let ran = call_lines(&Fixture::of(era), &["--json", "--request-bytes=4k"], &input);
        let ran = ran.exits(1).never_says("hunter2");
        let parse = |line| serde_json::from_str::<Value>(line).unwrap();
        let mut lines: Vec<_> = ran.stdout.lines().map(parse).collect();
        assert_eq!(lines.pop().unwrap()["content"][0]["text"], "last");
        assert_eq!(lines.len(), bad.len(), "{ran:?}");
        assert!(lines.iter().all(|line| line["error"].is_object()));
    }
}

#[test]
fn changed_tools_are_listed_again() {
    let server = Fixture::https();
    let count =
        |kind| json!({"name": "count", "inputSchema": {"properties": {"n": {"type": kind}}}});
    offer(&server, json!([count("integer")]));
    let first = json!({"tools": [count("string")]});
    server.once("tools/list", move |x| x.result(first.clone()));
    server.on("count", |x| {
        x.notify("notifications/tools/list_changed", json!({}));
        let n = x.request.argument("n").clone();
        x.text(n);
    });
    let ran = call_lines(&server, &[], "count n=1\ncount n=2\n").exits(0);
    assert_eq!(ran.stdout, "\"1\"\n2\n");
}

#[test]
fn arguments_beside_the_dash_are_refused() {
    let ran = run(command("call", &Fixture::https(), &["-", "text=a"]));
    ran.exits(2).says("on each line");
}

#[test]
fn line_that_ends_in_a_backslash_goes_on_in_the_next() {
    let server = Fixture::https();
    let input = "echo \\\n  text=a\\\r\nb\n# no call \\\necho text=c\\\\\n";
    assert_eq!(call_lines(&server, &[], input).exits(0).stdout, "ab\nc\\\n");
    call_lines(&server, &[], "text=a\necho text=cut \\\n")
        .exits(1)
        .says("tool's name")
        .says("ends after a");
    assert_eq!(server.count("tools/call"), 2);
}

#[test]
fn utf16_sends_no_call() {
    let server = Fixture::https();
    for start in ["\u{FEFF}", ""] {
        let text = format!("{start}echo text=a\r\necho text=b\r\n");
        let input = Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
        call_lines(&server, &[], &input).exits(1).says("UTF-8");
    }
    assert_eq!(server.count("tools/call"), 0);
}

#[test]
fn lines_that_end_in_a_carriage_return_alone_send_no_call() {
    let server = Fixture::https();
    call_lines(&server, &[], "echo text=a\recho text=b\r")
        .exits(1)
        .says("LF or CRLF");
    assert_eq!(server.count("tools/call"), 0);
}

#[test]
fn call_that_nobody_can_confirm_gets_advice_for_a_person() {
    let server = Fixture::https();
    let schema = json!({"type": "object", "properties": {"text": {"type": "string"}}});
    offer(&server, json!([{"name": "echo", "inputSchema": schema}]));
    for other in ["--ipv4", "--fix-argument=echo:text=a"] {
        call_lines(&server, &["--confirm-tool=echo", other], "echo\n")
            .exits(1)
            .says("tip: run this in a terminal")
            .never_says("ask the user");
    }
}
