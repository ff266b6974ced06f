//! Where each file of a lake lies. Nothing here writes.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::TABLES;
use crate::files;

pub const DESCRIPTOR: &str = "lake.json";
pub const MANIFEST: &str = "manifest";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PartName {
    /// An index into [`TABLES`].
    pub table: usize,
    pub writer: String,
    pub number: u32,
}

impl PartName {
    /// Its path below the lake's folder.
    pub fn path(&self) -> String {
        format!("{}/{}/{:06}.parquet", TABLES[self.table], self.writer, self.number)
    }

    /// Not ending in `.parquet`, so that no reader's pattern matches it.
    pub(super) fn staged(&self) -> String {
        format!("{}+{}+{}", TABLES[self.table], self.writer, self.number)
    }

    fn from_staged(name: &str) -> Option<Self> {
        let [table, writer, number] = name.split('+').collect::<Vec<_>>()[..] else { return None };
        Some(Self {
            table: TABLES.iter().position(|known| *known == table)?,
            writer: writer.to_owned(),
            number: number.parse().ok()?,
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PartFile {
    pub name: PartName,
    pub len: u64,
    modified_ns: u64,
}

impl PartFile {
    fn new(name: PartName, path: &Path) -> Result<Self> {
        let stamp = files::stamp(path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self { name, len: stamp.len, modified_ns: stamp.modified_ns })
    }
}

pub struct Layout {
    pub folder: PathBuf,
}

impl Layout {
    pub fn new(folder: &Path) -> Result<Self> {
        Ok(Self { folder: std::path::absolute(folder)? })
    }

    pub fn is_a_lake(&self) -> bool {
        let has_table = || TABLES[2..].iter().any(|table| self.folder.join(table).is_dir());
        self.descriptor_path().exists() || self.commit().exists() || has_table()
    }

    pub fn state(&self) -> PathBuf {
        self.folder.join("_state")
    }

    pub(super) fn staging(&self) -> PathBuf {
        self.state().join("staging")
    }

    pub(super) fn commit(&self) -> PathBuf {
        self.state().join("commit")
    }

    pub(super) fn descriptor_path(&self) -> PathBuf {
        self.folder.join(DESCRIPTOR)
    }

    pub(super) fn manifest_path(&self) -> PathBuf {
        self.state().join(MANIFEST)
    }

    pub fn path_of(&self, name: &PartName) -> PathBuf {
        self.folder.join(name.path())
    }

    /// Where a file is that an unfinished commit may still hold under `name`.
    pub(super) fn latest(&self, name: &str, in_place: &Path) -> PathBuf {
        Some(self.commit().join(name)).filter(|path| path.exists()).unwrap_or(in_place.to_owned())
    }

    /// Every table file, in order, and the other files that readers would take for one.
    pub fn list(&self) -> Result<(Vec<PartFile>, Vec<PathBuf>)> {
        let (mut files, mut strays) = (Vec::new(), Vec::new());
        for (table, folder) in
            TABLES.iter().map(|table| self.folder.join(table)).enumerate().filter(|(_, folder)| folder.exists())
        {
            for entry in WalkDir::new(folder).follow_links(true) {
                let entry = entry?;
                let path = entry.path();
                // Readers pass over these too; file managers and Hadoop leave them.
                let is_hidden =
                    matches!(entry.file_name().as_encoded_bytes(), [b'.' | b'_', ..] | b"Thumbs.db" | b"desktop.ini");
                if is_hidden || entry.file_type().is_dir() {
                    continue;
                }
                let name = || {
                    let writer = path.parent()?.file_name()?.to_str()?.to_owned();
                    Some(PartName { table, writer, number: path.file_stem()?.to_str()?.parse().ok()? })
                };
                match name().filter(|name| self.path_of(name) == path) {
                    Some(name) => files.push(PartFile::new(name, path)?),
                    None => strays.push(entry.into_path()),
                }
            }
        }
        files.sort();
        Ok((files, strays))
    }

    /// What [`Self::list`] will return once the files that are staged in `folder` are in place.
    pub(super) fn list_with(&self, folder: &Path, stored: &[PartFile]) -> Result<Vec<PartFile>> {
        let mut files = [parts_in(folder)?, stored.to_vec()].concat();
        files.sort_by(|a, b| a.name.cmp(&b.name));
        files.dedup_by(|later, earlier| later.name == earlier.name);
        Ok(files)
    }

    /// The files that a writer has had and are not `present`. Each table numbers its own from 1.
    pub(super) fn missing(&self, present: &[PartFile], known: &[PartFile], writer: &str) -> Vec<PartName> {
        let label: serde_json::Value =
            serde_json::from_slice(&fs::read(self.descriptor_path()).unwrap_or_default()).unwrap_or_default();
        let own = || present.iter().chain(known).map(|file| &file.name).filter(|name| name.writer == writer);
        let mut expected = BTreeSet::new();
        for (table, name) in TABLES.iter().enumerate() {
            let counted = label["files"][name].as_u64().filter(|_| label["writer"] == writer).unwrap_or(0) as u32;
            let last = own().map(|name| if name.table == table { name.number } else { 1 }).fold(counted, u32::max);
            // A file that was given an absurd number must not make millions go missing.
            let numbers = (1..=last).take(present.len() + 10_000);
            expected.extend(numbers.map(|number| PartName { table, writer: writer.to_owned(), number }));
        }
        present.iter().for_each(|file| _ = expected.remove(&file.name));
        expected.into_iter().collect()
    }
}

/// The ids of those who wrote some `files`, and of the lake's `own` writer, in order.
pub(super) fn writers<'a>(files: &'a [PartFile], own: Option<&'a str>) -> BTreeSet<&'a str> {
    files.iter().map(|file| &*file.name.writer).chain(own).collect()
}

/// The table files in a staging or commit folder.
pub(super) fn parts_in(folder: &Path) -> Result<Vec<PartFile>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).with_context(|| format!("cannot read {}", folder.display()))? {
        let entry = entry?;
        if let Some(name) = entry.file_name().to_str().and_then(PartName::from_staged) {
            files.push(PartFile::new(name, &entry.path())?);
        }
    }
    files.sort();
    Ok(files)
}
