//! A provider for Parrot, an imaginary agent that keeps each chat in `~/.parrot/chats/<id>.parrot.jsonl`.

#![forbid(unsafe_code)]

use std::path::Path;

use asr_core::coverage::Fate;
use asr_core::json::Text;
use asr_core::lines::Line;
use asr_core::record::{Author, Envelope, Inference, Message, Part, Role, Tokens, Vendor};
use asr_core::source::{self, Source};
use asr_core::{Discovery, Emitter, Info, Input, Planned, Provider, Result};

const NAMESPACE: &str = "com.example.parrot";
const ENDING: &str = ".parrot.jsonl";

#[derive(Default)]
struct Parrot;

asr_core::export!(Parrot);

impl Provider for Parrot {
    type Plan = (String, Source);

    fn info(&self) -> Info {
        Info::new("parrot", env!("CARGO_PKG_VERSION"), NAMESPACE)
            .with_home(source::user_home().map(|home| home.join(".parrot")))
    }

    fn recognizes(&self, path: &Path) -> bool {
        source::any_file(path, 2, |file| source::plain_name(&file.to_string_lossy()).ends_with(ENDING))
    }

    fn discover(&self, input: &Input) -> Result<Discovery<Self::Plan>> {
        let mut found = Discovery::default();
        for file in source::find(&input.path, input.threads, |name| name.ends_with(ENDING), &mut found.notices) {
            let id = file.plain_name().replace(ENDING, "");
            found.sessions.push(Planned::new(&id, vec![file.clone()], (id.clone(), file)));
        }
        Ok(found)
    }

    fn convert(&self, (id, file): &Self::Plan, out: &mut Emitter<'_>) -> Result<()> {
        out.write(Envelope::new("header"), out.header(id, "parrot-chat", &[]))?;
        out.read_lines(file, id, |value| value.get("who").exists(), map_line).map(drop)
    }
}

fn map_line(out: &mut Emitter<'_>, line: Line<'_>) -> Result<()> {
    let native = line.value;
    let ts: Option<Text<'_>> = native.take("at");
    let envelope = |slot: u8| Envelope { ts: ts.clone(), ..Envelope::new(format!("{}.{slot}", line.place)) };
    if let Some(damage) = line.damage {
        let gap = out.gap(&line, damage);
        return out.write(envelope(0), gap);
    }
    let who = native.take_tag("who");
    let (role, author) = match who {
        "me" => (Role::User, Author::Human),
        "bot" => (Role::Assistant, Author::Model),
        _ => {
            out.account(&line, &[who], Fate::Unknown);
            return out.write(envelope(0), Vendor::new(NAMESPACE, who, native));
        }
    };
    let content = native.take::<Text<'_>>("text").map(|text| vec![Part::text(text)]);
    let tokens = Tokens {
        input: native.get("tokens").take("in"),
        output: native.get("tokens").take("out"),
        ..Tokens::default()
    };
    let message = Message { role, author: Some(author), content, ..Message::default() };
    // Whatever was not taken, such as a member that a later Parrot adds, is kept.
    out.write_with(envelope(0), message, |meta| meta.native(native.leftover()))?;
    out.account(&line, &[who], Fate::Mapped);
    match tokens.into_usage() {
        Some(usage) => out.write(envelope(1), Inference { usage: Some(usage), ..Inference::default() }),
        None => Ok(()),
    }
}

#[test]
fn keeps_the_contract() {
    let checked =
        asr_core::testkit::check(asr_core::table!(Parrot), &Path::new(env!("CARGO_MANIFEST_DIR")).join("home"))
            .unwrap();
    assert_eq!((checked.sessions, checked.lines), (1, 3));
}
