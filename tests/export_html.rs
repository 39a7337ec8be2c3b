//! The HTML export. `tests/browser` has what needs a browser.

use std::collections::BTreeMap;
use std::path::Path;

use regex::Regex;
use serde_json::json;

use crate::support::World;
use crate::support::rollout::{Rollout, uuid};
use crate::support::shop::{export, shop};

fn page(world: &World, number: u64) -> String {
    world.read(format!("export/codex/{}.html", uuid(number)))
}

fn main_part(page: &str) -> &str {
    &page[page.find("<main").unwrap()..page.find("</main>").unwrap()]
}

/// Every link leads to a file of the site, and to an ID that is there.
fn assert_linked(world: &World, files: &BTreeMap<String, Vec<u8>>) {
    let link = Regex::new(r##"(?:href|src)="([^"#:]*)(?:#([^"]*))?""##).unwrap();
    for (name, page) in files.iter().filter(|(name, _)| name.ends_with(".html")) {
        let (page, here) = (str::from_utf8(page).unwrap(), Path::new("export").join(name));
        for found in link.captures_iter(page) {
            let path = percent_encoding::percent_decode_str(&found[1]).decode_utf8().unwrap();
            assert!(path.is_empty() || world.path(here.with_file_name(&*path)).is_file(), "{name}: {}", &found[0]);
            if let Some(id) = found.get(2).filter(|_| !path.is_empty()) {
                assert!(
                    world.read(here.with_file_name(&*path)).contains(&format!(r#"id="{}""#, id.as_str())),
                    "{name}"
                );
            }
        }
    }
}

#[test]
fn the_site_shows_sessions_and_their_lineage() {
    let world = shop();
    assert_linked(&world, &export(&world, "html"));
    let pages = [world.read("export/index.html"), page(&world, 1), page(&world, 3), page(&world, 6)];
    insta::assert_snapshot!(pages.iter().map(|page| main_part(page)).collect::<Vec<_>>().join("\n=====\n"));
}

#[test]
fn a_fork_exported_alone_shows_what_it_inherits_and_stale_pages_go() {
    let world = shop();
    export(&world, "html");
    world.run(&format!("convert home --format html --session {} -o export", uuid(3))).success();
    let files = world.files("export");
    assert_linked(&world, &files);
    assert_eq!(files.keys().filter(|name| name.ends_with(".html")).count(), 2);
    assert!(page(&world, 3).contains("<strong>caf\u{e9}</strong>") && !page(&world, 3).contains("Delete it"));
}

#[test]
fn exporting_again_removes_stale_images_and_leaves_other_formats_alone() {
    let world = shop();
    let write = |format: &str, number: u64| {
        world.run(&format!("convert home --format {format} --session {} -o export", uuid(number)))
    };
    for (format, number) in [("markdown", 5), ("html", 1), ("html", 5)] {
        write(format, number).success();
    }
    let files = world.files("export");
    let endings: Vec<_> =
        files.keys().filter(|name| name.contains('/')).filter_map(|name| name.rsplit('.').next()).collect();
    assert_eq!(endings, ["html", "md"]);
}

#[test]
fn a_long_session_is_split_into_pages_and_loses_nothing() {
    let (world, mut rollout) = (World::new(), Rollout::new(1));
    rollout.start().prompt("Start").call("slow", "exec_command", json!({"cmd": "sleep"}));
    for step in 0..40 {
        rollout.call("c", "exec_command", json!({})).output("c", &format!("output {step}.{}", " ".repeat(250_000)));
    }
    rollout.output("slow", "late result").end().save(&world);
    rollout.fork(2, &rollout.bound()).turn("Go on").save(&world);
    let files = export(&world, "html");
    assert_linked(&world, &files);
    let pages: Vec<_> = files.iter().filter(|(name, _)| name.contains(&uuid(1))).map(|(_, page)| &page[..]).collect();
    assert!(pages.len() == 3 && pages.iter().all(|page| page.len() < 5_000_000));
    let all = String::from_utf8(pages.concat()).unwrap();
    (0..40).for_each(|step| assert_eq!(all.matches(&format!("output {step}.")).count(), 1));
    assert!(all.contains("Result of exec_command") && all.contains("late result"));
}

#[test]
fn only_known_image_types_are_shown_and_odd_ids_are_linked() {
    let (world, mut rollout) = (World::new(), Rollout::new(1));
    let svg = json!({"type": "input_image", "image_url": "data:image/png;base64,PHN2Zy8+"});
    let remote = json!({"type": "input_image", "image_url": "http://127.0.0.1/a.png"});
    rollout.start().item(json!({"type": "message", "role": "assistant", "content": [svg, remote]}));
    rollout.reply(&format!("{} deep", ">".repeat(10_000))).end();
    rollout.with(json!({"id": "../a b#%\"?"})).save(&world);
    world.convert("codex");
    world.run("convert out --format html -o export").success();
    let files = world.files("export");
    assert_linked(&world, &files);
    assert!(files.keys().any(|name| name.starts_with("media/") && name.ends_with(".bin")));
    let all = String::from_utf8(files.into_values().flatten().collect()).unwrap();
    assert!(all.contains(r#"<a href="http://127.0.0.1/a.png">"#) && all.contains("&gt; deep"));
    assert!(!all.contains("<img") && !all.contains("<blockquote"));
}
