//! `turnlake check`: reads a lake or an archive through, and changes nothing.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rayon::prelude::*;
use serde::Serialize;

use super::Store;
use crate::archive::{Catalog, Layout, MEND, Packed};
use crate::files::{self, Fault};
use crate::input::Progress;
use crate::lake;

#[derive(Serialize)]
pub struct Outcome {
    #[serde(serialize_with = "files::lossy")]
    pub folder: PathBuf,
    pub kind: &'static str,
    pub files: u64,
    pub bytes: u64,
    /// Of a lake, in the order of [`lake::TABLES`].
    #[serde(skip)]
    pub rows: [u64; 5],
    pub faults: Vec<Fault>,
    pub warnings: Vec<String>,
}

pub fn run(folder: &Path, progress: &dyn Progress) -> Result<Outcome> {
    match Store::at(folder)? {
        Store::Lake(layout) => {
            let lake::Audit { files, bytes, rows, faults, warnings } = lake::audit(&layout)?;
            Ok(Outcome { folder: layout.folder, kind: "lake", files, bytes, rows, faults, warnings })
        }
        Store::Archive(layout) => check_archive(layout, progress),
    }
}

fn check_archive(layout: Layout, progress: &dyn Progress) -> Result<Outcome> {
    const RUN_AGAIN: &str = "The next `turnlake archive` rebuilds it";
    let _lock = files::lock_for_reading(&layout.state(), &layout.folder)?;
    let (mut faults, mut warnings) = (Vec::new(), Vec::new());
    if !layout.has_marker()? {
        faults.push(Fault::new(&layout.marker_path(), "it is missing or damaged", RUN_AGAIN));
    }
    let mut catalog = Catalog::read(layout)?;
    let manifest = catalog.layout.manifest_path();
    match catalog.manifest_fault {
        Some(files::IS_MISSING) => warnings.push(format!("{} is missing. {RUN_AGAIN}", manifest.display())),
        Some(fault) => faults.push(Fault::new(&manifest, format!("it {fault}"), RUN_AGAIN)),
        None => {}
    }
    let unlisted = std::mem::take(&mut catalog.problems).into_iter();
    faults.extend(unlisted.map(|problem| Fault { problem, mend: "Make it readable".to_owned() }));
    let remains = catalog
        .remains
        .iter()
        .flat_map(|(name, versions)| versions.iter().map(|version| catalog.path_of(name, version)));
    faults.extend(
        remains.map(|path| Fault::new(&path, "its session was forgotten", "The next `turnlake archive` removes it")),
    );

    let versions: Vec<_> =
        catalog.files.iter().flat_map(|(name, versions)| versions.iter().map(move |version| (name, version))).collect();
    progress.start_reading(versions.iter().map(|(_, version)| version.record.size).sum());
    faults.par_extend(versions.par_iter().filter_map(|(name, version)| {
        let path = catalog.path_of(name, version);
        let read_through = || Packed::open(&path).and_then(|packed| packed.unpack_to(&mut io::sink())).err();
        let problem = catalog.fault_of(name, version).or_else(|| Some(files::Problem::new(&path, read_through()?)));
        progress.advance(version.record.size);
        Some(Fault { problem: problem?, mend: MEND.to_owned() })
    }));
    let (files, bytes) = (versions.len() as u64, versions.iter().map(|(_, version)| version.packed.len).sum());
    Ok(Outcome { folder: catalog.layout.folder.clone(), kind: "archive", files, bytes, rows: [0; 5], faults, warnings })
}
