//! What the host has asked the server to remember: a log level, and resources to watch.
//!
//! A new session knows neither, so we tell it again. Its calls wait until it has been told.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::sessions::Sessions;
use crate::bridge::calls::{Binding, Call, NewCall, OwnCall, Owner};
use crate::bridge::context::Context;
use crate::bridge::terms::{SessionEpoch, SessionKey};
use crate::rpc::{Message, Method, excerpt};

const MAX_SUBSCRIPTIONS: usize = 1024;
const MAX_URI_BYTES: usize = 8192;

#[derive(Default)]
pub struct Preferences {
    log_level: Option<String>,
    subscriptions: BTreeSet<String>,
    /// For each session: the epoch that is being told, and how many requests are unanswered.
    unanswered: BTreeMap<SessionKey, (u32, usize)>,
}

// What other components may ask.
impl Preferences {
    pub fn log_level(&self) -> Option<&str> {
        self.log_level.as_deref()
    }

    pub fn subscriptions(&self) -> &BTreeSet<String> {
        &self.subscriptions
    }

    pub fn is_restoring(&self, session: SessionEpoch) -> bool {
        let unanswered = self.unanswered.get(&session.key);
        unanswered.is_some_and(|(epoch, count)| *epoch == session.epoch && *count > 0)
    }
}

impl Preferences {
    /// Notes what a request of the host's has changed in the default session.
    pub(super) fn learn(&mut self, request: &Message, sessions: &Sessions, cx: &mut Context<'_>) {
        let param = |key| request.string_at(&["params", key]).unwrap_or_default();
        match request.method() {
            Some(Method::SetLogLevel) => {
                self.set_log_level(&param("level"), Some(SessionKey::Default), sessions, cx);
            }
            Some(Method::Subscribe) => {
                add_subscription(&mut self.subscriptions, &param("uri"));
            }
            Some(Method::Unsubscribe) => {
                self.subscriptions.remove(&*param("uri"));
            }
            _ => {}
        }
    }

    /// Tells every open session, except one that knows already.
    pub(super) fn set_log_level(
        &mut self,
        level: &str,
        knows: Option<SessionKey>,
        sessions: &Sessions,
        cx: &mut Context<'_>,
    ) {
        self.log_level = Some(excerpt(level));
        for key in sessions.keys() {
            if sessions.is_open(key) && Some(key) != knows {
                self.tell(
                    sessions.epoch(key),
                    Method::SetLogLevel,
                    json!({"level": level}),
                    cx,
                );
            }
        }
    }

    /// Tells the default session of the difference, if it is open.
    pub(super) fn set_subscriptions(
        &mut self,
        wanted: BTreeSet<String>,
        sessions: &Sessions,
        cx: &mut Context<'_>,
    ) {
        let before = std::mem::replace(&mut self.subscriptions, wanted.clone());
        if !sessions.is_open(SessionKey::Default) {
            return;
        }
        let session = sessions.epoch(SessionKey::Default);
        for uri in before.difference(&wanted) {
            self.tell(session, Method::Unsubscribe, json!({"uri": uri}), cx);
        }
        for uri in wanted.difference(&before) {
            self.tell(session, Method::Subscribe, json!({"uri": uri}), cx);
        }
    }

    /// Tells a new session everything.
    pub(super) fn restore(&mut self, session: SessionEpoch, cx: &mut Context<'_>) {
        if let Some(level) = self.log_level.clone() {
            self.tell(session, Method::SetLogLevel, json!({"level": level}), cx);
        }
        if session.key == SessionKey::Default {
            for uri in self.subscriptions.clone() {
                self.tell(session, Method::Subscribe, json!({"uri": uri}), cx);
            }
        }
    }

    /// One of our requests has ended. A refusal counts too, since calls must not wait for ever.
    pub(super) fn request_ended(&mut self, call: &Call) {
        if let Binding::Epoch(session) = call.binding()
            && let Some((epoch, count)) = self.unanswered.get_mut(&session.key)
            && *epoch == session.epoch
        {
            *count = count.saturating_sub(1);
        }
    }

    fn tell(&mut self, session: SessionEpoch, method: Method, params: Value, cx: &mut Context<'_>) {
        let (epoch, count) = self.unanswered.entry(session.key).or_default();
        if *epoch != session.epoch {
            *epoch = session.epoch;
            *count = 0;
        }
        *count += 1;
        let request = Message::request(cx.fresh_id(), method, params);
        let owner = Owner::Server(OwnCall::Restore);
        cx.submit(NewCall::in_session(
            owner,
            request,
            session,
            session.key.route(),
        ));
    }
}

/// Adds a resource within our limits. Returns whether the set holds it now.
pub fn add_subscription(subscriptions: &mut BTreeSet<String>, uri: &str) -> bool {
    if subscriptions.len() < MAX_SUBSCRIPTIONS && uri.len() <= MAX_URI_BYTES {
        subscriptions.insert(uri.into());
    }
    subscriptions.contains(uri)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bridge::testing::*;

    #[test]
    fn the_session_is_told_only_of_the_subscriptions_that_changed() {
        let mut rig = Rig::in_session();
        let subscribe = |rig: &mut Rig, uris: &[&str]| {
            let uris = uris.iter().map(|uri| uri.to_string()).collect();
            rig.server
                .set_subscriptions(uris, &mut rig.shared.context());
            rig.apply_effects();
        };
        subscribe(&mut rig, &["a"]);
        rig.answer_own(OwnCall::Restore, 200, result(json!({})));
        subscribe(&mut rig, &["a", "b"]);
        let [request] = rig.own_calls(OwnCall::Restore)[..] else {
            panic!("there is not exactly one request");
        };
        assert_eq!(
            value(rig.call(request).message().unwrap().json())["params"]["uri"],
            "b"
        );
    }

    #[test]
    fn subscriptions_are_bounded() {
        let mut uris: BTreeSet<String> = (0..MAX_SUBSCRIPTIONS).map(|n| n.to_string()).collect();
        assert!(add_subscription(&mut uris, "0"));
        assert!(!add_subscription(&mut uris, "one more"));
    }
}
