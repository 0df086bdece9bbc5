//! Which calls have to go out as tasks, because the server wants that and the host cannot ask for it.

use super::Server;
use crate::bridge::calls::{Call, ExchangeResult, Need};
use crate::bridge::context::{Context, View};
use crate::bridge::decision::Decision;
use crate::bridge::terms::{Dialect, Era};
use crate::bridge::translate::{meta, tasks};
use crate::rpc::{Message, Method};

impl Server {
    /// Whether a task that the call starts in this dialect is ours to follow, and not the host's.
    pub fn leaves_task_to_us(&self, call: &Call, dialect: Dialect, view: &View<'_>) -> bool {
        let (Some(request), true) = (call.message(), call.is(Method::CallTool)) else {
            return false;
        };
        if !call.is_hosts_request() {
            return false;
        }
        match (call.era(), dialect) {
            (Era::Legacy, Dialect::Modern) => true,
            (Era::Modern, Dialect::Modern) => {
                let declared = request.at(&["params", "_meta", meta::CAPABILITIES]);
                declared.is_some_and(|declared| !tasks::has_extension(declared))
            }
            (Era::Modern, _) => self.has_legacy_tasks(),
            (Era::Legacy, _) => {
                self.has_legacy_tasks()
                    && !view.host.has_legacy_tasks()
                    && request.at(&["params", "task"]).is_none()
            }
        }
    }

    /// Whether we add to the call what makes it a task, or allows the server to make it one.
    pub fn asks_for_task(&self, call: &Call, dialect: Dialect, view: &View<'_>) -> bool {
        let is_wanted = match dialect {
            Dialect::Modern => self.has_tasks_extension,
            _ => call
                .tool()
                .is_some_and(|tool| self.catalog.needs_task(tool)),
        };
        is_wanted && self.leaves_task_to_us(call, dialect, view)
    }

    pub(super) fn has_legacy_tasks(&self) -> bool {
        let capabilities = self.sessions.capabilities();
        capabilities
            .at(&["tasks", "requests", "tools", "call"])
            .is_some()
    }

    /// Only its list says which tools a legacy server runs as tasks. A call cannot be tried both
    /// ways, since the refusal of the wrong way may look like the tool's own error.
    pub(super) fn await_task_support(&mut self, call: &Call, cx: &mut Context<'_>) -> Decision {
        let dialect = self.era.dialect_of(call, cx);
        let is_known =
            self.catalog.is_read() || call.tool().is_none_or(|tool| self.catalog.has(tool));
        if is_known || dialect == Dialect::Modern || !self.leaves_task_to_us(call, dialect, cx) {
            return Decision::Pass;
        }
        self.catalog.start_listing(cx);
        Decision::Wait(Need::TaskSupport)
    }

    /// A modern server names the extension among its capabilities, or in a refusal.
    pub(super) fn learn_task_support(&mut self, call: &Call, result: &ExchangeResult) {
        if result.attempt.dialect != Dialect::Modern {
            return;
        }
        if let (Some(reply), true) = (result.ending.result(), call.is(Method::Discover)) {
            let capabilities = reply.at(&["result", "capabilities"]);
            self.has_tasks_extension |= capabilities.is_some_and(tasks::has_extension);
        }
        self.has_tasks_extension |= result.ending.error().is_some_and(tasks::demands_extension);
    }

    /// A legacy server without sessions may serve modern requests as they are, so that we never learn
    /// its era. But only a legacy request can ask it for a task, so the next call has us find out.
    pub(super) fn notice_legacy_tasks(&mut self, call: &Call, reply: &Message) {
        if self.era.known().is_some() || reply.at(&["result", "resultType"]).is_some() {
            return;
        }
        let wants_tasks = match call.method() {
            Some(Method::ListTools) => self.catalog.has_tool_that_needs_task(),
            // The host has called without a list, and the TypeScript SDK refuses so.
            Some(Method::CallTool) => {
                reply.is_tool_error() && reply.json().view().text().contains("taskSupport")
            }
            _ => false,
        };
        if wants_tasks {
            self.era.suspect_legacy();
        }
    }
}
