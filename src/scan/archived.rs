//! The transcripts in an archive, every version of them.

use std::path::Path;

use super::source::{Archived, ArchivedFile};
use super::{Scan, Source, SourceKey, names};
use crate::archive::{Catalog, Health, Name, Version};
use crate::files::Stamp;

/// Changes whenever a version's content does, and not when the archive is copied.
pub fn stamp_of(Version { record, .. }: &Version) -> Stamp {
    Stamp { len: record.size, modified_ns: record.modified_ns, changed_ns: record.xxh3.into() }
}

pub fn is_archived_transcript(name: &Name, versions: &[Version]) -> bool {
    versions.iter().any(|version| version.record.is_named) || names::is_transcript(&names::file_name(name.as_ref()))
}

impl Scan {
    /// Adds the transcripts that are, or lie below, `path` in an archive.
    pub(super) fn add_archived(&mut self, catalog: Catalog, path: &Path, root: SourceKey) {
        let file = |name: &Name, version: &Version| ArchivedFile {
            path: catalog.path_of(name, version),
            version: version.record.version,
        };
        let is_sound = |version: &&Version| version.health == Health::Sound;
        for (name, versions) in catalog.files_at(path).filter(|(name, versions)| is_archived_transcript(name, versions))
        {
            let sidecar_name = names::sidecar_of(name.as_ref()).map(Name::from);
            let sidecars = sidecar_name.and_then(|name| catalog.files.get_key_value(&name));
            for (name, versions) in [(name, versions)].into_iter().chain(sidecars) {
                self.problems.extend(versions.iter().filter_map(|version| catalog.fault_of(name, version)));
            }
            let sidecar = sidecars.and_then(|(name, versions)| {
                Some((name, versions.iter().filter(is_sound).rfind(|version| version.record.size > 0)?))
            });
            for (version, revision) in versions.iter().zip(0..).filter(|(version, _)| is_sound(version)) {
                self.sources.push(Source {
                    path: version.original_path(name),
                    // The same whether it is the current version or not.
                    key: SourceKey::of(&catalog.layout.path_of(name, Some(version.record.version))),
                    root,
                    stamp: stamp_of(version),
                    sidecar: sidecar.map(|(_, version)| stamp_of(version)),
                    revision,
                    archived: Some(Box::new(Archived {
                        transcript: file(name, version),
                        sidecar: sidecar.map(|(name, version)| file(name, version)),
                    })),
                });
            }
        }
        self.forgotten.join(&catalog.forgotten);
        self.problems.extend(catalog.problems);
    }
}
