//! Passes the messages of one response on to the supervisor, and picks out the awaited reply.

use std::io;

use super::messages::{self, Sorted, Unreadable};
use super::sse::ServerEvent;
use crate::channel::{ChildEnd, Expects, Job, Report};
use crate::rpc::{BOM, Failure, Kind, Message, Salvage};

const MAX_ENDPOINT_BYTES: usize = 8192;

pub struct Relay<'a> {
    job: &'a Job,
    channel: &'a mut ChildEnd,
    /// The latest response under another id.
    stray: Option<Message>,
    /// The latest body or event that was not JSON-RPC.
    unreadable: Option<Unreadable>,
    /// Whether anything under a failing status has had the awaited id.
    has_seen_id: bool,
}

/// What a response held in place of the reply.
pub enum Substitute {
    Stray(Message),
    Unreadable(Unreadable),
}

impl<'a> Relay<'a> {
    pub fn new(job: &'a Job, channel: &'a mut ChildEnd) -> Self {
        Self {
            job,
            channel,
            stray: None,
            unreadable: None,
            has_seen_id: false,
        }
    }

    /// Queues a report with no body.
    ///
    /// Errors are ignored here and in `flush`: if the channel is closed, the next wait for the
    /// server ends the process.
    pub fn report(&mut self, report: &Report) {
        let _ = self.channel.queue(report, &[]);
    }

    pub fn flush(&mut self) {
        let _ = self.channel.flush();
    }

    /// Relays the messages of a JSON body, and returns the reply if it is among them.
    pub fn body(&mut self, bytes: Vec<u8>) -> Option<Message> {
        self.messages(bytes, None)
    }

    /// Relays one event, and returns the reply if the event holds it.
    pub fn event(&mut self, event: ServerEvent) -> Option<Message> {
        let is_stream = self.job.expects == Expects::Stream;
        match event.kind.as_str() {
            "" | "message" => {
                if let Some(reply) = self.messages(event.data, event.id.as_deref()) {
                    return Some(reply);
                }
            }
            "endpoint" if is_stream && event.data.len() < MAX_ENDPOINT_BYTES => {
                let endpoint = String::from_utf8_lossy(&event.data).trim().to_owned();
                self.report(&Report::Endpoint(endpoint));
            }
            _ => {}
        }
        if event.id.is_some() || event.retry.is_some() {
            self.report(&Report::Cursor {
                event: event.id,
                retry: event.retry,
            });
        }
        None
    }

    /// Takes a body or an event that came under a failing status, and returns the JSON-RPC error
    /// in it. Progress and event ids are relayed even here, because they show that the server has
    /// begun the call, which must then never be sent again.
    pub fn refusal(&mut self, bytes: Vec<u8>, event_id: Option<String>) -> Option<Message> {
        let is_call = matches!(self.job.expects, Expects::Reply(_));
        self.look_for_id(&bytes);
        let json = messages::parse(bytes).ok();
        let mut error = None;
        for member in json.iter().flat_map(messages::split) {
            self.look_for_id(member.as_bytes());
            let Ok(message) = messages::sort(member, self.job).map(Sorted::into_message) else {
                continue;
            };
            if message.kind() == Kind::Error {
                error = Some(message);
            } else if is_call && !message.is_response() {
                let event = event_id.clone();
                let _ = self.queue_message(&Report::Message { event }, &message);
            }
        }
        if is_call && error.is_none() && event_id.is_some() {
            self.report(&Report::Cursor {
                event: event_id,
                retry: None,
            });
        }
        error
    }

    pub fn has_seen_id(&self) -> bool {
        self.has_seen_id
    }

    /// It finds the id in a message that is malformed or cut short, too.
    fn look_for_id(&mut self, bytes: &[u8]) {
        if let (Expects::Reply(awaited), Some(id)) = (&self.job.expects, Salvage::of(bytes).id) {
            self.has_seen_id |= awaited.is_echoed_by(&id);
        }
    }

    /// Whether something came that the server meant as the reply, so that no other is likely.
    pub fn has_seen_bad_reply(&self) -> bool {
        let is_reply = |unreadable: &Unreadable| unreadable.is_reply;
        self.stray.is_some() || self.unreadable.as_ref().is_some_and(is_reply)
    }

    /// For a response that has ended without the reply: what best explains that.
    pub fn take_substitute(&mut self) -> Option<Substitute> {
        match self.stray.take() {
            Some(stray) => Some(Substitute::Stray(stray)),
            None => self.unreadable.take().map(Substitute::Unreadable),
        }
    }

    /// Queues the report that ends the job. `Ok(None)` is the end of a job that awaits no reply.
    pub fn queue_end(&mut self, end: Result<Option<Message>, Failure>) -> io::Result<()> {
        match end {
            Ok(Some(reply)) => self.queue_message(&Report::Reply, &reply),
            Ok(None) => self.channel.queue(&Report::Ended, &[]),
            Err(failure) => self.channel.queue(&Report::Failed(failure), &[]),
        }
    }

    fn messages(&mut self, bytes: Vec<u8>, event_id: Option<&str>) -> Option<Message> {
        let text = bytes.strip_prefix(BOM).unwrap_or(&bytes);
        if text.trim_ascii().is_empty() {
            return None;
        }
        let json = match messages::parse(bytes) {
            Ok(json) => json,
            Err(unreadable) => {
                self.unreadable = Some(unreadable);
                return None;
            }
        };
        let mut reply = None;
        for member in messages::split(&json) {
            match messages::sort(member, self.job) {
                Ok(Sorted::Reply(message)) => reply = reply.or(Some(message)),
                Ok(Sorted::Relay(message)) => {
                    let event = event_id.map(str::to_owned);
                    let _ = self.queue_message(&Report::Message { event }, &message);
                }
                Ok(Sorted::Stray(message)) => self.stray = Some(message),
                Err(unreadable) => self.unreadable = Some(unreadable),
            }
        }
        reply
    }

    fn queue_message(&mut self, report: &Report, message: &Message) -> io::Result<()> {
        self.channel.queue(report, message.json().as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::channel::{Frame, ParentEnd};
    use crate::rpc::Id;

    const REPLY: &str = r#"{"jsonrpc":"2.0","id":"a","result":{"text":"hunter2-token"}}"#;
    const NOTICE: &str = r#"{"jsonrpc":"2.0","method":"notifications/progress"}"#;

    /// Runs `feed` on a relay that awaits the id "a", and returns what the supervisor receives.
    fn relayed(feed: impl FnOnce(&mut Relay)) -> Vec<Frame<Report>> {
        let (mut parent, child) = ParentEnd::pair(4096).unwrap();
        let mut child = ChildEnd::new(child);
        let mut job = Job::example(Expects::Reply(Id::text("a".into())));
        job.secrets.add("hunter2-token");
        feed(&mut Relay::new(&job, &mut child));
        child.flush().unwrap();
        let mut frames = Vec::new();
        parent.receive(&mut [0; 4096], &mut frames).unwrap();
        frames
    }

    fn relay_batch(relay: &mut Relay) {
        let reply = relay.body(format!("[{REPLY},{NOTICE}]").into());
        relay.queue_end(Ok(reply)).unwrap();
    }

    #[test]
    fn reply_leaves_after_the_rest_of_its_batch() {
        let frames = relayed(relay_batch);
        let bodies: Vec<&[u8]> = frames.iter().map(|frame| &frame.body[..]).collect();
        assert_eq!(bodies, [NOTICE.as_bytes(), REPLY.as_bytes()]);
    }

    #[test]
    fn stray_reply_is_kept_back_and_explains_more_than_garbage() {
        let frames = relayed(|relay| {
            assert!(relay.body(REPLY.replace("\"a\"", "\"b\"").into()).is_none());
            assert!(relay.body("<html>".into()).is_none());
            assert!(relay.has_seen_bad_reply());
            assert!(matches!(
                relay.take_substitute(),
                Some(Substitute::Stray(_))
            ));
        });
        assert!(frames.is_empty());
    }

    #[test]
    fn progress_beside_a_refusal_is_relayed_and_a_result_is_not() {
        let error = r#"{"jsonrpc":"2.0","id":null,"error":{"code":1,"message":"no"}}"#;
        let frames = relayed(|relay| {
            let found = relay.refusal(format!("[{error},{NOTICE},{REPLY}]").into(), None);
            assert_eq!(found.unwrap().kind(), Kind::Error);
        });
        assert_eq!(frames.len(), 1);
        assert_eq!(frames[0].body, NOTICE.as_bytes());
    }

    #[test]
    fn event_of_another_kind_only_moves_the_cursor() {
        let event = ServerEvent {
            kind: "endpoint".into(),
            data: REPLY.into(),
            id: Some("7".into()),
            retry: None,
        };
        let frames = relayed(|relay| assert!(relay.event(event).is_none()));
        assert_eq!(frames.len(), 1);
        assert!(matches!(&frames[0].head, Report::Cursor { event: Some(id), .. } if id == "7"));
    }
}
