//! `mcp-ferry remove`: takes a server out of the config file and out of every host.

use clap::Args;
use serde_json::{Value, json};

use super::config_edit::ConfigEditFlags;
use super::exit::{Error, Exit};
use super::terminal::{self, warn};
use super::{edit, outcome, servers};
use crate::config::{ConfigEditor, ServerFlags};
use crate::user::environment::Environment;

#[derive(Args)]
pub struct Remove {
    /// A name that `status` shows
    name: String,
    /// The file of named servers [default: ~/.config/mcp-ferry/config.toml]
    #[arg(long, value_name = "FILE")]
    config: Option<String>,
    /// Work on this repository's mcp-ferry.toml and hosts' files, in place of your own
    #[arg(long)]
    project: bool,
    #[command(flatten)]
    edit: ConfigEditFlags,
}

impl Remove {
    pub fn run(self, environment: &Environment) -> Exit {
        let environment = &environment.clone().in_project_if(self.project);
        outcome::report(self.edit.json, || self.remove(environment))
    }

    fn remove(&self, environment: &Environment) -> Result<Value, Error> {
        let flags = ServerFlags::of_config(self.config.as_deref(), environment)?;
        let server = servers::find(&self.name, &flags)?;
        let mut editor = ConfigEditor::open(&flags)?;
        if server.is_table {
            editor.remove(&server.name)?;
        }
        if server.is_table && editor.flags().has_server(&server.name) {
            let cause = format!(
                "{} stays in a file that {} includes",
                server.name,
                editor.path().display()
            );
            if editor.differences().is_empty() && server.entries.is_empty() {
                return Err(Error::failed(cause, "remove it there"));
            }
            warn(cause);
        }
        let files = edit::change_entries(&server.entries, environment, |file, entry| {
            file.remove(&entry.place);
            Ok(())
        })?;
        // The entries go first, so that none is left without its server if this is interrupted.
        edit::propose(&files)?;
        edit::finish(&files, &self.edit.for_hosts(environment))?;
        if server.is_table {
            self.edit.finish(&editor)?;
        }
        if server
            .settings()
            .is_ok_and(|settings| settings.login().may_be_stored())
        {
            terminal::print("Its login stays; `mcp-ferry logins` shows how to end it.")?;
        }
        let files = json!({"files": outcome::of_files(&files)});
        Ok(self.edit.outcome(&server.name, &editor, files))
    }
}
