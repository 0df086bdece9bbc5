//! Reads stdin a line at a time, for the calls of `call SERVER -`, the answers to its questions, and
//! the address that is pasted into `login`.
//!
//! A [`Keyboard`] reads a terminal. Any other read cannot be interrupted, so a thread does it. If
//! its reader gives up after Ctrl-C, the line goes to the next one.

use std::collections::VecDeque;
use std::io::{self, BufRead, Read};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use super::keyboard::{Keyboard, Typed};
use super::terminal::warn;
use crate::user::problem::Problem;

/// A paste counts as over when nothing has come for this long.
const PASTE_PAUSE: Duration = Duration::from_millis(50);

pub enum InputLine {
    Whole(Vec<u8>),
    /// Only its start has been read.
    TooLong(Problem),
    End,
}

pub struct Input {
    max_bytes: usize,
    keyboard: Option<Keyboard>,
    /// Typed before a question, on a terminal that has no [`Keyboard`].
    set_aside: VecDeque<InputLine>,
    under_way: Option<Receiver<io::Result<InputLine>>>,
    /// Whether the rest of a line that was too long is still to be skipped.
    is_inside_line: bool,
}

impl Input {
    pub fn unlimited() -> Self {
        Self {
            max_bytes: usize::MAX,
            keyboard: None,
            set_aside: VecDeque::new(),
            under_way: None,
            is_inside_line: false,
        }
    }

    pub fn limit_lines(&mut self, max_bytes: usize) {
        self.max_bytes = max_bytes;
    }

    /// Call it before a prompt is shown, since a paste may follow that at once.
    pub fn start(&mut self) {
        if self.keyboard.is_none() {
            self.keyboard = Keyboard::start();
        }
    }

    /// Call it before a question is shown. What is typed so far is then left to [`Self::next_line`].
    pub fn start_question(&mut self) -> io::Result<()> {
        self.start();
        if let Some(keyboard) = &mut self.keyboard {
            return keyboard.set_aside(PASTE_PAUSE);
        }
        while let Some(line) = self.next_from_thread(PASTE_PAUSE)? {
            let is_end = matches!(line, InputLine::End);
            self.set_aside.push_back(line);
            if is_end {
                break;
            }
        }
        Ok(())
    }

    /// Drops what was typed ahead, as a terminal does at Ctrl-C. Returns whether there was any.
    pub fn forget(&mut self) -> bool {
        let had_lines = !self.set_aside.is_empty();
        self.set_aside.clear();
        self.keyboard.as_mut().map_or(had_lines, Keyboard::forget)
    }

    /// The line that is being typed, as the screen shows it. `None` without a [`Keyboard`].
    pub fn half_typed(&self) -> Option<String> {
        self.keyboard.as_ref().map(Keyboard::half_typed)
    }

    /// `None` if no line has come within `pause`.
    pub fn next_line(&mut self, pause: Duration) -> io::Result<Option<InputLine>> {
        if let Some(keyboard) = &mut self.keyboard {
            keyboard.take_back();
        }
        if let Some(line) = self.set_aside.pop_front() {
            return Ok(Some(line));
        }
        let line = self.next_answer(pause)?;
        if let (Some(keyboard), Some(InputLine::Whole(line))) = (&mut self.keyboard, &line) {
            keyboard.remember(line);
        }
        Ok(line)
    }

    /// Like [`Self::next_line`], but only what is typed after [`Self::start_question`].
    pub fn next_answer(&mut self, pause: Duration) -> io::Result<Option<InputLine>> {
        let Some(keyboard) = &mut self.keyboard else {
            return self.next_from_thread(pause);
        };
        Ok(keyboard.next_line(pause)?.map(|typed| match typed {
            Typed::Line(line) if line.len() - 1 > self.max_bytes => {
                InputLine::TooLong(too_long(self.max_bytes))
            }
            Typed::Line(line) => InputLine::Whole(line),
            Typed::Cut => InputLine::TooLong(Problem::new(
                "the terminal has cut this line, which came before the prompt",
                "paste it again",
            )),
            Typed::End => InputLine::End,
        }))
    }

    fn next_from_thread(&mut self, pause: Duration) -> io::Result<Option<InputLine>> {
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
        Ok(Some(line))
    }
}

/// A terminal would have left it for the shell, and we cannot put it back.
impl Drop for Input {
    fn drop(&mut self) {
        if self.forget() {
            warn("what was typed ahead is not used");
        }
    }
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
