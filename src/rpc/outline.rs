//! Notes where the outer members of a large message lie, in the pass that validates it.
//!
//! Several components ask a message for a small member, such as `id` or `isError`. Each question
//! would otherwise read through all of its megabytes.
//!
//! The pass checks the punctuation and the plain strings itself, in under half of the time that
//! `serde_json` takes for them. Numbers, escapes and long strings are left to that crate.

use std::ops::Range;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::json_scan::plain_string_length;

/// The envelope, and the objects right inside it, such as `result` and `params`.
const LEVELS: usize = 2;
/// A message with more gets no outline, so that an outline stays small.
const MAX_MEMBERS: usize = 256;

/// A range of bytes in the message's text.
type Span = Range<usize>;

#[derive(Debug, Default)]
pub struct Outline {
    objects: Vec<Object>,
}

#[derive(Debug)]
struct Object {
    start: usize,
    members: Vec<Member>,
}

#[derive(Debug)]
pub struct Member {
    pub key: Span,
    pub value: Span,
}

impl Outline {
    /// Only a valid JSON object that starts at the first byte has an outline.
    pub fn read(text: &str) -> Option<Self> {
        if !text.starts_with('{') {
            return None;
        }
        let mut outline = Self::default();
        let end = outline.add_object(text, 0, 1)?;
        (space_end(text.as_bytes(), end) == text.len()).then_some(outline)
    }

    /// The members of the object that starts at this byte, if it is one of the outer ones.
    pub fn members(&self, start: usize) -> Option<&[Member]> {
        let object = self.objects.iter().find(|object| object.start == start)?;
        Some(&object.members)
    }

    /// Checks the object at `start` and notes its members. Returns where it ends.
    fn add_object(&mut self, text: &str, start: usize, level: usize) -> Option<usize> {
        let bytes = text.as_bytes();
        let mut members = Vec::new();
        let mut position = space_end(bytes, start + 1);
        while *bytes.get(position)? != b'}' {
            if members.len() + self.count_members() >= MAX_MEMBERS {
                return None;
            }
            if !members.is_empty() {
                if *bytes.get(position)? != b',' {
                    return None;
                }
                position = space_end(bytes, position + 1);
            }
            let key = position..string_end(text, position)?;
            let start = colon_end(bytes, key.end)?;
            let end = match bytes.get(start)? {
                b'{' if level < LEVELS => self.add_object(text, start, level + 1)?,
                _ => value_end(text, start)?,
            };
            members.push(Member {
                key,
                value: start..end,
            });
            position = space_end(bytes, end);
        }
        self.objects.push(Object { start, members });
        Some(position + 1)
    }

    fn count_members(&self) -> usize {
        self.objects.iter().map(|object| object.members.len()).sum()
    }
}

// The functions below check the text from a position on. Each returns the position after what it
// has checked, or `None` if that is not valid.

/// Checks a value of any kind and depth.
fn value_end(text: &str, mut position: usize) -> Option<usize> {
    let bytes = text.as_bytes();
    // The closing bracket of each array or object that is open.
    let mut open = Vec::new();
    loop {
        // A value begins here.
        position = match bytes.get(position..)? {
            [b'"', ..] => string_end(text, position)?,
            [b't', b'r', b'u', b'e', ..] | [b'n', b'u', b'l', b'l', ..] => position + 4,
            [b'f', b'a', b'l', b's', b'e', ..] => position + 5,
            // A list of numbers goes to `serde_json` in one piece.
            [b'[', b'-' | b'0'..=b'9', ..] => checked_by_serde(text, position)?,
            [opener @ (b'{' | b'['), ..] => {
                let closer = if *opener == b'{' { b'}' } else { b']' };
                position = space_end(bytes, position + 1);
                if *bytes.get(position)? != closer {
                    open.push(closer);
                    position = value_start(text, position, closer)?;
                    continue;
                }
                position + 1
            }
            _ => checked_by_serde(text, position)?,
        };
        // Any number of closing brackets follow it, and then a comma.
        loop {
            let Some(&closer) = open.last() else {
                return Some(position);
            };
            position = space_end(bytes, position);
            let next = *bytes.get(position)?;
            position += 1;
            if next == b',' {
                position = value_start(text, space_end(bytes, position), closer)?;
                break;
            }
            if next != closer {
                return None;
            }
            open.pop();
        }
    }
}

/// Checks what comes before a value: in an object its key, and in an array nothing.
#[inline(always)]
fn value_start(text: &str, position: usize, closer: u8) -> Option<usize> {
    if closer == b']' {
        return Some(position);
    }
    colon_end(text.as_bytes(), string_end(text, position)?)
}

#[inline(always)]
fn string_end(text: &str, position: usize) -> Option<usize> {
    let rest @ [b'"', ..] = text.as_bytes().get(position..)? else {
        return None;
    };
    match plain_string_length(rest) {
        Some(length) => Some(position + length),
        None => checked_by_serde(text, position),
    }
}

/// Checks a colon and the white space around it.
#[inline(always)]
fn colon_end(bytes: &[u8], position: usize) -> Option<usize> {
    let colon = space_end(bytes, position);
    if *bytes.get(colon)? != b':' {
        return None;
    }
    Some(space_end(bytes, colon + 1))
}

#[inline(always)]
fn space_end(bytes: &[u8], mut position: usize) -> usize {
    while let Some(b' ' | b'\t' | b'\r' | b'\n') = bytes.get(position) {
        position += 1;
    }
    position
}

/// Checks one value, which has no white space before it.
fn checked_by_serde(text: &str, position: usize) -> Option<usize> {
    let mut deserializer = serde_json::Deserializer::from_str(text.get(position..)?);
    let value = <&RawValue>::deserialize(&mut deserializer).ok()?;
    Some(position + value.get().len())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn members<'a>(text: &'a str, object: &str) -> Option<Vec<(&'a str, &'a str)>> {
        let outline = Outline::read(text)?;
        let spell = |Member { key, value }: &Member| (&text[key.clone()], &text[value.clone()]);
        let members = outline.members(text.find(object).unwrap())?;
        Some(members.iter().map(spell).collect())
    }

    #[test]
    fn it_has_the_members_of_the_two_outer_levels() {
        let text = r#"{"a" : { "b":{"c":1} , "b":"}" } ,"d":{ }}"#;
        let first = r#"{ "b":{"c":1} , "b":"}" }"#;
        assert_eq!(
            members(text, text).unwrap(),
            [(r#""a""#, first), (r#""d""#, "{ }")]
        );
        assert_eq!(
            members(text, first).unwrap(),
            [(r#""b""#, r#"{"c":1}"#), (r#""b""#, r#""}""#)]
        );
        assert_eq!(members(text, r#"{"c""#), None);
    }

    #[test]
    fn invalid_text_has_none() {
        for text in [r#"{"a":{"b":1,}}"#, r#"{"a"::{}}"#, r#"{"a":{"#, "{} 1"] {
            assert!(Outline::read(text).is_none(), "{text}");
        }
    }

    #[test]
    fn too_many_members_are_not_noted() {
        let object = |count| format!("{{{}}}", vec![r#""a":1"#; count].join(","));
        assert!(Outline::read(&object(MAX_MEMBERS)).is_some());
        assert!(Outline::read(&object(MAX_MEMBERS + 1)).is_none());
    }
}
