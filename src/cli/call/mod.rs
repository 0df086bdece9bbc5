//! `mcp-ferry call`: calls one tool, or one for each line of stdin.

mod caller;
mod files;
mod lines;

use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::Args;

use self::caller::{CallWords, Caller, STDIN};
use self::files::OutputFolder;
use super::exit::Exit;
use super::host_era::HostEraFlag;
use super::inner_bridge::Purpose;
use super::servers::{self, Sameness};
use super::{progress_display, terminal};
use crate::config::ServerFlags;
use crate::user::problem::Problem;

#[derive(Args)]
pub struct Call {
    /// The server's URL, or a name that `status` shows
    server: String,
    #[command(flatten)]
    words: CallWords,
    /// Print each whole result as a line of JSON
    #[arg(long)]
    json: bool,
    /// Save images and other binary parts as new files in this folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    era: HostEraFlag,
    #[command(flatten)]
    flags: ServerFlags,
}

impl Call {
    pub fn run(self) -> Exit {
        let reads_lines = self.words.tool == STDIN;
        if reads_lines && (self.words.args.is_some() || !self.words.pairs.is_empty()) {
            let cause = "with - for the tool, the arguments come from stdin too";
            return Err(Problem::new(cause, "write them after the tool on each line").into());
        }
        let command_line = servers::command_line(&self.server, &self.flags, Sameness::Calls)?;
        let settings = command_line.settings()?;
        let arguments = self.words.arguments(&settings)?;
        let out = self
            .out
            .map(|path| self.flags.environment().expand_tilde(path));
        let folder = out.map(OutputFolder::create).transpose()?;

        let mut session = progress_display::start_session(command_line, Purpose::Use)?;
        if terminal::is_interactive() {
            session.ask_on_terminal();
        }
        let opened = session.open(self.era.host_era);
        if let Err(error) =
            opened.and_then(|server| session.ask_for_logs(&server, settings.log_level))
        {
            return error.exit(self.json);
        }
        session.catch_signals()?;
        let mut caller = Caller {
            session,
            settings,
            tools: BTreeMap::new(),
            as_json: self.json,
            folder,
        };
        if reads_lines {
            return lines::call_each(&mut caller);
        }
        caller.call(&self.words.tool, &arguments)
    }
}
