use std::path::Path;

use serde_json::json;

use super::{assert_settled, image, picture};
use crate::assert_has;
use crate::support::World;
use crate::support::rollout::Rollout;

fn with_images(world: &World) -> Rollout {
    let (large, mut rollout) = (image(1, 30_000), Rollout::new(1));
    rollout.turn("look").item(picture(&large)).item(picture(&image(2, 3000)));
    rollout.line("compacted", json!({"message": "", "replacement_history": [picture(&large), {"type": "compaction", "encrypted_content": image(3, 30_000)}]}));
    // Bare base64, base64 that would not come back the same, and native data that looks like a reference.
    let lookalike = json!({"$blob": "blake3:00", "prefix": "", "$$blob": {"$blob": large}});
    rollout
        .line(
            "novel",
            json!({"bare": large, "unpadded": image(4, 30_001).trim_end_matches('='), "lookalike": lookalike}),
        )
        .save(world);
    rollout
}

#[test]
fn large_media_is_stored_once_and_comes_back_exactly() {
    let world = World::new();
    with_images(&world);
    let converted = world.convert("codex");
    let blobs = world.files("out/blobs");
    assert_eq!(blobs.values().map(Vec::len).collect::<Vec<_>>(), [30_000]);
    let digest = format!("blake3:{}", blake3::hash(blobs.values().next().unwrap()).to_hex());
    assert_has!(converted.only().all("message")[3]["content"], [{"data": {"$blob": digest, "prefix": ""}}]);
    assert!(
        converted.only().text.contains(r#""prefix":"data:image/png;base64,""#)
            && !converted.only().text.contains(&image(1, 30_000))
    );
    assert!(converted.only().one("compaction")["opaque"]["data"].is_string());

    let native = world.run("convert home -o -").success().stdout;
    assert!(native.contains(&image(1, 30_000)) && world.run("convert out -o -").stdout == native);
    assert_eq!(world.update("out", "copy").texts(), converted.texts());
}

#[test]
fn compression_changes_no_content_and_applies_to_what_is_there() {
    let world = World::new();
    with_images(&world);
    let plain = world.convert("codex");
    let compressed = world.update("home --compress", "out");
    assert_eq!(
        (compressed.texts(), &compressed.manifest["sessions"][0]["digest"]),
        (plain.texts(), &plain.manifest["sessions"][0]["digest"])
    );
    assert!(world.files("out/sessions").keys().all(|name| name.ends_with(".jsonl.zst")));
    assert_settled(&world, "home --compress");
    assert_settled(&world, "home");
}

#[test]
fn a_packed_archive_is_updated_in_place_and_is_an_input() {
    let world = World::new();
    let first = with_images(&world);
    world.run("convert home -o packed/all.tar.zst").success();
    std::fs::remove_file(world.path(first.path())).unwrap();
    Rollout::new(2).turn("later").save(&world);
    world.run("convert home -o packed/all.tar.zst").success();
    world.run("validate packed/all.tar.zst").success();
    std::fs::create_dir(world.path("tmp")).unwrap();
    world
        .finish(world.command().args(["list", "--from", "packed/all.tar.zst"]).env("TMPDIR", world.path("tmp")))
        .success();
    assert!(world.files("tmp").is_empty());
    assert_eq!(world.files("packed").into_keys().collect::<Vec<_>>(), ["all.tar.zst"]);
    assert_eq!(world.update("packed/all.tar.zst", "out").prompts(), ["look", "<image>", "<image>", "later"]);
}

#[test]
fn outputs_that_could_do_harm_are_refused() {
    let world = World::new();
    Rollout::new(1).turn("one").save(&world);
    world.write("notes/todo.txt", "mine");
    world.write("app/manifest.json", "{\"name\": \"another program's\"}");
    world.write("mine.tar.zst", "mine");
    let runs = ["notes", "app", "mine.tar.zst", "home/archive", "notes/../home/sessions/x"]
        .map(|out| world.run(&format!("convert home -o {out}")).to_string());
    insta::assert_snapshot!(runs.concat());
    assert_eq!(
        (world.files("notes").len(), world.files("app").len(), world.files("home").len(), world.read("mine.tar.zst")),
        (1, 1, 1, "mine".into())
    );
}

#[cfg(unix)]
#[test]
fn only_the_owner_can_read_an_archive() {
    use std::os::unix::fs::PermissionsExt;
    let world = World::new();
    with_images(&world);
    world.convert("codex");
    for entry in walkdir::WalkDir::new(world.path("out")).into_iter().flatten() {
        let mode = std::fs::metadata(entry.path()).unwrap().permissions().mode() & 0o777;
        assert_eq!(mode, if entry.file_type().is_dir() { 0o700 } else { 0o600 }, "{}", entry.path().display());
    }
}

/// Never regenerate this fixture. A new format version adds one beside it.
#[test]
fn the_first_released_format_opens_whole() {
    let world = World::new();
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fixtures/archive-full-1");
    world.files(fixture).iter().for_each(|(name, bytes)| _ = world.write(format!("old/{name}"), bytes));
    let seen = ["validate old", "list --tree --from old", "usage --by session --from old"]
        .map(|command| world.run(command).success().stdout);
    insta::assert_snapshot!(seen.concat());
    world.update("old", "copy");
    assert!(
        ["sessions", "blobs"]
            .iter()
            .all(|folder| world.files(format!("copy/{folder}")).len() == world.files(format!("old/{folder}")).len())
    );
    Rollout::new(1).turn("new").save(&world);
    assert_eq!(world.update("home", "old").streams.len(), 4);
}
