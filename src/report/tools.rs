//! How often each tool was called, failed and for how long, and which responses called it.

use anyhow::Result;
use foldhash::HashMap;

use super::Key;
use super::table::Table;
use crate::columnar::record;
use crate::model::{Label, Time, TurnId};
use crate::spill;

#[derive(Default)]
pub struct ToolStats {
    pub calls: u64,
    pub results: u64,
    pub failures: u64,
    /// In order.
    durations_ms: Vec<i64>,
}

impl ToolStats {
    /// Among the calls that have a result.
    pub fn failure_rate(&self) -> Option<f64> {
        (self.results > 0).then(|| self.failures as f64 / self.results as f64)
    }

    /// By nearest rank, so it is the duration of a real call.
    pub fn percentile_ms(&self, percent: usize) -> Option<i64> {
        self.durations_ms.get((self.durations_ms.len() * percent).div_ceil(100).checked_sub(1)?).copied()
    }

    pub fn total_ms(&self) -> i64 {
        self.durations_ms.iter().fold(0, |sum, ms| sum.saturating_add(*ms))
    }
}

record! {
    pub struct Call {
        generation_id: String,
        turn_id: TurnId,
        name: Label,
        started_at: Option<Time>,
        duration_ms: Option<i64>,
        is_error: Option<bool>,
    }
}

#[derive(Default)]
pub struct Tools {
    pub stats: HashMap<Label, ToolStats>,
    by_generation: HashMap<spill::Key, Key>,
}

impl Tools {
    pub fn read(table: &Table, is_wanted: impl Fn(&Call) -> bool + Sync) -> Result<Self> {
        let mut tools = Self::default();
        table.each(|call: Call| {
            let own = Key::Name(call.name.clone());
            let key = tools.by_generation.entry(spill::Key::of(&call.generation_id)).or_insert(own.clone());
            if *key != own {
                *key = Key::SeveralTools;
            }
            if is_wanted(&call) {
                let stats = tools.stats.entry(call.name).or_default();
                stats.calls += 1;
                stats.results += u64::from(call.is_error.is_some());
                stats.failures += u64::from(call.is_error == Some(true));
                stats.durations_ms.extend(call.duration_ms);
            }
        })?;
        tools.stats.values_mut().for_each(|stats| stats.durations_ms.sort_unstable());
        Ok(tools)
    }

    /// Tools have no price; responses do. One goes to the tool that it called, and is never split by guesswork.
    pub fn called_by(&self, generation_id: Option<&str>) -> Key {
        generation_id.and_then(|id| self.by_generation.get(&spill::Key::of(id))).cloned().unwrap_or_default()
    }
}
