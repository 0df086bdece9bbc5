//! Opens a TCP socket that notices a dead peer, and uses it in ways that the sandbox allows.

use std::io::{self, IoSlice};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::time::Duration;

use socket2::{Domain, Socket, TcpKeepalive, Type};

use super::poll::{Pollable, Source};

/// Begins to connect. The socket never blocks, and becomes writable when the attempt is over.
pub fn start_connecting(address: SocketAddr) -> io::Result<TcpStream> {
    // The sandbox's first layer does not allow the call that would change the socket afterwards.
    #[cfg(target_os = "linux")]
    let kind = Type::STREAM.nonblocking();
    #[cfg(not(target_os = "linux"))]
    let kind = Type::STREAM;
    let socket = Socket::new(Domain::for_address(address), kind, None)?;
    #[cfg(not(target_os = "linux"))]
    socket.set_nonblocking(true)?;
    socket.set_tcp_nodelay(true)?;
    // Keep-alive probes stop NATs from forgetting a silent stream, and end it when the peer is
    // gone. Some sandboxes refuse these options, and the connection works without them.
    let probes = TcpKeepalive::new()
        .with_time(Duration::from_secs(30))
        .with_interval(Duration::from_secs(10));
    let _ = socket.set_tcp_keepalive(&probes.with_retries(3));
    #[cfg(target_os = "linux")]
    let _ = socket.set_tcp_user_timeout(Some(Duration::from_secs(45)));
    match socket.connect(&address.into()) {
        Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => Err(error),
        _ => Ok(socket.into()),
    }
}

/// Linux's own limit would also count keep-alive probes, so it has `unacknowledged_silence`.
#[cfg(target_os = "linux")]
pub fn limit_retransmissions(_socket: &TcpStream, _limit: Duration) {}

/// Has macOS end a connection once it has sent the same bytes again for this long. It looks only
/// when the next try is due, which may be as long again. A failure leaves the system's own limit.
#[cfg(target_os = "macos")]
pub fn limit_retransmissions(socket: &TcpStream, limit: Duration) {
    use std::os::fd::AsRawFd;

    /// From `<netinet/tcp.h>`.
    const TCP_RXT_CONNDROPTIME: libc::c_int = 0x80;
    let seconds = limit.as_secs() as libc::c_int;
    // SAFETY: the pointer and the length are those of `seconds`.
    unsafe {
        libc::setsockopt(
            socket.as_raw_fd(),
            libc::IPPROTO_TCP,
            TCP_RXT_CONNDROPTIME,
            (&raw const seconds).cast(),
            size_of_val(&seconds) as libc::socklen_t,
        )
    };
}

/// For how long the peer has been silent, if it has yet to acknowledge something that we sent.
#[cfg(target_os = "linux")]
pub fn unacknowledged_silence(socket: &TcpStream) -> Option<Duration> {
    use std::os::fd::AsRawFd;

    // SAFETY: the structure holds only integers, for which zero is a valid value.
    let mut info: libc::tcp_info = unsafe { std::mem::zeroed() };
    let mut length = size_of_val(&info) as libc::socklen_t;
    // SAFETY: the kernel writes at most `length` bytes, which is the size of `info`.
    let status = unsafe {
        libc::getsockopt(
            socket.as_raw_fd(),
            libc::IPPROTO_TCP,
            libc::TCP_INFO,
            (&raw mut info).cast(),
            &mut length,
        )
    };
    // Bytes that cannot even leave, because our address is gone, show as a series of probes. A
    // single probe may just be on its way to a live server that is slow to read.
    let is_waiting = info.tcpi_unacked > 0 || info.tcpi_probes > 1;
    if status != 0 || !is_waiting {
        return None;
    }
    Some(Duration::from_millis(info.tcpi_last_ack_recv.into()))
}

/// macOS does not say, so it has `limit_retransmissions`.
#[cfg(not(target_os = "linux"))]
pub fn unacknowledged_silence(_socket: &TcpStream) -> Option<Duration> {
    None
}

/// The error that the system itself gives for a connection whose peer is gone.
pub fn peer_is_gone() -> io::Error {
    io::Error::from_raw_os_error(libc::ETIMEDOUT)
}

/// `TcpStream` would use `recv`, which the sandbox forbids.
pub fn read_socket(socket: &TcpStream, buffer: &mut [u8]) -> io::Result<usize> {
    Ok(nix::unistd::read(socket, buffer)?)
}

/// `TcpStream` would use `sendto` or `sendmsg`, which can name an address and are therefore
/// forbidden in the sandbox.
pub fn write_socket(socket: &TcpStream, pieces: &[IoSlice<'_>]) -> io::Result<usize> {
    Ok(nix::sys::uio::writev(socket, pieces)?)
}

impl Pollable for TcpStream {
    fn source(&self) -> Source<'_> {
        Source(self.as_fd())
    }
}

impl Pollable for TcpListener {
    fn source(&self) -> Source<'_> {
        Source(self.as_fd())
    }
}
