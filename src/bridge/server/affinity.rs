//! Whether the server ties its sessions to connections.
//!
//! A server with several processes may keep each session in the one that opened it, and only the
//! connections which that process accepted know the session. For such a server we keep those
//! connections. `recovery/connections.rs` notices it, and finds them.

use std::collections::BTreeMap;
use std::time::Instant;

use crate::bridge::calls::{Attempt, Call, ExchangeResult, OwnCall};
use crate::bridge::context::Context;
use crate::bridge::terms::{Dialect, Reuse, SessionEpoch, SessionKey};
use crate::rpc::{Level, LogEntry, Method};

const WARNING: &str = "the server knows a session only on some of its connections, as when each of several \
    processes keeps its own (uvicorn --workers), so requests look for such a connection and keep it; \
    its operator can end this with one process, a stateless server (stateless_http=True) or sticky sessions";

#[derive(Default)]
pub struct Affinity {
    /// The session that was unknown just after it had been opened.
    noticed_in: Option<SessionEpoch>,
    /// Whether looking for a connection, or keeping one, has got a request through.
    is_confirmed: bool,
    /// Whether even one connection leads to different processes, as through a reverse proxy.
    varies_by_request: bool,
    records: BTreeMap<SessionKey, Record>,
}

/// How the server has lately taken one session.
#[derive(Clone, Copy)]
struct Record {
    session: SessionEpoch,
    /// When the latest exchange that it accepted had started.
    last_accepted: Option<Instant>,
    was_refused_since: bool,
    /// Without those of its stream, which never gets a connection that is kept.
    refusals_since: u32,
}

// What other components may ask.
impl Affinity {
    pub fn is_tied(&self) -> bool {
        self.is_confirmed || self.noticed_in.is_some()
    }

    pub fn is_confirmed(&self) -> bool {
        self.is_confirmed
    }

    /// Whether it was this session that showed it, so that its first connection was not kept.
    pub fn was_noticed_in(&self, session: SessionEpoch) -> bool {
        self.noticed_in == Some(session)
    }

    pub fn varies_by_request(&self) -> bool {
        self.varies_by_request
    }

    /// Whether the session has accepted an exchange that started at this time or later.
    pub fn has_accepted_since(&self, session: SessionEpoch, time: Instant) -> bool {
        self.record(session).last_accepted >= Some(time)
    }

    /// How often the session has been refused, to any call, since it was last accepted.
    pub fn refusals_in_a_row(&self, session: SessionEpoch) -> u32 {
        self.record(session).refusals_since
    }

    fn record(&self, session: SessionEpoch) -> Record {
        match self.records.get(&session.key) {
            Some(record) if record.session == session => *record,
            _ => Record {
                session,
                last_accepted: None,
                was_refused_since: false,
                refusals_since: 0,
            },
        }
    }

    /// Which other jobs may share the connection of this exchange.
    pub fn reuse(&self, call: &Call, attempt: &Attempt) -> Reuse {
        let mut session = None;
        if self.is_tied() && attempt.dialect == Dialect::Streamable {
            if call.is(Method::Initialize) {
                session = Some(attempt.session.successor());
            } else if attempt.in_session {
                session = Some(attempt.session);
            }
        }
        Reuse {
            account: attempt.account.account,
            session,
        }
    }
}

impl Affinity {
    pub(super) fn suspect(&mut self, session: SessionEpoch) {
        if !self.is_tied() {
            self.noticed_in = Some(session);
        }
    }

    pub(super) fn drop_suspicion(&mut self) {
        if !self.is_confirmed {
            self.noticed_in = None;
        }
    }

    /// Counts the exchange, if the server has answered that it does not know the session.
    pub(super) fn count_refusal(&mut self, call: &Call, result: &ExchangeResult) {
        if result.attempt.in_session && result.says_session_is_lost(result.is_bare()) {
            let mut record = self.record(result.attempt.session);
            record.was_refused_since = true;
            if !call.is_own(OwnCall::Listen) {
                record.refusals_since = record.refusals_since.saturating_add(1);
            }
            self.keep(record);
        }
    }

    /// The server has accepted this exchange. The first one that confirms the tie brings the warning.
    pub(super) fn accepted(&mut self, call: &Call, attempt: &Attempt, cx: &mut Context<'_>) {
        if !attempt.in_session {
            return;
        }
        let was_refused = self.record(attempt.session).was_refused_since;
        self.keep(Record {
            session: attempt.session,
            last_accepted: Some(attempt.started),
            was_refused_since: false,
            refusals_since: 0,
        });

        let search = call.search_for(attempt.session);
        if search.is_some_and(|search| search.was_refused_where_known) {
            self.varies_by_request = true;
        }
        if self.is_confirmed {
            return;
        }
        // One session that is lost at once may be chance. Here a second is refused, and yet alive.
        let has_keeping_helped =
            self.is_tied() && was_refused && !self.was_noticed_in(attempt.session);
        if search.is_some() || has_keeping_helped {
            self.is_confirmed = true;
            cx.log(LogEntry::new(Level::Warn, "sessions-tied", WARNING));
        } else if !attempt.knew_session() {
            self.drop_suspicion();
        }
    }

    /// A late answer about an old session does not replace what is known of the new one.
    fn keep(&mut self, record: Record) {
        let known = self.records.entry(record.session.key).or_insert(record);
        if known.session.epoch <= record.session.epoch {
            *known = record;
        }
    }
}
