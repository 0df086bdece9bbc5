//! The steps that `add`, `set` and `remove` share: showing an edit of the config file, and saving it.

use std::io;

use clap::Args;
use serde_json::{Value, json};

use super::edit::EditFlags;
use super::exit::Error;
use super::terminal::{self, ACCENT, BAD, BOLD, GOOD, escape_controls, paint, warn};
use crate::config::{ConfigEditor, Flag, ServerFlags};
use crate::hosts::portable;
use crate::user::environment::Environment;

#[derive(Args)]
pub struct ConfigEditFlags {
    /// Show the change, and make none
    #[arg(long)]
    pub dry_run: bool,
    /// Print what has changed, or {"error": ...}, as JSON
    #[arg(long)]
    pub json: bool,
}

impl ConfigEditFlags {
    /// For a command that edits the hosts' files first of all.
    pub fn like(edit: &EditFlags) -> Self {
        Self {
            dry_run: edit.dry_run,
            json: false,
        }
    }

    pub fn for_hosts(&self, environment: &Environment) -> EditFlags {
        EditFlags {
            dry_run: self.dry_run,
            file: None,
            environment: environment.clone(),
        }
    }

    /// Shows the edit, and saves it unless this is a dry run.
    pub fn finish(&self, editor: &ConfigEditor) -> Result<(), Error> {
        show(editor)?;
        let path = escape_controls(&editor.path().to_string_lossy());
        if editor.differences().is_empty() {
            terminal::print(format!("{path} is up to date."))?;
        } else if !self.dry_run {
            editor.save().map_err(Error::Failed)?;
            terminal::print(format!("Wrote {path}."))?;
        }
        Ok(())
    }

    /// The object that `--json` prints. `of_hosts` has its `files`.
    pub fn outcome(&self, name: &str, editor: &ConfigEditor, mut of_hosts: Value) -> Value {
        of_hosts["name"] = name.into();
        of_hosts["dry_run"] = self.dry_run.into();
        of_hosts["config"] = json!({
            "path": editor.path().to_string_lossy(),
            "changes": editor.differences(),
        });
        of_hosts
    }
}

/// The given flags, with the paths and programs that they mean in this terminal.
pub fn portable_flags(flags: &ServerFlags) -> Vec<Flag> {
    let mut portable = Vec::new();
    let mut warnings = Vec::new();
    for flag in flags.given().iter().filter(|flag| !flag.locates_config()) {
        portable.push(portable::flag(flag, flags.environment(), &mut warnings));
    }
    for warning in warnings {
        warn(warning);
    }
    portable
}

fn show(editor: &ConfigEditor) -> io::Result<()> {
    let mut lines = Vec::new();
    for difference in editor.differences() {
        lines.push((BOLD, editor.path().to_string_lossy().into_owned()));
        lines.push((ACCENT, format!("@@ servers.{} @@", difference.server)));
        lines.extend(
            difference
                .removed
                .iter()
                .map(|line| (BAD, format!("-{line}"))),
        );
        lines.extend(
            difference
                .added
                .iter()
                .map(|line| (GOOD, format!("+{line}"))),
        );
    }
    for (style, line) in lines {
        terminal::print(paint(style, escape_controls(&line)))?;
    }
    Ok(())
}
