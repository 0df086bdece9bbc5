//! Logins that mcp-remote kept apart stay apart.

use std::fs;

use md5::{Digest, Md5};
use serde_json::{Value, json};
use url::Url;

use super::{
    CLAUDE_CODE, CODEX, CURSOR, URL, assert_has, derived_port, ends_with, entry, ferry, launch,
    read, remote, run, suggested, whoami, write_entries, write_login, write_login_in,
};
use crate::fixture::{Fixture, cert};
use crate::host::{Home, Launch};
use crate::oauth::setting::{Setting, connected, connecting, ended, running};

/// An entry whose logins mcp-remote keeps in `folder` of the home folder.
fn in_folder(home: &Home, folder: &str, url: &str) -> Value {
    let mut entry = remote(&[url]);
    entry["env"]["MCP_REMOTE_CONFIG_DIR"] = home.join(folder).into();
    entry
}

fn accounts<const N: usize>(home: &Home, names: [&str; N]) -> [String; N] {
    names.map(|name| whoami(home, &entry(home, CURSOR, name)))
}

#[test]
fn entries_that_differ_only_in_their_config_dir_keep_their_own_accounts() {
    let (server, home) = (Fixture::https(), Home::new());
    let url = server.url();
    write_login(&home, "v1", &url, "lausu");
    write_login_in(&home, "a/auth", "v1", &url, "krow");
    write_login_in(&home, "b/auth", "v1", &url, "etavirp");
    let entries = json!({
        "work": in_folder(&home, "a/auth", &url),
        "private": in_folder(&home, "b/auth", &url),
        "usual": remote(&[&url]),
        "usual too": in_folder(&home, ".mcp-auth", &url),
        "work too": in_folder(&home, "a/auth/", &url),
        "no login yet": in_folder(&home, "c/auth", &url),
    });
    write_entries(&home, CURSOR, entries);
    assert_has(&run(&home, &["migrate"]), "work in cursor gets --profile");
    assert_eq!(
        accounts(
            &home,
            [
                "work",
                "private",
                "usual",
                "usual too",
                "work too",
                "no login yet"
            ]
        ),
        ["work", "private", "usual", "usual", "work", "nobody"]
    );
}

#[test]
fn entries_with_homes_of_their_own_keep_their_accounts_in_one_state_folder() {
    let (server, home) = (Fixture::https(), Home::new());
    let mut entries = json!({});
    for (name, token) in [("one", "eno"), ("two", "owt")] {
        write_login_in(
            &home,
            &format!("{name}/.mcp-auth"),
            "v1",
            &server.url(),
            token,
        );
        entries[name] = remote(&[&server.url()]);
        entries[name]["env"][crate::host::HOME] = home.join(name).into();
    }
    write_entries(&home, CURSOR, entries);
    let migrate = ferry(&home, &["migrate"]).env("XDG_STATE_HOME", home.join("state"));
    ends_with(0, migrate);
    assert_eq!(accounts(&home, ["one", "two"]), ["one", "two"]);
}

#[test]
fn two_spellings_of_one_server_keep_their_own_accounts() {
    let server = Fixture::https();
    let url = server.url();
    let with_header = |name: &str| {
        let hashed = format!(r#"{url}|{{"{name}":"a"}}"#);
        (hashed, remote(&[&url, "--header", &format!("{name}:a")]))
    };
    let at = |url: String| (url.clone(), remote(&[&url]));
    for [one, two] in [
        [at(format!("{url}#one")), at(format!("{url}#two"))],
        [at(url.clone()), at(url.replace("/mcp", "/./mcp"))],
        [with_header("X-Team"), with_header("x-team")],
    ] {
        let home = Home::new();
        write_login(&home, "v1", &one.0, "eno");
        write_login(&home, "v1", &two.0, "owt");
        write_entries(
            &home,
            CURSOR,
            json!({"one": one.1, "two": two.1, "also two": two.1}),
        );
        run(&home, &["migrate"]);
        assert_eq!(
            accounts(&home, ["one", "two", "also two"]),
            ["one", "two", "two"]
        );
    }
}

#[test]
fn accounts_stay_apart_when_their_hosts_are_migrated_one_after_the_other() {
    let (server, home) = (Fixture::https(), Home::new());
    let (url, respelt) = (server.url(), server.url() + "#two");
    write_login(&home, "v1", &url, "eno");
    write_login(&home, "v1", &respelt, "owt");
    write_entries(&home, CURSOR, json!({"one": remote(&[&url])}));
    write_entries(&home, CLAUDE_CODE, json!({"two": remote(&[&respelt])}));
    run(&home, &["migrate", "cursor"]);
    run(&home, &["migrate", "claude-code"]);
    assert_eq!(accounts(&home, ["one"]), ["one"]);
    assert_eq!(whoami(&home, &entry(&home, CLAUDE_CODE, "two")), "two");
}

#[test]
fn entry_with_a_credential_of_its_own_gets_no_profile() {
    let home = Home::new();
    let mut old = in_folder(&home, "auth", URL);
    old["args"] = json!(["mcp-remote", URL, "--header", "Authorization:Bearer x"]);
    write_entries(&home, CURSOR, json!({"work": old}));
    assert!(!run(&home, &["migrate"]).contains("--profile"));
}

#[test]
fn entry_that_was_switched_by_hand_has_a_login_of_its_own() {
    let setting = Setting::new();
    let (home, url) = (&setting.home, setting.server.url());
    let mut entries = [
        remote(&[&url]),
        remote(&[&format!("{url}#work")]),
        remote(&[&format!("{url}#private")]),
        in_folder(home, "a/auth", &url),
        in_folder(home, "b/auth", &url),
    ];
    for (tab, entry) in (1..).zip(&mut entries) {
        entry["command"] = Launch::BINARY.into();
        entry["args"] = json!([entry["args"][1], "--login=manual"]);
        // The advice has to work in a terminal, which lacks the entry's variables.
        let refusal = connecting(launch(home, entry)).reply(1).to_string();
        let login = suggested(home, &refusal, "mcp-ferry login")
            .env("NODE_EXTRA_CA_CERTS", cert("ca.pem"))
            .env("BROWSER", &setting.tabs.opener);
        let login = running(login);
        setting.approve(tab);
        assert_eq!(ended(login).code, 0);
        connected(&mut connecting(launch(home, entry)));
    }
    assert_eq!(setting.stored("json").len(), entries.len());

    let mut usual = entries[3].clone();
    usual["env"]["MCP_REMOTE_CONFIG_DIR"] = home.join(".mcp-auth").into();
    connected(&mut connecting(launch(home, &usual)));
}

#[test]
fn login_that_an_older_release_stored_for_such_an_entry_moves_to_it_and_to_no_other() {
    for by_fragment in [true, false] {
        let setting = Setting::new();
        let (home, url) = (&setting.home, setting.server.url());
        let start = |name: &str, flag: &str| {
            let mut entry = match by_fragment {
                true => remote(&[&format!("{url}#{name}")]),
                false => in_folder(home, name, &url),
            };
            entry["command"] = Launch::BINARY.into();
            entry["args"] = json!([entry["args"][1], flag]);
            connecting(launch(home, &entry).env("BROWSER", &setting.tabs.opener))
        };
        // An empty profile gives the usual login, as older releases did.
        let mut host = start("work", "--profile=");
        setting.approve(1);
        connected(&mut host);
        host.finish();
        let path = &setting.stored("json")[0];
        let mut record: Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
        record.as_object_mut().unwrap().remove("selected_by");
        if by_fragment {
            // The port shows whose login it is, and this one has moved if a connection had that port.
            let uri = &mut record["client"]["redirect_uris"][0];
            let mut moved = Url::parse(uri.as_str().unwrap()).unwrap();
            let port = derived_port(&format!("{url}#work"));
            moved.set_port(Some(port)).unwrap();
            *uri = moved.as_str().into();
        }
        fs::write(path, record.to_string()).unwrap();
        let hash = Md5::digest(&url);
        let client = json!({"client_id": record["client"]["id"]}).to_string();
        home.write(
            &format!("work/mcp-remote-v1/{hash:x}_client_info.json"),
            client,
        );

        start("other", "--login=manual")
            .reply(1)
            .assert_says("wants a login");
        connected(&mut start("work", "--login=manual"));
        assert!(!path.exists(), "a refresh token must not be stored twice");
    }
}

#[test]
fn entry_keeps_mcp_remote_s_account_where_mcp_ferry_has_another() {
    let setting = Setting::new();
    let (home, url) = (&setting.home, setting.server.url());
    let last_token = || {
        let last = setting.server.received("echo").pop().unwrap();
        last.bearer().unwrap().to_owned()
    };
    setting.logged_in(&[]).finish();
    let alice = last_token();
    setting
        .provider
        .state()
        .live
        .insert("bob".into(), "".into());
    write_login(home, "v1", &url, "bob");
    let old = remote(&[&url]);
    for (host, file) in [("cursor", CURSOR), ("claude-code", CLAUDE_CODE)] {
        write_entries(home, file, json!({"work": old}));
        run(home, &["migrate", host]);
        connected(&mut connecting(launch(home, &entry(home, file, "work"))));
        assert_eq!(last_token(), "bob");
    }
    assert_eq!(setting.stored("json").len(), 2);

    run(home, &["migrate", "--undo"]);
    assert_eq!(entry(home, CURSOR, "work"), old);
    connected(&mut setting.connecting(&["--login=manual"]));
    assert_eq!(last_token(), alice);
    assert_eq!(setting.stored("json").len(), 1);
}

#[test]
fn entry_with_a_registered_client_can_still_log_in_where_pkce_is_not_listed() {
    let setting = Setting::new();
    let (home, url) = (&setting.home, setting.server.url());
    let port = Fixture::vacant_address().port().to_string();
    let default_of_mcp_remote = if cfg!(windows) {
        "127.0.0.1"
    } else {
        "localhost"
    };
    let redirect = format!("http://{default_of_mcp_remote}:{port}/oauth/callback");
    {
        let mut state = setting.provider.state();
        state.metadata["code_challenge_methods_supported"] = Value::Null;
        let client = json!({"redirect_uris": [redirect], "token_endpoint_auth_method": "none"});
        state.clients.insert("mine".into(), client);
    }
    let client = r#"{"client_id":"mine"}"#;
    let registered = remote(&[&url, &port, "--static-oauth-client-info", client]);
    write_entries(
        home,
        CURSOR,
        json!({"registered": registered, "dynamic": remote(&[&url])}),
    );

    let said = run(home, &["migrate"]);
    assert_has(&said, "registered in cursor gets --assume-pkce");
    assert_has(&said, "Entra");
    assert_eq!(entry(home, CURSOR, "dynamic")["args"], json!([url]));
    let bridge = launch(home, &entry(home, CURSOR, "registered"));
    let mut host = connecting(bridge.env("BROWSER", &setting.tabs.opener));
    setting.approve(1);
    connected(&mut host);
}

#[test]
fn added_flags_keep_the_comments_among_the_arguments() {
    let home = Home::new();
    let env = format!("\"MCP_REMOTE_CONFIG_DIR\" = {:?}", home.join("auth"));
    let toml = format!(
        "[mcp_servers.a]\ncommand = \"npx\"\nargs = [\n  \"mcp-remote\",\n  # live\n  '{URL}',\n]\n\
         env = {{ {env} }}\nstartup_timeout_sec = 20\n"
    );
    let json = format!(
        "{{\"mcpServers\": {{\"a\": {{\"command\": \"npx\", \"args\": [\n  \"mcp-remote\",\n  \
         // live\n  \"{URL}\"\n], \"env\": {{{}}}}}}}}}",
        env.replace(" =", ":")
    );
    home.write(CODEX, toml);
    home.write(CURSOR, json);
    for arguments in [&["migrate"][..], &["migrate", "--undo"]] {
        run(&home, arguments);
        for file in [CODEX, CURSOR] {
            let text = read(&home, file);
            assert_has(&text, " live\n");
            assert_eq!(!text.contains("npx"), text.contains("--profile"), "{text}");
        }
    }
}
