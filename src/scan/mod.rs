//! Finds transcripts below some roots, without opening any.

mod names;
mod roots;

use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;
use xxhash_rust::xxh3::xxh3_128;

pub use names::{Identity, Role};
pub use roots::default_roots;

/// What changes whenever a file's content does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub len: u64,
    pub modified_ns: u64,
    /// Unlike the modification time, no program can set this back.
    changed_ns: u64,
}

impl Stamp {
    fn of(metadata: &Metadata) -> Self {
        let modified = metadata.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        #[cfg(unix)]
        let changed_ns = {
            use std::os::unix::fs::MetadataExt;
            (metadata.ctime() as u64).wrapping_mul(1_000_000_000).wrapping_add(metadata.ctime_nsec() as u64)
        };
        #[cfg(not(unix))]
        let changed_ns = 0;
        Self { len: metadata.len(), modified_ns: modified.unwrap_or_default().as_nanos() as u64, changed_ns }
    }
}

/// The digest of a path. Stored state holds these, since a path may name what a user redacts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SourceKey([u8; 16]);

impl SourceKey {
    fn of(path: &Path) -> Self {
        Self(xxh3_128(path.as_os_str().as_encoded_bytes()).to_le_bytes())
    }
}

#[derive(Clone)]
pub struct Source {
    pub path: PathBuf,
    pub key: SourceKey,
    /// Of the root that it was found under.
    pub root: SourceKey,
    pub stamp: Stamp,
    /// Of the `.meta.json` beside a subagent's transcript, if there is one.
    pub sidecar: Option<Stamp>,
}

/// Something that a run had to leave undone.
#[derive(Debug, Serialize)]
pub struct Problem {
    pub path: String,
    pub cause: String,
}

impl Problem {
    pub fn new(path: &Path, cause: impl ToString) -> Self {
        Self { path: path.display().to_string(), cause: cause.to_string() }
    }
}

#[derive(Default)]
pub struct Scan {
    /// The roots that exist.
    pub roots: Vec<SourceKey>,
    /// Those of them that hold no transcript.
    pub empty_roots: Vec<PathBuf>,
    /// Oldest first, so that originals tend to come before their copies.
    pub sources: Vec<Source>,
    /// `.jsonl` files that are not named like transcripts.
    pub skipped_files: u64,
    pub problems: Vec<Problem>,
}

pub fn scan(roots: &[PathBuf]) -> Scan {
    let mut scan = Scan::default();
    let mut paths = Vec::new();
    for given in roots {
        match fs::canonicalize(given) {
            Ok(root) => {
                let (key, mut found) = (SourceKey::of(&root), Vec::new());
                if root.is_dir() {
                    scan.walk(&root, &mut found);
                } else {
                    found.push(root.clone());
                    scan.walk(&root.with_extension("").join("subagents"), &mut found);
                }
                scan.empty_roots.extend(found.is_empty().then_some(root));
                scan.roots.push(key);
                paths.extend(found.into_iter().map(|path| (path, key)));
            }
            Err(error) => scan.problems.push(Problem::new(&std::path::absolute(given).unwrap_or(given.clone()), error)),
        }
    }
    let found: Vec<_> = paths.into_par_iter().filter_map(|(path, root)| source(path, root).transpose()).collect();
    for source in found {
        match source {
            Ok(source) => scan.sources.push(source),
            Err(problem) => scan.problems.push(problem),
        }
    }
    scan.sources.par_sort_unstable_by(|a, b| {
        (a.stamp.modified_ns, a.path.as_os_str()).cmp(&(b.stamp.modified_ns, b.path.as_os_str()))
    });
    scan.sources.dedup_by(|a, b| a.key == b.key);
    scan
}

impl Scan {
    fn walk(&mut self, root: &Path, paths: &mut Vec<PathBuf>) {
        for entry in WalkDir::new(root).follow_links(true) {
            match entry {
                Ok(entry) if entry.file_type().is_dir() => {}
                Ok(entry) => {
                    let name = entry.file_name().to_string_lossy();
                    if names::is_transcript(&name) {
                        paths.push(entry.into_path());
                    } else if name.ends_with(".jsonl") {
                        self.skipped_files += 1;
                    }
                }
                Err(error) => {
                    // A link that loops or leads nowhere hides nothing, nor does a folder that just went.
                    let path = error.path().unwrap_or(root);
                    let cause = error.io_error().filter(|cause| match cause.kind() {
                        ErrorKind::NotFound | ErrorKind::NotADirectory => false,
                        ErrorKind::PermissionDenied => true,
                        _ => !path.is_symlink(),
                    });
                    self.problems.extend(cause.map(|cause| Problem::new(path, cause)));
                }
            }
        }
    }
}

/// `None` if the file has just been deleted.
fn source(path: PathBuf, root: SourceKey) -> Result<Option<Source>, Problem> {
    let stamp = |path: &Path| {
        let metadata = fs::metadata(path)?;
        // Opening a FIFO would wait for ever.
        metadata.is_file().then(|| Stamp::of(&metadata)).ok_or_else(|| io::Error::other("not a regular file"))
    };
    match stamp(&path) {
        Ok(own) => Ok(Some(Source {
            sidecar: names::sidecar_of(&path).and_then(|path| stamp(&path).ok()),
            stamp: own,
            key: SourceKey::of(&path),
            root,
            path,
        })),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(Problem::new(&path, error)),
    }
}

impl Source {
    pub fn identity(&self) -> Identity {
        names::identify(&self.path)
    }

    pub fn sidecar_path(&self) -> Option<PathBuf> {
        self.sidecar.and_then(|_| names::sidecar_of(&self.path))
    }
}
