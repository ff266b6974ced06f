//! The lake's folder: where each file lies, the lock, and the commit.
//!
//! A run writes only into `_state/staging`. Renaming that folder to `_state/commit` is the commit;
//! its files are then moved into place, by this run or, if it dies, by the next.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::TABLES;
use crate::files::{self, create_folder, remove_folder, rename, sync, sync_all};

const DESCRIPTOR: &str = "lake.json";
const MANIFEST: &str = "manifest";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PartName {
    /// An index into [`TABLES`].
    pub table: usize,
    pub writer: String,
    pub number: u32,
}

impl PartName {
    /// Not ending in `.parquet`, so that no reader's pattern matches it.
    fn staged(&self) -> String {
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
}

pub struct Store {
    folder: PathBuf,
    state: PathBuf,
    _lock: File,
}

impl Store {
    pub fn lock(folder: &Path) -> Result<Self> {
        let folder = std::path::absolute(folder)?;
        let state = folder.join("_state");
        Ok(Self { _lock: files::lock(&state, &folder)?, folder, state })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn descriptor_path(&self) -> PathBuf {
        self.folder.join(DESCRIPTOR)
    }

    pub fn manifest_path(&self) -> PathBuf {
        self.state.join(MANIFEST)
    }

    pub fn path_of(&self, name: &PartName) -> PathBuf {
        self.folder.join(TABLES[name.table]).join(&name.writer).join(format!("{:06}.parquet", name.number))
    }

    fn staging(&self) -> PathBuf {
        self.state.join("staging")
    }

    pub fn start_staging(&self) -> Result<()> {
        create_folder(&self.staging())
    }

    pub fn staged_path_of(&self, name: &PartName) -> PathBuf {
        self.staging().join(name.staged())
    }

    /// For a file that the commit is to leave behind.
    pub fn scratch_path(&self, purpose: &str, name: &PartName) -> PathBuf {
        self.staging().join(format!("{purpose}+{}", name.staged()))
    }

    /// Every table file, in order.
    pub fn list(&self) -> Result<Vec<PartFile>> {
        let mut files = Vec::new();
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
                let Some(name) = name().filter(|name| self.path_of(name) == path) else {
                    bail!(
                        "{} is in a table's folder and was not written by turnlake. Move it away, or choose another --out",
                        path.display()
                    );
                };
                files.push(PartFile { name, len: entry.metadata()?.len() });
            }
        }
        files.sort();
        Ok(files)
    }

    /// What [`Self::list`] will return after the commit.
    pub fn list_with_staged(&self, stored: &[PartFile]) -> Result<Vec<PartFile>> {
        let mut files = [parts_in(&self.staging())?, stored.to_vec()].concat();
        files.sort_by(|a, b| a.name.cmp(&b.name));
        files.dedup_by(|later, earlier| later.name == earlier.name);
        Ok(files)
    }

    pub fn commit(&self, descriptor: Option<&str>, manifest: &[u8]) -> Result<()> {
        let staging = self.staging();
        let mut paths: Vec<_> = parts_in(&staging)?.iter().map(|file| self.staged_path_of(&file.name)).collect();
        for (name, bytes) in
            descriptor.map(|text| (DESCRIPTOR, text.as_bytes())).into_iter().chain([(MANIFEST, manifest)])
        {
            let path = staging.join(name);
            files::write(&path, bytes)?;
            paths.push(path);
        }
        paths.push(staging.clone());
        sync_all(&paths)?;
        // Death before this rename loses only this run's work; after it, the next run carries on.
        rename(&staging, &self.state.join("commit"))?;
        sync(&self.state)?;
        self.recover()
    }

    /// Finishes a recorded commit, and clears away one that never got that far.
    pub fn recover(&self) -> Result<()> {
        let commit = self.state.join("commit");
        if commit.exists() {
            let mut changed_folders = Vec::new();
            if commit.join(DESCRIPTOR).exists() {
                rename(&commit.join(DESCRIPTOR), &self.descriptor_path())?;
                changed_folders.push(self.folder.clone());
            }
            // A key never moves to another file, so no order of renames can show it twice.
            for PartFile { name, .. } in parts_in(&commit)? {
                let path = self.path_of(&name);
                let folder = path.parent().unwrap_or(&self.folder);
                changed_folders
                    .extend(folder.ancestors().take(if folder.exists() { 1 } else { 3 }).map(Path::to_owned));
                create_folder(folder)?;
                rename(&commit.join(name.staged()), &path)?;
            }
            changed_folders.sort();
            changed_folders.dedup();
            sync_all(&changed_folders)?;
            // Last, so that the manifest is never ahead of the tables.
            if commit.join(MANIFEST).exists() {
                rename(&commit.join(MANIFEST), &self.manifest_path())?;
            }
            remove_folder(&commit)?;
        }
        self.discard_staging()
    }

    pub fn discard_staging(&self) -> Result<()> {
        remove_folder(&self.staging())
    }
}

fn parts_in(folder: &Path) -> Result<Vec<PartFile>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).with_context(|| format!("cannot read {}", folder.display()))? {
        let entry = entry?;
        if let Some(name) = entry.file_name().to_str().and_then(PartName::from_staged) {
            files.push(PartFile { name, len: entry.metadata()?.len() });
        }
    }
    files.sort();
    Ok(files)
}
