//! What each command does, apart from its flags and its words.

pub mod archive;
pub mod check;
pub mod export;
pub mod forget;
pub mod hook;
pub mod restore;
pub mod watch;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;

use crate::archive::{Catalog, Health, Name, Packed, Version};
use crate::model::Label;
use crate::pipeline::session_at;
use crate::scan::{session_in_path, transcript_of};

enum Store {
    Lake(crate::lake::Layout),
    Archive(crate::archive::Layout),
}

impl Store {
    fn at(folder: &Path) -> Result<Self> {
        let folder = std::fs::canonicalize(folder).with_context(|| format!("cannot read {}", folder.display()))?;
        let (lake, archive) = (crate::lake::Layout::new(&folder)?, crate::archive::Layout { folder });
        if lake.is_a_lake() {
            return Ok(Self::Lake(lake));
        }
        ensure!(archive.is_an_archive(), "{} is neither a lake nor an archive", archive.folder.display());
        Ok(Self::Archive(archive))
    }
}

/// The session that an archived file belongs to. A `.meta.json` goes with its transcript.
fn session_of(catalog: &Catalog, name: &Name) -> Option<Label> {
    let by_content = || {
        let name = Name::from(transcript_of(name.as_ref()));
        let session =
            |version: &Version| session_at(name.as_ref(), || Packed::open(&catalog.path_of(&name, version))?.unpack());
        catalog.files.get(&name)?.iter().filter(|version| version.health == Health::Sound).find_map(session)
    };
    let original = catalog.files.get(name).and_then(|versions| versions.last()).map(|last| last.original_path(name));
    session_in_path(&original?).or_else(by_content)
}

/// The archived files of one session.
fn files_of(catalog: &Catalog, session_id: &str) -> Vec<Name> {
    let is_own = |name: &&Name| session_of(catalog, name).as_deref() == Some(session_id);
    catalog.files.par_iter().map(|(name, _)| name).filter(is_own).cloned().collect()
}
