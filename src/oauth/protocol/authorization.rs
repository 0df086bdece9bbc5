//! One authorization request of the code grant: its URL, and the checks of its answer.
//!
//! PKCE (RFC 7636) makes a stolen code useless, `state` ties the answer to this request, and `iss`
//! (RFC 9207) ties it to this provider.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use ring::digest::{SHA256, digest};

use super::lookup;
use super::scope_selection::OFFLINE_ACCESS;
use super::token_client::resource_parameter;
use crate::oauth::advice;
use crate::oauth::data::{Discovery, Scopes, Tokens, issuer};
use crate::oauth::error::{LOG_IN_AGAIN, OauthError, failure};
use crate::oauth::http::{Form, HttpClient};
use crate::oauth::options::Options;
use crate::redact::Url;
use crate::rpc::Failure;

pub struct AuthorizationRequest<'a> {
    pub http: &'a HttpClient<'a>,
    pub options: &'a Options,
    pub discovery: &'a Discovery,
    pub client_id: &'a str,
    pub redirect_uri: &'a str,
    pub scopes: &'a Scopes,
    /// Whether the provider is to ask for the person's consent even if it already has it.
    pub forces_consent: bool,
    /// This and the verifier are random, and new for each request.
    pub state: String,
    pub verifier: String,
}

/// The provider's authorization endpoint, if it is safe to send a person there.
pub fn endpoint(
    http: &HttpClient,
    options: &Options,
    discovery: &Discovery,
) -> Result<Url, Failure> {
    let metadata = &discovery.metadata;
    let issuer = http.redactor.quote(&discovery.provider.issuer);
    let Some(endpoint) = lookup::endpoint(metadata, "authorization_endpoint", &issuer)? else {
        let next = match (
            metadata.url("device_authorization_endpoint"),
            &options.client_info,
        ) {
            (Some(_), _) => "add --device-code",
            (None, Some(_)) => "add --client-credentials",
            (None, None) => "add --client-credentials and --static-oauth-client-info",
        };
        return Err(failure(
            format!("{issuer} offers no login in a browser"),
            next,
        ));
    };
    let lists_pkce = metadata.lists("code_challenge_methods_supported", "S256");
    // A server without metadata cannot list it, but revision 2025-03-26 requires it there too.
    if !(lists_pkce || discovery.is_guessed || options.assume_pkce) {
        let cause = format!("{issuer} does not list PKCE with S256, which protects the login");
        return Err(failure(
            cause,
            "if you know that it supports that, add --assume-pkce",
        ));
    }
    http.check_for_browser(&endpoint)?;
    Ok(endpoint)
}

/// Whether a login has got no refresh token, and may get one if it forces consent.
///
/// OpenID Connect lets a provider ignore `offline_access` without `prompt=consent`, and Google
/// issues a refresh token only along with a consent. But consent is not forced at first, because
/// Entra ID then locks out everyone whose administrator has consented for them.
///
/// If the `previous` login got none either, the provider has none for this client.
pub fn consent_may_bring_refresh_token(
    options: &Options,
    discovery: &Discovery,
    tokens: &Tokens,
    previous: Option<&Tokens>,
) -> bool {
    if previous.is_some_and(|old| old.requested.has(OFFLINE_ACCESS) && old.refresh_token.is_none())
    {
        return false;
    }
    let was_asked_for =
        tokens.requested.has(OFFLINE_ACCESS) || issuer::is_google(&discovery.provider.issuer);
    let is_missed = tokens.refresh_token.is_none() && tokens.expires_at.is_some();
    was_asked_for && is_missed && !options.authorize_params.contains_key("prompt")
}

impl AuthorizationRequest<'_> {
    pub fn url(&self, endpoint: &Url) -> Url {
        let mut query = vec![
            ("response_type", "code".into()),
            ("client_id", self.client_id.into()),
            ("redirect_uri", self.redirect_uri.into()),
            ("state", self.state.clone()),
            ("code_challenge", pkce_challenge(&self.verifier)),
            ("code_challenge_method", "S256".into()),
        ];
        query.extend(self.scopes.parameter());
        query.extend(resource_parameter(self.options, &self.discovery.provider));
        query.extend(google_offline_parameter(&self.discovery.provider.issuer));
        if self.forces_consent {
            query.push(("prompt", "consent".into()));
        }
        // The user's parameters replace ours of the same name.
        let user_parameters = &self.options.authorize_params;
        query.retain(|(name, _)| !user_parameters.contains_key(*name));
        for (name, value) in user_parameters {
            query.push((name, value.clone()));
        }
        with_parameters(endpoint, &query)
    }

    /// Checks the answer, whose `state` has already matched, and makes the form that redeems it.
    pub fn token_form<'b>(
        &self,
        parameter: impl Fn(&str) -> Option<&'b str>,
    ) -> Result<Form<'static>, OauthError> {
        // Nothing of the answer is used or shown before it is known to come from this provider.
        self.check_issuer(parameter("iss"))?;
        let redactor = &self.http.redactor;
        if let Some(code) = parameter("error") {
            let description = parameter("error_description");
            let quoted = redactor.quote_error(code, description);
            let failure = failure(format!("the login was refused: {quoted}"), LOG_IN_AGAIN);
            let error = OauthError::refusal(code, description, failure);
            return Err(advice::advise(error, self.options));
        }
        let Some(code) = parameter("code") else {
            return Err(failure("the answer to the login holds no code", LOG_IN_AGAIN).into());
        };
        Ok(vec![
            ("grant_type", "authorization_code".into()),
            ("code", redactor.protect(code)),
            ("redirect_uri", self.redirect_uri.into()),
            ("code_verifier", redactor.protect(&self.verifier)),
        ])
    }

    /// `iss` has to name the issuer. It may be missing only if the provider does not promise it.
    fn check_issuer(&self, iss: Option<&str>) -> Result<(), Failure> {
        let Discovery {
            provider, metadata, ..
        } = self.discovery;
        let is_right = match iss {
            Some(iss) => issuer::is_named_by_iss(&provider.issuer, iss),
            None => !metadata.is_true("authorization_response_iss_parameter_supported"),
        };
        if is_right {
            return Ok(());
        }
        let issuer = self.http.redactor.quote(&provider.issuer);
        let cause = format!(
            "the answer to the login does not name {issuer} as its issuer, so it was not used"
        );
        Err(failure(cause, "tell the server's operator"))
    }
}

/// An endpoint may have a query of its own, such as a policy or an audience. That is kept, except
/// for the parameters that we set, because providers refuse one that comes twice.
fn with_parameters(endpoint: &Url, parameters: &Form) -> Url {
    let is_ours = |name: &str| parameters.iter().any(|(own, _)| *own == name);
    let mut kept: Vec<&str> = endpoint.query().unwrap_or_default().split('&').collect();
    kept.retain(|pair| !is_ours(pair.split('=').next().unwrap_or_default()));
    let mut url = endpoint.clone();
    url.set_query(Some(&kept.join("&")));
    url.query_pairs_mut().extend_pairs(parameters);
    url
}

/// Google knows no `offline_access`, and is asked for a refresh token with this instead.
fn google_offline_parameter(issuer: &str) -> Option<(&'static str, String)> {
    issuer::is_google(issuer).then(|| ("access_type", "offline".into()))
}

fn pkce_challenge(verifier: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, verifier.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pkce_challenge_is_that_of_rfc_7636() {
        assert_eq!(
            pkce_challenge("dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk"),
            "E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM"
        );
    }

    #[test]
    fn only_google_is_asked_for_offline_access_in_its_own_way() {
        assert!(google_offline_parameter("https://accounts.google.com").is_some());
        assert!(google_offline_parameter("https://accounts.google.com.a.test").is_none());
    }

    #[test]
    fn endpoint_keeps_its_own_parameters_and_gets_none_twice() {
        let endpoint = Url::parse("https://id.test/a?p=policy&scope=theirs").unwrap();
        let url = with_parameters(&endpoint, &vec![("scope", "ours".into())]);
        assert_eq!(url.query(), Some("p=policy&scope=ours"));
    }
}
