//! Makes the files that carry a credential, and controls which processes get a handle.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::{AsRawHandle, OwnedHandle};

use ring::rand::{SystemRandom, generate};
use windows_sys::Win32::Foundation::{HANDLE_FLAG_INHERIT, SetHandleInformation};
use windows_sys::Win32::Storage::FileSystem::{
    FILE_ATTRIBUTE_TEMPORARY, FILE_FLAG_DELETE_ON_CLOSE,
};

/// An open file, pipe or channel.
pub type Handle = OwnedHandle;

/// A file that holds `contents`, that nobody can open, and that goes with its last handle. Other
/// processes get only handles that can read it.
pub fn sealed_file(contents: &[u8]) -> io::Result<File> {
    const SHARED_WITH_NOBODY: u32 = 0;
    let mut file = File::options()
        .read(true)
        .write(true)
        .create_new(true)
        .share_mode(SHARED_WITH_NOBODY)
        // Windows keeps a temporary file in memory while there is room.
        .attributes(FILE_ATTRIBUTE_TEMPORARY)
        .custom_flags(FILE_FLAG_DELETE_ON_CLOSE)
        .open(std::env::temp_dir().join(random_name()?))?;
    file.write_all(contents)?;
    Ok(file)
}

/// A name for a file or a pipe that no other process can guess.
pub(super) fn random_name() -> io::Result<String> {
    let random = generate(&SystemRandom::new()).map_err(|_| ErrorKind::Other)?;
    let number = u128::from_le_bytes(random.expose());
    Ok(format!("mcp-ferry-{number:x}"))
}

/// Keeps the standard streams from the programs that this process starts, unless it hands them on.
pub fn hide_inherited_descriptors() {
    let streams = [
        io::stdin().as_raw_handle(),
        io::stdout().as_raw_handle(),
        io::stderr().as_raw_handle(),
    ];
    for stream in streams {
        // SAFETY: it takes no pointer and closes nothing. A missing stream only fails it.
        unsafe { SetHandleInformation(stream, HANDLE_FLAG_INHERIT, 0) };
    }
}

/// A process may have millions of handles.
pub fn raise_open_files_limit(wanted: usize) -> usize {
    wanted
}
