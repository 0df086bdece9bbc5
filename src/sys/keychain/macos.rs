//! The macOS keychain. An item is a generic password in the user's default keychain.

use security_framework::passwords::{PasswordOptions, generic_password, set_generic_password};

use super::item::{Error, SERVICE};

pub const NAME: &str = "the macOS keychain";

// The `errSec…` codes of `SecBase.h`.
const USER_CANCELED: i32 = -128;
const AUTH_FAILED: i32 = -25293;
const ITEM_NOT_FOUND: i32 = -25300;
const INTERACTION_NOT_ALLOWED: i32 = -25308;
const INTERACTION_REQUIRED: i32 = -25315;

/// `None` means that there is no such item.
pub fn read(name: &str) -> Result<Option<Vec<u8>>, Error> {
    match generic_password(PasswordOptions::new_generic_password(SERVICE, name)) {
        Ok(secret) => Ok(Some(secret)),
        Err(error) if error.code() == ITEM_NOT_FOUND => Ok(None),
        Err(error) => Err(explain(error)),
    }
}

pub fn write(name: &str, secret: &str) -> Result<(), Error> {
    set_generic_password(SERVICE, name, secret.as_bytes()).map_err(explain)
}

fn explain(error: security_framework::base::Error) -> Error {
    match error.code() {
        USER_CANCELED | AUTH_FAILED => Error::Locked,
        // An item trusts only the build that made it, so an unlocked keychain asks after an upgrade.
        INTERACTION_NOT_ALLOWED | INTERACTION_REQUIRED => Error::Unavailable {
            cause: format!(
                "{NAME} is locked or does not yet trust this build, and cannot ask in this session"
            ),
            next: "run `security unlock-keychain` here; after an upgrade, run `mcp-ferry logins` at \
                   the Mac's desktop and choose Always Allow",
        },
        code => Error::Unavailable {
            cause: format!("{NAME} failed with error {code}: {error}"),
            next: "check in Keychain Access that you have a default keychain",
        },
    }
}
