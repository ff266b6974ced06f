//! Which session a file belongs to, from its path or its first lines.

use std::io::{self, Read};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use crate::files::{self, Links};
use crate::model::Label;
use crate::scan::{Source, is_transcript, main_transcript, session_in_path};
use crate::transcript::{Chunks, Line, Parser};

/// The first answer that `look` gives for any line.
pub(super) fn find_in<T>(content: impl Read, mut look: impl FnMut(&Line) -> ControlFlow<T>) -> io::Result<Option<T>> {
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
