//! Changes to the arguments of an entry that exists.
//!
//! They are edited as they are written, and not parsed and written out again. So each keeps its
//! spelling, and a flag that only a later version knows stays too.

use crate::config::{Flag, Merge, flag_list};
use crate::hosts::PrivateFiles;
use crate::user::environment::Environment;

/// Adds `flag`, unless it is there already. If it takes a single value, its old value goes.
pub fn add_flag(arguments: &mut Vec<String>, flag: &Flag) {
    let words = flag.to_words();
    if arguments.windows(words.len()).any(|own| own == words) {
        return;
    }
    if flag.takes_one_value() {
        remove_flags(arguments, |own| own.name == flag.name);
    }
    arguments.extend(words);
}

/// The guards among the `old` flags that the `new` ones neither have nor replace.
pub fn missing_guards(old: &[Flag], new: &[Flag], given: &[Flag]) -> Vec<Flag> {
    let is_replaced = |flag: &Flag| {
        let has_one = flag.takes_one_value() || flag.declaration().merge == Merge::ReplaceList;
        has_one && given.iter().any(|given| given.name == flag.name)
    };
    let mut guards = old.to_vec();
    guards.retain(|flag| flag.declaration().is_guard && !new.contains(flag) && !is_replaced(flag));
    guards
}

/// Removes the flags that `what` names, as `KEY` or as `KEY=ITEM`. Returns whether there were any.
///
/// A header that went into a private file of ours still counts as a header.
pub fn unset(arguments: &mut Vec<String>, what: &str, environment: &Environment) -> bool {
    let (key, item) = flag_list::split_unset(what);
    let name = flag_list::read_word(&format!("--{key}")).and_then(|(flag, _)| flag.get_long());
    let is_meant = |flag: &Flag| {
        let value = flag.value.as_deref().unwrap_or_default();
        name == Some(flag.name.as_str()) && item.is_none_or(|item| flag_list::is_item(value, item))
    };
    let count = arguments.len();
    remove_flags(arguments, |flag| {
        is_meant(flag)
            || PrivateFiles::as_typed(flag, environment).is_some_and(|typed| is_meant(&typed))
    });
    arguments.len() < count
}

fn remove_flags(arguments: &mut Vec<String>, is_meant: impl Fn(&Flag) -> bool) {
    let mut words = std::mem::take(arguments).into_iter();
    while let Some(word) = words.next() {
        let Some((definition, attached)) = flag_list::read_word(&word) else {
            arguments.push(word);
            continue;
        };
        let mut next = None;
        if attached.is_none() && definition.get_action().takes_values() {
            next = words.next();
        }
        let flag = Flag {
            name: definition.get_long().unwrap_or_default().into(),
            value: attached.or(next.as_deref()).map(String::from),
        };
        if !is_meant(&flag) {
            arguments.push(word);
            arguments.extend(next);
        }
    }
}
