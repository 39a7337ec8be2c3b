//! What every export shares: redaction, and care for other people's files.

use asr_host::export::{FORMATS, Redactor};
use serde_json::json;

use crate::support::World;
use crate::support::records::Records;
use crate::support::rollout::{Rollout, uuid};

/// Each text holds `Zq9` inside its credential. They are assembled here so that no scanner takes them for real.
fn planted() -> Vec<String> {
    let filler = |length: usize| "Zq9".chars().chain("aB3dE5".chars().cycle()).take(length).collect::<String>();
    let prefixed = [
        ("sk-", 48),
        ("sk-ant-api03-", 80),
        ("sk-proj-", 60),
        ("ghp_", 36),
        ("github_pat_", 60),
        ("xoxb-", 30),
        ("AIza", 35),
        ("hf_", 34),
        ("sk_live_", 24),
        ("glpat-", 20),
    ];
    let framed = [
        "-----BEGIN OPENSSH PRIVATE KEY-----\n#\n#\n-----END OPENSSH PRIVATE KEY-----",
        "cut short: -----BEGIN RSA PRIVATE KEY-----\n#",
        "postgres://app:#@db.example.com/shop",
        "https://:#@example.com",
        "Authorization: Bearer #",
        "curl -H 'Authorization: Basic #'",
        "DB_PASSWORD=#",
        "export STRIPE_KEY=\"#\"",
        "A=1\nSESSION_SECRET='# #'\nB=2",
        "aws_secret_access_key = #",
        "password: #",
        "{\"client_secret\": \"#\"}",
        "login --password=# now",
        "https://example.com/?a=1&api_key=#&b=2",
        "Server=db;Password=#;",
        "password=Zq9",
        "eyJhbGciOiJI.eyJzdWIiOiIx.#",
        "MYSQL_PWD=#",
        "@@ -1 +1 @@\n+db_password=Zq9-word",
        "     3\tdb_password=Zq9",
        "    12→db_password=Zq9",
        "deploy --api-key # --yes",
        "psql --password '#'",
        "curl -s -u admin:# https://example.com",
        "mysql -u root -p# shop",
        "sshpass -p # ssh db",
        "https://#@example.com/shop.git",
        "Cookie: theme=dark; sid=#",
        "<password>#</password>",
        "machine example.com\n  login app\n  password #",
        "{\"auths\": {\"example.com\": {\"auth\": \"#==\"}}}",
        "\x1b[31mDB_PASSWORD\x1b[m\x1b[K=#",
    ];
    let prefixed = prefixed.map(|(prefix, length)| format!("use {prefix}{} here", filler(length)));
    prefixed.into_iter().chain(framed.map(|frame| frame.replace('#', &filler(24)))).collect()
}

const ORDINARY: &[&str] = &[
    "commit 3f786850e387550fdab836ed7e6dc881de23001b",
    "id 123e4567-e89b-12d3-a456-426614174000",
    "CACHE_KEY=3f786850e387550fdab836ed7e6dc881de23001b",
    "sha256=e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855",
    "MAX_TOKENS=4096",
    "API_KEY=$API_KEY",
    "API_KEY=<your key>",
    "PWD=/work/shop",
    "token = next(tokens)",
    "connect(password=password)",
    "password: String,",
    "the task-list-of-things-to-do-before-the-release",
    "https://example.com:8080/a@b",
    "ssh://git@example.com/shop.git",
    "if token == \"identifier\":",
    "TOKEN_URL=https://example.com/token",
    "class Login:\n    password: SecretStr\n    token: string\n",
    "connect(\n    password=password,\n)",
    "  --token TOKEN_VALUE  the token to use, or --password to be asked",
    "curl https://example.com | docker run -u 1000:100000 image",
    "mysql -u root -p shop",
];

#[test]
fn credentials_are_replaced_and_ordinary_text_is_not() {
    let redactor = Redactor::new(&[]).unwrap();
    for text in planted() {
        assert!(!redactor.text(&text).contains("Zq9"), "{text} became {}", redactor.text(&text));
    }
    for letters_alone in ["db:\n  password: swordfish\n", "+db_password=swordfish", "7\tpassword=swordfish"] {
        assert_eq!(redactor.text(letters_alone), letters_alone.replace("swordfish", "[REDACTED]"));
    }
    ORDINARY.iter().for_each(|text| assert_eq!(redactor.text(text), *text));
    assert_eq!(
        redactor.text("A=1\nDB_PASSWORD=x\nB=2 postgres://app:pw@db/shop"),
        "A=1\nDB_PASSWORD=[REDACTED]\nB=2 postgres://app:[REDACTED]@db/shop"
    );
}

fn everything_in(world: &World, folder: &str) -> String {
    world.files(folder).into_iter().map(|(name, bytes)| name + &String::from_utf8_lossy(&bytes)).collect()
}

#[test]
fn no_export_holds_a_credential_or_a_secret_answer_and_the_archive_stays_exact() {
    let (world, mut rollout) = (World::new(), Rollout::new(1));
    for text in planted() {
        rollout
            .start()
            .prompt(&text)
            .call("c", "shell", json!({"cmd": text, "password": "Zq9-by-name"}))
            .output("c", &json!({"nested": format!("x\n{text}")}).to_string());
        rollout.reply(&text).spend(5, 5).end();
    }
    rollout.start().prompt(ORDINARY[1]).call(
        "q",
        "request_user_input",
        json!({"questions": [{"id": "a", "isSecret": true}]}),
    );
    rollout
        .output("q", r#"{"answers":{"a":{"answers":["swordfish-42"]}}}"#)
        .reply("swordfish-42 for Project Bluebird")
        .end()
        .save(&world);
    let mut fork = rollout.fork(2, &rollout.bound());
    fork.turn("inherits it all").save(&world);
    assert!(world.convert("codex").streams[&uuid(1)].text.contains(&planted()[0]));

    for name in FORMATS.iter().map(|format| format.name) {
        let run = world.run(&format!("convert out --format {name} -o {name}/out")).success();
        let exported = everything_in(&world, name);
        assert!(!exported.contains("Zq9") && !exported.contains("swordfish"), "{name} leaks");
        assert!(run.stderr.contains(" credentials redacted") && !run.stderr.contains(" 0 credentials"), "{run}");
        // Parquet is compressed, and has tests of its own that read it back.
        if name != "parquet" {
            assert!(exported.contains("426614174000") && exported.contains("Bluebird"), "{name}");
            world.run(&format!("convert home --format {name} --redact Blue[a-z]+ -o {name}/out")).success();
            assert!(!everything_in(&world, name).contains("Bluebird"), "{name}");
            world.run(&format!("convert home --format {name} --no-redact -o {name}/out")).success();
            assert!(
                everything_in(&world, name).contains("Zq9") && !everything_in(&world, name).contains("swordfish"),
                "{name}"
            );
        }
    }
}

#[test]
fn a_question_whose_id_is_its_text_is_redacted_in_both() {
    let (world, question) = (World::new(), &planted()[3]);
    let request =
        json!({"type": "input_request", "mode": "questions", "questions": [{"id": question, "text": question}]});
    let response = json!({"type": "input_response", "answers": [{"questionId": question, "values": ["Yes"]}]});
    let exported = world.exported("asr-0.1", &[Records::new("s").add(request).add(response)]);
    let [asked, answered] = [1, 2].map(|line| &exported[line]["_meta"]["local.asr-host"]["record"]);
    assert_eq!([&asked["questions"][0]["id"], &answered["answers"][0]["questionId"]], ["use [REDACTED] here"; 2]);
}

#[test]
fn no_export_overwrites_a_file_that_it_did_not_write() {
    let world = World::new();
    Rollout::new(1).turn("one").save(&world);
    for name in FORMATS.iter().map(|format| format.name) {
        let export = |folder: &str| world.run(&format!("convert home --format {name} -o {name}/{folder}"));
        export("ours").success();
        let first = world.files(format!("{name}/ours"));
        export("ours").success();
        for folder in ["ours", "theirs"] {
            let visible =
                || first.keys().filter(|file| !file.starts_with('.')).map(|file| format!("{name}/{folder}/{file}"));
            visible().for_each(|file| _ = world.write(file, "mine"));
            let run = export(folder);
            assert!(
                run.code == 1
                    && run.stderr.contains("was not written by an export")
                    && visible().all(|file| world.read(file) == "mine"),
                "{name}: {run}"
            );
        }
    }
}
