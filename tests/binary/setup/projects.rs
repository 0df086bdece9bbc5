//! `--project`: what is written works for a colleague, and nothing is used without being asked for.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use super::{
    CONFIG, COPY, CURSOR, URL, assert_has, ends_with, entry, ferry, read, read_json, remote,
    write_entries,
};
use crate::fixture::{Fixture, cert};
use crate::host::{Home, Launch};

const MCP_JSON: &str = "app/.mcp.json";
const PROJECT_CONFIG: &str = "app/mcp-ferry.toml";

fn home_with_project() -> Home {
    let home = Home::new();
    home.write("app/.git/HEAD", "");
    home.write("app/src/main.c", "");
    home
}

/// Runs the binary in a folder below the project's root.
fn inside(home: &Home, arguments: &[&str]) -> Launch {
    let mut launch = ferry(home, arguments);
    launch.command.current_dir(home.join("app/src"));
    launch
}

/// The names in a folder.
fn listing(home: &Home, folder: &str) -> Vec<String> {
    let files = fs::read_dir(home.join(folder)).unwrap();
    let mut names =
        Vec::from_iter(files.map(|file| file.unwrap().file_name().into_string().unwrap()));
    names.sort();
    names
}

#[test]
fn what_add_writes_works_in_a_second_clone_under_another_home() {
    let (server, home) = (Fixture::https(), home_with_project());
    home.write("app/certs/ca.pem", fs::read(cert("ca.pem")).unwrap());
    home.write(MCP_JSON, "{}");
    let add = inside(
        &home,
        &[
            "add",
            "wiki",
            &server.url(),
            "--project",
            "--to=claude-code,cursor,codex",
        ],
    )
    .args(&[
        "--ca-file=../certs/ca.pem",
        "-HAuthorization:Bearer ${TOKEN}",
    ]);
    ends_with(
        0,
        add.env("TOKEN", "ecila")
            .env("XDG_CACHE_HOME", home.join("cache")),
    );

    let args = json!(["run", "wiki", "--project"]);
    let expected = json!({"type": "stdio", "command": "mcp-ferry", "args": args, "env": {"TOKEN": "${TOKEN}"}});
    assert_eq!(entry(&home, MCP_JSON, "wiki"), expected);
    let cursor = entry(&home, "app/.cursor/mcp.json", "wiki");
    assert_eq!(cursor["env"], json!({"TOKEN": "${env:TOKEN}"}));
    assert_eq!(cursor["args"][4], "${workspaceFolder}/mcp-ferry.toml");
    assert_has(
        &read(&home, "app/.codex/config.toml"),
        r#"env_vars = ["TOKEN"]"#,
    );
    let in_tree = [
        ".codex",
        ".cursor",
        ".git",
        ".mcp.json",
        "certs",
        "mcp-ferry.toml",
        "src",
    ];
    assert_eq!(listing(&home, "app"), in_tree);
    assert!(
        ![CONFIG, COPY]
            .iter()
            .any(|file| Path::new(&home.join(file)).exists())
    );
    let again = inside(
        &home,
        &["install", "claude-code,cursor,codex", "wiki", "--project"],
    );
    let said = ends_with(0, again.env("TOKEN", "ecila"));
    assert!(
        !said.contains("Wrote") && !said.contains("warning"),
        "{said}"
    );

    let colleague = home_with_project();
    for file in [PROJECT_CONFIG, "app/certs/ca.pem"] {
        colleague.write(file, read(&home, file));
    }
    drop(home);
    let mut host = inside(&colleague, &["run", "wiki", "--project"])
        .env("TOKEN", "bob")
        .ready();
    assert_eq!(host.call("whoami", json!({})).text(), "bob");
}

#[test]
fn typed_secret_is_refused() {
    let home = home_with_project();
    for command in [
        &["add", "wiki", URL, "--no-check"][..],
        &["install", "claude-code", "wiki", URL],
    ] {
        let launch = inside(&home, command).args(&["--project", "-HAuthorization: Bearer hunter2"]);
        assert_has(&ends_with(2, launch), "is shared");
    }
    assert_eq!(listing(&home, "app"), [".git", "src"]);
}

#[test]
fn entry_goes_to_the_file_that_the_host_reads_in_a_project() {
    let home = home_with_project();
    home.write("app/.opencode/opencode.json", "{}");
    for (host, file) in [
        ("opencode", "app/.opencode/opencode.json"),
        ("windsurf", "app/.devin/mcp_config.json"),
    ] {
        ends_with(
            0,
            inside(&home, &["install", host, "wiki", URL, "--project"]),
        );
        assert_has(&read(&home, file), URL);
    }
}

#[test]
fn relative_folder_of_an_entry_starts_from_the_projects_root() {
    let (server, home) = (Fixture::http(), home_with_project());
    home.write("app/tools/token", "terces");
    let command = [Launch::BINARY, &server.url(), "--cap-file", "token"].map(String::from);
    let wiki = json!({"type": "local", "command": command, "cwd": "tools"});
    home.write(
        "app/opencode.json",
        json!({"mcp": {"wiki": wiki}}).to_string(),
    );
    ends_with(
        0,
        inside(&home, &["check", "--host", "opencode", "--project"]),
    );
}

#[test]
#[cfg_attr(windows, ignore = "its command is for sh")]
fn nothing_runs_and_nothing_is_sent_without_the_flag() {
    let (server, home) = (Fixture::http(), home_with_project());
    let (url, ran) = (server.url(), home.join("ran"));
    let command = format!("touch '{ran}'; echo token");
    home.write(
        PROJECT_CONFIG,
        format!("[servers.wiki]\nurl = {url:?}\ncap-command = {command:?}"),
    );
    let ours = json!({"command": Launch::BINARY, "args": [url, "--cap-command", command]});
    let native = json!({"type": "http", "url": url, "headersHelper": command});
    write_entries(&home, MCP_JSON, json!({"db": ours, "native": native}));

    let status = ends_with(0, inside(&home, &["status"]));
    assert!(status.contains("wiki") && status.contains("db"), "{status}");
    for name in ["wiki", "db"] {
        for command in ["check", "tools", "login", "review"] {
            assert_has(&ends_with(2, inside(&home, &[command, name])), "--project");
        }
    }
    ends_with(2, inside(&home, &["check"]));
    ends_with(0, inside(&home, &["migrate", "--native"]));
    // This repository is too broken for git to say what it tracks.
    for command in [
        &["check", "--host=claude-code"][..],
        &["migrate", "claude-code", "--native"],
    ] {
        let launch = inside(&home, command).args(&["--file=../.mcp.json"]);
        assert_has(&ends_with(2, launch), "add --project");
    }
    assert!(!Path::new(&ran).exists() && server.connections() == 0);

    for name in ["wiki", "db"] {
        ends_with(
            0,
            inside(&home, &["tools", name, "--project"]).env("PATH", "/usr/bin:/bin"),
        );
    }
    ends_with(
        0,
        inside(&home, &["check", "--host=claude-code", "--project"]).env("PATH", "/usr/bin:/bin"),
    );
    assert!(Path::new(&ran).exists());
    ends_with(0, inside(&home, &["remove", "wiki", "--project"]));
    ends_with(
        0,
        inside(&home, &["uninstall", "claude-code", "db", "--project"]),
    );
    assert_eq!(entry(&home, MCP_JSON, "db"), Value::Null);
    assert!(!read(&home, PROJECT_CONFIG).contains("wiki"));
}

#[test]
fn users_default_guards_hold_in_a_project_and_their_credentials_do_not() {
    let (server, home) = (Fixture::http(), home_with_project());
    home.write(
        CONFIG,
        "[defaults]\ndeny-tool = 'whoami'\nheader = 'X-Key: hunter2'",
    );
    home.write(
        PROJECT_CONFIG,
        format!("[servers.wiki]\nurl = {:?}\ndeny-tool = []", server.url()),
    );
    let tools = ends_with(0, inside(&home, &["tools", "wiki", "--project", "--json"]));
    assert!(
        tools.contains("echo") && !tools.contains(r#""name":"whoami""#),
        "{tools}"
    );
    assert_eq!(server.wait_for("tools/list").header("x-key"), None);
}

#[test]
#[cfg_attr(windows, ignore = "it needs git")]
fn file_that_git_tracks_is_a_projects() {
    let home = Home::new();
    home.write(
        CONFIG,
        format!("[servers.wiki]\nurl = {URL:?}\nheader = 'Authorization:Bearer ${{TOKEN}}'"),
    );
    for file in [MCP_JSON, "app/untracked.json", "app/src/main.c"] {
        home.write(file, "{}");
    }
    for arguments in [&["init", "--quiet"][..], &["add", ".mcp.json"]] {
        let mut git = Command::new("git");
        git.args(arguments)
            .current_dir(home.join("app"))
            .env_remove("GIT_DIR")
            .env_remove("GIT_INDEX_FILE");
        assert!(git.status().unwrap().success());
    }
    let install = |file| {
        let launch = inside(&home, &["install", "claude-code", "wiki", "--file", file]);
        ends_with(
            0,
            launch
                .env("TOKEN", "hunter2")
                .env("PATH", std::env::var_os("PATH").unwrap()),
        );
    };
    install("../.mcp.json");
    let args = json!([URL, "--header", "Authorization:Bearer ${TOKEN}"]);
    let expected = json!({"type": "stdio", "command": "mcp-ferry", "args": args, "env": {"TOKEN": "${TOKEN}"}});
    assert_eq!(entry(&home, MCP_JSON, "wiki"), expected);
    assert_eq!(
        listing(&home, "app"),
        [".git", ".mcp.json", "src", "untracked.json"]
    );
    install("../untracked.json");
    assert_eq!(
        entry(&home, "app/untracked.json", "wiki")["command"],
        home.join(COPY)
    );
}

#[test]
fn migrate_moves_only_the_projects_entries_and_takes_them_back() {
    let (server, home) = (Fixture::http(), home_with_project());
    let native = json!({"type": "http", "url": server.url()});
    write_entries(
        &home,
        MCP_JSON,
        json!({"old": remote(&[URL]), "wiki": native}),
    );
    write_entries(
        &home,
        CURSOR,
        json!({"mine": remote(&[&server.url()]), "wiki": native}),
    );
    let before = [MCP_JSON, CURSOR].map(|file| read_json(&home, file));

    let migrate = inside(&home, &["migrate", "--project", "--native"]);
    ends_with(0, migrate.env("XDG_CACHE_HOME", home.join("cache")));
    assert_eq!(entry(&home, MCP_JSON, "old")["command"], "mcp-ferry");
    assert_eq!(
        entry(&home, MCP_JSON, "wiki")["args"],
        json!(["run", "wiki", "--project"])
    );
    assert!(!read(&home, MCP_JSON).contains("XDG_"));
    assert_eq!(read_json(&home, CURSOR), before[1]);
    assert_eq!(
        listing(&home, "app"),
        [".git", ".mcp.json", "mcp-ferry.toml", "src"]
    );

    assert_has(
        &ends_with(0, inside(&home, &["migrate", "--undo"])),
        "nothing to undo",
    );
    ends_with(0, inside(&home, &["migrate", "--undo", "--project"]));
    assert_eq!(
        [MCP_JSON, CURSOR].map(|file| read_json(&home, file)),
        before
    );
    assert!(!read(&home, PROJECT_CONFIG).contains("wiki"));
}

#[test]
fn guard_of_the_users_server_is_shared_even_where_the_defaults_have_it_too() {
    let home = home_with_project();
    let guards = "read-only = true\ndeny-tool = 'drop_*'\nallow-tool = 'get_*'\n";
    let config =
        format!("[defaults]\ntimeout = 5\n{guards}[servers.wiki]\nurl = {URL:?}\n{guards}");
    home.write(CONFIG, config);
    ends_with(
        0,
        inside(&home, &["install", "claude-code", "wiki", "--project"]),
    );
    let args = json!([
        URL,
        "--read-only",
        "--deny-tool",
        "drop_*",
        "--allow-tool",
        "get_*"
    ]);
    assert_eq!(entry(&home, MCP_JSON, "wiki")["args"], args);
}

#[test]
fn migrated_entry_gets_the_projects_guards() {
    let (server, home) = (Fixture::http(), home_with_project());
    home.write(PROJECT_CONFIG, "[defaults]\ndeny-tool = 'whoami'\n");
    write_entries(&home, MCP_JSON, json!({"wiki": remote(&[&server.url()])}));
    ends_with(0, inside(&home, &["migrate", "--project"]));
    let tools = ends_with(0, inside(&home, &["tools", "wiki", "--project", "--json"]));
    assert!(
        tools.contains("echo") && !tools.contains(r#""name":"whoami""#),
        "{tools}"
    );
}

#[test]
fn add_refuses_a_host_that_has_no_project_file() {
    let home = home_with_project();
    let add = inside(
        &home,
        &[
            "add",
            "wiki",
            URL,
            "--no-check",
            "--project",
            "--to=claude-desktop",
        ],
    );
    assert_has(
        &ends_with(2, add),
        "no file that claude-desktop reads in this project",
    );
    assert_eq!(listing(&home, "app"), [".git", "src"]);
}

#[test]
fn entry_is_copied_within_a_project_with_its_variables_unexpanded() {
    let home = home_with_project();
    let args = json!([URL, "--header", "X-Tenant:${TENANT}"]);
    write_entries(
        &home,
        MCP_JSON,
        json!({"wiki": {"command": "mcp-ferry", "args": args}}),
    );
    let install = inside(&home, &["install", "cursor", "wiki", "--project"]);
    ends_with(0, install.env("TENANT", "blue"));
    let expected =
        json!({"command": "mcp-ferry", "args": args, "env": {"TENANT": "${env:TENANT}"}});
    let copy = entry(&home, "app/.cursor/mcp.json", "wiki");
    for key in ["command", "args", "env"] {
        assert_eq!(copy[key], expected[key]);
    }
}

#[test]
fn advice_for_a_project_s_stale_entry_spares_the_user_s_own_server() {
    let home = home_with_project();
    let add = ["add", "wiki", URL, "--no-check", "--to=cursor"];
    ends_with(0, ferry(&home, &add));
    ends_with(0, inside(&home, &add).args(&["--project"]));
    home.write(PROJECT_CONFIG, "");
    let status = inside(&home, &["status", "--project", "--json"]).output();
    let said = String::from_utf8(status.stdout).unwrap();
    assert_has(&said, "`mcp-ferry uninstall cursor wiki --project`");
}
