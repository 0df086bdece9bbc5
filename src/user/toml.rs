//! Edits TOML, which Codex and our config file use, and keeps its layout and comments.

use std::mem::take;

use serde_json::{Map, Value};
use toml_edit::{Array, DocumentMut, InlineTable, Item, RawString, Table, TableLike, TomlError};

use super::diff::{self, Line, Step};
use super::syntax_error::SyntaxError;
use crate::user::text::line_number;

pub fn parse(text: &str) -> Result<Value, SyntaxError> {
    let document: DocumentMut = text.parse().map_err(|error: TomlError| SyntaxError {
        line: line_number(text, error.span().unwrap_or_default().start),
        message: error.message().trim().into(),
    })?;
    Ok(to_json(&document.into_table().into_inline_table().into()))
}

pub fn merge(text: &str, patch: &Value) -> Option<String> {
    with_final_newline(text, |text| {
        let mut document: DocumentMut = text.parse().ok()?;
        // The editor would put a new table above the comments that end the file. So they are taken
        // off, and put back where they were.
        let ending = document.trailing().as_str().unwrap_or_default().to_owned();
        document.set_trailing("");
        let before = document.to_string();
        merge_table(document.as_table_mut(), patch.as_object()?, false)?;
        let after = document.to_string();
        let appended = after.strip_prefix(&before).unwrap_or_default().trim_start();
        if appended.starts_with('[') && !text.is_empty() {
            Some(format!("{before}{ending}\n{appended}"))
        } else {
            Some(after + &ending)
        }
    })
}

/// Each of `removed` is the keys that lead to a member. A table takes its own comments along.
pub fn remove_all(text: &str, removed: &[Vec<String>]) -> Option<String> {
    with_final_newline(text, |text| {
        let mut document: DocumentMut = text.parse().ok()?;
        for keys in removed {
            if let Some(table) = item_at(&mut document, keys).and_then(Item::as_table_mut) {
                drop_own_comments(table);
            }
        }
        let before = document.to_string();
        for keys in removed {
            let (name, parents) = keys.split_last()?;
            item_at(&mut document, parents)?
                .as_table_like_mut()?
                .remove(name);
        }
        Some(restore_comments(&before, &document.to_string()))
    })
}

fn item_at<'a>(document: &'a mut DocumentMut, keys: &[String]) -> Option<&'a mut Item> {
    let root = document.as_item_mut();
    keys.iter()
        .try_fold(root, |item, key| item.as_table_like_mut()?.get_mut(key))
}

/// Removes the comments directly above a table and those between its keys. If they stayed, they
/// would seem to be about the next table. `#:schema` is about the whole file.
fn drop_own_comments(table: &mut Table) {
    let is_own = |line: &str| line.starts_with('#') && !line.starts_with("#:");
    let mut above: Vec<_> = spacing(table.decor().prefix())
        .split_inclusive('\n')
        .collect();
    // The last piece may be the table's indent.
    above.pop_if(|piece| !piece.ends_with('\n'));
    while above.last().is_some_and(|line| is_own(line.trim_start())) {
        above.pop();
    }
    let above = above.concat();
    table.decor_mut().set_prefix(above);
    for (mut key, item) in table.iter_mut() {
        match item.as_table_mut() {
            Some(inner) => drop_own_comments(inner),
            None => key.leaf_decor_mut().set_prefix(""),
        }
    }
}

/// Puts back the other comments and blank lines that the editor removed with a member, since they
/// may be about something else. Only the one blank line directly above the table stays removed.
fn restore_comments(original: &str, edited: &str) -> String {
    let mut restored = String::new();
    let mut is_inside_table = false;
    let mut lines = diff::lines(original, edited).into_iter().peekable();
    while let Some(line) = lines.next() {
        let next_is_table =
            matches!(lines.peek(), Some(Line::Delete(next)) if next.trim_start().starts_with('['));
        match line {
            Line::Delete(line) if line.trim_start().starts_with('#') => restored += line,
            Line::Delete(line) if line.trim().is_empty() && !is_inside_table && !next_is_table => {
                restored += line;
            }
            Line::Delete(_) => is_inside_table = true,
            Line::Context(line) | Line::Insert(line) => {
                restored += line;
                is_inside_table = false;
            }
        }
    }
    restored
}

/// Runs `edit` on text that ends in a newline. If the file had none, the result has none either.
fn with_final_newline(text: &str, edit: impl FnOnce(&str) -> Option<String>) -> Option<String> {
    if text.is_empty() || text.ends_with('\n') {
        return edit(text);
    }
    let edited = edit(&format!("{text}\n"))?;
    Some(edited.strip_suffix('\n').unwrap_or(&edited).into())
}

/// `is_inline` says that `table` is written as `{ … }` or with dotted keys. A new object inside it
/// then cannot be a `[section]`.
fn merge_table(
    table: &mut dyn TableLike,
    patch: &Map<String, Value>,
    is_inline: bool,
) -> Option<()> {
    for (name, value) in patch {
        match (table.get_mut(name), value) {
            (Some(item), Value::Object(patch)) if item.is_table_like() => {
                let is_inline = item.as_table().is_none_or(Table::is_dotted);
                merge_table(item.as_table_like_mut()?, patch, is_inline)?;
            }
            (Some(Item::Value(toml_edit::Value::Array(array))), Value::Array(items)) => {
                set_items(array, items)?
            }
            (Some(Item::Value(old)), _) => {
                let decor = old.decor().clone();
                *old = to_toml(value)?;
                *old.decor_mut() = decor;
            }
            (_, Value::Object(patch)) if !is_inline => {
                let mut section = Table::new();
                section.set_implicit(true);
                merge_table(&mut section, patch, false)?;
                table.insert(name, section.into());
            }
            _ => {
                table.insert(name, to_toml(value)?.into());
            }
        }
    }
    Some(())
}

fn set_items(array: &mut Array, items: &[Value]) -> Option<()> {
    let is_one_line = !array.to_string().contains('\n');
    let old_values: Vec<_> = array.iter().map(to_json).collect();
    let mut old = array.clone().into_iter().peekable();
    let mut ending = spacing(Some(array.trailing())).to_owned();
    let indent = array.iter().find_map(|item| {
        let (_, indent) = spacing(item.decor().prefix()).rsplit_once('\n')?;
        Some(format!("\n{indent}"))
    });
    array.clear();
    // The comments beside removed items, which move to the next item that stays.
    let mut comments = String::new();
    let only_appends = items.starts_with(&old_values);
    for step in diff::steps(&old_values, items) {
        // A comment after the last item stays beside it, and does not move down to a new one.
        if only_appends
            && old.peek().is_none()
            && let Some(indent) = &indent
            && let Some((comment, rest)) = ending.split_once('\n')
            && comment.contains('#')
        {
            comments = format!("{comment}{indent}");
            ending = format!("\n{rest}");
        }
        let mut item = match step {
            Step::Keep => old.next()?,
            Step::Insert(item) => to_toml(item)?.decorated(indent.as_deref().unwrap_or(" "), ""),
            Step::Remove => {
                let decor = old.next()?.decor().clone();
                for text in [decor.prefix(), decor.suffix()].map(spacing) {
                    if text.contains('#') {
                        append_spacing(&mut comments, text);
                    }
                }
                continue;
            }
        };
        append_spacing(&mut comments, spacing(item.decor().prefix()));
        item.decor_mut().set_prefix(take(&mut comments));
        array.push_formatted(item);
    }
    append_spacing(&mut comments, &ending);
    array.set_trailing(comments);
    // On one line, the space before an item depends on whether it is the first.
    if is_one_line {
        array.fmt();
    }
    Some(())
}

/// The white space and comments on one side of an item.
fn spacing(raw: Option<&RawString>) -> &str {
    raw.and_then(RawString::as_str).unwrap_or_default()
}

/// Joins two pieces of spacing. After a comment, the new line has begun already.
fn append_spacing(text: &mut String, more: &str) {
    if text.is_empty() {
        text.push_str(more);
    } else {
        text.push_str(more.trim_start());
    }
}

/// `None` for a null or a fraction, which we never write.
fn to_toml(value: &Value) -> Option<toml_edit::Value> {
    Some(match value {
        Value::Null => return None,
        Value::Bool(value) => (*value).into(),
        Value::Number(number) => number.as_i64()?.into(),
        Value::String(text) => text.into(),
        Value::Array(items) => items.iter().map(to_toml).collect::<Option<Array>>()?.into(),
        Value::Object(members) => members
            .iter()
            .map(|(name, value)| Some((name, to_toml(value)?)))
            .collect::<Option<InlineTable>>()?
            .into(),
    })
}

fn to_json(value: &toml_edit::Value) -> Value {
    use toml_edit::Value as Toml;
    match value {
        Toml::String(text) => text.value().as_str().into(),
        Toml::Integer(number) => (*number.value()).into(),
        Toml::Float(number) => (*number.value()).into(),
        Toml::Boolean(value) => (*value.value()).into(),
        Toml::Datetime(time) => time.value().to_string().into(),
        Toml::Array(items) => items.iter().map(to_json).collect(),
        Toml::InlineTable(table) => table
            .iter()
            .map(|(name, value)| (name, to_json(value)))
            .collect(),
    }
}
