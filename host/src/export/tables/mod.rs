//! Sessions as relational tables, in SQLite and in Parquet.

pub mod parquet;
mod rows;
mod schema;
pub mod sqlite;

use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use schema::Row;

use super::Export;
use crate::Session;

const BATCH_BYTES: usize = 256 << 10;
/// How far the workers may run ahead of the writer: in sessions, and in batches for each session.
const SESSIONS_AHEAD: usize = 14;
const BATCHES_AHEAD: usize = 16;
/// A session of this size holds the others up, so it gets every thread.
const LARGE_SESSION: u64 = 16 << 20;

/// Makes rows on worker threads, and gives them to `write` on this one, session by session and with the provider.
fn each_row<'e>(export: &Export<'e>, mut write: impl FnMut(&'e str, Row) -> Result<()>) -> Result<()> {
    let threads = export.library.threads();
    let (announce, announced) = sync_channel::<(&Session, Receiver<Vec<Row>>)>(threads + SESSIONS_AHEAD);
    let queue = &Mutex::new(export.sessions.iter());
    // Announced under the lock, so that the writer meets the sessions in order.
    let take_next = |announce: &SyncSender<_>| {
        let mut sessions = queue.lock().unwrap_or_else(PoisonError::into_inner);
        let (session, (batches, receiver)) = (*sessions.next()?, sync_channel(BATCHES_AHEAD));
        announce.send((session, receiver)).ok().map(|()| (session, batches))
    };
    std::thread::scope(|scope| {
        for announce in std::iter::repeat_n(announce, threads.clamp(1, export.sessions.len().max(1))) {
            scope.spawn(move || {
                while let Some((session, batches)) = take_next(&announce) {
                    send_rows(export, session, &batches);
                }
            });
        }
        announced.into_iter().try_for_each(|(session, batches)| {
            batches.into_iter().flatten().try_for_each(|row| write(session.agent(), row))
        })
    })
}

fn send_rows(export: &Export<'_>, session: &Session, batches: &SyncSender<Vec<Row>>) {
    let threads = if session.size() > LARGE_SESSION { export.library.threads() } else { 1 };
    export.with_transcript(session, threads, |transcript| {
        let (mut batch, mut weight) = (Vec::new(), 0);
        let send = |batch| batches.send(batch).map_err(|_| anyhow::anyhow!("the export has stopped"));
        rows::of_session(transcript, &mut |row| {
            weight += row.weight();
            batch.push(row);
            if weight < BATCH_BYTES {
                return Ok(());
            }
            weight = 0;
            send(std::mem::take(&mut batch))
        })?;
        send(batch)
    });
}
