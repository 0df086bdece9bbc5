//! One task, from the reply that names it to the end of the host's call.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::inputs::Inputs;
use super::report::{Report, Status};
use crate::bridge::calls::{Attempt, Call, Change, NewCall, Owner};
use crate::bridge::context::Context;
use crate::bridge::detach::Detach;
use crate::bridge::effects::Effect;
use crate::bridge::events::Ending;
use crate::bridge::host::Host;
use crate::bridge::routes::Route;
use crate::bridge::server::Server;
use crate::bridge::terms::{Era, Lane, SessionEpoch, Ticket};
use crate::bridge::translate::{modern_host, tasks};
use crate::rpc::{Failure, Id, Json, JsonBuf, Message, Method, Stage, TRY_AGAIN, code, excerpt};

const DEFAULT_INTERVAL: Duration = Duration::from_secs(1);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(50);
/// How many internal errors of the server's in a row are waited out.
const MAX_INTERNAL_ERRORS: u32 = 3;

pub struct Task {
    id: String,
    /// The host's call.
    ticket: Ticket,
    route: Route,
    /// The legacy session in which it began. `None` for a modern server's task.
    session: Option<SessionEpoch>,
    status: Status,
    /// The server's latest word on it.
    status_message: Option<String>,
    interval: Duration,
    poll: Poll,
    /// Our `tasks/result`. It stays open from a legacy task's first question on, because the
    /// server would lose a question that it had just put on a stream which we close.
    result_request: Option<Ticket>,
    inputs: Inputs,
    internal_errors: u32,
    /// The last number that the host has had as progress. The next one has to be greater.
    progress: f64,
    has_own_progress: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Poll {
    Due(Instant),
    /// A `tasks/get` or a `tasks/update` is under way.
    Sent(Ticket),
    /// The task is over, or the server no longer has it.
    Never,
}

impl Task {
    pub fn new(id: String, call: &Call, attempt: &Attempt, now: Instant) -> Self {
        Self {
            id,
            ticket: call.ticket(),
            route: call.route(),
            session: attempt.dialect.is_legacy().then_some(attempt.session),
            status: Status::Working,
            status_message: None,
            interval: DEFAULT_INTERVAL,
            poll: Poll::Due(now),
            result_request: None,
            inputs: Inputs::default(),
            internal_errors: 0,
            progress: 0.0,
            has_own_progress: false,
        }
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    /// Whether a task of another session has taken its id.
    pub fn is_displaced_by(&self, other: &Self) -> bool {
        self.id == other.id && self.route == other.route && self.session != other.session
    }

    pub fn poll_due(&self) -> Option<Instant> {
        match self.poll {
            Poll::Due(due) => Some(due),
            Poll::Sent(_) | Poll::Never => None,
        }
    }

    pub fn is_being_polled(&self) -> bool {
        matches!(self.poll, Poll::Sent(_))
    }

    /// The first report has no result and no questions, so any status but work is polled at once.
    pub fn take_first_report(
        &mut self,
        call: &Call,
        report: Report<'_>,
        host: &Host,
        cx: &mut Context<'_>,
    ) {
        self.note(call, report, host, cx);
        if report.status() == Some(Status::Working) {
            self.poll = Poll::Due(cx.now + self.interval);
        }
    }

    /// A notification is only a reason to poll early. It may be older than the last poll.
    pub fn take_hint(&mut self, report: Report<'_>, now: Instant) {
        if let Poll::Due(due) = &mut self.poll
            && report.status() != Some(self.status)
        {
            *due = (now + SHORTEST_INTERVAL).min(*due);
        }
    }

    /// Brings the server the host's answers if there are any, and else asks how the task stands.
    pub fn poll(&mut self, cx: &mut Context<'_>) {
        let request = match self.inputs.responses() {
            Some(responses) => {
                let params = self.params().with(&["inputResponses"], responses);
                self.submit(Method::UpdateTask, params, cx)
            }
            None => self.submit(Method::GetTask, self.params(), cx),
        };
        self.poll = Poll::Sent(request);
    }

    pub fn request_ended(
        &mut self,
        call: &Call,
        request: &Call,
        ending: &Ending,
        host: &Host,
        cx: &mut Context<'_>,
    ) {
        if self.result_request == Some(request.ticket()) {
            self.result_request = None;
            return self.take_result(call, ending, cx);
        }
        if self.poll != Poll::Sent(request.ticket()) {
            return;
        }
        self.poll = Poll::Due(cx.now + self.interval);
        let Some(result) = ending.result().and_then(|reply| reply.at(&["result"])) else {
            return self.request_failed(call, ending, cx);
        };
        match request.message() {
            Some(update) if update.is(Method::UpdateTask) => self.inputs.delivered(update),
            _ => self.take_report(call, Report::new(result), host, cx),
        }
    }

    /// Puts a modern task's new questions to the host.
    pub fn ask_host(&mut self, call: &Call, detach: &Detach, cx: &mut Context<'_>) {
        if !self.inputs.are_open() {
            return;
        }
        if cx.host.has_left() {
            let cause = "the server's task has a question, and the host has closed its input";
            let next = "keep stdin open until the reply has come";
            return cx.fail(call, Failure::new(Stage::Transport, cause, next));
        }
        if cx.host.era() == Era::Legacy {
            for request in self.inputs.ask(cx) {
                cx.publish(&request);
            }
            return;
        }
        // A modern host can be asked only in the reply to a request that it is waiting on.
        let open_call = match call.owner() {
            Owner::Host(_) => Some(self.ticket),
            _ => detach.waiter_for(self.ticket, cx),
        };
        let Some(open_call) = open_call else { return };
        let requests = self.inputs.ask(cx);
        if !requests.is_empty() {
            cx.request(Effect::Ask(open_call, requests));
        }
    }

    /// Does nothing unless the answer is to a question of this task's.
    pub fn host_answered(&mut self, call: &Call, answer: &Message, cx: &mut Context<'_>) {
        if !self.inputs.take_answer(answer) {
            return;
        }
        // The extension cannot send an error in place of an answer.
        if let Some(reason) = answer.string_at(&["error", "message"]) {
            let reason = excerpt(&reason);
            let cause =
                format!("the host could not answer the question of the server's task ({reason})");
            let next = "use a host that can show such a question";
            cx.fail(
                call,
                Failure::new(Stage::ResponseBody, cause, next).quoting([reason]),
            );
        } else if let Poll::Due(due) = &mut self.poll {
            *due = cx.now;
        }
    }

    /// A legacy task may report progress itself, which says more than our count of polls.
    pub fn take_progress(
        &mut self,
        call: &Call,
        params: Json<'_>,
        host: &Host,
        cx: &mut Context<'_>,
    ) {
        cx.change(call, Change::Progress);
        let number = params
            .get("progress")
            .and_then(|number| number.text().parse::<f64>().ok());
        match number {
            Some(number) if number > self.progress => {
                self.progress = number;
                self.has_own_progress = true;
                publish_progress(call, tasks::unrelated(params), host, cx);
            }
            _ => {
                let message = params.string_at(&["message"]).map(String::from);
                self.count_progress(call, message, host, cx);
            }
        }
    }

    /// The host's call has ended. Ends our requests, and the task too unless that is over.
    pub fn stop(&mut self, server: &Server, cx: &mut Context<'_>) {
        self.inputs.close_all(cx);
        let is_over = self.poll == Poll::Never
            || !matches!(self.status, Status::Working | Status::InputRequired);
        self.stop_polling(cx);
        if is_over {
            return;
        }
        let request = Message::request(cx.fresh_id(), Method::CancelTask, self.params());
        // It is not worth a new session, least of all while the last one is being deleted.
        let cancellation = match self.session {
            Some(first) => {
                let session = server.sessions().epoch(first.key);
                NewCall::in_session(Owner::Nobody, request, session, self.route)
            }
            None => NewCall {
                lane: Lane::Urgent,
                route: self.route,
                ..NewCall::own(Owner::Nobody, request, Era::Modern)
            },
        };
        cx.submit(cancellation);
    }

    /// Ends the call without a result. `what` completes "the server started a task, and then …".
    pub fn lose(&mut self, call: &Call, what: &str, words: Option<String>, cx: &mut Context<'_>) {
        self.stop_polling(cx);
        cx.fail(call, no_result(what, words));
    }

    fn stop_polling(&mut self, cx: &mut Context<'_>) {
        if let Poll::Sent(request) = std::mem::replace(&mut self.poll, Poll::Never) {
            cx.request(Effect::Discard(request));
        }
        if let Some(request) = self.result_request.take() {
            cx.request(Effect::Discard(request));
        }
    }

    fn take_report(&mut self, call: &Call, report: Report<'_>, host: &Host, cx: &mut Context<'_>) {
        let Some(status) = report.status() else {
            return cx.fail(call, no_result("gave no status for it", None));
        };
        self.status = status;
        self.note(call, report, host, cx);
        self.poll = Poll::Due(cx.now + self.interval);
        // Nobody can answer once the host has left, so `--timeout` ends that wait.
        let can_be_answered = status == Status::InputRequired && !cx.host.has_left();
        if status == Status::Working || can_be_answered {
            self.internal_errors = 0;
            cx.change(call, Change::Progress);
        }
        match status {
            Status::Cancelled => self.lose(call, "cancelled it", self.status_message.clone(), cx),
            Status::Working if self.session.is_some() => {}
            Status::InputRequired if self.session.is_some() => self.fetch_result(cx),
            Status::Completed | Status::Failed if self.session.is_some() => {
                self.poll = Poll::Never;
                self.fetch_result(cx);
            }
            Status::Working | Status::InputRequired => {
                if !self.inputs.update(report.input_requests(), cx) {
                    self.inputs.close_all(cx);
                    cx.fail(call, no_result("asked too many questions", None));
                }
            }
            Status::Completed | Status::Failed => self.take_modern_ending(call, report, cx),
        }
    }

    /// Keeps what a report says besides the status, and tells the host that the call goes on.
    fn note(&mut self, call: &Call, report: Report<'_>, host: &Host, cx: &mut Context<'_>) {
        // A pause must end well before `--timeout` takes it for the server's silence.
        let longest = cx.config.limits.timeout / 2;
        let asked = report.poll_interval().unwrap_or(self.interval);
        self.interval = asked.min(longest).max(SHORTEST_INTERVAL);
        self.status_message = report.message().map(|message| excerpt(&message));
        let is_running = matches!(
            report.status(),
            Some(Status::Working | Status::InputRequired)
        );
        if is_running && !self.has_own_progress {
            self.count_progress(call, report.message(), host, cx);
        }
    }

    fn count_progress(
        &mut self,
        call: &Call,
        message: Option<String>,
        host: &Host,
        cx: &mut Context<'_>,
    ) {
        self.progress = self.progress.floor() + 1.0;
        // Through its text, so that it is written as an integer.
        let Ok(number) = self.progress.to_string().parse::<Value>() else {
            return;
        };
        let params = JsonBuf::from(json!({"progress": number}));
        publish_progress(
            call,
            params.with_some(&["message"], message.map(Value::from)),
            host,
            cx,
        );
    }

    fn take_modern_ending(&mut self, call: &Call, report: Report<'_>, cx: &mut Context<'_>) {
        let id = Id::text(self.id.clone());
        let reply = match (self.status, report.result(), report.error()) {
            (Status::Failed, _, Some(error)) => Message::error(&id, error),
            (_, Some(result), _) => modern_host::modern_reply(None, Message::result(&id, result)),
            (Status::Failed, ..) => {
                return self.lose(
                    call,
                    "reported that it failed",
                    self.status_message.clone(),
                    cx,
                );
            }
            _ => return self.lose(call, "completed it without a result", None, cx),
        };
        self.finish(call, reply, cx);
    }

    fn fetch_result(&mut self, cx: &mut Context<'_>) {
        if self.result_request.is_none() {
            self.result_request = Some(self.submit(Method::GetTaskResult, self.params(), cx));
        }
    }

    /// Our `tasks/result` has ended. An error is the tool's own only if the task has failed.
    fn take_result(&mut self, call: &Call, ending: &Ending, cx: &mut Context<'_>) {
        if let Some(reply) = ending.result() {
            let result = reply.at(&["result"]).map(tasks::unrelated);
            let reply = reply
                .clone()
                .edited(|json| json.with_some(&["result"], result));
            return self.finish(call, reply, cx);
        }
        match (self.status, ending.error()) {
            (Status::Failed, Some(error)) if has_stored_no_result(error) => {
                self.lose(
                    call,
                    "reported that it failed",
                    self.status_message.clone(),
                    cx,
                );
            }
            (Status::Failed, Some(error)) => self.finish(call, error.clone(), cx),
            // The next poll shows what has become of the task.
            (Status::Working | Status::InputRequired, Some(_)) => {}
            _ => {
                if self.poll == Poll::Never {
                    self.poll = Poll::Due(cx.now + self.interval);
                }
                self.request_failed(call, ending, cx);
            }
        }
    }

    /// The task outlives a fault that may pass, so we poll on for as long as the call has time.
    fn request_failed(&mut self, call: &Call, ending: &Ending, cx: &mut Context<'_>) {
        let Some(failure) = ending.failure() else {
            return self.request_refused(call, ending.error(), cx);
        };
        let may_pass = failure.transient
            || matches!(
                failure.stage,
                Stage::WorkerDied
                    | Stage::Deadline
                    | Stage::Transport
                    | Stage::Dns
                    | Stage::Connect
            );
        let has_time = call
            .deadline()
            .is_none_or(|(end, _)| cx.now + self.interval < end);
        if !may_pass || !has_time {
            let cause = format!(
                "the server started a task, which could not be followed: {}",
                failure.cause
            );
            cx.fail(
                call,
                Failure {
                    cause,
                    ..failure.clone()
                },
            );
        }
    }

    fn request_refused(&mut self, call: &Call, error: Option<&Message>, cx: &mut Context<'_>) {
        if error.and_then(Message::error_code) == Some(code::INTERNAL_ERROR)
            && self.internal_errors < MAX_INTERNAL_ERRORS
        {
            self.internal_errors += 1;
            return;
        }
        let words = error.and_then(|error| error.string_at(&["error", "message"]));
        cx.fail(
            call,
            no_result("refused a request about it", words.as_deref().map(excerpt)),
        );
    }

    fn finish(&mut self, call: &Call, reply: Message, cx: &mut Context<'_>) {
        self.stop_polling(cx);
        cx.finish(call, Ending::Reply(reply));
    }

    fn params(&self) -> JsonBuf {
        json!({"taskId": self.id}).into()
    }

    /// Sends a request about the task, with the credential that started it.
    fn submit(&self, method: Method, params: JsonBuf, cx: &mut Context<'_>) -> Ticket {
        let request = Message::request(cx.fresh_id(), method, params);
        let call = NewCall::own(Owner::Task(self.ticket), request, cx.host.era());
        cx.submit(NewCall {
            route: self.route,
            may_open_browser: true,
            ..call
        })
    }
}

fn publish_progress(call: &Call, params: JsonBuf, host: &Host, cx: &mut Context<'_>) {
    if let Some(token) = host.progress_token(call) {
        let params = params.with(&["progressToken"], token);
        cx.publish(&Message::notification(Method::Progress, params));
    }
}

/// The TypeScript SDK says so of a task whose work has thrown. Only the status message says why.
fn has_stored_no_result(error: &Message) -> bool {
    let message = error.string_at(&["error", "message"]);
    message.is_some_and(|message| message.contains("has no result stored"))
}

fn no_result(what: &str, words: Option<String>) -> Failure {
    let mut cause = format!("the server started a task, and then {what}");
    if let Some(words) = &words {
        cause += &format!(" ({words})");
    }
    Failure::new(Stage::ResponseBody, cause, TRY_AGAIN).quoting(words)
}
