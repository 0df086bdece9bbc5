//! The structure of the config file: a version, included files, `[defaults]` and named servers.
//!
//! A server's table is only checked when that server is used, so that a mistake in one does not
//! stop the others.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use toml::de::{DeTable, DeValue};

use super::command_line::CommandLine;
use super::file::ConfigFile;
use super::flag_list::Flag;
use super::names::is_name;
use super::table::{self, SECRETS, Value, Wanted};
use crate::user::environment::Environment;
use crate::user::problem::{Problem, did_you_mean};

const VERSION: &str = "1";
const TOP_LEVEL_KEYS: [&str; 4] = ["version", "include", "defaults", "servers"];
const SERVER_FORM: &str = "write [servers.NAME], and below it url = \"https://example.com/mcp\"";

/// The config file, with the files that it includes.
pub struct Document<'a> {
    file: &'a ConfigFile,
    /// The lowest comes first, and the file itself last.
    layers: Vec<Layer<'a>>,
}

/// One file.
struct Layer<'a> {
    file: &'a ConfigFile,
    root: DeTable<'a>,
}

impl<'a> Document<'a> {
    pub fn parse(file: &'a ConfigFile) -> Result<Self, Problem> {
        let mut document = Self {
            file,
            layers: Vec::new(),
        };
        document.add_layers(file, &mut Vec::new())?;
        Ok(document)
    }

    pub fn path(&self) -> &Path {
        &self.file.path
    }

    pub fn server_names(&self) -> Vec<String> {
        let mut names = Vec::new();
        let mut seen = HashSet::new();
        for (name, _) in self.layers.iter().flat_map(Layer::servers) {
            if seen.insert(name) {
                names.push(name.into());
            }
        }
        names
    }

    /// The files that have a table for the server, as in "a.toml or b.toml".
    pub fn files_of(&self, name: &str) -> String {
        let layers = self
            .layers
            .iter()
            .rev()
            .filter(|layer| layer.server(name).is_some());
        let paths: Vec<_> = layers
            .map(|layer| layer.file.path.to_string_lossy())
            .collect();
        paths.join(" or ")
    }

    /// The flags of every file's `[defaults]`.
    pub fn defaults(
        &self,
        wanted: Wanted,
        environment: &Environment,
    ) -> Result<Vec<Flag>, Problem> {
        let mut flags = Vec::new();
        for layer in &self.layers {
            let Some(defaults) = layer.root.get("defaults") else {
                continue;
            };
            if let Some(url) = defaults.get_ref().get("url") {
                return Err(layer.malformed(url, "[defaults] cannot have a url"));
            }
            if let Some(path) = defaults.get_ref().get(SECRETS) {
                return Err(layer.malformed(path, "only a server can have secrets"));
            }
            table::apply(
                layer.file,
                layer.as_table(defaults)?,
                wanted,
                environment,
                &mut flags,
            )?;
        }
        Ok(flags)
    }

    /// A server's URL and flags. Its tables, from whichever file, lie over all the defaults.
    pub fn server(&self, name: &str, environment: &Environment) -> Result<CommandLine, Problem> {
        self.server_over(self.defaults(Wanted::All, environment)?, name, environment)
    }

    /// A server's URL, and its tables laid over `flags`.
    pub fn server_over(
        &self,
        mut flags: Vec<Flag>,
        name: &str,
        environment: &Environment,
    ) -> Result<CommandLine, Problem> {
        let mut tables = Vec::new();
        for layer in &self.layers {
            tables.extend(layer.server(name).map(|server| (layer, server)));
        }
        let Some(&(top, top_table)) = tables.last() else {
            return Err(self.no_such_server(name));
        };
        if !is_name(name) {
            let cause = "a server cannot have this name";
            let next = "use letters, digits, - and _";
            return Err(top.file.problem(top_table.span(), cause, next));
        }
        let mut url = None;
        for (layer, server) in tables {
            let table = layer.as_table(server)?;
            if let Some(path) = table.get(SECRETS) {
                let file = layer.read_named(path)?;
                let private = Layer::parse(&file)?;
                url = private
                    .apply(&private.root, environment, &mut flags)?
                    .or(url);
            }
            url = layer.apply(table, environment, &mut flags)?.or(url);
        }
        let Some(url) = url else {
            let mut problem = top.malformed(top_table, &format!("{name} has no url"));
            if self.layers.len() > 1 {
                problem.next += ", or remove its table if an included file has dropped the server";
            }
            return Err(problem);
        };
        Ok(CommandLine::new(vec![url], flags, environment.clone()))
    }

    /// Adds what `file` includes, and then `file`. `chain` has the files that have led to it.
    fn add_layers(
        &mut self,
        file: &'a ConfigFile,
        chain: &mut Vec<PathBuf>,
    ) -> Result<(), Problem> {
        let layer = Layer::parse(file)?;
        layer.check_version()?;
        layer.check_top_level()?;
        if let Some(include) = layer.root.get("include") {
            chain.push(real_path(file));
            let files = layer.read_included(include, chain)?;
            for included in file.included.get_or_init(|| files) {
                // Two files may include the same one, which must not come to lie over the first.
                let path = real_path(included);
                if !self
                    .layers
                    .iter()
                    .any(|known| real_path(known.file) == path)
                {
                    self.add_layers(included, chain)?;
                }
            }
            chain.pop();
        }
        self.layers.push(layer);
        Ok(())
    }

    /// The message leaves `word` out, because it may be a stray piece of a credential.
    fn no_such_server(&self, word: &str) -> Problem {
        let names = self.server_names();
        let next = match did_you_mean(word, names.iter().map(String::as_str)) {
            Some(suggestion) => suggestion,
            None if names.is_empty() => {
                format!(
                    "give a URL or a name that `mcp-ferry status` shows, or in that file {SERVER_FORM}"
                )
            }
            None => format!(
                "give a URL, a name that `mcp-ferry status` shows, or one of {}",
                names.join(", ")
            ),
        };
        let path = self.file.path.display();
        let cause = format!("the server is neither a URL nor a name in {path}");
        Problem::new(cause, next)
    }
}

impl<'a> Layer<'a> {
    fn parse(file: &'a ConfigFile) -> Result<Self, Problem> {
        let root = DeTable::parse(&file.text).map_err(|error| file.syntax_error(&error))?;
        Ok(Self {
            file,
            root: root.into_inner(),
        })
    }

    fn read_included(
        &self,
        include: &Value,
        chain: &[PathBuf],
    ) -> Result<Vec<ConfigFile>, Problem> {
        let paths = match include.get_ref() {
            DeValue::Array(items) => items.iter().collect(),
            _ => vec![include],
        };
        let mut files = Vec::new();
        for path in paths {
            let file = self.read_named(path)?;
            if chain.contains(&real_path(&file)) {
                let cause = format!("the includes form a cycle, back to {}", file.path.display());
                return Err(self.file.problem(path.span(), cause, "remove this include"));
            }
            files.push(file);
        }
        Ok(files)
    }

    fn read_named(&self, path: &Value) -> Result<ConfigFile, Problem> {
        match path.get_ref().as_str() {
            Some(written) if !written.is_empty() => self.file.read_named(written, path.span()),
            _ => Err(self.file.problem(
                path.span(),
                "this has to be a file's path",
                "write it in quotes, as \"team.toml\"",
            )),
        }
    }

    /// Lays a server's table over `flags`, and returns its URL if it has one.
    fn apply(
        &self,
        table: &DeTable,
        environment: &Environment,
        flags: &mut Vec<Flag>,
    ) -> Result<Option<String>, Problem> {
        table::apply(self.file, table, Wanted::All, environment, flags)?;
        let Some(url) = table.get("url") else {
            return Ok(None);
        };
        match url.get_ref().as_str() {
            Some(url) => Ok(Some(url.trim().into())),
            None => Err(self.malformed(url, "url is not a string")),
        }
    }

    fn server(&self, name: &str) -> Option<&Value<'a>> {
        self.root.get("servers")?.get_ref().get(name)
    }

    fn check_version(&self) -> Result<(), Problem> {
        let Some(version) = self.root.get("version") else {
            return Ok(());
        };
        let written = match version.get_ref().as_integer() {
            Some(number) => Some(number.as_str()),
            None => version.get_ref().as_str(),
        };
        if written == Some(VERSION) {
            return Ok(());
        }
        let cause = format!("this mcp-ferry reads only version {VERSION} of the format");
        let next = format!("upgrade it, or write version = {VERSION}");
        Err(self.file.problem(version.span(), cause, next))
    }

    fn check_top_level(&self) -> Result<(), Problem> {
        for (key, value) in &self.root {
            let name = key.get_ref().as_ref();
            if !TOP_LEVEL_KEYS.contains(&name) {
                let next = "a setting belongs below [defaults] or [servers.NAME]";
                return Err(self
                    .file
                    .unknown_key(key.span(), name, TOP_LEVEL_KEYS, next));
            }
            if name == "defaults" || name == "servers" {
                self.as_table(value)?;
            }
        }
        Ok(())
    }

    fn servers(&self) -> impl Iterator<Item = (&str, &Value<'a>)> {
        let servers = self.root.get("servers");
        let table = servers.and_then(|servers| servers.get_ref().as_table());
        table
            .into_iter()
            .flatten()
            .map(|(name, server)| (name.get_ref().as_ref(), server))
    }

    fn as_table<'v>(&self, value: &'v Value<'a>) -> Result<&'v DeTable<'a>, Problem> {
        let table = value.get_ref().as_table();
        table.ok_or_else(|| self.malformed(value, "this has to be a table"))
    }

    /// A problem whose fix is to see how a server is written.
    fn malformed(&self, value: &Value, cause: &str) -> Problem {
        self.file.problem(value.span(), cause, SERVER_FORM)
    }
}

/// The same for every path and link that leads to the file.
fn real_path(file: &ConfigFile) -> PathBuf {
    file.path
        .canonicalize()
        .unwrap_or_else(|_| file.path.clone())
}
