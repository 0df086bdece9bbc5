//! What `install` has to say about the entries that it writes.

use std::collections::HashSet;
use std::path::Path;

use crate::bridge::Route;
use crate::cli::edit::{self, EditFlags};
use crate::cli::servers;
use crate::credential::Origin;
use crate::credential::aws::Keys;
use crate::hosts::{HostEntry, HostFile, secrets};
use crate::store::selector::{Purpose, Selector};
use crate::supervisor::Settings;
use crate::user::text::shell_quote;

#[derive(Default)]
pub struct Notes {
    /// Shown before the changes.
    pub warnings: Vec<String>,
    /// What the user may want to do next. Shown after the changes.
    suggestions: Vec<String>,
    /// The servers that may want a login first.
    pub logins: Vec<Selector>,
    /// The servers whose lock file has yet to be made.
    reviews: Vec<Selector>,
    /// The entries that have a named server's name, and go on running something else.
    pub namesakes: Vec<String>,
    pub has_new_secret: bool,
}

impl Notes {
    /// Warns of each secret that `entry` has and `old` did not have.
    pub fn warn_of_secrets(&mut self, file: &HostFile, old: &HostEntry, entry: &HostEntry) {
        let known = secrets::find(&old.value);
        for secret in secrets::find(&entry.value) {
            if known.iter().any(|old| old.value == secret.value) {
                continue;
            }
            self.has_new_secret = true;
            self.warnings.push(format!(
                "{} may be a secret, and would stand in {} as plain text; --cap-file, \
                 --cap-command and --header-file keep one out of it",
                secret.place,
                file.path.display()
            ));
        }
    }

    /// Keys in variables soon expire, so they are not recorded, and the host would use others.
    pub fn warn_of_aws_variables(&mut self, settings: &Settings) {
        let own = settings.bridge.routes.own(Route::DEFAULT);
        if own.is_some_and(|own| own.origin == Origin::Aws { profile: None })
            && Keys::from_variables(settings.environment()).is_some()
        {
            self.warnings.push("the AWS keys in your variables are not recorded, so the host will use the aws command's profile; choose one with --aws-profile".into());
        }
    }

    /// Warns of each entry that runs a named server which its config file no longer has.
    pub fn warn_of_gone_servers(&mut self, files: &[HostFile], edit: &EditFlags) {
        let entries = files.iter().flat_map(HostFile::entries);
        for server in servers::installed(entries.filter(HostEntry::is_ours).collect()) {
            if !server.has_gone() {
                continue;
            }
            for entry in &server.entries {
                let command = edit::uninstall_command(entry, edit.file.as_deref());
                let (label, name) = (entry.label(), &server.name);
                self.warnings.push(format!(
                    "{label} runs the server {name}, which is no longer in the config file; remove it with {command}"
                ));
            }
        }
    }

    /// Several hosts give up on a server whose first login is slow, so it is best done beforehand.
    pub fn suggest_login(&mut self, settings: &Settings) {
        let uses_login = settings.bridge.routes.uses_login();
        let needs_person = settings.oauth.grant.needs_person();
        if uses_login && needs_person && !settings.login().may_be_stored() {
            self.logins.push(settings.oauth.selector.clone());
        }
    }

    pub fn suggest_review(&mut self, settings: &Settings) {
        if settings
            .lock_file
            .as_ref()
            .is_some_and(|path| !path.exists())
        {
            self.reviews.push(settings.oauth.selector.clone());
        }
    }

    /// All the suggestions. A dry run has none for a login or a review, which may write a record.
    pub fn into_suggestions(self, edit: &EditFlags) -> Vec<String> {
        if edit.dry_run {
            return self.suggestions;
        }
        let mut suggestions = Vec::new();
        for selector in self.logins {
            suggestions.push(format!(
                "If the server needs a login, run `mcp-ferry login {}` first: a host may give up \
                 on a server whose first login is slow.",
                selector.advise_this_shell(Purpose::Login, &edit.environment)
            ));
        }
        for selector in self.reviews {
            suggestions.push(format!(
                "The lock file does not exist, so every tool is withheld until `mcp-ferry review {}` makes it.",
                selector.advise_this_shell(Purpose::Review, &edit.environment)
            ));
        }
        remove_repeats(&mut suggestions);
        suggestions.extend(self.suggestions);
        suggestions
    }

    pub fn suggest_detaching(&mut self, entry: &HostEntry, settings: &Settings, edit: &EditFlags) {
        let advice = detaching_advice(entry, settings, edit.file.as_deref());
        self.suggestions.extend(advice);
    }

    /// For an entry that has a URL of its own, while the config file has a server of its name.
    pub fn suggest_named_server(&mut self, entry: &HostEntry, edit: &EditFlags) {
        self.namesakes.push(entry.label());
        self.suggestions.push(format!(
            "{} keeps its own server and flags. To use the config file's instead, run {}.",
            entry.label(),
            install_command(entry, "--force", edit.file.as_deref())
        ));
    }

    /// The same note comes up for each host, and is shown once.
    pub fn remove_repeats(&mut self) {
        remove_repeats(&mut self.warnings);
        remove_repeats(&mut self.suggestions);
    }
}

fn remove_repeats(notes: &mut Vec<String>) {
    let mut seen = HashSet::new();
    notes.retain(|note| seen.insert(note.clone()));
}

/// For an entry whose host has a limit on a call that cannot be raised.
pub fn detaching_advice(
    entry: &HostEntry,
    settings: &Settings,
    named_file: Option<&Path>,
) -> Option<String> {
    let time = entry.host.detach_after()?;
    if settings.bridge.detach_after.is_some() {
        return None;
    }
    Some(format!(
        "{} may end a call after a minute, and has no setting for that. If tools take longer, \
         run {}.",
        entry.host,
        install_command(entry, &format!("--detach-after {time}"), named_file)
    ))
}

fn install_command(entry: &HostEntry, flags: &str, named_file: Option<&Path>) -> String {
    let arguments = format!(
        "install {} {} {flags}",
        entry.host,
        shell_quote(entry.name())
    );
    edit::command(&arguments, named_file, &entry.environment)
}
