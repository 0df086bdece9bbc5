//! Finds the running binary again, even after an upgrade has replaced or removed its file.

use std::fs::{self, File};
use std::io::{self, Seek};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use nix::unistd::Pid;

use super::channel::Channel;
use super::children::Process;
use super::descriptor::Handle;
use crate::sys::child::ChildKind;

pub struct Executable {
    path: PathBuf,
    /// Held open where the system has no name for a running binary.
    original: Option<File>,
    copy: Option<PathBuf>,
}

impl Executable {
    pub fn current() -> io::Result<Self> {
        let running = Path::new("/proc/self/exe");
        if cfg!(target_os = "linux") && running.exists() {
            return Ok(Self {
                path: running.into(),
                original: None,
                copy: None,
            });
        }
        Self::hold(std::env::current_exe()?)
    }

    fn hold(path: PathBuf) -> io::Result<Self> {
        Ok(Self {
            original: Some(File::open(&path)?),
            path,
            copy: None,
        })
    }

    /// A command that starts this very program.
    pub fn command(&mut self) -> io::Result<Command> {
        let mut command = Command::new(self.path()?);
        command.arg0("mcp-ferry");
        Ok(command)
    }

    /// Lets `command` take this process's place. So it returns only a failure, and no exit code.
    pub fn hand_over_to(command: &mut Command) -> io::Result<u8> {
        Err(command.exec())
    }

    /// Starts this program with one argument. Its stdin is the child's end of a channel, and it
    /// inherits nothing else that is open.
    pub fn start_child(
        &mut self,
        argument: &str,
        kind: ChildKind<'_>,
        _parent_end: &mut Channel,
        child_end: Handle,
    ) -> io::Result<Process> {
        let mut command = self.command()?;
        command.arg(argument).stdin(child_end);
        command.stdout(Stdio::null()).stderr(Stdio::null());
        match kind {
            ChildKind::Worker => {
                command.env_clear();
            }
            ChildKind::Helper { hidden_variables } => {
                for name in hidden_variables {
                    command.env_remove(name);
                }
            }
        }
        let id = command.spawn()?.id();
        Ok(Process(Pid::from_raw(id.cast_signed())))
    }

    /// A path that starts this very program: its own, or else that of a private copy.
    fn path(&mut self) -> io::Result<&Path> {
        let Some(original) = &mut self.original else {
            return Ok(&self.path);
        };
        let held = original.metadata()?;
        if fs::metadata(&self.path)
            .is_ok_and(|named| (named.dev(), named.ino()) == (held.dev(), held.ino()))
        {
            return Ok(&self.path);
        }
        let copy = match self.copy.take().filter(|copy| copy.exists()) {
            Some(copy) => copy,
            None => private_copy(original)?,
        };
        Ok(self.copy.insert(copy))
    }
}

impl Drop for Executable {
    fn drop(&mut self) {
        if let Some(copy) = &self.copy {
            let _ = fs::remove_file(copy);
        }
    }
}

fn private_copy(original: &mut File) -> io::Result<PathBuf> {
    let (copy, path) = nix::unistd::mkstemp(&std::env::temp_dir().join("mcp-ferry-XXXXXX"))?;
    let mut copy = File::from(copy);
    original.rewind()?;
    io::copy(original, &mut copy)?;
    copy.set_permissions(fs::Permissions::from_mode(0o500))?;
    Ok(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replaced_binary_is_started_from_a_copy_of_the_original() {
        let folder = tempfile::tempdir().unwrap();
        let (installed, upgrade) = (
            folder.path().join("installed"),
            folder.path().join("upgrade"),
        );
        fs::write(&installed, "old").unwrap();
        let mut executable = Executable::hold(installed.clone()).unwrap();
        assert_eq!(executable.path().unwrap(), installed);

        fs::write(&upgrade, "new").unwrap();
        fs::rename(&upgrade, &installed).unwrap();
        let copy = executable.path().unwrap().to_owned();
        assert_eq!(fs::read(&copy).unwrap(), b"old");
        drop(executable);
        assert!(!copy.exists());
    }
}
