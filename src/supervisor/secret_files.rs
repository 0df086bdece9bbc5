//! Finds the files that hold a job's secrets. The supervisor opens them for the worker, and never
//! reads them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::rc::Rc;

use super::log::Log;
use super::settings::Settings;
use crate::bridge::{CredentialId, Routes};
use crate::credential::open_capability_file;
use crate::rpc::{Failure, Level, LogEntry};
use crate::sys::files::{HOW_TO_MAKE_PRIVATE, is_readable_by_others};
use crate::user::environment::Environment;

pub struct SecretFiles {
    routes: Routes,
    environment: Environment,
    /// The secrets that helpers have fetched.
    fetched: BTreeMap<CredentialId, Rc<File>>,
    /// The capability files of which we have warned that others can read them.
    warned: BTreeSet<CredentialId>,
}

impl SecretFiles {
    pub fn new(settings: &Settings) -> Self {
        Self {
            routes: settings.bridge.routes.clone(),
            environment: settings.environment().clone(),
            fetched: BTreeMap::new(),
            warned: BTreeSet::new(),
        }
    }

    /// Replaces a fetched secret. `None` means that there is none any more.
    pub fn set_fetched(&mut self, id: CredentialId, file: Option<File>) {
        match file {
            Some(file) => self.fetched.insert(id, Rc::new(file)),
            None => self.fetched.remove(&id),
        };
    }

    /// A capability file is opened anew each time, so that a replaced one takes effect at once.
    pub fn files_for(
        &mut self,
        ids: &[CredentialId],
        log: &mut Log,
    ) -> Result<Vec<Rc<File>>, Failure> {
        let mut files = Vec::new();
        for id in ids {
            let Some(template) = self.routes.credential(*id).file() else {
                files.extend(self.fetched.get(id).cloned());
                continue;
            };
            let file = open_capability_file(template, &self.environment)?;
            if is_readable_by_others(&file) && self.warned.insert(*id) {
                let message = format!(
                    "other users can read the capability file {template}; {HOW_TO_MAKE_PRIVATE}"
                );
                log.write(LogEntry::new(Level::Warn, "capability-exposed", message));
            }
            files.push(Rc::new(file));
        }
        Ok(files)
    }
}
