//! Replacing credentials in what is passed on.
//!
//! A credential is known by its own form, or by the name that it is assigned to. Nothing is judged by its
//! randomness, so hashes and UUIDs stay.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use asr_core::json::{Document, Json, Text};
use asr_core::record::rewrite_text;
use foldhash::HashSet;
use regex::Regex;

use crate::UsageError;

pub const REDACTED: &str = "[REDACTED]";

/// Keys and tokens that announce themselves. None holds a character that JSON writers escape.
const TOKENS: &[&str] = &[
    r"sk-(?:ant-|proj-|or-|svcacct-|admin-)[A-Za-z0-9_-]{16,}",
    r"sk-[A-Za-z0-9_-]{0,12}[A-Za-z0-9]{20,}[A-Za-z0-9_-]*",
    r"[sr]k_(?:live|test)_[A-Za-z0-9]{16,}",
    r"A[KS]IA[A-Z0-9]{16}",
    r"gh[pousr]_[A-Za-z0-9]{20,}",
    r"github_pat_[A-Za-z0-9_]{22,}",
    r"glpat-[A-Za-z0-9_.-]{20,}",
    r"xox[abeprs]-[A-Za-z0-9-]{10,}",
    r"xapp-[0-9]-[A-Za-z0-9-]{10,}",
    r"AIza[A-Za-z0-9_-]{30,}",
    r"ya29\.[A-Za-z0-9_.-]{20,}",
    r"GOCSPX-[A-Za-z0-9_-]{20,}",
    r"(?:hf_|npm_|gsk_|xai-|whsec_|dop_v1_|shpat_|pplx-)[A-Za-z0-9]{30,}",
    r"pypi-AgE[A-Za-z0-9_-]{30,}",
    r"SG\.[A-Za-z0-9_-]{20,}\.[A-Za-z0-9_-]{20,}",
    r"eyJ[A-Za-z0-9_-]{8,}\.eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}",
];

/// Credentials known by what stands around them. Group 1 is the credential.
const FRAMED: &[&str] = &[
    r"(?s)(-----BEGIN[A-Z0-9 ]* PRIVATE KEY(?: BLOCK)?-----(?:.*?-----END[A-Z0-9 ]* PRIVATE KEY(?: BLOCK)?-----|.*))",
    r#"://[^\s/:@"'<>]*:([^\s/"'<>]+)@[A-Za-z0-9\[]"#,
    r"(?:[Bb]earer|[Aa]uthorization.{0,6}(?:[Bb]asic|[Tt]oken)) +([A-Za-z0-9._~+/=-]{16,})",
    r"hooks\.slack\.com/services/([A-Za-z0-9/]{20,})",
    r"https?://([A-Za-z0-9_-]{20,})@[A-Za-z0-9]",
    r#"[Cc]ookie: +([^\s=;"'\\]+=[^\r\n"'\\]+)"#,
    r"<[A-Za-z]*[Pp]assword>([^<\s]+)</",
    r#"auth\\*": *\\*"([A-Za-z0-9+/]{14,}=*)\\*""#,
    r"login(?:\s|\\[nt])+[^\s\\]+(?:\s|\\[nt])+password +([^\s\\]+)",
];

/// What comes before a credential on a command line.
const OPTIONS: &[&str] = &[
    r"--[a-z-]*(?:password|token|secret|api-key) +",
    r#"curl (?:[^\n|;]* )?(?:-u *|--user[ =])\\*["']?[^\s:"']*:"#,
    r"mysql[a-z]* (?:[^\n|;]* )?-p",
    r"sshpass -p *",
];

/// The words that make a name sensitive, spelled out in each case so that they can be sought as literals.
const WORDS: &str = "secret|Secret|SECRET|token|Token|TOKEN|pass|Pass|PASS|pwd|Pwd|PWD|key|Key|KEY|CREDENTIAL|AUTH";

/// What no credential can be without, in JSON text as much as in decoded text. The vector search for a pattern's
/// first letters gives false alarms once they are many, so two patterns are quicker than one.
fn clues() -> [String; 2] {
    let assigned =
        format!(r#"(?:{WORDS})(?:word|WORD|wd|WD|phrase|PHRASE|S|[_-][A-Za-z0-9_-]*)?[\\"' \]]*(?:[=:]|u003d)[^{{\[]"#);
    let framed = r#"PRIVATE KEY|:\\?/\\?/[^\s/"]*@|earer +[A-Za-z0-9._~+-]{8}|uthorization|hooks\.slack|\\u001[bB]\["#;
    let more = r#"ookie: [^ ]+=|(?:password|token|secret|key) +[^ ]{6}|[Pp]assword>|auth\\*": *\\*"|pass -p|curl |mysql[a-z]* "#;
    [format!("(?-u:{assigned}|{more})"), format!("(?-u:{}|{framed})", TOKENS.join("|"))]
}

/// Replaces credentials with [`REDACTED`], and counts them.
pub struct Redactor {
    clues: Vec<regex::bytes::Regex>,
    tokens: Regex,
    framed: Vec<Regex>,
    argument: Regex,
    assignment: Regex,
    colours: Regex,
    custom: Vec<Regex>,
    /// Hashes, so that a credential that occurs many times counts once.
    found: Mutex<HashSet<u64>>,
}

impl Redactor {
    /// `patterns` are regular expressions whose matches are replaced too.
    pub fn new(patterns: &[String]) -> Result<Self> {
        let custom = |pattern: &String| {
            Regex::new(pattern).map_err(|error| {
                UsageError(format!("--redact {pattern}: {}", error.to_string().lines().last().unwrap_or_default()))
            })
        };
        let value = r#"\\*"(?<double>[^"\\\n]+)|'(?<single>[^'\n]+)|(?<bare>[^\s"'\\&`]+)"#;
        Ok(Self {
            clues: clues().iter().map(|clue| regex::bytes::Regex::new(clue)).collect::<Result<_, _>>()?,
            tokens: Regex::new(&TOKENS.join("|"))?,
            framed: FRAMED.iter().map(|pattern| Regex::new(pattern)).collect::<Result<_, _>>()?,
            argument: Regex::new(&format!(r#"(?:{})\\*["']?([^\s"'\\`-][^\s"'\\`]*)"#, OPTIONS.join("|")))?,
            assignment: Regex::new(&format!(
                r#"(?<word>{WORDS})[A-Za-z0-9_-]*(?<link>(?:\\*["']\]?)? *[=:] *)(?:{value})"#
            ))?,
            colours: Regex::new(r"(?:\x1b|\\+u001[bB])\[[0-9;]*[A-Za-z]")?,
            custom: patterns.iter().map(custom).collect::<Result<_, _>>()?,
            found: Mutex::default(),
        })
    }

    /// How many different credentials were replaced.
    pub fn count(&self) -> u64 {
        self.found.lock().unwrap_or_else(PoisonError::into_inner).len() as u64
    }

    /// `None` if the record holds no credential.
    pub(crate) fn record(&self, line: &[u8]) -> Result<Option<Json<'static>>> {
        if !self.may_hold_credential(line) {
            return Ok(None);
        }
        let document = Document::parse_record(line, Document::default())?;
        Ok(rewrite_text(document.root(), &|text, key| self.member(text, key)))
    }

    fn may_hold_credential(&self, json: &[u8]) -> bool {
        !self.custom.is_empty() || self.clues.iter().any(|clue| clue.is_match(json))
    }

    fn member(&self, text: &Text<'_>, key: &str) -> Option<String> {
        if !key.is_empty() && text.escaped().len() < 4096 && is_sensitive(key) && is_literal_secret(&text.decode()) {
            return self.replace(&text.decode(), std::iter::once(0..text.decode().len()).collect());
        }
        if !self.may_hold_credential(text.escaped().as_bytes()) {
            return None;
        }
        self.scrub(&text.decode())
    }

    pub fn text<'t>(&self, text: &'t str) -> Cow<'t, str> {
        self.scrub(text).map_or(text.into(), Cow::Owned)
    }

    /// Colours, as `grep` puts them around a match, can split a credential. Text that has one loses them.
    fn scrub(&self, text: &str) -> Option<String> {
        let plain = self.colours.replace_all(text, "");
        self.replace(&plain, self.find(&plain))
    }

    fn find(&self, text: &str) -> Vec<Range<usize>> {
        let tokens =
            self.tokens.find_iter(text).map(|token| token.range()).filter(|token| starts_word(&text[..token.start]));
        let framed =
            self.framed.iter().flat_map(|pattern| pattern.captures_iter(text)).filter_map(|found| found.get(1));
        let framed = framed.filter(|secret| !is_placeholder(secret.as_str())).map(|secret| secret.range());
        let arguments = self.argument.captures_iter(text).filter_map(|found| found.get(1));
        let arguments = arguments.filter(|value| is_argument_secret(value.as_str())).map(|value| value.range());
        let custom = self.custom.iter().flat_map(|pattern| pattern.find_iter(text)).map(|found| found.range());
        tokens
            .chain(framed)
            .chain(arguments)
            .chain(self.assigned(text))
            .chain(custom)
            .filter(|range| !range.is_empty())
            .collect()
    }

    /// The values of `NAME=value`, `name: value` and `"name": "value"`, where the name is sensitive.
    fn assigned(&self, text: &str) -> Vec<Range<usize>> {
        let (mut secrets, mut at) = (Vec::new(), 0);
        while let Some(found) = self.assignment.captures_at(text, at) {
            let (Some(word), Some(link)) = (found.name("word"), found.name("link")) else { break };
            let Some(value) = ["double", "single", "bare"].iter().find_map(|name| found.name(name)) else { break };
            let before = text[..word.start()]
                .trim_end_matches(|letter: char| letter.is_ascii_alphanumeric() || "_-".contains(letter));
            // In nested JSON, the letter of an escaped line break is no part of the name.
            let is_after_escape =
                before.ends_with('\\') && text[before.len()..word.start()].starts_with(['n', 'r', 't']);
            let name = &text[before.len() + usize::from(is_after_escape)..link.start()];
            let is_setting = link.as_str() == "="
                && (!name.contains(char::is_lowercase) || name.starts_with("--") || starts_setting(before));
            let is_secret = match found.name("bare") {
                _ if !is_sensitive(name) || is_placeholder(value.as_str()) => false,
                Some(bare) if is_setting => !bare.as_str().starts_with(['=', '(', '[']),
                Some(bare) if link.as_str() == ": " && is_alone_on_line(before, &text[bare.end()..]) => {
                    is_literal_secret(bare.as_str()) && !is_code(bare.as_str())
                }
                Some(bare) => {
                    is_literal_secret(bare.as_str())
                        && bare.as_str().contains(|letter: char| letter.is_ascii_digit())
                        && !bare.as_str().contains(['(', '['])
                }
                None => is_setting || is_literal_secret(value.as_str()),
            };
            secrets.extend(is_secret.then(|| value.range()));
            // A value that is no secret may hold another assignment, unless it is too long to search again.
            at = if is_secret || value.len() > 4096 { value.end() } else { link.end() };
        }
        secrets
    }

    fn replace(&self, text: &str, mut ranges: Vec<Range<usize>>) -> Option<String> {
        ranges.sort_by_key(|range| (range.start, std::cmp::Reverse(range.end)));
        ranges.first()?;
        let mut found = self.found.lock().unwrap_or_else(PoisonError::into_inner);
        let (mut redacted, mut copied) = (String::new(), 0);
        for range in ranges {
            if range.start >= copied {
                redacted.extend([&text[copied..range.start], REDACTED]);
                found.insert(asr_core::hash::xxh3_64(text[range.clone()].as_bytes()));
            }
            copied = copied.max(range.end);
        }
        Some(redacted + &text[copied..])
    }
}

/// Whether `before` ends where a word can begin, which includes an escaped line break in nested JSON.
fn starts_word(before: &str) -> bool {
    !before.ends_with(|letter: char| letter.is_ascii_alphanumeric())
        || [r"\n", r"\r", r"\t"].iter().any(|escape| before.ends_with(escape))
}

/// Whether a name after `before` starts a line of settings, a query parameter or part of a connection string.
fn starts_setting(before: &str) -> bool {
    starts_line(before)
        || before.ends_with(['?', '&', ';', ':', '.']) && !before.ends_with("self.")
        || before.ends_with("export ")
}

/// Also after an escaped line break, the sign of a diff, or a line number.
fn starts_line(before: &str) -> bool {
    let is_numbered = before
        .strip_suffix(['\t', '→', '|'])
        .is_some_and(|number| number.trim_end_matches(' ').ends_with(|last: char| last.is_ascii_digit()));
    let before = before.strip_suffix(['+', '-']).unwrap_or(before);
    is_numbered || before.is_empty() || before.ends_with(['\n', '\\']) || before.ends_with(r"\n")
}

/// Whether what stands between `before` and `after` has a line to itself, as a YAML member does.
fn is_alone_on_line(before: &str, after: &str) -> bool {
    starts_line(before.trim_end_matches(' ')) && (after.is_empty() || after.starts_with(['\n', '\r', '\\']))
}

/// A type or an expression, as in `password: SecretStr` or `token: user.token,`.
fn is_code(value: &str) -> bool {
    let lower = value.to_ascii_lowercase();
    let is_type = !value.contains(|letter: char| letter.is_ascii_digit())
        && (["string", "number", "boolean", "object", "required"].contains(&&*lower)
            || ["Str", "String", "Token", "Key", "Secret"].iter().any(|ending| value.ends_with(ending)));
    is_type || value.contains(['(', '[']) || value.ends_with([',', ';', '>'])
}

/// Help texts put a word in capitals there, and prose a short one.
fn is_argument_secret(value: &str) -> bool {
    is_literal_secret(value) && !value.chars().all(|letter| letter.is_ascii_uppercase() || letter == '_')
}

fn is_sensitive(name: &str) -> bool {
    const ENDINGS: &[&str] = &[
        "secret",
        "token",
        "password",
        "passwd",
        "passphrase",
        "apikey",
        "accesskey",
        "secretkey",
        "privatekey",
        "signingkey",
        "encryptionkey",
        "masterkey",
        "accountkey",
        "licensekey",
        "secretkeybase",
        "dbpass",
    ];
    const NOT_SECRET: &[&str] =
        &["PUBLIC", "PUB_", "CACHE", "PRIMARY", "FOREIGN", "SORT", "PARTITION", "IDEMPOTENCY", "HASH"];
    let letters: String =
        name.chars().filter(char::is_ascii_alphabetic).map(|letter| letter.to_ascii_lowercase()).collect();
    let has_word = |words: &[&str]| name.split('_').any(|word| words.contains(&word));
    let is_variable = name.contains('_') && !name.contains(char::is_lowercase);
    let names_a_place =
        has_word(&["FILE", "PATH", "DIR", "URL", "NAME", "ID", "TYPE", "LENGTH", "SOCK", "LIMIT", "TTL"]);
    ENDINGS.iter().any(|ending| letters.ends_with(ending))
        || (is_variable && !names_a_place && has_word(&["SECRET", "PASSWORD", "TOKEN", "PASS", "PWD", "CREDENTIALS"]))
        || (is_variable
            && (name.ends_with("_KEY") || name.ends_with("_AUTH"))
            && !NOT_SECRET.iter().any(|word| name.contains(word)))
}

/// Stands for a credential without being one.
fn is_placeholder(value: &str) -> bool {
    value.starts_with(['$', '<', '{', '%'])
        && (value.ends_with(['>', '}', '%', ')', 's']) || !value.contains(char::is_lowercase))
        || value.starts_with("$(")
        || value.strip_prefix('<').is_some_and(|word| word.chars().all(char::is_alphabetic))
        || [REDACTED, asr_core::WITHHELD].contains(&value)
        || ["true", "false", "null", "none", "nil"]
            .iter()
            .any(|word| value.trim_end_matches([',', ')']).eq_ignore_ascii_case(word))
}

/// Outside a line of settings, a value with spaces or of a few letters is more likely prose or code.
fn is_literal_secret(value: &str) -> bool {
    value.len() >= 6 && !value.contains(' ') && !is_placeholder(value)
}
