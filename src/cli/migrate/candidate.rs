//! An entry that runs mcp-remote, in a form that `migrate` can rewrite.

use std::path::Path;

use serde_json::{Value, json};

use super::accounts::Accounts;
use super::login::{self, EntryLogin};
use crate::cli::terminal::warn;
use crate::cli::{install, servers};
use crate::hosts::{Binary, HostEntry, HostFile, Migration, portable};
use crate::user::problem::Problem;
use crate::user::project::CONFIG_FILE;

const WHY_ASSUME_PKCE: &str = "providers such as Entra ID and Cognito support PKCE without \
                               listing it, and mcp-remote went on with them";

const WHY_REDIRECT: &str = "its client is registered with the redirect URI that mcp-remote used";

pub struct Candidate {
    /// The index of its file among those that were read.
    pub file: usize,
    pub entry: HostEntry,
    /// mcp-remote's own arguments, which become ours, and then the added flags.
    pub arguments: Vec<String>,
    pub added_flags: Vec<AddedFlag>,
    pub login: Option<EntryLogin>,
    pub is_fastmcp: bool,
}

pub struct AddedFlag {
    pub words: Vec<String>,
    pub why: &'static str,
}

impl Candidate {
    /// mcp-remote's file for this entry's login. Entries with the same file share one login.
    pub fn tokens_file(&self) -> Option<&Path> {
        self.login.as_ref()?.tokens_file.as_deref()
    }

    /// Adds the flags with which it logs in as it did under mcp-remote.
    pub fn add_flags(&mut self, accounts: &mut Accounts) -> Result<(), Problem> {
        let project = self.entry.environment.project();
        if project.is_some_and(|root| root.join(CONFIG_FILE).exists()) {
            self.add_flag(&["--project"], "the project's default guards apply to it");
        }
        let Some(login) = &self.login else {
            return Ok(());
        };
        let profile = accounts.profile_for(login);
        let (has_registered_client, other_port) = (login.has_registered_client, login.other_port());
        if login.may_need_assumed_pkce {
            self.add_flag(&["--assume-pkce"], WHY_ASSUME_PKCE);
        }
        if has_registered_client && let Some(port) = other_port {
            self.add_flag(&["--callback-port", &port.to_string()], WHY_REDIRECT);
        }
        // On Windows, mcp-remote's default is not `localhost`.
        if has_registered_client
            && cfg!(windows)
            && !self.arguments.iter().any(|word| word == "--host")
        {
            self.add_flag(&["--host", "127.0.0.1"], WHY_REDIRECT);
        }
        if let Some(profile) = profile {
            self.add_flag(&["--profile", &profile.name], profile.why);
            self.login = login::find(&self.entry, &self.arguments)?;
        }
        if let Some(link) = self.login.as_ref().and_then(EntryLogin::link) {
            accounts.add(link);
        }
        Ok(())
    }

    /// Makes the entry run `binary`, in memory. Returns what it takes to undo that.
    pub fn rewrite(&self, file: &mut HostFile, binary: &Binary, accounts: &Accounts) -> Migration {
        let entry = &self.entry;
        let program = binary.program_in(file);
        file.merge(&entry.place, entry.running(&program, &self.arguments));
        let mut added_members = self.missing_members();
        for (keys, value) in &added_members {
            file.set(&entry.place, keys, value.clone());
        }
        added_members.extend(raise_call_limit(file, entry));
        Migration {
            host: entry.host.name().into(),
            file: file.path.clone(),
            project: file.environment.project().map(Into::into),
            place: entry.place.clone(),
            command: entry.command().into(),
            args: entry.args(),
            added_flags: self
                .added_flags
                .iter()
                .map(|flag| flag.words.clone())
                .collect(),
            added_members,
            login: self.login.as_ref().and_then(EntryLogin::link),
            had_own_login: self
                .login
                .as_ref()
                .is_some_and(|login| login.has_own_tokens && accounts.has_other_login(login)),
        }
    }

    fn add_flag(&mut self, words: &[&str], why: &'static str) {
        let words: Vec<String> = words.iter().map(ToString::to_string).collect();
        self.arguments.extend_from_slice(&words);
        self.added_flags.push(AddedFlag { words, why });
    }

    /// Each with the keys that lead to it from the entry.
    fn missing_members(&self) -> Vec<(Vec<String>, Value)> {
        let mut members = Vec::new();
        // Without this terminal's XDG variables, the bridge would look elsewhere for the login.
        let own_variables = self.entry.variables();
        let mut folders = portable::folder_variables(&self.entry.environment);
        folders.retain(|name, _| !own_variables.contains_key(name));
        if !folders.is_empty() && self.entry.environment.project().is_none() {
            members.push((self.entry.variables_keys(), json!(folders)));
        }
        if let Some((key, value)) = self.entry.missing_start_limit() {
            members.push((vec![key.into()], value));
        }
        members
    }
}

/// Raises the limit as `install` does, where the host would end a call within a minute. Returns
/// the member that this adds.
fn raise_call_limit(file: &mut HostFile, old: &HostEntry) -> Option<(Vec<String>, Value)> {
    let limit = old.call_limit()?;
    if limit.default_seconds > 60 {
        return None;
    }
    let settings = servers::settings_in_host(&file.entry_at(&old.place))?;
    let max_time = settings.bridge.limits.max_time;
    if let Some(warning) = install::fit_call_limit(file, &old.place, max_time, None) {
        warn(warning);
    }
    let member = file.entry_at(&old.place).value.get(limit.key)?.clone();
    let is_added = old.value.get(limit.key).is_none();
    is_added.then(|| (vec![limit.key.into()], member))
}
