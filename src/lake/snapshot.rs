//! The tables of a lake, or of a folder of merged lakes, for a reader that takes no lock.

use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use rayon::prelude::*;

use super::descriptor::Descriptor;
use super::layout::writers;
use super::{Layout, MEND, Part, PartFile, PartName, TABLES, with_mend};

const ATTEMPTS: u32 = 10;
/// About as long as a commit takes to put its files in place.
const PAUSE: Duration = Duration::from_millis(20);

#[derive(PartialEq)]
pub struct Snapshot {
    pub writers: usize,
    files: Vec<(PartFile, PathBuf)>,
    missing: Vec<(PartName, PathBuf)>,
}

impl Snapshot {
    /// Runs `read` again if a commit got in its way, so that all it saw was of one moment.
    pub fn read<T>(layout: &Layout, read: impl Fn(&Self) -> Result<T>) -> Result<T> {
        for attempt in 1..=ATTEMPTS {
            match (Self::take(layout).map(|before| (read(&before), before)), Self::take(layout)) {
                (Ok((outcome, before)), Ok(after)) if before == after => return outcome,
                (Err(error), Err(_)) if attempt > 1 => return Err(error),
                _ => thread::sleep(PAUSE),
            }
        }
        bail!("the tables in {} keep changing; run again when they are at rest", layout.folder.display())
    }

    fn take(layout: &Layout) -> Result<Self> {
        let descriptor = Descriptor::read(&layout.descriptor_path())?;
        let (mut files, strays) = layout.list()?;
        if let Some(stray) = strays.first() {
            bail!("{} is in a table's folder and was not written by turnlake. Move it away", stray.display());
        }
        if layout.commit().exists() {
            files = layout.list_with(&layout.commit(), &files)?;
        }
        let writers = writers(&files, descriptor.as_ref().map(|descriptor| &*descriptor.writer));
        ensure!(!writers.is_empty(), "{} holds no tables", layout.folder.display());
        let missing = writers.iter().flat_map(|writer| layout.missing(&files, &[], writer));
        let path_of = |file: &PartFile| layout.latest(&file.name.staged(), &layout.path_of(&file.name));
        Ok(Self {
            writers: writers.len(),
            files: files.iter().map(|file| (file.clone(), path_of(file))).collect(),
            missing: missing.map(|name| (name.clone(), layout.path_of(&name))).collect(),
        })
    }

    /// All the files of a table, or else an error. With `verifies`, they are held against their checksums.
    pub fn open(&self, table: &str, verifies: bool) -> Result<Vec<Part>> {
        if let Some((_, path)) = self.missing.iter().find(|(name, _)| TABLES[name.table] == table) {
            bail!("{} is missing. {MEND}", path.display());
        }
        let open = |(file, path): &(PartFile, PathBuf)| {
            let part = Part::open_at(path.clone(), file)?;
            verifies.then(|| part.verify()).transpose().map(|_| part)
        };
        let files = self.files.par_iter().filter(|(file, _)| TABLES[file.name.table] == table);
        files.map(open).collect::<Result<_>>().map_err(with_mend)
    }
}
