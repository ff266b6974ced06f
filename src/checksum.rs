//! XXH3 checksums of whatever passes through a reader or a writer.

use std::io::{self, Read, Write};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3Default;

/// A 64-bit digest that is stored as 16 hex digits, as `xxhsum -H3` prints it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Hex(#[serde(with = "hex")] [u8; 8]);

impl From<u64> for Hex {
    fn from(digest: u64) -> Self {
        Self(digest.to_be_bytes())
    }
}

impl From<Hex> for u64 {
    fn from(Hex(bytes): Hex) -> Self {
        Self::from_be_bytes(bytes)
    }
}

pub struct Summed<T> {
    pub inner: T,
    pub len: u64,
    hasher: Xxh3Default,
}

impl<T> Summed<T> {
    pub fn new(inner: T) -> Self {
        Self { inner, len: 0, hasher: Xxh3Default::new() }
    }

    pub fn add(&mut self, bytes: &[u8]) {
        self.hasher.update(bytes);
        self.len += bytes.len() as u64;
    }

    pub fn checksum(&self) -> Hex {
        self.hasher.digest().into()
    }
}

impl<R: Read> Summed<R> {
    /// Reads up to `len` bytes for their checksum alone.
    pub fn skip(&mut self, len: u64) -> io::Result<()> {
        copy(&mut self.take(len), &mut io::sink(), len)
    }
}

/// [`io::copy`] with a buffer that suits about `len` bytes.
pub fn copy(from: &mut impl Read, to: &mut impl Write, len: u64) -> io::Result<()> {
    io::copy(&mut io::BufReader::with_capacity(len.clamp(8 << 10, 256 << 10) as usize, from), to).map(drop)
}

impl<R: Read> Read for Summed<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.inner.read(buffer).inspect(|count| self.add(&buffer[..*count]))
    }
}

impl<W: Write> Write for Summed<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.inner.write(bytes).inspect(|count| self.add(&bytes[..*count]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}
