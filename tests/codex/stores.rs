use super::prelude::*;

fn saved(world: &World) -> Rollout {
    let mut rollout = Rollout::new(1);
    rollout.turn("one").save(world);
    rollout
}

fn title(world: &World) -> Value {
    world.convert("codex").only().records.last().unwrap()["title"].clone()
}

#[test]
fn current_state_comes_last_as_snapshots() {
    let world = World::new();
    let id = saved(&world).thread;
    store(&world, "state_5.sqlite", &format!(
        "create table threads (id, rollout_path, title, first_user_message, archived, is_pinned, thread_section_id, section_position, project_id, git_branch, source);
         insert into threads values ('{id}', '/somewhere/else.jsonl', 'one', 'one', 1, 0, '01984de2-8f74-7c91-a3b2-5c5e937cf318', 5, 'p', 'edited', 'cli');
         create table thread_sections (id, name); insert into thread_sections values ('01984de2-8f74-7c91-a3b2-5c5e937cf318', 'Pinned');
         create table projects (id, name); insert into projects values ('p', 'Shop');
         create table project_roots (project_id, position, path); insert into project_roots values ('p', 1, '/b'), ('p', 0, '/a');
         create table thread_read_receipts (thread_id, first_unread_turn); insert into thread_read_receipts values ('{id}', '');
         create table thread_attachments (thread_id, attachment_type, payload, created_at);
         insert into thread_attachments values ('{id}', 'pull_request', '{{\"url\":\"https://example.com/pull/4\"}}', 1), ('{id}', 'sticker', 'star', 2);"
    ));
    store(&world, "goals_1.sqlite", &format!(
        "create table thread_goals (thread_id, goal_id, objective, status, token_budget, tokens_used, time_used_seconds);
         insert into thread_goals values ('{id}', 'g1', 'Ship', 'paused', 500, 20, 4)"
    ));
    let queued = json!({"UserInput": {"content": [{"type": "text", "text": "next"}]}});
    store(
        &world,
        "queue_1.sqlite",
        &format!(
            "create table queued_items (id, thread_id, payload_json, queue_order); insert into queued_items values ('i', '{id}', '{queued}', 0)"
        ),
    );

    let converted = world.convert("codex");
    let records = &converted.only().records;
    assert_has!(records[records.len() - 3..], [
        {"type": "plan", "assembly": "snapshot", "planType": "goal", "planId": "g1", "status": "paused", "budget": {"tokens": 500}, "used": {"tokens": 20, "seconds": 4}},
        {"type": "vcs", "assembly": "snapshot", "action": "pr_link", "url": "https://example.com/pull/4", "evidence": "reported"},
        {"type": "session_info", "assembly": "snapshot", "title": "one", "titleSource": "first_prompt", "repos": [{"branch": "edited"}],
         "flags": {"pinned": true, "archived": true, "unread": true}, "project": {"id": "p", "name": "Shop", "roots": ["/a", "/b"]},
         "queuedInput": [{"id": "i", "content": [{"text": "next"}]}],
         "_meta": {"com.openai.codex/section": {"name": "Pinned", "position": 5}, "com.openai.codex/thread": {"source": "cli"}}},
    ]);
    assert!(
        converted.only().text.contains("sticker")
            && !converted.only().text.contains("somewhere")
            && !converted.only().text.contains("readAt")
    );
    assert!(converted.manifest["sessions"][0]["readAt"].as_str().unwrap().parse::<jiff::Timestamp>().is_ok());
    assert_eq!(converted.prompts(), ["one"]);
}

#[test]
fn a_name_comes_before_the_title_and_the_last_one_wins() {
    let world = World::new();
    let rollout = saved(&world);
    let names = |names: &[&str]| {
        world.write_lines(
            "home/session_index.jsonl",
            &names.iter().map(|name| json!({"id": uuid(1), "thread_name": name})).collect::<Vec<_>>(),
        )
    };
    names(&["First", "Second"]);
    assert_has!(world.convert("codex").only().one("session_info"), {"title": "Second", "titleSource": null});
    index(&world, &rollout, "Title");
    assert_eq!(title(&world), "Second");
    names(&["First", ""]);
    assert_eq!(title(&world), "Title");
    store(&world, "state_5.sqlite", "alter table threads add name; update threads set name = 'Named'");
    assert_eq!(title(&world), "Named");
}

#[test]
fn the_newest_generation_in_the_configured_folder_is_read() {
    let world = World::new();
    let rollout = saved(&world);
    index(&world, &rollout, "Configured");
    world.write("home/config.toml", "model = 'x'\nsqlite_home = 'stores'\n");
    world.write("home/stores/state_9.sqlite", "an older generation");
    std::fs::rename(world.path("home/state_5.sqlite"), world.path("home/stores/state_10.sqlite")).unwrap();
    assert_eq!(title(&world), "Configured");
}

#[test]
fn the_index_decides_which_segment_is_live() {
    let world = World::new();
    let mut first = Rollout::new(1);
    let after_one = first.turn("one").bound();
    first.turn("two").save(&world);
    first.revert(2, &after_one).save(&world);
    assert_eq!(world.convert("codex").context(&uuid(1)), ["one", "ONE"]);
    index(&world, &first, "");
    let converted = world.convert("codex");
    assert_eq!(converted.context(&uuid(1)), ["one", "ONE", "two", "TWO"]);
    assert_has!(converted.only().all("rewind")[1], {"assembly": "snapshot"});
    assert_has!(converted.only().records.last(), {"id": "state:thread"});
    index(&world, &first.revert(2, &after_one), "");
    assert_has!(world.convert("codex").only().all("rewind"), [{"assembly": null}]);
}

#[test]
fn the_log_is_read_and_the_home_left_as_it_was() {
    let world = World::new();
    index(&world, &saved(&world), "Old");
    drop(store(&world, "state_5.sqlite", "pragma journal_mode = wal"));
    let read_untouched = |expected: &str| {
        let before = world.files("home");
        assert_eq!(title(&world), expected);
        assert!(world.files("home") == before, "the home changed");
    };
    read_untouched("Old");

    let running = store(
        &world,
        "state_5.sqlite",
        "update threads set title = 'New'; begin; update threads set title = 'Uncommitted'",
    );
    read_untouched("New");

    // As a copy of a running home has it: a log, and no index of the log.
    let files = world.files("home");
    drop(running);
    ["state_5.sqlite", "state_5.sqlite-wal"]
        .iter()
        .for_each(|name| _ = world.write(format!("home/{name}"), &files[*name]));
    read_untouched("New");
    // As a crash leaves it.
    world.write("home/state_5.sqlite-shm", &files["state_5.sqlite-shm"]);
    read_untouched("New");
}

#[test]
fn a_broken_store_costs_only_its_own_facts() {
    let world = World::new();
    index(&world, &saved(&world), "Title");
    world.write("home/goals_1.sqlite", [0; 4096]);
    let converted = world.convert("codex");
    assert_has!(converted.only().all("session_info"), [{"lossy": ["current_state"]}, {"title": "Title"}]);
    assert_eq!((converted.run.code, converted.statuses()), (1, vec!["converted", "converted", "unreadable"]));
    assert!(converted.run.stderr.contains("goals_1.sqlite is unreadable"), "{}", converted.run);
}

#[test]
fn an_indexed_thread_without_a_file_is_missing() {
    let world = World::new();
    saved(&world);
    index(&world, &Rollout::new(2), "Gone");
    let converted = world.convert("codex");
    assert_eq!(
        (converted.run.code, converted.streams.len(), converted.statuses()),
        (0, 1, vec!["converted", "converted", "missing"])
    );
}

#[test]
fn a_torn_header_is_recovered_only_when_the_index_confirms_the_name() {
    let world = World::new();
    let mut rollout = Rollout::new(1);
    let text = rollout.turn("one").text();
    rollout.save_torn(&world);
    let unconfirmed = world.convert("codex");
    assert_eq!((unconfirmed.run.code, unconfirmed.streams.len(), unconfirmed.statuses()), (1, 0, vec!["unidentified"]));

    index(&world, &rollout, "Title");
    let converted = world.convert("codex");
    assert_has!(converted.only().header(), {"sessionId": uuid(1), "lineage": null, "producer": {"lossy": ["lineage"], "source": {"format": "codex-rollout"}}});
    assert_has!(meta(converted.only().header(), "identityRecovery"), {"basename": rollout.name(), "corroboratedBy": "threads"});
    assert_has!(converted.only().one("gap"), {"text": text[..30]});
    assert_eq!(converted.prompts(), ["one"]);
}

#[test]
fn a_parents_header_is_not_taken_for_a_torn_one() {
    let world = World::new();
    let mut fork = saved(&world).copy(2);
    fork.turn("two").save_torn(&world);
    index(&world, &fork, "Fork");
    let converted = world.convert("codex");
    assert_eq!((converted.prompts(), converted.tokens()), (vec!["one".into(), "two".into()], (200, 20)));
}

#[test]
fn a_name_in_the_name_index_confirms_no_torn_header() {
    let world = World::new();
    Rollout::new(1).turn("one").save_torn(&world);
    world.write_lines("home/session_index.jsonl", &[json!({"id": uuid(1), "thread_name": "Named"})]);
    assert_eq!(world.convert("codex").statuses(), ["converted", "unidentified"]);
}

#[test]
fn a_legacy_thread_without_its_header_has_a_gap_and_still_no_exit_codes() {
    let (world, mut rollout) = (World::new(), Rollout::legacy(1));
    rollout.turn("one").lines.remove(0);
    rollout.save(&world);
    index(&world, &rollout, "");
    let converted = world.convert("codex");
    assert_has!(converted.only().header()["producer"], {"lossy": ["lineage", "exec.exit_code"]});
    assert_has!(converted.only().one("gap"), {"reason": "incomplete"});
}

#[test]
fn a_torn_first_segment_needs_the_index_even_beside_an_intact_revert() {
    let (world, mut first) = (World::new(), Rollout::new(1));
    let bound = first.turn("one").bound();
    first.save_torn(&world);
    first.revert(2, &bound).turn("two").compact("Summary").save(&world);
    let converted = world.convert("codex");
    assert_eq!((converted.prompts(), converted.statuses()), (vec!["two".into()], vec!["converted", "unidentified"]));
    assert_has!(converted.only().header(), {"lineage": null, "producer": {"lossy": ["lineage"]}});
    assert_has!(converted.only().one("gap"), {"reason": "missing_base"});

    index(&world, &first.revert(2, &bound), "");
    assert_eq!(world.update("home", "out").prompts(), ["one", "two"]);
}

#[test]
fn a_torn_revert_needs_the_index_too_and_says_how_it_was_recovered() {
    let (world, mut first) = (World::new(), Rollout::new(1));
    let bound = first.turn("one").bound();
    let mut second = first.revert(2, &bound);
    first.save(&world);
    second.turn("two").save_torn(&world);
    let converted = world.convert("codex");
    assert_eq!((converted.prompts(), converted.statuses()), (vec!["one".into()], vec!["converted", "unidentified"]));

    index(&world, &second, "");
    let converted = world.convert("codex");
    assert_has!(converted.only().all("session_info")[0], {
        "lossy": ["lineage"], "_meta": {"com.openai.codex/identityRecovery": {"basename": second.name()}},
    });
    assert_eq!(converted.prompts(), ["one", "two"]);
}

#[test]
fn an_older_store_has_its_own_places_for_pins_goals_and_pull_requests() {
    let world = World::new();
    let id = saved(&world).thread;
    store(&world, "state_5.sqlite", &format!(
        "create table threads (id, title, first_user_message, is_pinned, archived); insert into threads values ('{id}', 'Renamed', 'one', 1, 0);
         create table thread_goals (thread_id, goal_id); insert into thread_goals values ('{id}', 'g1');
         create table thread_read_receipts (thread_id, first_unread_turn); insert into thread_read_receipts values ('{id}', null);
         create table thread_artifacts (thread_id, artifact_type, payload); insert into thread_artifacts values ('{id}', 'pull_request', '{{}}');"
    ));
    let converted = world.convert("codex");
    let records = &converted.only().records;
    assert_has!(records[records.len() - 3..], [
        {"id": "state:goal", "planId": "g1"},
        {"id": "state:attachment:0", "action": "pr_link"},
        {"id": "state:thread", "title": "Renamed", "titleSource": null, "flags": {"pinned": true, "archived": false, "unread": false}},
    ]);
}

#[test]
fn a_stored_goal_is_not_matched_to_an_event_that_looks_alike() {
    let world = World::new();
    let goal = json!({"threadId": uuid(1), "objective": "Ship", "createdAt": 7});
    Rollout::new(1).event(json!({"type": "thread_goal_updated", "goal": goal})).save(&world);
    store(
        &world,
        "goals_1.sqlite",
        &format!(
            "create table thread_goals (thread_id, goal_id, objective, created_at_ms);
         insert into thread_goals values ('{}', 'g1', 'Ship', 7000)",
            uuid(1)
        ),
    );
    assert_has!(world.convert("codex").only().all("plan"), [
        {"planId": format!("goal:v1:{}:7", uuid(1)), "idSource": "derived"}, {"planId": "g1", "idSource": "native"},
    ]);
}

#[test]
fn one_read_does_not_see_what_codex_commits_meanwhile() {
    let world = World::new();
    let running = store(&world, "state_5.sqlite", "pragma journal_mode = wal; create table threads (id)");
    let counts = asr_core::sqlite::read(&world.path("home/state_5.sqlite"), |connection| {
        let count = || connection.query_row("select count(*) from threads", [], |row| row.get::<_, i64>(0));
        let before = count()?;
        running.execute_batch("insert into threads values ('new')")?;
        Ok((before, count()?))
    });
    assert_eq!(counts.unwrap(), (0, 0));
}

#[test]
fn only_a_flag_or_the_pinned_section_pins_a_thread() {
    let pinned = |column: &str, value: &str| {
        let world = World::new();
        let id = saved(&world).thread;
        let sql = format!("create table threads (id, {column}); insert into threads values ('{id}', {value})");
        store(&world, "state_5.sqlite", &sql);
        world.convert("codex").only().one("session_info")["flags"]["pinned"].as_bool()
    };
    assert_eq!(pinned("is_pinned", "0"), Some(false));
    assert_eq!(pinned("thread_section_id", "'01984de2-8f74-7c91-a3b2-5c5e937cf318'"), Some(true));
    assert_eq!(pinned("thread_section_id", "'another'"), None);
}

#[test]
fn queued_input_is_in_the_order_of_its_queue() {
    let world = World::new();
    let id = saved(&world).thread;
    let rows = format!("('a', '{id}', 2), ('b', '{id}', 0), ('c', '{id}', 1)");
    let sql = format!("create table queued_items (id, thread_id, queue_order); insert into queued_items values {rows}");
    store(&world, "queue_1.sqlite", &sql);
    assert_has!(world.convert("codex").only().one("session_info"), {"queuedInput": [{"id": "b"}, {"id": "c"}, {"id": "a"}]});
}

#[cfg(unix)]
#[test]
fn a_broken_link_that_the_index_names_is_unreadable_and_not_missing() {
    let (world, linked) = (World::new(), Rollout::new(2));
    saved(&world);
    index(&world, &linked, "");
    std::os::unix::fs::symlink("nowhere", world.path(linked.path())).unwrap();
    assert_eq!(world.convert("codex").statuses(), ["converted", "converted", "unreadable"]);
}
