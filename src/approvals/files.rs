//! The files that hold one account's approvals of one server. Any number of bridges share them.
//!
//! | in `tools/` of the state folder | holds |
//! | --- | --- |
//! | `ACCOUNT.json` | what this account has approved |
//! | `servers/SERVER.json` | what was last approved by any account; a new one starts from it |
//! | `withheld/ACCOUNT.json` | what bridges have withheld, for `review` and `status` |
//!
//! A lock file takes the place of the first two. One lock covers all writing.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

use super::approved::{Approved, Scope, Tools, Unusable, Variant};
use super::definition::Definition;
use super::lock_file;
use crate::store::{Format, ReadError, StoredFile};
use crate::user::text;

/// The supervisor writes these too, so a write does not wait for the disk.
const FORMAT: Format = Format {
    version: 1,
    max_bytes: 128 << 20,
    durable: false,
    locked: true,
};
/// A bridge holds the lock only while it writes.
const LOCK_WAIT: Duration = Duration::from_secs(5);
const CHECK_THE_FILE: &str = "check that file and its folder";

pub struct ApprovalFiles {
    /// The URL's origin and path, less its tokens.
    pub server: String,
    pub has_query: bool,
    /// Names the server and who uses it, and is safe as a file name.
    pub account: String,
    /// `None` if there is no state folder.
    pub folder: Option<PathBuf>,
    pub lock_file: Option<PathBuf>,
}

/// The contents of an account's or a server's file.
#[derive(Serialize, Deserialize)]
pub struct Stored {
    /// Earlier releases did not note it.
    #[serde(default)]
    pub server: Option<String>,
    #[serde(default)]
    reviewed: bool,
    approved: StoredDefinitions,
    #[serde(default)]
    variants: Vec<Variant>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredDefinitions {
    #[serde(deserialize_with = "Option::deserialize")]
    tools: Option<Tools>,
    #[serde(deserialize_with = "Option::deserialize")]
    instructions: Option<Definition>,
    /// The tools that an earlier release withheld. It kept only their names.
    waiting: BTreeSet<String>,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Withheld {
    variants: Vec<Variant>,
}

// Reading.
impl ApprovalFiles {
    /// The file whose change means that the approvals may have changed.
    pub fn path(&self) -> Result<PathBuf, Unusable> {
        match &self.lock_file {
            Some(path) => Ok(path.clone()),
            None => Ok(self.account_file(&self.account)?.path().into()),
        }
    }

    /// What holds for this account. One that is new gets the server's.
    pub fn read(&self) -> Result<Approved, Unusable> {
        if let Some(path) = &self.lock_file {
            return lock_file::read(path, &self.server);
        }
        let stored = self.read_account(&self.account)?;
        let is_from_earlier_release = stored.as_ref().is_some_and(|own| own.server.is_none());
        let mut approved = stored.map(Approved::from).unwrap_or_default();
        if is_from_earlier_release {
            approved.drop_disputed(&self.read_server()?);
        }
        if !approved.is_complete() {
            approved.fill_from(self.read_server()?);
        }
        Ok(approved)
    }

    pub fn read_server(&self) -> Result<Approved, Unusable> {
        let stored = read(&self.server_file()?)?;
        Ok(stored.map(Approved::from).unwrap_or_default())
    }

    pub fn read_account(&self, account: &str) -> Result<Option<Stored>, Unusable> {
        read(&self.account_file(account)?)
    }

    pub fn has_server_file(&self) -> bool {
        self.server_file().is_ok_and(|file| file.path().exists())
    }

    /// The accounts that have a file, of whichever server.
    pub fn all_accounts(&self) -> Vec<String> {
        let listing = self.folder.iter().flat_map(fs::read_dir).flatten();
        let account = |file: fs::DirEntry| {
            let name = file.file_name();
            Some(name.to_str()?.strip_suffix(".json")?.to_owned())
        };
        listing.flatten().filter_map(account).collect()
    }

    /// What bridges have withheld, and is still not approved.
    pub fn withheld(&self, approved: &Approved) -> Vec<Variant> {
        let mut variants = self.read_withheld().unwrap_or_default().variants;
        variants.retain(|variant| !approved.has(variant.tool.as_deref(), &variant.definition));
        variants
    }

    /// The tools that an earlier release withheld, until a bridge or a review knows better.
    pub fn withheld_earlier(&self) -> BTreeSet<String> {
        if self.lock_file.is_some() || self.read_withheld().is_some() {
            return BTreeSet::new();
        }
        let stored = self.read_account(&self.account).ok().flatten();
        stored.map(|own| own.approved.waiting).unwrap_or_default()
    }

    /// It allows nothing, so a file that cannot be read counts as none.
    fn read_withheld(&self) -> Option<Withheld> {
        self.withheld_file().ok()?.read().ok()?
    }
}

// Writing. The caller holds the lock.
impl ApprovalFiles {
    /// `None` means that another process has the lock.
    pub fn try_lock(&self) -> Result<Option<File>, Unusable> {
        self.lock(Instant::now())
    }

    /// Like [`Self::try_lock`], but waits a few seconds.
    pub fn wait_for_lock(&self) -> Result<Option<File>, Unusable> {
        self.lock(Instant::now() + LOCK_WAIT)
    }

    fn lock(&self, deadline: Instant) -> Result<Option<File>, Unusable> {
        let file = self.file("writing")?;
        file.lock(deadline)
            .map_err(|error| unwritable(file.path().parent().unwrap_or(file.path()), &error))
    }

    /// Stores what a bridge has seen first, unless the account or the server has its own by now.
    /// Returns what then holds for the account.
    pub fn add_first(&self, first: Approved) -> Result<Approved, Unusable> {
        let mut approved = self.read()?;
        approved.fill_from(first);
        let mut of_server = self.read_server()?;
        if !of_server.is_complete() {
            of_server.fill_from(approved.clone());
            self.write_server(of_server)?;
        }
        self.write_account(&self.account, approved.clone())?;
        Ok(approved)
    }

    /// Applies a review's `change` to the lock file, or else to the account and the server.
    /// Returns where it has kept the files that were damaged.
    pub fn approve(&self, change: impl Fn(&mut Approved)) -> Result<Vec<PathBuf>, Unusable> {
        if let Some(path) = &self.lock_file {
            let mut approved = self.read()?;
            change(&mut approved);
            let server = lock_file::LockedServer {
                url: self.server.clone(),
                has_query: self.has_query,
            };
            lock_file::write(path, server, approved)?;
            return Ok(Vec::new());
        }
        let mut copies = Vec::new();
        for file in [self.account_file(&self.account)?, self.server_file()?] {
            if matches!(file.read::<Stored>(), Err(ReadError::Damaged)) {
                let copy = file.path().with_extension("damaged");
                fs::copy(file.path(), &copy).map_err(|error| unwritable(&copy, &error))?;
                copies.push(copy);
            }
        }
        let mut approved = Unusable::or_empty_if_damaged(self.read())?;
        let mut of_server = Unusable::or_empty_if_damaged(self.read_server())?;
        of_server.fill_from(approved.clone());
        change(&mut approved);
        change(&mut of_server);
        self.write_server(of_server)?;
        self.write_account(&self.account, approved)?;
        Ok(copies)
    }

    pub fn write_server(&self, approved: Approved) -> Result<(), Unusable> {
        self.write(&self.server_file()?, approved, BTreeSet::new())
    }

    pub fn write_account(&self, account: &str, approved: Approved) -> Result<(), Unusable> {
        self.write(&self.account_file(account)?, approved, BTreeSet::new())
    }

    /// Notes the server in the file of an earlier release, which then holds `approved`.
    pub fn adopt(&self, account: &str, approved: Approved) -> Result<(), Unusable> {
        let waiting = self.read_account(account)?.map(|own| own.approved.waiting);
        let file = self.account_file(account)?;
        self.write(&file, approved, waiting.unwrap_or_default())
    }

    /// Replaces what is noted as withheld from `host` within `scope`.
    pub fn note_withheld(&self, host: &str, scope: &Scope, variants: &[Variant]) {
        self.edit_withheld(|all| {
            all.retain(|old| old.host != host || !scope.covers(old));
            all.extend_from_slice(variants);
        });
    }

    /// A failure is ignored, since a bridge notes a tool again when it refuses a call.
    pub fn edit_withheld(&self, edit: impl FnOnce(&mut Vec<Variant>)) {
        let old = self.read_withheld();
        let mut variants = Vec::from_iter(old.iter().flat_map(|old| old.variants.clone()));
        edit(&mut variants);
        variants.sort();
        let new = Withheld { variants };
        if old.as_ref() != Some(&new)
            && let Ok(file) = self.withheld_file()
        {
            let _ = file.write(&new);
        }
    }

    fn write(
        &self,
        file: &StoredFile,
        approved: Approved,
        waiting: BTreeSet<String>,
    ) -> Result<(), Unusable> {
        let stored = Stored {
            server: Some(self.server.clone()),
            reviewed: approved.is_reviewed,
            approved: StoredDefinitions {
                tools: approved.tools,
                instructions: approved.instructions,
                waiting,
            },
            variants: approved.variants,
        };
        file.write(&stored)
            .map_err(|error| unwritable(file.path(), &error))
    }
}

// Where the files lie.
impl ApprovalFiles {
    fn account_file(&self, account: &str) -> Result<StoredFile, Unusable> {
        self.file(account)
    }

    fn server_file(&self) -> Result<StoredFile, Unusable> {
        let hash = digest(&SHA256, self.server.trim_end_matches('/').as_bytes());
        self.file_in("servers", &text::hex(hash.as_ref()))
    }

    fn withheld_file(&self) -> Result<StoredFile, Unusable> {
        self.file_in("withheld", &self.account)
    }

    fn file(&self, name: &str) -> Result<StoredFile, Unusable> {
        self.file_in("", name)
    }

    fn file_in(&self, subfolder: &str, name: &str) -> Result<StoredFile, Unusable> {
        let Some(folder) = &self.folder else {
            let cause = "there is no folder for the approved tools";
            return Err(Unusable::new(cause, "set HOME or XDG_STATE_HOME"));
        };
        let path = folder.join(subfolder).join(format!("{name}.json"));
        Ok(StoredFile::new(path, FORMAT))
    }
}

impl From<Stored> for Approved {
    fn from(stored: Stored) -> Self {
        Self {
            tools: stored.approved.tools,
            instructions: stored.approved.instructions,
            variants: stored.variants,
            is_reviewed: stored.reviewed,
            why_empty: None,
        }
    }
}

impl Unusable {
    /// For a review, where a damaged file counts as empty since the person is about to see all.
    pub fn or_empty_if_damaged(read: Result<Approved, Self>) -> Result<Approved, Self> {
        match read {
            Err(Self { next: None, .. }) => Ok(Approved::default()),
            other => other,
        }
    }
}

fn read(file: &StoredFile) -> Result<Option<Stored>, Unusable> {
    let cause = |what: &str| format!("the approved tools in {} {what}", file.path().display());
    file.read().map_err(|error| match error {
        ReadError::Damaged => Unusable {
            cause: cause("are damaged"),
            next: None,
        },
        ReadError::Newer(version) => {
            let what = format!("are from a newer mcp-ferry (format {version})");
            Unusable::new(cause(&what), "upgrade mcp-ferry")
        }
        unreadable => Unusable::new(cause(&unreadable.to_string()), CHECK_THE_FILE),
    })
}

fn unwritable(path: &Path, error: &io::Error) -> Unusable {
    let shown = path.display();
    let cause = format!("the approved tools in {shown} cannot be written: {error}");
    Unusable::new(cause, CHECK_THE_FILE)
}
