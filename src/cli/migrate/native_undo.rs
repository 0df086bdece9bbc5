//! Gives back to the hosts' own HTTP clients the entries that `migrate --native` has moved.

use super::report::Report;
use super::undo;
use crate::cli::config_edit::ConfigEditFlags;
use crate::cli::edit::{self, EditFlags};
use crate::cli::exit::Error;
use crate::cli::terminal;
use crate::config::{ConfigEditor, ServerFlags};
use crate::hosts::{Host, HostEntry, HostFile, Migrations, Native, NativeMigration, is_same_file};
use crate::user::problem::Problem;

/// With no `hosts`, it is all of them.
pub fn run(
    hosts: &[Host],
    edit: &EditFlags,
    record: &mut Migrations,
    report: &mut Report,
) -> Result<(), Error> {
    let mut files = Vec::new();
    let mut added_servers = Vec::new();
    for moved in record.native.clone() {
        let Some(host) = Host::named(&moved.host) else {
            continue;
        };
        if !undo::is_asked_for(host, &moved.file, moved.project.as_deref(), hosts, edit) {
            continue;
        }
        match put_back(&moved, host, &mut files, edit) {
            Ok(None) => {}
            Ok(Some(entry)) => {
                report.add_moved(&entry, Some(&moved.server));
                record.forget(&moved.file, &moved.place);
                let is_in_this_config = moved.project.as_deref() == edit.environment.project();
                if moved.has_added_server
                    && is_in_this_config
                    && !added_servers.contains(&moved.server)
                {
                    added_servers.push(moved.server);
                }
            }
            Err(why) => {
                let name = moved.place.last().map_or("", String::as_str);
                report.add_stayed(&format!("{name} in {host}"), "on mcp-ferry", &why);
            }
        }
    }
    if !files.iter().any(HostFile::is_changed) {
        return Ok(());
    }
    report.add_files(&files);
    let editor = without_unused_servers(&added_servers, &files, edit, record)?;
    edit::propose(&files)?;
    if !edit.dry_run {
        let hosts = edit::save_together(&files)?;
        record.save()?;
        terminal::print(format!(
            "Restart {hosts} for it to take effect. mcp-ferry's logins stay; `mcp-ferry logins` \
             lists them."
        ))?;
    }
    // The servers go last, so that no entry ever names one that is missing.
    if !editor.differences().is_empty() {
        ConfigEditFlags::like(edit).finish(&editor)?;
    }
    Ok(())
}

/// Restores the entry in memory. `None` if it is gone, or runs something else by now.
fn put_back(
    moved: &NativeMigration,
    host: Host,
    files: &mut Vec<HostFile>,
    edit: &EditFlags,
) -> Result<Option<HostEntry>, Problem> {
    let environment = edit.environment.clone().with_project(moved.project.clone());
    let index = undo::read_once(host, &moved.file, files, &environment);
    let Some(file) = files.get_mut(index.map_err(|error| error.0)?) else {
        return Ok(None);
    };
    let entry = file.entry_at(&moved.place);
    if !entry.is_ours() {
        return Ok(None);
    }
    check_nothing_is_lost(moved, &entry)?;
    if !file.is_changed() {
        file.check_writable().map_err(|error| error.0)?;
    }
    file.remove(&moved.place);
    file.merge(
        &moved.place,
        Native::restored(&moved.original, &moved.written, &entry.value),
    );
    Ok(Some(entry))
}

/// The host's client knows none of our flags, and one such as `--read-only` must not go in silence.
fn check_nothing_is_lost(moved: &NativeMigration, entry: &HostEntry) -> Result<(), Problem> {
    let (words, flags) = entry.server_flags()?;
    let mut present = flags.given();
    // A server that has been removed from the config file has nothing to lose.
    let is_gone = words == [moved.server.clone()] && !flags.server_names()?.contains(&moved.server);
    if !is_gone {
        let command_line = flags.command_line(&words)?;
        if command_line.words.concat() != moved.url {
            return Err(has_another("URL"));
        }
        present = command_line.flags;
    }
    match present
        .iter()
        .find(|flag| !moved.flags.contains(flag) && !flag.locates_config())
    {
        // To remove it would bring the old one back, such as a token that has been replaced.
        Some(flag)
            if moved
                .flags
                .iter()
                .any(|old| old.name == flag.name && !present.contains(old)) =>
        {
            Err(has_another(&format!("--{}", flag.name)))
        }
        Some(flag) => Err(Problem::new(
            format!(
                "it has got --{} since, which {} would not apply",
                flag.name, entry.host
            ),
            format!(
                "remove that from the entry or from the server {}, and run this again",
                moved.server
            ),
        )),
        None => Ok(()),
    }
}

fn has_another(setting: &str) -> Problem {
    let next = "set the old one again, or change the entry by hand";
    Problem::new(format!("it has another {setting} by now"), next)
}

/// The config file less those of `servers` that no entry runs any more. `edited` are not saved yet.
fn without_unused_servers(
    servers: &[String],
    edited: &[HostFile],
    edit: &EditFlags,
    record: &Migrations,
) -> Result<ConfigEditor, Problem> {
    let flags = ServerFlags::of(&[], &edit.environment)?;
    let mut editor = ConfigEditor::open(&flags)?;
    let mut entries: Vec<_> = edited.iter().flat_map(HostFile::entries).collect();
    for host in Host::all() {
        // A file that cannot be read may have an entry that needs its server.
        let Ok(files) = HostFile::read_all(host, None, &edit.environment) else {
            return Ok(editor);
        };
        for file in files {
            if !edited.iter().any(|own| is_same_file(&own.path, &file.path)) {
                entries.extend(file.entries());
            }
        }
    }
    entries.retain(HostEntry::is_ours);
    for server in servers {
        let is_used = entries
            .iter()
            .any(|entry| entry.server_args().contains(server))
            || record.native.iter().any(|moved| {
                moved.server == *server && moved.project.as_deref() == edit.environment.project()
            });
        if !is_used {
            editor.remove(server)?;
        }
    }
    Ok(editor)
}
