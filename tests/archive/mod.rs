//! The archive's guarantees.

mod crashes;
mod incremental;
mod merging;
mod storage;
mod untrusted;

use crate::support::rollout::PASSTHROUGH;
use crate::support::{Converted, Stream, World};

/// Updates `out` from `home`, checks that it then equals a fresh archive, and that a rerun reads nothing.
#[track_caller]
fn update_like_fresh(world: &World) -> Converted {
    let updated = world.update("--provider codex home", "out");
    _ = std::fs::remove_dir_all(world.path("fresh"));
    assert_eq!(updated.texts(), world.update("--provider codex home", "fresh").texts());
    assert_eq!(world.read("out/coverage.json"), world.read("fresh/coverage.json"));
    assert_settled(world, "--provider codex home");
    updated
}

#[track_caller]
fn assert_settled(world: &World, arguments: &str) {
    let before = world.files("out");
    let rerun = world.run(&format!("convert {arguments} -o out"));
    assert!(rerun.stderr.contains("Converted 0 sessions") && world.files("out") == before, "{rerun}");
}

fn older_versions(world: &World, converted: &Converted) -> Vec<Stream> {
    let entries = converted.manifest["olderVersions"].as_array().unwrap();
    entries.iter().map(|entry| Stream::read(&world.path("out").join(entry["path"].as_str().unwrap()))).collect()
}

/// Base64 of random bytes.
fn image(seed: u64, bytes: usize) -> String {
    let mut rng = fastrand::Rng::with_seed(seed);
    base64_simd::STANDARD.encode_to_string((0..bytes).map(|_| rng.u8(..)).collect::<Vec<_>>())
}

fn picture(base64: &str) -> serde_json::Value {
    serde_json::json!({"type": "message", "role": "user", "content": [{"type": "input_image", "image_url": format!("data:image/png;base64,{base64}")}], PASSTHROUGH: {"content_item_kinds": ["user.image"]}})
}
