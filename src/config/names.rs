//! Which words can be a server's name, and which are commands.

/// The command that starts a bridge whatever its server is called.
pub const RUN: &str = "run";

/// `mcp-ferry WORD` runs the command of that name, even if a server has the same name.
pub const SUBCOMMANDS: [&str; 21] = [
    RUN,
    "add",
    "set",
    "remove",
    "install",
    "uninstall",
    "migrate",
    "check",
    "status",
    "logs",
    "tools",
    "call",
    "resources",
    "prompts",
    "review",
    "login",
    "logout",
    "logins",
    "completions",
    "man",
    "help",
];

/// Whether the word has the form of a server's name, as opposed to a URL.
pub fn is_name(word: &str) -> bool {
    let is_allowed = |character: char| character.is_alphanumeric() || "-_".contains(character);
    word.starts_with(char::is_alphanumeric) && word.chars().all(is_allowed)
}

/// Whether the word is meant as a URL, which may come from a variable.
pub fn is_url(word: &str) -> bool {
    word.contains("://") || word.starts_with("${")
}
