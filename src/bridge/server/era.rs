//! Which era and transport the server speaks, and the probes that find that out.
//!
//! The host's first message goes out as it is, so a matching pair pays nothing. Only after a
//! refusal do we probe, one way after another, while the calls wait.

use std::collections::VecDeque;

use serde_json::json;

use crate::bridge::calls::{Binding, Call, OwnCall, Phase};
use crate::bridge::config::{Config, Translate, TransportChoice};
use crate::bridge::context::{Context, View};
use crate::bridge::effects::{Effect, Probe};
use crate::bridge::events::Ending;
use crate::bridge::terms::{Dialect, Era};
use crate::bridge::translate::meta::FIRST_MODERN;
use crate::rpc::{Failure, Json, JsonBuf, Level, LogEntry, Message, Method, Stage, excerpt};

pub struct ServerEra {
    belief: Belief,
    /// The modern revision that we name, unless a modern host has named its own.
    version: String,
    /// A modern server's result of `server/discover`.
    discovery: Option<JsonBuf>,
    /// The host's next modern request would be refused: its own probe was, or the server has shown
    /// that it wants legacy tasks.
    seems_legacy: bool,
    /// How the server was last reached. It outlasts a belief, so that only a change is announced.
    connected: Option<Dialect>,
    detection: Option<Detection>,
}

/// What we take the server to speak.
#[derive(Clone, Copy, PartialEq)]
enum Belief {
    /// Each message goes out in its own era, and a legacy one in this dialect.
    Unknown {
        tries: Dialect,
    },
    Speaks(Dialect),
}

impl Belief {
    /// What the flags say. A legacy server is taken to speak `legacy`.
    fn configured(config: &Config, legacy: Dialect) -> Self {
        match config.era {
            Some(Era::Modern) => Self::Speaks(Dialect::Modern),
            None if config.transport != TransportChoice::SseOnly => Self::Unknown { tries: legacy },
            _ => Self::Speaks(legacy),
        }
    }
}

struct Detection {
    /// The first is under way.
    probes: VecDeque<Probe>,
    /// A failure that says more than the refusal which started the probes.
    failure: Option<Failure>,
    has_changed_version: bool,
}

pub enum Discovered {
    ModernServer,
    /// The server wants another modern revision, which the next probe will name.
    OtherVersion,
    Nothing,
}

// What other components may ask.
impl ServerEra {
    pub fn known(&self) -> Option<Era> {
        match self.belief {
            Belief::Unknown { .. } => None,
            Belief::Speaks(Dialect::Modern) => Some(Era::Modern),
            Belief::Speaks(_) => Some(Era::Legacy),
        }
    }

    pub fn is_modern(&self) -> bool {
        self.belief == Belief::Speaks(Dialect::Modern)
    }

    /// Whether legacy messages go over the old HTTP+SSE transport.
    pub fn uses_old_transport(&self) -> bool {
        self.legacy_dialect() == Dialect::OldSse
    }

    fn legacy_dialect(&self) -> Dialect {
        match self.belief {
            Belief::Speaks(Dialect::Modern) if self.current_probe() == Some(Probe::OldStream) => {
                Dialect::OldSse
            }
            Belief::Speaks(Dialect::Modern) => Dialect::Streamable,
            Belief::Speaks(dialect) | Belief::Unknown { tries: dialect } => dialect,
        }
    }

    pub fn connected(&self) -> Option<Dialect> {
        self.connected
    }

    pub fn discovery(&self) -> Option<Json<'_>> {
        self.discovery.as_ref().map(JsonBuf::view)
    }

    pub fn seems_legacy(&self) -> bool {
        self.seems_legacy
    }

    pub fn current_probe(&self) -> Option<Probe> {
        self.detection.as_ref()?.probes.front().copied()
    }

    /// The revision to name in the modern requests that we write or translate.
    pub fn modern_version<'a>(&'a self, view: &View<'a>) -> &'a str {
        view.host.modern_version().unwrap_or(&self.version)
    }

    /// The dialect in which a call would be sent now.
    pub fn dialect_of(&self, call: &Call, view: &View<'_>) -> Dialect {
        if let Phase::Interrupted(accepted, _) = call.phase() {
            return accepted.dialect;
        }
        let is_own_subscription = call.is_own(OwnCall::Listen) && call.is(Method::Listen);
        let era = if call.is_own(OwnCall::Probe) || is_own_subscription {
            Era::Modern
        } else if call.binding() != Binding::Route {
            Era::Legacy
        } else if view.may_translate(call) {
            self.known().unwrap_or(call.era())
        } else {
            call.era()
        };
        match era {
            Era::Modern => Dialect::Modern,
            Era::Legacy => self.legacy_dialect(),
        }
    }
}

impl ServerEra {
    pub(super) fn new(config: &Config) -> Self {
        let legacy = match config.transport {
            TransportChoice::SseFirst | TransportChoice::SseOnly => Dialect::OldSse,
            TransportChoice::HttpFirst | TransportChoice::HttpOnly => Dialect::Streamable,
        };
        Self {
            belief: Belief::configured(config, legacy),
            version: FIRST_MODERN.into(),
            discovery: None,
            seems_legacy: false,
            connected: None,
            detection: None,
        }
    }

    /// Whether the result of a modern host's own request is the first sign of a modern server.
    pub(super) fn is_proved_modern_by(
        &self,
        call: &Call,
        reply: &Message,
        view: &View<'_>,
    ) -> bool {
        if self.connected == Some(Dialect::Modern)
            || view.host.era() != Era::Modern
            || !call.is_ordinary()
        {
            return false;
        }
        let has = |key| reply.at(&["result", key]).is_some();
        has("resultType") || has("supportedVersions")
    }

    pub(super) fn forget(&mut self, config: &Config) {
        self.belief = Belief::configured(config, self.legacy_dialect());
        self.seems_legacy = false;
    }

    pub(super) fn suspect_legacy(&mut self) {
        self.seems_legacy = true;
    }

    pub(super) fn leave_old_transport(&mut self) {
        self.set_legacy_dialect(Dialect::Streamable);
    }

    /// Changes the transport, and not what we believe of the era.
    fn set_legacy_dialect(&mut self, legacy: Dialect) {
        match &mut self.belief {
            Belief::Speaks(Dialect::Modern) => {}
            Belief::Speaks(dialect) | Belief::Unknown { tries: dialect } => *dialect = legacy,
        }
    }

    pub(super) fn restore_transport(&mut self) {
        if self.connected == Some(Dialect::OldSse) {
            self.set_legacy_dialect(Dialect::OldSse);
        }
    }

    /// Returns false, and changes nothing, if other probes are under way.
    pub(super) fn begin_detection(&mut self, mut probes: Vec<Probe>, config: &Config) -> bool {
        if self.detection.is_some() {
            return false;
        }
        probes.retain(|probe| is_permitted(*probe, config));
        self.seems_legacy = false;
        self.detection = Some(Detection {
            probes: probes.into(),
            failure: None,
            has_changed_version: false,
        });
        true
    }

    /// No probe is left. Returns a failure that says more than the refusal which started them.
    pub(super) fn end_detection(&mut self) -> Option<Failure> {
        self.detection.take()?.failure
    }

    pub(super) fn try_old_transport(&mut self) {
        self.set_legacy_dialect(Dialect::OldSse);
    }

    /// A legacy probe has done what it set out to do.
    pub(super) fn probe_succeeded(&mut self, probe: Probe) {
        if self.current_probe() == Some(probe) {
            self.belief = Belief::Speaks(self.legacy_dialect());
            self.detection = None;
        }
    }

    /// Moves on to the next probe. Returns false if this one was not under way.
    pub(super) fn probe_failed(&mut self, probe: Probe, ending: &Ending, config: &Config) -> bool {
        let is_current = |detection: &&mut Detection| detection.probes.front() == Some(&probe);
        let Some(detection) = self.detection.as_mut().filter(is_current) else {
            return false;
        };
        detection.probes.pop_front();
        if detection.failure.is_none() {
            detection.failure = ending
                .failure()
                .filter(|failure| hides_era(failure))
                .cloned();
        }
        if probe == Probe::OldStream {
            // With `sse-first`, the old transport stays the first choice until the server refuses it.
            let prefers_old = config.transport == TransportChoice::SseFirst;
            let is_unanswered = detection.failure.is_some() && self.known().is_none();
            if !(prefers_old && is_unanswered) {
                self.leave_old_transport();
            }
        }
        true
    }

    /// Our `server/discover` has ended.
    pub(super) fn discover_ended(&mut self, ending: &Ending, view: &View<'_>) -> Discovered {
        let result = ending.result().and_then(|reply| reply.at(&["result"]));
        if let Some(result) = result.filter(|result| result.get("supportedVersions").is_some()) {
            self.discovery = Some(result.to_buf());
            return Discovered::ModernServer;
        }
        if let Some(version) = ending.error().and_then(oldest_modern_version)
            && let Some(detection) = &mut self.detection
            && !detection.has_changed_version
            && view.host.modern_version().is_none()
        {
            detection.has_changed_version = true;
            self.version = version;
            return Discovered::OtherVersion;
        }
        Discovered::Nothing
    }

    /// The server has shown its era and transport, for the first time or after a change.
    pub(super) fn found(&mut self, dialect: Dialect, version: &str, cx: &mut Context<'_>) {
        self.detection = None;
        self.belief = Belief::Speaks(dialect);
        if dialect == Dialect::Modern {
            self.seems_legacy = false;
        }
        if self.connected != Some(dialect) {
            self.connected = Some(dialect);
            cx.log(connected_entry(dialect, version, cx.config));
            cx.request(Effect::Connected);
        }
    }
}

/// Whether the flags leave this probe open.
pub fn is_permitted(probe: Probe, config: &Config) -> bool {
    let may_change_transport = matches!(
        config.transport,
        TransportChoice::HttpFirst | TransportChoice::SseFirst
    );
    match probe {
        Probe::Discover => config.era != Some(Era::Legacy) && config.translate != Translate::Never,
        Probe::Initialize => config.era != Some(Era::Modern),
        Probe::OldStream => config.era != Some(Era::Modern) && may_change_transport,
    }
}

/// No answer at all, or a demand for a login, says nothing about the era.
fn hides_era(failure: &Failure) -> bool {
    let had_no_answer = failure.http.is_none() && failure.stage != Stage::Deadline;
    had_no_answer || failure.stage == Stage::Auth
}

/// The oldest modern revision among those that an error lists as supported.
fn oldest_modern_version(error: &Message) -> Option<String> {
    let supported = error.at(&["error", "data", "supported"])?;
    let versions = supported.items().filter_map(Json::string);
    let modern = versions.filter(|version| **version >= *FIRST_MODERN && version.len() < 64);
    modern.min().map(String::from)
}

fn connected_entry(dialect: Dialect, version: &str, config: &Config) -> LogEntry {
    let (era, transport) = match dialect {
        Dialect::Modern => ("modern", "streamable-http"),
        Dialect::Streamable => ("legacy", "streamable-http"),
        Dialect::OldSse => ("legacy", "http+sse"),
    };
    let version = excerpt(version);
    let url = config.server.masked();
    let message = format!("connected to {url} ({transport}, {version})");
    let fields = json!({"transport": transport, "era": era, "protocol": version});
    let mut entry = LogEntry::new(Level::Info, "connected", message).fields(fields);
    // A revision is a date. Anything else is the server's own words.
    if version.parse::<chrono::NaiveDate>().is_err() {
        entry.said.push(version);
    }
    entry
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bridge::testing::*;

    #[test]
    fn the_flags_rule_probes_out() {
        let rig = Rig::with(|config| config.era = Some(Era::Modern));
        assert!(is_permitted(Probe::Discover, &rig.shared.config));
        assert!(!is_permitted(Probe::Initialize, &rig.shared.config));
        assert!(!is_permitted(Probe::OldStream, &rig.shared.config));
    }
}
