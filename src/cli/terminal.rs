//! Output for people: colours, wrapping, and escaping of text that comes from a server or a file.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anstyle::{AnsiColor, Style};

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const WARNING: Style = AnsiColor::Yellow.on_default();
pub const ACCENT: Style = AnsiColor::Cyan.on_default();

static IS_STDOUT_FOR_JSON: AtomicBool = AtomicBool::new(false);

/// From now on [`print`] writes to stderr, so that a script finds nothing but JSON on stdout.
pub fn keep_stdout_for_json() {
    IS_STDOUT_FOR_JSON.store(true, Ordering::Relaxed);
}

/// Writes a line to stdout. Styles are dropped if that is no terminal, or under `NO_COLOR`.
pub fn print(text: impl Display) -> io::Result<()> {
    if IS_STDOUT_FOR_JSON.load(Ordering::Relaxed) {
        eprint(text);
        return Ok(());
    }
    writeln!(anstream::stdout().lock(), "{text}")
}

/// Like [`print`], but to stderr.
pub fn eprint(text: impl Display) {
    let _ = writeln!(anstream::stderr().lock(), "{text}");
}

pub fn warn(text: impl AsRef<str>) {
    let label = paint(WARNING, "warning:");
    eprint(format!("{label} {}", escape_controls(text.as_ref())));
}

/// Writes JSON to stdout. Control characters are escaped, so a terminal does not act on them.
pub fn print_json(json: impl Display) -> io::Result<()> {
    let escaped = replace_controls(&json.to_string(), |control| {
        format!("\\u{:04x}", u32::from(control))
    });
    writeln!(io::stdout().lock(), "{escaped}")
}

pub fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{text}{style:#}")
}

/// Makes text safe for a terminal: control characters other than line breaks and tabs are spelt
/// out, as in `\u{1b}`.
pub fn escape_controls(text: &str) -> String {
    replace_controls(&text.replace("\r\n", "\n"), |control| {
        control.escape_unicode().to_string()
    })
}

/// Like [`escape_controls`], and also turns each run of white space into one space.
pub fn one_line(text: &str) -> String {
    escape_controls(text)
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
}

fn replace_controls(text: &str, escape: impl Fn(char) -> String) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        // These change the direction of the text, which can disguise what it says.
        let reorders = matches!(character, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}');
        if reorders || (character.is_control() && !matches!(character, '\n' | '\t')) {
            escaped += &escape(character);
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// How many columns wide the output should be.
pub fn width() -> usize {
    terminal_size::terminal_size_of(io::stdout())
        .map_or(100, |(width, _)| usize::from(width.0).clamp(40, 120))
}

/// How many columns `text` takes on the screen. Styles take none.
pub fn columns(text: &str) -> usize {
    textwrap::core::display_width(text)
}

pub fn pad(text: &str, width: usize) -> String {
    format!("{text}{}", " ".repeat(width.saturating_sub(columns(text))))
}

/// `lead` and then `text`, wrapped and with each further line indented as far as `lead` is wide.
/// A word is never broken, so that paths and URLs can be copied.
pub fn wrap_after(lead: &str, text: &str) -> String {
    let indent = " ".repeat(columns(lead));
    let options = textwrap::Options::new(width())
        .initial_indent(lead)
        .subsequent_indent(&indent)
        .break_words(false)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::fill(text, options)
}

/// Writes to stderr, and leaves the line open for the answer.
pub fn prompt(question: &str) {
    let _ = write!(anstream::stderr().lock(), "{question} ");
}

/// Asks on stderr, and reads one line of stdin. `None` at the end of stdin.
pub fn ask(question: &str) -> Option<String> {
    prompt(question);
    let answer = io::stdin().lines().next()?.ok()?;
    Some(answer.trim().into())
}

pub fn confirm(question: &str) -> bool {
    is_yes(ask(&format!("{question} [y/N]")))
}

/// Anything but a yes is a no.
pub fn is_yes(answer: Option<String>) -> bool {
    matches!(
        answer.unwrap_or_default().to_lowercase().as_str(),
        "y" | "yes"
    )
}

/// Whether a person can see a question and answer it.
pub fn is_interactive() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// "1 tool", "2 tools".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The time in the largest unit of which it has at least two, as in "90 minutes" or "3 days".
pub fn roughly(time: Duration) -> String {
    let units = [(86_400, "day"), (3600, "hour"), (60, "minute")];
    let (seconds, unit) = units
        .into_iter()
        .find(|(seconds, _)| time.as_secs() >= 2 * seconds)
        .unwrap_or((1, "second"));
    let number = time.as_secs() / seconds;
    count(number.try_into().unwrap_or(usize::MAX), unit)
}
