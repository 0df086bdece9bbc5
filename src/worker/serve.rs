//! A worker's main loop: it connects, enters the sandbox, and then does its jobs.

use std::io;

use super::config::Prepared;
use super::connect::{connect, look_up};
use super::{exchange, idle};
use crate::channel::{ChildEnd, Report};
use crate::net::Lookup;
use crate::sys;

/// An error here is the channel's, so it cannot be reported to the supervisor.
pub fn serve(channel: &mut ChildEnd, prepared: &Prepared) -> io::Result<()> {
    let config = &prepared.config;
    if config.hints.lookup == Lookup::Only {
        return match look_up(&config.destination) {
            Ok(addresses) => channel.send(&Report::Found(addresses)),
            Err(failure) => channel.send(&Report::Failed(failure)),
        };
    }
    let mut connection = match connect(channel, prepared) {
        Ok(connection) => connection,
        Err(failure) => return channel.send(&Report::Failed(failure)),
    };
    loop {
        channel.send(&Report::Ready)?;
        if let Err(failure) = idle::await_job(channel, &mut connection, &config.destination) {
            return channel.send(&Report::Failed(failure));
        }
        let order = exchange::receive(channel)?;
        let is_last = !order.job.keep;
        let is_reusable = exchange::perform(order, &mut connection, channel, config)?;
        if is_reusable {
            continue;
        }
        if is_last {
            // Exiting takes processor time, which the host needs right now to read the reply. So
            // the supervisor chooses when this worker ends.
            channel.await_close();
        }
        // The kernel frees the connection faster than its destructors would.
        sys::exit_now(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::worker::testing::Rig;

    #[test]
    fn worker_that_only_looks_the_name_up_is_never_ready() {
        let mut rig = Rig::new();
        rig.prepared.config.hints.lookup = Lookup::Only;
        serve(&mut rig.channel, &rig.prepared).unwrap();
        assert!(matches!(rig.reports()[..], [Report::Found(_)]));
    }
}
