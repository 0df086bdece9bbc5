//! The region in which the user works, found as AWS's own `mcp-proxy-for-aws` finds it.

use std::env;
use std::io::{self, Write};
use std::path::Path;
use std::process::Stdio;

use crate::sys::{self, Executable};
use crate::user::environment::Environment;
use crate::user::problem::Problem;
use crate::user::text;

/// The first argument of the process that reads the file of credentials.
pub const READER_ARGUMENT: &str = "--internal-aws-region";

const MAX_CONFIG_BYTES: usize = 4 << 20;

/// `profile` is that of `--aws-profile`. `AWS_REGION` comes last, because boto3 does not read it.
pub fn working_region(
    profile: Option<&str>,
    environment: &Environment,
) -> Result<Option<String>, Problem> {
    if let Some(region) = environment.variable("AWS_DEFAULT_REGION") {
        return Ok(Some(region));
    }
    let profile = profile
        .map(String::from)
        .or_else(|| environment.variable("AWS_PROFILE"))
        .or_else(|| environment.variable("AWS_DEFAULT_PROFILE"))
        .unwrap_or("default".into());
    let find = |variable: &str, usual: &str| {
        let template = environment.variable(variable);
        let path = environment.find_file(template.as_deref().unwrap_or(usual), "");
        path.ok().filter(|path| path.is_file())
    };
    if let Some(path) = find("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials") {
        let region = ask_reader(&path, &profile).map_err(|error| {
            let cause = format!("the region in {} cannot be read: {error}", path.display());
            Problem::new(cause, "add --aws-metadata AWS_REGION=REGION")
        })?;
        if !region.is_empty() {
            return Ok(Some(region));
        }
    }
    let config = find("AWS_CONFIG_FILE", "~/.aws/config").map(|path| read(&path));
    let config = config.unwrap_or_default();
    let region = region_in(&config, |section| {
        profile_of(section) == Some(profile.as_str())
    });
    Ok(region
        .map(String::from)
        .or_else(|| environment.variable("AWS_REGION")))
}

/// The region in a file of credentials, or else empty. Another process reads that file, since this
/// one may be the supervisor, which must not hold keys.
fn ask_reader(path: &Path, profile: &str) -> io::Result<String> {
    let mut executable = Executable::current()?;
    let mut command = executable.command()?;
    command.arg(READER_ARGUMENT).arg(path).arg(profile);
    command.stdin(Stdio::null()).stderr(Stdio::null());
    let mut reader = command.stdout(Stdio::piped()).spawn()?;
    let printed = reader.stdout.take().map(io::read_to_string);
    // There is no status if the host ignores SIGCHLD, so the line break is what shows success.
    let _ = reader.wait();
    let printed = printed.transpose()?.unwrap_or_default();
    let region = printed.strip_suffix('\n').map(String::from);
    region.ok_or_else(|| io::Error::other("its reader ended early"))
}

/// The whole work of the process that [`ask_reader`] starts.
pub fn serve_reader() -> io::Result<()> {
    let argument = |number| env::args_os().nth(number).unwrap_or_default();
    let (credentials, profile) = (read(Path::new(&argument(2))), argument(3));
    let region = region_in(&credentials, |section| profile == section);
    writeln!(io::stdout(), "{}", region.unwrap_or_default())
}

/// As in boto3, a file that cannot be read counts as empty.
fn read(path: &Path) -> String {
    text::decode_lossy(&sys::read_regular(path, MAX_CONFIG_BYTES).unwrap_or_default())
}

fn region_in(config: &str, is_profile: impl Fn(&str) -> bool) -> Option<&str> {
    let mut is_wanted = false;
    // A line that is indented further than the setting before it belongs to that setting.
    let mut setting_indent = None;
    for line in config.lines() {
        let content = line.trim();
        let indent = line.len() - line.trim_start().len();
        let is_nested = setting_indent.is_some_and(|outer| indent > outer);
        if content.is_empty() || content.starts_with(['#', ';']) || is_nested {
            continue;
        }
        if let Some((section, _)) = content
            .strip_prefix('[')
            .and_then(|rest| rest.split_once(']'))
        {
            is_wanted = is_profile(section);
            setting_indent = None;
        } else if let Some((key, value)) = content.split_once(['=', ':']) {
            setting_indent = Some(indent);
            if is_wanted && key.trim().eq_ignore_ascii_case("region") {
                return value.split_whitespace().next();
            }
        }
    }
    None
}

/// The profile that a section of the config file is for.
fn profile_of(section: &str) -> Option<&str> {
    match section.trim() {
        "default" => Some("default"),
        other => Some(
            other
                .strip_prefix("profile ")?
                .trim()
                .trim_matches(['"', '\'']),
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_profile_s_own_setting_counts() {
        let config = "[sso-session work]\nregion = a\n[profile work] # ours\r\n; region = b\n\
                      s3 =\n  region = c\nRegion=d\r\n[profile 'two words']\n  region = e\n\
                      [default]\nregion = f\n[profile bare]\n";
        let regions = ["work", "two words", "default", "bare", "other"];
        assert_eq!(
            regions.map(|profile| region_in(config, |name| profile_of(name) == Some(profile))),
            [Some("d"), Some("e"), Some("f"), None, None]
        );
    }
}
