//! One source being read, by any number of threads.
//!
//! A thread reads a chunk under one lock, parses it under none, and assembles under another.
//! Chunks that are parsed out of order wait for the thread that brings the missing one.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Take};
use std::mem;

use parking_lot::{Condvar, Mutex};

use super::{Plan, Report, SourceRead};
use crate::files::Problem;
use crate::model::Rows;
use crate::scan::Content;
use crate::session::{Assembler, NeedsStart, Preamble, Selection};
use crate::transcript::{Chunks, Parsed, Parser, Sidecar};

/// How many parsed chunks may wait before their threads do too.
const MAX_WAITING: usize = 8;

/// What all the jobs of a run add to.
pub struct Tally<'a> {
    pub report: Report,
    pub to_read_again: Vec<Plan<'a>>,
}

pub struct Job<'a> {
    plan: Plan<'a>,
    selection: &'a Selection,
    on_progress: &'a (dyn Fn(u64) + Sync),
    reader: Mutex<Reader>,
    assembly: Mutex<Assembly<'a>>,
    has_advanced: Condvar,
}

#[derive(Default)]
struct Reader {
    chunks: Option<Chunks<Take<Content>>>,
    next: u64,
    is_done: bool,
}

/// A parsed chunk, with the file if it was the last.
type Piece = io::Result<(Parsed, Option<Content>)>;

#[derive(Default)]
struct Assembly<'a> {
    assembler: Option<Assembler<'a>>,
    waiting: BTreeMap<u64, Piece>,
    next: u64,
    lines_before: u64,
    read_until: u64,
    report: Report,
    is_over: bool,
}

enum Stop {
    NeedsStart,
    Unreadable(io::Error),
}

impl<'a> Job<'a> {
    pub fn new(plan: Plan<'a>, selection: &'a Selection, on_progress: &'a (dyn Fn(u64) + Sync)) -> Self {
        let lines_before = plan.checkpoint.map_or(0, |checkpoint| checkpoint.lines_before);
        let assembly = Mutex::new(Assembly { lines_before, read_until: plan.start(), ..Assembly::default() });
        Self { plan, selection, on_progress, reader: Mutex::default(), assembly, has_advanced: Condvar::new() }
    }

    /// Does one chunk and returns whatever rows that finished; `None` when no chunk is left.
    pub fn step(&self, parser: &mut Parser, buffer: &mut Vec<u8>, tally: &Mutex<Tally<'a>>) -> Option<Vec<Rows>> {
        let (number, piece) = self.read(parser, buffer)?;
        let mut assembly = self.assembly.lock();
        assembly.waiting.insert(number, piece);
        let mut finished = Vec::new();
        while !assembly.is_over
            && let next = assembly.next
            && let Some(piece) = assembly.waiting.remove(&next)
        {
            assembly.next += 1;
            match self.assemble(&mut assembly, piece, &mut finished) {
                Ok(()) if assembly.is_over => tally.lock().report.add(mem::take(&mut assembly.report)),
                Ok(()) => {}
                Err(stop) => {
                    assembly.is_over = true;
                    self.reader.lock().is_done = true;
                    self.report_stop(stop, &mut tally.lock());
                }
            }
        }
        self.has_advanced.notify_all();
        let is_far_ahead = |assembly: &mut Assembly| {
            !assembly.is_over && assembly.next <= number && assembly.waiting.len() > MAX_WAITING
        };
        self.has_advanced.wait_while(&mut assembly, is_far_ahead);
        Some(finished)
    }

    fn report_stop(&self, stop: Stop, Tally { report, to_read_again }: &mut Tally<'a>) {
        match stop {
            Stop::NeedsStart => to_read_again.push(self.plan.rewound()),
            // Deleted or moved since the scan; the next run will see where it went.
            Stop::Unreadable(error) if error.kind() == ErrorKind::NotFound => {}
            Stop::Unreadable(error) => report.problems.push(Problem::new(&self.plan.source.path, error)),
        }
    }

    fn read(&self, parser: &mut Parser, buffer: &mut Vec<u8>) -> Option<(u64, Piece)> {
        let mut reader = self.reader.lock();
        if reader.is_done {
            return None;
        }
        let number = reader.next;
        reader.next += 1;
        let chunk = reader
            .chunks
            .take()
            .map_or_else(|| self.open(), Ok)
            .and_then(|mut chunks| Ok((chunks.next(buffer)?, chunks)));
        let chunk = chunk.map(|(chunk, chunks)| {
            if chunk.is_last {
                return (chunk, Some(chunks.into_source().into_inner()));
            }
            reader.chunks = Some(chunks);
            (chunk, None)
        });
        reader.is_done = reader.chunks.is_none();
        drop(reader);
        let piece = chunk.and_then(|(chunk, file)| {
            (self.on_progress)(chunk.bytes.len() as u64);
            match (chunk.offset, chunk.bytes) {
                (0, [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..]) => {
                    Err(io::Error::other("it was saved as UTF-16; save it as UTF-8"))
                }
                (0, [0x1F, 0x8B, ..] | [0x28, 0xB5, 0x2F, 0xFD, ..] | [b'P', b'K', 3, 4, ..]) => {
                    Err(io::Error::other("it is compressed; unpack it first"))
                }
                _ => Ok((parser.parse(&chunk), file)),
            }
        });
        Some((number, piece))
    }

    /// Stops at the length that the scan saw, which is the one that the cursor will record.
    fn open(&self) -> io::Result<Chunks<Take<Content>>> {
        let mut file = self.plan.source.open()?;
        if self.plan.start() > 0 {
            file.seek(SeekFrom::Start(self.plan.start()))?;
        }
        Ok(Chunks::new(file.take(self.plan.bytes()), self.plan.start()))
    }

    fn assembler(&self, report: &mut Report) -> Assembler<'a> {
        let mut sidecar = Sidecar::default();
        if let Some((path, content)) = self.plan.source.open_sidecar() {
            match content.and_then(Sidecar::read) {
                Ok(Some(parsed)) => sidecar = parsed,
                Ok(None) => report.reading.add_damage(&path, 1, "not a whole JSON object"),
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => report.problems.push(Problem::new(&path, error)),
            }
        }
        let identity = self.plan.source.identity();
        let revision = self.plan.source.revision.max(self.plan.was_rewritten.into());
        let preamble = Preamble { identity, sidecar, selection: self.selection, revision };
        Assembler::new(preamble, self.plan.checkpoint)
    }

    fn assemble(&self, assembly: &mut Assembly<'a>, piece: Piece, finished: &mut Vec<Rows>) -> Result<(), Stop> {
        let (parsed, file) = piece.map_err(Stop::Unreadable)?;
        let Assembly { report, lines_before, read_until, .. } = assembly;
        let mut assembler = assembly.assembler.take().unwrap_or_else(|| self.assembler(report));
        finished.push(assembler.feed(parsed.lines, *lines_before).map_err(|NeedsStart| Stop::NeedsStart)?);
        let path = &self.plan.source.path;
        for damage in parsed.damage.into_iter().filter(|damage| damage.offset >= self.plan.reported_until) {
            report.reading.add_damage(path, *lines_before + damage.index + 1, damage.cause);
        }
        report.reading.notes.add(parsed.notes);
        *lines_before += parsed.line_count;
        *read_until = parsed.whole_until.max(*read_until);

        let Some(mut file) = file else {
            assembly.assembler = Some(assembler);
            return Ok(());
        };
        let (rows, mut outcome) = assembler.finish().map_err(|NeedsStart| Stop::NeedsStart)?;
        finished.push(rows);
        (report.reading.bytes, report.reading.orphan_results) = (self.plan.bytes(), outcome.orphan_results);
        report.reading.turns_left_out = outcome.turns_left_out;
        if report.problems.is_empty() {
            let sessions = mem::take(&mut outcome.sessions).into();
            let cursor = self.plan.cursor(&mut file, outcome, *read_until);
            report
                .read
                .insert(self.plan.source.key, SourceRead { cursor, sessions, was_whole: self.plan.start() == 0 });
        }
        assembly.is_over = true;
        Ok(())
    }
}
