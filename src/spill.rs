//! Records that have to wait for the end of a run, kept on disk by key.
//!
//! Those of one key form a chain, so memory holds one place for each key however often it recurs.

use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use foldhash::HashMap;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::xxh3_128;

use crate::files::{cannot_write, create_file, read_at};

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
    pub offset: u64,
    pub len: u64,
}

const LINK_BYTES: usize = 16;
const READ_AHEAD: u64 = 32 << 10;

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
        let previous = self.latest.insert(key, self.next_link(row)).unwrap_or_default();
        self.store(row, previous).map(drop)
    }

    /// For a record that is found by its link, and not by a key.
    pub fn store(&mut self, row: &[u8], previous: Link) -> Result<Link> {
        let link = self.next_link(row);
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(BufWriter::with_capacity(256 << 10, create_file(&self.path)?)),
        };
        self.len += link.len;
        let previous = [previous.offset, previous.len].map(u64::to_le_bytes);
        file.write_all(row)
            .and_then(|()| file.write_all(previous.as_flattened()))
            .with_context(|| cannot_write(&self.path))
            .map(|()| link)
    }

    fn next_link(&self, row: &[u8]) -> Link {
        Link { offset: self.len, len: (row.len() + LINK_BYTES) as u64 }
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

    pub fn reader(&self) -> SpillReader {
        SpillReader { path: self.path.clone(), file: None, window: Vec::new(), window_start: 0, read_until: 0 }
    }
}

pub struct SpillReader {
    path: PathBuf,
    file: Option<File>,
    window: Vec<u8>,
    window_start: u64,
    /// The end of the record that was read last.
    read_until: u64,
}

impl SpillReader {
    /// The row at `link`, which moves on to the one before.
    pub fn next<R: DeserializeOwned>(&mut self, link: &mut Link) -> Result<Option<R>> {
        if link.len == 0 {
            return Ok(None);
        }
        let mut read = || {
            let record = self.record(*link)?;
            let (row, previous) = record.split_at(record.len() - LINK_BYTES);
            let (offset, len) = previous.split_at(LINK_BYTES / 2);
            *link = Link { offset: u64::from_le_bytes(offset.try_into()?), len: u64::from_le_bytes(len.try_into()?) };
            anyhow::Ok(Some(postcard::from_bytes(row)?))
        };
        read().with_context(|| format!("cannot read {}", self.path.display()))
    }

    fn record(&mut self, Link { offset, len }: Link) -> io::Result<&[u8]> {
        if offset < self.window_start || offset + len > self.window_start + self.window.len() as u64 {
            let file = match &mut self.file {
                Some(file) => file,
                none => none.insert(File::open(&self.path)?),
            };
            // Reading ahead pays only while records are read in about the order in which they came.
            let is_in_order = offset.wrapping_sub(self.read_until) < READ_AHEAD / 8;
            self.window.resize((len + if is_in_order { READ_AHEAD } else { 0 }) as usize, 0);
            let count = read_at(file, &mut self.window, offset)?;
            self.window.truncate(count);
            self.window_start = offset;
        }
        self.read_until = offset + len;
        self.window[(offset - self.window_start) as usize..].get(..len as usize).ok_or(ErrorKind::UnexpectedEof.into())
    }
}
