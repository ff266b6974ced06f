//! How a transcript ends, for a hook that waits for its last line.

use std::io::{self, Seek, SeekFrom};
use std::ops::ControlFlow;
use std::path::Path;

use super::peek::find_in;
use crate::files::{self, Links};
use crate::model::Time;
use crate::transcript::{Block, Body, Speech};

/// Where a thread stands that was said to have stopped.
#[derive(Default)]
pub struct Ending {
    /// The latest time before it went on, if it did.
    pub at: Option<Time>,
    pub is_answered: bool,
    pub has_gone_on: bool,
}

/// For a stop that was reported at a time when the file had a length. Clients write their lines a little late.
pub fn ending_of(path: &Path, reported_at: Time, len: u64) -> io::Result<Ending> {
    const TAIL_BYTES: u64 = 1 << 20;
    let unwritten = Some(reported_at.plus(-2 * Time::SECOND))..=Some(reported_at);
    let (mut file, mut ending) = (files::open(path, Links::Follow)?.0, Ending::default());
    let start = file.seek(SeekFrom::Start(len.saturating_sub(TAIL_BYTES)))?;
    let mut before_late_prompt = None;
    let next_words = find_in(file, |line| {
        match &line.body {
            Body::Speech(_) if start + line.offset >= len && !unwritten.contains(&line.at) => {
                return ControlFlow::Break(());
            }
            Body::Reply(reply) => {
                ending.is_answered = matches!(reply.blocks.last(), Some(Block::Text(_)))
                    && reply.stop_reason.as_deref().is_some_and(|reason| reason != "tool_use");
            }
            Body::Notice(_) | Body::Speech(Speech::Interrupt) => ending.is_answered = true,
            Body::Speech(Speech::Prompt(..)) if start + line.offset >= len && ending.is_answered => {
                (before_late_prompt, ending.is_answered) = (ending.at, false)
            }
            Body::Speech(Speech::Prompt(..)) | Body::Results(..) => ending.is_answered = false,
            _ => {}
        }
        ending.at = ending.at.max(line.at);
        ControlFlow::Continue(())
    })?;
    // With no answer, that was the start of the next turn and not all of the stopped one.
    let at = before_late_prompt.filter(|_| !ending.is_answered).or(ending.at);
    Ok(Ending { at, has_gone_on: next_words.is_some(), ..ending })
}
