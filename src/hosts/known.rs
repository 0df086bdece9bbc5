//! The hosts that we know. To add one, add a row here and to the tables in `docs/reference/hosts.md`.

use std::path::{Path, PathBuf};

use super::call_limit::{CallLimit, Unit};
use super::format::Format;
use super::host::{Host, Row, StartLimit};
use super::location::Base::{Applications, Home, Pointer, StorePackage, Variable, XdgConfig};
use super::location::Platform::{Linux, Windows};
use super::location::{ConfigFile, at, if_present, usual};
use super::shape::Shape;
use super::variables::Syntax;
use crate::user::environment::Environment;
use crate::user::problem::did_you_mean;

/// What most hosts have in common.
const COMMON: Row = Row {
    name: "",
    files: &[],
    project_files: &[],
    format: Format::Json,
    servers_key: "mcpServers",
    nested_servers_key: None,
    shapes: &[Shape::COMMON],
    entry_type: None,
    required_members: &[],
    variables: Syntax::None,
    lists_variables: false,
    redirect_uri: None,
    start_limit: None,
    call_limit: None,
    detach_after: None,
    rewrites_file: false,
    name_punctuation: None,
    runs_outside_wsl: false,
    joins_words_for_cmd: false,
};

const CLAUDE_DESKTOP_FILES: &[ConfigFile] = &[
    usual(&[at(
        StorePackage("Claude_"),
        "LocalCache/Roaming/Claude/claude_desktop_config.json",
    )
    .on(Windows)]),
    usual(&[at(Applications, "Claude/claude_desktop_config.json")]),
];

const CLINE_FILES: &[ConfigFile] = &[
    usual(&[
        at(Variable("CLINE_MCP_SETTINGS_PATH"), ""),
        at(
            Variable("CLINE_DATA_DIR"),
            "settings/cline_mcp_settings.json",
        ),
        at(
            Variable("CLINE_DIR"),
            "data/settings/cline_mcp_settings.json",
        ),
        at(Home, ".cline/data/settings/cline_mcp_settings.json"),
    ]),
    // Older versions keep it in VS Code's storage.
    if_present(&[at(
        Applications,
        "Code/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json",
    )]),
];

const OPENCODE_FILES: &[ConfigFile] = &[
    if_present(&[at(XdgConfig, "opencode/opencode.jsonc")]),
    usual(&[at(XdgConfig, "opencode/opencode.json")]),
    if_present(&[at(XdgConfig, "opencode/config.json")]),
    // It reads these too, and does not take them in place of the others.
    if_present(&[at(Variable("OPENCODE_CONFIG"), "")]),
    if_present(&[at(Home, ".opencode/opencode.jsonc")]),
    if_present(&[at(Home, ".opencode/opencode.json")]),
    if_present(&[at(Variable("OPENCODE_CONFIG_DIR"), "opencode.jsonc")]),
    if_present(&[at(Variable("OPENCODE_CONFIG_DIR"), "opencode.json")]),
];

static HOSTS: [Host; 13] = [
    Host(&Row {
        name: "claude-desktop",
        files: CLAUDE_DESKTOP_FILES,
        detach_after: Some("50s"),
        rewrites_file: true,
        runs_outside_wsl: true,
        ..COMMON
    }),
    Host(&Row {
        name: "claude-code",
        project_files: &[".mcp.json"],
        redirect_uri: Some("http://localhost/callback"),
        files: &[usual(&[
            at(Variable("CLAUDE_CONFIG_DIR"), ".claude.json"),
            at(Home, ".claude.json"),
        ])],
        entry_type: Some("stdio"),
        variables: Syntax::Braces,
        rewrites_file: true,
        ..COMMON
    }),
    Host(&Row {
        name: "cursor",
        project_files: &[".cursor/mcp.json"],
        redirect_uri: Some("http://localhost:8787/callback"),
        files: &[usual(&[at(Home, ".cursor/mcp.json")])],
        entry_type: Some("stdio"),
        variables: Syntax::Editor,
        ..COMMON
    }),
    Host(&Row {
        name: "vscode",
        project_files: &[".vscode/mcp.json"],
        files: &[usual(&[at(Applications, "Code/User/mcp.json")])],
        servers_key: "servers",
        entry_type: Some("stdio"),
        variables: Syntax::Editor,
        ..COMMON
    }),
    Host(&Row {
        name: "codex",
        project_files: &[".codex/config.toml"],
        lists_variables: true,
        redirect_uri: Some("http://127.0.0.1/callback"),
        files: &[usual(&[
            at(Variable("CODEX_HOME"), "config.toml"),
            at(Home, ".codex/config.toml"),
        ])],
        format: Format::Toml,
        servers_key: "mcp_servers",
        start_limit: Some(StartLimit {
            key: "startup_timeout_sec",
            older_key: "startup_timeout_ms",
            value: 60,
        }),
        call_limit: Some(CallLimit::new("tool_timeout_sec", Unit::Seconds, 300)),
        name_punctuation: Some("-_.:@/"),
        ..COMMON
    }),
    Host(&Row {
        name: "gemini",
        project_files: &[".gemini/settings.json"],
        redirect_uri: Some("http://localhost:7777/oauth/callback"),
        files: &[usual(&[
            at(Variable("GEMINI_CLI_HOME"), ".gemini/settings.json"),
            at(Home, ".gemini/settings.json"),
        ])],
        variables: Syntax::Shell,
        call_limit: Some(CallLimit::new("timeout", Unit::Milliseconds, 600)),
        ..COMMON
    }),
    Host(&Row {
        name: "opencode",
        project_files: &[
            ".opencode/opencode.jsonc",
            ".opencode/opencode.json",
            "opencode.jsonc",
            "opencode.json",
        ],
        redirect_uri: Some("http://127.0.0.1:19876/mcp/oauth/callback"),
        files: OPENCODE_FILES,
        servers_key: "mcp",
        nested_servers_key: Some("servers"),
        shapes: &[Shape {
            args: None,
            variables: "environment",
            ..Shape::COMMON
        }],
        entry_type: Some("local"),
        variables: Syntax::Opencode,
        call_limit: Some(CallLimit {
            parts: &["execution", "catalog"],
            for_all_servers: &["/experimental/mcp_timeout", "/mcp/timeout/execution"],
            ..CallLimit::new("timeout", Unit::Milliseconds, 60)
        }),
        ..COMMON
    }),
    Host(&Row {
        name: "zed",
        project_files: &[".zed/settings.json"],
        redirect_uri: Some("http://127.0.0.1/callback"),
        files: &[
            usual(&[
                at(Applications, "Zed/settings.json").on(Windows),
                at(XdgConfig, "zed/settings.json").on(Linux),
                at(Home, ".config/zed/settings.json"),
            ]),
            // Its Flatpak.
            if_present(&[at(Home, ".var/app/dev.zed.Zed/config/zed/settings.json")]),
        ],
        servers_key: "context_servers",
        shapes: &[
            Shape::COMMON,
            Shape {
                parent: Some("command"),
                program: "path",
                ..Shape::COMMON
            },
        ],
        call_limit: Some(CallLimit {
            max_seconds: 600,
            for_all_servers: &["/context_server_timeout"],
            ..CallLimit::new("timeout", Unit::Seconds, 60)
        }),
        ..COMMON
    }),
    Host(&Row {
        name: "windsurf",
        project_files: &[".devin/mcp_config.json"],
        files: &[
            if_present(&[
                at(Applications, "devin/mcp_config.json").on(Windows),
                at(XdgConfig, "devin/mcp_config.json"),
            ]),
            usual(&[at(Home, ".codeium/windsurf/mcp_config.json")]),
        ],
        variables: Syntax::Windsurf,
        ..COMMON
    }),
    Host(&Row {
        name: "cline",
        files: CLINE_FILES,
        shapes: &[
            Shape::COMMON,
            Shape {
                parent: Some("transport"),
                ..Shape::COMMON
            },
        ],
        variables: Syntax::EnvOnly,
        joins_words_for_cmd: true,
        call_limit: Some(CallLimit {
            max_seconds: 3600,
            ..CallLimit::new("timeout", Unit::Seconds, 60)
        }),
        ..COMMON
    }),
    Host(&Row {
        name: "kiro",
        project_files: &[".kiro/settings/mcp.json"],
        files: &[usual(&[at(Home, ".kiro/settings/mcp.json")])],
        detach_after: Some("50s"),
        variables: Syntax::Braces,
        ..COMMON
    }),
    Host(&Row {
        name: "lm-studio",
        files: &[usual(&[
            at(Variable("LMSTUDIO_HOME"), "mcp.json"),
            at(Pointer(".lmstudio-home-pointer"), "mcp.json"),
            at(Home, ".lmstudio/mcp.json"),
        ])],
        call_limit: Some(CallLimit::new("timeout", Unit::Milliseconds, 60)),
        ..COMMON
    }),
    Host(&Row {
        name: "copilot-cli",
        files: &[usual(&[
            at(Variable("COPILOT_HOME"), "mcp-config.json"),
            at(Home, ".copilot/mcp-config.json"),
        ])],
        entry_type: Some("local"),
        required_members: &[("tools", r#"["*"]"#)],
        variables: Syntax::Shell,
        call_limit: Some(CallLimit::new("timeout", Unit::Milliseconds, 30)),
        ..COMMON
    }),
];

impl Host {
    pub fn all() -> impl Iterator<Item = Self> {
        HOSTS.iter().copied()
    }

    /// The hosts that have a file on this machine, or a folder of their own for one.
    ///
    /// In a project, it is those of them that can have a file there, and those that have one.
    pub fn present(environment: &Environment) -> Vec<Self> {
        if environment.project().is_some() {
            let on_machine = Self::present(&environment.clone().with_project(None));
            let is_present = |host: &Self| {
                let files = host.files(None, environment).unwrap_or_default();
                files
                    .iter()
                    .any(|file| file.exists() || on_machine.contains(host))
            };
            return Self::all().filter(is_present).collect();
        }
        let home = environment.home();
        let is_there = |path: &PathBuf| {
            let folder = path
                .parent()
                .filter(|folder| Some(*folder) != home.as_deref());
            path.exists() || folder.is_some_and(Path::is_dir)
        };
        let is_present = |host: &Self| {
            host.files(None, environment)
                .unwrap_or_default()
                .iter()
                .any(is_there)
        };
        Self::all().filter(is_present).collect()
    }

    /// The host of that name, in any letter case.
    pub fn named(word: &str) -> Option<Self> {
        Self::all().find(|host| host.name().eq_ignore_ascii_case(word))
    }

    /// "did you mean …?", if `word` is close to a host's name.
    pub fn did_you_mean(word: &str) -> Option<String> {
        did_you_mean(word, Self::all().map(Self::name))
    }

    /// Every host's name, for a message.
    pub fn names() -> String {
        Self::all().map(Self::name).collect::<Vec<_>>().join(", ")
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::Path;

    use super::*;
    use crate::hosts::location::{Machine, Platform};
    use crate::user::environment::Environment;

    /// A host's files on a machine whose home folder is `home`, each as a path from there.
    fn files(host: &str, platform: Platform, home: &Path) -> Vec<String> {
        let environment = Environment::bare().with_variables([
            ("APPDATA".into(), home.join("My Roaming")),
            ("LOCALAPPDATA".into(), home.join("My Local")),
        ]);
        let machine = Machine {
            platform,
            home: home.into(),
            environment: &environment,
        };
        let files = machine.find(Host::named(host).unwrap().0.files);
        let from_home = |path: &Path| path.strip_prefix(home).unwrap().display().to_string();
        let files = files.iter().map(|path| from_home(path).replace('\\', "/"));
        files.collect()
    }

    #[test]
    fn each_platform_has_its_own_folders() {
        let home = tempfile::tempdir().unwrap();
        let claude = "Claude/claude_desktop_config.json";
        for (host, platform, folder, file) in [
            ("claude-desktop", Windows, "My Roaming", claude),
            (
                "claude-desktop",
                Platform::Mac,
                "Library/Application Support",
                claude,
            ),
            ("claude-desktop", Linux, ".config", claude),
            ("vscode", Windows, "My Roaming", "Code/User/mcp.json"),
            ("zed", Windows, "My Roaming", "Zed/settings.json"),
            ("zed", Platform::Mac, ".config", "zed/settings.json"),
            ("opencode", Windows, ".config", "opencode/opencode.json"),
            ("cursor", Windows, ".cursor", "mcp.json"),
        ] {
            assert_eq!(
                files(host, platform, home.path()),
                [format!("{folder}/{file}")]
            );
        }
    }

    #[test]
    fn store_build_of_claude_desktop_is_preferred_once_it_is_installed() {
        let home = tempfile::tempdir().unwrap();
        let create = |file: &str| {
            let path = home.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, "{}").unwrap();
        };
        let found = || files("claude-desktop", Windows, home.path());
        let plain = "My Roaming/Claude/claude_desktop_config.json";
        let store =
            "My Local/Packages/Claude_x1/LocalCache/Roaming/Claude/claude_desktop_config.json";

        create("My Local/Packages/ClaudeTool_x1/other");
        assert_eq!(found(), [plain]);
        create("My Local/Packages/Claude_x1/other");
        assert_eq!(found(), [store]);
        create(plain);
        create(store);
        assert_eq!(found(), [store, plain]);
    }

    #[test]
    fn every_row_has_a_file_on_every_platform_and_a_valid_blank_entry() {
        let home = tempfile::tempdir().unwrap();
        for host in Host::all() {
            for platform in [Linux, Platform::Mac, Windows] {
                assert_eq!(files(host.name(), platform, home.path()).len(), 1, "{host}");
            }
            assert!(!host.blank_entry().to_string().contains("null"), "{host}");
        }
    }
}
