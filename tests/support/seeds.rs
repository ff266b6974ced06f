//! Which random cases a test runs.

/// The first `count`, unless `TURNLAKE_SEEDS=25..1000` names others.
pub fn seeds(count: u64) -> std::ops::Range<u64> {
    let Ok(range) = std::env::var("TURNLAKE_SEEDS") else { return 0..count };
    let (start, end) = range.split_once("..").unwrap();
    start.parse().unwrap()..end.parse().unwrap()
}
