//! Verifies a lake, or a folder of merged lakes, without changing it.

mod rows;

use std::path::Path;

use anyhow::Result;
use rayon::prelude::*;

use super::descriptor::Descriptor;
use super::layout::{DESCRIPTOR, MANIFEST, writers};
use super::{Layout, MEND, Manifest, Part, PartFile};
use crate::files::{self, Fault};
use crate::forgotten::Forgotten;

const RUN_AGAIN: &str = "The next `turnlake export` rebuilds it";

#[derive(Default)]
pub struct Audit {
    pub files: u64,
    pub bytes: u64,
    /// In the order of [`super::TABLES`].
    pub rows: [u64; 5],
    pub faults: Vec<Fault>,
    pub warnings: Vec<String>,
}

pub fn audit(layout: &Layout) -> Result<Audit> {
    let _lock = files::lock_for_reading(&layout.state(), &layout.folder)?;
    let mut audit = Audit::default();
    // A commit that was interrupted counts: it is what the next run starts from.
    let commit = Some(layout.commit()).filter(|commit| commit.exists());
    let latest = |name: &str, in_place: &Path| layout.latest(name, in_place);
    let (mut files, strays) = layout.list()?;
    if let Some(commit) = &commit {
        files = layout.list_with(commit, &files)?;
        audit.warnings.push("a run was interrupted as it put its files in place; the next export finishes that".into());
    }
    audit.faults.extend(strays.iter().map(|path| Fault::new(path, "it was not written by turnlake", "Move it away")));
    if let Err(error) = Forgotten::read(&layout.folder) {
        audit.faults.push(Fault::new(&layout.folder, error, ""));
    }
    let label = latest(DESCRIPTOR, &layout.descriptor_path());
    let descriptor = Descriptor::read(&label).unwrap_or_else(|error| {
        audit.faults.push(Fault::new(&label, error.root_cause(), ""));
        None
    });
    let manifest_path = latest(MANIFEST, &layout.manifest_path());
    let manifest = Manifest::read(&manifest_path)?;
    match manifest {
        Err(files::IS_MISSING) if descriptor.is_none() => {}
        Err(files::IS_MISSING) => audit.warnings.push(format!("{} is missing. {RUN_AGAIN}", manifest_path.display())),
        Err(fault) => audit.faults.push(Fault::new(&manifest_path, format!("it {fault}"), RUN_AGAIN)),
        Ok(_) => {}
    }
    let manifest = manifest.ok();

    let writers = writers(&files, descriptor.as_ref().map(|descriptor| &*descriptor.writer));
    for writer in &writers {
        let faults_before = audit.faults.len();
        let descriptor = descriptor.as_ref().filter(|descriptor| descriptor.writer == *writer);
        let known = manifest.as_ref().map_or(&[][..], |manifest| &manifest.files);
        let missing = layout.missing(&files, known, writer);
        audit.faults.extend(missing.iter().map(|name| Fault::new(&layout.path_of(name), "it is missing", MEND)));
        let own: Vec<&PartFile> = files.iter().filter(|file| file.name.writer == *writer).collect();
        let parts =
            audit.verify_files(&own, descriptor, &|file| latest(&file.name.staged(), &layout.path_of(&file.name)));
        // With a file gone, every link into it would be named too.
        if audit.faults.len() == faults_before {
            let totals = rows::verify(&parts, layout, &mut audit.faults)?;
            let is_off = |manifest: &Manifest| writers.len() == 1 && manifest.contents.totals != totals;
            if manifest.as_ref().is_some_and(is_off) {
                let mend = "Delete it, and run `turnlake export` with your archive and your transcripts as ROOTs";
                audit.faults.push(Fault::new(&manifest_path, "its totals are not those of the usage table", mend));
            }
        }
    }
    Ok(audit)
}

impl Audit {
    /// Returns those that are sound.
    fn verify_files(
        &mut self,
        files: &[&PartFile],
        expected: Option<&Descriptor>,
        path_of: &(dyn Fn(&PartFile) -> std::path::PathBuf + Sync),
    ) -> Vec<Part> {
        let verify = |file: &&PartFile| {
            let part = Part::open_at(path_of(file), file)?;
            expected.map_or(Ok(()), |expected| part.ensure_is_of(expected))?;
            part.verify().map(|has_checksum| (part, has_checksum))
        };
        let mut parts = Vec::new();
        for (file, verified) in files.iter().zip(files.par_iter().map(verify).collect::<Vec<_>>()) {
            (self.files, self.bytes) = (self.files + 1, self.bytes + file.len);
            match verified {
                Ok((part, has_checksum)) => {
                    self.warnings
                        .extend((!has_checksum).then(|| format!("{} has no checksum", path_of(file).display())));
                    self.rows[file.name.table] += part.stored_rows as u64;
                    parts.push(part);
                }
                Err(error) => self.faults.push(Fault::new(&path_of(file), error.root_cause(), MEND)),
            }
        }
        parts
    }
}
