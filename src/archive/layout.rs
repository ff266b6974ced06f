//! Where each thing lies in an archive's folder.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use xxhash_rust::xxh3::xxh3_64;

use super::FORMAT;
use crate::files;

pub const MARKER: &str = "turnlake-archive.json";
pub const EARLIER: &str = "_versions";

/// The tree of a root, and then a file's path below that root. Not a `Path`, which is slow to compare.
pub type Name = OsString;

#[derive(Clone)]
pub struct Layout {
    pub folder: PathBuf,
}

/// The last two names of the root's path, for people, and a digest of all of it.
pub fn tree_of(root: &Path) -> String {
    let names: Vec<_> = root.iter().rev().take(2).map(|name| name.to_string_lossy()).collect();
    let words = names.iter().rev().flat_map(|name| name.split(|c: char| !c.is_ascii_alphanumeric()));
    let mut slug: String = words.filter(|word| !word.is_empty()).flat_map(|word| [word, "-"]).collect();
    slug.truncate(60);
    format!("{slug}{:012x}", xxh3_64(root.as_os_str().as_encoded_bytes()) >> 16)
}

fn is_tree(name: &str) -> bool {
    name.as_bytes().last_chunk::<12>().is_some_and(|digest| digest.iter().all(u8::is_ascii_hexdigit))
}

/// macOS keeps a file's attributes beside it, under such a name, on disks that cannot hold them.
pub fn is_attributes(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b"._")
}

/// The tree, and the path below its root.
pub fn split(name: &Name) -> (&Path, &Path) {
    let mut parts = Path::new(name).iter();
    (Path::new(parts.next().unwrap_or_default()), parts.as_path())
}

impl Layout {
    /// The archive that a canonical `path` is or lies in.
    pub fn around(path: &Path) -> Option<Self> {
        let mut layouts = path.ancestors().map(|folder| Self { folder: folder.to_owned() });
        layouts.find(|layout| layout.is_an_archive() && layout.owns(path))
    }

    /// Other files may lie beside an archive's own.
    pub(super) fn owns(&self, path: &Path) -> bool {
        let first = path.strip_prefix(&self.folder).ok().and_then(|path| path.iter().next());
        first.is_none_or(|name| name == EARLIER || name == MARKER || is_tree(&name.to_string_lossy()))
    }

    /// Even one that has lost its marker.
    pub fn is_an_archive(&self) -> bool {
        let has_tree =
            |entries: std::fs::ReadDir| entries.flatten().any(|entry| is_tree(&entry.file_name().to_string_lossy()));
        self.marker_path().exists() || self.state().exists() && self.folder.read_dir().is_ok_and(has_tree)
    }

    pub fn has_tree(&self, root: &Path) -> bool {
        self.folder.join(tree_of(root)).is_dir()
    }

    pub fn state(&self) -> PathBuf {
        self.folder.join("_state")
    }

    pub fn marker_path(&self) -> PathBuf {
        self.folder.join(MARKER)
    }

    pub fn manifest_path(&self) -> PathBuf {
        self.state().join("manifest")
    }

    /// Of the current version, or of an `earlier` one.
    pub fn path_of(&self, name: &Name, earlier: Option<u32>) -> PathBuf {
        let mut path = earlier.map_or_else(|| self.folder.join(name), |_| self.folder.join(EARLIER).join(name));
        path.as_mut_os_string().push(earlier.map_or(".zst".to_owned(), |version| format!(".{version}.zst")));
        path
    }

    /// The reverse of [`Self::path_of`].
    pub(super) fn name_of(&self, path: &Path) -> Option<(Name, Option<u32>)> {
        let name = path.strip_prefix(&self.folder).ok().filter(|name| name.extension() == Some("zst".as_ref()))?;
        let name = name.with_extension("");
        match name.strip_prefix(EARLIER) {
            Ok(name) => Some((name.with_extension("").into(), Some(name.extension()?.to_str()?.parse().ok()?))),
            Err(_) => Some((name.into(), None)),
        }
    }

    /// Whether the marker is there and sound. A newer format is refused.
    pub fn has_marker(&self) -> Result<bool> {
        let marker = files::read(&self.marker_path())?.unwrap_or_default();
        let format = serde_json::from_slice::<serde_json::Value>(&marker).unwrap_or_default()["format"].as_u64();
        ensure!(
            format <= Some(FORMAT),
            "the archive in {} has format {} and this turnlake knows only up to {FORMAT}; upgrade turnlake",
            self.folder.display(),
            format.unwrap_or_default()
        );
        Ok(format.is_some())
    }
}
