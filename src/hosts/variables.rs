//! Replaces the variables in an entry, as its host does before it starts the program.

use std::collections::BTreeMap;
use std::env;
use std::path::{MAIN_SEPARATOR_STR, PathBuf};

use crate::sys;
use crate::user::environment::{Environment, is_variable_name};
use crate::user::text;

const MAX_FILE_BYTES: usize = 64 * 1024;

/// How a host's file refers to a variable.
#[derive(Clone, Copy, PartialEq)]
pub enum Syntax {
    /// The host passes every text on as it is.
    None,
    /// `${env:NAME}`, `${userHome}` and the like, as in VS Code.
    Editor,
    /// `${env:NAME}` alone.
    EnvOnly,
    /// `${env:NAME}` and `${file:PATH}`.
    Windsurf,
    /// `${NAME}` and `${NAME:-default}`.
    Braces,
    /// Those two, and `$NAME`.
    Shell,
    /// `{env:NAME}` and `{file:PATH}`.
    Opencode,
}

/// A piece of text that the host replaces.
enum Reference<'a> {
    /// If it is unset and has no default, the reference stays as it is written.
    Variable {
        name: &'a str,
        default: Option<&'a str>,
    },
    /// The contents of the file at this path.
    File(&'a str),
    Home,
    ProjectRoot,
    ProjectName,
    PathSeparator,
}

impl Syntax {
    /// `text` with the values of `environment`. A reference that the host would leave alone stays.
    pub fn resolve(self, text: &str, environment: &Environment) -> String {
        self.replace(text, |reference| reference.value(environment))
    }

    /// How the host's file refers to the variable, if it can.
    pub fn reference(self, name: &str) -> Option<String> {
        match self {
            Self::None => None,
            Self::Editor | Self::EnvOnly | Self::Windsurf => Some(format!("${{env:{name}}}")),
            Self::Braces | Self::Shell => Some(format!("${{{name}}}")),
            Self::Opencode => Some(format!("{{env:{name}}}")),
        }
    }

    pub fn without_references(self, text: &str) -> String {
        self.replace(text, |_| Some(String::new()))
    }

    /// `text` with each of the host's references written as our `${NAME}`. It adds each name to
    /// `written`, with the host's reference. `None` if one is to something other than a variable.
    pub fn to_our_form(self, text: &str, written: &mut BTreeMap<String, String>) -> Option<String> {
        let mut ours = String::new();
        let mut rest = text;
        while let Some(first) = rest.chars().next() {
            match self.read(rest) {
                Some((Reference::Variable { name, .. }, after)) if is_variable_name(name) => {
                    let reference = format!("${{{name}}}");
                    ours += &reference;
                    // If a host passes `${NAME}` on unchanged, we can tell that from a value.
                    let theirs = rest.strip_suffix(after)?;
                    let is_bare = theirs.strip_prefix('$') == Some(name);
                    written.insert(name.into(), if is_bare { reference } else { theirs.into() });
                    rest = after;
                }
                None if !rest.starts_with("${") => {
                    ours.push(first);
                    rest = rest.strip_prefix(first)?;
                }
                _ => return None,
            }
        }
        Some(ours)
    }

    fn replace(self, text: &str, value_of: impl Fn(Reference) -> Option<String>) -> String {
        let mut replaced = String::new();
        let mut rest = text;
        while let Some(first) = rest.chars().next() {
            if let Some((reference, after)) = self.read(rest)
                && let Some(value) = value_of(reference)
            {
                replaced += &value;
                rest = after;
            } else {
                replaced.push(first);
                rest = rest.strip_prefix(first).unwrap_or_default();
            }
        }
        replaced
    }

    /// The reference with which `text` begins, and the text after it.
    fn read(self, text: &str) -> Option<(Reference<'_>, &str)> {
        let variable = |name, default| Reference::Variable { name, default };
        if self == Self::Shell && !text.starts_with("${") {
            let text = text.strip_prefix('$')?;
            let after = text.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
            let name = text.strip_suffix(after).filter(|name| !name.is_empty())?;
            return Some((variable(name, None), after));
        }
        let opening = if self == Self::Opencode { "{" } else { "${" };
        let (inside, after) = text.strip_prefix(opening)?.split_once('}')?;
        let reference = match (self, inside.split_once(':')) {
            (Self::Braces | Self::Shell, _) => match inside.split_once(":-") {
                Some((name, default)) => variable(name, Some(default)),
                None => variable(inside, None),
            },
            (Self::EnvOnly, Some(("env", name))) => variable(name, None),
            (Self::Editor | Self::Windsurf | Self::Opencode, Some(("env", name))) => {
                variable(name, Some(""))
            }
            (Self::Windsurf | Self::Opencode, Some(("file", path))) => Reference::File(path),
            (Self::Editor, None) => match inside {
                "userHome" => Reference::Home,
                "workspaceFolder" => Reference::ProjectRoot,
                "workspaceFolderBasename" => Reference::ProjectName,
                "/" | "pathSeparator" => Reference::PathSeparator,
                _ => return None,
            },
            _ => return None,
        };
        Some((reference, after))
    }
}

impl Reference<'_> {
    fn value(self, environment: &Environment) -> Option<String> {
        let project_root = || match environment.project() {
            Some(root) => Some(PathBuf::from(root)),
            None => env::current_dir().ok(),
        };
        match self {
            Self::Variable { name, default } => environment.text(name).or(default.map(Into::into)),
            Self::File(path) => contents_of(path, environment),
            Self::Home => Some(environment.home()?.to_str()?.into()),
            Self::ProjectRoot => Some(project_root()?.to_str()?.into()),
            Self::ProjectName => Some(project_root()?.file_name()?.to_str()?.into()),
            Self::PathSeparator => Some(MAIN_SEPARATOR_STR.into()),
        }
    }
}

/// `None` for a relative path, since hosts differ in where it starts.
fn contents_of(path: &str, environment: &Environment) -> Option<String> {
    let path = environment.expand_path(path, "").ok()?;
    if !path.is_absolute() {
        return None;
    }
    let bytes = sys::read_regular(&path, MAX_FILE_BYTES).ok()?;
    Some(text::decode(&bytes)?.trim().into())
}
