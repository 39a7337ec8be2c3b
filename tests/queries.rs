//! What a person sees of each query, and of mistakes.

use serde_json::json;

use crate::assert_has;
use crate::support::World;
use crate::support::rollout::{Rollout, uuid};

/// A thread with a revert and a compaction, its fork and its subagent, in `~/.codex`; and a later thread.
fn world() -> World {
    let (world, mut first) = (World::new(), Rollout::new(1));
    let output: String = (1..=30).map(|line| format!("line {line}\n")).collect();
    first
        .start()
        .message("developer", "<permissions instructions>\nlong\n</permissions instructions>")
        .prompt("List the files");
    let bound = first
        .call("c1", "exec_command", json!({"cmd": "ls"}))
        .output("c1", &output)
        .reply("Thirty.")
        .spend(1200, 30)
        .end()
        .bound();
    let mut revert = first.turn("Delete them").revert(2, &bound);
    revert.turn("Count the caf\u{e9}s").start().compact("Files were counted.").end().turn("Thanks");
    let (mut fork, mut child) = (first.fork(3, &bound), Rollout::new(4).spawned_by(&first));
    let mut later = Rollout::new(900).with(json!({"cwd": world.path("project")}));
    fork.turn("Sort them");
    child.turn("Look around");
    later.turn("Escape \x1b]0;title\x07 \u{9b}2J \u{202e}codes");
    for rollout in [first, revert, fork, child, later] {
        world.write(rollout.path().replacen("home", ".codex", 1), rollout.text());
    }
    world
}

fn seen(world: &World, commands: &[&str]) -> String {
    commands.iter().map(|command| format!("$ asr-host {command}\n{}", world.run(command))).collect()
}

#[test]
fn list_shows_sessions_and_their_lineage() {
    let world = world();
    insta::assert_snapshot!(seen(&world, &["list --tree --cwd /work"]));
    assert_has!(world.run("list --json").json()[1], {"sessionId": uuid(3), "turns": 1, "forkedFrom": format!("codex:{}", uuid(1)), "usage": {"total": 110}});
}

#[test]
fn show_follows_reverts_and_forks() {
    insta::assert_snapshot!(seen(
        &world(),
        &[&format!("show {}", &uuid(1)[..13]), &format!("show {} --all", uuid(1)), &format!("show codex:{}", uuid(3))]
    ));
}

#[test]
fn context_is_what_the_model_held() {
    let world = world();
    let session = uuid(1);
    insta::assert_snapshot!(seen(
        &world,
        &[
            &format!("context {session}"),
            &format!("context {session} --at 5.0"),
            &format!("context {session} --at nowhere")
        ]
    ));
    let steps = world.run(&format!("show {session} --all --json")).json();
    let undone =
        steps.as_array().unwrap().iter().rfind(|step| step["undone"] == true && step["type"] == "message").unwrap();
    let held = world.run(&format!("context {session} --at {} --json", undone["seq"])).json();
    assert_has!(held.as_array().unwrap().last(), {"content": [{"text": "DELETE THEM"}]});
}

#[test]
fn usage_adds_up_by_each_key() {
    let world = world();
    insta::assert_snapshot!(seen(
        &world,
        &["usage", "usage --by model", "usage --by provider --json", "usage --by session --cwd /work/shop"]
    ));
    let days = |zone: &str, flags: &str| {
        let run = world
            .finish(world.command().env("TZ", zone).args(format!("usage --json {flags}").split_whitespace()))
            .json();
        run["groups"]
            .as_array()
            .unwrap()
            .iter()
            .map(|group| group["key"].as_str().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!(days("AAA-12", ""), ["2026-09-22", "2026-09-23"]);
    assert_eq!(days("AAA-12", "--utc"), ["2026-09-21", "2026-09-22"]);
    assert_eq!(days("UTC", "--until 2026-09-21"), ["2026-09-21"]);
    assert_eq!(days("UTC", "--since 2026-09-22T00:00"), ["2026-09-22"]);
}

#[test]
fn search_finds_decoded_text_once() {
    let world = world();
    insta::assert_snapshot!(seen(
        &world,
        &[
            "search -i delete.them",
            "search caf\u{e9}",
            r"search 29\nline",
            "search ^ls$ --json",
            "search absent",
            "search ("
        ]
    ));
}

#[test]
fn filters_choose_the_same_sessions_everywhere() {
    let world = world();
    let ids = |command: &mut std::process::Command| {
        world.finish(command).json().as_array().unwrap().iter().map(|row| row["sessionId"].clone()).collect::<Vec<_>>()
    };
    let listed = |flags: &str| ids(world.command().args(format!("list --json {flags}").split(' ')));
    std::fs::create_dir(world.path("project")).unwrap();
    assert_eq!(
        ids(world.command().args(["list", "--json", "--current"]).current_dir(world.path("project"))),
        [uuid(900)]
    );
    assert_eq!(listed("--from ."), listed("--from .codex"));
    assert_eq!(listed("--cwd project"), [uuid(900)]);
    assert_eq!(listed("--since 2026-09-22"), [uuid(900)]);
    assert_eq!(listed("--until 2026-09-21 --provider codex").len(), 3);
    assert_eq!(world.update("--since 2026-09-22", "out").streams.len(), 1);
}

#[test]
fn stored_text_never_reaches_a_terminal_as_control_codes() {
    let world = world();
    for command in
        ["list".into(), format!("show {}", uuid(900)), format!("context {}", uuid(900)), "search Escape".into()]
    {
        let printed = world.run(&command).success().stdout;
        assert!(
            printed.contains(r"\u001b]0;title") && !printed.contains(['\x1b', '\x07', '\u{9b}', '\u{202e}']),
            "{printed}"
        );
    }
}

#[test]
fn coverage_accounts_for_every_line() {
    let (world, mut rollout) = (World::new(), Rollout::new(1));
    rollout
        .turn("one")
        .and(json!({"payload": {"mood": "calm"}}))
        .line("novel", json!({}))
        .event(json!({"type": "context_compacted"}));
    let text = rollout.text() + "torn\n";
    world.write(rollout.path(), &text);
    world.convert("codex");
    insta::assert_snapshot!(world.run("coverage out"));
    let printed = world.run("coverage --from home --json");
    assert_eq!(printed.stdout, world.read("out/coverage.json"));
    assert_has!(printed.json()["providers"]["codex"], {"read": {"lines": text.lines().count(), "bytes": text.len()}});
}

#[test]
fn a_mistake_gets_one_line_with_the_next_step() {
    let world = world();
    std::fs::create_dir(world.path("empty")).unwrap();
    let commands = [
        "convert nowhere",
        "convert --provider nobody",
        "convert empty",
        "convert --provider codex empty",
        "convert --provider pi",
        "convert --redact x",
        "show",
        "show 01a0",
        "show zzz",
        "show --current",
        "list --since yesterdayish",
        "list --cwd /nowhere",
        "validate empty",
        "plugins check codx empty",
        "plugins check codex nowhere",
        "convert --format html -o site.tar.zst",
    ];
    insta::assert_snapshot!(seen(&world, &commands));
    assert!(!world.path("asr-archive").exists());
}

#[test]
fn a_closed_pipe_is_no_error() {
    let (world, mut rollout) = (World::new(), Rollout::new(1));
    (0..200).for_each(|_| _ = rollout.turn(&"words ".repeat(200)));
    rollout.save(&world);
    for command in ["convert home -o -", "show --from home", "search words --from home --json"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let run = world.finish(world.command().args(command.split(' ')).stdout(writer));
        assert_eq!((run.code, run.stderr.as_str()), (0, ""), "{command}");
    }
}

#[test]
fn bench_reports_each_stage() {
    let report = world().run("bench .codex --json").json();
    assert_has!(report, {"providers": ["codex"], "sessions": 4, "stages": [{"name": "discover"}, {"name": "read"}, {"name": "convert"}, {"name": "archive"}]});
    assert!(report["bytes"].as_u64() > Some(5000) && report["records"].as_u64() > Some(50));
}
