use super::prelude::*;

/// A thread with a revert and a fork, so that offsets and names matter.
fn family() -> [Rollout; 3] {
    let mut first = Rollout::new(1);
    let bound = first.turn("naïve <one>").bound();
    let (mut revert, mut fork) = (first.turn("two").revert(2, &bound), first.fork(3, &bound));
    revert.turn("three");
    fork.turn("four");
    [first, revert, fork]
}

fn converted_as(save: impl Fn(&World, &Rollout)) -> crate::support::Converted {
    let world = World::new();
    family().iter().for_each(|rollout| save(&world, rollout));
    world.convert("codex")
}

#[test]
fn a_home_gives_the_same_bytes_however_it_was_saved() {
    let clean = converted_as(|world, rollout| _ = rollout.save(world));
    let forms: [fn(&World, &Rollout); 8] = [
        |world, rollout| _ = world.write(rollout.path(), format!("\u{feff}{}", rollout.text().replace('\n', "\r\n"))),
        |world, rollout| _ = world.write(rollout.path(), rollout.text().trim_end()),
        |world, rollout| {
            _ = world.write(rollout.path(), rollout.text().replace("\":", "\" : ").replace(",\"", ",\t\"") + "\n \n")
        },
        |world, rollout| {
            _ = world.write(rollout.path() + ".zst", zstd::encode_all(rollout.text().as_bytes(), 3).unwrap())
        },
        |world, rollout| {
            let mut packed = flate2::write::GzEncoder::new(Vec::new(), Default::default());
            std::io::Write::write_all(&mut packed, rollout.text().as_bytes()).unwrap();
            world.write(rollout.path() + ".gz", packed.finish().unwrap());
        },
        |world, rollout| _ = world.write(format!("home/archived_sessions/{}", rollout.name()), rollout.text()),
        |world, rollout| _ = world.write(format!("home/loose/{}", rollout.name()), rollout.text()),
        |world, rollout| _ = world.write(rollout.path().replace(".jsonl", " (1).jsonl"), rollout.text()),
    ];
    for (index, form) in forms.into_iter().enumerate() {
        assert_eq!(converted_as(form).texts(), clean.texts(), "form {index}");
    }
    let escaped = converted_as(|world, rollout| {
        _ = world
            .write(rollout.path(), rollout.text().replace('ï', "\\u00ef").replace('<', "\\u003c").replace('/', "\\/"))
    });
    assert!(escaped.streams.iter().all(|(id, stream)| stream.records == clean.streams[id].records));
    let spaced = converted_as(|world, rollout| {
        _ = world.write(rollout.path(), format!("\n{}", rollout.text().replace('\n', "\n\n")))
    });
    assert_eq!(
        (spaced.context(&uuid(1)), spaced.context(&uuid(3)), spaced.tokens()),
        (clean.context(&uuid(1)), clean.context(&uuid(3)), clean.tokens())
    );
}

#[test]
fn one_thread_and_many_give_the_same_bytes_on_a_large_file() {
    let (world, mut rollout) = (World::new(), Rollout::new(1));
    let words = |turn| if [7, 8, 30].contains(&turn) { 170_000 } else { 4000 };
    (0..40).for_each(|turn| _ = rollout.turn(&format!("turn {turn} ").repeat(words(turn))));
    rollout.save(&world);
    family()[2].save(&world);
    for compress in ["", "--compress"] {
        let [one, many] = [1, 8].map(|jobs| {
            world.update(&format!("home --jobs {jobs} {compress}"), &format!("out{jobs}{compress}"));
            world.files(format!("out{jobs}{compress}/sessions"))
        });
        assert!(one == many && one.len() == 2);
    }
    assert_eq!(
        world.run("convert home -o - -j 8").success().stdout.into_bytes(),
        world.files("out1/sessions").into_values().flatten().collect::<Vec<_>>()
    );
}

#[test]
fn a_stale_copy_is_a_duplicate_and_a_diverged_one_is_kept() {
    let (world, mut rollout) = (World::new(), Rollout::new(1));
    let stale = rollout.turn("one").clone();
    world.write(rollout.path(), stale.text());
    world.write(rollout.path() + ".zst", zstd::encode_all(stale.text().as_bytes(), 3).unwrap());
    world.write(format!("home/archived_sessions/{}", rollout.name()), rollout.turn("two").text());
    let converted = world.convert("codex");
    assert_eq!((converted.prompts().len(), converted.statuses()), (2, vec!["converted", "duplicate", "duplicate"]));

    stale.clone().turn("other").turn("more").save(&world);
    let converted = world.convert("codex");
    assert_eq!(converted.prompts(), ["one", "other", "more"]);
    assert_eq!(converted.manifest["olderVersions"].as_array().unwrap().len(), 1);
}

#[test]
fn a_copy_under_another_threads_name_is_a_duplicate() {
    let (world, mut rollout) = (World::new(), Rollout::new(1));
    rollout.turn("one").save(&world);
    world.write(Rollout::new(2).path(), rollout.text());
    assert_eq!(world.convert("codex").statuses(), ["converted", "duplicate"]);
    assert_eq!(world.run("usage --from home --json").json()["total"]["total"], 110);
}

#[test]
fn a_link_that_was_copied_as_a_text_file_is_an_alias() {
    let (world, rollout) = (World::new(), Rollout::new(1));
    rollout.save(&world);
    world.write(
        format!("home/archived_sessions/{}", rollout.name()),
        format!("../sessions/2026/09/21/{}", rollout.name()),
    );
    assert_eq!(world.convert("codex").statuses(), ["converted", "duplicate"]);
}

#[cfg(unix)]
#[test]
fn links_loops_pipes_and_odd_names_end_quickly() {
    use std::os::unix::{ffi::OsStrExt, fs::symlink};
    let (world, rollout) = (World::new(), Rollout::new(1));
    let path = rollout.save(&world);
    let beside = |number| path.with_file_name(Rollout::new(number).name());
    symlink(&path, world.path("home/sessions").join(rollout.name())).unwrap();
    symlink("..", path.with_file_name("loop")).unwrap();
    symlink("nowhere", beside(2)).unwrap();
    symlink(beside(3), beside(3)).unwrap();
    assert!(std::process::Command::new("mkfifo").arg(beside(4)).status().unwrap().success());
    world.write("home/sessions/.hidden.jsonl", "x");
    world.write(rollout.path() + ".tmp", "x");
    let mut expected = vec!["converted", "duplicate", "unreadable", "unreadable", "unreadable"];
    if std::fs::write(path.with_file_name(std::ffi::OsStr::from_bytes(b"caf\xe9.jsonl")), Rollout::new(5).text())
        .is_ok()
    {
        expected.insert(0, "converted");
    }
    assert_eq!(world.convert("codex").statuses(), expected);
    assert!(world.update("home", "out").run.stderr.contains("Converted 0 sessions"));
}

#[test]
fn identity_is_the_headers_and_never_becomes_a_path() {
    let world = World::new();
    let ids = ["../../x", "Same", "same", "con", &"long".repeat(100)].map(String::from);
    for (id, number) in ids.iter().zip(1..) {
        Rollout::new(number).with(json!({"id": id})).turn("go").save(&world);
    }
    let converted = world.convert("codex");
    assert!(ids.iter().all(|id| converted.streams.contains_key(id)));
    let names: std::collections::BTreeSet<_> =
        world.files("out/sessions/codex").into_keys().map(|name| name.to_lowercase()).collect();
    assert!(
        names.len() == ids.len()
            && names.iter().all(|name| !name.contains('/') && name.len() < 200 && name != "con.jsonl"),
        "{names:?}"
    );
    assert!(world.update("home", "out").run.stderr.contains("5 unchanged"));
}

#[test]
fn the_childs_header_counts_even_after_its_parents() {
    let mut fork = Rollout::legacy(1).turn("one").copy(2);
    fork.lines.swap(0, 1);
    let converted = fork.turn("two").convert();
    assert_has!(converted.only().header(), {"sessionId": uuid(2)});
    assert_has!(converted.only().one("com.openai.codex/session_meta"), {"native": {"payload": {"id": uuid(1)}}});
}

#[test]
fn naming_one_rollout_converts_its_thread_and_what_that_inherits() {
    let world = World::new();
    let [_, revert, fork] = family().map(|rollout| rollout.save(&world));
    Rollout::new(4).save(&world);
    let ids = |path: &std::path::Path, out| {
        world
            .update(path.strip_prefix(world.path("")).unwrap().to_str().unwrap(), out)
            .streams
            .into_keys()
            .collect::<Vec<_>>()
    };
    assert_eq!(ids(&revert, "a"), [uuid(1)]);
    assert_eq!(ids(&fork, "b"), [uuid(1), uuid(3)]);
    assert_eq!(ids(&world.write("renamed.txt", Rollout::new(7).text()), "c"), [uuid(7)]);
}

#[test]
fn the_two_generations_without_envelopes_are_read() {
    let user =
        |text: &str| json!({"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}]});
    let items = [
        user("<environment_context>cwd</environment_context>"),
        user("typed"),
        json!({"type": "function_call", "call_id": "c", "name": "shell", "arguments": "{}"}),
        json!({"type": "function_call_output", "call_id": "c", "output": "ok"}),
    ];
    let header = |number| json!({"id": uuid(number), "timestamp": "2025-04-20T10:00:00Z", "instructions": "Be brief"});
    let world = World::new();
    world.write(
        format!("home/sessions/rollout-2025-04-20-{}.json", uuid(1)),
        format!("{:#}", json!({"session": header(1), "items": items})),
    );
    world.write_lines(Rollout::new(2).path(), &[&[header(2), json!({"record_type": "state"})], &items[..]].concat());
    let converted = world.convert("codex");
    for number in [1, 2] {
        assert_has!(converted.streams[&uuid(number)].header(), {"systemPrompt": "Be brief", "startedAt": "2025-04-20T10:00:00Z", "cwd": null});
        assert_eq!(converted.context(&uuid(number))[1..], ["typed", "call c", "result c"]);
    }
    assert_eq!(converted.prompts(), ["typed", "typed"]);
    assert_eq!(converted.manifest["sessions"][0]["summary"]["tokens"], json!({}));
}

#[test]
fn the_default_home_is_the_one_in_the_environment_or_else_the_users() {
    let world = World::new();
    world.write(Rollout::new(1).path().replacen("home", ".codex", 1), Rollout::new(1).text());
    Rollout::new(2).save(&world);
    assert_has!(world.run("list --json").json(), [{"sessionId": uuid(1)}]);
    let listed = world.finish(world.command().args(["list", "--json"]).env("CODEX_HOME", world.path("home")));
    assert_has!(listed.json(), [{"sessionId": uuid(2)}]);
}

#[test]
fn a_position_is_segment_line_ordinal_and_slot() {
    let converted = converted_as(|world, rollout| _ = rollout.save(world));
    let stream = &converted.streams[&uuid(1)];
    let total = stream.records.iter().find(|record| record["id"] == format!("{}:8.5", uuid(2))).unwrap();
    assert_eq!(meta(total, "position"), &json!({"segmentId": uuid(2), "line": 8, "ordinal": 17, "slot": 5}));
}

#[test]
fn a_growing_file_changes_only_the_items_that_were_waiting() {
    let mut rollout = Rollout::new(1);
    rollout.turn("one").start().prompt("two").reply("TWO").spend(1, 1).end();
    let whole = rollout.convert();
    rollout.lines.truncate(15);
    let partial = rollout.convert();
    let (waiting, settled) = partial.only().records.split_last().unwrap();
    assert_has!(waiting, {"inContext": false, "displayContent": [{"text": "TWO"}]});
    assert_eq!(settled, &whole.only().records[..settled.len()]);
}

#[cfg(unix)]
#[test]
fn a_link_is_followed_out_of_the_home_even_to_a_compressed_file() {
    let linked = converted_as(|world, rollout| {
        let compressed = zstd::encode_all(rollout.text().as_bytes(), 1).unwrap();
        let target = world.write(format!("vault/{}.zst", rollout.name()), compressed);
        std::fs::create_dir_all(world.path("home/sessions")).unwrap();
        std::os::unix::fs::symlink(target, world.path("home/sessions").join(rollout.name())).unwrap();
    });
    assert_eq!(linked.texts(), converted_as(|world, rollout| _ = rollout.save(world)).texts());
}

#[cfg(unix)]
#[test]
fn a_link_is_the_segment_that_its_target_is_whatever_its_own_name() {
    let [first, revert, _] = family();
    for (name, target) in [("latest.jsonl".into(), &revert), (first.revert(9, &Value::Null).name(), &first)] {
        let world = World::new();
        family().iter().for_each(|rollout| _ = rollout.save(&world));
        let clean = world.convert("codex");
        std::os::unix::fs::symlink(world.path(target.path()), world.path("home/sessions").join(name)).unwrap();
        let linked = world.convert("codex");
        assert_eq!(linked.texts(), clean.texts());
        assert_eq!(linked.statuses(), ["converted", "converted", "converted", "duplicate"]);
    }
}

#[test]
fn a_renamed_copy_of_a_revert_is_not_followed_as_its_own_base() {
    let (world, [first, revert, _]) = (World::new(), family());
    first.save(&world);
    revert.save(&world);
    world.write("home/sessions/latest.jsonl", revert.text());
    assert_eq!(world.convert("codex").context(&uuid(1)), ["naïve <one>", "NAÏVE <ONE>", "three", "THREE"]);
}
