//! Where a call stands.
//!
//! ```text
//!    ┌ Parked ┐
//!    ↓        │
//! Queued → Unsent → Sent → Returned → (out of the table)
//!            ↑                │
//!            └─ SafeToResend ─┤
//!                             ├→ Interrupted ⇄ Resumed
//!                             └→ Task
//! ```

use std::time::Instant;

use super::attempt::Attempt;
use super::resend::SafeToResend;
use crate::bridge::events::Ending;
use crate::bridge::routes::CredentialId;
use crate::bridge::terms::SessionKey;
use crate::rpc::List;

pub enum Phase {
    /// It waits for a slot.
    Queued,
    /// It waits for a person, and has given its slot back meanwhile.
    Parked,
    /// Its message will be sent once the guards allow it and the server is ready.
    Unsent(Wait),
    /// A worker has it, or will.
    Sent(Box<Attempt>),
    /// The server has accepted it, and will bring the reply on the session's stream.
    Accepted(Box<Attempt>),
    /// The exchange is over, and what follows is being decided. No call rests in this phase.
    Returned(Box<Attempt>),
    /// The server accepted that exchange, but the reply's stream broke off. Only a GET can follow.
    Interrupted(Box<Attempt>, Wait),
    /// A worker is asking for the rest of the reply's stream.
    Resumed(Box<Attempt>),
    /// A modern server has asked for input, and the host has yet to give it.
    AwaitingInput(SafeToResend),
    /// That exchange has started the task with this id, which `tasks/` follows. No exchange can follow.
    Task(Box<Attempt>, String),
    /// A modern host's subscription, which we serve ourselves.
    Subscribed,
    /// It has ended, but the host has yet to come back for the reply.
    Finished(Option<Box<Attempt>>, Box<Ending>),
}

/// Why a call's next exchange has not started.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wait {
    /// It has not been checked yet.
    Ready,
    /// It waits for something.
    For { need: Need, since: Instant },
    /// It pauses before another attempt.
    Until(Instant),
}

/// What a call can wait for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Need {
    Era,
    Session(SessionKey),
    /// The old HTTP+SSE transport's `endpoint` event.
    Endpoint(SessionKey),
    /// The head of the session's listening stream.
    Stream(SessionKey),
    Secret(CredentialId),
    /// Our own listing of the server's tools.
    ToolList,
    /// The same, to learn whether its tool has to run as a task.
    TaskSupport,
    /// The server's first answer, after a start from the stored lists.
    Connection,
    /// The result of a detached call.
    Result,
    /// A change to its message, which a guard has asked for.
    Rewrite,
}

/// The notifications that a modern host has subscribed to, and that the server can give.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Subscription {
    pub lists: Vec<List>,
    pub resources: Vec<String>,
}

impl Phase {
    pub fn attempt(&self) -> Option<&Attempt> {
        match self {
            Self::Sent(attempt)
            | Self::Accepted(attempt)
            | Self::Returned(attempt)
            | Self::Interrupted(attempt, _)
            | Self::Task(attempt, _)
            | Self::Resumed(attempt) => Some(attempt),
            Self::Finished(attempt, _) => attempt.as_deref(),
            Self::Queued
            | Self::Parked
            | Self::Unsent(_)
            | Self::AwaitingInput(_)
            | Self::Subscribed => None,
        }
    }

    /// `None` unless an exchange is due.
    pub fn wait(&self) -> Option<Wait> {
        match self {
            Self::Unsent(wait) | Self::Interrupted(_, wait) => Some(*wait),
            _ => None,
        }
    }

    /// Whether a worker has the call, or is about to.
    pub fn has_worker(&self) -> bool {
        matches!(self, Self::Sent(_) | Self::Resumed(_))
    }

    /// Whether something from the server could arrive for the call at any moment.
    pub fn awaits_server(&self) -> bool {
        self.has_worker() || matches!(self, Self::Accepted(_))
    }

    /// Whether the server is, or may be, working on the call.
    pub fn is_in_flight(&self) -> bool {
        match self {
            Self::Sent(attempt) => attempt.dispatched,
            Self::Accepted(_) | Self::Interrupted(..) | Self::Resumed(_) => true,
            _ => false,
        }
    }
}
