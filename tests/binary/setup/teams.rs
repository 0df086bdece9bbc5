//! `include`: a team's file beneath a person's own.

use serde_json::json;

use super::{CONFIG, URL, assert_has, ends_with, ferry, run};
use crate::fixture::Fixture;
use crate::host::Home;
use crate::host::files::native;

const INCLUDE: &str = "include = ['~/team/mcp.toml']\n";

/// Its output, with the line breaks taken out.
fn status(home: &Home) -> String {
    let said = String::from_utf8(ferry(home, &["status"]).output().stdout).unwrap();
    Vec::from_iter(said.split_whitespace()).join(" ")
}

#[test]
fn included_file_lies_beneath_and_has_its_own_folder() {
    let (server, home) = (Fixture::http(), Home::new());
    let url = server.url();
    home.write("team/caps/read", "the-team");
    home.write("team/base.toml", "[defaults]\ndeny-tool = ['big']\n");
    let team = format!(
        "include = 'base.toml'\n[servers.wiki]\nurl = '{url}'\ncap-file = 'caps/read'\nheader = ['X-A: team', 'X-B: team']\n"
    );
    home.write("team/mcp.toml", team);
    home.write(
        CONFIG,
        format!("{INCLUDE}[servers.wiki]\nheader = 'X-A: mine'\n"),
    );

    ferry(&home, &["run", "wiki"])
        .ready()
        .call("whoami", json!({}));
    let call = server.wait_for("tools/call");
    assert_eq!(call.header("authorization"), Some("Bearer the-team"));
    assert_eq!(call.header("x-a"), Some("mine"));
    assert_eq!(call.header("x-b"), Some("team"));
    for server in ["wiki", &url] {
        assert!(!run(&home, &["tools", server]).contains("big"));
    }
}

#[test]
fn missing_file_cycle_and_fault_are_named() {
    let home = Home::new();
    home.write(CONFIG, INCLUDE);
    let said = || ends_with(2, ferry(&home, &["tools", URL]));
    assert_has(&said(), "config.toml, line 1: the config file");
    assert_has(&said(), "mcp.toml cannot be read");
    home.write(
        "team/mcp.toml",
        format!("\ninclude = ['../{}']", native(CONFIG)),
    );
    assert_has(&said(), "mcp.toml, line 2: the includes form a cycle");
    home.write("team/mcp.toml", "[defaults]\nreadonly = true");
    assert_has(&said(), "mcp.toml, line 2: unknown key");
    home.write("team/mcp.toml", "include = [1]");
    assert_has(&said(), "has to be a file's path");
}

#[test]
fn install_all_reports_an_entry_whose_server_has_gone() {
    let home = Home::new();
    home.write(CONFIG, INCLUDE);
    let table = |name| format!("[servers.{name}]\nurl = '{URL}'\n");
    home.write("team/mcp.toml", table("wiki") + &table("old"));
    assert!(!run(&home, &["install", "cursor", "--all"]).contains("no longer"));
    home.write("team/mcp.toml", table("wiki"));
    let said = run(&home, &["install", "all", "--all"]);
    assert_has(
        &said,
        "old in cursor runs the server old, which is no longer",
    );
    assert_has(&said, "`mcp-ferry uninstall cursor old`");
    assert_has(&status(&home), "`mcp-ferry uninstall cursor old`");

    home.write("team/mcp.toml", "");
    let said = run(&home, &["install", "all", "--all"]);
    assert_has(&said, "`mcp-ferry uninstall cursor wiki`");

    home.write(CONFIG, format!("{INCLUDE}[servers.wiki]\ntimeout = 5"));
    assert_has(&status(&home), "remove its table");
}

#[test]
fn server_of_a_missing_include_has_not_gone() {
    let home = Home::new();
    home.write(CONFIG, INCLUDE);
    let team = home.write("team/mcp.toml", format!("[servers.wiki]\nurl = '{URL}'"));
    run(&home, &["install", "cursor", "--all"]);
    std::fs::remove_file(team).unwrap();
    let said = status(&home);
    assert!(
        said.contains("wiki") && !said.contains("uninstall"),
        "{said}"
    );
}
