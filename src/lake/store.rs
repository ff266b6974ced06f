//! The lake's lock, and its commit.
//!
//! A run writes only into `_state/staging`. Renaming that folder to `_state/commit` is the commit;
//! its files are then moved into place, by this run or, if it dies, by the next.

use std::fs::File;
use std::ops::Deref;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::layout::{DESCRIPTOR, Layout, MANIFEST, PartFile, PartName, parts_in};
use crate::files::{self, create_folder, move_into, remove_folder, rename, sync, sync_all, sync_folders};
use crate::forgotten;

pub struct Store {
    layout: Layout,
    _lock: File,
}

impl Deref for Store {
    type Target = Layout;

    fn deref(&self) -> &Layout {
        &self.layout
    }
}

impl Store {
    pub fn lock(folder: &Path) -> Result<Self> {
        let layout = Layout::new(folder)?;
        Ok(Self { _lock: files::lock(&layout.state(), &layout.folder)?, layout })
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

    /// Commits the staged table files along with some `others`, each a name and its content.
    pub fn commit(&self, others: impl Iterator<Item = (&'static str, Vec<u8>)>) -> Result<()> {
        let staging = self.staging();
        let mut paths: Vec<_> = parts_in(&staging)?.iter().map(|file| self.staged_path_of(&file.name)).collect();
        for (name, bytes) in others {
            let path = staging.join(name);
            files::write(&path, &bytes)?;
            paths.push(path);
        }
        paths.push(staging.clone());
        sync_all(&paths)?;
        // Death before this rename loses only this run's work; after it, the next run carries on.
        rename(&staging, &self.layout.commit())?;
        sync(&self.state())?;
        self.recover()
    }

    /// Finishes a recorded commit, and clears away one that never got that far.
    pub fn recover(&self) -> Result<()> {
        let commit = self.layout.commit();
        if commit.exists() {
            let mut changed_folders = Vec::new();
            for name in [forgotten::FILE_NAME, DESCRIPTOR].into_iter().filter(|name| commit.join(name).exists()) {
                move_into(&commit.join(name), &self.folder.join(name), &mut changed_folders)?;
            }
            // A key never moves to another file, so no order of renames can show it twice.
            for PartFile { name, .. } in parts_in(&commit)? {
                move_into(&commit.join(name.staged()), &self.path_of(&name), &mut changed_folders)?;
            }
            sync_folders(changed_folders)?;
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
