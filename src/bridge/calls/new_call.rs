//! What a call is, as far as that never changes: its message, its owner and where it goes.

use super::batches::BatchKey;
use crate::bridge::routes::{Route, Routes};
use crate::bridge::terms::{Era, Lane, SessionEpoch, SessionKey, Ticket};
use crate::rpc::{Failure, Id, Message, Method, Traffic};

/// No server's names come near this, and matching a pattern against a name takes time.
const MAX_TOOL_NAME: usize = 4096;

#[derive(Debug)]
pub struct NewCall {
    pub owner: Owner,
    pub lane: Lane,
    pub payload: Payload,
    /// The era that the message is written in.
    pub era: Era,
    /// The tool that a `tools/call` names.
    pub tool: Option<String>,
    pub route: Route,
    pub binding: Binding,
    /// Whether a person waits for it, who would expect to be asked to log in.
    pub may_open_browser: bool,
}

/// Who gets a call's ending.
#[derive(Clone, Debug, PartialEq)]
pub enum Owner {
    /// The host, which is waiting for the reply.
    Host(Caller),
    /// The host, which has been asked a question and has to come back with the answer.
    AbsentHost,
    /// The host, which has had an interim result under this id. The real one is kept for it.
    Detached(Id),
    /// Nobody: it is a notification, an answer, or a ping of ours.
    Nobody,
    Server(OwnCall),
    /// The task of that call, which it asks about.
    Task(Ticket),
    /// The stored lists, which are being fetched anew. No person waits for it.
    StoredLists,
}

/// The request of the host's that is owed a reply.
#[derive(Clone, Debug, PartialEq)]
pub struct Caller {
    pub id: Id,
    pub batch: Option<BatchKey>,
}

/// The calls that we make to get to know the server, and to keep a session with it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OwnCall {
    /// Our `server/discover`.
    Probe,
    /// Our `initialize`.
    Initialize,
    /// Our `notifications/initialized`.
    Initialized,
    /// Gives a session its log level or a subscription.
    Restore,
    /// A GET stream, or our own `subscriptions/listen`.
    Listen,
    /// One page of our own `tools/list`.
    ListTools,
    /// The DELETE that ends a session.
    Close,
}

#[derive(Debug)]
pub enum Payload {
    /// A POST of this message. It is kept as it was written, and translated for each exchange.
    Message(Message),
    /// A GET that opens an event stream.
    Stream,
    Delete,
}

/// Which session a call goes to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Binding {
    /// Whichever session its route has when the call is sent.
    Route,
    /// This session, whatever has happened to it.
    Session(SessionKey),
    /// This session as it is now. The call would mean something else to its successor.
    Epoch(SessionEpoch),
}

impl NewCall {
    /// A request or a notification from the host, on the default route.
    pub fn from_host(message: Message, caller: Option<Caller>, era: Era) -> Self {
        let lane = match message.method().map(|method| method.traits().traffic) {
            _ if caller.is_none() => Lane::Control,
            Some(Traffic::Control) => Lane::Control,
            Some(Traffic::Stream) => Lane::Subscriptions,
            Some(Traffic::Call) | None => Lane::Calls,
        };
        let may_open_browser = caller.is_some() && !message.is(Method::Ping);
        let owner = caller.map_or(Owner::Nobody, Owner::Host);
        Self {
            lane,
            may_open_browser,
            tool: tool_of(&message),
            ..Self::own(owner, message, era)
        }
    }

    /// A request of ours, which waits for the same things as the host's.
    pub fn own(owner: Owner, message: Message, era: Era) -> Self {
        Self {
            owner,
            lane: Lane::Own,
            payload: Payload::Message(message),
            era,
            tool: None,
            route: Route::DEFAULT,
            binding: Binding::Route,
            may_open_browser: false,
        }
    }

    /// A call that opens, watches or ends a session, with that session's credential.
    pub fn for_session(own: OwnCall, payload: Payload, key: SessionKey) -> Self {
        Self {
            owner: Owner::Server(own),
            lane: Lane::Own,
            payload,
            era: Era::Legacy,
            tool: None,
            route: key.route(),
            binding: Binding::Session(key),
            may_open_browser: false,
        }
    }

    /// A message that means something only to one session, such as an answer or a cancellation.
    pub fn in_session(owner: Owner, message: Message, session: SessionEpoch, route: Route) -> Self {
        Self {
            lane: Lane::Urgent,
            route,
            binding: Binding::Epoch(session),
            ..Self::own(owner, message, Era::Legacy)
        }
    }

    /// Gives a tool's call the route that has the tool's credential.
    pub fn choose_route(&mut self, routes: &Routes) -> Result<(), Failure> {
        if let Some(tool) = &self.tool {
            self.route = routes.for_tool(tool)?;
        }
        Ok(())
    }

    pub fn message(&self) -> Option<&Message> {
        match &self.payload {
            Payload::Message(message) => Some(message),
            Payload::Stream | Payload::Delete => None,
        }
    }
}

fn tool_of(message: &Message) -> Option<String> {
    if !message.is(Method::CallTool) {
        return None;
    }
    let name = message.string_at(&["params", "name"])?;
    (name.len() <= MAX_TOOL_NAME).then(|| name.into_owned())
}
