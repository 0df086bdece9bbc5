//! Looks for one metadata document at several URLs.

use crate::oauth::data::Document;
use crate::oauth::error::failure;
use crate::oauth::http::{HttpClient, UrlSource};
use crate::redact::Url;
use crate::rpc::Failure;

const ENDPOINTS: [&str; 3] = [
    "authorization_endpoint",
    "token_endpoint",
    "registration_endpoint",
];
const GIVE_A_TOKEN: &str = "tell its operator, and until then give a token with --cap-file, --cap-command or an Authorization header";

pub enum Lookup {
    Found(Document),
    /// There is metadata, but it describes another server or another issuer.
    Mismatched(Document),
    /// Nothing usable was found: a request failed, or a document breaks the specification. So no
    /// endpoint may be guessed.
    Failed(Failure),
    /// Every URL has answered, and none with metadata.
    Absent,
}

/// Tries `urls` in order. `check` says whether a document is the right one, or `None` if it is not
/// metadata at all.
///
/// A failure does not end the search, because servers answer paths that they do not know in every
/// possible way, 500 included.
pub fn look_up(
    http: &HttpClient,
    urls: &[Url],
    source: UrlSource,
    check: impl Fn(&Document) -> Option<bool>,
) -> Lookup {
    let mut result = Lookup::Absent;
    for (index, url) in urls.iter().enumerate() {
        if urls[..index].contains(url) {
            continue;
        }
        match http.get_metadata(url, source) {
            Ok(None) => {}
            Ok(Some(document)) if is_unusable(&document) => {
                if !matches!(result, Lookup::Mismatched(_)) {
                    result = Lookup::Failed(rejection(http, url, &document));
                }
            }
            Ok(Some(document)) => match (check(&document), &result) {
                (Some(true), _) => return Lookup::Found(document),
                (None, _) | (_, Lookup::Mismatched(_)) => {}
                (Some(false), _) => result = Lookup::Mismatched(document),
            },
            Err(failure) => {
                if matches!(result, Lookup::Absent) {
                    result = Lookup::Failed(failure);
                }
            }
        }
    }
    result
}

/// Whether it is a provider's metadata, but lacks what RFC 8414 requires. Without an issuer, nothing
/// says whose endpoints these are.
fn is_unusable(document: &Document) -> bool {
    // Some servers put endpoints into their own metadata, where they do no harm.
    let is_providers = document.list("resource").is_empty()
        && document.list("authorization_servers").is_empty()
        && ENDPOINTS.iter().any(|name| document.text(name).is_some());
    is_providers && (document.text("issuer").is_none() || is_relative(document, "token_endpoint"))
}

fn is_relative(document: &Document, endpoint: &str) -> bool {
    document.text(endpoint).is_some() && document.url(endpoint).is_none()
}

fn rejection(http: &HttpClient, url: &Url, document: &Document) -> Failure {
    let mut lacking = Vec::new();
    if document.text("issuer").is_none() {
        lacking.push("an issuer".to_owned());
    }
    let relative = Vec::from_iter(
        ENDPOINTS
            .into_iter()
            .filter(|name| is_relative(document, name)),
    );
    if !relative.is_empty() {
        lacking.push(format!("an absolute URL for {}", relative.join(", ")));
    }
    let cause = format!(
        "the OAuth metadata at {} is refused, because it lacks {}",
        http.redactor.quote_url(url),
        lacking.join(" and ")
    );
    failure(cause, GIVE_A_TOKEN)
}

/// The URL of an endpoint that only some logins need, if the provider has it. `issuer` is as errors quote it.
pub fn endpoint(metadata: &Document, name: &str, issuer: &str) -> Result<Option<Url>, Failure> {
    if is_relative(metadata, name) {
        let cause = format!("the OAuth metadata of {issuer} lacks an absolute URL for {name}");
        return Err(failure(cause, GIVE_A_TOKEN));
    }
    Ok(metadata.url(name))
}
