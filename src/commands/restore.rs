//! `turnlake restore`: files out of an archive, as they were.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use serde::Serialize;
use tempfile::TempPath;

use super::versions_of;
use crate::archive::{Catalog, EARLIER, Layout, Name, Packed, Version, split};
use crate::checksum::Summed;
use crate::files::{self, Links, Problem};
use crate::input::Progress;

const STAGING: &str = ".turnlake-restore";

pub struct Restore {
    /// An archive, or a folder or file in one.
    pub from: PathBuf,
    pub to: PathBuf,
    /// All, if none is named.
    pub sessions: Vec<String>,
}

/// A version that was not the one to be restored.
#[derive(Serialize)]
pub struct OtherVersion {
    #[serde(serialize_with = "files::lossy")]
    pub path: PathBuf,
    pub bytes: u64,
    pub modified: jiff::Timestamp,
}

#[derive(Default, Serialize)]
pub struct Outcome {
    #[serde(serialize_with = "files::lossy")]
    pub to: PathBuf,
    pub restored: u64,
    pub bytes: u64,
    /// Were there already, with the same bytes.
    pub unchanged: u64,
    /// If there are several, each has a folder of its own.
    pub roots: Vec<String>,
    pub other_versions: Vec<OtherVersion>,
    #[serde(skip)]
    pub oldest: Option<SystemTime>,
    pub problems: Vec<Problem>,
}

impl Restore {
    pub fn run(&self, progress: &dyn Progress) -> Result<Outcome> {
        let from = fs::canonicalize(&self.from).with_context(|| format!("cannot read {}", self.from.display()))?;
        let layout = Layout::around(&from).unwrap_or(Layout { folder: from.clone() });
        ensure!(layout.is_an_archive(), "{} is not an archive", from.display());
        let mut catalog = Catalog::read(layout)?;
        let mut outcome = Outcome {
            to: std::path::absolute(&self.to)?,
            problems: std::mem::take(&mut catalog.problems),
            ..Outcome::default()
        };
        let chosen = self.choose(&catalog, &from, &mut outcome)?;
        let mut trees: Vec<_> = chosen.iter().map(|(name, version)| (split(name).0, &*version.record.root)).collect();
        trees.dedup_by_key(|(tree, _)| *tree);
        outcome.roots = trees.iter().map(|(_, root)| (*root).to_owned()).collect();

        files::create_folder(&self.to)?;
        ensure!(Layout::around(&self.to.canonicalize()?).is_none(), "{} is in an archive", self.to.display());
        let staging = outcome.to.join(STAGING);
        let lock = files::lock(&staging, &outcome.to)?;
        progress.start_reading(chosen.iter().map(|(_, version)| version.record.size).sum());
        let stage = |(number, (name, version)): (usize, &(&Name, &Version))| {
            let target = outcome.to.join(if trees.len() > 1 { name.as_ref() } else { split(name).1 });
            let staged = stage(&catalog, name, version, &target, staging.join(number.to_string()));
            progress.advance(version.record.size);
            staged.map(|staged| staged.map(|staged| (target, staged)))
        };
        let placed = chosen.par_iter().enumerate().map(stage).collect::<Result<Vec<_>>>();
        let placed = placed.and_then(|staged| outcome.place(staged, &chosen));
        drop(lock);
        placed.and(files::remove_folder(&staging)).map(|()| outcome)
    }

    /// Of each file, the newest version that is not empty.
    fn choose<'a>(
        &self,
        catalog: &'a Catalog,
        from: &'a Path,
        outcome: &mut Outcome,
    ) -> Result<Vec<(&'a Name, &'a Version)>> {
        let mut wanted = foldhash::HashSet::default();
        for session_id in &self.sessions {
            let versions = versions_of(catalog, session_id);
            ensure!(!versions.is_empty(), "{} holds no session {session_id}", from.display());
            wanted.extend(versions.iter().map(|(name, version)| catalog.path_of(name, version)));
        }
        let mut chosen = Vec::new();
        let names_a_version = from.starts_with(catalog.layout.folder.join(EARLIER));
        for (name, versions) in catalog.files_at(from) {
            let is_wanted = |path: PathBuf| {
                (wanted.is_empty() || wanted.contains(&path)) && (!names_a_version || path.starts_with(from))
            };
            let versions: Vec<&Version> =
                versions.iter().filter(|version| is_wanted(catalog.path_of(name, version))).collect();
            let Some(last) = versions.len().checked_sub(1) else { continue };
            // The size of a version whose record is lost is not known.
            let is_filled = |version: &&Version| version.record.size > 0 || version.record.format == 0;
            let newest = versions.iter().rposition(is_filled).unwrap_or(last);
            chosen.push((name, versions[newest]));
            for (_, other) in versions.iter().enumerate().filter(|(place, _)| *place != newest) {
                match catalog.fault_of(name, other) {
                    Some(fault) => outcome.problems.push(fault),
                    None => outcome.other_versions.push(OtherVersion {
                        path: catalog.path_of(name, other),
                        bytes: other.record.size,
                        modified: other.record.modified().try_into()?,
                    }),
                }
            }
        }
        Ok(chosen)
    }
}

const DIFFERS: &str = "another file is there already, and was left as it is";

/// A staged file, `None` if the target has these bytes already, or why there can be none.
type Staging<T> = Result<T, Problem>;

fn stage(
    catalog: &Catalog,
    name: &Name,
    version: &Version,
    target: &Path,
    path: PathBuf,
) -> Result<Staging<Option<PathBuf>>> {
    if let Some(fault) = catalog.fault_of(name, version) {
        return Ok(Err(fault));
    }
    if fs::symlink_metadata(target).is_ok() {
        let is_same = || {
            let (file, stamp) = files::open(target, Links::Refuse)?;
            let mut content = Summed::new(file);
            let has_size = stamp.len == version.record.size;
            io::Result::Ok(has_size && content.skip(stamp.len).map(|()| content.checksum())? == version.record.xxh3)
        };
        return Ok(if is_same().unwrap_or(false) { Ok(None) } else { Err(Problem::new(target, DIFFERS)) });
    }
    let (packed, mut file) = (catalog.path_of(name, version), files::create_file(&path)?);
    let mut unpack = || {
        let packed = Packed::open(&packed)?;
        let modified = packed.record.modified();
        packed.unpack_to(&mut file).and_then(|()| file.set_modified(modified))
    };
    match unpack() {
        Ok(()) => Ok(Ok(Some(path))),
        Err(error) if files::is_full_kind(&error) => Err(error).with_context(|| files::cannot_write(target)),
        Err(error) => Ok(Err(Problem::new(&packed, error))),
    }
}

impl Outcome {
    /// Gives the staged files their names once they are durable, so that no file is ever there in part.
    fn place(&mut self, staged: Vec<Staging<(PathBuf, Option<PathBuf>)>>, chosen: &[(&Name, &Version)]) -> Result<()> {
        files::sync_all(&staged.iter().flatten().filter_map(|(_, path)| path.clone()).collect::<Vec<_>>())?;
        let mut folders = Vec::new();
        for (staged, (_, Version { record, .. })) in staged.into_iter().zip(chosen) {
            let placed = staged.and_then(|(target, path)| {
                let Some(path) = path else { return Ok(false) };
                files::make_room_for(&target, &mut folders)
                    .map_err(|error| Problem::new(&target, format!("{error:#}")))?;
                match TempPath::try_from_path(path).and_then(|path| Ok(path.persist_noclobber(&target)?)) {
                    Ok(()) => Ok(true),
                    Err(error) if error.kind() == ErrorKind::AlreadyExists => Err(Problem::new(&target, DIFFERS)),
                    Err(error) => Err(Problem::new(&target, error)),
                }
            });
            match placed {
                Ok(true) => {
                    (self.restored, self.bytes) = (self.restored + 1, self.bytes + record.size);
                    self.oldest = self.oldest.into_iter().chain([record.modified()]).min();
                }
                Ok(false) => self.unchanged += 1,
                Err(problem) => self.problems.push(problem),
            }
        }
        files::sync_folders(folders)
    }
}
