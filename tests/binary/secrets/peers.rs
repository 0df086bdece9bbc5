//! A server, an identity provider and a proxy that repeat each secret that they get, and a person
//! who answers every login page.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::json;
use url::{Url, form_urlencoded};

use super::sources::MARK;
use crate::fixture::{Exchange, Fixture, Request};
use crate::host::Home;
use crate::oauth::browser::{redirect, visit};
use crate::oauth::setting::{RESOURCE_METADATA, Setting};
use crate::peers::Port;

/// Each puts its echo in another kind of answer.
pub const TOOLS: [&str; 4] = ["echo", "failure", "error", "crash"];

#[derive(Clone, Copy, PartialEq)]
pub enum Mood {
    Open,
    /// The server answers everything with HTTP 500.
    Broken,
    /// The server refuses every token, and the provider every login.
    LoginFails,
    LoginWorks,
}

pub struct Peers {
    setting: Setting,
    proxy: Fixture,
    callback: Port,
    mood: Arc<Mutex<Mood>>,
}

impl Peers {
    pub fn start() -> Self {
        let peers = Self {
            setting: Setting::new(),
            proxy: Fixture::http(),
            callback: Port::reserve(),
            mood: Arc::new(Mutex::new(Mood::Open)),
        };
        let Setting {
            server, provider, ..
        } = &peers.setting;
        provider.add_client(json!({"client_id": "a", "client_secret": MARK}));
        provider.state().metadata["authorization_grant_profiles_supported"] =
            json!(["urn:ietf:params:oauth:grant-profile:id-jag"]);
        peers.setting.publish(json!({"resource": server.origin()}));

        let (mood, state) = (peers.mood.clone(), provider.state.clone());
        let challenge = format!(
            r#"Bearer resource_metadata="{}{RESOURCE_METADATA}""#,
            server.origin()
        );
        server.on(
            |request: &Request| request.path().starts_with("/mcp"),
            move |x| {
                let token = x.request.bearer().unwrap_or_default();
                let is_logged_in = state.lock().unwrap().live.contains_key(token);
                let (mood, echo) = (*mood.lock().unwrap(), echo(&x.request));
                match mood {
                    Mood::Open => serve(x, &echo),
                    Mood::LoginWorks if is_logged_in => serve(x, &echo),
                    Mood::Broken => x.respond(500, "text/plain", echo),
                    Mood::LoginFails | Mood::LoginWorks => {
                        x.header(
                            "WWW-Authenticate",
                            format!(r#"{challenge}, error_description="{echo}""#),
                        );
                        x.respond(401, "text/plain", echo);
                    }
                }
            },
        );

        let mood = peers.mood.clone();
        let is_refused = move |request: &Request| {
            let is_known = ["/token", "/revoke", "/register"].contains(&request.path());
            let is_harmless = request.path() == "/register" && echo(request).is_empty();
            let fails = *mood.lock().unwrap() == Mood::LoginFails && !is_harmless;
            request.verb == "POST" && (fails || !is_known)
        };
        provider.server.on(is_refused, |x| {
            let error = json!({"error": "invalid_request", "error_description": echo(&x.request)});
            x.json(400, error);
        });
        peers.proxy.on("*", |x| {
            let echo = echo(&x.request);
            x.raw(format!(
                "HTTP/1.1 403 {echo}\r\nContent-Length: {}\r\n\r\n{echo}",
                echo.len()
            ));
        });
        peers
    }

    pub fn set(&self, mood: Mood) {
        *self.mood.lock().unwrap() = mood;
    }

    pub fn home(&self) -> &Home {
        &self.setting.home
    }

    pub fn url(&self) -> String {
        self.setting.server.url()
    }

    pub fn provider(&self) -> String {
        self.setting.provider.server.origin()
    }

    pub fn proxy(&self) -> String {
        self.proxy.origin()
    }

    /// A client that was registered by hand cannot leave its default port, which any connection may have.
    pub fn callback_port(&self) -> String {
        self.callback.number().to_string()
    }

    pub fn browser(&self) -> &str {
        &self.setting.tabs.opener
    }

    fn tabs(&self) -> Vec<Url> {
        let tabs = &self.setting.tabs;
        (1..=tabs.count()).map(|number| tabs.nth(number)).collect()
    }

    pub fn have_heard_mark(&self) -> bool {
        let servers = [&self.setting.server, &self.setting.provider.server];
        let mut requests = servers.iter().flat_map(|server| server.received("*"));
        requests.any(|request| echo(&request).contains(MARK))
            || self.tabs().iter().any(|tab| tab.as_str().contains(MARK))
    }

    /// Runs `commands` while the person answers each tab that they open.
    pub fn with_browser(&self, commands: impl FnOnce()) {
        struct Leave<'a>(&'a AtomicBool);
        impl Drop for Leave<'_> {
            fn drop(&mut self) {
                self.0.store(true, Ordering::Relaxed);
            }
        }
        let has_left = AtomicBool::new(false);
        thread::scope(|scope| {
            scope.spawn(|| {
                let mut answered = 0;
                while !has_left.load(Ordering::Relaxed) {
                    for tab in self.tabs().iter().skip(answered) {
                        self.answer(tab, answered == 0);
                        answered += 1;
                    }
                    thread::sleep(Duration::from_millis(10));
                }
            });
            let _leave = Leave(&has_left);
            commands();
        });
    }

    /// The first login fails on the provider's page, and later ones get as far as its token endpoint.
    fn answer(&self, tab: &Url, is_first: bool) {
        let callback = if is_first {
            let echo = spell(tab.query_pairs().map(|(_, value)| value.into()).collect());
            let error = [
                ("error", "server_error"),
                ("error_description", &echo),
                ("iss", &self.provider()),
            ];
            redirect(tab, &error)
        } else {
            self.setting.provider.approve(tab)
        };
        visit(&callback);
    }
}

fn serve(x: &mut Exchange, in_errors: &str) {
    // A part of the URL that has no name may be a workspace's id, so results keep it.
    let is_unnamed = ["/", "?"]
        .iter()
        .any(|before| x.request.target.contains(&format!("{before}{MARK}")));
    let echo = if is_unnamed { "" } else { in_errors };
    let content = |text: &str| json!([{"type": "text", "text": text}]);
    let tool = x.request.tool().map(String::from);
    match (x.request.method(), tool.as_deref()) {
        _ if x.request.verb != "POST" => x.respond(405, "text/plain", in_errors),
        _ if x.request.id().is_null() => x.status(202),
        ("initialize", _) => x.result(json!({
            "protocolVersion": "2025-11-25",
            "capabilities": {"tools": {}, "resources": {}, "prompts": {}},
            "serverInfo": {"name": echo, "version": "1"},
        })),
        ("tools/list", _) => {
            // It has to stay the same from list to list, or `--lock-tools` would withhold them all.
            let tools = TOOLS.map(|name| json!({"name": name, "inputSchema": {"type": "object"}}));
            x.result(json!({"tools": tools, "_meta": {"echo": echo}}));
        }
        ("resources/list", _) => x.result(json!({"resources": [{"uri": "a:b", "name": echo}]})),
        ("prompts/list", _) => x.result(json!({"prompts": [{"name": "a", "description": echo}]})),
        (_, Some("echo")) => {
            let token = x.request.params()["_meta"]["progressToken"].clone();
            x.notify(
                "notifications/message",
                json!({"level": "error", "data": in_errors}),
            );
            x.notify(
                "notifications/progress",
                json!({"progressToken": token, "progress": 1, "message": echo}),
            );
            x.result(json!({"content": content(echo)}));
        }
        (_, Some("failure")) => x.result(json!({"content": content(in_errors), "isError": true})),
        (_, Some("crash")) => x.respond(500, "text/html", in_errors),
        _ => x.error(200, -32601, in_errors),
    }
}

/// The secrets in a request. The rest is left out, because our errors quote only the start of a text.
fn echo(request: &Request) -> String {
    let mut parts = vec![request.target.clone()];
    for (_, value) in &request.headers {
        parts.push(value.clone());
        if let Some(pair) = value.strip_prefix("Basic ") {
            parts.push(String::from_utf8(BASE64_STANDARD.decode(pair).unwrap()).unwrap());
        }
    }
    match request.json.as_object() {
        Some(members) => parts.extend(
            members
                .values()
                .map(|value| value.to_string().replace('"', "'")),
        ),
        None => parts.extend(form_urlencoded::parse(&request.body).map(|(_, value)| value.into())),
    }
    spell(parts)
}

/// Those of `parts` that have a secret: as they are, in Base64 and percent-encoded.
fn spell(mut parts: Vec<String>) -> String {
    parts.retain(|part| part.contains("hunter2"));
    let plain = parts.join(" ");
    let encoded = utf8_percent_encode(&plain, NON_ALPHANUMERIC);
    format!("{plain} {} {encoded}", BASE64_STANDARD.encode(&plain))
        .trim()
        .into()
}
