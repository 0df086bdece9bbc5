//! Acts as a host for the subcommands. It starts a real bridge and talks to that, so
//! these commands reach a server in just the way that a host does.

mod process;

use std::time::{Duration, Instant};
use std::{io, mem};

use serde_json::{Value, json};

use self::process::BridgeProcess;
pub use self::process::SideMessage;
use super::form;
use super::host_era::{self, HostEra};
use super::inner_bridge::BridgeOptions;
use super::input::{Input, InputLine};
use super::request_error::RequestError;
use super::terminal::{self, warn};
use crate::rpc::{Id, Json, JsonBuf, JsonText, Kind, Level, Message, Method, code};

/// How often a modern server may answer a request with "ask again".
const MAX_ROUNDS: usize = 16;
/// How often we look for Ctrl-C while we wait for the user.
const SIGNAL_CHECK_PAUSE: Duration = Duration::from_millis(20);

pub struct Session<'a> {
    bridge: BridgeProcess<'a>,
    input: Input,
    last_id: u64,
    /// The era that it speaks now.
    era: HostEra,
    /// Whether the server's questions are put to the user.
    asks: bool,
    /// Whether the next question is the bridge's own, about a call that it holds back.
    expects_confirmation: bool,
    /// Whether that question got no yes, so that the last call never left.
    was_held_back: bool,
    /// The least severe of the server's log messages that we ask for.
    log_level: Option<&'static str>,
    /// Whether the server has said so since [`Self::take_tools_changed`].
    tools_changed: bool,
    /// What it tells the server that it can do.
    capabilities: Value,
    /// The result with which the server opened the session.
    opening: Option<JsonBuf>,
}

impl<'a> Session<'a> {
    pub fn start(
        options: &BridgeOptions,
        on_side_message: impl FnMut(SideMessage) + 'a,
    ) -> io::Result<Self> {
        Ok(Self {
            bridge: BridgeProcess::start(options, on_side_message)?,
            input: Input::unlimited(),
            was_held_back: false,
            last_id: 0,
            era: HostEra::Legacy,
            asks: false,
            expects_confirmation: false,
            log_level: None,
            tools_changed: false,
            capabilities: json!({}),
            opening: None,
        })
    }

    /// Offers the server to ask the user questions. Call it before [`Self::open`].
    pub fn ask_on_terminal(&mut self) {
        self.asks = true;
        self.capabilities["elicitation"] = json!({"form": {}, "url": {}});
    }

    /// For a session that only lists. Call it before [`Self::open`].
    pub fn declare_every_capability(&mut self) {
        self.capabilities =
            json!({"elicitation": {"form": {}, "url": {}}, "roots": {}, "sampling": {}});
    }

    /// The server's instructions, exactly as it sent them.
    pub fn instructions(&self) -> Option<Json<'_>> {
        self.opening.as_ref()?.at(&["instructions"])
    }

    /// Asks for the server's log messages at the user's `level`. `server` is what [`Self::open`] returned.
    pub fn ask_for_logs(
        &mut self,
        server: &Value,
        level: Option<Level>,
    ) -> Result<(), RequestError> {
        self.log_level = level.map(|level| match level {
            Level::Error => "error",
            Level::Warn => "warning",
            Level::Info => "info",
            Level::Debug => "debug",
        });
        // In the modern era, each request names the level.
        let has_logs = !server["capabilities"]["logging"].is_null();
        if self.era == HostEra::Modern || self.log_level.is_none() || !has_logs {
            return Ok(());
        }
        match self.request(Method::SetLogLevel.name(), json!({"level": self.log_level})) {
            // Tools can be called without it.
            Ok(_) | Err(RequestError::Rpc(_)) => Ok(()),
            Err(interrupted) => Err(interrupted),
        }
    }

    /// Whether the server has announced a change of its tools since this was last asked.
    pub fn take_tools_changed(&mut self) -> bool {
        mem::take(&mut self.tools_changed)
    }

    /// Whether there is a terminal to put questions on.
    pub fn can_ask(&self) -> bool {
        self.asks
    }

    /// Whether the user was asked to confirm the last call, and did not.
    pub fn was_held_back(&self) -> bool {
        self.was_held_back
    }

    /// Call it before the first prompt for [`Self::serve_until_line`].
    pub fn start_reading_lines(&mut self, max_bytes: usize) {
        self.input.limit_lines(max_bytes);
        self.input.start();
    }

    pub fn forget_typed_lines(&mut self) {
        self.input.forget();
    }

    /// Calls a tool, and leaves the terminal ready for its result.
    ///
    /// With `needs_confirmation`, the bridge asks before the server hears of the call. That is how
    /// we know whose question the first one is: a server could imitate any mark on it.
    pub fn call_tool(
        &mut self,
        params: JsonBuf,
        needs_confirmation: bool,
    ) -> Result<JsonBuf, RequestError> {
        self.expects_confirmation = needs_confirmation;
        self.was_held_back = false;
        let reply = self.request("tools/call", params);
        self.expects_confirmation = false;
        self.bridge.show(SideMessage::MakeRoom);
        reply
    }

    /// Waits for a line of stdin, and meanwhile answers pings and shows log messages. `prompt` is
    /// shown on a terminal.
    pub fn serve_until_line(&mut self, prompt: &str) -> Result<InputLine, RequestError> {
        let is_interactive = terminal::is_interactive();
        if is_interactive {
            terminal::prompt(prompt);
        }
        let mut pause = SIGNAL_CHECK_PAUSE;
        loop {
            let line = self.input.next_line(pause).map_err(unreadable)?;
            if is_interactive
                && line.is_none()
                && let Some(typed) = self.input.half_typed()
            {
                let shown = format!("{prompt} {typed}");
                self.bridge.show(SideMessage::Typing(Some(shown)));
            }
            let served = self.serve_what_has_come();
            self.bridge.show(SideMessage::Typing(None));
            pause = if served? {
                Duration::ZERO
            } else {
                SIGNAL_CHECK_PAUSE
            };
            if let Some(line) = line {
                return Ok(line);
            }
        }
    }

    /// Returns whether anything had come.
    fn serve_what_has_come(&mut self) -> Result<bool, RequestError> {
        let was_busy = self.bridge.wait_and_read(Some(Instant::now()))?;
        self.bridge.check_signals()?;
        // Stdin is in use, so no question can be put.
        let asks = mem::take(&mut self.asks);
        while let Some(message) = self.bridge.next_message() {
            self.take_side_message(message)?;
        }
        self.asks = asks;
        Ok(was_busy)
    }

    /// From now on, Ctrl-C cancels the request that is waiting.
    pub fn catch_signals(&mut self) -> io::Result<()> {
        self.bridge.catch_signals()
    }

    /// Opens the session as a host of that era does. Returns what the server says of itself, in
    /// the shape of a result of `initialize`.
    pub fn open(&mut self, era: HostEra) -> Result<Value, RequestError> {
        if era == HostEra::Modern
            && let Some(server_info) = self.discover()?
        {
            return Ok(server_info);
        }
        self.initialize()
    }

    pub fn era(&self) -> HostEra {
        self.era
    }

    /// Opens the session in the modern era. `None` if the server refuses that era.
    pub fn discover(&mut self) -> Result<Option<Value>, RequestError> {
        self.era = HostEra::Modern;
        match self.request("server/discover", json!({})) {
            Ok(result) => {
                let result = self.opening.insert(result);
                Ok(host_era::as_initialize_result(&to_value(result)))
            }
            // A legacy server may refuse the probe in any way, but it has to have answered.
            Err(RequestError::Rpc(error)) if error.is_servers_refusal() => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Opens the session in the legacy era, and returns the result of `initialize`.
    pub fn initialize(&mut self) -> Result<Value, RequestError> {
        self.era = HostEra::Legacy;
        let params = host_era::initialize_params(&self.capabilities);
        let result = self.request("initialize", params)?;
        let initialized = Message::notification("notifications/initialized", json!({}));
        self.bridge.send(&initialized);
        Ok(to_value(self.opening.insert(result)))
    }

    /// Sends a request in the session's era, and waits for its result.
    pub fn request(
        &mut self,
        method: &str,
        params: impl Into<JsonBuf>,
    ) -> Result<JsonBuf, RequestError> {
        match self.era {
            HostEra::Legacy => self.exchange(method, params.into()),
            HostEra::Modern => self.modern_request(method, params.into()),
        }
    }

    /// A modern server may answer `input_required`, to be asked again with its `requestState` and
    /// the answers to its questions.
    fn modern_request(&mut self, method: &str, params: JsonBuf) -> Result<JsonBuf, RequestError> {
        let params = host_era::with_modern_meta(params, &self.capabilities);
        let level = self.log_level.map(Value::from);
        let params = params.with_some(&["_meta", "io.modelcontextprotocol/logLevel"], level);
        let mut next_params = params.clone();
        for _ in 0..MAX_ROUNDS {
            let result = self.exchange(method, next_params)?;
            let view = result.view();
            if view.string_at(&["resultType"]).as_deref() != Some("input_required") {
                return Ok(result);
            }
            next_params = params.with_some(&["requestState"], view.get("requestState"));
            for (key, question) in to_value(&result)["inputRequests"]
                .as_object()
                .into_iter()
                .flatten()
            {
                if !self.asks || question["method"] != Method::Elicit.name() {
                    let cause = "the server asks for input, which this command line cannot give";
                    return Err(RequestError::local(
                        cause,
                        "run `call` in a terminal, or use a host",
                    ));
                }
                let answer = self.ask_user(&question["params"])?;
                next_params = next_params.with(&["inputResponses", key], answer);
            }
        }
        let cause = format!("the server put the request off {MAX_ROUNDS} times");
        Err(RequestError::local(&cause, "try again later"))
    }

    /// Sends one message, and waits for its reply.
    fn exchange(&mut self, method: &str, params: impl JsonText) -> Result<JsonBuf, RequestError> {
        self.last_id += 1;
        let id = Id::text(format!("cli-{}", self.last_id));
        self.bridge
            .send(&Message::request(id.clone(), method, params));
        let reply = self.wait_for_reply(&id).inspect_err(|_| self.cancel(&id))?;
        result_of(&reply)
    }

    fn wait_for_reply(&mut self, id: &Id) -> Result<Message, RequestError> {
        loop {
            let message = self.bridge.receive()?;
            match message.kind() {
                Kind::Request | Kind::Notification => self.take_side_message(message)?,
                _ if message.id() == Some(id) => return Ok(message),
                _ => {}
            }
        }
    }

    fn take_side_message(&mut self, message: Message) -> Result<(), RequestError> {
        match message.kind() {
            Kind::Request => self.answer(&message)?,
            Kind::Notification => {
                self.tools_changed |= message.is(Method::ToolsChanged);
                self.bridge.show(SideMessage::Notification(message));
            }
            // The late reply to a request that was cancelled.
            _ => {}
        }
        Ok(())
    }

    fn cancel(&mut self, id: &Id) {
        let params = JsonBuf::from(json!({"reason": "the user interrupted it"}));
        let params = params.with(&["requestId"], id);
        self.bridge
            .send(&Message::notification("notifications/cancelled", params));
    }

    /// Answers a request from the server.
    fn answer(&mut self, request: &Message) -> Result<(), RequestError> {
        let Some(id) = request.id() else {
            return Ok(());
        };
        if request.is(Method::Ping) {
            self.bridge.send(&Message::result(id, json!({})));
        } else if request.is(Method::ListRoots) && self.capabilities["roots"].is_object() {
            self.bridge.send(&Message::result(id, json!({"roots": []})));
        } else if self.asks && request.is(Method::Elicit) {
            let answer = self.ask_user(&to_value(request.json())["params"])?;
            self.bridge.send(&Message::result(id, answer));
        } else {
            let message = "a command line cannot answer this";
            let error = json!({"code": code::METHOD_NOT_FOUND, "message": message});
            self.bridge.send(&Message::error(id, error));
        }
        Ok(())
    }

    fn ask_user(&mut self, question: &Value) -> Result<Value, RequestError> {
        self.bridge.show(SideMessage::MakeRoom);
        self.input.start_question().map_err(unreadable)?;
        let is_ours = form::is_confirmation(question) && mem::take(&mut self.expects_confirmation);
        if !is_ours {
            return form::ask(question, &mut |prompt| self.read_answer(prompt));
        }
        self.was_held_back = true;
        let answer = form::confirm_call(question, &mut |prompt| self.read_answer(prompt))?;
        self.was_held_back = answer["action"] != "accept";
        Ok(answer)
    }

    /// `None` at the end of stdin.
    fn read_answer(&mut self, prompt: &str) -> Result<Option<String>, RequestError> {
        terminal::prompt(prompt);
        loop {
            self.bridge.check_signals()?;
            let answer = self.input.next_answer(SIGNAL_CHECK_PAUSE);
            match answer.map_err(unreadable)? {
                None => {}
                Some(InputLine::End) => return Ok(None),
                Some(InputLine::Whole(bytes)) => {
                    return Ok(Some(String::from_utf8_lossy(&bytes).trim().into()));
                }
                Some(InputLine::TooLong(problem)) => {
                    warn(problem.cause);
                    terminal::prompt(prompt);
                }
            }
        }
    }
}

fn unreadable(error: io::Error) -> RequestError {
    let cause = format!("stdin cannot be read: {error}");
    RequestError::local(&cause, "give it a terminal, a pipe or a file")
}

fn result_of(reply: &Message) -> Result<JsonBuf, RequestError> {
    if let Some(result) = reply.at(&["result"]) {
        return Ok(result.to_buf());
    }
    let error = to_value(reply.json())["error"].take();
    Err(RequestError::from_reply(error))
}

/// A tree to read from. JSON allows more than a tree holds, so half an emoji becomes U+FFFD, and
/// a number such as `1e999` or what is nested very deeply becomes null.
pub fn to_value(json: &JsonBuf) -> Value {
    const MAX_DEPTH: usize = 16;
    fn convert(json: Json<'_>, depth: usize) -> Value {
        match serde_json::from_str(json.text()) {
            Ok(value) => value,
            Err(_) if depth == MAX_DEPTH => Value::Null,
            Err(_) if json.is_array() => {
                json.items().map(|item| convert(item, depth + 1)).collect()
            }
            Err(_) if json.is_object() => json
                .members()
                .map(|(key, value)| (key.string().unwrap_or_default(), convert(value, depth + 1)))
                .collect(),
            Err(_) => json.string().into(),
        }
    }
    convert(json.view(), 0)
}
