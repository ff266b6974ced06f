/// How many candidates on each side of an item are considered in one round.
const NEIGHBOURS: usize = 8;

/// A group, a time, and the caller's number for the item.
pub type Timed = (u64, i64, usize);

/// Pairs items on the left with items of the same group on the right, the nearest in time first
/// and each at most once. Ties go by the callers' numbers.
pub fn pair_nearest(mut left: Vec<Timed>, mut right: Vec<Timed>, window: u64) -> Vec<(usize, usize)> {
    left.sort_unstable();
    right.sort_unstable();
    let mut pairs = Vec::new();
    loop {
        let mut candidates = Vec::new();
        for (left_index, &(group, at, _)) in left.iter().enumerate() {
            let middle = right.partition_point(|&(other_group, other_at, _)| (other_group, other_at) < (group, at));
            for (right_index, &(other_group, other_at, _)) in
                right.iter().enumerate().skip(middle.saturating_sub(NEIGHBOURS)).take(2 * NEIGHBOURS)
            {
                if other_group == group && at.abs_diff(other_at) <= window {
                    candidates.push((at.abs_diff(other_at), left_index, right_index));
                }
            }
        }
        if candidates.is_empty() {
            return pairs;
        }
        candidates.sort_unstable();
        let (mut left_taken, mut right_taken) = (vec![false; left.len()], vec![false; right.len()]);
        for (_, left_index, right_index) in candidates {
            if !left_taken[left_index] && !right_taken[right_index] {
                (left_taken[left_index], right_taken[right_index]) = (true, true);
                pairs.push((left[left_index].2, right[right_index].2));
            }
        }
        for (items, taken) in [(&mut left, left_taken), (&mut right, right_taken)] {
            let mut taken = taken.into_iter();
            items.retain(|_| taken.next() == Some(false));
        }
    }
}
