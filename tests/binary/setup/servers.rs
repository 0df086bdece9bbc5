//! One list of servers: `set`, `remove`, the names that `status` shows, and `uninstall --purge`.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::add::{json_of, private_files};
use super::{
    CODEX, CONFIG, CURSOR, GEMINI, URL, assert_has, ends_with, entry, ferry, launch, read, run,
    write_entries,
};
use crate::fixture::Fixture;
use crate::host::{Home, Launch};

fn ours(args: &[&str]) -> Value {
    json!({"command": Launch::BINARY, "args": args})
}

#[test]
fn set_changes_only_its_keys() {
    let home = Home::new();
    let before = format!(
        "# mine\n[servers.wiki]\nurl = '{URL}'  # where\ntimeout = 5  # seconds\nignore-tool = [\n  'a',  # why\n]\n\
         cap-file = 'old'\nheader = ['X-Team: a', 'X-Env: b']\n\n[servers.wiki.tools]\ndeploy = 'cap'\nother = 'cap'\n\n# next\n[servers.z]\nurl = '{URL}'\n"
    );
    home.write(CONFIG, &before);
    let set = [
        "set",
        "wiki",
        "--timeout=2m",
        "--deny-tool=b",
        "--read-only",
        "-Hx-team: c",
        "--cap-command=$(vault)",
        "--tool-cap-command=deploy=$(vault)",
    ];
    ends_with(0, ferry(&home, &set).args(&["--dry-run"]));
    assert_eq!(read(&home, CONFIG), before);
    run(&home, &set);
    let after = read(&home, CONFIG);
    for kept in [
        "# mine\n",
        "# where",
        "timeout = \"2m\"  # seconds",
        "'a',  # why\n  \"b\"",
        "read-only = true",
        "['X-Env: b', \"x-team: c\"]",
        "other = 'cap'\n\n# next",
    ] {
        assert_has(&after, kept);
    }
    assert!(
        !after.contains("'old'") && !after.contains("deploy = "),
        "{after}"
    );
    assert_has(&run(&home, &set), "is up to date");

    run(
        &home,
        &[
            "set",
            "wiki",
            "--unset=read-only",
            "--unset=header=X-Env",
            "--unset=deny-tool",
        ],
    );
    let after = read(&home, CONFIG);
    for gone in ["read-only", "X-Env", "ignore-tool"] {
        assert!(!after.contains(gone), "{after}");
    }
    for (wrong, said) in [
        ("--unset=timout", "did you mean timeout?"),
        ("--unset=url", "has no url"),
        ("--client-key=k", "is missing"),
    ] {
        assert_has(&ends_with(2, ferry(&home, &["set", "wiki", wrong])), said);
    }
    assert_has(
        &ends_with(2, ferry(&home, &["set", "wikki", "--ipv4"])),
        "did you mean wiki?",
    );
    assert_eq!(read(&home, CONFIG), after);
}

#[test]
fn secret_is_replaced_in_its_file_which_goes_with_the_last() {
    let home = Home::new();
    run(
        &home,
        &["add", "wiki", URL, "--no-check", "-HX-Key: hunter2"],
    );
    let config = read(&home, CONFIG);
    assert!(!run(&home, &["set", "wiki", "-Hx-key: hunter3"]).contains("hunter"));
    assert_eq!(read(&home, CONFIG), config);
    let private = fs::read_to_string(&private_files(&home)[0]).unwrap();
    assert_eq!(private, "header = [\"x-key: hunter3\"]\n");
    run(&home, &["set", "wiki", "--unset", "header"]);
    assert!(private_files(&home).is_empty() && !read(&home, CONFIG).contains("secrets"));
}

#[test]
fn remove_takes_a_server_out_of_the_config_and_every_host() {
    let home = Home::new();
    write_entries(
        &home,
        GEMINI,
        json!({"alias": ours(&["run", "wiki"]), "wiki": {"command": "other"}}),
    );
    run(&home, &["add", "stays", URL, "--no-check", "--to=cursor"]);
    let (config, cursor) = (read(&home, CONFIG), read(&home, CURSOR));
    run(
        &home,
        &[
            "add",
            "wiki",
            URL,
            "--no-check",
            "--to=cursor,codex",
            "-HX-Key: hunter2",
        ],
    );
    run(&home, &["remove", "wiki", "--dry-run"]);
    assert_has(&read(&home, CODEX), "wiki");

    let outcome = json_of(&home, 0, &["remove", "wiki"]);
    assert_eq!(outcome["files"].as_array().unwrap().len(), 3);
    assert_eq!((read(&home, CONFIG), read(&home, CURSOR)), (config, cursor));
    assert_eq!(entry(&home, GEMINI, "alias"), Value::Null);
    assert_eq!(entry(&home, GEMINI, "wiki")["command"], "other");
    assert!(private_files(&home).is_empty());
}

#[test]
fn name_of_an_entry_works_in_every_command_with_its_flags_variables_and_folder() {
    let (server, home) = (Fixture::http(), Home::new());
    home.write("work/cap", "from-its-folder");
    let mut own = ours(&[
        &server.url(),
        "-HX-Key:${KEY}",
        "--cap-file=cap",
        "--deny-tool",
        "big",
    ]);
    own["env"] = json!({"KEY": "the-entrys"});
    own["cwd"] = home.join("work").into();
    for file in [CURSOR, GEMINI] {
        write_entries(&home, file, json!({"my wiki": own}));
    }
    run(&home, &["call", "my wiki", "whoami"]);
    let call = server.wait_for("tools/call");
    assert_eq!(call.header("x-key"), Some("the-entrys"));
    assert_eq!(call.header("authorization"), Some("Bearer from-its-folder"));
    assert_has(&run(&home, &["check", "my wiki"]), "1 hidden");
    assert_eq!(json_of(&home, 0, &["check"])[0]["name"], "my wiki");
    assert_eq!(
        json_of(&home, 0, &["check", "--host=all"])[1]["name"],
        "gemini:my wiki"
    );
    for command in ["resources", "prompts", "logout", "logs"] {
        run(&home, &[command, "my wiki"]);
    }
    assert_has(
        &ends_with(2, ferry(&home, &["tools", "my wikki"])),
        "did you mean my wiki?",
    );

    run(&home, &["set", "my wiki", "--read-only"]);
    run(&home, &["set", "my wiki", "--unset=deny-tool"]);
    let status = json_of(&home, 0, &["status"]);
    assert_eq!(status["servers"][0]["guards"], json!(["read-only"]));
    assert_eq!(status["servers"][0]["hosts"].as_array().unwrap().len(), 2);
    run(&home, &["remove", "my wiki"]);
    assert_eq!(json_of(&home, 0, &["status"])["servers"], json!([]));
}

#[test]
fn name_that_means_two_things_lists_both() {
    let (server, other, home) = (Fixture::http(), Fixture::http(), Home::new());
    home.write(
        CONFIG,
        format!("[servers.wiki]\nurl = '{}'\n", server.url()),
    );
    write_entries(&home, CURSOR, json!({"wiki": ours(&[&other.url()])}));
    write_entries(&home, GEMINI, json!({"wiki": ours(&["run", "wiki"])}));
    for command in ["tools", "login", "remove"] {
        let said = ends_with(2, ferry(&home, &[command, "wiki"]));
        assert_has(
            &said,
            &format!(
                "config:wiki ({}) or cursor:wiki ({})",
                server.url(),
                other.url()
            ),
        );
    }
    run(&home, &["call", "cursor:wiki", "whoami"]);
    assert_eq!(
        (server.count("tools/call"), other.count("tools/call")),
        (0, 1)
    );
    run(&home, &["check", "--host=gemini"]);
    assert_eq!(json_of(&home, 0, &["check"]).as_array().unwrap().len(), 2);
    run(&home, &["remove", "config:wiki"]);
    assert_eq!(entry(&home, GEMINI, "wiki"), Value::Null);
    run(&home, &["tools", "wiki"]);
}

#[test]
fn named_server_gets_the_variable_that_only_its_entry_has() {
    let (server, home) = (Fixture::http(), Home::new());
    home.write(
        CONFIG,
        format!(
            "[servers.wiki]\nurl = '{}'\nheader = 'X-Key:${{KEY}}'\n",
            server.url()
        ),
    );
    let mut own = ours(&["run", "wiki"]);
    own["env"] = json!({"KEY": "the-entrys"});
    write_entries(&home, CURSOR, json!({"wiki": own}));
    run(&home, &["check"]);
    write_entries(&home, GEMINI, json!({"wiki": ours(&["run", "wiki"])}));
    run(&home, &["tools", "wiki"]);
    ends_with(1, ferry(&home, &["check", "--host=gemini"]));
}

#[test]
fn purge_lists_asks_and_leaves_only_what_is_the_users() {
    let (server, home) = (Fixture::http(), Home::new());
    write_entries(&home, CURSOR, json!({"other": {"command": "other"}}));
    let before = read(&home, CURSOR);
    run(&home, &["add", "wiki", &server.url(), "--to=cursor,codex"]);
    ferry(&home, &["run", "wiki"]).ready().finish();
    let said = ends_with(1, ferry(&home, &["uninstall", "--purge"]));
    assert_has(&said, "mcp.json.mcp-ferry-1.bak");
    assert_has(&said, "add --yes");
    assert_has(&read(&home, CURSOR), "wiki");

    run(&home, &["uninstall", "--purge", "--yes"]);
    assert_eq!(read(&home, CURSOR), before);
    for folder in [".cursor", ".codex"] {
        assert_eq!(fs::read_dir(home.join(folder)).unwrap().count(), 1);
    }
    for folder in [".local/state", ".local/share", ".cache"] {
        assert!(!Path::new(&home.join(folder)).join("mcp-ferry").exists());
    }
    assert_has(&read(&home, CONFIG), "wiki");
    assert_has(&run(&home, &["uninstall", "--purge"]), "nothing to remove");
}

#[test]
fn new_tokens_in_a_variable_do_not_pile_up_stored_lists() {
    let (server, home) = (Fixture::http(), Home::new());
    let url = server.url();
    let launch = |header: &str, token: u32| {
        let launch = ferry(&home, &[&url, "--header", header]);
        launch.env("KEY", format!("token-{token}")).ready().finish();
    };
    launch("X-Other:${KEY}", 0);
    for token in 0..6 {
        launch("X-Key:${KEY}", token);
    }
    let files = fs::read_dir(home.join(".cache/mcp-ferry")).unwrap();
    assert_eq!(files.count(), 1 + 3);
}

#[test]
fn set_reaches_an_entry_of_another_name_and_no_namesake() {
    let home = Home::new();
    home.write(CONFIG, format!("[servers.wiki]\nurl = '{URL}'\n"));
    let namesake = ours(&["https://other.example.com/mcp"]);
    write_entries(
        &home,
        CURSOR,
        json!({"notes": ours(&["run", "wiki"]), "wiki": namesake}),
    );
    let set = ["set", "config:wiki", "-HX-Team: ${TEAM}"];
    ends_with(0, ferry(&home, &set).env("TEAM", "blue"));
    assert_has(&entry(&home, CURSOR, "notes").to_string(), "\"env\"");
    assert_eq!(entry(&home, CURSOR, "wiki"), namesake);
}

#[test]
fn set_takes_no_credential_along_to_another_origin() {
    let home = Home::new();
    let before = format!("[servers.wiki]\nurl = '{URL}'\ncap-file = 'token'\n");
    home.write(CONFIG, &before);
    let set = ["set", "wiki", "https://other.example.com/mcp"];
    ends_with(2, ferry(&home, &set));
    assert_eq!(read(&home, CONFIG), before);
    ends_with(0, ferry(&home, &set).args(&["--unset=cap-file"]));
    assert_has(&read(&home, CONFIG), "other.example.com");
}

#[test]
#[cfg_attr(windows, ignore = "its command is for sh")]
fn run_starts_a_hosts_entry_with_its_flags_variables_and_folder() {
    let (server, home) = (Fixture::http(), Home::new());
    home.write("work/start", "ec");
    let mut own = ours(&[
        &server.url(),
        "--cap-command=echo $(cat start)$END",
        "--deny-tool=big",
    ]);
    own["env"] = json!({"END": "ila", "PATH": "/usr/bin:/bin"});
    own["cwd"] = home.join("work").into();
    write_entries(&home, CURSOR, json!({"wiki": own}));
    for words in [&["run", "wiki"][..], &["run", "cursor:wiki"], &["wiki"]] {
        let mut host = ferry(&home, words).args(&["--deny-tool=progress"]).ready();
        assert_eq!(host.call("whoami", json!({})).text(), "alice");
        let tools = host.request("tools/list", json!({}));
        let names = tools["result"]["tools"].as_array().unwrap().iter();
        let names: Vec<_> = names.map(|tool| tool["name"].as_str().unwrap()).collect();
        assert!(names.contains(&"echo") && !names.contains(&"big") && !names.contains(&"progress"));
    }
    home.write(
        CONFIG,
        format!("[servers.wiki]\nurl = '{}'\n", server.url()),
    );
    ferry(&home, &["run", "config:wiki"]).ready().assert_works();
}

#[test]
fn run_puts_no_namesake_in_the_place_of_a_server_that_has_gone() {
    let (server, home) = (Fixture::http(), Home::new());
    let entries =
        json!({"wiki": ours(&["run", "wiki"]), "a": ours(&["run", "b"]), "b": ours(&["run", "a"])});
    write_entries(&home, CURSOR, entries);
    write_entries(&home, GEMINI, json!({"wiki": ours(&[&server.url()])}));
    for name in ["wiki", "a", "cursor:a"] {
        assert_has(
            &ends_with(2, ferry(&home, &["run", name])),
            "neither a URL nor a name",
        );
    }
    assert_eq!(server.connections(), 0);
}

#[test]
fn install_copies_a_hosts_entry_with_secrets_of_its_own() {
    let (server, home) = (Fixture::http(), Home::new());
    let url = format!("{}?api_key=hunter2-url", server.url());
    let install = ferry(
        &home,
        &["install", "cursor", "wiki", &url, "--deny-tool=big"],
    );
    let install = install.args(&["-HAuthorization: Bearer hunter2-typed", "-HX-Key:${KEY}"]);
    ends_with(0, install.env("KEY", "hunter2-variable"));

    let said = run(&home, &["install", "cursor,gemini", "wiki"]);
    assert!(!(said + &read(&home, GEMINI)).contains("hunter2"));
    run(&home, &["install", "codex", "cursor:wiki", "--read-only"]);
    assert_has(&read(&home, CODEX), r#""--deny-tool", "big""#);
    assert_has(&read(&home, CODEX), "--read-only");
    run(&home, &["uninstall", "cursor", "wiki"]);

    launch(&home, &entry(&home, GEMINI, "wiki"))
        .ready()
        .call("whoami", json!({}));
    let call = server.wait_for("tools/call");
    assert_eq!(call.header("authorization"), Some("Bearer hunter2-typed"));
    assert_eq!(call.header("x-key"), Some("hunter2-variable"));
    assert_has(&call.target, "api_key=hunter2-url");
}

#[test]
fn install_copies_paths_from_the_entrys_folder_and_nothing_that_only_its_host_knows() {
    let home = Home::new();
    let mut own = ours(&[URL, "--cap-file=cap", "-HX-Key:${env:KEY}"]);
    own["cwd"] = home.join("work").into();
    let asking = ours(&[URL, "-HX-Key:${input:key}"]);
    write_entries(&home, CURSOR, json!({"wiki": own, "asking": asking}));
    run(&home, &["install", "gemini", "wiki"]);
    let expected = json!([
        URL,
        "--cap-file",
        home.join("work/cap"),
        "--header",
        "X-Key:${KEY}"
    ]);
    assert_eq!(entry(&home, GEMINI, "wiki")["args"], expected);
    let install = ferry(&home, &["install", "gemini", "asking"]);
    assert_has(&ends_with(2, install), "only its host can fill in");
}

#[test]
fn renamed_entry_is_explained_and_gets_no_twin() {
    let home = Home::new();
    home.write(
        CONFIG,
        format!("[servers.gh]\nurl = '{URL}'\n[servers.gh-2]\nurl = '{URL}/2'\n"),
    );
    write_entries(&home, CURSOR, json!({"gh": ours(&["run", "gh-2"])}));
    assert_has(
        &ends_with(2, ferry(&home, &["remove", "gh"])),
        "gh in the config file, and the entry gh in cursor, which runs the server gh-2",
    );
    run(&home, &["install", "all", "--all"]);
    assert_eq!(entry(&home, CURSOR, "gh-2"), Value::Null);
    assert_eq!(entry(&home, CURSOR, "gh")["args"], json!(["run", "gh-2"]));
}

#[test]
fn status_tells_claude_codes_entries_apart() {
    let home = Home::new();
    let servers = json!({"wiki": ours(&[URL])});
    let file = json!({"mcpServers": servers, "projects": {"/app": {"mcpServers": servers}}});
    home.write(super::CLAUDE_CODE, file.to_string());
    assert_has(
        &run(&home, &["status"]),
        "claude-code, claude-code (in /app)",
    );
}

#[test]
fn set_takes_no_oauth_client_parameter_or_key_along_to_another_origin() {
    let home = Home::new();
    let set = ["set", "wiki", "https://other.invalid/mcp"];
    let client = r#"static-oauth-client-info = '{"client_id":"me"}'"#;
    for (url, setting, key) in [
        (URL, "authorize-param = 'tenant=a'", "authorize-param"),
        (URL, client, "static-oauth-client-info"),
        (
            URL,
            &format!("{client}\nprivate-key-file = 'key'"),
            "private-key-file",
        ),
        (URL, "resource = 'https://mcp.invalid'", "resource"),
        ("https://${UNSET}/mcp", "cap-file = 'token'", "cap-file"),
    ] {
        let before = format!("[servers.wiki]\nurl = '{url}'\n{setting}\n");
        home.write(CONFIG, &before);
        assert_has(&ends_with(2, ferry(&home, &set)), &format!("--unset {key}"));
        assert_eq!(read(&home, CONFIG), before);
    }

    home.write(
        CONFIG,
        format!("[defaults]\nheader = 'X-Team: a'\n[servers.wiki]\nurl = '{URL}'\n"),
    );
    write_entries(
        &home,
        CURSOR,
        json!({"wiki": ours(&["run", "wiki", "-HX-Key:${KEY}"])}),
    );
    let said = ends_with(2, ferry(&home, &set));
    assert_has(&said, "`mcp-ferry set cursor:wiki --unset header`");
    run(&home, &["set", "cursor:wiki", "--unset", "header"]);
    run(&home, &set);
}

#[test]
fn unset_removes_the_secrets_that_were_recorded_for_it() {
    let secrets = |home: &Home| {
        let folders = private_files(home).into_iter();
        folders
            .flat_map(|folder| fs::read_dir(folder).unwrap())
            .count()
    };
    let headers = ["-HX-Key:${KEY}", "-HX-Token:${TOKEN}"];
    for command in [
        &["add", "wiki", URL, "--no-check", "--to=cursor"][..],
        &[
            "install",
            "cursor",
            "wiki",
            URL,
            "-HAuthorization: Bearer hunter2",
        ],
    ] {
        let home = Home::new();
        let first = ferry(&home, command).args(&headers);
        ends_with(
            0,
            first
                .env("KEY", "hunter2-key")
                .env("TOKEN", "hunter2-token"),
        );
        let count = secrets(&home);
        run(&home, &["set", "wiki", "--unset=header=X-Key", "--dry-run"]);
        assert_eq!(secrets(&home), count);
        run(&home, &["set", "wiki", "--unset=header=X-Key"]);
        assert_eq!(secrets(&home), count - 1);
        run(&home, &["set", "wiki", "--unset=header", "--read-only"]);
        assert_eq!(secrets(&home), 0);
        assert!(!read(&home, CURSOR).contains("secrets"));
    }
}

#[test]
fn unset_on_an_included_server_lists_no_keys() {
    let home = Home::new();
    home.write(CONFIG, "include = '~/team.toml'\n");
    home.write(
        "team.toml",
        format!("[servers.wiki]\nurl = '{URL}'\nread-only = true\n"),
    );
    let said = ends_with(2, ferry(&home, &["set", "wiki", "--unset=read-only"]));
    assert_has(&said, "tip: to lift a setting");
}

#[test]
fn remove_takes_the_servers_own_comments_along_and_no_others() {
    let home = Home::new();
    let table = |name| format!("# {name}\n[servers.{name}]\n# where {name} is\nurl = '{URL}'\n");
    let start = "#:schema config.json\n# all of mine\n\n";
    home.write(
        CONFIG,
        format!("{start}{}\n{}\n{}", table("a"), table("b"), table("c")),
    );
    run(&home, &["remove", "b"]);
    assert_eq!(
        read(&home, CONFIG),
        format!("{start}{}\n{}", table("a"), table("c"))
    );
    run(&home, &["remove", "a"]);
    assert_eq!(read(&home, CONFIG), format!("{start}{}", table("c")));
}

#[test]
fn purge_leaves_a_config_file_that_names_no_secret_of_ours() {
    let home = Home::new();
    run(
        &home,
        &[
            "add",
            "wiki",
            URL,
            "--no-check",
            "-HX-Key: hunter2",
            "--read-only",
        ],
    );
    let before = read(&home, CONFIG);
    run(&home, &["uninstall", "--purge", "--dry-run"]);
    assert_eq!(read(&home, CONFIG), before);
    run(&home, &["uninstall", "--purge", "--yes"]);
    let table = format!("[servers.wiki]\nurl = \"{URL}\"\nread-only = true\n");
    assert_eq!(read(&home, CONFIG), table);
}

#[test]
fn bare_check_covers_an_entry_that_stands_in_for_its_table() {
    let (server, home) = (Fixture::http(), Home::new());
    let table = format!(
        "[servers.wiki]\nurl = '{}'\ncap-file = 'cap'\nheader = 'X-Key:${{KEY}}'\n",
        server.url()
    );
    home.write(CONFIG, table);
    home.write(".config/mcp-ferry/cap", "token");
    let mut own = ours(&["run", "wiki"]);
    own["env"] = json!({"KEY": "the-entrys"});
    write_entries(&home, CURSOR, json!({"wiki": own}));
    assert_eq!(json_of(&home, 0, &["check"]).as_array().unwrap().len(), 1);
    assert_eq!(
        server.wait_for("tools/list").header("x-key"),
        Some("the-entrys")
    );
}

#[test]
fn missing_lock_file_is_for_review_to_make() {
    let (server, home) = (Fixture::http(), Home::new());
    let said = run(
        &home,
        &[
            "install",
            "cursor",
            "wiki",
            &server.url(),
            "--lock-file=tools.lock",
        ],
    );
    assert!(!said.contains("create it"), "{said}");
    let said = said.replace("` makes it", " --yes`");
    ends_with(0, super::suggested(&home, &said, "mcp-ferry review"));
    assert_has(&read(&home, "tools.lock"), "whoami");
}
