//! One transcript, wherever it is kept.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use super::{Identity, names};
use crate::archive::Packed;
use crate::files::{self, Links, Stamp};

/// The digest of a path. Stored state holds these, since a path may name what a user redacts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SourceKey([u8; 16]);

impl SourceKey {
    pub(super) fn of(path: &Path) -> Self {
        Self(xxh3_128(path.as_os_str().as_encoded_bytes()).to_le_bytes())
    }
}

#[derive(Clone)]
pub struct Source {
    /// For a version in an archive, where its original was.
    pub path: PathBuf,
    pub key: SourceKey,
    /// Of the root that it was found under.
    pub root: SourceKey,
    pub stamp: Stamp,
    /// Of the `.meta.json` beside a subagent's transcript, if there is one.
    pub sidecar: Option<Stamp>,
    /// How many versions of it in archives precede it.
    pub revision: u32,
    pub(super) archived: Option<Box<Archived>>,
}

#[derive(Clone)]
pub(super) struct Archived {
    pub transcript: ArchivedFile,
    pub sidecar: Option<ArchivedFile>,
}

#[derive(Clone)]
pub(super) struct ArchivedFile {
    pub path: PathBuf,
    pub version: u32,
}

pub enum Content {
    Plain(File),
    /// Cannot seek.
    Packed(Box<dyn Read + Send>),
}

impl Read for Content {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Plain(file) => file.read(buffer),
            Self::Packed(reader) => reader.read(buffer),
        }
    }
}

impl Seek for Content {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        match self {
            Self::Plain(file) => file.seek(to),
            Self::Packed(_) => Err(ErrorKind::Unsupported.into()),
        }
    }
}

fn open(path: &Path, archived: Option<&ArchivedFile>) -> io::Result<Content> {
    let Some(ArchivedFile { path, version }) = archived else {
        return Ok(Content::Plain(files::open(path, Links::Follow)?.0));
    };
    let unpack = || match Packed::open(path)? {
        packed if packed.record.version == *version => Ok(Content::Packed(Box::new(packed.unpack()?))),
        // A run of `archive` has set it aside since it was listed.
        _ => Err(io::Error::from(ErrorKind::NotFound)),
    };
    unpack().map_err(|error| io::Error::new(error.kind(), format!("its copy {}: {error}", path.display())))
}

impl Source {
    pub fn identity(&self) -> Identity {
        names::identify(&self.path)
    }

    pub fn open(&self) -> io::Result<Content> {
        open(&self.path, self.archived.as_ref().map(|archived| &archived.transcript))
    }

    pub fn open_sidecar(&self) -> Option<(PathBuf, io::Result<Content>)> {
        let path = self.sidecar.and_then(|_| names::sidecar_of(&self.path))?;
        let content = open(&path, self.archived.as_ref().and_then(|archived| archived.sidecar.as_ref()));
        Some((path, content))
    }
}
