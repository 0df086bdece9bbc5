//! The table of calls.
//!
//! A call is one message on its way to the server, through as many exchanges as that takes. It
//! enters the table once and leaves it once, and only the code in this folder changes it. So
//! nothing can drop a call, its slot or the reply that it owes.

mod attempt;
mod batches;
mod call;
mod clocks;
mod cursor;
mod new_call;
mod phase;
mod queue;
mod rejection;
mod replies;
mod resend;
mod retries;
mod table;
mod transitions;

pub use attempt::{Attempt, Carried, ExchangeResult};
pub use batches::BatchKey;
pub use call::{Call, RoundInput};
pub use clocks::Limit;
pub use new_call::{Binding, Caller, NewCall, OwnCall, Owner, Payload};
pub use phase::{Need, Phase, Subscription};
pub use replies::Reply;
pub use resend::SafeToResend;
pub use retries::{Remedy, Search};
pub use table::Calls;
pub use transitions::{Change, Exchange, Retry};
