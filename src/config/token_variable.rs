//! `--token-variable`: a token that the user may or may not have put in the environment.
//!
//! A bundle's form has one command line for both cases, and a `--header` with an empty variable
//! would fail each request where a login is wanted.

use crate::net::HeaderSource;
use crate::user::environment::{Environment, is_variable_name};

const SCHEME: &str = "bearer ";

/// The header that carries the token, if there is one. It names the variable and does not hold its
/// value, so it is masked and expanded like any other.
pub fn header(name: &str, environment: &Environment) -> Option<HeaderSource> {
    let value = environment.variable(name)?;
    let value = value.trim();
    // A host may leave its own placeholder where a field of its form is empty.
    if value.starts_with("${") && value.ends_with('}') {
        return None;
    }
    let template = if value.to_lowercase().starts_with(SCHEME) {
        format!("${{{name}}}")
    } else {
        format!("Bearer ${{{name}}}")
    };
    Some(HeaderSource::Flag(("Authorization".into(), template)))
}

/// The error does not quote `text`, which may be the token itself.
pub fn parse_name(text: &str) -> Result<String, &'static str> {
    if !is_variable_name(text) {
        return Err("write the name of a variable with no $, such as API_TOKEN");
    }
    Ok(text.into())
}
