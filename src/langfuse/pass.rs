//! One pass over the staged turns: every core encodes, and a few threads send.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::{self, SyncSender};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use foldhash::HashMap;
use parking_lot::Mutex;

use super::ids::SpanId;
use super::ledger::State;
use super::outlet::Outlet;
use super::trace::{Moment, Observation, Observer, Pace, Placement, place};
use super::wire::{Batch, Encoder, Item};
use crate::input::Progress;
use crate::model::{Time, TurnId, digest};

/// With the two batches that may wait for them, this bounds memory however slow the server is.
const REQUESTS_IN_FLIGHT: usize = 4;
/// How long a courier that stays leaves alone what the server refused or did not confirm.
const RETRY_PAUSE: Duration = Duration::from_secs(300);

/// What a pass left.
#[derive(Default)]
pub struct Remainder {
    pub unfinished: u64,
    /// The digests of the sessions that a later run has to read again, and from when that is of use even if they stay as they are.
    pub due: HashMap<u64, Time>,
    /// Whether something that was offered is known not to have arrived, and may next time.
    pub is_worth_retrying: bool,
}

impl Remainder {
    fn put_off(&mut self, session: u64, until: Time) {
        let due = self.due.entry(session).or_insert(until);
        *due = until.min(*due);
    }
}

pub struct Pass<'a> {
    pub observer: Observer<'a>,
    pub moment: Moment<'a>,
    pub encoder: &'a Encoder<'a>,
    pub outlet: &'a Outlet<'a>,
    pub progress: &'a dyn Progress,
}

struct Shared {
    max_items: usize,
    placements: Vec<Placement>,
    paces: Vec<Pace>,
    trace_starts: HashMap<TurnId, Time>,
    next_turn: AtomicUsize,
    batch: Mutex<Batch>,
    /// The observations that were offered, each with its session, but for some that have arrived.
    offered: Mutex<Vec<(SpanId, u64)>>,
    remainder: Mutex<Remainder>,
    has_failed: AtomicBool,
}

impl Pass<'_> {
    pub fn run(&self, max_items: usize) -> Result<Remainder> {
        let turns = &self.observer.staged.turns;
        self.progress.start_sending(turns.len() as u64);
        let placements = place(turns, &self.observer.ledger.read());
        let roots = turns.iter().zip(&placements).filter(|(_, place)| place.parent.is_none());
        let shared = Shared {
            max_items,
            trace_starts: roots.map(|(turn, place)| (place.trace.id, turn.started_at)).collect(),
            paces: self.moment.paces(turns, &placements),
            placements,
            next_turn: AtomicUsize::new(0),
            batch: Mutex::default(),
            offered: Mutex::default(),
            remainder: Mutex::default(),
            has_failed: AtomicBool::new(false),
        };
        let fail = |_: &anyhow::Error| shared.has_failed.store(true, Ordering::Relaxed);
        let (queue, batches) = mpsc::sync_channel::<Vec<Item>>(2);
        let batches = Mutex::new(batches);
        let send = || {
            let mut result = Ok(());
            // After a failure the queue is still emptied, so that no encoder waits on it for ever.
            while let Some(items) = { batches.lock().recv().ok() } {
                if !shared.has_failed.load(Ordering::Relaxed) {
                    result = self.outlet.send(&items).inspect_err(fail);
                }
            }
            result
        };
        thread::scope(|scope| {
            let senders: Vec<_> = (0..REQUESTS_IN_FLIGHT).map(|_| scope.spawn(send)).collect();
            let encoded = rayon::broadcast(|_| self.encode(&shared, &queue).inspect_err(fail));
            let last = std::mem::take(&mut shared.batch.lock().items);
            let queued = if last.is_empty() { Ok(()) } else { enqueue(&queue, last) };
            drop(queue);
            let sent: Vec<_> =
                senders.into_iter().map(|sender| sender.join().expect("sending does not panic")).collect();
            sent.into_iter().chain(encoded).chain([queued]).collect::<Result<()>>()
        })?;

        let (mut remainder, ledger, tally) =
            (shared.remainder.into_inner(), self.observer.ledger.read(), self.outlet.tally.lock());
        for (id, session) in shared.offered.into_inner().into_iter().filter(|(id, _)| ledger.state(*id) != State::Sent)
        {
            remainder.put_off(session, Time::now().after(RETRY_PAUSE));
            remainder.is_worth_retrying |= ledger.state(id) == State::Unsent && !tally.refused.contains_key(&id);
        }
        Ok(remainder)
    }

    fn note_offer(&self, shared: &Shared, id: SpanId, session: u64) {
        let offered = &mut *shared.offered.lock();
        if offered.len() == offered.capacity() {
            let ledger = self.observer.ledger.read();
            offered.retain(|(id, _)| ledger.state(*id) != State::Sent);
            offered.reserve(offered.len());
        }
        offered.push((id, session));
    }

    /// Takes turns in order of time, so that a request touches few of the server's partitions.
    fn encode(&self, shared: &Shared, queue: &SyncSender<Vec<Item>>) -> Result<()> {
        let mut reader = self.observer.staged.reader();
        while !shared.has_failed.load(Ordering::Relaxed) {
            let index = shared.next_turn.fetch_add(1, Ordering::Relaxed);
            let Some((turn, placement)) = self.observer.staged.turns.get(index).zip(shared.placements.get(index))
            else {
                break;
            };
            self.progress.advance(1);
            if placement.is_foreign {
                continue;
            }
            let (session, mut trace_start) =
                (digest(&turn.session_id), shared.trace_starts.get(&placement.trace.id).copied());
            let mut emit = |observation: &Observation| {
                self.note_offer(shared, observation.id, session);
                if self.outlet.tally.lock().refused.contains_key(&observation.id) {
                    return Ok(());
                }
                let is_retry = self.observer.ledger.read().trace_of(observation.id).is_some();
                let item = Item::new(observation, self.encoder.encode(observation, trace_start.take())?, is_retry);
                let full = shared.batch.lock().push(item, shared.max_items);
                full.map_or(Ok(()), |items| enqueue(queue, items))
            };
            let verdict = self.observer.observe(turn, placement, &shared.paces[index], &mut reader, &mut emit)?;
            if verdict.unfinished > 0 || verdict.is_unconfirmed {
                let mut remainder = shared.remainder.lock();
                remainder.unfinished += verdict.unfinished;
                remainder.put_off(
                    session,
                    if verdict.is_unconfirmed { Time::now().after(RETRY_PAUSE) } else { shared.paces[index].due },
                );
            }
        }
        Ok(())
    }
}

fn enqueue(queue: &SyncSender<Vec<Item>>, items: Vec<Item>) -> Result<()> {
    queue.send(items).map_err(|_| anyhow::anyhow!("no thread is sending"))
}
