//! Sorts items that name their parents into depth-first order.

/// Returns the positions in `parents` in depth-first order, with siblings in their given order. Items whose parents
/// form a cycle are left out.
pub fn depth_first(parents: &[Option<usize>]) -> Vec<usize> {
    let (mut children, mut waiting) = (vec![Vec::new(); parents.len()], Vec::new());
    for (at, parent) in parents.iter().enumerate().rev() {
        parent.map_or(&mut waiting, |parent| &mut children[parent]).push(at);
    }
    let mut order = Vec::with_capacity(parents.len());
    while let Some(at) = waiting.pop() {
        order.push(at);
        waiting.append(&mut children[at]);
    }
    order
}
