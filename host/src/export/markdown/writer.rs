//! Writes Markdown in which stored text can only be text.
//!
//! Formatted text is parsed and written anew, so that no reader depends on agreeing with our parser about the
//! original: every fence is closed, and whatever could start markup is escaped.

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use pulldown_cmark::{CodeBlockKind, Event, Tag, TagEnd};

use crate::export::prose::{self, visible};

const UNSAFE_IN_URL: &AsciiSet =
    &CONTROLS.add(b' ').add(b'<').add(b'>').add(b'(').add(b')').add(b'\\').add(b'`').add(b'|').add(b'"');

#[derive(Default)]
pub struct Writer {
    pub out: String,
    /// What starts each line inside the open quotes and list items.
    prefix: String,
    /// The line breaks that are due before any more text.
    due: usize,
    /// Nothing but the prefix and markers is on this line yet.
    is_line_empty: bool,
    has_begun: bool,
    /// In a heading or table, which has no line breaks.
    is_one_line: bool,
    /// The word so far could be a bare URL, which GitHub's readers extend to the next space, over any backtick.
    may_be_url: bool,
    link: Option<String>,
}

impl Writer {
    /// Ends the block before.
    pub fn block(&mut self) -> &mut Self {
        self.break_lines(2);
        self
    }

    /// Our own markup, with no line break in it.
    pub fn markup(&mut self, markup: &str) -> &mut Self {
        self.pay();
        self.out.push_str(markup);
        self.may_be_url &= !markup.ends_with(' ');
        self.is_line_empty = false;
        self
    }

    /// Stored text, on one line.
    pub fn inline(&mut self, text: &str) -> &mut Self {
        self.escaped(visible(text).replace('\n', " ").trim());
        self
    }

    /// A paragraph in italics.
    pub fn note(&mut self, text: &str) -> &mut Self {
        self.block().markup("_").inline(text).markup("_")
    }

    pub fn code_span(&mut self, code: &str) -> &mut Self {
        let code = visible(code).replace('\n', " ");
        let code = if self.is_one_line { code.replace('|', "\\|") } else { code };
        let ticks = longest_run(&code) + 1;
        // Readers disagree about spans with many ticks, and find cells and link definitions before spans.
        let is_ambiguous = ticks > 16 || code.contains("\\\\|") || (self.link.is_some() && code.contains(']'));
        if code.trim().is_empty() || is_ambiguous {
            self.escaped(&code);
            return self;
        }
        let (ticks, space) = ("`".repeat(ticks), if ticks > 1 { " " } else { "" });
        if self.due == 0 && (self.may_be_url || self.out.ends_with('`')) {
            self.markup(" ");
        }
        self.markup(&format!("{ticks}{space}{code}{space}{ticks}"))
    }

    /// `url` is safe, or a path of our own. With `!` before it, it is an image.
    pub fn link(&mut self, label: &str, url: &str) -> &mut Self {
        self.open_link(url);
        self.inline(label).close_link()
    }

    pub fn code_block(&mut self, language: &str, code: &str) {
        let code = visible(code);
        // Readers cut a fence off at 255 marks, so a longer run in the code is broken up.
        let (code, run) = match longest_run(&code) {
            200.. => (code.replace("```", "```\u{200b}").into(), 3),
            run => (code, run),
        };
        let fence = "`".repeat(run.max(2) + 1);
        self.block().markup(&fence).markup(language);
        let code = code.strip_suffix('\n').unwrap_or(&code);
        if self.prefix.is_empty() {
            self.out.extend(["\n", code]);
        } else {
            code.split('\n').for_each(|line| self.out.extend(["\n", &self.prefix, line]));
        }
        self.break_lines(1);
        self.markup(&fence).block();
    }

    /// Text that is shown as it was typed: in a code block if its indentation or fences matter.
    pub fn plain(&mut self, text: &str) {
        let text = visible(text.trim_end());
        if text.lines().any(|line| line.starts_with([' ', '\t']) || line.starts_with("```")) {
            return self.code_block("text", &text);
        }
        text.split("\n\n").for_each(|paragraph| self.block().lines(paragraph));
    }

    pub fn quoted(&mut self, content: impl FnOnce(&mut Self)) {
        self.block().open_container("> ", "> ");
        content(self);
        self.close_container(2);
        self.block();
    }

    pub fn formatted(&mut self, markdown: &str) {
        let markdown = visible(markdown);
        let mut events = prose::events(&markdown).into_iter();
        let mut nesting = Nesting::default();
        while let Some(event) = events.next() {
            match event {
                Event::Start(Tag::CodeBlock(kind)) => {
                    let code = match events.next() {
                        Some(Event::Text(code)) => code,
                        _ => "".into(),
                    };
                    self.code_block(language(&kind), &code);
                }
                Event::Start(tag) => self.start(tag, &mut nesting),
                Event::End(tag) => self.end(tag, &mut nesting),
                Event::Text(text) => self.lines(&text),
                Event::Code(code) => _ = self.code_span(&code),
                Event::HardBreak => self.hard_break(),
                Event::Rule => _ = self.block().markup("___").block(),
                _ => {}
            }
        }
    }

    fn start(&mut self, tag: Tag<'_>, nesting: &mut Nesting) {
        match tag {
            Tag::Paragraph => _ = self.block(),
            // Levels 1 and 2 are the document's own.
            Tag::Heading { level, .. } => {
                self.block().markup(&"#".repeat((level as usize + 2).min(6))).markup(" ").is_one_line = true;
            }
            Tag::BlockQuote(_) => self.block().open_container("> ", "> "),
            Tag::List(first) => {
                self.break_lines(if nesting.numbers.is_empty() || first.is_some_and(|first| first != 1) {
                    2
                } else {
                    1
                });
                nesting.numbers.push(first);
            }
            Tag::Item => {
                let marker = match nesting.numbers.last_mut() {
                    Some(Some(number)) => format!("{}. ", std::mem::replace(number, (*number + 1).min(999_999_999))),
                    _ => "- ".into(),
                };
                self.break_lines(1);
                self.open_container(&marker, &" ".repeat(marker.len()));
                nesting.indents.push(marker.len());
            }
            Tag::Table(columns) => (self.block().is_one_line, nesting.columns) = (true, columns.len()),
            Tag::TableCell => _ = self.markup("| "),
            Tag::Link { dest_url, .. } => {
                if self.due == 0 && self.out.ends_with('!') {
                    self.out.insert(self.out.len() - 1, '\\');
                }
                self.open_link(&dest_url);
            }
            tag => _ = self.markup(emphasis(tag.to_end())),
        }
    }

    fn end(&mut self, tag: TagEnd, nesting: &mut Nesting) {
        match tag {
            TagEnd::Paragraph | TagEnd::Heading(_) | TagEnd::Table | TagEnd::CodeBlock => {
                self.block().is_one_line = false
            }
            TagEnd::BlockQuote(_) => {
                self.close_container(2);
                self.block();
            }
            TagEnd::List(_) => _ = nesting.numbers.pop(),
            TagEnd::Item => self.close_container(nesting.indents.pop().unwrap_or(0)),
            TagEnd::TableCell => _ = self.markup(" "),
            TagEnd::TableRow => self.markup("|").break_lines(1),
            TagEnd::TableHead => {
                self.markup("|").break_lines(1);
                self.markup(&"| --- ".repeat(nesting.columns)).markup("|").break_lines(1);
            }
            TagEnd::Link => _ = self.close_link(),
            tag => _ = self.markup(emphasis(tag)),
        }
    }

    fn break_lines(&mut self, count: usize) {
        if !self.is_line_empty {
            self.due = self.due.max(count);
        }
    }

    fn pay(&mut self) {
        let due = std::mem::take(&mut self.due);
        if !std::mem::replace(&mut self.has_begun, true) {
            return;
        }
        for left in (0..due).rev() {
            self.out.extend(["\n", if left == 0 { &self.prefix } else { self.prefix.trim_end() }]);
            (self.is_line_empty, self.may_be_url) = (true, false);
        }
    }

    fn open_container(&mut self, marker: &str, prefix: &str) {
        self.markup(marker).is_line_empty = true;
        self.prefix.push_str(prefix);
    }

    fn close_container(&mut self, width: usize) {
        self.prefix.truncate(self.prefix.len().saturating_sub(width));
        self.is_line_empty = false;
    }

    fn open_link(&mut self, url: &str) {
        self.markup("[").link = Some(utf8_percent_encode(url, UNSAFE_IN_URL).to_string());
    }

    fn close_link(&mut self) -> &mut Self {
        let url = self.link.take().unwrap_or_default();
        if self.out.ends_with('[') {
            self.markup("link");
        }
        self.markup(&format!("]({url})"))
    }

    fn hard_break(&mut self) {
        if self.is_one_line {
            self.markup(" ");
        } else if self.due == 0 && !self.is_line_empty {
            self.markup("  ").break_lines(1);
        }
    }

    fn lines(&mut self, text: &str) {
        for (index, line) in text.split('\n').enumerate() {
            if index > 0 {
                self.hard_break();
            }
            self.escaped(line);
        }
    }

    /// Escapes no more than it must, so that the file reads well as it is and can be searched.
    fn escaped(&mut self, line: &str) {
        let starts_line = self.due > 0 || self.is_line_empty;
        let line = if starts_line { line.trim_start() } else { line };
        if line.is_empty() {
            return;
        }
        self.markup("");
        let digits = line.bytes().take_while(u8::is_ascii_digit).count();
        let mut copied = 0;
        for (at, byte) in line.bytes().enumerate().filter(|(_, byte)| byte.is_ascii_punctuation()) {
            let (before, after) = (line[..at].chars().next_back(), line[at + 1..].chars().next());
            let is_between = |test: fn(char) -> bool| before.is_some_and(test) && after.is_some_and(test);
            let is_markup = match byte {
                b'#' | b'>' | b'-' | b'+' | b'=' | b':' | b'~' if starts_line && at == 0 => true,
                b'.' | b')' => starts_line && at == digits && at > 0,
                b'`' | b'|' => true,
                b'\\' => after.is_none_or(|after| !after.is_alphanumeric()),
                b'<' => after != Some(' '),
                b'&' => is_entity(&line[at + 1..]),
                b'*' | b'~' => !is_between(|letter| letter == ' '),
                b'_' => !is_between(char::is_alphanumeric),
                b'!' => after == Some('['),
                b'[' if starts_line && at == 0 && !line.contains(']') => true,
                b'[' | b']' => self.link.is_some(),
                b'(' | b':' => before.map_or_else(|| self.out.ends_with(']'), |before| before == ']'),
                _ => false,
            };
            if is_markup {
                self.out.extend([&line[copied..at], if byte == b'<' { "&lt;" } else { "\\" }]);
                copied = at + usize::from(byte == b'<');
            }
        }
        self.out.push_str(&line[copied..]);
        let word = line.rsplit(' ').next().unwrap_or_default();
        self.may_be_url = word.contains([':', '.']) || (self.may_be_url && word.len() == line.len());
    }
}

#[derive(Default)]
struct Nesting {
    /// For each open list, the number of its next item.
    numbers: Vec<Option<u64>>,
    /// For each open item, the width of its marker.
    indents: Vec<usize>,
    columns: usize,
}

fn emphasis(tag: TagEnd) -> &'static str {
    match tag {
        TagEnd::Emphasis => "*",
        TagEnd::Strong => "**",
        TagEnd::Strikethrough => "~~",
        _ => "",
    }
}

/// Whether an `&` before `rest` would be read as one.
fn is_entity(rest: &str) -> bool {
    rest.trim_start_matches(|letter: char| letter.is_ascii_alphanumeric() || letter == '#').starts_with(';')
}

fn language<'k>(kind: &'k CodeBlockKind<'_>) -> &'k str {
    let CodeBlockKind::Fenced(info) = kind else { return "" };
    info.split(|letter: char| !letter.is_ascii_alphanumeric() && !"+#-".contains(letter)).next().unwrap_or_default()
}

/// Of backticks.
fn longest_run(text: &str) -> usize {
    let (mut longest, mut run, mut end) = (0, 0, 0);
    for at in memchr::memchr_iter(b'`', text.as_bytes()) {
        run = if at == end { run + 1 } else { 1 };
        (longest, end) = (longest.max(run), at + 1);
    }
    longest
}
