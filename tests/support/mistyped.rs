//! Logs in which values have the wrong type.

use serde_json::{Value, json};

/// `count` copies of `lines`, each with a few values at any depth replaced.
pub fn mistyped(lines: &[Value], count: u64) -> Vec<Vec<Value>> {
    let wrong = [json!(null), json!(-1), json!(u64::MAX), json!(""), json!("é\""), json!([]), json!([1]), json!({})];
    let spoil = |seed| {
        let (mut rng, mut lines) = (fastrand::Rng::with_seed(seed), lines.to_vec());
        for _ in 0..6 {
            let line = rng.choice(&mut lines).unwrap();
            *pick(line, &mut rng) = wrong[rng.usize(..wrong.len())].clone();
        }
        lines
    };
    (0..count).map(spoil).collect()
}

fn pick<'v>(value: &'v mut Value, rng: &mut fastrand::Rng) -> &'v mut Value {
    let children = value.as_object().map(|members| members.len()).or(value.as_array().map(Vec::len)).unwrap_or(0);
    if children == 0 || rng.u8(..8) == 0 {
        return value;
    }
    let at = rng.usize(..children);
    let child = match value {
        Value::Object(members) => members.values_mut().nth(at).unwrap(),
        items => &mut items[at],
    };
    pick(child, rng)
}
