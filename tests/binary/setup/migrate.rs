//! What `migrate` does to the hosts' files.

use serde_json::{Value, json};

use super::{
    CLAUDE_CODE, CODEX, COPY, CURSOR, URL, assert_has, ends_with, ferry, launch, read, read_json,
    run, write_entries,
};
use crate::fixture::{Fixture, cert};
use crate::host::Home;

#[test]
#[cfg_attr(windows, ignore = "TOML puts a path with backslashes in other quotes")]
fn only_the_launcher_changes() {
    let home = Home::new();
    let json = format!(
        r#"{{"mcpServers": {{
  "a": {{"command": "npx", "args": ["-y", "mcp-remote@latest", "{URL}", "9696"], "disabled": true}},
  "b": {{
    "command": "npx", // why
    "args": [
      // pinned
      "mcp-remote",
      // the live one
      "{URL}", "--header", "Authorization:${{AUTH}}",
    ],
    "env": {{"AUTH": "Bearer hunter2-hunter2"}}
  }},
  "c": {{"command": "uvx", "args": ["another-server"]}}
}}}}"#
    );
    let toml = format!(
        "[mcp_servers.a]\ncommand = \"npx\" # why\nargs = [\n  # pinned\n  \"mcp-remote\",\n  '{URL}', # live\n]\n"
    );
    home.write(CURSOR, &json);
    home.write(CODEX, &toml);

    let said = run(&home, &["migrate", "--dry-run"]);

    assert!(said.contains(COPY) && !said.contains("hunter2"), "{said}");
    assert_eq!([read(&home, CURSOR), read(&home, CODEX)], [&*json, &*toml]);

    run(&home, &["migrate"]);
    let moved = |text: &str| {
        text.replace("npx", &home.join(COPY))
            .replace(r#""-y", "mcp-remote@latest", "#, "")
    };
    assert_eq!(
        read(&home, CURSOR),
        moved(&json).replace("      \"mcp-remote\",\n", "")
    );
    assert_eq!(
        read(&home, CODEX),
        moved(&toml).replace("  \"mcp-remote\",\n", "") + "startup_timeout_sec = 60\n"
    );
    assert_has(&run(&home, &["migrate"]), "No entry runs mcp-remote");
}

#[test]
fn a_projects_entry_moves_and_works_with_its_old_variables() {
    let (server, home) = (Fixture::https(), Home::new());
    let args = json!([
        "dlx",
        "mcp-remote",
        server.url(),
        "--header",
        "Authorization:${AUTH}"
    ]);
    let entry = json!({"command": "pnpm", "args": args, "env": {"AUTH": "Bearer dlo", "NODE_EXTRA_CA_CERTS": cert("ca.pem")}});
    home.write(
        CLAUDE_CODE,
        json!({"projects": {"/code/app": {"mcpServers": {"work": entry}}}}).to_string(),
    );
    run(&home, &["migrate", "claude-code"]);
    let entry = &read_json(&home, CLAUDE_CODE)["projects"]["/code/app"]["mcpServers"]["work"];
    assert_eq!(
        launch(&home, entry)
            .ready()
            .call("whoami", json!({}))
            .text(),
        "old"
    );
}

#[test]
fn an_entry_that_would_mean_something_else_stays() {
    let header = |value: &str, env: Value| json!({"command": "mcp-remote", "args": [URL, "--header", value], "env": env});
    let started = |command: &str, args: &[&str]| json!({"command": command, "args": args});
    let twice = [URL, "--transport", "http-only", "--transport", "sse-only"];
    for (entry, why) in [
        (header("X-A:$(whoami)", json!({})), "a command for a shell"),
        (header("X-A:$KEY", json!({"KEY": "v"})), "write ${KEY}"),
        (header("X-A:${KEY}", json!({"KEY": ""})), "leaves KEY empty"),
        (
            started("mcp-remote", &["https://a.invalid/%TENANT%"]),
            "write ${TENANT}",
        ),
        (
            started("uvx", &["fastmcp-remote", URL, "--header", "X-A:`id`"]),
            "a command for a shell",
        ),
        (
            started(
                "node",
                &["--env-file=.env", "/lib/mcp-remote/dist/proxy.js", URL],
            ),
            "--env-file",
        ),
        (
            started("uvx", &["--env-file=.env", "fastmcp-remote", URL]),
            "--env-file",
        ),
        (
            started("uv", &["run", "--directory", "/x", "fastmcp-remote", URL]),
            "no flag before",
        ),
        (started("mcp-remote", &twice), "--transport twice"),
    ] {
        let home = Home::new();
        write_entries(&home, CURSOR, json!({"work": entry}));
        assert_has(&ends_with(1, ferry(&home, &["migrate"])), why);
        assert_eq!(super::entry(&home, CURSOR, "work"), entry);
    }
}

#[test]
fn variable_that_the_host_may_pass_on_and_a_harmless_launcher_flag_hold_no_entry_back() {
    let home = Home::new();
    let remote = [
        "-y",
        "--registry=https://npm.invalid",
        "mcp-remote",
        URL,
        "--header",
        "X-A:${KEY}",
        "--header",
        "X-B:b",
    ];
    let entries = json!({
        "a": {"command": "npx", "args": remote},
        "b": {"command": "uvx", "args": ["--prerelease", "allow", "fastmcp-remote", URL]},
        "c": {"command": "mcp-remote", "args": [URL, "--header", "X-A:${KEY}"], "env": {"KEY": "${env:LATER}"}},
    });
    write_entries(&home, CURSOR, entries);
    run(&home, &["migrate"]);
    assert!(!read(&home, CURSOR).contains("-remote"));
}

#[test]
fn an_entry_that_would_stop_working_stays_and_the_others_move() {
    let home = Home::new();
    let entries = json!({
        "good": {"command": "mcp-remote", "args": [URL]},
        "misspelt": {"command": "npx", "args": ["mcp-remote", URL, "--ignore-tools", "x"]},
        "wrapped": {"command": "sh", "args": ["-c", format!("npx mcp-remote {URL}")]},
        "line": {"command": format!("/usr/bin/npx -y mcp-remote {URL}")},
        "quoted": {"command": format!("npx mcp-remote '{URL}'")},
        "swapped": {"command": "npx", "args": ["mcp-remote", "-y", URL]},
        "unverified": {"command": "mcp-remote", "args": [URL], "env": {"NODE_TLS_REJECT_UNAUTHORIZED": "0"}},
    });
    home.write(CURSOR, json!({"mcpServers": entries}).to_string());
    home.write(CODEX, "[mcp_servers.a\nargs = ['mcp-remote']");
    let said = ends_with(1, ferry(&home, &["migrate"]));
    for part in [
        "misspelt in cursor stays",
        "did you mean --ignore-tool?",
        "wrapped in cursor stays",
        "line 1",
    ] {
        assert_has(&said, part);
    }
    for part in [
        "a line with quotes",
        "unknown flag -y",
        "--ca-file FILE or --pin",
    ] {
        assert_has(&said, part);
    }
    let mut expected = entries;
    expected["line"] = json!({"command": home.join(COPY), "args": [URL]});
    expected["good"]["command"] = home.join(COPY).into();
    assert_eq!(read_json(&home, CURSOR)["mcpServers"], expected);
}

#[test]
fn a_file_with_no_servers_for_that_host_is_an_error() {
    let home = Home::new();
    home.write(
        "other.json",
        json!({"servers": {"a": {"command": "mcp-remote", "args": [URL]}}}).to_string(),
    );
    home.write("package.json", "{}");
    for (file, why) in [
        ("typo.json", "does not exist"),
        ("other.json", "vscode"),
        ("package.json", "no servers"),
    ] {
        assert_has(
            &ends_with(1, ferry(&home, &["migrate", "cursor", "--file", file])),
            why,
        );
    }
}

#[test]
fn a_projects_entry_is_migrated_and_checked_in_its_folder_and_can_be_uninstalled() {
    let (server, home) = (Fixture::https(), Home::new());
    home.write("app/headers", "X-Team: red");
    let args = json!([
        server.url(),
        "--header-file",
        "headers",
        "--ca-file",
        cert("ca.pem")
    ]);
    let entry = json!({"command": "mcp-remote", "args": args});
    let project = json!({"mcpServers": {"a": entry, "b": entry}});
    home.write(
        CLAUDE_CODE,
        json!({"projects": {home.join("app"): project}}).to_string(),
    );
    run(&home, &["migrate"]);
    run(&home, &["check", "--host", "claude-code"]);
    for (what, left) in [("a", 1), ("--all", 0)] {
        run(&home, &["uninstall", "claude-code", what]);
        let file = read_json(&home, CLAUDE_CODE);
        assert_eq!(
            file["projects"][home.join("app")]["mcpServers"]
                .as_object()
                .unwrap()
                .len(),
            left
        );
    }
}
