use std::borrow::Cow;

use anyhow::Result;
use asr_core::Need;
use asr_core::json::Value;
use asr_core::protocol::{Job, Report};
use asr_core::record::{Body, Part, Record};
use regex::{Regex, RegexBuilder};
use regex_syntax::hir::literal::{ExtractKind, Extractor};
use serde::Serialize;

use crate::{Session, UsageError};

/// Characters of context on each side of a match.
const CONTEXT: usize = 60;
const LONGEST_MATCH: usize = 200;

/// A regular expression over the decoded text of prompts, replies and tool traffic.
pub struct Search {
    pattern: Regex,
    /// Something that the JSON of any matching record holds, so that most records need not be parsed.
    clue: Option<regex::bytes::Regex>,
}

/// The first match in one record.
#[derive(Debug, Serialize)]
pub struct Hit {
    pub session: String,
    pub record: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ts: Option<String>,
    /// A message's role, or `tool_call` or `tool_result`.
    pub role: String,
    pub excerpt: String,
    /// Where the match lies in the excerpt, in bytes.
    #[serde(rename = "match")]
    pub matched: std::ops::Range<usize>,
}

impl Search {
    pub fn new(pattern: &str, ignore_case: bool) -> Result<Self> {
        let compiled = RegexBuilder::new(pattern).case_insensitive(ignore_case).multi_line(true).build();
        let advice = |error: regex::Error| {
            UsageError(format!(
                "`{pattern}` is not a regular expression ({}); escape its punctuation",
                error.to_string().lines().last().unwrap_or_default()
            ))
        };
        Ok(Self { pattern: compiled.map_err(advice)?, clue: clue(pattern, ignore_case) })
    }

    /// Undone turns are searched. Copies and the interface's echoes are not, so each text is found once.
    pub fn session(
        &self,
        session: &Session,
        threads: usize,
        mut found: impl FnMut(Hit) -> Result<()>,
    ) -> Result<Report> {
        let job = Job { need: Need::Conversation, threads, ..Job::default() };
        session.records_where(
            job,
            |line| self.clue.as_ref().is_none_or(|clue| clue.is_match(line)),
            |record| {
                let Some((role, (excerpt, matched))) = self.record(record) else { return Ok(()) };
                let (id, ts) = (record.envelope.id.to_string(), record.envelope.ts.as_ref().map(|ts| ts.to_string()));
                found(Hit { session: session.name(), record: id, ts, role: role.to_owned(), excerpt, matched })
            },
        )
    }

    fn record<'r>(&self, record: &'r Record<'_>) -> Option<(&'r str, (String, std::ops::Range<usize>))> {
        let excerpt = |text: Cow<'_, str>| self.excerpt(&text);
        let in_parts = |parts: [&Option<Vec<Part<'_>>>; 2]| {
            let texts =
                parts.into_iter().flatten().flatten().flat_map(|part| part.summary.iter().flatten().chain(&part.text));
            texts.map(|text| text.decode()).find_map(excerpt)
        };
        let in_json = |json: Value<'_>| json.descendants().filter_map(Value::string).find_map(excerpt);
        match &record.body {
            _ if record.is_copy() => None,
            Body::Message(message) if message.echo != Some(true) => {
                Some((message.role.as_str(), in_parts([&message.content, &message.display_content])?))
            }
            Body::ToolCall(_) => Some((
                "tool_call",
                ["input", "inputText", "name"].into_iter().find_map(|key| in_json(record.json.get(key)))?,
            )),
            Body::ToolResult(result) => {
                let elsewhere =
                    || in_json(record.json.get("exec").get("output")).or_else(|| in_json(record.json.get("error")));
                Some(("tool_result", in_parts([&result.content, &result.display_content]).or_else(elsewhere)?))
            }
            _ => None,
        }
    }

    fn excerpt(&self, text: &str) -> Option<(String, std::ops::Range<usize>)> {
        let found = self.pattern.find(text)?;
        let in_line = |letter: &char| !matches!(letter, '\n' | '\r');
        let before: usize =
            text[..found.start()].chars().rev().take(CONTEXT).take_while(in_line).map(char::len_utf8).sum();
        let matched: usize = found.as_str().chars().take(LONGEST_MATCH).map(char::len_utf8).sum();
        let after: usize =
            text[found.start() + matched..].chars().take(CONTEXT).take_while(in_line).map(char::len_utf8).sum();
        Some((text[found.start() - before..found.start() + matched + after].to_owned(), before..before + matched))
    }
}

/// Every match starts, or ends, with one of a set of literals. Their runs of letters and digits are spelled
/// the same inside JSON, however its writer escapes.
fn clue(pattern: &str, ignore_case: bool) -> Option<regex::bytes::Regex> {
    const SHORTEST: usize = 3;
    let parsed = regex_syntax::ParserBuilder::new()
        .case_insensitive(ignore_case)
        .multi_line(true)
        .build()
        .parse(pattern)
        .ok()?;
    let runs = |kind| {
        let literals = Extractor::new().kind(kind).extract(&parsed);
        let longest_run = |literal: &regex_syntax::hir::literal::Literal| {
            let runs = literal.as_bytes().split(|&byte| !byte.is_ascii_alphanumeric() && !b"_ -".contains(&byte));
            String::from_utf8_lossy(runs.max_by_key(|run| run.len()).unwrap_or_default()).into_owned()
        };
        Some(literals.literals()?.iter().map(longest_run).collect::<Vec<_>>())
    };
    let shortest = |runs: &Vec<String>| runs.iter().map(String::len).min().unwrap_or(0);
    let best = [ExtractKind::Prefix, ExtractKind::Suffix]
        .into_iter()
        .filter_map(runs)
        .max_by_key(shortest)
        .filter(|runs| shortest(runs) >= SHORTEST)?;
    regex::bytes::Regex::new(&best.join("|")).ok()
}
