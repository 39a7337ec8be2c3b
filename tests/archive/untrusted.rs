use super::{image, picture};
use crate::support::World;
use crate::support::rollout::{Rollout, uuid};

fn archived() -> (World, String) {
    let (world, mut rollout) = (World::new(), Rollout::legacy(1));
    rollout.turn("one").turn("two").roll_back(1).item(picture(&image(1, 20_000))).save(&world);
    world.convert("codex");
    (world, format!("sessions/codex/{}.jsonl", uuid(1)))
}

fn edit(world: &World, file: &str, from: &str, to: &str) {
    let text = world.read(file);
    assert!(text.contains(from), "{from} is not in {file}");
    world.write(file, text.replacen(from, to, 1));
}

#[test]
fn validate_names_the_file_and_line_of_each_fault() {
    let (world, stream) = archived();
    let file = format!("out/{stream}");
    edit(&world, &file, r#""role":"user""#, r#""role":3"#);
    edit(&world, &file, r#""id":"7.0""#, r#""id":"6.0""#);
    edit(&world, &file, r#"{"seq":9,"#, r#"{"seq":9,,"#);
    edit(&world, &file, r#""type":"state","id":"10.0""#, r#""type":"novel","id":"10.0""#);
    edit(&world, &file, r#""seq":13,"#, r#""seq":12,"#);
    let blob = world.files("out/blobs").into_keys().next().unwrap();
    world.write(format!("out/blobs/{blob}"), "swapped");
    insta::assert_snapshot!(world.run("validate out").to_string().replace(&blob, "BLOB"));
    assert_eq!(world.run("usage --from out").code, 1);
    assert_eq!(world.run("convert out -o copy").code, 1);
}

#[test]
fn validate_takes_streams_one_after_another_and_checks_what_forks_inherit() {
    let (world, mut parent) = (World::new(), Rollout::new(1));
    parent.turn("one").save(&world);
    parent.fork(2, &parent.bound()).save(&world);
    world.write("streams.jsonl", world.run("convert home -o -").stdout);
    assert_eq!(world.run("validate streams.jsonl").success().stdout, "2 streams, 11 records: valid\n");
    world.convert("codex");
    edit(&world, &format!("out/sessions/codex/{}.jsonl", uuid(2)), r#""throughId":"7.0""#, r#""throughId":"6.0""#);
    assert!(world.run("validate out").stdout.contains(":1: `throughId` \"6.0\" names no record of codex:"));
}

#[test]
fn validate_reads_a_stream_in_either_compression() {
    let (world, stream) = archived();
    let text = world.run("convert home -o -").stdout;
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut gzip, text.as_bytes()).unwrap();
    world.write("stream.jsonl.gz", gzip.finish().unwrap());
    world.write("stream.jsonl.zst", zstd::encode_all(text.as_bytes(), 1).unwrap());
    let expected = world.run(&format!("validate out/{stream}")).success().stdout;
    for file in ["stream.jsonl.gz", "stream.jsonl.zst"] {
        assert_eq!(world.run(&format!("validate {file}")).success().stdout, expected);
    }
}

#[test]
fn a_newer_format_is_refused_by_name() {
    let (world, _) = archived();
    world.write("out/manifest.json", r#"{"formatVersion":"full-2","sessions":{"in":"a new shape"}}"#);
    for command in ["list --from out", "validate out", "convert home -o out"] {
        let run = world.run(command);
        assert!(
            run.code == 1 && run.stderr.contains("format version `full-2`") && run.stderr.contains("upgrade asr-host"),
            "{run}"
        );
    }
}

#[test]
fn no_path_in_a_manifest_leads_outside() {
    for path in [
        "../outside.jsonl",
        "sessions/../../outside.jsonl",
        "/outside.jsonl",
        r"sessions\\..\\..\\outside.jsonl",
        "manifest.json",
    ] {
        let (world, stream) = archived();
        world.write("outside.jsonl", world.read(format!("out/{stream}")));
        edit(&world, "out/manifest.json", &stream, path);
        for command in ["convert out -o -", "convert home -o out"] {
            let run = world.run(command);
            assert!(run.code == 1 && run.stdout.is_empty() && run.stderr.contains("leads out of the archive"), "{run}");
        }
    }
}

#[cfg(unix)]
#[test]
fn no_link_in_an_archive_leads_outside() {
    for inner in ["sessions/codex", "blobs"] {
        let (world, _) = archived();
        std::fs::rename(world.path("out").join(inner), world.path("outside")).unwrap();
        std::os::unix::fs::symlink(world.path("outside"), world.path("out").join(inner)).unwrap();
        let before = world.files("outside");
        Rollout::new(2).item(picture(&image(2, 20_000))).save(&world);
        assert!(world.run("convert out -o -").stderr.contains("leads out of the archive"));
        assert!(world.run("convert home -o out").code == 1 && world.files("outside") == before);
    }
}

#[test]
fn no_member_of_a_packed_archive_lands_outside() {
    let world = World::new();
    for (name, kind) in [("../escaped", tar::EntryType::Regular), ("sessions/link", tar::EntryType::Symlink)] {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_entry_type(kind);
        header.set_size(0);
        header.set_cksum();
        world.write("in.tar.zst", zstd::encode_all(&header.as_bytes()[..], 3).unwrap());
        assert!(world.run("list --from in.tar.zst").stderr.contains("which no archive does"));
    }
}
