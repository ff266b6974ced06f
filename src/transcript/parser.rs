//! Parses the lines of a chunk, and gives the ones that fail a second chance.

use memchr::memchr;
use simd_json::{Buffers, ErrorType, INPUT_PADDING, Tape};

use super::content::Json;
use super::decode::Decoder;
use super::{CHUNK_BYTES, Chunk, Damage, Line, MAX_DEPTH, MAX_LINE_BYTES, MAX_VALUES, Notes, salvage, skim};

const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

#[derive(Default)]
pub struct Parsed {
    pub lines: Vec<Line>,
    /// Physical lines in the chunk, blank and damaged ones too.
    pub line_count: u64,
    /// The offset just past the chunk's last newline.
    pub whole_until: u64,
    pub damage: Vec<Damage>,
    pub notes: Notes,
}

/// Reuses its buffers from line to line; keep one for each thread.
pub struct Parser {
    /// simd-json unescapes in place, and a line that fails is needed again as it was.
    scratch: Vec<u8>,
    buffers: Buffers,
    tape: Option<Tape<'static>>,
    decoder: Decoder,
}

impl Parser {
    /// Without `keeps_content`, tool inputs, tool outputs and attachments are not even copied.
    pub fn new(keeps_content: bool) -> Self {
        Self { scratch: Vec::new(), buffers: new_buffers(), tape: None, decoder: Decoder::new(keeps_content) }
    }

    pub fn parse(&mut self, chunk: &Chunk) -> Parsed {
        let mut parsed = Parsed::default();
        let mut start = 0;
        self.decoder.has_time = false;
        while start < chunk.bytes.len() {
            let newline = memchr(b'\n', &chunk.bytes[start..]).map(|length| start + length);
            let end = newline.unwrap_or(chunk.bytes.len());
            let (offset, index, first) = (chunk.offset + start as u64, parsed.line_count, parsed.lines.len());
            match self.physical_line(&chunk.bytes[start..end], newline.is_some(), &mut parsed.lines) {
                Ok(()) => {}
                Err(_) if newline.is_none() && end - start <= MAX_LINE_BYTES => {
                    self.decoder.notes.unfinished_lines += 1
                }
                Err(cause) => parsed.damage.push(Damage { offset, index, cause }),
            }
            for (place, line) in parsed.lines[first..].iter_mut().enumerate() {
                (line.offset, line.index, line.leads) = (offset, index, place == 0);
            }
            parsed.line_count += 1;
            start = end + 1;
            if newline.is_some() {
                parsed.whole_until = chunk.offset + start as u64;
            }
        }
        if self.scratch.capacity() > 8 * CHUNK_BYTES {
            (self.scratch, self.buffers, self.tape) = (Vec::new(), new_buffers(), None);
        }
        parsed.notes = std::mem::take(&mut self.decoder.notes);
        parsed
    }

    fn physical_line(&mut self, bytes: &[u8], is_finished: bool, lines: &mut Vec<Line>) -> Result<(), &'static str> {
        if bytes.len() > MAX_LINE_BYTES {
            return Err("longer than the limit of 128 MiB");
        }
        if bytes.len() > MAX_VALUES && skim::count_values(bytes) > MAX_VALUES {
            return Err("more than the limit of 4 million JSON values");
        }
        let bytes = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes).trim_ascii();
        if bytes.is_empty() {
            return Ok(());
        }
        self.decoder.notes.lines += 1;
        if is_finished && self.decoder.has_time && skim::is_bookkeeping(bytes) {
            return Ok(());
        }
        let shortened = is_finished.then(|| skim::result_copy(bytes)).flatten().and_then(|copy| {
            let is_own_field = |record: Json| record.get("toolUseResult").is_true() && record.get("uuid").exists();
            self.record(&[&bytes[..copy.start], b"true", &bytes[copy.end..]], &is_own_field).ok()
        });
        match shortened.map_or_else(|| self.record(&[bytes], &|_| true), Ok) {
            Ok(line) => {
                lines.extend(line);
                Ok(())
            }
            Err(Refusal::TooDeep) => Err("nested deeper than the limit of 512"),
            Err(Refusal::NotARecord) => self.damaged_line(bytes, lines),
        }
    }

    #[cold]
    fn damaged_line(&mut self, bytes: &[u8], lines: &mut Vec<Line>) -> Result<(), &'static str> {
        let mended = salvage::mend(bytes);
        let (objects, mut is_whole) = salvage::whole_objects(&mended);
        let mut has_records = false;
        for object in objects {
            // After a tear, an object may be a piece of the torn record. Only records name a session.
            let is_record = |record: Json| !object.follows_tear || record.get("sessionId").exists();
            let record = self.record(&[object.text.as_bytes()], &is_record);
            is_whole &= record.is_ok();
            has_records |= record.is_ok();
            lines.extend(record.ok().flatten());
        }
        match (is_whole, has_records) {
            (true, true) => {
                self.decoder.notes.repaired_lines += 1;
                Ok(())
            }
            (true, false) => Err("nothing but NUL bytes"),
            (false, true) => Err("a torn record; the whole ones on this line were kept"),
            (false, false) => Err("not a whole JSON object"),
        }
    }

    /// Parses the pieces as one text. `None` for a record that nothing needs.
    fn record(&mut self, pieces: &[&[u8]], is_record: &dyn Fn(Json) -> bool) -> Result<Option<Line>, Refusal> {
        self.scratch.clear();
        let length: usize = pieces.iter().map(|piece| piece.len()).sum();
        self.scratch.reserve(length + INPUT_PADDING);
        pieces.iter().for_each(|piece| self.scratch.extend_from_slice(piece));
        self.scratch.extend_from_slice(&[0; INPUT_PADDING]);
        let mut tape = self.tape.take().unwrap_or_else(Tape::null).reset();
        let line = match simd_json::fill_tape_padded(&mut self.scratch, length, &mut self.buffers, &mut tape) {
            Ok(()) if tape.as_value().is_object() && is_record(Json(tape.as_value())) => {
                Ok(self.decoder.line(Json(tape.as_value())))
            }
            Err(error) if *error.error() == ErrorType::DepthLimitExceeded => Err(Refusal::TooDeep),
            _ => Err(Refusal::NotARecord),
        };
        self.tape = Some(tape.reset());
        line
    }
}

enum Refusal {
    TooDeep,
    NotARecord,
}

fn new_buffers() -> Buffers {
    Buffers::with_max_depth(4096, MAX_DEPTH)
}
