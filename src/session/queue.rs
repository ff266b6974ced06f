//! Prompts typed while the model works. Some clients log them only as changes to a queue.

use std::collections::VecDeque;

use crate::transcript::QueueChange;

/// More entries than this are left over from a client that never logged their removal.
const MAX_ENTRIES: usize = 64;

struct Entry {
    text: Option<String>,
    has_outlived_a_turn: bool,
}

#[derive(Default)]
pub struct Queue(VecDeque<Entry>);

impl Queue {
    /// Returns the prompt that the change handed to the running turn, if any.
    pub fn apply(&mut self, change: QueueChange) -> Option<String> {
        match change {
            QueueChange::Added(text) => {
                if self.0.len() == MAX_ENTRIES {
                    self.0.pop_front();
                }
                self.0.push_back(Entry { text, has_outlived_a_turn: false });
            }
            QueueChange::Taken => _ = self.0.pop_front(),
            QueueChange::Cleared => self.0.clear(),
            QueueChange::Removed { text, was_sent } => {
                let place = if text.is_some() { self.0.iter().position(|entry| entry.text == text) } else { Some(0) };
                let entry = place.and_then(|place| self.0.remove(place));
                return text.or(entry?.text).filter(|_| was_sent);
            }
        }
        None
    }

    /// Drops what a killed client left behind. Returns whether the queue is now empty.
    pub fn end_turn(&mut self) -> bool {
        self.0.retain_mut(|entry| !std::mem::replace(&mut entry.has_outlived_a_turn, true));
        self.0.is_empty()
    }
}
