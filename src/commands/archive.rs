//! `turnlake archive`: all that belongs to the sessions into an archive.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver};
use std::thread;

use anyhow::{Context, Result, bail, ensure};
use parking_lot::Mutex;
use rayon::prelude::*;
use serde::Serialize;

use super::copies::{is_forgotten, without_copies};
use crate::archive::{Archive, Change, Layout, Offer, Origin, Packer, Staged};
use crate::files::{self, Problem};
use crate::input::{Progress, ensure_some_root};
use crate::scan;

/// From this size on, a file is worth every core.
const LARGE_FILE_BYTES: u64 = 32 << 20;
/// How much is put in place at a time, so that a run which is stopped has still got somewhere.
const BATCH_BYTES: u64 = 128 << 20;

#[derive(Default, Serialize)]
pub struct Files {
    pub added: u64,
    pub grown: u64,
    /// Whose earlier version was kept too.
    pub rewritten: u64,
    /// Whose archived copy was damaged or missing.
    pub mended: u64,
    pub unchanged: u64,
    pub forgotten: u64,
    /// That belong to no session.
    pub skipped: u64,
}

/// What a whole archive holds.
#[derive(Default, Serialize)]
pub struct Holdings {
    pub files: u64,
    pub versions: u64,
    pub bytes: u64,
    pub packed_bytes: u64,
}

#[derive(Default, Serialize)]
pub struct Outcome {
    #[serde(serialize_with = "files::lossy")]
    pub archive: PathBuf,
    pub files: Files,
    pub new_bytes: u64,
    pub holds: Holdings,
    #[serde(skip)]
    pub empty_roots: Vec<PathBuf>,
    #[serde(skip)]
    pub links: Vec<PathBuf>,
    #[serde(skip)]
    pub manifest_fault: Option<&'static str>,
    /// Sources that were left out.
    pub problems: Vec<Problem>,
    /// Archived files that are damaged or missing, and that no source could mend.
    pub damage: Vec<Problem>,
}

pub fn run(roots: &[PathBuf], out: &Path, progress: &dyn Progress) -> Result<Outcome> {
    let is_lake = crate::lake::Layout::new(out)?.is_a_lake();
    ensure!(!is_lake, "{} is a lake. An archive is not redacted; give it a folder of its own", out.display());
    let layout = Layout { folder: out.canonicalize().unwrap_or(out.to_owned()) };
    let is_within = |root: &&PathBuf| root.canonicalize().is_ok_and(|root| root.starts_with(&layout.folder));
    if let Some(root) = roots.iter().find(is_within) {
        bail!("{} holds the ROOT {}; give the archive a folder of its own", out.display(), root.display());
    }
    let found = scan::belongings(roots, &layout);
    ensure_some_root(found.roots_found, &found.problems)?;
    let mut archive = Archive::open(out)?;
    if !found.forgotten.is_empty() {
        archive.forget(&found.forgotten)?;
    }
    let mut outcome = Outcome {
        archive: archive.catalog.layout.folder.clone(),
        files: Files { skipped: found.skipped_files, ..Files::default() },
        empty_roots: found.empty_roots,
        links: found.links,
        manifest_fault: archive.catalog.manifest_fault,
        problems: found.problems,
        ..Outcome::default()
    };
    let (held, offers): (Vec<&Offer>, Vec<&Offer>) = found.offers.par_iter().partition(|offer| archive.holds(offer));
    let (forgotten, offers): (Vec<&Offer>, Vec<&Offer>) =
        offers.par_iter().partition(|offer| is_forgotten(&archive, offer));
    (outcome.files.unchanged, outcome.files.forgotten) = (held.len() as u64, forgotten.len() as u64);
    progress.start_reading(offers.iter().map(|offer| offer.stamp.len).sum());

    // Each version of a file builds on the one before, and only another archive offers several.
    let by_name: Vec<&[&Offer]> = offers.chunk_by(|a, b| a.name == b.name).collect();
    for round in 0..by_name.iter().map(|versions| versions.len()).max().unwrap_or(0) {
        let offers: Vec<&Offer> = by_name.iter().filter_map(|versions| versions.get(round).copied()).collect();
        for staged in copy(&archive, &offers, &mut outcome.problems, progress)? {
            outcome.count(&staged);
            archive.enter(staged);
        }
    }
    archive.save()?;

    let catalog = &mut archive.catalog;
    outcome.damage = std::mem::take(&mut catalog.problems);
    for (name, versions) in &catalog.files {
        outcome.damage.extend(versions.iter().filter_map(|version| catalog.fault_of(name, version)));
        outcome.holds.files += 1;
        outcome.holds.versions += versions.len() as u64;
        outcome.holds.bytes += versions.iter().map(|version| version.record.size).sum::<u64>();
        outcome.holds.packed_bytes += versions.iter().map(|version| version.packed.len).sum::<u64>();
    }
    Ok(outcome)
}

impl Outcome {
    fn count(&mut self, staged: &Staged) {
        self.new_bytes += staged.new_bytes;
        *match staged.change {
            Change::None => &mut self.files.unchanged,
            Change::Added => &mut self.files.added,
            Change::Grown => &mut self.files.grown,
            Change::Rewritten => &mut self.files.rewritten,
            Change::Mended => &mut self.files.mended,
        } += 1;
    }
}

/// Compresses on every core, while one more thread syncs and publishes. Returns what was published.
fn copy(
    archive: &Archive,
    offers: &[&Offer],
    problems: &mut Vec<Problem>,
    progress: &dyn Progress,
) -> Result<Vec<Staged>> {
    let (problems, numbers) = (Mutex::new(problems), AtomicUsize::new(0));
    let (queue, staged) = mpsc::channel();
    thread::scope(|scope| {
        let publisher = scope.spawn(|| publish(archive, staged, &problems));
        let stage = |offer: &Offer, packer: &mut Packer| {
            let number = numbers.fetch_add(1, Ordering::Relaxed);
            let stand_in = without_copies(archive, offer, number)?;
            match archive.stage(stand_in.as_ref().unwrap_or(offer), number, packer)? {
                Ok(None) => {}
                Ok(Some(mut staged)) => {
                    if stand_in.is_some() {
                        staged.version.source = Some(offer.stamp);
                        progress.warn(&format!(
                            "{} holds lines of a forgotten session, and is archived without them",
                            staged.version.original_path(&offer.name).display()
                        ));
                    }
                    queue.send(staged).ok().context("publishing has failed")?;
                }
                // Deleted or moved since the scan; the next run will see where it went.
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => {
                    let (Origin::Source(path) | Origin::Archived(path, _)) = &offer.origin;
                    problems.lock().push(Problem::new(path, error));
                }
            }
            progress.advance(offer.stamp.len);
            anyhow::Ok(())
        };
        let (large, small): (Vec<&Offer>, Vec<&Offer>) =
            offers.iter().partition(|offer| offer.stamp.len >= LARGE_FILE_BYTES);
        let next = AtomicUsize::new(0);
        let stage_small = |_: rayon::BroadcastContext| {
            let mut packer = Packer::new(None);
            let mut own = std::iter::from_fn(|| small.get(next.fetch_add(1, Ordering::Relaxed)));
            own.try_for_each(|offer| stage(offer, &mut packer))
                .inspect_err(|_| next.store(small.len(), Ordering::Relaxed))
        };
        let threads = Some(rayon::current_num_threads()).filter(|threads| *threads > 1);
        let staged = rayon::broadcast(stage_small).into_iter().collect::<Result<()>>().and_then(|()| {
            let mut packer = Packer::new(threads);
            large.iter().try_for_each(|offer| stage(offer, &mut packer))
        });
        drop(queue);
        let published = publisher.join().expect("publishing does not panic")?;
        staged.map(|()| published)
    })
}

fn publish(archive: &Archive, staged: Receiver<Staged>, problems: &Mutex<&mut Vec<Problem>>) -> Result<Vec<Staged>> {
    let mut published = Vec::new();
    loop {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        while bytes < BATCH_BYTES
            && let Ok(next) = staged.recv()
        {
            bytes += next.new_bytes;
            batch.push(next);
        }
        if batch.is_empty() {
            return Ok(published);
        }
        let (done, failed) = archive.publish(batch)?;
        published.extend(done);
        problems.lock().extend(failed);
    }
}
