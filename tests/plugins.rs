//! Real libraries, well and badly behaved.

use std::env::consts::DLL_EXTENSION;
use std::path::PathBuf;

use crate::plugin_library::plugin_library;
use crate::support::World;
use crate::support::rollout::Rollout;

/// Copies a plugin into the world as `<name>.lib`, so that messages do not depend on the build folder.
fn place(world: &World, crate_name: &str, name: &str) -> PathBuf {
    world.write(format!("{name}.lib"), std::fs::read(plugin_library(crate_name)).unwrap())
}

fn compile(world: &World, name: &str, source: &str) {
    let mut rustc = std::process::Command::new("rustc");
    rustc
        .args(["--crate-type=cdylib", "-Cprefer-dynamic", "-o"])
        .arg(world.path(format!("{name}.lib")))
        .arg(world.write(format!("{name}.rs"), source));
    assert!(rustc.status().unwrap().success());
}

#[test]
fn each_bundled_provider_gives_the_same_bytes_loaded_as_linked() {
    for (name, write_home) in crate::homes::ALL {
        let world = World::new();
        write_home(&world.path("home"), 200_000, 1);
        place(&world, &format!("asr-{name}-plugin"), "it");
        assert!(
            world
                .run("plugins list --plugin it.lib")
                .success()
                .stdout
                .lines()
                .any(|line| line.starts_with(name) && line.ends_with("it.lib"))
        );
        let linked = world.update("home", "linked");
        assert!(
            linked.manifest["sessions"].as_array().unwrap().iter().all(|session| session["agent"] == *name),
            "{name} was not detected"
        );
        assert!(world.update("home --plugin it.lib", "loaded").texts() == linked.texts(), "{name}");
    }
}

#[test]
fn a_stranger_checks_installs_uses_and_removes_a_plugin() {
    let world = World::new();
    place(&world, "asr-parrot", "parrot");
    world.write(".parrot/chats/first.parrot.jsonl", include_str!("../plugins/example/home/chats/first.parrot.jsonl"));
    let commands = [
        "plugins check parrot.lib .parrot",
        "plugins install parrot.lib",
        "convert",
        "usage --by provider",
        "plugins remove parrot",
        "plugins remove parrot",
    ];
    let seen: String = commands.map(|command| format!("$ asr-host {command}\n{}", world.run(command))).concat();
    let folder = if cfg!(target_os = "macos") { "Library/Application Support" } else { ".local/share" };
    insta::assert_snapshot!(seen.replace(folder, "DATA").replace(&format!("parrot.{DLL_EXTENSION}"), "parrot.EXT"));
    assert!(
        world.run("list --from asr-archive --provider parrot").success().stdout.contains("capital of Peru"),
        "an archive needs no plugin"
    );
}

#[test]
fn plugins_come_from_the_path_and_never_from_the_working_directory_or_an_input() {
    let world = World::new();
    let library = std::fs::read(plugin_library("asr-parrot")).unwrap();
    for folder in [".", "home", "plugins"] {
        world.write(format!("{folder}/parrot.{DLL_EXTENSION}"), &library);
    }
    let lists_parrot = |path: &std::ffi::OsStr| {
        world
            .finish(world.command().args(["plugins", "list"]).env("ASR_PLUGIN_PATH", path))
            .success()
            .stdout
            .contains("parrot")
    };
    assert!(lists_parrot(world.path("plugins").as_os_str()));
    assert!(["", ".", ":", "plugins"].iter().all(|path| !lists_parrot(path.as_ref())));
    assert_eq!(world.run("convert --provider parrot home").code, 2);
}

#[test]
fn a_fault_fails_its_own_session_and_names_the_plugin() {
    let world = World::new();
    place(&world, "asr-test-faulty", "faulty");
    for fault in ["sound", "panic", "error", "duplicate", "dangling", "headless", "unaccounted"] {
        world.write(format!("home/{fault}.faulty"), "{}\n");
    }
    let converted = world.update("home --plugin faulty.lib", "out");
    assert_eq!((converted.run.code, converted.only().header()["sessionId"].as_str()), (1, Some("sound")));
    assert_eq!(world.files("out/sessions").len(), 1);
    insta::assert_snapshot!(
        converted.run.stderr.lines().filter(|line| line.starts_with("error")).collect::<Vec<_>>().join("\n")
    );
}

#[test]
fn a_panic_in_discovery_leaves_the_other_providers_working() {
    let world = World::new();
    place(&world, "asr-test-faulty", "faulty");
    Rollout::new(1).turn("one").save(&world);
    ["home/a.faulty", "home/undiscoverable"].iter().for_each(|name| _ = world.write(name, ""));
    let converted = world.update("home --plugin faulty.lib", "out");
    assert_eq!((converted.run.code, converted.prompts().len()), (1, 1));
    assert!(converted.run.stderr.contains("provider `faulty` failed: it panicked: cannot look"), "{}", converted.run);
}

#[test]
fn a_loaded_plugin_replaces_a_linked_one_and_its_bytes_are_checked() {
    let world = World::new();
    place(&world, "asr-test-raw", "raw");
    Rollout::new(1).turn("one").save(&world);
    let converted = world.update("home --provider codex --plugin raw.lib", "out");
    assert_eq!(converted.only().header()["producer"]["name"], "raw");
    insta::assert_snapshot!(converted.run);
}

#[test]
fn a_new_plugin_version_converts_again() {
    let world = World::new();
    place(&world, "asr-test-faulty", "faulty");
    world.write("home/sound.faulty", "{}\n");
    let run = |version| {
        world
            .finish(
                world
                    .command()
                    .args("convert home --plugin faulty.lib -o out".split(' '))
                    .env("FAULTY_VERSION", version),
            )
            .success()
            .stderr
    };
    assert!(run("1").contains("Converted 1") && run("1").contains("1 unchanged"));
    assert!(run("2").ends_with("into out.\n"), "the same native bytes leave no older version");
    assert!(world.read("out/sessions/faulty/sound.jsonl").contains(r#""version":"2""#));
}

#[test]
fn check_finds_what_one_run_does_not() {
    for (fault, finding) in [("unstable", "gave different bytes"), ("brittle", "of each file cut off")] {
        let world = World::new();
        place(&world, "asr-test-faulty", "faulty");
        world.write(format!("home/{fault}.faulty"), "{\"a\":\"whole line\"}\n");
        let run = world.run("plugins check faulty.lib home");
        assert!(
            run.code == 1 && run.stderr.contains("faulty breaks the contract") && run.stderr.contains(finding),
            "{run}"
        );
    }
}

#[test]
fn what_is_no_usable_plugin_gets_one_line() {
    let world = World::new();
    world.write("text.lib", "not a library");
    compile(&world, "other", "#[no_mangle] pub static SOMETHING_ELSE: u8 = 0;");
    compile(&world, "newer", "#[export_name = \"asr_provider_v2\"] pub static HEADER: u8 = 0;");
    compile(&world, "garbage", "#[export_name = \"asr_provider_v1\"] pub static HEADER: [u64; 64] = [0; 64];");
    place(&world, "asr-test-alien", "alien");
    let whole = std::fs::read(plugin_library("asr-parrot")).unwrap();
    world.write("truncated.lib", &whole[..whole.len() / 3]);
    let runs = ["absent", "text", "other", "newer", "alien", "truncated"]
        .map(|name| world.run(&format!("plugins list --plugin {name}.lib")).to_string());
    insta::assert_snapshot!(runs.concat());
    assert_eq!(world.run("plugins install garbage.lib").stderr.lines().count(), 1);
}

#[test]
fn a_broken_installed_plugin_takes_no_other_provider_down() {
    let world = World::new();
    place(&world, "asr-parrot", "parrot");
    let installed = world.run("plugins install parrot.lib").success().stdout;
    let path = installed.trim_end().split_once("$HOME/").unwrap().1;
    world.write(path, &std::fs::read(world.path(path)).unwrap()[..100_000]);
    Rollout::new(1).turn("one").save(&world);
    let converted = world.convert("codex");
    assert!(
        converted.run.code == 0 && converted.run.stderr.starts_with("warning: cannot load plugin"),
        "{}",
        converted.run
    );
    world.run("plugins remove parrot").success();
}
