//! Gives a marked secret to every flag that declares one, and to the other sources of secrets. Each
//! then goes through every command, against peers that echo it, and must show up nowhere.

mod peers;
mod sources;

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{fs, thread};

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use percent_encoding::percent_decode_str;
use serde_json::json;

use crate::fixture::cert;
use crate::host::{Launch, initialize, notification};
use peers::{Mood, Peers};
use sources::{Given, MARK, Source};

/// The user's own files, the browser's, and the private stores that are meant to hold secrets.
const MAY_HOLD_SECRETS: [&str; 6] = [
    "given",
    ".config/mcp-ferry/config.toml",
    ".cursor/mcp.json",
    "tabs",
    ".local/state/mcp-ferry/logins",
    ".local/state/mcp-ferry/launches",
];

#[test]
fn no_marked_secret_shows_in_any_output_or_file() {
    let sources = Mutex::new(sources::all());
    let leaks = Mutex::new(Vec::new());
    let next = || sources.lock().unwrap().pop();
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                while let Some(source) = next() {
                    let found = leaks_of(&source);
                    leaks.lock().unwrap().extend(found);
                }
            });
        }
    });
    let leaks = leaks.into_inner().unwrap();
    assert!(leaks.is_empty(), "\n{}", leaks.join("\n"));
}

#[test]
fn mark_is_found_in_each_spelling() {
    for before in ["", "a", "ab"] {
        let text = format!("{before}{MARK}");
        assert!(find_mark(&BASE64_STANDARD_NO_PAD.encode(text)).is_some());
    }
    assert!(find_mark("%68unter%32").is_some());
    assert!(find_mark("[redacted]").is_none());
}

fn leaks_of(source: &Source) -> Vec<String> {
    let peers = Peers::start();
    let mut trial = Trial {
        given: (source.give)(&peers),
        peers: &peers,
        leaks: Vec::new(),
    };
    peers.with_browser(|| trial.run_everything());
    if trial.given.is_sent && !peers.have_heard_mark() {
        trial
            .leaks
            .push("its secret was never sent, so nothing is shown".into());
    }
    trial.search_files(peers.home().path());
    let leaks = trial.leaks.iter();
    leaks
        .map(|leak| format!("{}: {leak}", source.name))
        .collect()
}

struct Trial<'a> {
    peers: &'a Peers,
    given: Given,
    leaks: Vec<String>,
}

impl Trial<'_> {
    fn run_everything(&mut self) {
        self.write_users_files();
        for mood in [Mood::Broken, Mood::Open] {
            self.peers.set(mood);
            self.bridge(false);
            self.reach("check", &[]);
            self.reach("tools", &["--json"]);
        }
        self.bridge(true);
        for tool in ["echo", "error"] {
            self.reach("call", &[tool]);
        }
        self.reach("resources", &[]);
        self.reach("prompts", &[]);
        self.reach("review", &["--yes"]);
        self.reach("tools", &["--no-such-flag"]);

        self.peers.set(Mood::LoginFails);
        self.bridge(false);
        self.reach("login", &[]);
        self.run(&["check", "named", "--json"]);
        self.peers.set(Mood::LoginWorks);
        self.reach("login", &["--json"]);
        self.bridge(false);
        self.run(&["logins"]);
        self.run(&["status"]);
        self.peers.set(Mood::LoginFails);
        self.run(&["check", "ours", "--host", "cursor"]);
        self.reach("logout", &[]);

        let arguments = self.arguments();
        let arguments = Vec::from_iter(arguments.iter().map(String::as_str));
        self.run(&[&["install", "cursor", "new", "--dry-run"], &arguments[..]].concat());
        self.run(&["migrate", "--dry-run"]);
        self.run(&["uninstall", "cursor", "ours"]);
        self.run(&["logs", "--json"]);
    }

    /// The source's flags, and those that make a session short and have it write all that it can.
    fn flags(&self) -> Vec<(String, Option<String>)> {
        let mut flags = Vec::new();
        for (name, value) in [
            ("ca-file", Some(cert("ca.pem"))),
            ("callback-port", Some(self.peers.callback_port())),
            ("retry-window", Some("0".into())),
            ("auth-timeout", Some("20".into())),
            ("spares", Some("0".into())),
            ("log-file", Some("~/log".into())),
            ("audit", Some("~/audit".into())),
            ("trace", Some("~/trace".into())),
            ("debug", None),
            ("lock-tools", None),
        ] {
            flags.push((name.to_owned(), value));
        }
        flags.extend(self.given.flags.clone());
        flags
    }

    fn arguments(&self) -> Vec<String> {
        let mut arguments = vec![self.given.url.clone()];
        for (name, value) in self.flags() {
            arguments.push(format!("--{name}"));
            arguments.extend(value);
        }
        arguments
    }

    /// The same settings as keys of the config file, as an entry of ours, and as one of mcp-remote's.
    fn write_users_files(&self) {
        let mut config = format!("[servers.named]\nurl = {:?}\n", self.given.url);
        for (name, value) in self.flags() {
            config += &format!(
                "{name} = {}\n",
                value.map_or(json!(true), |text| json!(text))
            );
        }
        let home = self.peers.home();
        home.write(".config/mcp-ferry/config.toml", config);

        let (arguments, env) = (self.arguments(), &self.given.variables);
        let remote = [vec!["mcp-remote".into()], arguments.clone()].concat();
        let entries = json!({
            "ours": {"command": Launch::BINARY, "args": arguments, "env": env},
            "theirs": {"command": "npx", "args": remote, "env": env},
        });
        home.write(
            ".cursor/mcp.json",
            json!({"mcpServers": entries}).to_string(),
        );
    }

    fn launch(&self) -> Launch {
        let mut launch = Launch::bare().home(self.peers.home());
        launch.command.envs(&self.given.variables);
        launch.env("BROWSER", self.peers.browser())
    }

    fn bridge(&mut self, by_name: bool) {
        let mut launch = self.launch();
        if by_name {
            launch.command.arg("named");
        } else {
            launch.command.args(self.arguments());
        }
        let mut host = launch.start();
        host.send(initialize(1));
        let opening = host.reply(1);
        let mut heard = vec![opening.raw.clone()];
        if opening.raw.contains(r#""result":"#) {
            host.send(notification("notifications/initialized", json!({})));
            heard.push(host.request("tools/list", json!({})).raw);
            for tool in peers::TOOLS {
                let params = json!({"name": tool, "_meta": {"progressToken": tool}});
                heard.push(host.request("tools/call", params).raw);
            }
        }
        host.close_stdin();
        assert_eq!(host.wait().code(), Some(0), "{}", host.stderr());
        heard.extend(host.unread().iter().map(|message| message.raw.clone()));
        self.search("the host's messages", &heard.join("\n"));
        self.search("the bridge's stderr", &host.stderr());
    }

    /// Runs a command that takes the server and its flags.
    fn reach(&mut self, command: &str, rest: &[&str]) {
        let arguments = self.arguments();
        let mut words = vec![command];
        words.extend(arguments.iter().map(String::as_str));
        self.run(&[&words, rest].concat());
    }

    fn run(&mut self, words: &[&str]) {
        let output = self.launch().args(words).output();
        let said = [output.stdout, output.stderr].concat();
        let said = String::from_utf8_lossy(&said);
        self.search(&format!("the output of {}", words[0]), &said);
    }

    fn search_files(&mut self, folder: &Path) {
        let home = self.peers.home();
        let allowed = MAY_HOLD_SECRETS.map(|name| PathBuf::from(home.join(name)));
        for file in fs::read_dir(folder).unwrap() {
            let path = file.unwrap().path();
            let is_backup = path.extension().is_some_and(|extension| extension == "bak");
            if allowed.contains(&path) || is_backup {
                continue;
            }
            if path.is_dir() {
                self.search_files(&path);
            } else if let Ok(bytes) = fs::read(&path) {
                let name = path
                    .strip_prefix(home.path())
                    .unwrap()
                    .display()
                    .to_string();
                self.search(&name, &String::from_utf8_lossy(&bytes));
            }
        }
    }

    fn search(&mut self, place: &str, text: &str) {
        if let Some(passage) = find_mark(text) {
            self.leaks.push(format!("in {place}: {passage}"));
        }
    }
}

/// The text around the first mark, in whichever spelling. The provider's own secrets count too.
fn find_mark(text: &str) -> Option<String> {
    let mut spellings = vec!["hunter2".to_owned(), sources::line_of_private_key()];
    // Base64 encodes three bytes at a time, so it depends on where in a text the mark begins.
    for offset in 0..3 {
        spellings.push(BASE64_STANDARD_NO_PAD.encode(&MARK.as_bytes()[offset..offset + 9]));
    }
    let text = percent_decode_str(text).decode_utf8_lossy();
    let position = spellings.iter().find_map(|spelling| text.find(spelling))?;
    let passage = &text.as_bytes()[position.saturating_sub(160)..text.len().min(position + 40)];
    Some(String::from_utf8_lossy(passage).replace('\n', " "))
}
