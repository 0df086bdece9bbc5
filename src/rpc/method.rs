//! The MCP methods that the bridge treats specially, and the traits of each in one table.

/// Declares the enum, and each method's name on the wire and its traits.
macro_rules! methods {
    ($($variant:ident = $name:literal => $traits:expr,)*) => {
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub enum Method {
            $($variant,)*
            /// Any other method. It is carried like any other message.
            Other(String),
        }

        impl Method {
            pub fn name(&self) -> &str {
                match self {
                    $(Self::$variant => $name,)*
                    Self::Other(name) => name,
                }
            }

            pub fn traits(&self) -> Traits {
                match self {
                    $(Self::$variant => $traits,)*
                    Self::Other(_) if self.is_list() => READ.cacheable(),
                    Self::Other(_) => PLAIN,
                }
            }
        }

        impl From<&str> for Method {
            fn from(name: &str) -> Self {
                match name {
                    $($name => Self::$variant,)*
                    _ => Self::Other(name.to_owned()),
                }
            }
        }
    };
}

methods! {
    Initialize = "initialize" => READ,
    Discover = "server/discover" => READ.traffic(Traffic::Control),
    Ping = "ping" => READ.traffic(Traffic::Control),
    ListTools = "tools/list" => READ.cacheable(),
    CallTool = "tools/call" => PLAIN.named_by("name"),
    ListPrompts = "prompts/list" => READ.cacheable(),
    GetPrompt = "prompts/get" => READ.named_by("name"),
    ListResources = "resources/list" => READ.cacheable(),
    ListResourceTemplates = "resources/templates/list" => READ.cacheable(),
    ReadResource = "resources/read" => READ.named_by("uri").cacheable(),
    Subscribe = "resources/subscribe" => PLAIN,
    Unsubscribe = "resources/unsubscribe" => PLAIN,
    Listen = "subscriptions/listen" => PLAIN.traffic(Traffic::Stream),
    Complete = "completion/complete" => READ,
    SetLogLevel = "logging/setLevel" => PLAIN,

    // Tasks, in the design of 2025-11-25 and in the extension.
    GetTask = "tasks/get" => READ.about_a_task(),
    GetTaskResult = "tasks/result" => READ.about_a_task(),
    UpdateTask = "tasks/update" => PLAIN.about_a_task(),
    CancelTask = "tasks/cancel" => PLAIN.about_a_task(),

    // The events extension. Only the host knows the cursor from which a broken stream goes on.
    PollEvents = "events/poll" => READ.named_by("name"),
    StreamEvents = "events/stream" => PLAIN.named_by("name").traffic(Traffic::Stream),
    SubscribeToEvents = "events/subscribe" => PLAIN.named_by("name"),
    UnsubscribeFromEvents = "events/unsubscribe" => PLAIN.named_by("name"),

    // The skills extension.
    GetSkill = "skills/get" => READ.cacheable(),
    ReadDirectory = "resources/directory/read" => READ.cacheable(),

    // The server's requests, and the notifications of both sides.
    Elicit = "elicitation/create" => PLAIN,
    CreateMessage = "sampling/createMessage" => PLAIN,
    ListRoots = "roots/list" => PLAIN,
    Initialized = "notifications/initialized" => PLAIN,
    Cancelled = "notifications/cancelled" => PLAIN,
    Progress = "notifications/progress" => PLAIN,
    LogMessage = "notifications/message" => PLAIN,
    ListenAcknowledged = "notifications/subscriptions/acknowledged" => PLAIN,
    ToolsChanged = "notifications/tools/list_changed" => PLAIN,
    PromptsChanged = "notifications/prompts/list_changed" => PLAIN,
    ResourcesChanged = "notifications/resources/list_changed" => PLAIN,
    ResourceUpdated = "notifications/resources/updated" => PLAIN,
    RootsChanged = "notifications/roots/list_changed" => PLAIN,
    ElicitationComplete = "notifications/elicitation/complete" => PLAIN,
    TaskStatus = "notifications/tasks/status" => PLAIN,
}

/// How the bridge carries a method's requests.
#[derive(Clone, Copy)]
pub struct Traits {
    /// Whether it changes nothing at the server, so that sending it twice does no harm.
    pub is_read_only: bool,
    pub traffic: Traffic,
    /// The parameter that a modern request mirrors in its `Mcp-Name` header.
    pub name_param: Option<&'static str>,
    /// Whether it takes the route of the call that made the task in its `taskId`.
    pub is_about_a_task: bool,
    /// Whether a modern result has to have `ttlMs` and `cacheScope`.
    pub is_cacheable: bool,
}

/// The kind of lane that a request takes.
#[derive(Clone, Copy)]
pub enum Traffic {
    Call,
    /// It must not wait behind calls.
    Control,
    /// It stays open until the host cancels it, so it has no time limit.
    Stream,
}

const PLAIN: Traits = Traits {
    is_read_only: false,
    traffic: Traffic::Call,
    name_param: None,
    is_about_a_task: false,
    is_cacheable: false,
};

const READ: Traits = Traits {
    is_read_only: true,
    ..PLAIN
};

impl Traits {
    fn traffic(self, traffic: Traffic) -> Self {
        Self { traffic, ..self }
    }

    fn named_by(self, param: &'static str) -> Self {
        Self {
            name_param: Some(param),
            ..self
        }
    }

    fn about_a_task(self) -> Self {
        Self {
            is_about_a_task: true,
            ..self.named_by("taskId")
        }
    }

    fn cacheable(self) -> Self {
        Self {
            is_cacheable: true,
            ..self
        }
    }
}

impl Method {
    /// Whether it asks for a list. That includes the lists of extensions that we do not know.
    pub fn is_list(&self) -> bool {
        self.name().ends_with("/list")
    }

    pub fn is_read_only(&self) -> bool {
        self.traits().is_read_only
    }

    /// The list that a request fetches.
    pub fn fetched_list(&self) -> Option<List> {
        match self {
            Self::ListTools => Some(List::Tools),
            Self::ListPrompts => Some(List::Prompts),
            Self::ListResources | Self::ListResourceTemplates => Some(List::Resources),
            _ => None,
        }
    }

    /// The member of a list's page that holds its items.
    pub fn items_key(&self) -> Option<&'static str> {
        match self {
            Self::ListResourceTemplates => Some("resourceTemplates"),
            _ => self.fetched_list().map(List::name),
        }
    }

    /// The list that a notification says has changed.
    pub fn changed_list(&self) -> Option<List> {
        List::ALL.into_iter().find(|list| list.changed() == *self)
    }
}

/// One of a server's lists that can change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum List {
    Tools,
    Prompts,
    Resources,
}

impl List {
    pub const ALL: [Self; 3] = [Self::Tools, Self::Prompts, Self::Resources];

    /// Its key among the server's capabilities.
    pub fn name(self) -> &'static str {
        match self {
            Self::Tools => "tools",
            Self::Prompts => "prompts",
            Self::Resources => "resources",
        }
    }

    /// The notification which says that it has changed.
    pub fn changed(self) -> Method {
        match self {
            Self::Tools => Method::ToolsChanged,
            Self::Prompts => Method::PromptsChanged,
            Self::Resources => Method::ResourcesChanged,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_survives_parsing() {
        assert_eq!(Method::from("tools/call"), Method::CallTool);
        for name in ["tools/call", "Tools/Call", "vendor/thing", ""] {
            assert_eq!(Method::from(name).name(), name);
        }
    }

    #[test]
    fn an_unknown_method_is_read_only_only_if_it_is_a_list() {
        assert!(Method::from("tasks/list").is_read_only());
        assert!(!Method::from("vendor/thing").is_read_only());
        assert!(!Method::CallTool.is_read_only());
    }
}
