//! Everything else in a host's file stays as it was.

use std::fs;
use std::path::Path;
use std::thread;

use super::{CODEX, COPY, CURSOR, URL, assert_has, ends_with, ferry, read, read_json, run};
use crate::host::Home;
use crate::host::files::{self, symlink};

const JSON: &str = r#"// Ünïcode, and a comment
{
	"zebra": [1.0, 1e3, "\u00e9"], /* stays first */
	"mcpServers": {
		"other": {"command": "x"}, // why
	},
}
"#;
const TOML: &str = r#"# Ünïcode, and a comment
model   = 'x'  # why

[mcp_servers.other]
command = "x"
prompt = """
# not a comment
"""
# enabled = false
"#;

#[test]
fn install_only_adds_lines_and_uninstall_gives_the_same_bytes_back() {
    let home = Home::new();
    for (host, file, sample) in [("cursor", CURSOR, JSON), ("codex", CODEX, TOML)] {
        let (crlf, mixed) = (
            sample.replace('\n', "\r\n"),
            sample.replacen('\n', "\r\n", 2),
        );
        for original in [
            sample.into(),
            format!("\u{FEFF}{crlf}"),
            mixed,
            sample.replace('\t', "    "),
        ] {
            home.write(file, &original);
            run(&home, &["install", host, "work", URL]);
            let installed = read(&home, file);
            let mut lines = installed.split_inclusive('\n');
            assert!(
                original
                    .split_inclusive('\n')
                    .all(|line| lines.any(|kept| kept == line)),
                "{installed:?}"
            );
            let added = installed
                .split_inclusive('\n')
                .find(|line| line.contains(URL))
                .unwrap();
            assert_eq!(added.ends_with("\r\n"), original.contains('\r'));
            run(&home, &["uninstall", host, "work"]);
            assert_eq!(read(&home, file), original);
        }
    }
}

#[test]
fn the_end_of_a_toml_file_is_the_same_after_install_and_uninstall() {
    let home = Home::new();
    for original in [
        "a = 1",
        "a = 1\n",
        "a = 1\n\n\n",
        "# a\n\n",
        "a = 1\r\n# b",
        "[mcp_servers.a]\n\n\n[b]\n\n",
        "",
    ] {
        home.write(CODEX, original);
        run(&home, &["install", "codex", "work", URL]);
        run(&home, &["uninstall", "codex", "work"]);
        assert_eq!(read(&home, CODEX), original);
    }
}

#[test]
fn a_diff_shows_no_secret_of_a_neighbour_or_of_an_entry_that_goes() {
    let home = Home::new();
    let original = r#"{"mcpServers": {
        "other": {"command": "x", "args": ["--pat", "hunter2"], "env": {"HOOK": "https://a.invalid/hunter2"}},
        "shell": {"command": "sh", "args": ["-c", "npx mcp-remote https://a.invalid --header X-Pat:hunter2"]},
        "split": {"command": "mcp-ferry", "args": ["work", "--header", "Authorization:", "Bearer", "hunter2"]},
        "line": {"command": "npx mcp-remote https://a.invalid/?k=hunter2 --header X-Credentials:hunter2"}}}"#;
    home.write(CURSOR, original);
    for arguments in [
        &["install", "cursor", "new", URL][..],
        &["install", "cursor", "other", URL, "--force"],
        &["install", "cursor", "shell", URL, "--force"],
        &["install", "cursor", "line", URL, "--force"],
        &["uninstall", "cursor", "split"],
    ] {
        let said = ends_with(0, ferry(&home, arguments).args(&["--dry-run"]));
        assert!(said.contains("@@") && !said.contains("hunter2"), "{said}");
    }
}

#[test]
fn every_way_to_write_the_servers_takes_an_entry() {
    let home = Home::new();
    for (host, file, original) in [
        ("cursor", CURSOR, ""),
        ("cursor", CURSOR, "// only a comment"),
        ("cursor", CURSOR, "{}"),
        ("cursor", CURSOR, r#"{"mcpServers":null}"#),
        (
            "cursor",
            CURSOR,
            r#"{"mcpServers":{"dead":{}},"mcpServers":{}}"#,
        ),
        ("codex", CODEX, "# only a comment"),
        ("codex", CODEX, "model = 'x'"),
        ("codex", CODEX, "[mcp_servers]\nother = { command = 'x' }"),
        (
            "codex",
            CODEX,
            "mcp_servers = { other = { command = 'x' } }\n",
        ),
        ("codex", CODEX, "mcp_servers.other.command = 'x'\n[tui]\n"),
    ] {
        home.write(file, original);
        assert_has(&run(&home, &["install", host, "work", URL]), "Wrote");
        assert_has(&run(&home, &["install", host, "work", URL]), "up to date");
        run(&home, &["uninstall", host, "work"]);
        assert!(!read(&home, file).contains(URL), "{original}");
    }
}

#[test]
#[cfg_attr(windows, ignore = "it makes symbolic links, which takes a privilege")]
fn a_link_and_a_mode_stay_and_each_write_leaves_a_private_backup() {
    let home = Home::new();
    let real = home.write("dotfiles/mcp.json", JSON);
    files::set_mode(&real, 0o640).unwrap();
    fs::create_dir(home.join(".cursor"))
        .and_then(|()| symlink("../dotfiles/mcp.json", home.join(CURSOR)))
        .unwrap();
    run(&home, &["install", "cursor", "one", URL]);
    let first = read(&home, CURSOR);
    run(&home, &["install", "cursor", "two", URL]);

    assert!(Path::new(&home.join(CURSOR)).is_symlink());
    files::assert_mode(home.join(CURSOR), 0o640);
    files::assert_mode(home.join(".cursor/mcp.json.mcp-ferry-1.bak"), 0o600);
    assert_eq!(read(&home, ".cursor/mcp.json.mcp-ferry-1.bak"), JSON);
    assert_eq!(read(&home, ".cursor/mcp.json.mcp-ferry-2.bak"), first);
    assert_eq!(fs::read_dir(home.join("dotfiles")).unwrap().count(), 1);
}

#[test]
fn a_dry_run_shows_the_diff_without_other_entries_secrets_and_writes_nothing() {
    let home = Home::new();
    let original = r#"{"mcpServers": {"other": {"args": ["--api-key", "hunter2-a"], "env": {"PAT": "hunter2-b"}}}}"#;
    home.write(CURSOR, original);
    let said = run(&home, &["install", "cursor", "work", URL, "--dry-run"]);
    assert!(
        said.lines()
            .any(|line| line.starts_with('+') && line.contains(URL))
            && !said.contains("hunter2"),
        "{said}"
    );
    assert_eq!(read(&home, CURSOR), original);
    assert!(!Path::new(&home.join(COPY)).exists());
}

#[test]
fn a_file_that_cannot_be_edited_is_left_alone_and_the_message_says_why() {
    let home = Home::new();
    for (host, file, original, complaint) in [
        (
            "cursor",
            CURSOR,
            &b"{\n\"mcpServers\": {\n\"a\": {\"key\": hunter2}\n}}"[..],
            "line 3",
        ),
        (
            "cursor",
            CURSOR,
            "{\n“mcpServers”: {}}".as_bytes(),
            "curly quotes",
        ),
        ("cursor", CURSOR, b"[]", "right file"),
        ("cursor", CURSOR, br#"{"mcpServers": []}"#, "right file"),
        ("cursor", CURSOR, b"\xFF\xFE{\0}\0", "UTF-8"),
        ("codex", CODEX, b"model = 'x'\nkey = hunter2\n", "line 2"),
    ] {
        home.write(file, original);
        let said = ends_with(1, ferry(&home, &["install", host, "work", URL]));
        assert!(
            said.contains(complaint)
                && said.contains(&home.join(file))
                && !said.contains("hunter2"),
            "{said}"
        );
        assert_eq!(fs::read(home.join(file)).unwrap(), original);
    }
    files::set_mode(home.write(CURSOR, "{}"), 0o400).unwrap();
    assert_has(
        &ends_with(1, ferry(&home, &["install", "cursor", "work", URL])),
        "read-only",
    );
}

#[test]
fn installs_at_once_all_succeed() {
    let home = Home::new();
    let names = ["a", "b", "c", "d", "e", "f", "g", "h"];
    thread::scope(|scope| {
        for name in names {
            let home = &home;
            scope.spawn(move || run(home, &["install", "cursor", name, URL]));
        }
    });
    let entries = &read_json(&home, CURSOR)["mcpServers"];
    assert_eq!(entries.as_object().unwrap().len(), names.len());
}

#[test]
fn what_a_killed_install_has_left_is_gone_after_the_next() {
    let home = Home::new();
    home.write(CURSOR, JSON);
    let drafts = [
        format!("{CURSOR}.mcp-ferry-77.draft"),
        format!("{CURSOR}.mcp-ferry-1.bak.mcp-ferry-77.draft"),
        format!("{COPY}.mcp-ferry-77.draft"),
    ]
    .map(|draft| home.write(&draft, "half"));
    home.write(".cursor/mcp.json.mcp-ferry-1.bak", "");
    run(&home, &["install", "cursor", "work", URL]);
    assert!(!drafts.iter().any(|draft| Path::new(draft).exists()));
    assert_eq!(read(&home, ".cursor/mcp.json.mcp-ferry-1.bak"), JSON);
}

#[test]
fn half_an_emoji_as_node_writes_it_keeps_its_bytes() {
    let home = Home::new();
    let odd = r#""\udc00": ["cut \ud83d", "\uD83D\ud83d\ude00", "\\ud83d", "\\\ud83d\n"]"#;
    let old = format!(r#""old": {{"command": "npx", "args": ["mcp-remote", "{URL}"]}}"#);
    home.write(
        CURSOR,
        format!("{{\n  {odd},\n  \"mcpServers\": {{{old}}}\n}}\n"),
    );
    for command in [&["install", "cursor", "work", URL][..], &["migrate"]] {
        assert_has(&run(&home, command), "Wrote");
        assert_has(&read(&home, CURSOR), odd);
    }
}
