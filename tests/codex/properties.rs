//! Seeded random histories and damage.

use std::collections::BTreeSet;

use asr_host::record::{Body, plain_text};
use asr_host::view::{Conversation, Transcript};
use asr_host::{Filter, Library, Need, ReadOptions, Registry};
use fastrand::Rng;

use super::prelude::*;

/// A thread as a simple model sees it: the context before each turn that could be returned to, and now.
struct Modelled {
    live: Rollout,
    turn_starts: Vec<(Value, Vec<String>)>,
    context: Vec<String>,
}

/// Returns the threads and the number of turns taken.
fn random_history(world: &World, rng: &mut Rng, is_legacy: bool) -> (Vec<Modelled>, u64) {
    let first = if is_legacy { Rollout::legacy(1) } else { Rollout::new(1) };
    let (mut threads, mut turns) = (vec![Modelled { live: first, turn_starts: Vec::new(), context: Vec::new() }], 0);
    for step in 2..40 {
        let at = rng.usize(..threads.len());
        let thread = &mut threads[at];
        match rng.u8(..10) {
            0..5 => {
                let prompt = format!("prompt {step}");
                thread.turn_starts.push((thread.live.bound(), thread.context.clone()));
                thread.live.turn(&prompt);
                thread.context.extend([prompt.clone(), prompt.to_uppercase()]);
                turns += 1;
            }
            5 => {
                thread.context = vec![format!("summary {step}")];
                thread.live.start().compact(&thread.context[0]).end();
            }
            6 | 7 if !thread.turn_starts.is_empty() => {
                let kept = rng.usize(..thread.turn_starts.len());
                let undone = thread.turn_starts.split_off(kept);
                thread.context.clone_from(&undone[0].1);
                if is_legacy {
                    thread.live.roll_back(undone.len() as u64);
                } else {
                    thread.live.save(world);
                    thread.live = thread.live.revert(step, &undone[0].0);
                }
            }
            _ if thread.turn_starts.is_empty() => {}
            _ => {
                let mut live =
                    if is_legacy { thread.live.copy(step) } else { thread.live.fork(step, &thread.live.bound()) };
                live.event(json!({"type": "thread_settings_applied", "thread_id": live.thread, "thread_settings": {}}));
                let fork = Modelled { live, turn_starts: thread.turn_starts.clone(), context: thread.context.clone() };
                threads.push(fork);
            }
        }
    }
    threads.iter().for_each(|thread| _ = thread.live.save(world));
    (threads, turns)
}

fn open(world: &World) -> Library {
    Library::open(
        &Registry::linked(),
        &[world.path("home")],
        ReadOptions { providers: vec!["codex".into()], ..ReadOptions::default() },
    )
    .unwrap()
}

#[test]
fn the_context_of_a_random_history_is_the_models() {
    for seed in 0..60 {
        let world = World::new();
        let (threads, turns) = random_history(&world, &mut Rng::with_seed(seed), seed % 2 == 1);
        let (converted, library) = (world.convert("codex"), open(&world));
        assert_eq!(
            (converted.prompts().len() as u64, converted.tokens()),
            (turns, (100 * turns, 10 * turns)),
            "seed {seed}"
        );
        for Modelled { live, context, .. } in threads {
            assert_eq!(converted.context(&live.thread), context, "seed {seed}");
            let transcript = Transcript::read(library.resolve(&live.thread).unwrap(), 1, None).unwrap();
            let mut computed = Vec::new();
            let conversation = Conversation::of(&transcript, &library).unwrap();
            conversation
                .context(|item| {
                    let Body::Message(message) = &item.body else { panic!("only messages were written") };
                    computed.push(plain_text(message.parts()).into_owned());
                    Ok(())
                })
                .unwrap();
            assert_eq!(computed, context, "seed {seed}");
        }
    }
}

/// The in-context texts, once the host has checked the stream and that the line counts add up.
fn texts_of(world: &World) -> BTreeSet<String> {
    let (library, mut texts) = (open(world), BTreeSet::new());
    for session in library.select(&Filter::default()).unwrap() {
        let read = session.records(Need::Everything, 1, |record| {
            if let Body::Message(message) = &record.body {
                texts.extend(record.is_in_context().then(|| plain_text(message.parts()).into_owned()));
            }
            Ok(())
        });
        read.unwrap().coverage.check_balance().unwrap();
    }
    texts
}

#[test]
fn damage_at_any_byte_loses_only_the_damaged_line() {
    let (world, mut rng, mut rollout) = (World::new(), Rng::with_seed(7), Rollout::new(1));
    rollout
        .turn("première")
        .start()
        .call("c", "shell", json!({"cmd": "ls"}))
        .output("c", "\"out\"\n")
        .end()
        .turn("second")
        .compact("summary");
    let text = rollout.text();
    let header_end = text.find('\n').unwrap();
    let messages: Vec<_> = (text.lines().zip(&rollout.lines))
        .filter_map(|(raw, line)| Some((text.find(raw)?, raw.len(), line["payload"]["content"][0]["text"].as_str()?)))
        .collect();
    assert_eq!(messages.len(), 4);
    for at in 0..text.len() {
        world.write(rollout.path(), &text.as_bytes()[..at]);
        let whole =
            messages.iter().filter(|(start, length, _)| start + length <= at).map(|(.., text)| text.to_string());
        assert_eq!(texts_of(&world), whole.collect(), "cut at {at}");

        let mut bytes = text.clone().into_bytes();
        bytes[at] = rng.choice([b'"', b'\\', b'{', b'}', b'\n', 0, 0xff, b'7']).unwrap();
        world.write(rollout.path(), bytes);
        let found = texts_of(&world);
        let mut untouched =
            messages.iter().filter(|(start, length, _)| at > header_end && !(*start..start + length).contains(&at));
        assert!(untouched.all(|(.., text)| found.contains(*text)), "corrupted at {at}");
    }
}
