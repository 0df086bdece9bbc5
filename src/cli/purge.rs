//! `mcp-ferry uninstall --purge`: removes all that mcp-ferry has put on this machine.
//!
//! The config file stays, since its user has written it. It only stops naming our private files.

use std::fs;
use std::path::{Path, PathBuf};

use super::config_edit::ConfigEditFlags;
use super::edit::{self, EditFlags};
use super::exit::{Error, Exit};
use super::login;
use super::terminal::{self, escape_controls, warn};
use crate::config::{ConfigEditor, ServerFlags};
use crate::hosts::{Host, HostFile, Migrations, is_same_file};
use crate::oauth;
use crate::user::environment::{Environment, Folder};

const FOLDERS: [(Folder, &str); 3] = [
    (
        Folder::State,
        "logins, secrets, approved tools and the history",
    ),
    (Folder::Cache, "stored lists"),
    (Folder::Data, "the copy of the program"),
];

pub fn run(flags: &EditFlags, is_confirmed: bool) -> Exit {
    let environment = &flags.environment;
    let files = without_our_entries(environment)?;
    let server_flags = ServerFlags::of(&[], environment)?;
    let mut listed = Vec::new();
    for login in oauth::stored_logins(environment, drop)? {
        listed.push(format!("the login to {}", login.server));
    }
    for (path, holds) in leftovers(environment) {
        listed.push(format!("{} ({holds})", path.display()));
    }
    if files.is_empty() && listed.is_empty() {
        terminal::print("There is nothing to remove.")?;
        return Ok(0);
    }
    edit::propose(&files)?;
    for line in listed {
        terminal::print(escape_controls(&format!("To remove: {line}")))?;
    }
    if Migrations::read(environment)
        .is_ok_and(|record| !(record.entries.is_empty() && record.native.is_empty()))
    {
        warn(
            "the entries that were migrated go too; to have those back, run `mcp-ferry migrate --undo` first",
        );
    }
    if !flags.dry_run && !is_confirmed {
        confirm()?;
    }
    if let Err(Error::Failed(problem) | Error::Usage(problem)) = drop_secrets(&server_flags, flags)
    {
        warn(format!(
            "the config file may go on naming secrets that are removed: {}",
            problem.cause
        ));
    }
    if flags.dry_run {
        return Ok(0);
    }
    edit::finish(&files, flags)?;
    // A login that cannot be revoked is still deleted, with its folder.
    if let Err(Error::Failed(problem) | Error::Usage(problem)) =
        login::log_out_of_all(&server_flags)
    {
        warn(format!("not every login was revoked: {}", problem.cause));
    }
    let mut exit_code = 0;
    // They are looked for again, since each file that was saved has a new backup.
    for (path, _) in leftovers(environment) {
        let removed = if path.is_dir() {
            fs::remove_dir_all(&path)
        } else {
            fs::remove_file(&path)
        };
        match removed {
            Ok(()) => terminal::print(escape_controls(&format!("Removed {}.", path.display())))?,
            // One folder may have been inside another.
            Err(_) if !path.exists() => {}
            Err(error) => {
                warn(format!("{} cannot be removed: {error}", path.display()));
                exit_code = 1;
            }
        }
    }
    Ok(exit_code)
}

/// A server whose private file is gone could not start, and could not be changed with `set`.
fn drop_secrets(server_flags: &ServerFlags, flags: &EditFlags) -> Result<(), Error> {
    let mut editor = ConfigEditor::open(server_flags)?;
    editor.drop_secrets()?;
    if editor.differences().is_empty() {
        return Ok(());
    }
    ConfigEditFlags::like(flags).finish(&editor)
}

fn confirm() -> Result<(), Error> {
    if !terminal::is_interactive() {
        let cause = "there is no terminal to ask in, so nothing is removed";
        return Err(Error::failed(cause, "run it in one, or add --yes"));
    }
    if !terminal::confirm("Remove all that?") {
        return Err(Error::failed("nothing was removed", ""));
    }
    Ok(())
}

/// The hosts' files that have an entry of ours, with those removed in memory.
fn without_our_entries(environment: &Environment) -> Result<Vec<HostFile>, Error> {
    let mut files: Vec<HostFile> = Vec::new();
    for (host, path) in host_files(environment) {
        if files.iter().any(|file| is_same_file(&file.path, &path)) {
            continue;
        }
        let mut file = match HostFile::read(host, path.clone(), environment) {
            Ok(file) => file,
            Err(_) if !edit::may_have_our_entries(&path) => continue,
            Err(error) => return Err(error.into()),
        };
        for entry in file.entries().iter().filter(|entry| entry.is_ours()) {
            file.remove(&entry.place);
        }
        if file.is_changed() {
            files.push(file);
        }
    }
    Ok(files)
}

/// Our folders and our backups of the hosts' files, each with what it holds.
fn leftovers(environment: &Environment) -> Vec<(PathBuf, &'static str)> {
    let mut found = Vec::new();
    let config = environment
        .folder(Folder::Config)
        .map(|folder| folder.join("config.toml"));
    for (kind, holds) in FOLDERS {
        let Some(folder) = environment.folder(kind).filter(|folder| folder.exists()) else {
            continue;
        };
        if config
            .as_ref()
            .is_some_and(|config| config.starts_with(&folder) && config.exists())
        {
            warn(format!(
                "{} stays, since the config file is in it",
                folder.display()
            ));
        } else {
            found.push((folder, holds));
        }
    }
    for (_, path) in host_files(environment) {
        found.extend(
            backups_of(&path)
                .into_iter()
                .map(|backup| (backup, "a backup")),
        );
    }
    found
}

fn host_files(environment: &Environment) -> Vec<(Host, PathBuf)> {
    let mut files = Vec::new();
    for host in Host::all() {
        let paths = host.files(None, environment).unwrap_or_default();
        files.extend(paths.into_iter().map(|path| (host, path)));
    }
    files
}

fn backups_of(path: &Path) -> Vec<PathBuf> {
    let start = format!(
        "{}.mcp-ferry-",
        path.file_name().unwrap_or_default().display()
    );
    let is_backup = |name: &str| {
        let number = name
            .strip_prefix(&start)
            .and_then(|rest| rest.strip_suffix(".bak"));
        number.is_some_and(|number| number.parse::<u64>().is_ok())
    };
    let siblings = path.parent().and_then(|folder| fs::read_dir(folder).ok());
    let siblings = siblings.into_iter().flatten().flatten();
    let backups = siblings.filter(|file| is_backup(&file.file_name().to_string_lossy()));
    backups.map(|file| file.path()).collect()
}
