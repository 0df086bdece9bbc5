//! The bridge that a session starts: its process and its pipes, and the signals that cut a wait short.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::process::{Child, Stdio};
use std::time::Instant;

use serde_json::{Value, json};

use crate::cli::inner_bridge::{self, BridgeOptions};
use crate::cli::request_error::RequestError;
use crate::cli::terminal::{eprint, escape_controls};
use crate::rpc::{Json, JsonBuf, Line, LineReader, Message, Method};
use crate::sys::{self, Executable, Handle, Interest, Poll, Signals, Stream};

pub struct BridgeProcess<'a> {
    child: Child,
    /// `None` once the pipe has ended.
    stdout: Option<Pipe>,
    stderr: Option<Pipe>,
    /// Read from `stdout`, and not yet handled.
    messages: VecDeque<Message>,
    signals: Option<Signals>,
    on_side_message: Box<dyn FnMut(SideMessage) + 'a>,
}

/// Something that the bridge says while a request waits for its reply.
pub enum SideMessage {
    Log(Value),
    Notification(Message),
    /// The terminal is about to be used for a question, a result or a line of the trace.
    MakeRoom,
    /// The prompt and the half-typed line that are on the screen, if they are.
    Typing(Option<String>),
}

struct Pipe {
    stream: Stream,
    lines: LineReader,
}

#[derive(Clone, Copy)]
enum Ready {
    Stdout,
    Stderr,
    Signal,
}

impl<'a> BridgeProcess<'a> {
    pub fn start(
        options: &BridgeOptions,
        on_side_message: impl FnMut(SideMessage) + 'a,
    ) -> io::Result<Self> {
        let mut executable = Executable::current()?;
        let mut command = executable.command()?;
        options.command_line.environment.pass_to(&mut command);
        // The bridge has to survive Ctrl-C, so that it can still deliver our cancellation.
        let mut child = sys::shield_from_ctrl_c(&mut command)
            .arg(inner_bridge::ARGUMENT)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        let mut process = Self {
            stdout: child.stdout.take().map(Pipe::new).transpose()?,
            stderr: child.stderr.take().map(Pipe::new).transpose()?,
            child,
            messages: VecDeque::new(),
            signals: None,
            on_side_message: Box::new(on_side_message),
        };
        process.write(&serde_json::to_vec(options)?);
        Ok(process)
    }

    pub fn show(&mut self, message: SideMessage) {
        (self.on_side_message)(message);
    }

    /// A message that has been read already.
    pub fn next_message(&mut self) -> Option<Message> {
        self.messages.pop_front()
    }

    pub fn catch_signals(&mut self) -> io::Result<()> {
        self.signals = Some(Signals::catch()?);
        Ok(())
    }

    pub fn check_signals(&self) -> Result<(), RequestError> {
        match self
            .signals
            .as_ref()
            .and_then(|signals| signals.take().stop)
        {
            Some(signal) => Err(RequestError::Interrupted(signal)),
            None => Ok(()),
        }
    }

    pub fn send(&mut self, message: &Message) {
        self.write(&[message.json().as_bytes(), b"\n"].concat());
    }

    /// A failure is ignored: if the bridge has gone, the next read reports that.
    fn write(&mut self, bytes: &[u8]) {
        if let Some(stdin) = &mut self.child.stdin {
            let _ = stdin.write_all(bytes);
        }
    }

    pub fn receive(&mut self) -> Result<Message, RequestError> {
        loop {
            if let Some(message) = self.messages.pop_front() {
                return Ok(message);
            }
            let has_ended = self.stdout.is_none() && self.stderr.is_none();
            if has_ended || self.wait_and_read(None).is_err() {
                let cause = "the bridge ended without a reply";
                return Err(RequestError::local(cause, "run it again with --debug"));
            }
            self.check_signals()?;
        }
    }

    /// Waits until the bridge writes something or a signal comes, and takes in what was written.
    /// Returns whether anything happened before `until`.
    pub fn wait_and_read(&mut self, until: Option<Instant>) -> io::Result<bool> {
        let events = self.wait(until)?;
        for ready in &events {
            match ready {
                Ready::Stdout => {
                    for line in read_lines(&mut self.stdout)? {
                        self.messages.extend(parse_message(line));
                    }
                }
                Ready::Stderr => {
                    for line in read_lines(&mut self.stderr)? {
                        self.take_log_line(&line);
                    }
                }
                Ready::Signal => {}
            }
        }
        Ok(!events.is_empty())
    }

    /// JSON without a level is a line of `--trace -` or `--audit -`, and is passed on as it is.
    fn take_log_line(&mut self, line: &str) {
        if Json::parse(line).is_ok_and(|json| json.get("level").is_none()) {
            self.show(SideMessage::MakeRoom);
            return eprint(escape_controls(line));
        }
        self.show(SideMessage::Log(parse_log(line)));
    }

    fn wait(&self, until: Option<Instant>) -> io::Result<Vec<Ready>> {
        let mut poll = Poll::default();
        if let Some(pipe) = &self.stdout {
            poll.watch(Ready::Stdout, &pipe.stream, Interest::READ);
        }
        if let Some(pipe) = &self.stderr {
            poll.watch(Ready::Stderr, &pipe.stream, Interest::READ);
        }
        if let Some(signals) = &self.signals {
            poll.watch(Ready::Signal, signals, Interest::READ);
        }
        let events = poll.wait(until)?;
        Ok(events.into_iter().map(|(ready, _)| ready).collect())
    }
}

/// Lets the bridge send what it still holds and close the server's session. Ctrl-C kills it.
impl Drop for BridgeProcess<'_> {
    fn drop(&mut self) {
        self.child.stdin = None;
        let error = loop {
            match self.receive() {
                // One on the listening stream may be a little slower than the last result.
                Ok(message) if message.is(Method::LogMessage) => {
                    self.show(SideMessage::Notification(message))
                }
                Ok(_) => {}
                Err(error) => break error,
            }
        };
        if let RequestError::Interrupted(_) = error {
            let _ = self.child.kill();
        }
        let _ = self.child.wait();
    }
}

impl Pipe {
    fn new(pipe: impl Into<Handle>) -> io::Result<Self> {
        Ok(Self {
            stream: Stream::new(pipe.into())?,
            lines: LineReader::new(usize::MAX),
        })
    }
}

/// Reads once, and returns the lines that are now complete. Clears `slot` at the end of the pipe.
fn read_lines(slot: &mut Option<Pipe>) -> io::Result<Vec<String>> {
    let mut lines = Vec::new();
    let Some(pipe) = slot else {
        return Ok(lines);
    };
    let mut buffer = vec![0; 1 << 16];
    let count = pipe.stream.read(&mut buffer)?;
    let mut unread = &buffer[..count];
    while let Some(Line::Whole(line)) = pipe.lines.next(&mut unread) {
        lines.push(String::from_utf8_lossy(&line).into_owned());
    }
    if count == 0 {
        *slot = None;
    }
    Ok(lines)
}

fn parse_message(line: String) -> Option<Message> {
    Message::scan(JsonBuf::parse(line).ok()?).ok()
}

/// A line that is not JSON, such as a panic's message, becomes an error entry.
fn parse_log(line: &str) -> Value {
    serde_json::from_str(line).unwrap_or_else(|_| json!({"level": "error", "message": line}))
}
