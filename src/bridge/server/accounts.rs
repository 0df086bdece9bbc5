//! Who each route's calls run as, and what the server has given to that account alone.
//!
//! An account is whoever a route's credentials and the user's headers stand for. `credentials/`
//! notices when that changes, and `Server::change_account` ends all that was the old account's.

use std::collections::{BTreeMap, VecDeque};

use super::cookies::Jar;
use crate::bridge::calls::{Attempt, Call};
use crate::bridge::routes::Route;
use crate::bridge::terms::Generation;
use crate::bridge::time::Now;
use crate::channel::Cookie;
use crate::credential::Fingerprint;
use crate::rpc::{Message, Method};

const MAX_TASKS: usize = 65_536;

#[derive(Default)]
pub struct Accounts {
    by_route: BTreeMap<Route, Account>,
    /// The server's tasks that a tool's own credential has made, by their ids, oldest first.
    tasks: VecDeque<(Fingerprint, Route)>,
}

#[derive(Default)]
struct Account {
    generation: Generation,
    cookies: Jar,
}

// What other components may ask.
impl Accounts {
    pub fn generation(&self, route: Route) -> Generation {
        let account = self.by_route.get(&route);
        account.map_or(Generation::default(), |account| account.generation)
    }

    /// Whether the route has become another account's since this exchange of the call began.
    pub fn has_changed_since(&self, call: &Call, attempt: &Attempt) -> bool {
        self.generation(call.route()).account != attempt.account.account
    }

    /// The names and values to send to `path`.
    pub fn cookies(&self, route: Route, path: &str, now: Now) -> Vec<(&str, &str)> {
        let account = self.by_route.get(&route);
        account.map_or(Vec::new(), |account| account.cookies.matching(path, now))
    }

    /// For a request about a task: the route that made it, unless that is the default one.
    pub fn route_of_task(&self, request: &Message) -> Option<Route> {
        if !request.method()?.traits().is_about_a_task {
            return None;
        }
        let id = Fingerprint::of(&request.string_at(&["params", "taskId"])?);
        let (_, route) = self.tasks.iter().rfind(|(known, _)| *known == id)?;
        Some(*route)
    }
}

impl Accounts {
    /// A cookie may be as good as the credential that earned it, so it stays with that.
    pub(super) fn store_cookies(
        &mut self,
        call: &Call,
        attempt: &Attempt,
        cookies: Vec<Cookie>,
        now: Now,
    ) {
        let account = self.by_route.entry(call.route()).or_default();
        if account.generation != attempt.account {
            return;
        }
        for cookie in cookies {
            account.cookies.store(cookie, attempt.url.path(), now);
        }
    }

    pub(super) fn drop_cookies(&mut self, route: Route) {
        let account = self.by_route.entry(route).or_default();
        account.generation.jar += 1;
        account.cookies = Jar::default();
    }

    pub(super) fn replace(&mut self, route: Route) {
        self.drop_cookies(route);
        self.by_route.entry(route).or_default().generation.account += 1;
    }

    /// Notes the task that a tool's result names, in either era's design.
    pub(super) fn note_task(&mut self, call: &Call, reply: &Message) {
        let is_of_interest = call.route() != Route::DEFAULT || !self.tasks.is_empty();
        if !is_of_interest || !call.is(Method::CallTool) {
            return;
        }
        let in_legacy_design = reply.string_at(&["result", "task", "taskId"]);
        let Some(id) = in_legacy_design.or_else(|| reply.string_at(&["result", "taskId"])) else {
            return;
        };
        // Each session may count its tasks from one, so the newest of an id is the one meant.
        let id = Fingerprint::of(&id);
        self.tasks.retain(|(known, _)| *known != id);
        if call.route() != Route::DEFAULT {
            self.tasks.push_back((id, call.route()));
        }
        if self.tasks.len() > MAX_TASKS {
            self.tasks.pop_front();
        }
    }
}
