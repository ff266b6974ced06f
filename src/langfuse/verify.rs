//! Holds the ledger against the server.

use anyhow::Result;

use super::confirm::{self, Arrivals, confirm};
use super::ledger::{Ledger, Spans, State};
use super::outcome::{Outcome, Verification, shortfalls};
use super::server::Server;
use super::settings::Delivery;

/// Reads back what the ledger has as delivered or unconfirmed. Returns what may be sent again too.
pub fn verify(delivery: &Delivery, server: &Server, ledger: &mut Ledger, outcome: &mut Outcome) -> Result<Vec<Spans>> {
    let (since, until) = (delivery.input.selection.since, delivery.input.selection.until);
    let mut delivered = ledger.spans_in(State::Sent);
    delivered.retain(|(spans, _)| {
        since.is_none_or(|since| spans.to >= since) && until.is_none_or(|until| spans.from < until)
    });
    let Arrivals { found, missing, mut unknowable } = confirm(server, delivered, delivery.confirm_wait)?;
    let unclear = confirm(server, ledger.spans_in(State::Sending), delivery.confirm_wait)?;
    outcome.unconfirmed = shortfalls(unclear.missing.iter().chain(&unclear.unknowable));
    outcome.verification = Some(Verification {
        found: confirm::count(&found) + confirm::count(&unclear.found),
        missing: shortfalls(&missing),
        too_old_to_tell: shortfalls(&unknowable),
        not_resent: Vec::new(),
    });
    ledger.set(State::Sent, unclear.found)?;
    // On Cloud that can be all old history, so it takes both flags.
    unknowable.retain(|_| delivery.verifies);
    Ok([missing, unknowable, unclear.missing, unclear.unknowable].concat())
}
