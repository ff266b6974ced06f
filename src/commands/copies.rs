//! A forgotten session's lines in the files of other sessions.

use std::io::{self, BufRead, BufReader, Read, Write};

use crate::forgotten::Forgotten;
use crate::transcript::Marks;

pub fn each_line(content: impl Read, mut visit: impl FnMut(&[u8], &[Marks]) -> io::Result<()>) -> io::Result<()> {
    let (mut content, mut line) = (BufReader::new(content), Vec::new());
    while content.read_until(b'\n', &mut line)? > 0 {
        visit(&line, &Marks::of(&line))?;
        line.clear();
    }
    Ok(())
}

/// Writes all but the forgotten lines, and returns whether there were any.
pub fn leave_out(forgotten: &Forgotten, content: impl Read, to: &mut impl Write) -> io::Result<bool> {
    let is_copy = |marks: &Marks| {
        marks.session().is_some_and(|id| forgotten.has_session(id)) || marks.ids().any(|id| forgotten.has_id(id))
    };
    let mut has_copies = false;
    each_line(content, |line, records| {
        // Half a line may be a copy too.
        let is_left_out =
            records.iter().any(is_copy) || has_copies && (records.is_empty() || records.iter().any(Marks::is_recap));
        has_copies |= is_left_out;
        if is_left_out { Ok(()) } else { to.write_all(line) }
    })?;
    to.flush().map(|()| has_copies)
}
