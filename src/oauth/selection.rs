//! Describes what tells one login from the others to its server, with no secret in it.

use super::login::Login;
use super::options::Grant;
use crate::redact::{MASK, SHORTEST_SECRET, is_label_name, replace_url_secrets};
use crate::user::environment::is_variable_name;

impl Login {
    /// One line for each part of [`Login::key`] that is set, apart from the masked URL and the
    /// profile.
    pub(super) fn selected_by(&self) -> Vec<String> {
        let options = &self.options;
        let mut lines = Vec::new();
        if self.server.masked() != self.server.expose() {
            lines.push("the masked parts of its URL".into());
        }
        for (name, value) in self
            .headers
            .templates_in(&options.environment)
            .unwrap_or_default()
        {
            lines.push(format!("--header {name}: {}", mask(&name, &value)));
        }
        for (name, value) in &options.authorize_params {
            lines.push(format!("--authorize-param {name}={}", mask(name, value)));
        }
        if let Some(client) = &options.client_info {
            let name = client.client_name(&options.environment).unwrap_or_default();
            lines.push(format!("{} {name}", client.flag));
        }
        let token_endpoint = options.token_endpoint.as_ref();
        let urls = [
            ("--resource", options.chosen_resource().map(String::as_str)),
            (
                "--client-metadata-url",
                options.client_metadata_url.as_deref(),
            ),
            ("--issuer", options.issuer.as_deref()),
            ("--token-endpoint", token_endpoint.map(|url| url.expose())),
            ("--sso-issuer", options.sso.as_ref().map(|sso| &*sso.issuer)),
        ];
        for (flag, url) in urls {
            if let Some(url) = url {
                let url = replace_url_secrets(url, |_, _| MASK.into());
                lines.push(format!("{flag} {url}"));
            }
        }
        if let Some(file) = options
            .sso
            .as_ref()
            .and_then(|sso| sso.id_token_file.as_ref())
        {
            lines.push(format!("--sso-id-token-file {file}"));
        }
        if options.grant == Grant::ClientCredentials {
            lines.push("--client-credentials".into());
        }
        lines
    }
}

/// A value stays if it is a label such as a tenant, is too short to be a secret, or only names a variable.
fn mask<'a>(label: &str, value: &'a str) -> &'a str {
    let name = value
        .strip_prefix("${")
        .and_then(|rest| rest.strip_suffix('}'));
    if is_label_name(label) || value.len() < SHORTEST_SECRET || name.is_some_and(is_variable_name) {
        value
    } else {
        MASK
    }
}
