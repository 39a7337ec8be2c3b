//! The scanner against serde_json, on seeded random documents and on damaged ones.

use asr_core::json::{Document, Json, Text};
use fastrand::Rng;
use serde_json::{Value, json};

#[path = "../../tests/fuzz/src/differential.rs"]
mod differential;

fn text(rng: &mut Rng) -> String {
    const PIECES: [&str; 12] =
        ["\\", "\\\\", "\"", "\n", "\r", "\u{1}", "é", "🦀", "/", "u0041", "n", "a plain run of sixteen bytes or more"];
    (0..rng.usize(..24)).filter_map(|_| rng.choice(PIECES)).collect()
}

fn value(rng: &mut Rng, depth: u32) -> Value {
    match rng.u8(..if depth == 0 { 5 } else { 8 }) {
        0 => json!(rng.choice([None, Some(true), Some(false)])),
        1 => json!(rng.i64(..) >> rng.u32(..64)),
        2 => json!((rng.f64() - 0.5) * 10_f64.powi(rng.i32(-20..20))),
        3 | 4 => json!(text(rng)),
        5 => (0..rng.usize(..4)).map(|_| value(rng, depth - 1)).collect(),
        _ => (0..rng.usize(..4)).map(|_| (text(rng), value(rng, depth - 1))).collect(),
    }
}

#[test]
fn the_scanner_agrees_with_serde_json() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..3000 {
        let value = value(&mut rng, 3);
        let mut bytes = if rng.bool() { format!("{value}") } else { format!("{value:#}") }.into_bytes();
        assert_eq!(Document::parse_bytes(&bytes).unwrap().root().raw(), value.to_string());
        for _ in 0..4 {
            differential::check(&bytes);
            let at = rng.usize(..=bytes.len());
            let end = (at + rng.usize(..2)).min(bytes.len());
            bytes.splice(at..end, rng.choice(*b"\"\\{}[],:0-.eu \t\n\x00\xff"));
        }
    }
}

#[test]
fn surrogates_decode_in_pairs_or_as_the_replacement_character() {
    let document = Document::parse(r#""\ud83e\udd80 \ud83e \udd80\u00e9""#).unwrap();
    assert_eq!(document.root().string().unwrap(), "🦀 \u{fffd} \u{fffd}é");
}

#[test]
fn the_leftover_is_what_was_not_taken() {
    let document = Document::parse(
        r#"{"a":1,"b":{"c":"x","d":null},"list":[{"e":1},{"e":2,"f":3},{"e":4}],"g":"not a number","h":{}}"#,
    )
    .unwrap();
    let root = document.root();
    assert_eq!((root.take("a"), root.take::<u64>("g"), root.get("b").take::<u64>("d")), (Some(1_u64), None, None));
    assert_eq!(root.get("b").take::<Text<'_>>("c").unwrap(), "x");
    root.get("list").items().for_each(|item| item.get("e").mark_taken());
    assert_eq!(
        root.leftover().to_json().as_ref().map(Json::as_str),
        Some(r#"{"list":[{},{"f":3}],"g":"not a number","h":{}}"#)
    );
}
