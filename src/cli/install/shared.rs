//! What is different for an entry in a project's file, which has to work for a colleague too.
//!
//! Outside a project, none of these changes anything.

use crate::config::Flag;
use crate::config::names::RUN;
use crate::hosts::{HostEntry, HostFile, PrivateFiles};
use crate::user::environment;
use crate::user::problem::Problem;
use crate::user::project::{self, CONFIG_FILE};

/// A colleague would not have our private files.
pub fn check_no_secret(file: &HostFile, private: &PrivateFiles) -> Result<(), Problem> {
    if file.environment.project().is_some() && !private.is_empty() {
        return Err(project::secret_in(&file.path));
    }
    Ok(())
}

/// The flag, with the host's word for the project's root in front of a relative path.
pub fn rooted(flag: Flag, entry: &HostEntry) -> Flag {
    let Some(root) = root_word(entry) else {
        return flag;
    };
    flag.map_path(|path| {
        if environment::is_relative(path) {
            format!("{root}/{path}")
        } else {
            path.into()
        }
    })
}

/// The arguments with the project's root in place of the host's word for it.
pub fn with_root_filled_in(arguments: Vec<String>, entry: &HostEntry) -> Vec<String> {
    let Some(root) = root_word(entry) else {
        return arguments;
    };
    let fill_in = |word: &String| word.replace(root, &entry.resolve(root));
    arguments.iter().map(fill_in).collect()
}

/// Lets the bridge find the project's config file: for its server, or for its default guards.
/// `arguments` are the entry's, and begin with `run` if they name a server.
pub fn add_project_flags(arguments: &mut Vec<String>, entry: &HostEntry) {
    let Some(root) = entry.environment.project() else {
        return;
    };
    let is_named = arguments.first().is_some_and(|word| word == RUN);
    let names_file = arguments.iter().any(|word| word == "--config");
    if is_named || root.join(CONFIG_FILE).exists() {
        arguments.push("--project".into());
    }
    if is_named && !names_file && root_word(entry).is_some() {
        arguments.extend(rooted(Flag::new("config", CONFIG_FILE), entry).to_words());
    }
}

fn root_word(entry: &HostEntry) -> Option<&'static str> {
    entry.environment.project().and(entry.host.project_root())
}
