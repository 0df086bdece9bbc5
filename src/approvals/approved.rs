//! What has been approved of one server, whole and as digests, and what a bridge may add to it.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::definition::{Definition, Digest};

pub type Tools = BTreeMap<String, Definition>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Approved {
    /// `None` until the first complete list.
    pub tools: Option<Tools>,
    /// `None` until the server first opens a session.
    pub instructions: Option<Definition>,
    /// Approved as well: what the server gives to some hosts, and not to `review`.
    pub variants: Vec<Variant>,
    /// Whether a person has approved something here, and not only a bridge at first sight.
    pub is_reviewed: bool,
    /// Why a lock file has nothing for this server.
    pub why_empty: Option<String>,
}

/// A definition, and the kind of host that got it. A server may list other tools to each.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Variant {
    /// `None` for the server's instructions.
    pub tool: Option<String>,
    pub host: String,
    pub definition: Definition,
}

/// What a running bridge keeps of [`Approved`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Approvals {
    pub tools: Option<ToolDigests>,
    pub instructions: Option<Vec<Digest>>,
    pub why_empty: Option<String>,
}

/// The name and the digest of each approved definition, sorted. A clone shares them.
#[derive(Clone, Debug, PartialEq)]
pub struct ToolDigests(Rc<[(String, Digest)]>);

/// What a bridge may write. Only `review` replaces what has been approved.
#[derive(Clone, Debug)]
pub enum Update {
    FirstTools(Tools),
    FirstInstructions(Definition),
    /// All that is withheld from this kind of host within `scope`. It is kept for `review` and
    /// `status`, and allows nothing.
    Withheld {
        host: String,
        scope: Scope,
        variants: Vec<Variant>,
    },
}

#[derive(Clone, Debug)]
pub enum Scope {
    AllTools,
    Tool(String),
    Instructions,
}

/// Why there are no approvals to go by.
#[derive(Clone, Debug, PartialEq)]
pub struct Unusable {
    pub cause: String,
    /// `None` if the file holds nothing of use, so that the step is a review, which sets it aside.
    pub next: Option<String>,
}

impl Approved {
    /// Whether this very definition is approved. `tool` is `None` for the instructions.
    pub fn has(&self, tool: Option<&str>, definition: &Definition) -> bool {
        let is_it = |variant: &Variant| {
            variant.tool.as_deref() == tool && variant.definition == *definition
        };
        self.usual(tool) == Some(definition) || self.variants.iter().any(is_it)
    }

    /// The approved definition that is no variant.
    pub fn usual(&self, tool: Option<&str>) -> Option<&Definition> {
        match tool {
            Some(name) => self.tools.as_ref()?.get(name),
            None => self.instructions.as_ref(),
        }
    }

    /// Whether nothing is left that a bridge would take on trust.
    pub fn is_complete(&self) -> bool {
        self.tools.is_some() && self.instructions.is_some()
    }

    /// Takes from `other` the parts that this has not seen yet.
    pub fn fill_from(&mut self, other: Self) {
        if self.tools.is_none() {
            self.tools = other.tools;
            self.variants = other.variants;
            self.is_reviewed = other.is_reviewed;
        }
        if self.instructions.is_none() {
            self.instructions = other.instructions;
        }
    }

    /// Takes back the approval of whatever `other` has approved in another form.
    pub fn drop_disputed(&mut self, other: &Self) {
        let agrees = |tool: Option<&str>, own: &Definition| {
            other.usual(tool).is_none() || other.has(tool, own)
        };
        if let Some(tools) = &mut self.tools {
            tools.retain(|name, own| agrees(Some(name), own));
        }
        if let Some(own) = &mut self.instructions
            && !agrees(None, own)
        {
            *own = Definition::of_instructions(None);
        }
    }

    pub fn digests(&self) -> Approvals {
        let mut tools = self.tools.as_ref().map(|tools| {
            Vec::from_iter(
                tools
                    .iter()
                    .map(|(name, tool)| (name.clone(), tool.digest())),
            )
        });
        let mut instructions = self.instructions.as_ref().map(|text| vec![text.digest()]);
        for variant in &self.variants {
            let digest = variant.definition.digest();
            match &variant.tool {
                Some(name) => tools.get_or_insert_default().push((name.clone(), digest)),
                None => instructions.get_or_insert_default().push(digest),
            }
        }
        Approvals {
            tools: tools.map(ToolDigests::new),
            instructions,
            why_empty: self.why_empty.clone(),
        }
    }
}

impl Approvals {
    /// Whether the tool is new or changed. Before the first complete list, none is.
    pub fn withholds(&self, name: &str, digest: Digest) -> bool {
        let tools = self.tools.as_ref();
        tools.is_some_and(|tools| !tools.of(name).any(|approved| approved == digest))
    }

    /// Whether no definition of the tool is approved. Before the first complete list, none is new.
    pub fn is_new(&self, name: &str) -> bool {
        let tools = self.tools.as_ref();
        tools.is_some_and(|tools| tools.of(name).next().is_none())
    }
}

impl ToolDigests {
    pub fn new(mut tools: Vec<(String, Digest)>) -> Self {
        tools.sort_unstable();
        Self(tools.into())
    }

    fn of(&self, name: &str) -> impl Iterator<Item = Digest> {
        let before = self.0.partition_point(|(other, _)| other.as_str() < name);
        let own = self.0.iter().skip(before);
        own.map_while(move |(other, digest)| (other == name).then_some(*digest))
    }
}

impl Scope {
    pub fn covers(&self, variant: &Variant) -> bool {
        match self {
            Self::AllTools => variant.tool.is_some(),
            Self::Tool(name) => variant.tool.as_ref() == Some(name),
            Self::Instructions => variant.tool.is_none(),
        }
    }
}

impl Unusable {
    pub fn new(cause: impl Into<String>, next: impl Into<String>) -> Self {
        Self {
            cause: cause.into(),
            next: Some(next.into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rpc::Json;

    #[test]
    fn first_sight_cannot_replace_what_is_there() {
        let text = |json| Definition::of_instructions(Json::parse(json).ok());
        let mut approved = Approved::default();
        for name in ["1", "2"] {
            approved.fill_from(Approved {
                tools: Some(Tools::from([(name.into(), text(name))])),
                instructions: Some(text(name)),
                ..Approved::default()
            });
        }
        assert_eq!(approved.instructions, Some(text("1")));
        assert!(!approved.digests().withholds("1", text("1").digest()));
        assert!(approved.digests().withholds("2", text("2").digest()));
    }
}
