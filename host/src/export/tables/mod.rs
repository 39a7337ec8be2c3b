//! Sessions as relational tables, in SQLite and in Parquet.

mod batch;
pub mod parquet;
mod rows;
mod schema;
pub mod sqlite;

use anyhow::Result;
use asr_core::parallel::{self, Emit};
use batch::{Batch, BatchRow};

use super::Export;
use crate::Session;

const BATCH_BYTES: usize = 256 << 10;
/// A session of this size holds the others up, so it gets every thread.
const LARGE_SESSION: u64 = 16 << 20;

/// Makes rows on worker threads, and gives them to `write` on this one, session by session and with the provider.
fn each_row<'e>(export: &Export<'e>, mut write: impl FnMut(&'e str, BatchRow<'_>) -> Result<()>) -> Result<()> {
    parallel::in_order(
        export.sessions,
        export.library.threads(),
        |session, emit| send_rows(export, session, emit),
        |session, batch| batch.rows().try_for_each(|row| write(session.agent(), row)),
    )
}

fn send_rows(export: &Export<'_>, session: &Session, emit: Emit<'_, Batch>) {
    let threads = if session.size() > LARGE_SESSION { export.library.threads() } else { 1 };
    export.with_transcript(session, threads, |transcript| {
        let mut batch = Batch::default();
        let send = |batch| Ok(emit(batch)?);
        rows::of_session(transcript, &mut |row| {
            batch.push(row);
            if batch.weight < BATCH_BYTES { Ok(()) } else { send(std::mem::take(&mut batch)) }
        })?;
        send(batch)
    });
}
