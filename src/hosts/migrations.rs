//! The record of what `migrate` has changed, from which `migrate --undo` works.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::file::{FileError, is_same_file};
use crate::config::Flag;
use crate::store::{Format, ReadError, StoredFile};
use crate::user::environment::{Environment, Folder};
use crate::user::problem::Problem;

const FORMAT: Format = Format {
    version: 1,
    max_bytes: 64 << 20,
    durable: true,
    locked: false,
};
const GIVE_UP_UNDO: &str = "remove it, after which the earlier migrations cannot be undone";

pub struct Migrations {
    file: StoredFile,
    pub entries: Vec<Migration>,
    pub native: Vec<NativeMigration>,
}

#[derive(Serialize, Deserialize)]
struct Stored<E, N> {
    entries: E,
    #[serde(default)]
    native: N,
}

/// A host's own remote entry that `migrate --native` has replaced.
#[derive(Clone, Serialize, Deserialize)]
pub struct NativeMigration {
    pub host: String,
    pub file: PathBuf,
    /// The root of the project, if the file is one's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub project: Option<PathBuf>,
    pub place: Vec<String>,
    /// The entry as the host had it, and as we left it.
    pub original: Value,
    pub written: Value,
    /// The named server that it runs, with the URL and the flags that that had.
    pub server: String,
    pub url: String,
    pub flags: Vec<Flag>,
    /// Whether a migration has added that server, so that it goes with its last entry.
    pub has_added_server: bool,
}

/// One entry of mcp-remote's that `migrate` has changed.
#[derive(Clone, Serialize, Deserialize)]
pub struct Migration {
    pub host: String,
    pub file: PathBuf,
    /// The root of the project, if the file is one's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub project: Option<PathBuf>,
    /// The keys that lead to the entry in that file.
    pub place: Vec<String>,
    /// The entry's program and arguments, as the file had them.
    pub command: String,
    pub args: Vec<String>,
    /// Each flag that was added to mcp-remote's own arguments, with its value.
    pub added_flags: Vec<Vec<String>>,
    /// Each member that was added: the keys that lead to it from the entry, and its value.
    pub added_members: Vec<(Vec<String>, Value)>,
    pub login: Option<LoginLink>,
    /// Whether mcp-ferry had that login already, so that it is not mcp-remote's to take back.
    pub had_own_login: bool,
}

/// Which of mcp-remote's logins and which of ours the same arguments select.
///
/// The two paths only name a login, and no file has them.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct LoginLink {
    pub theirs: PathBuf,
    pub ours: PathBuf,
    pub profile: Option<String>,
}

impl Migrations {
    /// With no file, the record is empty.
    pub fn read(environment: &Environment) -> Result<Self, FileError> {
        let Some(folder) = environment.folder(Folder::State) else {
            return Err(FileError(Problem::no_home()));
        };
        let file = StoredFile::new(folder.join("migrations.json"), FORMAT);
        let (entries, native) = match file.read() {
            Ok(Some(Stored { entries, native })) => (entries, native),
            Ok(None) => (Vec::new(), Vec::new()),
            Err(error) => return Err(unreadable(file.path(), &error)),
        };
        Ok(Self {
            file,
            entries,
            native,
        })
    }

    pub fn add(&mut self, migration: Migration) {
        self.forget(&migration.file, &migration.place);
        self.entries.push(migration);
    }

    pub fn add_native(&mut self, migration: NativeMigration) {
        self.forget(&migration.file, &migration.place);
        self.native.push(migration);
    }

    /// Returns whether that entry was in the record.
    pub fn forget(&mut self, file: &Path, place: &[String]) -> bool {
        let count = self.entries.len() + self.native.len();
        self.entries
            .retain(|migration| !migration.is_of(file, place));
        self.native
            .retain(|moved| !(moved.place == place && is_same_file(&moved.file, file)));
        self.entries.len() + self.native.len() < count
    }

    /// The file is private, because an entry's arguments may hold a secret.
    pub fn save(&self) -> Result<(), FileError> {
        let stored = Stored {
            entries: &self.entries,
            native: &self.native,
        };
        self.file.write(&stored).map_err(|error| {
            let cause = format!("{} cannot be written: {error}", self.file.path().display());
            FileError(Problem::new(
                cause,
                "check its folder's owner and the free space",
            ))
        })
    }
}

impl Migration {
    pub fn is_of(&self, file: &Path, place: &[String]) -> bool {
        self.place == place && is_same_file(&self.file, file)
    }
}

fn unreadable(path: &Path, error: &ReadError) -> FileError {
    let next = match error {
        ReadError::Unreadable(_) => "check its mode".into(),
        ReadError::Newer(_) => format!("upgrade this one, or {GIVE_UP_UNDO}"),
        ReadError::Damaged => GIVE_UP_UNDO.into(),
    };
    FileError(Problem::new(format!("{} {error}", path.display()), next))
}
