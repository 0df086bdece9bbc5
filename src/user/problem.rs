//! An error that is reported to a person at the command line, and help with wording one.

use serde::{Deserialize, Serialize};

use crate::rpc::Failure;

/// How alike two words must be, from 0 to 1, for one to be suggested in place of the other.
const MIN_SIMILARITY: f64 = 0.8;

/// What is wrong with a command line or a file, and what to do about it.
///
/// Unlike a [`Failure`], it is not about a request, so it has no stage and no outcome.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Problem {
    pub cause: String,
    /// Empty if there is nothing to advise.
    pub next: String,
}

impl Problem {
    pub fn new(cause: impl Into<String>, next: impl Into<String>) -> Self {
        Self {
            cause: cause.into(),
            next: next.into(),
        }
    }

    pub fn no_home() -> Self {
        Self::new("there is no home folder", "set HOME")
    }
}

impl From<Failure> for Problem {
    fn from(failure: Failure) -> Self {
        Self::new(failure.cause, failure.next)
    }
}

/// The candidate that `word` is most likely a typo of. Letter case, `-` and `_` are ignored.
pub fn closest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let normalize = |text: &str| text.to_lowercase().replace(['_', '-'], "");
    let word = normalize(word);
    candidates
        .into_iter()
        .map(|candidate| (strsim::jaro(&word, &normalize(candidate)), candidate))
        .filter(|(similarity, _)| *similarity > MIN_SIMILARITY)
        .max_by(|one, other| one.0.total_cmp(&other.0))
        .map(|(_, candidate)| candidate)
}

/// "did you mean …?", if one of the candidates is close to `word`.
pub fn did_you_mean<'a>(
    word: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<String> {
    closest(word, candidates).map(|near| format!("did you mean {near}?"))
}

/// Returns `word` with a space in front, to append to a message, or "" if it might be a secret.
///
/// Flags and keys are short words of letters. Tokens are long, or have digits or mixed case.
pub fn quote_if_harmless(word: &str) -> String {
    let is_plain_word = |part: &str| {
        let mut tail = part.chars().skip(1);
        let has_one_case = tail.clone().all(char::is_lowercase) || tail.all(char::is_uppercase);
        part.len() <= 12 && has_one_case && part.chars().all(char::is_alphabetic)
    };
    if word.len() <= 32 && word.split(['-', '_']).all(is_plain_word) {
        format!(" {word}")
    } else {
        String::new()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_near_word_is_suggested() {
        let keys = ["cap-file", "timeout"];
        assert_eq!(closest("capFile", keys), Some("cap-file"));
        assert_eq!(closest("zebra", keys), None);
    }

    #[test]
    fn word_that_may_be_a_token_is_not_quoted() {
        assert_eq!(quote_if_harmless("--cap-fiel"), " --cap-fiel");
        assert_eq!(quote_if_harmless("sk-4f9a"), "");
        assert_eq!(quote_if_harmless("aBcDeF"), "");
    }
}
