//! Finds objects that two parsers could read in two ways.
//!
//! Parsers differ on which of two equal keys counts, and some (Go's) ignore letter case.

use std::collections::BTreeSet;

use super::json::{Json, JsonBuf};

/// A key as a parser that ignores letter case sees it: `Name` is `name`, and `paramſ` is `params`.
fn fold_case(key: &str) -> String {
    if key.is_ascii() {
        return key.to_ascii_lowercase();
    }
    key.to_uppercase().to_lowercase()
}

/// Whether a parser that ignores letter case would take `name` for `key`.
pub fn is_spelling_of(name: &str, key: &str) -> bool {
    if name.is_ascii() && key.is_ascii() {
        return name.eq_ignore_ascii_case(key);
    }
    fold_case(name) == fold_case(key)
}

/// Whether a key stands twice, in any letter case.
pub fn has_duplicate_key(object: Json<'_>) -> bool {
    let mut seen = BTreeSet::new();
    let mut keys = object
        .members()
        .map(|(key, _)| fold_case(&key.string().unwrap_or_default()));
    keys.any(|key| !seen.insert(key))
}

/// Whether an object has `key` twice, or in another letter case.
pub fn has_other_spelling(object: Json<'_>, key: &str) -> bool {
    let names = object.members().filter_map(|(name, _)| name.string());
    let mut spellings = names.filter(|name| is_spelling_of(name, key));
    spellings.next().is_some_and(|first| first != key) || spellings.next().is_some()
}

/// The message with only the first `key` of the object at `path`, and no other spelling of that key.
pub fn without_other_spellings(message: &JsonBuf, path: &[&str], key: &str) -> JsonBuf {
    let Some(object) = message.at(path) else {
        return message.clone();
    };
    let mut kept = Vec::new();
    let mut has_key = false;
    let mut has_other = false;
    for (name, value) in message.members_of(object) {
        if name.is(key) && !has_key {
            has_key = true;
        } else if is_spelling_of(&name.string().unwrap_or_default(), key) {
            has_other = true;
            continue;
        }
        kept.push((name, value));
    }
    if has_other {
        message.with(path, JsonBuf::object(kept))
    } else {
        message.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_first_of_a_key_s_spellings_stays() {
        let text = r#"{"result":{"Tools":1,"tools":2,"a":3,"t\u006fols":4,"toolſ":5}}"#;
        let message = JsonBuf::parse(text.into()).unwrap();
        assert_eq!(
            without_other_spellings(&message, &["result"], "tools").to_string(),
            r#"{"result":{"tools":2,"a":3}}"#
        );
    }
}
