//! Reads stdin a line at a time, for the calls of `call SERVER -` and the answers to questions.
//!
//! A read cannot be interrupted, so a thread does it. If its reader gives up after Ctrl-C, the line
//! goes to the next one.

use std::io::{self, BufRead, IsTerminal, Read};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use crate::user::problem::Problem;

/// A terminal drops what is typed beyond this, and says nothing. A line that fills it counts as cut.
const TERMINAL_LINE_BYTES: usize = if cfg!(target_os = "macos") {
    1023
} else {
    4095
};

pub enum InputLine {
    Whole(Vec<u8>),
    /// Only its start has been read.
    TooLong(Problem),
    End,
}

pub struct Input {
    max_bytes: usize,
    under_way: Option<Receiver<io::Result<InputLine>>>,
    /// Whether the rest of a line that was too long is still to be skipped.
    is_inside_line: bool,
}

impl Input {
    pub fn new(max_bytes: usize) -> Self {
        Self {
            max_bytes,
            under_way: None,
            is_inside_line: false,
        }
    }

    /// `None` if no line has come within `pause`.
    pub fn next_line(&mut self, pause: Duration) -> io::Result<Option<InputLine>> {
        let (is_inside_line, max_bytes) = (self.is_inside_line, self.max_bytes);
        let receiver = self.under_way.get_or_insert_with(|| {
            let (sender, receiver) = mpsc::channel();
            thread::spawn(move || sender.send(read_line(is_inside_line, max_bytes)).ok());
            receiver
        });
        let line = match receiver.recv_timeout(pause) {
            Err(RecvTimeoutError::Timeout) => return Ok(None),
            Err(error) => Err(io::Error::other(error)),
            Ok(line) => line,
        };
        self.under_way = None;
        let line = line?;
        self.is_inside_line = matches!(line, InputLine::TooLong(_));
        match line {
            InputLine::Whole(bytes) if is_cut_by_terminal(&bytes) => {
                let cause = format!(
                    "a terminal cuts a line at {TERMINAL_LINE_BYTES} bytes, so this one is not used"
                );
                let next = "write less, or give a call's arguments with --args @FILE";
                Ok(Some(InputLine::TooLong(Problem::new(cause, next))))
            }
            line => Ok(Some(line)),
        }
    }
}

fn is_cut_by_terminal(line: &[u8]) -> bool {
    line.len() > TERMINAL_LINE_BYTES && io::stdin().is_terminal()
}

fn read_line(is_inside_line: bool, max_bytes: usize) -> io::Result<InputLine> {
    let mut stdin = io::stdin().lock();
    if is_inside_line {
        stdin.skip_until(b'\n')?;
    }
    let mut bytes = Vec::new();
    let mut bounded = stdin.take((max_bytes as u64).saturating_add(1));
    bounded.read_until(b'\n', &mut bytes)?;
    Ok(match bytes.last() {
        None => InputLine::End,
        Some(last) if *last != b'\n' && bytes.len() > max_bytes => {
            InputLine::TooLong(too_long(max_bytes))
        }
        Some(_) => InputLine::Whole(bytes),
    })
}

pub fn too_long(max_bytes: usize) -> Problem {
    let cause = format!("it is over {max_bytes} bytes");
    Problem::new(cause, "send less, or raise --request-bytes")
}
