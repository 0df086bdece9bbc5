//! The way from "a URL or a name, plus flags" to settings. The bridge and every subcommand use it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::{ArgMatches, Args, Command, FromArgMatches};

use super::command_line::CommandLine;
use super::document::Document;
use super::file::{ConfigFile, Unsaved};
use super::flag_list::{self, Flag};
use super::flags::Flags;
use super::names::is_name;
use super::origin::Origin;
use super::settings::{self, PLACEHOLDER_URL};
use super::table::Wanted;
use super::{layers, parse_errors, positional};
use crate::store::selector::Record;
use crate::supervisor::Settings;
use crate::user::environment::Environment;
use crate::user::problem::Problem;

/// The flags that say how to reach a server. A subcommand takes them with `#[command(flatten)]`.
///
/// In its methods, `words` are the arguments that are not flags: a URL, a name in the config file,
/// the positional form, or the path of a launch's [`Record`].
#[derive(Clone, Debug)]
pub struct ServerFlags {
    flags: Flags,
    given: Vec<Flag>,
    unsaved: Unsaved,
}

impl ServerFlags {
    /// Reads the arguments of a host's entry as the bridge would, into words and flags.
    pub fn parse(arguments: &[String]) -> Result<(Vec<String>, Self), Problem> {
        let line = [&["mcp-ferry".to_owned()], arguments].concat();
        let explain = |error| parse_errors::explain(&error, &line);
        let matches = flag_list::matches(arguments.iter().cloned()).map_err(explain)?;
        let words = matches
            .get_many(flag_list::WORDS)
            .into_iter()
            .flatten()
            .cloned();
        let flags = Self::from_arg_matches(&matches).map_err(explain)?;
        Ok((words.collect(), flags))
    }

    /// Just these flags, read in `environment`.
    pub fn of(flags: &[Flag], environment: &Environment) -> Result<Self, Problem> {
        let (_, parsed) = Self::parse(&Vec::from_iter(flags.iter().map(Flag::to_argument)))?;
        Ok(parsed.in_environment(environment.clone()))
    }

    /// No flag but `--config`, if there is a `path`.
    pub fn of_config(path: Option<&str>, environment: &Environment) -> Result<Self, Problem> {
        let config = path.map(|path| Flag::new("config", path));
        Self::of(config.as_slice(), environment)
    }

    /// Reads them in another environment than this process's, such as that of a host's entry.
    #[must_use]
    pub fn in_environment(mut self, environment: Environment) -> Self {
        self.flags.environment = environment.in_project_if(self.flags.project);
        self
    }

    pub fn environment(&self) -> &Environment {
        &self.flags.environment
    }

    pub fn settings(&self, words: &[String]) -> Result<Settings, Problem> {
        self.settings_of(&self.command_line(words)?)
    }

    /// The settings of a `command_line` that these flags have made.
    pub fn settings_of(&self, command_line: &CommandLine) -> Result<Settings, Problem> {
        if command_line.flags != self.given {
            return command_line.settings();
        }
        // The flags are parsed already. A host is waiting, so they are not parsed again.
        command_line.settings_from(self.flags.clone())
    }

    /// Merges these flags with what the config file says about the server.
    pub fn command_line(&self, words: &[String]) -> Result<CommandLine, Problem> {
        if let [path] = words
            && Record::is_named_by(path)
        {
            return self.recorded_command_line(path);
        }
        if !self.needs_config_file(words) {
            return self.command_line_in(None, words);
        }
        let file = self.config_file()?;
        self.command_line_in(Some(&Document::parse(&file)?), words)
    }

    /// The command line of each of these words and flags. A config file is parsed once for all.
    pub fn command_lines(launches: &[(Vec<String>, Self)]) -> Vec<Result<CommandLine, Problem>> {
        let mut files = BTreeMap::new();
        let mut paths = Vec::new();
        for (words, flags) in launches {
            let is_record = words.iter().any(|word| Record::is_named_by(word));
            let mut path = None;
            if !is_record && flags.needs_config_file(words) {
                path = flags.config_path().ok();
            }
            if let Some(path) = &path {
                files
                    .entry(path.clone())
                    .or_insert_with(|| flags.config_file());
            }
            paths.push(path);
        }
        let mut documents = BTreeMap::new();
        for (path, file) in &files {
            documents.insert(
                path,
                file.as_ref()
                    .map_err(Problem::clone)
                    .and_then(Document::parse),
            );
        }
        let mut command_lines = Vec::new();
        for ((words, flags), path) in launches.iter().zip(&paths) {
            command_lines.push(match path.as_ref().and_then(|path| documents.get(path)) {
                Some(Ok(document)) => flags.command_line_in(Some(document), words),
                Some(Err(problem)) => Err(problem.clone()),
                None => flags.command_line(words),
            });
        }
        command_lines
    }

    /// What the server's own tables say, without `[defaults]` and without these flags.
    pub fn without_defaults(&self, name: &str) -> Result<CommandLine, Problem> {
        let file = self.config_file()?;
        Document::parse(&file)?.server_over(Vec::new(), name, self.environment())
    }

    /// These flags, with `upper` laid over them.
    pub fn beneath(&self, upper: Vec<Flag>) -> Result<Self, Problem> {
        let mut all = self.given();
        layers::overlay(&mut all, upper, self.environment());
        Self::of(&all, self.environment())
    }

    fn needs_config_file(&self, words: &[String]) -> bool {
        self.asks_for_config_file(words)
            || (!words.is_empty() && ConfigFile::usual_one_may_exist(self.environment()))
    }

    fn command_line_in(
        &self,
        document: Option<&Document>,
        words: &[String],
    ) -> Result<CommandLine, Problem> {
        let environment = self.environment();
        let mut command_line = CommandLine::new(words.into(), Vec::new(), environment.clone());
        let asks_for_file = self.asks_for_config_file(words);
        let given = self.given();
        let mut default_guards = Vec::new();
        if let Some(document) = document {
            let server = match words {
                [name] if is_name(name) => Some(name.clone()),
                _ => None,
            };
            default_guards = document.defaults(Wanted::Guards, environment)?;
            match &server {
                Some(name) => command_line = document.server(name, environment)?,
                None if asks_for_file => {
                    command_line.flags = document.defaults(Wanted::All, environment)?
                }
                // The defaults may hold a credential that is not meant for this URL.
                None => command_line.flags = default_guards.clone(),
            }
            if asks_for_file || !command_line.flags.is_empty() {
                let path = document.path().to_string_lossy();
                command_line.origin = Some(Origin {
                    path: path.to_string(),
                    written_in: server
                        .as_ref()
                        .map_or(path.to_string(), |name| document.files_of(name)),
                    server,
                    own_flags: command_line.flags.clone(),
                    given_flags: self.with_full_config_path(&given, &path, asks_for_file),
                });
            }
        }
        if environment.project().is_some() {
            let mut flags = self.users_default_guards()?;
            default_guards.extend(flags.clone());
            layers::overlay(&mut flags, command_line.flags, environment);
            command_line.flags = flags;
        }
        layers::overlay(&mut command_line.flags, given, environment);
        layers::drop_unused_default_command(&mut command_line.flags, &default_guards);
        Ok(command_line)
    }

    /// These hold for a project's servers too. The user's other defaults may be credentials.
    fn users_default_guards(&self) -> Result<Vec<Flag>, Problem> {
        let environment = self.environment().clone().with_project(None);
        if !ConfigFile::usual_one_may_exist(&environment) {
            return Ok(Vec::new());
        }
        let file = ConfigFile::read(None, &environment, &Unsaved::new())?;
        Document::parse(&file)?.defaults(Wanted::Guards, &environment)
    }

    /// The command line in the record of a launch, with these flags after its own.
    fn recorded_command_line(&self, path: &str) -> Result<CommandLine, Problem> {
        let record = Record::read(path)?;
        let mut arguments = record.arguments.clone();
        arguments.extend(self.given().iter().map(Flag::to_argument));
        let (words, flags) = Self::parse(&arguments)?;
        if words.iter().any(|word| Record::is_named_by(word)) {
            let cause = format!("the record {path} names another record");
            return Err(Problem::new(cause, "delete it"));
        }
        flags
            .in_environment(record.enter(self.environment())?)
            .command_line(&words)
    }

    /// A suggested command has to find the same file from any folder, and with no variables.
    fn with_full_config_path(
        &self,
        given: &[Flag],
        full_path: &str,
        is_asked_for: bool,
    ) -> Vec<Flag> {
        let in_full = |path: &str| {
            if self.flags.config.as_deref() == Some(path) {
                return full_path.into();
            }
            path.to_owned()
        };
        let mut flags: Vec<_> = given.iter().map(|flag| flag.map_path(in_full)).collect();
        if is_asked_for && self.environment().project().is_some() && self.flags.config.is_none() {
            flags.push(Flag::new("config", full_path));
        }
        flags
    }

    /// Whether the user has asked for the file, by a server's name or with `--config`. Otherwise
    /// only the guards of its `[defaults]` count.
    pub fn asks_for_config_file(&self, words: &[String]) -> bool {
        match words {
            [] => false,
            [word] if is_name(word) => true,
            _ => self.flags.config.is_some(),
        }
    }

    /// Settings for a session that will only answer with a fault of the config file. They keep the
    /// user's choices about logs, and the URL if there is one, so that the history names it.
    pub fn settings_without_file(&self, words: &[String]) -> Result<Settings, Problem> {
        if let Ok(settings) = positional::resolve(words, self.flags.clone()) {
            return Ok(settings);
        }
        let mut flags =
            flag_list::parse(&[]).map_err(|error| parse_errors::explain(&error, &[]))?;
        flags.environment = self.environment().clone();
        flags.logs = self.flags.logs.clone();
        positional::resolve(&[PLACEHOLDER_URL.into()], flags)
    }

    /// Whether `arguments`, which need not parse as a whole, leave the history on.
    pub fn keep_history(arguments: &[String]) -> bool {
        flag_list::pick_out(arguments)
            .into_iter()
            .all(|flag| match flag_list::parse(&[flag]) {
                Ok(alone) => settings::keeps_history(&alone.logs),
                Err(_) => true,
            })
    }

    /// The names of the config file's servers, in its order. Without a file there are none.
    pub fn server_names(&self) -> Result<Vec<String>, Problem> {
        let file = self.config_file()?;
        Ok(Document::parse(&file)?.server_names())
    }

    /// Whether the config file has this server. One with a mistake in it is searched as text, so
    /// that the server's host still gets to hear of the mistake.
    pub fn has_server(&self, name: &str) -> bool {
        let Ok(file) = self.config_file() else {
            return self.flags.config.is_some();
        };
        match Document::parse(&file) {
            Ok(document) => document.server_names().iter().any(|own| own == name),
            Err(_) => file.text.contains(&format!("servers.{name}")),
        }
    }

    pub fn config_file(&self) -> Result<ConfigFile, Problem> {
        ConfigFile::read(
            self.flags.config.as_deref(),
            self.environment(),
            &self.unsaved,
        )
    }

    pub fn config_path(&self) -> Result<PathBuf, Problem> {
        ConfigFile::locate(self.flags.config.as_deref(), self.environment())
    }

    /// These flags less all but `--config`.
    pub fn config_only(&self) -> Result<Self, Problem> {
        Self::of_config(self.flags.config.as_deref(), self.environment())
    }

    /// Reads these texts in the place of their files.
    #[must_use]
    pub fn with_unsaved(mut self, unsaved: Unsaved) -> Self {
        self.unsaved = unsaved;
        self
    }

    /// Reads the config file as `other` does, with the edits that are not saved yet.
    #[must_use]
    pub fn with_files_of(self, other: &Self) -> Self {
        self.with_unsaved(other.unsaved.clone())
    }

    /// The flags that were written on the command line, in their order.
    pub fn given(&self) -> Vec<Flag> {
        self.given.clone()
    }
}

impl FromArgMatches for ServerFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut flags = Flags::from_arg_matches(matches)?;
        flags.environment = flags.environment.in_project_if(flags.project);
        Ok(Self {
            flags,
            given: flag_list::from_matches(matches),
            unsaved: Unsaved::new(),
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

impl Args for ServerFlags {
    fn augment_args(command: Command) -> Command {
        Flags::augment_args(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Flags::augment_args_for_update(command)
    }
}
