//! The single steps of OAuth. None of them touches the store or waits for a person.

mod assertion;
pub mod authorization;
mod client_auth;
pub mod discovery;
mod issuer_metadata;
pub mod lookup;
pub mod registration;
mod resource_metadata;
pub mod scope_selection;
mod token_client;
mod well_known;

pub use token_client::{JWT_BEARER, TokenClient, resource_parameter};
