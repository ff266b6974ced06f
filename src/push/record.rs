//! What this lake has put in each bucket. It is never behind a bucket: a version is announced before it is sent.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::bucket::{Etag, Object};
use crate::files;
use crate::input::Progress;
use crate::lake::PartName;

const HEADER: &[u8] = b"turnlake push 1\n";

/// One state of a table file.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Version {
    pub digest: u64,
    pub len: u64,
    pub rows: usize,
    /// A digest of its keys, in order.
    pub keys: u64,
}

#[derive(Default, Serialize, Deserialize)]
struct Entry {
    seen: Option<(Etag, Version)>,
    /// Sent since, with no word that they arrived.
    announced: Vec<Version>,
}

pub struct Record {
    path: PathBuf,
    /// That of the bucket in hand.
    address: String,
    by_address: BTreeMap<String, BTreeMap<PartName, Entry>>,
    has_changed: bool,
}

impl Record {
    pub fn read(folder: &Path, address: String, progress: &dyn Progress) -> Result<Self> {
        let path = folder.join("record");
        let stored = files::read_sealed(HEADER, &path)?;
        if let Some(fault) = stored.as_ref().err().filter(|fault| **fault != files::IS_MISSING) {
            progress.warn(&format!("{} {fault}, so the bucket's files are compared with the lake's", path.display()));
        }
        Ok(Self { path, address, by_address: stored.unwrap_or_default(), has_changed: false })
    }

    /// Tells from a listing alone. An ETag is opaque: it is no checksum where a bucket is encrypted.
    pub fn recognise(&self, name: &PartName, object: &Object) -> Option<Version> {
        let (etag, version) = self.by_address.get(&self.address)?.get(name)?.seen.as_ref()?;
        (*etag == object.etag && version.len == object.len).then_some(*version)
    }

    /// Tells from the content. Any address will do, as a bucket may have moved.
    pub fn find(&self, name: &PartName, digest: u64) -> Option<Version> {
        let entries = self.by_address.values().filter_map(|entries| entries.get(name));
        let mut versions = entries.flat_map(|entry| entry.seen.iter().map(|(_, seen)| seen).chain(&entry.announced));
        versions.find(|version| version.digest == digest).copied()
    }

    pub fn see(&mut self, name: &PartName, etag: Etag, version: Version) {
        self.entry(name).seen = Some((etag, version));
    }

    pub fn announce(&mut self, name: &PartName, version: Version) -> Result<()> {
        let announced = &mut self.entry(name).announced;
        announced.extend((!announced.contains(&version)).then_some(version));
        self.save()
    }

    pub fn settle(&mut self, name: &PartName, etag: Etag, version: Version) -> Result<()> {
        *self.entry(name) = Entry { seen: Some((etag, version)), announced: Vec::new() };
        self.save()
    }

    pub fn save(&mut self) -> Result<()> {
        if std::mem::take(&mut self.has_changed) {
            files::replace(&self.path, &files::seal(HEADER, &self.by_address)?)?;
        }
        Ok(())
    }

    fn entry(&mut self, name: &PartName) -> &mut Entry {
        self.has_changed = true;
        self.by_address.entry(self.address.clone()).or_default().entry(name.clone()).or_default()
    }
}
