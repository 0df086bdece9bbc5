//! Text from users: decoding their files, and spotting characters that come from pasting.

use std::borrow::Cow;

use encoding_rs::UTF_8;

use crate::user::shell::Shell;
use ring::digest::{SHA256, digest};

/// Decodes UTF-8, or UTF-16 that starts with a byte order mark. `None` if the bytes are neither.
pub fn decode(bytes: &[u8]) -> Option<String> {
    decode_borrowed(bytes).map(Cow::into_owned)
}

/// Like [`decode`], but makes no copy of UTF-8.
pub fn decode_borrowed(bytes: &[u8]) -> Option<Cow<'_, str>> {
    let (text, _, had_errors) = UTF_8.decode(bytes);
    (!had_errors).then_some(text)
}

/// Like [`decode`], but bytes that are not valid become U+FFFD.
pub fn decode_lossy(bytes: &[u8]) -> String {
    UTF_8.decode(bytes).0.into_owned()
}

/// Says what to replace, if the line has the curly quotes or unusual spaces that come from pasting
/// out of a web page or a word processor.
pub fn pasting_advice(line: &str) -> Option<&'static str> {
    if line.contains(['“', '”', '‘', '’']) {
        Some("replace the curly quotes with straight ones")
    } else if has_odd_space(line) {
        Some("replace the no-break space, or its like, with a plain one")
    } else {
        None
    }
}

/// Whether the text has white space that is not ASCII, such as a no-break space.
pub fn has_odd_space(text: &str) -> bool {
    text.contains(|character: char| character.is_whitespace() && !character.is_ascii())
}

/// Removes the characters without width that web pages and chat programs add to a long word, and
/// that nobody can see in order to delete them.
pub fn without_invisible(text: &str) -> String {
    let is_invisible = |character| matches!(character, '\u{AD}' | '\u{200B}'..='\u{200F}' | '\u{202A}'..='\u{202E}' | '\u{2060}'..='\u{2069}' | '\u{FEFF}');
    text.replace(is_invisible, "")
}

/// Removes white space and one pair of quotes around the whole text. Users copy them from a shell
/// command to where no shell removes them.
pub fn unquote(text: &str) -> &str {
    let text = text.trim();
    let pairs = [('"', '"'), ('\'', '\''), ('`', '`'), ('“', '”'), ('‘', '’')];
    let inside = pairs
        .into_iter()
        .find_map(|(open, close)| text.strip_prefix(open)?.strip_suffix(close));
    inside.map_or(text, str::trim)
}

/// Quotes `word`, if it needs it, for a command that we suggest to the user.
pub fn shell_quote(word: &str) -> String {
    Shell::NATIVE.quote_for_person(word)
}

/// Spells out each character that a reader would not see, as in `\u{200b}`. A model does see them.
/// Line breaks stay.
pub fn visible(text: &str) -> String {
    let mut shown = String::new();
    for character in text.chars() {
        if character != '\n' && is_hidden(character) {
            shown.extend(character.escape_unicode());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// Whether a reader would not see the character.
pub fn is_hidden(character: char) -> bool {
    if character.is_ascii() {
        return character.is_ascii_control();
    }
    // Variation selectors and blank fillers count as printable, and show nothing.
    let is_blank = matches!(
        character,
        '\u{34F}' | '\u{115F}' | '\u{1160}' | '\u{2800}' | '\u{3164}' | '\u{FFA0}'
    );
    let is_selector = matches!(character, '\u{FE00}'..='\u{FE0F}' | '\u{E0100}'..='\u{E01EF}');
    // After a letter, the standard library escapes only what it knows to be unprintable.
    is_blank || is_selector || format!("a{character}").escape_debug().count() > 2
}

/// Two lower-case digits for each byte.
pub fn hex(bytes: &[u8]) -> String {
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    digits
        .filter_map(|digit| char::from_digit(digit.into(), 16))
        .collect()
}

/// The SHA-256 of `bytes`, in [`hex`].
pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex(digest(&SHA256, bytes.as_ref()).as_ref())
}

/// The number of the line that holds the byte at `offset`, counted from 1.
pub fn line_number(text: &str, offset: usize) -> usize {
    let before = text.bytes().take(offset);
    1 + before.filter(|byte| *byte == b'\n').count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn byte_order_mark_chooses_the_encoding_and_is_dropped() {
        for bytes in [&b"a"[..], b"\xEF\xBB\xBFa", b"\xFF\xFEa\0", b"\xFE\xFF\0a"] {
            assert_eq!(decode(bytes).as_deref(), Some("a"));
        }
    }

    #[test]
    fn invalid_bytes_are_refused_or_replaced() {
        assert_eq!(decode(b"caf\xE9"), None);
        assert_eq!(decode(b"\xFF\xFEa"), None);
        assert_eq!(decode_lossy(b"caf\xE9"), "caf\u{FFFD}");
    }

    #[test]
    fn only_what_cannot_be_seen_is_spelt_out() {
        assert_eq!(
            visible("a\u{200B}\u{E0041}\u{FE0F}\u{1b}\u{A0}\n"),
            "a\\u{200b}\\u{e0041}\\u{fe0f}\\u{1b}\\u{a0}\n"
        );
        assert_eq!(visible("grüße, नमस्ते \"日本\""), "grüße, नमस्ते \"日本\"");
    }
}
