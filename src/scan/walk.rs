//! Lists the folders below a root on every core, with a result that does not depend on their order.

use std::fs;
use std::path::{Path, PathBuf};

use foldhash::HashSet;
use rayon::prelude::*;
use walkdir::WalkDir;

use super::names;
use crate::archive::{Layout, MARKER};
use crate::files::Problem;

/// With fewer folders in hand, they are listed only one level down, to find more to share out.
const ENOUGH_FOLDERS: usize = 16;

#[derive(Default)]
pub struct Found {
    pub transcripts: Vec<PathBuf>,
    pub archives: Vec<Layout>,
    pub folders: Vec<PathBuf>,
    pub skipped_files: u64,
    pub problems: Vec<Problem>,
    /// Still to be listed.
    deeper: Vec<PathBuf>,
    linked: Vec<PathBuf>,
}

pub fn walk(root: &Path) -> Found {
    let (mut all, mut targets) = (Found::default(), HashSet::default());
    let mut level = vec![root.to_owned()];
    while !level.is_empty() {
        let depth = if level.len() < ENOUGH_FOLDERS { 1 } else { usize::MAX };
        let listed: Vec<Found> = level.par_drain(..).map(|folder| list(&folder, depth)).collect();
        let mut linked = Vec::new();
        for mut found in listed {
            all.transcripts.append(&mut found.transcripts);
            all.archives.append(&mut found.archives);
            all.folders.append(&mut found.folders);
            all.problems.append(&mut found.problems);
            all.skipped_files += found.skipped_files;
            level.append(&mut found.deeper);
            linked.append(&mut found.linked);
        }
        // Each target once: links that loop, or fan out and meet again, would never end.
        linked.sort();
        let is_new = |link: &PathBuf| {
            fs::canonicalize(link).is_ok_and(|target| !target.starts_with(root) && targets.insert(target))
        };
        level.extend(linked.into_iter().filter(is_new));
    }
    all
}

fn list(folder: &Path, depth: usize) -> Found {
    let mut found = Found::default();
    for entry in WalkDir::new(folder).max_depth(depth) {
        let Ok(entry) = entry.map_err(|error| found.problems.extend(Problem::of_walk(&error))) else { continue };
        let name = entry.file_name().to_string_lossy();
        if entry.depth() == 0 || entry.file_type().is_dir() {
            if entry.depth() == depth { &mut found.deeper } else { &mut found.folders }.push(entry.into_path());
        } else if entry.path_is_symlink() && entry.path().is_dir() {
            found.linked.push(entry.into_path());
        } else if names::is_transcript(&name) {
            found.transcripts.push(entry.into_path());
        } else if name == MARKER {
            found.archives.extend(Layout::around(entry.path()));
        } else if name.ends_with(".jsonl") {
            found.skipped_files += 1;
        }
    }
    found
}
