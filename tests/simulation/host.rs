//! A host of either era that bursts, cancels, reuses ids, sends rubbish and answers late.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::guards::SHIFTY;
use crate::promises::handle_in;
use crate::rng::Rng;

/// After this many waits for a detached call, the model forgets it.
const MAX_WAITS: u32 = 4;

#[derive(Default)]
pub struct Host {
    pub modern: bool,
    /// Whether it keeps to the protocol.
    well_behaved: bool,
    started: bool,
    serial: u64,
    /// The server's requests that it has yet to answer, and the retries that it has yet to send.
    owed: Vec<Value>,
    sent: Vec<Value>,
    reused: Vec<Value>,
    initialized: bool,
    /// How often it has asked for the result of each detached call, by handle.
    waits: BTreeMap<String, u32>,
    /// The id of the call that `try_again` last made.
    latest_try: u64,
    /// What became of the last request that it sent.
    pub latest_call: CallResult,
}

#[derive(Clone, Copy, Default)]
pub enum CallResult {
    Result,
    NoSlot,
    StillRunning,
    #[default]
    Error,
}

impl Host {
    pub fn new(modern: bool, well_behaved: bool) -> Self {
        Self {
            modern,
            well_behaved,
            ..Self::default()
        }
    }

    pub fn has_answers(&self) -> bool {
        !self.owed.is_empty()
    }

    pub fn next_answer(&mut self, rng: &mut Rng) -> Value {
        let mut answer = self.owed.swap_remove(rng.below(self.owed.len()));
        let decline = json!({"action": "decline"});
        let is_for_the_guard = answer["params"]["inputResponses"]["mcp-ferry-confirm"].is_object();
        match rng.below(8) {
            0 | 1 if answer["result"].is_object() => answer["result"] = decline,
            0 | 1 if is_for_the_guard => {
                answer["params"]["inputResponses"]["mcp-ferry-confirm"] = decline
            }
            // It passes the yes off as one for another call.
            2 if is_for_the_guard && !self.well_behaved => {
                answer["params"]["arguments"]["mark"] = answer["id"].clone()
            }
            _ => {}
        }
        answer
    }

    pub fn next_lines(&mut self, rng: &mut Rng) -> Vec<Value> {
        if !std::mem::replace(&mut self.started, true) && (self.well_behaved || rng.percent(90)) {
            if self.modern {
                return vec![self.request(rng.pick(&["server/discover", "tools/list"]), json!({}))];
            }
            return self.handshake();
        }
        let earlier = json!(1 + rng.below(self.serial as usize + 1));
        match rng.below(if self.well_behaved { 14 } else { 20 }) {
            0..=6 => vec![self.call(rng)],
            7 => (0..2 + rng.below(6)).map(|_| self.call(rng)).collect(),
            8 => vec![self.request("tools/list", json!({}))],
            9 if self.modern => {
                let filter =
                    json!({"toolsListChanged": true, "resourceSubscriptions": ["file:///a"]});
                vec![self.request("subscriptions/listen", json!({"notifications": filter}))]
            }
            9 => vec![self.request("resources/subscribe", json!({"uri": "file:///a"}))],
            10 if !self.modern => {
                vec![self.request(
                    rng.pick(&["ping", "logging/setLevel"]),
                    json!({"level": "info"}),
                )]
            }
            10 | 11 => vec![self.request("resources/read", json!({"uri": "file:///a"}))],
            12 => vec![Value::Array(
                (0..1 + rng.below(3)).map(|_| self.call(rng)).collect(),
            )],
            13 | 14 => {
                vec![
                    json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": earlier}}),
                ]
            }
            15 | 16 => {
                let mut call = self.call(rng);
                // Which of the two an `input_required` is for could not be told, so neither is continued.
                self.reused.push(earlier.clone());
                call["id"] = earlier;
                vec![call]
            }
            17 => vec![json!({"id": earlier, "method": 7})],
            18 => vec![json!({"jsonrpc": "2.0", "id": earlier, "result": {}})],
            _ => {
                let mut call = self.call(rng);
                call.as_object_mut().unwrap().remove("id");
                vec![call]
            }
        }
    }

    /// One call of `tool`, after the handshake if that has yet to succeed.
    pub fn try_again(&mut self, tool: &str) -> Vec<Value> {
        let mut lines = if self.modern || self.initialized {
            Vec::new()
        } else {
            self.handshake()
        };
        lines.push(self.call_of(tool));
        self.latest_try = self.serial;
        self.latest_call = CallResult::default();
        lines
    }

    pub fn receive(&mut self, message: &Value) {
        self.initialized |= message["result"]["capabilities"].is_object();
        // A wait for some earlier call may have followed the try, and says nothing of its slot.
        let is_about_it = message["id"] == self.serial || message["id"] == self.latest_try;
        let is_settled = matches!(self.latest_call, CallResult::NoSlot);
        if is_about_it && message["method"].is_null() && !is_settled {
            self.latest_call = match message["error"]["data"]["stage"].as_str() {
                Some("queue-full" | "queue-timeout") => CallResult::NoSlot,
                _ if message["result"]["mark"].is_u64() => CallResult::Result,
                _ if handle_in(message).is_some() => CallResult::StillRunning,
                _ => CallResult::Error,
            };
        }
        // The host that stands in after the end of the input has made no call, and waits for none.
        if let Some(handle) = handle_in(message)
            && self.started
        {
            let waits = self.waits.entry(handle.into()).or_default();
            *waits += 1;
            if *waits <= MAX_WAITS {
                let params = json!({"name": "wait_for_result", "arguments": {"handle": handle}});
                let wait = self.request("tools/call", params);
                self.owed.push(wait);
            }
        }
        if message["method"].is_string() && !message["id"].is_null() {
            self.owed
                .push(json!({"jsonrpc": "2.0", "id": message["id"], "result": yes()}));
        }
        if message["result"]["resultType"] == "input_required"
            && !self.reused.contains(&message["id"])
            && let Some(first) = self
                .sent
                .iter()
                .find(|request| request["id"] == message["id"])
                .cloned()
        {
            let keys = message["result"]["inputRequests"]
                .as_object()
                .unwrap()
                .keys();
            let mut params = first["params"].clone();
            params["inputResponses"] = keys.map(|key| (key.clone(), yes())).collect();
            params["requestState"] = message["result"]["requestState"].clone();
            let retry = self.request(first["method"].as_str().unwrap(), params);
            self.owed.push(retry);
        }
    }

    fn handshake(&mut self) -> Vec<Value> {
        let (capabilities, info) = (json!({"elicitation": {}}), json!({"name": "simulated"}));
        let params = json!({"protocolVersion": "2025-11-25", "capabilities": capabilities, "clientInfo": info});
        vec![
            self.request("initialize", params),
            json!({"jsonrpc": "2.0", "method": "notifications/initialized"}),
        ]
    }

    fn call(&mut self, rng: &mut Rng) -> Value {
        let tool = rng.pick(&["plain", "plain", "own", "asks", "denied", "risky", SHIFTY]);
        let mut call = self.call_of(tool);
        if rng.percent(15) {
            let (key, value) = rng.pick(&[
                ("project", "ours"),
                ("project", "theirs"),
                ("Project", "theirs"),
            ]);
            call["params"]["arguments"][key] = value.into();
            *self.sent.last_mut().unwrap() = call.clone();
        }
        call
    }

    /// Each call has a mark of its own, by which the server knows it under any id.
    fn call_of(&mut self, tool: &str) -> Value {
        let mark = self.serial + 1;
        self.request(
            "tools/call",
            json!({"name": tool, "arguments": {"mark": mark}, "_meta": {"progressToken": mark}}),
        )
    }

    fn request(&mut self, method: &str, mut params: Value) -> Value {
        if self.modern {
            params["_meta"]["io.modelcontextprotocol/protocolVersion"] = json!("2026-07-28");
            params["_meta"]["io.modelcontextprotocol/clientCapabilities"] =
                json!({"elicitation": {}});
        }
        self.serial += 1;
        self.sent
            .push(json!({"jsonrpc": "2.0", "id": self.serial, "method": method, "params": params}));
        self.sent.last().unwrap().clone()
    }
}

fn yes() -> Value {
    json!({"action": "accept", "content": {"allow": true}})
}
