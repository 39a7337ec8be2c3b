use anyhow::{Context, Result};
use asr_core::json::{Decode, Document};
use asr_core::record::{Body, Envelope, Record};
use foldhash::{HashMap, HashSet};

use super::Transcript;
use super::outline::{Effect, Path};
use crate::{Library, Session};

/// How much of a session's ancestors is kept in memory between passes.
const ANCESTOR_BYTES: usize = 32 << 20;

/// A session with the history that it inherits.
pub struct Conversation<'t, 'l> {
    own: &'t Transcript<'l>,
    own_path: Path,
    /// The oldest first, each with the path to the record that the next one continues from.
    ancestors: Vec<Transcript<'l>>,
    missing: Option<String>,
}

/// One record of a conversation.
pub struct Step<'r, 'a> {
    pub record: &'r Record<'a>,
    /// The session whose stream holds the record, and its place there.
    pub session: &'r Session,
    pub seq: usize,
    /// It is an ancestor's record. A copy in the session's own stream is told by [`Record::is_copy`].
    pub is_inherited: bool,
    pub is_undone: bool,
}

/// One event in the building of the model's context.
pub enum ContextStep<'r, 'a> {
    /// The context is emptied by this compaction. Its replacement follows, as `Kept` items.
    Compacted(Step<'r, 'a>),
    /// An item of the replacement. One that is inline has an empty envelope.
    Kept(&'r Record<'a>),
    Appended(Step<'r, 'a>),
}

impl<'t, 'l> Conversation<'t, 'l> {
    /// The conversation as it now stands.
    pub fn of(own: &'t Transcript<'l>, library: &'l Library) -> Result<Self> {
        Self::ending(own, None, library)
    }

    /// The conversation as it stood just after a record, named by its `id` or else its `seq`.
    pub fn at(own: &'t Transcript<'l>, record: &str, library: &'l Library) -> Result<Self> {
        let seq = own.seq_of(record).or_else(|| record.parse().ok().filter(|seq| *seq < own.outline.effects.len()));
        let seq = seq.with_context(|| {
            format!("{} has no record `{record}`; give an id or a seq, as in `show --json`", own.session.name())
        })?;
        Self::ending(own, Some(seq), library)
    }

    fn ending(own: &'t Transcript<'l>, last: Option<usize>, library: &'l Library) -> Result<Self> {
        let own_path = own.outline.path(last);
        let (mut ancestors, mut missing, mut allowance) = (Vec::new(), None, ANCESTOR_BYTES);
        let (mut next, mut visited) = (own_path.base.clone(), HashSet::default());
        while let Some(base) = next.take() {
            let session =
                library.find(&base.session).filter(|_| visited.insert((base.session.clone(), base.through_id.clone())));
            let (Some(session), Some(through_id)) = (session, &base.through_id) else {
                missing = session.is_none().then_some(base.session);
                break;
            };
            let mut ancestor = own.read_ancestor(session, &mut allowance)?;
            let Some(seq) = ancestor.seq_of(through_id) else {
                missing = Some(base.session);
                break;
            };
            ancestor.path = ancestor.outline.path(Some(seq));
            next.clone_from(&ancestor.path.base);
            ancestors.push(ancestor);
        }
        ancestors.reverse();
        Ok(Self { own, own_path, ancestors, missing })
    }

    /// The session that holds the earliest inherited history, if that history is not available.
    pub fn missing_ancestor(&self) -> Option<&str> {
        self.missing.as_deref()
    }

    fn parts(&self) -> impl DoubleEndedIterator<Item = (&Transcript<'l>, &Path, bool)> {
        self.ancestors.iter().map(|ancestor| (ancestor, &ancestor.path, true)).chain([(
            self.own,
            &self.own_path,
            false,
        )])
    }

    /// The inherited records and then the session's own, with the undone ones of its own if asked.
    /// Ancestors' headers are left out.
    pub fn steps(&self, with_undone: bool, mut visit: impl FnMut(Step<'_, '_>) -> Result<()>) -> Result<()> {
        self.parts().try_for_each(|(part, path, is_inherited)| {
            let is_wanted =
                |seq| if is_inherited { seq > 0 && path.contains(seq) } else { with_undone || path.contains(seq) };
            part.records_where(is_wanted, |seq, record| {
                visit(Step { record, session: part.session, seq, is_inherited, is_undone: !path.contains(seq) })
            })
        })
    }

    /// The items that the model holds at the end of the conversation.
    pub fn context(&self, mut visit: impl FnMut(&Record<'_>) -> Result<()>) -> Result<()> {
        let last_compaction = |(part, path, _): (&Transcript<'_>, &Path, bool)| {
            path.backwards().find(|&seq| part.outline.effects[seq] == Effect::Replaces)
        };
        let found = self
            .parts()
            .rev()
            .enumerate()
            .find_map(|(back, part)| Some((self.ancestors.len() - back, last_compaction(part)?)));
        self.replay(found.unwrap_or((0, 0)), &mut |step| match step {
            ContextStep::Kept(record) | ContextStep::Appended(Step { record, .. }) => visit(record),
            ContextStep::Compacted(_) => Ok(()),
        })
    }

    /// Builds the context from the start, so that it can be seen as it stood before each compaction too.
    pub fn context_steps(&self, mut visit: impl FnMut(ContextStep<'_, '_>) -> Result<()>) -> Result<()> {
        self.replay((0, 0), &mut visit)
    }

    /// `from` is a part and a `seq` in it.
    fn replay(&self, from: (usize, usize), visit: &mut dyn FnMut(ContextStep<'_, '_>) -> Result<()>) -> Result<()> {
        for (index, (part, path, is_inherited)) in self.parts().enumerate().skip(from.0) {
            let outline = &part.outline;
            let acts = |seq| {
                (index, seq) >= from
                    && matches!(outline.effects[seq], Effect::Appends | Effect::Replaces)
                    && path.contains(seq)
            };
            let is_kept = |seq| outline.kept_until.get(&seq).is_some_and(|&until| (index, until) >= from);
            let mut kept = HashMap::<usize, Document<'static>>::default();
            part.records_where(
                |seq| acts(seq) || is_kept(seq),
                |seq, record| {
                    if is_kept(seq) {
                        kept.insert(seq, record.json.to_document());
                    }
                    let step = Step { record, session: part.session, seq, is_inherited, is_undone: false };
                    match outline.effects[seq] {
                        _ if !acts(seq) => return Ok(()),
                        Effect::Appends => return visit(ContextStep::Appended(step)),
                        _ => visit(ContextStep::Compacted(step))?,
                    }
                    for item in record.json.get("replacement").items() {
                        let record = match item.get("ref").string().and_then(|id| kept.get(&outline.seq_of(&id)?)) {
                            Some(earlier) => Record::decode(earlier.root())?,
                            None => Record { envelope: Envelope::default(), body: Body::decode(item)?, json: item },
                        };
                        visit(ContextStep::Kept(&record))?;
                    }
                    kept.retain(|earlier, _| outline.kept_until.get(earlier).is_some_and(|&until| until > seq));
                    Ok(())
                },
            )?;
        }
        Ok(())
    }
}
