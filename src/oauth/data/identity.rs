//! Tells one login from the next, so that a running bridge can notice another account.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::document::Document;
use crate::user::text::sha256;

/// Which login some tokens belong to. A refresh keeps it, and nothing in it is secret.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Identity {
    /// Empty only until the tokens are stored, or the store has given older ones a stand-in.
    pub id: String,
    /// Whom the login's first tokens named, if they were JWTs.
    pub subject: Option<String>,
    /// With single sign-on, the company's login that the tokens came from. They end with it.
    pub company: Option<String>,
}

impl Identity {
    pub fn is_unknown(&self) -> bool {
        self.id.is_empty()
    }

    /// Whether tokens that name `subject` may be of the same account.
    pub fn allows(&self, subject: Option<&String>) -> bool {
        match (&self.subject, subject) {
            (Some(own), Some(other)) => own == other,
            _ => true,
        }
    }
}

/// An id that is the same whenever `parts` are, and does not show them.
pub fn id_from(parts: &Value) -> String {
    format!("{:.32}", sha256(parts.to_string()))
}

/// An id for whom a JWT names. Its signature is not checked, since this grants nothing.
pub fn subject_of(jwt: &str) -> Option<String> {
    let claims = Document::claims_of(jwt)?;
    let subject = claims.0.get("sub")?;
    Some(id_from(&json!([claims.text("iss"), subject])))
}

/// An id for the account that a JWT from a file stands for. One that names nobody stands alone.
pub fn account_of(jwt: &str) -> String {
    subject_of(jwt).unwrap_or_else(|| id_from(&json!(jwt)))
}
