//! The five tables on disk, and the manifest of what has been read into them.
//!
//! `docs/lake.md` describes the files and what holds at every instant.

mod descriptor;
mod manifest;
mod part;
mod sessions;
mod store;
mod table;
mod update;

use std::path::Path;

use anyhow::{Result, bail};

use descriptor::Descriptor;
pub use descriptor::{Settings, parse_writer_id};
pub use manifest::{Contents, Manifest};
use store::Store;
pub use table::Changes;
pub use update::{Rules, Update};

/// In the order in which a commit puts them in place: each refers only to those before it.
pub const TABLES: [&str; 5] = ["sessions", "turns", "generations", "tools", "usage"];

/// A lake that this process alone may write to.
pub struct Lake {
    store: Store,
    descriptor: Descriptor,
    files: Vec<store::PartFile>,
}

impl Lake {
    /// Opens or creates a lake, and finishes any commit that was interrupted.
    pub fn open(folder: &Path, settings: Settings, writer: Option<&str>) -> Result<Self> {
        let store = Store::lock(folder)?;
        // A newer format may commit in another way, so look before touching anything.
        Descriptor::read(&store.descriptor_path())?;
        store.recover()?;
        let files = store.list()?;
        let stored = match Descriptor::read(&store.descriptor_path())? {
            Some(stored) => Some(stored),
            None => files.first().map(|file| part::descriptor_of(&store.path_of(&file.name))).transpose()?,
        };
        let descriptor = Descriptor::agree(stored, settings, writer, folder)?;
        if let Some(foreign) = files.iter().find(|file| file.name.writer != descriptor.writer) {
            bail!(
                "{} belongs to another writer. A folder of merged lakes is for reading; export into a lake of its own with --out",
                store.path_of(&foreign.name).display()
            );
        }
        Ok(Self { store, descriptor, files })
    }

    pub fn folder(&self) -> &Path {
        self.store.folder()
    }

    /// The manifest, or an empty one with the reason why the stored one is of no use.
    pub fn manifest(&self) -> Result<(Manifest, Option<&'static str>)> {
        let path = self.store.manifest_path();
        let manifest = match Manifest::read(&path)? {
            Ok(manifest) => manifest,
            Err(reason) => return Ok((Manifest::default(), (!self.files.is_empty()).then_some(reason))),
        };
        if let Some(missing) = manifest.files.iter().find(|known| self.files.iter().all(|file| file.name != known.name))
        {
            bail!(
                "{} is missing. Put it back from a backup, or delete {} to go on with what the remaining files and transcripts hold",
                self.store.path_of(&missing.name).display(),
                path.display()
            );
        }
        if manifest.files != self.files {
            return Ok((Manifest::default(), Some("does not match the table files")));
        }
        Ok((manifest, None))
    }

    /// Starts changing the tables, for a run that is about to read `bytes_to_read` of transcripts.
    pub fn update(&self, bytes_to_read: u64) -> Result<Update<'_>> {
        Update::begin(self, bytes_to_read)
    }

    /// Makes the staged table files and the manifest take effect together.
    pub fn commit(&self, mut manifest: Manifest) -> Result<()> {
        manifest.files = self.store.list_with_staged(&self.files)?;
        let descriptor = (!self.store.descriptor_path().exists()).then(|| self.descriptor.to_json());
        self.store.commit(descriptor.as_deref(), &manifest.to_bytes()?)
    }
}

impl Drop for Lake {
    /// A run that failed, perhaps on a full disk, gives its space back.
    fn drop(&mut self) {
        _ = self.store.discard_staging();
    }
}
