//! Checks the flags against each other, and turns them into a session's settings.

use std::path::PathBuf;
use std::time::Duration;

use super::flags::{
    EraChoice, Flags, LevelChoice, LimitFlags, LogFlags, NetworkFlags, ProtocolFlags,
};
use super::masking::replace_strings;
use super::routes;
use crate::bridge::{Config, Era, FixedArgument, Limits, Policy, TransportChoice};
use crate::net::{self, Network, Proxy, ProxyRules, TrustSources};
use crate::oauth::Login;
use crate::redact::Url;
use crate::rpc::{ConfigKeys, Failure, Level, LogEntry};
use crate::supervisor::{Settings, SpawnChoice};
use crate::sys;
use crate::user::environment::Environment;
use crate::user::problem::Problem;
use crate::user::unexpanded;
use crate::worker::ReadTimeouts;

/// Takes the place of the server's URL when a fault in the settings leaves us without one. RFC 6761
/// reserves `.invalid`, so it can never be reached.
pub const PLACEHOLDER_URL: &str = "https://unset.invalid";

const DEFAULT_PING_INTERVAL: Duration = Duration::from_secs(30);

/// The commands that messages suggest are left for the caller to fill in.
pub fn resolve(typed_url: &str, flags: &Flags) -> Result<Settings, Problem> {
    let mut expander = Expander {
        environment: flags.environment.clone(),
        first_failure: None,
    };
    let login = login(typed_url, flags, &mut expander)?;
    let spawn = spawn_choice(flags.workers.spawn)?;
    let lock_file = flags.tools.lock_file.as_ref().map(|template| {
        let path = expander.path(template, "--lock-file");
        flags.environment.in_working_folder(&path)
    });
    let fixed = fixed_arguments(flags, &mut expander);
    let bridge = bridge_config(flags, &login, fixed, expander.first_failure)?;
    Ok(Settings {
        warnings: warnings(flags, &bridge),
        bridge,
        network: login.network,
        headers: login.headers,
        oauth: login.options,
        cap_ttl: flags.credentials.cap_ttl,
        spares: flags.workers.spares.map(usize::from),
        warm: flags.workers.warm,
        spawn,
        sandbox: flags.workers.sandbox,
        requests_per_worker: flags.workers.requests_per_worker,
        read_timeouts: ReadTimeouts {
            head: unless_zero(flags.limits.headers_timeout),
            body: unless_zero(flags.limits.body_timeout),
        },
        read_chunk_bytes: usize::MAX,
        log_level: log_level(&flags.logs),
        stderr_level: log_level(&flags.logs),
        keeps_history: keeps_history(&flags.logs),
        log_file: flags.logs.log_file.clone(),
        audit_file: flags.logs.audit.clone(),
        trace_file: flags.logs.trace.clone(),
        cache: !flags.protocol.no_cache,
        lock_file,
    })
}

/// Expands `${VAR}` and `~`, and remembers the first failure instead of returning it.
///
/// Hosts hide why a server exited. So an unset variable must not stop us from starting: it becomes
/// the error in the reply to each request.
struct Expander {
    environment: Environment,
    first_failure: Option<Failure>,
}

impl Expander {
    fn text(&mut self, template: &str, place: &str) -> Option<String> {
        self.remember_failure(self.environment.expand(template, place))
    }

    fn path(&mut self, template: &str, flag: &str) -> PathBuf {
        let path = self.environment.expand_path(template, flag);
        self.remember_failure(path).unwrap_or_default()
    }

    fn remember_failure<T>(&mut self, expanded: Result<T, Failure>) -> Option<T> {
        match expanded {
            Ok(value) => Some(value),
            Err(failure) => {
                self.first_failure.get_or_insert(failure);
                None
            }
        }
    }
}

/// Where the server is, how to reach it, and how to log in to it.
fn login(typed_url: &str, flags: &Flags, expander: &mut Expander) -> Result<Login, Problem> {
    let allow_http = flags.network.allow_http;
    let options = flags
        .oauth
        .options(typed_url, allow_http, &flags.environment)?;
    let url = expander.text(typed_url, "the URL");
    let mut login = Login {
        server: server_url(url.as_deref().unwrap_or(PLACEHOLDER_URL), allow_http)?,
        network: network(&flags.network, flags.limits.connect_timeout, expander)?,
        headers: flags.credentials.headers.sources()?,
        header_command: flags.credentials.header_command.clone(),
        options,
    };
    if let Some(name) = &flags.credentials.token_variable {
        login
            .headers
            .0
            .extend(super::token_variable::header(name, &flags.environment));
    }
    if flags.oauth.profile.is_none()
        && let Some(profile) = login
            .options
            .implied_profile(url.as_deref().unwrap_or(typed_url))
        && routes::uses_login(&flags.credentials, &flags.aws, &login)
    {
        login.options.profile = Some(profile);
    }
    Ok(login)
}

fn fixed_arguments(flags: &Flags, expander: &mut Expander) -> Vec<FixedArgument> {
    let mut rules = super::fixed_arguments::parse_all(&flags.tools.fix_argument);
    for rule in &mut rules {
        // If a variable is unset, every request fails with that fault.
        replace_strings("", &mut rule.value, &mut |_, text| {
            expander.text(text, "--fix-argument").unwrap_or_default()
        });
    }
    rules
}

fn bridge_config(
    flags: &Flags,
    login: &Login,
    fixed: Vec<FixedArgument>,
    fault: Option<Failure>,
) -> Result<Config, Problem> {
    let protocol = &flags.protocol;
    // Without the URL there is no scope to find, and the fault is the answer to every request anyway.
    let aws = match fault {
        Some(_) => None,
        None => flags.aws.scope(&login.server, &flags.environment)?,
    };
    let default_ping_interval = protocol.keep_alive.then_some(DEFAULT_PING_INTERVAL);
    Ok(Config {
        era: era(protocol)?,
        routes: routes::from_flags(&flags.credentials, &flags.aws, aws.clone(), login)?,
        server: login.server.clone(),
        name: None,
        fault,
        config_keys: ConfigKeys::default(),
        limits: limits(&flags.limits, flags.workers.workers),
        policy: Policy {
            allow: flags.tools.allow_tool.clone(),
            deny: flags.tools.deny_tool.clone(),
            has_portable_names: protocol.portable_tools,
            read_only: flags.tools.read_only,
            lock: flags.tools.lock_tools || flags.tools.lock_file.is_some(),
            review_command: String::new(),
            confirm: flags.tools.confirm_tool.clone(),
            confirm_writes: flags.tools.confirms_writes(),
            confirm_command: flags.tools.confirm_command.clone(),
            fixed,
        },
        transport: protocol.transport,
        translate: protocol.translate,
        cookies: !flags.network.disable_cookies,
        keep_alive: protocol.ping_interval.or(default_ping_interval),
        start_wait: protocol.start_wait,
        detach_after: protocol.detach_after,
        hides_output_schemas: protocol.no_output_schemas
            || protocol.text_results
            || protocol.detach_after.is_some(),
        portable_tools: protocol.portable_tools,
        text_results: protocol.text_results,
        shows_tools_as_sent: false,
        listens: !protocol.no_stream,
        verbose: log_level(&flags.logs) == Some(Level::Debug),
        audit: flags.logs.audit.is_some(),

        meta: flags.aws.meta(aws.as_ref(), &flags.environment)?,
        credential_hint: credential_hint(login),
        login_command: String::new(),
    })
}

/// Says so if a header or the URL looks as if it had been written for a shell.
fn credential_hint(login: &Login) -> Option<String> {
    let templates = login.headers.templates_in(&login.options.environment);
    for (name, value) in templates.unwrap_or_default() {
        if let Some(hint) = unexpanded::hint(&value, &format!("the header {name}")) {
            return Some(hint);
        }
    }
    unexpanded::hint(&login.options.typed_url, "the URL")
}

fn warnings(flags: &Flags, bridge: &Config) -> Vec<LogEntry> {
    let mut warnings = Vec::new();
    if flags.aws.are_unused() {
        warnings.push(LogEntry::new(
            Level::Warn,
            "aws-unused",
            "the --aws flags do nothing, and no request is signed, until you add --aws-sigv4",
        ));
    }
    if let Some(hint) = &bridge.credential_hint {
        warnings.push(LogEntry::new(Level::Warn, "unexpanded-variable", hint));
    }
    warnings
}

/// `None` means that the era is to be detected.
fn era(flags: &ProtocolFlags) -> Result<Option<Era>, Problem> {
    let prefers_old_transport = matches!(
        flags.transport,
        TransportChoice::SseOnly | TransportChoice::SseFirst
    );
    match flags.protocol {
        EraChoice::Auto => Ok(None),
        EraChoice::Legacy => Ok(Some(Era::Legacy)),
        EraChoice::Modern if prefers_old_transport => Err(Problem::new(
            "no modern server speaks the old HTTP+SSE transport",
            "leave out --transport or --protocol",
        )),
        EraChoice::Modern => Ok(Some(Era::Modern)),
    }
}

fn spawn_choice(choice: SpawnChoice) -> Result<SpawnChoice, Problem> {
    if choice == SpawnChoice::Fork && !sys::FORK_IS_SAFE {
        let cause = "--spawn fork is not safe on this system";
        return Err(Problem::new(cause, "use --spawn auto"));
    }
    Ok(choice)
}

/// No error here quotes the URL, which may hold a secret.
fn server_url(text: &str, allow_http: bool) -> Result<Url, Problem> {
    let form = "write it in full, as in https://example.com/mcp";
    let mut url = Url::parse(text).map_err(|error| {
        let is_international = error == url::ParseError::IdnaError && !text.is_ascii();
        let next = if is_international {
            "write the host's name in Punycode (xn--…)"
        } else {
            form
        };
        Problem::new(format!("the server's URL is not valid: {error}"), next)
    })?;
    url.set_fragment(None);
    match (url.scheme(), url.host()) {
        ("http", Some(host)) if !allow_http && !net::is_loopback(&host) => Err(Problem::new(
            format!("http:// would send everything to {host} unencrypted"),
            "use https://, or add --allow-http if you trust the network",
        )),
        ("http" | "https", Some(_)) => Ok(url),
        _ => Err(Problem::new(
            "the server's URL does not begin with https:// or http://",
            form,
        )),
    }
}

fn network(
    flags: &NetworkFlags,
    connect_timeout: Duration,
    expander: &mut Expander,
) -> Result<Network, Problem> {
    let proxy = flags.proxy.as_ref();
    let proxy = proxy.and_then(|template| expander.text(template, "--proxy"));
    if let Some(url) = &proxy
        && !url.is_empty()
    {
        // This only checks the URL, so that a bad one is a usage error.
        Proxy::parse("--proxy", url)?;
    }
    Ok(Network {
        proxies: ProxyRules::new(proxy, |name| expander.environment.variable(name)),
        trust: trust_sources(flags, expander),
        ipv4: flags.ipv4,
        resolve: flags.resolve.clone(),
        connect_timeout,
    })
}

fn trust_sources(flags: &NetworkFlags, expander: &mut Expander) -> TrustSources {
    let mut trust = TrustSources {
        pins: flags.pin.clone(),
        no_post_quantum: flags.no_post_quantum,
        ..TrustSources::default()
    };
    for template in &flags.ca_file {
        trust.ca_files.push(expander.path(template, "--ca-file"));
    }
    for name in ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"] {
        if let Some(template) = expander.environment.variable(name)
            && let Ok(path) = expander.environment.expand_path(&template, name)
        {
            trust.variable_files.push((name.to_owned(), path));
        }
    }
    if let Some(folders) = expander.environment.variable("SSL_CERT_DIR") {
        trust.folders = std::env::split_paths(&folders).collect();
    }
    if let Some(template) = &flags.client_cert {
        trust.client_cert = Some(expander.path(template, "--client-cert"));
    }
    if let Some(template) = &flags.client_key {
        trust.client_key = Some(expander.path(template, "--client-key"));
    }
    trust
}

/// For the flags where 0 means "no limit".
fn unless_zero(time: Duration) -> Option<Duration> {
    (!time.is_zero()).then_some(time)
}

fn limits(flags: &LimitFlags, workers: Option<usize>) -> Limits {
    let timeout = flags.timeout.unwrap_or(Duration::from_secs(600));
    Limits {
        workers: workers.unwrap_or(16),
        request_bytes: flags.request_bytes.unwrap_or(16 << 20),
        response_bytes: flags.response_bytes.unwrap_or(64 << 20),
        queue_bytes: flags.queue_bytes,
        queue_timeout: flags.queue_timeout_ms.unwrap_or(timeout),
        retry_window: flags.retry_window,
        timeout,
        max_time: flags
            .max_time
            .unwrap_or(timeout.max(Duration::from_secs(3600))),
    }
}

pub fn keeps_history(flags: &LogFlags) -> bool {
    log_level(flags).is_some() && !flags.no_history
}

/// `None` is silence.
fn log_level(flags: &LogFlags) -> Option<Level> {
    match flags.log_level {
        _ if flags.silent => None,
        _ if flags.debug => Some(Level::Debug),
        LevelChoice::Off => None,
        LevelChoice::Error => Some(Level::Error),
        LevelChoice::Warn => Some(Level::Warn),
        LevelChoice::Info => Some(Level::Info),
        LevelChoice::Debug => Some(Level::Debug),
    }
}
