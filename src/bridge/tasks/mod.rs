//! Runs a server's task for a host that has no tasks, so that the host sees an ordinary call.
//!
//! `server/task_support.rs` says which calls go out as tasks. Once the server has answered with
//! one, the call rests in `Phase::Task`, from which nothing can send it again. We then poll with
//! calls of our own, which recover like any read, and end the host's call with the task's result.
//!
//! | | 2025-11-25 | the extension |
//! | --- | --- | --- |
//! | the result | `tasks/result` | in `tasks/get` |
//! | a question | a request, while `tasks/result` is open | in `tasks/get` (`inputs.rs`) |
//! | its answer | as to any request | `tasks/update` |

mod inputs;
mod report;
mod task;

use std::collections::BTreeMap;
use std::time::Instant;

use self::report::Report;
use self::task::Task;
use super::calls::{Call, ExchangeResult, Owner};
use super::context::{Context, View};
use super::detach::Detach;
use super::effects::Effect;
use super::events::Ending;
use super::host::Host;
use super::server::Server;
use super::terms::Ticket;
use super::tools::ToolList;
use super::translate::tasks::{support_of, without_support};
use crate::rpc::{Id, Message, Method};

/// How many tasks may be polled at the same moment. Each poll takes a worker.
const MAX_POLLS: usize = 8;

#[derive(Default)]
pub struct Tasks {
    /// By the ticket of the host's call.
    running: BTreeMap<Ticket, Task>,
}

impl Tasks {
    /// Begins to follow the task that this exchange has started. Returns false if there is none,
    /// or if it is the host's to follow.
    pub fn follow(
        &mut self,
        call: &Call,
        result: &ExchangeResult,
        server: &Server,
        host: &Host,
        cx: &mut Context<'_>,
    ) -> bool {
        let dialect = result.attempt.dialect;
        if !server.leaves_task_to_us(call, dialect, cx) {
            return false;
        }
        // An ordinary result may have a member of its own that is called `task`.
        let content = result
            .ending
            .result()
            .and_then(|reply| reply.at(&["result", "content"]));
        let has_content = content.is_some_and(|content| content.items().next().is_some());
        if dialect.is_legacy() && has_content && !server.asks_for_task(call, dialect, cx) {
            return false;
        }
        let Some((id, report)) = result
            .ending
            .result()
            .and_then(|reply| Report::of_new_task(reply, dialect))
        else {
            return false;
        };
        let mut task = Task::new(id, call, &result.attempt, cx.now);
        // A restarted server may count its tasks anew, and the older call must not get this result.
        for (ticket, older) in &mut self.running {
            if let (true, Some(call)) = (older.is_displaced_by(&task), cx.calls.get(*ticket)) {
                older.lose(call, "gave its id to another task", None, cx);
            }
        }
        cx.request(Effect::AwaitTask(call.ticket(), task.id().to_owned()));
        task.take_first_report(call, report, host, cx);
        self.running.insert(call.ticket(), task);
        true
    }

    /// When the next poll is due.
    pub fn next_deadline(&self) -> Option<Instant> {
        self.next_poll().map(|(due, _)| due)
    }

    /// Lets go of the tasks whose calls have ended, asks the open questions, and polls.
    pub fn advance(&mut self, server: &Server, detach: &Detach, cx: &mut Context<'_>) {
        self.running.retain(|ticket, task| {
            let call = cx
                .calls
                .get(*ticket)
                .filter(|call| call.task_id().is_some());
            match call {
                Some(call) => task.ask_host(call, detach, cx),
                None => task.stop(server, cx),
            }
            call.is_some()
        });
        while let Some((due, ticket)) = self.next_poll()
            && due <= cx.now
            && let Some(task) = self.running.get_mut(&ticket)
        {
            task.poll(cx);
        }
    }

    /// Does nothing unless the call was a request of ours about a task.
    pub fn request_ended(
        &mut self,
        request: &Call,
        ending: Option<&Ending>,
        host: &Host,
        cx: &mut Context<'_>,
    ) {
        if let (Owner::Task(ticket), Some(ending)) = (request.owner(), ending)
            && let Some(task) = self.running.get_mut(ticket)
            && let Some(call) = cx.calls.get(*ticket)
            && call.task_id().is_some()
        {
            task.request_ended(call, request, ending, host, cx);
        }
    }

    /// The host has answered a request of ours, which may have been a task's question.
    pub fn host_answered(&mut self, answer: &Message, cx: &mut Context<'_>) {
        for (ticket, task) in &mut self.running {
            if let Some(call) = cx.calls.get(*ticket) {
                task.host_answered(call, answer, cx);
            }
        }
    }

    /// Returns whether the notification was about a task of ours, and so is not for the host as it is.
    pub fn take_notification(
        &mut self,
        notification: &Message,
        server: &Server,
        host: &Host,
        cx: &mut Context<'_>,
    ) -> bool {
        match notification.method() {
            Some(Method::TaskStatus) => self.take_status(notification, server, cx),
            Some(Method::Progress) => self.take_progress(notification, host, cx),
            _ => false,
        }
    }

    fn take_status(&mut self, notification: &Message, server: &Server, view: &View<'_>) -> bool {
        let Some(params) = notification.at(&["params"]) else {
            return false;
        };
        let id = params.string_at(&["taskId"]).unwrap_or_default();
        if let Some(task) = self.running.values_mut().find(|task| task.id() == id) {
            task.take_hint(Report::new(params), view.now);
            return true;
        }
        // It may overtake the reply that names the task.
        view.calls.active().any(|call| {
            let under_way = call.attempt().filter(|_| call.is_in_flight());
            under_way.is_some_and(|attempt| server.asks_for_task(call, attempt.dialect, view))
        })
    }

    fn take_progress(&mut self, notification: &Message, host: &Host, cx: &mut Context<'_>) -> bool {
        let Some(params) = notification.at(&["params"]) else {
            return false;
        };
        let token = params.get("progressToken").and_then(Id::read);
        for (ticket, task) in &mut self.running {
            if let Some(call) = cx.calls.get(*ticket)
                && token.is_some()
                && progress_token_of(call) == token
            {
                task.take_progress(call, params, host, cx);
                return true;
            }
        }
        false
    }

    /// The task whose poll is due first. `None` while no further poll may start.
    fn next_poll(&self) -> Option<(Instant, Ticket)> {
        let polled = self.running.values().filter(|task| task.is_being_polled());
        if polled.count() >= MAX_POLLS {
            return None;
        }
        let tasks = self.running.iter();
        tasks
            .filter_map(|(ticket, task)| Some((task.poll_due()?, *ticket)))
            .min()
    }
}

/// The TypeScript client refuses an ordinary call to a tool that wants a task, before we see it.
/// That SDK's servers mark every other tool `forbidden`, and a list of only those stays as it is.
pub fn hide_support(list: &mut ToolList<'_>) {
    let mut supports = list
        .tools()
        .iter()
        .filter_map(|tool| support_of(tool.as_sent()));
    if supports.any(|support| !support.is("forbidden")) {
        list.edit_each(without_support);
    }
}

/// The token under which the server knows the call.
fn progress_token_of(call: &Call) -> Option<Id> {
    Id::read(call.message()?.progress_token()?)
}
