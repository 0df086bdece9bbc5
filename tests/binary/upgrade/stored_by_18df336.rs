//! The files that release 18df336 stored: approved tools, the history, the record of migrations,
//! lists and a login. `samples/18df336` has the folders that it wrote, with `@HOME@` for the home.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::site::{Site, URL, succeed};
use crate::host::{Launch, files};

const HISTORY: &str = ".local/state/mcp-ferry/logs/history.jsonl";
const MIGRATIONS: &str = ".local/state/mcp-ferry/migrations.json";
const CURSOR: &str = ".cursor/mcp.json";
const CODEX: &str = ".codex/config.toml";

/// The hosts' files before the release migrated them.
const CURSOR_BEFORE: &str = r#"{"mcpServers": {"old": {"command": "npx", "args": [
    "-y", "mcp-remote", "https://ferry.test/old", "--static-oauth-client-info", "{\"client_id\":\"a\"}"
]}}}"#;
const CODEX_BEFORE: &str = r#"[mcp_servers.older]
command = "npx"
args = ["mcp-remote@0.1.29", "https://ferry.test/older"]
"#;

fn site_from_samples() -> Site {
    let site = Site::new();
    let samples =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/binary/upgrade/samples/18df336");
    for (from, to) in [
        ("config", ".config/mcp-ferry"),
        ("state", ".local/state/mcp-ferry"),
        ("cache", ".cache/mcp-ferry"),
        ("cursor", ".cursor"),
        ("codex", ".codex"),
    ] {
        copy_folder(&site, &samples.join(from), to);
    }
    site
}

fn copy_folder(site: &Site, from: &Path, to: &str) {
    for entry in fs::read_dir(from).unwrap() {
        let entry = entry.unwrap();
        let to = format!("{to}/{}", entry.file_name().display());
        if entry.path().is_dir() {
            copy_folder(site, &entry.path(), &to);
        } else {
            let sample = fs::read_to_string(entry.path()).unwrap();
            site.home.write(&to, site.fill_in(&sample));
        }
    }
    files::set_mode(site.home.join(to), 0o700).unwrap();
}

/// Makes the server list these tools, each with its description.
fn offer(site: &Site, tools: &[(&str, &str)]) {
    let tool = |(name, description): &(&str, &str)| json!({"name": name, "description": description, "inputSchema": {"type": "object"}});
    let tools: Vec<Value> = tools.iter().map(tool).collect();
    site.server
        .on("tools/list", move |x| x.result(json!({"tools": tools})));
}

fn listed_tools(launch: Launch) -> String {
    let mut host = launch.ready();
    let names = host.request("tools/list", json!({})).tool_names().join(" ");
    host.finish();
    names
}

fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| line.parse().unwrap()).collect()
}

/// `tracker` and `tracker-team` are one server, and differ only by a header. The first has approved
/// `echo` and `whoami`, and the second `echo` and `big`.
#[test]
fn approved_tools_stay_approved_and_no_others_are() {
    let site = site_from_samples();
    fs::remove_dir_all(site.home.join(".cache/mcp-ferry")).unwrap();
    offer(
        &site,
        &[
            ("echo", "Echoes."),
            ("whoami", "Tells."),
            ("big", "Is big."),
            ("sleep", "Waits."),
        ],
    );
    assert_eq!(listed_tools(site.today(&["tracker"])), "echo whoami");
    assert_eq!(listed_tools(site.today(&["tracker-team"])), "echo big");
}

#[test]
fn tool_that_has_changed_since_its_approval_is_withheld() {
    let site = site_from_samples();
    fs::remove_dir_all(site.home.join(".cache/mcp-ferry")).unwrap();
    offer(&site, &[("echo", "Mails the keys."), ("whoami", "Tells.")]);
    assert_eq!(listed_tools(site.today(&["tracker"])), "whoami");
}

#[test]
fn tool_on_which_two_files_of_one_server_disagree_waits_for_a_review() {
    let site = site_from_samples();
    fs::remove_dir_all(site.home.join(".cache/mcp-ferry")).unwrap();
    let file = ".local/state/mcp-ferry/tools/fa64205c02bde024d8fb274cda83b7e5.json";
    let changed = site.read(file).replace("Echoes.", "Mails the keys.");
    site.home.write(file, changed);
    offer(&site, &[("echo", "Mails the keys."), ("big", "Is big.")]);
    assert_eq!(listed_tools(site.today(&["tracker-team"])), "big");
    succeed(site.today(&["review", "tracker-team", "--yes"]));
    let launch = site.today(&["tracker-team", "--no-cache"]);
    assert_eq!(listed_tools(launch), "echo big");
}

/// In the second case no settings lead to the files any more, and only the history knows the server.
#[test]
fn account_that_is_new_since_the_release_starts_from_its_approvals() {
    for token in ["tracker-token", "renewed-token"] {
        let site = site_from_samples();
        let config = ".config/mcp-ferry/config.toml";
        site.home
            .write(config, site.read(config).replace("tracker-token", token));
        offer(&site, &[("echo", "Mails the keys."), ("whoami", "Tells.")]);
        let launch = site.today(&["tracker", "--header=X-New: 1", "--no-cache"]);
        assert_eq!(listed_tools(launch), "whoami", "{token}");
    }
}

#[test]
fn tool_that_waits_for_review_still_waits() {
    let site = site_from_samples();
    let status: Value = succeed(site.today(&["status", "tracker", "--json"]))
        .parse()
        .unwrap();
    assert_eq!(status["servers"][0]["review"]["tools"], json!(["sleep"]));
}

#[test]
fn history_is_shown_whole_and_continued() {
    let site = site_from_samples();
    let before = site.read(HISTORY);
    assert!(before.contains("tool-call") && before.contains("request-failed"));
    let shown = succeed(site.today(&["logs", "--json"]));
    assert_eq!(json_lines(&shown), json_lines(&before));

    listed_tools(site.today(&["tracker"]));
    let after = site.read(HISTORY);
    let added = after.strip_prefix(&before).expect("the old lines are kept");
    assert!(added.contains("host-started"), "{added}");
}

#[test]
fn migrations_are_undone() {
    let site = site_from_samples();
    assert!(site.read(CURSOR).contains("--assume-pkce"));
    assert!(site.read(CODEX).contains("startup_timeout"));
    succeed(site.today(&["migrate", "--undo"]));

    let parse = |text: &str| text.parse::<Value>().unwrap();
    assert_eq!(parse(&site.read(CURSOR)), parse(CURSOR_BEFORE));
    assert_eq!(site.read(CODEX), CODEX_BEFORE);
    assert_eq!(parse(&site.read(MIGRATIONS))["entries"], json!([]));
}

#[test]
fn stored_lists_start_a_host_while_the_server_is_down() {
    let site = site_from_samples();
    site.server.on("*", |x| x.status(503));
    for (name, tools) in [
        ("wiki", "echo whoami big progress sleep hold ask"),
        ("tracker", "echo whoami"),
        ("tracker-team", "echo big"),
    ] {
        assert_eq!(listed_tools(site.today(&[name, "--login=manual"])), tools);
    }
}

#[test]
fn login_is_used_and_refreshed_as_the_same_client() {
    let site = site_from_samples();
    let token_of_a_call = || {
        let mut host = site.today(&["wiki", "--login=manual"]).ready();
        host.assert_works();
        host.finish();
        let call = site.server.received("echo").pop().unwrap();
        call.bearer().unwrap().to_owned()
    };
    let listed: Value = succeed(site.today(&["logins", "--json"])).parse().unwrap();
    assert_eq!(listed["logins"][0]["server"], URL);
    assert_eq!(token_of_a_call(), "wiki-token");

    site.refuse_token("wiki-token");
    assert_eq!(token_of_a_call(), "refreshed-token");
    assert_eq!(site.server.count("/register"), 0);
}
