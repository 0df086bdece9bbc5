//! Turns a command line that works in this terminal into one that works when a host starts it.
//!
//! A host starts us in another folder and with almost no environment. So paths are made absolute,
//! and the variables that matter are copied into the entry.

use std::collections::BTreeMap;
use std::env;
use std::path::{MAIN_SEPARATOR, Path};

use super::credential_command;
use super::host::Host;
use super::stable_path::{self, is_stable};
use crate::config::variables::{
    FOLDER_VARIABLES, TRUST_VARIABLES, named_by, proxy_variables, settings,
};
use crate::config::{CommandLine, Declaration, Flag, Kind, flag_list};
use crate::sys::desktop::LIST_SEPARATOR;
use crate::user::environment::{self, Environment};
use crate::user::problem::Problem;
use crate::user::shell::Shell;
use crate::user::{project, unexpanded};

pub type Variables = BTreeMap<String, String>;

/// The flag as an entry has it, with its path or its command's program made absolute.
///
/// In a project, its path is made to start from the root instead.
pub fn flag(flag: &Flag, environment: &Environment, warnings: &mut Vec<String>) -> Flag {
    if let Some(root) = environment.project() {
        return flag
            .map_path(|path| shared_path(path, root, environment))
            .map_command(|command| shared_command(command, root, environment));
    }
    flag.map_path(|path| absolute_file(path, environment, warnings))
        .map_command(|command| credential_command::with_absolute_program(command, environment))
}

/// Checks each credential command in the form in which the bridge will run it.
///
/// `given` are the flags that [`flag`] rewrites. The config file's commands stay as they are.
pub fn check_commands(
    command_line: &CommandLine,
    given: &[Flag],
    warnings: &mut Vec<String>,
) -> Result<(), Problem> {
    let environment = &command_line.environment;
    // A project's commands run on other systems, of which this one says nothing.
    if environment.project().is_some() {
        return Ok(());
    }
    for flag in &command_line.flags {
        let Some(command) = flag.command() else {
            continue;
        };
        let command = if given.contains(flag) {
            credential_command::with_absolute_program(command, environment)
        } else {
            command.into()
        };
        credential_command::check(&command, environment, warnings)?;
    }
    Ok(())
}

/// Refuses a variable that is written for a shell, unless that is the host's own way to write one.
///
/// The bridge could not tell it from a key, because the host does not pass that variable on.
pub fn check_variables(
    host: Host,
    words: &[String],
    given: &[Flag],
    environment: &Environment,
) -> Result<(), Problem> {
    let check = |text: &str, place: &str| {
        let text = host.0.variables.without_references(text);
        unexpanded::check(&text, place, |name| environment.variable(name).is_some())
    };
    for word in words {
        check(word, "the URL")?;
    }
    for flag in given {
        if let (Kind::Header | Kind::Url | Kind::Json, Some(value)) =
            (flag.declaration().kind, &flag.value)
        {
            check(value, &format!("--{}", flag.name))?;
        }
    }
    Ok(())
}

/// Warns of each file that the user has yet to create. A lock file is for `review` to make.
pub fn check_files(command_line: &CommandLine, warnings: &mut Vec<String>) {
    for flag in &command_line.flags {
        if let Some(template) = flag.input_file()
            && flag.name != "lock-file"
            && let Some(path) = stable_path::absolute(template, &command_line.environment)
            && !path.exists()
        {
            let (path, name) = (path.display(), &flag.name);
            warnings.push(format!(
                "{path} does not exist; create it before --{name} is used"
            ));
        }
    }
}

/// The variables that the entry needs: our own settings, and those that the command line names.
///
/// One that is unset here gets a warning, unless the entry has it `already`.
pub fn variables(
    command_line: &CommandLine,
    already: &Variables,
    warnings: &mut Vec<String>,
) -> Variables {
    let environment = &command_line.environment;
    let mut variables = folder_variables(environment);
    copy_network_variables(&mut variables, environment, warnings);

    let has_command = command_line
        .flags
        .iter()
        .any(|flag| flag.command().is_some());
    let declarations = command_line.flags.iter().map(Flag::declaration);
    let for_programs: Vec<_> = declarations.flat_map(|own| own.program_variables).collect();
    for name in &for_programs {
        copy_variable(name, &mut variables, environment);
    }
    // A command's program may be a script, or start other programs by name.
    if (!for_programs.is_empty() || has_command)
        && let Some(path) = stable_search_path(environment)
    {
        variables.insert("PATH".into(), path);
    }
    let mut names = Vec::new();
    for word in &command_line.words {
        names.extend(environment::names_in(word).map(String::from));
    }
    for flag in &command_line.flags {
        if let Some(command) = flag.command() {
            // A shell command may set its own variables, so one that is unset is no cause to warn.
            for name in environment::names_in(command) {
                copy_variable(name, &mut variables, environment);
            }
            continue;
        }
        if let Some(file) = flag.template_file() {
            names.extend(environment.names_in_file(file));
        }
        names.extend(named_by(flag));
    }
    for name in names {
        if !copy_variable(&name, &mut variables, environment) && !already.contains_key(&name) {
            warnings.push(format!(
                "{name} is not set here, so the entry's \"env\" or the host has to set it"
            ));
        }
    }
    variables
}

/// The variables that the command line refers to, each with no value.
pub fn referenced_variables(command_line: &CommandLine) -> Variables {
    let mut names = Vec::new();
    for word in &command_line.words {
        names.extend(environment::names_in(word).map(String::from));
    }
    for flag in &command_line.flags {
        names.extend(variables_of(flag, &command_line.environment));
    }
    names
        .into_iter()
        .map(|name| (name, String::new()))
        .collect()
}

/// The variables that a credential is made of, and that have no say in where it goes.
pub fn credential_variables(command_line: &CommandLine) -> Vec<String> {
    let mut names = Vec::new();
    for flag in &command_line.flags {
        let declaration = flag.declaration();
        if declaration.is_credential() && declaration.kind != Kind::Url {
            names.extend(variables_of(flag, &command_line.environment));
        }
    }
    for word in &command_line.words {
        names.retain(|name| environment::names_in(word).all(|in_url| in_url != name));
    }
    names
}

fn variables_of(flag: &Flag, environment: &Environment) -> Vec<String> {
    let mut names = named_by(flag);
    if let Some(file) = flag.template_file() {
        names.extend(environment.names_in_file(file));
    }
    names
}

/// A path that means the same to a colleague: from the project's `root`, or else from `~`.
fn shared_path(template: &str, root: &Path, environment: &Environment) -> String {
    let path = stable_path::absolute(template, environment);
    let Some(path) = path.filter(|_| !template.contains("${")) else {
        return template.into();
    };
    let folder = path.parent().and_then(project::real_path);
    let real = folder
        .zip(path.file_name())
        .map(|(folder, name)| folder.join(name));
    let from = |base: &Path| {
        let below = real
            .iter()
            .chain([&path])
            .find_map(|path| path.strip_prefix(base).ok())?;
        Some(below.to_string_lossy().replace(MAIN_SEPARATOR, "/"))
    };
    let from_home = || Some(format!("~/{}", from(&environment.home()?)?));
    from(root)
        .or_else(from_home)
        .unwrap_or(path.to_string_lossy().into())
}

/// The command, with its program named from the project's `root` if it is a file below that.
fn shared_command(command: &str, root: &Path, environment: &Environment) -> String {
    let (program, rest) = command.split_at(command.find(' ').unwrap_or(command.len()));
    if !Path::new(program).is_file() || !program.contains(Shell::NATIVE.separators()) {
        return command.into();
    }
    match shared_path(program, root, environment) {
        path if environment::is_relative(&path) => format!("./{path}{rest}"),
        path => path + rest,
    }
}

/// The XDG variables that are set here.
pub fn folder_variables(environment: &Environment) -> Variables {
    let mut variables = Variables::new();
    for name in FOLDER_VARIABLES {
        if let Some(folder) = environment.folder_variable(name) {
            variables.insert(name.into(), folder.to_string_lossy().into());
        }
    }
    variables
}

/// Whether the variable is one of our settings. Any other in an entry may hold a secret.
pub fn is_setting(name: &str) -> bool {
    let declarations = flag_list::definitions().map(Declaration::of);
    let mut for_programs = declarations.flat_map(|own| own.program_variables);
    settings().any(|setting| setting.eq_ignore_ascii_case(name))
        || for_programs.any(|setting| setting.eq_ignore_ascii_case(name))
        || name.eq_ignore_ascii_case("PATH")
        || name == environment::SECRETS_VARIABLE
}

fn copy_network_variables(
    variables: &mut Variables,
    environment: &Environment,
    warnings: &mut Vec<String>,
) {
    for name in proxy_variables() {
        copy_variable(&name, variables, environment);
    }
    for name in TRUST_VARIABLES {
        if let Some(paths) = environment.variable(name) {
            let paths = paths
                .split(LIST_SEPARATOR)
                .map(|path| absolute_file(path, environment, warnings));
            let paths = paths.collect::<Vec<_>>().join(&LIST_SEPARATOR.to_string());
            variables.insert(name.into(), paths);
        }
    }
}

/// Returns whether the variable is set.
fn copy_variable(name: &str, variables: &mut Variables, environment: &Environment) -> bool {
    let Some(value) = environment.variable(name) else {
        return false;
    };
    variables.insert(name.into(), value);
    true
}

/// This terminal's `PATH`, without the folders that are not stable.
fn stable_search_path(environment: &Environment) -> Option<String> {
    let mut folders = stable_path::path_folders(environment);
    folders.retain(|folder| is_stable(&folder.join("program"), environment));
    let path = env::join_paths(folders).ok()?.into_string().ok()?;
    (!path.is_empty()).then_some(path)
}

/// A path with a variable that is not set here stays as it is, for the host to fill in.
fn absolute_file(template: &str, environment: &Environment, warnings: &mut Vec<String>) -> String {
    let Some(path) = stable_path::absolute(template, environment) else {
        return template.into();
    };
    stable_path::warn_if_unstable(&path, environment, warnings);
    path.to_string_lossy().into()
}
