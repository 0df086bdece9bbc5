//! A TCP socket whose every wait also watches a deadline and the supervisor.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{IpAddr, SocketAddr, TcpStream};
use std::rc::Rc;
use std::time::{Duration, Instant};

use crate::sys::{self, Channel, Interest, Poll, Pollable, Source};

/// A connection is dead when what we sent has gone unacknowledged for this long. On Linux we
/// look for ourselves, because its TCP's limit would also end a stream that loses one keep-alive probe.
const MAX_UNACKNOWLEDGED: Duration = Duration::from_secs(10);

/// What ends a wait, besides the socket becoming ready.
#[derive(Clone, Default)]
pub struct WaitLimits {
    /// The channel to the supervisor. If the supervisor closes it, the process exits.
    pub supervisor: Option<Rc<Channel>>,
    /// From this time on, a wait fails with `TimedOut`.
    pub deadline: Option<Instant>,
}

impl WaitLimits {
    /// Waits until some of `sockets` are ready, and returns their indices. At `wake_at` it returns
    /// even if none is.
    pub(super) fn wait(
        &self,
        sockets: &[TcpStream],
        interest: Interest,
        wake_at: Option<Instant>,
    ) -> io::Result<Vec<usize>> {
        /// `poll` reports a hang-up whether or not it is asked to.
        const HANG_UP: Interest = Interest {
            read: false,
            write: false,
        };
        loop {
            let now = Instant::now();
            if self.deadline.is_some_and(|deadline| deadline <= now) {
                return Err(ErrorKind::TimedOut.into());
            }
            let mut poll = Poll::default();
            if let Some(supervisor) = &self.supervisor {
                poll.watch(None, supervisor.as_ref(), HANG_UP);
            }
            for (index, socket) in sockets.iter().enumerate() {
                poll.watch(Some(index), socket, interest);
            }
            let until = self.deadline.into_iter().chain(wake_at).min();
            let mut ready = Vec::new();
            for (index, _) in poll.wait(until)? {
                match index {
                    Some(index) => ready.push(index),
                    None => sys::exit_now(0),
                }
            }
            if !ready.is_empty() || wake_at.is_some_and(|wake_at| wake_at <= now) {
                return Ok(ready);
            }
        }
    }
}

pub struct Socket {
    stream: TcpStream,
    pub(super) limits: WaitLimits,
    /// Whether a read waits for bytes, or fails with `WouldBlock`.
    pub(super) blocking: bool,
    /// The server's address, for a proxy that looks no names up. It is found along with the
    /// connection, because that cannot be done in the sandbox.
    pub(super) server_address: Option<IpAddr>,
    /// When to check that the latest write has been acknowledged.
    check_delivery_at: Option<Instant>,
}

impl Socket {
    pub(super) fn new(stream: TcpStream, limits: WaitLimits) -> Self {
        sys::limit_retransmissions(&stream, MAX_UNACKNOWLEDGED);
        Self {
            stream,
            limits,
            blocking: true,
            server_address: None,
            check_delivery_at: None,
        }
    }

    pub fn peer_addr(&self) -> io::Result<SocketAddr> {
        self.stream.peer_addr()
    }

    pub(super) fn wait(&mut self, interest: Interest) -> io::Result<()> {
        loop {
            let sockets = std::slice::from_ref(&self.stream);
            let ready = self
                .limits
                .wait(sockets, interest, self.check_delivery_at)?;
            if !ready.is_empty() {
                return Ok(());
            }
            self.check_delivery()?;
        }
    }

    /// Fails if the connection is dead. A server that has acknowledged the request may take its time.
    fn check_delivery(&mut self) -> io::Result<()> {
        self.check_delivery_at = match sys::unacknowledged_silence(&self.stream) {
            None => None,
            Some(silence) if silence < MAX_UNACKNOWLEDGED => {
                Some(Instant::now() + (MAX_UNACKNOWLEDGED - silence))
            }
            Some(_) => return Err(sys::peer_is_gone()),
        };
        Ok(())
    }
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            if self.blocking {
                self.wait(Interest::READ)?;
            }
            match sys::read_socket(&self.stream, buffer) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if self.blocking && error.kind() == ErrorKind::WouldBlock => {}
                other => return other,
            }
        }
    }
}

/// A write never waits, and fails with `WouldBlock` instead. `Connection` does the waiting, because
/// it must look out for an early answer meanwhile.
impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[io::IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, pieces: &[io::IoSlice<'_>]) -> io::Result<usize> {
        let count = sys::write_socket(&self.stream, pieces)?;
        self.check_delivery_at = Some(Instant::now() + MAX_UNACKNOWLEDGED);
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Pollable for Socket {
    fn source(&self) -> Source<'_> {
        self.stream.source()
    }
}
