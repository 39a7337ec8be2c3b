//! Plans one conversion for each session and subagent in a store.

use std::collections::BTreeMap;
use std::sync::Arc;

use asr_core::copies::{Key, without_duplicates};
use asr_core::json::Text;
use asr_core::lines::LineFormat;
use asr_core::source::{self, Notice, Source, SourceStatus};
use asr_core::{Discovery, Input, Planned, parallel};
use foldhash::HashMap;

use crate::forks::Kin;
use crate::is_record;
use crate::layout::{self, FileKind, SideKind};
use crate::log::{self, Log};

pub(crate) struct Home {
    /// Sorted by ID.
    pub logs: Vec<Log>,
    pub kin: Kin,
    folders: HashMap<String, SideFolder>,
    titles: HashMap<Key, Text<'static>>,
}

/// The files in the folder that is named after a top-level session.
#[derive(Default)]
struct SideFolder {
    files: BTreeMap<SideKind, BTreeMap<String, Source>>,
    /// Changes with any spilled output, which the session's subagents share.
    spill_state: u64,
}

pub struct Plan {
    pub(crate) home: Arc<Home>,
    pub(crate) number: usize,
}

impl Home {
    pub fn find(&self, session_id: &str) -> Option<&Log> {
        self.logs.get(log::position(&self.logs, session_id)?)
    }

    pub fn side_file(&self, root: &str, kind: SideKind, name: &str) -> Option<&Source> {
        self.folders.get(root)?.files.get(&kind)?.get(name)
    }

    pub fn side_files(&self, root: &str, kind: SideKind) -> impl Iterator<Item = (&String, &Source)> {
        self.folders.get(root).and_then(|folder| folder.files.get(&kind)).into_iter().flatten()
    }

    /// 1.0 may store a session's title in the file of another.
    pub fn title_elsewhere(&self, log: &Log) -> Option<&Text<'static>> {
        self.titles.get(&log.start.last_line?)
    }

    fn sources(&self, log: &Log) -> Vec<Source> {
        let mut sources = vec![log.source.clone()];
        if let Some(agent_id) = &log.agent_id {
            sources.extend(self.side_file(&log.root, SideKind::AgentFacts, agent_id).cloned());
        } else {
            let kinds = [SideKind::Log, SideKind::Title, SideKind::Spill].into_iter();
            sources.extend(kinds.flat_map(|kind| self.side_files(&log.root, kind)).map(|(_, source)| source.clone()));
        }
        sources
    }

    fn state(&self, log: &Log, family_state: u64) -> u64 {
        let spills = self.folders.get(&log.root).map_or(0, |folder| folder.spill_state);
        let title = self.title_elsewhere(log).map_or("", Text::escaped);
        Key::of_facts([&family_state.to_le_bytes(), &spills.to_le_bytes(), title.as_bytes()]).into()
    }
}

pub(crate) fn sessions(input: &Input) -> Discovery<Plan> {
    let mut notices = Vec::new();
    let (mut files, mut folders) = (Vec::new(), HashMap::<String, SideFolder>::default());
    for store in layout::stores_around(&input.path) {
        for source in source::find(&store, input.threads, |_| true, &mut notices) {
            match layout::classify(&source.path) {
                FileKind::Subagent { root, agent_id } => files.push((source, root, Some(agent_id))),
                FileKind::Beside { root, kind, name } => folders.entry(root).or_default().add(kind, name, source),
                FileKind::Other if source.path != store => {}
                FileKind::Session | FileKind::Other => files.push((source, None, None)),
            }
        }
    }
    let mut logs = read_logs(&files, input, &mut notices);
    let titles = logs.iter_mut().flat_map(|log| std::mem::take(&mut log.start.titles)).collect();
    folders.values_mut().for_each(SideFolder::note_spills);
    let home = Arc::new(Home { kin: Kin::new(&logs), logs, folders, titles });

    for root in home.folders.keys().filter(|root| home.find(root).is_none()) {
        let orphan = |(_, log): (_, &Source)| Notice::new(&log.path, SourceStatus::Unidentified, "its session is gone");
        notices.extend(home.side_files(root, SideKind::Log).map(orphan));
    }
    notices.retain(|notice| notice.path.starts_with(&input.path));
    notices.sort_by(|left, right| left.path.cmp(&right.path));

    let states = home.kin.states(&home.logs);
    let planned = home.logs.iter().enumerate().map(|(number, log)| {
        let mut planned = Planned::new(&log.id, home.sources(log), Plan { home: home.clone(), number });
        planned.listing.state = Some(home.state(log, states[number]));
        planned.listing.bytes = log.sidechain.as_ref().map(|_| 0);
        planned.listing.outside = !log.is_selected;
        planned
    });
    Discovery { sessions: planned.collect(), notices }
}

/// A file, with the root session and the agent that its path names.
type LogFile = (Source, Option<String>, Option<String>);

fn read_logs(files: &[LogFile], input: &Input, notices: &mut Vec<Notice>) -> Vec<Log> {
    let format = LineFormat::new(is_record, input.max_line);
    let read = |(source, root, agent_id): &LogFile| log::read(source, root.as_deref(), agent_id.as_deref(), format);
    let mut found = Vec::with_capacity(files.len());
    for outcome in parallel::map(files, input.threads, read) {
        match outcome {
            Ok((mut log, inner)) => {
                log.is_selected = log.source.path.starts_with(&input.path);
                found.push((log, inner));
            }
            Err(notice) => notices.push(notice),
        }
    }
    let found = without_duplicates(
        found,
        |(log, _)| (&log.id, &log.source),
        format,
        |(kept, _), (duplicate, _)| {
            kept.is_selected |= duplicate.is_selected;
            notices.push(Notice::new(duplicate.source.path, SourceStatus::Duplicate, "another file holds all of it"));
        },
    );
    let mut logs = Vec::with_capacity(found.len());
    for (log, mut sidechains) in found {
        sidechains.iter_mut().for_each(|inner| inner.is_selected = log.is_selected);
        logs.append(&mut sidechains);
        logs.push(log);
    }
    logs.sort_by(|left, right| left.id.cmp(&right.id));
    logs
}

impl SideFolder {
    /// Of two copies of a file, the longer is the later.
    fn add(&mut self, kind: SideKind, name: String, source: Source) {
        let files = self.files.entry(kind).or_default();
        if files.get(&name).is_none_or(|known| known.size < source.size) {
            files.insert(name, source);
        }
    }

    fn note_spills(&mut self) {
        let Some(spills) = self.files.get(&SideKind::Spill) else { return };
        let facts = spills.iter().map(|(name, Source { size, mtime, .. })| format!("{name} {size} {mtime}"));
        self.spill_state = Key::of_facts(facts).into();
    }
}
