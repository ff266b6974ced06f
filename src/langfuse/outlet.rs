//! Where batches go, and what the ledger is told before and after each.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use anyhow::{Context, Result, bail};
use foldhash::{HashMap, HashSet};
use parking_lot::{Mutex, RwLock};
use serde::Serialize;

use super::ids::SpanId;
use super::ledger::{Ledger, State};
use super::server::{Posted, Server};
use super::wire::{Item, Protocol};
use crate::files;
use crate::model::{Label, Time, TurnId};

/// So many requests in a row with an unclear outcome end the run.
const MAX_UNCLEAR: u32 = 9;
/// So many new observations refused in a row mean that the fault is not in them.
const MAX_REFUSED: u32 = 20;

pub enum Target<'a> {
    Server(&'a Server<'a>),
    Folder {
        folder: &'a Path,
        state: &'a Path,
    },
    /// A dry run.
    Nowhere,
}

/// What a run has put out, whether or not its arrival is certain yet.
#[derive(Default, Serialize)]
pub struct Volume {
    pub sessions: usize,
    pub traces: usize,
    pub observations: u64,
    pub requests: u64,
    /// Before compression.
    pub bytes: u64,
    pub secrets_redacted: u64,
    #[serde(skip)]
    pub span: Option<(Time, Time)>,
    /// The traces that had no observation at the destination before.
    pub new_traces: usize,
}

#[derive(Default)]
pub struct Tally {
    pub volume: Volume,
    traces: HashSet<TurnId>,
    sessions: HashSet<Label>,
    /// Observations that the server will not take, each with its trace and the reason.
    pub refused: HashMap<SpanId, (TurnId, String)>,
    /// The observations of requests with an unclear outcome, so that a second try counts once.
    unclear: HashSet<SpanId>,
}

pub struct Outlet<'a> {
    target: Target<'a>,
    protocol: Protocol,
    ledger: &'a RwLock<Ledger>,
    pub tally: Mutex<Tally>,
    unclear_in_a_row: AtomicU32,
    refused_in_a_row: AtomicU32,
    needs_a_witness: AtomicBool,
}

impl<'a> Outlet<'a> {
    pub fn new(target: Target<'a>, protocol: Protocol, ledger: &'a RwLock<Ledger>) -> Self {
        let needs_a_witness = AtomicBool::new(
            matches!(target, Target::Server(server) if !ledger.read().oldest().is_some_and(|oldest| server.may_hide(oldest))),
        );
        Self {
            target,
            protocol,
            ledger,
            tally: Mutex::default(),
            unclear_in_a_row: 0.into(),
            refused_in_a_row: 0.into(),
            needs_a_witness,
        }
    }

    pub fn send(&self, items: &[Item]) -> Result<()> {
        let new_traces = {
            let ledger = self.ledger.read();
            items.iter().map(|item| item.trace.id).filter(|id| ledger.trace(*id).is_none()).collect::<HashSet<_>>()
        };
        {
            let tally = &mut *self.tally.lock();
            tally.volume.new_traces += new_traces.into_iter().filter(|id| tally.traces.insert(*id)).count();
        }
        match self.target {
            Target::Nowhere => self.count(items, |_| true),
            Target::Folder { folder, state } => self.write(items, folder, state)?,
            // Once one old span can be read back, it is known that old spans are not hidden. It goes
            // alone, so that no single failure can take both it and the rest.
            Target::Server(server)
                if items.len() > 1
                    && server.may_hide(items[0].start)
                    && self.needs_a_witness.swap(false, Ordering::Relaxed) =>
            {
                self.post(server, &items[..1])?;
                self.post(server, &items[1..])?;
            }
            Target::Server(server) => self.post(server, items)?,
        }
        Ok(())
    }

    fn post(&self, server: &Server, items: &[Item]) -> Result<()> {
        let body = self.protocol.body(items)?;
        let batch = self.ledger.write().set(State::Sending, Item::spans(items))?;
        self.ledger.read().sync()?;
        let close = |state| self.ledger.write().close(batch, state);
        match server.post(self.protocol, body) {
            Posted::Taken(failures) => {
                [&self.unclear_in_a_row, &self.refused_in_a_row]
                    .into_iter()
                    .for_each(|count| count.store(0, Ordering::Relaxed));
                let failures: HashMap<_, _> =
                    failures.into_iter().map(|(id, is_refusal, reason)| (id, (is_refusal, reason))).collect();
                for item in items {
                    let Some((is_refusal, reason)) = failures.get(&item.id) else { continue };
                    // An event that failed on the server's side is overwritten if it comes again.
                    self.ledger.write().set(State::Unsent, Item::spans(std::slice::from_ref(item)))?;
                    self.tally.lock().refused.extend(is_refusal.then(|| (item.id, (item.trace.id, reason.clone()))));
                }
                self.count(items, |item| !failures.contains_key(&item.id));
                close(State::Sent)
            }
            Posted::Refused(reason) => {
                close(State::Unsent)?;
                let [item] = items else {
                    let (first, second) = items.split_at(items.len() / 2);
                    return self.post(server, first).and_then(|()| self.post(server, second));
                };
                if self.refused_in_a_row.fetch_add((!item.is_retry).into(), Ordering::Relaxed) >= MAX_REFUSED {
                    bail!("the server refuses every observation: {reason}");
                }
                self.tally.lock().refused.insert(item.id, (item.trace.id, reason));
                Ok(())
            }
            Posted::Unclear(reason, sends_away) => {
                close(State::Sending)?;
                self.count(items, |_| true);
                self.tally.lock().unclear.extend(items.iter().map(|item| item.id));
                let in_a_row = self.unclear_in_a_row.fetch_add(1, Ordering::Relaxed) + 1;
                if in_a_row >= MAX_UNCLEAR || sends_away {
                    bail!("the server keeps failing ({reason}). Run again later: what it got will be looked up first");
                }
                server.backoff().wait_for_attempt(in_a_row as usize);
                Ok(())
            }
            Posted::Hopeless(error) => close(State::Unsent).and(Err(error)),
        }
    }

    /// Written aside, recorded and then renamed, so that a file is in the folder only once the ledger has it.
    fn write(&self, items: &[Item], folder: &Path, state: &Path) -> Result<()> {
        let body = self.protocol.body(items)?;
        let mut ledger = self.ledger.write();
        let name = format!("{:06}.{}", next_file_number(folder, &ledger)?, self.protocol.file_extension());
        let aside = state.join(format!("{}+{name}", ledger.last_batch() + 1));
        files::write(&aside, &body)?;
        [&aside, state].into_iter().try_for_each(files::sync)?;
        ledger.set(State::Sent, Item::spans(items))?;
        ledger.sync()?;
        files::rename(&aside, &folder.join(name))?;
        self.count(items, |_| true);
        Ok(())
    }

    fn count(&self, items: &[Item], went: impl Fn(&Item) -> bool) {
        let Tally { volume, traces, sessions, unclear, .. } = &mut *self.tally.lock();
        volume.requests += 1;
        for item in items.iter().filter(|item| went(item) && !unclear.contains(&item.id)) {
            traces.insert(item.trace.id);
            sessions.insert(item.trace.session_id.clone());
            volume.observations += 1;
            volume.bytes += item.bytes.len() as u64;
            volume.secrets_redacted += item.redactions as u64;
            volume.span = Some(
                volume.span.map_or((item.start, item.start), |(from, to)| (from.min(item.start), to.max(item.start))),
            );
        }
        (volume.traces, volume.sessions) = (traces.len(), sessions.len());
    }
}

/// Past every earlier file, even one that the ledger has forgotten.
fn next_file_number(folder: &Path, ledger: &Ledger) -> Result<u64> {
    let numbers = names_in(folder)?.into_iter().filter_map(|(name, _)| name.split('.').next()?.parse::<u64>().ok());
    Ok(numbers.chain([ledger.last_batch()]).max().unwrap_or(0) + 1)
}

/// Puts in place the request files that a killed run had recorded, and deletes those that it had not.
pub fn recover_files(folder: &Path, state: &Path, ledger: &Ledger) -> Result<()> {
    for (name, path) in names_in(state)? {
        match name.split_once('+').and_then(|(batch, name)| Some((batch.parse::<u64>().ok()?, name))) {
            Some((batch, name)) if batch <= ledger.last_batch() => files::rename(&path, &folder.join(name))?,
            Some(_) => fs::remove_file(&path).with_context(|| files::cannot_write(&path))?,
            None => {}
        }
    }
    Ok(())
}

fn names_in(folder: &Path) -> Result<Vec<(String, PathBuf)>> {
    let entries = fs::read_dir(folder).with_context(|| format!("cannot read {}", folder.display()))?;
    Ok(entries.flatten().map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.path())).collect())
}
