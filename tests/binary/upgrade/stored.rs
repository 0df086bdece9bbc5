//! The files that the last release stored: logins, lists, host entries and audit lines.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::site::{SERVERS, Site, URL, assert_keeps_fields, succeed};
use crate::host::Launch;
use crate::host::files::{self, symlink};

const CURSOR: &str = ".cursor/mcp.json";
const CODEX: &str = ".codex/config.toml";
/// Where `install` copies a binary that lies in a build folder.
const INSTALLED_COPY: &str = ".local/share/mcp-ferry/bin/mcp-ferry";

/// Every check of this file. Each takes a site whose home the last release has used.
pub const CHECKS: [fn(&Site); 6] = [
    check_config_file,
    check_logins,
    check_refresh_and_logout,
    check_stored_lists,
    check_installed_entries,
    check_audit_lines,
];

fn site_from_samples() -> Site {
    let site = Site::new();
    let samples = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/binary/upgrade/samples");
    let copy = |from: &Path, to: &str| {
        let sample = fs::read_to_string(samples.join(from)).unwrap();
        site.home.write(to, site.fill_in(&sample));
    };
    for (from, to) in [
        ("logins", ".local/state/mcp-ferry/logins"),
        ("lists", ".cache/mcp-ferry"),
    ] {
        for file in fs::read_dir(samples.join(from)).unwrap() {
            let file = file.unwrap();
            copy(
                &file.path(),
                &format!("{to}/{}", file.file_name().display()),
            );
        }
        files::set_mode(site.home.join(to), 0o700).unwrap();
    }
    copy("cursor.json".as_ref(), CURSOR);
    copy("codex.toml".as_ref(), CODEX);
    copy("audit.jsonl".as_ref(), "audit.jsonl");
    site
}

#[test]
fn config_file_keeps_its_meaning() {
    check_config_file(&site_from_samples());
}

#[test]
fn logins_are_found_and_kept_apart() {
    check_logins(&site_from_samples());
}

#[test]
fn login_is_refreshed_and_revoked() {
    check_refresh_and_logout(&site_from_samples());
}

#[test]
fn stored_lists_start_a_host_while_the_server_is_down() {
    check_stored_lists(&site_from_samples());
}

#[test]
fn installed_entries_run_todays_binary() {
    check_installed_entries(&site_from_samples());
}

#[test]
fn audit_file_is_continued_with_the_same_fields() {
    check_audit_lines(&site_from_samples());
}

/// The token that a call of `echo` carries. No browser may open for it.
fn token_of(site: &Site, name: &str) -> String {
    let mut host = site.today(&[name, "--login=manual"]).ready();
    host.assert_works();
    host.finish();
    let call = site.server.received("echo").pop().unwrap();
    call.bearer().unwrap().into()
}

fn check_config_file(site: &Site) {
    assert_eq!(token_of(site, "tracker"), "tracker-token");
    let mut host = site.today(&["tracker"]).ready();
    assert_eq!(host.call("whoami", json!({})).text(), "nekot-nwo");
    host.call("big", json!({})).assert_stage("policy");
}

fn check_logins(site: &Site) {
    let listed: Value = succeed(site.today(&["logins", "--json"])).parse().unwrap();
    let logins: Vec<Value> = listed["logins"]
        .as_array()
        .unwrap()
        .iter()
        .map(|login| json!([login["server"], login["profile"], login["refreshable"]]))
        .collect();
    assert_eq!(
        logins,
        [json!([URL, null, true]), json!([URL, "second", true])]
    );

    let token_requests = site.server.count("/token");
    assert_eq!(token_of(site, "wiki"), "wiki-token");
    assert_eq!(site.server.count("/token"), token_requests);
    // This one lasts an hour, which is long over for the sample.
    assert!(["team-token", "refreshed-token"].contains(&token_of(site, "team").as_str()));
}

fn check_refresh_and_logout(site: &Site) {
    let registrations = site.server.count("/register");
    site.refuse_token("wiki-token");
    assert_eq!(token_of(site, "wiki"), "refreshed-token");
    assert_eq!(site.server.count("/register"), registrations);

    succeed(site.today(&["logout", "wiki"]));
    let revoked = site.server.received("/revoke");
    assert!(
        revoked
            .iter()
            .any(|post| post.text().contains("sample-refresh"))
    );
}

fn check_stored_lists(site: &Site) {
    site.server.on("*", |x| x.status(503));
    for (name, tools) in SERVERS.into_iter().zip([7, 7, 6]) {
        let mut host = site.today(&[name, "--login=manual"]).ready();
        let listed = host.request("tools/list", json!({}));
        assert_eq!(listed.tool_names().len(), tools, "{name}");
    }
}

fn check_installed_entries(site: &Site) {
    // The upgrade puts another binary at the path that the entries name.
    let copy = site.home.write(INSTALLED_COPY, "");
    fs::remove_file(&copy).unwrap();
    symlink(Launch::BINARY, &copy).unwrap();

    let file: Value = site.read(CURSOR).parse().unwrap();
    let entries = file["mcpServers"].as_object().unwrap();
    assert_eq!(entries.len(), SERVERS.len() + 1);
    for entry in entries.values() {
        let mut launch = Launch::program(entry["command"].as_str().unwrap()).home(&site.home);
        for argument in entry["args"].as_array().unwrap() {
            launch = launch.args(&[argument.as_str().unwrap()]);
        }
        for (name, value) in entry["env"].as_object().unwrap() {
            launch = launch.env(name, value.as_str().unwrap());
        }
        launch.ready().assert_works();
    }

    for (host, file) in [("cursor", CURSOR), ("codex", CODEX)] {
        let report = succeed(site.today(&["check", "--host", host]));
        assert!(SERVERS.iter().all(|name| report.contains(name)), "{report}");
        succeed(site.today(&["uninstall", host, "--all"]));
        assert!(!site.read(file).contains(INSTALLED_COPY));
    }
}

fn check_audit_lines(site: &Site) {
    let before = site.read("audit.jsonl");
    token_of(site, "wiki");
    let after = site.read("audit.jsonl");
    let added = after.strip_prefix(&before).expect("the old lines are kept");

    for event in ["sending", "ended"] {
        let first_call = |text: &str| {
            text.lines()
                .map(|line| line.parse::<Value>().unwrap())
                .find(|line| line["event"] == event && line["tool"] == "echo")
                .unwrap()
        };
        let (old, new) = (first_call(&before), first_call(added));
        assert_keeps_fields(&old, &new, event);
        for key in ["version", "server", "method", "route", "outcome"] {
            assert_eq!(old[key], new[key], "{key}");
        }
    }
}
