//! Looks at the lines of a transcript without assembling them.

use std::io::{self, Read, Seek, SeekFrom};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use crate::files::{self, Links};
use crate::model::{Label, Time};
use crate::scan::{Source, is_transcript, main_transcript, session_in_path};
use crate::transcript::{Block, Body, Chunks, Line, Parser, Speech};

/// The first answer that `look` gives for any line.
fn find_in<T>(content: impl Read, mut look: impl FnMut(&Line) -> ControlFlow<T>) -> io::Result<Option<T>> {
    let (mut chunks, mut parser, mut buffer) = (Chunks::new(content, 0), Parser::new(false), Vec::new());
    loop {
        let chunk = chunks.next(&mut buffer)?;
        let found = parser.parse(&chunk).lines.iter().try_for_each(&mut look).break_value();
        if found.is_some() || chunk.is_last {
            return Ok(found);
        }
    }
}

/// The session that a file belongs to. A subagent's that lies beside the sessions names its own only inside.
pub fn session_at<R: Read>(path: &Path, open: impl FnOnce() -> io::Result<R>) -> Option<Label> {
    let named = |line: &Line| line.context.session_id.clone().map_or(ControlFlow::Continue(()), ControlFlow::Break);
    session_in_path(path).or_else(|| find_in(open().ok()?, named).ok()?)
}

pub fn session_of(source: &Source) -> Option<Label> {
    session_at(&source.path, || source.open())
}

pub fn session_in_file(path: &Path) -> Option<Label> {
    session_at(path, || Ok(files::open(path, Links::Follow)?.0))
}

/// In client 2.0, the agents that a resumed session starts with have another id on their first line.
fn is_part_of(path: &Path, session: &Label) -> bool {
    const FIRST_LINES: u64 = 4;
    let by_content = || {
        let look = |line: &Line| match line.context.session_id.as_ref() == Some(session) {
            false if line.index < FIRST_LINES => ControlFlow::Continue(()),
            is_named => ControlFlow::Break(is_named),
        };
        find_in(files::open(path, Links::Follow).ok()?.0, look).ok()?
    };
    session_in_path(path).map(|named| named == *session).or_else(by_content).unwrap_or(false)
}

/// The roots that give all of the session that a transcript belongs to: those of them that exist.
pub fn roots_of_session(transcript: &Path) -> Vec<PathBuf> {
    let session = session_in_file(transcript);
    let main = main_transcript(transcript, session.as_deref());
    let beside = main.with_file_name(".").read_dir().into_iter().flatten().flatten();
    let beside = beside.filter(|entry| is_transcript(&entry.file_name().to_string_lossy())).map(|entry| entry.path());
    let own = beside.filter(|path| *path != main && session.as_ref().is_some_and(|session| is_part_of(path, session)));
    own.chain(main.exists().then(|| main.clone())).collect()
}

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
