//! `mcp-ferry migrate --undo`: chooses the entries to put back, and returns their logins.

use std::collections::HashSet;
use std::path::Path;

use super::login::{self, EntryLogin};
use super::report::Report;
use super::reversal;
use crate::cli::edit::{self, EditFlags};
use crate::cli::exit::Error;
use crate::cli::servers;
use crate::cli::terminal::{self, escape_controls, warn};
use crate::hosts::{
    FileError, Host, HostEntry, HostFile, Migration, Migrations, is_same_file, mcp_remote,
};
use crate::user::environment::Environment;
use crate::user::problem::Problem;

/// A migrated entry that still runs mcp-ferry.
struct Migrated {
    migration: Migration,
    label: String,
    is_asked_for: bool,
    /// Its present form and the index of its file, or why it has to stay.
    state: Result<(HostEntry, usize), Problem>,
    login: Option<EntryLogin>,
}

/// With no `hosts`, it is all of them.
pub fn run(
    hosts: &[Host],
    flags: &EditFlags,
    record: &mut Migrations,
    report: &mut Report,
) -> Result<(), Error> {
    let mut files = Vec::new();
    let mut all = Vec::new();
    for migration in &record.entries {
        let Some(host) = Host::named(&migration.host) else {
            continue;
        };
        let is_asked_for = is_asked_for(
            host,
            &migration.file,
            migration.project.as_deref(),
            hosts,
            flags,
        );
        let environment = flags
            .environment
            .clone()
            .with_project(migration.project.clone());
        all.extend(Migrated::find(
            migration,
            host,
            is_asked_for,
            &mut files,
            &environment,
        ));
    }
    let chosen = choose(all);
    let going: Vec<_> = chosen.iter().filter(|one| one.state.is_ok()).collect();
    if !going.is_empty() {
        put_back(&going, &mut files, flags, record)?;
    }
    report.add_files(&files);
    for migrated in &chosen {
        match &migrated.state {
            Ok((entry, _)) => report.add_moved(entry, None),
            Err(why) => report.add_stayed(&migrated.label, "on mcp-ferry", why),
        }
    }
    Ok(())
}

/// Whether the command line covers the migrated entries of this file.
pub fn is_asked_for(
    host: Host,
    file: &Path,
    project: Option<&Path>,
    hosts: &[Host],
    flags: &EditFlags,
) -> bool {
    match &flags.file {
        Some(path) => is_same_file(path, file),
        None => {
            project == flags.environment.project() && (hosts.is_empty() || hosts.contains(&host))
        }
    }
}

impl Migrated {
    /// `None` if the entry is gone, or runs something else by now.
    fn find(
        migration: &Migration,
        host: Host,
        is_asked_for: bool,
        files: &mut Vec<HostFile>,
        environment: &Environment,
    ) -> Option<Self> {
        let name = migration.place.last()?;
        let mut login = None;
        let state = match read_once(host, &migration.file, files, environment) {
            Ok(index) => {
                let entry = files[index].entry_at(&migration.place);
                if !entry.is_ours() {
                    return None;
                }
                // A login of an entry that ran another bridge is not mcp-remote's to get.
                if mcp_remote::invocation(&migration.command, &migration.args).is_some() {
                    login = login::find(&entry, &entry.server_args()).ok().flatten();
                }
                check_can_go(migration, &entry, &files[index]).map(|()| (entry, index))
            }
            Err(FileError(why)) => Err(why),
        };
        Some(Self {
            migration: migration.clone(),
            label: format!("{name} in {host}"),
            is_asked_for,
            state,
            login,
        })
    }

    /// Names the login that it uses now. Where we cannot tell, it is the one that it was given.
    fn our_login(&self) -> Option<&Path> {
        match &self.login {
            Some(login) => login.ours.as_deref().ok(),
            None => Some(&self.migration.login.as_ref()?.ours),
        }
    }

    fn their_login(&self) -> Option<&Path> {
        Some(&self.migration.login.as_ref()?.theirs)
    }

    /// Whether the two share a login now, or will under mcp-remote.
    fn shares_login_with(&self, other: &Self) -> bool {
        let is_same = |one: Option<&Path>, other| one.is_some() && one == other;
        is_same(self.our_login(), other.our_login())
            || is_same(self.their_login(), other.their_login())
    }
}

fn check_can_go(migration: &Migration, entry: &HostEntry, file: &HostFile) -> Result<(), Problem> {
    reversal::check_possible(migration, entry)?;
    file.check_writable().map_err(|error| error.0)
}

/// Returns the file's index in `files`.
pub fn read_once(
    host: Host,
    path: &Path,
    files: &mut Vec<HostFile>,
    environment: &Environment,
) -> Result<usize, FileError> {
    if let Some(index) = files.iter().position(|file| is_same_file(&file.path, path)) {
        return Ok(index);
    }
    files.push(HostFile::read(host, path.into(), environment)?);
    Ok(files.len() - 1)
}

/// The entries that were asked for, and those that share a login with one of them. If one has to
/// stay, so have the others of its login.
fn choose(all: Vec<Migrated>) -> Vec<Migrated> {
    let (mut chosen, mut others): (Vec<_>, Vec<_>) =
        all.into_iter().partition(|one| one.is_asked_for);
    others.retain(|other| chosen.iter().any(|one| one.shares_login_with(other)));
    chosen.extend(others);

    let mut held_back = Vec::new();
    for (index, migrated) in chosen.iter().enumerate() {
        let mut sharers = chosen
            .iter()
            .filter(|other| other.shares_login_with(migrated));
        if migrated.state.is_ok()
            && let Some(blocker) = sharers.find(|other| other.state.is_err())
        {
            let cause = format!("it shares its login with {}", blocker.label);
            held_back.push((
                index,
                Problem::new(cause, "fix or remove that, and run this again"),
            ));
        }
    }
    for (index, why) in held_back {
        chosen[index].state = Err(why);
    }
    chosen
}

fn put_back(
    going: &[&Migrated],
    files: &mut [HostFile],
    flags: &EditFlags,
    record: &mut Migrations,
) -> Result<(), Error> {
    for migrated in going {
        if let Ok((entry, index)) = &migrated.state {
            reversal::apply(&migrated.migration, entry, &mut files[*index])?;
            record.forget(&migrated.migration.file, &entry.place);
        }
    }
    edit::propose(files)?;
    if flags.dry_run {
        return Ok(());
    }
    // The logins go first, so that mcp-remote never starts with a refresh token that we have spent.
    let returned = return_logins(going)?;
    let hosts = edit::save_together(files)?;
    record.save()?;
    warn_of_other_users(&returned, &flags.environment);
    terminal::print(format!(
        "Restart {hosts} now, so that no mcp-ferry goes on running there."
    ))?;
    Ok(())
}

/// Returns the names of the logins that are no longer ours.
fn return_logins<'a>(going: &[&'a Migrated]) -> Result<HashSet<&'a Path>, Error> {
    let mut returned = HashSet::new();
    for migrated in going {
        let Some(login) = &migrated.login else {
            continue;
        };
        let Ok(ours) = &login.ours else {
            continue;
        };
        let has_tokens = login.has_own_tokens || login.tokens_file.is_some();
        if migrated.migration.had_own_login || !has_tokens {
            continue;
        }
        if returned.insert(ours.as_path()) {
            login.export().map_err(Error::Failed)?;
        }
        terminal::print(escape_controls(&format!(
            "{} keeps its login.",
            migrated.label
        )))?;
    }
    Ok(returned)
}

/// An entry that `install` has written may have come to use a login that is now mcp-remote's.
fn warn_of_other_users(returned: &HashSet<&Path>, environment: &Environment) {
    if returned.is_empty() {
        return;
    }
    for entry in servers::our_entries(environment, drop) {
        if let Ok(Some(EntryLogin { ours: Ok(ours), .. })) =
            login::find(&entry, &entry.server_args())
            && returned.contains(ours.as_path())
        {
            let label = entry.label();
            warn(format!(
                "{label} will have to log in again: its login went back to mcp-remote"
            ));
        }
    }
}
