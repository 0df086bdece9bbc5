//! `call SERVER -`: makes one call for each line of stdin, all in one session.

use clap::error::ErrorKind;
use clap::{Args, Command, FromArgMatches};

use super::caller::{CallWords, Caller, STDIN};
use crate::cli::exit::{Error, Exit};
use crate::cli::input::{InputLine, too_long};
use crate::cli::request_error::{EXIT_AFTER_CTRL_C, RequestError};
use crate::cli::terminal::{self, BOLD, DIM, eprint, one_line, paint, wrap_after};
use crate::user::problem::Problem;
use crate::user::text;

const FORM: &str = "write TOOL [KEY=VALUE]... [--args JSON|@FILE]";
const HOW_TO_TYPE: &str = "Type a call as TOOL KEY=VALUE ..., or help; Ctrl-D ends the session.";

/// The exit code is 1 if any line failed.
pub fn call_each(caller: &mut Caller) -> Exit {
    let is_interactive = terminal::is_interactive();
    if is_interactive {
        eprint(paint(DIM, HOW_TO_TYPE));
    }
    caller
        .session
        .start_reading_lines(caller.settings.bridge.limits.request_bytes);
    let mut has_failed = false;
    let mut number = 0;
    loop {
        let parsed = match read_call(caller, &mut number) {
            Ok(InputLine::Whole(bytes)) => parse(&bytes, is_interactive),
            Ok(InputLine::TooLong(problem)) => Err(problem),
            Ok(InputLine::End) => break,
            Err(error) if is_interactive && error.is_ctrl_c() => {
                caller.session.forget_typed_lines();
                eprint("");
                continue;
            }
            Err(error) => return error.exit(caller.as_json),
        };
        let outcome = match parsed {
            Ok(None) => continue,
            Ok(Some(words)) if is_interactive && is_command(caller, &words, &["exit", "quit"]) => {
                break;
            }
            Ok(Some(words)) if is_interactive && is_command(caller, &words, &["help", "?"]) => {
                show_help(caller);
                continue;
            }
            Ok(Some(words)) => call_one(caller, &words),
            Err(problem) => Err(problem.into()),
        };
        has_failed |= !matches!(outcome, Ok(0));
        match outcome {
            Ok(_) => {}
            // A person who gives up on one call still wants the session.
            Err(Error::Silent(EXIT_AFTER_CTRL_C)) if is_interactive => {
                caller.session.forget_typed_lines()
            }
            Err(Error::Silent(code)) => return Err(Error::Silent(code)),
            Err(Error::Usage(mut problem) | Error::Failed(mut problem)) => {
                if !is_interactive {
                    problem.cause = format!("line {number}: {}", problem.cause);
                }
                report(problem, caller.as_json)?;
            }
        }
    }
    if is_interactive {
        eprint("");
    }
    Ok(has_failed.into())
}

/// Reads a line, joined with the next while it ends in `\`, and counts each in `number`.
fn read_call(caller: &mut Caller, number: &mut u64) -> Result<InputLine, RequestError> {
    let max_bytes = caller.settings.bridge.limits.request_bytes;
    let mut call = Vec::new();
    loop {
        let prompt = paint(BOLD, if call.is_empty() { "call>" } else { "    >" });
        *number += 1;
        let line = match caller.session.serve_until_line(&prompt)? {
            InputLine::Whole(line) => line,
            InputLine::End if !call.is_empty() => {
                return Err(RequestError::local(
                    "stdin ends after a \\",
                    "finish the last call",
                ));
            }
            other => return Ok(other),
        };
        // Its lines would be cut in the middle of a character.
        if line.starts_with(b"\xFF\xFE") || line.starts_with(b"\xFE\xFF") {
            return Err(RequestError::local(
                "stdin is UTF-16",
                "save the calls as UTF-8",
            ));
        }
        let is_comment = call.is_empty() && line.trim_ascii_start().starts_with(b"#");
        match before_continuation(&line) {
            Some(start) if !is_comment => call.extend(start),
            _ => return Ok(InputLine::Whole([call, line].concat())),
        }
        if call.len() > max_bytes {
            return Ok(InputLine::TooLong(too_long(max_bytes)));
        }
    }
}

/// The line without its last `\`, if that stands before the line break and is not itself escaped.
fn before_continuation(line: &[u8]) -> Option<&[u8]> {
    let line = line.strip_suffix(b"\n")?;
    let start = line
        .strip_suffix(b"\r")
        .unwrap_or(line)
        .strip_suffix(b"\\")?;
    let backslashes = start
        .iter()
        .rev()
        .take_while(|byte| **byte == b'\\')
        .count();
    backslashes.is_multiple_of(2).then_some(start)
}

/// Whether the line is just one of `names`, and the server has no such tool.
fn is_command(caller: &mut Caller, words: &CallWords, names: &[&str]) -> bool {
    names.contains(&words.tool.as_str())
        && words.pairs.is_empty()
        && words.args.is_none()
        && !matches!(caller.find_tool(&words.tool), Ok(Some(_)))
}

fn show_help(caller: &Caller) {
    let names = Vec::from_iter(caller.tools.keys().map(String::as_str));
    eprint(HOW_TO_TYPE);
    eprint(wrap_after("The tools are: ", &one_line(&names.join(", "))));
}

fn call_one(caller: &mut Caller, words: &CallWords) -> Exit {
    let arguments = words.arguments(&caller.settings)?;
    caller.call(&words.tool, &arguments)
}

/// Under `--json` a bad line gets a line of output too, so that a script can match the two.
fn report(problem: Problem, as_json: bool) -> Exit {
    if as_json {
        return RequestError::local(&problem.cause, &problem.next).exit(true);
    }
    Ok(Error::Failed(problem).show())
}

/// `None` for an empty line or a comment. No error quotes the line, which may hold a secret.
fn parse(line: &[u8], is_typed: bool) -> Result<Option<CallWords>, Problem> {
    let Some(line) = text::decode(line).filter(|line| !line.contains('\0')) else {
        return Err(Problem::new("it is not text", "write it as UTF-8"));
    };
    let line = line.trim_end_matches(['\r', '\n']);
    if is_typed && line.contains(|key: char| key.is_control() && key != '\t') {
        let next = "type it again; Backspace, Ctrl-W and Ctrl-U erase";
        return Err(Problem::new(
            "it holds a control key, such as a left arrow",
            next,
        ));
    }
    // All the lines of such a file would run as one call.
    if line.contains('\r') {
        let cause = "it holds a carriage return with no line feed";
        return Err(Problem::new(cause, "end each line with LF or CRLF"));
    }
    let Some(words) = shlex::split(line) else {
        let next = "close it on the same line, or put \\ before a quote that is meant as text";
        return Err(Problem::new("a quote is not closed", next));
    };
    if words.is_empty() {
        return Ok(None);
    }
    let parser = Command::new("call").no_binary_name(true);
    let parsed = CallWords::augment_args(parser.disable_help_flag(true))
        .try_get_matches_from(words)
        .and_then(|matches| CallWords::from_arg_matches(&matches));
    let words = parsed.map_err(|error| match error.kind() {
        ErrorKind::UnknownArgument => Problem::new(
            "a line takes no flag but --args",
            "give the others to `mcp-ferry call` itself",
        ),
        _ => Problem::new("it is not a call", FORM),
    })?;
    if words.tool.contains('=') {
        return Err(Problem::new("it does not begin with a tool's name", FORM));
    }
    if words.tool == STDIN || words.args.as_deref() == Some(STDIN) {
        return Err(Problem::new("stdin already holds the calls", FORM));
    }
    Ok(Some(words))
}
