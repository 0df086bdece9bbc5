//! Makes one call in an open session, and shows what came of it.

use std::collections::BTreeMap;

use clap::Args;
use serde_json::{Value, json};

use super::files::OutputFolder;
use crate::bridge::tools::is_marked_read_only;
use crate::bridge::tools::names::portable_name;
use crate::cli::arguments::{ArgsFlag, Arguments};
use crate::cli::exit::{Error, Exit};
use crate::cli::request_error::RequestError;
use crate::cli::schema::Schema;
use crate::cli::session::{Session, to_value};
use crate::cli::terminal::{self, eprint, one_line};
use crate::cli::{content, listing};
use crate::rpc::{Json, JsonBuf, Stage, excerpt};
use crate::supervisor::Settings;
use crate::user::problem::{Problem, did_you_mean};

/// In place of a tool's name or of `--args`, this means stdin.
pub const STDIN: &str = "-";

const CONFIRM_FLAG: &str = "--confirm-command";
const NOT_LISTED: &str = "`mcp-ferry tools SERVER` lists the tools; `call` gets none that needs sampling or \
                          roots, and one that asks questions only in a terminal";

// One call, as the command line or a line of stdin spells it. A doc comment here would replace the
// command's description.
#[derive(Args)]
pub struct CallWords {
    /// The tool's name, or - to read one call to a line from stdin and make them all in one session
    pub tool: String,
    /// key=value, typed by the tool's schema, or key:=json
    #[arg(value_name = "KEY=VALUE")]
    pub pairs: Vec<String>,
    /// The arguments as a JSON object, from a file, or from stdin; pairs are laid over them
    #[arg(long, value_name = "JSON|@FILE|-")]
    pub args: Option<String>,
}

/// An open session, and what the calls in it share.
pub struct Caller {
    pub session: Session<'static>,
    pub settings: Settings,
    /// The server's tools by their names, when they were last listed.
    pub tools: BTreeMap<String, JsonBuf>,
    pub as_json: bool,
    pub folder: Option<OutputFolder>,
}

impl CallWords {
    pub fn arguments(&self, settings: &Settings) -> Result<Arguments<'_>, Problem> {
        let max_bytes = settings.bridge.limits.request_bytes;
        let flag = self
            .args
            .as_deref()
            .map(|source| ArgsFlag { source, max_bytes });
        Arguments::read(flag, &self.pairs, settings.environment())
    }
}

impl Caller {
    /// Makes one call, and shows what came of it.
    pub fn call(&mut self, name: &str, arguments: &Arguments<'_>) -> Exit {
        // A tool that is not listed is still called, since some servers have hidden ones.
        let listed = match self.find_tool(name) {
            Ok(listed) => listed,
            // A credential may allow calling one tool, but not listing them all.
            Err(RequestError::Rpc(_)) if !arguments.need_schema() => None,
            Err(error) => return error.exit(self.as_json),
        };
        let tool = listed.as_ref().map(to_value).unwrap_or_default();
        let arguments = arguments.to_json(Schema::of_tool(&tool))?;
        let params = JsonBuf::from(json!({"name": name, "_meta": {"progressToken": "call"}}));
        let is_read_only = listed.is_some_and(|listed| is_marked_read_only(listed.view()));
        let policy = &self.settings.bridge.policy;
        let needs_confirmation = policy.confirm_command.is_none()
            && (policy.confirms_name(name) || (policy.confirm_writes && !is_read_only));
        let is_unconfirmable = needs_confirmation && !self.session.can_ask();
        let params = params.with(&["arguments"], arguments);
        let reply = self.session.call_tool(params, needs_confirmation);

        let mut tip = String::new();
        if tool.is_null() {
            tip = did_you_mean(name, self.tools.keys().map(String::as_str))
                .unwrap_or(NOT_LISTED.into());
        }
        match reply {
            Ok(result) => self.show_result(name, &tool, &result, tip),
            Err(mut error) => {
                self.put_for_a_person(&mut error, is_unconfirmable);
                error.or_advise(&tip).exit(self.as_json)
            }
        }
    }

    /// Says what became of a cancelled call, and replaces the advice that is written for a model.
    fn put_for_a_person(&self, error: &mut RequestError, is_unconfirmable: bool) {
        let was_held_back = self.session.was_held_back();
        match error {
            RequestError::Interrupted(_) if was_held_back => {
                eprint("cancelled; the call was not sent")
            }
            RequestError::Interrupted(_) => eprint("cancelled; the call may have run in part"),
            RequestError::Rpc(error) if error.stage != Some(Stage::Policy) => {}
            RequestError::Rpc(error) if was_held_back => error.next.clear(),
            // Another guard may have refused it first.
            RequestError::Rpc(error) if is_unconfirmable && error.next.contains(CONFIRM_FLAG) => {
                error.next = format!("run this in a terminal, or give {CONFIRM_FLAG}");
            }
            RequestError::Rpc(_) => {}
        }
    }

    /// The tool's definition, if it is listed. An earlier call may have added it.
    pub fn find_tool(&mut self, name: &str) -> Result<Option<JsonBuf>, RequestError> {
        // With `--portable-tools` it may be listed under another name.
        let portable = portable_name(name);
        let find =
            |tools: &BTreeMap<String, JsonBuf>| tools.get(name).or(tools.get(&*portable)).cloned();
        if self.session.take_tools_changed() || find(&self.tools).is_none() {
            let listed = listing::named_tools(&mut self.session)?;
            self.tools.clear();
            for tool in listed {
                let name = tool
                    .view()
                    .string_at(&["name"])
                    .unwrap_or_default()
                    .into_owned();
                self.tools.entry(name).or_insert(tool);
            }
        }
        Ok(find(&self.tools))
    }

    /// `tip` is shown if the result says that the tool failed.
    fn show_result(&mut self, name: &str, tool: &Value, result: &JsonBuf, tip: String) -> Exit {
        let failed = result.view().get("isError").is_some_and(Json::is_true);
        if self.as_json {
            terminal::print_json(result)?;
        } else {
            content::print_result(result.view(), self.folder.is_some())?;
        }
        if !failed {
            warn_of_wrong_output(tool, result);
        }
        if let Some(folder) = &mut self.folder
            && !folder.save_parts(name, result.view())
        {
            return Ok(1);
        }
        match failed {
            true if self.as_json => Ok(1),
            true => Err(Error::failed("the tool reports a failure", tip)),
            false => Ok(0),
        }
    }
}

/// Hosts that validate results turn such a one into an error, so the server's author should know.
fn warn_of_wrong_output(tool: &Value, result: &JsonBuf) {
    if !tool["outputSchema"].is_object() {
        return;
    }
    let faults = match result.at(&["structuredContent"]) {
        Some(output) => Schema::new(&tool["outputSchema"]).faults_in(&to_value(&output.to_buf())),
        None => vec!["it has no structuredContent".into()],
    };
    if !faults.is_empty() {
        let faults = one_line(&excerpt(&faults.join("; ")));
        terminal::warn(format!(
            "the result breaks the tool's outputSchema, so a host may refuse it: {faults}"
        ));
    }
}
