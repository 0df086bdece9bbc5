//! The flags that say how to reach a server. The bridge and the subcommands share them.
//!
//! The doc comment of each field is its text in `--help`. `declaration.rs` explains `holds`,
//! `named`, `merges`, `guard` and `selects`.

use std::time::Duration;

use clap::{Args, ValueEnum};

use super::aws_flags::AwsFlags;
use super::declaration::{Content, Declare, Kind, Merge};
use super::header_flags::HeaderFlags;
use super::oauth_flags::OauthFlags;
use super::units;
use crate::bridge::{Translate, TransportChoice};
use crate::net::{Pin, Resolve};
use crate::supervisor::SpawnChoice;
use crate::user::environment::Environment;
use crate::worker::SandboxChoice;

#[derive(Args, Clone, Debug)]
pub struct Flags {
    /// The file of named servers [default: ~/.config/mcp-ferry/config.toml]
    #[arg(long, holds = Kind::File(Content::Public), selects = true, common = true)]
    pub config: Option<String>,
    /// Trust and use this repository's mcp-ferry.toml and hosts' files, in place of your own
    #[arg(long, selects = true)]
    pub project: bool,
    /// No flag: the environment in which the flags are read.
    #[arg(skip)]
    pub environment: Environment,
    #[command(flatten)]
    pub credentials: CredentialFlags,
    #[command(flatten)]
    pub oauth: OauthFlags,
    #[command(flatten)]
    pub aws: AwsFlags,
    #[command(flatten)]
    pub tools: ToolFlags,
    #[command(flatten)]
    pub network: NetworkFlags,
    #[command(flatten)]
    pub protocol: ProtocolFlags,
    #[command(flatten)]
    pub limits: LimitFlags,
    #[command(flatten)]
    pub workers: WorkerFlags,
    #[command(flatten)]
    pub logs: LogFlags,
}

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Credentials")]
pub struct CredentialFlags {
    #[command(flatten)]
    pub headers: HeaderFlags,
    /// A shell command that prints headers for a gateway, as "Name: value" lines or a JSON object
    #[arg(long, holds = Kind::Command(Content::Headers), selects = true)]
    pub header_command: Option<String>,
    /// Send the token in this environment variable, if it has one; otherwise log in as usual
    #[arg(long, value_parser = super::token_variable::parse_name)]
    #[arg(holds = Kind::Variable, merges = Merge::DefaultCredential, selects = true, usual = true)]
    pub token_variable: Option<String>,
    /// The capability file: it holds the default token, and is read anew for each request
    #[arg(long, overrides_with = "cap_command")]
    #[arg(holds = Kind::File(Content::Token), merges = Merge::DefaultCredential, selects = true, usual = true)]
    pub cap_file: Option<String>,
    /// A shell command that prints the default credential
    #[arg(long)]
    #[arg(holds = Kind::Command(Content::Token), merges = Merge::DefaultCredential, selects = true, usual = true)]
    pub cap_command: Option<String>,
    /// Give the tools that match NAME (a glob) a credential file of their own
    #[arg(long)]
    #[arg(holds = Kind::File(Content::Token), named = true, merges = Merge::ToolCredential, selects = true, usual = true)]
    pub tool_cap: Vec<String>,
    /// Give the tools that match NAME (a glob) a credential command of their own
    #[arg(long)]
    #[arg(holds = Kind::Command(Content::Token), named = true, merges = Merge::ToolCredential, selects = true)]
    pub tool_cap_command: Vec<String>,
    /// Send those credentials bare in this header, not as "Authorization: Bearer"
    #[arg(long, value_name = "NAME", merges = Merge::CredentialHeader, selects = true)]
    pub cap_header: Option<String>,
    /// How long a command's output is kept
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = units::time)]
    pub cap_ttl: Duration,
}

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Tools")]
pub struct ToolFlags {
    /// Admit only the tools that match one of these globs
    #[arg(long, value_name = "GLOB", merges = Merge::ReplaceList, guard = true)]
    pub allow_tool: Vec<String>,
    /// Hide and block the tools that match, in any letter case; wins over --allow-tool
    #[arg(long, alias = "ignore-tool", value_name = "GLOB", guard = true)]
    pub deny_tool: Vec<String>,
    /// Admit only the tools that the server marks readOnlyHint
    #[arg(long, guard = true)]
    pub read_only: bool,
    /// Withhold each tool that is new or has changed since the first list, until `mcp-ferry review`
    #[arg(long, guard = true)]
    pub lock_tools: bool,
    /// Like --lock-tools, but only what `mcp-ferry review` has written to this file is approved
    #[arg(long, holds = Kind::File(Content::Public), guard = true, selects = true)]
    pub lock_file: Option<String>,
    /// Give this argument to each call of the tools that match, and allow no other value; KEY:=JSON for other types than text
    #[arg(long, value_name = "GLOB:KEY=VALUE", value_parser = super::fixed_arguments::checked, guard = true)]
    pub fix_argument: Vec<String>,
    /// Ask before each call of the tools that match, in any letter case
    #[arg(long, value_name = "GLOB", guard = true)]
    pub confirm_tool: Vec<String>,
    /// Ask before each call of a tool that the server does not mark readOnlyHint
    #[arg(long, guard = true)]
    pub confirm_writes: bool,
    /// Ask this shell command, and not the host: it gets the call as JSON, and exits with 0 to allow it. Alone, it implies --confirm-writes
    #[arg(long, holds = Kind::Command(Content::Public), guard = true)]
    pub confirm_command: Option<String>,
}

impl ToolFlags {
    /// A command with nothing chosen to confirm is asked about every tool that may write.
    pub fn confirms_writes(&self) -> bool {
        self.confirm_writes || (self.confirm_command.is_some() && self.confirm_tool.is_empty())
    }
}

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Network")]
pub struct NetworkFlags {
    /// Trust these certificates (PEM or DER) besides the bundled roots
    #[arg(long, holds = Kind::File(Content::Public), selects = true, usual = true)]
    pub ca_file: Vec<String>,
    /// Accept only this public key, whoever issued its certificate
    #[arg(long, value_name = "sha256//BASE64", value_delimiter = ';')]
    #[arg(merges = Merge::ReplaceList, selects = true)]
    pub pin: Vec<Pin>,
    /// The certificate for mutual TLS
    #[arg(long, holds = Kind::File(Content::PrivateKey), selects = true)]
    pub client_cert: Option<String>,
    /// Its private key, unless that is in the same file
    #[arg(long, requires = "client_cert", holds = Kind::File(Content::PrivateKey), selects = true)]
    pub client_key: Option<String>,
    /// Go through this HTTP or SOCKS5 proxy; '' for none [default: HTTPS_PROXY and the like]
    #[arg(long, holds = Kind::Url, selects = true, usual = true)]
    pub proxy: Option<String>,
    /// Use the proxy variables, which is the default
    #[arg(long)]
    pub enable_proxy: bool,
    /// Allow plain http:// to a server that is not on this machine
    #[arg(long, selects = true, usual = true)]
    pub allow_http: bool,
    /// Offer no post-quantum key exchange, for a firewall that fails on its larger TLS hello
    #[arg(long, selects = true)]
    pub no_post_quantum: bool,
    /// Use IPv4 only
    #[arg(long, selects = true)]
    pub ipv4: bool,
    /// Use these addresses for HOST:PORT instead of looking it up
    #[arg(long, value_name = "HOST:PORT:ADDR", value_parser = parse_resolve)]
    #[arg(merges = Merge::ByHostAndPort, selects = true)]
    pub resolve: Vec<Resolve>,
    /// Send none of the server's cookies back
    #[arg(long)]
    pub disable_cookies: bool,
}

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Protocol")]
pub struct ProtocolFlags {
    /// Streamable HTTP or the old HTTP+SSE, and which to try first
    #[arg(long, value_enum, default_value_t, selects = true)]
    pub transport: TransportChoice,
    /// The server's era: legacy is up to 2025-11-25, modern is from 2026-07-28
    #[arg(long, value_enum, default_value_t, selects = true)]
    pub protocol: EraChoice,
    /// Translate between the eras; "always" also answers a modern host's probe
    #[arg(long, value_enum, default_value_t)]
    pub translate: Translate,
    /// Ping the server while the session is idle
    #[arg(long)]
    pub keep_alive: bool,
    /// The pause between those pings; implies --keep-alive [default: 30s]
    #[arg(long, value_name = "TIME", value_parser = units::positive_time)]
    pub ping_interval: Option<Duration>,
    /// Never start from the stored lists when the server is out of reach
    #[arg(long)]
    pub no_cache: bool,
    /// How long the server has to answer at launch before the host gets the stored lists; with 0,
    /// nothing connects until the first call
    #[arg(long, value_name = "TIME", default_value = "500ms", value_parser = units::time)]
    pub start_wait: Duration,
    /// Answer a tool call that is still running then, and offer its result through the tool
    /// wait_for_result
    #[arg(long, value_name = "TIME", value_parser = units::positive_time)]
    pub detach_after: Option<Duration>,
    /// Leave out the tools' outputSchema, for hosts that refuse some
    #[arg(long)]
    pub no_output_schemas: bool,
    /// Rewrite the tools' names and schemas into what every host takes, and join the list's pages
    #[arg(long)]
    pub portable_tools: bool,
    /// Give the host each result's structuredContent as text, beside its other content
    #[arg(long)]
    pub text_results: bool,
    /// Keep no stream open for the server's own messages
    #[arg(long)]
    pub no_stream: bool,
}

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Limits (sizes as 64k or 16MiB, times as 30, 500ms or 2m)")]
pub struct LimitFlags {
    /// One line from the host [default: 16MiB]
    #[arg(long, value_name = "SIZE", value_parser = units::size)]
    pub request_bytes: Option<usize>,
    /// One message from the server, after decompression [default: 64MiB]
    #[arg(long, value_name = "SIZE", value_parser = units::size)]
    pub response_bytes: Option<usize>,
    /// All waiting requests together
    #[arg(long, value_name = "SIZE", default_value = "64MiB", value_parser = units::size)]
    pub queue_bytes: usize,
    /// The wait for a slot [default: as --timeout]
    #[arg(long, value_name = "MS", value_parser = units::milliseconds)]
    pub queue_timeout_ms: Option<Duration>,
    /// Name lookup, TCP, proxy and TLS, for one attempt
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = units::positive_time)]
    pub connect_timeout: Duration,
    /// How long to retry what is safe to retry
    #[arg(long, value_name = "TIME", default_value = "20s", value_parser = units::time)]
    pub retry_window: Duration,
    /// Without a reply or a progress notification [default: 600s]
    #[arg(long, value_name = "TIME", value_parser = units::positive_time, usual = true)]
    pub timeout: Option<Duration>,
    /// One request in all [default: 3600s, or --timeout if that is longer]
    #[arg(long, value_name = "TIME", value_parser = units::positive_time)]
    pub max_time: Option<Duration>,
    /// From the request to the response's head; 0 is no limit
    #[arg(long, value_name = "TIME", default_value = "0", value_parser = units::time)]
    pub headers_timeout: Duration,
    /// Between two pieces of a response's body; 0 is no limit
    #[arg(long, value_name = "TIME", default_value = "0", value_parser = units::time)]
    pub body_timeout: Duration,
}

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Workers")]
pub struct WorkerFlags {
    /// Requests in flight [default: 16]
    #[arg(long, value_name = "N", value_parser = units::count)]
    pub workers: Option<usize>,
    /// Connected workers kept ready; 0 forks on demand [default: as many as recent calls needed]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8))]
    pub spares: Option<u8>,
    /// The longest that spares are kept after the host's last request
    #[arg(long, value_name = "TIME", default_value = "120s", value_parser = units::time)]
    pub warm: Duration,
    /// Let a worker keep its connection for this many requests of one route
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = units::count)]
    pub requests_per_worker: usize,
    /// Start workers by forking a template process, or by executing this binary
    #[arg(long, value_enum, default_value_t)]
    pub spawn: SpawnChoice,
    /// Confine workers; "require" refuses to work where the system cannot
    #[arg(long, value_enum, default_value_t, guard = true)]
    pub sandbox: SandboxChoice,
}

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Logs")]
pub struct LogFlags {
    /// What goes to stderr
    #[arg(long, value_name = "LEVEL", value_enum, default_value_t)]
    #[arg(overrides_with_all = ["debug", "silent"], usual = true)]
    pub log_level: LevelChoice,
    /// As --log-level debug
    #[arg(long, overrides_with = "silent", common = true)]
    pub debug: bool,
    /// Log nothing, anywhere; as --log-level off
    #[arg(long)]
    pub silent: bool,
    /// Keep no log for `mcp-ferry logs` and `status`
    #[arg(long)]
    pub no_history: bool,
    /// Append the log to this file as well
    #[arg(long, holds = Kind::OutputFile)]
    pub log_file: Option<String>,
    /// Append a line for each tool call and each ended request, without arguments or results
    #[arg(long, holds = Kind::OutputFile, guard = true)]
    pub audit: Option<String>,
    /// Record all messages and HTTP heads, with credentials masked; - is stderr
    #[arg(long, holds = Kind::OutputFile, usual = true)]
    pub trace: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, ValueEnum)]
pub enum EraChoice {
    #[default]
    Auto,
    Legacy,
    Modern,
}

#[derive(Clone, Copy, Debug, Default, ValueEnum)]
pub enum LevelChoice {
    Off,
    Error,
    #[value(alias = "warning")]
    Warn,
    #[default]
    Info,
    Debug,
}

fn parse_resolve(text: &str) -> Result<Resolve, &'static str> {
    const FORM: &str =
        "write it as example.com:443:192.0.2.1, with commas between several addresses";
    let (host, rest) = text.split_once(':').ok_or(FORM)?;
    let (port, list) = rest.split_once(':').ok_or(FORM)?;
    let mut addresses = Vec::new();
    for address in list.split(',') {
        addresses.push(address.trim_matches(['[', ']']).parse().or(Err(FORM))?);
    }
    Ok(Resolve {
        host: host.into(),
        port: port.parse().or(Err(FORM))?,
        addresses,
    })
}
