//! `turnlake langfuse`: transcripts to traces, each observation once.
//!
//! The sessions that have something new go through a scratch lake, so tokens, cost, copies and
//! links are the very ones that an export has. `docs/langfuse-delivery.md` has the promises.

mod confirm;
mod ids;
mod ledger;
mod manifest;
mod outlet;
mod pass;
mod server;
mod state;
mod survey;
mod trace;
mod wire;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use foldhash::HashSet;
use parking_lot::RwLock;
use serde::Serialize;

use crate::files::Problem;
use crate::input::{Input, Progress};
use crate::lake::{Lake, Rules, Scope, Terms};
use crate::model::{Time, TurnId};
use crate::pipeline::{Cursors, Plan, Reading, Report};
use crate::scan::{Scan, Source};
use confirm::{Arrivals, confirm};
use ids::SpanId;
use ledger::{Disclosure, Ledger, Spans, State};
use manifest::Manifest;
pub use outlet::Volume;
use outlet::{Outlet, Target};
use pass::{Pass, Remainder};
pub use server::Address;
use server::Server;
use state::StateFolder;
use trace::{Observer, Staged, place};
use wire::Encoder;
pub use wire::{Labels, Protocol};

/// The most observations in one request, for each pass that a run may make. What keeps failing goes
/// in ever smaller requests, until one observation that the server chokes on holds up no other.
const PASSES: [usize; 8] = [2000, 2000, 200, 20, 1, 1, 1, 1];

pub enum Destination {
    Server {
        address: Address,
        state: PathBuf,
    },
    Folder(PathBuf),
    /// For a dry run with no keys.
    Unknown,
}

pub struct Backfill {
    pub input: Input,
    pub destination: Destination,
    pub protocol: Option<Protocol>,
    pub labels: Labels,
    pub max_chars: usize,
    pub settle: Duration,
    pub confirm_wait: Duration,
    pub subagent_window: Duration,
    pub is_dry_run: bool,
    pub verifies: bool,
    pub resends_missing: bool,
    pub may_loosen: bool,
}

/// Observations of one trace that are not as they should be.
#[derive(Serialize)]
pub struct Shortfall {
    pub trace_id: String,
    pub session_id: String,
    pub turn_number: i64,
    pub observations: usize,
}

fn shortfalls<'a>(spans: impl IntoIterator<Item = &'a Spans>) -> Vec<Shortfall> {
    let shortfall = |Spans { trace, ids, .. }: &Spans| Shortfall {
        trace_id: trace.id.to_string(),
        session_id: trace.session_id.to_string(),
        turn_number: trace.turn_number,
        observations: ids.len(),
    };
    spans.into_iter().map(shortfall).collect()
}

#[derive(Serialize)]
pub struct Refusal {
    pub trace_id: String,
    pub observation_id: String,
    pub reason: String,
}

#[derive(Default, Serialize)]
pub struct Verification {
    pub found: u64,
    pub missing: Vec<Shortfall>,
    /// Not found, and so old that the server may be hiding them.
    pub too_old_to_tell: Vec<Shortfall>,
    /// Missing, and in no transcript that was read.
    pub not_resent: Vec<Shortfall>,
}

#[derive(Default, Serialize)]
pub struct Outcome {
    pub destination: String,
    pub protocol: Option<Protocol>,
    #[serde(skip)]
    pub empty_roots: Vec<PathBuf>,
    pub files_read: u64,
    pub files_unchanged: u64,
    #[serde(rename = "read")]
    pub reading: Reading,
    pub turns_selected: u64,
    pub sent: Volume,
    pub unfinished_observations: u64,
    pub turns_from_other_senders: u64,
    pub turns_too_old_to_check: u64,
    pub unconfirmed: Vec<Shortfall>,
    pub refused: Vec<Refusal>,
    /// Whether observations that are known to be missing were still failing at the last pass.
    pub gave_up: bool,
    pub verification: Option<Verification>,
    pub problems: Vec<Problem>,
}

impl Backfill {
    /// Such a run reads no transcript and sends nothing.
    pub fn only_verifies(&self) -> bool {
        self.verifies && !self.resends_missing
    }

    pub fn run(&self, progress: &dyn Progress) -> Result<Outcome> {
        let server = match &self.destination {
            Destination::Server { address, .. } => Some(Server::connect(address, self.confirm_wait, progress)?),
            _ => None,
        };
        let only_verifies = self.only_verifies();
        let mut scan = if only_verifies { Default::default() } else { self.input.scan()? };
        let (state, mut ledger) = StateFolder::open(&self.destination, server.as_ref(), self.is_dry_run, progress)?;
        let protocol = self.protocol.or(server.as_ref().map(Server::protocol)).unwrap_or(Protocol::Otlp);
        let mut outcome =
            Outcome { destination: state.description.clone(), protocol: Some(protocol), ..Outcome::default() };
        if !only_verifies {
            self.agree(&mut ledger)?;
        }
        let mut to_resend = Vec::new();
        if let Some(server) = server.as_ref().filter(|_| self.verifies || self.resends_missing) {
            if ledger.is_empty() {
                progress.warn(&format!(
                    "the ledger in {} records no delivery, so there is nothing to verify",
                    state.path.display()
                ));
            }
            to_resend = self.verify(server, &mut ledger, &mut outcome)?;
        }
        if only_verifies {
            return Ok(outcome);
        }
        if !to_resend.is_empty() {
            state.forget_manifest()?;
        }

        // What the ledger does not know has to be read, whatever the manifest says.
        let mut manifest =
            if ledger.is_empty() { Manifest::default() } else { Manifest::read(&state.manifest_path())? };
        let terms = manifest::terms(self.input.selection.digest(), !self.input.selection.skips_subagents);
        let sources = manifest.sources_to_read(&scan.sources, terms);
        let (staged, mut report) = self.stage(&sources, &scan, state.scratch(), progress)?;
        if let Some(server) = &server {
            self.warn_of_retention(server, &staged, &ledger, progress);
            let survey = survey::survey(server, &staged.turns, &mut ledger)?;
            (outcome.turns_from_other_senders, outcome.turns_too_old_to_check) =
                (survey.foreign_turns, survey.unchecked_turns);
        }

        if let Some(verification) = &mut outcome.verification {
            // Only what this run can send: the rest would go with some later run, unasked.
            let traces: HashSet<TurnId> =
                place(&staged.turns, &ledger).iter().map(|placement| placement.trace.id).collect();
            let (selected, others): (Vec<_>, Vec<_>) =
                to_resend.into_iter().partition(|spans| traces.contains(&spans.trace.id));
            verification.not_resent = shortfalls(&others);
            ledger.set(State::Unsent, selected)?;
        }

        let server = server.as_ref();
        let target = match (&self.destination, server) {
            _ if self.is_dry_run => Target::Nowhere,
            (Destination::Folder(folder), _) => Target::Folder { folder, state: &state.path },
            (_, server) => server.map_or(Target::Nowhere, Target::Server),
        };
        let ledger = RwLock::new(ledger);
        let pass = Pass {
            observer: Observer {
                staged: &staged,
                ledger: &ledger,
                now: Time::now(),
                settle: self.settle,
                max_chars: self.max_chars,
            },
            encoder: &Encoder { protocol, labels: &self.labels, version: server.map(|server| server.version) },
            outlet: &Outlet::new(target, protocol, &ledger),
            progress,
        };
        let remainder = self.deliver(&pass, server.filter(|_| !self.is_dry_run), &mut outcome)?;
        if !self.is_dry_run && !sources.is_empty() {
            ledger.read().sync()?;
            manifest.advance(&scan, &report, &remainder.sessions, terms);
            manifest.write(&state.manifest_path())?;
        }

        let tally = std::mem::take(&mut *pass.outlet.tally.lock());
        let refusal = |(id, (trace, reason)): (SpanId, (TurnId, String))| Refusal {
            trace_id: trace.to_string(),
            observation_id: id.to_string(),
            reason,
        };
        scan.problems.append(&mut report.problems);
        Ok(Outcome {
            empty_roots: scan.empty_roots,
            files_read: report.read.len() as u64,
            files_unchanged: (scan.sources.len() - sources.len()) as u64,
            reading: report.reading,
            turns_selected: staged.turns.len() as u64,
            sent: tally.volume,
            unfinished_observations: remainder.unfinished,
            refused: tally.refused.into_iter().map(refusal).collect(),
            problems: scan.problems,
            ..outcome
        })
    }

    fn agree(&self, ledger: &mut Ledger) -> Result<()> {
        let disclosure = Disclosure { settings: self.input.settings(), max_chars: self.max_chars };
        let looser = ledger.disclosure.as_ref().map(|earlier| disclosure.looser_than(earlier)).unwrap_or_default();
        ensure!(
            looser.is_empty() || self.may_loosen,
            "the last run to this destination had {}. Run with the same settings, or add --loosen to send more from now on",
            looser.join(" and ")
        );
        ledger.disclose(disclosure)
    }

    /// Reads back what the ledger has as delivered or unconfirmed. Returns what may be sent again too.
    fn verify(&self, server: &Server, ledger: &mut Ledger, outcome: &mut Outcome) -> Result<Vec<Spans>> {
        let (since, until) = (self.input.selection.since, self.input.selection.until);
        let mut delivered = ledger.spans_in(State::Sent);
        delivered.retain(|(spans, _)| {
            since.is_none_or(|since| spans.to >= since) && until.is_none_or(|until| spans.from < until)
        });
        let Arrivals { found, missing, mut unknowable } = confirm(server, delivered, self.confirm_wait)?;
        let unclear = confirm(server, ledger.spans_in(State::Sending), self.confirm_wait)?;
        outcome.unconfirmed = shortfalls(unclear.missing.iter().chain(&unclear.unknowable));
        outcome.verification = Some(Verification {
            found: confirm::count(&found) + confirm::count(&unclear.found),
            missing: shortfalls(&missing),
            too_old_to_tell: shortfalls(&unknowable),
            not_resent: Vec::new(),
        });
        ledger.set(State::Sent, unclear.found)?;
        // On Cloud that can be all old history, so it takes both flags.
        unknowable.retain(|_| self.verifies);
        Ok([missing, unknowable, unclear.missing, unclear.unknowable].concat())
    }

    fn stage(
        &self,
        sources: &[Source],
        scan: &Scan,
        scratch: &Path,
        progress: &dyn Progress,
    ) -> Result<(Staged, Report)> {
        let Input { selection, prices, .. } = &self.input;
        let lake = Lake::open(&scratch.join("lake"), self.input.settings(), Terms::default())?;
        let update = lake.update(0, Scope::Sighted)?;
        let plans = sources.iter().filter_map(|source| Plan::new(source, None, selection)).collect();
        let report = self.input.read(plans, sources, &Cursors::default(), &scan.forgotten, &update, progress)?;
        update.finish(Rules { lookalikes: &report.lookalikes, prices, subagent_window: self.subagent_window })?;
        Ok((Staged::new(&update, scratch.join("turns"), self.max_chars)?, report))
    }

    fn warn_of_retention(&self, server: &Server, staged: &Staged, ledger: &Ledger, progress: &dyn Progress) {
        let Some(days) = server.retention_days else { return };
        let oldest_kept = Time::now().plus(-days.saturating_mul(Time::DAY));
        let doomed = staged
            .turns
            .iter()
            .filter(|turn| turn.started_at < oldest_kept && turn.agent_id.is_none() && ledger.trace(turn.id).is_none())
            .count();
        if doomed > 0 {
            let date = &oldest_kept.to_string()[.."2026-10-01".len()];
            progress.warn(&format!(
                "the project keeps data for {days} days, so Langfuse will delete {doomed} of these turns at its next nightly clean-up. \
                 Raise its retention, or leave them out with --since {date}"
            ));
        }
    }

    /// Sends, looks up what was unclear, and sends what proves to be missing.
    fn deliver(&self, pass: &Pass, server: Option<&Server>, outcome: &mut Outcome) -> Result<Remainder> {
        let ledger = pass.observer.ledger;
        let mut remainder = pass.run(PASSES[0])?;
        let Some(server) = server else { return Ok(remainder) };
        for next in PASSES[1..].iter().map(Some).chain([None]) {
            let unclear = ledger.read().spans_in(State::Sending);
            let arrivals = confirm(server, unclear, self.confirm_wait)?;
            let is_incomplete = !arrivals.missing.is_empty() || remainder.is_worth_retrying;
            outcome.unconfirmed = shortfalls(&arrivals.unknowable);
            ledger.write().set(State::Sent, arrivals.found)?;
            ledger.write().set(State::Unsent, arrivals.missing)?;
            outcome.gave_up = is_incomplete && next.is_none();
            let Some(max_items) = next.filter(|_| is_incomplete) else { break };
            remainder = pass.run(*max_items)?;
        }
        Ok(remainder)
    }
}
