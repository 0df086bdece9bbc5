//! `mcp-ferry install --upgrade`: points every entry that runs mcp-ferry at this binary.

use std::path::Path;

use serde_json::json;

use crate::cli::edit::{self, EditFlags};
use crate::cli::exit::Exit;
use crate::cli::outcome;
use crate::cli::terminal::{self, warn};
use crate::hosts::{Binary, FileError, Host, HostFile, is_same_file};
use crate::user::environment::Environment;

/// With no `hosts`, it is all of them. A file that cannot be changed does not hold the others back.
pub fn run(hosts: &[Host], flags: &EditFlags, as_json: bool) -> Exit {
    if as_json {
        terminal::keep_stdout_for_json();
    }
    let environment = &flags.environment;
    let binary = Binary::find(environment)?;
    let mut files: Vec<HostFile> = Vec::new();
    let mut exit_code = 0;
    for host in Host::all().filter(|host| hosts.is_empty() || hosts.contains(host)) {
        if flags.file.is_some() {
            HostFile::read_with_servers(host, flags.file.as_deref(), environment)?;
        }
        for path in host.files(flags.file.as_deref(), environment)? {
            if files.iter().any(|file| is_same_file(&file.path, &path)) {
                continue;
            }
            match upgraded(host, &path, &binary, environment) {
                Ok(file) => files.extend(file),
                Err(FileError(why)) if edit::may_have_our_entries(&path) => {
                    warn(format!("{}; {}", why.cause, why.next));
                    exit_code = 1;
                }
                Err(_) => {}
            }
        }
    }
    if !files.is_empty() {
        edit::propose(&files)?;
        if !flags.dry_run {
            edit::put_in_place(&binary, &files)?;
        }
        edit::finish(&files, flags)?;
    } else if exit_code == 0 {
        terminal::print("No entry runs mcp-ferry.")?;
    }
    if as_json {
        terminal::print_json(
            json!({"dry_run": flags.dry_run, "files": outcome::of_files(&files)}),
        )?;
    }
    Ok(exit_code)
}

/// `None` if the file has no entry of ours.
fn upgraded(
    host: Host,
    path: &Path,
    binary: &Binary,
    environment: &Environment,
) -> Result<Option<HostFile>, FileError> {
    let mut file = HostFile::read(host, path.into(), environment)?;
    let mut entries = file.entries();
    entries.retain(|entry| entry.is_ours());
    for entry in &entries {
        let members = entry.running_bridge(&binary.program_in(&file), &entry.server_args());
        file.merge(&entry.place, members);
    }
    if file.is_changed() {
        file.check_writable()?;
    }
    Ok((!entries.is_empty()).then_some(file))
}
