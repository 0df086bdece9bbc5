//! Where requests go: a configured URL, or the place that it redirects to.

use std::time::Instant;

use crate::redact::Url;

/// A redirect is remembered only while POSTs succeed at its target. So one that applies to a single
/// verb, or only for a while, cannot send later requests astray.
#[derive(Debug)]
pub struct Target {
    configured: Url,
    redirected: Option<Url>,
    /// When a POST last failed at a place that a redirect led to.
    failed_at: Option<Instant>,
}

impl Target {
    pub fn new(configured: Url) -> Self {
        Self {
            configured,
            redirected: None,
            failed_at: None,
        }
    }

    pub fn configured(&self) -> &Url {
        &self.configured
    }

    /// Where the next request goes first.
    pub fn current(&self) -> &Url {
        self.redirected.as_ref().unwrap_or(&self.configured)
    }

    /// A POST that left for `url` at `started` has brought a reply.
    pub fn remember(&mut self, url: &Url, started: Instant) {
        // The reply to a slow call can come from a place that has gone since.
        let is_outdated = self.failed_at.is_some_and(|failed| started <= failed);
        if url != self.current() && !is_outdated {
            self.redirected = (*url != self.configured).then(|| url.clone());
        }
    }

    /// A POST to `url` has failed.
    pub fn note_failure(&mut self, url: &Url, now: Instant) {
        if *url != self.configured {
            self.failed_at = Some(now);
        }
        self.forget(url);
    }

    /// A POST to `url` has brought no reply.
    pub fn forget(&mut self, url: &Url) {
        if self.redirected.as_ref() == Some(url) {
            self.redirected = None;
        }
    }
}

/// Where `location` leads from `base`, if that is on the same origin.
pub fn within_origin(base: &Url, location: &str) -> Option<Url> {
    let mut url = base.join(location).ok()?;
    // A server behind a proxy that ends TLS takes itself for plain HTTP. It means this origin, and
    // we never downgrade.
    let is_downgrade = base.scheme() == "https" && url.scheme() == "http";
    let has_our_port = url.port().is_none() || url.port() == base.port_or_known_default();
    if is_downgrade && has_our_port {
        url.set_scheme("https")?;
        url.set_port(base.port())?;
    }
    (url.origin() == base.origin()).then_some(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn url(path: &str) -> Url {
        Url::parse("https://example.com")
            .unwrap()
            .join(path)
            .unwrap()
    }

    #[test]
    fn a_redirect_is_remembered_until_a_post_fails_there() {
        let now = Instant::now();
        let mut target = Target::new(url("/mcp"));
        target.remember(&url("/new"), now);
        target.note_failure(&url("/other"), now);
        assert_eq!(*target.current(), url("/new"));
        target.note_failure(&url("/new"), now);
        assert_eq!(*target.current(), url("/mcp"));
    }

    #[test]
    fn a_late_reply_does_not_bring_back_a_redirect_that_has_failed() {
        let start = Instant::now();
        let after = |seconds| start + std::time::Duration::from_secs(seconds);
        let mut target = Target::new(url("/mcp"));
        target.note_failure(&url("/new"), after(1));
        target.remember(&url("/new"), start);
        assert_eq!(*target.current(), url("/mcp"));
        target.remember(&url("/new"), after(2));
        assert_eq!(*target.current(), url("/new"));
    }

    #[test]
    fn a_redirect_stays_on_its_origin_and_is_never_downgraded() {
        for location in [
            "/mcp/",
            "mcp/",
            "http://example.com/mcp/",
            "https://EXAMPLE.com:443/mcp/",
        ] {
            assert_eq!(within_origin(&url("/mcp"), location), Some(url("/mcp/")));
        }
        for location in [
            "//example.org/mcp",
            "https://example.com:8443/",
            "http://example.com:8080/",
            "ftp://example.com/",
        ] {
            assert_eq!(within_origin(&url("/mcp"), location), None, "{location}");
        }
    }
}
