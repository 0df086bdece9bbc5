//! Short help, unknown words, and `check`'s counts.

use super::manual::subcommands;
use super::run;
use crate::fixture::Fixture;
use crate::host::{Home, Launch};

const CONFIG: &str = ".config/mcp-ferry/config.toml";

#[test]
fn short_help_fits_in_fifty_lines_with_an_example() {
    for mut words in subcommands()
        .into_iter()
        .map(|name| vec![name])
        .chain([vec![]])
    {
        words.push("-h".into());
        let mut launch = Launch::bare().env("COLUMNS", "80");
        launch.command.args(&words);
        let help = run(launch)
            .exits(0)
            .says("Examples: mcp-ferry")
            .never_says("<base_url>");
        assert!(help.stdout.lines().count() <= 50, "{}", help.stdout);
    }
    run(Launch::bare().args(&["--help"]))
        .says("<base_url>")
        .says("--cap-file");
}

#[test]
fn unknown_word_gets_a_suggestion_whatever_follows_it() {
    for rest in [
        &[][..],
        &["https://mcp.invalid/mcp"],
        &["wiki", "--json"],
        &["a", "b", "c", "d", "e"],
    ] {
        run(Launch::bare().args(&["chekc"]).args(rest))
            .exits(2)
            .says("no such command or server")
            .says("did you mean check")
            .never_says("base_url");
    }
}

#[test]
fn check_counts_as_tools_does_and_gives_a_shared_warning_once() {
    let (server, home) = (Fixture::http(), Home::new());
    let url = server.url();
    home.write(CONFIG, format!("[defaults]\ndeny-tool = ['big', 'absent']\n[servers.a]\nurl = '{url}'\n[servers.b]\nurl = '{url}'"));
    let ferry = |arguments: &[&str]| run(Launch::bare().home(&home).args(arguments)).exits(0);
    ferry(&["tools", "a"]).says("6 tools");
    ferry(&["check", "a"])
        .says("6 tools, 1 hidden")
        .never_says("7 tools");
    let rows = ferry(&["check"])
        .says("6 tools, 1 hidden")
        .says("for a, b:");
    assert_eq!(rows.stdout.matches("absent").count(), 1);
}

#[test]
fn long_help_has_the_flags_that_matter_and_points_to_the_rest() {
    let ferry = |words: &[&str]| run(Launch::bare().args(words)).exits(0);
    ferry(&["call", "--help"])
        .says("--tool-cap")
        .says("`mcp-ferry help call` has all the flags")
        .never_says("--spares");
    ferry(&["help", "call"]).says("--spares");
    ferry(&["run", "--help"]).says("--spares");
    ferry(&["login", "--help"])
        .says("--callback-port")
        .says("--scope")
        .never_says("--tool-cap")
        .never_says("--read-only");
    ferry(&["resources", "--help"])
        .says("--profile")
        .never_says("--deny-tool");
    for command in ["add", "review", "login"] {
        ferry(&[command, "--help"]).says("--project");
    }
    ferry(&["check", "-h"]).says("--host <HOST> Check the entries");
}

#[test]
fn mistyped_command_is_no_failure_of_a_server() {
    let home = Home::new();
    let ferry = |words: &[&str]| run(Launch::bare().home(&home).args(words));
    for words in [
        &["chekc", "wiki"][..],
        &["chekc", "https://mcp.invalid/mcp"],
        &["chekc", "--jsno"],
        &["inspect", "wiki"],
        &["--debug", "logs"],
    ] {
        ferry(words).exits(2);
    }
    ferry(&["logs"]).says("Nothing has been logged");
}
