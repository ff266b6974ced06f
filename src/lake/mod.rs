//! The five tables on disk, and the manifest of what has been read into them.
//!
//! `docs/lake.md` describes the files and what holds at every instant.

mod audit;
mod descriptor;
mod layout;
mod manifest;
mod part;
mod seal;
mod sessions;
mod snapshot;
mod store;
mod table;
mod update;
mod views;

use std::path::Path;

use anyhow::{Context, Result, bail};
use rayon::prelude::*;

use crate::forgotten::{self, Forgotten};
pub use audit::{Audit, audit};
use descriptor::Descriptor;
pub use descriptor::{Settings, Terms, parse_writer_id};
pub use layout::{Layout, PartFile, PartName};
pub use manifest::{Contents, Manifest};
pub use part::Part;
pub use snapshot::Snapshot;
use store::Store;
pub use table::Changes;
pub use update::{Finished, Rules, Scope, Update};

/// In the order in which a commit puts them in place: each refers only to those before it.
pub const TABLES: [&str; 5] = ["sessions", "turns", "generations", "tools", "usage"];

/// What to do about a table file that is damaged or missing.
pub const MEND: &str = "Put it back from a backup. Failing that, move away what is left of it and run \
    `turnlake export --accept-loss` with your archive and your transcripts as ROOTs: the rows that they hold come back";

/// A lake that this process alone may write to.
pub struct Lake {
    store: Store,
    /// That of the stored files, and that of the files which this run writes.
    stored: Descriptor,
    descriptor: Descriptor,
    files: Vec<PartFile>,
    /// Files whose loss the user has accepted.
    lost: Vec<PartName>,
    forgotten: Forgotten,
}

impl Lake {
    /// Opens or creates a lake, and finishes any commit that was interrupted.
    pub fn open(folder: &Path, settings: Settings, terms: Terms) -> Result<Self> {
        Self::open_with(folder, |stored| Descriptor::agree(stored, settings, terms, folder))
    }

    /// Opens a lake under the settings that it has.
    pub fn open_as_it_is(folder: &Path) -> Result<Self> {
        Self::open_with(folder, |stored| stored.with_context(|| format!("{} holds no tables", folder.display())))
    }

    fn open_with(folder: &Path, agree: impl FnOnce(Option<Descriptor>) -> Result<Descriptor>) -> Result<Self> {
        let store = Store::lock(folder)?;
        // A newer format may commit in another way, so look before touching anything.
        Descriptor::read(&store.descriptor_path())?;
        store.recover()?;
        let (files, strays) = store.list()?;
        if let Some(stray) = strays.first() {
            bail!(
                "{} is in a table's folder and was not written by turnlake. Move it away, or choose another --out",
                stray.display()
            );
        }
        let stored = match Descriptor::read(&store.descriptor_path())? {
            Some(stored) => Some(stored),
            None => files
                .first()
                .map(|file| Part::open(&store, file))
                .transpose()
                .map_err(with_mend)?
                .map(|part| part.descriptor),
        };
        let descriptor = agree(stored.clone())?;
        if let Some(foreign) = files.iter().find(|file| file.name.writer != descriptor.writer) {
            bail!(
                "{} belongs to another writer. A folder of merged lakes is for reading; export into a lake of its own with --out",
                store.path_of(&foreign.name).display()
            );
        }
        let (stored, forgotten) = (stored.unwrap_or(descriptor.clone()), Forgotten::read(&store.folder)?);
        Ok(Self { store, stored, descriptor, files, lost: Vec::new(), forgotten })
    }

    pub fn folder(&self) -> &Path {
        &self.store.folder
    }

    /// Writes `views.sql` if it is missing or outdated.
    pub fn provide_views(&self) -> Result<()> {
        views::provide(self.folder())
    }

    /// The manifest, or an empty one with the reason why the stored one is of no use.
    ///
    /// Fails if a table file is damaged or, unless the user `accepts_loss`, missing.
    pub fn manifest(&mut self, accepts_loss: bool) -> Result<(Manifest, Option<&'static str>)> {
        let manifest = Manifest::read(&self.store.manifest_path())?;
        let known = manifest.as_ref().map_or(&[][..], |manifest| &manifest.files);
        self.lost = self.store.missing(&self.files, known, &self.descriptor.writer);
        if let Some(missing) = self.lost.first().filter(|_| !accepts_loss) {
            bail!("{} is missing. {MEND}", self.store.path_of(missing).display());
        }
        let touched = self.files.par_iter().filter(|file| known.binary_search(file).is_err());
        let verify = |file: &PartFile| {
            let checksum = Part::open(&self.store, file).and_then(|part| part.verify()).map_err(with_mend)?;
            Ok(known.iter().any(|known| (&known.name, known.len) == (&file.name, file.len)) && checksum)
        };
        let is_as_known = touched.map(verify).collect::<Result<Vec<bool>>>()?.into_iter().all(|is_known| is_known);
        Ok(match manifest {
            Ok(manifest) if is_as_known && self.lost.is_empty() => (manifest, None),
            Ok(_) => (Manifest::default(), Some("does not match the table files")),
            Err(reason) => (Manifest::default(), (!self.files.is_empty()).then_some(reason)),
        })
    }

    /// Every table file, read through. Fails if one is damaged or missing.
    pub fn sound_parts(&mut self) -> Result<Vec<Part>> {
        self.manifest(false)?;
        let verify = |file| {
            let part = Part::open(&self.store, file)?;
            part.ensure_is_of(&self.stored).and_then(|()| part.verify()).map(|_| part)
        };
        self.files.par_iter().map(verify).collect::<Result<_>>().map_err(with_mend)
    }

    /// Starts changing the tables, for a run that is about to read `bytes_to_read` of transcripts.
    pub fn update<'a>(&'a self, bytes_to_read: u64, scope: Scope<'a>) -> Result<Update<'a>> {
        Update::begin(self, bytes_to_read, scope)
    }

    /// Makes the staged table files, the manifest and what is `forgotten` take effect together.
    pub fn commit(&self, mut manifest: Manifest, forgotten: &Forgotten) -> Result<()> {
        manifest.files = self.store.list_with(&self.store.staging(), &self.files)?;
        let label = self.descriptor.label(&manifest.files).into_bytes();
        let has_new_label = crate::files::read(&self.store.descriptor_path())?.as_ref() != Some(&label);
        let others = [
            has_new_label.then_some((layout::DESCRIPTOR, label)),
            (*forgotten != self.forgotten).then(|| (forgotten::FILE_NAME, forgotten.to_json().into_bytes())),
            Some((layout::MANIFEST, manifest.to_bytes()?)),
        ];
        self.store.commit(others.into_iter().flatten())
    }
}

fn with_mend(error: anyhow::Error) -> anyhow::Error {
    anyhow::anyhow!("{error:#}. {MEND}")
}

impl Drop for Lake {
    /// A run that failed, perhaps on a full disk, gives its space back.
    fn drop(&mut self) {
        _ = self.store.discard_staging();
    }
}
