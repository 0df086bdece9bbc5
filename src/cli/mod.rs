//! The command line: chooses what this process is to be, and runs the subcommands.

mod add;
mod arguments;
mod bridge;
mod call;
mod check;
mod config_edit;
mod content;
mod edit;
mod exit;
mod first_word;
mod form;
mod help;
mod host_era;
mod host_list;
mod inner_bridge;
mod input;
mod install;
mod keyboard;
mod listing;
mod login;
mod logins;
mod logs;
mod manual;
mod migrate;
mod outcome;
mod progress_display;
mod prompts;
mod purge;
mod remove;
mod request_error;
mod resources;
mod review;
mod schema;
mod servers;
mod session;
mod set;
mod status;
mod terminal;
mod tools;
mod uninstall;

use std::env;
use std::process::ExitCode;
use std::time::SystemTime;

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser, Subcommand};

use crate::config::parse_errors;
use crate::credential::aws;
use crate::supervisor::{HELPER_ARGUMENT, WORKER_ARGUMENT};
use crate::user::environment::Environment;
use crate::{helper, hosts, sys, worker};
use exit::{Error, Exit};
use help::examples;

const USAGE: &str = "mcp-ferry [run] <URL|NAME> [flags]\n       mcp-ferry <COMMAND> ...";

/// Carries MCP between a host on stdin and stdout and a remote server over HTTPS.
#[derive(Parser)]
#[command(name = "mcp-ferry", version, max_term_width = 120)]
#[command(override_usage = USAGE, after_help = help::root_footer())]
#[command(args_override_self = true, args_conflicts_with_subcommands = true)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    bridge: bridge::Bridge,
}

// `defer` builds a subcommand's arguments only when it is used, so that the bridge starts fast.
#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Start the bridge, whatever the server is called
    #[command(after_help = examples(&["run wiki", "run https://example.com/mcp --read-only"]))]
    Run(bridge::Bridge),
    /// Check a server, log in, name it in the config file and install it
    #[command(after_help = examples(&["add wiki https://example.com/mcp", "add wiki https://example.com/mcp --read-only --to all"]))]
    Add(add::Add),
    /// Change a server's settings
    #[command(after_help = examples(&["set wiki --read-only --timeout 2m", "set wiki --unset read-only"]))]
    Set(set::Set),
    /// Take a server out of the config file and every host
    #[command(after_help = examples(&["remove wiki --dry-run"]))]
    Remove(remove::Remove),
    /// Add a server to a host's config
    #[command(after_help = examples(&["install claude-desktop wiki https://example.com/mcp", "install cursor,codex wiki --dry-run"]))]
    Install(install::Install),
    /// Remove a server from a host's config
    #[command(after_help = examples(&["uninstall cursor wiki", "uninstall --purge"]))]
    Uninstall(uninstall::Uninstall),
    /// Switch mcp-remote entries to mcp-ferry, logins included
    #[command(after_help = examples(&["migrate --dry-run", "migrate claude-desktop --undo"]))]
    Migrate(migrate::Migrate),
    /// Test each step of the way to a server, and say what to fix
    #[command(after_help = examples(&["check https://example.com/mcp", "check --host cursor"]))]
    Check(check::Check),
    /// Show each server's hosts, login, last success and last failure
    #[command(after_help = examples(&["status"]))]
    Status(status::Status),
    /// Show what the bridges have logged
    #[command(after_help = examples(&["logs wiki --since yesterday --errors", "logs --calls --follow"]))]
    Logs(logs::Logs),
    /// List a server's tools, or describe one
    #[command(after_help = examples(&["tools https://example.com/mcp", "tools wiki search"]))]
    Tools(tools::Tools),
    /// Call a tool, or several in one session
    #[command(after_help = examples(&["call wiki search query=ferry limit=5", "call wiki edit --args @page.json", "call wiki - <calls.txt"]))]
    Call(call::Call),
    /// List a server's resources, or print one
    #[command(after_help = examples(&["resources wiki", "resources wiki file:///logo.png > logo.png"]))]
    Resources(resources::Resources),
    /// List a server's prompts, or print one
    #[command(after_help = examples(&["prompts wiki", "prompts wiki summarize page=Home"]))]
    Prompts(prompts::Prompts),
    /// Show and approve the tools that changed under --lock-tools
    #[command(after_help = examples(&["review wiki", "review wiki --check"]))]
    Review(review::Review),
    /// Log in to a server with OAuth
    #[command(after_help = examples(&["login https://example.com/mcp", "login wiki --no-browser"]))]
    Login(login::Login),
    /// Forget a login, and revoke its tokens
    #[command(after_help = examples(&["logout wiki"]))]
    Logout(login::Logout),
    /// List the stored logins
    #[command(after_help = examples(&["logins --json"]))]
    Logins(logins::Logins),
    /// Print a shell's completion script
    #[command(after_help = examples(&["completions zsh > ~/.zfunc/_mcp-ferry"]))]
    Completions(manual::Completions),
    /// Print the man page
    #[command(after_help = examples(&["man | man -l -"]))]
    Man(manual::Man),
}

pub fn main() -> ExitCode {
    ExitCode::from(run().unwrap_or_else(Error::show))
}

/// When mcp-ferry starts a copy of itself, the first argument names that copy's role.
fn run() -> Exit {
    let first = env::args_os().nth(1).unwrap_or_default();
    match first.to_str() {
        Some(WORKER_ARGUMENT) => worker::main(),
        Some(check::sandbox::ARGUMENT) => check::sandbox::serve(),
        Some(HELPER_ARGUMENT) => helper::main()?,
        Some(aws::READER_ARGUMENT) => aws::serve_reader()?,
        Some(inner_bridge::ARGUMENT) => return inner_bridge::serve(),
        _ => return run_command_line(),
    }
    Ok(0)
}

fn run_command_line() -> Exit {
    // No certificate or token could be judged, and the libraries that read the clock would panic.
    if SystemTime::now() < SystemTime::UNIX_EPOCH {
        let cause = "this machine's clock is set to a time before 1970";
        return Err(Error::failed(cause, "set the date and the time"));
    }
    let line: Vec<String> = env::args_os()
        .map(|word| word.to_string_lossy().into())
        .collect();
    let arguments = line.get(1..).unwrap_or_default();
    let environment = Environment::own();
    if cfg!(windows) {
        crate::store::app_data::move_out(&environment);
    }
    let parsed = Arguments::try_parse();
    hide_secrets(arguments);
    match parsed {
        Ok(parsed) => match parsed.command {
            Some(command) => command.run(arguments, environment),
            None => parsed.bridge.run_short_form(arguments),
        },
        Err(whole) if whole.kind() == ErrorKind::DisplayHelp => {
            match help::cut_down(Arguments::command(), arguments) {
                Some(mut shorter) => shorter.print_help()?,
                None => whole.print()?,
            }
            Ok(0)
        }
        // clap reports `--version` as an error that goes to stdout.
        Err(help) if !help.use_stderr() => {
            help.print()?;
            Ok(0)
        }
        Err(error) => {
            first_word::check_known(arguments)?;
            let problem = parse_errors::explain(&error, &line);
            bridge::record_failed_start(arguments, &problem, &environment);
            Err(problem.into())
        }
    }
}

/// Takes secrets out of the process list. An argument keeps what comes before its first secret.
fn hide_secrets(arguments: &[String]) {
    const ALL: usize = usize::MAX;
    let mut visible = vec![ALL];
    for (word, masked) in arguments
        .iter()
        .zip(hosts::secrets::masked_arguments(arguments))
    {
        if *word == masked {
            visible.push(ALL);
            continue;
        }
        let pairs = word.bytes().zip(masked.bytes());
        visible.push(pairs.take_while(|(one, other)| one == other).count());
    }
    sys::hide_arguments(&visible);
}

impl Command {
    /// A command that has `ServerFlags` finds the process's environment in those.
    fn run(self, arguments: &[String], environment: Environment) -> Exit {
        match self {
            Self::Run(bridge) => bridge.run(arguments),
            Self::Add(add) => add.run(),
            Self::Set(set) => set.run(),
            Self::Remove(remove) => remove.run(&environment),
            Self::Install(install) => install.run(environment),
            Self::Uninstall(uninstall) => uninstall.run(environment),
            Self::Migrate(migrate) => migrate.run(environment),
            Self::Check(check) => check.run(),
            Self::Status(status) => status.run(&environment),
            Self::Logs(logs) => logs.run(&environment),
            Self::Tools(tools) => tools.run(),
            Self::Call(call) => call.run(),
            Self::Resources(resources) => resources.run(),
            Self::Prompts(prompts) => prompts.run(),
            Self::Review(review) => review.run(),
            Self::Login(login) => login.run(),
            Self::Logout(logout) => logout.run(),
            Self::Logins(logins) => logins.run(&environment),
            Self::Completions(completions) => completions.run(Arguments::command()),
            Self::Man(man) => man.run(Arguments::command(), &environment),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::config::names::SUBCOMMANDS;

    #[test]
    fn list_of_subcommands_is_that_of_the_parser() {
        let mut parser = Arguments::command();
        parser.build();
        let names = parser.get_subcommands().map(clap::Command::get_name);
        assert_eq!(BTreeSet::from_iter(names), BTreeSet::from(SUBCOMMANDS));
    }
}
