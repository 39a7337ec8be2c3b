//! Running sessions in parallel.

use std::io::Write;

use anyhow::Result;
use asr_core::parallel;

use crate::Session;

/// Works on the largest sessions first, and gives spare threads to one that is too large to share out.
/// Results are in the order of `sessions`.
pub fn largest_first<R: Send>(
    sessions: &[&Session],
    threads: usize,
    work: impl Fn(&Session, usize) -> R + Sync,
) -> Vec<R> {
    let total = sessions.iter().map(|session| u128::from(session.size())).sum::<u128>().max(1);
    let mut order: Vec<_> = (0..sessions.len()).collect();
    // Small sessions stay in their order, in which their files and their plans lie close together.
    order.sort_by_cached_key(|&index| std::cmp::Reverse(sessions[index].size() >> 18));
    let results = parallel::map(&order, threads, |&index| {
        let share = (u128::from(sessions[index].size()) * threads as u128).div_ceil(total);
        work(sessions[index], (share as usize).max(1))
    });
    let mut results: Vec<_> = order.into_iter().zip(results).collect();
    results.sort_by_cached_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

/// Splits `sessions`, in order, into runs of about `bytes`. A larger session is a run of its own.
pub fn waves<'w, 's>(mut sessions: &'w [&'s Session], bytes: u64) -> impl Iterator<Item = &'w [&'s Session]> {
    std::iter::from_fn(move || {
        let mut total = 0_u64;
        let fitting = sessions.iter().take_while(|session| {
            total = total.saturating_add(session.expanded_size());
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
    const BUFFERED_BYTES: u64 = 24 << 20;
    let mut results = Vec::with_capacity(sessions.len());
    for wave in waves(sessions, BUFFERED_BYTES) {
        if let [only] = wave {
            let mut watched = Watched { out, failure: None };
            results.push(work(only, threads, &mut watched));
            watched.failure.map_or(Ok(()), Err)?;
            continue;
        }
        for (result, output) in largest_first(wave, threads, |session, threads| {
            let mut output = Vec::new();
            (work(session, threads, &mut output), output)
        }) {
            out.write_all(&output)?;
            results.push(result);
        }
    }
    out.flush()?;
    Ok(results)
}

/// Tells a failure of the output from a failure of the session that was being written to it.
struct Watched<'w> {
    out: &'w mut dyn Write,
    failure: Option<std::io::Error>,
}

impl Write for Watched<'_> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.out.write_all(bytes).map(|()| bytes.len()).map_err(|error| self.failure.insert(error).kind().into())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
