//! Progress and the closing summary, on standard error.

use std::io::IsTerminal;

use anyhow::{Result, ensure};
use asr_core::source::SourceStatus;
use indicatif::{ProgressBar, ProgressStyle};

use super::{Verdict, terminal};
use crate::Session;
use crate::outcome::{Outcome, Progress};
use crate::spell::count;

/// A list of more problems than this is cut short.
const MOST_NAMED: usize = 20;

/// Drawn only on a terminal, and cleared when dropped.
pub struct Bar(Option<ProgressBar>);

impl Bar {
    pub fn new() -> Self {
        let style = || ProgressStyle::with_template("{bar:40} {decimal_bytes}/{decimal_total_bytes}, {eta} left").ok();
        Self(
            std::io::stderr()
                .is_terminal()
                .then(style)
                .flatten()
                .map(|style| ProgressBar::no_length().with_style(style)),
        )
    }
}

impl Progress for Bar {
    fn begin(&self, sessions: &[&Session]) {
        self.0.iter().for_each(|bar| {
            bar.set_length(sessions.iter().fold(0, |total, session| session.size().saturating_add(total)))
        });
    }

    fn advance(&self, bytes: u64) {
        self.0.iter().for_each(|bar| bar.inc(bytes));
    }

    fn waiting_for(&self, holder: &str) {
        terminal::note(&format!("Waiting for {holder}, which holds the archive's lock."));
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        self.0.iter().for_each(ProgressBar::finish_and_clear);
    }
}

/// Closes a query. Gaps and drift are for `convert` and `coverage` to report; what is missing from the answer is named.
pub fn query(outcome: &Outcome, found_nothing: bool) -> Result<Verdict> {
    failures(outcome);
    ensure!(!found_nothing || outcome.has_failed(), "found no session; check --from, --provider and the filters");
    Ok(Verdict::unless(outcome.has_failed()))
}

/// Names everything that went wrong or looked new.
pub fn problems(outcome: &Outcome) {
    let gaps = outcome.gaps.iter().map(|(session, gaps)| format!("{session} has {}", count(*gaps, "gap")));
    name_some(gaps.collect(), terminal::warning);
    for (provider, types) in &outcome.unknown_types {
        let types = types.iter().map(String::as_str).collect::<Vec<_>>().join(", ");
        terminal::warning(&format!(
            "{provider} has line types that this version does not know, kept as vendor records: {types}"
        ));
    }
    name_some(notices(outcome, SourceStatus::Missing, "is missing"), terminal::warning);
    failures(outcome);
}

fn failures(outcome: &Outcome) {
    name_some(notices(outcome, SourceStatus::Unidentified, "is unidentified"), terminal::error);
    name_some(notices(outcome, SourceStatus::Unreadable, "is unreadable"), terminal::error);
    name_some(outcome.failures.clone(), terminal::error);
}

fn notices(outcome: &Outcome, status: SourceStatus, label: &str) -> Vec<String> {
    let matching = outcome.notices.iter().filter(|notice| notice.status == status);
    matching.map(|notice| format!("{} {label}: {}", notice.path.display(), notice.detail)).collect()
}

fn name_some(mut messages: Vec<String>, say: fn(&str)) {
    // Sessions finish in any order.
    messages.sort_unstable();
    messages.iter().take(MOST_NAMED).for_each(|message| say(message));
    if messages.len() > MOST_NAMED {
        say(&format!("and {} more like these", messages.len() - MOST_NAMED));
    }
}
