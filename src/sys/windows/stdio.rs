//! Reads and writes the standard streams, and children's pipes, without waiting.

use std::cell::OnceCell;
use std::fs::File;
use std::io::{self, IoSlice, Write};
use std::os::windows::io::{AsHandle, AsRawHandle};
use std::sync::Arc;
use std::time::Duration;

use windows_sys::Win32::System::Console::{STD_OUTPUT_HANDLE, SetStdHandle};

use super::call::check;
use super::descriptor::Handle;
use super::pipe_reader::PipeReader;
use super::pipe_writer::PipeWriter;
use super::poll::{Pollable, Readiness, Source, Watched};
use super::{files, signals};
use crate::sys::interest::Interest;

/// How long the last lines of a log may hold up the end of the process.
const DRAIN_LIMIT: Duration = Duration::from_millis(200);

/// Stdin without the standard library's buffer.
pub fn clone_stdin() -> io::Result<Handle> {
    io::stdin().as_handle().try_clone_to_owned()
}

pub fn clone_stderr() -> io::Result<Handle> {
    io::stderr().as_handle().try_clone_to_owned()
}

/// Takes stdout for the protocol, and sends stray prints to stderr.
pub fn take_stdout() -> io::Result<Stream> {
    let mut stream = Stream::new(io::stdout().as_handle().try_clone_to_owned()?)?;
    stream.must_lose_nothing = true;
    // SAFETY: it takes no pointer, and stderr is never closed.
    check(unsafe { SetStdHandle(STD_OUTPUT_HANDLE, io::stderr().as_raw_handle()) })?;
    Ok(stream)
}

/// A pipe, a file or a console. Its threads start when they are first needed.
pub struct Stream {
    file: Arc<File>,
    is_on_disk: bool,
    must_lose_nothing: bool,
    reader: OnceCell<PipeReader>,
    writer: OnceCell<PipeWriter>,
}

impl Stream {
    pub fn new(handle: Handle) -> io::Result<Self> {
        Ok(Self {
            is_on_disk: files::is_on_disk(&handle),
            file: Arc::new(handle.into()),
            must_lose_nothing: false,
            reader: OnceCell::new(),
            writer: OnceCell::new(),
        })
    }

    /// Confirms a hang-up that a poll has reported.
    pub fn has_lost_its_reader(&self) -> bool {
        self.writer().is_broken()
    }

    /// Makes a file readable by its owner only. Anything else is left as it is.
    pub fn make_private(&self) {
        if self.is_on_disk {
            let _ = files::make_private(&self.file);
        }
    }

    /// Call it only after a poll has found the stream readable.
    pub fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.reader().read(buffer)
    }

    /// Writes what fits now, which may be nothing.
    pub fn write(&mut self, pieces: &[IoSlice<'_>]) -> io::Result<usize> {
        if self.is_on_disk {
            return self.file.write_vectored(pieces);
        }
        self.writer().write(pieces)
    }

    fn reader(&self) -> &PipeReader {
        let start = || PipeReader::start(self.file.clone());
        self.reader.get_or_init(start)
    }

    fn writer(&self) -> &PipeWriter {
        let start = || PipeWriter::start(self.file.clone());
        self.writer.get_or_init(start)
    }
}

/// The thread would die with the process, and the last bytes with it.
impl Drop for Stream {
    fn drop(&mut self) {
        let Some(writer) = self.writer.get() else {
            return;
        };
        while !writer.drain(DRAIN_LIMIT) {
            if !self.must_lose_nothing || signals::was_asked_to_stop() {
                break;
            }
        }
    }
}

impl Pollable for Stream {
    fn source(&self) -> Source<'_> {
        Source(self)
    }
}

impl Watched for Stream {
    fn readiness(&self, interest: Interest) -> Readiness {
        let is_ready = if interest.read {
            self.reader().is_readable()
        } else if self.writer().is_broken() {
            return Readiness::HungUp;
        } else {
            interest.write && self.writer().has_room()
        };
        if is_ready {
            Readiness::Ready
        } else {
            Readiness::Waiting
        }
    }
}
