//! A table's files, of which the last takes new rows until it is full.

use anyhow::Result;
use parking_lot::Mutex;
use rayon::prelude::*;

use crate::columnar::Columns;
use crate::lake::part::{Encoded, Format, Part, PartWriter};
use crate::lake::store::Store;
use crate::lake::{PartName, with_mend};

/// Large enough that queries open few files, small enough to copy one for a single changed row.
const FILE_BYTES: u64 = 16 << 20;
/// A last row group below both limits is merged with new rows, so that small runs leave no crumbs.
const SMALL_GROUP_BYTES: i64 = 1 << 20;
const SMALL_GROUP_ROWS: i64 = 4096;

pub struct Files<'a> {
    store: &'a Store,
    pub format: Format,
    first: PartName,
    state: Mutex<State>,
}

struct State {
    closed: Vec<Part>,
    open: Option<PartWriter>,
}

impl<'a> Files<'a> {
    pub fn new(store: &'a Store, format: Format, first: PartName, closed: Vec<Part>) -> Self {
        Self { store, format, first, state: Mutex::new(State { closed, open: None }) }
    }

    pub fn parts(&self) -> Vec<Part> {
        self.state.lock().closed.clone()
    }

    /// Starts the next version of `part` with its first `groups` row groups.
    pub fn reopen(&self, part: &Part, groups: usize) -> Result<PartWriter> {
        // Or the next version would vouch for the damage in this one.
        if !part.is_staged {
            part.verify().map_err(with_mend)?;
        }
        let mut writer = PartWriter::create(self.store, &self.format, part.name.clone(), part.stored_rows)?;
        (0..groups).try_for_each(|group| writer.copy(part, group))?;
        Ok(writer)
    }

    pub fn replace(&self, writer: PartWriter) -> Result<()> {
        let next = writer.close(self.store)?;
        self.state.lock().closed.iter_mut().filter(|part| part.name == next.name).for_each(|part| *part = next.clone());
        Ok(())
    }

    /// The open file, or else the last one if it has room, or else a new one.
    fn take_writer(&self, state: &mut State) -> Result<PartWriter> {
        if let Some(writer) = state.open.take() {
            return Ok(writer);
        }
        if let Some(last) = state.closed.pop_if(|last| last.len < FILE_BYTES) {
            return self.reopen(&last, last.groups().len());
        }
        let number = state.closed.last().map_or(self.first.number, |last| last.name.number + 1);
        PartWriter::create(self.store, &self.format, PartName { number, ..self.first.clone() }, 0)
    }

    pub fn append(&self, group: Encoded) -> Result<()> {
        let mut state = self.state.lock();
        let mut writer = self.take_writer(&mut state)?;
        writer.append(group)?;
        if writer.len() < FILE_BYTES {
            state.open = Some(writer);
        } else {
            state.closed.push(writer.close(self.store)?);
        }
        Ok(())
    }

    /// Adds the last few rows and closes the open file.
    pub fn close<R: Columns>(&self, mut rows: Vec<R>) -> Result<()> {
        let ends_small = |part: &mut Part| {
            let last = part.groups().last();
            part.len < FILE_BYTES
                && last.is_some_and(|last| {
                    last.total_byte_size() < SMALL_GROUP_BYTES && last.num_rows() < SMALL_GROUP_ROWS
                })
        };
        if !rows.is_empty() {
            let mut state = self.state.lock();
            if state.open.is_none()
                && let Some(last) = state.closed.pop_if(ends_small)
            {
                let kept = last.groups().len() - 1;
                rows.splice(..0, last.read(kept, None)?);
                state.open = Some(self.reopen(&last, kept)?);
            }
            drop(state);
            self.append(self.format.encode(rows)?)?;
        }
        let mut state = self.state.lock();
        if let Some(writer) = state.open.take() {
            state.closed.push(writer.close(self.store)?);
        }
        Ok(())
    }

    /// Puts an empty file in the place of one that was lost.
    pub fn stand_in_for(&self, name: &PartName) -> Result<()> {
        let part = PartWriter::create(self.store, &self.format, name.clone(), 0)?.close(self.store)?;
        let closed = &mut self.state.lock().closed;
        closed.insert(closed.partition_point(|other| other.name < *name), part);
        Ok(())
    }

    /// Gives the files whose footers have other settings those of this run.
    pub fn restamp(&self) -> Result<()> {
        let outdated = self.parts().into_par_iter().filter(|part| part.descriptor != self.format.descriptor);
        outdated.try_for_each(|part| self.replace(self.reopen(&part, part.groups().len())?))
    }

    /// Even an empty table has a file, which gives readers its columns.
    pub fn ensure_one(&self) -> Result<()> {
        let mut state = self.state.lock();
        if state.closed.is_empty() {
            let part = self.take_writer(&mut state)?.close(self.store)?;
            state.closed.push(part);
        }
        Ok(())
    }
}
