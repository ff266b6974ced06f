//! The checksum that each table file carries in its own footer, and that covers every byte of it.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

use anyhow::{Context, Result, ensure};
use memchr::memmem;
use parquet::file::metadata::KeyValue;

use crate::checksum::Summed;

const KEY: &str = "turnlake.xxh3";
/// Stands for the checksum while that is worked out.
const BLANK: &str = "0000000000000000";

pub fn placeholder() -> KeyValue {
    KeyValue::new(KEY.to_owned(), BLANK.to_owned())
}

/// Where the digits are in the end of a file. Thrift puts a field's tag and length before them.
fn digits_in(end: &mut [u8]) -> Option<&mut [u8]> {
    let start = memmem::rfind(end, KEY.as_bytes())? + KEY.len() + 2;
    end.get_mut(start..start + BLANK.len())
}

fn digits_of<T>(summed: &Summed<T>) -> String {
    format!("{:016x}", u64::from(summed.checksum()))
}

/// Passes a file's bytes on, but for those after [`Self::hold_back`].
pub struct Sealer {
    file: Summed<File>,
    footer: Option<Vec<u8>>,
}

impl Sealer {
    pub fn new(file: File) -> Self {
        Self { file: Summed::new(file), footer: None }
    }

    pub fn hold_back(&mut self) {
        self.footer = Some(Vec::new());
    }

    /// Writes what was held back, with the checksum in it.
    pub fn finish(&mut self) -> Result<()> {
        let mut footer = self.footer.take().unwrap_or_default();
        self.file.add(&footer);
        digits_in(&mut footer).context("the footer has no checksum")?.copy_from_slice(digits_of(&self.file).as_bytes());
        Ok(self.file.inner.write_all(&footer)?)
    }
}

impl Write for Sealer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.footer {
            Some(footer) => footer.write(bytes),
            None => self.file.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

pub fn verify(mut file: File) -> Result<()> {
    /// The pairs of keys and values come last in a footer, but for a few bytes for each column.
    const END_BYTES: u64 = 4 << 10;
    let body_len = file.seek(SeekFrom::End(0))?.saturating_sub(END_BYTES);
    file.rewind()?;
    let (mut summed, mut end) = (Summed::new(file), Vec::new());
    summed.skip(body_len)?;
    summed.inner.read_to_end(&mut end)?;
    let digits = digits_in(&mut end).context("its checksum is damaged")?;
    let stored = digits.to_vec();
    digits.copy_from_slice(BLANK.as_bytes());
    summed.add(&end);
    ensure!(stored == digits_of(&summed).as_bytes(), "its checksum is wrong");
    Ok(())
}
