//! Reads and edits JSON as text, so that an edit changes no byte outside the edited value.
//!
//! `serde_json` validates a text once. After that, finding a member only has to skip values, which
//! needs no stack and no allocation.

use std::borrow::Cow;
use std::fmt::{self, Write};
use std::ops::Range;
use std::rc::Rc;

use serde::de::IgnoredAny;
use serde_json::Value;

use super::json_scan::{gap_length, string_length, value_length};
use super::outline::Outline;

/// A shorter text needs no [`Outline`], because searching it is quick.
const OUTLINE_FROM_BYTES: usize = 16 * 1024;

/// One valid JSON value, borrowed, with no white space around it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Json<'a>(pub(super) &'a str);

impl<'a> Json<'a> {
    pub const EMPTY: Json<'static> = Json("{}");

    pub fn parse(text: &'a str) -> Result<Self, serde_json::Error> {
        serde_json::from_str::<IgnoredAny>(text)?;
        Ok(Self(text.trim_ascii()))
    }

    pub fn text(self) -> &'a str {
        self.0
    }

    pub fn to_buf(self) -> JsonBuf {
        JsonBuf::from_valid(self.0.to_owned())
    }

    pub fn is_object(self) -> bool {
        self.0.starts_with('{')
    }

    pub fn is_array(self) -> bool {
        self.0.starts_with('[')
    }

    pub fn is_number(self) -> bool {
        self.0
            .starts_with(|first: char| first == '-' || first.is_ascii_digit())
    }

    pub fn is_null(self) -> bool {
        self.0 == "null"
    }

    pub fn is_true(self) -> bool {
        self.0 == "true"
    }

    pub fn integer(self) -> Option<i64> {
        self.0.parse().ok()
    }

    /// A string's characters. A lone surrogate, which JSON allows but Rust does not, is U+FFFD.
    pub fn string(self) -> Option<Cow<'a, str>> {
        let inside = self.0.strip_prefix('"')?.strip_suffix('"')?;
        Some(if inside.contains('\\') {
            unescape(self.0)?.into()
        } else {
            inside.into()
        })
    }

    pub fn is(self, string: &str) -> bool {
        self.string().is_some_and(|own| own == string)
    }

    /// The keys and values of an object; nothing for any other value.
    pub fn members(self) -> impl Iterator<Item = (Json<'a>, Json<'a>)> {
        let mut values = Values(self.0.strip_prefix('{').unwrap_or_default());
        std::iter::from_fn(move || Some((values.next()?, values.next()?)))
    }

    /// The items of an array; nothing for any other value.
    pub fn items(self) -> impl Iterator<Item = Json<'a>> {
        Values(self.0.strip_prefix('[').unwrap_or_default())
    }

    pub fn get(self, key: &str) -> Option<Json<'a>> {
        self.members()
            .find(|(name, _)| name.is(key))
            .map(|(_, value)| value)
    }

    pub fn at(self, path: &[&str]) -> Option<Json<'a>> {
        path.iter().try_fold(self, |object, key| object.get(key))
    }

    pub fn string_at(self, path: &[&str]) -> Option<Cow<'a, str>> {
        self.at(path)?.string()
    }

    /// Every string in the value at any depth, keys included.
    pub fn strings(self) -> impl Iterator<Item = Json<'a>> {
        let mut rest = self.0;
        std::iter::from_fn(move || {
            let from_quote = rest.get(rest.find('"')?..)?;
            let (string, after) =
                from_quote.split_at_checked(string_length(from_quote.as_bytes())?)?;
            rest = after;
            Some(Json(string))
        })
    }

    /// Whether this string, which came from `whole`, is a key there.
    pub fn is_key_in(self, whole: Json<'_>) -> bool {
        let after = whole.0.get(whole.span_of(self).end..).unwrap_or_default();
        after.trim_ascii_start().starts_with(':')
    }

    /// A copy with `value` at `path`. Objects on the way are made where they are missing.
    pub fn with(self, path: &[&str], value: impl JsonText) -> JsonBuf {
        // Go down the path as far as it exists.
        let mut deepest = self;
        let mut missing = path;
        while let Some((key, rest)) = missing.split_first()
            && let Some(member) = deepest.get(key)
        {
            deepest = member;
            missing = rest;
        }
        let span = self.span_of(deepest);
        match missing.split_first() {
            Some((key, rest)) if deepest.is_object() => {
                let mut member = format!("{}:{}", Value::from(*key), nest(rest, value));
                if deepest.members().next().is_some() {
                    member.insert(0, ',');
                }
                let closing_brace = span.end - 1;
                self.splice([(closing_brace..closing_brace, member)])
            }
            Some(_) => self.splice([(span, nest(missing, value))]),
            None => self.splice([(span, value)]),
        }
    }

    /// A copy without the member at `path`, or `None` if there is no such member.
    pub fn without(self, path: &[&str]) -> Option<JsonBuf> {
        let (key, parents) = path.split_last()?;
        let (name, value) = self.at(parents)?.members().find(|(name, _)| name.is(key))?;
        let mut span = self.span_of(name).start..self.span_of(value).end;
        let before = self.0.get(..span.start)?.trim_ascii_end();
        let after = self.0.get(span.end..)?.trim_ascii_start();
        if before.ends_with(',') {
            span.start = before.len() - 1;
        } else if after.starts_with(',') {
            span.end = self.0.len() - after.len() + 1;
        }
        Some(self.splice([(span, String::new())]))
    }

    /// A copy in which some values, taken from this one and given in order, are replaced.
    pub fn replacing(self, edits: impl IntoIterator<Item = (Json<'a>, JsonBuf)>) -> JsonBuf {
        self.splice(edits.into_iter().map(|(old, new)| (self.span_of(old), new)))
    }

    /// A copy in which `array`, taken from this value, has other items.
    pub fn replacing_items(
        self,
        array: Json<'a>,
        items: impl IntoIterator<Item = impl JsonText>,
    ) -> JsonBuf {
        let span = self.span_of(array);
        let mut text = String::with_capacity(self.0.len());
        text.push_str(&self.0[..span.start]);
        push_joined(&mut text, '[', items, ']');
        text.push_str(&self.0[span.end..]);
        JsonBuf::from_valid(text)
    }

    /// Where `part`, which is a slice of this value, lies in it.
    fn span_of(self, part: Json<'_>) -> Range<usize> {
        let start = part.0.as_ptr().addr() - self.0.as_ptr().addr();
        start..start + part.0.len()
    }

    fn splice(self, edits: impl IntoIterator<Item = (Range<usize>, impl fmt::Display)>) -> JsonBuf {
        // With this much to spare, most edits need no second allocation.
        let mut text = String::with_capacity(self.0.len() + 128);
        let mut copied = 0;
        for (span, replacement) in edits {
            text.push_str(&self.0[copied..span.start]);
            // Writing to a `String` cannot fail.
            let _ = write!(text, "{replacement}");
            copied = span.end;
        }
        text.push_str(&self.0[copied..]);
        JsonBuf::from_valid(text)
    }
}

/// Writes the parts between two brackets, with commas.
fn push_joined(
    text: &mut String,
    open: char,
    parts: impl IntoIterator<Item = impl fmt::Display>,
    close: char,
) {
    text.push(open);
    for (index, part) in parts.into_iter().enumerate() {
        if index > 0 {
            text.push(',');
        }
        let _ = write!(text, "{part}");
    }
    text.push(close);
}

/// One valid JSON value on one line, owned. A clone shares the text.
#[derive(Clone)]
pub struct JsonBuf {
    text: Rc<String>,
    /// Only a large text that was parsed has one. An edit makes a new text, without it.
    outline: Option<Rc<Outline>>,
}

impl JsonBuf {
    /// Validates `text` and removes its line breaks, which in valid JSON can only stand between
    /// tokens. An error hands the text back.
    pub fn parse(mut text: String) -> Result<Self, (serde_json::Error, String)> {
        let mut outline = outline_if_large(&text);
        if outline.is_none()
            && let Err(error) = Json::parse(&text)
        {
            return Err((error, text));
        }
        text.truncate(text.trim_ascii_end().len());
        text.drain(..text.len() - text.trim_ascii_start().len());
        if memchr::memchr2(b'\n', b'\r', text.as_bytes()).is_some() {
            text.retain(|character| !matches!(character, '\n' | '\r'));
            outline = outline_if_large(&text);
        }
        Ok(Self {
            outline,
            ..Self::from_valid(text)
        })
    }

    /// Takes a text that we have put together from valid parts, without reading it again.
    pub fn written(text: String) -> Self {
        debug_assert!(Json::parse(&text).is_ok(), "{text}");
        Self::from_valid(text)
    }

    pub fn array(items: impl IntoIterator<Item = impl JsonText>) -> Self {
        Self::joined('[', items, ']')
    }

    /// An object of members that were taken from other objects.
    pub fn object<'a>(members: impl IntoIterator<Item = (Json<'a>, Json<'a>)>) -> Self {
        let members = members.into_iter();
        Self::joined(
            '{',
            members.map(|(key, value)| format!("{key}:{value}")),
            '}',
        )
    }

    fn joined(open: char, parts: impl IntoIterator<Item = impl fmt::Display>, close: char) -> Self {
        let mut text = String::new();
        push_joined(&mut text, open, parts, close);
        Self::from_valid(text)
    }

    pub fn view(&self) -> Json<'_> {
        Json(&self.text)
    }

    pub fn as_bytes(&self) -> &[u8] {
        self.text.as_bytes()
    }

    /// Like [`Json::members`] for `object`, a part of this value, but quick in a large message.
    pub fn members_of<'a>(
        &'a self,
        object: Json<'a>,
    ) -> impl Iterator<Item = (Json<'a>, Json<'a>)> {
        let start = self.view().span_of(object).start;
        let noted = self
            .outline
            .as_ref()
            .and_then(|outline| outline.members(start));
        let part = |span: &Range<usize>| Json(&self.text[span.clone()]);
        let mut noted = noted.map(<[_]>::iter);
        let mut searched = object.members();
        std::iter::from_fn(move || match &mut noted {
            Some(noted) => noted
                .next()
                .map(|member| (part(&member.key), part(&member.value))),
            None => searched.next(),
        })
    }

    /// Like [`Json::at`], but quick in a large message.
    pub fn at(&self, path: &[&str]) -> Option<Json<'_>> {
        let mut found = self.view();
        for key in path {
            (_, found) = self.members_of(found).find(|(name, _)| name.is(key))?;
        }
        Some(found)
    }

    #[must_use]
    pub fn with(&self, path: &[&str], value: impl JsonText) -> Self {
        self.view().with(path, value)
    }

    /// Like [`Self::with`], but changes nothing when there is no value.
    #[must_use]
    pub fn with_some(&self, path: &[&str], value: Option<impl JsonText>) -> Self {
        match value {
            Some(value) => self.with(path, value),
            None => self.clone(),
        }
    }

    /// Like [`Self::with`], but keeps a value that is already there.
    #[must_use]
    pub fn with_default(&self, path: &[&str], value: impl JsonText) -> Self {
        match self.at(path) {
            Some(_) => self.clone(),
            None => self.with(path, value),
        }
    }

    #[must_use]
    pub fn without(&self, path: &[&str]) -> Self {
        self.view().without(path).unwrap_or_else(|| self.clone())
    }

    fn from_valid(mut text: String) -> Self {
        text.shrink_to_fit();
        Self {
            text: Rc::new(text),
            outline: None,
        }
    }
}

impl PartialEq for JsonBuf {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Eq for JsonBuf {}

impl fmt::Debug for JsonBuf {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("JsonBuf").field(&self.text).finish()
    }
}

impl From<Value> for JsonBuf {
    fn from(value: Value) -> Self {
        Self::from_valid(value.to_string())
    }
}

/// A type that displays as one valid JSON value, and so can be spliced into another.
pub trait JsonText: fmt::Display {}

impl JsonText for Json<'_> {}
impl JsonText for JsonBuf {}
impl JsonText for Value {}
impl<T: JsonText> JsonText for &T {}

impl fmt::Display for Json<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.0)
    }
}

impl fmt::Display for JsonBuf {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

/// The values that stand side by side in an array or an object, up to its closing bracket.
struct Values<'a>(&'a str);

impl<'a> Iterator for Values<'a> {
    type Item = Json<'a>;

    fn next(&mut self) -> Option<Json<'a>> {
        let rest = self.0.get(gap_length(self.0.as_bytes())..)?;
        let length = value_length(rest.as_bytes())?;
        let (value, after) = rest.split_at_checked(length)?;
        self.0 = after;
        Some(Json(value))
    }
}

/// Validates a large object and notes where its members lie. `None` does not mean that the text is
/// invalid: it may be small, or have no outline for another reason.
fn outline_if_large(text: &str) -> Option<Rc<Outline>> {
    if text.len() < OUTLINE_FROM_BYTES {
        return None;
    }
    Outline::read(text).map(Rc::new)
}

/// `value` inside one object for each of `keys`, the first key outermost.
fn nest(keys: &[&str], value: impl JsonText) -> String {
    let mut text = value.to_string();
    for key in keys.iter().rev() {
        text = format!("{{{}:{text}}}", Value::from(*key));
    }
    text
}

/// Decodes a quoted string. It asks `serde_json` for bytes, because only then does that accept a
/// lone surrogate.
fn unescape(quoted: &str) -> Option<String> {
    struct Lossy;

    impl serde::de::Visitor<'_> for Lossy {
        type Value = String;

        fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
            formatter.write_str("a string")
        }

        fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
            let mut text = String::with_capacity(bytes.len());
            for chunk in bytes.utf8_chunks() {
                text += chunk.valid();
                // A surrogate comes as three invalid bytes, and only the first is this one.
                if chunk.invalid().starts_with(&[0xED]) {
                    text.push(char::REPLACEMENT_CHARACTER);
                }
            }
            Ok(text)
        }
    }

    serde::Deserializer::deserialize_bytes(&mut serde_json::Deserializer::from_str(quoted), Lossy)
        .ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn json(text: &str) -> Json<'_> {
        Json::parse(text).unwrap()
    }

    #[test]
    fn members_are_found_past_strings_that_look_like_structure() {
        let value = json(r#"{"a":"}\\","b":["\"]",{"c":1}], "\u0063" : {"d":1e3}}"#);
        assert_eq!(value.at(&["c", "d"]).unwrap().text(), "1e3");
        assert_eq!(value.get("b").unwrap().items().count(), 2);
    }

    #[test]
    fn an_edit_leaves_every_other_byte() {
        let value = json(r#"{"z":1.0, "p":{ },"s":"\ud800"}"#);
        assert_eq!(
            value.with(&["p", "m", "k"], json!(1)).to_string(),
            r#"{"z":1.0, "p":{ "m":{"k":1}},"s":"\ud800"}"#
        );
        assert_eq!(
            value.with(&["z", "k"], json!(1)).to_string(),
            r#"{"z":{"k":1}, "p":{ },"s":"\ud800"}"#
        );
        assert_eq!(
            value.without(&["z"]).unwrap().to_string(),
            r#"{ "p":{ },"s":"\ud800"}"#
        );
        assert_eq!(
            value.without(&["s"]).unwrap().to_string(),
            r#"{"z":1.0, "p":{ }}"#
        );
    }

    #[test]
    fn a_line_break_inside_a_token_is_an_error() {
        assert!(JsonBuf::parse("[1\n2]".into()).is_err());
        assert_eq!(
            JsonBuf::parse(" [1,\r\n 2]\n".into()).unwrap().to_string(),
            "[1, 2]"
        );
    }
}
