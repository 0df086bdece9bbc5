//! The entries that have to stay on mcp-remote, and why.

use std::path::PathBuf;

use super::candidate::Candidate;
use crate::config::{Kind, ServerFlags};
use crate::hosts::HostEntry;
use crate::hosts::mcp_remote::{self, Invocation};
use crate::user::problem::Problem;
use crate::user::{environment, unexpanded};

/// An entry that cannot be migrated, or a whole file that cannot be read.
pub struct Unmigrated {
    pub label: String,
    pub why: Problem,
    /// Whether the user asked to migrate it. Only those are reported.
    pub is_asked_for: bool,
    pub login: LoginHint,
}

/// What we know about the login that an unmigrated entry uses.
pub enum LoginHint {
    /// mcp-remote's file for that login, if there is one.
    TokensFile(Option<PathBuf>),
    /// We cannot work its login out. Any entry whose URL appears in this text may share it.
    Text(String),
    /// It runs fastmcp-remote.
    OtherBridge,
}

impl Unmigrated {
    pub fn from_candidate(candidate: &Candidate, why: Problem, is_asked_for: bool) -> Self {
        Self {
            label: candidate.entry.label(),
            why,
            is_asked_for,
            login: LoginHint::TokensFile(candidate.tokens_file().map(Into::into)),
        }
    }

    /// The bridge that it runs.
    pub fn bridge(&self) -> &'static str {
        match self.login {
            LoginHint::OtherBridge => super::fastmcp_remote::PACKAGE,
            _ => "mcp-remote",
        }
    }

    fn may_share_login(&self, candidate: &Candidate) -> bool {
        let Some(tokens_file) = candidate.tokens_file() else {
            return false;
        };
        match &self.login {
            LoginHint::TokensFile(own) => own.as_deref() == Some(tokens_file),
            LoginHint::OtherBridge => false,
            LoginHint::Text(text) => {
                let mut words = candidate.arguments.iter();
                words.any(|word| word.starts_with("http") && contains_url(text, word))
            }
        }
    }
}

/// Moves each candidate that may share a login with an unmigrated entry to `unmigrated` too.
pub fn hold_back(candidates: &mut Vec<Candidate>, unmigrated: &mut Vec<Unmigrated>) {
    // The list grows as we go, and what is added can hold further candidates back.
    let mut index = 0;
    while let Some(blocker) = unmigrated.get(index) {
        let cause = format!(
            "it may share its login with {}, which cannot move, as {}",
            blocker.label, blocker.why.cause
        );
        let why = Problem::new(cause, "fix or remove that, and run this again");
        let held: Vec<_> = candidates
            .extract_if(.., |candidate| blocker.may_share_login(candidate))
            .collect();
        for candidate in held {
            unmigrated.push(Unmigrated::from_candidate(&candidate, why.clone(), true));
        }
        index += 1;
    }
}

/// The reason for an entry that names a bridge's package, but starts it in a way that we cannot
/// rewrite. `usual` is a launcher that we know.
pub fn unknown_launcher(entry: &HostEntry, usual: &str, package: &str) -> Problem {
    if mcp_remote::has_quoting(entry.command()) {
        return Problem::new(
            "its command is a line with quotes or backslashes, which hosts split differently",
            "keep the program in \"command\", move the rest to \"args\", and run this again",
        );
    }
    let program = entry.command().split(' ').next().unwrap_or_default();
    let cause =
        format!("its command, \"{program}\", starts {package} in a way that migrate does not know");
    let next = format!(
        r#"write "command": "{usual}" and "args": ["{package}", URL, …], with no flag before {package}, and run this again"#
    );
    Problem::new(cause, next)
}

/// The launcher goes, and with it whatever its flags did.
pub fn check_launcher(invocation: &Invocation) -> Result<(), Problem> {
    let Some(flag) = invocation.unknown_flag() else {
        return Ok(());
    };
    Err(Problem::new(
        format!("its launcher has the flag {flag}, which would be lost"),
        "put any variables that it gives into the entry's \"env\", remove it, and run this again",
    ))
}

pub fn check_no_repeat(invocation: &Invocation) -> Result<(), Problem> {
    let Some(flag) = mcp_remote::repeated_flag(&invocation.arguments) else {
        return Ok(());
    };
    Err(Problem::new(
        format!(
            "it has {flag} twice, and mcp-remote takes the first where mcp-ferry takes the last"
        ),
        "remove one, and run this again",
    ))
}

/// Refuses a URL or a header that the bridge would never send, whatever variables the host passes on.
pub fn check_variables(entry: &HostEntry, arguments: &[String]) -> Result<(), Problem> {
    let arguments = Vec::from_iter(arguments.iter().map(|word| entry.resolve(word)));
    let (words, flags) = ServerFlags::parse(&arguments)?;
    let mut templates = Vec::from_iter(words.first().map(|url| (url.clone(), "the URL")));
    for flag in flags.given() {
        if flag.declaration().kind == Kind::Header {
            templates.extend(flag.value.map(|header| (header, "a header")));
        }
    }
    let (own, written) = (entry.variables(), entry.member(&entry.variables_keys()));
    let is_left_empty = |name: &&str| {
        written[name]
            .as_str()
            .is_some_and(|text| text.trim().is_empty())
    };
    for (template, place) in templates {
        unexpanded::check(&template, place, |name| own.contains_key(name))?;
        if let Some(name) = environment::names_in(&template).find(is_left_empty) {
            return Err(Problem::new(
                format!(
                    "it leaves {name} empty, and mcp-ferry sends nothing if {place} lacks a variable"
                ),
                "give that a value or remove its use, and run this again",
            ));
        }
    }
    Ok(())
}

/// Refuses an entry that turns certificate checks off. We cannot do that, so it would stop working.
pub fn check_verifies_certificates(entry: &HostEntry) -> Result<(), Problem> {
    match entry.variables().get("NODE_TLS_REJECT_UNAUTHORIZED") {
        Some(value) if value == "0" => Err(Problem::new(
            "it sets NODE_TLS_REJECT_UNAUTHORIZED=0, and mcp-ferry always checks the server's \
             certificate",
            "put --ca-file FILE or --pin in its arguments, remove that variable, and run this \
             again",
        )),
        _ => Ok(()),
    }
}

/// Whether `text` has exactly this URL, and not just a longer one that starts with it.
fn contains_url(text: &str, url: &str) -> bool {
    let continues_url = |c: char| c.is_alphanumeric() || "-._~/?%=:+@".contains(c);
    let mut texts_after_url = text.split(url).skip(1);
    texts_after_url.any(|after| !after.starts_with(continues_url))
}
