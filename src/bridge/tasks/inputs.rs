//! The questions of a modern server's task. Each poll repeats those that are open, and the host is
//! asked each of them once.

use std::collections::BTreeMap;

use crate::bridge::context::Context;
use crate::bridge::terms::Era;
use crate::bridge::translate::legacy_host::request_for;
use crate::rpc::{Id, Json, JsonBuf, Message};

/// For one poll, and for the whole task.
const MAX_OPEN: usize = 64;
const MAX_IN_ALL: usize = 1024;
const MAX_KEY_BYTES: usize = 4096;

/// By the server's key.
#[derive(Default)]
pub struct Inputs(BTreeMap<String, Input>);

enum Input {
    Unasked(JsonBuf),
    Asked(Id),
    /// The answer goes out again if the update that carries it fails.
    Answered(JsonBuf),
    Over,
}

impl Inputs {
    /// Takes the questions that are open now, and takes back from the host those that no longer
    /// are. Returns false if there are too many.
    pub fn update(&mut self, open: Json<'_>, cx: &mut Context<'_>) -> bool {
        let mut keys = Vec::new();
        for (key, question) in open.members().take(MAX_OPEN + 1) {
            let key = key.string().unwrap_or_default().into_owned();
            if key.len() > MAX_KEY_BYTES {
                return false;
            }
            self.0
                .entry(key.clone())
                .or_insert_with(|| Input::Unasked(question.to_buf()));
            keys.push(key);
        }
        for (key, input) in &mut self.0 {
            if !keys.contains(key) {
                input.close(cx);
            }
        }
        keys.len() <= MAX_OPEN && self.0.len() <= MAX_IN_ALL
    }

    /// Whether the task waits for the host.
    pub fn are_open(&self) -> bool {
        let mut inputs = self.0.values();
        inputs.any(|input| matches!(input, Input::Unasked(_) | Input::Asked(_)))
    }

    /// The requests for the questions that the host has not had yet.
    pub fn ask(&mut self, cx: &mut Context<'_>) -> Vec<Message> {
        let mut requests = Vec::new();
        for input in self.0.values_mut() {
            if let Input::Unasked(question) = input {
                let id = cx.fresh_id();
                requests.push(request_for(question.view(), &id));
                *input = Input::Asked(id);
            }
        }
        requests
    }

    /// Returns false unless the answer is to one of these questions.
    pub fn take_answer(&mut self, answer: &Message) -> bool {
        for input in self.0.values_mut() {
            if let Input::Asked(id) = &*input
                && answer.id() == Some(id)
            {
                *input = match answer.at(&["result"]) {
                    Some(result) => Input::Answered(result.to_buf()),
                    None => Input::Over,
                };
                return true;
            }
        }
        false
    }

    /// The `inputResponses` that the server has yet to acknowledge, if there are any.
    pub fn responses(&self) -> Option<JsonBuf> {
        let mut responses: Option<JsonBuf> = None;
        for (key, input) in &self.0 {
            if let Input::Answered(answer) = input {
                let earlier = responses.as_ref().map_or(Json::EMPTY, JsonBuf::view);
                responses = Some(earlier.with(&[key], answer));
            }
        }
        responses
    }

    /// The server has acknowledged this `tasks/update`.
    pub fn delivered(&mut self, update: &Message) {
        let responses = update.at(&["params", "inputResponses"]);
        for (key, _) in responses.unwrap_or(Json::EMPTY).members() {
            self.0
                .insert(key.string().unwrap_or_default().into_owned(), Input::Over);
        }
    }

    pub fn close_all(&mut self, cx: &mut Context<'_>) {
        for input in self.0.values_mut() {
            input.close(cx);
        }
    }
}

impl Input {
    /// No dialog should stay open for a question that is over. A modern host cannot be told.
    fn close(&mut self, cx: &mut Context<'_>) {
        if let (Self::Asked(id), Era::Legacy) = (&*self, cx.host.era()) {
            cx.withdraw_request(id);
        }
        *self = Self::Over;
    }
}
