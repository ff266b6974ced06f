//! The table files of one commit, found sound and held open.
//!
//! A commit replaces files by renaming, so open ones stay as they were, and the lake is free for an
//! export during the uploads.

use std::fs::File;
use std::io::{Read, Seek};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_64;

use super::record::Version;
use super::rows::{self, Ids};
use crate::checksum::Summed;
use crate::files;
use crate::forgotten::Forgotten;
use crate::lake::{Lake, Layout, Part, PartName};

pub struct Snapshot {
    pub writer: String,
    pub is_redacted: bool,
    pub forgotten: Forgotten,
    /// In the order of a commit.
    pub files: Vec<TableFile>,
}

pub struct TableFile {
    pub name: PartName,
    pub len: u64,
    /// Of all its bytes.
    pub digest: u64,
    path: PathBuf,
    file: File,
}

impl Snapshot {
    /// Finishes an interrupted commit first.
    pub fn take(layout: &Layout) -> Result<Self> {
        let mut lake = Lake::open_as_it_is(&layout.folder)?;
        let parts = lake.sound_parts()?;
        files::allow_open(parts.len() as u64);
        let descriptor = &parts.first().context("the lake holds no tables")?.descriptor;
        Ok(Self {
            writer: descriptor.writer.clone(),
            is_redacted: descriptor.settings.redaction,
            forgotten: Forgotten::read(&layout.folder)?,
            files: parts.par_iter().map(|part| TableFile::open(layout, part)).collect::<Result<_>>()?,
        })
    }
}

impl TableFile {
    fn open(layout: &Layout, part: &Part) -> Result<Self> {
        let path = layout.path_of(&part.name);
        let sum = || {
            let mut summed = Summed::new(File::open(&path)?);
            summed.skip(part.len).map(|()| summed)
        };
        let summed = sum().with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self { name: part.name.clone(), len: part.len, digest: summed.checksum().into(), path, file: summed.inner })
    }

    pub fn read(&self) -> Result<Bytes> {
        self.reading(|mut file| {
            let mut bytes = Vec::new();
            file.read_to_end(&mut bytes)?;
            ensure!(xxh3_64(&bytes) == self.digest, "it has changed since it was verified; run `turnlake check`");
            Ok(bytes.into())
        })
    }

    pub fn ids(&self) -> Result<Vec<Ids>> {
        self.reading(rows::read)
    }

    pub fn version(&self) -> Result<Version> {
        let ids = self.ids()?;
        Ok(Version { digest: self.digest, len: self.len, rows: ids.len(), keys: rows::digest_of_keys(&ids) })
    }

    /// Whether it begins with all the keys of an earlier version, as it does when rows were only added or revised.
    pub fn extends(&self, earlier: Version) -> Result<bool> {
        Ok(self.ids()?.get(..earlier.rows).is_some_and(|ids| rows::digest_of_keys(ids) == earlier.keys))
    }

    fn reading<T>(&self, read: impl FnOnce(File) -> Result<T>) -> Result<T> {
        let from_the_start = || {
            let mut file = self.file.try_clone()?;
            file.rewind()?;
            read(file)
        };
        from_the_start().with_context(|| format!("cannot read {}", self.path.display()))
    }
}
