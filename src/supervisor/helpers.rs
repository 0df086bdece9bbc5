//! Starts helpers, and reads what they bring back.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::time::Duration;

use super::children::{Children, Role};
use super::settings::Settings;
use super::spawn::Spawner;
use super::system::ChildId;
use crate::bridge::{CredentialId, Routes, SecretUpdate, Ticket};
use crate::channel::{OutgoingFrame, SecretRequest};
use crate::credential::Usage;
use crate::helper::{CommandTask, Task, TaskReport};
use crate::net::Der;
use crate::oauth::Login;
use crate::rpc::{Failure, JsonBuf, LogEntry, Stage, TRY_AGAIN};
use crate::user::command::USUAL_TIME_LIMIT;

pub struct Helpers {
    running: BTreeMap<ChildId, Purpose>,
    routes: Routes,
    login: Login,
    cap_ttl: Duration,
    /// No command may take longer, so that the request's error can still name it.
    command_limit: Duration,
    confirm_command: String,
    confirm_limit: Duration,
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Roots,
    Confirm(Ticket),
    Secret(CredentialId),
}

pub enum HelperEvent {
    Log(LogEntry),
    Verdict(Ticket, Result<(), String>),
    /// The system's root certificates. There are none if they could not be loaded.
    Roots(Vec<Der>),
    /// The file holds the secret, if the update is `Held`.
    Secret(CredentialId, SecretUpdate, Option<File>),
}

impl Helpers {
    pub fn new(settings: &Settings) -> Self {
        let request_limit = settings.bridge.limits.time_without_progress();
        Self {
            running: BTreeMap::new(),
            routes: settings.bridge.routes.clone(),
            login: settings.login(),

            cap_ttl: settings.cap_ttl,
            confirm_command: settings
                .bridge
                .policy
                .confirm_command
                .clone()
                .unwrap_or_default(),
            // The bridge gives up first. This only ends a command whose bridge has stopped.
            confirm_limit: request_limit * 2,
            command_limit: request_limit * 4 / 5,
        }
    }

    pub fn running(&self) -> impl Iterator<Item = ChildId> {
        self.running.keys().copied()
    }

    pub fn fetch_secret(
        &mut self,
        id: CredentialId,
        request: SecretRequest,
        spawner: &mut Spawner,
        children: &mut Children,
    ) -> Result<(), Failure> {
        let credential = self.routes.credential(id);
        let task = if credential.is_login() {
            Task::Login(Box::new(self.login.clone()), request)
        } else {
            let is_header_command = credential.usage == Usage::Headers;
            let own_limit = if is_header_command {
                self.login.options.header_command_timeout
            } else {
                USUAL_TIME_LIMIT
            };
            Task::Command(CommandTask {
                credential: credential.clone(),
                fresh_for: self.cap_ttl,
                time_limit: own_limit.min(self.command_limit),
                login: is_header_command.then(|| Box::new(self.login.clone())),
            })
        };
        match self.start(&task, Purpose::Secret(id), spawner, children) {
            Ok(_) => Ok(()),
            Err(error) => Err(self.failure(id, &format!("could not be started: {error}"))),
        }
    }

    pub fn load_roots(
        &mut self,
        spawner: &mut Spawner,
        children: &mut Children,
    ) -> io::Result<ChildId> {
        let task = Task::Roots(self.login.network.trust.clone());
        self.start(&task, Purpose::Roots, spawner, children)
    }

    pub fn confirm(
        &mut self,
        ticket: Ticket,
        call: JsonBuf,
        spawner: &mut Spawner,
        children: &mut Children,
    ) -> io::Result<()> {
        let task = Task::Confirm {
            command: self.confirm_command.clone(),
            time_limit: self.confirm_limit,
        };
        let id = self.start(&task, Purpose::Confirm(ticket), spawner, children)?;
        let frame = OutgoingFrame::new(&(), Some(call), None)?;
        children
            .channel_mut(id)
            .map_or(Ok(()), |channel| channel.send(frame))
    }

    /// The helper kills its command when its channel closes.
    pub fn cancel_confirm(&mut self, ticket: Ticket, children: &mut Children) {
        self.running.retain(|id, purpose| {
            let is_it = *purpose == Purpose::Confirm(ticket);
            if is_it {
                children.close_channel(*id);
            }
            !is_it
        });
    }

    /// Reads a helper's channel once. After its result, or its end, the helper is forgotten.
    pub fn read(
        &mut self,
        id: ChildId,
        children: &mut Children,
        scratch: &mut [u8],
    ) -> Vec<HelperEvent> {
        let mut events = Vec::new();
        let (Some(&purpose), Some(channel)) = (self.running.get(&id), children.channel_mut(id))
        else {
            return events;
        };
        let mut frames = Vec::new();
        let is_open = channel.flush().is_ok()
            && channel
                .receive::<TaskReport>(scratch, &mut frames)
                .unwrap_or(false);
        let mut result = None;
        for frame in frames {
            match (frame.head, purpose) {
                (TaskReport::LogEntry(entry), _) => events.push(HelperEvent::Log(entry)),
                (TaskReport::Waiting(failure), Purpose::Secret(credential)) => {
                    let update = SecretUpdate::Waiting(failure);
                    events.push(HelperEvent::Secret(credential, update, None));
                }
                (last, _) => {
                    result = Some(self.result(purpose, last, channel.take_file()));
                    break;
                }
            }
        }
        if result.is_none() && !is_open {
            result = Some(self.no_result(purpose, "ended without a result"));
        }
        if let Some(result) = result {
            events.push(result);
            self.running.remove(&id);
            children.close_channel(id);
        }
        events
    }

    fn start(
        &mut self,
        task: &Task,
        purpose: Purpose,
        spawner: &mut Spawner,
        children: &mut Children,
    ) -> io::Result<ChildId> {
        let id = children.add(spawner.helper(task)?, Role::Helper);
        self.running.insert(id, purpose);
        Ok(id)
    }

    /// Checks that a helper's last frame is an answer to its task.
    fn result(&self, purpose: Purpose, last: TaskReport, file: Option<File>) -> HelperEvent {
        match (last, purpose) {
            (TaskReport::Verdict(verdict), Purpose::Confirm(ticket)) => {
                HelperEvent::Verdict(ticket, verdict)
            }
            (TaskReport::Roots(roots), Purpose::Roots) => HelperEvent::Roots(roots),
            (TaskReport::Secret { reading, fresh_for }, Purpose::Secret(credential))
                if file.is_some() =>
            {
                HelperEvent::Secret(credential, SecretUpdate::Held { reading, fresh_for }, file)
            }
            (TaskReport::NoSecret(account), Purpose::Secret(credential)) => {
                HelperEvent::Secret(credential, SecretUpdate::Absent(account), None)
            }
            (TaskReport::Failed(failure), Purpose::Secret(credential)) => {
                HelperEvent::Secret(credential, SecretUpdate::Failed(failure), None)
            }
            _ => self.no_result(purpose, "could not hand its result over"),
        }
    }

    fn no_result(&self, purpose: Purpose, what_happened: &str) -> HelperEvent {
        match purpose {
            Purpose::Roots => HelperEvent::Roots(Vec::new()),
            Purpose::Confirm(ticket) => {
                HelperEvent::Verdict(ticket, Err(format!("its helper {what_happened}")))
            }
            Purpose::Secret(credential) => {
                let failure = self.failure(credential, what_happened);
                HelperEvent::Secret(credential, SecretUpdate::Failed(failure), None)
            }
        }
    }

    fn failure(&self, id: CredentialId, what_happened: &str) -> Failure {
        let credential = self.routes.credential(id);
        let stage = if credential.is_login() {
            Stage::Auth
        } else {
            Stage::Credential
        };
        let cause = format!("the helper for {} {what_happened}", credential.describe());
        Failure::new(stage, cause, TRY_AGAIN)
    }
}
