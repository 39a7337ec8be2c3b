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
    segments: HashMap<String, Arc<Segment>>,
    threads: HashMap<String, Vec<Arc<Segment>>>,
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
    pub fn new<'s>(
        segments: impl Iterator<Item = &'s Arc<Segment>>,
        format: LineFormat,
        has_broken_store: bool,
    ) -> Self {
        let (families, by_id, threads) = Default::default();
        let mut home = Self { format, has_broken_store, families, segments: by_id, threads };
        for segment in segments {
            home.segments.entry(segment.rollout.id.clone()).or_insert_with(|| segment.clone());
            home.threads.entry(segment.rollout.thread.clone()).or_default().push(segment.clone());
        }
        home
    }

    pub fn segment(&self, rollout_id: &str) -> Option<&Arc<Segment>> {
        self.segments.get(rollout_id)
    }

    pub fn rollouts(&self) -> impl Iterator<Item = &Rollout> {
        self.segments.values().map(|segment| &segment.rollout)
    }

    pub fn segments_of(&self, thread: &str) -> &[Arc<Segment>] {
        self.threads.get(thread).map_or(&[], Vec::as_slice)
    }

    /// Looks through a rollout's lines, and returns whether they could be read.
    pub fn skim(&self, rollout: &Rollout, mut visit: impl FnMut(&Native<'_>) -> ControlFlow<()>) -> bool {
        !rollout.is_document() && self.format.skim(&rollout.source, |line| visit(&Native::new(line))).is_ok()
    }
}
