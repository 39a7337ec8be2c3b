use super::{Encode, Json, Kind, ObjectWriter, Value};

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
                let own = out.split_off(start);
                ObjectWriter::new(out).key("value").extend(own);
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
        visit_untaken(self.value, None, found);
    }
}

/// The keys from a member back to the top of its line.
pub(crate) struct Trail<'t> {
    pub key: &'t str,
    pub parent: Option<&'t Trail<'t>>,
}

#[inline]
fn is_intact(value: Value<'_>) -> bool {
    !value.nodes().iter().any(|node| node.taken.get())
}

fn write_untaken(value: Value<'_>, out: &mut Vec<u8>) -> bool {
    if value.is_taken() || value.kind() == Kind::Absent {
        return false;
    }
    if is_intact(value) {
        value.encode(out);
        return true;
    }
    let kind = value.kind();
    let start = out.len();
    let mut kept = start;
    let mut separator = if kind == Kind::Object { b'{' } else { b'[' };
    for child in value.children_if(kind) {
        if kind == Kind::Object && child.is_taken() {
            continue;
        }
        out.push(separator);
        if kind == Kind::Object {
            out.push(b'"');
            out.extend_from_slice(child.escaped_key().as_bytes());
            out.extend_from_slice(b"\":");
        }
        if write_untaken(child, out) {
            (kept, separator) = (out.len(), b',');
        } else if kind == Kind::Object {
            out.truncate(kept);
        } else {
            out.extend_from_slice(b"{}");
            separator = b',';
        }
    }
    out.truncate(kept);
    if kept > start {
        out.push(if kind == Kind::Object { b'}' } else { b']' });
    }
    kept > start
}

fn visit_untaken(value: Value<'_>, trail: Option<&Trail<'_>>, found: &mut impl FnMut(&Trail<'_>)) {
    if value.is_taken() {
        return;
    }
    let kind = value.kind();
    for child in value.children_if(kind).filter(|child| !child.is_taken()) {
        let here = Trail { key: child.escaped_key(), parent: trail };
        match (kind, is_intact(child)) {
            (Kind::Object, true) => found(&here),
            (Kind::Object, false) => visit_untaken(child, Some(&here), found),
            (_, true) => {}
            (_, false) => visit_untaken(child, trail, found),
        }
    }
}
