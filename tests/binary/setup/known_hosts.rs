//! Every command works with every host's own file and shape of entry.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::{
    CODEX, COPY, CURSOR, GEMINI, OPENCODE, URL, assert_has, ends_with, entry, ferry, read,
    read_json, run,
};
use crate::fixture::{Fixture, cert};
use crate::host::Home;

const ZED: &str = ".config/zed/settings.json";
const CLINE: &str = ".cline/data/settings/cline_mcp_settings.json";
const WINDSURF: &str = ".codeium/windsurf/mcp_config.json";
const DEVIN: &str = ".config/devin/mcp_config.json";

/// A host, its file, the key of its servers, and the other members that its new entries have.
fn hosts() -> [(&'static str, &'static str, &'static str, Value); 8] {
    let copilot = json!({"type": "local", "tools": ["*"], "timeout": 3_660_000});
    let opencode = json!({"type": "local", "timeout": 3_660_000});
    [
        (
            "gemini",
            GEMINI,
            "mcpServers",
            json!({"timeout": 3_660_000}),
        ),
        ("opencode", OPENCODE, "mcp", opencode),
        ("zed", ZED, "context_servers", json!({"timeout": 600})),
        ("windsurf", WINDSURF, "mcpServers", json!({})),
        ("cline", CLINE, "mcpServers", json!({"timeout": 3600})),
        ("kiro", ".kiro/settings/mcp.json", "mcpServers", json!({})),
        (
            "lm-studio",
            ".lmstudio/mcp.json",
            "mcpServers",
            json!({"timeout": 3_660_000}),
        ),
        (
            "copilot-cli",
            ".copilot/mcp-config.json",
            "mcpServers",
            copilot,
        ),
    ]
}

/// Adds to `members` what makes `host` run `words`, with the test CA in the environment.
fn running(host: &str, mut members: Value, words: &[&str]) -> Value {
    let variables = json!({"NODE_EXTRA_CA_CERTS": cert("ca.pem")});
    if host == "opencode" {
        members["command"] = json!(words);
        members["environment"] = variables;
    } else {
        members["command"] = words[0].into();
        members["args"] = json!(words[1..]);
        members["env"] = variables;
    }
    members
}

#[test]
fn each_host_is_installed_checked_and_uninstalled() {
    let (server, home) = (Fixture::https(), Home::new());
    let url = server.url();
    for (host, file, key, members) in hosts() {
        let install = ferry(&home, &["install", host, "work", &url]);
        ends_with(0, install.env("NODE_EXTRA_CA_CERTS", cert("ca.pem")));
        let expected = running(host, members, &[&home.join(COPY), &url]);
        assert_eq!(read_json(&home, file), json!({key: {"work": expected}}));
        assert_has(&run(&home, &["check", "--host", host]), "✓ work");
        run(&home, &["uninstall", host, "work"]);
        assert_eq!(read_json(&home, file), json!({key: {}}));
    }
}

#[test]
fn each_host_is_migrated_and_taken_back_and_its_file_is_named() {
    let home = Home::new();
    let contents =
        |host, key: &str, words: &[&str]| json!({key: {"work": running(host, json!({}), words)}});
    for (host, file, key, _) in hosts() {
        let original = contents(host, key, &["npx", "-y", "mcp-remote", URL]);
        home.write(file, format!("{original:#}"));
    }
    let originals = hosts().map(|(_, file, ..)| read(&home, file));

    let said = run(&home, &["migrate"]);
    for (host, file, key, members) in hosts() {
        assert_has(&said, &format!("Read {} ({host})", home.join(file)));
        let mut expected = contents(host, key, &[&home.join(COPY), URL]);
        // Gemini waits ten minutes of its own accord.
        if host != "gemini"
            && let Some(limit) = members.get("timeout")
        {
            expected[key]["work"]["timeout"] = limit.clone();
        }
        assert_eq!(read_json(&home, file), expected);
    }
    assert_has(
        &said,
        "Found no file of claude-desktop, claude-code, cursor,",
    );

    run(&home, &["migrate", "--undo"]);
    assert_eq!(hosts().map(|(_, file, ..)| read(&home, file)), originals);
}

#[test]
fn nested_forms_of_an_entry_are_migrated_in_place_and_masked() {
    let (server, home) = (Fixture::https(), Home::new());
    let url = server.url();
    let env = json!({"NODE_EXTRA_CA_CERTS": cert("ca.pem"), "KEY": "hunter2"});
    let files = |program: &str, args: &[&str]| {
        let transport = json!({"type": "stdio", "command": program, "args": args, "env": env});
        let zed = json!({"command": {"path": program, "args": args, "env": env}});
        let opencode = json!({"command": ([&[program], args].concat()), "environment": env});
        [
            (
                "cline",
                CLINE,
                json!({"mcpServers": {"work": {"transport": transport}}}),
            ),
            ("zed", ZED, json!({"context_servers": {"work": zed}})),
            (
                "opencode",
                OPENCODE,
                json!({"mcp": {"servers": {"work": opencode}}}),
            ),
        ]
    };
    for (_, file, contents) in files("npx", &["mcp-remote", &url]) {
        home.write(file, contents.to_string());
    }
    let said = run(&home, &["migrate"]);
    assert!(said.contains(&url) && !said.contains("hunter2"), "{said}");
    for (host, file, mut expected) in files(&home.join(COPY), &[&url]) {
        if host == "opencode" {
            expected["mcp"]["servers"]["work"]["timeout"] =
                json!({"execution": 3_660_000, "catalog": 3_660_000});
        }
        assert_eq!(read_json(&home, file), expected);
        assert_has(&run(&home, &["check", "--host", host]), "✓ work");
    }
    run(&home, &["install", "opencode", "new", URL]);
    assert!(read_json(&home, OPENCODE)["mcp"]["servers"]["new"].is_object());
}

#[test]
fn hosts_own_variable_or_pointer_moves_its_file() {
    let home = Home::new();
    for (host, variable, file) in [
        ("gemini", "GEMINI_CLI_HOME", ".gemini/settings.json"),
        ("opencode", "XDG_CONFIG_HOME", "opencode/opencode.json"),
        (
            "cline",
            "CLINE_DIR",
            "data/settings/cline_mcp_settings.json",
        ),
        ("copilot-cli", "COPILOT_HOME", "mcp-config.json"),
    ] {
        let install = ferry(&home, &["install", host, "work", URL]);
        ends_with(0, install.env(variable, home.join(host)));
        assert_has(&read(&home, &format!("{host}/{file}")), URL);
    }
    home.write(".lmstudio-home-pointer", home.join("models") + "\n");
    run(&home, &["install", "lm-studio", "work", URL]);
    assert_has(&read(&home, "models/mcp.json"), URL);
}

#[test]
fn of_a_hosts_several_files_the_preferred_takes_new_entries_and_all_are_read() {
    let home = Home::new();
    let jsonc = ".config/opencode/opencode.jsonc";
    for (host, usual, preferred) in [("windsurf", WINDSURF, DEVIN), ("opencode", OPENCODE, jsonc)] {
        run(&home, &["install", host, "old", URL]);
        home.write(preferred, "{}");
        run(&home, &["install", host, "new", URL]);
        run(&home, &["install", host, "old", "--read-only"]);
        assert_has(&read(&home, usual), "--read-only");
        assert!(
            read(&home, preferred).contains("new") && !read(&home, preferred).contains(r#""old""#)
        );
        run(&home, &["uninstall", host, "--all"]);
        assert!(!(read(&home, usual) + &read(&home, preferred)).contains(URL));
    }
}

#[test]
fn several_hosts_are_named_with_commas_or_spaces() {
    for hosts in [&["cursor,gemini,codex"][..], &["cursor", "gemini", "codex"]] {
        let home = Home::new();
        let files = || [CURSOR, GEMINI, CODEX].map(|file| read(&home, file).contains(URL));
        ends_with(
            0,
            ferry(&home, &["install"]).args(hosts).args(&["work", URL]),
        );
        assert_eq!(files(), [true; 3]);
        ends_with(0, ferry(&home, &["uninstall"]).args(hosts).args(&["work"]));
        assert_eq!(files(), [false; 3]);
    }
}

#[test]
fn entry_may_have_the_name_of_a_host() {
    let home = Home::new();
    run(&home, &["install", "cursor", "gemini", URL]);
    assert_eq!(entry(&home, CURSOR, "gemini")["args"], json!([URL]));
    assert!(!Path::new(&home.join(GEMINI)).exists());
    run(&home, &["uninstall", "cursor", "gemini"]);
    assert!(entry(&home, CURSOR, "gemini").is_null());
}

#[test]
fn no_host_is_written_if_one_cannot_be() {
    let home = Home::new();
    home.write(GEMINI, "{broken");
    ends_with(1, ferry(&home, &["install", "cursor,gemini", "work", URL]));
    assert!(fs::metadata(home.join(CURSOR)).is_err());
}

#[test]
fn hosts_limit_on_a_call_is_raised_to_fit_ours_and_never_lowered() {
    let home = Home::new();
    for (flags, limit) in [
        (&["--max-time", "2h"][..], json!(7_260_000)),
        (&["--timeout", "3h"], json!(10_860_000)),
        (&["--max-time", "30"], Value::Null),
    ] {
        home.write(GEMINI, "{}");
        ends_with(
            0,
            ferry(&home, &["install", "gemini", "work", URL]).args(flags),
        );
        assert_eq!(entry(&home, GEMINI, "work")["timeout"], limit);
    }
}

#[test]
fn limit_that_the_user_has_set_stays() {
    let home = Home::new();
    let own = json!({"command": "mcp-ferry", "args": [URL], "timeout": 5000});
    home.write(GEMINI, json!({"mcpServers": {"work": own}}).to_string());
    let said = run(&home, &["install", "gemini", "work", URL]);
    assert_eq!(entry(&home, GEMINI, "work")["timeout"], 5000);
    assert_has(&said, "gemini ends a call of work after 5s");

    home.write(ZED, r#"{"context_server_timeout": 90}"#);
    run(&home, &["install", "zed", "work", URL]);
    assert!(read_json(&home, ZED)["context_servers"]["work"]["timeout"].is_null());
}

#[test]
fn check_fills_in_each_hosts_own_form_of_a_variable() {
    let (server, home) = (Fixture::https(), Home::new());
    for (host, reference) in [
        ("gemini", "$SERVER"),
        ("opencode", "{env:SERVER}"),
        ("cline", "${env:SERVER}"),
        ("kiro", "${SERVER}"),
    ] {
        let (_, file, key, _) = hosts().into_iter().find(|row| row.0 == host).unwrap();
        let work = running(host, json!({}), &[crate::host::Launch::BINARY, reference]);
        home.write(file, json!({key: {"work": work}}).to_string());
        let check = ferry(&home, &["check", "--host", host]).env("SERVER", server.url());
        assert_has(&ends_with(0, check), "✓ work");
    }
}

#[test]
fn check_fills_in_a_folder_or_a_file_only_where_the_host_does() {
    let (server, home) = (Fixture::https(), Home::new());
    home.write("token", "terces");
    home.write("app/path", home.join("token") + "\n");
    let url = server.url();
    for (host, file, key, path, code) in [
        ("cursor", CURSOR, "mcpServers", "${userHome}/token", 0),
        ("cline", CLINE, "mcpServers", "${userHome}/token", 1),
        ("windsurf", WINDSURF, "mcpServers", "${userHome}/token", 1),
        ("windsurf", WINDSURF, "mcpServers", "${file:~/app/path}", 0),
        ("opencode", OPENCODE, "mcp", "{file:~/app/path}", 0),
        ("opencode", OPENCODE, "mcp", "{file:~/app/gone}", 1),
        ("cursor", CURSOR, "mcpServers", "${file:~/app/path}", 1),
        (
            "cursor",
            CURSOR,
            "mcpServers",
            "~/${workspaceFolderBasename}/path",
            0,
        ),
    ] {
        let words = [crate::host::Launch::BINARY, &url, "--cap-file", path];
        let work = running(host, json!({}), &words);
        home.write(file, json!({key: {"work": work}}).to_string());
        let mut check = ferry(&home, &["check", "--host", host]);
        check.command.current_dir(home.join("app"));
        ends_with(code, check);
    }
}

#[test]
fn reference_to_a_file_stays_in_the_entry_for_the_host_to_fill_in() {
    let home = Home::new();
    let header = "Authorization:Bearer {file:~/token}";
    run(&home, &["install", "opencode", "work", URL, "-H", header]);
    assert_has(&read(&home, OPENCODE), header);
}

#[test]
fn entries_are_found_in_every_file_that_the_host_reads() {
    let home = Home::new();
    for (host, key, file) in [
        ("opencode", "mcp", ".opencode/opencode.json"),
        ("opencode", "mcp", "named.json"),
        ("opencode", "mcp", "folder/opencode.jsonc"),
        (
            "zed",
            "context_servers",
            ".var/app/dev.zed.Zed/config/zed/settings.json",
        ),
    ] {
        let work = running(host, json!({}), &["npx", "mcp-remote", URL]);
        home.write(file, json!({key: {"work": work}}).to_string());
        let migrate = ferry(&home, &["migrate", host])
            .env("OPENCODE_CONFIG", home.join("named.json"))
            .env("OPENCODE_CONFIG_DIR", home.join("folder"));
        ends_with(0, migrate);
        assert!(!read(&home, file).contains("mcp-remote"), "{file}");
    }
}

#[test]
fn opencodes_limit_on_a_call_has_the_form_of_its_entry() {
    let home = Home::new();
    let limit = |ms: u64| json!({"execution": ms, "catalog": ms});
    home.write(OPENCODE, r#"{"mcp": {"servers": {}}}"#);
    for (flag, ms) in [("--debug", 3_660_000), ("--max-time=2h", 7_260_000)] {
        run(&home, &["install", "opencode", "work", URL, flag]);
        assert_eq!(
            read_json(&home, OPENCODE)["mcp"]["servers"]["work"]["timeout"],
            limit(ms)
        );
    }

    // With a number beside it, opencode would not heed `disabled`.
    let off = running("opencode", json!({"disabled": true}), &["mcp-ferry", URL]);
    home.write(OPENCODE, json!({"mcp": {"work": off}}).to_string());
    run(&home, &["install", "opencode", "work", URL]);
    assert_eq!(
        read_json(&home, OPENCODE)["mcp"]["work"]["timeout"],
        limit(3_660_000)
    );

    home.write(
        OPENCODE,
        json!({"mcp": {"timeout": limit(5000)}}).to_string(),
    );
    assert_has(
        &run(&home, &["install", "opencode", "work", URL]),
        "after 5s",
    );
}

#[test]
fn codex_takes_a_name_with_punctuation() {
    let home = Home::new();
    run(&home, &["install", "codex", "@acme/wiki.v2", URL]);
    assert_has(&read(&home, CODEX), r#"[mcp_servers."@acme/wiki.v2"]"#);
}

#[test]
fn codex_passes_on_a_variable_that_is_listed_as_a_table() {
    let (server, home) = (Fixture::http(), Home::new());
    let (program, args) = (
        json!(crate::host::Launch::BINARY),
        json!([server.url(), "-H", "X-Key:${KEY}"]),
    );
    let listed = r#"env_vars = [{ name = "KEY", source = "local" }]"#;
    home.write(
        CODEX,
        format!("[mcp_servers.work]\ncommand = {program}\nargs = {args}\n{listed}\n"),
    );
    ends_with(
        0,
        ferry(&home, &["check", "--host", "codex"]).env("KEY", "value"),
    );
}

#[test]
fn kiro_s_limit_cannot_be_raised_so_detaching_is_suggested() {
    assert_has(
        &run(&Home::new(), &["install", "kiro", "work", URL]),
        "--detach-after 50s",
    );
}

#[test]
fn migrate_and_check_suggest_detaching_until_the_entry_has_it() {
    let (server, home) = (Fixture::https(), Home::new());
    let entries = json!({"work": super::remote(&[&server.url(), "--ca-file", &cert("ca.pem")])});
    super::write_entries(&home, ".kiro/settings/mcp.json", entries);
    let advice = "mcp-ferry install kiro work --detach-after 50s";
    let check = || run(&home, &["check", "--host", "kiro", "--json"]);
    assert_has(&run(&home, &["migrate"]), advice);
    assert_has(&check(), advice);
    run(&home, &["install", "kiro", "work", "--detach-after", "50s"]);
    assert!(!check().contains(advice));
}

#[test]
fn migrate_raises_lm_studio_s_limit_unless_it_is_set_and_undo_takes_that_back() {
    let (home, file) = (Home::new(), ".lmstudio/mcp.json");
    let mut entries = json!({"work": super::remote(&[URL]), "own": super::remote(&[URL])});
    entries["own"]["timeout"] = 5000.into();
    super::write_entries(&home, file, entries.clone());
    run(&home, &["migrate"]);
    assert_eq!(entry(&home, file, "work")["timeout"], 3_660_000);
    assert_eq!(entry(&home, file, "own")["timeout"], 5000);
    run(&home, &["migrate", "--undo"]);
    assert_eq!(read_json(&home, file)["mcpServers"], entries);
}

#[test]
fn value_that_the_host_would_take_for_a_variable_is_kept_from_it() {
    let home = Home::new();
    for (host, file, is_kept) in [("gemini", GEMINI, true), ("cursor", CURSOR, false)] {
        let install = ferry(&home, &["install", host, "work", URL, "-H", "X-Key:${KEY}"]);
        ends_with(0, install.env("KEY", "a$b"));
        assert_eq!(entry(&home, file, "work")["env"]["KEY"].is_null(), is_kept);
    }
}
