//! Records that have to wait for the end of a run, kept on disk by key.
//!
//! Those of one key form a chain, so memory holds one place for each key however often it recurs.

use std::fs::File;
use std::io::{BufReader, BufWriter, Read, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use foldhash::HashMap;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::xxh3_128;

use crate::files::{cannot_write, create_file};

/// The digest of a row's key. Wide enough that two keys never share one.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key([u64; 2]);

impl Key {
    pub fn of(key: &str) -> Self {
        Self::of_bytes(key.as_bytes())
    }

    pub fn of_bytes(key: &[u8]) -> Self {
        let digest = xxh3_128(key);
        Self([digest as u64, (digest >> 64) as u64])
    }

    pub fn short(self) -> u64 {
        self.0[0]
    }
}

/// Where a record is: a row, and then the link to the key's previous record. Empty at the chain's end.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Link {
    offset: u64,
    pub len: u64,
}

const LINK_BYTES: usize = 16;

pub struct Spill {
    path: PathBuf,
    file: Option<BufWriter<File>>,
    len: u64,
    latest: HashMap<Key, Link>,
}

impl Spill {
    pub fn new(path: PathBuf) -> Self {
        Self { path, file: None, len: 0, latest: HashMap::default() }
    }

    pub fn push(&mut self, key: Key, row: &[u8]) -> Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(BufWriter::with_capacity(256 << 10, create_file(&self.path)?)),
        };
        let link = Link { offset: self.len, len: (row.len() + LINK_BYTES) as u64 };
        let previous = self.latest.insert(key, link).unwrap_or_default();
        self.len += link.len;
        let previous = [previous.offset, previous.len].map(u64::to_le_bytes);
        file.write_all(row)
            .and_then(|()| file.write_all(previous.as_flattened()))
            .with_context(|| cannot_write(&self.path))
    }

    /// Makes a key wait with no record.
    pub fn touch(&mut self, key: Key) {
        self.latest.entry(key).or_default();
    }

    /// Hands over the keys that have waited so far.
    pub fn take(&mut self) -> Result<HashMap<Key, Link>> {
        self.file.iter_mut().try_for_each(Write::flush).with_context(|| cannot_write(&self.path))?;
        Ok(std::mem::take(&mut self.latest))
    }

    /// Reading `ahead` some bytes pays if records are read in about the order in which they came.
    pub fn reader(&self, ahead: usize) -> SpillReader {
        SpillReader { path: self.path.clone(), file: None, ahead, position: 0, buffer: Vec::new() }
    }
}

pub struct SpillReader {
    path: PathBuf,
    file: Option<BufReader<File>>,
    ahead: usize,
    position: u64,
    buffer: Vec<u8>,
}

impl SpillReader {
    /// The row at `link`, which moves on to the one before.
    pub fn next<R: DeserializeOwned>(&mut self, link: &mut Link) -> Result<Option<R>> {
        if link.len == 0 {
            return Ok(None);
        }
        let mut read = || {
            let file = match &mut self.file {
                Some(file) => file,
                none => none.insert(BufReader::with_capacity(self.ahead, File::open(&self.path)?)),
            };
            self.buffer.resize(link.len as usize, 0);
            file.seek_relative(link.offset as i64 - self.position as i64)?;
            self.position = link.offset + link.len;
            file.read_exact(&mut self.buffer)?;
            let (row, previous) = self.buffer.split_at(self.buffer.len() - LINK_BYTES);
            let (offset, len) = previous.split_at(LINK_BYTES / 2);
            *link = Link { offset: u64::from_le_bytes(offset.try_into()?), len: u64::from_le_bytes(len.try_into()?) };
            anyhow::Ok(Some(postcard::from_bytes(row)?))
        };
        read().with_context(|| format!("cannot read {}", self.path.display()))
    }
}
