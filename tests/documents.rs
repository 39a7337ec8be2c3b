//! The generated documents stay true. `UPDATE_DOCS=1 cargo test` writes them again.

use std::path::{Path, PathBuf};

use crate::support::World;

fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

#[track_caller]
fn assert_current(path: &str, generated: &str) {
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(in_project(path), generated).unwrap();
    }
    assert!(
        std::fs::read_to_string(in_project(path)).unwrap() == generated,
        "{path} is stale; run `UPDATE_DOCS=1 cargo test`"
    );
}

#[test]
fn the_schema_is_that_of_the_types() {
    assert_current("docs/records.schema.json", &format!("{:#}\n", asr_host::record::schema()));
}

fn help(world: &World, command: &str, page: &mut String) {
    let text = world.run(&format!("{command} --help")).success().stdout;
    let lines = text.lines().map(str::trim_end);
    // The global options stand once, under the first heading.
    let mut is_global = false;
    let own = lines.filter(|line| {
        is_global = *line == "Global options:" || (is_global && (line.is_empty() || line.starts_with(' ')));
        command.is_empty() || !is_global
    });
    *page += &format!("\n## asr-host{command}\n\n```text\n{}\n```\n", own.collect::<Vec<_>>().join("\n").trim_end());
    let listed =
        text.lines().skip_while(|line| *line != "Commands:").skip(1).map_while(|line| line.split_whitespace().next());
    listed.filter(|name| *name != "help").for_each(|name| help(world, &format!("{command} {name}"), page));
}

#[test]
fn the_command_reference_is_the_help() {
    let mut page = "# Commands\n\nGenerated from `--help`.\n".to_owned();
    help(&World::new(), "", &mut page);
    assert_current("docs/commands.md", &page);
}

#[test]
fn completions_and_the_manual_know_the_commands() {
    let world = World::new();
    for command in ["completions bash", "completions zsh", "completions fish", "man"] {
        let printed = world.run(command).success().stdout;
        assert!(printed.contains("coverage") && printed.contains("redact"), "{command}");
    }
}

#[test]
fn the_example_home_converts_and_its_provider_keeps_the_contract() {
    let (world, home) = (World::new(), in_project("docs/example-home"));
    world.files(home).iter().for_each(|(name, bytes)| _ = world.write(format!("home/{name}"), bytes));
    assert!(!world.convert("codex").texts().values().any(|text| text.contains("correct-horse")));
    insta::assert_snapshot!(
        ["list --tree --from out", "plugins check codex home"].map(|command| world.run(command).stdout).concat()
    );
}
