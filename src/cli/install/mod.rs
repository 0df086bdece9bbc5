//! `mcp-ferry install`: adds a server to hosts' files, or changes the entry that it has there.

mod advice;
mod arguments;
mod limits;
mod server;
mod shared;
mod source;
mod upgrade;
mod writer;

use clap::Args;
use serde_json::{Value, json};

use super::edit::{self, EditFlags};
use super::exit::{Error, Exit};
use super::host_list::HostList;
use super::terminal::{self, escape_controls, warn};
use super::{outcome, servers};
use crate::config::{Flag, ServerFlags};
use crate::hosts::{Binary, Host, HostEntry, HostFile};
use crate::user::environment::Environment;
use crate::user::problem::Problem;
use crate::user::text::shell_quote;
use advice::Notes;
pub use advice::detaching_advice;
pub use arguments::unset;
pub use limits::fit as fit_call_limit;
pub use server::unused_variables;
pub use writer::Writer;

#[derive(Args)]
pub struct Install {
    /// Whose config to edit; name several with commas or spaces between them
    #[arg(value_name = "HOST", required_unless_present = "upgrade")]
    target: Option<HostList>,
    /// The name of the entry, and the server's MCP endpoint. With no URL, the name is that of an
    /// entry to change, or any that `status` shows
    #[arg(value_name = "NAME [URL]")]
    words: Vec<String>,
    /// Install every server in the config file
    #[arg(long)]
    all: bool,
    /// Point every entry that runs mcp-ferry at this binary, and change none of its settings
    #[arg(long, conflicts_with_all = ["all", "force"])]
    upgrade: bool,
    /// Replace an entry of that name that runs something else, or the arguments of one of ours
    #[arg(long)]
    force: bool,
    /// Print what has changed, or {"error": ...}, as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    edit: EditFlags,
    #[command(flatten)]
    flags: ServerFlags,
}

/// The edits of an `install`, made in memory.
pub struct Plan {
    binary: Binary,
    files: Vec<HostFile>,
    notes: Notes,
}

impl Plan {
    pub fn check_writable(&self) -> Result<(), Error> {
        for file in self.files.iter().filter(|file| file.is_changed()) {
            file.check_writable()?;
        }
        Ok(())
    }

    /// Fails if an entry has the named server's name, and would go on running something else.
    pub fn check_no_namesake(&self) -> Result<(), Error> {
        match self.notes.namesakes.first() {
            Some(label) => Err(Error::failed(
                format!("the entry {label} has a server and flags of its own"),
                "choose another name, or add --force to replace it",
            )),
            None => Ok(()),
        }
    }

    /// For a server that has just been reached, or that keeps its login.
    pub fn suggest_no_login(&mut self) {
        self.notes.logins.clear();
    }
}

impl Install {
    /// As `install HOST NAME`, for another command.
    pub fn of_server(name: &str, flags: ServerFlags, force: bool, edit: EditFlags) -> Self {
        Self {
            target: None,
            words: vec![name.into()],
            all: false,
            upgrade: false,
            force,
            json: false,
            edit,
            flags,
        }
    }

    pub fn run(mut self, environment: Environment) -> Exit {
        self.edit
            .enter(environment, self.flags.environment().project().is_some());
        self.flags = self.flags.in_environment(self.edit.environment.clone());

        let mut list = self.target.take().unwrap_or_default();
        list.take_from(&mut self.words, !self.all && !self.upgrade);
        let hosts = &list.hosts(&self.edit.environment)?;
        self.edit.check_hosts(hosts)?;
        if !self.upgrade {
            return outcome::report(self.json, || self.carry_out(self.plan(hosts)?));
        }
        if !self.words.is_empty() || self.flags.given().iter().any(|flag| flag.name != "project") {
            let cause = "--upgrade changes only the binary, so it takes no name, URL or setting";
            return Err(Problem::new(cause, "leave those out, or leave out --upgrade").into());
        }
        upgrade::run(hosts, &self.edit, self.json)
    }

    pub fn plan(&self, hosts: &[Host]) -> Result<Plan, Error> {
        let binary = Binary::find(&self.edit.environment)?;
        let url = self.words.get(1..).unwrap_or_default();
        let mut writer = Writer::new(&binary, url, &self.flags, self.force, &self.edit);
        if self.all && self.words.is_empty() {
            writer.read_ahead()?;
        } else if writer.given().is_empty() {
            writer.renew_variables();
        }
        let mut files = Vec::new();
        for &host in hosts {
            self.check_reads_this_system(host)?;
            let named = self.edit.file.as_deref();
            files.extend(HostFile::read_all(host, named, &self.edit.environment)?);
        }
        self.check_every_host_has_entry(hosts, &files)?;
        for own_files in files.chunk_by_mut(|one, other| one.host == other.host) {
            let Some(host) = own_files.first().map(|file| file.host) else {
                continue;
            };
            for name in self.names(host)? {
                writer.write(own_files, &name)?;
            }
        }
        let mut notes = writer.finish();
        if self.all {
            notes.warn_of_gone_servers(&files, &self.edit);
            if notes.warnings.is_empty() {
                self.check_has_servers()?;
            }
        }
        Ok(Plan {
            binary,
            files,
            notes,
        })
    }

    /// Changes just these entries, whatever they are called, and makes no new one. Another entry of
    /// the same name may be another server's.
    pub fn plan_for(&self, entries: &[HostEntry], unset: &[String]) -> Result<Plan, Error> {
        let binary = Binary::find(&self.edit.environment)?;
        let mut writer = Writer::new(&binary, &[], &self.flags, false, &self.edit);
        let files = edit::change_entries(entries, &self.edit.environment, |file, entry| {
            writer.add_to(file, entry, unset)
        })?;
        let notes = writer.finish();
        Ok(Plan {
            binary,
            files,
            notes,
        })
    }

    /// Shows the edits, and saves them unless this is a dry run. Returns what `--json` prints.
    pub fn carry_out(&self, plan: Plan) -> Result<Value, Error> {
        let Plan {
            binary,
            files,
            notes,
        } = plan;
        let outcome = json!({"dry_run": self.edit.dry_run, "files": outcome::of_files(&files), "warnings": notes.warnings});
        for warning in &notes.warnings {
            warn(warning);
        }
        edit::propose(&files)?;
        if !self.edit.dry_run {
            if notes.has_new_secret {
                confirm()?;
            }
            edit::put_in_place(&binary, &files)?;
        }
        edit::finish(&files, &self.edit)?;
        for suggestion in &notes.into_suggestions(&self.edit) {
            terminal::print(escape_controls(suggestion))?;
        }
        Ok(outcome)
    }

    /// The names of the entries to write.
    fn names(&self, host: Host) -> Result<Vec<String>, Problem> {
        if !self.all {
            let name = self.words.first().cloned().unwrap_or_default();
            if name.is_empty() || name.contains("://") {
                return Err(writer::needs_name_and_url(host));
            }
            match self.words.as_slice() {
                [word] => host.check_name(servers::split_name(word).1)?,
                _ => host.check_name(&name)?,
            }
            return Ok(vec![name]);
        }
        if !self.words.is_empty() {
            return Err(Problem::new("--all cannot go with a name", "leave one out"));
        }
        let names = self.flags.server_names()?;
        for name in &names {
            host.check_name(name)?;
        }
        Ok(names)
    }

    fn check_has_servers(&self) -> Result<(), Problem> {
        if !self.flags.server_names()?.is_empty() {
            return Ok(());
        }
        let path = self.flags.config_file()?.path;
        Err(Problem::new(
            format!("the config file {} names no server", path.display()),
            "run `mcp-ferry add NAME URL`, or give a name and a URL in place of --all",
        ))
    }

    /// Flags after an entry's name change that entry. A host that lacks it may be named by mistake.
    fn check_every_host_has_entry(
        &self,
        hosts: &[Host],
        files: &[HostFile],
    ) -> Result<(), Problem> {
        let [name] = self.words.as_slice() else {
            return Ok(());
        };
        if self.flags.given().iter().all(Flag::locates_config) {
            return Ok(());
        }
        let mut entries: Vec<_> = files.iter().flat_map(HostFile::entries).collect();
        entries.retain(|entry| entry.is_ours() && entry.name() == name);
        let mut lacking = hosts.to_vec();
        lacking.retain(|host| !entries.iter().any(|entry| entry.host == *host));
        if entries.is_empty() || lacking.is_empty() || self.flags.has_server(name) {
            return Ok(());
        }
        let lacking = Vec::from_iter(lacking.into_iter().map(Host::name)).join(",");
        Err(Problem::new(
            format!("there is no entry {name} to change in {lacking}"),
            format!(
                "copy it there with `mcp-ferry install {lacking} {}`, or name only the other hosts",
                shell_quote(name)
            ),
        ))
    }

    /// Refuses to write a Linux file inside WSL for a host that runs on Windows.
    fn check_reads_this_system(&self, host: Host) -> Result<(), Error> {
        let is_in_wsl = cfg!(target_os = "linux")
            && self.edit.environment.variable("WSL_DISTRO_NAME").is_some();
        if !(is_in_wsl && host.runs_outside_wsl() && self.edit.file.is_none()) {
            return Ok(());
        }
        Err(Error::failed(
            format!("this is WSL, and {host} on Windows reads no file of it"),
            "run this with the Windows build of mcp-ferry, or name a Linux host's file with --file",
        ))
    }
}

/// Asks whether to write a secret to the file. In a script there is nobody to ask, so it goes on.
fn confirm() -> Result<(), Error> {
    if !terminal::is_interactive() || terminal::confirm("Write it all the same?") {
        return Ok(());
    }
    Err(Error::failed("nothing was written", ""))
}
