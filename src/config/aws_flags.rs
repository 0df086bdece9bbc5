//! The flags for signing requests as AWS wants them.

use clap::Args;

use super::declaration::Declare;
use crate::credential::aws::{Scope, working_region};
use crate::redact::Url;
use crate::user::environment::Environment;
use crate::user::problem::Problem;

/// The member of `_meta` that tells AWS's own MCP servers where to work.
const REGION_KEY: &str = "AWS_REGION";

/// These choose the profile and the region. Keys are left out, since they soon expire.
const AWS_VARIABLES: [&str; 5] = [
    "AWS_PROFILE",
    "AWS_REGION",
    "AWS_DEFAULT_REGION",
    "AWS_CONFIG_FILE",
    "AWS_SHARED_CREDENTIALS_FILE",
];

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "AWS")]
pub struct AwsFlags {
    /// Sign each request with AWS keys: those of --cap-file or --cap-command, or else of the usual
    /// variables, or else of the aws command
    #[arg(long, selects = true, account = true, program_variables = &AWS_VARIABLES)]
    pub aws_sigv4: bool,
    /// The region to sign for [default: from the URL, or else AWS_REGION]
    #[arg(long, value_name = "REGION", selects = true)]
    pub aws_region: Option<String>,
    /// The service to sign for, such as execute-api [default: from the URL]
    #[arg(long, value_name = "SERVICE", selects = true)]
    pub aws_service: Option<String>,
    /// Take the keys of this profile from the aws command, and not from the variables
    #[arg(long, value_name = "PROFILE", selects = true)]
    pub aws_profile: Option<String>,
    /// Add this to the _meta of each request; AWS_REGION is there by default
    #[arg(long, value_parser = pair, value_name = "KEY=VALUE")]
    pub aws_metadata: Vec<(String, String)>,
}

impl AwsFlags {
    pub fn are_unused(&self) -> bool {
        let texts = [&self.aws_region, &self.aws_service, &self.aws_profile];
        !self.aws_sigv4
            && (texts.iter().any(|text| text.is_some()) || !self.aws_metadata.is_empty())
    }

    /// `None` if requests are not signed.
    pub fn scope(&self, server: &Url, environment: &Environment) -> Result<Option<Scope>, Problem> {
        if !self.aws_sigv4 {
            return Ok(None);
        }
        let host = server.host_str().unwrap_or_default();
        let (region, service) = Scope::of_host(host)
            .map(|scope| (scope.region, scope.service))
            .unzip();
        let unknown = |part: &str, example: &str| {
            let cause = format!("--aws-sigv4 cannot tell the {part} from the host name {host}");
            Problem::new(
                cause,
                format!("add --aws-{part}, as in --aws-{part} {example}"),
            )
        };
        let region = self
            .aws_region
            .clone()
            .or(region)
            .or_else(|| users_region(environment));
        let service = self.aws_service.clone().or(service);
        Ok(Some(Scope {
            region: region.ok_or_else(|| unknown("region", "us-east-1"))?,
            service: service.ok_or_else(|| unknown("service", "execute-api"))?,
        }))
    }

    /// What is added to each request's `_meta`. The region is where the user works, which need not
    /// be where the server runs.
    pub fn meta(
        &self,
        scope: Option<&Scope>,
        environment: &Environment,
    ) -> Result<Vec<(String, String)>, Problem> {
        let Some(scope) = scope else {
            return Ok(Vec::new());
        };
        // The first of a key counts, and the last flag should.
        let mut meta: Vec<_> = self.aws_metadata.iter().rev().cloned().collect();
        if !meta.iter().any(|(key, _)| key == REGION_KEY) {
            let region = working_region(self.aws_profile.as_deref(), environment)?;
            meta.push((REGION_KEY.into(), region.unwrap_or(scope.region.clone())));
        }
        Ok(meta)
    }
}

fn users_region(environment: &Environment) -> Option<String> {
    environment
        .variable("AWS_REGION")
        .or_else(|| environment.variable("AWS_DEFAULT_REGION"))
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((key, value)) if !key.trim().is_empty() => Ok((key.trim().into(), value.into())),
        _ => Err("write it as AWS_REGION=eu-west-1"),
    }
}
