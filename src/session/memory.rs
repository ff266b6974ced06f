//! What a file has held so far, by digest, so that history written again is known for a replay.

use foldhash::{HashMap, HashSet};

#[derive(Default)]
pub struct Memory {
    seen: HashMap<u64, u64>,
    /// Short forms of the landmarks, in order.
    landmarks: Vec<[u8; 4]>,
    /// The landmarks before the checkpoint that this read started from.
    earlier: HashSet<[u8; 4]>,
    is_resumed: bool,
    needs_start: bool,
}

/// A false match costs only a read from the start.
fn shorten(key: u64) -> [u8; 4] {
    (key as u32).to_le_bytes()
}

impl Memory {
    pub fn after(earlier: &[[u8; 4]]) -> Self {
        Self {
            landmarks: earlier.to_vec(),
            earlier: earlier.iter().copied().collect(),
            is_resumed: true,
            ..Self::default()
        }
    }

    pub fn get(&mut self, key: u64) -> Option<u64> {
        self.refer_to(key);
        self.seen.get(&key).copied()
    }

    /// Notes a key that only matters along with some landmark.
    pub fn put(&mut self, key: u64, value: u64) {
        self.seen.insert(key, value);
    }

    /// Notes a key that must be known after a checkpoint too. Returns its previous value.
    pub fn put_landmark(&mut self, key: u64, value: u64) -> Option<u64> {
        self.refer_to(key);
        let previous = self.seen.insert(key, value);
        if previous.is_none() {
            self.landmarks.push(shorten(key));
        }
        previous
    }

    /// Whether this is the first time that `key` turns up.
    pub fn is_new(&mut self, key: u64) -> bool {
        self.put_landmark(key, 0).is_none()
    }

    pub fn refer_to(&mut self, key: u64) {
        self.needs_start |= self.is_resumed && self.earlier.contains(&shorten(key));
    }

    /// For a line that could be about any earlier one.
    pub fn refer_to_all(&mut self) {
        self.needs_start |= self.is_resumed;
    }

    pub fn needs_start(&self) -> bool {
        self.needs_start
    }

    pub fn len(&self) -> usize {
        self.landmarks.len()
    }

    pub fn first(mut self, count: usize) -> Vec<[u8; 4]> {
        self.landmarks.truncate(count);
        self.landmarks
    }
}
