//! Turns the arguments of an entry that runs fastmcp-remote (4.1) into ours.
//!
//! Its logins are not read. So an entry that may log in gets a profile, and never takes over a
//! login of ours that could be another account's.

use std::collections::BTreeMap;

use crate::config::Flag;
use crate::hosts::mcp_remote::{self, Invocation};
use crate::net::is_loopback;
use crate::redact::Url;
use crate::user::problem::{Problem, quote_if_harmless};

pub const PACKAGE: &str = "fastmcp-remote";
const FOLDER_VARIABLE: &str = "FASTMCP_REMOTE_CONFIG_DIR";

/// `None` unless the command simply launches fastmcp-remote.
pub fn invocation(command: &str, args: &[String]) -> Option<Invocation> {
    mcp_remote::invocation_of(PACKAGE, command, args)
}

/// `theirs` are fastmcp-remote's arguments, and `variables` the entry's.
pub fn our_arguments(
    theirs: &[String],
    variables: &BTreeMap<String, String>,
) -> Result<Vec<String>, Problem> {
    let folder = variables.get(FOLDER_VARIABLE);
    let mut ours = Vec::new();
    let mut auth = None;
    let mut has_authorization = false;
    // Like its folder, its `--resource` is never sent, and only keeps a login apart.
    let mut resource = None;
    let mut words = theirs.iter().map(String::as_str);
    while let Some(word) = words.next() {
        if !word.starts_with('-') {
            ours.push(word.into());
            if is_remote_http(word) {
                ours.push("--allow-http".into());
            }
            continue;
        }
        if word == "--debug" || word == "--silent" {
            ours.push(word.into());
            continue;
        }
        let (flag, value) = match word.split_once('=') {
            Some(pair) => pair,
            None => (word, words.next().unwrap_or_default()),
        };
        let mut add = |name: &str, value: &str| ours.extend(Flag::new(name, value).to_words());
        match (flag, value.trim().to_lowercase().as_str()) {
            ("--header", header) => {
                let name = header.split(':').next().unwrap_or_default();
                has_authorization |= name.trim() == "authorization";
                add("header", value);
            }
            ("--host", _) => add("host", value),
            ("--auth-timeout", _) => add("auth-timeout", value),
            ("--transport", "http") => add("transport", "http-only"),
            ("--transport", "sse") => add("transport", "sse-only"),
            // Our patterns have no classes, so one with `[` would hide nothing.
            ("--ignore-tool", glob) if !glob.contains('[') => add("deny-tool", value),
            ("--auth", "oauth" | "none") => auth = Some(value),
            ("--resource", _) => resource = Some(value),
            ("--verify", "true" | "1" | "yes" | "on") => {}
            ("--verify", "false" | "0" | "no" | "off") => {
                return Err(Problem::new(
                    "it turns --verify off, and mcp-ferry always checks the server's certificate",
                    "give --verify the file of the server's CA, and run this again",
                ));
            }
            ("--verify", _) => add("ca-file", value),
            _ => return Err(no_counterpart(flag)),
        }
    }
    match (auth, has_authorization) {
        (Some("none"), _) => ours.extend(["--login".into(), "off".into()]),
        (Some(_), true) => return Err(no_counterpart("--auth")),
        (None, true) => {}
        (_, false) => {
            let parts = [Some("fastmcp"), folder.map(String::as_str), resource];
            let parts: Vec<_> = parts.into_iter().flatten().collect();
            ours.extend(["--profile".into(), parts.join(":")]);
        }
    }
    Ok(ours)
}

/// Whether the word is a URL for which we need `--allow-http`, and other clients no flag.
pub fn is_remote_http(word: &str) -> bool {
    Url::parse(word).is_ok_and(|url| {
        url.scheme() == "http" && url.host().is_some_and(|host| !is_loopback(&host))
    })
}

fn no_counterpart(flag: &str) -> Problem {
    Problem::new(
        format!(
            "mcp-ferry has no counterpart of the flag{} as it is used there",
            quote_if_harmless(flag)
        ),
        "change or remove that, and run this again",
    )
}
