//! The `login`, `logout` and `review` commands that messages suggest hold no secret, and work when
//! they are pasted into a shell that has none of the host's variables.

use std::fs;
use std::time::{Duration, SystemTime};

use serde_json::json;

use super::setting::{Setting, connected, connecting, ended, running};
use crate::fixture::{Fixture, cert};
use crate::host::{Home, Launch, Message, files};
use crate::peers::Port;
use crate::setup::suggested;

const RECORDS: &str = ".local/state/mcp-ferry/launches";

fn paste(home: &Home, error: &Message, command: &str) -> Launch {
    suggested(home, error.data()["next"].as_str().unwrap(), command)
}

fn records(home: &Home) -> Vec<std::path::PathBuf> {
    let listing = fs::read_dir(home.join(RECORDS)).into_iter().flatten();
    listing.map(|file| file.unwrap().path()).collect()
}

/// Meets the need for a login, follows the advice, and shows that the same bridge then works.
#[track_caller]
fn assert_advice_works(setting: &Setting, bridge: Launch) {
    let mut host = connecting(bridge.home(&setting.home).args(&["--login=manual"]));
    let error = host.reply(1);
    for secret in ["hunter2", "dG9rZW4", "DG9RZW4"] {
        assert!(
            !(error.raw.clone() + &host.stderr()).contains(secret),
            "{error:?}"
        );
    }
    let login = paste(&setting.home, &error, "mcp-ferry login");
    let login = running(login.env("BROWSER", &setting.tabs.opener));
    setting.approve(1);
    assert_eq!(ended(login).code, 0);
    host.initialize();
    assert!(records(&setting.home).is_empty());
}

#[test]
fn forbidden_account_is_advised_a_login_that_works() {
    for flags in [&[][..], &["--header=X-Key:hunter2"]] {
        let setting = Setting::new();
        setting.server.on("order", |x| x.status(403));
        let mut host = setting.logged_in(flags);

        let error = host.call("order", serde_json::json!({}));

        assert!(!error.raw.contains("hunter2"), "{error:?}");
        let login = paste(&setting.home, &error, "mcp-ferry login");
        let login = running(login.env("BROWSER", &setting.tabs.opener));
        setting.approve(2);
        assert_eq!(ended(login).code, 0);
        assert_eq!(setting.stored("json").len(), 1);
        assert!(records(&setting.home).is_empty());
    }
}

#[test]
fn advised_login_works_wherever_the_entry_has_a_secret() {
    for (query, flag) in [
        ("?dG9rZW4=", "--ipv4"),
        ("?key=${KEY}", "--ipv4"),
        ("", "--authorize-param=api_key=hunter2"),
        ("", "--authorize-param=sig=hunter2"),
        ("", "--header=X-Key: ${KEY}"),
        ("", "--header-file=~/headers"),
        ("", "--header-command=echo X-Key: hunter2"),
        (
            "",
            r#"--static-oauth-client-info={"client_id":"a","client_secret":"${KEY}"}"#,
        ),
        (
            "",
            r#"--static-oauth-client-info={"client_id":"a","client_secret":"hunter2"}"#,
        ),
    ] {
        let (setting, port) = (Setting::new(), Port::reserve());
        setting
            .provider
            .add_client(json!({"client_id": "a", "client_secret": "hunter2"}));
        setting.home.write("headers", "X-Key: ${KEY}");
        let port = format!("--callback-port={}", port.number());
        let bridge = Launch::to(&(setting.server.url() + query)).args(&[flag, &port]);
        assert_advice_works(&setting, bridge.env("KEY", "hunter2"));
    }
}

#[test]
#[cfg_attr(windows, ignore = "it needs a Unix shell")]
fn advised_login_has_what_the_hosts_variables_and_folder_gave() {
    let setting = Setting::new();
    let bridge = Launch::bare().args(&[&setting.server.url()]);
    let bridge = bridge.env("XDG_STATE_HOME", setting.home.join("state"));
    assert_advice_works(&setting, bridge.env("SSL_CERT_FILE", cert("ca.pem")));

    let setting = Setting::new();
    let mut bridge = Launch::bare().args(&[&setting.server.url(), "--ca-file=ca.pem"]);
    bridge.command.current_dir(cert(""));
    assert_advice_works(&setting, bridge);

    let setting = Setting::new();
    let (url, ca) = (setting.server.url(), cert("ca.pem"));
    let command = "header-command = 'echo \"X-Key: $KEY\"'";
    let config = format!("[servers.work]\nurl = {url:?}\nca-file = {ca:?}\n{command}");
    setting.home.write(".config/mcp-ferry/config.toml", config);
    assert_advice_works(
        &setting,
        Launch::bare().args(&["work"]).env("KEY", "hunter2"),
    );
    for request in setting.server.received("/mcp") {
        assert_eq!(request.header("x-key"), Some("hunter2"));
    }
}

#[test]
fn advised_logout_works_without_the_hosts_variables() {
    let mut setting = Setting::new();
    let client = json!({"client_id": "a", "client_secret": "hunter2"});
    let flag = setting.provider.add_client(client.clone());
    let bridge = |setting: &Setting| {
        let flags = ["--client-credentials", &flag, "--header=X-Key: ${KEY}"];
        connecting(setting.launch(&[], &flags).env("KEY", "hunter2"))
    };
    connected(&mut bridge(&setting));
    assert!(records(&setting.home).is_empty());
    let _old = setting.change_provider();
    setting.provider.add_client(client);
    let error = bridge(&setting).reply(1);
    assert!(!error.raw.contains("hunter2"));
    let logout = paste(&setting.home, &error, "mcp-ferry logout");
    assert_eq!(ended(running(logout)).code, 0);
    connected(&mut bridge(&setting));
}

#[test]
fn advised_review_works_without_the_hosts_variables() {
    let (server, home) = (Fixture::https(), Home::new());
    let token = home.write("token", "hunter2");
    let (url, origin) = (server.url(), server.origin());
    let entries = [
        vec![&*url, "--header=X-Key: ${KEY}"],
        vec![&url, "--cap-command=echo hunter2"],
        vec![&url, "--token-variable=KEY", "--profile=other"],
        vec![&url, "3334"],
        vec![&origin, &token, "1m", "1m", "4k", "30"],
    ];
    for (number, entry) in entries.iter().enumerate() {
        let home = Home::new();
        let list = |description: &str| {
            let tool = json!({"name": "echo", "description": description, "inputSchema": {}});
            server.on("tools/list", move |x| x.result(json!({"tools": [tool]})));
            let launch = Launch::bare().home(&home).args(entry).env("KEY", "hunter2");
            let flags = ["--lock-tools", "--no-cache", "--ca-file", &cert("ca.pem")];
            let mut host = launch.args(&flags).ready();
            host.request("tools/list", json!({})).result();
            host
        };
        list("Echoes.").finish();
        assert!(records(&home).is_empty());

        let error = list("Has changed.").call("echo", json!({}));
        assert!(!error.raw.contains("hunter2"), "{error:?}");
        let advice = error.data()["next"]
            .as_str()
            .unwrap()
            .replace("` in", " --yes` in");
        let output = suggested(&home, &advice, "mcp-ferry review").output();
        assert!(output.status.success(), "entry {number}: {output:?}");
        list("Has changed.").assert_works();
    }
}

#[test]
fn record_is_private_is_written_once_and_goes_after_a_week() {
    let setting = Setting::new();
    let flags = ["--login=manual", "--header=X-Key: hunter2"];
    setting.first_reply(&flags);
    let error = setting.first_reply(&flags);
    let [record] = &records(&setting.home)[..] else {
        panic!("not one record");
    };
    files::assert_mode(record, 0o600);

    let file = fs::File::options().write(true).open(record).unwrap();
    let eight_days = Duration::from_secs(8 * 24 * 3600);
    file.set_modified(SystemTime::now() - eight_days).unwrap();
    drop(file);
    setting.first_reply(&["--login=manual"]);
    let refused = ended(running(paste(&setting.home, &error, "mcp-ferry login")));
    assert!(refused.stderr.contains("is gone"), "{}", refused.stderr);
}
