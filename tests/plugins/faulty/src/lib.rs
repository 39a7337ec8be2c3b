//! Each `<fault>.faulty` file is a session that commits the fault of its name.

use std::path::Path;

use asr_core::coverage::Fate;
use asr_core::json::Nullable;
use asr_core::record::{Envelope, Message, Rewind};
use asr_core::source::{self, Source};
use asr_core::{Discovery, Emitter, Info, Input, Planned, Provider, Result, bail};

#[derive(Default)]
struct Faulty;

asr_core::export!(Faulty);

impl Provider for Faulty {
    type Plan = Source;

    fn info(&self) -> Info {
        Info::new("faulty", &std::env::var("FAULTY_VERSION").unwrap_or("1".into()), "com.example.faulty")
    }

    fn recognizes(&self, path: &Path) -> bool {
        source::any_file(path, 1, |file| file.extension().is_some_and(|ending| ending == "faulty"))
    }

    fn discover(&self, input: &Input) -> Result<Discovery<Source>> {
        assert!(!input.path.join("undiscoverable").exists(), "cannot look");
        let files = source::find(&input.path, 1, |name| name.ends_with(".faulty"), &mut Vec::new());
        let plan = |file: Source| Planned::new(file.name().replace(".faulty", ""), vec![file.clone()], file);
        Ok(Discovery { sessions: files.into_iter().map(plan).collect(), notices: Vec::new() })
    }

    fn convert(&self, file: &Source, out: &mut Emitter<'_>) -> Result<()> {
        let fault = file.name().replace(".faulty", "");
        if fault != "headless" {
            out.write(Envelope::new("0"), out.header(&fault, "faulty", &[]))?;
        }
        out.read_lines(
            file,
            "only",
            |_| false,
            |out, line| {
                if fault != "unaccounted" {
                    out.account(&line, &["line"], Fate::Mapped);
                }
                assert!(fault != "brittle" || line.damage.is_none(), "a torn line");
                Ok(())
            },
        )?;
        match &*fault {
            "panic" => panic!("on purpose"),
            "error" => bail!("gave up"),
            "duplicate" => out.write(Envelope::new("0"), Message::default()),
            "dangling" => {
                out.write(Envelope::new("1"), Rewind { to: Nullable(Some("nowhere".into())), ..Rewind::default() })
            }
            "unstable" => out.write(Envelope::new(format!("{:?}", std::time::Instant::now())), Message::default()),
            _ => out.write(Envelope::new("1"), Message::default()),
        }
    }
}
