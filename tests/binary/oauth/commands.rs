//! `login`, `logout` and `logins`.

use std::fs;

use serde_json::{Value, json};
use url::Url;

use super::browser::{parameter, redirect, visit};
use super::setting::{Ended, Setting, connected, ended, running};
use crate::fixture::cert;
use crate::host::{Host, Launch, eventually};
use crate::peers::Port;

fn logins(setting: &Setting, flags: &[&str]) -> Ended {
    ended(running(
        Launch::bare()
            .home(&setting.home)
            .args(&["logins"])
            .args(flags),
    ))
}

#[track_caller]
pub fn printed_url(login: &Host) -> Url {
    let find = |text: String| {
        Some(
            text.split_inclusive('\n')
                .find(|line| line.contains("/authorize?"))?
                .to_owned(),
        )
    };
    Url::parse(eventually("the login's URL", || find(login.stderr())).trim()).unwrap()
}

#[test]
fn login_is_listed_without_secrets_and_serves_the_bridge() {
    let setting = Setting::new();
    assert_eq!(logins(&setting, &["--json"]).json(0), json!({"logins": []}));
    let login = setting.command("login", &["--json", "--profile=work", "--scope=read"]);
    setting.approve(1);
    let summary = ended(login).json(0);
    assert_eq!(
        logins(&setting, &["--json"]).json(0),
        json!({"logins": [summary]})
    );
    let expected = json!({
        "server": setting.server.url(),
        "profile": "work",
        "issuer": setting.provider.server.origin(),
        "scopes": ["read"],
        "expires_at": summary["expires_at"].as_u64().unwrap(),
        "refreshable": true,
        "encrypted": false,
    });
    assert_eq!(summary, expected);
    let listed = logins(&setting, &[]).stdout;
    assert!(
        listed.contains("expires in 59 minutes") && !listed.contains("hunter2"),
        "{listed}"
    );
    connected(&mut setting.connecting(&["--profile=work", "--login=manual"]));
}

#[test]
fn final_address_can_be_pasted() {
    let setting = Setting::new();
    let mut login = setting.command("login", &["--no-browser"]);
    let answer = setting.provider.approve(&printed_url(&login));
    login.send(format!(
        "oops\n{}\n {answer} \r",
        answer.as_str().replace("state=", "state=old")
    ));
    let Ended {
        code,
        stdout,
        stderr,
    } = ended(login);
    assert!(
        code == 0 && stdout.starts_with("Logged in to https://"),
        "{stdout}{stderr}"
    );
    assert!(
        stderr.contains("not an address") && stderr.contains("not the answer to this login"),
        "{stderr}"
    );
    assert_eq!(setting.tabs.count(), 0);
}

#[test]
fn status_stops_asking_for_a_login_once_there_is_one() {
    let setting = Setting::new();
    let (url, ca_file) = (setting.server.url(), cert("ca.pem"));
    let config = format!("[servers.wiki]\nurl = '{url}'\nca-file = ['{ca_file}']");
    setting.home.write(".config/mcp-ferry/config.toml", config);
    let ferry = |words: &[&str]| running(Launch::bare().home(&setting.home).args(words));
    assert_eq!(ended(ferry(&["tools", "wiki", "--login=manual"])).code, 1);
    assert!(ended(ferry(&["status"])).stdout.contains("mcp-ferry login"));

    let mut login = ferry(&["login", "wiki", "--no-browser"]);
    login.send(setting.provider.approve(&printed_url(&login)));
    assert_eq!(ended(login).code, 0);
    let status = ended(ferry(&["status"])).stdout;
    assert!(!status.contains("mcp-ferry login"), "{status}");
}

#[test]
fn login_without_a_terminal_says_what_it_waits_for_and_asks_for_no_paste() {
    let setting = Setting::new();
    let mut login = setting.command("login", &["--no-browser"]);
    login.close_stdin();
    let waits = || {
        login
            .stderr()
            .contains("Waiting for the browser")
            .then_some(())
    };
    eventually("the login's wait", waits);
    assert!(!login.stderr().contains("Paste"));
}

#[test]
fn login_joins_the_one_that_a_bridge_leads() {
    let setting = Setting::new();
    let mut host = setting.connecting(&[]);
    let lost = setting.tabs.nth(1);
    let mut login = setting.command("login", &[]);
    assert_eq!(setting.tabs.nth(2), lost);
    login.send(setting.provider.approve(&lost));
    assert_eq!(ended(login).code, 0);
    connected(&mut host);
}

#[test]
fn denial_ends_a_login_that_has_joined_as_well() {
    let setting = Setting::new();
    let _host = setting.connecting(&[]);
    setting.tabs.nth(1);
    let login = setting.command("login", &[]);
    visit(&redirect(
        &setting.tabs.nth(2),
        &[
            ("error", "access_denied"),
            ("iss", &setting.provider.server.origin()),
        ],
    ));
    let Ended { code, stderr, .. } = ended(login);
    assert!(code == 1 && stderr.contains("access_denied"), "{stderr}");
    assert_eq!(setting.tabs.count(), 2);
}

#[test]
fn login_that_has_joined_still_asks_for_its_own_scopes() {
    let setting = Setting::new();
    let _host = setting.connecting(&[]);
    setting.tabs.nth(1);
    let login = setting.command("login", &["--scope=write"]);
    setting.approve(2);
    assert_eq!(parameter(&setting.approve(3), "scope"), "write");
    assert_eq!(ended(login).code, 0);
}

#[test]
fn command_in_the_error_holds_no_secret_and_selects_the_same_login() {
    let setting = Setting::new();
    let flags = [
        "--login=manual",
        "--profile=it's mine",
        "--header=X-Key: hunter2",
        "--authorize-param=org=a&b",
    ];
    let mut host = setting.connecting(&flags);
    let error = host.reply(1);
    assert!(!error.raw.contains("hunter2"));
    let arguments = error.data()["next"]
        .as_str()
        .unwrap()
        .split('`')
        .nth(1)
        .unwrap()
        .strip_prefix("mcp-ferry")
        .unwrap();

    let exec = if cfg!(unix) { "exec" } else { "" };
    let shell = Launch::shell(&format!("{exec} \"{}\" {arguments}", Launch::BINARY));
    let login = running(
        shell
            .home(&setting.home)
            .env("BROWSER", &setting.tabs.opener),
    );
    setting.approve(1);
    assert_eq!(ended(login).code, 0);
    host.initialize();
}

#[test]
fn login_says_when_it_would_be_of_no_use() {
    let setting = Setting::new();
    let credential = ended(setting.command("login", &["--cap-file=/token"]));
    assert!(
        credential.code == 2 && credential.stderr.contains("given a credential"),
        "{}",
        credential.stderr
    );
    setting.server.on("*", |x| x.behave());
    let error = ended(setting.command("login", &["--json"])).json(1);
    assert!(
        error["error"]["message"]
            .as_str()
            .unwrap()
            .contains("asks for no login"),
        "{error}"
    );
}

#[test]
fn logout_revokes_both_tokens() {
    let setting = Setting::new();
    setting.logged_in(&[]).finish();
    assert_eq!(
        ended(setting.command("logout", &["--json", "--profile=other"])).json(0)["removed"],
        false
    );
    assert_eq!(
        ended(setting.command("logout", &["--json"])).json(0),
        json!({"removed": true, "revoked": true})
    );
    let state = setting.provider.state();
    assert!(
        state.live.is_empty() && state.refreshable.is_empty() && setting.stored("json").is_empty()
    );
}

#[test]
fn logout_forgets_the_login_even_if_it_cannot_be_revoked() {
    let setting = Setting::new();
    setting.logged_in(&[]).finish();
    setting.provider.server.on("/revoke", |x| x.status(503));
    let Ended {
        code,
        stdout,
        stderr,
    } = ended(setting.command("logout", &[]));
    assert!(
        code == 0 && stdout.contains("not revoked") && stderr.contains("503"),
        "{stdout}{stderr}"
    );
    assert!(setting.stored("json").is_empty());
}

#[test]
fn check_opens_no_browser_and_uses_the_login_that_tools_makes() {
    let setting = Setting::new();
    let last_step =
        |report: &serde_json::Value| report["steps"].as_array().unwrap().last().unwrap().clone();
    let failed = last_step(&ended(setting.command("check", &["--json"])).json(1));
    assert_eq!(failed["step"], "authorization");
    assert!(
        failed["next"].as_str().unwrap().contains("mcp-ferry login"),
        "{failed}"
    );
    assert_eq!(setting.tabs.count(), 0);

    let tools = setting.command("tools", &["--json"]);
    setting.approve(1);
    let listed = ended(tools);
    assert!(
        listed.stderr.contains("to log in, open https://"),
        "{}",
        listed.stderr
    );
    assert_eq!(listed.json(0)["tools"][0]["name"], "echo");
    assert_eq!(
        ended(setting.command("check", &["--json"])).json(0)["tools"][0]["credential"],
        "the OAuth login"
    );
}

#[test]
fn logins_to_one_url_are_told_apart_and_each_is_removed_by_the_command_that_is_shown() {
    let setting = Setting::new();
    let client = json!({"client_id": "desk", "client_secret": "hunter2"});
    let client = setting.provider.add_client(client);
    let port = Port::reserve();
    let port = format!("--callback-port={}", port.number());
    let variants = [
        (
            &["--header=X-Key: hunter2-a"][..],
            "--header X-Key: [redacted]",
        ),
        (&["--header=X-Key: hunter2-b"], "--header X-Key: [redacted]"),
        (&["--resource=urn:b"], "--resource urn:b"),
        (&["--authorize-param=api_key=hunter2"], "api_key=[redacted]"),
        (&[&client, &port], "--static-oauth-client-info desk"),
    ];
    for (flags, _) in variants {
        setting.logged_in(flags).finish();
    }
    let listed = logins(&setting, &[]).stdout;
    assert!(!listed.contains("hunter2"), "{listed}");
    for (_, shown) in variants {
        assert!(listed.contains(shown), "{shown} is not in {listed}");
    }

    // An older release does not store what selects a login.
    let path = &setting.stored("json")[0];
    let mut record: Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
    record
        .as_object_mut()
        .unwrap()
        .remove("selected_by")
        .unwrap();
    fs::write(path, record.to_string()).unwrap();

    let listed = logins(&setting, &["--json"]).json(0);
    for (removed, login) in (1..).zip(listed["logins"].as_array().unwrap()) {
        let command = login["logout"].as_str().unwrap();
        assert!(logins(&setting, &[]).stdout.contains(command));
        let words: Vec<_> = command.split(' ').skip(1).collect();
        let logout = Launch::bare().home(&setting.home).args(&words);
        let logout = ended(running(logout.env("SSL_CERT_FILE", cert("ca.pem"))));
        assert_eq!(logout.code, 0, "{}", logout.stderr);
        assert_eq!(setting.stored("json").len(), variants.len() - removed);
    }
    let unrevoked = setting.provider.state().refreshable.len();
    assert_eq!(unrevoked, 1, "only one client's secret is not stored");
}

#[test]
fn key_of_no_login_removes_nothing() {
    let setting = Setting::new();
    let other = setting
        .home
        .write(".local/state/mcp-ferry/other.json", "{}");
    let logout = Launch::bare().home(&setting.home);
    let logout = ended(running(logout.args(&["logout", "--key", "../other"])));
    assert!(logout.code == 1 && logout.stderr.contains("mcp-ferry logins"));
    assert!(fs::exists(other).unwrap());
}

#[test]
fn logout_removes_the_tokens_that_a_crash_has_left_in_a_draft() {
    let setting = Setting::new();
    setting.logged_in(&[]).finish();
    let record = &setting.stored("json")[0];
    fs::copy(record, record.with_extension("json.draft")).unwrap();
    assert_eq!(ended(setting.command("logout", &[])).code, 0);
    for file in setting.stored("") {
        assert!(!fs::read_to_string(file).unwrap().contains("hunter2"));
    }
}

#[test]
fn add_logs_in_and_logins_tells_accounts_apart_and_logout_ends_all() {
    let setting = Setting::new();
    let accounts = [
        ("one", "-HX-Tenant: acme-west"),
        ("two", "-HX-Key: hunter2"),
    ];
    for (tab, (name, header)) in (1..).zip(accounts) {
        let add = running(setting.launch(&["add", name], &[header]));
        setting.approve(tab);
        let add = ended(add);
        assert_eq!(add.code, 0, "{}{}", add.stdout, add.stderr);
        let bridge = Launch::bare().home(&setting.home).args(&["run", name]);
        bridge.ready().assert_works();
    }
    assert_eq!(setting.tabs.count(), 2);
    let listed = logins(&setting, &[]).stdout;
    for shown in ["X-Tenant: acme-west", "used by  one", "used by  two"] {
        assert!(listed.contains(shown), "{shown} is not in {listed}");
    }
    assert!(!listed.contains("hunter2"), "{listed}");

    let logout = Launch::bare()
        .home(&setting.home)
        .args(&["logout", "--all", "--json"]);
    let logout = ended(running(logout.env("SSL_CERT_FILE", cert("ca.pem")))).json(0);
    assert_eq!(logout["logins"][1]["revoked"], true);
    assert!(setting.stored("json").is_empty());
}
#[test]
#[cfg(unix)]
fn terminal_takes_an_address_of_any_length_and_gets_its_modes_back() {
    use nix::sys::termios::tcgetattr;
    use std::io::Write;

    let setting = Setting::new();
    let terminal = nix::pty::openpty(None, None).unwrap();
    let modes = || tcgetattr(&terminal.slave).unwrap().local_flags;
    let before = modes();
    let start = || {
        let mut launch = setting.launch(&["login"], &["--no-browser"]);
        launch.command.stdin(terminal.slave.try_clone().unwrap());
        super::setting::running(launch)
    };

    let mut interrupted = start();
    printed_url(&interrupted);
    interrupted.signal(crate::host::process::Signal::SIGTERM);
    assert_eq!(interrupted.wait().code(), None);
    assert_eq!(modes(), before);

    let login = start();
    let answer = setting.provider.approve(&printed_url(&login));
    let long = answer
        .as_str()
        .replace('?', &format!("?pad={}&", "x".repeat(6000)));
    let mut keyboard = std::fs::File::from(terminal.master.try_clone().unwrap());
    // A terminal that nobody reads would stop taking keys.
    let mut screen = keyboard.try_clone().unwrap();
    std::thread::spawn(move || std::io::copy(&mut screen, &mut std::io::sink()));
    writeln!(keyboard, "oops\u{15}{long}y\u{7f}").unwrap();
    let login = ended(login);
    assert_eq!(login.code, 0, "{}", login.stderr);
    assert_eq!(modes(), before);
}

#[test]
#[cfg(unix)] // It needs a pseudo-terminal.
fn pasted_line_break_is_shown_as_one() {
    use std::io::{Read, Write};

    let setting = Setting::new();
    let terminal = nix::pty::openpty(None, None).unwrap();
    let mut launch = setting.launch(&["login"], &["--no-browser"]);
    launch.command.stdin(terminal.slave);
    let login = super::setting::running(launch);
    let answer = setting.provider.approve(&printed_url(&login));
    let mut terminal = std::fs::File::from(terminal.master);
    writeln!(terminal, "{}", answer.as_str()).unwrap();
    let mut shown = vec![0; answer.as_str().len() + 2];
    terminal.read_exact(&mut shown).unwrap();
    let shown = String::from_utf8(shown).unwrap();
    assert_eq!(shown, format!("{}\r\n", answer.as_str()));
    assert_eq!(ended(login).code, 0);
}
