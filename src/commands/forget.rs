//! `turnlake forget`: one session out of lakes and archives, for good.

use std::io::{self, Read};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use foldhash::HashSet;
use rayon::prelude::*;
use serde::Serialize;

use super::copies::{each_line, leave_out};
use super::export::Export;
use super::{Store, versions_of};
use crate::archive::{Archive, Catalog, Health, Name, Packed, Version};
use crate::files;
use crate::forgotten::Forgotten;
use crate::input::{Input, Progress};
use crate::lake::{Finished, Lake, Rules, Scope};
use crate::model::digest;
use crate::price::Prices;
use crate::reconcile::SUBAGENT_WINDOW;
use crate::scan::is_archived_transcript;
use crate::transcript::RecordIds;

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Removal {
    Lake {
        /// In the order of [`crate::lake::TABLES`].
        rows: [u64; 5],
        source_path: Option<String>,
    },
    Archive {
        files: u64,
        /// Files of other sessions that hold some of its lines.
        copies: Vec<String>,
    },
}

#[derive(Serialize)]
pub struct Outcome {
    #[serde(serialize_with = "files::lossy")]
    pub folder: PathBuf,
    #[serde(flatten)]
    pub removal: Removal,
}

pub fn run(folders: &[PathBuf], session_id: &str, progress: &dyn Progress) -> Result<Vec<Outcome>> {
    // All that can be found wrong is, before anything is removed.
    let (mut lakes, mut archives, mut is_known) = (Vec::new(), Vec::new(), false);
    for folder in folders {
        match Store::at(folder)? {
            Store::Lake(layout) => {
                let mut lake = Lake::open_as_it_is(&layout.folder)?;
                lake.manifest(false)?;
                is_known |= lake.update(0, Scope::Sighted)?.source_of(session_id).is_some();
                lakes.push(lake);
            }
            Store::Archive(layout) => {
                let archive = Archive::open(&layout.folder)?;
                let versions = versions_of(&archive.catalog, session_id);
                is_known |= !versions.is_empty();
                archives.push((archive, versions));
            }
        }
        is_known |= Forgotten::read(folder)?.has_session(digest(session_id));
    }
    // Or a slip of the finger would be taken for a job done.
    let places: Vec<_> = folders.iter().map(|folder| folder.display().to_string()).collect();
    ensure!(is_known, "there is no session {session_id} in {}; give its whole id", places.join(" or "));

    let owned =
        archives.iter().map(|(archive, _)| owned_ids(archive, session_id, progress)).collect::<Result<Vec<_>>>()?;
    let mut all_owned = Forgotten::default();
    owned.iter().for_each(|ids| all_owned.join(ids));
    let lakes = lakes.into_iter().map(|lake| Ok(from_lake(lake, session_id, &all_owned)?.0));
    lakes
        .chain(archives.into_iter().zip(owned).map(|((archive, versions), ids)| from_archive(archive, &versions, ids)))
        .collect()
}

fn from_lake(mut lake: Lake, session_id: &str, more: &Forgotten) -> Result<(Outcome, Forgotten)> {
    let (mut manifest, _) = lake.manifest(false)?;
    let update = lake.update(0, Scope::Forgetting(session_id, more))?;
    let source_path = update.source_of(session_id).map(|path| path.to_string());
    let rules =
        Rules { lookalikes: &HashSet::default(), prices: &Prices::load(None)?, subagent_window: SUBAGENT_WINDOW };
    let Finished { contents, changes, forgotten } = update.finish(rules)?;
    drop(update);
    manifest.contents = contents;
    lake.commit(manifest, &forgotten)?;
    let removal = Removal::Lake { rows: changes.map(|changes| changes.removed), source_path };
    Ok((Outcome { folder: lake.folder().to_owned(), removal }, forgotten))
}

fn from_archive(mut archive: Archive, own: &[(Name, Version)], mut forgotten: Forgotten) -> Result<Outcome> {
    let mut inherited = Forgotten::default();
    for (name, version) in own {
        // A fork's file starts with lines that are its original's. One that cannot be read goes all the same.
        let mut is_own = false;
        _ = transcript(&archive.catalog, name, version).map(|content| {
            each_line(content?, |_, records| {
                let ids = || records.iter().flat_map(RecordIds::ids);
                is_own |= ids().any(|id| forgotten.has_id(id));
                ids().for_each(|id| if is_own { &mut forgotten } else { &mut inherited }.add_id(id));
                Ok(())
            })
        });
        forgotten.add_file(name, version.record.is_named.then_some(version.record.xxh3));
    }
    archive.forget(&forgotten)?;

    let catalog = &archive.catalog;
    inherited.join(&catalog.forgotten);
    let copies = catalog.files.par_iter().flat_map_iter(|(name, versions)| {
        // One that cannot be read may hold anything.
        let has_copies = |content: io::Result<_>| {
            content.and_then(|content| leave_out(&inherited, content, &mut io::sink())).unwrap_or(true)
        };
        let holders = versions.iter().filter(move |version| transcript(catalog, name, version).is_some_and(has_copies));
        holders.map(|version| catalog.path_of(name, version).display().to_string())
    });
    let files = own.chunk_by(|a, b| a.0 == b.0).count() as u64;
    Ok(Outcome { folder: catalog.layout.folder.clone(), removal: Removal::Archive { files, copies: copies.collect() } })
}

/// `None` for any other kind of file.
fn transcript(catalog: &Catalog, name: &Name, version: &Version) -> Option<io::Result<impl Read + use<>>> {
    let is_there = version.health != Health::Missing && is_archived_transcript(name, std::slice::from_ref(version));
    is_there.then(|| Packed::open(&catalog.path_of(name, version))?.unpack())
}

/// What is the session's own, and not a copy of another's, only a lake of the whole archive can tell.
fn owned_ids(archive: &Archive, session_id: &str, progress: &dyn Progress) -> Result<Forgotten> {
    let input =
        Input { selection: Default::default(), keeps_content: false, redactor: None, prices: Prices::load(None)? };
    let scratch = archive.staging().join("lake");
    Export::new(input, scratch.clone()).run(std::slice::from_ref(&archive.catalog.layout.folder), progress)?;
    Ok(from_lake(Lake::open_as_it_is(&scratch)?, session_id, &Forgotten::default())?.1)
}
