//! How a command ends, and how its error is shown.

use std::io::{self, IsTerminal};

use serde_json::json;

use super::terminal::{self, BAD, GOOD, eprint, escape_controls, paint, wrap_after};
use crate::hosts::FileError;
use crate::rpc::Failure;
use crate::user::problem::Problem;

/// An exit code, or an error that has yet to be shown.
pub type Exit = Result<u8, Error>;

#[derive(Debug)]
pub enum Error {
    /// The command line or the config file is wrong. Exit code 2.
    Usage(Problem),
    /// The command was understood, but failed. Exit code 1.
    Failed(Problem),
    /// Exit with this code and print nothing.
    Silent(u8),
}

impl Error {
    pub fn failed(cause: impl Into<String>, next: impl Into<String>) -> Self {
        Self::Failed(Problem::new(cause, next))
    }

    /// Under `--json`, the failure goes to stdout at once, where a script expects it.
    pub fn reported(failure: Failure, as_json: bool) -> Self {
        if !as_json {
            return failure.into();
        }
        match terminal::print_json(json!({"error": failure.to_error()})) {
            Ok(()) => Self::Silent(1),
            Err(error) => error.into(),
        }
    }

    /// Prints the error to stderr, and returns the exit code.
    pub fn show(self) -> u8 {
        let (code, problem) = match self {
            Self::Silent(code) => return code,
            Self::Failed(problem) => (1, problem),
            Self::Usage(problem) => (2, problem),
        };
        print_labelled(paint(BAD, "error:"), &problem.cause);
        if !problem.next.is_empty() {
            print_labelled(paint(GOOD, "  tip:"), &problem.next);
        }
        code
    }
}

/// Lines are only wrapped on a terminal, because people search a host's log line by line.
fn print_labelled(label: String, text: &str) {
    let label = label + " ";
    let text = escape_controls(text);
    if io::stderr().is_terminal() {
        eprint(wrap_after(&label, &text));
    } else {
        eprint(label + &text);
    }
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        Self::Usage(problem)
    }
}

impl From<FileError> for Error {
    fn from(error: FileError) -> Self {
        Self::Failed(error.0)
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure.into())
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            // The reader of our output has gone, as after `| head`.
            io::ErrorKind::BrokenPipe => Self::Silent(1),
            _ => Self::failed(error.to_string(), ""),
        }
    }
}
