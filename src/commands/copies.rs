//! Keeps a forgotten session out of an archive: its own files, and its lines in those of other sessions.

use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result};

use crate::archive::{Archive, Offer, Origin};
use crate::checksum::Hex;
use crate::files;
use crate::forgotten::Forgotten;
use crate::model::digest;
use crate::pipeline::{session_at, session_in_file};
use crate::scan::{is_transcript, session_in_path, transcript_of};
use crate::transcript::RecordIds;

pub fn each_line(content: impl Read, mut visit: impl FnMut(&[u8], &[RecordIds]) -> io::Result<()>) -> io::Result<()> {
    let (mut content, mut line) = (BufReader::new(content), Vec::new());
    while content.read_until(b'\n', &mut line)? > 0 {
        visit(&line, &RecordIds::of(&line))?;
        line.clear();
    }
    Ok(())
}

/// Writes all but the forgotten lines, and returns whether there were any.
pub fn leave_out(forgotten: &Forgotten, content: impl Read, to: &mut impl Write) -> io::Result<bool> {
    let is_copy = |record: &RecordIds| {
        record.session().is_some_and(|id| forgotten.has_session(id)) || record.ids().any(|id| forgotten.has_id(id))
    };
    let mut has_copies = false;
    each_line(content, |line, records| {
        // Half a line may be a copy too.
        let is_left_out = records.iter().any(is_copy)
            || has_copies && (records.is_empty() || records.iter().any(RecordIds::is_recap));
        has_copies |= is_left_out;
        if is_left_out { Ok(()) } else { to.write_all(line) }
    })?;
    to.flush().map(|()| has_copies)
}

pub fn is_forgotten(archive: &Archive, offer: &Offer) -> bool {
    let forgotten = &archive.catalog.forgotten;
    let (path, checksum) = match &offer.origin {
        Origin::Source(path) => (&**path, Hex::default()),
        Origin::Archived(_, version) => (offer.name.as_ref(), version.record.xxh3),
    };
    let by_content = || {
        if transcript_of(path) == path {
            session_at(path, || Ok(offer.open()?.0))
        } else {
            session_in_file(&transcript_of(path))
        }
    };
    let session = || session_in_path(path).or_else(by_content);
    !forgotten.is_empty()
        && (forgotten.has_file(&offer.name, checksum) || session().is_some_and(|id| forgotten.has_session(digest(&id))))
}

/// What to archive in place of a fork's transcript, if that holds lines of a forgotten session.
pub fn without_copies(archive: &Archive, offer: &Offer, number: usize) -> Result<Option<Offer>> {
    let forgotten = &archive.catalog.forgotten;
    let name = Path::new(&offer.name).file_name().unwrap_or_default().to_string_lossy();
    if forgotten.is_empty() || !offer.is_named && !is_transcript(&name) {
        return Ok(None);
    }
    // Staging meets the same error, and knows what to make of it.
    let Ok((content, stamp)) = offer.open() else { return Ok(None) };
    let path = archive.staging().join(format!("{number}.jsonl"));
    let mut file = BufWriter::new(files::create_file(&path)?);
    let has_copies = leave_out(forgotten, content, &mut file).with_context(|| files::cannot_write(&path))?;
    file.get_ref().set_modified(UNIX_EPOCH + Duration::from_nanos(stamp.modified_ns))?;
    if !has_copies {
        std::fs::remove_file(&path)?;
    }
    Ok(has_copies.then(|| Offer { origin: Origin::Source(path), ..offer.clone() }))
}
