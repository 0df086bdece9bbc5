//! Brings the server's notifications to the host, in the host's era.

use super::suspensions::Suspensions;
use crate::bridge::calls::{Call, Change, OwnCall, Owner, Subscription};
use crate::bridge::context::{Context, View};
use crate::bridge::terms::{Dialect, Era, Lane};
use crate::bridge::translate::meta;
use crate::bridge::translate::modern_host::{asked_log_rank, log_rank};
use crate::rpc::{Id, Message, Method};

/// `source` is the call on whose stream the notification came.
pub fn relay<'a>(
    source: &'a Call,
    notification: Message,
    suspensions: &Suspensions,
    cx: &mut Context<'a>,
) {
    let subject = subject_of(source, &notification, cx);
    if let Some(subject) = subject
        && notification.is(Method::Progress)
    {
        cx.change(subject, Change::Progress);
        // For the host, that request is over.
        if matches!(subject.owner(), Owner::Detached(_)) {
            return;
        }
    }
    let notification = match source.renamed_subscription() {
        Some(id) => meta::retag_subscription(notification, id),
        None => notification,
    };
    let is_from_modern_server = source
        .attempt()
        .is_some_and(|attempt| attempt.dialect == Dialect::Modern);
    if is_from_modern_server {
        relay_from_modern_server(source, notification, cx);
    } else if cx.host.era() == Era::Modern {
        relay_to_modern_host(subject, notification, suspensions, cx);
    } else {
        cx.publish(&notification);
    }
}

/// Tells the host of a change: a modern host only within the subscriptions that want it.
pub fn announce(notification: &Message, cx: &mut Context<'_>) {
    if cx.host.era() == Era::Legacy {
        cx.publish(notification);
        return;
    }
    for call in cx.calls.active() {
        if let (Some(subscription), Some(id)) = (call.subscription(), call.id())
            && wants(subscription, notification)
        {
            cx.publish(&meta::tag_subscription(notification.clone(), id));
        }
    }
}

/// The request that a notification is about: the one on whose stream it came, or else the one with
/// its progress token.
fn subject_of<'a>(source: &'a Call, notification: &Message, view: &View<'a>) -> Option<&'a Call> {
    if source.lane() == Lane::Calls {
        return Some(source);
    }
    let token = Id::read(notification.at(&["params", "progressToken"])?)?;
    let token_of = |call: &Call| Id::read(call.message()?.progress_token()?);
    let mut calls = view.calls.active();
    calls.find(|call| token_of(call).as_ref() == Some(&token))
}

fn relay_from_modern_server(source: &Call, notification: Message, cx: &mut Context<'_>) {
    if source.lane() == Lane::Subscriptions && notification.is(Method::ListenAcknowledged) {
        // We may have acknowledged it already, from the stored lists.
        if source.subscription().is_some() {
            return;
        }
        let subscription = Subscription {
            lists: meta::subscribed_lists(&notification),
            resources: Vec::new(),
        };
        cx.change(source, Change::Acknowledge(subscription));
    }
    if !source.is_own(OwnCall::Listen) {
        cx.publish(&notification);
    } else if !notification.is(Method::ListenAcknowledged) {
        // A legacy host knows nothing of our subscription.
        cx.publish(&notification.edited(|json| meta::without(json, meta::SUBSCRIPTION)));
    }
}

/// A modern host gets only what it has asked for.
fn relay_to_modern_host(
    subject: Option<&Call>,
    notification: Message,
    suspensions: &Suspensions,
    cx: &mut Context<'_>,
) {
    let subject = subject.filter(|call| call.lane() == Lane::Calls);
    match notification.method() {
        Some(Method::Progress) => {
            let request = subject.and_then(|call| suspensions.open_request(call));
            if let Some(token) = request.and_then(Message::progress_token) {
                cx.publish(
                    &notification.edited(|json| json.with(&["params", "progressToken"], token)),
                );
            }
        }
        Some(Method::LogMessage) => {
            let subject = subject.or_else(|| only_call_in_flight(cx));
            let asked = subject.and_then(|call| asked_log_rank(suspensions.open_request(call)?));
            let level = notification
                .string_at(&["params", "level"])
                .and_then(|level| log_rank(&level));
            if asked.is_some() && level >= asked {
                cx.publish(&notification);
            }
        }
        // The modern era has retired these.
        Some(Method::ElicitationComplete | Method::TaskStatus) => {}
        Some(method) if method.name().ends_with("/list_changed") => announce(&notification, cx),
        Some(Method::ResourceUpdated) => announce(&notification, cx),
        _ => cx.publish(&notification),
    }
}

fn only_call_in_flight<'a>(view: &View<'a>) -> Option<&'a Call> {
    let mut calls = view
        .calls
        .active()
        .filter(|call| call.lane() == Lane::Calls && call.is_in_flight());
    let first = calls.next()?;
    calls.next().is_none().then_some(first)
}

fn wants(subscription: &Subscription, notification: &Message) -> bool {
    if let Some(list) = notification.method().and_then(Method::changed_list) {
        return subscription.lists.contains(&list);
    }
    let Some(uri) = notification.string_at(&["params", "uri"]) else {
        return false;
    };
    subscription
        .resources
        .iter()
        .any(|watched| is_within(&uri, watched))
}

/// An update may name a part of the resource that is being watched.
fn is_within(uri: &str, watched: &str) -> bool {
    let Some(rest) = uri.strip_prefix(watched) else {
        return false;
    };
    rest.is_empty() || watched.ends_with('/') || rest.starts_with(['/', '#', '?'])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bridge::testing::*;

    #[test]
    fn an_update_may_name_a_part_of_a_watched_resource() {
        assert!(is_within("file:///a/b", "file:///a"));
        assert!(!is_within("file:///ab", "file:///a"));
    }

    #[test]
    fn a_modern_host_without_a_subscription_hears_of_no_change() {
        let changed = Message::notification(Method::ToolsChanged, json!({}));
        let mut rig = Rig::new();
        announce(&changed, &mut rig.shared.context());
        assert_eq!(rig.published().len(), 1);
        rig.modern_request("tools/list", json!({}));
        announce(&changed, &mut rig.shared.context());
        assert!(rig.published().is_empty());
    }
}
