//! Folds the waiting sightings into their rows.

use std::sync::atomic::Ordering;

use anyhow::Result;
use foldhash::HashMap;
use rayon::prelude::*;

use super::Table;
use super::lane::BATCH_BYTES;
use crate::lake::part::{Encoded, Part, PartWriter};
use crate::model::{Row, Sessions};
use crate::spill::{Key, Link, SpillReader};

/// Brings a row up to date with the rest of the lake, and returns whether it stays.
pub type Revise<'a, R> = &'a (dyn Fn(&mut R) -> bool + Sync);

/// Which stored rows are revised.
pub enum Reach<'a, R> {
    /// Those that were sighted or touched.
    Sighted,
    All,
    /// All, after this has redacted them again. Sightings replace them where they saw as much.
    Renewal(Box<dyn Fn(&mut R) + Send + Sync + 'a>),
}

struct Round<'a, R> {
    waiting: HashMap<Key, Link>,
    sessions: &'a dyn Sessions,
    revise: Revise<'a, R>,
    reach: Reach<'a, R>,
}

impl<'a, R: Row> Table<'a, R> {
    /// Has the next settling go further than the rows that were sighted or touched.
    pub fn widen(&self, reach: Reach<'a, R>) {
        let own = &mut *self.reach.lock();
        if matches!(own, Reach::Sighted) && self.stored_rows > 0 {
            *own = reach;
        }
    }

    /// Revises every row that was sighted or touched.
    pub fn settle(&self, sessions: &dyn Sessions, revise: Revise<R>) -> Result<()> {
        // They served only to let sightings pass, and their room is needed now.
        self.keys.iter().for_each(|keys| *keys.lock() = Default::default());
        // A sighting that proves to need another key waits for one more round.
        loop {
            let waiting = self.spill.lock().take()?;
            self.flush()?;
            let reach = std::mem::replace(&mut *self.reach.lock(), Reach::Sighted);
            if waiting.is_empty() && matches!(reach, Reach::Sighted) {
                return self.files.restamp().and_then(|()| self.files.ensure_one());
            }
            let mut round = Round { waiting, sessions, revise, reach };
            let found: Vec<Vec<Key>> =
                self.files.parts().par_iter().map(|part| self.revise_part(part, &round)).collect::<Result<_>>()?;
            found.iter().flatten().for_each(|key| _ = round.waiting.remove(key));
            self.add_the_rest(&round)?;
        }
    }

    /// Returns the waiting keys that the part holds.
    fn revise_part(&self, part: &Part, round: &Round<R>) -> Result<Vec<Key>> {
        let mut writer: Option<PartWriter> = None;
        let mut all_found = Vec::new();
        let groups: Vec<usize> = (0..part.groups().len()).collect();
        // A few groups at a time: what changes has to be held until those before it are written.
        for batch in groups.chunks(8 * rayon::current_num_threads()) {
            let revised: Vec<_> =
                batch.par_iter().map(|group| self.revise_group(part, *group, round)).collect::<Result<_>>()?;
            for (&group, (found, change)) in batch.iter().zip(revised) {
                all_found.extend(found);
                if writer.is_none() && !matches!(change, Change::None) {
                    writer = Some(self.files.reopen(part, group)?);
                }
                match (&mut writer, change) {
                    (Some(writer), Change::None) => writer.copy(part, group)?,
                    (Some(writer), Change::Rewritten(encoded)) => writer.append(encoded)?,
                    _ => {}
                }
            }
        }
        writer.map_or(Ok(()), |writer| self.files.replace(writer))?;
        Ok(all_found)
    }

    fn revise_group(&self, part: &Part, group: usize, round: &Round<R>) -> Result<(Vec<Key>, Change)> {
        let (mut found, mut wanted) = (Vec::new(), Vec::new());
        part.keys(group, |key| {
            let key = Some(Key::of(key)).filter(|key| round.waiting.contains_key(key));
            wanted.push(!matches!(round.reach, Reach::Sighted) || key.is_some());
            found.extend(key);
        })?;
        if !wanted.contains(&true) {
            return Ok((found, Change::None));
        }
        let rows_before: i64 = part.groups()[..group].iter().map(|group| group.num_rows()).sum();
        let places = (0..wanted.len()).filter(|place| wanted[*place]);
        let mut spill = self.spill.lock().reader();
        // Most sightings are copies that change nothing, so the rest of the group is not read yet.
        let mut changes = HashMap::default();
        for (before, place) in part.read::<R>(group, Some(wanted.clone()))?.into_iter().zip(places) {
            let mut row = before.clone();
            let key = Key::of(&row.key());
            let link = round.waiting.get(&key).copied().unwrap_or_default();
            let is_stored = rows_before as usize + place < part.stored_rows;
            match &round.reach {
                Reach::Renewal(redact) if is_stored => {
                    redact(&mut row);
                    if let Some(mut fresh) = self.gather(link, &mut spill, round)? {
                        row.make_way_for(&mut fresh, round.sessions);
                        self.absorb(&mut row, fresh, round)?;
                        row.recall(&before);
                    }
                }
                _ => self.fold(&mut row, link, &mut spill, round)?,
            }
            let stays = (round.revise)(&mut row);
            if !stays || row != before {
                if is_stored && stays {
                    self.updated.lock().insert(key.short());
                } else if is_stored {
                    self.updated.lock().remove(&key.short());
                    self.removed.fetch_add(1, Ordering::Relaxed);
                }
                changes.insert(place, stays.then_some(row));
            }
        }
        if changes.is_empty() {
            return Ok((found, Change::None));
        }
        let rows = part.read::<R>(group, None)?.into_iter().enumerate();
        let kept: Vec<R> = rows.filter_map(|(place, row)| changes.remove(&place).unwrap_or(Some(row))).collect();
        let change = if kept.is_empty() { Change::Emptied } else { Change::Rewritten(self.files.format.encode(kept)?) };
        Ok((found, change))
    }

    /// Appends the waiting keys that no file holds, roughly in the order in which they came.
    fn add_the_rest(&self, round: &Round<R>) -> Result<()> {
        let mut links: Vec<Link> = round.waiting.values().copied().collect();
        links.par_sort_unstable();
        let mut weight = 0;
        let batches = links.split_inclusive(|link| {
            weight = if weight < BATCH_BYTES { weight } else { 0 } + link.len as usize;
            weight >= BATCH_BYTES
        });
        batches.collect::<Vec<_>>().into_iter().par_bridge().try_for_each(|batch| {
            let mut spill = self.spill.lock().reader();
            let mut rows = Vec::with_capacity(batch.len());
            for link in batch {
                if let Some(mut row) = self.gather(*link, &mut spill, round)?
                    && (round.revise)(&mut row)
                {
                    rows.push(row);
                }
            }
            self.append(rows)
        })
    }

    /// The waiting sightings of one key, as one row.
    fn gather(&self, mut link: Link, spill: &mut SpillReader, round: &Round<R>) -> Result<Option<R>> {
        let Some(mut row) = spill.next(&mut link)? else { return Ok(None) };
        self.fold(&mut row, link, spill, round).map(|()| Some(row))
    }

    fn fold(&self, row: &mut R, mut link: Link, spill: &mut SpillReader, round: &Round<R>) -> Result<()> {
        while let Some(sighting) = spill.next(&mut link)? {
            self.absorb(row, sighting, round)?;
        }
        Ok(())
    }

    fn absorb(&self, row: &mut R, sighting: R, round: &Round<R>) -> Result<()> {
        self.defer(row.absorb(sighting, round.sessions).into_iter().collect())
    }
}

enum Change {
    None,
    Emptied,
    Rewritten(Encoded),
}
