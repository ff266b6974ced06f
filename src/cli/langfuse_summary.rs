//! What a run of delivery did, or would do.

use std::time::Instant;

use indicatif::DecimalBytes;
use serde_json::json;

use super::summary::{
    MAX_LISTED, Summary, count, join, reading_errors, reading_lines, reading_warnings, some, table, timed,
};
use crate::langfuse::{Delivery, Destination, Outcome, Shortfall};

pub fn summary(delivery: &Delivery, outcome: &Outcome, started: Instant) -> Summary {
    let only_verifies = delivery.only_verifies();
    let Outcome { sent, verification, .. } = outcome;
    let billable_units = sent.new_traces as u64 + sent.observations;
    let dates = sent.span.map(|(from, to)| (from.to_string(), to.to_string()));

    let skipped = [
        some(outcome.files_unchanged, "unchanged file", ""),
        some(outcome.turns_from_other_senders, "turn", " that another sender delivered"),
    ];
    let reading = reading_lines(outcome.files_read, &outcome.reading, skipped, started.elapsed());
    let verb = match delivery.destination {
        _ if delivery.is_dry_run => "To send",
        Destination::Folder(_) => "Written",
        _ => "Sent",
    };
    let amounts = format!(
        "{} in {} of {}; {} in {}",
        count(sent.observations, "observation"),
        count(sent.traces as u64, "trace"),
        count(sent.sessions as u64, "session"),
        DecimalBytes(sent.bytes),
        count(sent.requests, "request")
    );
    let if_any = |text: String| if sent.observations > 0 { text } else { String::new() };
    let sending = [
        (verb, if sent.observations > 0 { amounts } else { "nothing".to_owned() }),
        (
            "Dates",
            dates.as_ref().map(|(from, to)| format!("{} to {}, UTC", &from[..10], &to[..10])).unwrap_or_default(),
        ),
        ("Billable", if_any(format!("{} on Langfuse Cloud", count(billable_units, "unit")))),
        (
            "Redacted",
            if_any(if delivery.input.redactor.is_some() {
                count(sent.secrets_redacted, "secret")
            } else {
                "nothing: redaction is off".to_owned()
            }),
        ),
        ("Waiting", join([some(outcome.unfinished_observations, "observation", " not finished yet")], "")),
        (
            "Old",
            join(
                [some(
                    outcome.turns_too_old_to_check,
                    "turn",
                    " too old to be sure that the server did not have them already",
                )],
                "",
            ),
        ),
    ];
    let verified = verification.as_ref().map(|verified| {
        let found = Some(format!("{} found", count(verified.found, "observation")));
        let lost = |shortfalls: &[Shortfall], rest: &str| {
            Some(observations(shortfalls)).filter(|count| *count > 0).map(|count| format!("{count} {rest}"))
        };
        join([found, lost(&verified.missing, "missing"), lost(&verified.too_old_to_tell, "too old to tell")], ", ")
    });
    let mut lines = vec![("To", outcome.destination.clone()), ("Verified", verified.unwrap_or_default())];
    lines.extend(reading.into_iter().chain(sending).filter(|_| !only_verifies));

    let mut json = timed(outcome, started);
    json["dry_run"] = delivery.is_dry_run.into();
    json["sent"]["billable_units"] = billable_units.into();
    (json["sent"]["from"], json["sent"]["to"]) =
        (json!(dates.as_ref().map(|dates| &dates.0)), json!(dates.as_ref().map(|dates| &dates.1)));
    let mut warnings = reading_warnings(&outcome.empty_roots, &outcome.reading);
    let takes_nothing =
        outcome.reading.turns_left_out > 0 && outcome.turns_selected == 0 && outcome.files_unchanged == 0;
    warnings.extend(takes_nothing.then(|| "no turn passes the filters".to_owned()));
    Summary {
        warnings,
        text: table(lines),
        json,
        errors: errors(outcome, only_verifies, !delivery.input.selection.projects.is_empty()),
    }
}

fn observations(shortfalls: &[Shortfall]) -> u64 {
    shortfalls.iter().map(|shortfall| shortfall.observations as u64).sum()
}

fn errors(outcome: &Outcome, only_verifies: bool, has_projects: bool) -> Vec<String> {
    let mut errors = reading_errors(&outcome.problems);
    let mut list = |shortfalls: &[Shortfall], fault: &str, advice: &str| {
        errors.extend(shortfalls.iter().take(MAX_LISTED).map(
            |Shortfall { trace_id, session_id, turn_number, observations }| {
                format!(
                    "{} {fault} in trace {trace_id} (session {session_id}, turn {turn_number})",
                    count(*observations as u64, "observation")
                )
            },
        ));
        errors.extend(some(observations(shortfalls), "observation", &format!(" {fault} in all. {advice}")));
    };
    if let Some(verification) = outcome.verification.as_ref().filter(|_| only_verifies) {
        list(&verification.missing, "missing", "Unless they were deleted on purpose, run with --resend-missing");
        let advice = "The server may be hiding them; if you know that it is not, run with --verify --resend-missing";
        list(&verification.too_old_to_tell, "not found", advice);
    }
    list(
        &outcome.unconfirmed,
        "unconfirmed",
        "The server may have them and not show them. To send them again at the risk of doubling them, run with --resend-missing",
    );
    if let Some(verification) = outcome.verification.as_ref().filter(|_| !only_verifies && !has_projects) {
        list(&verification.not_resent, "still missing", "Their transcripts are gone, or not below these roots");
    }
    let refused = outcome.refused.iter().take(MAX_LISTED);
    errors.extend(refused.map(|refusal| {
        format!("observation {} of trace {} was refused: {}", refusal.observation_id, refusal.trace_id, refusal.reason)
    }));
    errors.extend(some(
        outcome.refused.len() as u64,
        "observation",
        " refused; the rest was sent. The next run offers them again, and a lower --max-chars may help",
    ));
    errors.extend(
        outcome
            .gave_up
            .then(|| "the server kept failing, and some observations have not arrived. Run again later".to_owned()),
    );
    errors
}
