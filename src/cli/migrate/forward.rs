//! The steps of a migration, in the order that makes it safe to interrupt.

use std::collections::HashMap;
use std::io;
use std::path::Path;

use super::accounts::Accounts;
use super::candidate::Candidate;
use super::fastmcp_remote;
use super::login::EntryLogin;
use super::report::Report;
use super::survey::Survey;
use crate::cli::edit::{self, EditFlags};
use crate::cli::exit::Error;
use crate::cli::terminal::{self, escape_controls, warn};
use crate::cli::{install, servers};
use crate::hosts::{Binary, Host, HostFile, Migrations, is_same_file};

/// Which of our logins each of mcp-remote's token files has become.
type Imported<'a> = HashMap<&'a Path, &'a Path>;

/// With no `hosts`, it is all of them. Returns the files of those hosts that could be read.
pub fn run(
    hosts: &[Host],
    flags: &EditFlags,
    record: &mut Migrations,
    report: &mut Report,
) -> Result<Vec<HostFile>, Error> {
    let mut survey = Survey::take(hosts, flags.file.as_deref(), &flags.environment)?;
    list_files(&survey.files)?;
    for why in &survey.skipped {
        warn(&why.cause);
    }
    if !survey.candidates.is_empty() {
        migrate(&mut survey, flags, record)?;
    } else if survey.unmigrated.is_empty() {
        terminal::print("No entry runs mcp-remote.")?;
    }
    for candidate in &survey.candidates {
        report.add_moved(&candidate.entry, None);
    }
    report.add_files(&survey.files);
    for entry in &survey.unmigrated {
        report.add_stayed(&entry.label, &format!("on {}", entry.bridge()), &entry.why);
    }
    Ok(survey.into_files_asked_for())
}

/// An mcp-remote in a file that we miss goes on with a login that we take, which may end it. Only
/// the user knows whether there is such a file.
fn list_files(files: &[HostFile]) -> io::Result<()> {
    let mut lacking: Vec<Host> = Host::all().collect();
    for file in files.iter().filter(|file| file.exists()) {
        let line = format!("Read {} ({}).", file.path.display(), file.host);
        terminal::print(escape_controls(&line))?;
        lacking.retain(|host| *host != file.host);
    }
    // A file that cannot be parsed is not among `files`, and is not missing either.
    lacking.retain(|host| files.iter().any(|file| file.host == *host));
    if !lacking.is_empty() {
        let names: Vec<_> = lacking.into_iter().map(Host::name).collect();
        terminal::print(format!("Found no file of {}.", names.join(", ")))?;
    }
    terminal::print(
        "For a project's files, run `mcp-ferry migrate --project` there, and for any other, `mcp-ferry migrate HOST --file FILE`.",
    )
}

fn migrate(survey: &mut Survey, flags: &EditFlags, record: &mut Migrations) -> Result<(), Error> {
    let binary = Binary::find(&flags.environment)?;
    let mut accounts = Accounts::new(survey.logins_of_our_entries(), record);
    for candidate in &mut survey.candidates {
        candidate.add_flags(&mut accounts).map_err(Error::Failed)?;
        let file = &mut survey.files[candidate.file];
        record.add(candidate.rewrite(file, &binary, &accounts));
    }
    edit::propose(&survey.files)?;
    explain_added_flags(&survey.candidates)?;
    suggest_detaching(survey, flags)?;

    if flags.dry_run {
        return import_logins(&survey.candidates, flags);
    }
    edit::put_in_place(&binary, &survey.files)?;
    record.save()?;
    // The logins go first, so that no entry ever runs mcp-ferry without its login.
    import_logins(&survey.candidates, flags)?;
    let hosts = edit::save_together(&survey.files)?;
    let is_all_fastmcp = survey.candidates.iter().all(|one| one.is_fastmcp);
    let bridge = if is_all_fastmcp {
        fastmcp_remote::PACKAGE
    } else {
        "mcp-remote"
    };
    terminal::print(format!(
        "Restart {hosts} now, so that no {bridge} goes on running. To go back, run {}.",
        edit::command("migrate --undo", None, &flags.environment)
    ))?;
    Ok(())
}

fn explain_added_flags(candidates: &[Candidate]) -> io::Result<()> {
    for candidate in candidates {
        for flag in &candidate.added_flags {
            let (label, words) = (candidate.entry.label(), flag.words.join(" "));
            terminal::print(escape_controls(&format!(
                "{label} gets {words}: {}.",
                flag.why
            )))?;
        }
    }
    Ok(())
}

fn suggest_detaching(survey: &Survey, flags: &EditFlags) -> io::Result<()> {
    for candidate in &survey.candidates {
        let file = &survey.files[candidate.file];
        let entry = file.entry_at(&candidate.entry.place);
        // An entry of another file moves too, if it shares a login.
        let named_file = flags.file.as_deref();
        let named_file = named_file.filter(|path| is_same_file(path, &file.path));
        if let Some(settings) = servers::settings_in_host(&entry)
            && let Some(advice) = install::detaching_advice(&entry, &settings, named_file)
        {
            terminal::print(escape_controls(&advice))?;
        }
    }
    Ok(())
}

fn import_logins(candidates: &[Candidate], flags: &EditFlags) -> Result<(), Error> {
    let mut imported = Imported::new();
    for candidate in candidates {
        let label = candidate.entry.label();
        // It gets a profile just if it may log in.
        if candidate.is_fastmcp && candidate.arguments.iter().any(|word| word == "--profile") {
            warn(format!(
                "{label} will have to log in again, if its server needs a login: those of \
                 fastmcp-remote are not taken over"
            ));
        }
        let (Some(login), Some(tokens_file)) = (&candidate.login, candidate.tokens_file()) else {
            continue;
        };
        let is_first = match claim(login, tokens_file, &mut imported) {
            Ok(is_first) => is_first,
            Err(why) => {
                warn(format!("{label} will have to log in again: {why}"));
                continue;
            }
        };
        if is_first && !flags.dry_run {
            // A full disk or a locked keychain can be put right, and must not cost the login.
            login.import().map_err(|why| {
                let cause = format!(
                    "no entry is changed, since the login of {label} cannot be stored: {}",
                    why.cause
                );
                Error::failed(cause, why.next)
            })?;
        }
        terminal::print(escape_controls(&format!("{label} keeps its login.")))?;
    }
    Ok(())
}

/// Returns whether this entry is the first with its login. The error says why it cannot keep it.
fn claim<'a>(
    login: &'a EntryLogin,
    tokens_file: &'a Path,
    imported: &mut Imported<'a>,
) -> Result<bool, String> {
    let ours = login.ours.as_ref().map_err(|why| why.cause.clone())?;
    login.check_tokens().map_err(|why| why.cause)?;
    match imported.get(tokens_file) {
        Some(earlier) if earlier == ours => Ok(false),
        Some(_) => Err("its login went to an entry with other variables".into()),
        None => {
            imported.insert(tokens_file, ours);
            Ok(true)
        }
    }
}
