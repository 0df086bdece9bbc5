//! `mcp-ferry logins`, and how a stored login is described to people.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use clap::Args;
use serde_json::json;

use super::exit::{Error, Exit};
use super::servers;
use super::terminal::{self, BOLD, DIM, one_line, paint, roughly, warn};
use crate::config::ServerFlags;
use crate::oauth::{self, Summary};
use crate::sys::keychain;
use crate::user::environment::Environment;
use crate::user::problem::Problem;

#[derive(Args)]
pub struct Logins {
    /// Print {"logins": [...]}
    #[arg(long)]
    json: bool,
}

impl Logins {
    pub fn run(self, environment: &Environment) -> Exit {
        let logins = oauth::stored_logins(environment, |failure| warn(failure.to_string()))
            .map_err(|failure| Error::reported(failure, self.json))?;
        let users = users_of_logins(environment)?;
        if self.json {
            let mut listed = Vec::new();
            for login in &logins {
                let mut object = json!(login);
                if let Some(names) = users.get(&login.key) {
                    object["used_by"] = json!(names);
                }
                listed.push(object);
            }
            terminal::print_json(json!({"logins": listed}))?;
            return Ok(0);
        }
        if logins.is_empty() {
            terminal::print("There are no logins.")?;
        }
        for login in &logins {
            let remove = row("remove", &login.logout_command());
            let mut text = describe(login);
            if let Some(names) = users.get(&login.key) {
                text += &row("used by", &names.join(", "));
            }
            terminal::print(text + &remove)?;
        }
        Ok(0)
    }
}

/// The names of the servers that use each login, by its key.
fn users_of_logins(environment: &Environment) -> Result<BTreeMap<String, Vec<String>>, Problem> {
    let flags = ServerFlags::of(&[], environment)?;
    let mut users: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for server in servers::all(&flags) {
        if let Ok(settings) = server.settings()
            && settings.bridge.routes.uses_login()
            && let Ok(key) = settings.login().key()
        {
            let names = users.entry(key).or_default();
            if !names.contains(&server.name) {
                names.push(server.name);
            }
        }
    }
    Ok(users)
}

pub fn describe(login: &Summary) -> String {
    let mut text = paint(BOLD, one_line(&login.server));
    let mut add_row = |name: &str, value: &str| text += &row(name, value);
    if let Some(profile) = &login.profile {
        add_row("profile", profile);
    }
    for line in login
        .selection
        .iter()
        .flat_map(|selection| &selection.selected_by)
    {
        add_row("with", line);
    }
    if let Some(issuer) = &login.issuer {
        add_row("issuer", issuer);
    }
    let scopes = login.scopes.to_string();
    if !scopes.is_empty() {
        add_row("scopes", &scopes);
    }
    add_row("token", &describe_token(login));
    if login.encrypted {
        add_row(
            "store",
            &format!("encrypted with a key in {}", keychain::NAME),
        );
    }
    text
}

fn row(name: &str, value: &str) -> String {
    let name = paint(DIM, terminal::pad(name, 9));
    format!("\n  {name}{}", one_line(value))
}

pub fn describe_token(login: &Summary) -> String {
    let mut token = describe_expiry(login.expires_at);
    if login.refreshable {
        token += ", and can be refreshed";
    }
    token
}

/// `expires_at` is in seconds since 1970.
fn describe_expiry(expires_at: Option<u64>) -> String {
    let Some(seconds) = expires_at else {
        return "has no known end".into();
    };
    // The limit keeps an absurd time from overflowing the clock.
    let expiry = UNIX_EPOCH + Duration::from_secs(seconds.min(u32::MAX.into()));
    match expiry.duration_since(SystemTime::now()) {
        Ok(time_left) => format!("expires in {}", roughly(time_left)),
        Err(_) => "has expired".into(),
    }
}
