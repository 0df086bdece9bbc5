//! Makes the config file's JSON Schema from the flags' declarations, and keeps
//! `docs/config.schema.json` equal to it.

use std::{env, fs};

use clap::{Arg, ArgAction};
use mcp_ferry::for_tests::config::{Declaration, Kind, flag_list};
use serde_json::{Map, Value, json};

const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/config.schema.json");

/// One key to a line, so that a new flag is one new line.
fn schema() -> String {
    let table = |members: Value| json!({"type": "object", "properties": members, "additionalProperties": false});
    let file_or_command = json!({"type": "string", "minLength": 1});
    let tool = table(json!({
        "cap-file": file_or_command,
        "cap-command": file_or_command,
        "confirm": {"const": true},
        "arguments": {"type": "object"},
    }));
    let mut keys = Map::new();
    keys.insert(
        "url".into(),
        json!({"description": "The server's URL", "type": "string"}),
    );
    keys.insert(
        "secrets".into(),
        json!({"description": "A private file with more of the server's keys", "type": "string"}),
    );
    keys.insert(
        "tools".into(),
        json!({
            "description": "For each tool: a credential, a confirmation or fixed arguments",
            "type": "object",
            "additionalProperties": {"anyOf": [file_or_command, tool]},
        }),
    );
    for flag in flag_list::definitions()
        .filter(|flag| !matches!(flag.get_long(), Some("config" | "project")))
    {
        for spelling in flag_list::spellings(flag) {
            keys.insert(spelling.into(), setting(flag));
        }
    }
    let settings = json!({"$ref": "#/definitions/settings"});
    // The URL may also be in the private file, or in an included one.
    let has_url = json!({"anyOf": [{"required": ["url"]}, {"required": ["secrets"]}]});
    let mut root = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "mcp-ferry's config.toml",
        "type": "object",
        "properties": {
            "version": {"enum": [1, "1"]},
            "include": {"type": ["string", "array"], "items": {"type": "string"}},
            "defaults": {"allOf": [settings], "not": has_url},
            "servers": {"type": "object", "additionalProperties": settings},
        },
        "anyOf": [{"required": ["include"]}, {"properties": {"servers": {"additionalProperties": has_url}}}],
        "additionalProperties": false,
    });
    root["definitions"] = json!({"settings": table("KEYS".into())});
    let lines: Vec<_> = keys
        .iter()
        .map(|(key, value)| format!("        {key:?}: {value}"))
        .collect();
    format!("{root:#}\n").replace("\"KEYS\"", &format!("{{\n{}\n      }}", lines.join(",\n")))
}

fn setting(flag: &Arg) -> Value {
    let mut schema = match flag.get_action() {
        ArgAction::SetTrue => json!({"type": "boolean"}),
        ArgAction::Append => {
            json!({"anyOf": [one_value(flag), {"type": "array", "items": one_value(flag)}]})
        }
        _ => one_value(flag),
    };
    schema["description"] = flag.get_help().unwrap().to_string().into();
    if let [default] = flag.get_default_values() {
        schema["default"] = default.to_str().into();
    }
    schema
}

fn one_value(flag: &Arg) -> Value {
    let choices = flag.get_possible_values();
    if !choices.is_empty() {
        let names = choices
            .iter()
            .flat_map(|choice| choice.get_name_and_aliases());
        return json!({"enum": Vec::from_iter(names)});
    }
    match Declaration::of(flag).kind {
        Kind::Plain => plain_value(flag),
        Kind::File(_) | Kind::OutputFile | Kind::Command(_) => {
            json!({"type": "string", "minLength": 1})
        }
        _ => json!({"type": "string"}),
    }
}

/// A time, a size or a count may be a number or a text. Any other plain value is not checked.
fn plain_value(flag: &Arg) -> Value {
    let with_unit = |units: &str| format!(r"^ *[0-9.]+ *({units})? *$");
    let whole = || r"^\+?[0-9]+$".to_owned();
    let placeholder = flag.get_value_names().and_then(<[_]>::first);
    let (number, minimum, pattern) = match placeholder.map_or("", |word| word.as_str()) {
        "TIME" | "MS" => ("number", 0, with_unit("[mM]?[sS]|[mM]([iI][nN])?|[hH]")),
        "SIZE" => ("number", 1, with_unit("[bB]|[kKmMgG]([iI]?[bB])?")),
        "N" => ("integer", 0, whole()),
        "PORT" => {
            return json!({"type": ["string", "integer"], "minimum": 1, "maximum": u16::MAX, "pattern": whole()});
        }
        _ => return json!({"type": ["string", "number"]}),
    };
    json!({"type": ["string", number], "minimum": minimum, "pattern": pattern})
}

#[test]
fn config_schema_is_current() {
    if env::var_os("UPDATE_SCHEMA").is_some() {
        fs::write(PATH, schema()).unwrap();
    }
    assert!(
        fs::read_to_string(PATH)
            .unwrap()
            .lines()
            .eq(schema().lines()),
        "a flag has changed; run UPDATE_SCHEMA=1 cargo test --test binary config_schema"
    );
}

#[test]
#[cfg(unix)]
fn validator_takes_a_release_s_config_and_refuses_mistakes() {
    let Some(peers) = crate::peers::Peers::find() else {
        return;
    };
    let is_valid = |config: &str| {
        let mut validate = peers.python("validate_config.py");
        let output = validate.args([&schema(), config]).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        output.stdout == b"True\n"
    };
    assert!(is_valid(include_str!("../upgrade/samples/config.toml")));
    assert!(is_valid(include_str!(
        "../upgrade/samples/18df336/config/config.toml"
    )));
    assert!(is_valid(
        "include = ['team.toml']\n[servers.wiki]\ntimeout = 5"
    ));
    assert!(is_valid("[servers.wiki]\nsecrets = 'wiki.toml'"));
    assert!(is_valid(
        "[defaults]\ntimeout = '1.5 min'\nrequest-bytes = '16MiB'\ncallback-port = '4001'"
    ));
    for mistake in [
        "[defaults]\ntimeout = 'soon'",
        "[defaults]\ntimeout = -1",
        "[defaults]\nrequest-bytes = '2h'",
        "[defaults]\nspares = 'x'",
        "[defaults]\ncallback-port = 70000",
        "[defaults]\nread-onyl = true",
        "[defaults]\nread-only = 'yes'",
        "[defaults]\ntransport = 'pigeon'",
        "[servers.wiki]\ntimeout = 5",
    ] {
        assert!(!is_valid(mistake), "{mistake}");
    }
}
