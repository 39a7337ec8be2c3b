//! A file change as a unified diff.

use std::fmt::Write;

use asr_core::json::Text;
use asr_core::record::{FileChange, FileOp};

pub struct Diff {
    pub text: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Line {
    /// Before the first hunk.
    Header,
    Hunk,
    Added,
    Removed,
    Context,
}

impl Diff {
    /// The recorded patch, else the difference of the recorded contents. `None` if one side is unknown.
    pub fn of(change: &FileChange<'_>) -> Option<Self> {
        if let Some(patch) = change.patch.as_ref().filter(|patch| !patch.is_empty()) {
            return Some(Self { text: patch.decode().into_owned() });
        }
        let nothing = Text::default();
        let before = change.before.as_ref().or((change.op == Some(FileOp::Create)).then_some(&nothing))?;
        let after = change.after.as_ref().or((change.op == Some(FileOp::Delete)).then_some(&nothing))?;
        Some(Self { text: one_hunk(&before.decode(), &after.decode()) })
    }

    pub fn lines(&self) -> impl Iterator<Item = (Line, &str)> {
        let mut is_header = self.text.starts_with("@@") || self.text.contains("\n@@");
        self.text.lines().map(move |line| {
            is_header &= !line.starts_with("@@");
            let kind = match line.as_bytes() {
                _ if is_header => Line::Header,
                [b'@', b'@', ..] => Line::Hunk,
                [b'+', ..] => Line::Added,
                [b'-', ..] => Line::Removed,
                _ => Line::Context,
            };
            (kind, line)
        })
    }

    pub fn added_and_removed(&self) -> (u64, u64) {
        self.lines().fold((0, 0), |(added, removed), (kind, _)| {
            (added + u64::from(kind == Line::Added), removed + u64::from(kind == Line::Removed))
        })
    }
}

/// Everything from the first line that differs to the last. That takes linear time, as no shortest diff does.
fn one_hunk(before: &str, after: &str) -> String {
    let [before, after] = [before, after].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let head = before.iter().zip(&after).take_while(|(old, new)| old == new).count();
    let (before, after) = (&before[head..], &after[head..]);
    let tail = before.iter().rev().zip(after.iter().rev()).take_while(|(old, new)| old == new).count();
    let (removed, added) = (&before[..before.len() - tail], &after[..after.len() - tail]);
    let mut diff = String::new();
    if removed.len() + added.len() > 0 {
        let range = |lines: &[&str]| format!("{},{}", head + usize::from(!lines.is_empty()), lines.len());
        _ = writeln!(diff, "@@ -{} +{} @@", range(removed), range(added));
    }
    for (sign, line) in removed.iter().map(|line| ("-", line)).chain(added.iter().map(|line| ("+", line))) {
        diff.extend([sign, line, if line.ends_with('\n') { "" } else { "\n\\ No newline at end of file\n" }]);
    }
    diff
}
