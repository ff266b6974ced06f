//! What was wrong with the input, or new to turnlake.

use std::collections::BTreeMap;

use serde::Serialize;

/// Names come from the input, so there is a limit to how many are kept and how long they are.
const MAX_NAMES: usize = 100;
const MAX_NAME_CHARS: usize = 60;

#[derive(Debug, Default, Serialize)]
pub struct Notes {
    pub lines: u64,
    /// Lines that were read whole after mending.
    pub repaired_lines: u64,
    /// Last lines that are still being written.
    pub unfinished_lines: u64,
    pub unreadable_timestamps: u64,
    pub unknown_line_types: BTreeMap<String, u64>,
    pub unknown_block_types: BTreeMap<String, u64>,
    pub unknown_fields: BTreeMap<String, u64>,
}

impl Notes {
    pub fn add(&mut self, other: Self) {
        self.lines += other.lines;
        self.repaired_lines += other.repaired_lines;
        self.unfinished_lines += other.unfinished_lines;
        self.unreadable_timestamps += other.unreadable_timestamps;
        for (ours, theirs) in [
            (&mut self.unknown_line_types, other.unknown_line_types),
            (&mut self.unknown_block_types, other.unknown_block_types),
            (&mut self.unknown_fields, other.unknown_fields),
        ] {
            theirs.into_iter().for_each(|(name, count)| tally(ours, &name, count));
        }
    }
}

pub(super) fn tally(counts: &mut BTreeMap<String, u64>, name: &str, count: u64) {
    if let Some(total) = counts.get_mut(name) {
        *total += count;
    } else {
        let is_kept = counts.len() < MAX_NAMES && name.chars().count() <= MAX_NAME_CHARS;
        *counts.entry(if is_kept { name } else { "(others)" }.to_owned()).or_default() += count;
    }
}

/// A line of which some or all was lost.
#[derive(Clone, Copy, Debug)]
pub struct Damage {
    pub offset: u64,
    /// How many lines precede it in its chunk.
    pub index: u64,
    pub cause: &'static str,
}
