//! Reads the server's response, as JSON or as events, up to the reply.

use std::io;
use std::time::{Duration, Instant};

use super::config::WorkerConfig;
use super::cookie::cookie_host;
use super::evidence::Answer;
use super::messages::{self, Sorted, Unreadable};
use super::read_failure::{self, Part};
use super::relay::{Relay, Substitute};
use super::sse::{self, EventParser};
use super::summary::summarize;
use crate::channel::{ChildEnd, Expects, Job, Report};
use crate::net::{Body, Connection, ResponseHead};
use crate::rpc::{Failure, Kind, Message, Outcome};
use crate::sys;

const EVENT_STREAM: &str = "text/event-stream";
/// How long to wait for bytes that the job can do without: an error page, a reply after a wrong
/// one, or the end of a body after the reply.
const SHORT_WAIT: Duration = Duration::from_millis(500);
/// How long to wait for JSON under a failing status. It may be the server's own JSON-RPC error,
/// which the bridge and the host need whole.
const ERROR_WAIT: Duration = Duration::from_secs(5);
/// If more than this follows the reply, the connection is not used again.
const MAX_LEFTOVER_BYTES: usize = 4096;

/// How a job ends: with a reply, with no need of one, or with a failure.
type End = Result<Option<Message>, Failure>;

/// Reads the response to `job` and reports it. Returns whether the connection can carry another
/// job, in which case the last report may still be queued. An error is the channel's.
pub fn read(
    job: &Job,
    was_sent_whole: bool,
    config: &WorkerConfig,
    connection: &mut Connection,
    channel: &mut ChildEnd,
) -> io::Result<bool> {
    let mut reader = Reader {
        job,
        config,
        connection,
        relay: Relay::new(job, channel),
    };
    let is_reusable = reader.read(was_sent_whole)?;
    if !is_reusable {
        channel.flush()?;
    }
    Ok(is_reusable)
}

struct Reader<'a> {
    job: &'a Job,
    config: &'a WorkerConfig,
    connection: &'a mut Connection,
    relay: Relay<'a>,
}

impl Reader<'_> {
    fn read(&mut self, was_sent_whole: bool) -> io::Result<bool> {
        self.set_timeout(self.config.read_timeouts.head);
        let head = match ResponseHead::read(self.connection) {
            Ok(head) => head,
            Err(error) => {
                self.relay
                    .queue_end(Err(self.failure(&error, Part::Head)))?;
                return Ok(false);
            }
        };
        let destination = &self.config.destination;
        let host = cookie_host(self.job, destination);
        let mut summary = summarize(&head, &host, &self.job.secrets, self.config.tracing);

        summary.is_early = !was_sent_whole;
        self.relay.report(&Report::Head(summary));
        // This comes after the head, whose status tells the bridge that the call did not run.
        if let Some(failure) = destination.proxy_refusal(&head) {
            self.relay.queue_end(Err(failure))?;
            return Ok(false);
        }

        let answer = Answer::new(&head, &self.job.secrets, destination.tls_flags);
        let mut body = Body::new(&head);
        let end = match (&self.job.expects, &mut body) {
            (_, Ok(body)) if !head.is_success() => self.read_refusal(&answer, body),
            (_, Err(_)) if !head.is_success() => Err(answer.failing_status("")),
            (Expects::Acceptance, _) => Ok(None),
            (_, Err(error)) => Err(self.body_failure(error, &answer)),
            (_, Ok(body)) if head.has_media_type(EVENT_STREAM) => self.read_events(&answer, body),
            (Expects::Stream, _) => Err(answer.unreadable("it is no event stream", "")),
            (Expects::Reply(_), Ok(body)) => self.read_json(&answer, body),
        };
        let may_reuse = self.job.keep && end.is_ok() && head.is_success() && head.persistent;
        self.relay.queue_end(end)?;
        match body {
            Ok(body) if may_reuse && was_sent_whole => Ok(self.skip_rest(body)),
            _ => Ok(false),
        }
    }

    /// Reads the body under a failing status. If it is a JSON-RPC error, that is the reply.
    fn read_refusal(&mut self, answer: &Answer<'_>, body: &mut Body) -> End {
        let budget = self.config.response_bytes;
        let (wait, limit) = if answer.head.has_media_type("application/json") {
            (ERROR_WAIT, budget)
        } else {
            (SHORT_WAIT, Unreadable::KEPT_BYTES.min(budget))
        };
        self.set_timeout(Some(wait));
        let mut bytes = Vec::new();
        // The status already says what went wrong, so a body that breaks off is used as it is.
        let _ = body.read_up_to(self.connection, limit, &mut bytes);
        let start = Unreadable::start_of(&bytes);
        let mut error = None;
        if answer.head.has_media_type(EVENT_STREAM) {
            let mut events = Vec::new();
            let _ = EventParser::new(budget).feed(&bytes, &mut events);
            for event in events {
                error = self.relay.refusal(event.data, event.id).or(error);
            }
        }
        if error.is_none() && bytes.len() <= budget {
            error = self.relay.refusal(bytes, None);
        }
        if error.is_some() {
            return Ok(error);
        }
        let could_hold_reply = start.trim_start().starts_with(['{', '['])
            || answer.head.has_media_type("application/json")
            || answer.head.has_media_type(EVENT_STREAM);
        let mut failure = answer.failing_status(&start);
        if let Some(http) = &mut failure.http {
            http.may_be_reply = self.relay.has_seen_id() || (could_hold_reply && !body.is_over());
        }
        Err(failure)
    }

    fn read_json(&mut self, answer: &Answer<'_>, body: &mut Body) -> End {
        let budget = self.config.response_bytes;
        let mut bytes = Vec::new();
        loop {
            let announced = body.known_length();
            let least_total = announced.unwrap_or(0).saturating_add(bytes.len() as u64);
            if least_total > budget as u64 {
                return Err(answer.oversized(budget));
            }
            if body.is_over() {
                break;
            }
            // Room for the whole body is quicker to fill than a buffer that keeps growing. If it is
            // refused, the buffer grows as usual.
            let _ = bytes.try_reserve_exact(announced.unwrap_or(0) as usize);
            // A 202 that gives no length may leave the connection open with nothing to come.
            let is_doubtful = answer.head.status == 202 && announced.is_none() && bytes.is_empty();
            self.prepare_to_wait(is_doubtful || body.is_end_in_doubt());
            match body.read_piece(self.connection, |piece| sys::append(&mut bytes, piece)) {
                Ok(()) => {}
                Err(_) if is_doubtful => break,
                Err(error) => return Err(self.body_failure(&error, answer)),
            }
        }
        match self.relay.body(bytes) {
            Some(reply) => Ok(Some(reply)),
            None => self.end_without_reply(answer),
        }
    }

    fn read_events(&mut self, answer: &Answer<'_>, body: &mut Body) -> End {
        let budget = self.config.response_bytes;
        let awaits_reply = self.job.expects != Expects::Stream;
        let mut parser = EventParser::new(budget);
        let mut events = Vec::new();
        while !body.is_over() {
            let is_doubtful = awaits_reply && self.relay.has_seen_bad_reply();
            self.prepare_to_wait(is_doubtful || body.is_end_in_doubt());
            let read = body.read_piece(self.connection, |piece| parser.feed(piece, &mut events));
            // The events that came whole count, even if what follows them is broken.
            for event in events.drain(..) {
                if let Some(reply) = self.relay.event(event) {
                    return Ok(Some(reply));
                }
            }
            match read {
                Ok(Ok(())) => {}
                Ok(Err(sse::Oversized)) => return Err(answer.oversized(budget)),
                Err(_) if is_doubtful => break,
                Err(error) => return Err(self.body_failure(&error, answer)),
            }
        }
        if !awaits_reply {
            return Ok(None);
        }
        // Some servers end the stream right after the reply, without the blank line.
        match messages::read_one(parser.unfinished().data, self.job) {
            Ok(Sorted::Reply(reply)) => Ok(Some(reply)),
            _ => self.end_without_reply(answer),
        }
    }

    fn end_without_reply(&mut self, answer: &Answer<'_>) -> End {
        match self.relay.take_substitute() {
            // Its id is null, missing or made up, but it can only be about our request.
            Some(Substitute::Stray(error)) if error.kind() == Kind::Error => Ok(Some(error)),
            Some(Substitute::Stray(result)) => Err(answer.wrong_id(&result)),
            Some(Substitute::Unreadable(bad)) => Err(answer.unreadable(&bad.why, &bad.start)),
            None => Err(answer.no_reply()),
        }
    }

    /// Reads what follows the reply, so that the next response begins at its own head. Returns
    /// whether the body has ended.
    fn skip_rest(&mut self, mut body: Body) -> bool {
        // With nothing to wait for, the reply and `Ready` wake the supervisor together.
        if !body.is_over() {
            self.relay.flush();
        }
        self.set_timeout(Some(SHORT_WAIT));
        let read = body.read_up_to(self.connection, MAX_LEFTOVER_BYTES, &mut Vec::new());
        self.set_timeout(None);
        read.is_ok() && body.has_ended_cleanly()
    }

    /// Sends the queued reports, unless more of the response is already here to go with them, and
    /// sets the timeout. The wait is short if it is doubtful that anything useful will come.
    fn prepare_to_wait(&mut self, is_doubtful: bool) {
        if !self.connection.has_buffered() {
            self.relay.flush();
        }
        if is_doubtful {
            self.set_timeout(Some(SHORT_WAIT));
        } else {
            self.set_timeout(self.config.read_timeouts.body);
        }
    }

    fn set_timeout(&mut self, timeout: Option<Duration>) {
        let deadline = timeout.map(|timeout| Instant::now() + timeout);
        self.connection.set_deadline(deadline);
    }

    fn body_failure(&self, error: &io::Error, answer: &Answer<'_>) -> Failure {
        self.failure(error, Part::Body).http(answer.evidence(""))
    }

    fn failure(&self, error: &io::Error, part: Part) -> Failure {
        let timeouts = self.config.read_timeouts;
        let failure = match self.config.destination.tls_failure(error) {
            Some(failure) => failure,
            None => read_failure::explain(error, part, timeouts, &self.job.secrets),
        };
        failure.outcome(Outcome::Unknown)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;
    use crate::rpc::{Id, Stage};
    use crate::worker::testing::{BUDGET, Rig};

    const REPLY: &str = r#"{"jsonrpc":"2.0","id":"a","result":{}}"#;
    const ERROR: &str = r#"{"jsonrpc":"2.0","id":null,"error":{"code":1,"message":"no"}}"#;

    /// Reads `response` from a server that then closes. Returns the last report, and whether the
    /// connection could be used again.
    fn outcome(response: &str) -> (Report, bool) {
        let (mut reports, is_reusable) = reports(response);
        (reports.pop().unwrap(), is_reusable)
    }

    fn reports(response: &str) -> (Vec<Report>, bool) {
        let mut rig = Rig::new();
        let (mut connection, mut server) = rig.connect();
        server.write_all(response.as_bytes()).unwrap();
        drop(server);

        let job = Job::example(Expects::Reply(Id::text("a".into())));
        let config = &rig.prepared.config;
        let is_reusable = read(&job, true, config, &mut connection, &mut rig.channel).unwrap();
        (rig.reports(), is_reusable)
    }

    fn whole(status: u16, media_type: &str, body: &str) -> String {
        let headers = format!(
            "Content-Type: {media_type}\r\nContent-Length: {}",
            body.len()
        );
        format!("HTTP/1.1 {status} X\r\n{headers}\r\n\r\n{body}")
    }

    fn stage(response: &str) -> Stage {
        match outcome(response) {
            (Report::Failed(failure), false) => failure.stage,
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn connection_is_reusable_after_a_whole_success() {
        let response = whole(200, "application/json", REPLY);
        assert!(matches!(outcome(&response), (Report::Reply, true)));
    }

    #[test]
    fn error_under_a_failing_status_is_the_reply_and_ends_the_connection() {
        let as_json = whole(400, "application/json", ERROR);
        assert!(matches!(outcome(&as_json), (Report::Reply, false)));
        let as_event = whole(400, EVENT_STREAM, &format!("data: {ERROR}\n\n"));
        assert!(matches!(outcome(&as_event), (Report::Reply, false)));
    }

    #[test]
    fn result_under_a_failing_status_is_not_believed() {
        assert_eq!(
            stage(&whole(500, "application/json", REPLY)),
            Stage::HttpStatus
        );
    }

    #[test]
    fn reply_in_an_unfinished_event_counts() {
        let response = whole(200, EVENT_STREAM, &format!("data: {REPLY}"));
        assert!(matches!(outcome(&response), (Report::Reply, _)));
    }

    #[test]
    fn announced_length_over_the_budget_fails_before_the_body() {
        let head = format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", BUDGET + 1);
        assert_eq!(stage(&head), Stage::ResponseSize);
    }

    #[test]
    fn body_that_is_cut_short_is_a_broken_connection() {
        let response = whole(200, "application/json", REPLY);
        assert_eq!(stage(&response[..response.len() - 1]), Stage::Transport);
    }

    #[test]
    fn challenge_is_reported_under_any_status_and_whatever_the_body() {
        for status in [302, 303, 307, 400, 401, 403, 419, 500] {
            for rest in [
                "\r\n".into(),
                "Content-Encoding: zstd\r\n\r\n?".into(),
                format!("\r\n{ERROR}"),
            ] {
                let (reports, _) = reports(&format!(
                    "HTTP/1.1 {status} X\r\nWWW-Authenticate: Other\r\n{rest}"
                ));
                let Report::Head(head) = &reports[0] else {
                    panic!("{reports:?}")
                };
                assert_eq!(head.challenge.as_deref(), Some("Other"));
            }
        }
    }
}
