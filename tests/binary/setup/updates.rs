//! `install` on an entry that exists already, `install --upgrade`, and what `check` says of an old
//! binary.

use serde_json::json;

use super::{
    CLAUDE_CODE, CODEX, CONFIG, COPY, CURSOR, OPENCODE, URL, assert_has, ends_with, entry, ferry,
    read, remote, run, suggested, whoami, write_entries,
};
use crate::fixture::{Fixture, cert};
use crate::host::files;
use crate::host::{Home, Launch};

const OTHER_URL: &str = "https://other.invalid/mcp";

fn home_with_named_server() -> Home {
    let home = Home::new();
    home.write(CONFIG, format!("[servers.work]\nurl = {OTHER_URL:?}"));
    home
}

#[test]
fn name_or_all_keeps_the_flags_and_the_url_of_an_entry() {
    let home = home_with_named_server();
    for args in [
        json!(["work", "--read-only", "--deny-tool", "drop_*"]),
        json!([URL, "--read-only"]),
        json!(["work", "--a-flag-of-a-later-version"]),
    ] {
        for what in ["work", "--all"] {
            let old = json!({"command": "/gone/mcp-ferry", "args": args});
            write_entries(&home, CURSOR, json!({"work": old}));
            run(&home, &["install", "cursor", what]);
            let expected = json!({"command": home.join(COPY), "args": args});
            assert_eq!(entry(&home, CURSOR, "work"), expected);
        }
    }
}

#[test]
fn entry_that_ignores_the_config_files_server_says_how_to_use_that() {
    let home = home_with_named_server();
    run(&home, &["install", "cursor", "work", URL]);
    let said = run(&home, &["install", "cursor", "work"]);
    assert_has(&said, "keeps its own server");
    ends_with(0, suggested(&home, &said, "mcp-ferry install"));
    assert_eq!(entry(&home, CURSOR, "work")["args"], json!(["run", "work"]));
}

#[test]
fn flags_after_a_name_are_added_once_and_a_new_value_replaces_the_old() {
    let home = Home::new();
    let first = ["--deny-tool", "a", "--timeout", "5"];
    ends_with(
        0,
        ferry(&home, &["install", "cursor", "work", URL]).args(&first),
    );
    let more = ["--timeout=9", "--deny-tool", "b", "--read-only"];
    let add = || ends_with(0, ferry(&home, &["install", "cursor", "work"]).args(&more));
    add();
    assert_eq!(
        entry(&home, CURSOR, "work")["args"],
        json!([
            URL,
            "--deny-tool",
            "a",
            "--timeout",
            "9",
            "--deny-tool",
            "b",
            "--read-only"
        ])
    );
    assert_has(&add(), "up to date");
}

#[test]
fn name_keeps_the_variables_of_an_entry_and_records_those_that_it_lacks() {
    let home = Home::new();
    let server = "[servers.work]\nurl = '${SERVER}'\n";
    home.write(CONFIG, server);
    let install = || ferry(&home, &["install", "cursor", "work"]);
    ends_with(0, install().env("SERVER", URL));

    home.write(CONFIG, format!("{server}header = 'X-Team: ${{TEAM}}'"));
    let elsewhere = install()
        .env("SERVER", OTHER_URL)
        .env("TEAM", "red")
        .env("XDG_STATE_HOME", home.join("no logins here"));
    assert_has(&ends_with(0, elsewhere), "keeps its own value of SERVER");
    let expected = json!({"SERVER": URL, "TEAM": "red"});
    assert_eq!(entry(&home, CURSOR, "work")["env"], expected);
}

#[test]
fn token_is_renewed_by_installing_the_name_and_by_nothing_else() {
    let (server, home) = (Fixture::https(), Home::new());
    let (url, ca) = (server.url(), cert("ca.pem"));
    let header = "Authorization: Bearer ${TOKEN}";
    let config =
        format!("[servers.work]\nurl = '${{SERVER}}'\nca-file = {ca:?}\nheader = {header:?}");
    home.write(CONFIG, config);
    let account_after = |arguments: &[&str], url: &str, token: &str| {
        let command = ferry(&home, arguments).env("SERVER", url);
        ends_with(0, command.env("TOKEN", token));
        whoami(&home, &entry(&home, CURSOR, "work"))
    };
    let install = ["install", "cursor", "work"];
    assert_eq!(account_after(&install, &url, "tsrif"), "first");
    for other in [
        &["install", "cursor", "work", "--debug"][..],
        &["install", "cursor", "--all"],
        &["set", "work", "--timeout=90"],
    ] {
        assert_eq!(account_after(other, &url, "dnoces"), "first");
    }
    assert_eq!(account_after(&install, OTHER_URL, "dnoces"), "first");
    assert_eq!(account_after(&install, &url, "dnoces"), "second");
    let renewal = ferry(&home, &install).env("SERVER", &url);
    let said = ends_with(0, renewal.env("TOKEN", "driht"));
    assert_has(&said, "gets this shell's value of TOKEN");

    let said = run(&home, &["install", "cursor", "work", &url]);
    assert_has(&said, "loses --debug, --ca-file, --header");
}

#[test]
fn secret_header_that_the_named_server_has_too_is_not_reported_as_lost() {
    let (home, header) = (Home::new(), "--header=X-Key: hunter2-hunter2");
    run(&home, &["add", "work", URL, header, "--no-check"]);
    run(&home, &["install", "cursor", "work", URL, header]);
    let said = run(&home, &["install", "cursor", "work", "--force"]);
    assert!(!said.contains("loses"), "{said}");
}

#[test]
fn new_url_keeps_the_guards_unless_forced_and_names_the_flags_that_go() {
    let home = Home::new();
    let args = || entry(&home, CURSOR, "work")["args"].clone();
    let install = |url, flags: &[&str]| {
        ends_with(
            0,
            ferry(&home, &["install", "cursor", "work", url]).args(flags),
        )
    };
    install(
        URL,
        &["--read-only", "--lock-tools", "--allow-tool=a", "--debug"],
    );
    assert_has(
        &install(OTHER_URL, &["--allow-tool=b"]),
        "work in cursor loses --debug",
    );
    assert_eq!(
        args(),
        json!([
            OTHER_URL,
            "--read-only",
            "--lock-tools",
            "--allow-tool",
            "b"
        ])
    );
    assert_has(
        &install(URL, &["--force"]),
        "work in cursor loses --read-only",
    );
    assert_eq!(args(), json!([URL]));

    home.write(
        CONFIG,
        format!("[servers.work]\nurl = {URL:?}\ndeny-tool = 'drop'"),
    );
    run(&home, &["install", "cursor", "work", "--force"]);
    install(OTHER_URL, &[]);
    assert_eq!(args(), json!([OTHER_URL, "--deny-tool", "drop"]));
}

#[test]
fn force_carries_a_native_entrys_settings_over_but_no_credential_to_another_server() {
    let home = Home::new();
    let native = format!(
        "[mcp_servers.work]\nurl = {URL:?}\nbearer_token_env_var = 'TOKEN'\n\
         enabled_tools = ['read']\nsomething_new = 1\n"
    );
    for (url, has_token) in [(URL, true), (OTHER_URL, false)] {
        home.write(CODEX, &native);
        let install = ferry(&home, &["install", "codex", "work", url, "--force"]);
        let said = ends_with(0, install.env("TOKEN", "hunter2"));
        assert_has(&said, "loses something_new");
        assert_has(&said, &format!("-url = {URL:?}"));
        let written = read(&home, CODEX);
        assert_has(&written, "enabled_tools = ['read']");
        for part in ["Authorization:Bearer ${TOKEN}", r#"env_vars = ["TOKEN"]"#] {
            assert_eq!(written.contains(part), has_token, "{written}");
        }
        assert!(!written.contains("hunter2") && !written.contains("bearer_token"));
    }
}

#[test]
fn claude_codes_local_entry_of_the_same_name_is_named_and_left_alone() {
    let home = Home::new();
    let local =
        json!({"/app": {"mcpServers": {"db": {"command": "mcp-ferry", "args": [OTHER_URL]}}}});
    home.write(CLAUDE_CODE, json!({"projects": local}).to_string());
    let said = run(&home, &["install", "claude-code", "db", URL]);
    assert_has(&said, "the local entry db for /app wins");
    run(&home, &["uninstall", "claude-code", "db"]);
    let expected = json!({"projects": local, "mcpServers": {}});
    assert_eq!(super::read_json(&home, CLAUDE_CODE), expected);
}

#[test]
fn name_that_only_some_hosts_have_is_an_error_that_names_the_others() {
    let home = Home::new();
    run(&home, &["install", "cursor", "wiki", URL]);
    let install = ferry(&home, &["install", "cursor,codex", "wiki", "--read-only"]);
    assert_has(&ends_with(2, install), "no entry wiki to change in codex");
}

#[test]
fn secrets_reach_the_server_from_private_files_are_renewed_and_go_with_the_entry() {
    let (server, home) = (Fixture::http(), Home::new());
    let secrets = home.join(".local/state/mcp-ferry/secrets");
    let url = format!("{}?api_key=hunter2", server.url());
    for header in [
        "Authorization:Bearer ${TOKEN}",
        "Authorization:Bearer TYPED",
    ] {
        for (token, user) in [("ecila", "alice"), ("lorac", "carol")] {
            let header = header.replace("TYPED", token);
            let install = ferry(
                &home,
                &["install", "claude-code", "work", &url, "-H", &header],
            );
            ends_with(
                0,
                install.args(&["--file", ".mcp.json"]).env("TOKEN", token),
            );
            let written = read(&home, ".mcp.json");
            assert!(
                !written.contains(token) && !written.contains("hunter2"),
                "{written}"
            );
            assert_eq!(
                super::whoami(&home, &entry(&home, ".mcp.json", "work")),
                user
            );
        }
    }
    for folder in std::fs::read_dir(&secrets).unwrap() {
        files::assert_mode(folder.unwrap().path().join("TOKEN"), 0o600);
    }
    run(
        &home,
        &["uninstall", "claude-code", "work", "--file", ".mcp.json"],
    );
    assert_eq!(std::fs::read_dir(&secrets).unwrap().count(), 0);
}

#[test]
#[cfg_attr(windows, ignore = "TOML puts a path with backslashes in other quotes")]
fn upgrade_points_every_entry_at_this_binary_and_changes_nothing_else() {
    let home = home_with_named_server();
    let old = "/gone/mcp-ferry";
    let work = json!({"command": old, "args": [URL, "--read-only"], "env": {"A": "b"}});
    write_entries(
        &home,
        CURSOR,
        json!({"work": work, "other": remote(&[URL])}),
    );
    let project = json!({"projects": {"/app": {"mcpServers": {"work": work}}}});
    home.write(CLAUDE_CODE, project.to_string());
    let opencode = json!({"mcp": {"work": {"type": "local", "command": [old, URL]}}});
    home.write(OPENCODE, format!("{opencode:#}"));
    home.write(
        CODEX,
        format!("[mcp_servers.a]\ncommand = {old:?} # why\nargs = ['work']\n"),
    );
    let files = || [CURSOR, CLAUDE_CODE, OPENCODE, CODEX].map(|file| read(&home, file));
    let before = files();

    run(&home, &["install", "--upgrade", "--dry-run"]);
    assert_eq!(files(), before);
    let upgrade = ferry(&home, &["install", "--upgrade"]);
    ends_with(0, upgrade.env("HTTPS_PROXY", "http://proxy.invalid"));
    assert_eq!(
        files(),
        before.map(|text| text.replace(old, &home.join(COPY)))
    );
}

#[test]
fn upgrade_goes_on_past_a_broken_file_and_fails_only_if_that_has_an_entry_of_ours() {
    let home = Home::new();
    for (broken, code) in [("[oops", 0), ("[oops\ncommand = 'mcp-ferry'", 1)] {
        let old = json!({"command": "npx", "args": ["mcp-ferry", URL]});
        write_entries(&home, CURSOR, json!({"work": old}));
        home.write(CODEX, broken);
        ends_with(code, ferry(&home, &["install", "--upgrade"]));
        assert_eq!(entry(&home, CURSOR, "work")["command"], home.join(COPY));
    }
}

#[test]
fn upgrade_refuses_what_it_would_ignore() {
    let home = Home::new();
    for extra in [
        &["--read-only"][..],
        &["cursor", "work"],
        &["cursor", "--all"],
    ] {
        let upgrade = ferry(&home, &["install", "--upgrade"]).args(extra);
        assert_has(&ends_with(2, upgrade), "--upgrade");
    }
}

#[test]
#[cfg_attr(windows, ignore = "it needs a Unix shell and its tools")]
fn check_says_when_an_entry_runs_an_older_binary_and_the_advice_ends_that() {
    let (server, home) = (Fixture::https(), Home::new());
    let args = json!([server.url(), "--ca-file", cert("ca.pem")]);
    for (version, warning) in [
        ("0.0.9", Some("runs mcp-ferry 0.0.9, which is older")),
        (env!("CARGO_PKG_VERSION"), Some("runs another build")),
        ("10.0.0", None),
    ] {
        let script = format!(
            "#!/bin/sh\n[ \"$1\" = --version ] && exec echo mcp-ferry {version}\nexec '{}' \"$@\"\n",
            Launch::BINARY
        );
        // A script of this version is taken for a package's launcher, so that case needs a binary.
        let mut script = script.into_bytes();
        if version == env!("CARGO_PKG_VERSION") {
            script = std::fs::read(Launch::BINARY).unwrap();
            script.push(0);
        }
        // Executing a file that this process wrote can fail while other threads fork.
        let (source, program) = (home.write("script", script), home.join("mcp-ferry"));
        ends_with(0, Launch::program("/bin/cp").args(&[&source, &program]));
        files::set_mode(&program, 0o755).unwrap();
        let work = json!({"command": program, "args": args});
        write_entries(&home, CURSOR, json!({"work": work}));

        let check = || run(&home, &["check", "--host", "cursor", "--json"]);
        if let Some(warning) = warning {
            assert_has(&check(), warning);
            ends_with(0, suggested(&home, &check(), "mcp-ferry install --upgrade"));
        }
        assert_has(&check(), r#""warnings":[]"#);
    }
}
