//! What the threads of one home share.

use std::ops::ControlFlow;
use std::sync::{Arc, OnceLock};

use asr_core::lines::LineFormat;
use foldhash::HashMap;

use crate::ancestors::Asked;
use crate::native::Native;
use crate::outline::Outline;
use crate::rollout::Rollout;

pub struct Home {
    pub format: LineFormat,
    /// A store exists but could not be read.
    pub has_broken_store: bool,
    pub families: OnceLock<crate::resumed::Families>,
    /// By thread, each one's first segment before its reverts.
    segments: Vec<Arc<Segment>>,
    reverts: HashMap<String, Arc<Segment>>,
}

/// A rollout, and what other threads need to know of it. That is read at most once, however many ask.
pub struct Segment {
    pub rollout: Rollout,
    pub outline: OnceLock<Box<Outline>>,
    pub has_endless_chain: OnceLock<bool>,
    pub asked: OnceLock<Box<Asked>>,
    /// Neither its thread nor any ancestor ever asked a question.
    pub is_quiet: OnceLock<()>,
}

impl Segment {
    pub fn new(rollout: Rollout) -> Arc<Self> {
        let (outline, has_endless_chain, asked, is_quiet) = Default::default();
        Arc::new(Self { rollout, outline, has_endless_chain, asked, is_quiet })
    }
}

impl Home {
    /// `segments` must be in the order of their [keys](Rollout::key).
    pub fn new(segments: Vec<Arc<Segment>>, format: LineFormat, has_broken_store: bool) -> Self {
        let reverts = segments.iter().rev().filter(|segment| segment.rollout.is_revert());
        let reverts = reverts.map(|segment| (segment.rollout.id.clone(), segment.clone())).collect();
        Self { format, has_broken_store, families: OnceLock::new(), segments, reverts }
    }

    pub fn segment(&self, rollout_id: &str) -> Option<&Arc<Segment>> {
        let first = self.segments_of(rollout_id).first().filter(|segment| !segment.rollout.is_revert());
        first.or_else(|| self.reverts.get(rollout_id))
    }

    pub fn rollouts(&self) -> impl Iterator<Item = &Rollout> {
        self.segments.iter().map(|segment| &segment.rollout)
    }

    pub fn segments_of(&self, thread: &str) -> &[Arc<Segment>] {
        let rest = &self.segments[self.segments.partition_point(|segment| *segment.rollout.thread < *thread)..];
        &rest[..rest.partition_point(|segment| segment.rollout.thread == thread)]
    }

    /// Looks through a rollout's lines, and returns whether they could be read.
    pub fn skim(&self, rollout: &Rollout, mut visit: impl FnMut(&Native<'_>) -> ControlFlow<()>) -> bool {
        !rollout.is_document() && self.format.skim(&rollout.source, |line| visit(&Native::new(line))).is_ok()
    }
}
