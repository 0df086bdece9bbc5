//! Finds a host's files, from a description of where they are on each platform.

use std::path::PathBuf;
use std::{env, fs};

use crate::user::environment::Environment;
use crate::user::problem::Problem;

/// One of a host's files.
pub struct ConfigFile {
    /// The first of these that applies on a machine is where the file is.
    locations: &'static [Location],
    /// Whether we may create it, when the host has no file yet.
    may_create: bool,
}

pub struct Location {
    base: Base,
    /// From the base, with `/` between its parts.
    path: &'static str,
    only_on: Option<Platform>,
}

#[derive(Clone, Copy)]
pub enum Base {
    Home,
    /// Where desktop applications keep their settings on this platform.
    Applications,
    /// `XDG_CONFIG_HOME` or `~/.config`, whatever the platform.
    XdgConfig,
    /// The path in this variable. It applies only if the variable is set.
    Variable(&'static str),
    /// The path that is written in this file of the home folder. It applies only if that exists.
    Pointer(&'static str),
    /// The folder of the Microsoft Store package whose name begins so, if it is installed.
    StorePackage(&'static str),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Platform {
    Linux,
    Mac,
    Windows,
}

/// What decides where files are. Tests make one up for each platform.
pub struct Machine<'a> {
    pub platform: Platform,
    pub home: PathBuf,

    pub environment: &'a Environment,
}

/// A file that we create if the host has none.
pub const fn usual(locations: &'static [Location]) -> ConfigFile {
    ConfigFile {
        locations,
        may_create: true,
    }
}

/// A file that only counts if it exists.
pub const fn if_present(locations: &'static [Location]) -> ConfigFile {
    ConfigFile {
        locations,
        may_create: false,
    }
}

pub const fn at(base: Base, path: &'static str) -> Location {
    Location {
        base,
        path,
        only_on: None,
    }
}

impl Location {
    pub const fn on(mut self, platform: Platform) -> Self {
        self.only_on = Some(platform);
        self
    }
}

impl<'a> Machine<'a> {
    pub fn current(environment: &'a Environment) -> Result<Self, Problem> {
        let platform = match env::consts::OS {
            "macos" => Platform::Mac,
            "windows" => Platform::Windows,
            _ => Platform::Linux,
        };
        Ok(Self {
            platform,
            home: environment.home().ok_or_else(Problem::no_home)?,
            environment,
        })
    }

    /// The paths of those files that exist, in their order. If none does, the one to create.
    pub fn find(&self, files: &[ConfigFile]) -> Vec<PathBuf> {
        let mut existing = Vec::new();
        let mut to_create = None;
        for file in files {
            let Some(path) = file.locations.iter().find_map(|at| self.path_of(at)) else {
                continue;
            };
            // A variable may lead to one of the other files.
            if existing.contains(&path) {
                continue;
            }
            if path.exists() {
                existing.push(path);
            } else if file.may_create {
                to_create.get_or_insert(path);
            }
        }
        if existing.is_empty() {
            return Vec::from_iter(to_create);
        }
        existing
    }

    /// `None` if the location does not apply on this machine.
    fn path_of(&self, location: &Location) -> Option<PathBuf> {
        if location.only_on.is_some_and(|only| only != self.platform) {
            return None;
        }
        let mut path = self.folder_of(location.base)?;
        path.extend(location.path.split_terminator('/'));
        Some(path)
    }

    fn folder_of(&self, base: Base) -> Option<PathBuf> {
        match base {
            Base::Home => Some(self.home.clone()),
            Base::Applications => match self.platform {
                Platform::Linux => self.folder_of(Base::XdgConfig),
                Platform::Mac => Some(self.home.join("Library/Application Support")),
                Platform::Windows => Some(self.variable_or("APPDATA", r"AppData\Roaming")),
            },
            Base::XdgConfig => Some(self.variable_or("XDG_CONFIG_HOME", ".config")),
            Base::Variable(name) => self.environment.folder_variable(name),
            Base::Pointer(file) => {
                let written = fs::read_to_string(self.home.join(file)).ok()?;
                let path = PathBuf::from(written.trim());
                path.is_absolute().then_some(path)
            }
            Base::StorePackage(prefix) => {
                let local = self.variable_or("LOCALAPPDATA", r"AppData\Local");
                let mut packages = fs::read_dir(local.join("Packages")).ok()?.flatten();
                let package = packages
                    .find(|package| package.file_name().to_string_lossy().starts_with(prefix))?;
                Some(package.path())
            }
        }
    }

    fn variable_or(&self, name: &str, in_home: &str) -> PathBuf {
        self.environment
            .folder_variable(name)
            .unwrap_or_else(|| self.home.join(in_home))
    }
}
