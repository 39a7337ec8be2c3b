//! Stored text made harmless for a page: no control characters, no raw HTML, and nothing that loads.

use std::borrow::Cow;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use pulldown_cmark::{CodeBlockKind, CowStr, Event, LinkType, Options, Parser, Tag, TagEnd, TextMergeStream};

use crate::spell::shortened;

/// Text that is longer or nested deeper than this is shown as it is, without formatting.
const LONGEST: usize = 1 << 20;
const DEEPEST: usize = 32;

/// Drops terminal escape sequences, ends every line with `\n`, and shows other control characters as symbols.
pub fn visible(text: &str) -> Cow<'_, str> {
    let (mut shown, mut rest) = (String::new(), text);
    while let Some(at) = find_control(rest) {
        shown.push_str(&rest[..at]);
        let mut letters = rest[at..].chars();
        let control = letters.next().unwrap_or_default();
        rest = letters.as_str();
        match control {
            '\r' if rest.starts_with('\n') => {}
            '\r' => shown.push('\n'),
            '\x1b' if rest.starts_with('[') => {
                rest = rest[1..].trim_start_matches(|letter| matches!(letter, '0'..='?'));
                rest = rest.strip_prefix(|letter| matches!(letter, '@'..='~')).unwrap_or(rest);
            }
            '\0'..' ' => shown.extend(char::from_u32(u32::from('␀') + u32::from(control))),
            _ if control.is_control() => shown.push(char::REPLACEMENT_CHARACTER),
            _ => shown.push(control),
        }
    }
    if rest.len() == text.len() { text.into() } else { (shown + rest).into() }
}

/// 0xC2 starts the C1 controls, and some letters too.
fn find_control(text: &str) -> Option<usize> {
    const STRIDE: usize = 32;
    let is_suspect = |byte: u8| ((byte < b' ') & (byte != b'\n') & (byte != b'\t')) | (byte == 0x7f) | (byte == 0xc2);
    let (strides, _) = text.as_bytes().as_chunks::<STRIDE>();
    let is_clean = |stride: &&[u8; STRIDE]| !stride.iter().fold(false, |found, &byte| found | is_suspect(byte));
    let clean = strides.iter().take_while(is_clean).count() * STRIDE;
    text.as_bytes()[clean..].iter().position(|&byte| is_suspect(byte)).map(|at| clean + at)
}

/// Whether a link may lead there.
pub fn is_safe_url(url: &str) -> bool {
    let starts = |scheme: &str| url.get(..scheme.len()).is_some_and(|start| start.eq_ignore_ascii_case(scheme));
    ["https://", "http://", "mailto:"].into_iter().any(starts) && !url.contains(char::is_control)
}

/// The relative URL of one of the export's files.
pub fn url_of(path: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');
    utf8_percent_encode(path, ESCAPED).to_string()
}

/// Parses [`visible`] Markdown. HTML becomes text, an image becomes a link, and a link that is not safe becomes
/// text that names its target. Every line break is kept.
pub fn events(markdown: &str) -> Vec<Event<'_>> {
    let verbatim = || {
        let start = Event::Start(Tag::CodeBlock(CodeBlockKind::Indented));
        vec![start, Event::Text(markdown.into()), Event::End(TagEnd::CodeBlock)]
    };
    if markdown.len() > LONGEST {
        return verbatim();
    }
    let parser = Parser::new_ext(markdown, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH);
    // A line such as `[error]: timeout` defines a link, and would otherwise vanish.
    let mut definitions: Vec<_> = parser.reference_definitions().iter().map(|(_, link)| link.span.clone()).collect();
    definitions.sort_by_key(|span| span.start);
    let (mut events, mut links, mut depth) = (Vec::new(), Vec::new(), 0);
    for event in parser {
        depth += usize::from(matches!(event, Event::Start(_)));
        depth -= usize::from(matches!(event, Event::End(_)));
        if depth > DEEPEST {
            return verbatim();
        }
        events.extend(defuse(event, &mut links));
    }
    for line in definitions.into_iter().filter_map(|span| markdown.get(span)) {
        events.extend([Event::Start(Tag::Paragraph), Event::Text(line.into()), Event::End(TagEnd::Paragraph)]);
    }
    TextMergeStream::new(events.into_iter()).map(reveal).collect()
}

/// `links` holds, for each open link, the event that ends it.
fn defuse<'m>(event: Event<'m>, links: &mut Vec<Event<'m>>) -> Option<Event<'m>> {
    Some(match event {
        Event::Start(Tag::HtmlBlock) => Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)),
        Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::CodeBlock),
        Event::Html(html) | Event::InlineHtml(html) => Event::Text(html),
        Event::SoftBreak => Event::HardBreak,
        Event::Start(Tag::Link { link_type, dest_url, .. } | Tag::Image { link_type, dest_url, .. }) => {
            let is_link = links.is_empty() && is_safe_url(&dest_url);
            links.push(match link_type {
                _ if is_link => Event::End(TagEnd::Link),
                LinkType::Autolink | LinkType::Email => Event::Text("".into()),
                _ => Event::Text(format!(" ({})", shortened(&dest_url, 200)).into()),
            });
            let link = Tag::Link { link_type: LinkType::Inline, dest_url, title: "".into(), id: "".into() };
            return is_link.then_some(Event::Start(link));
        }
        Event::End(TagEnd::Link | TagEnd::Image) => return links.pop(),
        event => event,
    })
}

/// An entity can spell a control character.
fn reveal(event: Event<'_>) -> Event<'_> {
    match event {
        Event::Text(text) if find_control(&text).is_some() => Event::Text(CowStr::from(visible(&text).into_owned())),
        event => event,
    }
}
