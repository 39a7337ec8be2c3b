//! A response takes one line for each block, and every line repeats its usage. It is counted once.

use asr_core::copies::Key;
use asr_core::coverage::Fate;
use asr_core::json::{Number, Text, Value};
use asr_core::record::{
    Activity, Author, Body, Cost, Failure, Inference, Message, Model, Role, Scope, State, StopReason, Tokens,
    UsageSummary,
};
use asr_core::tree::{Entry, Link, Tree};
use asr_core::{Emitter, Result};
use foldhash::HashMap;

use crate::content::{part, parts};
use crate::results::server_result;
use crate::session::{Mapper, has_results};
use crate::{is_response, key_of};

/// A response that more lines may follow.
struct Open {
    key: Option<Key>,
    /// Its first line, with the time of its last.
    entry: Entry<'static>,
    tokens: Tokens,
    inference: Inference<'static>,
    has_calls: bool,
}

#[derive(Default)]
pub(crate) struct Responses {
    open: Option<Open>,
    /// The usage of the last line, as written.
    last_usage: String,
    /// The output tokens that were written for each response so far.
    counted: HashMap<Key, u64>,
    pub has_cost: bool,
}

/// Input, cache reads and cache writes are disjoint counts.
pub(crate) fn tokens(usage: Value<'_>) -> Tokens {
    let tokens = Tokens {
        input: usage.take("input_tokens"),
        cache_read: usage.take("cache_read_input_tokens"),
        cache_write: usage.take("cache_creation_input_tokens"),
        output: usage.take("output_tokens"),
        reasoning: usage.get("output_tokens_details").take("thinking_tokens"),
    };
    tokens.with_cache_added()
}

impl Responses {
    pub fn has_calls(&self) -> bool {
        self.open.as_ref().is_some_and(|open| open.has_calls)
    }

    /// Returns whether the line continues the open response.
    fn add(&mut self, out: &mut Emitter<'_>, tree: &mut Tree, entry: &mut Entry<'_>) -> Result<bool> {
        let line = entry.line.value;
        let message = line.get("message");
        let (id, usage) = (message.get("id").or(line.get("requestId")), message.get("usage"));
        entry.inference_id = id.claim().or_else(|| line.peek("uuid"));
        let (key, tokens) = (key_of(id), tokens(usage));
        // Proxies give every response the same ID, and then only the input tells them apart.
        let has_same_input =
            |open: &Open| open.tokens.input.min(tokens.input) <= Some(0) || open.tokens.input == tokens.input;
        let continues = key.is_some() && self.open.as_ref().is_some_and(|open| open.key == key && has_same_input(open));
        if !continues {
            self.close(out, tree)?;
        }
        if continues && usage.raw() == self.last_usage {
            usage.mark_taken();
        } else {
            usage.raw().clone_into(&mut self.last_usage);
        }
        let own = |text: Option<Text<'_>>| text.map(Text::into_owned);
        let (id, requested) = (message.take("model"), line.take("requestedModel"));
        let open = self.open.get_or_insert_with(|| {
            let model = Model { id: own(id), requested: own(requested), ..Model::default() }.non_empty();
            let inference = Inference { model, ..Inference::default() };
            Open { key, entry: entry.detached(), tokens, inference, has_calls: false }
        });
        open.entry.ts = own(entry.ts.clone());
        if (tokens.output, tokens.input) > (open.tokens.output, open.tokens.input) {
            open.tokens = tokens;
        }
        if let Some(reason) = message.take::<Text<'_>>("stop_reason") {
            open.inference.stop_reason = Some(reason.into_owned());
        }
        if let Some(amount) = line.take::<Number<'_>>("costUSD") {
            open.inference.cost = Some(Cost::estimated_dollars(amount.into_owned()));
            self.has_cost = true;
        }
        open.has_calls |= message.get("content").items().any(|block| block.get("type").tag() == "tool_use");
        Ok(continues)
    }

    /// Writes the open response's `inference`. Of one that was closed before, only further output counts.
    pub fn close(&mut self, out: &mut Emitter<'_>, tree: &mut Tree) -> Result<()> {
        let Some(Open { key, entry, tokens, mut inference, .. }) = self.open.take() else { return Ok(()) };
        let output = tokens.output.unwrap_or(0);
        let identity = key.map(|key| Key::of_facts([key.into(), tokens.input.unwrap_or(0)].map(u64::to_le_bytes)));
        if let Some(counted) = identity.and_then(|identity| self.counted.get_mut(&identity)) {
            let further = Tokens { output: Some(output.saturating_sub(*counted)), ..Tokens::default() };
            *counted = output.max(*counted);
            let Some(usage) = further.into_usage() else { return Ok(()) };
            let rest = UsageSummary {
                scope: Scope::Response,
                model: inference.model,
                usage: Some(usage),
                ..Default::default()
            };
            return entry.write_beside(out, "inference", rest);
        }
        self.counted.extend(identity.map(|identity| (identity, output)));
        inference.usage = tokens.into_usage();
        if inference.stop_reason.is_none() {
            inference.partial = Some(true);
            tree.declare_lost("usage");
        }
        entry.write_beside(out, "inference", inference)
    }
}

impl Mapper<'_> {
    /// All that has to be done with a line of the tree where only tokens are wanted.
    pub(crate) fn count_usage(&mut self, out: &mut Emitter<'_>, entry: &mut Entry<'_>, kind: &str) -> Result<()> {
        let line = entry.line.value;
        if is_response(line) {
            self.responses.add(out, &mut self.tree, entry)?;
        } else if kind == "user" && !has_results(line.get("message").get("content")) {
            self.responses.close(out, &mut self.tree)?;
        }
        Ok(())
    }

    pub(crate) fn map_assistant<'a>(&mut self, out: &mut Emitter<'_>, entry: &mut Entry<'a>) -> Result<Fate> {
        let line = entry.line.value;
        let message = line.get("message");
        if !message.exists() {
            return self.keep_aside(out, entry, Fate::Unknown);
        }
        message.take_tag("role");
        message.take_tag("type");
        if !is_response(line) {
            return self.map_synthetic(out, entry);
        }
        let continues = self.responses.add(out, &mut self.tree, entry)?;
        let said = |content| -> Body<'a> {
            let author = Some(Author::Model);
            Message { role: Role::Assistant, author, content: Some(content), ..Message::default() }.into()
        };
        let (mut bodies, mut further) = (Vec::new(), Vec::new());
        for block in message.get("content").items() {
            bodies.push(match block.get("type").tag() {
                "tool_use" | "server_tool_use" => self.tools.call(self.log, block, &mut further).into(),
                kind if kind.ends_with("_tool_result") => server_result(block).into(),
                _ => said(vec![part(block)]),
            });
        }
        if bodies.is_empty() {
            bodies.push(said(parts(message.get("content"))));
        }
        bodies.append(&mut further);
        self.write(out, entry, if continues { Link::Part } else { Link::Child }, bodies)
    }

    /// A filler reply is sent to the model. An API error is not, and ends the turn.
    fn map_synthetic(&mut self, out: &mut Emitter<'_>, entry: &mut Entry<'_>) -> Result<Fate> {
        let line = entry.line.value;
        self.responses.close(out, &mut self.tree)?;
        let message = Message::injected(Role::Assistant, parts(line.get("message").get("content")));
        let is_error = line.take("isApiErrorMessage") == Some(true);
        let stop = is_error.then(|| {
            let text = message.parts().first().and_then(|part| part.as_text()).map(|text| text.clone().into_owned());
            let error = Some(Failure { message: text, code: line.take("apiErrorStatus") });
            State { state: Activity::Idle, stop_reason: Some(StopReason::Error), error, ..State::default() }.into()
        });
        entry.in_context &= !is_error;
        self.write(out, entry, Link::Child, [message.into()].into_iter().chain(stop))?;
        line.get("message").mark_taken();
        Ok(Fate::Mapped)
    }
}
