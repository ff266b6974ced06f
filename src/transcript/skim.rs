//! Finds what need not be parsed, which is half of a transcript's bytes or more.
//!
//! A quote inside a string is escaped, so a key with its quotes is always a real key. Nothing is
//! left out that could hide a second record, as after a torn write; when in doubt, all is parsed.

use std::ops::Range;
use std::sync::LazyLock;

use memchr::memmem::{Finder, FinderRev};
use memchr::{memchr, memrchr};

/// Below this, looking for the copy of a result costs more than parsing it.
const MIN_COPY_BYTES: usize = 1024;
/// The fields before or after a record's payload fit in this.
const ENVELOPE_BYTES: usize = 1024;

static SESSION_ID: LazyLock<Finder> = LazyLock::new(|| Finder::new("\"sessionId\":"));
static ANY_ID: LazyLock<Finder> = LazyLock::new(|| Finder::new("Id\":"));
static PARENT_UUID: LazyLock<Finder> = LazyLock::new(|| Finder::new("\"parentUuid\":"));
static OTHER_TOOL_FIELD: LazyLock<Finder> = LazyLock::new(|| Finder::new(r#","tool"#));
static ATTACHMENT: LazyLock<FinderRev> = LazyLock::new(|| FinderRev::new(r#","type":"attachment","#));
static AFTER_COPY: LazyLock<Finder> = LazyLock::new(|| Finder::new(r#","sourceToolAssistantUUID":"#));
static RESULT_COPY: LazyLock<Finder> = LazyLock::new(|| Finder::new("\"toolUseResult\":"));

/// Whether the line is one bookkeeping record of a bulky kind.
pub fn is_bookkeeping(line: &[u8]) -> bool {
    let Some(payload) = line.get(1..line.len().min(ENVELOPE_BYTES)).and_then(|start| memchr(b'{', start)) else {
        return false;
    };
    let (head, payload) = line.split_at(payload + 1);
    let starts = |text: &[u8], starts: &[&str]| starts.iter().any(|start| text.starts_with(start.as_bytes()));
    let own_id = if head.ends_with(br#""type":"progress","data":"#)
        && starts(payload, &[r#"{"type":"hook_"#, r#"{"type":"bash_"#])
        || starts(head, &[r#"{"type":"api-request-shape""#, r#"{"type":"api-request-blob""#])
    {
        SESSION_ID.find(head)
    } else if head.ends_with(br#","attachment":"#)
        && starts(payload, &[r#"{"type":""#])
        && !starts(payload, &[r#"{"type":"queued_"#, r#"{"type":"model_call"#])
    {
        let tail = memrchr(b'{', line).and_then(|brace| Some(brace + ATTACHMENT.rfind(&line[brace..])?));
        tail.and_then(|tail| Some(tail + SESSION_ID.find(&line[tail..])?))
    } else {
        None
    };
    own_id.is_some_and(|own| line.ends_with(b"}") && SESSION_ID.find_iter(line).all(|place| place == own))
}

/// Where the value of `toolUseResult` seems to be, if it is large and names no agent or run.
///
/// It is a second copy of a tool's result. The caller has to check that it is the record's own field.
pub fn result_copy(line: &[u8]) -> Option<Range<usize>> {
    let start = RESULT_COPY.find(line.get(..line.len().checked_sub(MIN_COPY_BYTES)?)?)? + RESULT_COPY.needle().len();
    let envelope = line.len().saturating_sub(ENVELOPE_BYTES).max(start);
    let end = match AFTER_COPY.find_iter(&line[envelope..]).last() {
        Some(place) => envelope + place,
        // Older clients wrote it last.
        None if line.ends_with(b"}}") && line[..start].ends_with(br#"Z","toolUseResult":"#) => line.len() - 1,
        None => return None,
    };
    let copy = &line[start..end];
    let has_other_fields = OTHER_TOOL_FIELD.find(&copy[copy.len().saturating_sub(256)..]).is_some();
    (!has_other_fields && ANY_ID.find(copy).is_none() && PARENT_UUID.find(copy).is_none()).then_some(start..end)
}

/// About how many keys and values a line has, without parsing it.
#[cold]
pub fn count_values(line: &[u8]) -> usize {
    let (mut count, mut is_in_string, mut bytes) = (0, false, line.iter());
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => is_in_string = !is_in_string,
            b'\\' => _ = bytes.next(),
            b',' | b':' | b'[' | b'{' if !is_in_string => count += 1,
            _ => {}
        }
    }
    count
}
