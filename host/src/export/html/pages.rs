//! Splits a session's blocks into pages that a browser opens quickly.

use anyhow::Result;
use asr_core::record::Summary;
use foldhash::HashMap;
use maud::{Html, html};

use super::frame::{self, Plain};
use super::layout::{self, Block, SLOT, Tool};
use super::{Entry, anchor, page_path};
use crate::Session;
use crate::captions::{self, Standing};
use crate::export::Export;
use crate::export::prose::url_of;
use crate::spell::moment;
use crate::view::Transcript;

/// A page ends at the first prompt after this many bytes, and anywhere after twice as many.
const PAGE_BYTES: usize = 2 << 20;
/// What a block counts for besides its text, as the browser has to lay it out.
const BLOCK_BYTES: usize = 1500;

/// A page, and a block on it.
pub type Place = (usize, usize);

#[derive(Default)]
struct Page {
    blocks: Vec<(Standing, Block)>,
    /// Each prompt's number, first words, and whether it was undone.
    prompts: Vec<(usize, String, bool)>,
    bytes: usize,
}

pub struct Pages<'p> {
    export: &'p Export<'p>,
    transcript: &'p Transcript<'p>,
    /// Of the blocks that are added next.
    pub standing: Standing,
    /// Written last, as it lists the others.
    first: Option<Page>,
    current: Page,
    number: usize,
    prompts: usize,
    /// The page on which each child branches off.
    fork_pages: HashMap<&'p str, usize>,
}

impl<'p> Pages<'p> {
    pub fn new(export: &'p Export<'p>, transcript: &'p Transcript<'p>) -> Self {
        let (standing, first, current, prompts, fork_pages) = Default::default();
        Self { export, transcript, standing, first, current, number: 1, prompts, fork_pages }
    }

    /// From any session's page.
    pub fn url(&self, session: &Session, page: usize) -> String {
        format!("../{}", url_of(&page_path(self.export, session, page)))
    }

    pub fn add(&mut self, block: impl Into<Block>) -> Result<()> {
        self.turn_beyond(2 * PAGE_BYTES)?;
        let block = block.into();
        self.current.bytes += BLOCK_BYTES + block.bytes();
        self.current.blocks.push((self.standing.clone(), block));
        Ok(())
    }

    pub fn last_place(&self) -> Place {
        (self.number, self.current.blocks.len().saturating_sub(1))
    }

    pub fn add_prompt(&mut self, prompt: Html, opening: String) -> Result<()> {
        self.turn_beyond(PAGE_BYTES)?;
        self.prompts += 1;
        if matches!(self.standing, Standing::Own | Standing::Undone) {
            self.current.prompts.push((self.prompts, opening, self.standing == Standing::Undone));
        }
        self.add(html! { article.prompt id={ "p" (self.prompts) } { (prompt) } })
    }

    pub fn add_fork(&mut self, child: &'p Entry) -> Result<()> {
        let link = html! { a href={ "../" (child.url) } { (Plain(&child.title)) } };
        self.add(html! { p.rule.fork id=(anchor(&child.name)) { span { "Continued from here in " (link) } } })?;
        self.fork_pages.insert(&child.name, self.number);
        Ok(())
    }

    /// Adds a result to its call, or returns it if the call is not on this page with the same standing.
    pub fn join(&mut self, call: Option<Place>, result: Tool) -> Option<Tool> {
        let call = call.filter(|(page, _)| *page == self.number && self.current.bytes <= 4 * PAGE_BYTES);
        match call.and_then(|(_, index)| self.current.blocks.get_mut(index)) {
            Some((standing, Block::Tool(tool))) if *standing == self.standing => {
                self.current.bytes += result.bytes();
                tool.merge(result);
                None
            }
            _ => Some(result),
        }
    }

    fn turn_beyond(&mut self, bytes: usize) -> Result<()> {
        if self.current.bytes <= bytes {
            return Ok(());
        }
        let full = std::mem::take(&mut self.current);
        match self.number {
            1 => self.first = Some(full),
            number => self.write(&full, number, html! {}, number + 1)?,
        }
        self.number += 1;
        Ok(())
    }

    pub fn finish(self, entry: &Entry, children: &[&Entry]) -> Result<()> {
        if self.first.is_some() {
            self.write(&self.current, self.number, html! {}, self.number)?;
        }
        let family = html! { (self.parents(entry)) (self.children(children)) };
        self.write(self.first.as_ref().unwrap_or(&self.current), 1, family, self.number)
    }

    /// `last` is the last page that is known to exist.
    fn write(&self, page: &Page, number: usize, family: Html, last: usize) -> Result<()> {
        let (session, title) = (self.transcript.session, captions::title(self.transcript));
        let pager = self.pager(number, last);
        let body = html! {
            div.session {
                nav.outline aria-label="Prompts" {
                    @for (number, opening, is_undone) in &page.prompts {
                        a.undone[*is_undone] href={ "#p" (number) } { (Plain(opening)) }
                    }
                }
                main {
                    header { h1 dir="auto" { (Plain(&title)) } (self.facts(self.transcript.summary())) (family) }
                    (pager)
                    (SLOT)
                    (pager)
                }
            }
        };
        self.export.destination()?.write(&page_path(self.export, session, number), |out| {
            Ok(layout::fill(out, frame::document(&title, "../", body), |out| layout::write(&page.blocks, out))?)
        })
    }

    fn facts(&self, summary: &Summary) -> Html {
        let session = self.transcript.session;
        html! {
            p.about {
                span.badge { (Plain(session.agent())) }
                @if let Some(time) = &summary.started_at { span { (moment(Some(time), &self.export.options.zone)) } }
                @if let Some(cwd) = &summary.cwd { span { (Plain(cwd)) } }
                @for figure in captions::figures(summary) { span { (figure) } }
                code.id { (Plain(session.id())) }
            }
        }
    }

    fn parents(&self, entry: &Entry) -> Html {
        let url = |name: &str| self.export.exported(name).map(|session| self.url(session, 1));
        html! {
            @for (relation, parent) in captions::parents(&entry.summary) {
                p.relative {
                    (relation) " "
                    @if let Some(url) = url(parent) { a href=(url) { (Plain(parent)) } } @else { (Plain(parent)) }
                }
            }
            @if let Some(url) = entry.origin.as_ref().and_then(|(source, _)| url(source)) {
                p.relative { "Goes on from " a href={ (url) "#" (anchor(&entry.name)) } { "the last inherited turn" } }
            }
        }
    }

    /// A child's link to its inherited point ends here if that point is not on the first page, and is sent on.
    fn children(&self, children: &[&Entry]) -> Html {
        html! {
            @if !children.is_empty() {
                div.children {
                    @for child in children {
                        @let (id, page) = (anchor(&child.name), self.fork_pages.get(child.name.as_str()).copied());
                        p.relative id=[(page != Some(1)).then_some(&id)] {
                            @if child.summary.spawned_by.is_some() { "Subagent: " } @else { "Fork: " }
                            a href={ "../" (child.url) } { (Plain(&child.title)) }
                            @if let Some(page) = page.filter(|page| *page > 1) {
                                ", from " a.onward href={ (self.url(self.transcript.session, page)) "#" (id) } { "page " (page) }
                            }
                        }
                    }
                }
            }
        }
    }

    fn pager(&self, number: usize, last: usize) -> Html {
        let link = |page: usize, label: &str| html! { a href=(self.url(self.transcript.session, page)) { (label) } };
        html! {
            @if last > 1 {
                nav.pager aria-label="Pages" {
                    @if number > 1 { (link(1, "First")) (link(number - 1, "Previous")) }
                    b { "Page " (number) }
                    @if number == 1 { @for page in 2..=last { (link(page, &page.to_string())) } }
                    @if number < last { (link(number + 1, "Next")) }
                }
            }
        }
    }
}
