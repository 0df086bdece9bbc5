//! The tool definitions that a person has approved, for `--lock-tools` and `--lock-file`.
//!
//! Approvals belong to a server. They lie in the state folder ([`ApprovalFiles`]), or in a lock
//! file that a team commits. `review` works on whole definitions ([`Approved`]), and a running
//! bridge only on their digests ([`Approvals`]).

mod approved;
mod canonical;
mod definition;
mod files;
pub mod lock_file;

pub use approved::{Approvals, Approved, Scope, ToolDigests, Tools, Unusable, Update, Variant};
pub use canonical::canonical;
pub use definition::{Definition, Digest};
pub use files::{ApprovalFiles, Stored};
