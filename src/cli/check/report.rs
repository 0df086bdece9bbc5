//! What `check` found. This is also the shape of `--json`.

use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::sandbox::Proof;
use crate::cli::host_era::HostEra;
use crate::cli::terminal::count;
use crate::rpc::{ConfigKeys, Failure, HttpDetails};

/// `check --host` also reads those of earlier releases, so a new field needs a default.
#[derive(Default, Serialize, Deserialize)]
pub struct Report {
    pub name: Option<String>,
    /// The URL without its user part and query values, which may be secret.
    pub url: Option<String>,
    pub ok: bool,
    /// The steps that ran. Only the last one can have failed.
    pub steps: Vec<StepResult>,
    /// What the server says that it can do. Null if no session was opened.
    #[serde(default)]
    pub capabilities: serde_json::Value,
    /// What the server tells the model.
    pub instructions: Option<String>,
    pub tools: Vec<Tool>,
    pub warnings: Vec<String>,
    /// What some hosts would refuse. Each is among the warnings too.
    #[serde(default)]
    pub obstacles: Vec<HostObstacle>,
    /// What a host of each era gets. Empty if the server was not reached.
    #[serde(default)]
    pub eras: Vec<EraResult>,
    /// What a confined process was really denied.
    pub sandbox: Option<Proof>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Step {
    Settings,
    Lookup,
    Tcp,
    Proxy,
    Tls,
    Authorization,
    Transport,
    Era,
    Tools,
}

#[derive(Serialize, Deserialize)]
pub struct StepResult {
    pub step: Step,
    pub ms: f64,
    #[serde(flatten)]
    pub verdict: Verdict,
}

#[derive(Serialize, Deserialize)]
pub struct EraResult {
    pub host: HostEra,
    pub ok: bool,
    #[serde(flatten)]
    pub verdict: Verdict,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub enum Verdict {
    Passed { found: String },
    Failed(StepFailure),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct StepFailure {
    pub cause: String,
    pub next: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub http: Option<Box<HttpDetails>>,
    /// Set if `check` met it itself. One from a bridge already points to the config file.
    #[serde(skip)]
    pub own: Option<Box<Failure>>,
    /// Whether the server has asked for a token that a login could give.
    #[serde(skip)]
    pub asks_for_login: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Tool {
    pub name: String,
    /// The credential that a call would carry.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub credential: Option<String>,
    /// Why the bridge would refuse a call. There is no credential then.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blocked: Option<String>,
    /// Whether it is blocked only until a review.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub withheld: bool,
    /// Who would be asked for a yes first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confirmed_by: Option<String>,
    /// What `--fix-argument` adds to each call.
    #[serde(default, skip_serializing_if = "serde_json::Map::is_empty")]
    pub fixed_arguments: serde_json::Map<String, serde_json::Value>,
}

/// Something valid in the list of tools that some hosts refuse.
#[derive(Serialize, Deserialize)]
pub struct HostObstacle {
    pub what: String,
    pub hosts: Vec<String>,
    /// The tools that have it. Empty if it is about the list as a whole.
    pub tools: Vec<String>,
}

impl HostObstacle {
    pub fn new(what: &str, hosts: &[&str], tools: Vec<String>) -> Self {
        Self {
            what: what.into(),
            hosts: hosts.iter().copied().map(String::from).collect(),
            tools,
        }
    }

    fn warning(&self) -> String {
        let mut warning = format!("{} cannot use {}", self.hosts.join(" and "), self.what);
        if !self.tools.is_empty() {
            warning += &format!(": {}", self.tools.join(", "));
        }
        warning + "; add --portable-tools"
    }
}

/// Says that a step failed, and that the failure is already in the report.
pub struct Stopped;

/// Counts the tools that a host would get, as `tools` does, and the others.
pub fn count_tools(tools: &[Tool]) -> String {
    let blocked = tools.iter().filter(|tool| tool.blocked.is_some()).count();
    let withheld = tools.iter().filter(|tool| tool.withheld).count();
    let mut counted = count(tools.len() - blocked, "tool");
    if blocked > withheld {
        counted += &format!(", {} hidden", blocked - withheld);
    }
    if withheld > 0 {
        counted += &format!(", {withheld} withheld");
    }
    counted
}

impl Report {
    pub fn pass(&mut self, step: Step, ms: f64, found: impl Into<String>) {
        self.steps.push(StepResult {
            step,
            ms,
            verdict: Verdict::Passed {
                found: found.into(),
            },
        });
    }

    /// Records a failure, and drops the results of this step and any later ones.
    ///
    /// A step can turn out to have failed after it seemed to pass. In TLS 1.3, for instance, the
    /// server only rejects a missing client certificate after the handshake.
    pub fn fail(&mut self, step: Step, ms: f64, failure: impl Into<StepFailure>) -> Stopped {
        self.steps.retain(|earlier| earlier.step < step);
        self.steps.push(StepResult {
            step,
            ms,
            verdict: Verdict::Failed(failure.into()),
        });
        Stopped
    }

    /// Runs and times a step. `work` returns a value for the caller and a text for the report.
    pub fn run_step<T>(
        &mut self,
        step: Step,
        work: impl FnOnce() -> Result<(T, String), Failure>,
    ) -> Result<T, Stopped> {
        let start = Instant::now();
        let (value, found) = work().map_err(|failure| self.fail(step, ms_since(start), failure))?;
        self.pass(step, ms_since(start), found);
        Ok(value)
    }

    /// The step that failed, if one did.
    pub fn failure(&self) -> Option<(Step, &StepFailure)> {
        let last = self.steps.last()?;
        match &last.verdict {
            Verdict::Failed(failure) => Some((last.step, failure)),
            Verdict::Passed { .. } => None,
        }
    }

    /// If a step failed over a setting of the config file, says so in its advice.
    pub fn point_to_config_file(&mut self, keys: &ConfigKeys) {
        for step in &mut self.steps {
            if let Verdict::Failed(failure) = &mut step.verdict
                && let Some(own) = failure.own.take()
            {
                failure.next = keys.point_to_file(*own).next;
            }
        }
    }

    pub fn add_obstacle(&mut self, obstacle: HostObstacle) {
        self.warnings.push(obstacle.warning());
        self.obstacles.push(obstacle);
    }

    /// Takes out what only other hosts would refuse.
    pub fn speak_only_of(&mut self, host: &str) {
        for mut obstacle in std::mem::take(&mut self.obstacles) {
            let warning = obstacle.warning();
            self.warnings.retain(|other| *other != warning);
            obstacle.hosts.retain(|name| name == host);
            if !obstacle.hosts.is_empty() {
                self.add_obstacle(obstacle);
            }
        }
    }

    pub fn total_ms(&self) -> f64 {
        self.steps.iter().map(|step| step.ms).sum()
    }
}

impl EraResult {
    pub fn new(host: HostEra, verdict: Verdict) -> Self {
        let ok = matches!(verdict, Verdict::Passed { .. });
        Self { host, ok, verdict }
    }
}

impl Tool {
    pub fn allowed(name: &str, credential: String) -> Self {
        Self {
            name: name.into(),
            credential: Some(credential),
            blocked: None,
            withheld: false,
            confirmed_by: None,
            fixed_arguments: serde_json::Map::new(),
        }
    }

    pub fn blocked(name: &str, reason: &str) -> Self {
        Self {
            name: name.into(),
            credential: None,
            blocked: Some(reason.into()),
            withheld: false,
            confirmed_by: None,
            fixed_arguments: serde_json::Map::new(),
        }
    }
}

impl Step {
    pub fn label(self) -> &'static str {
        match self {
            Self::Settings => "settings",
            Self::Lookup => "lookup",
            Self::Tcp => "TCP",
            Self::Proxy => "proxy",
            Self::Tls => "TLS",
            Self::Authorization => "authorization",
            Self::Transport => "transport",
            Self::Era => "era",
            Self::Tools => "tools",
        }
    }
}

impl StepFailure {
    pub fn new(cause: impl Into<String>, next: impl Into<String>) -> Self {
        Self {
            cause: cause.into(),
            next: next.into(),
            http: None,
            own: None,
            asks_for_login: false,
        }
    }
}

impl From<Failure> for StepFailure {
    fn from(failure: Failure) -> Self {
        Self {
            own: Some(Box::new(failure.clone())),
            cause: failure.cause,
            next: failure.next,
            http: failure.http,
            asks_for_login: false,
        }
    }
}

pub fn ms_since(start: Instant) -> f64 {
    ms_between(start, Instant::now())
}

pub fn ms_between(start: Instant, end: Instant) -> f64 {
    end.saturating_duration_since(start).as_micros() as f64 / 1000.0
}
