//! Sessions that start with the very same line: an original, and forks that bear no mark.
//!
//! Only how they go on tells which is which, so when one of them changes, all are read whole.

use foldhash::HashSet;

use super::{Cursors, Plan, Report};
use crate::model::digest;
use crate::scan::Source;

/// Notes the lookalikes of what a run has read in its report, and returns what is left to read of them.
pub fn plan<'a>(sources: &'a [Source], known: &Cursors, report: &mut Report) -> Vec<Plan<'a>> {
    let (mut alike, mut changed) = (Vec::new(), HashSet::default());
    for source in sources {
        let (before, now) = (known.get(source), report.read.get(&source.key).map(|read| &read.cursor));
        changed.extend(now.and_then(|cursor| cursor.likeness).map(|likeness| likeness.root));
        alike.extend(now.or(before).and_then(|cursor| Some((cursor.likeness?, source, cursor))));
    }
    alike.retain(|(likeness, ..)| likeness.unmarked_birth.is_some() && changed.contains(&likeness.root));
    alike.sort_by_key(|(likeness, ..)| *likeness);
    let mut plans = Vec::new();
    for family in alike.chunk_by(|a, b| a.0 == b.0).filter(|family| family.len() > 1) {
        let sessions: HashSet<u64> =
            family.iter().filter_map(|(_, source, _)| source.identity().session_id.as_deref().map(digest)).collect();
        if sessions.len() > 1 {
            report.lookalikes.extend(sessions);
            let unread =
                family.iter().filter(|(_, source, _)| !report.read.get(&source.key).is_some_and(|read| read.was_whole));
            plans.extend(unread.map(|(_, source, cursor)| Plan::whole(source, cursor)));
        }
    }
    plans
}
