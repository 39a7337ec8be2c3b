use foldhash::HashMap;

/// Orders sessions, given as a name and a parent's name, so that children follow their parent. Returns each
/// one's index and depth. Siblings keep their order; one whose parent is absent or in a cycle is a root.
pub fn nest(sessions: &[(&str, Option<&str>)]) -> Vec<(usize, usize)> {
    let by_name: HashMap<_, _> = sessions.iter().enumerate().map(|(index, (name, _))| (*name, index)).collect();
    let mut children = vec![Vec::new(); sessions.len()];
    let mut roots = Vec::new();
    for (index, (_, parent)) in sessions.iter().enumerate() {
        parent.and_then(|parent| by_name.get(parent)).map_or(&mut roots, |&parent| &mut children[parent]).push(index);
    }
    let (mut order, mut is_placed) = (Vec::with_capacity(sessions.len()), vec![false; sessions.len()]);
    for root in roots.into_iter().chain(0..sessions.len()) {
        let mut pending = vec![(root, 0)];
        while let Some((index, depth)) = pending.pop() {
            if !std::mem::replace(&mut is_placed[index], true) {
                order.push((index, depth));
                pending.extend(children[index].iter().rev().map(|&child| (child, depth + 1)));
            }
        }
    }
    order
}
