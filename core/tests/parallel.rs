use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use asr_core::parallel::{Emit, in_order};

fn count_to(&length: &usize, emit: Emit<'_, usize>) {
    _ = (0..length).try_for_each(emit);
}

#[test]
fn pieces_arrive_in_order_and_few_are_held() {
    for seed in 0..40 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let lengths: Vec<_> = (0..rng.usize(..100)).map(|_| [0, 1, 3, 400][rng.usize(..4)]).collect();
        let (sent, mut received) = (AtomicUsize::new(0), Vec::new());
        let work = |length: &usize, emit: Emit<'_, usize>| {
            count_to(length, &|piece| emit(piece).map(|()| _ = sent.fetch_add(1, SeqCst)))
        };
        in_order(&lengths, rng.usize(1..6), work, |&length, piece| {
            received.push((length, piece));
            assert!(sent.load(SeqCst) < received.len() + 100, "seed {seed}");
            Ok::<_, ()>(())
        })
        .unwrap();
        let expected = lengths.iter().flat_map(|&length| (0..length).map(move |piece| (length, piece)));
        assert!(expected.eq(received), "seed {seed}");
    }
}

#[test]
fn an_error_or_a_panic_ends_endless_work() {
    let endless = [usize::MAX; 200];
    assert_eq!(in_order(&endless, 4, count_to, |_, piece| if piece < 500 { Ok(()) } else { Err(piece) }), Err(500));
    let panics = |_: &usize, piece| if piece < 500 { Ok::<_, ()>(()) } else { panic!("on purpose") };
    assert!(std::panic::catch_unwind(|| in_order(&endless, 4, count_to, panics)).is_err());
}
