//! Forks copy history, often with no link to where it came from.

use std::ops::ControlFlow;
use std::path::Path;
use std::sync::OnceLock;

use asr_core::copies::Key;
use asr_core::json::Value;
use asr_core::lines::{Line, LineFormat};
use asr_core::record::Evidence;
use asr_core::time;
use asr_core::tree::{Copies, Families, Mark, Survey};
use foldhash::{HashMap, HashSet};

use crate::log::{self, Log, Start};
use crate::{is_response, key_of};

/// Which sessions may share history.
pub(crate) struct Kin {
    families: Families,
    /// For each session, whether it [needs an elder](need_elders).
    needs_elder: Vec<bool>,
    /// The projects that have such a session.
    projects: HashMap<Key, Project>,
}

#[derive(Default)]
struct Project {
    /// The earliest first.
    sessions: Vec<usize>,
    /// The sessions that hold each of the lines with which such a session begins.
    holders: OnceLock<HashMap<Key, Vec<usize>>>,
}

/// A fork that was made after a compaction, or after a return to the first prompt, begins in the middle of its
/// parent and may not name it. Only reading its project through finds that parent.
fn need_elders(logs: &[Log]) -> Vec<bool> {
    let originals: HashSet<_> =
        logs.iter().filter(|log| !log.start.is_backdated).map(|log| log.start.first_line).collect();
    let is_inside = |start: &Start| start.is_mid_history || !originals.contains(&start.first_line);
    logs.iter().map(|log| is_inside(&log.start) && log.start.named_parent.is_none() && !log.is_subagent()).collect()
}

fn project_of(log: &Log) -> Key {
    Key::of_facts([log.source.path.parent().unwrap_or(Path::new("")).as_os_str().as_encoded_bytes()])
}

fn clues(log: &Log) -> impl Iterator<Item = Key> {
    let start = &log.start;
    // Agents that compact or answer an aside replay their session, from its last compaction on.
    let replayed = start.is_mid_history.then_some(&log.root);
    let parent = if log.is_subagent() { replayed } else { start.named_parent.as_ref() };
    let sessions = [Some(&log.id), parent].into_iter().flatten().map(|id| Key::of_facts(["session", id]));
    sessions.chain([start.first_line, start.first_message, start.first_response].into_iter().flatten())
}

impl Kin {
    pub fn new(logs: &[Log]) -> Self {
        let needs_elder = need_elders(logs);
        let wanting = logs.iter().zip(&needs_elder).filter(|(_, needs)| **needs);
        let mut projects: HashMap<_, _> = wanting.map(|(log, _)| (project_of(log), Project::default())).collect();
        for (number, log) in logs.iter().enumerate().filter(|(_, log)| !log.is_subagent()) {
            if let Some(project) = projects.get_mut(&project_of(log)) {
                project.sessions.push(number);
            }
        }
        projects.values_mut().for_each(|project| project.sessions.sort_by_key(|&number| logs[number].start.time));
        Self { families: Families::new(logs.iter().map(clues)), needs_elder, projects }
    }

    /// For each session, a hash of who could own its lines.
    pub fn states(&self, logs: &[Log]) -> Vec<u64> {
        let mut states = self.families.states(|number| &logs[number].id);
        let mut earlier = vec![0_u64; logs.len()];
        for project in self.projects.values() {
            let mut sum = 0_u64;
            for &number in &project.sessions {
                earlier[number] = if self.needs_elder[number] { sum } else { 0 };
                sum = sum.wrapping_add(Key::of_id(&logs[number].id).into());
            }
        }
        for family in self.families.iter() {
            let elders = family.iter().fold(0_u64, |sum, &member| sum.wrapping_add(earlier[member]));
            family.iter().for_each(|&member| states[member] = states[member].wrapping_add(elders));
        }
        states
    }

    pub fn copies(&self, logs: &[Log], number: usize, format: LineFormat) -> Option<&Copies> {
        let elders = |family: &[usize]| {
            let mut elders = Vec::new();
            for &member in family {
                let log = &logs[member];
                if self.needs_elder[member] {
                    elders.extend(self.holders_of_start(logs, log, format).into_iter().flatten());
                }
                let claimed = log.claimed_parent(format).filter(|(_, evidence)| *evidence != Evidence::Derived);
                elders.extend(claimed.and_then(|(parent, _)| log::position(logs, parent)));
            }
            elders
        };
        self.families.copies(number, |number| survey(&logs[number], format), elders)
    }

    fn holders_of_start(&self, logs: &[Log], log: &Log, format: LineFormat) -> Option<&Vec<usize>> {
        let project = self.projects.get(&project_of(log))?;
        let holders = project.holders.get_or_init(|| {
            let wanting = project.sessions.iter().filter(|&&number| self.needs_elder[number]);
            let mut holders: HashMap<_, _> =
                wanting.filter_map(|&number| Some((logs[number].start.first_line?, Vec::new()))).collect();
            for &number in &project.sessions {
                for_each_line(&logs[number], format, |line| {
                    if let Some(holders) = key_of(line.value.get("uuid")).and_then(|key| holders.get_mut(&key)) {
                        holders.push(number);
                    }
                });
            }
            holders
        });
        holders.get(&log.start.first_line?)
    }
}

fn for_each_line(log: &Log, format: LineFormat, mut visit: impl FnMut(Line<'_>)) {
    _ = log.skim(format, |line| {
        visit(line);
        ControlFlow::Continue(())
    });
}

/// The session that a line says it was copied from. `Derived` is a mere sign: the first lines of a process
/// can carry a stale `sessionId`, and a file can be renamed.
pub(crate) fn named_parent<'a>(line: Value<'a>, own_id: &str) -> Option<(&'a str, Evidence)> {
    let named = [
        (line.get("forkedFrom").get("sessionId"), Evidence::NativeField),
        (line.get("requestSessionId"), Evidence::NativeStructure),
        (line.get("sessionId"), Evidence::Derived),
    ];
    named.into_iter().map(|(id, evidence)| (id.tag(), evidence)).find(|&(id, _)| !id.is_empty() && id != own_id)
}

/// Proxies hand out short response IDs that repeat, so only those of the API's own form identify anything.
pub(crate) fn response_key(line: Value<'_>) -> Option<Key> {
    let id = line.get("message").get("id").tag();
    (id.starts_with("msg_") && id.len() >= 24 && is_response(line)).then(|| Key::of_id(id))
}

fn survey(log: &Log, format: LineFormat) -> Survey {
    let (mut marks, mut parent, mut is_sure) = (Vec::new(), None::<String>, false);
    for_each_line(log, format, |Line { place, value, .. }| {
        let Some(key) = key_of(value.get("uuid")) else { return };
        let has_record = !value.get("isCompactSummary").is_true();
        marks.push(Mark { place, key, response: response_key(value), has_record });
        // In a fork of a fork, the last copies name the nearest parent.
        let named = named_parent(value, &log.root).filter(|(_, evidence)| !is_sure || *evidence != Evidence::Derived);
        if let Some((id, evidence)) = named {
            id.clone_into(parent.get_or_insert_default());
            is_sure = evidence != Evidence::Derived;
        }
    });
    let parent = if log.is_subagent() { Some(log.root.clone()) } else { parent };
    Survey { session_id: log.id.clone(), parent, started: log.start.time, marks }
}

/// What the running cost that began at `start_time` stood at in `parent`, when a fork wrote its first own line.
pub(crate) fn cost_at_fork(parent: &Log, start_time: i64, forked_at: i64, format: LineFormat) -> Option<f64> {
    let mut cost = None;
    _ = parent.skim(format, |Line { value, .. }| {
        if value.get("type").tag() == "cost-state" && value.peek("startTime") == Some(start_time) {
            cost = value.get("totalCostUSD").raw().parse().ok();
        }
        let is_later = is_response(value) && time::to_millis(value.get("timestamp").tag()) > Some(forked_at);
        if is_later { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    cost
}
