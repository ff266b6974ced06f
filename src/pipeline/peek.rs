//! Looks at the lines of a transcript without assembling them.

use std::io::{self, Read};
use std::ops::ControlFlow;
use std::path::Path;

use crate::model::Label;
use crate::scan::{Source, session_in_path};
use crate::transcript::{Chunks, Line, Parser};

/// The first answer that `look` gives for any line.
pub fn find_in<T>(content: impl Read, mut look: impl FnMut(&Line) -> ControlFlow<T>) -> io::Result<Option<T>> {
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
