//! Every version of every file in an archive.
//!
//! The files are the truth. The manifest spares opening them, and tells when one has gone.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::layout::{self, Layout, Name};
use super::packed::{Packed, Record};
use crate::files::{self, Problem, Stamp};
use crate::forgotten::Forgotten;

/// Raise the number when the layout changes: a manifest with another one is simply rebuilt.
const HEADER: &[u8] = b"turnlake archive manifest 1\n";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Health {
    /// As far as its record goes.
    #[default]
    Sound,
    Damaged(String),
    Missing,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Version {
    /// Blank but for its number if it is damaged and the manifest does not have it either.
    pub record: Record,
    pub is_current: bool,
    pub health: Health,
    /// Of the archived file.
    pub packed: Stamp,
    /// Its source, when that was last found to be the same.
    pub source: Option<Stamp>,
}

pub struct Catalog {
    pub layout: Layout,
    /// The versions of each are in order of age, with the current one last.
    pub files: BTreeMap<Name, Vec<Version>>,
    pub forgotten: Forgotten,
    /// Forgotten files that are still to be deleted.
    pub remains: BTreeMap<Name, Vec<Version>>,
    /// Why there was no manifest to use.
    pub manifest_fault: Option<&'static str>,
    /// Whether the manifest says anything else than `files`.
    pub has_changed: bool,
    /// Folders that could not be listed.
    pub problems: Vec<Problem>,
}

type Manifest = BTreeMap<Name, Vec<Version>>;

impl Catalog {
    pub fn read(layout: Layout) -> Result<Self> {
        layout.has_marker()?;
        let manifest = files::read_sealed::<Manifest>(HEADER, &layout.manifest_path())?;
        let (manifest_fault, known) = (manifest.as_ref().err().copied(), manifest.unwrap_or_default());
        let (paths, problems) = list(&layout);
        let found = paths.par_iter().filter_map(|path| {
            let (name, earlier) = layout.name_of(path)?;
            let version = look_at(path, earlier, known.get(&name).map_or(&[], Vec::as_slice))?;
            Some((name, version))
        });
        let mut files = Manifest::new();
        for (name, version) in found.collect::<Vec<_>>() {
            files.entry(name).or_insert_with(|| Vec::with_capacity(1)).push(version);
        }
        for (name, known) in &known {
            let versions = files.entry(name.clone()).or_default();
            for version in known {
                if versions.iter().all(|found| found.record.version != version.record.version) {
                    let is_current = version.is_current && versions.iter().all(|found| !found.is_current);
                    versions.push(Version { health: Health::Missing, is_current, source: None, ..version.clone() });
                }
            }
        }
        files.values_mut().for_each(|versions| put_in_order(versions));
        let mut catalog = Self {
            forgotten: Forgotten::read(&layout.folder)?,
            remains: BTreeMap::new(),
            manifest_fault: manifest_fault.filter(|_| !files.is_empty()),
            has_changed: manifest_fault.is_some() || files != known,
            layout,
            files,
            problems,
        };
        catalog.set_forgotten_aside();
        Ok(catalog)
    }

    pub(super) fn set_forgotten_aside(&mut self) {
        if self.forgotten.is_empty() {
            return;
        }
        self.files.retain(|name, versions| {
            let is_forgotten = |version: &mut Version| self.forgotten.has_file(name, version.record.xxh3);
            for version in versions.extract_if(.., is_forgotten) {
                self.remains
                    .entry(name.clone())
                    .or_default()
                    .extend((version.health != Health::Missing).then_some(version));
                self.has_changed = true;
            }
            !versions.is_empty()
        });
    }

    pub fn path_of(&self, name: &Name, version: &Version) -> PathBuf {
        self.layout.path_of(name, (!version.is_current).then_some(version.record.version))
    }

    /// The files that are, or lie below, `path` in the archive.
    pub fn files_at<'a>(&'a self, path: &'a Path) -> impl Iterator<Item = (&'a Name, &'a Vec<Version>)> {
        let is_all = path == self.layout.folder;
        self.files.iter().filter(move |(name, versions)| {
            is_all || versions.iter().any(|version| self.path_of(name, version).starts_with(path))
        })
    }

    /// What is wrong with a version, as far as is known without reading it through.
    pub fn fault_of(&self, name: &Name, version: &Version) -> Option<Problem> {
        let cause = match &version.health {
            Health::Sound => return None,
            Health::Damaged(cause) => cause,
            Health::Missing => "it is missing",
        };
        Some(Problem::new(&self.path_of(name, version), cause))
    }

    pub(super) fn manifest(&self) -> Result<Vec<u8>> {
        files::seal(HEADER, &self.files)
    }
}

impl Version {
    /// Where its source was.
    pub fn original_path(&self, name: &Name) -> PathBuf {
        Path::new(&*self.record.root).join(layout::split(name).1)
    }
}

pub(super) fn put_in_order(versions: &mut [Version]) {
    let next = versions.iter().map(|version| version.record.version).max().unwrap_or(0) + 1;
    for version in versions.iter_mut().filter(|version| version.record.version == 0) {
        version.record.version = next;
    }
    versions.sort_by_key(|version| (version.is_current, version.record.modified_ns, version.record.version));
}

fn list(layout: &Layout) -> (Vec<PathBuf>, Vec<Problem>) {
    let is_ours = |entry: &walkdir::DirEntry| entry.depth() != 1 || layout.owns(entry.path());
    let (mut paths, mut problems) = (Vec::new(), Vec::new());
    for entry in WalkDir::new(&layout.folder).into_iter().filter_entry(is_ours) {
        match entry {
            Ok(entry) if entry.file_type().is_dir() || layout::is_attributes(entry.file_name()) => {}
            Ok(entry) => paths.push(entry.into_path()),
            Err(error) => problems.extend(Problem::of_walk(&error)),
        }
    }
    (paths, problems)
}

/// `None` if the file has just gone.
fn look_at(path: &Path, earlier: Option<u32>, known: &[Version]) -> Option<Version> {
    let known = known.iter().find(|known| earlier.map_or(known.is_current, |number| known.record.version == number));
    let stamp = files::stamp(path).unwrap_or_default();
    let blank = Version { is_current: earlier.is_none(), packed: stamp, ..Version::default() };
    if let Some(known) = known.filter(|known| known.health == Health::Sound && known.packed == blank.packed) {
        return Some(Version { is_current: blank.is_current, ..known.clone() });
    }
    let is_outdated = |record: &Record| {
        known.is_some_and(|known| known.record.version == record.version && known.record.size > record.size)
    };
    let cause = match Packed::open(path) {
        Ok(packed) if is_outdated(&packed.record) => "it was replaced by an older copy of itself".to_owned(),
        Ok(Packed { record, .. }) => {
            return Some(Version { record: Record { version: earlier.unwrap_or(record.version), ..record }, ..blank });
        }
        Err(error) if error.kind() == ErrorKind::NotFound => return None,
        Err(error) => error.to_string(),
    };
    let unknown = || Record { version: earlier.unwrap_or(0), ..Record::default() };
    Some(Version {
        record: known.map_or_else(unknown, |known| known.record.clone()),
        health: Health::Damaged(cause),
        ..blank
    })
}
