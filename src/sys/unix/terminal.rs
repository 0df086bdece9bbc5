//! Lets a terminal pass on lines of any length.
//!
//! While it edits a line itself, a terminal holds 1,024 bytes on macOS and 4,096 on Linux, and
//! drops the rest.

use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::sync::OnceLock;
use std::time::Duration;
use std::{ptr, thread};

use libc::{STDIN_FILENO, TCSANOW, c_int, termios};
use nix::errno::Errno;
use nix::sys::select::{FdSet, select};
use nix::sys::time::{TimeVal, TimeValLike};

/// The modes to go back to. It is static because the signal handler needs it.
static ORIGINAL: OnceLock<termios> = OnceLock::new();

/// From [`Self::take_over`] until it is dropped, stdin gives each byte as it is typed, and the
/// reader has to show and edit the line.
pub struct UnlimitedLines(());

impl UnlimitedLines {
    /// `None` if stdin is no terminal.
    pub fn of_stdin() -> Option<Self> {
        if !io::stdin().is_terminal() {
            return None;
        }
        for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM] {
            let handler = restore_and_end as extern "C" fn(c_int) as libc::sighandler_t;
            // SAFETY: zero is valid for each member of `action`, which is the only pointer. The
            // handler makes only calls that are allowed in one.
            unsafe {
                let mut action: libc::sigaction = std::mem::zeroed();
                libc::sigaction(signal, ptr::null(), &mut action);
                // A signal that is caught or ignored does not end the process before the drop.
                if action.sa_sigaction == libc::SIG_DFL {
                    libc::signal(signal, handler);
                }
            }
        }
        Some(Self(()))
    }

    /// Sets the modes, and returns whether the terminal edited lines until now. Call it before each
    /// read, since a shell puts its own modes back after Ctrl-Z.
    pub fn take_over(&self) -> bool {
        // SAFETY: the structure holds only integers, for which zero is a valid value.
        let mut modes: termios = unsafe { std::mem::zeroed() };
        // SAFETY: the only pointer is that of `modes`.
        let status = unsafe { libc::tcgetattr(STDIN_FILENO, &mut modes) };
        if status != 0 || modes.c_lflag & (libc::ICANON | libc::ECHO) == 0 || is_in_background() {
            return false;
        }
        ORIGINAL.get_or_init(|| modes);
        let edited_lines = modes.c_lflag & libc::ICANON != 0;
        modes.c_lflag &= !(libc::ICANON | libc::ECHO);
        modes.c_cc[libc::VMIN] = 1;
        modes.c_cc[libc::VTIME] = 0;
        // SAFETY: the pointer is that of `modes`.
        unsafe { libc::tcsetattr(STDIN_FILENO, TCSANOW, &modes) };
        edited_lines
    }

    /// What is typed within `pause`, which may be nothing. `None` if the terminal has gone.
    pub fn read(&self, pause: Duration) -> io::Result<Option<Vec<u8>>> {
        if is_in_background() {
            thread::sleep(pause);
            return Ok(Some(Vec::new()));
        }
        let stdin = io::stdin();
        // On macOS, `poll` does not work for every terminal.
        let mut readable = FdSet::new();
        readable.insert(stdin.as_fd());
        let mut timeout = TimeVal::milliseconds(pause.as_millis().try_into().unwrap_or_default());
        match select(None, &mut readable, None, None, &mut timeout) {
            Ok(0) | Err(Errno::EINTR) => return Ok(Some(Vec::new())),
            ready => ready?,
        };
        let mut keys = vec![0; 8192];
        match nix::unistd::read(&stdin, &mut keys) {
            Ok(0) | Err(Errno::EIO) => return Ok(None),
            Err(Errno::EINTR | Errno::EAGAIN) => keys.clear(),
            count => keys.truncate(count?),
        }
        Ok(Some(keys))
    }

    /// Writes to the terminal itself, since stderr may be a file.
    pub fn show(&self, bytes: &[u8]) {
        let written = nix::unistd::write(io::stdin(), bytes).unwrap_or_default();
        // After `< /dev/tty`, stdin is open only for reading.
        let _ = io::stderr().write_all(bytes.get(written..).unwrap_or_default());
    }
}

impl Drop for UnlimitedLines {
    fn drop(&mut self) {
        restore();
    }
}

/// Such a job would be stopped for reading, or for changing the modes.
fn is_in_background() -> bool {
    // SAFETY: both calls are allowed in a handler, and take no pointer.
    let (foreground, own) = unsafe { (libc::tcgetpgrp(STDIN_FILENO), libc::getpgrp()) };
    foreground > 0 && foreground != own
}

fn restore() {
    if let Some(modes) = ORIGINAL.get()
        && !is_in_background()
    {
        // SAFETY: the pointer is that of a structure which the system has filled.
        unsafe { libc::tcsetattr(STDIN_FILENO, TCSANOW, modes) };
    }
}

extern "C" fn restore_and_end(signal: c_int) {
    restore();
    // SAFETY: both calls are allowed in a handler, and take no pointer.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}
