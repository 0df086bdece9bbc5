//! Identities that a host cannot supply: gateways, AWS, single sign-on, workloads and the keychain.

// Their commands are scripts for sh.
#[cfg(unix)]
mod aws;
#[cfg(target_os = "linux")]
pub mod gnome_keyring;
#[cfg(unix)]
mod header_command;
#[cfg(not(target_os = "macos"))] // It would use the keychain of whoever runs the tests.
mod keychain;
mod single_sign_on;
mod trace_context;
mod workload;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};

use crate::fixture::Request;
use crate::oauth::provider::{Provider, field};

const JWT_BEARER: &str = "urn:ietf:params:oauth:grant-type:jwt-bearer";

fn jwt(claims: Value) -> String {
    format!(
        "e30.{}.hunter2",
        BASE64_URL_SAFE_NO_PAD.encode(claims.to_string())
    )
}

/// Has the provider issue tokens for any JWT that `is_valid`.
fn accept_jwts(provider: &Provider, is_valid: impl Fn(&str) -> bool + Send + Sync + 'static) {
    provider.state().metadata["grant_types_supported"] = json!([JWT_BEARER]);
    provider.state().overlay = json!({"refresh_token": null});
    let state = provider.state.clone();
    let is_jwt_grant = |request: &Request| field(request, "grant_type") == JWT_BEARER;
    provider.server.on(is_jwt_grant, move |x| {
        if !is_valid(&field(&x.request, "assertion")) {
            return x.json(400, json!({"error": "invalid_grant"}));
        }
        let tokens = state.lock().unwrap().issue(&field(&x.request, "scope"));
        x.json(200, tokens);
    });
}
