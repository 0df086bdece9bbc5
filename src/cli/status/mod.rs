//! `mcp-ferry status`: a row for each server that is configured or installed. It uses no network.
//!
//! A host's entry has variables and a folder of its own, which decide its URL, its login and even
//! where its log is. So each entry's row is made in that environment.

mod draw;
mod history;
mod row;

use clap::Args;
use serde_json::json;

use self::history::Histories;
pub use self::row::Row;
use super::exit::{Error, Exit};
use super::servers;
use super::terminal::{self, warn};
use crate::config::ServerFlags;
use crate::user::environment::Environment;
use crate::user::problem::{Problem, did_you_mean};

#[derive(Args)]
pub struct Status {
    /// A server's name in the config file or in a host [default: all]
    server: Option<String>,
    /// The file of named servers [default: ~/.config/mcp-ferry/config.toml]
    #[arg(long, value_name = "FILE")]
    config: Option<String>,
    /// Show this repository's mcp-ferry.toml and hosts' files, in place of your own
    #[arg(long)]
    project: bool,
    /// Print {"servers": [...]}
    #[arg(long)]
    json: bool,
}

impl Status {
    pub fn run(self, environment: &Environment) -> Exit {
        let environment = &environment.clone().in_project_if(self.project);
        let mut rows = rows(self.config.as_deref(), environment)?;
        let mut of_project = servers::in_project(environment);
        if let Some(name) = &self.server {
            of_project.retain(|listed| listed.name == *name);
            let suggestion = did_you_mean(name, rows.iter().map(|row| row.name.as_str()));
            rows.retain(|row| row.is_called(name));
            if rows.is_empty() && of_project.is_empty() {
                return Err(Error::failed(
                    "no server of that name is configured or installed",
                    suggestion.unwrap_or("leave the name out to see all".into()),
                ));
            }
        }
        if self.json {
            let mut status = json!({"servers": rows});
            if !of_project.is_empty() {
                status["project"] = json!(of_project);
            }
            terminal::print_json(status)?;
            return Ok(0);
        }
        if rows.is_empty() && of_project.is_empty() {
            terminal::print(
                "No server is configured or installed. Add one with `mcp-ferry add NAME URL`.",
            )?;
        } else {
            let mut parts = Vec::from_iter(rows.iter().map(draw::row));
            if !of_project.is_empty() {
                parts.push(draw::project(&of_project));
            }
            terminal::print(parts.join("\n\n"))?;
        }
        Ok(0)
    }
}

/// The config file's servers in its order, and then those that only hosts know.
pub fn rows(config: Option<&str>, environment: &Environment) -> Result<Vec<Row>, Problem> {
    let mut histories = Histories::default();
    let mut installed: Vec<Row> = Vec::new();
    for server in servers::installed(servers::our_entries(environment, warn)) {
        let mut row = Row::of(&server, &mut histories);
        match installed
            .iter_mut()
            .find(|known| known.is_same_server(&row))
        {
            Some(known) => known.hosts.append(&mut row.hosts),
            None => installed.push(row),
        }
    }

    let flags = ServerFlags::of_config(config, environment)?;
    let names = flags.server_names().unwrap_or_else(|problem| {
        warn(format!("{}; {}", problem.cause, problem.next));
        Vec::new()
    });
    let mut rows = Vec::new();
    for server in servers::configured(&names, &flags) {
        // What a host's entry sees is the truth, so its row takes the place of ours.
        let before = rows.len();
        rows.extend(installed.extract_if(.., |row| row.is_configured && row.name == server.name));
        if rows.len() == before {
            rows.push(Row::of(&server, &mut histories));
        }
    }
    rows.append(&mut installed);
    Ok(rows)
}
