//! Tells a regular expression that JavaScript takes, with its `u` flag, from one of another language.
//!
//! Python, Go and Java allow much that is an error there: `\_`, `\Z`, `(?i)`, `a++`, a bare `{`.
//! This checks the syntax of ECMA-262, and that each reference to a group finds one.

use std::collections::BTreeSet;

pub fn is_javascript_pattern(pattern: &str) -> bool {
    read_pattern(pattern).is_some()
}

/// Each function here returns `None` at an error.
fn read_pattern(mut rest: &str) -> Option<()> {
    // For each open group, whether it may be repeated. One that only looks ahead or behind may not.
    let mut groups = Vec::new();
    let mut may_repeat = false;
    let mut captures = Captures::default();
    while let Some(character) = take(&mut rest) {
        may_repeat = match character {
            '*' | '+' | '?' | '{' if may_repeat => {
                if character == '{' {
                    read_counts(&mut rest)?;
                }
                skip(&mut rest, "?");
                false
            }
            '*' | '+' | '?' | '{' | '}' | ']' => return None,
            '^' | '$' | '|' => false,
            '(' => {
                groups.push(read_group_kind(&mut rest, &mut captures)?);
                false
            }
            ')' => groups.pop()?,
            '[' => {
                read_class(&mut rest)?;
                true
            }
            '\\' if skip(&mut rest, "b") || skip(&mut rest, "B") => false,
            '\\' if skip(&mut rest, "k<") => {
                captures.wanted_names.push(take_until(&mut rest, '>')?);
                true
            }
            '\\' if rest.starts_with(|next| matches!(next, '1'..='9')) => {
                let digits = rest.split(|next: char| !next.is_ascii_digit()).next()?;
                captures.wanted_count = captures.wanted_count.max(digits.parse().ok()?);
                true
            }
            '\\' => read_escape(&mut rest).map(|_| true)?,
            _ => true,
        };
    }
    (groups.is_empty() && captures.has_all_wanted()).then_some(())
}

/// The groups that capture, and those that the pattern refers to. A reference may come first.
#[derive(Default)]
struct Captures<'a> {
    count: usize,
    names: BTreeSet<&'a str>,
    wanted_count: usize,
    wanted_names: Vec<&'a str>,
}

impl Captures<'_> {
    fn has_all_wanted(&self) -> bool {
        let has_name = |name| self.names.contains(name);
        self.wanted_count <= self.count && self.wanted_names.iter().all(has_name)
    }
}

/// Reads what follows the `{` of `{2}`, `{2,}` or `{2,5}`.
fn read_counts(rest: &mut &str) -> Option<()> {
    let counts = take_until(rest, '}')?;
    let (least, most) = counts.split_once(',').unwrap_or((counts, ""));
    let least: u64 = least.parse().ok()?;
    (most.is_empty() || least <= most.parse().ok()?).then_some(())
}

/// Reads what follows a `(`, and says whether the group may be repeated.
fn read_group_kind<'a>(rest: &mut &'a str, captures: &mut Captures<'a>) -> Option<bool> {
    if skip(rest, "?:") {
        return Some(true);
    }
    if ["?=", "?!", "?<=", "?<!"]
        .iter()
        .any(|mark| skip(rest, mark))
    {
        return Some(false);
    }
    captures.count += 1;
    if skip(rest, "?") {
        *rest = rest.strip_prefix('<')?;
        let is_new_name = captures.names.insert(take_until(rest, '>')?);
        return is_new_name.then_some(true);
    }
    Some(true)
}

/// Reads what follows a `[`.
fn read_class(rest: &mut &str) -> Option<()> {
    skip(rest, "^");
    while !skip(rest, "]") {
        let first = read_class_member(rest)?;
        if !rest.starts_with("-]") && skip(rest, "-") {
            match (first, read_class_member(rest)?) {
                (Member::Character(first), Member::Character(last)) if first <= last => {}
                _ => return None,
            }
        }
    }
    Some(())
}

enum Member {
    Character(u32),
    /// Such as `\d`, which cannot be the end of a range.
    Set,
}

fn read_class_member(rest: &mut &str) -> Option<Member> {
    match take(rest)? {
        '\\' if skip(rest, "-") => Some(Member::Character('-'.into())),
        '\\' if skip(rest, "b") => Some(Member::Character(8)),
        '\\' => read_escape(rest),
        plain => Some(Member::Character(plain.into())),
    }
}

/// Reads what follows a backslash, if it means the same inside a class and outside.
fn read_escape(rest: &mut &str) -> Option<Member> {
    let code = match take(rest)? {
        'd' | 'D' | 's' | 'S' | 'w' | 'W' => return Some(Member::Set),
        'p' | 'P' if skip(rest, "{") => {
            return is_unicode_property(take_until(rest, '}')?).then_some(Member::Set);
        }
        'u' if skip(rest, "{") => u32::from_str_radix(take_until(rest, '}')?, 16).ok()?,
        'u' => match take_hex(rest, 4)? {
            // Two surrogates are one character.
            high @ 0xD800..0xDC00 if skip(rest, r"\u") => (high << 16) | take_hex(rest, 4)?,
            code => code,
        },
        'x' => take_hex(rest, 2)?,
        'c' => u32::from(take(rest).filter(char::is_ascii_alphabetic)?) % 32,
        '0' if !rest.starts_with(|next: char| next.is_ascii_digit()) => 0,
        't' => 9,
        'n' => 10,
        'v' => 11,
        'f' => 12,
        'r' => 13,
        sign if r"^$\.*+?()[]{}|/".contains(sign) => sign.into(),
        _ => return None,
    };
    Some(Member::Character(code))
}

/// Takes a category such as `Lu`, anything like `Script=Han`, and the usual long names. Other
/// languages have names of their own, such as `Alnum`, `IsLatin` or a bare `Han`.
fn is_unicode_property(name: &str) -> bool {
    if let Some((property, _)) = name.split_once('=') {
        let properties = [
            "General_Category",
            "gc",
            "Script",
            "sc",
            "Script_Extensions",
            "scx",
        ];
        return properties.contains(&property);
    }
    let long_names = [
        "ASCII",
        "Alpha",
        "Alphabetic",
        "Any",
        "Letter",
        "Lowercase",
        "Mark",
        "Number",
        "Punctuation",
        "Symbol",
        "Uppercase",
    ];
    matches!(name.len(), 1 | 2)
        || name.contains('_')
        || name.starts_with("Emoji")
        || long_names.contains(&name)
}

fn take(rest: &mut &str) -> Option<char> {
    let mut characters = rest.chars();
    let first = characters.next()?;
    *rest = characters.as_str();
    Some(first)
}

fn take_until<'a>(rest: &mut &'a str, end: char) -> Option<&'a str> {
    let (taken, after) = rest.split_once(end)?;
    *rest = after;
    Some(taken)
}

fn take_hex(rest: &mut &str, length: usize) -> Option<u32> {
    let (digits, after) = rest.split_at_checked(length)?;
    *rest = after;
    u32::from_str_radix(digits, 16).ok()
}

fn skip(rest: &mut &str, prefix: &str) -> bool {
    let Some(after) = rest.strip_prefix(prefix) else {
        return false;
    };
    *rest = after;
    true
}
