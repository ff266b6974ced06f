//! Sessions that start with the very same line: an original, and forks that bear no mark.
//!
//! Only how they go on tells which is which, so when one of them changes, all are read whole.

use foldhash::{HashMap, HashSet};

use super::{Cursors, Plan, Report};
use crate::model::digest;
use crate::scan::Source;

/// Notes the lookalikes of what a run has read in its report, and returns what is left to read of them.
pub fn plan<'a>(sources: &'a [Source], known: &Cursors, report: &mut Report) -> Vec<Plan<'a>> {
    let mut families: HashMap<u64, Vec<_>> = HashMap::default();
    let mut changed = HashSet::default();
    for source in sources {
        let (before, now) = (known.get(source), report.read.get(&source.key));
        if let Some(now) = now {
            changed.extend(before.into_iter().chain([&now.cursor]).filter_map(|cursor| cursor.likeness));
        }
        if let Some((cursor, likeness)) =
            now.map(|now| &now.cursor).or(before).and_then(|cursor| Some((cursor, cursor.likeness?)))
        {
            let plan = (!now.is_some_and(|now| now.was_whole)).then(|| Plan::whole(source, cursor));
            families.entry(likeness).or_default().push((source, plan));
        }
    }
    let mut plans = Vec::new();
    for (_, family) in families.into_iter().filter(|(likeness, family)| family.len() > 1 && changed.contains(likeness))
    {
        let sessions: HashSet<u64> =
            family.iter().filter_map(|(source, _)| source.identity().session_id.as_deref().map(digest)).collect();
        if sessions.len() > 1 {
            report.lookalikes.extend(sessions);
            plans.extend(family.into_iter().filter_map(|(_, plan)| plan));
        }
    }
    plans
}
