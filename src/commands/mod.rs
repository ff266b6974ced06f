//! What each command does, apart from its flags and its words.

pub mod archive;
pub mod check;
mod copies;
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

/// The session that a version in an archive belongs to. A `.meta.json` goes with its transcript.
fn session_of(catalog: &Catalog, name: &Name, version: &Version) -> Option<Label> {
    let by_content = || {
        let transcript = Name::from(transcript_of(name.as_ref()));
        let session = |version: &Version| {
            session_at(transcript.as_ref(), || Packed::open(&catalog.path_of(&transcript, version))?.unpack())
        };
        // A file with any name may hold one session after another.
        let versions =
            if version.record.is_named { std::slice::from_ref(version) } else { catalog.files.get(&transcript)? };
        versions.iter().filter(|version| version.health == Health::Sound).find_map(session)
    };
    session_in_path(&version.original_path(name)).or_else(by_content)
}

/// The archived versions of one session's files.
fn versions_of(catalog: &Catalog, session_id: &str) -> Vec<(Name, Version)> {
    let all =
        catalog.files.par_iter().flat_map_iter(|(name, versions)| versions.iter().map(move |version| (name, version)));
    let own = all.filter(|(name, version)| session_of(catalog, name, version).as_deref() == Some(session_id));
    own.map(|(name, version)| (name.clone(), version.clone())).collect()
}
