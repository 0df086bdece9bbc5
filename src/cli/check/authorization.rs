//! Checks that each credential can be read, and says what a request would carry.

use crate::bridge::Route;
use crate::credential::aws::Scope;
use crate::credential::{Contents, Usage, open_capability_file};
use crate::redact::{MASK, replace_url_secrets};
use crate::rpc::Failure;
use crate::supervisor::Settings;
use crate::sys;

/// Reads the headers and every capability file, as a request would.
///
/// A tool's credential command is not run, because it may ask for a password or use up a token.
pub fn read_all(settings: &Settings) -> Result<(), Failure> {
    settings
        .headers
        .load(&settings.bridge.server, settings.environment())?;
    for (_, credential) in settings.bridge.routes.credentials() {
        if let Some(template) = credential.file() {
            let file = open_capability_file(template, settings.environment())?;
            Contents::read(&file, &credential.usage, &credential.describe())?;
        }
    }
    Ok(())
}

/// Returns whether the login is encrypted, or would be.
pub fn check_login_store(settings: &Settings) -> Result<bool, Failure> {
    let login = settings.login();
    let is_in_use = login.options.login_store.is_some() || login.may_be_stored();
    if !settings.bridge.routes.uses_login() || !is_in_use {
        return Ok(false);
    }
    login.check_store()
}

/// All that a request of the default route carries.
pub fn describe_default(settings: &Settings, is_encrypted: bool) -> String {
    let routes = &settings.bridge.routes;
    let oauth = &settings.oauth;
    let has_none = if routes.uses_login() {
        oauth.assertion_file.is_none()
            && oauth.grant.needs_person()
            && !settings.login().may_be_stored()
    } else {
        !routes.is_given_a_credential(Route::DEFAULT)
    };
    let mut text = match (routes.uses_login(), &oauth.assertion_file, &oauth.sso) {
        _ if has_none => match &routes.key_header {
            Some(header) => format!("the header {header}"),
            None => "no credential".into(),
        },
        (true, Some(file), _) => format!("the workload identity in {file}"),
        (true, _, Some(sso)) => {
            let issuer = replace_url_secrets(&sso.issuer, |_, _| MASK.into());
            format!("the OAuth login, with single sign-on at {issuer}")
        }
        _ => routes.describe(Route::DEFAULT),
    };
    if is_encrypted {
        text += &format!("; the key for logins is in {}", sys::keychain::NAME);
    }
    let usage = routes.own(Route::DEFAULT).map(|own| &own.usage);
    if let Some(Usage::Signature(Scope { region, service })) = usage {
        text += &format!(", signing for {service} in {region}");
    }
    if let Some(shared) = routes.shared() {
        text += &format!(", and {}", shared.describe());
    }
    text
}
