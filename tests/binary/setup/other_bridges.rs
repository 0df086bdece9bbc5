//! `migrate` with the entries of mcp-remote 0.18 and of fastmcp-remote.

use serde_json::{Value, json};

use super::{
    CURSOR, URL, assert_has, derived_port, ends_with, entry, ferry, launch, read_json, remote, run,
    whoami, write_entries, write_login,
};
use crate::fixture::{Fixture, cert};
use crate::host::Home;

fn fastmcp(arguments: &[&str]) -> Value {
    json!({"command": "uvx", "args": ([&["fastmcp-remote"], arguments].concat())})
}

fn arguments(home: &Home, name: &str) -> String {
    let words: Vec<String> =
        serde_json::from_value(entry(home, CURSOR, name)["args"].clone()).unwrap();
    words.join(" ")
}

#[test]
fn login_is_found_under_the_newest_hash_and_a_registered_client_keeps_its_port() {
    let (server, home) = (Fixture::https(), Home::new());
    let (url, issuer) = (server.url(), server.origin());
    let identity = format!(r#"{url}|{{"X-Org":"blue"}}|authorization-server={issuer}"#);
    write_login(&home, "v1", &identity, "terces");
    let mut work = remote(&[
        &url,
        "--header",
        "X-Org:${ORG}",
        "--authorization-server",
        &issuer,
        "--static-oauth-client-info",
        r#"{"client_id":"me"}"#,
    ]);
    work["env"]["ORG"] = "blue".into();
    write_entries(&home, CURSOR, json!({"work": work}));
    assert_has(&run(&home, &["migrate"]), "keeps its login");
    assert_eq!(whoami(&home, &entry(&home, CURSOR, "work")), "secret");

    let port = derived_port(&identity);
    assert_has(
        &arguments(&home, "work"),
        &format!("--callback-port {port}"),
    );
    run(&home, &["migrate", "--undo"]);
    assert_eq!(entry(&home, CURSOR, "work"), work);
}

#[test]
fn fastmcp_remote_s_flags_become_ours_and_come_back() {
    let (server, home) = (Fixture::https(), Home::new());
    let (url, ca) = (server.url(), cert("ca.pem"));
    let entries = json!({
        "work": fastmcp(&[&url, "--verify", &ca, "--ignore-tool=b?g", "--auth", "none", "--header", "X-Org: blue"]),
        "old": fastmcp(&["--transport", "sse", "http://mcp.invalid/sse", "9000", "--resource", "team"]),
        "keyed": fastmcp(&[URL, "--header", "Authorization: Bearer ${KEY}", "--verify=true", "--debug"]),
    });
    write_entries(&home, CURSOR, entries.clone());
    run(&home, &["migrate"]);
    let mut host = launch(&home, &entry(&home, CURSOR, "work")).ready();
    host.assert_works();
    host.call("big", json!({})).assert_stage("policy");
    assert_eq!(server.wait_for("echo").header("x-org"), Some("blue"));
    assert_has(&arguments(&home, "work"), "--login off");
    assert_eq!(
        arguments(&home, "old"),
        "--transport sse-only http://mcp.invalid/sse --allow-http 9000 --profile fastmcp:team"
    );
    assert_eq!(
        arguments(&home, "keyed"),
        format!("{URL} --header Authorization: Bearer ${{KEY}} --debug")
    );

    run(&home, &["migrate", "--undo"]);
    assert_eq!(read_json(&home, CURSOR)["mcpServers"], entries);
}

#[test]
fn fastmcp_remote_s_entry_is_told_to_log_in_again_if_it_may_log_in() {
    let home = Home::new();
    let entries = json!({"work": fastmcp(&[URL]), "open": fastmcp(&[URL, "--auth", "none"])});
    write_entries(&home, CURSOR, entries);
    let said = ends_with(0, ferry(&home, &["migrate"]));
    assert_has(&said, "work in cursor will have to log in again");
    assert_has(&said, "no fastmcp-remote goes on running");
    assert!(!said.contains("open in cursor will"), "{said}");
}

#[test]
fn fastmcp_remote_keeps_an_entry_whose_flag_has_no_counterpart() {
    for flag in ["--verify=false", "--ignore-tool=[dr]*", "--new=1"] {
        let (home, work) = (Home::new(), fastmcp(&[URL, flag]));
        write_entries(&home, CURSOR, json!({"work": work}));
        assert_has(
            &ends_with(1, ferry(&home, &["migrate"])),
            "stays on fastmcp-remote",
        );
        assert_eq!(entry(&home, CURSOR, "work"), work);
    }
}

#[test]
fn fastmcp_remote_is_found_behind_pythons_launchers() {
    for (command, launcher, code) in [
        ("uvx", "fastmcp-remote==4.1.4", 0),
        ("uvx", "fastmcp-remote>=4", 0),
        (
            "uvx",
            "--with truststore --index-url https://pypi.invalid fastmcp-remote",
            0,
        ),
        ("uv", "tool run fastmcp-remote", 0),
        ("uv", "run --with fastmcp-remote fastmcp-remote", 0),
        ("pipx", "run fastmcp-remote", 0),
        // Without the launcher, it would lose that file's variables.
        ("uvx", "--env-file .env fastmcp-remote", 1),
        ("docker", "run -i python uvx fastmcp-remote", 1),
    ] {
        let home = Home::new();
        let args = Vec::from_iter(launcher.split(' ').chain([URL]));
        let work = json!({"command": command, "args": args});
        write_entries(&home, CURSOR, json!({"work": work}));
        let said = ends_with(code, ferry(&home, &["migrate"]));
        if code == 0 {
            assert_eq!(arguments(&home, "work"), format!("{URL} --profile fastmcp"));
            run(&home, &["migrate", "--undo"]);
        } else {
            assert_has(&said, "stays on fastmcp-remote");
        }
        assert_eq!(entry(&home, CURSOR, "work"), work);
    }
}
