//! Why a call was not confirmed, and what the model is told then.

use crate::bridge::calls::Call;
use crate::bridge::context::Context;
use crate::bridge::records;
use crate::rpc::{Failure, Stage, excerpt};

pub enum NotConfirmed {
    CannotAsk(&'static str),
    Declined,
    ByCommand(String),
    TimedOut,
    /// The answer is not to a question that we asked about this call, or has been used.
    Invalid,
    Ambiguous,
}

/// Records the decision, and returns the call's error.
pub fn refuse(call: &Call, refusal: &NotConfirmed, cx: &mut Context<'_>) -> Failure {
    const USE_COMMAND: &str = "ask the user to give the host's entry a --confirm-command";
    let (decision, why, next) = match refusal {
        NotConfirmed::CannotAsk(why) => (
            "cannot-ask",
            format!("needs confirmation, and {why}"),
            USE_COMMAND.into(),
        ),
        NotConfirmed::Declined => (
            "declined",
            "was declined".into(),
            format!(
                "do not repeat it unasked. Some hosts decline without showing the question; if none was shown, {USE_COMMAND}"
            ),
        ),
        NotConfirmed::ByCommand(reason) => (
            "refused",
            format!("was refused by --confirm-command: {reason}"),
            "do not repeat it as it is".into(),
        ),
        NotConfirmed::TimedOut => (
            "timed-out",
            "got no yes in time".into(),
            format!("ask the user whether to try again. If no question was shown, {USE_COMMAND}"),
        ),
        NotConfirmed::Invalid => (
            "invalid",
            "carries a confirmation that has expired, was used, or was for another call".into(),
            "make the call anew".into(),
        ),
        NotConfirmed::Ambiguous => (
            "invalid",
            "has a key twice, so nobody can tell what it would do".into(),
            "send each key once".into(),
        ),
    };
    records::confirmation(call, decision, cx);
    let tool = excerpt(call.tool().unwrap_or_default());
    Failure::new(Stage::Policy, format!("the call to \"{tool}\" {why}"), next)
        .setting("--confirm-command")
}
