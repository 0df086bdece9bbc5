//! What a flag declares about itself, beside its name and its help.
//!
//! It is written in the flag's `#[arg(...)]`, with the methods of [`Declare`]:
//!
//! ```text
//! #[arg(long, holds = Kind::File(Content::Token), named = true, selects = true)]
//! ```
//!
//! The config file, `install`, the masking of entries and the commands that messages suggest all
//! read this, and know no flag by its name.

use clap::Arg;
use clap::builder::ArgExt;

#[derive(Clone, Copy, Debug, Default)]
pub struct Declaration {
    pub kind: Kind,
    /// The value is `NAME=…`, and `kind` describes what follows the `=`.
    pub is_named: bool,
    pub merge: Merge,
    /// It protects the user, so `[defaults]` gives it to every server, also to one given by URL.
    pub is_guard: bool,
    /// It takes part in choosing the account or in reaching the server, so a suggested `login`,
    /// `logout` or `review` has to repeat it.
    pub selects: bool,
    /// It chooses an account, though its value holds no secret.
    pub chooses_account: bool,
    /// Every command's `-h` shows it.
    pub is_common: bool,
    /// People often give it to `call`, `check`, `install` and the like, so their `--help` shows it.
    pub is_usual: bool,
    /// This command gives it a meaning of its own, so its help shows it among its own flags.
    pub is_own: bool,
    /// The flag may start a program of another maker's, which reads these variables.
    pub program_variables: &'static [&'static str],
}

/// What a flag's value is.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Kind {
    /// Nothing secret, and no path.
    #[default]
    Plain,
    /// A secret, from its first character to its last.
    Secret,
    /// `NAME:VALUE`, whose value may be secret.
    Header,
    /// `NAME=VALUE`, whose value may be secret.
    Parameter,
    /// Its user part, its query and the tokens in its path may be secret.
    Url,
    /// A JSON object with secret members, or `@` and the path of a file that holds one.
    Json,
    /// The name of a variable that holds a token.
    Variable,
    /// The path of a file that we read.
    File(Content),
    /// The path of a file that we create.
    OutputFile,
    /// A shell command, and what it prints. Its arguments may be secret.
    Command(Content),
}

/// What a file holds, or a command prints.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Content {
    Public,
    Token,
    PrivateKey,
    /// Header lines, whose values may be secret. In a file they may hold `${VAR}`.
    Headers,
}

/// What a flag in an upper layer does to the layers below it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Merge {
    /// A single value replaces the lower one, and a list adds to the lower list.
    #[default]
    Add,
    /// It replaces the whole list, because a longer one would allow more.
    ReplaceList,
    /// It replaces the item for the same `HOST:PORT`.
    ByHostAndPort,
    /// It replaces the header of the same name.
    ByHeaderName,
    /// It replaces the same tool's credential, whichever flag gave that.
    ToolCredential,
    /// It gives way to a credential in an upper layer's header.
    DefaultCredential,
    /// It names the header that carries the two above, and goes when they have all gone.
    CredentialHeader,
}

impl Declaration {
    pub fn of(definition: &Arg) -> Self {
        definition.get().copied().unwrap_or_default()
    }

    /// Whether the flag may say who the user is, and so is meant for one server only.
    pub fn is_credential(self) -> bool {
        match self.kind {
            Kind::Secret | Kind::Header | Kind::Parameter | Kind::Json | Kind::Variable => true,
            Kind::File(content) | Kind::Command(content) => content != Content::Public,
            Kind::Plain | Kind::Url | Kind::OutputFile => self.chooses_account,
        }
    }

    /// Splits a value into its `NAME=`, if it has one, and the part that `kind` describes.
    pub fn split(self, value: &str) -> (&str, &str) {
        match value.find('=') {
            Some(position) if self.is_named => value.split_at(position + 1),
            _ => ("", value),
        }
    }

    /// What `--help` calls the value, if its kind says.
    fn placeholder(self) -> Option<String> {
        let word = match self.kind {
            Kind::Plain => return None,
            Kind::Secret => "SECRET",
            Kind::Header => "NAME:VALUE",
            Kind::Parameter => "NAME=VALUE",
            Kind::Url => "URL",
            Kind::Json => "JSON|@FILE",
            Kind::Variable => "VARIABLE",
            Kind::File(_) | Kind::OutputFile => "FILE",
            Kind::Command(_) => "CMD",
        };
        let name = if self.is_named { "NAME=" } else { "" };
        Some(format!("{name}{word}"))
    }
}

impl ArgExt for Declaration {}

/// Sets the fields of a flag's [`Declaration`]. clap's derive calls these like its own methods.
pub trait Declare: Sized {
    fn declare(self, change: impl FnOnce(&mut Declaration)) -> Self;

    fn holds(self, kind: Kind) -> Self {
        self.declare(|declaration| declaration.kind = kind)
    }

    fn named(self, yes: bool) -> Self {
        self.declare(|declaration| declaration.is_named = yes)
    }

    fn merges(self, merge: Merge) -> Self {
        self.declare(|declaration| declaration.merge = merge)
    }

    fn guard(self, yes: bool) -> Self {
        self.declare(|declaration| declaration.is_guard = yes)
    }

    fn selects(self, yes: bool) -> Self {
        self.declare(|declaration| declaration.selects = yes)
    }

    fn account(self, yes: bool) -> Self {
        self.declare(|declaration| declaration.chooses_account = yes)
    }

    fn common(self, yes: bool) -> Self {
        self.declare(|declaration| declaration.is_common = yes)
    }

    fn usual(self, yes: bool) -> Self {
        self.declare(|declaration| declaration.is_usual = yes)
    }

    fn own(self, yes: bool) -> Self {
        self.declare(|declaration| declaration.is_own = yes)
    }

    fn program_variables(self, names: &'static [&'static str]) -> Self {
        self.declare(|declaration| declaration.program_variables = names)
    }
}

impl Declare for Arg {
    fn declare(mut self, change: impl FnOnce(&mut Declaration)) -> Self {
        let old = Declaration::of(&self);
        let mut new = old;
        change(&mut new);
        let has_new_form = new.kind != old.kind || new.is_named != old.is_named;
        if has_new_form && let Some(placeholder) = new.placeholder() {
            self = self.value_name(placeholder);
        }
        self.add(new)
    }
}
