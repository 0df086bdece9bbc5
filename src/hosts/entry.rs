//! One server in a host's file, and the way the host would start it.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::{Map, Value, json};

use super::call_limit::CallLimit;
use super::host::Host;
use super::shape::{Shape, at, nest};
use super::{bare_environment, launcher, stable_path};
use crate::config::ServerFlags;
use crate::config::names::{RUN, SUBCOMMANDS};
use crate::user::environment::Environment;
use crate::user::problem::Problem;

#[derive(Clone)]
pub struct HostEntry {
    pub host: Host,
    /// The keys that lead to it in the file. The last is its name.
    pub place: Vec<String>,
    pub value: Value,
    /// That of the command which has read it. It stands in for the host's own.
    pub environment: Environment,
}

impl HostEntry {
    pub fn name(&self) -> &str {
        self.place.last().map_or("", String::as_str)
    }

    /// How messages refer to it, as in "linear in cursor".
    pub fn label(&self) -> String {
        format!("{} in {}", self.name(), self.host)
    }

    pub fn command(&self) -> &str {
        self.shape().program_in(&self.value).unwrap_or_default()
    }

    pub fn args(&self) -> Vec<String> {
        self.written_args().iter().filter_map(as_text).collect()
    }

    /// The arguments as the file has them, where a port may be a number.
    pub fn written_args(&self) -> &[Value] {
        self.shape().args_in(&self.value)
    }

    /// Whether it runs mcp-ferry, directly or through a launcher such as `npx` or `uvx`.
    pub fn is_ours(&self) -> bool {
        self.launcher_words().is_some()
    }

    /// How many of the arguments belong to the launcher and not to mcp-ferry.
    pub fn launcher_words(&self) -> Option<usize> {
        let mut words = self.args();
        words.insert(0, self.command().into());
        Some(launcher::length(&words, "mcp-ferry")? - 1)
    }

    /// The arguments that name the server and its flags: all of mcp-ferry's but a leading `run`.
    pub fn server_args(&self) -> Vec<String> {
        let mut args = self.own_args();
        if self.has_run() {
            args.remove(0);
        }
        args
    }

    /// [`Self::server_args`] for another host: a variable is written in our way, and not filled in.
    pub fn portable_args(&self) -> Vec<String> {
        let portable = |word: &String| {
            let ours = self
                .host
                .0
                .variables
                .to_our_form(word, &mut BTreeMap::new());
            ours.unwrap_or_else(|| self.resolve(word))
        };
        self.server_args().iter().map(portable).collect()
    }

    /// Its words and flags as the bridge gets them, in the smallest environment that a host gives it.
    pub fn server_flags(&self) -> Result<(Vec<String>, ServerFlags), Problem> {
        let arguments = Vec::from_iter(self.server_args().iter().map(|word| self.resolve(word)));
        let (words, flags) = ServerFlags::parse(&arguments)?;
        Ok((words, flags.in_environment(self.bare_environment())))
    }

    /// The members that make it start a bridge with `program` and `server_args`. It keeps its form,
    /// but gains `run` where its server's name would start a command.
    pub fn running_bridge(&self, program: &str, server_args: &[String]) -> Value {
        let mut args = server_args.to_vec();
        if self.has_run() || self.command_in_place_of_server().is_some() {
            args.insert(0, RUN.into());
        }
        self.running(program, &args)
    }

    /// The error for an entry such as `mcp-ferry logs`, which starts a command and no bridge.
    pub fn check_starts_bridge(&self) -> Result<(), Problem> {
        self.check_words()?;
        let Some(name) = self.command_in_place_of_server() else {
            return Ok(());
        };
        Err(Problem::new(
            format!("the entry starts the command {name}, and not a server of that name"),
            format!(
                "put \"run\" first in its arguments, as mcp-ferry install --upgrade {} does",
                self.host
            ),
        ))
    }

    /// Fails if the host would change the entry's words on their way to the program.
    pub fn check_words(&self) -> Result<(), Problem> {
        if !cfg!(windows) {
            return Ok(());
        }
        let words = [vec![self.command().to_owned()], self.args()].concat();
        self.host.check_words_on_windows(&words)
    }

    fn command_in_place_of_server(&self) -> Option<String> {
        if self.has_run() {
            return None;
        }
        let (mut words, _) = ServerFlags::parse(&self.own_args()).ok()?;
        let word = words.pop()?;
        (words.is_empty() && SUBCOMMANDS.contains(&word.as_str())).then_some(word)
    }

    /// Whether it has the form `mcp-ferry run NAME|URL`. With no such word, `run` is meant as the name.
    fn has_run(&self) -> bool {
        match self.own_args().split_first() {
            Some((first, rest)) if first == RUN => {
                !ServerFlags::parse(rest).is_ok_and(|(words, _)| words.is_empty())
            }
            _ => false,
        }
    }

    /// The arguments that mcp-ferry itself gets.
    fn own_args(&self) -> Vec<String> {
        self.args()
            .split_off(self.launcher_words().unwrap_or_default())
    }

    /// The members that make it run `program` with `args`. A number among its arguments stays one.
    pub fn running(&self, program: &str, args: &[String]) -> Value {
        let as_written = |word: &String| {
            let mut written = self.written_args().iter();
            let same = written.find(|item| as_text(item).as_ref() == Some(word));
            same.cloned().unwrap_or(word.as_str().into())
        };
        let has_list = !args.is_empty() || !self.written_args().is_empty();
        let args = has_list.then(|| args.iter().map(as_written).collect());
        self.shape().running(program, args)
    }

    /// The keys that lead from the entry to its list of arguments, if that is a member of its own.
    pub fn args_keys(&self) -> Option<Vec<String>> {
        Some(self.shape().keys_of(self.shape().args?))
    }

    /// The keys that lead from the entry to its variables.
    pub fn variables_keys(&self) -> Vec<String> {
        self.shape().keys_of(self.shape().variables)
    }

    /// The member that `keys` lead to, or null.
    pub fn member(&self, keys: &[String]) -> &Value {
        at(&self.value, keys)
    }

    /// The member that gives it time to start, if the host needs one and the entry has none.
    pub fn missing_start_limit(&self) -> Option<(&'static str, Value)> {
        let limit = self.host.start_limit()?;
        let is_set = |key| self.value.get(key).is_some();
        if is_set(limit.key) || is_set(limit.older_key) {
            return None;
        }
        Some((limit.key, limit.value.into()))
    }

    /// The host's limit on a call, if this entry can set it. We know the setting only for the shape
    /// of entry that we write.
    pub fn call_limit(&self) -> Option<&'static CallLimit> {
        if self.host.0.shapes.first() != Some(self.shape()) {
            return None;
        }
        self.host.0.call_limit.as_ref()
    }

    /// Whether Claude Code keeps it for a single project.
    pub fn is_for_project(&self) -> bool {
        self.place.first().is_some_and(|key| key == "projects")
    }

    /// The folder of that project.
    pub fn project(&self) -> Option<&str> {
        match self.place.as_slice() {
            [_, folder, ..] if self.is_for_project() => Some(folder),
            _ => None,
        }
    }

    /// A word of the entry, after the host has replaced its own variables in it.
    pub fn resolve(&self, word: &str) -> String {
        self.host.0.variables.resolve(word, &self.environment)
    }

    /// The variables that the entry sets, or has Codex pass on.
    pub fn variables(&self) -> BTreeMap<String, String> {
        let mut variables = BTreeMap::new();
        for name in self.listed_variables() {
            if let Some(value) = self.environment.text(name) {
                variables.insert(name.to_owned(), value);
            }
        }
        let written = self.member(&self.variables_keys());
        for (name, value) in written.as_object().into_iter().flatten() {
            if let Some(text) = as_text(value) {
                variables.insert(name.clone(), self.resolve(&text));
            }
        }
        variables
    }

    /// The names in Codex's `env_vars`, where each is a string or a table with a `name`.
    fn listed_variables(&self) -> impl Iterator<Item = &str> {
        let listed = self.value["env_vars"].as_array().into_iter().flatten();
        listed.filter_map(|item| item.as_str().or(item["name"].as_str()))
    }

    /// Those, and the secret ones that `install` keeps for it.
    pub fn recorded_variables(&self) -> BTreeMap<String, String> {
        let mut variables = self.variables();
        variables.extend(self.bare_environment().secret_variables());
        variables
    }

    /// The folder that the host starts it in, if known: its `cwd`, or the project it belongs to.
    pub fn folder(&self) -> Option<PathBuf> {
        let folder = self.shape().member(&self.value, "cwd");
        match (folder.as_str(), self.place.as_slice()) {
            (Some(folder), _) => {
                let root = self.environment.project().unwrap_or(Path::new(""));
                Some(root.join(self.resolve(folder)))
            }
            (None, [_, project, _, _]) => {
                Some(PathBuf::from(project)).filter(|project| project.is_dir())
            }
            _ => self.environment.project().map(PathBuf::from),
        }
    }

    /// The members that have the host pass these variables on. Each comes with the host's reference
    /// to it, or with nothing for the usual one.
    pub fn passing(&self, variables: &BTreeMap<String, String>) -> Value {
        let mut listed = self.value["env_vars"]
            .as_array()
            .cloned()
            .unwrap_or_default();
        let mut references = Map::new();
        for (name, reference) in variables {
            if !self.listed_variables().any(|own| own == name) {
                listed.push(name.as_str().into());
            }
            if let Some(usual) = self.host.0.variables.reference(name) {
                let reference = if reference.is_empty() {
                    &usual
                } else {
                    reference
                };
                references.insert(name.clone(), reference.as_str().into());
            }
        }
        if self.host.0.lists_variables && !listed.is_empty() {
            json!({"env_vars": listed})
        } else if references.is_empty() {
            json!({})
        } else {
            nest(&self.variables_keys(), references.into())
        }
    }

    /// The entry's program, without arguments, in the smallest environment that a host gives it.
    pub fn bare_command(&self) -> Command {
        let program = self.resolve(self.command());
        // Windows finds `npx.cmd` for `npx` only in a shell, so hosts look for it themselves.
        let search_path = self.bare_environment().raw("PATH").unwrap_or_default();
        let found = stable_path::in_folders(&program, env::split_paths(&search_path)).next();
        let is_bare_name = Path::new(&program).file_name() == Some(program.as_ref());
        let mut command = match found {
            Some(path) if is_bare_name => Command::new(path),
            _ => Command::new(&program),
        };
        command
            .env_clear()
            .envs(self.bare_variables())
            .current_dir(self.bare_folder())
            .stdin(Stdio::null());
        command
    }

    /// The smallest environment that a host gives this entry.
    pub fn bare_environment(&self) -> Environment {
        Environment::bare()
            .with_variables(self.bare_variables())
            .with_working_folder(Some(self.bare_folder()))
    }

    fn bare_folder(&self) -> PathBuf {
        self.folder()
            .unwrap_or_else(|| bare_environment::folder(&self.environment))
    }

    fn bare_variables(&self) -> BTreeMap<String, OsString> {
        let mut variables = BTreeMap::new();
        for (name, value) in bare_environment::variables(&self.environment) {
            variables.insert(name.to_owned(), value);
        }
        // A project's entry has the bare command, which its host finds as a terminal would.
        if let (Some(_), Some(path)) = (self.environment.project(), self.environment.raw("PATH")) {
            variables.insert("PATH".into(), path);
        }
        for (name, value) in self.variables() {
            variables.insert(name, value.into());
        }
        variables
    }

    /// The shape that it is written in. One that has no program yet gets the host's first.
    fn shape(&self) -> &'static Shape {
        let shapes = self.host.0.shapes;
        let own = shapes
            .iter()
            .find(|shape| shape.program_in(&self.value).is_some());
        own.or(shapes.first()).unwrap_or(&Shape::COMMON)
    }
}

/// A string, number or boolean as text. People often write a port as a number.
fn as_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}
