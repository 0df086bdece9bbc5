//! Puts a request into AWS's canonical form, and signs that.

use std::time::SystemTime;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use ring::hmac;

use super::keys::Keys;
use super::scope::Scope;
use crate::net::Header;
use crate::user::text::{hex, sha256};

const ALGORITHM: &str = "AWS4-HMAC-SHA256";
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

pub struct Request<'a> {
    pub verb: &'a str,
    /// The value of the `Host` header.
    pub authority: &'a str,
    /// The path and the query, as they are sent.
    pub target: &'a str,
    pub headers: &'a [Header],
    pub body: &'a [u8],
}

/// Returns the headers to add, with `Authorization` last.
pub fn sign(request: &Request<'_>, keys: &Keys, scope: &Scope, now: SystemTime) -> Vec<Header> {
    let time = humantime::format_rfc3339_seconds(now).to_string();
    let time = time.replace(['-', ':'], "");
    let day = time.split('T').next().unwrap_or_default();
    let mut added = vec![("X-Amz-Date".to_owned(), time.clone())];
    if let Some(token) = &keys.session_token {
        added.push(("X-Amz-Security-Token".into(), token.expose().into()));
    }

    let headers = headers_to_sign(request, &added);
    let names: Vec<_> = headers.iter().map(|(name, _)| name.as_str()).collect();
    let names = names.join(";");
    let (path, query) = request
        .target
        .split_once('?')
        .unwrap_or((request.target, ""));
    let canonical_request = [
        request.verb.to_owned(),
        canonical_path(path),
        canonical_query(query),
        headers
            .iter()
            .map(|(name, value)| format!("{name}:{value}\n"))
            .collect(),
        names.clone(),
        sha256(request.body),
    ]
    .join("\n");

    let steps = [day, &scope.region, &scope.service, "aws4_request"];
    let full_scope = steps.join("/");
    let digest = sha256(canonical_request.as_bytes());
    let mut key = format!("AWS4{}", keys.secret_access_key.expose()).into_bytes();
    for step in steps {
        key = authenticate(&key, step);
    }
    let signature = authenticate(
        &key,
        &format!("{ALGORITHM}\n{time}\n{full_scope}\n{digest}"),
    );

    let credential = format!("{}/{full_scope}", keys.access_key_id);
    let signature = hex(&signature);
    let value = format!(
        "{ALGORITHM} Credential={credential}, SignedHeaders={names}, Signature={signature}"
    );
    added.push(("Authorization".into(), value));
    added
}

/// Those that AWS requires, and MCP's own. A proxy may change any other.
fn headers_to_sign(request: &Request<'_>, added: &[Header]) -> Vec<Header> {
    let mut signed = Vec::new();
    for (name, value) in request.headers.iter().chain(added) {
        let name = name.to_ascii_lowercase();
        let is_required = name == "host" || name == "content-type" || name.starts_with("x-amz");
        if is_required || name.starts_with("mcp-") {
            let words: Vec<_> = value.split_whitespace().collect();
            signed.push((name, words.join(" ")));
        }
    }
    if signed.iter().all(|(name, _)| name != "host") {
        signed.push(("host".into(), request.authority.into()));
    }
    signed.sort();
    signed
}

/// The path is encoded a second time, so the `%3A` of an ARN becomes `%253A`.
fn canonical_path(path: &str) -> String {
    let mut canonical = String::new();
    for segment in path.split('/').filter(|segment| !segment.is_empty()) {
        canonical += &format!("/{}", percent_encode(segment.as_bytes(), RESERVED));
    }
    if path.ends_with('/') {
        canonical.push('/');
    }
    canonical
}

fn canonical_query(query: &str) -> String {
    let encode_anew = |text: &str| {
        let bytes: Vec<u8> = percent_decode_str(text).collect();
        percent_encode(&bytes, RESERVED).to_string()
    };
    let mut pairs = Vec::new();
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
        pairs.push((encode_anew(name), encode_anew(value)));
    }
    pairs.sort();
    let pairs: Vec<_> = pairs
        .iter()
        .map(|(name, value)| format!("{name}={value}"))
        .collect();
    pairs.join("&")
}

fn authenticate(key: &[u8], message: &str) -> Vec<u8> {
    let key = hmac::Key::new(hmac::HMAC_SHA256, key);
    hmac::sign(&key, message.as_bytes()).as_ref().to_vec()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn path_is_encoded_twice_and_the_query_once_and_sorted() {
        assert_eq!(
            canonical_path("/runtimes/arn%3Aaws//x/"),
            "/runtimes/arn%253Aaws/x/"
        );
        assert_eq!(canonical_path("/"), "/");
        assert_eq!(canonical_query("b=a:%3a&a-1=2&a"), "a=&a-1=2&b=a%3A%3A");
    }
}
