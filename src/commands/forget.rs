//! `turnlake forget`: one session out of lakes and archives, for good.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use foldhash::HashSet;
use rayon::prelude::*;
use serde::Serialize;

use super::export::Export;
use super::{Store, files_of};
use crate::archive::{Archive, Catalog, Health, Name, Packed};
use crate::files;
use crate::forgotten::Forgotten;
use crate::input::{Input, Progress};
use crate::lake::{Finished, Lake, Rules, Scope};
use crate::model::digest;
use crate::pipeline::find_in;
use crate::price::Prices;
use crate::reconcile::SUBAGENT_WINDOW;
use crate::scan::is_archived_transcript;
use crate::transcript::{Body, Line};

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

enum Open {
    Lake(Box<Lake>),
    Archive(Box<Archive>, Vec<Name>),
}

pub fn run(folders: &[PathBuf], session_id: &str, progress: &dyn Progress) -> Result<Vec<Outcome>> {
    let (mut stores, mut is_known) = (Vec::new(), false);
    for folder in folders {
        let store = match Store::at(folder)? {
            Store::Lake(layout) => {
                let lake = Lake::open_as_it_is(&layout.folder)?;
                is_known |= lake.update(0, Scope::Sighted)?.source_of(session_id).is_some();
                Open::Lake(Box::new(lake))
            }
            Store::Archive(layout) => {
                let archive = Archive::open(&layout.folder)?;
                let names = files_of(&archive.catalog, session_id);
                is_known |= !names.is_empty();
                Open::Archive(Box::new(archive), names)
            }
        };
        is_known |= Forgotten::read(folder)?.has_session(digest(session_id));
        stores.push(store);
    }
    // Or a slip of the finger would be taken for a job done.
    let places: Vec<_> = folders.iter().map(|folder| folder.display().to_string()).collect();
    ensure!(is_known, "there is no session {session_id} in {}; give its whole id", places.join(" or "));
    let forget = |store| match store {
        Open::Lake(lake) => from_lake(*lake, session_id).map(|(outcome, _)| outcome),
        Open::Archive(archive, names) => from_archive(*archive, &names, session_id, progress),
    };
    stores.into_iter().map(forget).collect()
}

fn from_lake(mut lake: Lake, session_id: &str) -> Result<(Outcome, Forgotten)> {
    let (mut manifest, _) = lake.manifest(false)?;
    let update = lake.update(0, Scope::Forgetting(session_id))?;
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

fn from_archive(mut archive: Archive, names: &[Name], session_id: &str, progress: &dyn Progress) -> Result<Outcome> {
    let folder = archive.catalog.layout.folder.clone();
    let mut forgotten = owned_ids(&folder, &archive.staging().join("lake"), session_id, progress)?;
    names.iter().for_each(|name| forgotten.add_file(name));
    let mut shared = HashSet::default();
    for name in names {
        each_version(&archive.catalog, name, &mut |line| {
            shared.extend(ids_of(line));
            ControlFlow::Continue(())
        });
    }
    archive.forget(&forgotten)?;

    let catalog = &archive.catalog;
    let is_copy = |line: &Line| {
        line.context.session_id.as_deref() == Some(session_id)
            || ids_of(line).any(|id| shared.contains(&id) || catalog.forgotten.has_id(id))
    };
    let look = |line: &Line| if is_copy(line) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
    let copies = catalog.files.par_iter().flat_map_iter(|(name, _)| each_version(catalog, name, &mut { look }));
    let copies = copies.map(|path| path.display().to_string()).collect();
    Ok(Outcome { folder, removal: Removal::Archive { files: names.len() as u64, copies } })
}

/// What is the session's own, and not a copy of another's, only a lake of the whole archive can tell.
fn owned_ids(archive: &Path, scratch: &Path, session_id: &str, progress: &dyn Progress) -> Result<Forgotten> {
    let input =
        Input { selection: Default::default(), keeps_content: false, redactor: None, prices: Prices::load(None)? };
    Export::new(input, scratch.to_owned()).run(&[archive.to_owned()], progress)?;
    Ok(from_lake(Lake::open_as_it_is(scratch)?, session_id)?.1)
}

/// The digests of what a line keeps when it is copied.
fn ids_of(line: &Line) -> impl Iterator<Item = u64> {
    let message_id = match &line.body {
        // Some relays give every response the same short one.
        Body::Reply(reply) => reply.message_id.as_deref().filter(|id| id.len() >= 20),
        _ => None,
    };
    [line.lasting_uuid().filter(|id| crate::model::is_uuid(id)), message_id].into_iter().flatten().map(digest)
}

/// Shows `look` the lines of each version of a transcript. Returns the versions at which it broke off.
fn each_version(catalog: &Catalog, name: &Name, look: &mut dyn FnMut(&Line) -> ControlFlow<()>) -> Vec<PathBuf> {
    let versions = Some(&catalog.files[name][..]).filter(|versions| is_archived_transcript(name, versions));
    let paths = versions.into_iter().flatten().filter(|version| version.health != Health::Missing);
    let mut find = |path: &Path| find_in(Packed::open(path)?.unpack()?, &mut *look);
    // One that cannot be read may hold anything.
    paths.map(|version| catalog.path_of(name, version)).filter(|path| !matches!(find(path), Ok(None))).collect()
}
