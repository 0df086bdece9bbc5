//! The console is left as it is. A line may be as long as the buffer that reads it, which in the
//! standard library holds 4,096 characters.

use std::io;
use std::time::Duration;

/// There is never one.
pub enum UnlimitedLines {}

impl UnlimitedLines {
    pub fn of_stdin() -> Option<Self> {
        None
    }

    pub fn take_over(&self) -> bool {
        match *self {}
    }

    pub fn read(&self, _pause: Duration) -> io::Result<Option<Vec<u8>>> {
        match *self {}
    }

    pub fn show(&self, _bytes: &[u8]) {
        match *self {}
    }
}
