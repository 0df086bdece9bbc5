//! A modern server's questions for a legacy host.
//!
//! The server answers a call with `input_required`. Each input becomes a request to the host, and
//! once all are answered, the call goes out again with the answers. That is one round.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};

use super::asker::abandon_call;
use crate::bridge::calls::{Call, Change, RoundInput, SafeToResend};
use crate::bridge::context::Context;
use crate::bridge::effects::Effect;
use crate::bridge::events::Ending;
use crate::bridge::terms::Ticket;
use crate::bridge::translate::legacy_host::request_for;
use crate::bridge::translate::modern_host::is_url_elicitation;
use crate::rpc::{Failure, Id, Json, JsonBuf, Message, Stage, code, excerpt};

const MAX_ROUNDS: u32 = 16;
const MAX_INPUTS: usize = 64;
/// A server that asks for nothing is only saying "not yet". The pause grows by this each round.
const POLL_PAUSE: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Rounds {
    rounds: BTreeMap<Ticket, Round>,
}

#[derive(Default)]
struct Round {
    number: u32,
    /// Our requests that the host has yet to answer, each with the server's key for that input.
    unanswered: BTreeMap<Id, String>,
    input: RoundInput,
}

impl Rounds {
    pub fn is_open(&self, id: &Id) -> bool {
        self.rounds
            .values()
            .any(|round| round.unanswered.contains_key(id))
    }

    pub fn holds_up(&self, ticket: Ticket) -> bool {
        self.rounds
            .get(&ticket)
            .is_some_and(|round| !round.unanswered.is_empty())
    }

    /// Begins a round, for a call whose `reply` is `input_required`.
    pub fn begin(
        &mut self,
        call: &Call,
        reply: &Message,
        proof: SafeToResend,
        cx: &mut Context<'_>,
    ) {
        let listed = reply
            .at(&["result", "inputRequests"])
            .unwrap_or(Json::EMPTY);
        let inputs: Vec<_> = listed.members().take(MAX_INPUTS + 1).collect();
        let round = self.rounds.entry(call.ticket()).or_default();
        round.number += 1;
        if round.number > MAX_ROUNDS || inputs.len() > MAX_INPUTS {
            cx.fail(call, too_demanding());
            return;
        }
        if cx.host.has_left() && !inputs.is_empty() {
            abandon_call(call, cx);
            return;
        }
        if let Some(error) = urls_that_cannot_be_offered(reply, cx) {
            cx.finish(call, Ending::Reply(error));
            return;
        }
        cx.change(call, Change::AwaitInput(proof));
        round.input.request_state = reply.at(&["result", "requestState"]).map(Json::to_buf);
        if inputs.is_empty() {
            let input = std::mem::take(&mut round.input);
            cx.change(call, Change::NextRound(input, POLL_PAUSE * round.number));
        }
        for (key, input) in inputs {
            let id = cx.fresh_id();
            cx.publish(&request_for(input, &id));
            round
                .unanswered
                .insert(id, key.string().unwrap_or_default().into_owned());
        }
    }

    /// Takes the host's answer. Returns false if no round has asked for it.
    pub fn take_answer(&mut self, id: &Id, answer: &Message, cx: &mut Context<'_>) -> bool {
        for (ticket, round) in &mut self.rounds {
            if let Some(key) = round.unanswered.remove(id) {
                round.take_answer(*ticket, &key, answer, cx);
                return true;
            }
        }
        false
    }

    /// Takes back the requests that the host has not answered.
    pub fn call_ended(&mut self, ticket: Ticket, cx: &mut Context<'_>) {
        let Some(round) = self.rounds.remove(&ticket) else {
            return;
        };
        for id in round.unanswered.keys() {
            cx.withdraw_request(id);
        }
    }

    pub fn abandon_all(&mut self, cx: &mut Context<'_>) {
        for (ticket, round) in &mut self.rounds {
            if !round.unanswered.is_empty()
                && let Some(call) = cx.calls.get(*ticket)
            {
                round.unanswered.clear();
                abandon_call(call, cx);
            }
        }
    }
}

impl Round {
    fn take_answer(&mut self, ticket: Ticket, key: &str, answer: &Message, cx: &mut Context<'_>) {
        let Some(result) = answer.at(&["result"]) else {
            // The modern era cannot send an error in place of an input, so the call ends with it.
            let reason = excerpt(&answer.string_at(&["error", "message"]).unwrap_or_default());
            let message =
                format!("the host could not give the input that the server asked for: {reason}");
            let error = answer
                .clone()
                .edited(|json| json.with(&["error", "message"], Value::from(message)));
            cx.request(Effect::Answer(ticket, error));
            return;
        };
        let earlier = self
            .input
            .responses
            .as_ref()
            .map_or(Json::EMPTY, JsonBuf::view);
        self.input.responses = Some(earlier.with(&[key], result));
        if self.unanswered.is_empty() {
            let input = std::mem::take(&mut self.input);
            cx.request(Effect::Change(
                ticket,
                Change::NextRound(input, Duration::ZERO),
            ));
        }
    }
}

/// Error -32042, if the inputs hold a URL elicitation and the host has none. Its user can still
/// open the address by hand.
fn urls_that_cannot_be_offered(reply: &Message, cx: &Context<'_>) -> Option<Message> {
    let inputs = reply.at(&["result", "inputRequests"])?.members();
    let params = inputs.filter_map(|(_, input)| input.get("params"));
    let urls: Vec<Json<'_>> = params
        .filter(|params| is_url_elicitation(*params))
        .collect();
    if urls.is_empty() || cx.host.can_open_urls() {
        return None;
    }
    let error = json!({"code": code::URL_ELICITATION_REQUIRED, "message": "The call needs a step in a browser."});
    let error = JsonBuf::from(error).with(&["data", "elicitations"], JsonBuf::array(urls));
    Some(Message::error(reply.id()?, error))
}

fn too_demanding() -> Failure {
    let cause = format!(
        "the server asked for input more than {MAX_ROUNDS} times, or for more than {MAX_INPUTS} things at once"
    );
    Failure::new(Stage::ResponseBody, cause, "tell the server's operator").measured(MAX_ROUNDS)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bridge::testing::*;

    #[test]
    fn the_call_goes_out_again_with_the_answers_and_the_servers_state() {
        let mut rig = Rig::with(|config| config.era = Some(Era::Modern));
        let mut rounds = Rounds::default();
        let call = rig.tool_call("a");
        let inputs = json!({"name": {"method": "elicitation/create", "params": {}}});
        let needs =
            json!({"resultType": "input_required", "requestState": "abc", "inputRequests": inputs});
        let ended = rig.exchange(call, 200, result(needs));
        let proof = rig.call(call).safe_to_resend(&ended).unwrap();
        rig.on(call, |call, _, cx| {
            rounds.begin(call, ended.ending.result().unwrap(), proof, cx)
        });
        rig.apply_effects();
        assert!(!rig.call(call).is_due(rig.shared.now));

        let asked = Id::try_from(rig.published()[0]["id"].to_string()).unwrap();
        let answer = Message::result(&asked, json!({"action": "accept"}));
        rounds.take_answer(&asked, &answer, &mut rig.shared.context());
        rig.apply_effects();
        let input = rig.call(call).input().unwrap();
        assert_eq!(value(input.request_state.as_ref().unwrap()), "abc");
        assert_eq!(
            value(input.responses.as_ref().unwrap())["name"]["action"],
            "accept"
        );
    }
}
