//! `call SERVER -` on a terminal.

use std::fs::File;
use std::io::{self, Write};

use serde_json::json;

use super::command;
use super::questions::{asked, read_until};
use crate::fixture::Fixture;
use crate::host::process::Signal;
use crate::host::{Host, notification};

fn at_prompt(server: &Fixture, flags: &[&str]) -> (Host, File) {
    asked(command("call", server, &["-"]).args(flags), "call>")
}

/// Its stdout, once it has ended with success.
#[track_caller]
fn printed_by(mut call: Host) -> String {
    assert!(call.wait().success());
    io::read_to_string(call.child.stdout.take().unwrap()).unwrap()
}

#[test]
fn terminal_prompts_and_ctrl_c_ends_only_the_call() {
    let server = Fixture::https();
    let (mut call, mut terminal) = at_prompt(&server, &[]);
    terminal.write_all(b"hold\n").unwrap();
    server.wait_for("hold");
    call.signal(Signal::SIGINT);
    read_until(&mut terminal, "call>");
    terminal.write_all(b"echo text=again\n").unwrap();
    read_until(&mut terminal, "call>");
    server.wait_for("echo");
    assert_eq!(server.count("initialize"), 1);
    call.signal(Signal::SIGTERM);
    assert_eq!(call.wait().code(), Some(143));
}

#[test]
fn prompt_sends_no_arrow_key_and_no_help() {
    let server = Fixture::https();
    let (mut call, mut terminal) = at_prompt(&server, &[]);
    for (typed, answer) in [
        ("echo text=ac\x1b[Db\n", "a control key"),
        ("help\n", "whoami"),
    ] {
        terminal.write_all(typed.as_bytes()).unwrap();
        read_until(&mut terminal, answer);
        read_until(&mut terminal, "call>");
    }
    terminal.write_all(b"exit\n").unwrap();
    assert_eq!(call.wait().code(), Some(1));
    assert_eq!(server.count("tools/call"), 0);
}

#[test]
fn ctrl_c_at_a_question_ends_only_that_call() {
    let server = Fixture::https();
    let (call, mut terminal) = at_prompt(&server, &["--confirm-tool=whoami"]);
    terminal.write_all(b"whoami\n").unwrap();
    read_until(&mut terminal, "[y/N]");
    call.signal(Signal::SIGINT);
    read_until(&mut terminal, "the call was not sent");
    read_until(&mut terminal, "call>");
    terminal.write_all(b"echo text=again\n").unwrap();
    server.wait_for("echo");
    assert_eq!((server.count("initialize"), server.count("whoami")), (1, 0));
}

#[test]
fn prompt_and_form_take_a_line_of_any_length() {
    let server = Fixture::https();
    server.on("echo", |x| {
        let schema = json!({"type": "object", "properties": {"note": {"type": "string"}}});
        let params = json!({"message": "More?", "requestedSchema": schema});
        let answer = x.ask(1.into(), "elicitation/create", params);
        x.text(format!("{answer:?}"));
    });
    let (call, mut terminal) = at_prompt(&server, &[]);
    let (text, note) = ("x".repeat(9000) + "END", "z".repeat(9000) + "END");
    let paste = |terminal: &File, keys: String| {
        let mut keyboard = terminal.try_clone().unwrap();
        std::thread::spawn(move || keyboard.write_all(keys.as_bytes()));
    };
    let line = format!("oops\u{15}echo wrong \u{17}text={text}é\u{7f}\n");
    paste(&terminal, line);
    read_until(&mut terminal, "END");
    assert_eq!(server.wait_for("echo").argument("text"), &json!(text));
    read_until(&mut terminal, "note (");
    paste(&terminal, format!("{note}\ny\n\u{4}"));
    read_until(&mut terminal, "call>");
    let printed = printed_by(call);
    assert!(printed.contains(&note));
}

#[test]
#[cfg(target_os = "linux")] // The terminal of macOS takes no line break once it is full.
fn line_that_was_cut_before_the_prompt_is_not_sent() {
    let server = Fixture::https();
    let pair = nix::pty::openpty(None, None).unwrap();
    let mut terminal = File::from(pair.master);
    writeln!(terminal, "echo text={}", "x".repeat(5000)).unwrap();
    let mut launch = command("call", &server, &["-"]);
    launch.command.stdin(pair.slave.try_clone().unwrap());
    launch.command.stderr(pair.slave);
    let mut call = launch.start_deaf();
    read_until(&mut terminal, "call>");
    terminal.write_all(b"exit\n").unwrap();
    assert_eq!(call.wait().code(), Some(1));
    assert_eq!(server.count("tools/call"), 0);
}

#[test]
fn lines_pasted_before_a_question_do_not_answer_it_and_run_afterwards() {
    let server = Fixture::https();
    let (call, mut terminal) = at_prompt(&server, &["--confirm-tool=whoami"]);
    terminal
        .write_all(b"whoami\necho text=one\necho text=tw")
        .unwrap();
    read_until(&mut terminal, "[y/N]");
    terminal.write_all(b"y\n").unwrap();
    server.wait_for("whoami");
    read_until(&mut terminal, "text=tw");
    terminal.write_all(b"o\nexit\n").unwrap();
    let printed = printed_by(call);
    assert!(printed.ends_with("one\ntwo\n"), "{printed}");
}

#[test]
fn ctrl_c_at_the_prompt_drops_the_line_and_keeps_the_session() {
    let server = Fixture::https();
    let (call, mut terminal) = at_prompt(&server, &[]);
    terminal.write_all(b"echo text=half").unwrap();
    read_until(&mut terminal, "half");
    call.signal(Signal::SIGINT);
    read_until(&mut terminal, "call>");
    terminal.write_all(b"echo text=whole\nexit\n").unwrap();
    assert_eq!(printed_by(call), "whole\n");
}

#[test]
fn lost_session_is_reported() {
    let server = Fixture::https();
    let (_call, mut terminal) = at_prompt(&server, &[]);
    terminal.write_all(b"echo text=one\n").unwrap();
    read_until(&mut terminal, "call>");
    server.forget_sessions();
    terminal.write_all(b"echo text=two\nexit\n").unwrap();
    read_until(&mut terminal, "a new one was opened");
}

#[test]
fn half_typed_line_is_shown_again_below_a_log_message() {
    let server = Fixture::with(|options| options.listening = true);
    let (_call, mut terminal) = at_prompt(&server, &[]);
    terminal.write_all(b"echo text=ha").unwrap();
    read_until(&mut terminal, "text=ha");
    let params = json!({"level": "error", "data": "disk full"});
    server.push(notification("notifications/message", params));
    read_until(&mut terminal, "disk full");
    terminal.write_all(b"lf\nexit\n").unwrap();
    read_until(&mut terminal, "echo text=half");
}

#[test]
fn arrows_up_and_down_bring_earlier_lines_back() {
    const UP: &str = "\x1b[A";
    const DOWN: &str = "\x1bOB";
    let server = Fixture::https();
    let (call, mut terminal) = at_prompt(&server, &[]);
    for keys in [
        format!("echo text=o{UP}ne"),
        "echo text=two".into(),
        format!("{UP}{UP}{UP}!"),
        format!("{UP}{UP}{UP}{DOWN}"),
        format!("{UP}{DOWN}{DOWN}echo text=new"),
    ] {
        writeln!(terminal, "{keys}").unwrap();
        read_until(&mut terminal, "call>");
    }
    terminal.write_all(b"exit\n").unwrap();
    assert_eq!(printed_by(call), "one\ntwo\none!\ntwo\nnew\n");
}
