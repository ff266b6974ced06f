//! One thread's new rows on their way into a row group.
//!
//! Rows are encoded by the thread that made them, while they are still in its cache.

use std::mem;

use anyhow::Result;

use crate::columnar::Columns;
use crate::lake::part::{Encoded, Format, GroupEncoder};

/// How many bytes of rows are encoded at a time.
pub const BATCH_BYTES: usize = 64 << 10;
/// The size of a row group before compression, which is what one changed row costs to write again.
const GROUP_BYTES: usize = 4 << 20;

pub struct Lane<R> {
    batch: Vec<R>,
    batch_bytes: usize,
    group: Option<GroupEncoder>,
    group_bytes: usize,
}

impl<R> Default for Lane<R> {
    fn default() -> Self {
        Self { batch: Vec::new(), batch_bytes: 0, group: None, group_bytes: 0 }
    }
}

impl<R: Columns> Lane<R> {
    /// Returns the group if these rows fill it.
    pub fn push(&mut self, rows: Vec<R>, format: &Format) -> Result<Option<Encoded>> {
        self.batch_bytes += rows.iter().map(Columns::weight).sum::<usize>();
        self.batch.extend(rows);
        if self.batch_bytes < BATCH_BYTES {
            return Ok(None);
        }
        let mut group = self.group.take().map_or_else(|| format.start_group(), Ok)?;
        group.write(mem::take(&mut self.batch))?;
        self.group_bytes += mem::take(&mut self.batch_bytes);
        if self.group_bytes < GROUP_BYTES {
            self.group = Some(group);
            return Ok(None);
        }
        self.group_bytes = 0;
        group.finish().map(Some)
    }

    /// Returns the group if one was begun, and otherwise the few rows, to be pooled with others.
    pub fn finish(self) -> Result<(Option<Encoded>, Vec<R>)> {
        let Some(mut group) = self.group else { return Ok((None, self.batch)) };
        group.write(self.batch)?;
        Ok((Some(group.finish()?), Vec::new()))
    }
}
