//! What is changed in a reply on its way to the host, and in which order.

use super::calls::{Call, Phase};
use super::terms::{Dialect, Era, Ticket};
use super::tools::{Findings, ToolList, edits, mend, portable};
use super::translate::headers;
use super::{Bridge, guards, pages, tasks};
use crate::rpc::{Message, Method, Node};

impl Bridge {
    /// Every reply for the host passes here, whether from the server or from the stored lists.
    pub(super) fn edit_reply(&mut self, ticket: Ticket, reply: Message) -> Message {
        let reply = self.complete_list(ticket, reply);
        let cx = &mut self.shared.context();
        match cx.calls.get(ticket).and_then(Call::method) {
            Some(Method::ListTools) => self.edit_tool_list(ticket, reply),
            Some(Method::Initialize | Method::Discover) => {
                self.guards.lock.withhold_instructions(reply, cx)
            }
            Some(method) if cx.config.text_results => match method.name() {
                "tools/call" | "tasks/result" => edits::with_structure_as_text(reply, &["result"]),
                "tasks/get" => edits::with_structure_as_text(reply, &["result", "result"]),
                _ => reply,
            },
            _ => reply,
        }
    }

    /// Gives a list the pages that belong to it, and the hints that the host's era requires.
    fn complete_list(&mut self, ticket: Ticket, mut reply: Message) -> Message {
        let cx = &mut self.shared.context();
        let Some(call) = cx.calls.get(ticket) else {
            return reply;
        };
        let (Some(request), Some(method)) = (call.message(), call.method()) else {
            return reply;
        };
        // The server's pages have been mended as they came, but an earlier release may have stored these.
        if !matches!(call.phase(), Phase::Returned(_)) {
            reply = self.pages.mend(request, reply, cx);
            while let Some(request) = self.pages.next_request(call, &reply, cx)
                && let Some(page) = self.stored_lists.later_page(&request, call.era())
            {
                self.pages.keep(call, reply);
                reply = self.pages.mend(&request, page, cx);
            }
        }
        reply = self.pages.join(call, reply);
        if call.era() == Era::Modern && self.server.era().dialect_of(call, cx) == Dialect::Modern {
            reply = pages::with_cache_hints(method, reply, cx);
        }
        reply
    }

    /// The edits to a list of tools, in their order. The guards come first, to see what the server sent.
    fn edit_tool_list(&mut self, ticket: Ticket, mut reply: Message) -> Message {
        let cx = &mut self.shared.context();
        let Some(call) = cx.calls.get(ticket) else {
            return reply;
        };
        let config = cx.config;
        let is_modern = self.server.era().dialect_of(call, cx) == Dialect::Modern;
        let is_stored = !matches!(call.phase(), Phase::Returned(_));
        let may_be_translated = call.era() == Era::Legacy && (is_modern || is_stored);
        let is_for_host = !config.shows_tools_as_sent;
        if config.policy.has_guards() {
            reply = guards::with_single("tools", reply);
        }
        let list_bytes = reply.bytes();
        let inspect = |tool: Node<'_>| Findings {
            needs_mending: is_for_host && !mend::is_valid(tool, call.era()),
            rewritten: if config.portable_tools {
                portable::rewritten(tool, list_bytes)
            } else {
                None
            },
        };
        ToolList::edit(reply, inspect, |list| {
            let mut warnings = Vec::new();
            if config.policy.has_guards() {
                self.guards.filter(list, cx);
            }
            // This comes before mending, which changes what a reference to a schema's root means.
            if config.portable_tools {
                portable::rewrite_all(list);
            }
            if is_modern && list.mentions(headers::ANNOTATION) {
                warnings.extend(edits::drop_invalid_header_tools(list));
            }
            if is_for_host && may_be_translated && list.mentions("outputSchema") {
                list.edit_each(edits::without_non_object_output_schema);
            }
            if config.hides_output_schemas {
                list.edit_each(edits::without_output_schema);
            }
            if is_for_host && !cx.host.has_legacy_tasks() && list.mentions("taskSupport") {
                tasks::hide_support(list);
            }
            warnings.extend(edits::drop_nameless(list));
            warnings.extend(edits::mend_all(list, call.era()));
            if config.detach_after.is_some() {
                self.detach.add_tool(list);
            }
            if config.portable_tools {
                warnings.extend(self.names.rename(list));
            }
            for warning in warnings {
                cx.log_once(warning);
            }
        })
    }
}
