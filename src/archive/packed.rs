//! One archived file: zstd frames, and then a frame that `zstd -d` skips, with a [`Record`].

use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;
use zstd::zstd_safe::{CCtx, ResetDirective};

use super::FORMAT;
use crate::checksum::{self, Hex, Summed};
use crate::files::{self, Links};
use crate::model::Label;

const LEVEL: i32 = 3;
const SKIPPABLE_FRAME: u32 = 0x184D_2A5A;
/// The magic number and length before the record, and its checksum and length after it.
const HEAD_BYTES: usize = 8;
const TAIL_BYTES: usize = 12;
const MAX_RECORD_BYTES: u64 = 64 << 10;

/// All that an archived file says about itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub format: u64,
    /// The folder that its tree is a copy of.
    pub root: Label,
    pub version: u32,
    /// It was given as a ROOT, and so is a transcript whatever its name.
    pub is_named: bool,
    pub size: u64,
    pub modified_ns: u64,
    pub xxh3: Hex,
    pub frames_xxh3: Hex,
}

impl Record {
    pub fn modified(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_nanos(self.modified_ns)
    }

    fn to_frame(&self) -> io::Result<Vec<u8>> {
        let json = serde_json::to_vec(self)?;
        let [magic, frame_len, json_len] =
            [SKIPPABLE_FRAME, (json.len() + TAIL_BYTES) as u32, json.len() as u32].map(u32::to_le_bytes);
        Ok([&magic[..], &frame_len, &json, &xxh3_64(&json).to_le_bytes(), &json_len].concat())
    }
}

fn damaged(cause: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, cause)
}

pub struct Packed {
    file: File,
    frames_len: u64,
    pub record: Record,
}

impl Packed {
    /// Reads only the record.
    pub fn open(path: &Path) -> io::Result<Self> {
        let (mut file, stamp) = files::open(path, Links::Follow)?;
        let mut tail = |len: u64| {
            let start = stamp.len.checked_sub(len).filter(|_| len <= MAX_RECORD_BYTES);
            file.seek(SeekFrom::Start(start.ok_or_else(|| damaged("its end is cut off or damaged"))?))?;
            let mut bytes = vec![0; len as usize];
            file.read_exact(&mut bytes).map(|()| bytes)
        };
        let json_len = tail(4)?.first_chunk().copied().map_or(0, u32::from_le_bytes);
        let frame = tail(u64::from(json_len) + (HEAD_BYTES + TAIL_BYTES) as u64)?;
        let record = serde_json::from_slice::<Record>(&frame[HEAD_BYTES..frame.len() - TAIL_BYTES]).ok();
        let record = record.filter(|record| record.to_frame().is_ok_and(|expected| expected == frame));
        let record = record.ok_or_else(|| damaged("its end is cut off or damaged"))?;
        Ok(Self { file, frames_len: stamp.len - frame.len() as u64, record })
    }

    /// Copies the frames, and fails if they are not as they were written.
    pub fn copy_frames(&mut self, to: &mut impl Write) -> io::Result<()> {
        self.file.rewind()?;
        let mut frames = Summed::new((&self.file).take(self.frames_len));
        checksum::copy(&mut frames, to, self.frames_len)?;
        (frames.checksum() == self.record.frames_xxh3).then_some(()).ok_or_else(|| damaged("its checksum is wrong"))
    }

    /// The original bytes. The frames are verified first, so that no damaged byte is ever handed out.
    pub fn unpack(mut self) -> io::Result<impl Read + Send + use<>> {
        self.copy_frames(&mut io::sink())?;
        self.file.rewind()?;
        let capacity = self.frames_len.min(128 << 10) as usize;
        zstd::Decoder::with_buffer(BufReader::with_capacity(capacity, self.file.take(self.frames_len)))
    }

    /// Writes out the original bytes, and fails if they are not those that were archived.
    pub fn unpack_to(self, to: &mut impl Write) -> io::Result<()> {
        let expected = (self.record.size, self.record.xxh3);
        let mut content = Summed::new(self.unpack()?);
        checksum::copy(&mut content, to, expected.0)?;
        ((content.len, content.checksum()) == expected).then_some(()).ok_or_else(|| damaged("its checksum is wrong"))
    }
}

/// Reuses its tables from file to file; keep one for each thread.
pub struct Packer {
    context: CCtx<'static>,
    threads: u32,
}

impl Packer {
    /// With `threads`, each file is compressed on that many threads of zstd's own.
    pub fn new(threads: Option<usize>) -> Self {
        Self { context: CCtx::create(), threads: threads.unwrap_or(0) as u32 }
    }

    /// Adds one frame with what `content` has left of `record.size` bytes, and then the record.
    ///
    /// `frames` already holds those of the bytes that `content` has passed.
    pub fn finish(
        &mut self,
        mut frames: Summed<File>,
        content: &mut Summed<impl Read>,
        mut record: Record,
    ) -> io::Result<Record> {
        let rest = record.size - content.len;
        if rest > 0 || frames.len == 0 {
            self.context.reset(ResetDirective::SessionOnly).map_err(|_| ErrorKind::OutOfMemory)?;
            let mut encoder = zstd::Encoder::with_context(&mut frames, &mut self.context);
            encoder.set_parameter(zstd::zstd_safe::CParameter::CompressionLevel(LEVEL))?;
            encoder.multithread(self.threads)?;
            encoder.include_checksum(true)?;
            encoder.set_pledged_src_size(Some(rest))?;
            checksum::copy(&mut content.take(rest), &mut encoder, rest)?;
            if content.len < record.size {
                return Err(ErrorKind::UnexpectedEof.into());
            }
            encoder.finish()?;
        }
        (record.format, record.xxh3, record.frames_xxh3) = (FORMAT, content.checksum(), frames.checksum());
        frames.inner.write_all(&record.to_frame()?)?;
        // `zstd -d` hands this on to the file that it writes.
        frames.inner.set_modified(record.modified())?;
        Ok(record)
    }
}
