//! What readers compute from records, for any provider: the active path, the context, totals and call pairs.

mod calls;
mod conversation;
mod meter;
mod outline;
mod reading;
mod totals;
mod transcript;
mod tree;

pub use calls::Calls;
pub use conversation::{ContextStep, Conversation, Step};
pub use meter::Meter;
pub use reading::{call_input, is_added, is_injected, reasoning, result_text};
pub use totals::Totals;
pub use transcript::Transcript;
pub use tree::nest;
