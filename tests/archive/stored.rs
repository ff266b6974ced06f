//! A case's archive, read without any of turnlake's code.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::case::{Case, files_below};

pub const ARCHIVE: [&str; 4] = ["archive", "projects", "--out", "archive"];
pub const EXPORT: [&str; 4] = ["export", "projects", "--out", "lake"];

impl Case {
    /// Returns the summary of a run that must succeed and leave a sound archive.
    #[track_caller]
    pub fn archive(&self) -> Value {
        let (summary, _) = self.run(&ARCHIVE, 0);
        self.run(&["check", "archive"], 0);
        summary
    }

    /// The archived file of a source, in an archive with one tree.
    pub fn packed(&self, source: &str) -> PathBuf {
        let trees = fs::read_dir(self.path("archive")).unwrap();
        let mut paths = trees.map(|tree| tree.unwrap().path().join(format!("{source}.zst")));
        paths.find(|path| path.exists()).unwrap()
    }

    /// What any zstd decoder makes of each version of each source, oldest first.
    pub fn versions(&self) -> BTreeMap<PathBuf, Vec<Vec<u8>>> {
        let mut found = BTreeMap::new();
        for (path, bytes) in files_below(&self.path("archive")) {
            if path.extension().is_some_and(|extension| extension == "zst") {
                let path = path.with_extension("");
                let (path, number) = match path.strip_prefix("_versions") {
                    Ok(path) => (path.with_extension(""), path.extension().unwrap().to_str().unwrap().parse().unwrap()),
                    Err(_) => (path, u32::MAX),
                };
                found.insert((path.iter().skip(1).collect::<PathBuf>(), number), zstd::decode_all(&bytes[..]).unwrap());
            }
        }
        let mut versions = BTreeMap::<_, Vec<_>>::new();
        found.into_iter().for_each(|((path, _), bytes)| versions.entry(path).or_default().push(bytes));
        versions
    }
}

pub fn flip_a_bit(path: &Path, place: impl Fn(usize) -> usize) {
    let mut bytes = fs::read(path).unwrap();
    let place = place(bytes.len());
    bytes[place] ^= 1;
    fs::write(path, bytes).unwrap();
}
