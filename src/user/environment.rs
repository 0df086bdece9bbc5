//! The environment as a value: variables, `${VAR}` and `~` in settings, and where our files go.
//!
//! Hosts start us without a shell, so we have to expand `${VAR}` and `~` ourselves. Nothing else
//! outside `sys/` reads a variable of the process.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fmt, fs};

use crate::rpc::{Failure, Stage};
use crate::sys;
use crate::user::{project, text, unexpanded};

/// Names a private folder with one file for each secret variable of a host's entry. `install` keeps
/// them there, out of the host's file. They win over other variables, as the entry's own would.
pub const SECRETS_VARIABLE: &str = "MCP_FERRY_SECRETS";

/// The variables and the working folder that settings are read in: this process's own, or those that
/// a host would give one of its entries.
///
/// A child process goes by its own, unless [`Environment::pass_to`] gives it this one.
#[derive(Clone, Default)]
pub struct Environment {
    /// These win over the process's. `None` hides one of those.
    variables: BTreeMap<String, Option<OsString>>,
    /// Whether the process's variables are left out.
    is_bare: bool,
    working_folder: Option<PathBuf>,
    /// With `--project`, the root whose files take the place of the user's config and hosts' files.
    project: Option<PathBuf>,
}

/// The kinds of files that we keep.
#[derive(Clone, Copy)]
pub enum Folder {
    Config,
    State,
    Cache,
    Data,
}

impl Folder {
    /// Its variable, and where it is in the home folder without that.
    fn xdg(self) -> (&'static str, &'static str) {
        match self {
            Self::Config => ("XDG_CONFIG_HOME", ".config"),
            Self::State => ("XDG_STATE_HOME", ".local/state"),
            Self::Cache => ("XDG_CACHE_HOME", ".cache"),
            Self::Data => ("XDG_DATA_HOME", ".local/share"),
        }
    }
}

impl Environment {
    /// This process's. A command or a helper makes it when it starts, and passes it down.
    ///
    /// It is also the default, which flags and settings have when they are parsed or deserialized.
    pub fn own() -> Self {
        Self::default()
    }

    /// One with no variables.
    pub fn bare() -> Self {
        Self {
            is_bare: true,
            ..Self::default()
        }
    }

    #[must_use]
    pub fn with_variables(
        mut self,
        variables: impl IntoIterator<Item = (String, impl Into<OsString>)>,
    ) -> Self {
        for (name, value) in variables {
            self.variables
                .insert(one_spelling(&name), Some(value.into()));
        }
        self
    }

    #[must_use]
    pub fn without_variable(mut self, name: &str) -> Self {
        self.variables.insert(one_spelling(name), None);
        self
    }

    /// Gives these variables to a child process.
    pub fn pass_to(&self, command: &mut Command) {
        if self.is_bare {
            command.env_clear();
        }
        for (name, value) in &self.variables {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command.envs(self.secret_variables());
    }

    #[must_use]
    pub fn with_working_folder(mut self, folder: Option<PathBuf>) -> Self {
        self.working_folder = folder;
        self
    }

    #[must_use]
    pub fn with_project(mut self, root: Option<PathBuf>) -> Self {
        self.project = root;
        self
    }

    /// Enters the project of the working folder if `is_wanted`, unless it is in one already.
    #[must_use]
    pub fn in_project_if(mut self, is_wanted: bool) -> Self {
        if is_wanted && self.project.is_none() {
            let here = self.working_folder.clone().or(env::current_dir().ok());
            self.project = Some(project::root_of(&here.unwrap_or_default()));
        }
        self
    }

    pub fn project(&self) -> Option<&Path> {
        self.project.as_deref()
    }

    /// A variable's value. `None` if it is unset or blank, or if a host that lacks it has passed
    /// its own reference on.
    pub fn variable(&self, name: &str) -> Option<String> {
        let value = self.text(name)?;
        let is_reference = value == format!("${{{name}}}");
        (!is_reference && !value.trim().is_empty()).then_some(value)
    }

    /// A variable's value, even if it is blank.
    pub fn text(&self, name: &str) -> Option<String> {
        self.raw(name)?.into_string().ok()
    }

    /// A variable's value, even if it is blank or not Unicode.
    pub fn raw(&self, name: &str) -> Option<OsString> {
        match self.secret_variable(name) {
            Some(value) => Some(value.into()),
            None => self.plain_variable(name),
        }
    }

    /// All that are in the folder of [`SECRETS_VARIABLE`].
    pub fn secret_variables(&self) -> BTreeMap<String, String> {
        let folder = self.plain_variable(SECRETS_VARIABLE);
        let files = folder.and_then(|folder| fs::read_dir(folder).ok());
        let mut variables = BTreeMap::new();
        for file in files.into_iter().flatten().flatten() {
            let name = file.file_name().to_string_lossy().into_owned();
            if let Some(value) = self.secret_variable(&name) {
                variables.insert(name, value);
            }
        }
        variables
    }

    /// Each is read only when it is asked for, so that a forked worker inherits no other.
    fn secret_variable(&self, name: &str) -> Option<String> {
        const MAX_BYTES: usize = 1 << 20;
        let folder = PathBuf::from(self.plain_variable(SECRETS_VARIABLE)?);
        if !folder.is_absolute() || !is_variable_name(name) {
            return None;
        }
        let value = text::decode(&sys::read_regular(&folder.join(name), MAX_BYTES).ok()?)?;
        // An editor ends the file with a line break.
        Some(value.trim_end_matches(['\r', '\n']).into())
    }

    fn plain_variable(&self, name: &str) -> Option<OsString> {
        match self.variables.get(&one_spelling(name)) {
            Some(value) => value.clone(),
            None if self.is_bare => None,
            None => env::var_os(name),
        }
    }

    /// The folder that a variable names. A relative path is ignored, as the XDG specification asks.
    pub fn folder_variable(&self, name: &str) -> Option<PathBuf> {
        let folder = PathBuf::from(self.raw(name)?);
        folder.is_absolute().then_some(folder)
    }

    pub fn home(&self) -> Option<PathBuf> {
        let name = if cfg!(windows) { "USERPROFILE" } else { "HOME" };
        match self.raw(name) {
            Some(home) if !home.is_empty() => Some(home.into()),
            _ => env::home_dir(),
        }
    }

    /// Replaces each `${VAR}` in `template`. It fails if a variable is unset or empty, or is
    /// written in a way that only a shell would expand.
    ///
    /// `place` names the setting for that failure's message, as in "the URL".
    pub fn expand(&self, template: &str, place: &str) -> Result<String, Failure> {
        unexpanded::check(template, place, |name| self.variable(name).is_some())?;
        self.substitute(template, place)
    }

    fn substitute(&self, template: &str, place: &str) -> Result<String, Failure> {
        let mut expanded = String::new();
        let mut rest = template;
        while let Some((before, after)) = rest.split_once("${")
            && let Some((name, after)) = after.split_once('}')
        {
            let value = self.variable(name).ok_or_else(|| unset(name, place))?;
            expanded.push_str(before);
            expanded.push_str(&value);
            rest = after;
        }
        Ok(expanded + rest)
    }

    /// Replaces each `${VAR}` in a path, and a leading `~` with the home folder.
    pub fn expand_path(&self, template: &str, place: &str) -> Result<PathBuf, Failure> {
        let path = PathBuf::from(self.substitute(template, place)?);
        let Ok(below_home) = path.strip_prefix("~") else {
            return Ok(path);
        };
        let home = self.home().ok_or_else(|| unset("HOME", place))?;
        Ok(home.join(below_home))
    }

    /// For a path that is typed in a shell, which leaves the `~` of `--out=~/pictures` as it is.
    pub fn expand_tilde(&self, path: PathBuf) -> PathBuf {
        match (path.strip_prefix("~"), self.home()) {
            (Ok(below_home), Some(home)) => home.join(below_home),
            _ => path,
        }
    }

    /// Like [`Self::expand_path`], for a file that this process is about to open.
    pub fn find_file(&self, template: &str, place: &str) -> Result<PathBuf, Failure> {
        Ok(self.in_working_folder(&self.expand_path(template, place)?))
    }

    /// The variables that the lines of a file refer to. One that cannot be read has none.
    pub fn names_in_file(&self, template: &str) -> Vec<String> {
        const MAX_BYTES: usize = 64 * 1024;
        let path = self.find_file(template, "the path").unwrap_or_default();
        let bytes = sys::read_regular(&path, MAX_BYTES).unwrap_or_default();
        let contents = text::decode(&bytes).unwrap_or_default();
        let lines = contents.split(['\n', '\r']);
        let lines = lines.filter(|line| !line.trim_start().starts_with('#'));
        lines.flat_map(names_in).map(String::from).collect()
    }

    /// The path by which this process finds what `path` means in this environment.
    pub fn in_working_folder(&self, path: &Path) -> PathBuf {
        match &self.working_folder {
            Some(folder) => folder.join(path),
            None => path.into(),
        }
    }

    /// Our folder of this kind: in the one that its XDG variable names, or else in the usual place.
    pub fn folder(&self, kind: Folder) -> Option<PathBuf> {
        let (variable, in_home) = kind.xdg();
        match self.folder_variable(variable) {
            Some(base) => Some(base.join("mcp-ferry")),
            None if cfg!(windows) && matches!(kind, Folder::Config) => self.roaming_folder(),
            None => {
                // Part by part, so that the separators are the platform's.
                let mut folder = self.home()?;
                folder.extend(in_home.split('/'));
                Some(folder.join("mcp-ferry"))
            }
        }
    }

    /// Whether the variable names a folder that is used without it too, as on many desktops.
    pub fn is_usual_folder(&self, name: &str, value: &str) -> bool {
        let Some(home) = self.home() else {
            return false;
        };
        let mut all = [Folder::Config, Folder::State, Folder::Cache, Folder::Data].into_iter();
        !cfg!(windows)
            && all.any(|kind| {
                let (variable, in_home) = kind.xdg();
                variable == name && home.join(in_home) == Path::new(value)
            })
    }

    /// Only the config file, which a bridge never writes, lies in AppData on Windows. A packaged app
    /// gives its children a private copy of what they write there, so logins would diverge.
    fn roaming_folder(&self) -> Option<PathBuf> {
        let base = self.folder_variable("APPDATA");
        let base = base.or_else(|| Some(self.home()?.join(r"AppData\Roaming")))?;
        Some(base.join("mcp-ferry"))
    }
}

/// Shows no value, since any may be a secret.
impl fmt::Debug for Environment {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_set().entries(self.variables.keys()).finish()
    }
}

/// The text inside each `${…}` of `template`.
pub fn references(template: &str) -> impl Iterator<Item = &str> {
    template
        .split("${")
        .skip(1)
        .filter_map(|after| Some(after.split_once('}')?.0))
}

/// The names of the variables in `template`, apart from `HOME`, which every host passes on, and a
/// host's own forms such as `${input:token}`.
pub fn names_in(template: &str) -> impl Iterator<Item = &str> {
    references(template).filter(|name| *name != "HOME" && is_variable_name(name))
}

pub fn is_variable_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Whether a path, before it is expanded, starts from the current folder.
pub fn is_relative(template: &str) -> bool {
    !(Path::new(template).has_root() || template.starts_with('~') || template.starts_with("${"))
}

/// Windows ignores the case of a variable's name.
fn one_spelling(name: &str) -> String {
    if cfg!(windows) {
        name.to_uppercase()
    } else {
        name.into()
    }
}

fn unset(name: &str, place: &str) -> Failure {
    let cause = format!("{place} needs the variable {name}, which is unset or empty");
    let next = format!("set {name} in the \"env\" of the host's entry, and restart it");
    Failure::new(Stage::Credential, cause, next).setting(place)
}
