//! The device grant (RFC 8628): the person enters a code on any machine, while we poll for tokens.

use std::thread::sleep;
use std::time::{Duration, Instant};

use super::data::{Client, Document, Scopes, Tokens};
use super::error::{OauthError, failure};
use super::new_login::{NewLogin, SCOPE_REFUSED};
use super::protocol::registration::DEVICE_GRANT;
use super::protocol::{TokenClient, lookup, resource_parameter};
use super::store::Prompt;
use crate::redact::Url;

const DEFAULT_INTERVAL: Duration = Duration::from_secs(5);
/// What each `slow_down` adds to the interval.
const INTERVAL_STEP: Duration = Duration::from_secs(5);

/// The provider's response to a device authorization request.
struct DeviceCodes {
    /// Where the person enters `user_code`.
    url: Url,
    user_code: String,
    /// The secret with which we poll.
    device_code: String,
    interval: Duration,
}

/// Without a client that fits, it registers one.
pub fn run(login: &NewLogin, client: Option<Client>) -> Result<Tokens, OauthError> {
    let attempt = login.attempt;
    let discovery = &login.plan.discovery;
    let issuer = attempt.quote(&discovery.provider.issuer);
    let Some(endpoint) = lookup::endpoint(
        &discovery.metadata,
        "device_authorization_endpoint",
        &issuer,
    )?
    else {
        let cause = format!("{issuer} offers no device grant");
        return Err(failure(
            cause,
            "leave out --device-code, and use `login --no-browser`",
        )
        .setting("--device-code")
        .into());
    };
    let client = match client {
        // A client that we registered with a redirect URI is for the code grant only.
        Some(client) if !client.is_dynamic() || client.redirect_uris.is_empty() => client,
        _ => login.register(None)?,
    };
    let token_client = attempt.token_client(&discovery.provider, &client);

    let mut scopes = login.plan.scopes.for_client(&client);
    loop {
        match authorize(login, &token_client, &endpoint, &scopes.all()) {
            Ok(tokens) => return Ok(login.finish(&token_client.client(), tokens)?),
            Err(error) => match scopes.after_refusal(&error) {
                Some(fewer) => scopes = fewer,
                None => return Err(error),
            },
        }
        login.log_retry(SCOPE_REFUSED);
    }
}

/// Gets a code for the person, shows it, and waits until they have entered it.
fn authorize(
    login: &NewLogin,
    token_client: &TokenClient,
    endpoint: &Url,
    scopes: &Scopes,
) -> Result<Tokens, OauthError> {
    let attempt = login.attempt;
    let provider = &login.plan.discovery.provider;
    let mut form = Vec::new();
    form.extend(scopes.parameter());
    form.extend(resource_parameter(attempt.options, provider));
    for (name, value) in &attempt.options.authorize_params {
        form.push((name, value.clone()));
    }
    let Some(codes) = DeviceCodes::read(&token_client.post(endpoint, &form)?) else {
        let cause = format!(
            "{} offered no code to log in with",
            attempt.quote(&provider.issuer)
        );
        return Err(failure(cause, "tell its operator").into());
    };
    attempt.http.check_for_browser(&codes.url)?;
    login.prompt(&Prompt {
        url: codes.url.expose().into(),
        user_code: Some(attempt.quote(&codes.user_code)),
        link: None,
        callback: None,
    });
    poll_for_tokens(login, token_client, &codes, scopes)
}

fn poll_for_tokens(
    login: &NewLogin,
    token_client: &TokenClient,
    codes: &DeviceCodes,
    scopes: &Scopes,
) -> Result<Tokens, OauthError> {
    let attempt = login.attempt;
    let form = vec![
        ("grant_type", DEVICE_GRANT.into()),
        (
            "device_code",
            attempt.http.redactor.protect(&codes.device_code),
        ),
    ];
    let mut interval = codes.interval;
    loop {
        let time_left = attempt.deadline.saturating_duration_since(Instant::now());
        sleep(interval.min(time_left));
        if Instant::now() >= attempt.deadline {
            return Err(login.timed_out(scopes).into());
        }
        match token_client.request_tokens(form.clone(), scopes) {
            Err(error) if error.is("authorization_pending") => {}
            Err(error) if error.is("slow_down") || error.failure.transient => {
                interval += INTERVAL_STEP;
            }
            result => return result,
        }
    }
}

impl DeviceCodes {
    fn read(response: &Document) -> Option<Self> {
        // The first already holds the code. The last is Google's name for the second.
        let url_fields = [
            "verification_uri_complete",
            "verification_uri",
            "verification_url",
        ];
        let interval = response.positive("interval");
        Some(Self {
            url: url_fields.into_iter().find_map(|name| response.url(name))?,
            user_code: response.string("user_code")?,
            device_code: response.string("device_code")?,
            interval: interval.map_or(DEFAULT_INTERVAL, Duration::from_secs),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn googles_name_for_the_url_is_understood() {
        let json = br#"{"verification_url":"https://id.test/","user_code":"U","device_code":"d"}"#;
        let codes = DeviceCodes::read(&Document::parse(json).unwrap()).unwrap();
        assert_eq!(codes.url.expose(), "https://id.test/");
        assert_eq!(codes.interval, DEFAULT_INTERVAL);
    }
}
