//! Reads and writes the standard streams without waiting. It never leaves `O_NONBLOCK` set on
//! them, because the host may share that flag.

use std::fs::File;
use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;
use std::time::Instant;

use nix::fcntl::{F_GETFL, F_SETFL, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout};
use nix::sys::socket::{MsgFlags, recv, sendmsg};

use super::poll::{Poll, Pollable, Source};
use super::{desktop, files};
use crate::sys::interest::Interest;

/// Stdin without the standard library's buffer.
pub fn clone_stdin() -> io::Result<OwnedFd> {
    io::stdin().as_fd().try_clone_to_owned()
}

pub fn clone_stderr() -> io::Result<OwnedFd> {
    io::stderr().as_fd().try_clone_to_owned()
}

/// Moves stdout to a private descriptor and points descriptor 1 at stderr, so that a stray print
/// cannot corrupt the protocol.
pub fn take_stdout() -> io::Result<Stream> {
    let private = io::stdout().as_fd().try_clone_to_owned()?;
    nix::unistd::dup2_stdout(io::stderr())?;
    Stream::new(private)
}

/// A pipe, a socket, a file or a terminal.
pub struct Stream {
    file: File,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// With the flags that keep a send from waiting.
    Socket(MsgFlags),
    File,
    /// A pipe that the kernel may be able to write with `RWF_NOWAIT`.
    Pipe,
    /// A pipe that has to be made non-blocking for each write.
    PlainPipe,
    /// A terminal shares its flags with the shell, so it is polled before each small write.
    Device,
}

impl Stream {
    pub fn new(descriptor: OwnedFd) -> io::Result<Self> {
        let file = File::from(descriptor);
        let kind = match file.metadata()?.file_type() {
            kind if kind.is_socket() => Kind::Socket(flags_for_sending()),
            kind if kind.is_file() => Kind::File,
            kind if kind.is_fifo() => Kind::Pipe,
            _ => Kind::Device,
        };
        Ok(Self { file, kind })
    }

    /// Confirms a hang-up that a poll has reported. macOS also reports one when only the reading
    /// half of a socket is shut, and for a device that it cannot poll.
    pub fn has_lost_its_reader(&self) -> bool {
        let mut watched = [PollFd::new(self.file.as_fd(), PollFlags::POLLOUT)];
        while nix::poll::poll(&mut watched, PollTimeout::ZERO) == Err(nix::Error::EINTR) {}
        let events = watched[0].revents().unwrap_or(PollFlags::empty());
        events.intersects(PollFlags::POLLHUP | PollFlags::POLLERR)
    }

    /// Makes a file readable by its owner only. Anything else is left as it is.
    pub fn make_private(&self) {
        if self.kind == Kind::File {
            let _ = files::make_private(&self.file);
        }
    }

    /// Call it only after a poll has found the stream readable, because reading a pipe could wait.
    pub fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.kind {
            Kind::Socket(_) => Ok(recv(self.file.as_raw_fd(), buffer, MsgFlags::MSG_DONTWAIT)?),
            _ => self.file.read(buffer),
        }
    }

    /// Writes what fits now, which may be nothing.
    pub fn write(&mut self, pieces: &[IoSlice<'_>]) -> io::Result<usize> {
        let written = match self.kind {
            Kind::Socket(flags) => sendmsg::<()>(self.file.as_raw_fd(), pieces, &[], flags, None)
                .map_err(io::Error::from),
            Kind::File => self.file.write_vectored(pieces),
            Kind::Pipe => self.write_without_waiting(pieces).unwrap_or_else(|| {
                self.kind = Kind::PlainPipe;
                self.write_while_nonblocking(pieces)
            }),
            Kind::PlainPipe => self.write_while_nonblocking(pieces),
            Kind::Device => self.write_after_poll(pieces),
        };
        match written {
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
            {
                Ok(0)
            }
            other => other,
        }
    }

    /// Returns `None` if the kernel lacks `RWF_NOWAIT` for this kind of file.
    #[cfg(target_os = "linux")]
    fn write_without_waiting(&self, pieces: &[IoSlice<'_>]) -> Option<io::Result<usize>> {
        let descriptor = self.file.as_raw_fd();
        let at_cursor: libc::c_long = -1;
        // SAFETY: `IoSlice` has the layout of `iovec`, and the slices outlive the call.
        let written = unsafe {
            libc::syscall(
                libc::SYS_pwritev2,
                descriptor,
                pieces.as_ptr(),
                pieces.len(),
                at_cursor,
                at_cursor,
                libc::RWF_NOWAIT,
            )
        };
        match usize::try_from(written).map_err(|_| io::Error::last_os_error()) {
            Err(error)
                if !matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
            {
                None
            }
            other => Some(other),
        }
    }

    #[cfg(not(target_os = "linux"))]
    fn write_without_waiting(&self, _: &[IoSlice<'_>]) -> Option<io::Result<usize>> {
        None
    }

    fn write_while_nonblocking(&mut self, pieces: &[IoSlice<'_>]) -> io::Result<usize> {
        let flags = OFlag::from_bits_retain(fcntl(&self.file, F_GETFL)?);
        fcntl(&self.file, F_SETFL(flags | OFlag::O_NONBLOCK))?;
        let written = self.file.write_vectored(pieces);
        let _ = fcntl(&self.file, F_SETFL(flags));
        written
    }

    /// Writes at most `PIPE_BUF` bytes, which a device that polls as writable takes at once.
    fn write_after_poll(&mut self, pieces: &[IoSlice<'_>]) -> io::Result<usize> {
        let mut poll = Poll::default();
        poll.watch((), self, Interest::WRITE);
        if poll.wait(Some(Instant::now()))?.is_empty() {
            return Ok(0);
        }
        let mut safe = Vec::with_capacity(libc::PIPE_BUF);
        for piece in pieces {
            safe.extend_from_slice(&piece[..piece.len().min(libc::PIPE_BUF - safe.len())]);
        }
        self.file.write(&safe)
    }
}

/// When it sends, macOS ignores `MSG_DONTWAIT` and heeds only a flag of its own.
fn flags_for_sending() -> MsgFlags {
    const MSG_NBIO: MsgFlags = MsgFlags::from_bits_retain(0x20000);
    if desktop::is_macos() {
        return MsgFlags::MSG_DONTWAIT | MSG_NBIO;
    }
    MsgFlags::MSG_DONTWAIT
}

impl Pollable for Stream {
    fn source(&self) -> Source<'_> {
        Source(self.file.as_fd())
    }
}
