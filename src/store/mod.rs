//! Reads and writes the files that we keep for ourselves: logins, approved tools, stored lists and
//! the record of migrations.
//!
//! Each is a private JSON object with a `version`, in a private folder. It is replaced in one step,
//! so a reader needs no lock. Whoever writes back what it has read takes the lock first.

pub mod app_data;
pub mod atomic_file;
pub mod history;
pub mod selector;

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::sys::{self, files};
use crate::user::text;

/// How often a process tries a lock that another holds. A lock cannot wait with a deadline.
pub const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(20);

/// What all files of one kind have in common.
#[derive(Clone, Copy)]
pub struct Format {
    /// The version that is written, and the newest that is read.
    pub version: u64,
    pub max_bytes: usize,
    /// A write waits until it would survive a power cut. That can take seconds, so no file that the
    /// poll loop writes may ask for it.
    pub durable: bool,
    /// Every writer holds the file's lock, so a write can clean up after one that crashed.
    pub locked: bool,
}

pub struct StoredFile {
    path: PathBuf,
    format: Format,
}

/// A file's text, which is valid JSON of a version that we know.
pub struct Contents {
    pub version: u64,
    pub text: String,
}

/// It prints as the rest of a sentence that begins with the file's path.
#[derive(Debug)]
pub enum ReadError {
    /// The file may be fine, and has to be left alone.
    Unreadable(io::Error),
    /// A newer release has written it in this version, and it has to be left alone.
    Newer(u64),
    /// It holds nothing of use, and may be set aside.
    Damaged,
}

impl StoredFile {
    /// This does not touch the disk.
    pub fn new(path: PathBuf, format: Format) -> Self {
        Self { path, format }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The members beside `version`. `None` means that there is no file.
    pub fn read<T: DeserializeOwned>(&self) -> Result<Option<T>, ReadError> {
        let contents = self.read_contents()?;
        contents.map(|contents| contents.parse()).transpose()
    }

    /// For a file with several versions, or whose exact bytes matter.
    pub fn read_contents(&self) -> Result<Option<Contents>, ReadError> {
        match sys::read_regular(&self.path, self.format.max_bytes) {
            Ok(bytes) => Contents::decode(&bytes, self.format.version).map(Some),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(ReadError::Unreadable(error)),
        }
    }

    /// Replaces the file with the members of `body`. After an error it is as it was.
    pub fn write(&self, body: &impl Serialize) -> io::Result<()> {
        self.replace(|draft| {
            let mut buffered = BufWriter::with_capacity(64 << 10, draft);
            encode_to(&mut buffered, self.format.version, body)?;
            buffered.flush()
        })
    }

    /// Like [`Self::write`], for what [`encode`] has made.
    pub fn write_encoded(&self, contents: &[u8]) -> io::Result<()> {
        self.replace(|draft| draft.write_all(contents))
    }

    fn replace(&self, write: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
        let write_within_limit = |draft: &mut File| {
            write(draft)?;
            if draft.stream_position()? > self.format.max_bytes as u64 {
                let why = format!("it would be over {} KiB", self.format.max_bytes >> 10);
                return Err(io::Error::new(ErrorKind::FileTooLarge, why));
            }
            Ok(())
        };
        make_folder_of(&self.path)?;
        let options = atomic_file::Options {
            durable: self.format.durable,
            locked: self.format.locked,
            ..Default::default()
        };
        atomic_file::replace_with(&self.path, write_within_limit, options)
    }

    /// Writes over the file's own bytes, which works on most full disks. A failure may leave it
    /// damaged, so this is only for a file whose old contents have become worthless.
    pub fn overwrite(&self, contents: &[u8]) -> io::Result<()> {
        let mut file = files::open_or_create_private(&self.path)?;
        file.write_all(contents)?;
        file.set_len(contents.len() as u64)?;
        file.sync_all()
    }

    /// A file that is already gone is no error. The lock's file stays, or two processes could each
    /// lock a different file of the same name.
    pub fn remove(&self) -> io::Result<()> {
        atomic_file::remove_locked_draft(&self.path);
        match fs::remove_file(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            result => result,
        }
    }

    /// Waits for the file's lock, which lasts until the result is dropped or the process dies.
    /// `None` means that another process still held it at `deadline`.
    pub fn lock(&self, deadline: Instant) -> io::Result<Option<File>> {
        lock_beside(&self.path, deadline)
    }
}

impl Contents {
    /// An editor may have saved the file, so it may have a byte order mark or be in UTF-16.
    pub fn decode(bytes: &[u8], newest_version: u64) -> Result<Self, ReadError> {
        #[derive(Deserialize)]
        struct Head {
            version: u64,
        }
        let text = text::decode(bytes).ok_or(ReadError::Damaged)?;
        let Head { version } = serde_json::from_str(&text).map_err(|_| ReadError::Damaged)?;
        match version {
            0 => Err(ReadError::Damaged),
            _ if version > newest_version => Err(ReadError::Newer(version)),
            _ => Ok(Self { version, text }),
        }
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, ReadError> {
        serde_json::from_str(&self.text).map_err(|_| ReadError::Damaged)
    }
}

impl fmt::Display for ReadError {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Unreadable(error) => write!(out, "cannot be read: {error}"),
            Self::Newer(version) => write!(out, "is from a newer mcp-ferry (format {version})"),
            Self::Damaged => write!(out, "is damaged"),
        }
    }
}

/// The bytes of a file that holds `version` and the members of `body`.
pub fn encode(version: u64, body: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    encode_to(&mut bytes, version, body)?;
    Ok(bytes)
}

fn encode_to(out: &mut impl Write, version: u64, body: &impl Serialize) -> io::Result<()> {
    #[derive(Serialize)]
    struct Versioned<'a, T> {
        version: u64,
        #[serde(flatten)]
        body: &'a T,
    }
    serde_json::to_writer_pretty(&mut *out, &Versioned { version, body })?;
    out.write_all(b"\n")
}

/// Opens or creates the private file `path`, and locks it. `None` means that another process has.
pub fn try_lock_at(path: &Path) -> io::Result<Option<File>> {
    make_folder_of(path)?;
    let file = files::open_or_create_private(path)?;
    Ok(files::try_lock(&file)?.then_some(file))
}

/// As [`StoredFile::lock`], for a file of any format.
fn lock_beside(path: &Path, deadline: Instant) -> io::Result<Option<File>> {
    loop {
        let lock = try_lock_at(&path.with_extension("lock"))?;
        if lock.is_some() || Instant::now() >= deadline {
            return Ok(lock);
        }
        thread::sleep(LOCK_POLL_INTERVAL);
    }
}

fn make_folder_of(path: &Path) -> io::Result<()> {
    files::make_private_folder(path.parent().ok_or(ErrorKind::IsADirectory)?)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const FORMAT: Format = Format {
        version: 2,
        max_bytes: 100,
        durable: false,
        locked: true,
    };

    #[test]
    fn missing_newer_damaged_and_unreadable_files_are_told_apart() {
        let folder = tempfile::tempdir().unwrap();
        let file = StoredFile::new(folder.path().join("a.json"), FORMAT);
        assert!(matches!(file.read::<Value>(), Ok(None)));
        let read = |text: &str| {
            fs::write(file.path(), text).unwrap();
            file.read::<Value>()
        };
        assert!(matches!(read("\u{feff}{\"version\":1}"), Ok(Some(_))));
        assert!(matches!(read(r#"{"version":3}"#), Err(ReadError::Newer(3))));
        for damaged in ["", "{}", r#"{"version":0}"#, r#"{"version":2,"a"#] {
            assert!(matches!(read(damaged), Err(ReadError::Damaged)));
        }
        let too_long = " ".repeat(101);
        assert!(matches!(read(&too_long), Err(ReadError::Unreadable(_))));
    }

    #[test]
    fn file_that_could_not_be_read_back_is_not_written() {
        let folder = tempfile::tempdir().unwrap();
        let file = StoredFile::new(folder.path().join("new/a.json"), FORMAT);
        file.write(&json!({"a": 1})).unwrap();
        file.write(&json!({"a": "a".repeat(100)})).unwrap_err();
        let stored: Value = file.read().unwrap().unwrap();
        assert_eq!(stored, json!({"version": 2, "a": 1}));
    }

    #[test]
    fn lock_has_one_holder_at_a_time() {
        let folder = tempfile::tempdir().unwrap();
        let file = StoredFile::new(folder.path().join("new/a.json"), FORMAT);
        let _held = file.lock(Instant::now()).unwrap().unwrap();
        assert!(file.lock(Instant::now()).unwrap().is_none());
    }
}
