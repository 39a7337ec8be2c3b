//! Seeded text, IDs and times with the proportions of real session logs.

use fastrand::Rng;

const WORDS: &str = "the a of to and in that is for with this it on not test file value error result request \
    handler config session parse build index buffer return client server cache path query record update check \
    module function should would because before after missing empty timeout retry queue worker schema";
const FOREIGN_WORDS: &str = "Größe naïve привет 日本語 한국어 Ελλάδα → ✓ — 🦀";
const POOL_BYTES: usize = 4 << 20;

/// Texts are cut from pools, which is much quicker than making each word by word.
pub struct Texts {
    pub rng: Rng,
    prose: String,
    code: String,
    base64: String,
    millis: i64,
}

impl Texts {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let (words, foreign): (Vec<_>, Vec<_>) = (WORDS.split(' ').collect(), FOREIGN_WORDS.split(' ').collect());
        let word = |rng: &mut Rng| {
            let list = if rng.u8(..) == 0 { &foreign } else { &words };
            list[rng.usize(..list.len())]
        };
        let (mut prose, mut code) = (String::new(), String::new());
        while prose.len() < POOL_BYTES {
            prose.extend([word(&mut rng), [" ", ", ", ". ", ".\n\n"][rng.usize(..28).saturating_sub(24)]]);
        }
        while code.len() < POOL_BYTES {
            let [a, b, c, d] = std::array::from_fn(|_| word(&mut rng));
            code += &match rng.u8(..5) {
                0 => format!("\tif {a}_{b}.is_{c}() {{ return Err(\"{d} {b}\"); }}\n"),
                1 => format!("    // {a} {b} {c} {d}\n"),
                2 => format!("src/{a}/{b}.rs:{}: let {c} = {d}({a}, &{b})?;\n", rng.u16(..900)),
                _ => format!("        let {a}_{b} = self.{c}.{d}({}).map(|{a}| {a}.{b}());\n", rng.u16(..)),
            };
        }
        let base64 = (0..POOL_BYTES).map(|_| rng.alphanumeric()).collect();
        Self { rng, prose, code, base64, millis: 1_780_000_000_000 }
    }

    /// A size around `median` with a long tail: one in a hundred is over sixteen times as large.
    pub fn size(&mut self, median: usize) -> usize {
        let normal = (0..12).map(|_| self.rng.f64()).sum::<f64>() - 6.0;
        (median as f64 * (1.2 * normal).exp()) as usize + 1
    }

    /// Sentences of about `median` bytes.
    pub fn prose(&mut self, median: usize) -> String {
        let size = self.size(median);
        cut(&self.prose, size, &mut self.rng)
    }

    /// Source code or tool output of about `median` bytes, with an escape every 35 or so.
    pub fn code(&mut self, median: usize) -> String {
        let size = self.size(median);
        cut(&self.code, size, &mut self.rng)
    }

    /// A signature or an image of about `median` bytes.
    pub fn base64(&mut self, median: usize) -> String {
        let size = self.size(median).next_multiple_of(4);
        cut(&self.base64, size, &mut self.rng)
    }

    pub fn path(&mut self) -> String {
        format!("/work/project/src/module_{}/file_{}.rs", self.rng.u8(..20), self.rng.u8(..40))
    }

    /// `prefix` and 24 letters and digits.
    pub fn id(&mut self, prefix: &str) -> String {
        prefix.chars().chain((0..24).map(|_| self.rng.alphanumeric())).collect()
    }

    pub fn uuid(&mut self) -> String {
        let hex = format!("{:032x}", self.rng.u128(..));
        [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
    }

    /// Milliseconds since the Unix epoch, a few seconds later each time.
    pub fn millis(&mut self) -> i64 {
        self.millis += self.rng.i64(1..8000);
        self.millis
    }

    /// Like [`millis`](Self::millis), in RFC 3339.
    pub fn time(&mut self) -> String {
        asr_core::time::from_millis(self.millis()).unwrap_or_default().to_string()
    }

    pub fn one_in(&mut self, times: u32) -> bool {
        self.rng.u32(..times) == 0
    }
}

fn cut(pool: &str, size: usize, rng: &mut Rng) -> String {
    let size = size.min(POOL_BYTES / 2);
    let start = rng.usize(..POOL_BYTES / 2 - 8);
    let boundary = |from: usize| (from..).find(|&at| pool.is_char_boundary(at)).unwrap_or(from);
    pool[boundary(start)..boundary(start + size)].to_owned()
}
