//! `mcp-ferry tools`: lists a server's tools, or describes one in full.

use clap::Args;
use serde_json::{Value, json};

use super::check::{self, Tool};
use super::exit::Exit;
use super::host_era::HostEraFlag;
use super::inner_bridge::Purpose;
use super::request_error::RequestError;
use super::schema::Schema;
use super::servers::{self, Sameness};
use super::session::to_value;
use super::terminal::{self, ACCENT, BOLD, DIM, escape_controls, one_line, paint, wrap_after};
use super::{listing, progress_display};
use crate::bridge::tools::is_marked_read_only;
use crate::config::{CommandLine, ServerFlags};
use crate::rpc::{Json, JsonBuf};
use crate::supervisor::Settings;
use crate::user::problem::did_you_mean;

/// How many levels of fields are shown, since a schema may refer to itself.
const MAX_DEPTH: usize = 3;
/// Once a schema has taken this many lines, no more nested fields are shown.
const MAX_LINES: usize = 2000;
/// The keywords that are shown with a field's type.
const KEYWORDS: [&str; 11] = [
    "default",
    "format",
    "pattern",
    "minimum",
    "exclusiveMinimum",
    "maximum",
    "exclusiveMaximum",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
];
/// Each hint, and what it says when it is true and when it is false.
const HINTS: [(&str, &str, &str); 4] = [
    ("readOnlyHint", "read-only", "may write"),
    ("destructiveHint", "destructive", "not destructive"),
    ("idempotentHint", "idempotent", "not idempotent"),
    ("openWorldHint", "open world", "closed world"),
];

#[derive(Args)]
pub struct Tools {
    /// The server's URL, or a name that `status` shows
    server: String,
    /// Describe this tool in full, with the guards and the credential that a call would meet
    tool: Option<String>,
    /// Print JSON, with the whole descriptions and schemas
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    era: HostEraFlag,
    #[command(flatten)]
    flags: ServerFlags,
}

impl Tools {
    pub fn run(self) -> Exit {
        let command_line = servers::command_line(&self.server, &self.flags, Sameness::Calls)?;
        // Bad settings are a usage error, also under `--json`.
        command_line.settings()?;
        match &self.tool {
            Some(name) => self.show_one(name, &command_line),
            None => self.show_all(&command_line),
        }
    }

    fn show_all(&self, command_line: &CommandLine) -> Exit {
        let listed =
            progress_display::open_for_listing(command_line, Purpose::Use, self.era.host_era)
                .and_then(|(mut session, _)| listing::named_tools(&mut session));
        let tools = match listed {
            Ok(tools) => tools,
            Err(error) => return error.exit(self.json),
        };
        if self.json {
            terminal::print_json(Json::EMPTY.with(&["tools"], JsonBuf::array(&tools)))?;
            return Ok(0);
        }
        for tool in &tools {
            let remark = is_marked_read_only(tool.view()).then_some("(read-only)");
            let tool = &to_value(tool);
            listing::print_item(
                &listing::signature(tool, Schema::of_tool(tool), remark),
                tool,
            )?;
        }
        terminal::print(paint(DIM, terminal::count(tools.len(), "tool")))?;
        Ok(0)
    }

    /// It takes the list as the server sends it, so that it can say why a tool is hidden.
    fn show_one(&self, name: &str, command_line: &CommandLine) -> Exit {
        let listed =
            progress_display::open_for_listing(command_line, Purpose::Review, self.era.host_era)
                .and_then(|(mut session, server)| listing::tools_as_sent(&mut session, &server));
        let sent = match listed {
            Ok(sent) => sent,
            Err(error) => return error.exit(self.json),
        };
        let tools: Vec<_> = sent.iter().map(to_value).collect();
        let settings = command_line.settings()?;
        let verdicts = check::judge_tools(&sent, &settings);
        let mut judged = tools.iter().zip(verdicts);
        let Some((tool, verdict)) = judged.find(|(tool, _)| tool["name"] == name) else {
            let cause = "the server lists no tool of that name";
            let names = tools.iter().filter_map(|tool| tool["name"].as_str());
            let next = did_you_mean(name, names)
                .unwrap_or("`mcp-ferry tools SERVER` lists the tools".into());
            return RequestError::local(cause, &next).exit(self.json);
        };
        if self.json {
            terminal::print_json(json!({"tool": tool, "call": verdict}))?;
        } else {
            terminal::print(describe(tool, &verdict, &settings))?;
        }
        Ok(0)
    }
}

fn describe(tool: &Value, verdict: &Tool, settings: &Settings) -> String {
    let mut heading = paint(BOLD, one_line(&verdict.name));
    if let Some(title) = tool["title"]
        .as_str()
        .or(tool["annotations"]["title"].as_str())
    {
        heading += &format!("  {}", one_line(title));
    }
    if let Some(description) = tool["description"].as_str() {
        heading += &format!("\n{}", indented("  ", description));
    }
    let mut paragraphs = vec![heading];
    for (label, mut lines, if_empty) in [
        ("Parameters", fields(Schema::of_tool(tool)), "none"),
        ("Output", output(&tool["outputSchema"]), "not described"),
        ("Hints", hints(&tool["annotations"]), "none"),
        ("A call", what_a_call_meets(verdict, settings), ""),
    ] {
        if lines.is_empty() {
            lines.push(paint(DIM, format!("  {if_empty}")));
        }
        paragraphs.push(format!("{}\n{}", paint(BOLD, label), lines.join("\n")));
    }
    paragraphs.join("\n\n")
}

fn output(schema: &Value) -> Vec<String> {
    if !schema.is_object() {
        return Vec::new();
    }
    let schema = Schema::new(schema);
    let mut lines = fields(schema.item().unwrap_or(schema));
    if lines.is_empty() || schema.item().is_some() {
        lines.insert(0, format!("  {}", one_line(&schema.describe())));
    }
    lines
}

fn fields(schema: Schema<'_>) -> Vec<String> {
    let mut lines = Vec::new();
    add_fields(&mut lines, schema, 1);
    lines
}

/// Adds each field with its facts and its description, and below it the fields that it holds.
fn add_fields(lines: &mut Vec<String>, object: Schema<'_>, depth: usize) {
    let indent = " ".repeat(depth * 4 - 2);
    let required = object.find("required").and_then(Value::as_array);
    for (name, field) in object.properties() {
        let is_required = required.is_some_and(|names| names.iter().any(|own| own == name));
        let lead = format!("{indent}{}  ", paint(ACCENT, one_line(name)));
        lines.push(wrap_after(&lead, &one_line(&facts(field, is_required))));
        if let Some(description) = field.find("description").and_then(Value::as_str) {
            lines.push(indented(&format!("{indent}    "), description));
        }
        if depth < MAX_DEPTH && lines.len() < MAX_LINES {
            add_fields(lines, field.item().unwrap_or(field), depth + 1);
        }
    }
}

fn facts(field: Schema<'_>, is_required: bool) -> String {
    let choices = field.item().unwrap_or(field).constants();
    let choices: Vec<_> = choices.into_iter().map(Value::to_string).collect();
    let kind = match field.item() {
        None if !choices.is_empty() => field.types().join("|"),
        _ => field.describe(),
    };
    let mut facts = vec![kind];
    if is_required {
        facts.push("required".into());
    }
    if !choices.is_empty() {
        facts.push(format!("choices {}", choices.join(", ")));
    }
    for keyword in KEYWORDS {
        if let Some(value) = field.find(keyword) {
            facts.push(format!("{keyword} {value}"));
        }
    }
    facts.join("; ")
}

fn hints(annotations: &Value) -> Vec<String> {
    let mut hints = Vec::new();
    for (key, if_true, if_false) in HINTS {
        if let Some(is_true) = annotations[key].as_bool() {
            hints.push(if is_true { if_true } else { if_false });
        }
    }
    if hints.is_empty() {
        return Vec::new();
    }
    vec![format!("  {}", hints.join(", "))]
}

fn what_a_call_meets(verdict: &Tool, settings: &Settings) -> Vec<String> {
    let mut facts = Vec::new();
    if let Some(reason) = &verdict.blocked {
        facts.push(format!("is not sent: the tool is {reason}"));
    }
    if verdict.blocked.is_none() && settings.bridge.policy.lock {
        facts.push("is sent only while the tool's definition stays as it was approved".into());
    }
    if let Some(who) = &verdict.confirmed_by {
        facts.push(format!("needs confirmation from {who}"));
    }
    for (key, value) in &verdict.fixed_arguments {
        facts.push(format!("has {key} fixed to {value}"));
    }
    if let Some(credential) = &verdict.credential {
        facts.push(format!("goes with {credential}"));
    }
    if let Some(file) = &settings.audit_file {
        facts.push(format!("is recorded by --audit {file}"));
    }
    facts.iter().map(|fact| indented("  ", fact)).collect()
}

fn indented(indent: &str, text: &str) -> String {
    wrap_after(indent, &escape_controls(text.trim()))
}
