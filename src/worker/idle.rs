//! Watches the connection while a worker has no job.

use crate::channel::ChildEnd;
use crate::net::{Connection, Destination};
use crate::rpc::{Failure, Stage, TRY_AGAIN};
use crate::sys::{Interest, Poll};

#[derive(Clone, Copy, PartialEq)]
enum Peer {
    Supervisor,
    Server,
}

/// Waits until a job begins to arrive. Fails if the server closes the connection first.
pub fn await_job(
    channel: &ChildEnd,
    connection: &mut Connection,
    destination: &Destination,
) -> Result<(), Failure> {
    while !channel.has_buffered() {
        let mut poll = Poll::default();
        poll.watch(Peer::Supervisor, channel.socket().as_ref(), Interest::READ);
        poll.watch(Peer::Server, connection, Interest::READ);
        let ready = poll.wait(None).unwrap_or_default();
        if ready.iter().any(|(peer, _)| *peer == Peer::Supervisor) {
            break;
        }
        check_open(connection, destination)?;
    }
    Ok(())
}

/// Checks that the connection can still carry a request. Between exchanges the server has nothing
/// to say, so whatever it sends, such as a 408, means that it has given the connection up.
pub fn check_open(connection: &mut Connection, destination: &Destination) -> Result<(), Failure> {
    match connection.is_readable() {
        Ok(false) => Ok(()),
        Ok(true) => Err(closed()),
        Err(error) => Err(destination.tls_failure(&error).unwrap_or_else(closed)),
    }
}

fn closed() -> Failure {
    let cause = "the server closed the connection before the request";
    Failure::new(Stage::Transport, cause, TRY_AGAIN).transient()
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;
    use crate::worker::testing::Rig;

    #[test]
    fn server_that_speaks_before_the_request_has_given_the_connection_up() {
        let rig = Rig::new();
        let destination = &rig.prepared.config.destination;
        let (mut connection, mut server) = rig.connect();
        assert!(check_open(&mut connection, destination).is_ok());
        server.write_all(b"HTTP/1.1 408 Timeout\r\n\r\n").unwrap();
        let failure = await_job(&rig.channel, &mut connection, destination).unwrap_err();
        assert!(failure.transient);
    }
}
