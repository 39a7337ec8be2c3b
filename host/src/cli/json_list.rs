use std::io::{self, Write};

use anyhow::Result;

/// Turns JSON Lines into one JSON list as they are written, so that a long answer needs no memory.
pub struct JsonList<'w> {
    out: &'w mut dyn Write,
    /// What goes before the next byte.
    separator: &'static str,
}

impl JsonList<'_> {
    pub fn write<R>(out: &mut dyn Write, lines: impl FnOnce(&mut dyn Write) -> Result<R>) -> Result<R> {
        out.write_all(b"[")?;
        let result = lines(&mut JsonList { out, separator: "\n" })?;
        out.write_all(b"\n]\n")?;
        Ok(result)
    }
}

impl Write for JsonList<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let newline = memchr::memchr(b'\n', bytes);
        self.out.write_all(self.separator.as_bytes())?;
        self.out.write_all(&bytes[..newline.unwrap_or(bytes.len())])?;
        self.separator = if newline.is_some() { ",\n" } else { "" };
        Ok(newline.map_or(bytes.len(), |at| at + 1))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
