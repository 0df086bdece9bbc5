//! One server's settings as its table and its private file spell them, in a form to be changed.

use serde_json::{Map, Value};

use super::declaration::{Kind, Merge};
use super::flag_list::{self, Flag, spellings};
use super::layers;
use super::masking::Masker;
use super::table::SECRETS;
use crate::redact::is_label_name;
use crate::user::environment::Environment;
use crate::user::problem::{Problem, did_you_mean, quote_if_harmless};

/// The one setting that is no flag.
pub const URL: &str = "url";
const TOOLS: &str = "tools";
const HOW_TO_LIFT: &str = "to lift a setting of [defaults] or of an included file, write false or \
                           [] for it in the server's table";

#[derive(Clone, Default, PartialEq)]
pub struct ServerTable(Vec<Setting>);

/// A key with its value, or with one item of its list.
#[derive(Clone, PartialEq)]
pub struct Setting {
    /// As it is written, which may be a flag's alias.
    key: String,
    value: Value,
    is_private: bool,
}

impl ServerTable {
    pub fn read(table: &Value, private: &Value) -> Self {
        let mut settings = Vec::new();
        for (values, is_private) in [(private, true), (table, false)] {
            for (key, value) in values.as_object().into_iter().flatten() {
                let items = match value {
                    _ if key == SECRETS => continue,
                    Value::Array(items) if !items.is_empty() => items.clone(),
                    Value::Object(tools) if key == TOOLS => tools.iter().map(one_member).collect(),
                    other => vec![other.clone()],
                };
                settings.extend(items.into_iter().map(|value| Setting {
                    key: key.clone(),
                    value,
                    is_private,
                }));
            }
        }
        Self(settings)
    }

    /// The keys and values of the private file, or else those of the table.
    pub fn values(&self, is_private: bool) -> Map<String, Value> {
        let mut values = Map::new();
        for setting in self.0.iter().filter(|own| own.is_private == is_private) {
            let is_list = setting.flag().is_some_and(|flag| flag.repeats());
            match (values.get_mut(&setting.key), setting.value.clone()) {
                (Some(Value::Object(tools)), Value::Object(tool)) => tools.extend(tool),
                (Some(Value::Array(items)), item) => items.push(item),
                (_, item) if is_list => _ = values.insert(setting.key.clone(), vec![item].into()),
                (_, value) => _ = values.insert(setting.key.clone(), value),
            }
        }
        values
    }

    /// Lays `flags` over the settings, by the rules for layers.
    pub fn set(&mut self, flags: &[Flag], environment: &Environment) {
        let mut kept: Vec<Flag> = self.0.iter().filter_map(Setting::flag).collect();
        layers::overlay(&mut kept, flags.to_vec(), environment);
        for flag in flags {
            self.drop_tool_credential(flag);
        }
        self.0.retain(|own| match own.flag() {
            Some(own) if flags.contains(&own) => true,
            Some(own) => kept.contains(&own) && !flags.iter().any(|new| replaces(new, &own)),
            None => !flags.iter().any(|new| new.name == own.name()),
        });
        for (index, flag) in flags.iter().enumerate() {
            let mut later = flags.iter().skip(index + 1);
            let is_replaced = later.any(|new| new != flag && replaces(new, flag));
            if is_replaced {
                self.0.retain(|own| own.flag().as_ref() != Some(flag));
            } else if !self.0.iter().any(|own| own.flag().as_ref() == Some(flag)) {
                self.push(flag);
            }
        }
    }

    /// `what` is a key, or `KEY=ITEM` for one item of a list: its value, or a header's or tool's name.
    pub fn unset(&mut self, what: &str) -> Result<(), Problem> {
        let (key, item) = flag_list::split_unset(what);
        let name = long_name(key).unwrap_or(key);
        let count = self.0.len();
        self.0
            .retain(|own| own.name() != name || item.is_some_and(|item| !own.is_item(item)));
        if self.0.len() < count {
            return Ok(());
        }
        let mut names: Vec<_> = self.0.iter().map(Setting::name).collect();
        names.dedup();
        let next = match did_you_mean(key, names.iter().copied()) {
            Some(suggestion) if !names.contains(&name) => suggestion,
            _ if names.is_empty() => HOW_TO_LIFT.into(),
            _ => format!("its keys are: {}; {HOW_TO_LIFT}", names.join(", ")),
        };
        let what = if item.is_some() {
            "item under the key"
        } else {
            "key"
        };
        let cause = format!(
            "the server's own table has no such {what}{}",
            quote_if_harmless(key)
        );
        Err(Problem::new(cause, next))
    }

    pub fn drop_private_settings(&mut self) {
        self.0.retain(|own| !own.is_private);
    }

    pub fn missing_from<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a Setting> {
        self.0.iter().filter(|own| !other.0.contains(own))
    }

    fn push(&mut self, flag: &Flag) {
        let same_flag = self.0.iter().rfind(|own| own.name() == flag.name);
        let mut setting = Setting {
            key: same_flag.map_or(flag.name.clone(), |own| own.key.clone()),
            value: flag.value.clone().map_or(true.into(), Value::from),
            is_private: false,
        };
        setting.is_private = setting.holds_secret();
        self.0.push(setting);
    }

    /// A tool cannot have two credentials, so one under `tools` makes way for the flag's.
    fn drop_tool_credential(&mut self, flag: &Flag) {
        let declaration = flag.declaration();
        if declaration.merge != Merge::ToolCredential {
            return;
        }
        let (tool, _) = declaration.split(flag.value.as_deref().unwrap_or_default());
        let tool = tool.trim_end_matches('=');
        self.0.retain_mut(|own| match own.value.get_mut(tool) {
            Some(Value::Object(members)) => {
                members.retain(|key, _| !key.starts_with("cap-"));
                !members.is_empty()
            }
            other => other.is_none(),
        });
    }
}

impl Setting {
    /// `key = value`, to be shown.
    pub fn masked(&self) -> String {
        let value = match &self.value {
            Value::String(_) if self.is_label() => self.value.to_string(),
            Value::String(_) => Value::from(self.mask(&mut Masker::default())).to_string(),
            // A tool's command may hold a secret, so only the tool is named.
            Value::Object(members) => {
                let names: Vec<_> = members.keys().map(String::as_str).collect();
                format!("{{ {} = … }}", names.join(", "))
            }
            other => other.to_string(),
        };
        let place = if self.is_private {
            "  # in a private file"
        } else {
            ""
        };
        format!("{} = {value}{place}", self.key)
    }

    fn holds_secret(&self) -> bool {
        let mut masker = Masker::default();
        self.mask(&mut masker);
        !masker.found.is_empty() && !self.is_label()
    }

    fn mask(&self, masker: &mut Masker) -> String {
        let text = self.value.as_str().unwrap_or_default();
        match self.flag() {
            Some(flag) if flag.name == URL => masker.url(text),
            Some(flag) => masker.flag_value(flag.declaration(), text),
            None => masker.whole(&self.key, text),
        }
    }

    /// Whether it is a header such as `X-Team: platform`.
    fn is_label(&self) -> bool {
        let is_header = self
            .flag()
            .is_some_and(|flag| flag.declaration().kind == Kind::Header);
        let header = self.value.as_str().and_then(|line| line.split_once(':'));
        is_header && header.is_some_and(|(name, _)| is_label_name(name))
    }

    fn is_item(&self, item: &str) -> bool {
        match self.value.as_str() {
            Some(text) => flag_list::is_item(text, item),
            None => self.value.get(item).is_some(),
        }
    }

    fn name(&self) -> &str {
        long_name(&self.key).unwrap_or(&self.key)
    }

    /// `None` for `false`, `[]`, a tool's table and an unknown key.
    fn flag(&self) -> Option<Flag> {
        let name = if self.key == URL {
            URL
        } else {
            long_name(&self.key)?
        };
        match &self.value {
            Value::Bool(true) => Some(Flag::switch(name)),
            Value::String(text) => Some(Flag::new(name, text)),
            Value::Number(number) => Some(Flag::new(name, number.to_string())),
            _ => None,
        }
    }
}

/// Between layers the parser settles these by taking the last. In one table only one can stay.
fn replaces(new: &Flag, old: &Flag) -> bool {
    let is_capability = |flag: &Flag| {
        let declaration = flag.declaration();
        declaration.merge == Merge::DefaultCredential && declaration.kind != Kind::Variable
    };
    (new.name == old.name && !new.repeats()) || (is_capability(new) && is_capability(old))
}

fn long_name(key: &str) -> Option<&'static str> {
    let mut definitions = flag_list::definitions();
    definitions
        .find(|flag| spellings(flag).any(|own| own == key))?
        .get_long()
}

fn one_member((name, value): (&String, &Value)) -> Value {
    Map::from_iter([(name.clone(), value.clone())]).into()
}
