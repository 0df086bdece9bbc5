//! Turns a TLS error into a cause and a next step for the user.

use rustls::{AlertDescription as Alert, CertificateError, Error};
use serde::{Deserialize, Serialize};
use url::Host;

use super::problem::{Problem, RefusedCertificate};
use crate::rpc::{Failure, FailureKind, Stage, excerpt};

const REFUSED_CERTIFICATE: [Alert; 6] = [
    Alert::BadCertificate,
    Alert::UnsupportedCertificate,
    Alert::UnknownCA,
    Alert::CertificateExpired,
    Alert::CertificateRevoked,
    Alert::CertificateUnknown,
];

/// What the user has already given, so that a tip advises only what could help.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct TlsFlags {
    pub has_ca_file: bool,
    pub has_client_cert: bool,
    /// `--pin` applies to the MCP server alone, and not to the other origins of a login.
    pub is_other_origin: bool,
    /// The hello has a post-quantum key share, which makes it six times as large.
    pub sends_large_hello: bool,
}

impl TlsFlags {
    /// Adds to the advice for a handshake that failed in a way that a large hello can bring about.
    ///
    /// We do not try a small hello by ourselves, because anyone on the path could then turn the
    /// post-quantum key exchange off.
    pub fn suspect_large_hello(self, mut failure: Failure) -> Failure {
        if self.sends_large_hello {
            failure.next += "; if a firewall or an old server fails on the larger hello of the \
                             post-quantum key exchange, give --no-post-quantum";
        }
        failure
    }

    /// The next step when the server seems to want a client certificate.
    pub fn client_cert_advice(self) -> &'static str {
        if self.has_client_cert {
            "ask the server's operator for a client certificate that it accepts, \
             and put that in place of the one in --client-cert"
        } else {
            "give a client certificate with --client-cert and --client-key"
        }
    }
}

pub fn explain(error: &Error, host: &Host, authority: &str, flags: TlsFlags) -> Failure {
    if let Error::InvalidCertificate(CertificateError::Other(other)) = error
        && let Some(refusal) = other.0.downcast_ref::<RefusedCertificate>()
    {
        return bad_certificate(refusal, host, flags);
    }
    let (what, next) = match error {
        Error::AlertReceived(Alert::CertificateRequired) => (
            "requires a client certificate".into(),
            flags.client_cert_advice().into(),
        ),
        Error::AlertReceived(alert) if REFUSED_CERTIFICATE.contains(alert) => (
            format!("refused the client certificate ({alert:?})"),
            flags.client_cert_advice().into(),
        ),
        Error::AlertReceived(alert) => (
            format!("refused the TLS handshake ({alert:?})"),
            refused_handshake_advice(*alert, flags),
        ),
        Error::InvalidMessage(_) => (
            "does not speak TLS".into(),
            "check the port, or use an http:// URL, with --allow-http unless it is on this machine"
                .into(),
        ),
        other => (
            format!("failed in TLS: {other}"),
            "have the server's operator check its TLS configuration".into(),
        ),
    };
    let mut failure = Failure::new(Stage::Tls, format!("{authority} {what}"), next);
    if may_come_of_large_hello(error) {
        failure = flags.suspect_large_hello(failure);
    }
    match error {
        Error::InvalidMessage(_) | Error::AlertReceived(Alert::UnrecognisedName) => {
            failure.setting("URL")
        }
        Error::AlertReceived(_) => failure.setting("--client-cert"),
        _ => failure,
    }
}

/// A firewall may answer with any alert, or with a page that says that it has blocked us.
fn may_come_of_large_hello(error: &Error) -> bool {
    match error {
        Error::AlertReceived(Alert::CertificateRequired | Alert::UnrecognisedName) => false,
        Error::AlertReceived(alert) => !REFUSED_CERTIFICATE.contains(alert),
        Error::InvalidMessage(_) => true,
        _ => false,
    }
}

fn bad_certificate(refusal: &RefusedCertificate, host: &Host, flags: TlsFlags) -> Failure {
    let cause = format!("the certificate of {host} {refusal}");
    let failure = Failure::new(Stage::Tls, cause, certificate_advice(refusal, flags));
    let untrusted = |failure: Failure| {
        failure
            .kind(FailureKind::UnknownIssuer)
            .setting("--ca-file")
    };
    match &refusal.problem {
        Problem::UnknownIssuer(issuer) => untrusted(failure).quoting([excerpt(issuer)]),
        Problem::SelfSigned | Problem::BadChain(_) => untrusted(failure),
        Problem::WrongName(names) => failure.setting("URL").quoting([excerpt(&names.join(", "))]),
        Problem::MatchesNoPin => failure.setting("--pin"),
        _ => failure,
    }
}

fn refused_handshake_advice(alert: Alert, flags: TlsFlags) -> String {
    const MODERNISE: &str =
        "have its operator enable TLS 1.3, or TLS 1.2 with ECDHE and AES-GCM or ChaCha20";
    match alert {
        Alert::UnrecognisedName => "use a name that the server knows in the URL".into(),
        // This is also how TLS 1.2 says that a client certificate is missing.
        Alert::HandshakeFailure if !flags.has_client_cert => {
            format!("if it wants a client certificate, give --client-cert; if not, {MODERNISE}")
        }
        _ => MODERNISE.into(),
    }
}

fn certificate_advice(refusal: &RefusedCertificate, flags: TlsFlags) -> String {
    const REPLACE: &str = "have the server's operator replace it";
    let trust = |whose: &str| {
        if flags.has_ca_file {
            format!("add {whose} certificate to the file that --ca-file names")
        } else {
            format!("give {whose} certificate with --ca-file")
        }
    };
    let first = match &refusal.problem {
        Problem::Expired(_) | Problem::NotYetValid(_) => {
            return "check this machine's clock, or have the server's operator renew it".into();
        }
        Problem::Unreadable | Problem::UnsupportedKey(_) | Problem::BadHandshakeSignature => {
            return REPLACE.into();
        }
        Problem::MatchesNoPin => {
            let pin = refusal.pin.as_ref().map(ToString::to_string);
            let pin = pin.unwrap_or_default();
            return format!("if the server's key was changed on purpose, change --pin to {pin}");
        }
        Problem::UnknownIssuer(_) => trust("that issuer's"),
        Problem::SelfSigned | Problem::BadChain(_) => trust("the server's own"),
        Problem::WrongName(names) if names.is_empty() => REPLACE.into(),
        Problem::WrongName(_) => {
            "use one of its names in the URL, with --resolve if that name leads elsewhere".into()
        }
    };
    match &refusal.pin {
        Some(pin) if !flags.is_other_origin => {
            format!("{first}, or, if its operator confirms this key, trust it with --pin {pin}")
        }
        _ => first,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::net::tls::pin::Pin;

    fn advice(flags: TlsFlags) -> String {
        let refusal = RefusedCertificate {
            problem: Problem::SelfSigned,
            pin: Some(Pin::of(b"a key")),
        };
        certificate_advice(&refusal, flags)
    }

    #[test]
    fn pin_is_not_advised_for_an_origin_that_pins_do_not_apply_to() {
        let mut flags = TlsFlags::default();
        assert!(advice(flags).contains("--pin sha256//"));
        flags.is_other_origin = true;
        assert!(!advice(flags).contains("--pin"));
    }

    #[test]
    fn flag_that_was_given_is_not_advised_again() {
        let flags = TlsFlags {
            has_ca_file: true,
            has_client_cert: true,
            ..TlsFlags::default()
        };
        assert!(advice(flags).starts_with("add the server's own certificate to the file"));
        assert!(!refused_handshake_advice(Alert::HandshakeFailure, flags).contains("--client"));
    }
}
