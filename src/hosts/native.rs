//! Reads an entry that a host's own HTTP client serves, into our URL and flags.
//!
//! Hosts have many names for the same few settings, and no name means two things. So one reader
//! serves them all. A member that it does not know is reported, and never dropped in silence.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::changes::overlay;
use super::entry::HostEntry;
use crate::config::Flag;
use crate::redact::Url;
use crate::user::environment::is_variable_name;

/// If an entry has several, the first counts.
pub const URL_KEYS: [&str; 3] = ["httpUrl", "serverUrl", "url"];

/// The members that a host applies to any entry, whatever its transport. They stay where they are,
/// so each host keeps its own tool filters and approvals.
pub const HOSTS_OWN_KEYS: [&str; 28] = [
    "alwaysAllow",
    "alwaysLoad",
    "autoApprove",
    "codemode",
    "default_tools_approval_mode",
    "description",
    "disabled",
    "disabledTools",
    "disabled_tools",
    "enabled",
    "enabled_tools",
    "excludeTools",
    "gallery",
    "includeTools",
    "name",
    "omit_tools_from",
    "required",
    "source",
    "startup_readiness",
    "startup_timeout_ms",
    "startup_timeout_sec",
    "supports_parallel_tool_calls",
    "timeout",
    "tool_input_schema_max_bytes",
    "tool_timeout_sec",
    "tools",
    "trust",
    "version",
];

/// The bridge finds out by itself which of these a server speaks.
const TRANSPORTS: [&str; 5] = ["http", "streamable-http", "streamableHttp", "sse", "remote"];

pub struct Native {
    pub entry: HostEntry,
    pub url: String,
    pub flags: Vec<Flag>,
    /// Each `${NAME}` in the URL and the flags, with the way in which the host refers to it.
    pub variables: BTreeMap<String, String>,
    /// The members for which we have no equal, such as `oauth.tokenUrl`.
    pub lost: Vec<String>,
}

impl Native {
    /// `None` unless the entry has a URL and no program.
    pub fn read(entry: &HostEntry) -> Option<Self> {
        let mut members = entry.value.as_object()?.clone();
        // Cline keeps the URL and the headers one level down.
        if let Some(Value::Object(inner)) = entry.value.get("transport") {
            members.shift_remove("transport");
            members.extend(inner.clone());
        }
        let url_key = URL_KEYS
            .into_iter()
            .find(|key| members.contains_key(*key))?;
        if !entry.command().is_empty() {
            return None;
        }
        let mut native = Self {
            entry: entry.clone(),
            url: String::new(),
            flags: Vec::new(),
            variables: BTreeMap::new(),
            lost: Vec::new(),
        };
        match members.get(url_key).and_then(|url| native.template(url)) {
            Some(url) => native.url = url.trim().into(),
            None => native.lost.push(url_key.into()),
        }
        let mut client = Client::default();
        for (key, value) in &members {
            if native.read_member(key, value, &mut client).is_none() {
                native.lost.push(key.clone());
            }
        }
        native.add_client(client);
        Some(native)
    }

    pub fn is_disabled(&self) -> bool {
        self.entry.value["disabled"] == true || self.entry.value["enabled"] == false
    }

    /// The values that the host would give [`Self::variables`], if it were started from here.
    pub fn values(&self) -> BTreeMap<String, String> {
        let mut values = BTreeMap::new();
        for (name, reference) in &self.variables {
            let value = self.entry.resolve(reference);
            if value != *reference {
                values.insert(name.clone(), value);
            }
        }
        values
    }

    /// The entry that takes its place, before that has a program. The host passes it the variables.
    pub fn blank_entry(&self) -> HostEntry {
        let mut blank = self.entry.clone();
        blank.value = self.entry.host.blank_entry();
        for (key, value) in self.entry.value.as_object().into_iter().flatten() {
            if HOSTS_OWN_KEYS.contains(&key.as_str()) {
                blank.value[key] = value.clone();
            }
        }
        let passing = blank.passing(&self.variables);
        overlay(&mut blank.value, &passing);
        blank
    }

    /// The `original` entry, with what the user has changed of the host's own members since we
    /// wrote `written` in its place.
    pub fn restored(original: &Value, written: &Value, present: &Value) -> Value {
        let mut members = original.as_object().cloned().unwrap_or_default();
        for key in HOSTS_OWN_KEYS {
            match present.get(key) {
                value if value == written.get(key) => {}
                Some(value) => _ = members.insert(key.into(), value.clone()),
                None => _ = members.shift_remove(key),
            }
        }
        members.into()
    }

    /// `None` if the member cannot be carried over.
    fn read_member(&mut self, key: &str, value: &Value, client: &mut Client) -> Option<()> {
        let is_empty = [Value::Null, json!({}), json!([])].contains(value);
        match key {
            _ if is_empty || URL_KEYS.contains(&key) || HOSTS_OWN_KEYS.contains(&key) => {}
            "type" | "transport" | "transportType" if TRANSPORTS.contains(&value.as_str()?) => {}
            "authProviderType" if value == "dynamic_discovery" => {}
            "headers" | "http_headers" => {
                for (name, value) in value.as_object()? {
                    let value = self.template(value)?;
                    self.add("header", format!("{name}:{value}"));
                }
            }
            "env_http_headers" => {
                for (name, variable) in value.as_object()? {
                    let value = self.listed_variable(variable)?;
                    self.add("header", format!("{name}:{value}"));
                }
            }
            "bearer_token_env_var" => {
                let token = self.listed_variable(value)?;
                self.add("header", format!("Authorization:Bearer {token}"));
            }
            // Claude Code gives its helper variables that we do not have.
            "headersHelper" if !value.as_str()?.contains("CLAUDE_") => {
                self.add("header-command", value.as_str()?);
            }
            "http_headers_helper" => self.add("header-command", value.as_str()?),
            "http_headers_helper_env_vars" => {
                for name in value.as_array()? {
                    self.listed_variable(name)?;
                }
            }
            "oauth" if value == false => self.add("login", "off"),
            "auth" if value == "oauth" => {}
            "oauth" | "auth" => {
                for (name, value) in value.as_object()? {
                    if self.read_oauth_member(name, value, client).is_none() {
                        self.lost.push(format!("{key}.{name}"));
                    }
                }
            }
            "oauthClientId" | "oauthClientSecret" => {
                self.read_oauth_member(key.strip_prefix("oauth")?, value, client)?;
            }
            "oauthResource" if value == "" => {
                self.flags.push(Flag::switch("disable-resource-parameter"));
            }
            // The bridge expands no variable in this flag.
            "oauth_resource" | "oauthResource" if !value.as_str()?.contains("${") => {
                self.add("resource", value.as_str()?);
            }
            "scopes" | "oauthScopes" => self.read_scopes(value)?,
            _ => return None,
        }
        Some(())
    }

    fn add_client(&mut self, mut client: Client) {
        // The port in the entry's own URI wins, and that in the host's usual one comes last.
        let mut port = client
            .redirect_uri
            .as_ref()
            .and_then(Url::port)
            .or(client.port);
        if !client.info.is_empty() {
            client.info.sort_keys();
            self.add("static-oauth-client-info", json!(client.info).to_string());
            let usual = self.entry.host.0.redirect_uri;
            client.redirect_uri = client.redirect_uri.or(usual.and_then(loopback_url));
        }
        if let Some(url) = &client.redirect_uri {
            self.add("host", url.host_str().unwrap_or_default());
            self.add("callback-path", url.path());
            port = port.or(url.port());
        }
        if let Some(port) = port {
            self.add("callback-port", port.to_string());
        }
    }

    fn read_oauth_member(&mut self, key: &str, value: &Value, client: &mut Client) -> Option<()> {
        match key.to_lowercase().replace('_', "").as_str() {
            "enabled" if value == true => {}
            "clientid" => {
                _ = client
                    .info
                    .insert("client_id".into(), self.template(value)?.into())
            }
            "clientsecret" => {
                let secret = self.template(value)?;
                client.info.insert("client_secret".into(), secret.into());
            }
            "scope" | "scopes" | "oauthscopes" => self.read_scopes(value)?,
            "callbackport" => client.port = Some(value.as_u64()?.try_into().ok()?),
            "redirecturi" | "callbackurl" => {
                client.redirect_uri = Some(loopback_url(value.as_str()?)?)
            }
            _ => return None,
        }
        Some(())
    }

    /// They are a list, or one text with spaces between them.
    fn read_scopes(&mut self, value: &Value) -> Option<()> {
        let mut scopes = Vec::new();
        for item in value
            .as_array()
            .map_or(std::slice::from_ref(value), Vec::as_slice)
        {
            scopes.extend(item.as_str()?.split_whitespace());
        }
        scopes.sort_unstable();
        if !scopes.is_empty() {
            self.add("scope", scopes.join(" "));
        }
        Some(())
    }

    fn template(&mut self, value: &Value) -> Option<String> {
        let syntax = self.entry.host.0.variables;
        syntax.to_our_form(value.as_str()?, &mut self.variables)
    }

    /// Our reference to a variable that Codex is given by its name.
    fn listed_variable(&mut self, name: &Value) -> Option<String> {
        let name = name.as_str()?;
        if !self.entry.host.0.lists_variables || !is_variable_name(name) {
            return None;
        }
        self.variables.insert(name.into(), name.into());
        Some(format!("${{{name}}}"))
    }

    fn add(&mut self, flag: &str, value: impl Into<String>) {
        self.flags.push(Flag::new(flag, value));
    }
}

/// What an entry says of its OAuth client.
#[derive(Default)]
struct Client {
    info: Map<String, Value>,
    redirect_uri: Option<Url>,
    port: Option<u16>,
}

/// `None` unless our callback can listen there.
fn loopback_url(text: &str) -> Option<Url> {
    let url = Url::parse(text).ok()?;
    let is_loopback = matches!(url.host_str()?, "localhost" | "127.0.0.1");
    (url.scheme() == "http" && is_loopback && url.query().is_none()).then_some(url)
}
