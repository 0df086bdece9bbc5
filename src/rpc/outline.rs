//! Notes where the outer members of a large message lie, in the pass that validates it.
//!
//! Several components ask a message for a small member, such as `id` or `isError`. Each question
//! would otherwise read through all of its megabytes.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use serde::Deserializer;
use serde::de::{DeserializeSeed, Error, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::json_scan::gap_length;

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
        let mut deserializer = serde_json::Deserializer::from_str(text);
        let reader = ObjectReader {
            text,
            start: 0,
            level: 1,
            outline: &mut outline,
        };
        reader.deserialize(&mut deserializer).ok()?;
        deserializer.end().ok()?;
        outline.find_ends(text)?;
        Some(outline)
    }

    /// The members of the object that starts at this byte, if it is one of the outer ones.
    pub fn members(&self, start: usize) -> Option<&[Member]> {
        let object = self.objects.iter().find(|object| object.start == start)?;
        Some(&object.members)
    }

    /// A value ends before the next key, or before the closing brace. `RawValue` would say where,
    /// but it validates the value a second time.
    fn find_ends(&mut self, text: &str) -> Option<()> {
        let mut ends_by_start = BTreeMap::from([(0, text.trim_ascii_end().len())]);
        // The outermost object was added last.
        for object in self.objects.iter_mut().rev() {
            let mut next_token = ends_by_start.get(&object.start)? - 1;
            for Member { key, value } in object.members.iter_mut().rev() {
                let before = text.get(..next_token)?;
                value.end = before.trim_end_matches([',', ' ', '\t', '\r', '\n']).len();
                ends_by_start.insert(value.start, value.end);
                next_token = key.start;
            }
        }
        Some(())
    }

    fn count_members(&self) -> usize {
        self.objects.iter().map(|object| object.members.len()).sum()
    }
}

/// Adds the object at `start` to the outline, without the ends of its values.
struct ObjectReader<'a> {
    text: &'a str,
    start: usize,
    level: usize,
    outline: &'a mut Outline,
}

impl<'de> DeserializeSeed<'de> for ObjectReader<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for ObjectReader<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut object: A) -> Result<(), A::Error> {
        let mut members = Vec::new();
        while let Some(key) = object.next_key()? {
            if members.len() + self.outline.count_members() >= MAX_MEMBERS {
                return Err(A::Error::custom("too many members"));
            }
            let key = self.span_of(key);
            // `serde_json` checks that what is skipped here is one colon.
            let start = key.end + gap_length(&self.text.as_bytes()[key.end..]);
            self.read_value(&mut object, start)?;
            members.push(Member {
                key,
                value: start..start,
            });
        }
        let start = self.start;
        self.outline.objects.push(Object { start, members });
        Ok(())
    }
}

impl ObjectReader<'_> {
    fn read_value<'de, A: MapAccess<'de>>(
        &mut self,
        object: &mut A,
        start: usize,
    ) -> Result<(), A::Error> {
        let is_object = self.text.as_bytes().get(start) == Some(&b'{');
        if !is_object || self.level == LEVELS {
            return object.next_value().map(|IgnoredAny| ());
        }
        object.next_value_seed(ObjectReader {
            text: self.text,
            start,
            level: self.level + 1,
            outline: self.outline,
        })
    }

    fn span_of(&self, raw: &RawValue) -> Span {
        let start = raw.get().as_ptr().addr() - self.text.as_ptr().addr();
        start..start + raw.get().len()
    }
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
