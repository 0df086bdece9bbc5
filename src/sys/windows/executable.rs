//! Finds the running binary again, even after an upgrade has moved its file aside.

use std::env;
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::windows::ffi::OsStringExt;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::path::PathBuf;
use std::process::Command;

use windows_sys::Win32::Storage::FileSystem::GetFinalPathNameByHandleW;
use windows_sys::Win32::System::Threading::CREATE_BREAKAWAY_FROM_JOB;

use super::channel::Channel;
use super::children::Process;
use super::descriptor::Handle;
use super::job::Job;
use super::launch::Launch;
use crate::sys::child::ChildKind;

/// Winsock does not start without it.
const WORKERS_VARIABLE: &str = "SystemRoot";
const MAX_PATH_LENGTH: usize = 4096;

/// Windows lets nobody change or delete a running program, so an upgrade renames it. An open file
/// follows that.
pub struct Executable {
    file: File,
    first_path: PathBuf,
    /// Ends all workers when this process ends.
    workers: Job,
}

impl Executable {
    pub fn current() -> io::Result<Self> {
        let first_path = env::current_exe()?;
        Ok(Self {
            file: File::open(&first_path)?,
            first_path,
            workers: Job::ending_with_us()?,
        })
    }

    /// A command that starts this very program.
    pub fn command(&mut self) -> io::Result<Command> {
        Ok(Command::new(self.path()))
    }

    /// No program can take a process's place here, so this waits for `command`'s exit code.
    pub fn hand_over_to(command: &mut Command) -> io::Result<u8> {
        let code = command.status()?.code();
        Ok(code.and_then(|code| code.try_into().ok()).unwrap_or(1))
    }

    /// Starts this program with one argument. Its stdin is the child's end of a channel, and it
    /// inherits nothing else that is open.
    pub fn start_child(
        &mut self,
        argument: &str,
        kind: ChildKind<'_>,
        parent_end: &mut Channel,
        child_end: Handle,
    ) -> io::Result<Process> {
        let launch = Launch {
            program: &self.path(),
            argument,
            variables: variables_for(kind),
            stdin: child_end,
        };
        let (process, id) = match kind {
            ChildKind::Worker => self.start_worker(&launch)?,
            // Hosts end their whole job. Not all of them let a process leave it.
            ChildKind::Helper { .. } => launch
                .start(CREATE_BREAKAWAY_FROM_JOB)
                .or_else(|_| launch.start(0))?,
        };
        parent_end.set_child(process.try_clone()?);
        Process::watch(process, id)
    }

    /// Until it is in the job, the worker only waits on its channel, and exits if that closes.
    fn start_worker(&self, launch: &Launch<'_>) -> io::Result<(OwnedHandle, u32)> {
        let (process, id) = launch.start(0)?;
        // A host's own job may forbid a second one. The closed channel then ends the worker.
        let _ = self.workers.add(process.as_raw_handle());
        Ok((process, id))
    }

    fn path(&self) -> PathBuf {
        let mut name = [0; MAX_PATH_LENGTH];
        let file = self.file.as_raw_handle();
        // SAFETY: the pointer and the length are those of the array.
        let length =
            unsafe { GetFinalPathNameByHandleW(file, name.as_mut_ptr(), name.len() as u32, 0) };
        match name.get(..length as usize) {
            Some([]) | None => self.first_path.clone(),
            Some(name) => OsString::from_wide(name).into(),
        }
    }
}

fn variables_for(kind: ChildKind<'_>) -> Vec<(OsString, OsString)> {
    let is_passed_on = |name: &OsString| match kind {
        ChildKind::Worker => name.eq_ignore_ascii_case(WORKERS_VARIABLE),
        ChildKind::Helper { hidden_variables } => !hidden_variables
            .iter()
            .any(|hidden| name.eq_ignore_ascii_case(hidden)),
    };
    let variables = env::vars_os();
    variables.filter(|(name, _)| is_passed_on(name)).collect()
}
