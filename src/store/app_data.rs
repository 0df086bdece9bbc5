//! Moves what release 0.1.0 stored in `%LOCALAPPDATA%` on Windows to today's folders.
//!
//! A packaged app, such as Claude Desktop, gives its children a private copy of each new file in
//! AppData. So one login may lie in several old folders, and only its newest copy is of use.
//!
//! A bridge of that release may still run. It refreshes a login under the lock beside its record,
//! after reading the record again. We take the record away under that same lock, so no refresh
//! token is ever in two places.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use super::{lock_beside, make_folder_of};
use crate::sys::files;
use crate::user::environment::{Environment, Folder};

/// A refresh holds its lock for 30 s at most.
const LOCK_WAIT: Duration = Duration::from_secs(35);
/// Entries still run the binary in the first, and the second goes to another folder.
const NOT_STATE: [&str; 2] = ["bin", "cache"];
/// The extensions of locks and drafts, which mean something only where they are.
const STAYING: [&str; 3] = ["lock", "lead", "tmp"];

/// A file that cannot be moved now stays for the next start.
pub fn move_out(environment: &Environment) {
    let local = environment.folder_variable("LOCALAPPDATA");
    let Some(local) = local.or_else(|| Some(environment.home()?.join("AppData").join("Local")))
    else {
        return;
    };
    let old = old_folders(&local);
    let deadline = Instant::now() + LOCK_WAIT;
    // With its variable set, a folder is where it has always been.
    if environment.folder_variable("XDG_STATE_HOME").is_none()
        && let Some(state) = environment.folder(Folder::State)
    {
        move_files(&old, &state, deadline);
    }
    if environment.folder_variable("XDG_CACHE_HOME").is_none()
        && let Some(cache) = environment.folder(Folder::Cache)
    {
        let old: Vec<_> = old.iter().map(|folder| folder.join("cache")).collect();
        move_files(&old, &cache, deadline);
    }
}

/// The user's own, and each packaged app's private copy of it.
fn old_folders(local: &Path) -> Vec<PathBuf> {
    let mut folders = vec![local.join("mcp-ferry")];
    for package in entries(&local.join("Packages")) {
        folders.push(
            package
                .path()
                .join("LocalCache")
                .join("Local")
                .join("mcp-ferry"),
        );
    }
    folders.retain(|folder| folder.is_dir());
    folders
}

fn move_files(old_folders: &[PathBuf], new_folder: &Path, deadline: Instant) {
    let mut names = BTreeSet::new();
    for folder in old_folders {
        for entry in entries(folder) {
            let name = PathBuf::from(entry.file_name());
            if !entry.path().is_dir() {
                names.insert(name);
            } else if !NOT_STATE.iter().any(|other| name == Path::new(other)) {
                names.extend(entries(&entry.path()).map(|file| name.join(file.file_name())));
            }
        }
    }
    for name in names {
        let extension = name.extension().unwrap_or_default();
        if STAYING.iter().any(|staying| extension == *staying) {
            continue;
        }
        let copies: Vec<_> = old_folders
            .iter()
            .map(|folder| folder.join(&name))
            .collect();
        let is_login = name.starts_with("logins") && extension == "json";
        let _ = move_newest(&copies, &new_folder.join(&name), is_login, deadline);
    }
}

/// A file that is at `target` already is never replaced.
fn move_newest(
    copies: &[PathBuf],
    target: &Path,
    is_login: bool,
    deadline: Instant,
) -> io::Result<()> {
    if !is_login && target.exists() {
        return Ok(());
    }
    make_folder_of(target)?;
    let _own_lock = lock(target, deadline)?;
    let mut by_age = BTreeMap::new();
    for (index, copy) in copies.iter().enumerate().filter(|(_, copy)| copy.is_file()) {
        // A refresh that is under way makes this copy the newest, so we wait for it.
        let _lock = lock(copy, deadline)?;
        by_age.insert((written_at(copy)?, index), copy);
    }
    // One lock at a time: inside a packaged app, two of these paths are the same file.
    for copy in by_age.values().rev() {
        let _lock = lock(copy, deadline)?;
        if !target.exists() {
            move_file(copy, target)?;
        } else if is_login && copy.exists() && written_at(copy)? <= written_at(target)? {
            // Its refresh token has been spent. A newer one is a login of the old release's own.
            fs::remove_file(copy)?;
        }
    }
    Ok(())
}

/// It copies, since the two may be on different disks. The source goes before the target comes, so
/// a crash may cost a login but never leaves it in both places.
fn move_file(source: &Path, target: &Path) -> io::Result<()> {
    let draft_path = target.with_extension("moving");
    let mut draft = files::open_or_create_private(&draft_path)?;
    draft.set_len(0)?;
    draft.write_all(&fs::read(source)?)?;
    // A login's id and the stored lists go by this time.
    draft.set_modified(written_at(source)?)?;
    draft.sync_all()?;
    drop(draft);
    if let Err(error) = fs::remove_file(source) {
        fs::remove_file(&draft_path)?;
        return Err(error);
    }
    files::rename_over(&draft_path, target)
}

fn lock(file: &Path, deadline: Instant) -> io::Result<File> {
    lock_beside(file, deadline)?.ok_or(io::ErrorKind::TimedOut.into())
}

fn written_at(path: &Path) -> io::Result<SystemTime> {
    path.metadata()?.modified()
}

fn entries(folder: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

#[cfg(test)]
mod tests {
    use super::*;

    const OWN: &str = "AppData/Local/mcp-ferry";
    const PACKAGED: &str = "AppData/Local/Packages/Claude_1/LocalCache/Local/mcp-ferry";
    const NEW: &str = ".local/state/mcp-ferry";
    const LOGIN: &str = "logins/key.json";

    struct Home(tempfile::TempDir);

    impl Home {
        fn new() -> Self {
            Self(tempfile::tempdir().unwrap())
        }

        fn path(&self, folder: &str, name: &str) -> PathBuf {
            self.0.path().join(folder).join(name)
        }

        /// The file holds the second at which it was written.
        fn write(&self, folder: &str, name: &str, second: u64) {
            let path = self.path(folder, name);
            make_folder_of(&path).unwrap();
            let mut file = File::create(path).unwrap();
            write!(file, "{second}").unwrap();
            let time = SystemTime::UNIX_EPOCH + Duration::from_secs(second);
            file.set_modified(time).unwrap();
        }

        /// What the file holds in the two old folders and in the new one.
        fn read(&self, name: &str) -> [String; 3] {
            [OWN, PACKAGED, NEW]
                .map(|folder| fs::read_to_string(self.path(folder, name)).unwrap_or_default())
        }

        fn move_out(&self) {
            let home = ["HOME", "USERPROFILE"].map(|name| (name.to_owned(), self.0.path()));
            move_out(&Environment::bare().with_variables(home));
        }
    }

    #[test]
    fn every_kind_of_file_moves_and_the_binary_stays() {
        let home = Home::new();
        let moving = [
            LOGIN,
            "logins/keychain.id",
            "logs/history.jsonl",
            "tools/a.json",
            "migrations.json",
        ];
        for name in moving.iter().chain(&["bin/mcp-ferry.exe", "cache/a.json"]) {
            home.write(OWN, name, 7);
        }
        home.move_out();
        for name in moving {
            assert_eq!(home.read(name), ["", "", "7"], "{name}");
        }
        assert_eq!(home.read("bin/mcp-ferry.exe"), ["7", "", ""]);
        assert!(home.path(".cache/mcp-ferry", "a.json").exists());
    }

    #[test]
    fn only_the_newest_copy_of_a_login_survives() {
        for (own, packaged) in [(1, 2), (2, 1)] {
            let home = Home::new();
            home.write(OWN, LOGIN, own);
            home.write(PACKAGED, LOGIN, packaged);
            home.move_out();
            assert_eq!(home.read(LOGIN), ["", "", "2"]);
        }
    }

    #[test]
    fn later_login_by_the_old_release_stays_its_own() {
        let home = Home::new();
        home.write(NEW, LOGIN, 1);
        home.write(OWN, LOGIN, 2);
        home.move_out();
        assert_eq!(home.read(LOGIN), ["2", "", "1"]);
    }

    #[test]
    fn login_stays_while_the_old_release_refreshes_any_copy() {
        let home = Home::new();
        home.write(OWN, LOGIN, 2);
        home.write(PACKAGED, LOGIN, 1);
        let refresh = lock(&home.path(PACKAGED, LOGIN), Instant::now()).unwrap();
        let old = old_folders(&home.path("AppData", "Local"));
        move_files(&old, &home.path(NEW, ""), Instant::now());
        assert_eq!(home.read(LOGIN), ["2", "1", ""]);

        home.write(PACKAGED, LOGIN, 3);
        drop(refresh);
        home.move_out();
        assert_eq!(home.read(LOGIN), ["", "", "3"]);
    }
}
