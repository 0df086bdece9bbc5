//! Writes the entries of one `install` command into the hosts' files, in memory.
//!
//! With a URL, an entry's arguments are replaced, and only its guards stay. With `--force` those go
//! too. Otherwise an entry that runs mcp-ferry keeps all that it has, and is only added to.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::advice::Notes;
use super::server::{Server, guards_to_keep, lost_flags, unused_variables};
use super::source::Source;
use super::{arguments, limits, shared};
use crate::bridge::Route;
use crate::cli::edit::{self, EditFlags};
use crate::cli::exit::Error;
use crate::cli::servers::{self, Place};
use crate::config::names::{RUN, is_name};
use crate::config::{CommandLine, Flag, ServerFlags};
use crate::hosts::portable::{self, Variables};
use crate::hosts::{Binary, Host, HostEntry, HostFile, Native, PrivateFiles, mcp_remote};
use crate::redact::Url;
use crate::user::environment::SECRETS_VARIABLE;
use crate::user::problem::Problem;

pub struct Writer<'a> {
    binary: &'a Binary,
    /// The URL and perhaps a callback port. Empty if the user gave only a name.
    url: &'a [String],
    flags: &'a ServerFlags,
    force: bool,
    /// Whether an entry takes this shell's values for the variables of its credentials.
    renews: bool,
    edit: &'a EditFlags,
    /// The variables of the entry that is copied, if one is.
    copied: Variables,
    /// The config file's servers, if they have been read ahead.
    configured: BTreeMap<String, Result<CommandLine, Problem>>,
    notes: Notes,
}

impl<'a> Writer<'a> {
    pub fn new(
        binary: &'a Binary,
        url: &'a [String],
        flags: &'a ServerFlags,
        force: bool,
        edit: &'a EditFlags,
    ) -> Self {
        Self {
            binary,
            url,
            flags,
            force,
            renews: false,
            edit,
            copied: Variables::new(),
            configured: BTreeMap::new(),
            notes: Notes::default(),
        }
    }

    /// For a command that writes many servers, so that the config file is not parsed for each.
    pub fn read_ahead(&mut self) -> Result<(), Problem> {
        for server in servers::configured(&self.flags.server_names()?, self.flags) {
            self.configured.insert(server.name, server.command_line);
        }
        Ok(())
    }

    /// For a command that names one entry and changes nothing else, which is how a token is renewed.
    pub fn renew_variables(&mut self) {
        self.renews = true;
    }

    /// Writes an entry into whichever of one host's files has it, or else into the first. `word` is
    /// its name, which without a URL may say where its server is, as in `cursor:wiki`.
    pub fn write(&mut self, files: &mut [HostFile], word: &str) -> Result<(), Error> {
        let (place, name) = match self.url {
            [] => servers::split_name(word),
            _ => (Place::Anywhere, word),
        };
        // Another host's entry stands for a URL and flags.
        let is_elsewhere =
            matches!(place, Place::Host(host) if files.iter().all(|file| file.host != host));
        let may_add = self.url.is_empty() && !self.force && !is_elsewhere;
        if may_add && self.add_to_existing(files, name)? {
            return Ok(());
        }
        for entry in files.iter().flat_map(|file| file.entries_with(name)) {
            if entry.is_for_project() && entry.name() == name {
                let warning = edit::describe_local(&entry, "wins over this one there");
                self.notes.warnings.push(warning);
            }
        }
        let index = files.iter().position(|file| file.entry(name).is_some());
        let Some(file) = files.get_mut(index.unwrap_or_default()) else {
            return Ok(());
        };
        if self.url.is_empty()
            && !self.configured.contains_key(word)
            && let Some(source) = Source::find(word, self.flags)?
        {
            let mut writer = Writer::new(
                self.binary,
                &source.words,
                &source.flags,
                self.force,
                self.edit,
            );
            writer.copied = source.variables;
            writer.notes = std::mem::take(&mut self.notes);
            writer.replace(file, name)?;
            self.notes = writer.notes;
            return Ok(());
        }
        self.replace(file, name)
    }

    pub fn finish(mut self) -> Notes {
        self.notes.remove_repeats();
        self.notes
    }

    /// The server of these words, with the given flags.
    fn server(&self, words: &[String]) -> Result<Server, Problem> {
        match words.first().and_then(|name| self.configured.get(name)) {
            Some(command_line) => Server::from_line(command_line.clone()?),
            None => Server::new(words, self.flags),
        }
    }

    /// Whether an entry's `arguments` are just the name of a server that has been read ahead.
    fn has_read(&self, arguments: &[String]) -> bool {
        matches!(arguments, [name] if self.configured.contains_key(name)) && self.given().is_empty()
    }

    /// The flags that are meant for the entry.
    pub fn given(&self) -> Vec<Flag> {
        let mut given = self.flags.given();
        given.retain(|flag| flag.name != "project");
        given
    }

    /// Adds to each entry of ours that is called `name`. Returns whether that is all there is to do.
    fn add_to_existing(&mut self, files: &mut [HostFile], name: &str) -> Result<bool, Error> {
        let is_configured = self.configured.contains_key(name)
            || self.flags.server_names()?.iter().any(|own| own == name);
        let mut is_done = false;
        for file in files.iter_mut() {
            for entry in file.entries_with(name) {
                if !entry.is_ours() || entry.name() != name {
                    continue;
                }
                self.add_to(file, &entry, &[])?;
                if entry.is_for_project() {
                    // A server of the config file is still to be installed for all projects.
                    is_done |= !is_configured;
                    continue;
                }
                is_done = true;
                if is_configured && !entry.server_args().iter().any(|word| word == name) {
                    self.notes.suggest_named_server(&entry, self.edit);
                }
            }
        }
        if is_done || !is_configured {
            return Ok(is_done);
        }
        // A host that has the server under another name needs no second entry.
        for file in files {
            for entry in file.entries_with(name) {
                if !entry.is_for_project() && self.is_run_by(&entry, name) {
                    self.add_to(file, &entry, &[])?;
                    is_done = true;
                }
            }
        }
        Ok(is_done)
    }

    /// Whether `entry` runs the server `name` of our config file.
    fn is_run_by(&self, entry: &HostEntry, name: &str) -> bool {
        entry.is_ours()
            && entry.server_flags().is_ok_and(|(words, own)| {
                words == [name] && own.config_path().ok() == self.flags.config_path().ok()
            })
    }

    /// Takes the flags that `unset` names out of an entry of ours, and adds the given ones.
    pub fn add_to(
        &mut self,
        file: &mut HostFile,
        old: &HostEntry,
        unset: &[String],
    ) -> Result<(), Error> {
        let environment = self.flags.environment();
        let given = self.given();
        portable::check_variables(old.host, &[], &given, environment)?;
        let mut private = PrivateFiles::of(&file.path, old)?;
        // The private files are not written yet, so the arguments are checked with their secrets.
        let mut args = old.server_args();
        for what in unset {
            arguments::unset(&mut args, what, environment);
        }
        let mut written_args = args.clone();
        for flag in &given {
            let flag = portable::flag(flag, environment, &mut self.notes.warnings);
            let flag = shared::rooted(flag, old);
            arguments::add_flag(&mut args, &flag);
            arguments::add_flag(&mut written_args, &private.take_from_flag(flag));
        }
        file.merge(
            &old.place,
            old.running_bridge(&self.binary.program_in(file), &written_args),
        );

        shared::check_no_secret(file, &private)?;
        let args = shared::with_root_filled_in(args, old);

        let (before, after) = if self.has_read(&args) {
            (self.server(&args), self.server(&args))
        } else {
            (Server::of(old), Server::as_with(&args, self.flags))
        };
        let server = match after {
            Ok(server) => server,
            Err(problem) if before.is_ok() => return Err(problem.into()),
            // The entry may have a flag of a later version, or a config file of its own.
            Err(problem) => {
                let warning = format!("{} could not be checked: {}", old.label(), problem.cause);
                self.notes.warnings.push(warning);
                self.record_variables(file, old, Variables::new(), private);
                return Ok(());
            }
        };
        match portable::check_commands(&server.command_line, &[], &mut self.notes.warnings) {
            Ok(()) => {}
            Err(problem) if given.is_empty() => self.notes.warnings.push(problem.cause),
            Err(problem) => return Err(problem.into()),
        }
        if let Ok(before) = &before {
            private.discard(unused_variables(&before.command_line, &server.command_line));
        }
        let mut variables = Variables::new();
        if file.environment.project().is_some() {
            let mut lacking = portable::referenced_variables(&server.command_line);
            lacking.retain(|name, _| !old.variables().contains_key(name));
            file.merge(&old.place, old.passing(&lacking));
        } else {
            variables = self.variables_to_record(old, &server.command_line);
        }
        self.complete(file, old, before.ok(), &server);
        self.record_variables(file, old, variables, private);
        Ok(())
    }

    /// Those that the entry lacks, and those that are renewed.
    fn variables_to_record(&mut self, entry: &HostEntry, command_line: &CommandLine) -> Variables {
        let own = entry.recorded_variables();
        let mut variables = portable::variables(command_line, &own, &mut self.notes.warnings);
        // Another folder would hide the entry's login and its config file from it.
        for name in portable::folder_variables(&entry.environment).keys() {
            variables.remove(name);
        }
        variables.retain(|name, value| {
            own.get(name)
                .is_none_or(|own| own != value && name != "PATH")
        });
        let differing = Vec::from_iter(own.keys().filter(|name| variables.contains_key(*name)));
        // A shell with another URL or proxy may also have another server's token.
        let of_credentials = portable::credential_variables(command_line);
        let can_renew = differing.iter().all(|name| of_credentials.contains(name));
        for name in differing {
            let change = if can_renew && self.renews {
                format!("gets this shell's value of {name}")
            } else {
                variables.remove(name);
                let how = if can_renew {
                    "by its name alone"
                } else {
                    "with --force"
                };
                format!("keeps its own value of {name}; to change that, install it {how}")
            };
            self.notes
                .warnings
                .push(format!("{} {change}", entry.label()));
        }
        variables
    }

    fn replace(&mut self, file: &mut HostFile, name: &str) -> Result<(), Error> {
        let words = match self.url {
            [] if is_name(name) => vec![name.to_owned()],
            [] => return Err(needs_name_and_url(file.host).into()),
            url => url.to_vec(),
        };
        // Refuse now what the bridge would refuse later, when the host would hide the error.
        let mut server = self.server(&words)?;
        if words.len() > 2 {
            let cause = "install does not take the positional form";
            return Err(Problem::new(cause, "give a URL and flags").into());
        }
        let environment = self.flags.environment();
        let given = self.given();
        portable::check_variables(file.host, &words, &given, environment)?;
        portable::check_commands(&server.command_line, &given, &mut self.notes.warnings)?;

        let native = file.entry(name).as_ref().and_then(Native::read);
        let mut old = self.own_entry(file, name)?;
        let mut flags = Vec::new();
        let mut passed_on = Variables::new();
        if let Some(native) = native {
            let native = self.carried_over(native, &server);
            old = native.blank_entry();
            flags = native.flags;
            passed_on = native.variables;
        } else if !self.force {
            flags = guards_to_keep(&old, &server, &given);
        }
        let keeps_flags = !flags.is_empty();
        for flag in &given {
            flags.push(portable::flag(flag, environment, &mut self.notes.warnings));
        }
        if keeps_flags {
            let all = flags.iter().map(Flag::to_argument);
            server = Server::as_with(
                &Vec::from_iter(words.iter().cloned().chain(all)),
                self.flags,
            )?;
        }

        self.put(file, &old, &words, flags, &server, &passed_on)
    }

    /// Makes a host's own remote entry run the named `server`.
    pub fn replace_native(
        &mut self,
        file: &mut HostFile,
        native: &Native,
        server: &str,
    ) -> Result<(), Error> {
        let words = [server.to_owned()];
        let server = self.server(&words)?;
        file.remove(&native.entry.place);
        self.put(
            file,
            &native.blank_entry(),
            &words,
            Vec::new(),
            &server,
            &native.variables,
        )
    }

    /// Gives the entry `old` its new arguments, and the variables that the host does not pass on.
    fn put(
        &mut self,
        file: &mut HostFile,
        old: &HostEntry,
        words: &[String],
        flags: Vec<Flag>,
        server: &Server,
        passed_on: &Variables,
    ) -> Result<(), Error> {
        let mut private = PrivateFiles::of(&file.path, old)?;
        let mut args = Vec::from_iter(words.iter().map(|word| private.take_from_url(word)));
        for flag in flags {
            args.extend(private.take_from_flag(shared::rooted(flag, old)).to_words());
        }
        shared::check_no_secret(file, &private)?;
        // A name may be that of a command, today or in a later release.
        if words.first().is_some_and(|word| is_name(word)) {
            args.insert(0, RUN.into());
        }
        shared::add_project_flags(&mut args, old);
        let before = Server::of(old).ok();
        if let Some(flags) = lost_flags(old, before.as_ref(), &args, server) {
            self.notes
                .warnings
                .push(format!("{} loses {flags}", old.label()));
        }
        write_program(file, old, old.running(&self.binary.program_in(file), &args));
        self.complete(file, old, before, server);

        if file.environment.project().is_some() {
            let mut variables = portable::referenced_variables(&server.command_line);
            variables.extend(passed_on.clone());
            file.merge(&old.place, old.passing(&variables));
            self.record_variables(file, old, Variables::new(), private);
            return Ok(());
        }
        let mut known = old.recorded_variables();
        known.extend(passed_on.clone());
        let mut variables =
            portable::variables(&server.command_line, &known, &mut self.notes.warnings);
        variables.retain(|name, _| !passed_on.contains_key(name));
        variables.extend(self.copied.clone());
        self.record_variables(file, old, variables, private);
        Ok(())
    }

    /// What of a host's own remote entry goes into the one that replaces it. Warns of the rest.
    fn carried_over(&mut self, mut native: Native, server: &Server) -> Native {
        let label = native.entry.label();
        let bridge = &server.settings.bridge;
        let old_url = self.flags.environment().expand(&native.url, "the URL");
        let old_url = old_url.ok().and_then(|url| Url::parse(&url).ok());
        let is_same_origin = self.url.first() == Some(&native.url)
            || old_url.is_some_and(|url| url.origin() == bridge.server.origin());
        if !is_same_origin && !native.flags.is_empty() {
            self.notes.warnings.push(format!(
                "{label} loses its headers, token variable and OAuth settings, which were for \
                 another server"
            ));
            native.flags.clear();
            native.variables.clear();
        }
        if bridge.routes.is_given_a_credential(Route::DEFAULT) {
            native.flags.retain(|flag| {
                let value = flag.value.as_deref().unwrap_or_default();
                !value.to_lowercase().starts_with("authorization:")
            });
        }
        if !native.lost.is_empty() {
            let lost = native.lost.join(", ");
            self.notes.warnings.push(format!("{label} loses {lost}"));
        }
        native
    }

    /// Our entry of that name, or a blank one. To remove another program's entry takes `--force`.
    fn own_entry(&self, file: &mut HostFile, name: &str) -> Result<HostEntry, Error> {
        match file.entry(name) {
            None => {}
            Some(entry) if entry.is_ours() => return Ok(entry),
            Some(other) if self.force => file.remove(&other.place),
            Some(other) if mcp_remote::invocation(other.command(), &other.args()).is_some() => {
                let arguments = format!("migrate {}", file.host);
                let migrate = edit::command(
                    &arguments,
                    self.edit.file.as_deref(),
                    &self.edit.environment,
                );
                let next = format!("run {migrate}, which keeps its login, or add --force");
                return Err(edit::not_ours(file, &other, &next));
            }
            Some(other) => {
                let next = "choose another name, or add --force to replace it";
                return Err(edit::not_ours(file, &other, next));
            }
        }
        Ok(HostEntry {
            host: file.host,
            place: file.place_of(name),
            value: file.host.blank_entry(),
            environment: file.environment.clone(),
        })
    }

    /// The steps after an entry has its program and arguments. `old` is the entry before that,
    /// and `before` is what it ran.
    fn complete(
        &mut self,
        file: &mut HostFile,
        old: &HostEntry,
        before: Option<Server>,
        server: &Server,
    ) {
        let max_time = |server: &Server| server.settings.bridge.limits.max_time;
        let old_max_time = before.as_ref().map(max_time);
        let warning = limits::fit(file, &old.place, max_time(server), old_max_time);
        self.notes.warnings.extend(warning);
        if let Err(why) = file.entry_at(&old.place).check_words() {
            self.notes
                .warnings
                .push(format!("{}; {}", why.cause, why.next));
        }
        portable::check_files(&server.command_line, &mut self.notes.warnings);
        self.notes.warn_of_aws_variables(&server.settings);
        self.notes.suggest_login(&server.settings);
        self.notes.suggest_review(&server.settings);
        self.notes
            .suggest_detaching(old, &server.settings, self.edit);
    }

    /// Puts `variables` in the entry, or among its `private` files where they may be secret.
    fn record_variables(
        &mut self,
        file: &mut HostFile,
        old: &HostEntry,
        mut variables: Variables,
        mut private: PrivateFiles,
    ) {
        let keys = old.variables_keys();
        for name in private.take_from_variables(&mut variables) {
            file.remove(&[&old.place[..], &keys, &[name]].concat());
        }
        if !variables.is_empty() {
            file.set(&old.place, &keys, json!(variables));
        }
        if private.loses_last_variable() {
            file.remove(&[&old.place[..], &keys, &[SECRETS_VARIABLE.into()]].concat());
        }
        file.private_files.push(private);
        self.notes
            .warn_of_secrets(file, old, &file.entry_at(&old.place));
    }
}

/// Gives the entry the `members` that start its program. A blank one gets its other members too.
fn write_program(file: &mut HostFile, old: &HostEntry, members: Value) {
    let is_new = !old.is_ours();
    if is_new {
        file.merge(&old.place, old.value.clone());
    }
    file.merge(&old.place, members);
    if is_new && let Some((key, value)) = old.missing_start_limit() {
        file.set(&old.place, &[key], value);
    }
}

pub fn needs_name_and_url(host: Host) -> Problem {
    let next = format!("write mcp-ferry install {host} NAME https://example.com/mcp");
    Problem::new("the entry needs a name, and then its URL", next)
}
