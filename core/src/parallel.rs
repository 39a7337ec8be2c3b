//! Spreading independent work over threads.

use std::sync::{Arc, Mutex, PoisonError, mpsc};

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

/// Takes one piece of an item's output. Waits while its thread is too far ahead, and fails once nobody listens.
pub type Emit<'e, P> = &'e dyn Fn(P) -> std::io::Result<()>;

/// Works on several `items` at once, in bounded memory, and gives the pieces that they yield to `consume` on
/// this thread, item by item. Stops at its first error.
pub fn in_order<T: Sync, P: Send, E>(
    items: &[T],
    threads: usize,
    work: impl Fn(&T, Emit<'_, P>) + Sync,
    mut consume: impl FnMut(&T, P) -> Result<(), E>,
) -> Result<(), E> {
    const PIECES_AHEAD: usize = 16;
    let (announce, begun) = mpsc::sync_channel(2 * threads + 12);
    let queue = Mutex::new((items.iter(), announce));
    // The workers share the only announcing end, so the loop below ends even if they all panic.
    let begin_next = Arc::new(move || {
        let (rest, announce) = &mut *queue.lock().unwrap_or_else(PoisonError::into_inner);
        let (item, (send, pieces)) = (rest.next()?, mpsc::sync_channel(PIECES_AHEAD));
        announce.send((item, pieces)).ok().map(|()| (item, send))
    });
    std::thread::scope(|scope| {
        for begin_next in std::iter::repeat_n(begin_next, threads.max(1).min(items.len())) {
            let work = &work;
            scope.spawn(move || {
                while let Some((item, send)) = begin_next() {
                    work(item, &|piece| send.send(piece).map_err(|_| std::io::Error::other("the output has closed")));
                }
            });
        }
        begun.into_iter().try_for_each(|(item, pieces)| pieces.into_iter().try_for_each(|piece| consume(item, piece)))
    })
}
