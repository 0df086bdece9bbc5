//! The subcommands, the config file, and what the bridge keeps on disk.

mod call;
mod call_lines;
#[cfg(unix)]
mod call_prompt;
mod check;
mod config;
mod config_tips;
mod confirmation;
mod fixed_arguments;
mod forged_errors;
#[cfg(unix)]
mod guides;
mod help;
mod history;
mod host_eras;
mod lock_file;
mod manual;
mod odd_tools;
mod path_tokens;
#[cfg(unix)]
mod questions;
mod records;
mod resources;
mod snapshots;
mod stored_lists;
mod tool_lock;
mod tools;
mod usage;

use std::process::Output;

use serde_json::{Value, json};

use crate::fixture::{Fixture, cert};
use crate::host::Launch;

/// A subcommand aimed at `server`, trusting the test CA.
fn command(name: &str, server: &Fixture, rest: &[&str]) -> Launch {
    Launch::bare()
        .args(&[name, &server.url(), "--ca-file", &cert("ca.pem")])
        .args(rest)
}

/// Makes `server` list these tools.
fn offer(server: &Fixture, tools: Value) {
    server.on("tools/list", move |x| x.result(json!({"tools": tools})));
}

/// A command that has ended.
#[derive(Debug)]
struct Ran {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

fn run(launch: Launch) -> Ran {
    launch.output().into()
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code(),
            stdout: text(output.stdout),
            stderr: without_wine_s_warning(text(output.stderr)),
        }
    }
}

/// Wine enforces no sandbox, and every command that starts a worker there rightly says so.
fn without_wine_s_warning(stderr: String) -> String {
    let is_wine = cfg!(windows) && std::env::var_os("WINEPREFIX").is_some();
    if !is_wine {
        return stderr;
    }
    let lines = stderr.split_inclusive('\n');
    lines
        .filter(|line| !line.starts_with("warning: workers run without low integrity"))
        .collect()
}

impl Ran {
    #[track_caller]
    fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}{}", self.stdout, self.stderr);
        self
    }

    /// Looks in both streams, and minds neither line breaks nor padding.
    #[track_caller]
    fn says(self, words: &str) -> Self {
        assert!(
            self.flowing().contains(words),
            "no \"{words}\" in:\n{}{}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    fn never_says(self, words: &str) -> Self {
        assert!(
            !self.flowing().contains(words),
            "\"{words}\" in:\n{}{}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|_| panic!("stdout is not JSON: {self:?}"))
    }

    fn flowing(&self) -> String {
        self.stdout
            .split_whitespace()
            .chain(self.stderr.split_whitespace())
            .collect::<Vec<_>>()
            .join(" ")
    }
}

/// All that a command writes to a terminal.
#[cfg(unix)]
fn on_terminal(launch: Launch) -> String {
    use std::fs::File;
    use std::io::Read;

    let terminal = nix::pty::openpty(None, None).unwrap();
    let mut launch = launch.env("TERM", "xterm");
    launch
        .command
        .stdout(terminal.slave.try_clone().unwrap())
        .stderr(terminal.slave);
    let mut host = launch.start_deaf();
    let mut shown = Vec::new();
    // Linux ends a terminal with an error.
    let _ = File::from(terminal.master).read_to_end(&mut shown);
    host.wait();
    String::from_utf8(shown).unwrap()
}
