//! What the host has said of itself. Every component may read it.

use std::time::Instant;

use serde_json::json;

use crate::bridge::terms::Era;
use crate::bridge::translate::meta::{self, FIRST_MODERN};
use crate::rpc::{Json, JsonBuf, Kind, Message, Method, excerpt};

pub struct HostProfile {
    protocol: Protocol,
    /// From its `initialize`, or from its latest request.
    client_info: Option<JsonBuf>,
    capabilities: JsonBuf,
    /// When it last sent a request other than a ping.
    last_request: Instant,
    /// Whether unwritten output is over its budget.
    is_stalled: bool,
    has_spoken: bool,
    has_left: bool,
}

enum Protocol {
    Unknown,
    Legacy,
    Modern { version: String },
}

impl HostProfile {
    pub fn new(now: Instant) -> Self {
        Self {
            protocol: Protocol::Unknown,
            client_info: None,
            capabilities: Json::EMPTY.to_buf(),
            last_request: now,
            is_stalled: false,
            has_spoken: false,
            has_left: false,
        }
    }

    pub fn era(&self) -> Era {
        match self.protocol {
            Protocol::Modern { .. } => Era::Modern,
            Protocol::Unknown | Protocol::Legacy => Era::Legacy,
        }
    }

    /// The revision that a modern host names.
    pub fn modern_version(&self) -> Option<&str> {
        match &self.protocol {
            Protocol::Modern { version } => Some(version),
            Protocol::Unknown | Protocol::Legacy => None,
        }
    }

    pub fn name(&self) -> Option<String> {
        let name = self.client_info.as_ref()?.view().string_at(&["name"])?;
        Some(excerpt(&name))
    }

    /// Its name and capabilities, by which a server may choose the tools that it lists.
    pub fn kind(&self) -> String {
        let members = self.capabilities.view().members();
        let mut capabilities = Vec::from_iter(members.filter_map(|(key, _)| key.string()));
        capabilities.sort();
        let name = self.name().unwrap_or("a host".into());
        if capabilities.is_empty() {
            return name;
        }
        format!("{name} with {}", excerpt(&capabilities.join(", ")))
    }

    /// The host's `clientInfo`, or ours if it gave none.
    pub fn client_info(&self) -> JsonBuf {
        let ours = || json!({"name": "mcp-ferry", "version": env!("CARGO_PKG_VERSION")}).into();
        self.client_info.clone().unwrap_or_else(ours)
    }

    /// The host's capabilities that survive translation in either direction.
    pub fn carried_capabilities(&self) -> JsonBuf {
        self.capabilities
            .without(&["tasks"])
            .without(&meta::TASKS_EXTENSION)
            .without(&["roots", "listChanged"])
    }

    /// Whether it can show a form. An empty `elicitation` capability means that it can.
    pub fn can_elicit(&self) -> bool {
        let modes = self.capabilities.view().get("elicitation");
        modes.is_some_and(|modes| modes.get("form").is_some() || modes.get("url").is_none())
    }

    pub fn can_open_urls(&self) -> bool {
        self.capabilities.at(&["elicitation", "url"]).is_some()
    }

    /// Whether it has declared the tasks of 2025-11-25.
    pub fn has_legacy_tasks(&self) -> bool {
        self.era() == Era::Legacy && self.capabilities.view().get("tasks").is_some()
    }

    pub fn last_request(&self) -> Instant {
        self.last_request
    }

    /// Whether the host has stopped reading.
    pub fn is_stalled(&self) -> bool {
        self.is_stalled
    }

    pub fn has_spoken(&self) -> bool {
        self.has_spoken
    }

    /// Whether the host will send no more.
    pub fn has_left(&self) -> bool {
        self.has_left
    }

    pub fn set_stalled(&mut self, is_stalled: bool) {
        self.is_stalled = is_stalled;
    }

    pub fn mark_left(&mut self) {
        self.has_left = true;
    }

    /// Learns what a message says of the host, and returns the era that the message is written in.
    pub fn learn(&mut self, message: &Message, now: Instant) -> Era {
        self.has_spoken = true;
        if message.kind() != Kind::Request {
            return self.era();
        }
        if !message.is(Method::Ping) {
            self.last_request = now;
        }
        let params = message.at(&["params"]).unwrap_or(Json::EMPTY);
        if message.is(Method::Initialize) {
            self.protocol = Protocol::Legacy;
            self.introduce(params.get("clientInfo"), params.get("capabilities"));
            return Era::Legacy;
        }
        let fields = params.get("_meta").unwrap_or(Json::EMPTY);
        let version = fields.string_at(&[meta::VERSION]);
        if version.is_none() && !message.is(Method::Discover) {
            return self.era();
        }
        // After `initialize`, a modern message is a stray one.
        if !matches!(self.protocol, Protocol::Legacy) {
            let version = excerpt(version.as_deref().unwrap_or(FIRST_MODERN));
            self.protocol = Protocol::Modern { version };
            self.introduce(
                fields.get(meta::CLIENT_INFO),
                fields.get(meta::CAPABILITIES),
            );
        }
        Era::Modern
    }

    fn introduce(&mut self, client_info: Option<Json<'_>>, capabilities: Option<Json<'_>>) {
        if let Some(client_info) = client_info.filter(|value| value.is_object()) {
            self.client_info = Some(client_info.to_buf());
        }
        let capabilities = capabilities.filter(|value| value.is_object());
        self.capabilities = capabilities.unwrap_or(Json::EMPTY).to_buf();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bridge::testing::*;

    #[test]
    fn a_host_that_falls_back_to_initialize_stays_legacy() {
        let now = Instant::now();
        let mut host = HostProfile::new(now);
        let probe = Message::request(id(1), Method::Discover, json!({}));
        host.learn(&probe, now);
        assert_eq!(host.era(), Era::Modern);
        host.learn(&Message::request(id(2), Method::Initialize, json!({})), now);
        assert_eq!(host.learn(&probe, now), Era::Modern);
        assert_eq!(host.era(), Era::Legacy);
    }

    #[test]
    fn a_ping_is_no_demand() {
        let now = Instant::now();
        let mut host = HostProfile::new(now);
        host.learn(
            &Message::request(id(1), Method::Ping, json!({})),
            now + SECOND,
        );
        assert_eq!(host.last_request(), now);
    }
}
