//! The flags of the OAuth login.

use std::net::Ipv4Addr;
use std::time::Duration;

use clap::Args;
use url::Host;

use super::declaration::{Content, Declare, Kind};
use super::units;
use crate::net::is_loopback;
use crate::oauth::{Grant, JsonSource, LoginStore, Mode, Options, Redirect, Scopes, Sso};
use crate::redact::Url;
use crate::store::selector::Selector;
use crate::user::environment::Environment;
use crate::user::problem::Problem;

/// `--authorize-param` may not set these, because they tie the provider's answer to our request.
const RESERVED_PARAMETERS: [&str; 6] = [
    "client_id",
    "redirect_uri",
    "response_type",
    "state",
    "code_challenge",
    "code_challenge_method",
];

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "OAuth")]
pub struct OauthFlags {
    /// Whether a 401 opens a browser; under "manual" only the login command does
    #[arg(long, value_enum, default_value_t, selects = true)]
    pub login: Mode,
    /// mcp-remote's spelling of --login off
    #[arg(long, hide = true, overrides_with = "login", selects = true)]
    pub no_oauth: bool,
    /// Keep a separate login under this name, for another account
    #[arg(
        long,
        value_name = "NAME",
        selects = true,
        account = true,
        usual = true
    )]
    pub profile: Option<String>,
    /// Ask for these scopes instead of those that the server suggests
    #[arg(long, value_name = "SCOPES")]
    pub scope: Vec<String>,
    /// Use this identity provider, even at a private address
    #[arg(long, value_parser = issuer, holds = Kind::Url, selects = true)]
    pub issuer: Option<String>,
    /// mcp-remote's spelling of --issuer
    // It is no alias, because only this spelling counts in mcp-remote's hash of a login.
    #[arg(long, hide = true, overrides_with = "issuer")]
    #[arg(value_parser = issuer, holds = Kind::Url, selects = true)]
    pub authorization_server: Option<String>,
    /// Accept the metadata of the provider that the server names, whatever issuer it claims
    #[arg(long, selects = true)]
    pub skip_issuer_metadata_validation: bool,
    /// Send this resource indicator; '' for none
    #[arg(long, value_parser = resource, holds = Kind::Url, value_name = "URI", selects = true)]
    #[arg(account = true)]
    pub resource: Option<String>,
    /// Send no resource indicator
    #[arg(long, selects = true)]
    pub disable_resource_parameter: bool,
    /// Add a parameter to the authorization request
    #[arg(long, value_parser = parameter, holds = Kind::Parameter, selects = true)]
    pub authorize_param: Vec<(String, String)>,
    /// A registered client_id and client_secret; ${VAR} is expanded
    #[arg(long, holds = Kind::Json, selects = true)]
    pub static_oauth_client_info: Option<String>,
    /// Fields for registering the client, "scope" among them
    #[arg(long, holds = Kind::Json, selects = true)]
    pub static_oauth_client_metadata: Option<String>,
    /// Use this client ID metadata document where the provider takes one
    #[arg(long, value_parser = metadata_url, holds = Kind::Url, selects = true)]
    pub client_metadata_url: Option<String>,
    /// Prove the client's identity with this key (private_key_jwt)
    #[arg(long, holds = Kind::File(Content::PrivateKey), selects = true)]
    pub private_key_file: Option<String>,
    /// That key's "kid"
    #[arg(long, value_name = "ID", requires = "private_key_file", selects = true)]
    pub private_key_id: Option<String>,
    /// Log in by typing a code on another device
    #[arg(long, conflicts_with = "client_credentials", selects = true)]
    pub device_code: bool,
    /// Log in as the client itself, with no person
    #[arg(long, selects = true, account = true)]
    pub client_credentials: bool,
    /// Log in as a workload, with the JWT in this file; read anew for each token
    #[arg(long, conflicts_with_all = ["client_credentials", "device_code"])]
    #[arg(holds = Kind::File(Content::Token), selects = true)]
    pub assertion_file: Option<String>,
    /// Where --client-credentials or --assertion-file gets its tokens, instead of discovering that
    #[arg(long, value_parser = secure_url, holds = Kind::Url, selects = true)]
    pub token_endpoint: Option<Url>,
    /// The company's identity provider; one login there serves every server that accepts it
    #[arg(long, value_parser = issuer, holds = Kind::Url, selects = true)]
    pub sso_issuer: Option<String>,
    /// The client_id and client_secret that are registered there; ${VAR} is expanded
    #[arg(long, requires = "sso_issuer", holds = Kind::Json, selects = true)]
    pub sso_client_info: Option<String>,
    /// Take that provider's ID token from this file, and open no browser
    #[arg(long, requires = "sso_issuer", holds = Kind::File(Content::Token), selects = true)]
    pub sso_id_token_file: Option<String>,
    /// Encrypt the login with a key in the system's keychain, or move it back to a plain file
    /// [default: a login stays as it is, and a new one is a plain file]
    #[arg(long, value_enum, value_name = "STORE", guard = true, selects = true)]
    pub login_store: Option<LoginStore>,
    /// Send the ID token instead of the access token
    #[arg(long, selects = true)]
    pub use_id_token: bool,
    /// Go on when the provider's metadata does not list PKCE with S256
    #[arg(long, selects = true)]
    pub assume_pkce: bool,
    /// Have the callback listen on this address as well as on loopback, as in a container
    #[arg(long, value_name = "ADDR", value_parser = bind_host, selects = true)]
    pub bind_host: Option<Host>,
    /// The host in the redirect URI; it does not change where the callback listens
    #[arg(long, value_name = "HOST", default_value = "localhost", value_parser = host)]
    #[arg(default_value_ifs = [("bind_host", "::1", "::1"), ("bind_host", "[::1]", "::1")])]
    #[arg(selects = true)]
    pub host: Host,
    /// Its port, which may also follow the URL [default: derived from the URL]
    #[arg(long, value_name = "PORT", value_parser = clap::value_parser!(u16).range(1..))]
    #[arg(selects = true)]
    pub callback_port: Option<u16>,
    /// Its path
    #[arg(long, value_name = "PATH", default_value = "/oauth/callback", value_parser = path)]
    #[arg(selects = true)]
    pub callback_path: String,
    /// How long a login may take
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = units::positive_time)]
    pub auth_timeout: Duration,
    /// Send the browser there after a login
    #[arg(long, holds = Kind::Url)]
    pub auth_success_url: Option<Url>,
    /// How long --header-command may take
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = units::positive_time)]
    #[arg(help_heading = "Credentials")]
    pub header_command_timeout: Duration,
}

impl OauthFlags {
    /// Leaves `selector` empty, since that also depends on flags outside this group.
    pub fn options(
        &self,
        typed_url: &str,
        allow_http: bool,
        environment: &Environment,
    ) -> Result<Options, Problem> {
        self.check_client()?;
        self.check_success_url(allow_http)?;
        Ok(Options {
            mode: if self.no_oauth { Mode::Off } else { self.login },
            grant: self.grant(),
            profile: self.profile.clone().filter(|profile| !profile.is_empty()),
            scopes: Scopes::of(&self.scope),
            issuer: self.issuer.clone().or(self.authorization_server.clone()),
            mcp_remote_knows_issuer: self.authorization_server.is_some(),
            accepts_any_issuer: self.skip_issuer_metadata_validation,
            token_endpoint: self.token_endpoint.clone(),
            resource: self
                .resource
                .clone()
                .filter(|resource| !resource.is_empty()),
            omit_resource: self.disable_resource_parameter || self.resource.as_deref() == Some(""),
            authorize_params: self.authorize_param.iter().cloned().collect(),
            client_info: json_source(
                "--static-oauth-client-info",
                self.static_oauth_client_info.as_deref(),
            ),
            client_metadata: json_source(
                "--static-oauth-client-metadata",
                self.static_oauth_client_metadata.as_deref(),
            ),
            client_metadata_url: self.client_metadata_url.clone(),
            private_key_file: self.private_key_file.clone(),
            private_key_id: self.private_key_id.clone(),
            assertion_file: self.assertion_file.clone(),
            sso: self.sso()?,
            login_store: self.login_store,
            assume_pkce: self.assume_pkce,
            use_id_token: self.use_id_token,
            is_for_company: false,
            redirect: Redirect {
                host: self.host.clone(),
                port: self.callback_port,
                path: self.callback_path.clone(),
                bind_host: self.bind_host.clone(),
            },
            success_url: self.auth_success_url.clone(),
            timeout: self.auth_timeout,
            header_command_timeout: self.header_command_timeout,
            stored_key: None,
            typed_url: typed_url.into(),
            environment: environment.clone(),
            selector: Selector::default(),
        })
    }

    fn grant(&self) -> Grant {
        if self.client_credentials {
            Grant::ClientCredentials
        } else if self.assertion_file.is_some() {
            Grant::Assertion
        } else if self.device_code {
            Grant::Device
        } else {
            Grant::Code
        }
    }

    /// A login with no person has no use for single sign-on, which `[defaults]` may set for all.
    fn sso(&self) -> Result<Option<Sso>, Problem> {
        let (Some(issuer), true) = (&self.sso_issuer, self.grant().needs_person()) else {
            return Ok(None);
        };
        if self.sso_client_info.is_none() && self.sso_id_token_file.is_none() {
            return Err(Problem::new(
                "--sso-issuer needs the client that your company has registered there",
                r#"add --sso-client-info '{"client_id":"…"}'"#,
            ));
        }
        Ok(Some(Sso {
            issuer: issuer.clone(),
            client_info: json_source("--sso-client-info", self.sso_client_info.as_deref()),
            id_token_file: self.sso_id_token_file.clone(),
        }))
    }

    fn check_client(&self) -> Result<(), Problem> {
        if self.token_endpoint.is_some() && self.grant().needs_person() {
            return Err(Problem::new(
                "--token-endpoint is only for a login with no person",
                "add --client-credentials or --assertion-file, or name the provider with --issuer",
            ));
        }
        let needs_client = self.client_credentials || self.private_key_file.is_some();
        let has_client =
            self.static_oauth_client_info.is_some() || self.client_metadata_url.is_some();
        if needs_client && !has_client {
            return Err(Problem::new(
                "--client-credentials and --private-key-file need a registered client",
                r#"add --static-oauth-client-info '{"client_id":"…","client_secret":"${SECRET}"}'"#,
            ));
        }
        Ok(())
    }

    fn check_success_url(&self, allow_http: bool) -> Result<(), Problem> {
        let Some(url) = &self.auth_success_url else {
            return Ok(());
        };
        if allow_http && url.scheme() == "http" {
            return Ok(());
        }
        match secure_url(url.expose()) {
            Ok(_) => Ok(()),
            Err(next) => Err(Problem::new("--auth-success-url is not valid", next)),
        }
    }
}

fn secure_url(text: &str) -> Result<Url, &'static str> {
    let is_secure = |url: &Url| match url.scheme() {
        "http" => url.host().is_some_and(|host| is_loopback(&host)),
        scheme => scheme == "https",
    };
    let url = Url::parse(text)
        .ok()
        .filter(|url| is_secure(url) && !url.authority().contains('@'));
    url.ok_or("write an https:// URL with no user part, or an http:// URL on loopback")
}

/// Returns the text and not the parsed URL, because issuers are compared by their exact spelling.
fn issuer(text: &str) -> Result<String, &'static str> {
    secure_url(text).map(|_| text.trim().into())
}

fn metadata_url(text: &str) -> Result<String, &'static str> {
    match Url::parse(text) {
        Ok(url) if url.scheme() == "https" && url.path() != "/" => Ok(text.trim().into()),
        _ => Err("write an https:// URL with a path"),
    }
}

fn resource(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() || Url::parse(text).is_ok() {
        Ok(text.trim().into())
    } else {
        Err("write an absolute URI, such as https://example.com/mcp")
    }
}

fn parameter(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').unwrap_or_default();
    let name = name.trim();
    if name.is_empty() {
        return Err("write it as audience=https://api.example.com");
    }
    if RESERVED_PARAMETERS.contains(&name) {
        return Err("the login has to set that parameter itself");
    }
    Ok((name.into(), value.into()))
}

/// Keeps the JSON as text. It is parsed where it is used, so that no error here can show a secret.
fn json_source(flag: &str, text: Option<&str>) -> Option<JsonSource> {
    // Hosts run no shell, so quotes that were copied from a shell command are still there.
    let value = text?.trim().trim_matches('\'');
    Some(JsonSource {
        flag: flag.into(),
        value: value.into(),
    })
}

fn host(text: &str) -> Result<Host, &'static str> {
    let host = text.parse().map(Host::Ipv6).or_else(|_| Host::parse(text));
    host.map_err(|_| "write a name or an address with no port, such as 127.0.0.1")
}

/// An empty value, as from an unset variable in a container's command, means loopback.
fn bind_host(text: &str) -> Result<Host, &'static str> {
    if text.trim().is_empty() {
        return Ok(Host::Ipv4(Ipv4Addr::LOCALHOST));
    }
    host(text)
}

fn path(text: &str) -> Result<String, &'static str> {
    let is_allowed = |byte: u8| byte.is_ascii_graphic() && byte != b'#';
    if text.starts_with('/') && text.bytes().all(is_allowed) {
        Ok(text.into())
    } else {
        Err("write a path that begins with /")
    }
}
