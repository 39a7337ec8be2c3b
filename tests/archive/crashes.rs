use std::collections::BTreeMap;
use std::fs;
use std::process::Stdio;
use std::time::Instant;

use super::{image, older_versions, picture};
use crate::support::rollout::Rollout;
use crate::support::{Converted, World};

/// A home in an earlier or a later state. Between them sessions grow, are rewritten, go and come.
fn write_home(world: &World, is_later: bool) {
    _ = fs::remove_dir_all(world.path("home"));
    for number in if is_later { 2..9 } else { 1..7 } {
        let mut rollout = Rollout::new(number);
        rollout
            .turn(if is_later && number % 3 == 0 { "rewritten" } else { "first" })
            .item(picture(&image(number % 2, 14_000)));
        if is_later && number % 3 == 1 {
            rollout.turn("grown").item(picture(&image(number, 14_000)));
        }
        rollout.save(world);
    }
}

fn restore(world: &World, files: &BTreeMap<String, Vec<u8>>) {
    _ = fs::remove_dir_all(world.path("out"));
    files.iter().for_each(|(name, bytes)| _ = world.write(format!("out/{name}"), bytes));
}

/// All but the manifest, which has the time of reading.
fn content(world: &World) -> BTreeMap<String, Vec<u8>> {
    world.files("out").into_iter().filter(|(name, _)| name != "manifest.json").collect()
}

/// Runs `interrupt` on first runs and on updates. After each, nothing may be lost, and a rerun must end as an
/// undisturbed run does. Returns how many runs were really cut short.
fn survives(rounds: usize, mut interrupt: impl FnMut(&World, std::time::Duration) -> bool) -> usize {
    let (world, mut interrupted) = (World::new(), 0);
    let mut start = BTreeMap::new();
    let mut held = Vec::<String>::new();
    for is_later in [false, true] {
        write_home(&world, is_later);
        restore(&world, &start);
        let began = Instant::now();
        world.run("convert --provider codex home -o out").success();
        let (duration, expected, whole) = (began.elapsed(), content(&world), world.files("out"));
        for _ in 0..rounds / 2 {
            restore(&world, &start);
            interrupted += usize::from(interrupt(&world, duration));
            if is_later || world.path("out").exists() {
                let left = Converted::read(&world.path("out"), world.run("validate out").success());
                let older = older_versions(&world, &left);
                assert!(
                    held.iter().all(|text| left
                        .streams
                        .values()
                        .chain(&older)
                        .any(|stream| stream.text.starts_with(text)))
                );
            }
            world.run("convert --provider codex home -o out").success();
            assert!(content(&world) == expected, "{:?} is not {:?}", content(&world).keys(), expected.keys());
        }
        held = expected
            .iter()
            .filter(|(name, _)| name.starts_with("sessions"))
            .map(|(_, bytes)| String::from_utf8_lossy(bytes).into())
            .collect();
        start = whole;
    }
    interrupted
}

#[test]
fn a_kill_at_any_moment_loses_nothing() {
    let mut rng = fastrand::Rng::with_seed(5);
    let interrupted = survives(200, |world, mut duration| {
        let start = world.files("out");
        // However busy the machine is, a shorter wait will land inside the run.
        loop {
            let mut child = world
                .command()
                .args("convert --provider codex home -o out".split(' '))
                .stderr(Stdio::null())
                .spawn()
                .unwrap();
            std::thread::sleep(duration.mul_f64(rng.f64()));
            child.kill().unwrap();
            if !child.wait().unwrap().success() {
                return true;
            }
            restore(world, &start);
            duration = duration.mul_f64(0.8);
        }
    });
    assert_eq!(interrupted, 200);
}

/// A limit on file size fails writes as a full disk does, and needs no privileges.
#[cfg(unix)]
#[test]
fn a_full_disk_loses_nothing() {
    let mut blocks = [0, 1, 4, 9, 16, 24, 30].into_iter().cycle();
    let interrupted = survives(14, |world, _| {
        let script = format!(
            "trap '' XFSZ; ulimit -f {}; exec \"$0\" convert --provider codex home -o out",
            blocks.next().unwrap()
        );
        let mut shell = std::process::Command::new("/bin/sh");
        let run = world.finish(shell.env_clear().current_dir(world.path("")).args([
            "-c",
            &script,
            env!("CARGO_BIN_EXE_asr-host"),
        ]));
        assert!(run.code == 0 || run.stderr.contains("cannot write"), "{run}");
        run.code == 1
    });
    assert!(interrupted >= 10);
}

#[test]
fn a_second_writer_is_told_who_holds_the_lock_and_waits() {
    use std::io::BufRead;
    let world = World::new();
    write_home(&world, false);
    world.convert("codex");
    write_home(&world, true);
    let lock = fs::File::open(world.write("out/.lock", "process 4242\n")).unwrap();
    lock.lock().unwrap();
    let before = world.files("out");
    let mut child = world.command().args(["convert", "home", "-o", "out"]).stderr(Stdio::piped()).spawn().unwrap();
    let mut messages = std::io::BufReader::new(child.stderr.take().unwrap()).lines();
    assert_eq!(messages.next().unwrap().unwrap(), "Waiting for process 4242, which holds the archive's lock.");
    assert!(world.files("out") == before);
    drop(lock);
    assert!(child.wait().unwrap().success() && world.files("out") != before);
}
