//! Tips call a server by its name in the config file, and point at that file.

use serde_json::json;

use crate::fixture::{Fixture, Request, cert};
use crate::host::{Home, Launch};
use crate::oauth::setting::{Setting, connecting, ended, running};

const CONFIG: &str = ".config/mcp-ferry/config.toml";

fn configure(home: &Home, file: &str, url: &str, keys: &str) -> String {
    let ca = cert("ca.pem");
    home.write(
        file,
        format!("[servers.work]\nurl = {url:?}\nca-file = {ca:?}\n{keys}"),
    )
}

fn ferry(home: &Home, arguments: &[&str]) -> Launch {
    Launch::bare().home(home).args(arguments)
}

/// All that a command prints, which must fail.
fn failure_of(launch: Launch) -> String {
    let output = launch.output();
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

#[test]
fn advised_login_has_the_servers_name_and_only_the_flags_that_the_file_lacks() {
    for (file, flags, expected) in [
        (CONFIG, &[][..], "login work"),
        (
            CONFIG,
            &["--profile", "b", "--timeout", "9"],
            "login work --profile b",
        ),
        (
            "own.toml",
            &["--config", "~/own.toml"],
            "login work --config FILE",
        ),
    ] {
        let setting = Setting::new();
        let home = &setting.home;
        let keys = "login = 'manual'\nprofile = 'a'\nheader = 'X-Key: hunter2-hunter2'";
        let path = configure(home, file, &setting.server.url(), keys);
        let bridge = || ferry(home, &["work"]).args(flags);

        let expected = expected.replace("FILE", &path);
        connecting(bridge())
            .next_message()
            .assert_says(&format!("`mcp-ferry {expected}`"));
        let advised: Vec<_> = expected.split(' ').collect();
        let login = running(ferry(home, &advised).env("BROWSER", &setting.tabs.opener));
        setting.approve(1);
        assert_eq!(ended(login).code, 0);
        bridge().ready().assert_works();
    }
}

#[test]
fn advised_login_has_the_flag_that_takes_a_key_of_the_file_back() {
    let setting = Setting::new();
    let keys = "login = 'manual'\nprofile = 'a'";
    configure(&setting.home, CONFIG, &setting.server.url(), keys);
    // cmd.exe would end the word at the `=`.
    let quote = if cfg!(windows) { "\"" } else { "" };
    connecting(ferry(&setting.home, &["work", "--profile="]))
        .next_message()
        .assert_says(&format!("`mcp-ferry login work {quote}--profile={quote}`"));
}

#[test]
fn error_points_at_the_file_only_for_a_setting_that_came_from_there() {
    let (server, home) = (Fixture::https(), Home::new());
    let path = configure(&home, CONFIG, &server.url(), "deny-tool = 'whoami'");
    let refusal = |arguments: &[&str]| {
        let reply = ferry(&home, arguments).ready().call("whoami", json!({}));
        reply.assert_stage("policy").data()["next"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    assert!(refusal(&["work"]).contains(&format!("for work in {path}")));
    configure(&home, CONFIG, &server.url(), "");
    assert!(refusal(&["work", "--deny-tool=whoami"]).contains("in the host's entry"));
    ferry(&home, &["work"])
        .ready()
        .call("whoami", json!({}))
        .result();
}

#[test]
fn failed_login_points_at_the_file() {
    let client = r#"static-oauth-client-info = '{"client_id":"a","client_secret":"b"}'"#;
    let machine = format!("client-credentials = true\n{client}");
    for (keys, refusal, flag) in [
        (
            machine.clone(),
            "invalid_client",
            "--static-oauth-client-info",
        ),
        (
            format!("{machine}\nscope = 'all'"),
            "invalid_scope",
            "--scope",
        ),
        (
            format!("{machine}\nresource = 'urn:a'"),
            "invalid_target",
            "--resource",
        ),
        (
            format!("{machine}\nprivate-key-file = 'gone'"),
            "",
            "--private-key-file",
        ),
        ("assertion-file = 'gone'".into(), "", "--assertion-file"),
        (
            "static-oauth-client-info = '{}'".into(),
            "",
            "--static-oauth-client-info",
        ),
    ] {
        let setting = Setting::new();
        setting.provider.server.on(
            |request: &Request| request.path() == "/token",
            move |x| x.json(400, json!({"error": refusal})),
        );
        let path = configure(&setting.home, CONFIG, &setting.server.url(), &keys);
        let said = failure_of(ferry(&setting.home, &["login", "work", "--json"]));
        let pointer = crate::host::files::escaped(&format!("({flag} is set for work in {path})"));
        assert!(said.contains(&pointer), "{keys}: {said}");
    }
}

#[test]
fn every_command_points_at_the_file() {
    let (server, home) = (Fixture::https(), Home::new());
    let vacant = format!("https://{}/mcp", Fixture::vacant_address());
    for (url, keys, setting, commands) in [
        (
            &vacant,
            "retry-window = 0",
            "the URL",
            &["check", "tools", "login"][..],
        ),
        (
            &server.url(),
            "cap-file = 'gone'",
            "the capability file",
            &["check", "tools"],
        ),
        (
            &server.url(),
            "header-file = 'gone'",
            "--header-file",
            &["check", "tools", "login"],
        ),
    ] {
        let path = configure(&home, CONFIG, url, keys);
        for command in commands {
            let said = failure_of(ferry(&home, &[command, "work", "--json"]));
            let pointer =
                crate::host::files::escaped(&format!("({setting} is set for work in {path})"));
            assert!(said.contains(&pointer), "{command}: {said}");
            assert!(!said.contains(&format!("{pointer} (")), "{command}: {said}");
        }
    }
}
