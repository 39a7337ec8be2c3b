//! The Markdown export.

use pulldown_cmark::{Event, Options, Parser, Tag};
use serde_json::json;

use crate::support::World;
use crate::support::records::Records;
use crate::support::rollout::{PASSTHROUGH, Rollout, uuid};
use crate::support::shop::{export, shop};

fn document(number: u64) -> String {
    format!("export/codex/{}.md", uuid(number))
}

#[test]
fn a_document_is_the_conversation_as_it_stands() {
    let world = shop();
    export(&world, "markdown");
    insta::assert_snapshot!([1, 6].map(|number| world.read(document(number))).join("\n=====\n"));
    let fork = world.read(document(3));
    assert!(fork.contains("caf\u{e9}") && fork.contains("SORT IT") && !fork.contains("Thanks"), "{fork}");
}

#[test]
fn images_are_found_from_wherever_the_document_is() {
    let world = shop();
    let write = |output: &str| {
        world.run(&format!("convert home --format markdown --session {} -o {output}", uuid(1))).success()
    };
    for (output, file) in [("export", document(1)), ("notes/a(1).md", "notes/a(1).md".into())] {
        write(output);
        let text = world.read(&file);
        let url = Parser::new(&text).find_map(|event| match event {
            Event::Start(Tag::Image { dest_url, .. }) => Some(dest_url),
            _ => None,
        });
        let path = percent_encoding::percent_decode_str(&url.unwrap()).decode_utf8().unwrap().into_owned();
        assert!(world.path(file).with_file_name(path).is_file());
    }
    assert!(write("-").stdout.contains("_image: image/png_"));
}

#[test]
fn a_call_that_was_never_answered_takes_no_result_of_a_later_turn() {
    let (world, stopped) = (World::new(), Records::new("s").prompt("one").call("c").with(json!({"name": "first"})));
    world.archive(&[stopped.prompt("two").call("c").result("c", "done")]);
    let document = world.run("convert in --format markdown -o -").success().stdout;
    assert!(document.contains("\nResult\n") && !document.contains("Result of"), "{document}");
    world.run("convert in --format html -o site").success();
    let page = world.read("site/pi/s.html");
    assert!(page.find("done") > page.find("<b>run</b>") && page.contains("<b>run</b>"), "{page}");
}

#[test]
fn formatting_survives() {
    let reply = "1. one\n   - a `b|c`\n   - ~~d~~\n2. two\n\n   ```rust\n   let a = &b < c;\n\n   ```\n\n> *quoted*\n> again\n\n\
        | a | b |\n|---|---|\n| `x\\|y` | [z](https://example.com/a_(b)) |\n\nwww.example.com`<b>` https://example.com/?a=1&b=2 &amp;lt; snake_case [note] 2 * 3 <b>bold</b> \
        ![remote](https://example.com/a.png) [file](src/a.rs)\n\n[error]: timeout\n\n```\nnever closed";
    let world = World::new();
    Rollout::new(1).start().prompt("def f():\n    pass").reply(reply).end().turn("a*b\n# c").save(&world);
    insta::assert_snapshot!(world.run("convert home --format markdown -o -").success().stdout);
}

#[test]
fn no_text_becomes_html_or_an_image_or_swallows_the_next_turn() {
    const PIECES: &[&str] = &[
        "\n",
        "\n",
        "\n\n",
        "\r",
        " ",
        "    ",
        "\t",
        "`",
        "``",
        "```",
        "~~~",
        "> ",
        "- ",
        "1. ",
        "# ",
        "|",
        "|-|\n",
        "\\",
        "!",
        "[",
        "]",
        "]: ",
        "(",
        ")",
        "*",
        "_",
        "=",
        "&lt;",
        "&#10;",
        "&#96;",
        "&#27;",
        "<",
        ">",
        "<img src=x>",
        "<!--",
        "<div>",
        "word",
        "\x1b",
        "![a](http://127.0.0.1/)",
        "[a](http://127.0.0.1/)",
        "](http://127.0.0.1/)",
        "[a](javascript:b)",
        "<javascript:b>",
    ];
    const TURNS: usize = 1500;
    let (world, mut rollout, mut random) = (World::new(), Rollout::new(1), fastrand::Rng::with_seed(6));
    let mut text = || (0..random.usize(1..24)).map(|_| PIECES[random.usize(..PIECES.len())]).collect::<String>();
    for _ in 0..TURNS {
        rollout.start().prompt(&text()).call("c", &text(), json!({"cmd": text()})).output("c", &text());
        rollout.reply(&text()).end();
    }
    rollout.save(&world);
    let document = world.run("convert home --format markdown -o -").success().stdout;
    assert!(!document.contains(['\x1b', '\r']));
    for options in [Options::empty(), Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH] {
        let mut turns = 0;
        for (event, span) in Parser::new_ext(&document, options).into_offset_iter() {
            let is_safe = match event {
                Event::Html(_) | Event::InlineHtml(_) | Event::Start(Tag::Image { .. }) => false,
                Event::Start(Tag::Link { dest_url, .. }) => dest_url.starts_with("http://"),
                Event::Start(Tag::Heading { .. }) => {
                    turns += usize::from(document[span.clone()].starts_with("## User"));
                    true
                }
                _ => true,
            };
            assert!(is_safe, "{}", &document[document.floor_char_boundary(span.start - 100)..span.end]);
        }
        assert_eq!(turns, TURNS);
    }
}

#[test]
fn what_was_added_without_an_author_is_folded_and_not_taken_for_the_users() {
    for kind in ["compaction.summary", "shell.user_command"] {
        let (world, mut rollout) = (World::new(), Rollout::new(1));
        let content = ["typed", "added"].map(|text| json!({"type": "input_text", "text": text}));
        let kinds = json!({"content_item_kinds": ["user.text", kind]});
        rollout.start().item(json!({"type": "message", "role": "user", "content": content, PASSTHROUGH: kinds}));
        rollout.save(&world);
        let pages = String::from_utf8(export(&world, "markdown").into_values().flatten().collect()).unwrap();
        assert!(pages.contains("_Injected:_ `added`") && pages.matches("added").count() == 1, "{pages}");
    }
}
