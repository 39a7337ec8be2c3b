//! Spreading independent work over threads.

use std::sync::{Arc, Condvar, Mutex, PoisonError, mpsc};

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

/// How many pieces may be on their way from the item whose turn it is.
const MOST_DUE: usize = 16;
/// How many may wait for their item's turn, in all. While a large item has its turn, the other threads use these up.
const MOST_EARLY: usize = 64;

/// Works on several `items` at once, in bounded memory, and gives the pieces that they yield to `consume` on
/// this thread, item by item. Stops at its first error.
pub fn in_order<T: Sync, P: Send, E>(
    items: &[T],
    threads: usize,
    work: impl Fn(&T, Emit<'_, P>) + Sync,
    mut consume: impl FnMut(&T, P) -> Result<(), E>,
) -> Result<(), E> {
    let gate = &Gate::default();
    let (announce, begun) = mpsc::sync_channel(2 * threads + MOST_EARLY);
    let queue = Mutex::new((items.iter().enumerate(), announce));
    // The workers share the only announcing end, so the loop below ends even if they all panic.
    let begin_next = Arc::new(move || {
        let (rest, announce) = &mut *queue.lock().unwrap_or_else(PoisonError::into_inner);
        let ((index, item), (send, pieces)) = (rest.next()?, mpsc::channel());
        announce.send((index, item, pieces)).ok().map(|()| (index, item, send))
    });
    std::thread::scope(|scope| {
        let keeper = Keeper(gate);
        for begin_next in std::iter::repeat_n(begin_next, threads.max(1).min(items.len())) {
            let work = &work;
            scope.spawn(move || {
                while let Some((index, item, send)) = begin_next() {
                    work(item, &|piece| {
                        let sent = gate.admit(index).and_then(|is_early| send.send((piece, is_early)).ok());
                        sent.ok_or_else(|| std::io::Error::other("the output has closed"))
                    });
                }
            });
        }
        begun.into_iter().try_for_each(|(index, item, pieces)| {
            keeper.update(|traffic| traffic.turn = index);
            pieces.into_iter().try_for_each(|(piece, is_early)| {
                keeper.update(|traffic| *traffic.count(is_early) -= 1);
                consume(item, piece)
            })
        })
    })
}

/// Holds back the threads that are too far ahead.
#[derive(Default)]
struct Gate {
    traffic: Mutex<Traffic>,
    changed: Condvar,
}

#[derive(Default)]
struct Traffic {
    turn: usize,
    due: usize,
    early: usize,
    has_ended: bool,
}

impl Traffic {
    fn count(&mut self, is_early: bool) -> &mut usize {
        if is_early { &mut self.early } else { &mut self.due }
    }

    fn has_room_for(&self, index: usize) -> bool {
        if index > self.turn { self.early < MOST_EARLY } else { self.due < MOST_DUE }
    }
}

impl Gate {
    /// Waits for room for a piece of the item `index`, and returns whether it is early. `None` once nobody listens.
    fn admit(&self, index: usize) -> Option<bool> {
        let must_wait = |traffic: &mut Traffic| !traffic.has_ended && !traffic.has_room_for(index);
        let mut traffic = self.changed.wait_while(self.traffic.lock().ok()?, must_wait).ok()?;
        let is_early = index > traffic.turn;
        *traffic.count(is_early) += 1;
        (!traffic.has_ended).then_some(is_early)
    }
}

/// The consumer's side of a gate. Dropping it lets every thread go, after an error or a panic too.
struct Keeper<'g>(&'g Gate);

impl Keeper<'_> {
    fn update(&self, change: impl FnOnce(&mut Traffic)) {
        change(&mut self.0.traffic.lock().unwrap_or_else(PoisonError::into_inner));
        self.0.changed.notify_all();
    }
}

impl Drop for Keeper<'_> {
    fn drop(&mut self) {
        self.update(|traffic| traffic.has_ended = true);
    }
}
