//! Who may read a file, and the other operations on files that differ by platform.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::windows::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::os::windows::io::AsRawHandle;
use std::path::Path;
use std::ptr::null_mut;
use std::time::{Duration, SystemTime};
use std::{process, thread};

use windows_sys::Win32::Foundation::{
    ERROR_LOCK_VIOLATION, ERROR_SHARING_VIOLATION, GENERIC_WRITE,
};
use windows_sys::Win32::Storage::FileSystem::{
    CREATE_NEW, CreateFileW, FILE_ATTRIBUTE_NORMAL, FILE_FLAG_BACKUP_SEMANTICS,
    FILE_FLAG_DELETE_ON_CLOSE, FILE_GENERIC_WRITE, FILE_READ_ATTRIBUTES, FILE_SHARE_DELETE,
    FILE_SHARE_READ, FILE_SHARE_WRITE, FILE_TYPE_DISK, FILE_WRITE_DATA, GetFileType,
    LOCKFILE_EXCLUSIVE_LOCK, LOCKFILE_FAIL_IMMEDIATELY, LockFileEx, OPEN_ALWAYS, READ_CONTROL,
    ReOpenFile, WRITE_DAC,
};
use windows_sys::Win32::System::IO::OVERLAPPED;

use super::acl::Acl;
use super::call::{check, has_code, own, wide};

/// Tells the user how to keep others from reading a file.
pub const HOW_TO_MAKE_PRIVATE: &str = "move it into your user folder";

const SHARED_WITH_ALL: u32 = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
/// Virus scanners and other readers hold a file for a moment, and a rename fails meanwhile.
const IN_USE_TRIES: u32 = 10;
const IN_USE_PAUSE: Duration = Duration::from_millis(20);

/// Differs whenever a file has been changed or replaced.
#[derive(PartialEq, serde::Serialize)]
pub struct Version {
    size: u64,
    created_at: u64,
    written_at: u64,
}

impl Version {
    pub fn of(path: &Path) -> Option<Self> {
        let file = path.metadata().ok()?;
        Some(Self {
            size: file.file_size(),
            created_at: file.creation_time(),
            written_at: file.last_write_time(),
        })
    }
}

/// Opens a file for reading. `None` if it is a folder, a pipe or a device.
pub fn open_if_regular(path: &Path) -> io::Result<Option<File>> {
    // Without this flag, a folder would fail as "access is denied".
    let mut options = File::options();
    options.read(true).custom_flags(FILE_FLAG_BACKUP_SEMANTICS);
    let file = options.open(path)?;
    Ok((is_on_disk(&file) && file.metadata()?.is_file()).then_some(file))
}

/// Whether it is a file or a folder, and not a pipe or a device.
pub(super) fn is_on_disk(file: &impl AsRawHandle) -> bool {
    // SAFETY: the handle is open.
    unsafe { GetFileType(file.as_raw_handle()) == FILE_TYPE_DISK }
}

/// Creates a file that only this user can read. Fails if there is one already.
pub fn create_private(path: &Path) -> io::Result<File> {
    open_private(path, FILE_GENERIC_WRITE, CREATE_NEW)
}

/// Opens a file for writing, and keeps its contents. A new one is private.
pub fn open_or_create_private(path: &Path) -> io::Result<File> {
    // A lock needs a right of this generic kind.
    open_private(path, GENERIC_WRITE, OPEN_ALWAYS)
}

/// Opens a file for appending. A new one is private.
pub fn append_or_create_private(path: &Path) -> io::Result<File> {
    open_private(path, FILE_GENERIC_WRITE & !FILE_WRITE_DATA, OPEN_ALWAYS)
}

/// The list is given at the creation, so that there is no moment at which others can open it.
fn open_private(path: &Path, rights: u32, disposition: u32) -> io::Result<File> {
    let acl = Acl::private()?;
    let path = wide(path);
    // SAFETY: the path ends with a zero, the list outlives the call, and the handle is new.
    let file = unsafe {
        own(CreateFileW(
            path.as_ptr(),
            rights | FILE_READ_ATTRIBUTES,
            SHARED_WITH_ALL,
            &acl.attributes(),
            disposition,
            FILE_ATTRIBUTE_NORMAL,
            null_mut(),
        ))
    };
    file.map(File::from)
}

pub fn make_private(file: &File) -> io::Result<()> {
    set_acl(file, &Acl::private()?)
}

fn set_acl(file: &File, acl: &Acl) -> io::Result<()> {
    // SAFETY: the first handle is open, and the second is new.
    let reopened = unsafe {
        own(ReOpenFile(
            file.as_raw_handle(),
            READ_CONTROL | WRITE_DAC,
            SHARED_WITH_ALL,
            0,
        ))
    };
    acl.apply_to(&reopened?)
}

/// Creates `folder` if need be, and makes sure that only this user can enter it.
pub fn make_private_folder(folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let mut options = File::options();
    options.access_mode(READ_CONTROL | WRITE_DAC);
    let folder = options
        .custom_flags(FILE_FLAG_BACKUP_SEMANTICS)
        .open(folder)?;
    if is_readable_by_others(&folder) {
        Acl::private()?.apply_to(&folder)?;
    }
    Ok(())
}

pub fn is_readable_by_others(file: &File) -> bool {
    let admits_others = Acl::of(file).and_then(|acl| acl.admits_others());
    admits_others.unwrap_or(false)
}

/// Its extension makes a file a program.
pub fn make_executable(_file: &File) -> io::Result<()> {
    Ok(())
}

pub fn is_program(path: &Path) -> bool {
    path.is_file()
}

/// Gives `draft` the list of `original`, if that exists and its file system has lists.
pub fn copy_permissions(original: &Path, draft: &File) -> io::Result<()> {
    if let Ok(acl) = File::open(original).and_then(|original| Acl::of(&original)) {
        let _ = set_acl(draft, &acl);
    }
    Ok(())
}

/// Puts `draft` in the place of `target`, even if that is open or running.
pub fn rename_over(draft: &Path, target: &Path) -> io::Result<()> {
    for _ in 0..IN_USE_TRIES {
        match fs::rename(draft, target) {
            Err(error) if is_in_use(&error) => thread::sleep(IN_USE_PAUSE),
            other => return other,
        }
    }
    move_aside_and_rename(draft, target)
}

fn is_in_use(error: &io::Error) -> bool {
    error.kind() == ErrorKind::PermissionDenied || has_code(error, ERROR_SHARING_VIOLATION)
}

/// A running program cannot be replaced, but it can be renamed.
fn move_aside_and_rename(draft: &Path, target: &Path) -> io::Result<()> {
    if target.is_dir() {
        return Err(ErrorKind::IsADirectory.into());
    }
    let mut prefix = target.as_os_str().to_owned();
    prefix.push(".replaced-");
    let mut aside = prefix.clone();
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    aside.push(now.as_nanos().to_string());

    fs::rename(target, &aside)?;
    if let Err(error) = fs::rename(draft, target) {
        let _ = fs::rename(&aside, target);
        return Err(error);
    }
    // The earlier ones go once nothing runs them any more.
    let neighbours = target.parent().and_then(|folder| folder.read_dir().ok());
    for neighbour in neighbours.into_iter().flatten().flatten() {
        let path = neighbour.path().into_os_string();
        if path != aside
            && path
                .as_encoded_bytes()
                .starts_with(prefix.as_encoded_bytes())
        {
            let _ = fs::remove_file(path);
        }
    }
    Ok(())
}

/// NTFS writes a rename to its journal by itself.
pub fn sync_folder(_folder: &Path) {}

/// Fails, with a few words that say why, if this user cannot create a file in `folder`.
pub fn check_folder_writable(folder: &Path) -> io::Result<()> {
    let probe = folder.join(format!(".mcp-ferry-{}.probe", process::id()));
    let mut options = File::options();
    options.write(true).create(true).truncate(true);
    options
        .custom_flags(FILE_FLAG_DELETE_ON_CLOSE)
        .open(probe)?;
    Ok(())
}

/// Waits for a lock on a folder. It lasts until the result is dropped.
pub fn lock_folder(folder: &Path) -> io::Result<File> {
    // Windows locks only files. This one has no sharing, and goes when it is closed.
    let mut options = File::options();
    options.write(true).create(true).truncate(true);
    options
        .share_mode(0)
        .custom_flags(FILE_FLAG_DELETE_ON_CLOSE);
    let path = folder.join(".mcp-ferry.lock");
    let mut denials = 0;
    loop {
        match options.open(&path) {
            Err(error) if has_code(&error, ERROR_SHARING_VIOLATION) => denials = 0,
            // Access is also denied for the moment in which the last holder's file is being deleted.
            Err(error) if is_in_use(&error) && denials < IN_USE_TRIES => denials += 1,
            other => return other,
        }
        thread::sleep(IN_USE_PAUSE);
    }
}

/// Takes a lock, which lasts until the file is closed and keeps nobody from reading it. Returns
/// `false` if another process holds it.
pub fn try_lock(file: &File) -> io::Result<bool> {
    // Windows keeps others from reading the locked bytes, so we lock one far beyond the end.
    let mut place = OVERLAPPED::default();
    place.Anonymous.Anonymous.OffsetHigh = 1 << 30;
    let flags = LOCKFILE_EXCLUSIVE_LOCK | LOCKFILE_FAIL_IMMEDIATELY;
    // SAFETY: the handle is open, and the call ends before it returns.
    match check(unsafe { LockFileEx(file.as_raw_handle(), flags, 0, 1, 0, &mut place) }) {
        Ok(()) => Ok(true),
        Err(error) if has_code(&error, ERROR_LOCK_VIOLATION) => Ok(false),
        Err(error) => Err(error),
    }
}

/// Reads at `offset`, wherever another process that shares the file has left its cursor.
pub fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    file.seek_read(buffer, offset)
}
