//! A user's home, and a server with a login at a URL that never changes.
//!
//! Stored files are named after the URL, so it must not hold a port that the system picks. Every
//! connection therefore goes through a proxy to the fixture.

use std::ffi::OsStr;
use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::fixture::Request;
use crate::fixture::{Fixture, cert};
use crate::host::{Home, Launch};
use crate::network::mock_proxy::MockProxy;

pub const URL: &str = "https://ferry.test/mcp";
pub const CONFIG: &str = ".config/mcp-ferry/config.toml";
/// The names in the sample config file.
pub const SERVERS: [&str; 3] = ["wiki", "team", "tracker"];
const ORIGIN: &str = "https://ferry.test";

pub struct Site {
    pub server: Fixture,
    pub proxy: MockProxy,
    pub home: Home,
}

impl Site {
    /// A home with the files that a user writes, and none that the binary writes.
    pub fn new() -> Self {
        let server = Fixture::https();
        serve_logins(&server);
        let home = Home::new();
        home.write(CONFIG, include_str!("samples/config.toml"));
        home.write(
            ".config/mcp-ferry/ca.pem",
            fs::read(cert("ca.pem")).unwrap(),
        );
        home.write(".config/mcp-ferry/caps/own", "own-token");
        Self {
            proxy: MockProxy::to(&server),
            server,
            home,
        }
    }

    pub fn launch(&self, binary: impl AsRef<OsStr>, arguments: &[&str]) -> Launch {
        Launch::program(binary)
            .home(&self.home)
            .env("HTTPS_PROXY", self.proxy.url())
            .args(arguments)
    }

    pub fn today(&self, arguments: &[&str]) -> Launch {
        self.launch(Launch::BINARY, arguments)
    }

    /// Has the server answer 401 to this token from now on.
    pub fn refuse_token(&self, token: &'static str) {
        let has_token = move |request: &Request| request.bearer() == Some(token);
        self.server.on(has_token, |x| {
            x.header("WWW-Authenticate", "Bearer").status(401);
        });
    }

    /// Replaces the placeholders that samples have for what differs from run to run.
    pub fn fill_in(&self, sample: &str) -> String {
        let certs = cert("ca.pem");
        let certs = Path::new(&certs).parent().unwrap();
        sample
            .replace("@HOME@", self.home.path().to_str().unwrap())
            .replace("@CERTS@", certs.to_str().unwrap())
            .replace("@PROXY@", &self.proxy.url())
    }

    pub fn read(&self, file: &str) -> String {
        fs::read_to_string(self.home.join(file)).unwrap()
    }
}

/// Runs a command that must succeed, and returns its stdout.
#[track_caller]
pub fn succeed(launch: Launch) -> String {
    let command = format!("{:?}", launch.command);
    let output = launch.output();
    let stdout = String::from_utf8(output.stdout).unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{command}\n{stdout}{stderr}");
    stdout
}

/// Checks that `new` has every member that `old` has, at any depth, with a value of the same type.
#[track_caller]
pub fn assert_keeps_fields(old: &Value, new: &Value, path: &str) {
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => {
            for (key, old) in old {
                let path = format!("{path}.{key}");
                let new = new.get(key).unwrap_or_else(|| panic!("{path} is gone"));
                assert_keeps_fields(old, new, &path);
            }
        }
        (Value::Array(old), Value::Array(new)) => {
            assert!(new.len() >= old.len(), "{path} is shorter");
            for (index, (old, new)) in old.iter().zip(new).enumerate() {
                assert_keeps_fields(old, new, &format!("{path}[{index}]"));
            }
        }
        _ => assert_eq!(
            std::mem::discriminant(old),
            std::mem::discriminant(new),
            "{path} was {old}, and is {new}"
        ),
    }
}

/// Makes `server` want a token, and be its own authorization server.
fn serve_logins(server: &Fixture) {
    server.on("*", |x| x.status(404));
    server.on("/mcp", |x| match x.request.bearer() {
        Some(_) => x.behave(),
        None => x.header("WWW-Authenticate", "Bearer").status(401),
    });
    server.on("/.well-known/oauth-protected-resource/mcp", |x| {
        x.json(
            200,
            json!({"resource": URL, "authorization_servers": [ORIGIN]}),
        );
    });
    server.on("/.well-known/oauth-authorization-server", |x| {
        let metadata = json!({
            "issuer": ORIGIN,
            "authorization_endpoint": format!("{ORIGIN}/authorize"),
            "token_endpoint": format!("{ORIGIN}/token"),
            "registration_endpoint": format!("{ORIGIN}/register"),
            "revocation_endpoint": format!("{ORIGIN}/revoke"),
            "code_challenge_methods_supported": ["S256"],
        });
        x.json(200, metadata);
    });
    server.on("/register", |x| {
        let mut client = x.request.json.clone();
        client["client_id"] = "sample-client".into();
        x.json(201, client);
    });
    server.on("/token", |x| {
        let form = x.request.text();
        let mut tokens = json!({"token_type": "Bearer", "refresh_token": "sample-refresh"});
        if form.contains("refresh_token=sample-refresh") && form.contains("sample-client") {
            tokens["access_token"] = "refreshed-token".into();
        } else if form.contains("code=wiki") {
            tokens["access_token"] = "wiki-token".into();
        } else if form.contains("code=team") {
            tokens["access_token"] = "team-token".into();
            tokens["expires_in"] = 3600.into();
        } else {
            return x.json(400, json!({"error": "invalid_grant"}));
        }
        x.json(200, tokens);
    });
    server.on("/revoke", |x| x.status(200));
}
