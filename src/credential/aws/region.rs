//! The region in which the user works, found as AWS's own `mcp-proxy-for-aws` finds it.

use crate::sys;
use crate::user::environment::Environment;
use crate::user::text;

const MAX_CONFIG_BYTES: usize = 4 << 20;

/// `profile` is that of `--aws-profile`. `AWS_REGION` comes last, because boto3 does not read it.
pub fn working_region(profile: Option<&str>, environment: &Environment) -> Option<String> {
    let profile = profile
        .map(String::from)
        .or_else(|| environment.variable("AWS_PROFILE"))
        .or_else(|| environment.variable("AWS_DEFAULT_PROFILE"));
    environment
        .variable("AWS_DEFAULT_REGION")
        .or_else(|| profiles_region(profile.as_deref().unwrap_or("default"), environment))
        .or_else(|| environment.variable("AWS_REGION"))
}

/// Reads the config file. boto3 also looks in the file of credentials, but this runs in the
/// supervisor, which must not hold keys.
fn profiles_region(profile: &str, environment: &Environment) -> Option<String> {
    let template = environment.variable("AWS_CONFIG_FILE");
    let path = environment.find_file(template.as_deref().unwrap_or("~/.aws/config"), "");
    let bytes = sys::read_regular(&path.ok()?, MAX_CONFIG_BYTES).ok()?;
    region_in(&text::decode_lossy(&bytes), profile).map(String::from)
}

fn region_in<'a>(config: &'a str, profile: &str) -> Option<&'a str> {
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
            is_wanted = profile_of(section) == Some(profile);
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
            regions.map(|profile| region_in(config, profile)),
            [Some("d"), Some("e"), Some("f"), None, None]
        );
    }
}
