//! The byte-exact, compressed copy of the sources.
//!
//! `docs/archive-format.md` describes the files and what holds at every instant.

mod catalog;
mod layout;
mod packed;
mod stage;

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::files::{self, Problem};
use crate::forgotten::{self, Forgotten};
pub use catalog::{Catalog, Health, Version};
pub use layout::{EARLIER, Layout, MARKER, Name, is_attributes, split, tree_of};
pub use packed::{Packed, Packer, Record};
pub use stage::{Change, Offer, Origin, Staged};

const FORMAT: u64 = 1;

/// What to do about an archived file that is damaged or missing.
pub const MEND: &str = "Put such a file back from a backup. If its source is still there, move the file away and run \
    `turnlake archive`, which copies it again. Otherwise `zstd -dc` saves what it can; then move it away and delete \
    _state/manifest, which is all that remembers it";

/// An archive that this process alone may write to.
pub struct Archive {
    pub catalog: Catalog,
    _lock: File,
}

impl Archive {
    /// Opens or creates an archive.
    pub fn open(folder: &Path) -> Result<Self> {
        files::create_private_folder(folder)?;
        let layout = Layout { folder: fs::canonicalize(folder)? };
        // A newer format may stage in another way, so look before touching anything.
        let has_marker = layout.has_marker()?;
        let lock = files::lock(&layout.state(), &layout.folder)?;
        if !has_marker {
            files::replace(&layout.marker_path(), format!("{{ \"format\": {FORMAT} }}\n").as_bytes())?;
        }
        let mut archive = Self { catalog: Catalog::read(layout)?, _lock: lock };
        files::remove_folder(&archive.staging())?;
        files::create_folder(&archive.staging())?;
        archive.delete_remains()?;
        Ok(archive)
    }

    /// Emptied at the start and end of every run.
    pub fn staging(&self) -> PathBuf {
        self.catalog.layout.state().join("staging")
    }

    /// Makes staged files durable and puts them in place. Returns those that are, and why others are not.
    pub fn publish(&self, staged: Vec<Staged>) -> Result<(Vec<Staged>, Vec<Problem>)> {
        files::sync_all(&staged.iter().filter_map(|staged| staged.path.clone()).collect::<Vec<_>>())?;
        let Catalog { layout, .. } = &self.catalog;
        let mut problems = Vec::new();
        let mut move_all = |staged: Vec<Staged>, paths: &dyn Fn(&Staged) -> Option<(PathBuf, PathBuf)>| {
            let (mut moved, mut folders) = (Vec::new(), Vec::new());
            for staged in staged {
                match paths(&staged).map_or(Ok(()), |(from, to)| files::move_into(&from, &to, &mut folders)) {
                    Ok(()) => moved.push(staged),
                    Err(error) if files::is_full(&error) => return Err(error),
                    Err(error) => {
                        problems.push(Problem::new(&layout.path_of(&staged.name, None), format!("{error:#}")))
                    }
                }
            }
            files::sync_folders(folders).map(|()| moved)
        };
        // A version is safe under its new name before another takes its old one.
        let staged = move_all(staged, &|staged| {
            Some((layout.path_of(&staged.name, None), layout.path_of(&staged.name, Some(staged.sets_aside?))))
        })?;
        let mut staged = move_all(staged, &|staged| {
            Some((staged.path.clone()?, self.catalog.path_of(&staged.name, &staged.version)))
        })?;
        for Staged { name, version, .. } in staged.iter_mut().filter(|staged| staged.path.is_some()) {
            version.packed = files::stamp(&self.catalog.path_of(name, version)).unwrap_or_default();
        }
        Ok((staged, problems))
    }

    /// Notes a file that was published.
    pub fn enter(&mut self, Staged { name, version, .. }: Staged) {
        let versions = self.catalog.files.entry(name).or_default();
        versions.retain(|known| known.record.version != version.record.version);
        versions.iter_mut().for_each(|known| known.is_current &= !version.is_current);
        versions.push(version);
        catalog::put_in_order(versions);
        self.catalog.has_changed = true;
    }

    /// Records what is forgotten, and only then deletes its files: the next run finishes that if it has to.
    pub fn forget(&mut self, more: &Forgotten) -> Result<()> {
        let before = self.catalog.forgotten.clone();
        self.catalog.forgotten.join(more);
        if self.catalog.forgotten != before {
            let path = self.catalog.layout.folder.join(forgotten::FILE_NAME);
            files::replace(&path, self.catalog.forgotten.to_json().as_bytes())?;
        }
        self.catalog.set_forgotten_aside();
        self.delete_remains()?;
        self.save()
    }

    /// With the folders that this empties.
    fn delete_remains(&mut self) -> Result<()> {
        let remains = std::mem::take(&mut self.catalog.remains);
        let paths = remains
            .iter()
            .flat_map(|(name, versions)| versions.iter().map(|version| self.catalog.path_of(name, version)));
        let mut folders = Vec::new();
        for path in paths {
            fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))?;
            folders.extend(path.ancestors().skip(1).find(|folder| fs::remove_dir(folder).is_err()).map(Path::to_owned));
        }
        folders.retain(|folder| folder.exists());
        files::sync_folders(folders)
    }

    /// Only after publishing, so that the manifest is never ahead of the files.
    pub fn save(&mut self) -> Result<()> {
        if std::mem::take(&mut self.catalog.has_changed) {
            files::replace(&self.catalog.layout.manifest_path(), &self.catalog.manifest()?)?;
        }
        Ok(())
    }
}

impl Drop for Archive {
    /// A run that failed, perhaps on a full disk, gives its space back.
    fn drop(&mut self) {
        _ = files::remove_folder(&self.staging());
    }
}
