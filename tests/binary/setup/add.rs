//! `add`: from a URL to every host in one command.

use std::path::Path;
use std::{fs, thread};

use serde_json::{Value, json};

use super::{
    CODEX, CONFIG, CURSOR, GEMINI, URL, assert_has, ends_with, entry, ferry, launch, read, run,
    whoami, write_entries,
};
use crate::fixture::Fixture;
use crate::host::{Home, files};

pub fn json_of(home: &Home, code: i32, arguments: &[&str]) -> Value {
    let output = ferry(home, arguments).args(&["--json"]).output();
    assert_eq!(output.status.code(), Some(code), "{output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}

pub fn private_files(home: &Home) -> Vec<String> {
    let files = fs::read_dir(home.join(".local/state/mcp-ferry/secrets"));
    let paths = files.into_iter().flatten().map(|file| file.unwrap().path());
    paths.map(|path| path.to_str().unwrap().into()).collect()
}

#[test]
fn one_command_serves_every_host_that_is_present() {
    let (server, home) = (Fixture::http(), Home::new());
    write_entries(&home, CURSOR, json!({}));
    home.write(".codex/history.jsonl", "");
    let add = [
        "add",
        "wiki",
        &server.url(),
        "--deny-tool=big",
        "--to",
        "all",
    ];
    let outcome = json_of(&home, 0, &add);
    assert_eq!(outcome["check"]["ok"], true);
    assert_eq!(outcome["files"][0]["added"], json!(["wiki"]));
    let table = format!(
        "[servers.wiki]\nurl = \"{}\"\ndeny-tool = [\"big\"]\n",
        server.url()
    );
    assert_eq!(read(&home, CONFIG), table);
    assert_has(&read(&home, CODEX), r#"args = ["run", "wiki"]"#);
    assert!(!Path::new(&home.join(GEMINI)).exists());
    launch(&home, &entry(&home, CURSOR, "wiki"))
        .ready()
        .assert_works();

    assert_has(&run(&home, &add), "is up to date");
    let other = ferry(&home, &["add", "wiki", URL, "--no-check"]);
    assert_has(&ends_with(2, other), "mcp-ferry set wiki");
    assert_eq!(read(&home, CONFIG), table);
}

#[test]
fn failed_check_refusing_host_and_dry_run_write_nothing() {
    let (server, home) = (Fixture::http(), Home::new());
    write_entries(&home, CURSOR, json!({"taken": {"command": "other"}}));
    let before = read(&home, CURSOR);
    let down = format!("http://{}/mcp", Fixture::vacant_address());
    let add = |name, url: &str| {
        ferry(
            &home,
            &["add", name, url, "--to=cursor", "-HX-Key: hunter2"],
        )
    };
    assert_has(&ends_with(1, add("wiki", &down)), "nothing was written");
    assert_has(
        &ends_with(1, add("taken", &server.url())),
        "does not run mcp-ferry",
    );
    assert_has(
        &ends_with(2, add("wi.ki", &server.url())),
        "cannot have this name",
    );
    assert_has(&ends_with(2, add("wiki", "example")), "URL is not valid");
    let shown = ends_with(0, add("wiki", &down).args(&["--dry-run"]));
    assert_has(&shown, "@@ mcpServers.wiki @@");
    assert!(!shown.contains("hunter2"), "{shown}");
    assert!(json_of(&home, 1, &["add", "wiki", &down])["error"].is_object());
    assert_eq!(read(&home, CURSOR), before);
    assert!(!Path::new(&home.join(CONFIG)).exists() && private_files(&home).is_empty());
}

#[test]
fn secret_of_every_kind_goes_into_a_private_file() {
    let (server, home) = (Fixture::http(), Home::new());
    let url = format!("{}?key=hunter2-url", server.url());
    let said = run(
        &home,
        &[
            "add",
            "wiki",
            &url,
            "--to=cursor",
            "--header=Authorization: Bearer hunter2-header",
            "--header=X-Team: platform",
            "--authorize-param=api_key=hunter2-parameter",
            r#"--static-oauth-client-info={"client_id":"me","client_secret":"hunter2-client"}"#,
        ],
    );
    for text in [said, read(&home, CONFIG), read(&home, CURSOR)] {
        assert!(!text.contains("hunter2"), "{text}");
    }
    assert_has(&read(&home, CONFIG), "X-Team: platform");
    let private = private_files(&home).remove(0);
    files::assert_mode(&private, 0o600);
    assert_eq!(
        fs::read_to_string(private)
            .unwrap()
            .matches("hunter2")
            .count(),
        4
    );
    whoami(&home, &entry(&home, CURSOR, "wiki"));
    let call = server.wait_for("tools/call");
    assert_eq!(call.header("authorization"), Some("Bearer hunter2-header"));
}

#[test]
fn comments_order_and_line_ends_stay() {
    let home = Home::new();
    let before = "\u{FEFF}# mine\r\n[servers.z]  # last\r\nurl='https://z.invalid'\r\n\r\n[defaults]\r\ntimeout = 5\r\n# the end\r\n";
    home.write(CONFIG, before);
    run(&home, &["add", "a", URL, "--no-check"]);
    let after = read(&home, CONFIG);
    let added = format!("\r\n[servers.a]\r\nurl = \"{URL}\"\r\n");
    assert_eq!(after.replace(&added, ""), before, "{after}");
}

#[test]
fn runs_at_once_lose_nothing() {
    let home = Home::new();
    thread::scope(|scope| {
        for number in 0..8 {
            let home = &home;
            scope.spawn(move || run(home, &["add", &format!("s{number}"), URL, "--no-check"]));
        }
    });
    assert_eq!(read(&home, CONFIG).matches("[servers.s").count(), 8);
}

#[test]
fn plain_403_is_reported_as_that_and_not_as_a_missing_login() {
    let (server, home) = (Fixture::http(), Home::new());
    server.on("initialize", |x| {
        x.respond(403, "text/plain", "your network is blocked")
    });
    write_entries(&home, CURSOR, json!({"native": {"url": server.url()}}));
    for command in [
        &["add", "wiki", &server.url()][..],
        &["migrate", "--native"],
    ] {
        let said = ends_with(1, ferry(&home, command).args(&["--no-browser"]));
        assert_has(&said, "HTTP 403");
        assert!(!said.contains("OAuth"), "{said}");
    }
}

#[test]
fn our_entry_of_that_name_with_a_url_of_its_own_takes_force() {
    let home = Home::new();
    run(
        &home,
        &["install", "cursor", "wiki", "https://other.invalid/mcp"],
    );
    let add = || ferry(&home, &["add", "wiki", URL, "--no-check", "--to=cursor"]);
    assert_has(&ends_with(1, add()), "add --force");
    assert!(!Path::new(&home.join(CONFIG)).exists());
    ends_with(0, add().args(&["--force"]));
    assert_eq!(entry(&home, CURSOR, "wiki")["args"], json!(["run", "wiki"]));
}
