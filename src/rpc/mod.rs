//! JSON-RPC as bytes: line framing, the envelope, ids and errors.
//!
//! Everything here is plain data. A payload stays the text that it arrived as, and is never parsed
//! into a tree.

mod ambiguity;
mod config_keys;
mod excerpt;
mod failure;
mod id;
mod json;
mod json_index;
mod json_scan;
mod lines;
mod log_entry;
mod message;
mod method;
mod outline;
mod salvage;

pub use ambiguity::{
    has_duplicate_key, has_other_spelling, is_spelling_of, without_other_spellings,
};
pub use config_keys::ConfigKeys;
pub use excerpt::excerpt;
pub use failure::{Failure, FailureKind, HttpDetails, Outcome, Stage, TRY_AGAIN};
pub use id::Id;
pub use json::{Json, JsonBuf, JsonText};
pub use json_index::{Index, Node};
pub use json_scan::string_length;
pub use lines::{BOM, Line, LineReader};
pub use log_entry::{Level, LogEntry};
pub use message::{Kind, Message, code};
pub use method::{List, Method, Traffic};
pub use salvage::{Salvage, Salvaged};
