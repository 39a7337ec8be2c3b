use std::fs;

use serde_json::json;

use super::{assert_settled, older_versions, update_like_fresh};
use crate::assert_has;
use crate::support::World;
use crate::support::rollout::{Rollout, index, uuid};

/// An archive of two sessions, the first of which is returned.
fn archived() -> (World, Rollout) {
    let (world, mut rollout) = (World::new(), Rollout::new(1));
    rollout.turn("one").turn("two").save(&world);
    Rollout::new(9).turn("bystander").save(&world);
    world.update("home", "out");
    (world, rollout)
}

#[test]
fn growth_replaces_the_stream_and_reads_nothing_else() {
    let (world, mut rollout) = archived();
    let whole = rollout.turn("three").text();
    // Each state of a growing file, torn ones too.
    for length in (whole.len() - 1500..whole.len()).step_by(211).chain([whole.len()]) {
        world.write(rollout.path(), &whole[..length]);
        let updated = update_like_fresh(&world);
        assert!(
            updated.run.stderr.ends_with("1 unchanged.\n") && older_versions(&world, &updated).is_empty(),
            "{}",
            updated.run
        );
    }
    assert_eq!(world.files("out").len(), 5);
}

#[test]
fn a_rewrite_that_keeps_size_and_mtime_is_noticed_and_the_earlier_stream_kept() {
    let (world, rollout) = archived();
    let before = fs::metadata(world.path(rollout.path())).unwrap().modified().unwrap();
    let path = world.write(rollout.path(), rollout.text().replace("two", "owt"));
    fs::File::options().write(true).open(path).unwrap().set_modified(before).unwrap();
    let updated = update_like_fresh(&world);
    assert_eq!(updated.prompts(), ["one", "owt", "bystander"]);
    assert!(older_versions(&world, &updated)[0].text.contains("\"two\""));
    assert_eq!(
        world.run("usage --from out --json").json()["total"]["total"],
        330,
        "queries count only the current version"
    );
}

#[test]
fn a_source_that_shrank_is_current_and_its_longer_past_is_kept() {
    let (world, mut rollout) = archived();
    rollout.lines.truncate(10);
    rollout.save(&world);
    assert!(older_versions(&world, &update_like_fresh(&world))[0].text.contains("\"two\""));
    assert_eq!(world.update("out", "copy").manifest["sessions"], world.update("home", "out").manifest["sessions"]);
    rollout.turn("anew").save(&world);
    assert_eq!(older_versions(&world, &update_like_fresh(&world)).len(), 1);
}

#[test]
fn a_changed_row_a_new_segment_and_a_parent_that_appears_are_noticed() {
    let (world, mut rollout) = archived();
    for title in ["First", "Second"] {
        index(&world, &rollout, title);
        assert_eq!(update_like_fresh(&world).streams[&uuid(1)].one("session_info")["title"], title);
    }
    let mut revert = rollout.revert(2, &rollout.bound());
    revert.turn("three").save(&world);
    index(&world, &revert, "Second");
    assert_eq!(update_like_fresh(&world).context(&uuid(1)).len(), 6);

    rollout = Rollout::new(3);
    let bound = rollout.turn("late parent").bound();
    let between = rollout.fork(4, &bound);
    between.save(&world);
    between.fork(5, &between.bound()).turn("grandchild").save(&world);
    assert_has!(update_like_fresh(&world).streams[&uuid(5)].one("gap"), {"reason": "missing_base"});
    rollout.save(&world);
    let updated = update_like_fresh(&world);
    assert_eq!(updated.context(&uuid(5)).len(), 4);
    assert!(older_versions(&world, &updated).is_empty());
}

#[test]
fn moving_and_compressing_change_no_stream() {
    let (world, rollout) = archived();
    let before = world.files("out/sessions");
    fs::remove_file(world.path(rollout.path())).unwrap();
    world.write(
        format!("home/archived_sessions/{}.zst", rollout.name()),
        zstd::encode_all(rollout.text().as_bytes(), 3).unwrap(),
    );
    assert_eq!(update_like_fresh(&world).statuses(), ["converted", "converted"]);
    fs::rename(world.path("home"), world.path("moved")).unwrap();
    let updated = world.update("moved", "out");
    assert!(world.files("out/sessions") == before && older_versions(&world, &updated).is_empty());
    assert_has!(updated.manifest["sessions"], [{"sourceGone": null}, {"sourceGone": null}]);
}

#[test]
fn a_session_whose_source_went_stays_and_is_marked() {
    let (world, rollout) = archived();
    fs::remove_file(world.path(rollout.path())).unwrap();
    let updated = world.update("home", "out");
    assert_has!(updated.manifest["sessions"], [{"sourceGone": true}, {"sourceGone": null}]);
    assert_eq!(updated.prompts(), ["one", "two", "bystander"]);
    assert_settled(&world, "home");
    rollout.save(&world);
    assert_has!(update_like_fresh(&world).manifest["sessions"], [{"sourceGone": null}, {"sourceGone": null}]);
}

#[test]
fn a_filtered_run_removes_nothing_and_brings_the_bases_along() {
    let (world, rollout) = archived();
    rollout.fork(2, &rollout.bound()).turn("forked").save(&world);
    let filter = format!("home --session {}", uuid(2));
    assert_has!(world.update(&filter, "out").manifest["sessions"], [{"sourceGone": null}, {"sourceGone": null}, {"sourceGone": null}]);
    assert_eq!(world.update(&filter, "part").streams.into_keys().collect::<Vec<_>>(), [uuid(1), uuid(2)]);
}

#[test]
fn a_broken_or_deleted_store_replaces_no_fuller_stream() {
    let (world, mut rollout) = archived();
    index(&world, &rollout, "Precious");
    let full = update_like_fresh(&world);
    world.write("home/state_5.sqlite", [0; 4096]);
    assert_eq!(world.update("home", "out").texts(), full.texts());
    fs::remove_file(world.path("home/state_5.sqlite")).unwrap();
    assert_eq!(world.update("home", "out").texts(), full.texts());

    for prompt in ["three", "four"] {
        rollout.turn(prompt).save(&world);
        let grown = world.update("home", "out");
        assert!(grown.prompts().contains(&prompt.to_owned()));
        assert_has!(grown.streams[&uuid(1)].records.last(), {"title": "Precious"});
        assert!(older_versions(&world, &grown).is_empty());
    }
}

#[test]
fn a_vanished_base_or_segment_replaces_no_fuller_stream() {
    let (world, rollout) = archived();
    rollout.fork(2, &rollout.bound()).turn("forked").save(&world);
    rollout.revert(3, &json!(null)).turn("reverted").save(&world);
    let full = update_like_fresh(&world);
    fs::remove_file(world.path(rollout.path())).unwrap();
    let updated = world.update("home", "out");
    assert_eq!(updated.texts(), full.texts());
    assert_eq!(world.run(&format!("context {} --from out --json", uuid(2))).json().as_array().unwrap().len(), 6);
    assert_settled(&world, "home");
}

#[test]
fn a_fork_that_grows_after_its_parent_went_still_inherits() {
    let (world, parent) = archived();
    let mut fork = parent.fork(2, &parent.bound());
    fork.turn("forked").save(&world);
    update_like_fresh(&world);
    fs::remove_file(world.path(parent.path())).unwrap();
    for (prompt, items) in [("later", 8), ("and later", 10)] {
        fork.turn(prompt).save(&world);
        let updated = world.update("home", "out");
        assert!(updated.context(&uuid(2)).len() == items && updated.streams[&uuid(2)].all("gap").is_empty());
        assert_settled(&world, "home");
    }
    assert_eq!(world.run("usage --from out --json").json()["total"]["total"], 660);
}

#[test]
fn copies_stay_copies_after_their_unnamed_owner_went() {
    let world = World::new();
    let line = |id: &str, parent: Option<&str>, time: &str| {
        let message = json!({"id": format!("msg-{id}"), "role": "assistant", "model": "m", "content": [{"type": "text", "text": id}], "usage": {"input_tokens": 100, "output_tokens": 10}});
        json!({"type": "assistant", "uuid": id, "parentUuid": parent, "timestamp": format!("2027-01-01T{time}:00Z"), "message": message})
    };
    let save = |session: &str, lines: &[serde_json::Value]| {
        let text = crate::support::jsonl(lines).replace("\"uuid\"", &format!("\"sessionId\":\"{session}\",\"uuid\""));
        world.write(format!("home/projects/p/{session}.jsonl"), text)
    };
    let mut fork = vec![line("a", None, "09:00"), line("b", Some("a"), "10:00")];
    let owner = save("1", &fork[..1]);
    save("2", &fork);
    let tokens = || world.update("--provider claude-code home", "out").tokens();
    assert_eq!(tokens(), (200, 20));
    fs::remove_file(owner).unwrap();
    assert_eq!(tokens(), (200, 20));
    fork.push(line("c", Some("b"), "11:00"));
    save("2", &fork);
    assert_eq!(tokens(), (300, 30));
}

#[test]
fn a_lower_line_limit_replaces_no_fuller_stream() {
    let (world, mut rollout) = archived();
    rollout.turn(&"long ".repeat(1000)).save(&world);
    let full = update_like_fresh(&world);
    assert_eq!(world.update("home --max-line 2KiB", "out").texts(), full.texts());
}

#[test]
fn a_file_that_grows_during_the_run_is_read_to_its_last_complete_line() {
    use asr_host::{Filter, Library, Need, ReadOptions, Registry};
    let (world, mut rollout) = archived();
    let before = rollout.text().len();
    let whole = rollout.turn("three").text();
    world.write(rollout.path(), &whole[..before + 20]);
    let library = Library::open(&Registry::linked(), &[world.path("home")], ReadOptions::default()).unwrap();
    rollout.save(&world);
    let summary =
        library.select(&Filter::default()).unwrap()[0].records(Need::Everything, 1, |_| Ok(())).unwrap().summary;
    assert_eq!((summary.prompts, summary.gaps), (2, 0));
}
