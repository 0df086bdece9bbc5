//! Setting hosts up, and switching from mcp-remote.

mod accounts;
mod add;
mod check;
mod config_schema;
mod drop_in;
mod files;
mod header_file;
mod install;
mod known_hosts;
mod logins;
mod migrate;
mod names;
mod native;
mod other_bridges;
mod projects;
mod servers;
mod teams;
mod tips;
mod token_variable;
mod undo;
mod updates;

use std::fs;
use std::path::Path;

use md5::{Digest, Md5};
use serde_json::{Value, json};

use crate::fixture::cert;
use crate::host::{Home, Launch};

const CURSOR: &str = ".cursor/mcp.json";
const CODEX: &str = ".codex/config.toml";
const CLAUDE_CODE: &str = ".claude.json";
const GEMINI: &str = ".gemini/settings.json";
const OPENCODE: &str = ".config/opencode/opencode.json";
const CONFIG: &str = ".config/mcp-ferry/config.toml";
/// The built binary lies in a cache, so entries point to this copy.
const COPY: &str = ".local/share/mcp-ferry/bin/mcp-ferry";
/// For entries that are written and never run.
const URL: &str = "https://mcp.invalid/mcp";

/// Runs the binary in a terminal whose directory is the home folder.
fn ferry(home: &Home, arguments: &[&str]) -> Launch {
    let mut launch = Launch::bare().home(home).args(arguments);
    launch.command.current_dir(home.path());
    launch
}

/// Checks the exit code, and returns stdout and stderr together.
#[track_caller]
fn ends_with(code: i32, launch: Launch) -> String {
    let output = launch.output();
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(code), "{said}");
    said
}

#[track_caller]
fn run(home: &Home, arguments: &[&str]) -> String {
    ends_with(0, ferry(home, arguments))
}

#[track_caller]
fn read(home: &Home, file: &str) -> String {
    fs::read_to_string(home.join(file)).unwrap()
}

#[track_caller]
fn read_json(home: &Home, file: &str) -> Value {
    serde_json::from_str(&read(home, file)).unwrap()
}

/// Starts an entry as a desktop host does.
fn launch(home: &Home, entry: &Value) -> Launch {
    let mut launch = Launch::program(entry["command"].as_str().unwrap()).home(home);
    launch.command.args(
        entry["args"]
            .as_array()
            .unwrap()
            .iter()
            .map(|word| word.as_str().unwrap()),
    );
    let variables = entry["env"].as_object().into_iter().flatten();
    launch
        .command
        .envs(variables.map(|(name, value)| (name, value.as_str().unwrap())));
    launch
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "there is no {part:?} in:\n{text}");
}

/// An entry that runs mcp-remote, and trusts the test CA.
fn remote(arguments: &[&str]) -> Value {
    let args = [&["mcp-remote"], arguments].concat();
    json!({"command": "npx", "args": args, "env": {"NODE_EXTRA_CA_CERTS": cert("ca.pem")}})
}

fn write_entries(home: &Home, file: &str, entries: Value) {
    home.write(file, format!("{:#}", json!({"mcpServers": entries})));
}

/// `identity` is what mcp-remote hashes.
fn write_login(home: &Home, release: &str, identity: &str, token: &str) -> String {
    write_login_in(home, ".mcp-auth", release, identity, token)
}

fn write_login_in(home: &Home, folder: &str, release: &str, identity: &str, token: &str) -> String {
    let file = format!(
        "{folder}/mcp-remote-{release}/{:x}_tokens.json",
        Md5::digest(identity)
    );
    home.write(
        &file,
        json!({"access_token": token, "token_type": "Bearer", "refresh_token": "once"}).to_string(),
    )
}

/// The callback port that mcp-remote derives from `identity`.
fn derived_port(identity: &str) -> u16 {
    let hash = Md5::digest(identity);
    3335 + u16::from_be_bytes([hash[0], hash[1]]) % 45816
}

fn whoami(home: &Home, entry: &Value) -> String {
    launch(home, entry)
        .ready()
        .call("whoami", json!({}))
        .text()
        .into()
}

/// The user's entry of that name in a JSON file.
#[track_caller]
fn entry(home: &Home, file: &str, name: &str) -> Value {
    read_json(home, file)["mcpServers"][name].clone()
}

/// The command that `said` suggests in backticks and that begins with `start`, ready to be run in a
/// shell just as it was printed.
#[track_caller]
pub fn suggested(home: &Home, said: &str, start: &str) -> Launch {
    let mut quoted = said.split('`').skip(1).step_by(2);
    let Some(command) = quoted.find(|command| command.starts_with(start)) else {
        panic!("`{start}` is not suggested in:\n{said}");
    };
    let folder = Path::new(Launch::BINARY).parent().unwrap();
    let path = std::env::join_paths([folder, "/usr/bin".as_ref(), "/bin".as_ref()]).unwrap();
    let mut shell = Launch::shell(command).home(home).env("PATH", path);
    shell.command.current_dir(home.path());
    shell
}
