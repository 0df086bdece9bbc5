//! What we need to know about a host. `known.rs` has one row of it for each.

use std::fmt;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::call_limit::CallLimit;
use super::format::Format;
use super::location::{ConfigFile, Machine};
use super::shape::Shape;
use super::variables::Syntax;
use crate::user::environment::Environment;
use crate::user::problem::Problem;

#[derive(Clone, Copy)]
pub struct Host(pub(super) &'static Row);

pub(super) struct Row {
    /// Its name on our command line.
    pub name: &'static str,
    /// The files that hold the user's servers for all projects, the preferred one first.
    pub files: &'static [ConfigFile],
    /// The files that hold a project's servers, from its root. The first that exists takes new
    /// entries, or else the last.
    pub project_files: &'static [&'static str],
    pub format: Format,
    /// The member of the file under which the servers are.
    pub servers_key: &'static str,
    /// A member below that one, under which a newer version of the host keeps them.
    pub nested_servers_key: Option<&'static str>,
    /// The ways to write an entry. New entries get the first.
    pub shapes: &'static [Shape],
    /// The `type` of an entry that starts a program, if the host wants one.
    pub entry_type: Option<&'static str>,
    /// The other members that a new entry needs, each with its value as JSON.
    pub required_members: &'static [(&'static str, &'static str)],
    pub variables: Syntax,
    /// Whether an entry lists, under `env_vars`, the variables that the host is to pass on.
    pub lists_variables: bool,
    /// Where the host's own OAuth client has the browser sent. A registered client has to keep it.
    pub redirect_uri: Option<&'static str>,
    pub start_limit: Option<StartLimit>,
    pub call_limit: Option<CallLimit>,
    /// For a host whose limit on a call cannot be raised, a value of `--detach-after` below it.
    pub detach_after: Option<&'static str>,
    /// Whether the host writes its own copy over the file while it runs.
    pub rewrites_file: bool,
    /// What an entry's name may have besides ASCII letters and digits. `None` allows any name.
    pub name_punctuation: Option<&'static str>,
    /// Whether a user of WSL runs this host on Windows, where it reads none of the Linux files.
    pub runs_outside_wsl: bool,
    /// Whether on Windows it hands an entry's words to cmd.exe, with spaces between and no quotes.
    pub joins_words_for_cmd: bool,
}

/// A host's limit on a server's start, where its default is shorter than our retry window.
pub struct StartLimit {
    pub key: &'static str,
    /// Another member by which the user may have set it.
    pub older_key: &'static str,
    pub value: u32,
}

impl Host {
    pub fn name(self) -> &'static str {
        self.0.name
    }

    /// `named`, or else the host's own files. The first is the one that takes new entries, and may
    /// not exist yet. The others exist.
    pub fn files(
        self,
        named: Option<&Path>,
        environment: &Environment,
    ) -> Result<Vec<PathBuf>, Problem> {
        match named {
            Some(path) => Ok(vec![std::path::absolute(path).unwrap_or(path.into())]),
            None => {
                let users = Machine::current(environment)?.find(self.0.files);
                Ok(match environment.project() {
                    Some(root) => self.project_files(root, &users),
                    None => users,
                })
            }
        }
    }

    /// None if the host has none, or if `root` is the home folder and they are the `users`.
    fn project_files(self, root: &Path, users: &[PathBuf]) -> Vec<PathBuf> {
        let in_root = |file: &&str| root.join(file).components().collect();
        let mut files: Vec<PathBuf> = self.0.project_files.iter().map(in_root).collect();
        files.retain(|file| !users.contains(file));
        let to_create = files.last().cloned();
        files.retain(|file| file.exists());
        if files.is_empty() {
            files.extend(to_create);
        }
        files
    }

    /// How an entry names the root of its project, if the host may start it elsewhere.
    pub fn project_root(self) -> Option<&'static str> {
        (self.0.variables == Syntax::Editor).then_some("${workspaceFolder}")
    }

    /// The members of a new entry, before it has a program.
    pub fn blank_entry(self) -> Value {
        let mut entry = Value::Object(Default::default());
        if let Some(entry_type) = self.0.entry_type {
            entry["type"] = entry_type.into();
        }
        for (key, json) in self.0.required_members {
            entry[key] = json.parse().unwrap_or_default();
        }
        entry
    }

    pub fn start_limit(self) -> Option<&'static StartLimit> {
        self.0.start_limit.as_ref()
    }

    pub fn detach_after(self) -> Option<&'static str> {
        self.0.detach_after
    }

    pub fn rewrites_file(self) -> bool {
        self.0.rewrites_file
    }

    /// Fails if the host would refuse an entry of this name.
    pub fn check_name(self, name: &str) -> Result<(), Problem> {
        let Some(punctuation) = self.0.name_punctuation else {
            return Ok(());
        };
        if name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
        {
            return Ok(());
        }
        Err(Problem::new(
            format!("{self} does not take a server of that name"),
            format!("use ASCII letters, digits and any of {punctuation}"),
        ))
    }

    pub fn runs_outside_wsl(self) -> bool {
        self.0.runs_outside_wsl
    }

    /// Fails if, on Windows, this host would not pass a program and its arguments on as they are.
    pub fn check_words_on_windows(self, words: &[String]) -> Result<(), Problem> {
        let is_changed = |word: &String| {
            word.is_empty() || word.contains([' ', '\t', '"', '&', '|', '<', '>', '^'])
        };
        let Some(position) = words.iter().position(is_changed) else {
            return Ok(());
        };
        if !self.0.joins_words_for_cmd {
            return Ok(());
        }
        let (what, next) = match position {
            0 => (
                "the program's path".into(),
                "set XDG_DATA_HOME to a folder with no space, and run `mcp-ferry install --upgrade`",
            ),
            _ => (
                format!("argument {position}"),
                "put the server in the config file, and install it by its name",
            ),
        };
        let cause =
            format!("{self} may give the entry to cmd.exe with no quotes, which breaks {what}");
        Err(Problem::new(cause, next))
    }

    /// Whether the host would take a part of `text` for one of its variables, and replace it.
    pub fn sees_variable_in(self, text: &str) -> bool {
        self.0.variables.without_references(text) != text
    }

    pub(super) fn format(self) -> Format {
        self.0.format
    }

    pub(super) fn servers_key(self) -> &'static str {
        self.0.servers_key
    }
}

impl PartialEq for Host {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_host_that_joins_words_for_cmd_minds_its_syntax() {
        let fault = |host: &str, words: [&str; 2]| {
            let checked = Host::named(host)
                .unwrap()
                .check_words_on_windows(&words.map(String::from));
            checked
                .err()
                .map(|problem| problem.cause)
                .unwrap_or_default()
        };
        assert_eq!(fault("cline", [r"C:\a.exe", "https://a.example/?b=c"]), "");
        assert!(fault("cline", [r"C:\a.exe", "https://a.example/?b&c"]).ends_with("argument 1"));
        assert!(fault("cline", [r"C:\Jo Doe\a.exe", "wiki"]).ends_with("path"));
        assert_eq!(fault("cursor", [r"C:\Jo Doe\a.exe", "a&b"]), "");
    }
}
