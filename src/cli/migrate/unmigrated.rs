//! The entries that have to stay on mcp-remote, and why.

use std::path::PathBuf;

use super::candidate::Candidate;
use crate::hosts::{HostEntry, mcp_remote};
use crate::user::problem::Problem;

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
        r#"write "command": "{usual}" and "args": ["{package}", URL, …], and run this again"#
    );
    Problem::new(
        cause,
        format!("{next}; or put mcp-ferry in its place by hand"),
    )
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
