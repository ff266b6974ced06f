//! One run of delivery after another: look, read what is new, ask the server, send.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use foldhash::HashSet;
use parking_lot::RwLock;

use super::confirm::confirm;
use super::ids::SpanId;
use super::ledger::{Ledger, State};
use super::manifest::{self, Manifest};
use super::outcome::{Outcome, Refusal, shortfalls};
use super::outlet::{Outlet, Target};
use super::pass::{Pass, Remainder};
use super::resting::Resting;
use super::server::Server;
use super::state::StateFolder;
use super::survey::survey;
use super::trace::{Moment, Observer, Staged, Texts, place};
use super::verify::verify;
use super::wire::Encoder;
use super::{Delivery, Destination, Protocol, Stops};
use crate::input::{Input, Progress};
use crate::lake::{Lake, Rules, Scope, Terms};
use crate::model::{Time, TurnId};
use crate::pipeline::{Cursors, Plan, Report};
use crate::scan::{Scan, Source};

/// The most observations in one request, for each pass that a run may make. What keeps failing goes
/// in ever smaller requests, until one observation that the server chokes on holds up no other.
const PASSES: [usize; 8] = [2000, 2000, 200, 20, 1, 1, 1, 1];

/// Holds the ledger's lock only while it runs, so that backfill, hook and watcher can take turns.
pub struct Courier<'a> {
    delivery: &'a Delivery,
    progress: &'a dyn Progress,
    server: Option<Server<'a>>,
    state: StateFolder,
    /// As the last run left it.
    ledger: Option<Ledger>,
    /// The traces that the server has been asked about. Cloud allows few reads.
    surveyed: HashSet<TurnId>,
    resting: Resting,
}

impl<'a> Courier<'a> {
    pub fn connect(delivery: &'a Delivery, progress: &'a dyn Progress) -> Result<Self> {
        let server = match &delivery.destination {
            Destination::Server { address, .. } => Some(Server::connect(address, delivery.confirm_wait, progress)?),
            _ => None,
        };
        let state = StateFolder::new(&delivery.destination, server.as_ref())?;
        Ok(Self {
            delivery,
            progress,
            server,
            state,
            ledger: None,
            surveyed: HashSet::default(),
            resting: Resting::default(),
        })
    }

    /// Turns away a second backfill, which would only wait to find nothing left.
    pub fn claim_backfill(&self) -> Result<Option<File>> {
        (!self.delivery.is_dry_run).then(|| self.state.claim_backfill()).transpose()
    }

    /// When the clock next finishes something that a run has seen.
    pub fn next_due(&self) -> Option<Time> {
        self.resting.next_due()
    }

    pub fn run(&mut self, roots: &[PathBuf]) -> Result<Outcome> {
        let (delivery, progress, server) = (self.delivery, self.progress, self.server.as_ref());
        let (visit, mut ledger) = self.state.enter(delivery, self.ledger.take(), progress)?;
        // Before the scan: what these say is finished must be in the files as it finds them.
        let stops = delivery.state().map(Stops::all).unwrap_or_default();
        let moment = Moment { now: Time::now(), settle: delivery.settle, stops: &stops, streams: delivery.streams };
        let mut scan = if delivery.only_verifies() { Scan::default() } else { delivery.input.scan(roots)? };

        let protocol = delivery.protocol.or(server.map(Server::protocol)).unwrap_or_default();
        let mut outcome = Outcome { destination: self.state.description.clone(), protocol, ..Outcome::default() };
        if !delivery.only_verifies() {
            self.agree(&mut ledger)?;
        }
        let mut to_resend = Vec::new();
        if let Some(server) = server.filter(|_| delivery.verifies || delivery.resends_missing) {
            if ledger.is_empty() {
                let state = self.state.path.display();
                progress.warn(&format!("the ledger in {state} records no delivery, so there is nothing to verify"));
            }
            to_resend = verify(delivery, server, &mut ledger, &mut outcome)?;
        }
        if delivery.only_verifies() {
            return Ok(outcome);
        }
        if !to_resend.is_empty() {
            self.state.forget_manifest()?;
        }

        // What the ledger does not know has to be read, whatever the manifest says.
        let mut manifest =
            if ledger.is_empty() { Manifest::default() } else { Manifest::read(&self.state.manifest_path())? };
        let terms = manifest::terms(&delivery.input.selection);
        self.resting.wake(&scan, moment.now);
        let (sources, staged, mut report) = loop {
            let sources = manifest.sources_to_read(&scan.sources, &self.resting, terms);
            let (staged, report) = self.stage(&sources, &scan, visit.scratch())?;
            if !self.resting.wake_originals_of(&staged.turns, &report) {
                break (sources, staged, report);
            }
        };
        if let Some(server) = server {
            self.warn_of_retention(server, &staged, &ledger);
            let survey = survey(server, &staged.turns, &mut ledger, &mut self.surveyed)?;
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

        let ledger = RwLock::new(ledger);
        let pass = Pass {
            observer: Observer { staged: &staged, ledger: &ledger, max_chars: delivery.max_chars },
            moment,
            encoder: &Encoder { protocol, labels: &delivery.labels, version: server.map(|server| server.version) },
            outlet: &self.outlet(protocol, &ledger),
            progress,
        };
        let remainder = self.deliver(&pass, &mut outcome)?;
        if !delivery.is_dry_run && !sources.is_empty() {
            ledger.read().sync()?;
            manifest.advance(&scan, &report, &remainder.due, terms);
            manifest.write(&self.state.manifest_path())?;
        }
        let tally = std::mem::take(&mut *pass.outlet.tally.lock());
        self.resting.advance(&sources, &report, &staged.turns, &remainder.due);
        self.ledger = Some(ledger.into_inner());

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
            pending: remainder.due.into_keys().collect(),
            ..outcome
        })
    }

    fn agree(&self, ledger: &mut Ledger) -> Result<()> {
        let disclosure = self.delivery.disclosure();
        let looser = ledger.disclosure.as_ref().map(|earlier| disclosure.looser_than(earlier)).unwrap_or_default();
        ensure!(
            looser.is_empty() || self.delivery.may_loosen,
            "the last run to this destination had {}. Run with the same settings, or add --loosen to send more from now on",
            looser.join(" and ")
        );
        ledger.disclose(disclosure)
    }

    fn stage(&self, sources: &[Source], scan: &Scan, scratch: &Path) -> Result<(Staged, Report)> {
        let Delivery { input, subagent_window, max_chars, .. } = self.delivery;
        let Input { selection, prices, .. } = input;
        let lake = Lake::open(&scratch.join("lake"), input.settings(), Terms::default())?;
        let update = lake.update(0, Scope::Sighted)?;
        let plans = sources.iter().filter_map(|source| Plan::new(source, None, selection)).collect();
        let texts = Texts::new(scratch.join("turns"), *max_chars);
        let sink = |mut rows| texts.take_out(&mut rows).and_then(|()| update.add(rows));
        let report = input.read(plans, sources, &Cursors::default(), &scan.forgotten, &sink, self.progress)?;
        update.finish(Rules { lookalikes: &report.lookalikes, prices, subagent_window: *subagent_window })?;
        Ok((Staged::new(&update, texts)?, report))
    }

    fn outlet<'b>(&'b self, protocol: Protocol, ledger: &'b RwLock<Ledger>) -> Outlet<'b> {
        let target = match &self.delivery.destination {
            _ if self.delivery.is_dry_run => Target::Nowhere,
            Destination::Folder(folder) => Target::Folder { folder, state: &self.state.path },
            _ => self.server.as_ref().map_or(Target::Nowhere, Target::Server),
        };
        Outlet::new(target, protocol, ledger)
    }

    fn warn_of_retention(&self, server: &Server, staged: &Staged, ledger: &Ledger) {
        let Some(days) = server.retention_days else { return };
        let oldest_kept = Time::now().plus(-days.saturating_mul(Time::DAY));
        let doomed = staged
            .turns
            .iter()
            .filter(|turn| turn.started_at < oldest_kept && turn.agent_id.is_none() && ledger.trace(turn.id).is_none())
            .count();
        if doomed > 0 {
            let date = &oldest_kept.to_string()[.."2026-10-01".len()];
            self.progress.warn(&format!(
                "the project keeps data for {days} days, so Langfuse will delete {doomed} of these turns at its next nightly clean-up. \
                 Raise its retention, or leave them out with --since {date}"
            ));
        }
    }

    /// Sends, looks up what was unclear, and sends what proves to be missing.
    fn deliver(&self, pass: &Pass, outcome: &mut Outcome) -> Result<Remainder> {
        let ledger = pass.observer.ledger;
        let mut remainder = pass.run(PASSES[0])?;
        let Some(server) = self.server.as_ref().filter(|_| !self.delivery.is_dry_run) else { return Ok(remainder) };
        for next in PASSES[1..].iter().map(Some).chain([None]) {
            let unclear = ledger.read().spans_in(State::Sending);
            let arrivals = confirm(server, unclear, self.delivery.confirm_wait)?;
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
