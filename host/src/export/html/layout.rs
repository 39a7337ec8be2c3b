//! The blocks of a page, and how neighbours are grouped.

use std::io::{Result, Write};

use asr_core::json::Text;
use asr_core::record::Status;
use maud::{Html, html};

use super::frame::Plain;
use crate::captions::{self, Standing};
use crate::spell::count;

/// Where [`fill`] puts the content. Escaped text cannot spell it.
pub const SLOT: Html = Html::from_already_escaped_const(SLOT_TAG);
const SLOT_TAG: &str = "<slot>";

/// Its strings of HTML are complete and escaped.
pub enum Block {
    Html(String),
    Tool(Box<Tool>),
    /// Neighbours share one fold.
    Injected {
        opening: String,
        body: String,
    },
}

/// A call and its results.
#[derive(Default)]
pub struct Tool {
    pub name: String,
    pub gist: String,
    pub facts: String,
    pub status: Option<Status>,
    pub subagent: Option<String>,
    pub is_open: bool,
    pub body: Vec<String>,
}

impl Block {
    pub fn injected(text: &Text<'_>, body: Html) -> Self {
        Self::Injected { opening: captions::opening(text, 100), body: body.into() }
    }

    pub fn bytes(&self) -> usize {
        match self {
            Self::Html(body) | Self::Injected { body, .. } => body.len(),
            Self::Tool(tool) => tool.bytes(),
        }
    }

    fn write(&self, out: &mut dyn Write) -> Result<()> {
        match self {
            Self::Html(body) | Self::Injected { body, .. } => out.write_all(body.as_bytes()),
            Self::Tool(tool) => tool.write(out),
        }?;
        out.write_all(b"\n")
    }
}

impl From<Html> for Block {
    fn from(markup: Html) -> Self {
        Self::Html(markup.into())
    }
}

impl Tool {
    pub fn bytes(&self) -> usize {
        self.body.iter().map(String::len).sum()
    }

    pub fn merge(&mut self, result: Self) {
        self.body.extend(result.body);
        self.is_open |= result.is_open;
        self.subagent = self.subagent.take().or(result.subagent);
        if result.status.is_some() || self.status.is_none() {
            (self.status, self.facts) = (result.status, result.facts);
        }
    }

    fn write(&self, out: &mut dyn Write) -> Result<()> {
        let has_failed = matches!(self.status, Some(Status::Error | Status::Denied));
        let shell = html! {
            details.fold.tool.ok[self.status == Some(Status::Ok)].failed[has_failed] open[self.is_open] {
                summary {
                    b { (Plain(&self.name)) }
                    span.gist { (Plain(&self.gist)) }
                    span.facts {
                        (Plain(&self.facts))
                        @if let Some(url) = &self.subagent { " " a href=(url) { "subagent →" } }
                    }
                }
                (SLOT)
            }
        };
        fill(out, shell, |out| self.body.iter().try_for_each(|piece| out.write_all(piece.as_bytes())))
    }
}

/// Writes `shell` around the content, which is most of a page and is not copied again at each level.
pub fn fill(out: &mut dyn Write, shell: Html, content: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let shell = shell.into_string();
    let (before, after) = shell.rsplit_once(SLOT_TAG).unwrap_or((&shell, ""));
    out.write_all(before.as_bytes())?;
    content(out)?;
    out.write_all(after.as_bytes())
}

pub fn write(blocks: &[(Standing, Block)], out: &mut dyn Write) -> Result<()> {
    blocks.chunk_by(|(left, _), (right, _)| left == right).try_for_each(|stretch| {
        let shell = match stretch {
            [(standing, _), ..] if *standing != Standing::Own => {
                let is_undone = *standing == Standing::Undone;
                html! { details.stretch.undone[is_undone] open[is_undone] { summary { (Plain(&standing.caption())) } (SLOT) } }
            }
            _ => html! { (SLOT) },
        };
        fill(out, shell, |out| write_stretch(stretch, out))
    })
}

fn write_stretch(stretch: &[(Standing, Block)], out: &mut dyn Write) -> Result<()> {
    let is_injected = |(_, block): &(Standing, Block)| matches!(block, Block::Injected { .. });
    stretch.chunk_by(|left, right| is_injected(left) && is_injected(right)).try_for_each(|run| {
        let content = |out: &mut dyn Write| run.iter().try_for_each(|(_, block)| block.write(out));
        let [(_, Block::Injected { opening, .. }), ..] = run else { return content(out) };
        fill(out, super::blocks::fold("injected", &count(run.len(), "injected text"), opening, SLOT), content)
    })
}
