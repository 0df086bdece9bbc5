//! Finds where a value ends in JSON that is known to be valid, without parsing it.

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
pub fn string_length(bytes: &[u8]) -> Option<usize> {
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
