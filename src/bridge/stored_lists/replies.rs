//! Makes the host's reply from a stored result, and the result to store from the server's opening.

use serde_json::json;

use super::store::Key;
use crate::bridge::context::View;
use crate::bridge::server::Server;
use crate::bridge::terms::Era;
use crate::bridge::translate::{legacy_host, modern_host};
use crate::rpc::{Id, Json, JsonBuf, List, Message};

pub fn as_reply(id: &Id, key: &Key, result: JsonBuf) -> Message {
    if key.era == Era::Legacy {
        return Message::result(id, result);
    }
    let reply = Message::result(id, result.with(&["ttlMs"], json!(0)));
    modern_host::modern_reply(Some(&key.method), reply)
}

/// What the host would have got from the server that has now answered. `None` for a modern
/// server's `server/discover`, which is fetched anew like a list.
pub fn fresh_opening_result(key: &Key, server: &Server, view: &View<'_>) -> Option<JsonBuf> {
    let initialize_result = server.sessions().initialize_result();
    match (key.era, server.era().is_modern()) {
        (Era::Legacy, false) => Some(legacy_host::in_legacy_revision(
            initialize_result,
            &key.variant,
        )),
        (Era::Legacy, true) => {
            let name = view.config.server.host_str();
            Some(legacy_host::initialize_result(
                server.era().discovery()?,
                &key.variant,
                name,
            ))
        }
        (Era::Modern, false) => Some(modern_host::discover_result(initialize_result)),
        (Era::Modern, true) => None,
    }
}

/// Says that each list can change, so that the host listens for what we find on connecting.
pub fn with_list_changes(mut opening: JsonBuf) -> JsonBuf {
    for list in List::ALL {
        if capabilities(&opening).get(list.name()).is_some() {
            opening = opening.with(&["capabilities", list.name(), "listChanged"], json!(true));
        }
    }
    opening
}

pub fn capabilities(opening: &JsonBuf) -> Json<'_> {
    opening.view().get("capabilities").unwrap_or(Json::EMPTY)
}
