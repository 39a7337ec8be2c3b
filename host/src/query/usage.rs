use std::collections::BTreeMap;

use anyhow::Result;
use asr_core::Need;
use asr_core::record::{Body, Model, Record};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::outcome::Outcome;
use crate::view::{Meter, Totals};
use crate::{Filter, Library, Session, schedule};

/// The key of usage whose day, model or folder was not recorded.
const UNKNOWN: &str = "(unknown)";

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Grouping {
    Day,
    Model,
    Provider,
    /// The folder that a session started in
    Project,
    Session,
}

#[derive(Default)]
pub struct UsageReport {
    pub groups: BTreeMap<String, Totals>,
    pub total: Totals,
    pub outcome: Outcome,
}

/// Adds up the sessions that `filter` admits. Its `since` and `until` also apply to each response.
pub fn usage(library: &Library, filter: &Filter, grouping: Grouping, zone: &TimeZone) -> Result<UsageReport> {
    // Times are judged response by response, which spares reading each session for its span first.
    let by_session = filter.newest_in.is_some();
    let sessions = library.select(&Filter {
        since: filter.since.filter(|_| by_session),
        until: filter.until.filter(|_| by_session),
        ..filter.clone()
    })?;
    let results = schedule::largest_first(&sessions, library.threads(), |session, threads| {
        let mut count = Count {
            session,
            filter,
            grouping,
            zone,
            cwd: None,
            meter: Meter::default(),
            groups: BTreeMap::new(),
            cost_growth: BTreeMap::new(),
        };
        let report = session.records(Need::Usage, threads, |record| {
            count.add(record);
            Ok(())
        })?;
        Ok((report, count.finish()))
    });
    let mut report = UsageReport { outcome: Outcome::of(library), ..UsageReport::default() };
    for (session, result) in sessions.iter().zip(results) {
        let Some((_, groups)) = report.outcome.note_read(session, result, |(report, _)| report) else { continue };
        for (key, totals) in groups {
            report.total.merge(&totals);
            report.groups.entry(key).or_default().merge(&totals);
        }
    }
    Ok(report)
}

struct Count<'c> {
    session: &'c Session,
    filter: &'c Filter,
    grouping: Grouping,
    zone: &'c TimeZone,
    cwd: Option<String>,
    meter: Meter,
    groups: BTreeMap<String, Totals>,
    /// What the session's running cost grew by, in each group.
    cost_growth: BTreeMap<String, Totals>,
}

impl Count<'_> {
    fn add(&mut self, record: &Record<'_>) {
        if let Body::Session(header) = &record.body {
            self.cwd = header.cwd.as_ref().map(|cwd| cwd.to_string());
        }
        self.meter.advance(record);
        let is_bounded = self.filter.since.is_some() || self.filter.until.is_some();
        let is_counted = self.meter.time().map_or(!is_bounded, |time| self.filter.spans(time));
        if let Some(spend) = record.spend().filter(|_| is_counted) {
            self.groups.entry(self.key(spend.model)).or_default().add(&spend);
        }
        if let Some(growth) = self.meter.cost_growth(record).filter(|_| is_counted) {
            self.cost_growth.entry(self.key(None)).or_default().merge(&growth);
        }
    }

    fn key(&self, model: Option<&Model<'_>>) -> String {
        let key = match self.grouping {
            Grouping::Day => self
                .meter
                .time()
                .and_then(|time| Timestamp::from_millisecond(time).ok())
                .map(|time| self.zone.to_datetime(time).date().to_string()),
            Grouping::Model => model.and_then(Model::name).map(|name| name.to_string()),
            Grouping::Provider => Some(self.session.agent().to_owned()),
            Grouping::Project => self.cwd.clone(),
            Grouping::Session => Some(self.session.name()),
        };
        key.unwrap_or_else(|| UNKNOWN.to_owned())
    }

    /// A running cost counts only where no response has a cost of its own.
    fn finish(mut self) -> BTreeMap<String, Totals> {
        if self.groups.values().all(|totals| totals.cost.is_empty()) {
            self.cost_growth.into_iter().for_each(|(key, growth)| self.groups.entry(key).or_default().merge(&growth));
        }
        self.groups
    }
}
