//! Registers a client with the identity provider (RFC 7591).

use serde_json::{Value, json};

use super::lookup;
use super::scope_selection::ScopeRequest;
use crate::oauth::advice;
use crate::oauth::data::auth_method::{BASIC, NONE, POST};
use crate::oauth::data::{AUTH_METHOD, Client, ClientKind, Discovery, Document, Provider, Scopes};
use crate::oauth::error::{OauthError, failure};
use crate::oauth::http::HttpClient;
use crate::oauth::login::Login;
use crate::oauth::options::Options;
use crate::rpc::{Failure, Stage};

/// The `grant_type` of the device grant (RFC 8628).
pub const DEVICE_GRANT: &str = "urn:ietf:params:oauth:grant-type:device_code";

/// Registers a client for the code grant, or without a redirect URI for the device grant.
///
/// Providers should ignore what they do not support, but many refuse the whole request. So it is
/// made again without each optional part that an error names.
pub fn register(
    http: &HttpClient,
    login: &Login,
    discovery: &Discovery,
    scopes: &ScopeRequest,
    redirect_uri: Option<&str>,
) -> Result<Client, Failure> {
    let options = &login.options;
    let issuer = http.redactor.quote(&discovery.provider.issuer);
    let by_hand = register_by_hand(options, redirect_uri);
    let Some(endpoint) = lookup::endpoint(&discovery.metadata, "registration_endpoint", &issuer)?
    else {
        let cause = format!("{issuer} lets no client register itself");
        return Err(failure(cause, by_hand));
    };
    let user_fields = options.registration_fields()?;
    for (name, value) in &user_fields.0 {
        http.redactor.protect_member(name, value);
    }
    let mut request = request(
        &discovery.provider,
        user_fields,
        &scopes.all(),
        redirect_uri,
    );
    let mut scopes = scopes.clone();
    let result = loop {
        match http.post_json(&endpoint, request.to_string()) {
            Err(error) if drop_refused_scopes(&mut request, &mut scopes, &error) => {}
            Err(error) if drop_refused_refresh_grant(&mut request, &error) => {}
            result => break result,
        }
    };
    let failed = match result.map(|response| read_client(&request, &response, redirect_uri)) {
        Ok(Some(client)) => return Ok(client),
        Ok(None) => {
            let cause = format!("{issuer} answered the registration with no client_id");
            failure(cause, by_hand)
        }
        Err(error) if has_better_advice(&error) => return Err(error.failure),
        Err(error) => Failure {
            next: by_hand,
            ..error.failure
        },
    };
    if discovery.is_guessed {
        // Nothing but our own guess said that this server has OAuth at all.
        return Err(no_oauth(login));
    }
    Err(failed)
}

/// The server has refused a request, and publishes nothing about a login.
pub fn no_oauth(login: &Login) -> Failure {
    if let Some(header) = login.headers.key_name(&login.options.environment) {
        let cause =
            format!("the server refuses the header {header} (HTTP 401), and offers no OAuth login");
        let next = "check that its value is current, and that the server takes it in that header";
        return failure(cause, next).setting("--header").measured(401);
    }
    let cause = "the server wants a credential (HTTP 401), and offers no OAuth login";
    let next = "give it a token with --cap-file, --cap-command or an Authorization header";
    failure(cause, next).measured(401)
}

/// Drops a scope that we have added, or else the whole field, which only limits the client.
/// Keycloak refuses even `openid` there. Returns whether `request` has changed.
fn drop_refused_scopes(request: &mut Value, scopes: &mut ScopeRequest, error: &OauthError) -> bool {
    let Some(fields) = request.as_object_mut() else {
        return false;
    };
    let may_be_ours = scopes.needed.is_empty() && error.is("invalid_client_metadata");
    if !(error.is_about_scopes() || may_be_ours) || fields.remove("scope").is_none() {
        return false;
    }
    if let Some(fewer) = scopes.after_refusal(error) {
        *scopes = fewer;
        if let Some((name, value)) = scopes.all().parameter() {
            fields.insert(name.into(), value.into());
        }
    }
    true
}

/// Drops `refresh_token` from the grants. Returns whether `request` has changed.
fn drop_refused_refresh_grant(request: &mut Value, error: &OauthError) -> bool {
    let Some(Value::Array(grants)) = request.get_mut("grant_types") else {
        return false;
    };
    let count = grants.len();
    if error.mentions("grant") || error.mentions("refresh_token") {
        grants.retain(|grant| grant != "refresh_token");
    }
    grants.len() < count
}

fn request(
    provider: &Provider,
    user_fields: Document,
    scopes: &Scopes,
    redirect_uri: Option<&str>,
) -> Value {
    let (grant_type, response_types) = match redirect_uri {
        Some(_) => ("authorization_code", vec!["code"]),
        None => (DEVICE_GRANT, vec![]),
    };
    let mut fields = json!({
        "client_name": "mcp-ferry",
        "software_version": env!("CARGO_PKG_VERSION"),
        "application_type": "native",
        "redirect_uris": redirect_uri.as_slice(),
        "response_types": response_types,
        "grant_types": [grant_type, "refresh_token"],
        // Basic comes last, because some providers register it and then cannot read it.
        AUTH_METHOD: provider.first_offered(&[NONE, POST, BASIC]).unwrap_or(NONE),
    });
    for (name, value) in user_fields.0 {
        fields[name] = value;
    }
    if let Some((name, value)) = scopes.parameter() {
        fields[name] = value.into();
    }
    fields
}

/// Reads the response, and fills in from the request what the response need not repeat.
fn read_client(request: &Value, response: &Document, redirect_uri: Option<&str>) -> Option<Client> {
    let mut client = Client::read(response, ClientKind::Dynamic)?;
    client.redirect_uris = redirect_uri.into_iter().map(str::to_owned).collect();
    // "none" is not filled in, because a provider that sends a secret anyway wants it used.
    if client.auth_method.is_none() && request[AUTH_METHOD] != NONE {
        client.auth_method = request[AUTH_METHOD].as_str().map(str::to_owned);
    }
    Some(client)
}

fn register_by_hand(options: &Options, redirect_uri: Option<&str>) -> String {
    let advice = advice::register_by_hand(options);
    match redirect_uri {
        Some(uri) => format!("{advice} (its redirect URI is {uri})"),
        None => advice.into(),
    }
}

/// Whether a failed registration already has a better next step than to register by hand.
fn has_better_advice(error: &OauthError) -> bool {
    let blames_a_field = matches!(
        error.code.as_deref(),
        Some("invalid_redirect_uri" | "invalid_client_metadata")
    ) || error.is_about_scopes();
    blames_a_field || error.failure.transient || error.failure.stage != Stage::Auth
}
