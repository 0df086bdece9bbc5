//! Runs an earlier release itself, beside today's binary. `scripts/test-upgrade.sh` builds each.

use serde_json::{Value, json};

use super::flags::{self, FLAGS};
use super::site::{SERVERS, Site, URL, assert_keeps_fields, succeed};
use super::stored;
use crate::fixture::cert;
use crate::host::Launch;
use crate::oauth::browser::{Tabs, redirect, visit};
use crate::oauth::setting::{ended, running};

fn released_binary() -> String {
    std::env::var("MCP_FERRY_RELEASED").expect("scripts/test-upgrade.sh sets MCP_FERRY_RELEASED")
}

/// Logs in, runs a session with each server and installs them all, with the last release.
fn site_used_by_the_release() -> Site {
    let site = Site::new();
    let binary = released_binary();
    let release = |arguments: &[&str]| site.launch(&binary, arguments);

    let tabs = Tabs::new(&site.home);
    for (number, name) in [(1, "wiki"), (2, "team")] {
        let login = running(release(&["login", name]).env("BROWSER", &tabs.opener));
        visit(&redirect(&tabs.nth(number), &[("code", name)]));
        let login = ended(login);
        assert_eq!(login.code, 0, "{}", login.stderr);
    }
    for name in SERVERS {
        let mut host = release(&[name]).ready();
        host.request("tools/list", json!({})).result();
        host.assert_works();
        host.finish();
    }
    for host in ["cursor", "codex"] {
        succeed(release(&["install", host, "--all"]));
        let ca = site.home.join(".config/mcp-ferry/ca.pem");
        succeed(release(&[
            "install",
            host,
            "direct",
            URL,
            "--ca-file",
            &ca,
            "--read-only",
        ]));
    }
    site
}

#[test]
#[ignore = "needs the last release: run scripts/test-upgrade.sh"]
fn what_the_release_stores_works_today() {
    for check in stored::CHECKS {
        check(&site_used_by_the_release());
    }
}

#[test]
#[ignore = "needs the last release: run scripts/test-upgrade.sh"]
fn entries_that_still_run_the_release_pass_their_check() {
    let site = site_used_by_the_release();
    let report = succeed(site.today(&["check", "--host", "cursor", "--json"]));
    assert!(report.contains("install --upgrade cursor"), "{report}");
}

#[test]
#[ignore = "needs the last release: run scripts/test-upgrade.sh"]
fn lists_stored_under_a_capability_file_are_found() {
    let site = Site::new();
    let (token, ca) = (site.home.write("token", "some-token"), cert("ca.pem"));
    let arguments = [
        URL,
        "--ca-file",
        &ca,
        "--cap-file",
        &token,
        "--retry-window=200ms",
    ];
    let mut host = site.launch(released_binary(), &arguments).ready();
    let listed = host.request("tools/list", json!({}));
    host.finish();

    site.server.on("*", |x| x.status(503));
    let mut host = site.today(&arguments).ready();
    assert_eq!(
        host.request("tools/list", json!({})).result(),
        listed.result()
    );
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs the last release: run scripts/test-upgrade.sh"]
fn encrypted_login_is_used_and_refreshed_and_stays_encrypted() {
    let binary = released_binary();
    let has_keychain =
        succeed(Launch::program(&binary).args(&["--help"])).contains("--login-store");
    if !has_keychain {
        return;
    }
    let Some(desktop) = crate::identities::gnome_keyring::Desktop::start() else {
        return;
    };
    let site = Site::new();
    let tabs = Tabs::new(&site.home);
    let login = site.launch(&binary, &["login", "wiki", "--login-store=keychain"]);
    let login = running(desktop.around(login).env("BROWSER", &tabs.opener));
    visit(&redirect(&tabs.nth(1), &[("code", "wiki")]));
    assert_eq!(ended(login).code, 0);

    let token_sent_by = |binary: &str| {
        let launch = site.launch(binary, &["wiki", "--login=manual"]);
        let mut host = desktop.around(launch).ready();
        host.assert_works();
        host.finish();
        let call = site.server.received("echo").pop().unwrap();
        call.bearer().unwrap().to_owned()
    };
    assert_eq!(token_sent_by(Launch::BINARY), "wiki-token");
    site.refuse_token("wiki-token");
    assert_eq!(token_sent_by(Launch::BINARY), "refreshed-token");
    let listed = succeed(desktop.around(site.today(&["logins", "--json"])));
    assert_eq!(
        listed.parse::<Value>().unwrap()["logins"][0]["encrypted"],
        true
    );

    // A host that has not been restarted still runs the release.
    assert_eq!(token_sent_by(&binary), "refreshed-token");
    assert_eq!(site.server.count("/token"), 2);
}

#[test]
#[ignore = "needs the last release: run scripts/test-upgrade.sh"]
fn json_output_keeps_its_fields_and_exit_codes() {
    let site = site_used_by_the_release();
    site.server.on("sleep", |x| x.status(502));
    for arguments in [
        &["logins"][..],
        &["check", "wiki"],
        &["check"],
        &["tools", "wiki"],
        &["call", "wiki", "echo", "text=hi"],
        &["call", "wiki", "sleep"],
        &["logout", "tracker"],
    ] {
        let old = site.launch(released_binary(), arguments);
        let old = old.args(&["--json"]).output();
        let new = site.today(arguments).args(&["--json"]).output();
        assert_eq!(old.status.code(), new.status.code(), "{arguments:?}");
        let parse = |stdout: &[u8]| serde_json::from_slice::<Value>(stdout).unwrap();
        assert_keeps_fields(
            &parse(&old.stdout),
            &parse(&new.stdout),
            &arguments.join(" "),
        );
    }
}

#[test]
#[ignore = "needs the last release: run scripts/test-upgrade.sh"]
fn sample_flags_are_all_those_of_the_release() {
    let binary = released_binary();
    flags::check_flags(&binary);
    flags::check_config_keys(&binary);
    for (flag, _) in flags_in_help(&binary, &[]) {
        let is_listed = FLAGS.split_whitespace().any(|word| word == flag);
        let is_exempt = ["--help", "--version", "-h", "-V", "-H"].contains(&flag.as_str());
        assert!(is_listed || is_exempt, "samples/flags.txt lacks {flag}");
    }
}

#[test]
#[ignore = "needs the last release: run scripts/test-upgrade.sh"]
fn every_subcommand_keeps_its_flags() {
    let binary = released_binary();
    let help = succeed(Launch::program(&binary).args(&["--help"]));
    let (_, listed) = help.split_once("Commands:\n").unwrap();
    let mut commands = vec![vec![]];
    for line in listed.lines().take_while(|line| !line.is_empty()) {
        let name = line.split_whitespace().next().unwrap();
        if name != "help" {
            commands.push(vec![name]);
        }
    }
    assert!(commands.len() > 10, "{commands:?}");

    for command in commands {
        for (flag, takes_value) in flags_in_help(&binary, &command) {
            // `--help` ends the run once the flags before it have been recognised.
            let mut launch = Launch::bare().args(&command).args(&[&flag]);
            if takes_value {
                launch = launch.args(&[sample_value(&flag)]);
            }
            succeed(launch.args(&["--help"]));
        }
    }
}

fn sample_value(flag: &str) -> &'static str {
    let flag = if flag == "-H" { "--header" } else { flag };
    let listed = FLAGS.lines().find_map(|line| {
        let mut words = line.split(' ');
        (words.next() == Some(flag)).then(|| words.next())?
    });
    match listed {
        Some("@PROXY@") => "",
        Some(value) => value,
        None if flag == "--host-era" => "legacy",
        None if flag == "--since" => "1h",
        None => "{}",
    }
}

/// The flags that a command's help lists, and whether each takes a value.
fn flags_in_help(binary: &str, command: &[&str]) -> Vec<(String, bool)> {
    let help = succeed(Launch::program(binary).args(command).args(&["--help"]));
    let mut flags = Vec::new();
    for line in help.lines() {
        let is_definition = line.starts_with("  -") || line.starts_with("      --");
        if !is_definition {
            continue;
        }
        let definition = line.trim_start().split("  ").next().unwrap();
        for word in definition.split([' ', ',']) {
            if word.starts_with('-') {
                flags.push((word.to_owned(), definition.contains('<')));
            }
        }
    }
    assert!(!flags.is_empty(), "{help}");
    flags
}
