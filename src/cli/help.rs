//! Three sizes of help. `-h` has a command's own flags and an example or two, `--help` adds the
//! shared flags that matter to it, and `help COMMAND` and the man pages have everything.

use clap::{Arg, Command};

use crate::config::names::RUN;
use crate::config::{Declaration, Merge, POSITIONAL_FORM, flag_list};

const ROOT_EXAMPLES: &str = "\
Examples:
  mcp-ferry check https://example.com/mcp
  mcp-ferry add example https://example.com/mcp --to all";

/// The end of the top command's `--help`.
pub fn root_footer() -> String {
    format!(
        r#"{ROOT_EXAMPLES}

In a host's config:
  {{"mcpServers": {{"example": {{"command": "/path/to/mcp-ferry", "args": ["https://example.com/mcp"]}}}}}}

The positional form is for scripts that set every limit, and want their calls run in order:
  {POSITIONAL_FORM}

Exit codes: 0 at the end of stdin, 1 on a closed stdout or a failure, 2 on a usage error, 128+N after signal N."#
    )
}

/// The end of a subcommand's help. Each of `lines` is what follows `mcp-ferry`.
pub fn examples(lines: &[&str]) -> String {
    let lines = lines.iter().map(|line| format!("\n  mcp-ferry {line}"));
    format!("Examples:{}", String::from_iter(lines))
}

/// The help that `arguments` ask for, if it is shorter than the whole.
pub fn cut_down(mut root: Command, arguments: &[String]) -> Option<Command> {
    let is_short = arguments.iter().any(|word| word == "-h");
    let name = arguments.first()?.as_str();
    root.build();
    let (command, whole) = match root.find_subcommand(name) {
        Some(_) if name == "help" => return None,
        Some(subcommand) => (subcommand.clone(), format!("help {name}")),
        None if is_short => (root.after_help(ROOT_EXAMPLES), "--help".into()),
        None => return None,
    };
    let reaches_a_server = command
        .get_arguments()
        .any(|flag| Declaration::of(flag).selects);
    if !reaches_a_server {
        return is_short.then_some(command);
    }
    if name == RUN && !is_short {
        return None;
    }
    let examples = command.get_after_help().cloned().unwrap_or_default();
    let command = command.after_help(format!(
        "{examples}\n\n`mcp-ferry {whole}` has all the flags: credentials, OAuth, guards, proxies, limits and logs."
    ));
    Some(command.mut_args(|mut flag| {
        if !flag_list::definitions().any(|shared| shared.get_long() == flag.get_long()) {
            return flag;
        }
        let declaration = Declaration::of(&flag);
        if is_short && !declaration.is_own {
            flag = flag.help_heading("To reach the server");
        }
        let is_shown =
            declaration.is_own || declaration.is_common || (!is_short && matters_to(name, &flag));
        let is_hidden = flag.is_hide_set() || !is_shown;
        flag.hide(is_hidden)
    }))
}

/// Whether `--help` of the subcommand `name` shows this shared flag.
fn matters_to(name: &str, flag: &Arg) -> bool {
    let declaration = Declaration::of(flag);
    let is_about_tools =
        declaration.merge == Merge::ToolCredential || flag.get_help_heading() == Some("Tools");
    match name {
        _ if flag.get_long() == Some("project") => true,
        "login" => flag.get_help_heading() == Some("OAuth"),
        "logout" => declaration.chooses_account && flag.get_help_heading() == Some("OAuth"),
        "resources" | "prompts" if is_about_tools => false,
        _ => declaration.is_guard || declaration.is_usual,
    }
}
