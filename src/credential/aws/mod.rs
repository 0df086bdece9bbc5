//! Signing requests for AWS (Signature Version 4). There is no I/O here but reading variables and
//! the profile's region.

mod keys;
mod region;
mod scope;
mod signature;

pub use keys::Keys;
pub use region::{READER_ARGUMENT, serve_reader, working_region};
pub use scope::Scope;
pub use signature::{Request, sign};
