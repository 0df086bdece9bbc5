//! What the host sends besides calls, and what it gets besides replies.
//!
//! A server's question reaches the host in one of three ways, each with its own state:
//!
//! | server | host | file |
//! | --- | --- | --- |
//! | legacy | legacy | `questions.rs` |
//! | modern | legacy | `rounds.rs` |
//! | legacy | modern | `suspensions.rs` |

pub mod acknowledgement;
mod asker;
pub mod intake;
mod notifications;
pub mod profile;
mod questions;
mod rounds;
mod suspensions;

use std::time::Instant;

use self::asker::{Asker, AskingServer};
use self::intake::BadMessage;
use self::questions::{Question, Questions};
use self::rounds::Rounds;
use self::suspensions::Suspensions;
use super::calls::{BatchKey, Call, Caller, Change, NewCall, Owner, Reply, SafeToResend};
use super::cancellation;
use super::context::{Context, View};
use super::effects::Effect;
use super::routes::Route;
use super::server::Server;
use super::terms::{Era, Lane, SessionKey, Ticket};
use super::translate::tasks::{self, RELATED_TASK};
use crate::rpc::{Failure, Id, Json, Kind, Level, List, LogEntry, Message, Method, Outcome, Stage};

#[derive(Default)]
pub struct Host {
    questions: Questions,
    rounds: Rounds,
    suspensions: Suspensions,
}

impl Host {
    /// Whether this call waits for an answer from the host.
    pub fn holds_up(&self, ticket: Ticket) -> bool {
        self.questions.holds_up(ticket)
            || self.rounds.holds_up(ticket)
            || self.suspensions.holds_up(ticket)
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.suspensions.next_deadline()
    }

    pub fn expire(&self, cx: &mut Context<'_>) {
        self.suspensions.expire(cx);
    }

    /// Deals with a message from the host, unless it is for a new call: then it is handed back.
    pub fn take_message(
        &mut self,
        message: Result<Message, BadMessage>,
        batch: Option<BatchKey>,
        server: &Server,
        cx: &mut Context<'_>,
    ) -> Option<(Message, Option<Caller>)> {
        let message = match message {
            Ok(message) => message,
            Err(bad) => {
                self.refuse_bad_message(bad, batch, server, cx);
                return None;
            }
        };
        match (message.kind(), message.id().cloned()) {
            (Kind::Request, Some(id)) => {
                return self.take_request(message, Caller { id, batch }, cx);
            }
            (Kind::Notification, _) if message.is(Method::Cancelled) => {
                cancellation::take(message, cx)
            }
            (Kind::Notification, _) => return Some((message, None)),
            (_, Some(id)) => self.take_answer(&id, message, server, cx),
            (_, None) => {}
        }
        None
    }

    /// A legacy server has sent a request on the stream of `source`.
    pub fn take_question(&mut self, source: &Call, mut request: Message, cx: &mut Context<'_>) {
        let (Some(attempt), Some(id)) = (source.attempt(), request.id()) else {
            return;
        };
        let session = attempt.session;
        let task = asking_task(source, &request, cx);
        let server = AskingServer {
            session,
            route: source.route(),
            task: task.as_ref().map(|(_, id)| id.clone()),
        };
        let asker = Asker {
            id: id.clone(),
            server: Some(server),
        };
        let is_modern_host = cx.host.era() == Era::Modern;
        if request.is(Method::Ping) && (is_modern_host || cx.host.has_left()) {
            asker.answer_for_host(Message::result(id, Json::EMPTY), cx);
            return;
        }
        let calls = if let Some((ticket, _)) = task {
            let params = request.at(&["params"]).map(tasks::unrelated);
            request = request.edited(|json| json.with_some(&["params"], params));
            vec![ticket]
        } else if source.is_hosts_request() {
            vec![source.ticket()]
        } else {
            let in_flight = cx
                .calls
                .active()
                .filter(|call| call.is_in_flight() || call.task_id().is_some());
            let may_have_asked =
                |call: &&Call| call.lane() == Lane::Calls && call.was_sent_on(session.key);
            in_flight.filter(may_have_asked).map(Call::ticket).collect()
        };
        // A ping is no sign that the server has begun anything.
        if !request.is(Method::Ping) {
            for ticket in &calls {
                cx.request(Effect::Change(*ticket, Change::Begun));
            }
        }

        if cx.host.has_left() {
            Question { asker, calls }.abandon(cx);
        } else if is_modern_host {
            self.suspensions.ask(asker, &calls, request, cx);
        } else {
            self.questions.ask(Question { asker, calls }, request, cx);
        }
    }

    /// A modern server has answered a legacy host's call with `input_required`.
    pub fn ask_for_input(
        &mut self,
        call: &Call,
        reply: &Message,
        proof: SafeToResend,
        cx: &mut Context<'_>,
    ) {
        self.rounds.begin(call, reply, proof, cx);
    }

    /// Puts requests of ours to a modern host, within one of its calls.
    pub fn ask_within(&mut self, ticket: Ticket, requests: Vec<Message>, cx: &mut Context<'_>) {
        let Some(call) = cx.calls.get(ticket) else {
            return;
        };
        let mut questions = Vec::new();
        for request in requests {
            if let Some(id) = request.id().cloned() {
                questions.push((Asker { id, server: None }, request));
            }
        }
        self.suspensions.ask_within(call, questions, cx);
    }

    /// The token under which the host wants to hear of the call's progress right now.
    pub fn progress_token<'a>(&'a self, call: &'a Call) -> Option<Json<'a>> {
        let request = self.suspensions.open_request(call)?;
        request.progress_token()
    }

    /// The server has sent a notification on the stream of `source`.
    pub fn take_notification<'a>(
        &mut self,
        source: &'a Call,
        notification: Message,
        cx: &mut Context<'a>,
    ) {
        if notification.is(Method::Cancelled) {
            self.take_server_cancellation(source, notification, cx);
        } else {
            notifications::relay(source, notification, &self.suspensions, cx);
        }
    }

    pub fn announce_change(&self, list: List, cx: &mut Context<'_>) {
        notifications::announce(&Message::notification(list.changed(), Json::EMPTY), cx);
    }

    /// The call is about to leave the table.
    pub fn call_ending(&mut self, ticket: Ticket, cx: &mut Context<'_>) {
        self.questions.call_ended(ticket);
        self.rounds.call_ended(ticket, cx);
        self.suspensions.call_ended(ticket);
    }

    /// The host will answer nothing more.
    pub fn abandon_questions(&mut self, cx: &mut Context<'_>) {
        self.questions.abandon_all(cx);
        self.rounds.abandon_all(cx);
        self.suspensions.abandon_all(cx);
    }

    fn take_request(
        &mut self,
        request: Message,
        caller: Caller,
        cx: &mut Context<'_>,
    ) -> Option<(Message, Option<Caller>)> {
        if cx.calls.ticket_of(&caller.id).is_some() {
            let cause = "another request with this id is still queued or in flight";
            let failure = Failure::new(
                Stage::DuplicateId,
                cause,
                "give each request an id of its own",
            );
            refuse(caller, failure, "request-failed", cx);
            return None;
        }
        let request = match cx.host.era() {
            Era::Modern => self.suspensions.take_retry(request, &caller, cx)?,
            Era::Legacy => request,
        };
        Some((request, Some(caller)))
    }

    fn take_answer(&mut self, id: &Id, answer: Message, server: &Server, cx: &mut Context<'_>) {
        if self.questions.take_answer(id, &answer, cx) || self.rounds.take_answer(id, &answer, cx) {
            return;
        }
        if id.starts_with(cx.id_prefix()) {
            return cx.request(Effect::HostAnswered(answer));
        }
        if server.era().is_modern() {
            return;
        }
        // We may have forgotten the question to make room, and the server can judge for itself.
        // Only the first session's questions keep their ids, so it must be one of those.
        let mut session = server.sessions().epoch(SessionKey::Default);
        session.epoch = session.epoch.min(1);
        cx.submit(NewCall::in_session(
            Owner::Nobody,
            answer,
            session,
            Route::DEFAULT,
        ));
    }

    /// Replies under the id that could be read. If the line was an answer, the server gets the error.
    fn refuse_bad_message(
        &mut self,
        bad: BadMessage,
        batch: Option<BatchKey>,
        server: &Server,
        cx: &mut Context<'_>,
    ) {
        let BadMessage { failure, salvaged } = bad;
        let entry = LogEntry::failure(Level::Warn, "line-refused", &failure);
        let Some(id) = salvaged.id else {
            cx.log(entry);
            return;
        };
        let is_awaited = self.questions.is_open(&id) || self.rounds.is_open(&id);
        if !salvaged.has_method && (salvaged.has_verdict || is_awaited) {
            cx.log(entry.id(Some(&id)));
            self.take_answer(&id, Message::error(&id, failure.to_error()), server, cx);
        } else {
            refuse(Caller { id, batch }, *failure, "line-refused", cx);
        }
    }

    /// A legacy server takes a question back, or a modern one ends a subscription.
    fn take_server_cancellation(
        &mut self,
        source: &Call,
        notification: Message,
        cx: &mut Context<'_>,
    ) {
        let (Some(named), Some(attempt)) =
            (cancellation::named_id(&notification), source.attempt())
        else {
            return;
        };
        let ends_subscription =
            source.lane() == Lane::Subscriptions && source.wire_id() == Some(&named);
        match source.id() {
            Some(id) if ends_subscription => {
                cx.publish(&cancellation::naming(notification, id));
                cx.discard(source);
            }
            _ => {
                self.questions
                    .withdraw(attempt.session, &named, &notification, cx);
                self.suspensions.withdraw(attempt.session, &named);
            }
        }
    }
}

/// The call whose task has asked a question, and that task's id, if it is one that we follow.
fn asking_task(source: &Call, question: &Message, view: &View<'_>) -> Option<(Ticket, String)> {
    let named = question.string_at(&["params", "_meta", RELATED_TASK, "taskId"]);
    let call = match (source.owner(), named) {
        (Owner::Task(ticket), _) => view.calls.get(*ticket)?,
        (_, Some(id)) => {
            let key = source.attempt()?.session.key;
            let mut calls = view.calls.active();
            calls.find(|call| call.task_id() == Some(&id) && call.was_sent_on(key))?
        }
        (_, None) => return None,
    };
    Some((call.ticket(), call.task_id()?.to_owned()))
}

/// Refuses a request for which no call is made.
fn refuse(caller: Caller, mut failure: Failure, event: &str, cx: &mut Context<'_>) {
    // The host may take this error for the reply to another call that has the same id.
    if cx.calls.ticket_of(&caller.id).is_some() {
        failure.outcome = Outcome::Unknown;
    }
    let failure = cx.config.config_keys.point_to_file(failure);
    cx.log(LogEntry::failure(Level::Warn, event, &failure).id(Some(&caller.id)));
    cx.request(Effect::Refuse(caller, Reply::Failure(failure)));
}

#[cfg(test)]
mod tests {
    use super::intake::{Input, read_line};
    use super::*;
    use crate::bridge::testing::*;
    use crate::rpc::Line;

    /// Returns whether the line is for a new call.
    fn take(rig: &mut Rig, line: &str) -> bool {
        let Input::Single(message) = read_line(Line::Whole(line.into()), 1000) else {
            panic!("it is a batch");
        };
        let cx = &mut rig.shared.context();
        let taken = Host::default().take_message(message, None, &rig.server, cx);
        taken.is_some()
    }

    #[test]
    fn an_id_that_is_in_use_is_refused_without_saying_that_its_call_did_not_run() {
        let mut rig = Rig::in_session();
        rig.tool_call("a");
        assert!(take(
            &mut rig,
            r#"{"jsonrpc":"2.0","id":3,"method":"ping"}"#
        ));
        assert!(!take(
            &mut rig,
            r#"{"jsonrpc":"2.0","id":2,"method":"ping"}"#
        ));
        let [Effect::Refuse(_, Reply::Failure(failure))] = &rig.effects()[..] else {
            panic!("it was not refused");
        };
        assert_eq!(failure.stage, Stage::DuplicateId);
        assert_eq!(failure.outcome, Outcome::Unknown);
    }

    #[test]
    fn a_broken_answer_becomes_an_error_for_the_server_and_no_reply_to_the_host() {
        let mut rig = Rig::in_session();
        take(&mut rig, r#"{"jsonrpc":"2.0","id":9,"result":{"#);
        let [Effect::Submit(_, sent)] = &rig.effects()[..] else {
            panic!("nothing goes to the server");
        };
        let error = sent.message().unwrap();
        assert_eq!((error.kind(), error.id()), (Kind::Error, Some(&id(9))));
    }
}
