//! Spreading independent work over threads.

use std::sync::{Mutex, PoisonError};

/// Maps `items` on up to `threads` threads, which take them in order. Results keep that order.
pub fn map<T: Sync, R: Send>(items: &[T], threads: usize, work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    map_iter(items.iter(), threads.min(items.len()), work)
}

/// Like [`map`], for items that are made as they are needed, by one thread at a time.
pub fn map_iter<T, R: Send>(
    items: impl Iterator<Item = T> + Send,
    threads: usize,
    work: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    if threads <= 1 {
        return items.map(work).collect();
    }
    let items = Mutex::new(items.enumerate().fuse());
    let drain = || {
        let taken = std::iter::from_fn(|| items.lock().unwrap_or_else(PoisonError::into_inner).next());
        taken.map(|(index, item)| (index, work(item))).collect::<Vec<_>>()
    };
    let mut results = std::thread::scope(|scope| {
        let helpers: Vec<_> = (1..threads).map(|_| scope.spawn(drain)).collect();
        let mut results = drain();
        for helper in helpers {
            results.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results
    });
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
