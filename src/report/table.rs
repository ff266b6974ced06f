//! A table with each key once, read a row group and a few columns at a time.

use std::collections::hash_map::Entry;

use anyhow::Result;
use foldhash::HashMap;
use parking_lot::Mutex;
use rayon::prelude::*;

use super::copies::Contender;
use crate::columnar::Columns;
use crate::lake::{Part, Snapshot};
use crate::model::{Row, Usage};

pub struct Table {
    pub parts: Vec<Part>,
    groups: Vec<Rows>,
}

struct Rows {
    part: usize,
    group: usize,
    /// Which of them count, if not all do.
    wanted: Option<Vec<bool>>,
}

/// Every read of it gives the same rows in the same order.
pub struct Group<'a>(&'a Part, &'a Rows);

impl Group<'_> {
    pub fn read<V: Columns>(&self) -> Result<Vec<V>> {
        self.0.read(self.1.group, self.1.wanted.clone())
    }
}

impl Table {
    pub fn open<C: Contender>(snapshot: &Snapshot) -> Result<Self> {
        // A checksum covers a whole file. That is cheap where there is no text, and that is where the money is.
        let mut parts = snapshot.open(C::TABLE, C::TABLE == Usage::TABLE)?;
        parts.sort_by_cached_key(|part| part.name.path());
        let groups_of =
            |part: usize| (0..parts[part].groups().len()).map(move |group| Rows { part, group, wanted: None });
        let mut table = Self { groups: (0..parts.len()).flat_map(groups_of).collect(), parts };
        // One writer never has a key twice.
        if snapshot.writers > 1 {
            table.drop_copies::<C>()?;
        }
        Ok(table)
    }

    pub fn groups(&self) -> impl IndexedParallelIterator<Item = Group<'_>> {
        self.groups.par_iter().map(|rows| Group(&self.parts[rows.part], rows))
    }

    /// Calls `visit` with every row, in no set order.
    pub fn each<V: Columns>(&self, visit: impl FnMut(V) + Send) -> Result<()> {
        let visit = Mutex::new(visit);
        self.groups().try_for_each(|group| group.read().map(|rows| rows.into_iter().for_each(&mut *visit.lock())))
    }

    fn drop_copies<C: Contender>(&mut self) -> Result<()> {
        let winners = Mutex::new(HashMap::default());
        let contest = |(index, group): (usize, Group)| {
            let entries: Vec<_> = group.read()?.into_iter().map(C::entry).collect();
            let (wanted, mut winners) = (vec![false; entries.len()], winners.lock());
            for ((key, standing), row) in entries.into_iter().zip(0..) {
                let claim = (standing, index as u32, row as u32);
                match winners.entry(key) {
                    Entry::Occupied(winner) if *winner.get() < claim => {}
                    entry => _ = entry.insert_entry(claim),
                }
            }
            Ok(wanted)
        };
        let mut wanted = self.groups().enumerate().map(contest).collect::<Result<Vec<_>>>()?;
        for (_, group, row) in winners.into_inner().into_values() {
            wanted[group as usize][row as usize] = true;
        }
        self.groups.iter_mut().zip(wanted).for_each(|(rows, wanted)| rows.wanted = Some(wanted));
        self.groups.retain(|rows| rows.wanted.as_ref().is_some_and(|wanted| wanted.contains(&true)));
        Ok(())
    }
}
