//! Shows and edits the line that a person types, in place of the terminal, which cuts a long one.

use std::collections::VecDeque;
use std::time::Duration;
use std::{io, mem};

use super::terminal::{columns, warn};
use crate::sys::UnlimitedLines;

/// While a terminal edits a line itself, it drops what is typed beyond this, and says nothing.
const TERMINAL_LINE_BYTES: usize = if cfg!(target_os = "macos") {
    1023
} else {
    4095
};

const CTRL_D: u8 = 0x04;
const BACKSPACE: u8 = 0x08;
const CTRL_U: u8 = 0x15;
const CTRL_W: u8 = 0x17;
const DELETE: u8 = 0x7f;
/// A terminal sends one of these, depending on its mode.
const ARROW_UP: [&[u8]; 2] = [b"\x1b[A", b"\x1bOA"];
const ARROW_DOWN: [&[u8]; 2] = [b"\x1b[B", b"\x1bOB"];

pub enum Typed {
    Line(Vec<u8>),
    /// A line that the terminal has cut before we took over.
    Cut,
    End,
}

pub struct Keyboard {
    terminal: UnlimitedLines,
    /// Read, and not yet shown.
    keys: VecDeque<u8>,
    /// Typed before a question was shown, and so no answer to it.
    set_aside: VecDeque<u8>,
    line: Vec<u8>,
    is_cut: bool,
    /// The lines that the arrow keys bring back, oldest first. They are never stored.
    history: Vec<Vec<u8>>,
    /// How many steps back in the history the line is. At 0 it is a new one.
    steps_back: usize,
}

impl Keyboard {
    /// `None` if stdin is no terminal, or one that needs no help.
    pub fn start() -> Option<Self> {
        let mut keyboard = Self {
            terminal: UnlimitedLines::of_stdin()?,
            keys: VecDeque::new(),
            set_aside: VecDeque::new(),
            line: Vec::new(),
            is_cut: false,
            history: Vec::new(),
            steps_back: 0,
        };
        // The next read reports a failure.
        let _ = keyboard.read(Duration::ZERO);
        Some(keyboard)
    }

    /// `None` if the line is not finished within `pause`.
    pub fn next_line(&mut self, pause: Duration) -> io::Result<Option<Typed>> {
        if self.keys.is_empty() && self.read(pause)?.is_none() {
            return Ok(Some(Typed::End));
        }
        let mut echo = Vec::new();
        let mut typed = None;
        while typed.is_none()
            && let Some(key) = self.keys.pop_front()
        {
            typed = self.press(key, &mut echo);
        }
        if !echo.is_empty() {
            self.terminal.show(&echo);
        }
        Ok(typed)
    }

    /// Lets the arrow keys bring `line` back.
    pub fn remember(&mut self, line: &[u8]) {
        let line = line.trim_ascii_end();
        if !line.is_empty() && self.history.last().is_none_or(|last| last != line) {
            self.history.push(line.into());
        }
    }

    pub fn half_typed(&self) -> String {
        on_screen(&self.line)
    }

    /// Keeps all that comes until a `pause` from [`Self::next_line`], until [`Self::take_back`].
    pub fn set_aside(&mut self, pause: Duration) -> io::Result<()> {
        while self.read(pause)?.is_some_and(|count| count > 0) {}
        // The start of a line must not be run as if it were the whole.
        if mem::take(&mut self.is_cut) {
            self.keys.clear();
            warn("what was typed before the question is too long to keep");
        }
        self.set_aside.append(&mut self.keys);
        Ok(())
    }

    pub fn take_back(&mut self) {
        if !self.set_aside.is_empty() {
            self.set_aside.append(&mut self.keys);
            mem::swap(&mut self.set_aside, &mut self.keys);
        }
    }

    /// Drops all that is typed and not yet used. Returns whether there was any.
    pub fn forget(&mut self) -> bool {
        self.line.clear();
        self.steps_back = 0;
        self.take_back();
        let keys = mem::take(&mut self.keys);
        keys.iter().any(|key| *key > b' ')
    }

    /// Returns how many bytes came. `None` if the terminal has gone.
    fn read(&mut self, pause: Duration) -> io::Result<Option<usize>> {
        let was_limited = self.terminal.take_over();
        let pause = if was_limited { Duration::ZERO } else { pause };
        let Some(keys) = self.terminal.read(pause)? else {
            return Ok(None);
        };
        let first_line = keys.iter().take_while(|key| **key != b'\n');
        self.is_cut |= was_limited && first_line.count() >= TERMINAL_LINE_BYTES;
        self.keys.extend(&keys);
        Ok(Some(keys.len()))
    }

    /// Adds to `echo` what the screen should get for the key.
    fn press(&mut self, key: u8, echo: &mut Vec<u8>) -> Option<Typed> {
        match key {
            b'\n' => {
                echo.push(key);
                self.line.push(key);
                self.steps_back = 0;
                let line = mem::take(&mut self.line);
                if mem::take(&mut self.is_cut) {
                    return Some(Typed::Cut);
                }
                return Some(Typed::Line(line));
            }
            CTRL_D if self.line.is_empty() => return Some(Typed::End),
            CTRL_D => {}
            BACKSPACE | DELETE => {
                let is_first_byte = |byte: &u8| byte & 0xC0 != 0x80;
                self.erase_from(self.line.iter().rposition(is_first_byte), echo);
            }
            CTRL_W => {
                let words = self.line.trim_ascii_end();
                let space = words.iter().rposition(u8::is_ascii_whitespace);
                self.erase_from(space.map(|space| space + 1), echo);
            }
            CTRL_U => self.erase_from(None, echo),
            _ => {
                self.line.push(key);
                echo.extend(shown(key));
                self.follow_arrow(echo);
            }
        }
        None
    }

    /// If the line ends in an arrow up or down, replaces it with one from the history.
    fn follow_arrow(&mut self, echo: &mut Vec<u8>) {
        let arrow_start = self.line.len().saturating_sub(ARROW_UP[0].len());
        let last_keys = self.line.get(arrow_start..).unwrap_or_default();
        let steps_back = if ARROW_UP.contains(&last_keys) {
            self.history.len().min(self.steps_back + 1)
        } else if ARROW_DOWN.contains(&last_keys) {
            self.steps_back.saturating_sub(1)
        } else {
            return;
        };
        // At either end of the history, what is typed stays.
        if steps_back == self.steps_back {
            return self.erase_from(Some(arrow_start), echo);
        }
        self.steps_back = steps_back;
        self.erase_from(None, echo);
        if let Some(earlier) = self.history.get(self.history.len() - self.steps_back) {
            self.line.clone_from(earlier);
            echo.extend(on_screen(earlier).bytes());
        }
    }

    /// With no `start`, it erases the whole line.
    fn erase_from(&mut self, start: Option<usize>, echo: &mut Vec<u8>) {
        let erased = self.line.split_off(start.unwrap_or_default());
        echo.extend(b"\x08 \x08".repeat(columns(&on_screen(&erased))));
    }
}

fn on_screen(keys: &[u8]) -> String {
    let bytes = Vec::from_iter(keys.iter().copied().flat_map(shown));
    String::from_utf8_lossy(&bytes).into_owned()
}

/// A control key is shown as in `^[`, so that the screen does not act on it.
fn shown(key: u8) -> Vec<u8> {
    match key {
        b'\t' => vec![b' '],
        0..b' ' => vec![b'^', key + b'@'],
        _ => vec![key],
    }
}
