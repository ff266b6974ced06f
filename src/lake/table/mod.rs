//! A table that is upserted by key in bounded memory.
//!
//! The first sighting of a key goes straight into a new row group. Any other waits in the spill
//! until [`Table::settle`] folds it into its row, and only the row groups that this changes are
//! encoded again. A row therefore stays in the file that it first went into.

mod files;
mod lane;
mod settle;

use std::mem;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;
use foldhash::HashSet;
use parking_lot::Mutex;
use rayon::prelude::*;
use serde::Serialize;

use super::part::{Format, Part};
use super::{Lake, PartName, TABLES, with_mend};
use crate::columnar::Columns;
use crate::model::Row;
use crate::spill::{Key, Spill};
use files::Files;
use lane::Lane;
pub use settle::Reach;

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Changes {
    pub added: u64,
    pub updated: u64,
    /// Copies whose original has arrived.
    pub removed: u64,
}

pub struct Table<'a, R> {
    files: Files<'a>,
    /// Short digests of every key in the files and lanes; `None` if they were not worth loading.
    /// A false match only makes a sighting wait.
    keys: Option<Mutex<HashSet<u64>>>,
    /// One for each thread.
    lanes: Vec<Mutex<Lane<R>>>,
    spill: Mutex<Spill>,
    /// Of the next settling.
    reach: Mutex<Reach<'a, R>>,
    stored_rows: u64,
    /// Short digests of the stored keys whose rows have changed.
    updated: Mutex<HashSet<u64>>,
    removed: AtomicU64,
}

impl<'a, R: Row> Table<'a, R> {
    /// Unless it `expects_many` sightings, letting them all wait is cheaper than loading the stored keys.
    pub fn open(lake: &'a Lake, expects_many: bool) -> Result<Self> {
        let table = TABLES.iter().position(|name| *name == R::TABLE).expect("every kind of row has a table");
        let stored = lake.files.par_iter().filter(|file| file.name.table == table);
        let parts: Vec<Part> = stored
            .map(|file| Part::open(&lake.store, file).and_then(|part| part.ensure_is_of(&lake.stored).map(|()| part)))
            .collect::<Result<_>>()
            .map_err(with_mend)?;
        let first = PartName { table, writer: lake.descriptor.writer.clone(), number: 1 };
        let mut table = Self {
            keys: None,
            reach: Mutex::new(Reach::Sighted),
            lanes: (0..rayon::current_num_threads()).map(|_| Mutex::default()).collect(),
            spill: Mutex::new(Spill::new(lake.store.scratch_path("spill", &first))),
            stored_rows: parts.iter().map(|part| part.stored_rows as u64).sum(),
            updated: Mutex::default(),
            removed: AtomicU64::new(0),
            files: Files::new(&lake.store, Format::new::<R>(&lake.descriptor)?, first, parts),
        };
        let mut lost = lake.lost.iter().filter(|name| TABLES[name.table] == R::TABLE);
        lost.try_for_each(|name| table.files.stand_in_for(name))?;
        if expects_many || table.stored_rows == 0 {
            let keys = Mutex::new(HashSet::default());
            table.each_group(|part, group| {
                let mut found = Vec::new();
                part.keys(group, |key| found.push(Key::of(key).short()))?;
                keys.lock().extend(found);
                Ok(())
            })?;
            table.keys = Some(keys);
        }
        Ok(table)
    }

    /// Takes sightings. Those that `must_wait` are revised by [`Self::settle`] before they are written.
    pub fn add(&self, mut rows: Vec<R>, must_wait: impl Fn(&R) -> bool) -> Result<()> {
        let Some(keys) = self.keys.as_ref().filter(|_| !rows.is_empty()) else { return self.defer(rows) };
        let mut keys = keys.lock();
        let waiting = rows.extract_if(.., |row| must_wait(row) || !keys.insert(Key::of(&row.key()).short())).collect();
        drop(keys);
        self.defer(waiting)?;
        self.append(rows)
    }

    /// Takes sightings that [`Self::settle`] has to revise before they are written.
    pub fn defer(&self, rows: Vec<R>) -> Result<()> {
        let mut bytes = Vec::new();
        for row in rows {
            bytes.clear();
            postcard::to_io(&row, &mut bytes)?;
            self.spill.lock().push(Key::of(&row.key()), &bytes)?;
        }
        Ok(())
    }

    /// Has [`Self::settle`] revise the stored row with this key.
    pub fn touch(&self, key: &str) {
        self.spill.lock().touch(Key::of(key));
    }

    fn append(&self, rows: Vec<R>) -> Result<()> {
        let lane = &self.lanes[rayon::current_thread_index().unwrap_or(0) % self.lanes.len()];
        let group = lane.lock().push(rows, &self.files.format)?;
        group.map_or(Ok(()), |group| self.files.append(group))
    }

    fn flush(&self) -> Result<()> {
        let rest = self.lanes.par_iter().map(|lane| {
            let (group, rows) = mem::take(&mut *lane.lock()).finish()?;
            group.map_or(Ok(()), |group| self.files.append(group)).map(|()| rows)
        });
        self.files.close(rest.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    }

    fn each_group<T: Send>(&self, visit: impl Fn(&Part, usize) -> Result<T> + Sync) -> Result<Vec<T>> {
        let parts = self.files.parts();
        let groups: Vec<_> =
            parts.iter().flat_map(|part| (0..part.groups().len()).map(move |group| (part, group))).collect();
        groups.into_par_iter().map(|(part, group)| visit(part, group)).collect()
    }

    /// Reads the columns of `V`, from many threads. Only before any sighting is added, or after settling.
    pub fn scan<V: Columns>(&self, visit: impl Fn(Vec<V>) + Sync) -> Result<()> {
        self.each_group(|part, group| part.read(group, None).map(&visit)).map(drop)
    }

    /// Hands over every row, from many threads.
    pub fn read(&self, visit: impl Fn(Vec<R>) -> Result<()> + Sync) -> Result<()> {
        self.each_group(|part, group| visit(part.read(group, None)?)).map(drop)
    }

    /// Reads `V` for just the rows whose `P` passes the test.
    pub fn select<P: Columns, V: Columns + Send>(&self, test: impl Fn(&P) -> bool + Sync) -> Result<Vec<V>> {
        let found = self.each_group(|part, group| {
            let wanted: Vec<bool> = part.read(group, None)?.iter().map(&test).collect();
            if wanted.contains(&true) { part.read(group, Some(wanted)) } else { Ok(Vec::new()) }
        })?;
        Ok(found.into_iter().flatten().collect())
    }

    /// How many rows the table has once settled, and how it got there.
    pub fn outcome(&self) -> (u64, Changes) {
        let rows: u64 = self.files.parts().iter().flat_map(Part::groups).map(|group| group.num_rows() as u64).sum();
        let (updated, removed) = (self.updated.lock().len() as u64, self.removed.load(Ordering::Relaxed));
        (rows, Changes { added: rows + removed - self.stored_rows, updated, removed })
    }
}
