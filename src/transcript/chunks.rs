//! Cuts a stream into runs of whole lines.

use std::io::{self, Read};

use memchr::{memchr, memrchr};

use super::MAX_LINE_BYTES;

/// Small enough to stay in a core's cache between reading and parsing.
pub const CHUNK_BYTES: usize = 256 << 10;

pub struct Chunk<'a> {
    pub bytes: &'a [u8],
    pub offset: u64,
    /// Only the last chunk can end without a newline.
    pub is_last: bool,
}

pub struct Chunks<R> {
    source: R,
    /// Where the next chunk starts.
    offset: u64,
    /// The start of a line that the previous chunk did not finish.
    carried: Vec<u8>,
}

impl<R: Read> Chunks<R> {
    pub fn new(source: R, offset: u64) -> Self {
        Self { source, offset, carried: Vec::new() }
    }

    pub fn into_source(self) -> R {
        self.source
    }

    /// Of a line over the limit, only enough is kept for the parser to refuse it.
    pub fn next<'a>(&mut self, buffer: &'a mut Vec<u8>) -> io::Result<Chunk<'a>> {
        if buffer.len() > 8 * CHUNK_BYTES {
            *buffer = Vec::new();
        }
        let mut filled = self.carried.len();
        if buffer.len() < filled {
            buffer.resize(filled, 0);
        }
        buffer[..filled].copy_from_slice(&self.carried);
        let mut dropped = 0;
        let (end, is_last) = loop {
            let start = filled;
            let is_overlong = start > MAX_LINE_BYTES;
            filled += self.fill(buffer, start)?;
            let fresh = &buffer[start..filled];
            if fresh.len() < CHUNK_BYTES && !is_overlong || fresh.is_empty() {
                break (filled, true);
            }
            match if is_overlong { memchr(b'\n', fresh) } else { memrchr(b'\n', fresh) } {
                Some(newline) => break (start + newline + 1, false),
                None if is_overlong => (dropped, filled) = (dropped + fresh.len(), start),
                None => {}
            }
        };
        self.carried.clear();
        self.carried.extend_from_slice(&buffer[end..filled]);
        let offset = self.offset;
        self.offset += (end + dropped) as u64;
        Ok(Chunk { bytes: &buffer[..end], offset, is_last })
    }

    /// Reads up to a chunk's worth into `buffer` at `start`.
    fn fill(&mut self, buffer: &mut Vec<u8>, start: usize) -> io::Result<usize> {
        if buffer.len() < start + CHUNK_BYTES {
            buffer.resize(start + CHUNK_BYTES, 0);
        }
        let window = &mut buffer[start..start + CHUNK_BYTES];
        let mut count = 0;
        while count < window.len() {
            match self.source.read(&mut window[count..])? {
                0 => break,
                read => count += read,
            }
        }
        Ok(count)
    }
}
