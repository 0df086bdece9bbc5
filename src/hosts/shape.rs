//! Which members of an entry hold its program, its arguments and its variables.

use serde_json::{Map, Value};

#[derive(PartialEq)]
pub struct Shape {
    /// The member that holds the other three, if they are not in the entry itself.
    pub parent: Option<&'static str>,
    pub program: &'static str,
    /// `None` if the program and its arguments are one list.
    pub args: Option<&'static str>,
    pub variables: &'static str,
}

impl Shape {
    pub const COMMON: Self = Self {
        parent: None,
        program: "command",
        args: Some("args"),
        variables: "env",
    };

    pub fn program_in<'a>(&self, entry: &'a Value) -> Option<&'a str> {
        let member = self.member(entry, self.program);
        match self.args {
            Some(_) => member.as_str(),
            None => member[0].as_str(),
        }
    }

    pub fn args_in<'a>(&self, entry: &'a Value) -> &'a [Value] {
        let (key, first) = match self.args {
            Some(key) => (key, 0),
            None => (self.program, 1),
        };
        let items = self.member(entry, key).as_array();
        items
            .and_then(|items| items.get(first..))
            .unwrap_or_default()
    }

    pub fn member<'a>(&self, entry: &'a Value, key: &str) -> &'a Value {
        match self.parent {
            Some(parent) => &entry[parent][key],
            None => &entry[key],
        }
    }

    /// The keys that lead from the entry to one of the three members.
    pub fn keys_of(&self, key: &str) -> Vec<String> {
        let keys = self.parent.into_iter().chain([key]);
        keys.map(String::from).collect()
    }

    /// The members that make an entry run `program`. With `None`, it has no list of arguments.
    pub fn running(&self, program: &str, args: Option<Vec<Value>>) -> Value {
        let mut members = Map::new();
        if let Some(key) = self.args {
            members.insert(self.program.into(), program.into());
            if let Some(args) = args {
                members.insert(key.into(), args.into());
            }
        } else {
            let mut words = vec![Value::from(program)];
            words.extend(args.unwrap_or_default());
            members.insert(self.program.into(), words.into());
        }
        nest(self.parent.as_slice(), members.into())
    }
}

/// `value` inside one object for each key, the first key outermost.
pub fn nest(keys: &[impl AsRef<str>], mut value: Value) -> Value {
    for key in keys.iter().rev() {
        value = Map::from_iter([(key.as_ref().to_owned(), value)]).into();
    }
    value
}

/// The value that `keys` lead to, or null.
pub fn at<'a>(root: &'a Value, keys: &[String]) -> &'a Value {
    keys.iter().fold(root, |value, key| &value[key])
}
