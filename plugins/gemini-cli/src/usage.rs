//! One `inference` for each response, however often its usage is written.

use asr_core::json::{Text, Value};
use asr_core::record::{CopiedFrom, Envelope, Inference, Model, Scope, Tokens, Usage, UsageSummary};
use asr_core::{Emitter, Result};

use crate::list::print;
use crate::log::Log;
use crate::message::Version;
use crate::stream::Position;

/// A response whose usage may still come.
pub struct Unmetered {
    message: usize,
    position: Position,
    envelope: Envelope<'static>,
    model: Option<Text<'static>>,
}

impl Log<'_> {
    pub fn usage(&mut self, version: &Version<'_>, out: &mut Emitter<'_>) -> Result<()> {
        let (message, tokens) = (version.message, version.value.get("tokens"));
        let known = &mut self.list.messages[message];
        if !tokens.exists() || known.tokens == Some(print(tokens.raw())) {
            tokens.mark_taken();
        }
        if !known.is_response {
            return Ok(());
        }
        let model = version.value.take::<Text<'_>>("model");
        if !tokens.exists() && !known.has_inference && self.unmetered.is_none() {
            let Envelope { ts, inference_id, copied_from, .. } = version.envelope.clone();
            let own = |text: Option<Text<'_>>| text.map(Text::into_owned);
            let copied_from = copied_from.map(|copy| CopiedFrom { session: own(copy.session), record: None });
            let envelope =
                Envelope { ts: own(ts), inference_id: own(inference_id), copied_from, ..Envelope::default() };
            self.unmetered = Some(Unmetered { message, position: self.stream.position, envelope, model: own(model) });
        } else if tokens.exists() && known.tokens.is_none() {
            known.tokens = Some(print(tokens.raw()));
            self.unmetered.take_if(|waiting| waiting.message == message);
            let (usage, model) = (usage(tokens), model_named(model));
            if std::mem::replace(&mut known.has_inference, true) {
                let late =
                    UsageSummary { scope: Scope::Response, cumulative: false, model, usage, ..Default::default() };
                self.stream.write(out, "usage", &version.envelope, late, tokens)?;
            } else {
                let inference = Inference { model, usage, ..Inference::default() };
                self.stream.write(out, "inference", &version.envelope, inference, tokens)?;
            }
        }
        Ok(())
    }

    /// Writes the inference of a response that got no usage.
    pub fn flush_unmetered(&mut self, out: &mut Emitter<'_>) -> Result<()> {
        let Some(Unmetered { message, position, envelope, model }) = self.unmetered.take() else { return Ok(()) };
        self.list.messages[message].has_inference = true;
        let current = std::mem::replace(&mut self.stream.position, position);
        let inference = Inference { model: model_named(model), ..Inference::default() };
        self.stream.write(out, "inference", &envelope, inference, Value::default())?;
        self.stream.position = current;
        Ok(())
    }
}

fn model_named(id: Option<Text<'_>>) -> Option<Model<'_>> {
    Model { id, ..Model::default() }.non_empty()
}

fn usage(tokens: Value<'_>) -> Option<Usage> {
    let (input, cache_read) = (tokens.take("input"), tokens.take("cached"));
    let (output, reasoning) = (tokens.take("output"), tokens.take("thoughts"));
    let counts = Tokens { input, cache_read, cache_write: None, output, reasoning }.with_reasoning_added();
    for (key, implied) in [("total", counts.total()), ("tool", Some(0))] {
        if tokens.peek(key) == implied {
            tokens.get(key).mark_taken();
        }
    }
    counts.into_usage()
}
