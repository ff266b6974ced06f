//! Finds all that belongs to the sessions below some roots, for an archive.
//!
//! Files are taken by where they lie, so that a root as wide as a home folder gives away nothing else.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use walkdir::WalkDir;

use super::archived::stamp_of;
use super::{catalog_of, names, resolve};
use crate::archive::{Health, Layout, MARKER, Offer, Origin, is_attributes, tree_of};
use crate::files::{self, Problem};
use crate::forgotten::Forgotten;
use crate::model::{Label, is_uuid};

#[derive(Default)]
pub struct Belongings {
    /// Those of one name are in order, oldest first.
    pub offers: Vec<Offer>,
    pub roots_found: usize,
    /// Roots that exist but hold nothing of any session.
    pub empty_roots: Vec<PathBuf>,
    /// Links that may lead to something of a session outside their root.
    pub links: Vec<PathBuf>,
    pub skipped_files: u64,
    /// What the archives among the roots were told to forget.
    pub forgotten: Forgotten,
    pub problems: Vec<Problem>,
}

pub fn belongings(roots: &[PathBuf], archive: &Layout) -> Belongings {
    let mut all = Belongings::default();
    let mut roots: Vec<_> =
        roots.iter().filter_map(|given| resolve(given).map_err(|problem| all.problems.push(problem)).ok()).collect();
    roots.sort();
    let mut bases: Vec<PathBuf> = Vec::new();
    for root in roots {
        let offers_before = all.offers.len();
        if let Some(layout) = Layout::around(&root) {
            all.add_archived(layout, &root);
        } else {
            // What lies within a root that has a tree goes into that tree.
            let own = if root.is_dir() { &root } else { root.parent().unwrap_or(&root) };
            let has_tree = |folder: &&Path| bases.iter().any(|base| base == folder) || archive.has_tree(folder);
            let base = own.ancestors().find(has_tree).unwrap_or(own).to_owned();
            all.add_root(&root, &base, archive);
            bases.push(base);
        }
        all.roots_found += 1;
        all.empty_roots.extend((all.offers.len() == offers_before).then_some(root));
    }
    all.offers.par_sort_by(|a, b| a.name.cmp(&b.name));
    all.offers.dedup_by(|a, b| (&a.name, a.stamp) == (&b.name, b.stamp));
    all
}

impl Belongings {
    fn add_root(&mut self, root: &Path, base: &Path, archive: &Layout) {
        let mut paths = Vec::new();
        if root.is_dir() {
            self.walk(root, archive, &mut paths);
        } else {
            paths
                .extend([root.to_owned()].into_iter().chain(names::sidecar_of(root).filter(|path| !path.is_symlink())));
            let folder = root.with_extension("");
            if folder.is_dir() && !folder.is_symlink() {
                self.walk(&folder, archive, &mut paths);
            }
        }
        let (tree, label) = (PathBuf::from(tree_of(base)), Label::from(base.to_string_lossy()));
        let offer = |path: PathBuf| match files::stamp(&path) {
            Ok(stamp) => Some(Ok(Offer {
                name: tree.join(path.strip_prefix(base).ok()?).into(),
                root: label.clone(),
                is_named: path == root,
                stamp,
                origin: Origin::Source(path),
            })),
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Err(error) => Some(Err(Problem::new(&path, error))),
        };
        for offer in paths.into_par_iter().filter_map(offer).collect::<Vec<_>>() {
            match offer {
                Ok(offer) => self.offers.push(offer),
                Err(problem) => self.problems.push(problem),
            }
        }
    }

    fn walk(&mut self, root: &Path, archive: &Layout, paths: &mut Vec<PathBuf>) {
        // For each folder down to the entry: whether all that it holds is a session's.
        let mut is_sessions: Vec<bool> = Vec::new();
        let mut entries = WalkDir::new(root).into_iter();
        while let Some(entry) = entries.next() {
            let Ok(entry) = entry.map_err(|error| self.problems.extend(Problem::of_walk(&error))) else { continue };
            let (path, name) = (entry.path(), entry.file_name().to_string_lossy());
            is_sessions.truncate(entry.depth());
            let is_in_session = is_sessions.last() == Some(&true)
                || names::SESSION_PARTS.contains(&&*name)
                    && path.parent().is_some_and(|up| is_uuid(&names::file_name(up)));
            let belongs = is_in_session || names::is_transcript(&name) || names::is_sidecar(&name);
            if entry.file_type().is_dir() {
                is_sessions.push(is_in_session || is_uuid(&name) && path.with_extension("jsonl").is_file());
                if path == archive.folder {
                    entries.skip_current_dir();
                } else if !is_in_session && !is_uuid(&name) && path.join(MARKER).is_file() {
                    entries.skip_current_dir();
                    self.add_archived(Layout { folder: path.to_owned() }, path);
                }
            } else if entry.path_is_symlink() {
                let leads_out = path.canonicalize().is_ok_and(|target| !target.starts_with(root));
                let may_hold_sessions = || name.starts_with('-') || name == "projects" || is_uuid(&name);
                self.links.extend((leads_out && (belongs || may_hold_sessions())).then(|| path.to_owned()));
            } else if belongs && !is_attributes(entry.file_name()) {
                paths.push(entry.into_path());
            } else {
                self.skipped_files += 1;
            }
        }
    }

    fn add_archived(&mut self, layout: Layout, part: &Path) {
        let Some(catalog) = catalog_of(layout, &mut self.problems) else { return };
        for (name, versions) in catalog.files_at(part) {
            self.problems.extend(versions.iter().filter_map(|version| catalog.fault_of(name, version)));
            self.offers.extend(versions.iter().filter(|version| version.health == Health::Sound).map(|version| {
                Offer {
                    name: name.clone(),
                    root: version.record.root.clone(),
                    is_named: version.record.is_named,
                    stamp: stamp_of(version),
                    origin: Origin::Archived(catalog.path_of(name, version), Box::new(version.clone())),
                }
            }));
        }
        self.forgotten.join(&catalog.forgotten);
        self.problems.extend(catalog.problems);
    }
}
