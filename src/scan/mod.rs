//! Finds transcripts below some roots, without opening any.

mod archived;
mod belongings;
mod names;
mod roots;
mod source;
mod walk;

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use rayon::prelude::*;

use crate::archive::{Catalog, Layout};
use crate::files::{self, Problem};
use crate::forgotten::Forgotten;
pub use archived::is_archived_transcript;
pub use belongings::{Belongings, belongings};
pub use names::{Identity, Role, identify, is_transcript, main_transcript, session_in_path, transcript_of};
pub use roots::default_roots;
pub use source::{Content, Source, SourceKey};
use walk::{Found, walk};

#[derive(Default)]
pub struct Scan {
    /// The roots that exist.
    pub roots: Vec<SourceKey>,
    /// Those of them that hold no transcript.
    pub empty_roots: Vec<PathBuf>,
    /// Oldest first, so that originals tend to come before their copies.
    pub sources: Vec<Source>,
    /// Every folder that was listed.
    pub folders: Vec<PathBuf>,
    /// `.jsonl` files that are not named like transcripts.
    pub skipped_files: u64,
    /// What the archives among the roots were told to forget.
    pub forgotten: Forgotten,
    pub problems: Vec<Problem>,
}

/// The canonical path of a root.
fn resolve(given: &Path) -> Result<PathBuf, Problem> {
    fs::canonicalize(given).map_err(|error| Problem::new(&std::path::absolute(given).unwrap_or(given.into()), error))
}

fn catalog_of(layout: Layout, problems: &mut Vec<Problem>) -> Option<Catalog> {
    let folder = layout.folder.clone();
    Catalog::read(layout).map_err(|error| problems.push(Problem::new(&folder, format!("{error:#}")))).ok()
}

pub fn scan(roots: &[PathBuf]) -> Scan {
    let mut scan = Scan::default();
    for given in roots {
        match resolve(given) {
            Ok(root) => scan.add_root(root),
            Err(problem) => scan.problems.push(problem),
        }
    }
    // What is on disk is later than any version of it in an archive.
    let archived = scan.sources.iter().filter(|source| source.archived.is_some());
    let latest: HashMap<PathBuf, u32> = archived.map(|source| (source.path.clone(), source.revision)).collect();
    for source in scan.sources.iter_mut().filter(|source| !latest.is_empty() && source.archived.is_none()) {
        source.revision = latest.get(&source.path).map_or(0, |revision| revision + 1);
    }
    scan.sources.par_sort_unstable_by(|a, b| {
        (a.stamp.modified_ns, a.path.as_os_str(), a.key).cmp(&(b.stamp.modified_ns, b.path.as_os_str(), b.key))
    });
    scan.sources.dedup_by(|a, b| a.key == b.key);
    scan
}

impl Scan {
    fn add_root(&mut self, root: PathBuf) {
        let (key, sources_before, mut found) = (SourceKey::of(&root), self.sources.len(), Found::default());
        if let Some(layout) = Layout::around(&root) {
            found.archives.push(layout);
        } else if root.is_dir() {
            found = walk(&root);
        } else {
            found = walk(&root.with_extension("").join("subagents"));
            found.transcripts.push(root.clone());
        }
        self.folders.append(&mut found.folders);
        self.problems.append(&mut found.problems);
        self.skipped_files += found.skipped_files;
        for layout in found.archives {
            // An earlier copy of a transcript has `.jsonl` in the middle of its name, and still has when packed.
            found
                .transcripts
                .retain(|path| path.extension() != Some("zst".as_ref()) || !path.starts_with(&layout.folder));
            let part = if root.starts_with(&layout.folder) { root.clone() } else { layout.folder.clone() };
            catalog_of(layout, &mut self.problems)
                .into_iter()
                .for_each(|catalog| self.add_archived(catalog, &part, key));
        }
        let is_empty = found.transcripts.is_empty() && self.sources.len() == sources_before;
        let sources = found.transcripts.into_par_iter().filter_map(|path| source(path, key).transpose());
        for source in sources.collect::<Vec<_>>() {
            match source {
                Ok(source) => self.sources.push(source),
                Err(problem) => self.problems.push(problem),
            }
        }
        self.empty_roots.extend(is_empty.then_some(root));
        self.roots.push(key);
    }
}

/// `None` if the file has just been deleted, or is a link that leads nowhere.
fn source(path: PathBuf, root: SourceKey) -> Result<Option<Source>, Problem> {
    match files::stamp(&path) {
        Ok(stamp) => Ok(Some(Source {
            sidecar: names::sidecar_of(&path).and_then(|path| files::stamp(&path).ok()),
            stamp,
            key: SourceKey::of(&path),
            root,
            path,
            revision: 0,
            archived: None,
        })),
        Err(error) if error.kind() == ErrorKind::NotFound || files::is_dead_link(&path, &error) => Ok(None),
        Err(error) => Err(Problem::new(&path, error)),
    }
}
