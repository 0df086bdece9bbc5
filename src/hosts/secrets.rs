//! Finds what may be a secret in an entry, to warn before one is written and to mask it in a diff.
//!
//! A flag's declaration says where in its value a secret may be. The name of a variable does not
//! tell, so each counts as one, unless it is very short or only refers to another variable.

use serde_json::Value;

use super::entry::HostEntry;
use super::native::{HOSTS_OWN_KEYS, URL_KEYS};
use super::{mcp_remote, portable};
use crate::config::masking::{Masker, Secret, replace_strings};
use crate::config::{Declaration, Kind, flag_list};
use crate::redact::{MASK, is_secret_name};
use crate::user::problem::quote_if_harmless;

/// The secrets among the members of an entry that runs mcp-ferry.
pub fn find(members: &Value) -> Vec<Secret> {
    let mut masker = Masker::default();
    mask_bridge_entry(&mut masker, &mut members.clone());
    masker.found
}

/// The entry's members, with every possible secret masked.
pub fn masked(entry: &HostEntry) -> Value {
    let mut masker = Masker::default();
    let mut members = entry.value.clone();
    if entry.is_ours() || mcp_remote::invocation(entry.command(), &entry.args()).is_some() {
        mask_bridge_entry(&mut masker, &mut members);
    } else {
        for (name, member) in members.as_object_mut().into_iter().flatten() {
            if !is_public(name) {
                replace_strings(name, member, &mut |key, text| {
                    mask_foreign(&mut masker, entry, key, text)
                });
            }
        }
    }
    members
}

/// Whether a member of an entry holds only settings of the host's, or names of variables.
fn is_public(key: &str) -> bool {
    const KEYS: [&str; 7] = [
        "type",
        "cwd",
        "envFile",
        "env_vars",
        "env_http_headers",
        "http_headers_helper_env_vars",
        "bearer_token_env_var",
    ];
    KEYS.contains(&key) || HOSTS_OWN_KEYS.contains(&key)
}

/// Masks a string of another program's entry. We cannot tell where that keeps its secrets, so a
/// string counts as one unless its place or its form says otherwise.
fn mask_foreign(masker: &mut Masker, entry: &HostEntry, key: &str, text: &str) -> String {
    const OAUTH_KEYS: [&str; 5] = ["clientid", "scope", "scopes", "oauthscopes", "redirecturi"];
    if URL_KEYS.contains(&key) && text.contains("://") {
        return masker.url(text);
    }
    let is_oauth_setting = OAUTH_KEYS.contains(&key.to_lowercase().replace('_', "").as_str());
    let is_program = text == entry.command() && !text.contains(' ');
    let is_flag = text.starts_with("--") && !quote_if_harmless(text).is_empty();
    // opencode's `{env:NAME}` holds no value.
    let as_ours = text.replace("{env:", "${");
    let has_no_value = masker.whole(key, &as_ours) == as_ours;
    if key == "type" || is_oauth_setting || is_program || is_flag || has_no_value {
        return text.into();
    }
    MASK.into()
}

/// Our own arguments, with every possible secret masked.
pub fn masked_arguments(arguments: &[String]) -> Vec<String> {
    let mut masker = Masker::default();
    let mut expecting = Expecting::Anything;
    let mask = |word: &String| mask_argument(&mut masker, &mut expecting, word);
    arguments.iter().map(mask).collect()
}

/// What the earlier arguments say about the next one.
#[derive(Clone, Copy)]
enum Expecting {
    Anything,
    /// It is the value of a flag of ours.
    Value(Declaration),
    /// It may be the rest of a value that was split at its spaces, or the value of an unknown flag
    /// such as `--api-key`.
    MaybeSecret,
}

/// For an entry that runs mcp-ferry or mcp-remote, whose arguments we understand.
fn mask_bridge_entry(masker: &mut Masker, members: &mut Value) {
    for (name, member) in members.as_object_mut().into_iter().flatten() {
        if ["command", "transport"].contains(&name.as_str()) && member.is_object() {
            mask_bridge_entry(masker, member);
            continue;
        }
        let is_list = member.is_array();
        let mut expecting = Expecting::Anything;
        replace_strings(name, member, &mut |key, text| match name.as_str() {
            name if is_public(name) => text.into(),
            // opencode's `{env:NAME}`, which passes a variable on.
            "environment" if text == format!("{{env:{key}}}") => text.into(),
            "env" if text == format!("${key}") => text.into(),
            "command" | "path" if !is_list => mask_line(masker, text),
            "command" | "args" => mask_argument(masker, &mut expecting, text),
            "env" | "environment" if portable::is_setting(key) => masker.url(text),
            "env" | "environment" => masker.whole(&format!("the variable {key}"), text),
            _ => masker.whole(key, text),
        });
    }
}

/// Cursor accepts a whole command line as the command.
fn mask_line(masker: &mut Masker, line: &str) -> String {
    let mut expecting = Expecting::Anything;
    let words = line.split(' ');
    let masked = words.map(|word| mask_argument(masker, &mut expecting, word));
    masked.collect::<Vec<_>>().join(" ")
}

fn mask_argument(masker: &mut Masker, expecting: &mut Expecting, word: &str) -> String {
    if let Some((definition, attached)) = flag_list::read_word(word) {
        let declaration = Declaration::of(definition);
        let Some(value) = attached else {
            *expecting = if definition.get_action().takes_values() {
                Expecting::Value(declaration)
            } else {
                Expecting::Anything
            };
            return word.into();
        };
        *expecting = after_value(declaration);
        let flag = word.strip_suffix(value).unwrap_or_default();
        return format!("{flag}{}", masker.flag_value(declaration, value));
    }
    match *expecting {
        Expecting::Value(declaration) => {
            *expecting = after_value(declaration);
            masker.flag_value(declaration, word)
        }
        // `cmd /c` may get a whole command line as one argument.
        _ if mcp_remote::is_mentioned(word, &[]) && word.contains(' ') => mask_line(masker, word),
        Expecting::MaybeSecret if !word.starts_with("http") => {
            masker.whole("a word after a header", word)
        }
        Expecting::Anything | Expecting::MaybeSecret => {
            *expecting = if word.starts_with('-') && is_secret_name(word) {
                Expecting::MaybeSecret
            } else {
                Expecting::Anything
            };
            masker.unknown(word)
        }
    }
}

/// These values often have spaces, at which a host may have split them.
fn after_value(declaration: Declaration) -> Expecting {
    match declaration.kind {
        Kind::Header | Kind::Json | Kind::Command(_) => Expecting::MaybeSecret,
        _ => Expecting::Anything,
    }
}
