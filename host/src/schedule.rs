//! Running sessions in parallel.

use std::io::Write;

use anyhow::Result;
use asr_core::parallel::{self, Emit};

use crate::Session;

/// Works on the largest sessions first, and gives spare threads to one that is too large to share out.
/// Results are in the order of `sessions`.
pub fn largest_first<R: Send>(
    sessions: &[&Session],
    threads: usize,
    work: impl Fn(&Session, usize) -> R + Sync,
) -> Vec<R> {
    let share = thread_shares(sessions, threads);
    let mut order: Vec<_> = (0..sessions.len()).collect();
    // Small sessions stay in their order, in which their files and their plans lie close together.
    order.sort_by_cached_key(|&index| std::cmp::Reverse(sessions[index].size() >> 18));
    let results = parallel::map(&order, threads, |&index| work(sessions[index], share(sessions[index])));
    let mut results: Vec<_> = order.into_iter().zip(results).collect();
    results.sort_by_cached_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

/// Splits `sessions`, in order, into runs of about `bytes`. A larger session is a run of its own.
pub fn waves<'w, 's>(mut sessions: &'w [&'s Session], bytes: u64) -> impl Iterator<Item = &'w [&'s Session]> {
    std::iter::from_fn(move || {
        let mut total = 0_u64;
        let fitting = sessions.iter().take_while(|session| {
            total = total.saturating_add(session.size());
            total <= bytes
        });
        let wave;
        (wave, sessions) = sessions.split_at_checked(fitting.count().max(1))?;
        Some(wave)
    })
}

/// Writes each session's output to `out` in order, while working on several at once in bounded memory.
/// Stops at the first error from `out`; a session's own error is its result.
pub fn in_order<R: Send>(
    sessions: &[&Session],
    threads: usize,
    out: &mut dyn Write,
    work: impl Fn(&Session, usize, &mut dyn Write) -> Result<R> + Sync,
) -> Result<Vec<Result<R>>> {
    let share = thread_shares(sessions, threads);
    let mut results = Vec::with_capacity(sessions.len());
    let produce = |session: &&Session, emit: Emit<'_, _>| {
        let mut pieces = Pieces { buffer: Vec::new(), emit };
        let result = work(session, share(session), &mut pieces);
        _ = emit((pieces.buffer, Some(result)));
    };
    parallel::in_order(sessions, threads, produce, |_, (bytes, result)| {
        results.extend(result);
        out.write_all(&bytes)
    })?;
    out.flush()?;
    Ok(results)
}

/// A session's output on its way to the thread that writes it. The last piece comes with the result.
struct Pieces<'p, R> {
    buffer: Vec<u8>,
    emit: Emit<'p, (Vec<u8>, Option<R>)>,
}

impl<R> Write for Pieces<'_, R> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        const PIECE: usize = 256 << 10;
        self.buffer.extend_from_slice(bytes);
        if self.buffer.len() >= PIECE {
            let piece = std::mem::replace(&mut self.buffer, Vec::with_capacity(PIECE + PIECE / 4));
            (self.emit)((piece, None))?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// How many threads each session may use: its share of all the work, and at least one.
fn thread_shares(sessions: &[&Session], threads: usize) -> impl Fn(&Session) -> usize + Sync {
    let total = sessions.iter().map(|session| u128::from(session.size())).sum::<u128>().max(1);
    move |session| ((u128::from(session.size()) * threads as u128).div_ceil(total) as usize).max(1)
}
