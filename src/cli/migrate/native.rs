//! `mcp-ferry migrate --native`: moves the entries that the hosts' own HTTP clients serve.
//!
//! Some providers admit only the clients that they know. So an entry moves only once we have reached
//! its server, with a login of our own if it wants one. A host's tokens are never read.

use std::io;

use super::native_servers::{self, Group, Named};
use super::report::Report;
use crate::cli::check::steps;
use crate::cli::config_edit::ConfigEditFlags;
use crate::cli::edit::{self, EditFlags};
use crate::cli::exit::Error;
use crate::cli::install::Writer;
use crate::cli::terminal::{self, escape_controls, warn};
use crate::config::{ConfigEditor, ServerFlags};
use crate::hosts::{Binary, Host, HostFile, Migrations, Native, NativeMigration};
use crate::user::problem::Problem;

const WITH_ITS_HOST: &str = "with its host's own client";

/// For a run without `--native`.
pub fn name_those_left(
    files: &[HostFile],
    hosts: &[Host],
    edit: &EditFlags,
    report: &mut Report,
) -> io::Result<()> {
    let entries = files.iter().flat_map(HostFile::entries);
    let remote = entries.filter(|entry| Native::read(entry).is_some());
    report.native = remote.map(|entry| entry.label()).collect();
    if report.native.is_empty() {
        return Ok(());
    }
    let mut words = vec!["migrate"];
    words.extend(hosts.iter().map(|host| host.name()));
    words.push("--native");
    terminal::print(escape_controls(&format!(
        "These use their host's own HTTP client, and stay: {}. To move them, run {}.",
        report.native.join(", "),
        edit::command(&words.join(" "), edit.file.as_deref(), &edit.environment)
    )))
}

/// `surveyed` are the files to work on. They are read again, since they may have been saved.
pub fn run(
    surveyed: &[HostFile],
    edit: &EditFlags,
    opens_browser: bool,
    record: &mut Migrations,
    report: &mut Report,
) -> Result<(), Error> {
    let mut files = Vec::new();
    for file in surveyed {
        files.push(HostFile::read(
            file.host,
            file.path.clone(),
            &file.environment,
        )?);
    }
    let mut movable = Vec::new();
    let mut has_any = false;
    for (index, file) in files.iter().enumerate() {
        for native in file.entries().iter().filter_map(Native::read) {
            has_any = true;
            match check_can_move(&native, file) {
                Ok(()) => movable.push((index, native)),
                Err(why) => report.add_stayed(&native.entry.label(), WITH_ITS_HOST, &why),
            }
        }
    }
    if !has_any {
        return Ok(terminal::print(
            "No entry uses its host's own HTTP client.",
        )?);
    }

    let flags = ServerFlags::of(&[], &edit.environment)?;
    let mut editor = ConfigEditor::open(&flags)?;
    let mut known = Named::read(&editor)?;
    let mut reached = Vec::new();
    for group in native_servers::group(movable, &files, record) {
        // The server is tried in a copy of the config file, so that a failure leaves nothing behind.
        let mut trial = editor.clone();
        let named = group.name_in(&mut trial, &known).and_then(|name| {
            if !edit.dry_run {
                reach(&group, &name, trial.flags(), opens_browser)?;
            }
            Ok(name)
        });
        match named {
            Ok(name) => {
                editor = trial;
                known.add(&name, &editor);
                reached.push((name, group));
            }
            Err(why) => {
                for (_, native) in &group.entries {
                    report.add_stayed(&native.entry.label(), WITH_ITS_HOST, &why);
                }
            }
        }
    }
    if reached.is_empty() {
        return Ok(());
    }
    let binary = Binary::find(&edit.environment)?;
    rewrite(&reached, &mut files, &editor, &binary, edit, record)?;
    for (name, group) in &reached {
        for (_, native) in &group.entries {
            report.add_moved(&native.entry, Some(name));
        }
    }
    report.add_files(&files);
    save(&files, &editor, &binary, edit, record)
}

fn check_can_move(native: &Native, file: &HostFile) -> Result<(), Problem> {
    if !native.lost.is_empty() {
        return Err(Problem::new(
            format!("mcp-ferry cannot carry over its {}", native.lost.join(", ")),
            "remove that if it is not needed, or set the server up with `mcp-ferry add`",
        ));
    }
    if native.is_disabled() {
        let cause = "it is disabled, so its server is not tried";
        return Err(Problem::new(cause, "enable it, and run this again"));
    }
    let environment = native
        .entry
        .environment
        .clone()
        .with_variables(native.values());
    let mut names = native.variables.keys();
    if let Some(name) = names.find(|name| environment.variable(name).is_none()) {
        let cause = format!("its server cannot be tried without the variable {name}");
        return Err(Problem::new(cause, "set it here, and run this again"));
    }
    file.check_writable().map_err(|error| error.0)
}

/// Checks the named server with the group's variables, and logs in if it asks for that.
fn reach(
    group: &Group,
    name: &str,
    flags: ServerFlags,
    opens_browser: bool,
) -> Result<(), Problem> {
    let _ = terminal::print(format!("Trying {name}…"));
    let environment = flags
        .environment()
        .clone()
        .with_variables(group.values.clone());
    let command_line = flags
        .in_environment(environment)
        .command_line(&[name.into()])?;
    let report = steps::check_and_log_in(name, command_line, opens_browser)?;
    match report.failure() {
        Some((_, failure)) => Err(Problem::new(&failure.cause, &failure.next)),
        None => Ok(()),
    }
}

/// Makes the entries run their named servers, and adds them to the record, all in memory.
fn rewrite(
    reached: &[(String, Group)],
    files: &mut [HostFile],
    editor: &ConfigEditor,
    binary: &Binary,
    edit: &EditFlags,
    record: &mut Migrations,
) -> Result<(), Error> {
    let flags = editor.flags();
    let mut writer = Writer::new(binary, &[], &flags, true, edit);
    writer.read_ahead()?;
    for (name, group) in reached {
        let command_line = flags.command_line(std::slice::from_ref(name))?;
        let has_added_server = editor
            .differences()
            .iter()
            .any(|added| added.server == *name)
            || record.native.iter().any(|old| {
                old.server == *name
                    && old.has_added_server
                    && old.project.as_deref() == edit.environment.project()
            });
        for (index, native) in &group.entries {
            let Some(file) = files.get_mut(*index) else {
                continue;
            };
            writer.replace_native(file, native, name)?;
            record.add_native(NativeMigration {
                host: file.host.name().into(),
                file: file.path.clone(),
                project: file.environment.project().map(Into::into),
                place: native.entry.place.clone(),
                original: native.entry.value.clone(),
                written: file.entry_at(&native.entry.place).value,
                server: name.clone(),
                url: command_line.words.concat(),
                flags: command_line.flags.clone(),
                has_added_server,
            });
        }
    }
    for warning in writer.finish().warnings {
        warn(warning);
    }
    Ok(())
}

/// The hosts' files go last, so that no entry ever names a server that is missing.
fn save(
    files: &[HostFile],
    editor: &ConfigEditor,
    binary: &Binary,
    edit: &EditFlags,
    record: &Migrations,
) -> Result<(), Error> {
    edit::propose(files)?;
    ConfigEditFlags::like(edit).finish(editor)?;
    if edit.dry_run {
        let note = "No server was tried. An entry moves only if its server can be reached.";
        return Ok(terminal::print(note)?);
    }
    edit::put_in_place(binary, files)?;
    record.save()?;
    let hosts = edit::save_together(files)?;
    let undo = edit::command("migrate --undo", None, &edit.environment);
    Ok(terminal::print(format!(
        "Restart {hosts} for it to take effect. To go back, run {undo}."
    ))?)
}
