//! What the commands advise, and that following the advice works.

use std::fs;

use serde_json::json;

use super::{
    CONFIG, COPY, CURSOR, URL, assert_has, ends_with, entry, ferry, launch, read, remote, run,
    suggested, write_entries,
};
use crate::fixture::{Fixture, cert};
use crate::host::Home;
use crate::host::files::{self, symlink};
use crate::oauth::setting::{Setting, ended, running};

#[test]
fn suggested_login_is_the_one_that_the_entry_uses() {
    for by_name in [true, false] {
        let setting = Setting::new();
        let (home, url, ca) = (&setting.home, setting.server.url(), cert("ca.pem"));
        home.write(
            CONFIG,
            format!("[servers.work]\nurl = {url:?}\nca-file = {ca:?}"),
        );
        let by_url = [&*url, "--ca-file", &ca, "--profile", "my own"];
        let rest = if by_name { &[] } else { &by_url[..] };
        let install = || ends_with(0, ferry(home, &["install", "cursor", "work"]).args(rest));

        let start = if by_name {
            "mcp-ferry login work"
        } else {
            "mcp-ferry login https"
        };
        let login = suggested(home, &install(), start).env("BROWSER", &setting.tabs.opener);
        let login = running(login);
        setting.approve(1);
        assert_eq!(ended(login).code, 0);

        launch(home, &entry(home, CURSOR, "work"))
            .ready()
            .assert_works();
        assert!(!install().contains("mcp-ferry login"));
    }
}

#[test]
fn no_login_is_suggested_for_an_entry_that_would_not_use_one() {
    let home = Home::new();
    for flag in [
        "--cap-command=echo x",
        "-HAuthorization:${A}",
        "--login=off",
    ] {
        let said = run(&home, &["install", "cursor", "work", URL, flag]);
        assert!(!said.contains("mcp-ferry login"), "{said}");
    }
}

#[test]
fn set_suggests_a_login_only_when_it_may_have_chosen_another() {
    let home = Home::new();
    run(&home, &["add", "named", URL, "--no-check", "--to=cursor"]);
    run(&home, &["install", "cursor", "entry", URL]);
    for name in ["named", "entry"] {
        let said = run(&home, &["set", name, "--timeout=90"]);
        assert!(!said.contains("mcp-ferry login"), "{said}");
    }
    let said = run(&home, &["set", "entry", "--profile=other"]);
    assert_has(&said, "mcp-ferry login");
}

#[test]
fn missing_capability_file_gets_a_warning_until_it_is_there() {
    let home = Home::new();
    home.write(
        CONFIG,
        format!("[servers.work]\nurl = {URL:?}\ntools.save = '~/write.cap'"),
    );
    let install = || {
        run(
            &home,
            &["install", "cursor", "work", "--cap-file", "read.cap"],
        )
    };
    let said = install();
    for file in ["read.cap", "write.cap"] {
        assert_has(&said, &format!("{} does not exist", home.join(file)));
        home.write(file, "token");
    }
    assert!(!install().contains("warning"));
}

#[test]
fn only_a_host_that_rewrites_its_file_has_to_be_quit_first() {
    let home = Home::new();
    for (host, rewrites) in [
        ("claude-desktop", true),
        ("claude-code", true),
        ("cursor", false),
    ] {
        let said = run(&home, &["install", host, "work", URL, "--dry-run"]);
        assert_eq!(
            said.contains(&format!("Quit {host} first")),
            rewrites,
            "{said}"
        );
    }
}

#[test]
fn claude_desktop_is_advised_to_detach_long_calls() {
    let home = Home::new();
    let said = run(
        &home,
        &["install", "claude-desktop", "work", URL, "--read-only"],
    );
    let followed = ends_with(0, suggested(&home, &said, "mcp-ferry install"));
    for flag in ["\"--read-only\"", "\"--detach-after\""] {
        assert_has(&followed, flag);
    }
    assert!(!run(&home, &["install", "claude-desktop", "work"]).contains("--detach-after"));
    assert!(!run(&home, &["install", "cursor", "work", URL]).contains("--detach-after"));
}

#[test]
fn mistyped_host_is_not_taken_for_the_callbacks() {
    let (server, home) = (Fixture::https(), Home::new());
    let (url, ca) = (server.url(), cert("ca.pem"));
    home.write(
        CONFIG,
        format!("[servers.work]\nurl = {url:?}\nca-file = {ca:?}"),
    );
    run(&home, &["install", "claude-code,gemini,vscode", "work"]);
    for (typo, host) in [
        ("claude", "claude-code"),
        ("gemini-cli", "gemini"),
        ("VS_Code", "vscode"),
    ] {
        let said = ends_with(2, ferry(&home, &["check", "work", "--host", typo]));
        assert_has(&said, &format!("did you mean {host}"));
        run(&home, &["check", "work", "--host", host]);
        let said = ends_with(2, ferry(&home, &["install", typo, "work"]));
        assert_has(&said, &format!("did you mean {host}"));
    }
    for callback in ["localhost", "127.0.0.1", "claude.example.com"] {
        assert!(!run(&home, &["check", "work", "--host", callback]).contains("--host"));
    }
    assert_has(
        &run(&home, &["check", "work", "--host", "devbox"]),
        "OAuth callback",
    );
}

#[test]
fn check_of_a_host_with_no_entry_of_ours_says_how_to_get_one() {
    let (server, home) = (Fixture::https(), Home::new());
    let check = ["check", "--host", "cursor", "--file", "my project.json"];
    write_entries(
        &home,
        "my project.json",
        json!({"work": remote(&[&server.url()])}),
    );
    let said = ends_with(1, ferry(&home, &check));
    ends_with(0, suggested(&home, &said, "mcp-ferry migrate"));
    run(&home, &check);
    assert_has(
        &ends_with(1, ferry(&home, &check).args(&["wrok"])),
        "did you mean work?",
    );
}

#[test]
fn entry_whose_program_is_gone_works_after_the_advice() {
    let (server, home) = (Fixture::https(), Home::new());
    let args = json!([server.url(), "--ca-file", cert("ca.pem")]);
    let gone = json!({"command": "/gone/mcp-ferry", "args": args});
    write_entries(&home, "own.json", json!({"my work": gone}));
    let check = ["check", "--host", "cursor", "--file", "own.json", "--json"];
    let said = ends_with(1, ferry(&home, &check));
    ends_with(0, suggested(&home, &said, "mcp-ferry install"));
    run(&home, &check);
}

#[test]
fn install_over_an_mcp_remote_entry_advises_a_migration_of_that_file() {
    let home = Home::new();
    write_entries(&home, "own.json", json!({"work": remote(&[URL])}));
    let install = ["install", "cursor", "work", URL, "--file", "own.json"];
    let said = ends_with(1, ferry(&home, &install));
    ends_with(0, suggested(&home, &said, "mcp-ferry migrate"));
    assert_has(&run(&home, &install), "up to date");
}

#[test]
#[cfg_attr(windows, ignore = "it follows the advice for Unix")]
fn read_only_file_can_be_written_after_the_advice() {
    let home = Home::new();
    files::set_mode(home.write(CURSOR, "{}"), 0o400).unwrap();
    let install = ["install", "cursor", "work", URL];
    let said = ends_with(1, ferry(&home, &install));
    ends_with(0, suggested(&home, &said, "chmod"));
    run(&home, &install);
}

#[test]
fn command_line_that_is_refused_works_once_it_is_changed_as_advised() {
    let home = Home::new();
    for (refused, advice, changed) in [
        (
            &["cursor", URL][..],
            "install cursor NAME https://",
            &["cursor", "a", URL][..],
        ),
        (
            &["cursor"],
            "install cursor NAME https://",
            &["cursor", "a", URL],
        ),
        (&["cursor", "b"], "give a URL", &["cursor", "b", URL]),
        (
            &["codex", "a b", URL],
            "ASCII letters",
            &["codex", "a-b", URL],
        ),
        (
            &["cursor", "c", URL, "f", "1k", "1k", "1k", "5"],
            "a URL and flags",
            &["cursor", "c", URL, "--cap-file=f"],
        ),
        (
            &["cursor,zed", "d", URL, "--file=f"],
            "one host",
            &["zed", "d", URL, "--file=f"],
        ),
        (
            &["cursor", "e", "--all"],
            "leave one out",
            &["cursor", "e", URL],
        ),
    ] {
        assert_has(
            &ends_with(2, ferry(&home, &["install"]).args(refused)),
            advice,
        );
        ends_with(0, ferry(&home, &["install"]).args(changed));
    }
    let all = ["install", "cursor", "--all"];
    assert_has(&ends_with(2, ferry(&home, &all)), &home.join(CONFIG));
    home.write(CONFIG, format!("[servers.f]\nurl = {URL:?}"));
    run(&home, &all);
}

#[test]
fn file_that_is_refused_works_once_it_is_changed_as_advised() {
    let home = Home::new();
    let install = ["install", "cursor", "work", URL];
    for (refused, advice, changed) in [
        (&b"\xFF\xFE{\0}\0"[..], "save it as UTF-8", "{}"),
        ("{“a”: 1}".as_bytes(), "straight ones", r#"{"a": 1}"#),
        (
            b"{\"a\": 1\n\"b\": 2}",
            "the end of the one before it",
            "{\"a\": 1,\n\"b\": 2}",
        ),
    ] {
        home.write(CURSOR, refused);
        assert_has(&ends_with(1, ferry(&home, &install)), advice);
        home.write(CURSOR, changed);
        run(&home, &install);
    }
    home.write(
        "f.json",
        json!({"context_servers": {"a": remote(&[URL])}}).to_string(),
    );
    let said = ends_with(1, ferry(&home, &["migrate", "cursor", "--file", "f.json"]));
    assert_has(&said, "such as zed");
    run(&home, &["migrate", "zed", "--file", "f.json"]);
    assert_has(&read(&home, "f.json"), &files::escaped(&home.join(COPY)));
}

#[test]
fn entry_that_stays_on_mcp_remote_works_once_it_is_changed_as_advised() {
    let (server, home) = (Fixture::https(), Home::new());
    let (url, ca) = (server.url(), cert("ca.pem"));
    let plain = |args: &[&str]| json!({"command": "mcp-remote", "args": args});
    let mut unverified = plain(&[&url]);
    unverified["env"] = json!({"NODE_TLS_REJECT_UNAUTHORIZED": "0"});
    let wrapped = json!({"command": "sh", "args": ["-c", format!("npx mcp-remote {url}")]});
    let quoted = json!({"command": format!("npx mcp-remote '{url}'")});
    for (refused, advice, changed) in [
        (
            unverified,
            "--ca-file FILE",
            plain(&[&url, "--ca-file", &ca]),
        ),
        (quoted, "move the rest to \"args\"", remote(&[&url])),
        (wrapped, "\"command\": \"npx\"", remote(&[&url])),
        (
            remote(&[&url, "--ipv"]),
            "did you mean --ipv4?",
            remote(&[&url, "--ipv4"]),
        ),
    ] {
        write_entries(&home, CURSOR, json!({"work": refused}));
        assert_has(&ends_with(1, ferry(&home, &["migrate"])), advice);
        write_entries(&home, CURSOR, json!({"work": changed}));
        run(&home, &["migrate"]);
        run(&home, &["check", "--host", "cursor"]);
    }
}

#[test]
#[cfg_attr(windows, ignore = "it needs a Unix shell and its tools")]
fn credential_command_in_a_versioned_folder_is_taken_once_it_is_linked() {
    let home = Home::new();
    let install = ["install", "cursor", "work", URL, "--cap-command=vault x"];
    let path = format!("{}:{}", home.join("v1.2"), home.join(".local/bin"));
    for (folder, code) in [("v1.2", 2), (".local/bin", 0)] {
        fs::create_dir_all(home.join(folder)).unwrap();
        symlink("/bin/echo", home.join(&format!("{folder}/vault"))).unwrap();
        let said = ends_with(code, ferry(&home, &install).env("PATH", &path));
        assert_has(&said, ".local/bin");
    }
}

#[test]
fn install_refuses_a_variable_that_the_host_would_not_expand() {
    let home = Home::new();
    for (host, code) in [("cursor", 2), ("gemini", 0)] {
        let install = ferry(
            &home,
            &["install", host, "work", URL, "-H", "X-Tenant: $TENANT"],
        );
        let said = ends_with(code, install.env("TENANT", "acme"));
        assert_eq!(said.contains("write ${TENANT}"), code == 2, "{said}");
    }
}

#[test]
fn tilde_that_the_shell_has_left_in_a_path_is_the_home_folder() {
    let (server, home) = (Fixture::https(), Home::new());
    let (url, ca) = (server.url(), cert("ca.pem"));
    run(
        &home,
        &["call", &url, "--ca-file", &ca, "whoami", "--out=~/pictures"],
    );
    run(&home, &["man", "--out=~/man"]);
    let file = "--file=~/mcp.json";
    run(
        &home,
        &["install", "cursor", "work", &url, "--ca-file", &ca, file],
    );
    run(&home, &["check", "--host=cursor", file]);
    for name in ["pictures", "man/mcp-ferry.1", "mcp.json"] {
        assert!(home.path().join(name).exists(), "{name}");
    }
}
