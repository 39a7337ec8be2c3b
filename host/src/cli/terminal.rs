//! Standard output and standard error. Stored text never reaches either as control codes.

use std::borrow::Cow;
use std::io::{self, BufWriter, IsTerminal, Write};

use anyhow::Result;

/// Remembers that its reader went away, which is not an error.
pub struct Stdout {
    out: BufWriter<io::Stdout>,
    is_terminal: bool,
    is_closed: bool,
}

impl Stdout {
    pub fn new() -> Self {
        Self {
            is_terminal: io::stdout().is_terminal(),
            out: BufWriter::with_capacity(64 << 10, io::stdout()),
            is_closed: false,
        }
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    pub fn palette(&self) -> Palette {
        Palette::new(self.is_terminal)
    }

    pub fn json(&mut self, value: &impl serde::Serialize) -> Result<()> {
        serde_json::to_writer_pretty(&mut *self, value)?;
        Ok(writeln!(self)?)
    }

    fn watch<T>(&mut self, result: io::Result<T>) -> io::Result<T> {
        result.inspect_err(|error| self.is_closed |= error.kind() == io::ErrorKind::BrokenPipe)
    }
}

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // JSON escapes the ASCII control codes only, and terminals obey the others too.
        let is_high_control = |letter: char| letter.is_control() && letter > '~';
        let written = match self.is_terminal.then(|| std::str::from_utf8(bytes)) {
            Some(Ok(text)) => self.out.write_all(escape(text, is_high_control).as_bytes()),
            _ => self.out.write_all(bytes),
        };
        self.watch(written).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        let flushed = self.out.flush();
        self.watch(flushed)
    }
}

/// Colours, unless the output is no terminal or `NO_COLOR` is set.
#[derive(Clone, Copy)]
pub struct Palette {
    is_on: bool,
}

#[derive(Clone, Copy)]
pub enum Style {
    Bold = 1,
    Dim = 2,
    Red = 31,
    Green = 32,
    Yellow = 33,
    Cyan = 36,
}

impl Palette {
    fn new(is_terminal: bool) -> Self {
        Self { is_on: is_terminal && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()) }
    }

    pub fn paint(self, style: Style, text: &str) -> Cow<'_, str> {
        if self.is_on { format!("\x1b[{}m{text}\x1b[0m", style as u8).into() } else { text.into() }
    }
}

/// Control codes, and the marks that reorder what is shown.
fn is_unsafe(letter: char) -> bool {
    letter.is_control() || matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escape(text: &str, must_escape: impl Fn(char) -> bool) -> Cow<'_, str> {
    if !text.contains(&must_escape) {
        return text.into();
    }
    let spell =
        |letter: char| if must_escape(letter) { format!("\\u{:04x}", u32::from(letter)) } else { letter.into() };
    text.chars().map(spell).collect::<String>().into()
}

/// Stored text for a table cell or a message.
pub fn one_line(text: &str) -> Cow<'_, str> {
    if text.contains(['\n', '\r', '\t']) {
        return escape(&text.split_ascii_whitespace().collect::<Vec<_>>().join(" "), is_unsafe).into_owned().into();
    }
    escape(text, is_unsafe)
}

/// One line of stored text, with its tabs.
pub fn printable(line: &str) -> Cow<'_, str> {
    escape(line, |letter| letter != '\t' && is_unsafe(letter))
}

pub fn note(message: &str) {
    _ = writeln!(io::stderr(), "{}", one_line(message));
}

pub fn warning(message: &str) {
    labelled(Style::Yellow, "warning:", message);
}

pub fn error(message: &str) {
    labelled(Style::Red, "error:", message);
}

fn labelled(style: Style, label: &str, message: &str) {
    let label = Palette::new(io::stderr().is_terminal()).paint(style, label);
    _ = writeln!(io::stderr(), "{label} {}", one_line(message));
}
