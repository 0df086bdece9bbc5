//! The file of `--lock-file`: the approvals of any number of servers, which a team commits.
//!
//! People merge and edit it, so a mistake is reported with its line, and is never written over.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::marker::PhantomData;
use std::ops::Not;
use std::path::Path;
use std::{fmt, io};

use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use super::approved::{Approved, Unusable, Variant};
use super::canonical::pretty;
use super::definition::Definition;
use crate::store::atomic_file;
use crate::sys;
use crate::user::text;

const VERSION: u64 = 1;
const MAX_BYTES: usize = 256 << 20;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Contents {
    version: u64,
    servers: Unique<Entry>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    #[serde(rename = "hasQuery", default, skip_serializing_if = "Not::not")]
    has_query: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    instructions: Option<Definition>,
    tools: Unique<Definition>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    variants: Vec<Variant>,
}

pub struct LockedServer {
    /// The URL's origin and path, less its tokens.
    pub url: String,
    /// Whether the URL that was reviewed had a query, without which it may list other tools.
    pub has_query: bool,
}

/// What the file approves of `server`. Nothing is ever left to be taken on trust.
pub fn read(path: &Path, server: &str) -> Result<Approved, Unusable> {
    let mut approved = Approved {
        tools: Some(BTreeMap::new()),
        instructions: Some(Definition::of_instructions(None)),
        is_reviewed: true,
        ..Approved::default()
    };
    let shown = path.display();
    let Some(mut contents) = load(path)? else {
        approved.why_empty = Some(format!("the lock file {shown} is missing or empty"));
        return Ok(approved);
    };
    let Some(entry) = take_entry(&mut contents, server) else {
        approved.why_empty = Some(format!("the lock file {shown} has nothing for {server}"));
        return Ok(approved);
    };
    approved.tools = Some(entry.tools.0);
    approved.instructions = entry.instructions.or(approved.instructions);
    approved.variants = entry.variants;
    Ok(approved)
}

/// The servers that the file has.
pub fn servers(path: &Path) -> Result<Vec<LockedServer>, Unusable> {
    let entries = load(path)?.map(|contents| contents.servers.0);
    let mut servers = Vec::new();
    for (url, Entry { has_query, .. }) in entries.unwrap_or_default() {
        servers.push(LockedServer { url, has_query });
    }
    Ok(servers)
}

/// A slash at the end makes no other server.
pub fn is_same_server(one: &str, other: &str) -> bool {
    one.trim_end_matches('/') == other.trim_end_matches('/')
}

/// Replaces what the file has for `server`, and keeps the other servers.
pub(super) fn write(path: &Path, server: LockedServer, approved: Approved) -> Result<(), Unusable> {
    let mut contents = load(path)?.unwrap_or(Contents {
        version: VERSION,
        servers: Unique(BTreeMap::new()),
    });
    take_entry(&mut contents, &server.url);
    let mut entry = Entry {
        has_query: server.has_query,
        instructions: approved.instructions.filter(|text| !text.is_empty()),
        tools: Unique(approved.tools.unwrap_or_default()),
        variants: approved.variants,
    };
    entry.variants.sort();
    contents.servers.0.insert(server.url, entry);
    save(path, &contents).map_err(|error| {
        let cause = format!(
            "the lock file {} cannot be written: {error}",
            path.display()
        );
        Unusable::new(cause, "check that file and its folder")
    })
}

fn take_entry(contents: &mut Contents, server: &str) -> Option<Entry> {
    let servers = &mut contents.servers.0;
    let key = servers.keys().find(|key| is_same_server(key, server))?;
    servers.remove(&key.clone())
}

fn save(path: &Path, contents: &Contents) -> io::Result<()> {
    let text = pretty(&serde_json::to_string(contents)?) + "\n";
    if text.len() > MAX_BYTES {
        return Err(ErrorKind::FileTooLarge.into());
    }
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder)?;
    }
    // This gives a new file the usual permissions, which the replacement then keeps.
    let _ = File::create_new(path);
    let options = atomic_file::Options {
        kind: atomic_file::Kind::Foreign,
        durable: true,
        ..Default::default()
    };
    atomic_file::replace(path, text.as_bytes(), options)
}

/// `None` if the file is missing or empty.
fn load(path: &Path) -> Result<Option<Contents>, Unusable> {
    let unusable = |what: &str, next: &str| {
        Unusable::new(format!("the lock file {} {what}", path.display()), next)
    };
    let bytes = match sys::read_regular(path, MAX_BYTES) {
        Ok(bytes) => bytes,
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        Err(error) => {
            let what = format!("cannot be read: {error}");
            return Err(unusable(&what, "check that file and its folder"));
        }
    };
    let Some(text) = text::decode_borrowed(&bytes) else {
        return Err(unusable("is not in UTF-8", "save it as UTF-8"));
    };
    if text.trim().is_empty() {
        return Ok(None);
    }
    let error = match serde_json::from_str::<Contents>(&text) {
        Ok(contents) if contents.version == VERSION => return Ok(Some(contents)),
        Ok(contents) => format!("there is no version {}", contents.version),
        Err(error) => error.to_string(),
    };
    if let Some(version) = version_of(&text).filter(|version| *version > VERSION) {
        let what = format!("is from a newer mcp-ferry (format {version})");
        return Err(unusable(&what, "upgrade mcp-ferry"));
    }
    if let Some(line) = conflict_line(&text) {
        let what = format!("has the marker of a merge conflict at line {line}");
        let next = "keep either side of the conflict, and then review the server again";
        return Err(unusable(&what, next));
    }
    let next = "correct that place, or restore the file from version control";
    Err(unusable(&format!("is not valid: {error}"), next))
}

fn version_of(text: &str) -> Option<u64> {
    #[derive(Deserialize)]
    struct Head {
        version: u64,
    }
    Some(serde_json::from_str::<Head>(text).ok()?.version)
}

fn conflict_line(text: &str) -> Option<usize> {
    let markers = ["<<<<<<<", "|||||||", "=======", ">>>>>>>"];
    let is_marker = |line: &str| markers.iter().any(|marker| line.starts_with(marker));
    Some(text.lines().position(is_marker)? + 1)
}

/// A map that refuses a repeated key. A merge can leave one, and a reader would not know which
/// of the two counts.
#[derive(Serialize)]
struct Unique<T>(BTreeMap<String, T>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Unique<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(UniqueVisitor(PhantomData))
    }
}

struct UniqueVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for UniqueVisitor<T> {
    type Value = Unique<T>;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Unique<T>, A::Error> {
        let mut map = BTreeMap::new();
        while let Some(key) = members.next_key::<String>()? {
            if map.contains_key(&key) {
                return Err(de::Error::custom(format!("{key:?} stands twice")));
            }
            map.insert(key, members.next_value()?);
        }
        Ok(Unique(map))
    }
}
