//! An MCP host for tests. It launches the real binary and checks every line of its stdout.
//!
//! ```ignore
//! let mut host = Host::ready(&server, &["--timeout", "1"]);
//! assert_eq!(host.call("echo", json!({"text": "hi"})).text(), "hi");
//! host.call("hold", json!({})).assert_failure("deadline", "unknown");
//! host.finish();
//! ```

pub mod files;
mod launch;
mod message;
pub mod process;

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, ExitStatus};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::fixture::{Fixture, PATIENCE};
use crate::host::process::Signal;
pub use launch::{HOME, Home, Launch};
pub use message::{Message, call, cancel, initialize, modern, notification, request};

/// Runs `test` for each way to start a worker. It gets the flag that picks the way.
pub fn both_ways(test: impl Fn(&str)) {
    for spawn in ["--spawn=exec", "--spawn=fork"] {
        if cfg!(target_os = "linux") || spawn == "--spawn=exec" {
            println!("with {spawn}");
            test(spawn);
        }
    }
}

fn is_template(pid: u32) -> bool {
    let name = std::fs::read_to_string(format!("/proc/{pid}/comm"));
    name.is_ok_and(|name| name == "ferry-template\n")
}

/// A limit that a test can wait for, and that `initialize` still meets. Wine is slow to start a worker.
pub const SHORT_TIMEOUT: &str = if cfg!(windows) {
    "--timeout=4"
} else {
    "--timeout=1"
};

/// Waits until `probe` finds something.
#[track_caller]
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let end = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(Instant::now() < end, "waited in vain for {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

pub struct Host {
    /// Holds whichever of its pipes the host does not read.
    pub child: Child,
    pub home: Home,
    lines: Receiver<Vec<u8>>,
    unread: Vec<Message>,
    stderr: Arc<Mutex<String>>,
    stderr_reader: Option<JoinHandle<()>>,
    last_id: u64,
}

impl Host {
    /// Launches the bridge to `server`, and sends nothing.
    pub fn start(server: &Fixture, flags: &[&str]) -> Self {
        Launch::to(&server.url()).args(flags).start()
    }

    /// Launches the bridge to `server`, and opens a session.
    #[track_caller]
    pub fn ready(server: &Fixture, flags: &[&str]) -> Self {
        Launch::to(&server.url()).args(flags).ready()
    }

    fn new(child: Child, home: Home) -> Self {
        let (lines, stderr) = (channel().1, Arc::default());
        // Ids that a test picks itself stay below these.
        Self {
            child,
            home,
            lines,
            unread: Vec::new(),
            stderr,
            stderr_reader: None,
            last_id: 1000,
        }
    }

    /// Starts reading stdout. Only a host from [`Launch::start_deaf`] needs this.
    pub fn read_stdout(&mut self) {
        let stdout = self.child.stdout.take().expect("stdout is an unread pipe");
        self.read_from(stdout);
    }

    /// Takes the bridge's output from `stdout`.
    pub fn read_from(&mut self, stdout: impl Read + Send + 'static) {
        let (sender, lines) = channel();
        self.lines = lines;
        thread::spawn(move || each_line(stdout, |line| drop(sender.send(line))));
    }

    pub fn read_stderr(&mut self) {
        let pipe = self.child.stderr.take().expect("stderr is an unread pipe");
        let text = self.stderr.clone();
        let append = move |line: Vec<u8>| *text.lock().unwrap() += &String::from_utf8_lossy(&line);
        self.stderr_reader = Some(thread::spawn(move || each_line(pipe, append)));
    }

    /// Sends `initialize` and `notifications/initialized`, and returns the result.
    #[track_caller]
    pub fn initialize(&mut self) -> Value {
        let result = self
            .request("initialize", initialize(0)["params"].take())
            .result()
            .clone();
        self.send(notification("notifications/initialized", json!({})));
        result
    }

    /// Writes one line.
    #[track_caller]
    pub fn send(&mut self, line: impl ToString) {
        self.write(line.to_string() + "\n");
    }

    #[track_caller]
    pub fn write(&mut self, bytes: impl AsRef<[u8]>) {
        let stdin = self.child.stdin.as_mut().expect("stdin is open");
        stdin
            .write_all(bytes.as_ref())
            .expect("the bridge reads its stdin");
    }

    /// Sends a request under a fresh id, and waits for its reply.
    #[track_caller]
    pub fn request(&mut self, method: &str, params: Value) -> Message {
        self.last_id += 1;
        self.send(request(self.last_id, method, params));
        self.reply(self.last_id)
    }

    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Message {
        self.request("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    /// As [`Host::request`], from a host of revision 2026-07-28.
    #[track_caller]
    pub fn modern_request(&mut self, method: &str, params: Value) -> Message {
        self.request(method, modern(0, method, params)["params"].take())
    }

    /// Shows that the session works, by a call of the fixture's `echo`.
    #[track_caller]
    pub fn assert_works(&mut self) {
        assert_eq!(
            self.call("echo", json!({"text": "still here"})).text(),
            "still here"
        );
    }

    /// Answers a request of the server's.
    pub fn answer(&mut self, question: &Message, result: Value) {
        self.send(json!({"jsonrpc": "2.0", "id": question["id"], "result": result}));
    }

    #[track_caller]
    pub fn reply(&mut self, id: impl Into<Value>) -> Message {
        let id = id.into();
        self.receive(&format!("a reply to {id}"), |message| {
            message.is_reply() && message["id"] == id
        })
    }

    /// Waits for a notification or a request of the server's.
    #[track_caller]
    pub fn incoming(&mut self, method: &str) -> Message {
        self.receive(method, |message| message["method"] == method)
    }

    #[track_caller]
    pub fn next_message(&mut self) -> Message {
        self.receive("a message", |_| true)
    }

    /// Waits for the first message that is `wanted`. Others stay unread.
    #[track_caller]
    pub fn receive(&mut self, what: &str, wanted: impl Fn(&Message) -> bool) -> Message {
        if let Some(index) = self.unread.iter().position(&wanted) {
            return self.unread.remove(index);
        }
        let end = Instant::now() + PATIENCE;
        loop {
            match self
                .lines
                .recv_timeout(end.saturating_duration_since(Instant::now()))
            {
                Ok(line) => match Message::checked(line) {
                    message if wanted(&message) => return message,
                    message => self.unread.push(message),
                },
                Err(RecvTimeoutError::Timeout) => panic!("waited in vain for {what}"),
                Err(RecvTimeoutError::Disconnected) => panic!("stdout closed before {what}"),
            }
        }
    }

    /// The messages that were passed over while waiting for others.
    pub fn unread(&self) -> &[Message] {
        &self.unread
    }

    /// All of stderr so far.
    pub fn stderr(&self) -> String {
        self.stderr.lock().unwrap().clone()
    }

    #[track_caller]
    pub fn logs(&self) -> Vec<Value> {
        let parse = |line| {
            serde_json::from_str(line).unwrap_or_else(|_| panic!("a log line is not JSON: {line}"))
        };
        self.stderr().lines().map(parse).collect()
    }

    /// Waits for a log line that is `wanted`.
    #[track_caller]
    pub fn log(&self, wanted: impl Fn(&Value) -> bool) -> Value {
        eventually("a log line", || self.logs().into_iter().find(&wanted))
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) {
        process::signal(self.pid(), signal);
    }

    /// The process from which workers are forked, if one runs.
    pub fn template(&self) -> Option<u32> {
        let mut children = process::children(self.pid()).into_iter();
        children.find(|&pid| is_template(pid) && process::is_alive(pid))
    }

    /// The supervisor's children, zombies included, apart from a living template.
    pub fn children(&self) -> Vec<u32> {
        let mut children = process::children(self.pid());
        children.retain(|&pid| !(is_template(pid) && process::is_alive(pid)));
        children
    }

    /// Those of them that are alive.
    pub fn workers(&self) -> Vec<u32> {
        let mut workers = self.children();
        workers.retain(|&pid| process::is_alive(pid));
        workers
    }

    /// Waits until one worker is left. With `--spares=0` that is the one whose call is held.
    #[track_caller]
    pub fn only_worker(&self) -> u32 {
        eventually("one worker", || <[u32; 1]>::try_from(self.workers()).ok())[0]
    }

    pub fn close_stdin(&mut self) {
        self.child.stdin = None;
    }

    /// Waits for the bridge to exit, and for the end of its output.
    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        let status = eventually("the bridge to exit", || self.child.try_wait().unwrap());
        while let Ok(line) = self.lines.recv_timeout(PATIENCE) {
            self.unread.push(Message::checked(line));
        }
        eventually("stderr to close", || {
            self.stderr_reader
                .as_ref()
                .is_none_or(JoinHandle::is_finished)
                .then_some(())
        });
        status
    }

    /// Closes stdin, and checks that the bridge exits with 0 and wrote no reply that the test did not take.
    #[track_caller]
    pub fn finish(&mut self) {
        self.close_stdin();
        assert_eq!(self.wait().code(), Some(0));
        assert!(
            !self.unread.iter().any(Message::is_reply),
            "a reply that nobody waited for"
        );
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if thread::panicking() {
            println!(
                "unread: {:#?}\nstderr:\n{:.8000}",
                self.unread,
                self.stderr()
            );
        }
    }
}

fn each_line(pipe: impl Read, mut take: impl FnMut(Vec<u8>)) {
    let mut pipe = BufReader::new(pipe);
    loop {
        let mut line = Vec::new();
        match pipe.read_until(b'\n', &mut line) {
            Ok(1..) => take(line),
            _ => return,
        }
    }
}
