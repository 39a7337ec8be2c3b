use super::{assert_settled, older_versions};
use crate::support::World;
use crate::support::rollout::Rollout;

fn save_in(world: &World, home: &str, rollout: &Rollout) {
    world.write(rollout.path().replacen("home", home, 1), rollout.text());
}

/// Every way to bring two homes into `out`.
fn each_way(world: &World, check: impl Fn(&crate::support::Converted)) {
    ["a", "b"].iter().for_each(|home| _ = world.update(home, &format!("archive-{home}")));
    for runs in [
        &["a b"][..],
        &["b a"],
        &["a", "b"],
        &["b", "a"],
        &["archive-a archive-b"],
        &["archive-b", "archive-a"],
        &["archive-a", "b"],
        &["b", "archive-a"],
    ] {
        _ = std::fs::remove_dir_all(world.path("out"));
        println!("{runs:?}");
        check(&runs.iter().map(|inputs| world.update(inputs, "out")).collect::<Vec<_>>().pop().unwrap());
    }
}

#[test]
fn a_copy_that_lags_behind_is_stored_once() {
    let (world, mut rollout) = (World::new(), Rollout::new(1));
    rollout.turn("one").turn("two");
    save_in(&world, "b", &rollout);
    // It ends with a UI item that is still waiting for its message.
    rollout.lines.truncate(15);
    save_in(&world, "a", &rollout);
    each_way(&world, |merged| assert!(merged.tokens() == (200, 20) && older_versions(&world, merged).is_empty()));
    assert_eq!(world.run("usage --from a --from b --from archive-a --json").json()["total"]["total"], 220);
}

#[test]
fn a_copy_that_an_earlier_release_converted_is_the_same_history() {
    let (world, mut rollout) = (World::new(), Rollout::new(1));
    save_in(&world, "a", rollout.turn("one"));
    save_in(&world, "b", rollout.turn("two"));
    let path = format!("out/{}", world.update("a", "out").manifest["sessions"][0]["path"].as_str().unwrap());
    let stream = world.read(&path);
    let earlier = stream.replacen(&asr_core::Provider::info(&asr_codex::Codex).version, "0.0.0", 1);
    let [digest, earlier_digest] = [&stream, &earlier].map(|text| blake3::hash(text.as_bytes()).to_string());
    assert_ne!(digest, earlier_digest);
    world.write(path, earlier);
    world.write("out/manifest.json", world.read("out/manifest.json").replace(&digest, &earlier_digest));
    let merged = world.update("b", "out");
    assert!(merged.prompts() == ["one", "two"] && older_versions(&world, &merged).is_empty());
}

#[test]
fn diverged_copies_are_both_kept_and_the_later_one_is_current() {
    let (world, mut rollout) = (World::new(), Rollout::new(1));
    let mut other = rollout.turn("one").clone();
    save_in(&world, "a", rollout.turn("on the laptop"));
    save_in(&world, "b", other.turn("on the server").turn("later"));
    each_way(&world, |merged| {
        assert_eq!(merged.prompts(), ["one", "on the server", "later"]);
        assert!(matches!(&older_versions(&world, merged)[..], [older] if older.text.contains("laptop")));
    });
    // Each goes on growing without piling up versions.
    save_in(&world, "a", rollout.turn("more").turn("and more"));
    let merged = world.update("a b", "out");
    assert_eq!((merged.prompts().len(), older_versions(&world, &merged).len()), (4, 1));
    assert_settled(&world, "a b");
    assert_eq!(world.update("out", "copy").manifest["olderVersions"], merged.manifest["olderVersions"]);
}

#[test]
fn merged_shards_equal_one_run_over_every_provider() {
    let world = World::new();
    let homes: Vec<_> = crate::homes::ALL.iter().map(|(name, _)| *name).collect();
    crate::homes::ALL.iter().for_each(|(name, write_home)| write_home(&world.path(name), 150_000, 2));
    let mut parent = Rollout::new(1);
    save_in(&world, "codex", parent.turn("one"));
    (2..8).for_each(|number| save_in(&world, "codex", parent.fork(number, &parent.bound()).turn("forked")));
    let inputs = homes.join(" ");
    let whole = world.update(&inputs, "whole");
    let shares: usize = (1..=3)
        .map(|share| world.update(&format!("{inputs} --shard {share}/3"), &format!("share{share}")).streams.len())
        .sum();
    assert_eq!(shares, whole.streams.len());
    assert_eq!(world.update("share1 share2 share3", "out").texts(), whole.texts());
    assert_eq!(world.read("out/coverage.json"), world.read("whole/coverage.json"));
    assert_settled(&world, &inputs);

    let from: String = homes.iter().map(|home| format!(" --from {home}")).collect();
    for query in
        ["list --tree --json", "usage --by model --json", "search the --json", "coverage", "list --since 2026-01-01"]
    {
        assert_eq!(
            world.run(&format!("{query} --from out")).success().stdout,
            world.run(&format!("{query}{from}")).stdout,
            "{query}"
        );
    }
}
