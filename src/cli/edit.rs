//! The steps that `install`, `uninstall` and `migrate` share: showing an edit, and saving it.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use clap::Args;

use super::exit::Error;
use super::terminal::{self, ACCENT, BAD, BOLD, DIM, GOOD, escape_controls, paint, warn};
use crate::hosts::preview::{self, PreviewLine};
use crate::hosts::{Binary, Host, HostEntry, HostFile, Migrations, PrivateFiles, is_same_file};
use crate::user::environment::Environment;
use crate::user::problem::Problem;
use crate::user::project;
use crate::user::text::{self, shell_quote};

#[derive(Args)]
pub struct EditFlags {
    /// Show the change, and make none
    #[arg(long)]
    pub dry_run: bool,
    /// Edit this file of the host's, such as a project's, instead of the usual one
    #[arg(long, value_name = "FILE", requires = "target")]
    pub file: Option<PathBuf>,
    // Not a flag. The command sets it when it starts.
    #[arg(skip)]
    pub environment: Environment,
}

impl EditFlags {
    /// Sets the environment, which is a project's if that `is_wanted` or if git tracks the file.
    pub fn enter(&mut self, environment: Environment, is_wanted: bool) {
        self.file = self.file.take().map(|path| environment.expand_tilde(path));
        let tracking = self.file.as_deref().and_then(project::tracking);
        self.environment = environment.with_project(tracking).in_project_if(is_wanted);
    }

    pub fn check_hosts(&self, hosts: &[Host]) -> Result<(), Problem> {
        check_one_host(self.file.as_deref(), hosts)?;
        for host in hosts {
            if host
                .files(self.file.as_deref(), &self.environment)?
                .is_empty()
            {
                let cause = format!("we know of no file that {host} reads in this project");
                return Err(Problem::new(
                    cause,
                    "name one with --file, or leave out --project",
                ));
            }
        }
        Ok(())
    }
}

pub fn check_one_host(named_file: Option<&Path>, hosts: &[Host]) -> Result<(), Problem> {
    if named_file.is_some() && hosts.len() > 1 {
        let cause = "a file belongs to one host, so --file cannot go with several";
        return Err(Problem::new(cause, "name one host, or leave out --file"));
    }
    Ok(())
}

/// For a host's file that cannot be parsed or written.
pub fn may_have_our_entries(path: &Path) -> bool {
    match fs::read(path) {
        Ok(bytes) => text::decode_lossy(&bytes).contains("mcp-ferry"),
        Err(_) => true,
    }
}

/// The error for a command that would run what a project's file says, and was not told to.
pub fn needs_project(file: &Path) -> Problem {
    Problem::new(
        format!(
            "git tracks {}, so others may have chosen its commands and URLs",
            file.display()
        ),
        "read it, and add --project if you trust it",
    )
}

/// A command to suggest, in backticks. It works on the file that the user named, if any.
pub fn command(arguments: &str, named_file: Option<&Path>, environment: &Environment) -> String {
    let project = if environment.project().is_some() {
        " --project"
    } else {
        ""
    };
    match named_file {
        Some(path) => {
            let path = shell_quote(&path.to_string_lossy());
            format!("`mcp-ferry {arguments} --file {path}{project}`")
        }
        None => format!("`mcp-ferry {arguments}{project}`"),
    }
}

/// The command that removes this entry and nothing else, in backticks.
pub fn uninstall_command(entry: &HostEntry, named_file: Option<&Path>) -> String {
    let arguments = format!("uninstall {} {}", entry.host, shell_quote(entry.name()));
    command(&arguments, named_file, &entry.environment)
}

/// Reads the files that hold `entries`, and makes `change` to each of those entries, in memory.
pub fn change_entries(
    entries: &[HostEntry],
    environment: &Environment,
    mut change: impl FnMut(&mut HostFile, &HostEntry) -> Result<(), Error>,
) -> Result<Vec<HostFile>, Error> {
    let mut files: Vec<HostFile> = Vec::new();
    for host in Host::all().filter(|host| entries.iter().any(|entry| entry.host == *host)) {
        for mut file in HostFile::read_all(host, None, environment)? {
            // Two hosts' files may be links to one.
            if files
                .iter()
                .any(|known| is_same_file(&known.path, &file.path))
            {
                continue;
            }
            let mut own: Vec<_> = entries.iter().filter(|entry| entry.host == host).collect();
            own.retain(|entry| file.entry_at(&entry.place).value == entry.value);
            for entry in &own {
                change(&mut file, entry)?;
            }
            if !own.is_empty() {
                files.push(file);
            }
        }
    }
    Ok(files)
}

/// Shows the changes to the files. Fails first if any of them could not be saved.
pub fn propose(files: &[HostFile]) -> Result<(), Error> {
    let changed = || files.iter().filter(|file| file.is_changed());
    for file in changed() {
        file.check_writable()?;
    }
    for file in changed() {
        show_changes(file)?;
    }
    for host in hosts_of(changed()) {
        if host.rewrites_file() {
            terminal::print(format!(
                "Quit {host} first: it rewrites its file while it runs, and may drop this change. \
                 If it was running, quit it and run this again."
            ))?;
        }
    }
    Ok(())
}

fn show_changes(file: &HostFile) -> io::Result<()> {
    terminal::print(paint(BOLD, escape_controls(&file.path.to_string_lossy())))?;
    for line in preview::lines(file) {
        let (style, text) = match line {
            PreviewLine::Entry(place) => (ACCENT, format!("@@ {place} @@")),
            PreviewLine::Unchanged(text) => (DIM, format!(" {text}")),
            PreviewLine::Removed(text) => (BAD, format!("-{text}")),
            PreviewLine::Added(text) => (GOOD, format!("+{text}")),
        };
        terminal::print(paint(style, escape_controls(&text)))?;
    }
    Ok(())
}

/// Saves the files that have changed, unless this is a dry run, and says what to do next.
pub fn finish(files: &[HostFile], flags: &EditFlags) -> Result<(), Error> {
    let mut saved = Vec::new();
    for file in files {
        let has_new_secret = !flags.dry_run && write_private_files(file)?;
        if !file.is_changed() && !has_new_secret {
            terminal::print(format!("{} is up to date.", file.path.display()))?;
        } else if !flags.dry_run {
            if file.is_changed() {
                save(file)?;
                forget_migrations(file)?;
            }
            saved.push(file);
        }
        if !flags.dry_run {
            for private in &file.private_files {
                private.remove_discarded();
            }
        }
    }
    if !saved.is_empty() {
        terminal::print(format!(
            "Restart {} for it to take effect.",
            host_names(saved)
        ))?;
    }
    Ok(())
}

/// Saves the files that have changed, whose entries share logins. Returns their hosts' names.
pub fn save_together(files: &[HostFile]) -> Result<String, Error> {
    let changed: Vec<_> = files.iter().filter(|file| file.is_changed()).collect();
    for (index, file) in changed.iter().enumerate() {
        if let Err(error) = write_private_files(file).and_then(|_| save(file)) {
            if index > 0 {
                warn("only some files were written; start no host until this has run to its end");
            }
            return Err(error);
        }
    }
    Ok(host_names(changed))
}

/// An entry that is removed or made anew is no longer the one that `migrate --undo` may put back.
fn forget_migrations(file: &HostFile) -> Result<(), Error> {
    // A record that cannot be read is for `migrate` to report.
    let Ok(mut record) = Migrations::read(&file.environment) else {
        return Ok(());
    };
    let places_of_ours = |entries: Vec<HostEntry>| -> HashSet<_> {
        let ours = entries.into_iter().filter(HostEntry::is_ours);
        ours.map(|entry| entry.place).collect()
    };
    let before = places_of_ours(file.original_entries());
    let after = places_of_ours(file.entries());
    let mut is_changed = false;
    for place in before.symmetric_difference(&after) {
        is_changed |= record.forget(&file.path, place);
    }
    if is_changed {
        record.save()?;
    }
    Ok(())
}

/// The hosts of these files, as in "cursor and codex".
fn host_names<'a>(files: impl IntoIterator<Item = &'a HostFile>) -> String {
    let names: Vec<_> = hosts_of(files).into_iter().map(Host::name).collect();
    match names.as_slice() {
        [others @ .., last] if !others.is_empty() => format!("{} and {last}", others.join(", ")),
        _ => names.concat(),
    }
}

fn hosts_of<'a>(files: impl IntoIterator<Item = &'a HostFile>) -> Vec<Host> {
    let mut hosts = Vec::new();
    for file in files {
        if !hosts.contains(&file.host) {
            hosts.push(file.host);
        }
    }
    hosts
}

fn save(file: &HostFile) -> Result<(), Error> {
    let mut message = format!("Wrote {}.", file.path.display());
    if let Some(backup) = file.save()? {
        message += &format!(" The old one is at {}.", backup.display());
    }
    for old in file.original_entries().iter().filter(|old| old.is_ours()) {
        let entry = file.entry_at(&old.place);
        if entry.value != old.value {
            PrivateFiles::of(&file.path, &entry)?.remove_unused();
        }
    }
    Ok(terminal::print(escape_controls(&message))?)
}

/// Writes the secrets that were kept out of the file. Returns whether any of them is new.
fn write_private_files(file: &HostFile) -> Result<bool, Error> {
    let mut has_new_secret = false;
    for private in &file.private_files {
        let folder = private.folder.display();
        let is_changed = private.write().map_err(|error| {
            let cause = format!("{folder} cannot be written: {error}");
            Error::failed(cause, "check its owner and the free space")
        })?;
        if is_changed {
            let message = format!("Put the entry's secrets in {folder}, which only you can read.");
            terminal::print(escape_controls(&message))?;
            has_new_secret = true;
        }
    }
    Ok(has_new_secret)
}

/// Makes sure that this program is at the path that the entries name, and says so if it was copied.
pub fn put_in_place(binary: &Binary, files: &[HostFile]) -> io::Result<()> {
    let is_shared = |file: &HostFile| file.environment.project().is_some();
    if files.iter().any(is_shared)
        && files
            .iter()
            .all(|file| is_shared(file) || !file.is_changed())
    {
        return terminal::print("Everyone who uses this project needs mcp-ferry on their PATH.");
    }
    let Some(original) = binary.update_copy()? else {
        return Ok(());
    };
    terminal::print(escape_controls(&format!(
        "Copied mcp-ferry to {}, because {} may be deleted by an upgrade or a cache clean-up.",
        binary.path.display(),
        original.display()
    )))
}

/// The error for an entry that belongs to some other program.
pub fn not_ours(file: &HostFile, entry: &HostEntry, next: &str) -> Error {
    let name = entry.name();
    let path = file.path.display();
    let cause = format!("the entry {name} in {path} does not run mcp-ferry");
    Error::failed(cause, next)
}

/// Says that an entry which Claude Code keeps for one project `does` something, and how it can go.
pub fn describe_local(entry: &HostEntry, does: &str) -> String {
    let project = entry.project().unwrap_or_default();
    format!(
        "the local entry {} for {project} {does}; to remove it, run `claude mcp remove -s local {}` \
         in that folder",
        entry.name(),
        shell_quote(entry.name())
    )
}
