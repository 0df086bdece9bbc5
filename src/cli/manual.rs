//! `mcp-ferry completions` and `mcp-ferry man`. Both are generated from the flags' definitions.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

use clap::{Args, Command};
use clap_complete::Shell;

use super::exit::{Error, Exit};
use crate::user::environment::Environment;

#[derive(Args)]
pub struct Completions {
    /// The shell that is to read it
    shell: Shell,
}

#[derive(Args)]
pub struct Man {
    /// Write that page, and one for each subcommand, into this folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

impl Completions {
    pub fn run(self, mut definition: Command) -> Exit {
        definition.build();
        // The generator panics when a write fails, so it writes to memory and not to stdout.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut definition, "mcp-ferry", &mut script);
        // The bash script spells the hyphen in our name in two different ways. Unless they are made
        // the same, it completes no subcommand's flags.
        let script = String::from_utf8_lossy(&script).replace("mcp__subcmd__ferry", "mcp__ferry");
        io::stdout().write_all(script.as_bytes())?;
        Ok(0)
    }
}

impl Man {
    pub fn run(self, definition: Command, environment: &Environment) -> Exit {
        // Otherwise there would be a page for `help`, and one for each subcommand below it.
        let definition = definition.disable_help_subcommand(true);
        let Some(folder) = self.out else {
            clap_mangen::Man::new(definition).render(&mut io::stdout().lock())?;
            return Ok(0);
        };
        let folder = environment.expand_tilde(folder);
        let cannot_write = |error| {
            let cause = format!("cannot write to {}: {error}", folder.display());
            Error::failed(cause, "give another folder")
        };
        fs::create_dir_all(&folder).map_err(cannot_write)?;
        clap_mangen::generate_to(definition, &folder).map_err(cannot_write)?;
        Ok(0)
    }
}
