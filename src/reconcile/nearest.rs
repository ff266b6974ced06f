//! Pairing by time.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};

/// A group, a time, and the caller's number for the item.
pub type Timed = (u64, i64, usize);

/// A group, a time, and whether it is on the right.
type Spot = (u64, i64, bool);

/// Pairs items on the left with items of the same group on the right, the nearest in time first
/// and each at most once. Items with the same time go in the order given.
pub fn pair_nearest(left: Vec<Timed>, right: Vec<Timed>, window: u64) -> Vec<(usize, usize)> {
    let mut spots: BTreeMap<Spot, VecDeque<usize>> = BTreeMap::new();
    for (items, is_right) in [(left, false), (right, true)] {
        items.into_iter().for_each(|(group, at, item)| spots.entry((group, at, is_right)).or_default().push_back(item));
    }
    // The nearest pair that is left is always one of neighbours.
    let gap = |a: Spot, b: Spot| {
        (a.0 == b.0 && a.2 != b.2 && a.1.abs_diff(b.1) <= window).then_some(Reverse((a.1.abs_diff(b.1), a, b)))
    };
    let mut gaps: BinaryHeap<_> = spots.keys().zip(spots.keys().skip(1)).filter_map(|(a, b)| gap(*a, *b)).collect();
    let mut pairs = Vec::new();
    while let Some(Reverse((_, a, b))) = gaps.pop() {
        let ends = if a.2 { [b, a] } else { [a, b] };
        while ends.iter().all(|end| spots.contains_key(end)) {
            let [left, right] = ends.map(|end| {
                let item = spots.get_mut(&end).and_then(VecDeque::pop_front);
                if spots[&end].is_empty() {
                    spots.remove(&end);
                }
                item
            });
            pairs.extend(left.zip(right));
        }
        let neighbours = spots.range(..=a).next_back().zip(spots.range(b..).next());
        gaps.extend(neighbours.and_then(|((a, _), (b, _))| gap(*a, *b)));
    }
    pairs
}

#[cfg(test)]
mod tests {
    use super::pair_nearest;

    #[test]
    fn the_nearest_go_first_and_the_rest_make_do() {
        let left = vec![(0, 3, 0), (0, 6, 1), (0, 40, 2), (1, 9, 3), (1, 10, 4)];
        let right = vec![(0, 0, 0), (0, 5, 1), (0, 7, 2), (1, 8, 3), (1, 8, 4), (2, 40, 5)];
        let mut pairs = pair_nearest(left, right, 10);
        pairs.sort();
        assert_eq!(pairs, [(0, 0), (1, 1), (3, 3), (4, 4)]);
    }
}
