//! Tells a renewed secret from that of another account.

use crate::credential::Fingerprint;

/// Whose a credential is, and has been.
#[derive(Default)]
pub struct Owner {
    is_known: bool,
    /// `None` is nobody.
    account: Option<Fingerprint>,
    /// The account before it, if the latest fetch was the one that changed it.
    just_replaced: Option<Fingerprint>,
}

impl Owner {
    /// Returns whether it was known to be another's.
    pub fn change_to(&mut self, account: Option<Fingerprint>) -> bool {
        let has_changed = self.is_known && self.account != account;
        self.just_replaced = if has_changed { self.account } else { None };
        self.is_known = true;
        self.account = account;
        has_changed
    }

    /// Whether this is the second fetch in a row to bring a value that we have not seen. Then the
    /// command makes a new token each time, and a new value is no sign of another account.
    pub fn is_new_again(&self, account: Option<Fingerprint>) -> bool {
        self.just_replaced.is_some() && self.just_replaced != account
    }
}
