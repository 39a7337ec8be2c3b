//! A small home with a little of everything, for the exports.

use std::collections::BTreeMap;

use serde_json::json;

use super::World;
use super::rollout::Rollout;

/// The signature of a PNG file.
pub const PNG: &str = "iVBORw0KGgo=";

/// Thread 1 has tools, an undone turn, a compaction and a gap. 3 forks it by reference, and 4 is its subagent.
/// 6 is a fork that copies 5.
pub fn shop() -> World {
    let (world, mut first) = (World::new(), Rollout::new(1));
    first.start().message("developer", "<permissions>\nall\n</permissions>").prompt("Fix __init__.py");
    first.item(json!({"type": "reasoning", "summary": [{"type": "summary_text", "text": "Look first."}]}));
    first.call("c1", "exec_command", json!({"cmd": "ls"})).call("c2", "view_image", json!({"path": "a.png"}));
    let picture = json!([{"type": "input_image", "image_url": format!("data:image/png;base64,{PNG}")}]);
    first.output("c1", "\x1b[1m__init__.py\x1b[0m\r\n```\n");
    first.item(json!({"type": "function_call_output", "call_id": "c2", "output": picture}));
    first.output("c1", "a second result").call("c3", "wait", json!({}));
    let changes = json!({
        "/work/shop/__init__.py": {"type": "update", "unified_diff": "@@ -1,2 +1,2 @@\n a\n--- b\n+c\n"},
        "/work/shop/new.txt": {"type": "add", "content": "one\ntwo"},
    });
    first.shown(json!({"type": "FileChange", "id": "c4", "changes": changes, "status": "completed"}));
    let bound = first.reply("# Fixed\n\nThe **caf\u{e9}** uses `Vec<u8>`.").spend(1200, 30).end().bound();
    let mut revert = first.turn("Delete it").revert(2, &bound);
    revert.start().compact("A file was fixed.").end().turn("Thanks");
    world.write(revert.path(), revert.text() + "{\"torn\n");
    first.save(&world);
    first.fork(3, &bound).turn("Sort it").save(&world);
    Rollout::new(4).spawned_by(&first).turn("Look around").save(&world);
    let mut copied = Rollout::legacy(5);
    copied.turn("Original").save(&world);
    copied.copy(6).turn("After the copy").save(&world);
    world
}

/// Exports `home` into the folder `export`, and returns the files. An archive of it and another number of
/// threads must give the same.
pub fn export(world: &World, format: &str) -> BTreeMap<String, Vec<u8>> {
    world.convert("codex");
    let [native, archived] = [("home --jobs 4", "export"), ("out --jobs 1", "again")].map(|(input, output)| {
        world.run(&format!("convert {input} --format {format} -o {output}")).success();
        world.files(output).into_iter().filter(|(name, _)| !name.starts_with('.')).collect::<BTreeMap<_, _>>()
    });
    assert!(native == archived, "{format} differs between a home and its archive");
    native
}
