//! Values as ASR 0.1 constrains them. Each function returns `None` for what the format cannot hold.

use std::collections::BTreeSet;

use asr_core::json::{Encode, Json, Kind, Number, Text, Value};
use asr_core::record::{Cost, CostSource, Origin, Part, PartKind, Repo, Visibility};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::export::Media;
use crate::export::interchange::{Portable, object};

/// The short agent names that the format registers. Any other agent needs a reverse-DNS name.
const REGISTERED: &str = include_str!("../../../data/asr-0.1-agents.txt");
const LARGEST_SAFE_INTEGER: u64 = (1 << 53) - 1;

/// Names our extension. `.local` belongs to nobody.
pub const EXTENSION: &str = "local.asr-host";

/// The entries of `missing`.
#[derive(Default)]
pub struct Losses(pub BTreeSet<&'static str>);

impl Losses {
    pub fn add(&mut self, loss: &'static str) {
        self.0.insert(loss);
    }

    /// Notes `loss` if there is a `value` and `convert` refuses it.
    pub fn unless<T, U>(
        &mut self,
        loss: &'static str,
        value: Option<T>,
        convert: impl FnOnce(T) -> Option<U>,
    ) -> Option<U> {
        convert(value?).or_else(|| {
            self.add(loss);
            None
        })
    }
}

pub fn agent_name(agent: &str) -> String {
    let is_label = |label: &str| {
        !label.is_empty()
            && label.trim_matches('-') == label
            && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    };
    match agent {
        _ if REGISTERED.lines().any(|name| name == agent) => agent.to_owned(),
        _ if agent.contains('.') && agent.split('.').all(is_label) => agent.to_owned(),
        _ if is_label(agent) => format!("{EXTENSION}.{agent}"),
        _ => format!("{EXTENSION}.{:.16}", blake3::hash(agent.as_bytes()).to_hex()),
    }
}

pub fn session_reference(name: &Text<'_>) -> Option<String> {
    let name = name.decode();
    let (agent, id) = name.split_once(':').filter(|(_, id)| !id.is_empty())?;
    let mut reference = agent_name(agent) + ":";
    for letter in id.chars() {
        if letter.is_control() || "%:# ".contains(letter) {
            reference.extend(utf8_percent_encode(letter.encode_utf8(&mut [0; 4]), NON_ALPHANUMERIC));
        } else {
            reference.push(letter);
        }
    }
    Some(reference)
}

/// An ID that is too long or has odd characters is replaced by its hash.
pub fn record_id<'t>(id: Text<'t>) -> Text<'t> {
    let written = id.escaped();
    if (1..=256).contains(&written.len()) && !written.contains(|letter: char| letter == '\\' || letter.is_control()) {
        return id;
    }
    blake3::hash(written.as_bytes()).to_hex().to_string().into()
}

pub fn absolute_path<'t, 'a>(path: &'t Text<'a>) -> Option<&'t Text<'a>> {
    let decoded = path.decode();
    let is_share = |rest: &str| rest.split('\\').take(2).filter(|name| !name.is_empty()).count() == 2;
    let is_absolute = matches!(decoded.as_bytes(), [b'/', ..] | [b'A'..=b'Z' | b'a'..=b'z', b':', b'/' | b'\\', ..])
        || decoded.strip_prefix(r"\\").is_some_and(is_share);
    is_absolute.then_some(path)
}

/// A relative path has forward slashes.
pub fn path<'t>(path: &'t Text<'_>) -> Text<'t> {
    absolute_path(path).map_or_else(|| path.decode().replace('\\', "/").into(), Text::borrowed)
}

pub fn commit<'t, 'a>(id: &'t Text<'a>) -> Option<&'t Text<'a>> {
    let digits = id.escaped();
    (matches!(digits.len(), 40 | 64) && digits.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f')))
        .then_some(id)
}

pub fn count(count: u64) -> Option<u64> {
    (count <= LARGEST_SAFE_INTEGER).then_some(count)
}

pub fn cost<'c>(cost: &'c Cost<'c>) -> Option<impl Encode> {
    let amount: &Number<'_> = cost.amount.as_ref().filter(|amount| amount.to_f64().is_finite())?;
    let currency = cost.currency.escaped();
    let source = match cost.source {
        CostSource::Reported => Some("provider_reported"),
        CostSource::Estimated => Some("harness_estimated"),
        _ => None,
    };
    (currency.len() == 3 && currency.bytes().all(|letter| letter.is_ascii_uppercase()))
        .then_some(object! { "amount": amount, "currency": currency, "source": source })
}

/// A repository without a path of its own is the one around `cwd`.
pub fn repos(repos: &[Repo<'_>], cwd: Option<&Text<'_>>, losses: &mut Losses) -> Vec<Json<'static>> {
    let repos = repos.iter().filter_map(|repo| {
        let path = losses.unless("repos", Some(repo), |repo| repo.path.as_ref().or(cwd).map(path))?;
        let head = losses.unless("repos", repo.head.as_ref(), commit);
        Some(Json::encode(&object! { "path": path, "remote": &repo.remote, "branch": &repo.branch, "head": head }))
    });
    repos.collect()
}

/// Native JSON with no repeated keys, and with integers that not every reader can hold as strings.
pub fn native(value: Value<'_>, losses: &mut Losses) -> Option<Json<'static>> {
    if value.is_absent() {
        return None;
    }
    if Portable(value).drops_members() {
        losses.add("repeated_keys");
    }
    let is_unsafe = |value: Value<'_>| {
        let digits = value.raw().trim_start_matches('-');
        value.kind() == Kind::Number
            && digits.bytes().all(|digit| digit.is_ascii_digit())
            && digits.parse().ok().and_then(count).is_none()
    };
    let quoted = value.rewrite(|value| is_unsafe(value).then(|| Json::encode(value.raw()))).map(Json::into_document);
    Some(Json::encode(&Portable(quoted.as_ref().map_or(value, |document| document.root()))))
}

/// A value of ours that the format does not list.
pub fn vendor_value(word: &str) -> Text<'static> {
    if word.starts_with('_') { word.to_owned().into() } else { format!("_{word}").into() }
}

pub fn origin(origin: &Origin) -> Text<'_> {
    match origin {
        Origin::Prompt | Origin::Injected | Origin::SubagentReport => origin.as_str().into(),
        Origin::Summary => "compaction".into(),
        _ => vendor_value(origin.as_str()),
    }
}

pub fn parts<'p>(parts: &'p [Part<'p>], losses: &mut Losses) -> Vec<impl Encode + use<'p>> {
    parts.iter().filter_map(|part| self::part(part, losses)).collect()
}

fn part<'p>(part: &'p Part<'p>, losses: &mut Losses) -> Option<impl Encode + use<'p>> {
    if part.opaque.is_some() || part.kind == PartKind::Opaque {
        losses.add("opaque_state");
    }
    let mut kept = Part { kind: part.kind.clone(), author: part.author.clone(), ..Part::default() };
    match part.kind {
        PartKind::Text => kept.text = Some(part.text.clone()?),
        PartKind::Image | PartKind::Audio => {
            kept.mime_type = Some(part.mime_type.clone().unwrap_or("application/octet-stream".into()));
            kept.data = losses.unless("media", part.data.as_ref(), |data| base64(part, data));
        }
        PartKind::ResourceLink => {
            (kept.uri, kept.name) = (Some(part.uri.clone()?), part.name.clone().or(part.uri.clone()));
            kept.mime_type.clone_from(&part.mime_type);
        }
        PartKind::Reasoning => {
            kept.text = part.text.clone().filter(|text| !text.is_empty());
            kept.summary = part.summary.clone().filter(|summary| !summary.is_empty());
            kept.visibility = Some(match (&kept.text, &kept.summary, &part.opaque) {
                (Some(_), ..) if part.visibility != Some(Visibility::Summary) => Visibility::Full,
                (Some(_), ..) | (_, Some(_), _) => Visibility::Summary,
                (.., Some(_)) => Visibility::Encrypted,
                _ => "omitted".into(),
            });
            if kept.visibility != Some(Visibility::Full) {
                losses.add("reasoning");
            }
        }
        PartKind::Opaque => return None,
        _ => {
            losses.add("content_parts");
            kept.kind = format!("{EXTENSION}/omitted").as_str().into();
            kept.name = Some(part.kind.as_str().into());
        }
    }
    kept.origin = part.origin.as_ref().map(|from| Origin::from(&*origin(from).decode()));
    Some(kept)
}

/// In the standard alphabet, padded and on one line.
fn base64<'p>(part: &'p Part<'_>, data: &'p Text<'_>) -> Option<Text<'p>> {
    if base64_simd::STANDARD.check(data.escaped().as_bytes()).is_ok() {
        return Some(data.borrowed());
    }
    Some(base64_simd::STANDARD.encode_to_string(Media::of(part)?.bytes).into())
}
