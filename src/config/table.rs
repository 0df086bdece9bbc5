//! Reads one table of the config file, `[defaults]` or a server's, into flags.

use std::path::{MAIN_SEPARATOR, MAIN_SEPARATOR_STR, Path};

use clap::error::ErrorKind;
use clap::{Arg, ArgAction};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::declaration::{Declaration, Kind};
use super::file::ConfigFile;
use super::flag_list::{self, Flag, spellings};
use super::{layers, parse_errors};
use crate::net::HeaderSources;
use crate::user::environment::{self, Environment};
use crate::user::problem::Problem;
use crate::user::shell::Shell;

/// The key under which a server's table names a private file with more of its settings.
pub const SECRETS: &str = "secrets";
const TOOL_FORM: &str = "write \"NAME\" = \"FILE\", or \"NAME\" = { cap-command = \"CMD\" }, or \
    \"NAME\" = { confirm = true }, or \"NAME\" = { arguments = { KEY = VALUE } }";

/// A TOML value, with its position in the file.
pub type Value<'a> = Spanned<DeValue<'a>>;

/// Which of a table's settings are read.
#[derive(Clone, Copy, PartialEq)]
pub enum Wanted {
    All,
    /// An unknown key is still a fault, since it may be a misspelt guard.
    Guards,
}

impl Wanted {
    fn includes(self, declaration: Declaration) -> bool {
        self == Self::All || declaration.is_guard
    }
}

/// Lays the table's settings over `flags`.
pub fn apply(
    file: &ConfigFile,
    table: &DeTable,
    wanted: Wanted,
    environment: &Environment,
    flags: &mut Vec<Flag>,
) -> Result<(), Problem> {
    let mut own = Vec::new();
    for (key, value) in table {
        let name = key.get_ref().as_ref();
        if name == "url" || name == SECRETS {
            continue;
        }
        if name == "tools" {
            let tools = read_tools(file, value)?.into_iter();
            own.extend(tools.filter(|flag| wanted.includes(flag.declaration())));
            continue;
        }
        let Some(definition) = settable().find(|flag| spellings(flag).any(|own| own == name))
        else {
            let known = settable()
                .flat_map(spellings)
                .chain(["url", "tools", SECRETS]);
            let next = match name {
                "include" => "put include at the top of the file, above every table",
                _ => "the keys are the flags in --help",
            };
            return Err(file.unknown_key(key.span(), name, known, next));
        };
        if !wanted.includes(Declaration::of(definition)) {
            continue;
        }
        if resets_the_default(value.get_ref()) {
            flags.retain(|lower| Some(lower.name.as_str()) != definition.get_long());
        }
        own.extend(read_setting(file, definition, value)?);
    }
    layers::overlay(flags, own, environment);
    Ok(())
}

/// The flags that can be keys: all but those that say which file is meant.
fn settable() -> impl Iterator<Item = &'static Arg> {
    flag_list::definitions().filter(|flag| !matches!(flag.get_long(), Some("config" | "project")))
}

/// `false` turns a switch of `[defaults]` off again, and `[]` empties a list.
fn resets_the_default(value: &DeValue) -> bool {
    value.is_bool() || value.as_array().is_some_and(|items| items.is_empty())
}

fn read_setting(file: &ConfigFile, definition: &Arg, value: &Value) -> Result<Vec<Flag>, Problem> {
    let name = definition.get_long().unwrap_or_default();
    match (definition.get_action(), value.get_ref()) {
        (ArgAction::SetTrue, DeValue::Boolean(true)) => Ok(vec![Flag::switch(name)]),
        (ArgAction::SetTrue, DeValue::Boolean(false)) => Ok(Vec::new()),
        (ArgAction::SetTrue, _) => {
            let next = "write true or false, with no quotes";
            Err(file.problem(value.span(), format!("{name} is a switch"), next))
        }
        (ArgAction::Append, DeValue::Array(items)) => items
            .iter()
            .map(|item| read_value(file, definition, item))
            .collect(),
        _ => Ok(vec![read_value(file, definition, value)?]),
    }
}

/// Reads one value and parses it at once, while an error can still name its line.
fn read_value(file: &ConfigFile, definition: &Arg, value: &Value) -> Result<Flag, Problem> {
    let name = definition.get_long().unwrap_or_default();
    let kind = Declaration::of(definition).kind;
    let placeholder = definition.get_value_names().and_then(<[_]>::first);
    let placeholder = placeholder.map_or("VALUE", |word| word.as_str());
    let may_be_empty = !matches!(kind, Kind::File(_) | Kind::OutputFile | Kind::Command(_));
    let malformed = |cause: String| {
        let next = format!("write {name} = \"{placeholder}\"");
        file.problem(value.span(), cause, next)
    };
    let text = match value.get_ref() {
        DeValue::String(text) if text.is_empty() && !may_be_empty => {
            return Err(malformed(format!("{name} is empty")));
        }
        DeValue::String(text) => text.to_string(),
        DeValue::Integer(number) => number.to_string(),
        DeValue::Float(number) => number.to_string(),
        other => {
            let kind = other.type_str();
            return Err(malformed(format!("{name} cannot be of type {kind}")));
        }
    };
    if kind == Kind::Header
        && let Err(why) = HeaderSources::parse_line(&text)
    {
        return Err(malformed(format!("the header {why}")));
    }
    let flag = resolve_relative(&file.path, &Flag::new(name, text));
    // A flag that this one requires may be in another layer, so a missing one is no error yet.
    if let Err(error) = flag_list::parse(std::slice::from_ref(&flag))
        && error.kind() != ErrorKind::MissingRequiredArgument
    {
        let cause = format!("the value of {name} is not valid");
        let next = parse_errors::explain(&error, &[]).next;
        return Err(file.problem(value.span(), cause, next));
    }
    Ok(flag)
}

/// Reads `[servers.NAME.tools]`, which gives tools their own credentials or fixed arguments, or has them confirmed.
fn read_tools(file: &ConfigFile, tools: &Value) -> Result<Vec<Flag>, Problem> {
    let Some(table) = tools.get_ref().as_table() else {
        let next = format!("below [servers.NAME.tools], {TOOL_FORM}");
        return Err(file.problem(tools.span(), "tools is not a table", next));
    };
    let mut flags = Vec::new();
    for (tool, setting) in table {
        let Some(own) = read_tool(file, tool.get_ref(), setting.get_ref()) else {
            let cause = "a tool needs one file or one command, or confirm, or a table of arguments";
            return Err(file.problem(setting.span(), cause, TOOL_FORM));
        };
        flags.extend(own);
    }
    Ok(flags)
}

/// `None` if the setting has none of the forms in `TOOL_FORM`.
fn read_tool(file: &ConfigFile, tool: &str, setting: &DeValue) -> Option<Vec<Flag>> {
    let credential = |flag: &str, value: &DeValue| {
        let text = value.as_str().filter(|text| !text.is_empty())?;
        let flag = Flag::new(flag, format!("{tool}={text}"));
        Some(resolve_relative(&file.path, &flag))
    };
    let Some(members) = setting.as_table() else {
        return Some(vec![credential("tool-cap", setting)?]);
    };
    if members.is_empty() {
        return None;
    }
    let mut flags = Vec::new();
    let mut credentials = Vec::new();
    for (key, value) in members {
        match (key.get_ref().as_ref(), value.get_ref()) {
            ("cap-file", path) => credentials.push(credential("tool-cap", path)?),
            ("cap-command", line) => credentials.push(credential("tool-cap-command", line)?),
            ("confirm", DeValue::Boolean(true)) => flags.push(Flag::new("confirm-tool", tool)),
            ("arguments", DeValue::Table(arguments)) => {
                for (key, value) in arguments {
                    flags.push(fixed_argument(tool, key.get_ref(), value.get_ref())?);
                }
            }
            // `false` could not exempt the tool from another pattern, so it is refused.
            _ => return None,
        }
    }
    (credentials.len() <= 1).then(|| [flags, credentials].concat())
}

/// `None` if a flag could not say the same.
fn fixed_argument(tool: &str, key: &str, value: &DeValue) -> Option<Flag> {
    if tool.contains('=') {
        return None;
    }
    // These would end the key in the flag, and punctuation does not count in a key.
    let key = key.replace([':', '='], "-");
    let rule = format!("{tool}:{key}:={}", as_json(value)?);
    Some(Flag::new(
        "fix-argument",
        super::fixed_arguments::checked(&rule).ok()?,
    ))
}

/// A date becomes its text. `None` for a number that JSON does not have, such as `inf`.
fn as_json(value: &DeValue) -> Option<serde_json::Value> {
    match value {
        DeValue::String(text) => Some(text.as_ref().into()),
        DeValue::Integer(number) => i64::from_str_radix(number.as_str(), number.radix())
            .ok()
            .map(Into::into),
        DeValue::Float(number) => {
            serde_json::Number::from_f64(number.as_str().parse().ok()?).map(Into::into)
        }
        DeValue::Boolean(is_true) => Some((*is_true).into()),
        DeValue::Datetime(date) => Some(date.to_string().into()),
        DeValue::Array(items) => items.iter().map(|item| as_json(item.get_ref())).collect(),
        DeValue::Table(members) => members
            .iter()
            .map(|(key, value)| Some((key.get_ref().to_string(), as_json(value.get_ref())?)))
            .collect(),
    }
}

/// Makes a relative path in the flag's value start from the config file's folder, since a host may
/// start us in any folder.
fn resolve_relative(config: &Path, flag: &Flag) -> Flag {
    let folder = config.parent().unwrap_or(config).to_string_lossy();
    flag.map_path(|path| path_in(&folder, path))
        .map_command(|command| command_in(&folder, command))
}

fn path_in(folder: &str, path: &str) -> String {
    if !environment::is_relative(path) {
        return path.into();
    }
    format!("{folder}{MAIN_SEPARATOR}{}", path.trim_start_matches("./"))
}

fn command_in(folder: &str, command: &str) -> String {
    let shell = Shell::NATIVE;
    if !shell.is_explicitly_relative(command) {
        return command.into();
    }
    // The whole path is quoted, since cmd would take a slash outside quotes for a switch.
    let below = command.trim_start_matches("./");
    let (program, rest) = below.split_at(below.find(ends_program).unwrap_or(below.len()));
    let program = program.replace('/', MAIN_SEPARATOR_STR);
    shell.quote(&format!("{folder}{MAIN_SEPARATOR}{program}")) + rest
}

/// Whether the plain part of a program's path ends here. What follows is for the shell to read.
fn ends_program(character: char) -> bool {
    let is_separator = Shell::NATIVE.separators().contains(&character);
    !(is_separator || character.is_alphanumeric() || "._-".contains(character))
}
