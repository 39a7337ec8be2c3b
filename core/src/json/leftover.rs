use super::scan::Node;
use super::{Encode, Json, Kind, Value};

/// The parts of a value that no mapping took, in their native shape.
///
/// Emptied objects disappear. An emptied array element stays as `{}` if a later one has something left,
/// so that positions still match the native array.
#[derive(Clone, Copy, Default)]
pub struct Leftover<'a> {
    value: Value<'a>,
    joined: Value<'a>,
}

impl<'a> Leftover<'a> {
    #[inline]
    pub(super) fn of(value: Value<'a>) -> Self {
        Self { value, joined: Value::default() }
    }

    /// Adds what is left of a second line that went into the same record, as the member `joined`.
    #[inline]
    pub fn with_joined(self, joined: Value<'a>) -> Self {
        Self { joined, ..self }
    }

    /// What is left now, as a value of its own.
    pub fn to_json(&self) -> Option<Json<'static>> {
        let mut out = Vec::new();
        self.write(&mut out).then(|| Json::from_written(out))
    }

    /// Appends the leftover and returns `true`, or appends nothing if all was taken.
    pub(crate) fn write(&self, out: &mut Vec<u8>) -> bool {
        let start = out.len();
        let has_own = write_untaken(self.value, out);
        if self.joined.exists() {
            if has_own && self.value.kind() != Kind::Object {
                out.splice(start..start, *b"{\"value\":");
            } else if has_own {
                out.pop();
            }
            let end = out.len();
            out.extend_from_slice(if has_own { b",\"joined\":" } else { b"{\"joined\":" });
            if !write_untaken(self.joined, out) {
                out.truncate(end);
            }
            if out.len() > start {
                out.push(b'}');
            }
        }
        out.len() > start
    }

    /// Calls `found` with each outermost member that was not taken, and the members that lead to it.
    pub(crate) fn for_each_member(&self, found: &mut impl FnMut(&Trail<'_>)) {
        if let Some(mut walk) = Walk::of(self.value) {
            walk.visit(0, None, found);
        }
    }
}

/// The way from a member back to the top of its line.
pub(crate) struct Trail<'t> {
    member: Value<'t>,
    pub parent: Option<&'t Trail<'t>>,
}

impl Trail<'_> {
    #[inline]
    pub fn key(&self) -> &str {
        self.member.escaped_key()
    }
}

/// Walks the untaken parts of a value in the order of its text, looking at each node about once.
struct Walk<'a> {
    text: &'a str,
    nodes: &'a [Node],
    /// The first taken node at or after the last one that was asked about.
    next_taken: usize,
}

impl<'a> Walk<'a> {
    /// `None` if the value is absent or taken.
    #[inline]
    fn of(value: Value<'a>) -> Option<Self> {
        let mut walk = Self { text: value.source(), nodes: value.nodes(), next_taken: 0 };
        walk.seek_taken(0);
        (walk.next_taken > 0).then_some(walk)
    }

    #[inline]
    fn seek_taken(&mut self, from: usize) {
        self.next_taken = from + self.nodes[from..].iter().take_while(|node| !node.taken.get()).count();
    }

    /// Whether nothing is taken of the node `at`. Must be asked in ascending order.
    #[inline]
    fn is_intact(&mut self, at: usize) -> bool {
        if self.next_taken < at {
            self.seek_taken(at);
        }
        self.next_taken >= at + self.nodes[at].size as usize
    }

    #[inline]
    fn children(&self, at: usize) -> impl Iterator<Item = (usize, &'a Node)> + use<'a> {
        let (nodes, mut next) = (&self.nodes[..at + self.nodes[at].size as usize], at + 1);
        std::iter::from_fn(move || {
            let (index, child) = (next, nodes.get(next)?);
            next += child.size as usize;
            Some((index, child))
        })
    }

    /// Writes a container of which something is taken.
    fn write(&mut self, at: usize, out: &mut Vec<u8>) -> bool {
        let is_object = self.nodes[at].kind == Kind::Object;
        let (text, start) = (self.text.as_bytes(), out.len());
        let mut kept = start;
        for (index, child) in self.children(at) {
            if is_object && child.taken.get() {
                continue;
            }
            // Each child is copied with the separator and the key before it.
            let lead = child.start as usize - if is_object { child.key_len as usize + ",\"\":".len() } else { 1 };
            if self.is_intact(index) {
                out.extend_from_slice(&text[lead..child.end as usize]);
                kept = out.len();
                continue;
            }
            out.extend_from_slice(&text[lead..child.start as usize]);
            if !child.taken.get() && self.write(index, out) {
                kept = out.len();
            } else if is_object {
                out.truncate(kept);
            } else {
                out.extend_from_slice(b"{}");
            }
        }
        out.truncate(kept);
        let Some(first) = out.get_mut(start) else {
            // So that the next walk need not find that out again.
            self.nodes[at].taken.set(true);
            return false;
        };
        *first = if is_object { b'{' } else { b'[' };
        out.push(if is_object { b'}' } else { b']' });
        true
    }

    fn visit(&mut self, at: usize, trail: Option<&Trail<'_>>, found: &mut impl FnMut(&Trail<'_>)) {
        let is_object = self.nodes[at].kind == Kind::Object;
        for (index, child) in self.children(at).filter(|(_, child)| !child.taken.get()) {
            let here = Trail { member: Value::new(self.text, std::slice::from_ref(child)), parent: trail };
            match (is_object, self.is_intact(index)) {
                (true, true) => found(&here),
                (true, false) => self.visit(index, Some(&here), found),
                (false, true) => {}
                (false, false) => self.visit(index, trail, found),
            }
        }
    }
}

fn write_untaken(value: Value<'_>, out: &mut Vec<u8>) -> bool {
    let Some(mut walk) = Walk::of(value) else { return false };
    if walk.is_intact(0) {
        value.encode(out);
        return true;
    }
    walk.write(0, out)
}
