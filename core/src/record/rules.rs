use crate::hash::xxh3_64;
use anyhow::{Result, ensure};
use foldhash::HashSet;

use super::{Body, Kept};

/// What must hold between the records of one stream: the header is first and only first, IDs are unique,
/// and references point backwards.
pub struct StreamRules {
    ids: HashSet<u64>,
    records: usize,
    most_ids: usize,
}

impl Default for StreamRules {
    fn default() -> Self {
        Self::remembering(usize::MAX)
    }
}

impl StreamRules {
    /// Bounds memory: past `most_ids` records, later IDs are not remembered and references are not checked.
    pub fn remembering(most_ids: usize) -> Self {
        Self { ids: HashSet::with_capacity_and_hasher(100, Default::default()), records: 0, most_ids }
    }

    /// How many records were admitted.
    pub fn records(&self) -> usize {
        self.records
    }

    /// Checks the references of the next record, before it is [admitted](Self::admit).
    pub fn check_references(&self, body: &Body<'_>) -> Result<()> {
        let references: Vec<_> = match body {
            _ if self.records > self.most_ids => return Ok(()),
            Body::Rewind(rewind) => rewind.to.0.iter().collect(),
            Body::Compaction(compaction) => {
                let kept = compaction.replacement.0.iter().filter_map(|kept| match kept {
                    Kept::Ref(id) => Some(id),
                    Kept::Inline(_) => None,
                });
                let retained = compaction.retains.iter().map(|retained| &retained.id);
                kept.chain(retained).chain(compaction.replaces.iter().map(|replaces| &replaces.through_id)).collect()
            }
            _ => return Ok(()),
        };
        for id in references {
            ensure!(self.ids.contains(&xxh3_64(id.escaped().as_bytes())), "{id:?} names no earlier record");
        }
        Ok(())
    }

    /// Takes the next record's type and ID, both as written.
    #[inline]
    pub fn admit(&mut self, kind: &[u8], id: &[u8]) -> Result<()> {
        self.records += 1;
        let is_new = self.records > self.most_ids || self.ids.insert(xxh3_64(id));
        ensure!((kind == b"session") == (self.records == 1), "the first record, and no other, must be a `session`");
        ensure!(is_new, "the id \"{}\" is used twice", String::from_utf8_lossy(id));
        Ok(())
    }
}
