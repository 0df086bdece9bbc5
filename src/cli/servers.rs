//! The servers that this machine knows, in the config file and in the hosts' files, and which of
//! them a name means.
//!
//! Where a name means two things, `HOST:NAME` is that host's entry and `config:NAME` the config
//! file's server.

use std::path::{self, PathBuf};
use std::{env, slice};

use serde::Serialize;
use serde_json::{Value, json};

use crate::config::names::{is_name, is_url};
use crate::config::variables::{FOLDER_VARIABLES, LOGIN_VARIABLES};
use crate::config::{CommandLine, Kind, Merge, ServerFlags};
use crate::hosts::{Host, HostEntry, HostFile};
use crate::store::selector::Record;
use crate::supervisor::Settings;
use crate::user::environment::{self, Environment};
use crate::user::problem::{Problem, did_you_mean};
use crate::user::text::shell_quote;

const CONFIG: &str = "config";

/// One way to start a bridge: a server of the config file, or the entries that are written alike.
pub struct Server {
    /// Its name in the config file, or else that of its first entry.
    pub name: String,
    /// The config file that it takes a server of that name from. `None` if it has a URL.
    pub config: Option<PathBuf>,
    pub entries: Vec<HostEntry>,
    /// Whether it is the config file's server itself, and not an entry that runs that.
    pub is_table: bool,
    pub environment: Environment,
    pub command_line: Result<CommandLine, Problem>,
}

/// Where a word says that its server is.
#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Anywhere,
    Config,
    Host(Host),
}

/// What two servers must share to count as one.
#[derive(Clone, Copy, PartialEq)]
pub enum Sameness {
    /// The URL and the account.
    Account,
    /// Also the guards and the tools' own credentials, which decide what a call may do.
    Calls,
}

impl Server {
    pub fn settings(&self) -> Result<Settings, Problem> {
        self.command_line
            .as_ref()
            .map_err(Problem::clone)?
            .settings()
    }

    /// The word that means this server and no other.
    pub fn full_name(&self) -> String {
        match self.entry() {
            Some(entry) => format!("{}:{}", entry.host, entry.name()),
            None => format!("{CONFIG}:{}", self.name),
        }
    }

    pub fn identity(&self, sameness: Sameness) -> Value {
        let Ok(line) = &self.command_line else {
            return json!(self.command_line.as_ref().err());
        };
        let Some(account) = line.settings().ok().and_then(|own| own.stored_lists_path()) else {
            return json!([line.words, line.flags]);
        };
        let mut rules = Vec::new();
        for flag in &line.flags {
            let declaration = flag.declaration();
            let is_rule = declaration.is_guard || declaration.merge == Merge::ToolCredential;
            if is_rule && sameness == Sameness::Calls {
                rules.push(flag.to_argument());
            }
        }
        json!([account.to_string_lossy(), rules])
    }

    /// Whether every variable that it needs is set.
    fn is_complete(&self) -> bool {
        let (Ok(line), Ok(own)) = (&self.command_line, self.settings()) else {
            return false;
        };
        let lacks_token = line.flags.iter().any(|flag| {
            let name = flag.value.as_deref().unwrap_or_default();
            flag.declaration().kind == Kind::Variable && own.environment().variable(name).is_none()
        });
        let headers = own.headers.load(&own.bridge.server, own.environment());
        !lacks_token && own.bridge.fault.is_none() && headers.is_ok()
    }

    /// Whether its entries run a named server that their config file no longer has.
    pub fn has_gone(&self) -> bool {
        if self.config.is_none() || self.command_line.is_ok() {
            return false;
        }
        let Some(Ok((_, flags))) = self.entry().map(HostEntry::server_flags) else {
            return false;
        };
        flags
            .server_names()
            .is_ok_and(|names| !names.contains(&self.name))
    }

    /// Whether it is a server of the config file whose variables are set only in one of `entries`.
    pub fn relies_on(&self, entries: &[Self]) -> bool {
        let completes = |entry: &Self| entry.runs(self) && entry.is_complete();
        self.is_table && !self.is_complete() && entries.iter().any(completes)
    }

    /// Whether it is an entry that runs the server of this `table`.
    fn runs(&self, table: &Self) -> bool {
        self.name == table.name && self.config == table.config
    }

    /// Its command line for a command in this terminal, with the command's `flags` laid over it.
    pub fn command_line_with(&self, flags: &ServerFlags) -> Result<CommandLine, Problem> {
        let Some(entry) = self.entry() else {
            return flags.command_line(slice::from_ref(&self.name));
        };
        let (words, own) = entry.server_flags()?;
        in_this_terminal(entry, own, flags)?.command_line(&words)
    }

    /// The entry that speaks for it. `None` for the config file's server.
    pub fn entry(&self) -> Option<&HostEntry> {
        if self.is_table {
            return None;
        }
        self.entries.first()
    }

    /// Where its name comes from.
    fn origin(&self) -> String {
        match self.entry() {
            None => format!("{} in the config file", self.name),
            Some(entry) if self.config.is_some() && entry.name() != self.name => {
                format!(
                    "the entry {}, which runs the server {}",
                    entry.label(),
                    self.name
                )
            }
            Some(entry) => format!("the entry {}", entry.label()),
        }
    }

    fn describe(&self) -> String {
        let url = self.settings().map(|own| own.bridge.server.masked());
        let mut facts = Vec::from_iter(url.ok());
        facts.extend(self.command_line.iter().flat_map(CommandLine::guards));
        if let Some(folder) = self
            .entries
            .first()
            .filter(|entry| entry.is_for_project())
            .and_then(HostEntry::folder)
        {
            facts.push(format!("when run in {}", folder.display()));
        }
        format!("{} ({})", shell_quote(&self.full_name()), facts.join(", "))
    }
}

/// An entry's `own` flags for a command in this terminal, with the command's `flags` laid over them.
///
/// The terminal's variables stay, since a browser or a credential command needs them. But the
/// entry's own win, and it alone says where its logins are.
pub fn in_this_terminal(
    entry: &HostEntry,
    own: ServerFlags,
    flags: &ServerFlags,
) -> Result<ServerFlags, Problem> {
    entry.check_starts_bridge()?;
    // An entry uses the project's config file only if it says so itself.
    let mut environment = flags.environment().clone().with_project(None);
    for name in FOLDER_VARIABLES.into_iter().chain(LOGIN_VARIABLES) {
        environment = environment.without_variable(name);
    }
    let mut given = Vec::new();
    for flag in flags.given().iter().filter(|flag| !flag.locates_config()) {
        given.push(flag.map_path(from_this_folder));
    }
    own.in_environment(environment.with_variables(entry.variables()))
        .beneath(given)
}

/// Fails if the host could not start the entry in its folder.
pub fn check_folder(entry: &HostEntry) -> Result<(), Problem> {
    match entry.folder() {
        Some(folder) if !folder.is_dir() => Err(unusable_folder(&folder, "does not exist")),
        _ => Ok(()),
    }
}

/// Moves this process to the entry's folder, if it has one.
pub fn enter_folder(entry: &HostEntry) -> Result<(), Problem> {
    let Some(folder) = entry.folder() else {
        return Ok(());
    };
    env::set_current_dir(&folder)
        .map_err(|error| unusable_folder(&folder, &format!("cannot be used: {error}")))
}

fn unusable_folder(folder: &path::Path, why: &str) -> Problem {
    let cause = format!("the entry's folder {} {why}", folder.display());
    Problem::new(cause, "create it, or change the entry's \"cwd\"")
}

/// Every entry that runs mcp-ferry. `report` is told why a host's file cannot be read.
pub fn our_entries(environment: &Environment, report: fn(String)) -> Vec<HostEntry> {
    let mut entries = Vec::new();
    for host in Host::all() {
        // A host that does not exist on this platform has no files.
        for path in host.files(None, environment).unwrap_or_default() {
            match HostFile::read(host, path, environment) {
                Ok(file) => entries.extend(file.entries()),
                Err(error) => report(error.0.cause),
            }
        }
    }
    entries.retain(HostEntry::is_ours);
    entries
}

/// A server or an entry that a project's file names.
#[derive(Serialize)]
pub struct ProjectServer {
    pub name: String,
    pub file: String,
}

/// What the working folder's project names, for a command that was not given `--project`. Nothing
/// is read of them but their names.
pub fn in_project(environment: &Environment) -> Vec<ProjectServer> {
    let mut found = Vec::new();
    if environment.project().is_some() {
        return found;
    }
    let environment = environment.clone().in_project_if(true);
    let mut add = |name: &str, file: &path::Path| {
        found.push(ProjectServer {
            name: name.into(),
            file: file.to_string_lossy().into(),
        });
    };
    if let Ok(flags) = ServerFlags::of(&[], &environment) {
        let path = flags.config_path().unwrap_or_default();
        for name in flags.server_names().unwrap_or_default() {
            add(&name, &path);
        }
    }
    for host in Host::all() {
        for file in HostFile::read_all(host, None, &environment).unwrap_or_default() {
            for entry in file.entries().iter().filter(|entry| entry.is_ours()) {
                add(entry.name(), &file.path);
            }
        }
    }
    found
}

/// The config file's servers, and then the entries' ones. A file that cannot be read has none.
pub fn all(flags: &ServerFlags) -> Vec<Server> {
    let mut all = configured(&flags.server_names().unwrap_or_default(), flags);
    all.extend(installed(our_entries(flags.environment(), drop)));
    all
}

/// The config file's servers of these names, read with `flags`.
pub fn configured(names: &[String], flags: &ServerFlags) -> Vec<Server> {
    let launches: Vec<_> = names
        .iter()
        .map(|name| (vec![name.clone()], flags.clone()))
        .collect();
    let mut servers = Vec::new();
    for (name, command_line) in names.iter().zip(ServerFlags::command_lines(&launches)) {
        servers.push(Server {
            name: name.clone(),
            config: flags.config_path().ok(),
            entries: Vec::new(),
            is_table: true,
            environment: flags.environment().clone(),
            command_line,
        });
    }
    servers
}

/// The settings with which the entry's host would start it. `None` if they are not usable.
pub fn settings_in_host(entry: &HostEntry) -> Option<Settings> {
    installed(vec![entry.clone()]).pop()?.settings().ok()
}

/// The servers of these entries, each read in the environment that its host gives it.
pub fn installed(entries: Vec<HostEntry>) -> Vec<Server> {
    let mut groups: Vec<(_, Vec<HostEntry>)> = Vec::new();
    for entry in entries {
        let args: Vec<_> = entry
            .args()
            .iter()
            .map(|word| entry.resolve(word))
            .collect();
        let spelling = (
            entry.name().to_owned(),
            args,
            entry.variables(),
            entry.folder(),
        );
        match groups.iter_mut().find(|(known, _)| *known == spelling) {
            Some((_, alike)) => alike.push(entry),
            None => groups.push((spelling, vec![entry])),
        }
    }
    let parsed: Vec<_> = groups
        .iter()
        .map(|(_, entries)| entries[0].server_flags())
        .collect();
    let launches: Vec<_> = parsed.iter().flatten().cloned().collect();
    let mut command_lines = ServerFlags::command_lines(&launches).into_iter();

    let mut servers = Vec::new();
    for (((mut name, ..), entries), launch) in groups.into_iter().zip(parsed) {
        let mut config = None;
        if let Ok((words, flags)) = &launch
            && let [word] = words.as_slice()
            && is_name(word)
        {
            name.clone_from(word);
            config = flags.config_path().ok();
        }
        let command_line = match launch {
            Ok(_) => command_lines.next(),
            Err(problem) => Some(Err(problem)),
        };
        let environment = entries[0].bare_environment();
        servers.extend(command_line.map(|command_line| Server {
            name,
            config,
            entries,
            is_table: false,
            environment,
            command_line,
        }));
    }
    servers
}

/// The command line for what the user calls `word`: a URL, or any name that `status` shows.
///
/// For an entry with a folder of its own, this process moves there.
pub fn command_line(
    word: &str,
    flags: &ServerFlags,
    sameness: Sameness,
) -> Result<CommandLine, Problem> {
    let as_given = || flags.command_line(&[word.into()]);
    if is_address(word) || (names_config_file(flags) && flags.has_server(word)) {
        return as_given();
    }
    let mut meanings = meanings(word, flags)?;
    if meanings
        .first()
        .is_some_and(|first| first.relies_on(&meanings))
    {
        meanings.retain(|one| one.config.is_none() || one.is_complete());
    }
    let Some(server) = choose(meanings, sameness)? else {
        let checked = as_given().and_then(|line| line.settings().map(|_| line));
        return checked.map_err(|problem| with_suggestion(problem, word, flags));
    };
    let command_line = server.command_line_with(flags)?;
    if let Some(entry) = server.entry() {
        enter_folder(entry)?;
    }
    Ok(command_line)
}

/// The server that `word` names, with all of its entries.
pub fn find(word: &str, flags: &ServerFlags) -> Result<Server, Problem> {
    if let Some(server) = choose(meanings(word, flags)?, Sameness::Account)? {
        return Ok(server);
    }
    // A fault in the config file may be what hides it.
    flags.server_names()?;
    let problem = Problem::new(
        "no server of that name is configured or installed",
        "`mcp-ferry status` lists the servers, and `mcp-ferry add NAME URL` adds one",
    );
    Err(with_suggestion(problem, word, flags))
}

/// The entry that `word` means, if it is no name of the config file's.
///
/// An entry that runs a server which has gone from that file must not get a namesake in its place.
pub fn only_in_hosts(word: &str, flags: &ServerFlags) -> Result<Option<HostEntry>, Problem> {
    if is_address(word) || names_config_file(flags) {
        return Ok(None);
    }
    let meanings = meanings(word, flags)?;
    let has_gone =
        |one: &Server| one.config.is_some() && one.name == word && one.command_line.is_err();
    if meanings.iter().any(|one| one.is_table || has_gone(one)) {
        return Ok(None);
    }
    let server = choose(meanings, Sameness::Calls)?;
    Ok(server.and_then(|server| server.entry().cloned()))
}

/// Takes `config:` or `HOST:` off a name.
pub fn split_name(word: &str) -> (Place, &str) {
    match word.split_once(':') {
        Some((CONFIG, name)) => (Place::Config, name),
        Some((host, name)) => match Host::named(host) {
            Some(host) => (Place::Host(host), name),
            None => (Place::Anywhere, word),
        },
        None => (Place::Anywhere, word),
    }
}

/// Whether `word` is a URL, or the record of a launch, and so no name.
fn is_address(word: &str) -> bool {
    is_url(word) || Record::is_named_by(word)
}

fn names_config_file(flags: &ServerFlags) -> bool {
    flags.given().iter().any(|flag| flag.name == "config")
}

/// All that `word` may mean. The config file's server comes first.
fn meanings(word: &str, flags: &ServerFlags) -> Result<Vec<Server>, Problem> {
    let (place, name) = split_name(word);
    let host = match place {
        Place::Host(host) => Some(host),
        _ => None,
    };
    let flags = flags.config_only()?;
    let mut servers = Vec::new();
    if host.is_none() && is_name(name) && flags.has_server(name) {
        servers = configured(&[name.into()], &flags);
    }
    let mut entries = our_entries(flags.environment(), drop);
    entries.retain(|entry| host.is_none_or(|host| host == entry.host));
    entries.retain(|entry| entry.name() == name || entry.args().iter().any(|word| word == name));
    if host.is_some() {
        if entries.iter().any(|entry| entry.name() == name) {
            entries.retain(|entry| entry.name() == name);
        }
        keep_those_in_force_here(&mut entries);
    }
    for server in installed(entries) {
        let is_meant = match place {
            Place::Config => servers.first().is_some_and(|table| server.runs(table)),
            _ => server.name == name || server.entries.iter().any(|entry| entry.name() == name),
        };
        if is_meant {
            servers.push(server);
        }
    }
    Ok(servers)
}

/// Claude Code may have a name for the user and for projects. This folder's wins, then the user's.
fn keep_those_in_force_here(entries: &mut Vec<HostEntry>) {
    let here = env::current_dir().unwrap_or_default();
    let is_for_here = |entry: &HostEntry| {
        entry
            .project()
            .is_some_and(|folder| here.starts_with(folder))
    };
    if entries.iter().any(is_for_here) {
        entries.retain(is_for_here);
    } else if !entries.iter().all(HostEntry::is_for_project) {
        entries.retain(|entry| !entry.is_for_project());
    }
}

/// Joins the meanings that are one server, and fails if several remain.
fn choose(meanings: Vec<Server>, sameness: Sameness) -> Result<Option<Server>, Problem> {
    let mut distinct: Vec<Server> = Vec::new();
    for mut server in meanings {
        let identity = server.identity(sameness);
        let is_same = |known: &&mut Server| {
            (known.is_table && server.runs(known)) || known.identity(sameness) == identity
        };
        match distinct.iter_mut().find(is_same) {
            Some(known) => known.entries.append(&mut server.entries),
            None => distinct.push(server),
        }
    }
    if distinct.len() < 2 {
        return Ok(distinct.pop());
    }
    let described: Vec<_> = distinct.iter().map(Server::describe).collect();
    let origins: Vec<_> = distinct.iter().map(Server::origin).collect();
    Err(Problem::new(
        format!(
            "that name means {} servers: {}",
            distinct.len(),
            origins.join(", and ")
        ),
        format!("write {}", described.join(" or ")),
    ))
}

fn with_suggestion(problem: Problem, word: &str, flags: &ServerFlags) -> Problem {
    if in_project(flags.environment())
        .iter()
        .any(|listed| listed.name == word)
    {
        let cause =
            "only this project has a server of that name, and its files can name commands and URLs";
        return Problem::new(cause, "read them, and add --project if you trust them");
    }
    let Ok(names) = flags.server_names() else {
        return problem;
    };
    let entries = our_entries(flags.environment(), drop);
    let known = names
        .iter()
        .map(String::as_str)
        .chain(entries.iter().map(HostEntry::name));
    match did_you_mean(word, known) {
        Some(next) if !flags.has_server(word) => Problem::new(problem.cause, next),
        _ => problem,
    }
}

fn from_this_folder(template: &str) -> String {
    match path::absolute(template) {
        Ok(path) if environment::is_relative(template) && template != "-" => {
            path.to_string_lossy().into()
        }
        _ => template.into(),
    }
}
