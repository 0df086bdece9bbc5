//! Reads the hosts' files, and sorts their mcp-remote entries into those that can be migrated and
//! those that cannot.

use std::fs;
use std::path::{Path, PathBuf};

use super::candidate::Candidate;
use super::unmigrated::{self, LoginHint, Unmigrated};
use super::{fastmcp_remote, login};
use crate::cli::exit::Error;
use crate::hosts::{FileError, Host, HostEntry, HostFile, LoginLink, is_same_file, mcp_remote};
use crate::user::environment::Environment;
use crate::user::problem::Problem;
use crate::user::text;

pub struct Survey {
    /// If the user named hosts, their files are the first.
    pub files: Vec<HostFile>,
    pub candidates: Vec<Candidate>,
    pub unmigrated: Vec<Unmigrated>,
    /// The errors of the files that cannot be read, and do not seem to mention mcp-remote.
    pub skipped: Vec<Problem>,
    /// How many files the named hosts have. `None` if the user named none, and so asked for all.
    named_files: Option<usize>,
}

impl Survey {
    /// Reads every host's files even if only `hosts` are to be migrated, since an entry in any of
    /// them may share a login with one of theirs.
    pub fn take(
        hosts: &[Host],
        named_file: Option<&Path>,
        environment: &Environment,
    ) -> Result<Self, Error> {
        let mut survey = Self {
            files: Vec::new(),
            candidates: Vec::new(),
            unmigrated: Vec::new(),
            skipped: Vec::new(),
            named_files: None,
        };
        for &host in hosts {
            for file in HostFile::read_with_servers(host, named_file, environment)? {
                if !survey.has_read(&file.path) {
                    survey.add_file(file);
                }
            }
        }
        let is_project = environment.project().is_some();
        if is_project && hosts.is_empty() {
            survey.read_usual_files(environment)?;
        }
        if is_project || !hosts.is_empty() {
            survey.named_files = Some(survey.files.len());
        }
        if is_project {
            survey.read_usual_files(environment)?;
        }
        survey.read_usual_files(&environment.clone().with_project(None))?;
        survey.drop_unrelated_candidates();
        unmigrated::hold_back(&mut survey.candidates, &mut survey.unmigrated);
        survey.unmigrated.retain(|entry| entry.is_asked_for);
        Ok(survey)
    }

    /// The logins that are in use by the entries which run mcp-ferry already.
    pub fn logins_of_our_entries(&self) -> Vec<LoginLink> {
        let mut links = Vec::new();
        for entry in self.files.iter().flat_map(HostFile::entries) {
            if entry.is_ours()
                && let Ok(Some(login)) = login::find(&entry, &entry.server_args())
            {
                links.extend(login.link());
            }
        }
        links
    }

    pub fn into_files_asked_for(mut self) -> Vec<HostFile> {
        if let Some(count) = self.named_files {
            self.files.truncate(count);
        }
        self.files
    }

    fn has_read(&self, path: &Path) -> bool {
        self.files.iter().any(|file| is_same_file(&file.path, path))
    }

    fn read_usual_files(&mut self, environment: &Environment) -> Result<(), Problem> {
        for host in Host::all() {
            for path in host.files(None, environment)? {
                self.read_usual_file(host, &path, environment);
            }
        }
        Ok(())
    }

    fn read_usual_file(&mut self, host: Host, path: &Path, environment: &Environment) {
        if self.has_read(path) {
            return;
        }
        match HostFile::read(host, path.into(), environment) {
            Ok(file) => self.add_file(file),
            Err(FileError(why)) => self.add_unreadable_file(host, path, why),
        }
    }

    fn add_file(&mut self, file: HostFile) {
        for entry in file.entries() {
            if !entry.is_ours() {
                self.add_entry(&file, entry);
            }
        }
        self.files.push(file);
    }

    /// A file that cannot be parsed only holds others back if it mentions mcp-remote.
    fn add_unreadable_file(&mut self, host: Host, path: &Path, why: Problem) {
        let text = text::decode_lossy(&fs::read(path).unwrap_or_default());
        if text.contains("mcp-remote") {
            self.unmigrated.push(Unmigrated {
                label: host.to_string(),
                why,
                is_asked_for: self.named_files.is_none(),
                login: LoginHint::Text(text),
            });
        } else {
            self.skipped.push(why);
        }
    }

    /// `file` is the one that is about to be added to `files`.
    fn add_entry(&mut self, file: &HostFile, entry: HostEntry) {
        if let Some(invocation) = fastmcp_remote::invocation(entry.command(), &entry.args()) {
            let arguments = unmigrated::check_launcher(&invocation).and_then(|()| {
                fastmcp_remote::our_arguments(&invocation.arguments, &entry.variables())
            });
            return self.add_fastmcp_entry(file, entry, arguments);
        }
        let Some(invocation) = mcp_remote::invocation(entry.command(), &entry.args()) else {
            if mcp_remote::is_mentioned(entry.command(), &entry.args()) {
                let why = unmigrated::unknown_launcher(&entry, "npx", "mcp-remote");
                self.add_unusable_entry(&entry, why);
            } else if mcp_remote::mentions(fastmcp_remote::PACKAGE, entry.command(), &entry.args())
            {
                let why = unmigrated::unknown_launcher(&entry, "uvx", fastmcp_remote::PACKAGE);
                self.add_fastmcp_entry(file, entry, Err(why));
            }
            return;
        };
        let checked = unmigrated::check_launcher(&invocation)
            .and_then(|()| unmigrated::check_no_repeat(&invocation));
        let arguments = invocation.arguments;
        let login = match checked.and_then(|()| login::find(&entry, &arguments)) {
            Ok(login) => login,
            Err(why) => return self.add_unusable_entry(&entry, why),
        };
        let candidate = Candidate {
            file: self.files.len(),
            entry,
            arguments,
            added_flags: Vec::new(),
            login,
            is_fastmcp: false,
        };
        match check_can_move(file, &candidate.entry, &candidate.arguments) {
            Ok(()) => self.candidates.push(candidate),
            Err(why) => {
                let is_asked_for = self.is_asked_for(candidate.file);
                let entry = Unmigrated::from_candidate(&candidate, why, is_asked_for);
                self.unmigrated.push(entry);
            }
        }
    }

    /// Such an entry shares no login with mcp-remote, so it holds no other back.
    fn add_fastmcp_entry(
        &mut self,
        file: &HostFile,
        entry: HostEntry,
        arguments: Result<Vec<String>, Problem>,
    ) {
        let checked = arguments.and_then(|arguments| {
            login::find(&entry, &arguments)?;
            check_can_move(file, &entry, &arguments)?;
            Ok(arguments)
        });
        match checked {
            Ok(arguments) => self.candidates.push(Candidate {
                file: self.files.len(),
                entry,
                arguments,
                added_flags: Vec::new(),
                login: None,
                is_fastmcp: true,
            }),
            Err(why) => self.unmigrated.push(Unmigrated {
                label: entry.label(),
                why,
                is_asked_for: self.is_asked_for(self.files.len()),
                login: LoginHint::OtherBridge,
            }),
        }
    }

    /// For an entry whose arguments we cannot use, so that its login is unknown too.
    fn add_unusable_entry(&mut self, entry: &HostEntry, why: Problem) {
        self.unmigrated.push(Unmigrated {
            label: entry.label(),
            why,
            is_asked_for: self.is_asked_for(self.files.len()),
            login: LoginHint::Text(entry.value.to_string()),
        });
    }

    /// Keeps the candidates that were asked for, and those that share a login with one of them.
    fn drop_unrelated_candidates(&mut self) {
        let (asked_for, others): (Vec<_>, Vec<_>) = std::mem::take(&mut self.candidates)
            .into_iter()
            .partition(|candidate| self.is_asked_for(candidate.file));
        let logins = asked_for.iter().filter_map(Candidate::tokens_file);
        let logins: Vec<PathBuf> = logins.map(Path::to_owned).collect();
        self.candidates = asked_for;
        for other in others {
            if logins
                .iter()
                .any(|login| other.tokens_file() == Some(login))
            {
                self.candidates.push(other);
            }
        }
    }

    fn is_asked_for(&self, file: usize) -> bool {
        self.named_files.is_none_or(|count| file < count)
    }
}

fn check_can_move(file: &HostFile, entry: &HostEntry, arguments: &[String]) -> Result<(), Problem> {
    unmigrated::check_verifies_certificates(entry)?;
    unmigrated::check_variables(entry, arguments)?;
    file.check_writable().map_err(|error| error.0)
}
