//! Opens a TCP socket that notices a dead peer, and lets a poll wait for sockets.

use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::windows::io::AsRawSocket;
use std::ptr;
use std::time::Duration;

use socket2::{Domain, Socket, TcpKeepalive, Type};
use windows_sys::Win32::Networking::WinSock::{
    FD_ACCEPT, FD_CLOSE, FD_CONNECT, FD_READ, FD_SET, FD_WRITE, IPPROTO_TCP, SOCKET, TCP_MAXRT,
    TIMEVAL, WSAETIMEDOUT, WSAEVENT, WSAEventSelect, select, setsockopt,
};

use super::call::size;
use super::poll::{Pollable, Readiness, Source, Watched};
use super::wake::Wake;
use crate::sys::interest::Interest;

/// Begins to connect. The socket never blocks, and becomes writable when the attempt is over.
pub fn start_connecting(address: SocketAddr) -> io::Result<TcpStream> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_nonblocking(true)?;
    socket.set_tcp_nodelay(true)?;
    // Keep-alive probes stop NATs from forgetting a silent stream, and end it when the peer is gone.
    // Windows sends ten.
    let probes = TcpKeepalive::new()
        .with_time(Duration::from_secs(30))
        .with_interval(Duration::from_secs(3));
    let _ = socket.set_tcp_keepalive(&probes);
    match socket.connect(&address.into()) {
        Err(error) if error.kind() != ErrorKind::WouldBlock => Err(error),
        _ => Ok(socket.into()),
    }
}

/// Has Windows end a connection once it has sent the same bytes again for this long. Call it only
/// when connected, since it would limit the connecting too. A failure leaves the system's own limit.
pub fn limit_retransmissions(socket: &TcpStream, limit: Duration) {
    let seconds = limit.as_secs() as u32;
    // SAFETY: the pointer and the length are those of `seconds`.
    unsafe {
        setsockopt(
            socket.as_raw_socket() as SOCKET,
            IPPROTO_TCP,
            TCP_MAXRT,
            (&raw const seconds).cast(),
            size::<u32>().cast_signed(),
        )
    };
}

/// Windows does not say, so it has `limit_retransmissions`.
pub fn unacknowledged_silence(_socket: &TcpStream) -> Option<Duration> {
    None
}

/// The error that the system itself gives for a connection whose peer is gone.
pub fn peer_is_gone() -> io::Error {
    io::Error::from_raw_os_error(WSAETIMEDOUT)
}

pub fn read_socket(mut socket: &TcpStream, buffer: &mut [u8]) -> io::Result<usize> {
    socket.read(buffer)
}

pub fn write_socket(mut socket: &TcpStream, pieces: &[IoSlice<'_>]) -> io::Result<usize> {
    socket.write_vectored(pieces)
}

impl Pollable for TcpStream {
    fn source(&self) -> Source<'_> {
        Source(self)
    }
}

impl Pollable for TcpListener {
    fn source(&self) -> Source<'_> {
        Source(self)
    }
}

impl<T: AsRawSocket> Watched for T {
    fn arm(&self, interest: Interest, wake: &Wake) {
        let mut events = 0;
        if interest.read {
            events |= FD_READ | FD_ACCEPT | FD_CLOSE;
        }
        if interest.write {
            events |= FD_WRITE | FD_CONNECT;
        }
        let socket = self.as_raw_socket() as SOCKET;
        // SAFETY: the socket and the event are open.
        unsafe { WSAEventSelect(socket, wake.handle() as WSAEVENT, events.cast_signed()) };
    }

    /// It uses `select`, because `WSAPoll` of older Windows never reports a failed connection.
    fn readiness(&self, interest: Interest) -> Readiness {
        let set_if = |is_wanted: bool| {
            let mut set = FD_SET::default();
            set.fd_array[0] = self.as_raw_socket() as SOCKET;
            set.fd_count = is_wanted.into();
            set
        };
        let mut readable = set_if(interest.read);
        let mut writable = set_if(interest.write);
        let mut failed = set_if(true);
        // A set that is passed at all has to hold a socket.
        let unless_empty = |set: &mut FD_SET| match set.fd_count {
            0 => ptr::null_mut(),
            _ => ptr::from_mut(set),
        };
        let (readable, writable) = (unless_empty(&mut readable), unless_empty(&mut writable));
        let at_once = TIMEVAL::default();
        // SAFETY: the pointers are null, or those of the values above.
        match unsafe { select(0, readable, writable, &mut failed, &at_once) } {
            0 => Readiness::Waiting,
            1.. if failed.fd_count == 0 => Readiness::Ready,
            _ => Readiness::HungUp,
        }
    }

    /// A socket that a listener accepts would otherwise inherit the event.
    fn disarm(&self) {
        // SAFETY: the socket is open, and with no events the event is ignored.
        unsafe { WSAEventSelect(self.as_raw_socket() as SOCKET, 0, 0) };
    }
}
