//! Does one job: sends its request, and has the response read.

use std::fs::File;
use std::io;

use super::config::WorkerConfig;
use super::{authorize, idle, response};
use crate::channel::{ChildEnd, Instruction, Job, Report, Verb};
use crate::credential::Reading;
use crate::net::Connection;
use crate::redact::Digest;
use crate::rpc::{Failure, Stage};
use crate::sys;

/// A job, with all that came with it.
pub struct Order {
    pub job: Job,
    body: Vec<u8>,
    /// One for each of the job's credentials.
    files: Vec<File>,
}

/// A request that has passed every check, and has only to be written.
struct Request {
    head: String,
    readings: Vec<Reading>,
}

pub fn receive(channel: &mut ChildEnd) -> io::Result<Order> {
    let mut files = Vec::new();
    loop {
        let (frame, file) = channel.receive()?;
        files.extend(file);
        if let Instruction::Job(job) = frame.head {
            return Ok(Order {
                job: *job,
                body: frame.body,
                files,
            });
        }
    }
}

/// Returns whether the connection can carry another job. An error is the channel's.
pub fn perform(
    mut order: Order,
    connection: &mut Connection,
    channel: &mut ChildEnd,
    config: &WorkerConfig,
) -> io::Result<bool> {
    let request = match prepare(&mut order, connection, config) {
        Ok(request) => request,
        Err(failure) => {
            channel.send(&Report::Failed(failure))?;
            return Ok(false);
        }
    };
    if authorize::has_other_account(&order.job, &request.readings) {
        channel.send(&Report::Withheld(request.readings))?;
        return Ok(order.job.keep);
    }
    let mut digests = Digest::of_all(&order.job.secrets);
    digests.truncate(Report::MAX_DIGESTS);
    if !digests.is_empty() {
        channel.queue(&Report::Secrets(digests), &[])?;
    }
    channel.send(&Report::Sending(request.readings))?;
    // The response is read even if this fails: a server may answer 401 or 413 and stop reading.
    let written = sys::write_both(connection, request.head.as_bytes(), &order.body);
    drop(order.body);
    response::read(&order.job, written.is_ok(), config, connection, channel)
}

fn prepare(
    order: &mut Order,
    connection: &mut Connection,
    config: &WorkerConfig,
) -> Result<Request, Failure> {
    let Order { job, body, .. } = order;
    let destination = &config.destination;
    let files = std::mem::take(&mut order.files);
    let readings = authorize::add_all(job, files, &destination.authority, body)?;
    if job.verb == Verb::Post {
        let length = body.len().to_string();
        job.headers.push(("Content-Length".into(), length));
    }
    destination.add_secrets(&mut job.secrets);
    let head = destination
        .request_head(job.verb.name(), &job.target, &job.headers)
        .map_err(|name| bad_header(&name))?;
    idle::check_open(connection, destination)?;
    Ok(Request { head, readings })
}

fn bad_header(name: &str) -> Failure {
    let cause = format!("the header {name} would hold a control character");
    let next = "remove it from the value that the header is made of";
    Failure::new(Stage::Envelope, cause, next)
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;
    use crate::channel::Expects;
    use crate::worker::testing::Rig;

    #[test]
    fn request_that_fails_a_check_is_neither_announced_nor_sent() {
        let mut rig = Rig::new();
        let (mut connection, mut server) = rig.connect();
        let mut job = Job::example(Expects::Acceptance);
        job.headers.push(("X-Note".into(), "two\r\nlines".into()));
        let order = Order {
            job,
            body: b"{}".into(),
            files: Vec::new(),
        };
        let config = &rig.prepared.config;
        assert!(!perform(order, &mut connection, &mut rig.channel, config).unwrap());
        drop(connection);
        assert_eq!(server.read(&mut [0]).unwrap(), 0);
        assert!(matches!(rig.reports()[..], [Report::Failed(_)]));
    }
}
