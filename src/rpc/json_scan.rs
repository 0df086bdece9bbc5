//! Finds where a value ends in JSON that is known to be valid, without parsing it.
//!
//! The crate is built for size, which inlines next to nothing. So what runs for each token of a
//! payload, here and in the other `json` files, asks to be inlined.

/// From here on, a search with vector instructions is worth setting up.
const SHORT_STRING_BYTES: usize = 128;

/// The length of the white space, commas and colons that `bytes` begins with.
pub fn gap_length(bytes: &[u8]) -> usize {
    let is_gap = |byte: &&u8| matches!(byte, b' ' | b'\t' | b'\r' | b'\n' | b',' | b':');
    bytes.iter().take_while(is_gap).count()
}

/// The length of the value that `bytes` begins with, inside an array or an object. `None` at the
/// closing bracket.
pub fn value_length(bytes: &[u8]) -> Option<usize> {
    match bytes.first()? {
        b'}' | b']' => None,
        b'"' => string_length(bytes),
        b'{' | b'[' => container_length(bytes),
        _ => bytes
            .iter()
            .position(|byte| matches!(byte, b',' | b']' | b'}' | b' ' | b'\t' | b'\r' | b'\n')),
    }
}

/// The length of the string that `bytes` begins with, quotes included.
#[inline(always)]
pub fn string_length(bytes: &[u8]) -> Option<usize> {
    match plain_string_length(bytes) {
        None => any_string_length(bytes),
        length => length,
    }
}

/// Like [`string_length`], but only for a short string with no escape and no control character,
/// as nearly all are. It needs no valid JSON. `None` may also mean that `bytes` ends soon after.
#[inline(always)]
pub fn plain_string_length(bytes: &[u8]) -> Option<usize> {
    let mut position = 1;
    while position < SHORT_STRING_BYTES {
        let word = bytes.get(position..)?.first_chunk()?;
        let plain = plain_bytes(u64::from_le_bytes(*word));
        position += plain;
        match word.get(plain) {
            Some(b'"') => return Some(position + 1),
            Some(_) => return None,
            None => {}
        }
    }
    None
}

/// How many of these eight bytes come before the first quote, backslash or control character.
#[inline(always)]
fn plain_bytes(word: u64) -> usize {
    const ONES: u64 = u64::MAX / 255;
    // The first byte that is too small for one of these subtractions gets its top bit set.
    let quotes = (word ^ (ONES * u64::from(b'"'))).wrapping_sub(ONES);
    let backslashes = (word ^ (ONES * u64::from(b'\\'))).wrapping_sub(ONES);
    let controls = word.wrapping_sub(ONES * u64::from(b' '));
    // A byte that had its top bit before is part of a character beyond ASCII.
    let found = (quotes | backslashes | controls) & !word & (ONES << 7);
    found.trailing_zeros() as usize / 8
}

fn any_string_length(bytes: &[u8]) -> Option<usize> {
    for quote in memchr::memchr_iter(b'"', bytes).skip(1) {
        let before = bytes[..quote].iter().rev();
        let backslashes = before.take_while(|byte| **byte == b'\\').count();
        // An odd number of backslashes escapes the quote.
        if backslashes % 2 == 0 {
            return Some(quote + 1);
        }
    }
    None
}

fn container_length(bytes: &[u8]) -> Option<usize> {
    let mut position = 0;
    let mut depth = 0_usize;
    loop {
        match bytes.get(position)? {
            b'"' => position += string_length(&bytes[position..])? - 1,
            b'{' | b'[' => depth += 1,
            b'}' | b']' if depth == 1 => return Some(position + 1),
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        position += 1;
    }
}
