//! Notes where every value of a JSON text lies, in one pass.
//!
//! [`Json`] skips over a value each time it looks for the next, so a walk into every corner reads the
//! text once for each level. With an index it is read once. That pays for a tool's schemas.

use std::borrow::Cow;

use super::json::Json;
use super::json_scan::{gap_length, plain_string_length, value_length};

/// A text with more keys and values gets no index, which bounds the memory.
const MAX_ENTRIES: usize = 500_000;
const NONE_OPEN: usize = usize::MAX;

pub struct Index<'a> {
    text: &'a str,
    /// Every key and value, in the order in which they begin.
    entries: Vec<Entry>,
}

#[derive(Clone, Copy, Default)]
struct Entry {
    start: usize,
    end: usize,
    /// The first entry that is not inside this one.
    after: usize,
    /// Whether it is a string that is known to have no escape.
    is_plain: bool,
}

/// A key or a value in an [`Index`].
#[derive(Clone, Copy)]
pub struct Node<'a> {
    index: &'a Index<'a>,
    position: usize,
}

impl<'a> Index<'a> {
    /// `None` if the value is too large.
    pub fn of(value: Json<'a>) -> Option<Self> {
        let mut index = Self::empty();
        index.read(value.text())?;
        Some(index)
    }

    /// Calls `see` with each item of an array, and with the root of its index unless it is too large.
    pub fn for_each_item(array: Json<'a>, mut see: impl FnMut(Json<'a>, Option<Node<'_>>)) {
        let mut index = Self::empty();
        let mut rest = array.text().strip_prefix('[').unwrap_or_default();
        loop {
            rest = rest.get(gap_length(rest.as_bytes())..).unwrap_or_default();
            let root = index.read(rest).map(|()| index.root());
            let length = match root {
                Some(root) => Some(root.entry().end),
                None => value_length(rest.as_bytes()),
            };
            let Some((item, after)) = length.and_then(|end| rest.split_at_checked(end)) else {
                return;
            };
            see(Json(item), root);
            rest = after;
        }
    }

    fn empty() -> Self {
        Self {
            text: "",
            entries: Vec::with_capacity(128),
        }
    }

    /// Reads the value that `text` begins with, in place of what the index had.
    fn read(&mut self, text: &'a str) -> Option<()> {
        self.text = text;
        let entries = &mut self.entries;
        entries.clear();
        let bytes = text.as_bytes();
        // The innermost array or object that is open. Until it closes, its `after` names the next outer one.
        let mut open = NONE_OPEN;
        let mut end = 0;
        while entries.len() < MAX_ENTRIES {
            let start = end;
            let count = entries.len();
            end += 1;
            match *bytes.get(start)? {
                b',' | b':' | ..=b' ' => continue,
                b'}' | b']' => {
                    let closed = entries.get_mut(open)?;
                    closed.end = end;
                    open = std::mem::replace(&mut closed.after, count);
                }
                first => {
                    let rest = bytes.get(start..)?;
                    let mut after = count + 1;
                    let mut is_plain = false;
                    if matches!(first, b'{' | b'[') {
                        after = std::mem::replace(&mut open, count);
                    } else if first == b'"'
                        && let Some(length) = plain_string_length(rest)
                    {
                        end = start + length;
                        is_plain = true;
                    } else {
                        end = start + value_length(rest).unwrap_or(rest.len());
                    }
                    entries.push(Entry {
                        start,
                        end,
                        after,
                        is_plain,
                    });
                }
            }
            if open == NONE_OPEN {
                return Some(());
            }
        }
        None
    }

    /// Like [`Node::json`], but it may outlive the index.
    #[inline(always)]
    pub fn json_of(&self, node: Node<'_>) -> Json<'a> {
        let Entry { start, end, .. } = node.entry();
        Json(self.text.get(start..end).unwrap_or("null"))
    }

    pub fn root(&self) -> Node<'_> {
        Node {
            index: self,
            position: 0,
        }
    }
}

impl<'a> Node<'a> {
    #[inline(always)]
    pub fn json(self) -> Json<'a> {
        self.index.json_of(self)
    }

    #[inline(always)]
    pub fn text(self) -> &'a str {
        self.json().text()
    }

    #[inline(always)]
    pub fn string(self) -> Option<Cow<'a, str>> {
        match self.plain_string() {
            Some(plain) => Some(Cow::Borrowed(plain)),
            None => self.json().string(),
        }
    }

    #[inline(always)]
    pub fn is(self, string: &str) -> bool {
        match self.plain_string() {
            Some(plain) => plain == string,
            None => self.json().is(string),
        }
    }

    /// What is between the quotes of a string that is known to have no escape.
    #[inline(always)]
    fn plain_string(self) -> Option<&'a str> {
        let entry = self.entry();
        if !entry.is_plain {
            return None;
        }
        self.index.text.get(entry.start + 1..entry.end - 1)
    }

    #[inline(always)]
    pub fn is_object(self) -> bool {
        self.first_byte() == b'{'
    }

    #[inline(always)]
    pub fn is_array(self) -> bool {
        self.first_byte() == b'['
    }

    #[inline(always)]
    pub fn is_string(self) -> bool {
        self.first_byte() == b'"'
    }

    #[inline(always)]
    pub fn is_boolean(self) -> bool {
        matches!(self.first_byte(), b't' | b'f')
    }

    /// The keys and values of an object; nothing for any other value.
    #[inline(always)]
    pub fn members(self) -> impl Iterator<Item = (Self, Self)> {
        Members(self.children(self.is_object()))
    }

    /// The items of an array; nothing for any other value.
    pub fn items(self) -> impl Iterator<Item = Self> {
        self.children(self.is_array())
    }

    pub fn get(self, key: &str) -> Option<Self> {
        for (name, value) in self.members() {
            if name.is(key) {
                return Some(value);
            }
        }
        None
    }

    /// Every key and value inside it, at any depth.
    pub fn descendants(self) -> impl ExactSizeIterator<Item = Self> {
        (self.position + 1..self.entry().after).map(move |position| Self { position, ..self })
    }

    /// Whether `other`, which is of the same index, is this node or lies inside it.
    pub fn contains(self, other: Self) -> bool {
        (self.position..self.entry().after).contains(&other.position)
    }

    #[inline(always)]
    fn children(self, has_any: bool) -> Children<'a> {
        let position = self.position + 1;
        Children {
            next: Self { position, ..self },
            end: if has_any { self.entry().after } else { 0 },
        }
    }

    #[inline(always)]
    fn first_byte(self) -> u8 {
        let first = self.index.text.as_bytes().get(self.entry().start);
        first.copied().unwrap_or_default()
    }

    #[inline(always)]
    fn entry(self) -> Entry {
        let entry = self.index.entries.get(self.position);
        entry.copied().unwrap_or_default()
    }
}

/// The keys and values that lie right inside an array or an object.
struct Children<'a> {
    next: Node<'a>,
    end: usize,
}

impl<'a> Iterator for Children<'a> {
    type Item = Node<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Node<'a>> {
        let child = self.next;
        if child.position >= self.end {
            return None;
        }
        self.next.position = child.entry().after;
        Some(child)
    }
}

struct Members<'a>(Children<'a>);

impl<'a> Iterator for Members<'a> {
    type Item = (Node<'a>, Node<'a>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        Some((self.0.next()?, self.0.next()?))
    }
}

/// Two nodes of one index are equal if they are the same place in its text.
impl PartialEq for Node<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.position == other.position
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_found_past_strings_that_look_like_structure() {
        let text = r#"{"a":"}\\", "b" : ["\"]",{"c":1e999},[]],"\u0064":null}"#;
        let index = Index::of(Json::parse(text).unwrap()).unwrap();
        let items = index.root().get("b").unwrap().items();
        assert_eq!(
            Vec::from_iter(items.map(Node::text)),
            [r#""\"]""#, r#"{"c":1e999}"#, "[]"]
        );
        assert_eq!(index.root().get("d").unwrap().text(), "null");
    }

    #[test]
    fn each_item_of_an_array_is_read_by_itself_even_after_one_that_is_too_large() {
        let huge = format!("[{}0]", "0,".repeat(MAX_ENTRIES));
        let text = format!(r#"[ 1 , {{"a":[2]}},{huge},"]" ]"#);
        let mut seen = Vec::new();
        Index::for_each_item(Json::parse(&text).unwrap(), |item, root| {
            assert_eq!(root.map(Node::json), (item.text() != huge).then_some(item));
            seen.push(item.text());
        });
        assert!(seen == ["1", r#"{"a":[2]}"#, &huge, r#""]""#]);
    }
}
