//! The rows of a turn or a generation, which wait on disk until they are sent.
//!
//! The text of generations and tools is most of the bytes and decides nothing, so it passes the scratch lake by.
//! Their rows go through it with a note of where their text is.

use std::path::PathBuf;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::text::Excerpt;
use crate::langfuse::ids::SpanId;
use crate::model::{Generation, Rows, Tool, Turn, Usage};
use crate::spill::{Key, Link, Spill, SpillReader};

#[derive(Serialize, Deserialize)]
enum Piece {
    Turn(Box<(Turn, [Excerpt; 2])>),
    Generation(Box<Generation>),
    Tool(Box<Tool>),
    Usage(Box<Usage>),
}

/// The rows of one turn that belong to no generation, or those of one generation.
#[derive(Default)]
pub struct Bundle {
    /// With its prompt and response.
    pub turn: Option<(Turn, [Excerpt; 2])>,
    /// With its text and thinking.
    pub generation: Option<(Generation, [Excerpt; 2])>,
    /// With their input and output.
    pub tools: Vec<(Tool, [Excerpt; 2])>,
    pub usage: Vec<Usage>,
}

pub struct Texts {
    pub(super) spill: Mutex<Spill>,
    max_chars: usize,
}

pub fn key(span: SpanId) -> Key {
    Key::of_bytes(&span.0.to_le_bytes())
}

impl Texts {
    pub fn new(path: PathBuf, max_chars: usize) -> Self {
        Self { spill: Mutex::new(Spill::new(path)), max_chars }
    }

    /// Cuts each text, and leaves the note in its place.
    pub fn take_out(&self, rows: &mut Rows) -> Result<()> {
        let generations = rows.generations.iter_mut().flat_map(|row| [&mut row.text, &mut row.thinking]);
        let tools = rows.tools.iter_mut().flat_map(|row| [&mut row.input, &mut row.output]);
        let mut bytes = Vec::new();
        for text in generations.chain(tools).filter(|text| text.is_some()) {
            bytes.clear();
            postcard::to_io(&Excerpt::new(text.take(), self.max_chars, false), &mut bytes)?;
            let Link { offset, len } = self.spill.lock().store(&bytes, Link::default())?;
            *text = Some(format!("{offset}+{len}"));
        }
        Ok(())
    }

    /// Files finished rows under their generation, or else their turn.
    pub(super) fn bundle(&self, rows: Rows) -> Result<()> {
        let turns = rows.turns.into_iter().map(|mut row| {
            let texts = [row.prompt.take(), row.response.take()].map(|text| Excerpt::new(text, self.max_chars, true));
            (SpanId::of_turn(row.place.turn_id), Piece::Turn(Box::new((row, texts))))
        });
        let generations = rows
            .generations
            .into_iter()
            .map(|row| (SpanId::of_call(&row.generation_id), Piece::Generation(Box::new(row))));
        let tools = rows.tools.into_iter().map(|row| (SpanId::of_call(&row.generation_id), Piece::Tool(Box::new(row))));
        let usage = rows.usage.into_iter().map(|row| {
            let bundle = row.generation_id.as_deref().map_or(SpanId::of_turn(row.place.turn_id), SpanId::of_call);
            (bundle, Piece::Usage(Box::new(row)))
        });
        let mut bytes = Vec::new();
        turns.chain(generations).chain(tools).chain(usage).try_for_each(|(bundle, piece)| {
            bytes.clear();
            postcard::to_io(&piece, &mut bytes)?;
            self.spill.lock().push(key(bundle), &bytes)
        })
    }
}

/// Each kind of record lies roughly in order, so each has a reader of its own.
pub struct BundleReader {
    pub(super) pieces: [SpillReader; 3],
    pub(super) texts: [SpillReader; 2],
}

fn text(reader: &mut SpillReader, note: &Option<String>) -> Result<Excerpt> {
    let Some(note) = note else { return Ok(Excerpt::default()) };
    let (offset, len) = note.split_once('+').context("a staged text is missing")?;
    Ok(reader.next(&mut Link { offset: offset.parse()?, len: len.parse()? })?.unwrap_or_default())
}

impl BundleReader {
    pub fn read(&mut self, mut link: Link) -> Result<Bundle> {
        let (mut bundle, [answers, calls]) = (Bundle::default(), &mut self.texts);
        // A chain runs from usage through tools to its generation or turn.
        let mut kind = 0;
        while let Some(piece) = self.pieces[kind].next(&mut link)? {
            kind = (kind + 1).min(self.pieces.len() - 1);
            match piece {
                Piece::Turn(turn) => bundle.turn = Some(*turn),
                Piece::Generation(row) => {
                    let texts = [text(answers, &row.text)?, text(answers, &row.thinking)?];
                    bundle.generation = Some((*row, texts));
                }
                Piece::Tool(row) => {
                    let texts = [text(calls, &row.input)?, text(calls, &row.output)?];
                    bundle.tools.push((*row, texts));
                }
                Piece::Usage(usage) => bundle.usage.push(*usage),
            }
        }
        bundle.tools.sort_by(|(a, _), (b, _)| (a.started_at, &a.tool_id).cmp(&(b.started_at, &b.tool_id)));
        Ok(bundle)
    }
}
