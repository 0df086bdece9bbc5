//! Takes one migration back, and keeps whatever was written to its entry since.

use serde_json::Value;

use super::fastmcp_remote;
use crate::config::flag_list;
use crate::config::names::is_url;
use crate::hosts::{FileError, HostEntry, HostFile, Migration, mcp_remote};
use crate::user::problem::Problem;

/// Checks that mcp-remote would do all that the entry now asks for. It ignores a flag that it does
/// not know, and one such as `--read-only` must not be lost in silence.
pub fn check_possible(migration: &Migration, entry: &HostEntry) -> Result<(), Problem> {
    if let Some(written) = translated_arguments(migration, entry) {
        if written? == entry.server_args() {
            return Ok(());
        }
        let cause = "its arguments have changed since, and fastmcp-remote has other flags";
        return Err(Problem::new(
            cause,
            "copy the entry from the .bak file beside the host's file",
        ));
    }
    let old = old_invocation(migration)?.arguments;
    let new = without_added_flags(migration, entry);
    if !new.iter().any(|word| is_url(word)) {
        let cause = "it now names a server of the config file, which mcp-remote does not read";
        return Err(Problem::new(cause, "give it a URL, and run this again"));
    }
    for word in &new {
        if word.starts_with('-') && !old.contains(word) && !mcp_remote::has_flag(word) {
            let flag = match flag_list::name_in(word) {
                Some(name) => format!("--{name}"),
                None => "one of its flags".into(),
            };
            let cause = format!("mcp-remote would ignore {flag}");
            return Err(Problem::new(
                cause,
                "remove that from the entry, and run this again",
            ));
        }
    }
    Ok(())
}

/// Makes the entry run mcp-remote again, in memory.
pub fn apply(
    migration: &Migration,
    entry: &HostEntry,
    file: &mut HostFile,
) -> Result<(), FileError> {
    let mut words = vec![migration.command.clone()];
    words.extend_from_slice(&migration.args);
    if translated_arguments(migration, entry).is_none() {
        let old = old_invocation(migration).map_err(FileError)?;
        let arguments = without_added_flags(migration, entry);
        if arguments != old.arguments {
            words = [old.launcher, arguments].concat();
        }
    }
    let Some((program, args)) = words.split_first() else {
        return Ok(());
    };
    file.merge(&entry.place, entry.running(program, args));
    if args.is_empty()
        && let Some(keys) = entry.args_keys()
    {
        file.remove(&[&entry.place[..], &keys].concat());
    }
    for (keys, added) in &migration.added_members {
        remove_if_unchanged(file, entry, keys, added);
    }
    Ok(())
}

/// The arguments that the migration gave it, if the entry ran fastmcp-remote.
fn translated_arguments(
    migration: &Migration,
    entry: &HostEntry,
) -> Option<Result<Vec<String>, Problem>> {
    let old = fastmcp_remote::invocation(&migration.command, &migration.args)?;
    Some(fastmcp_remote::our_arguments(
        &old.arguments,
        &entry.variables(),
    ))
}

fn old_invocation(migration: &Migration) -> Result<mcp_remote::Invocation, Problem> {
    mcp_remote::invocation(&migration.command, &migration.args).ok_or_else(|| {
        let cause = "the record of its migration does not start mcp-remote";
        Problem::new(
            cause,
            "copy the entry from the .bak file beside the host's file",
        )
    })
}

fn without_added_flags(migration: &Migration, entry: &HostEntry) -> Vec<String> {
    let mut arguments = entry.server_args();
    for flag in migration.added_flags.iter().filter(|flag| !flag.is_empty()) {
        if let Some(start) = arguments.windows(flag.len()).rposition(|own| own == flag) {
            arguments.drain(start..start + flag.len());
        }
    }
    arguments
}

/// Removes the member that `keys` lead to if it still is `added`. Where an object has other members
/// too, only the added ones go.
fn remove_if_unchanged(file: &mut HostFile, entry: &HostEntry, keys: &[String], added: &Value) {
    if entry.member(keys) == added {
        return file.remove(&[&entry.place[..], keys].concat());
    }
    for (name, value) in added.as_object().into_iter().flatten() {
        let keys = [keys, std::slice::from_ref(name)].concat();
        remove_if_unchanged(file, entry, &keys, value);
    }
}
