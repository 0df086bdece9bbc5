//! `migrate --native`: the hosts' own remote entries move, and come back.

use std::path::Path;

use serde_json::{Value, json};

use super::add::json_of;
use super::{
    CLAUDE_CODE, CODEX, CONFIG, CURSOR, GEMINI, OPENCODE, URL, assert_has, ends_with, entry, ferry,
    launch, read, read_json, run, whoami, write_entries,
};
use crate::fixture::Fixture;
use crate::host::Home;

#[test]
fn plain_migrate_names_them_and_a_dry_run_tries_no_server() {
    let (server, home) = (Fixture::http(), Home::new());
    write_entries(&home, CURSOR, json!({"wiki": {"url": server.url()}}));
    let before = read(&home, CURSOR);
    let said = run(&home, &["migrate"]);
    assert_has(
        &said,
        "stay: wiki in cursor. To move them, run `mcp-ferry migrate --native`",
    );
    assert_has(
        &run(&home, &["migrate", "--native", "--dry-run"]),
        "@@ servers.wiki @@",
    );
    assert_eq!((read(&home, CURSOR), server.connections()), (before, 0));
    assert!(!Path::new(&home.join(CONFIG)).exists());
}

#[test]
fn one_servers_entries_become_one_named_server_and_come_back() {
    let (server, home) = (Fixture::http(), Home::new());
    let url = server.url();
    let bearer = |token: &str| json!({"Authorization": format!("Bearer {token}")});
    let claude = json!({"type": "http", "url": url, "headers": bearer("${TOKEN}")});
    write_entries(&home, CLAUDE_CODE, json!({"wiki": claude}));
    write_entries(
        &home,
        CURSOR,
        json!({"my wiki": {"url": url, "headers": bearer("${env:TOKEN}")}}),
    );
    let gemini = json!({"httpUrl": url, "headers": bearer("$TOKEN"), "excludeTools": ["big"]});
    write_entries(&home, GEMINI, json!({"wiki": gemini}));
    let opencode = json!({"type": "remote", "url": url, "headers": bearer("{env:TOKEN}")});
    home.write(OPENCODE, json!({"mcp": {"wiki": opencode}}).to_string());
    let codex = format!(
        "[mcp_servers.wiki]\nenabled_tools = ['echo'] # why\nurl = {url:?}\nbearer_token_env_var = \"TOKEN\"\n"
    );
    home.write(CODEX, &codex);
    let files = || [CLAUDE_CODE, CURSOR, GEMINI, OPENCODE].map(|file| read_json(&home, file));
    let before = files();

    assert_has(
        &ends_with(1, ferry(&home, &["migrate", "--native"])),
        "variable TOKEN",
    );
    assert_eq!(files(), before);
    ends_with(
        0,
        ferry(&home, &["migrate", "--native"]).env("TOKEN", "ecila"),
    );
    assert_eq!(read(&home, CONFIG).matches("[servers.").count(), 1);
    let moved = entry(&home, CURSOR, "my wiki");
    assert_eq!(moved["args"], json!(["run", "wiki"]));
    assert_eq!(moved["env"], json!({"TOKEN": "${env:TOKEN}"}));
    let mut host = launch(&home, &moved).env("TOKEN", "bob").ready();
    assert_eq!(host.call("whoami", json!({})).text(), "bob");
    assert_eq!(entry(&home, GEMINI, "wiki")["excludeTools"], json!(["big"]));
    assert_has(&read(&home, CODEX), r#"env_vars = ["TOKEN"]"#);
    assert!(!(json!(files()).to_string() + &read(&home, CONFIG)).contains("ecila"));

    run(&home, &["migrate", "cursor", "--undo"]);
    assert_has(&read(&home, CONFIG), "[servers.wiki]");
    let outcome = json_of(&home, 0, &["migrate", "--undo"]);
    assert_eq!(outcome["moved"].as_array().unwrap().len(), 4);
    assert_eq!((files(), read(&home, CODEX)), (before, codex));
    assert!(!read(&home, CONFIG).contains("wiki"));
}

#[test]
fn other_credentials_are_another_server_and_leave_the_hosts_files() {
    let (server, home) = (Fixture::http(), Home::new());
    let with = |token: &str| json!({"url": server.url(), "headers": {"Authorization": format!("Bearer {token}")}});
    write_entries(&home, CURSOR, json!({"wiki": with("ecila")}));
    write_entries(&home, GEMINI, json!({"wiki": with("lorac")}));
    let said = run(&home, &["migrate", "--native"]);
    assert_eq!(whoami(&home, &entry(&home, CURSOR, "wiki")), "alice");
    assert_eq!(whoami(&home, &entry(&home, GEMINI, "wiki")), "carol");
    for text in [said, read(&home, CURSOR), read(&home, CONFIG)] {
        assert!(!text.contains("ecila"), "{text}");
    }
}

#[test]
fn a_hosts_second_entry_of_a_server_gets_a_login_of_its_own() {
    let (server, home) = (Fixture::http(), Home::new());
    let native = json!({"url": server.url()});
    write_entries(&home, CURSOR, json!({"work": native, "home": native}));
    run(&home, &["migrate", "--native"]);
    assert_has(&read(&home, CONFIG), r#"profile = "home""#);
}

#[test]
fn oauth_client_keeps_its_id_its_scopes_and_its_hosts_redirect() {
    let (server, home) = (Fixture::http(), Home::new());
    let oauth = json!({"clientId": "me", "callbackPort": 3118, "scopes": "read"});
    let native = json!({"type": "http", "url": server.url(), "oauth": oauth});
    write_entries(&home, CLAUDE_CODE, json!({"wiki": native}));
    run(&home, &["migrate", "--native"]);
    for part in [
        r#"{"client_id":"me"}"#,
        "3118",
        r#"callback-path = "/callback""#,
        "read",
    ] {
        assert_has(&read(&home, CONFIG), part);
    }
}

#[test]
fn each_hosts_spelling_of_a_client_is_read() {
    let server = Fixture::http();
    let redirect = json!({"clientId": "me", "redirectUri": "http://127.0.0.1:4001/back", "callbackPort": 4002});
    for (file, key, mut native, parts) in [
        (
            CURSOR,
            "mcpServers",
            json!({"auth": {"CLIENT_ID": "me"}}),
            ["8787", r#""/callback""#],
        ),
        (
            ".config/zed/settings.json",
            "context_servers",
            json!({"oauth": {"client_id": "me"}}),
            [r#"host = "127.0.0.1""#, r#""/callback""#],
        ),
        (
            ".config/devin/mcp_config.json",
            "mcpServers",
            json!({"oauthClientId": "me", "oauthResource": ""}),
            ["client_id", "disable-resource-parameter = true"],
        ),
        (
            OPENCODE,
            "mcp",
            json!({"oauth": redirect, "codemode": false}),
            [r#"callback-port = "4001""#, "/back"],
        ),
    ] {
        let home = Home::new();
        native["url"] = server.url().into();
        home.write(file, json!({key: {"wiki": native}}).to_string());
        run(&home, &["migrate", "--native"]);
        assert_has(&read(&home, CONFIG), r#"{"client_id":"me"}"#);
        for part in parts {
            assert_has(&read(&home, CONFIG), part);
        }
    }
}

#[test]
#[cfg(unix)] // The helper is a command for sh.
fn codex_keeps_its_own_settings_and_hands_over_its_helper_and_its_client() {
    let (server, home) = (Fixture::http(), Home::new());
    let own = "startup_readiness = 'catalog'\nomit_tools_from = ['deferred']\ntool_input_schema_max_bytes = 9000\n";
    let remote = r#"auth = "oauth"
http_headers_helper = 'echo "{\"X-Team\": \"$TEAM\"}"'
http_headers_helper_env_vars = ["TEAM"]
oauth = { client_id = "me", callback_url = "http://127.0.0.1/callback/wiki" }
"#;
    let codex = format!(
        "[mcp_servers.wiki]\n{own}url = {:?}\n{remote}",
        server.url()
    );
    home.write(CODEX, &codex);
    ends_with(
        0,
        ferry(&home, &["migrate", "--native"]).env("TEAM", "blue"),
    );
    for part in [own, r#"env_vars = ["TEAM"]"#] {
        assert_has(&read(&home, CODEX), part);
    }
    assert!(!read(&home, CODEX).contains("auth"));
    for part in ["header-command", "/callback/wiki"] {
        assert_has(&read(&home, CONFIG), part);
    }
}

#[test]
fn entry_stays_with_the_reason_and_holds_no_other_back() {
    let (server, home) = (Fixture::http(), Home::new());
    let url = server.url();
    let mut entries = json!({
        "down": {"url": format!("http://{}/mcp", Fixture::vacant_address())},
        "google": {"url": url, "authProviderType": "google_credentials"},
        "asked": {"url": url, "headers": {"X-Key": "${input:key}"}},
        "socket": {"type": "ws", "url": url},
        "off": {"url": url, "disabled": true},
        "good": {"url": url},
    });
    write_entries(&home, CURSOR, entries.clone());
    let outcome = json_of(&home, 1, &["migrate", "--native"]);
    assert_eq!(
        outcome["moved"],
        json!([{"host": "cursor", "entry": "good", "server": "good"}])
    );
    for why in [
        "down in cursor",
        "authProviderType",
        "its headers",
        "its type",
        "disabled",
    ] {
        assert_has(&outcome["stayed"].to_string(), why);
    }
    entries["good"] = entry(&home, CURSOR, "good");
    assert_eq!(read_json(&home, CURSOR)["mcpServers"], entries);
    assert_eq!(read(&home, CONFIG).matches("[servers.").count(), 1);
}

#[test]
fn credential_of_the_defaults_is_not_sent_to_a_moved_server() {
    let (server, home) = (Fixture::http(), Home::new());
    home.write(
        CONFIG,
        "[defaults]\nheader = 'Authorization: Bearer hunter2'\n",
    );
    write_entries(&home, CURSOR, json!({"wiki": {"url": server.url()}}));
    assert_has(
        &ends_with(1, ferry(&home, &["migrate", "--native"])),
        "[defaults]",
    );
    assert_eq!(server.connections(), 0);
}

#[test]
fn undo_loses_no_guard_and_no_server_that_was_there_before() {
    let (server, home) = (Fixture::http(), Home::new());
    let config = format!(
        "[servers.docs]\nurl = {:?}\n[servers.other]\nurl = {URL:?}\n",
        server.url()
    );
    home.write(CONFIG, &config);
    write_entries(&home, CURSOR, json!({"wiki": {"url": server.url()}}));
    run(&home, &["migrate", "--native"]);
    assert_eq!(entry(&home, CURSOR, "wiki")["args"], json!(["run", "docs"]));

    home.write(CONFIG, format!("[defaults]\nread-only = true\n{config}"));
    assert_has(
        &ends_with(1, ferry(&home, &["migrate", "--undo"])),
        "--read-only",
    );
    home.write(CONFIG, &config);
    run(&home, &["migrate", "--undo"]);
    assert_eq!(entry(&home, CURSOR, "wiki")["command"], Value::Null);
    assert_eq!(read(&home, CONFIG), config);
}

#[test]
fn undo_does_not_advise_to_remove_a_header_that_has_been_renewed() {
    let (server, home) = (Fixture::http(), Home::new());
    let native = json!({"url": server.url(), "headers": {"X-Team": "old"}});
    write_entries(&home, CURSOR, json!({"work": native}));
    run(&home, &["migrate", "--native"]);
    run(&home, &["set", "work", "--header=X-Team: new"]);
    let said = ends_with(1, ferry(&home, &["migrate", "--undo"]));
    assert_has(&said, "another --header by now");
}
