//! Gives a server the approvals that release 18df336 kept for each of its accounts.
//!
//! That release named a file by a hash of the server and the account, and noted neither inside. So
//! a server's files are found by hashing every account that this machine's settings describe.

use std::collections::BTreeSet;

use crate::approvals::{ApprovalFiles, Approved, Definition, Unusable, lock_file};
use crate::cli::servers::{self, Server};
use crate::config::{CommandLine, ServerFlags};
use crate::store::history::HistoryFile;
use crate::supervisor::Settings;

/// Call it before the approvals are read. It has work only while the server has no file of its own.
pub fn carry_over(command_line: &CommandLine, settings: &Settings) {
    if settings.lock_file.is_some() || settings.bridge.fault.is_some() {
        return;
    }
    if let Ok(files) = settings.approval_files()
        && !files.has_server_file()
    {
        // Whoever reads or writes these files next meets the same failure, and reports it.
        let _ = merge_accounts(&files, command_line, settings);
    }
}

fn merge_accounts(
    files: &ApprovalFiles,
    command_line: &CommandLine,
    settings: &Settings,
) -> Result<(), Unusable> {
    let all_accounts = files.all_accounts();
    if all_accounts.is_empty() {
        return Ok(());
    }
    let known = known_accounts(command_line, settings);
    let Some(_lock) = files.wait_for_lock()? else {
        return Ok(());
    };
    if files.has_server_file() {
        return Ok(());
    }
    let mut own = Vec::new();
    let mut of_unknown_servers = Vec::new();
    for account in all_accounts {
        let Ok(Some(stored)) = files.read_account(&account) else {
            continue;
        };
        match &stored.server {
            Some(server) if !lock_file::is_same_server(server, &files.server) => {}
            None if !known.contains(&account) => of_unknown_servers.push(Approved::from(stored)),
            _ => own.push((account, Approved::from(stored))),
        }
    }
    if own.is_empty() {
        // The account may have had a token that is gone. Then any of these may be its file.
        if !of_unknown_servers.is_empty() && was_locked(settings) {
            let mut approved = agreed(&of_unknown_servers);
            approved.tools.get_or_insert_default();
            let none = Definition::of_instructions(None);
            approved.instructions.get_or_insert(none);
            files.write_server(approved)?;
        }
        return Ok(());
    }
    let all = Vec::from_iter(own.iter().map(|(_, approved)| approved.clone()));
    for (account, mut approved) in own {
        for other in &all {
            approved.drop_disputed(other);
        }
        files.adopt(&account, approved)?;
    }
    files.write_server(agreed(&all))
}

/// All that one of them has approved, and that none has approved in another form.
fn agreed(all: &[Approved]) -> Approved {
    let mut merged = Approved::default();
    for approved in all {
        merged.fill_from(approved.clone());
        if let (Some(merged), Some(tools)) = (&mut merged.tools, &approved.tools) {
            merged.extend(tools.clone());
        }
    }
    for approved in all {
        merged.drop_disputed(approved);
    }
    merged
}

/// The accounts of this server in this launch, in the config file and in the hosts' files.
fn known_accounts(command_line: &CommandLine, settings: &Settings) -> BTreeSet<String> {
    let environment = settings.environment();
    let mut others = Vec::new();
    let config = command_line
        .origin
        .as_ref()
        .map(|origin| origin.path.as_str());
    if let Ok(flags) = ServerFlags::of_config(config, environment) {
        others.extend(servers::all(&flags).iter().flat_map(Server::settings));
    }
    let server = settings.server_key();
    others.retain(|other| lock_file::is_same_server(&other.server_key(), &server));
    others.push(settings.clone());

    let mut accounts = BTreeSet::new();
    for mut settings in others {
        // A header may have been added since, so the account is also tried without its last ones.
        loop {
            accounts.extend(settings.approval_files().map(|files| files.account));
            if settings.headers.0.pop().is_none() {
                break;
            }
        }
    }
    accounts
}

/// Whether the history shows that this server's tools have been locked before.
fn was_locked(settings: &Settings) -> bool {
    let history = HistoryFile::locate(settings.environment());
    let lines = history.and_then(|file| file.reader().ok()?.next_lines().ok());
    let masked = settings.bridge.server.masked();
    let without_query = |url: &str| url.split('?').next().unwrap_or_default().to_owned();
    lines.unwrap_or_default().iter().any(|line| {
        let url = line["server_url"].as_str().or(line["server"].as_str());
        let is_about_lock = line["event"] == "tools-locked" || line["event"] == "tools-withheld";
        is_about_lock && url.map(without_query) == Some(without_query(&masked))
    })
}
