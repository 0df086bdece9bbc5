//! A stream of bytes between two processes that can also carry a file: a pipe of messages.
//!
//! Each message begins with the value of a handle in the child, or with zero. The parent copies
//! handles in both directions, so a child needs no right over it.

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, ErrorKind, IoSlice, Write};
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::ptr::{null, without_provenance_mut};
use std::rc::Rc;

use windows_sys::Win32::Foundation::{DuplicateHandle, HANDLE};
use windows_sys::Win32::Storage::FileSystem::{
    FILE_FLAG_FIRST_PIPE_INSTANCE, FILE_FLAG_OVERLAPPED, FILE_GENERIC_READ, PIPE_ACCESS_DUPLEX,
};
use windows_sys::Win32::System::Pipes::{
    CreateNamedPipeW, PIPE_READMODE_MESSAGE, PIPE_REJECT_REMOTE_CLIENTS, PIPE_TYPE_MESSAGE,
    SetNamedPipeHandleState,
};
use windows_sys::Win32::System::Threading::GetCurrentProcess;

use super::call::{check, own, wide};
use super::descriptor::{Handle, random_name};
use super::overlapped::Transfer;
use super::poll::{Pollable, Readiness, Source, Watched};
use super::process::{PANIC_STATUS, exit_now};
use super::wake::Wake;
use crate::sys::interest::Interest;

const HEAD_BYTES: usize = size_of::<u32>();
const MESSAGE_BYTES: usize = 64 * 1024;

pub struct Channel {
    pipe: Rc<OwnedHandle>,
    side: Side,
    inbox: RefCell<Inbox>,
    /// The latest message, which may still be on its way.
    outgoing: RefCell<Option<Transfer>>,
}

enum Side {
    /// It never waits. It has the child's process once that is started.
    Parent(Option<OwnedHandle>),
    Child,
}

#[derive(Default)]
enum Inbox {
    #[default]
    Empty,
    Reading(Transfer),
    /// The bytes of a message that have not been received yet.
    Unread(Vec<u8>),
    Closed,
}

/// Lets a panic hook, which cannot borrow the channel, write to it.
pub struct PanicWriter(Option<OwnedHandle>);

impl Channel {
    /// Returns the parent's end, which never blocks, and the handle of the child's end.
    pub fn pair() -> io::Result<(Self, Handle)> {
        let name = format!(r"\\.\pipe\{}", random_name()?);
        let flags = PIPE_ACCESS_DUPLEX | FILE_FLAG_OVERLAPPED | FILE_FLAG_FIRST_PIPE_INSTANCE;
        let mode = PIPE_TYPE_MESSAGE | PIPE_READMODE_MESSAGE | PIPE_REJECT_REMOTE_CLIENTS;
        let room = 2 * MESSAGE_BYTES as u32;
        // The pipe takes one client. If another process got in first, opening it below fails.
        // SAFETY: the name ends with a zero, and the handle is new.
        let parent = unsafe {
            let name = wide(&name);
            own(CreateNamedPipeW(
                name.as_ptr(),
                flags,
                mode,
                1,
                room,
                room,
                0,
                null(),
            ))?
        };
        let mut options = File::options();
        options.read(true).write(true);
        let child = options.custom_flags(FILE_FLAG_OVERLAPPED).open(name)?;
        // SAFETY: the handle is open, and the last two pointers may be null.
        check(unsafe {
            SetNamedPipeHandleState(
                child.as_raw_handle(),
                &PIPE_READMODE_MESSAGE,
                null(),
                null(),
            )
        })?;
        Ok((Self::new(parent, Side::Parent(None)), child.into()))
    }

    /// The child's end, whose reads and writes block.
    pub fn to_parent(handle: Handle) -> Self {
        Self::new(handle, Side::Child)
    }

    fn new(pipe: OwnedHandle, side: Side) -> Self {
        Self {
            pipe: Rc::new(pipe),
            side,
            inbox: RefCell::default(),
            outgoing: RefCell::default(),
        }
    }

    pub(super) fn set_child(&mut self, process: OwnedHandle) {
        self.side = Side::Parent(Some(process));
    }

    /// Sends some of `pieces`, with `file` attached to the first byte. A child has to keep the file
    /// open until the parent has received it.
    pub fn send(&self, pieces: &[IoSlice<'_>], file: Option<&File>) -> io::Result<usize> {
        if !self.can_send() {
            return Err(ErrorKind::WouldBlock.into());
        }
        let handle = file.map_or(Ok(0), |file| self.offer(file))?;
        let mut message = handle.to_le_bytes().to_vec();
        for piece in pieces {
            let room = MESSAGE_BYTES - message.len();
            message.extend_from_slice(&piece[..piece.len().min(room)]);
        }
        let count = message.len() - HEAD_BYTES;
        let transfer = Transfer::write(&self.pipe, message)?;
        match self.side {
            Side::Parent(_) => drop(self.outgoing.replace(Some(transfer))),
            Side::Child => drop(transfer.finish()?),
        }
        Ok(count)
    }

    /// Receives bytes and the file that came with them.
    pub fn receive(&self, buffer: &mut [u8]) -> io::Result<(usize, Option<File>)> {
        self.start_reading();
        if matches!(self.side, Side::Parent(_)) && !self.can_receive() {
            return Err(ErrorKind::WouldBlock.into());
        }
        let (mut bytes, file) = match self.inbox.replace(Inbox::Closed) {
            Inbox::Unread(bytes) => (bytes, None),
            Inbox::Reading(transfer) => match self.unpack(transfer) {
                Some(message) => message,
                None => return Ok((0, None)),
            },
            Inbox::Empty | Inbox::Closed => return Ok((0, None)),
        };
        let count = bytes.len().min(buffer.len());
        buffer[..count].copy_from_slice(&bytes[..count]);
        bytes.drain(..count);
        self.inbox.replace(if bytes.is_empty() {
            Inbox::Empty
        } else {
            Inbox::Unread(bytes)
        });
        Ok((count, file))
    }

    pub fn panic_writer(&self) -> PanicWriter {
        PanicWriter(self.pipe.try_clone().ok())
    }

    fn start_reading(&self) {
        let mut inbox = self.inbox.borrow_mut();
        if matches!(*inbox, Inbox::Empty) {
            let started = Transfer::read(&self.pipe, vec![0; MESSAGE_BYTES]);
            *inbox = started.map_or(Inbox::Closed, Inbox::Reading);
        }
    }

    /// `None` at the end of the pipe, and for a message that is too short or too long.
    fn unpack(&self, transfer: Transfer) -> Option<(Vec<u8>, Option<File>)> {
        let (message, length) = transfer.finish().ok()?;
        let (head, bytes) = message.get(..length)?.split_first_chunk()?;
        let file = match i32::from_le_bytes(*head) {
            // Negative values stand for the process or the thread itself.
            value @ 1.. => self.accept(without_provenance_mut(value as usize)).ok(),
            _ => None,
        };
        Some((bytes.to_vec(), file.map(File::from)))
    }

    /// Returns the value that `file` has in the child. Handles always fit into 32 bits.
    fn offer(&self, file: &File) -> io::Result<u32> {
        let in_child = match &self.side {
            Side::Child => file.as_raw_handle(),
            Side::Parent(child) => copy_handle(file.as_raw_handle(), &None, child)?,
        };
        Ok(in_child.addr() as u32)
    }

    fn accept(&self, in_child: HANDLE) -> io::Result<OwnedHandle> {
        let here = match &self.side {
            Side::Child => in_child,
            Side::Parent(child) => copy_handle(in_child, child, &None)?,
        };
        // SAFETY: the parent has just made this handle, for this receiver alone.
        unsafe { own(here) }
    }

    fn can_send(&self) -> bool {
        let outgoing = self.outgoing.borrow();
        outgoing.as_ref().is_none_or(|sent| sent.result().is_some())
    }

    fn can_receive(&self) -> bool {
        match &*self.inbox.borrow() {
            Inbox::Empty => false,
            Inbox::Reading(transfer) => transfer.result().is_some(),
            Inbox::Unread(_) | Inbox::Closed => true,
        }
    }

    fn is_closed(&self) -> bool {
        match &*self.inbox.borrow() {
            Inbox::Reading(transfer) => matches!(transfer.result(), Some(Err(_))),
            Inbox::Closed => true,
            Inbox::Empty | Inbox::Unread(_) => false,
        }
    }
}

/// Copies a file's handle from one process to another, where `None` is this one. The copy can only
/// read.
fn copy_handle(
    handle: HANDLE,
    from: &Option<OwnedHandle>,
    to: &Option<OwnedHandle>,
) -> io::Result<HANDLE> {
    let process = |process: &Option<OwnedHandle>| match process {
        Some(process) => process.as_raw_handle(),
        // SAFETY: it has no arguments, and cannot fail.
        None => unsafe { GetCurrentProcess() },
    };
    let mut copy = std::ptr::null_mut();
    // SAFETY: both processes' handles are open. A value that is no handle only fails it.
    let copied = unsafe {
        DuplicateHandle(
            process(from),
            handle,
            process(to),
            &mut copy,
            FILE_GENERIC_READ,
            0,
            0,
        )
    };
    // It fails when the child has ended, which the caller knows as a closed channel.
    check(copied).map_err(|error| io::Error::new(ErrorKind::BrokenPipe, error))?;
    Ok(copy)
}

impl Write for &Channel {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, pieces: &[IoSlice<'_>]) -> io::Result<usize> {
        self.send(pieces, None)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Pollable for Channel {
    fn source(&self) -> Source<'_> {
        Source(self)
    }
}

impl Watched for Channel {
    /// Only a read notices that the other end has closed, so one is always under way.
    fn arm(&self, _: Interest, _: &Wake) {
        self.start_reading();
    }

    fn readiness(&self, interest: Interest) -> Readiness {
        if self.is_closed() {
            Readiness::HungUp
        } else if (interest.read && self.can_receive()) || (interest.write && self.can_send()) {
            Readiness::Ready
        } else {
            Readiness::Waiting
        }
    }
}

impl PanicWriter {
    /// Writes `frame`, and exits as after a panic.
    pub fn exit_with(&self, frame: &[u8]) -> ! {
        if let Some(Ok(pipe)) = self.0.as_ref().map(OwnedHandle::try_clone) {
            let _ = (&Channel::to_parent(pipe)).write_all(frame);
        }
        exit_now(PANIC_STATUS)
    }
}
