//! What has gone to one destination: a log of JSON lines, replayed into memory at the start.
//!
//! It holds ids and times, and no transcript text. `docs/langfuse-delivery.md` describes the format.

use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::ids::{SpanId, hex_trace_id};
use crate::files::{self, cannot_write};
use crate::lake::Settings;
use crate::model::{Label, Time, TurnId};

const FORMAT: u64 = 1;

/// What every span of a trace repeats.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Trace {
    #[serde(with = "hex_trace_id")]
    pub id: TurnId,
    pub session_id: Label,
    pub name: Label,
    pub turn_number: i64,
}

/// Some spans of one trace.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Spans {
    pub trace: Trace,
    /// No span starts outside these.
    pub from: Time,
    pub to: Time,
    pub ids: Vec<SpanId>,
    /// Keys that only point at the trace; see [`SpanId::as_parent`] and [`SpanId::of_opener`].
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub marks: Vec<SpanId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// The server may or may not have it.
    Sending,
    Sent,
    Unsent,
    /// Its turn came from another sender.
    Foreign,
}

/// How much of the transcripts a destination has been given.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Disclosure {
    #[serde(flatten)]
    pub settings: Settings,
    pub max_chars: usize,
}

impl Disclosure {
    /// The ways in which this would give away more than `earlier`.
    pub fn looser_than(&self, earlier: &Self) -> Vec<&'static str> {
        let (is, was) = (&self.settings, &earlier.settings);
        let ways = [
            (is.content && !was.content, "--no-content"),
            (is.subagents && !was.subagents, "--no-subagents"),
            (!is.redaction && was.redaction, "redaction"),
            (!is.redaction_patterns.is_superset(&was.redaction_patterns), "other redaction patterns"),
            (is.content && self.max_chars > earlier.max_chars, "a lower --max-chars"),
        ];
        ways.into_iter().filter(|(is_looser, _)| *is_looser).map(|(_, way)| way).collect()
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Record {
    Ledger {
        format: u64,
        destination: String,
    },
    Disclosure(Disclosure),
    /// Gives spans a state. With `sending`, this opens a batch.
    Set {
        state: State,
        batch: u64,
        at: Time,
        spans: Vec<Spans>,
    },
    /// Gives those of a batch that are still `sending` a state.
    Close {
        batch: u64,
        state: State,
        at: Time,
    },
}

pub struct Known {
    pub trace: Trace,
    pub from: Time,
    pub to: Time,
    /// When a request with a span of it last ended.
    pub sent_at: Time,
    pub is_foreign: bool,
}

#[derive(Default)]
pub struct Ledger {
    /// `None` while nothing is to be written.
    log: Option<(File, PathBuf)>,
    pub disclosure: Option<Disclosure>,
    traces: Vec<Known>,
    trace_index: HashMap<TurnId, u32>,
    /// The trace of each span and mark, and the state of each span.
    keys: HashMap<SpanId, (u32, Option<State>)>,
    open_batches: HashMap<u64, Vec<SpanId>>,
    last_batch: u64,
    /// How many bytes of the log are whole lines; `None` if one of them is damaged.
    sound_bytes: Option<u64>,
}

impl Ledger {
    /// A damaged ledger reads as an empty one: half of one would send the other half again.
    pub fn read(path: &Path) -> Result<Self> {
        let mut ledger = Self { sound_bytes: Some(0), ..Self::default() };
        let mut reader = match File::open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(ledger),
            file => BufReader::new(file.with_context(|| format!("cannot read {}", path.display()))?),
        };
        let mut line = Vec::new();
        // A last line with no newline was never synced, so nothing was done on the strength of it.
        while reader.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
            let Ok(record) = serde_json::from_slice(&line) else { return Ok(Self::default()) };
            if let Record::Ledger { format, .. } = record {
                ensure!(
                    format <= FORMAT,
                    "{} has format {format}, which is newer than this turnlake; upgrade turnlake",
                    path.display()
                );
            }
            ledger.apply(record);
            ledger.sound_bytes = ledger.sound_bytes.map(|bytes| bytes + line.len() as u64);
            line.clear();
        }
        Ok(ledger)
    }

    /// Whether the log is as long as this ledger left it, so that nobody else has written to it.
    pub fn is_all_of(&self, path: &Path) -> bool {
        files::stamp(path).is_ok_and(|stamp| Some(stamp.len) == self.sound_bytes)
    }

    pub fn was_damaged(&self) -> bool {
        self.sound_bytes.is_none()
    }

    /// From here on every change is written. The caller holds the folder's lock.
    pub fn start_writing(&mut self, path: &Path, destination: &str) -> Result<()> {
        if self.was_damaged() {
            files::rename(path, &path.with_extension("damaged"))?;
        }
        let sound_bytes = self.sound_bytes.unwrap_or(0);
        if sound_bytes == 0 {
            files::create_file(path)?;
            path.ancestors().skip(1).take(2).try_for_each(files::sync)?;
        }
        let file = File::options().append(true).open(path).and_then(|file| file.set_len(sound_bytes).map(|()| file));
        self.log = Some((file.with_context(|| cannot_write(path))?, path.to_owned()));
        if sound_bytes == 0 {
            self.write(Record::Ledger { format: FORMAT, destination: destination.to_owned() })?;
        }
        // A killed run may have been sending these until a moment ago.
        let open: Vec<u64> = self.open_batches.keys().copied().collect();
        open.into_iter().try_for_each(|batch| self.close(batch, State::Sending))
    }

    pub fn disclose(&mut self, disclosure: Disclosure) -> Result<()> {
        if self.disclosure.as_ref() == Some(&disclosure) { Ok(()) } else { self.write(Record::Disclosure(disclosure)) }
    }

    /// Returns the number of the batch. Call [`Self::sync`] before acting on it.
    pub fn set(&mut self, state: State, spans: Vec<Spans>) -> Result<u64> {
        let batch = self.last_batch + 1;
        if !spans.is_empty() {
            self.write(Record::Set { state, batch, at: Time::now(), spans })?;
        }
        Ok(batch)
    }

    pub fn close(&mut self, batch: u64, state: State) -> Result<()> {
        self.write(Record::Close { batch, state, at: Time::now() })
    }

    pub fn sync(&self) -> Result<()> {
        self.log.iter().try_for_each(|(file, path)| file.sync_data().with_context(|| cannot_write(path)))
    }

    fn write(&mut self, record: Record) -> Result<()> {
        if let Some((file, path)) = &mut self.log {
            let mut line = serde_json::to_vec(&record)?;
            line.push(b'\n');
            let end = file.metadata()?.len();
            // On a full disk, half a line must not end up in the middle of the log.
            file.write_all(&line).inspect_err(|_| _ = file.set_len(end)).with_context(|| cannot_write(path))?;
            self.sound_bytes = Some(end + line.len() as u64);
        }
        self.apply(record);
        Ok(())
    }

    fn apply(&mut self, record: Record) {
        match record {
            Record::Ledger { .. } => {}
            Record::Disclosure(disclosure) => self.disclosure = Some(disclosure),
            Record::Set { state, batch, at, spans } => {
                self.last_batch = batch;
                for Spans { trace, from, to, ids, marks } in spans {
                    let index = *self.trace_index.entry(trace.id).or_insert(self.traces.len() as u32);
                    if index as usize == self.traces.len() {
                        self.traces.push(Known { trace, from, to, sent_at: Time(0), is_foreign: false });
                    }
                    let known = &mut self.traces[index as usize];
                    (known.from, known.to) = (known.from.min(from), known.to.max(to));
                    known.is_foreign |= state == State::Foreign;
                    marks.into_iter().for_each(|mark| _ = self.keys.entry(mark).or_insert((index, None)));
                    self.keys.extend(ids.iter().map(|id| (*id, (index, Some(state)))));
                    if state == State::Sending {
                        known.sent_at = at;
                        self.open_batches.entry(batch).or_default().extend(ids);
                    }
                }
            }
            Record::Close { batch, state, at } => {
                for id in self.open_batches.remove(&batch).unwrap_or_default() {
                    if let Some((index, known @ Some(State::Sending))) = self.keys.get_mut(&id) {
                        (*known, self.traces[*index as usize].sent_at) = (Some(state), at);
                    }
                }
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.traces.is_empty()
    }

    pub fn oldest(&self) -> Option<Time> {
        self.traces.iter().filter(|known| !known.is_foreign).map(|known| known.from).min()
    }

    pub fn last_batch(&self) -> u64 {
        self.last_batch
    }

    pub fn state(&self, span: SpanId) -> State {
        self.keys.get(&span).and_then(|(_, state)| *state).unwrap_or(State::Unsent)
    }

    pub fn trace(&self, id: TurnId) -> Option<&Known> {
        self.trace_index.get(&id).map(|index| &self.traces[*index as usize])
    }

    /// The trace that a span or mark was put in.
    pub fn trace_of(&self, key: SpanId) -> Option<&Known> {
        self.keys.get(&key).map(|(index, _)| &self.traces[*index as usize])
    }

    /// The spans in this state, by trace and in order of time, each with when it was last sent to.
    pub fn spans_in(&self, state: State) -> Vec<(Spans, Time)> {
        let mut by_trace: HashMap<u32, Vec<SpanId>> = HashMap::default();
        for (id, (index, _)) in self.keys.iter().filter(|(_, (_, known))| *known == Some(state)) {
            by_trace.entry(*index).or_default().push(*id);
        }
        let spans = by_trace.into_iter().map(|(index, ids)| {
            let Known { trace, from, to, sent_at, .. } = &self.traces[index as usize];
            (Spans { trace: trace.clone(), from: *from, to: *to, ids, marks: Vec::new() }, *sent_at)
        });
        let mut spans: Vec<_> = spans.collect();
        spans.sort_by_key(|(spans, _)| (spans.from, spans.trace.id));
        spans
    }
}
