//! What has to hold between the rows of one writer: unique keys, links that lead somewhere, equal totals.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use rayon::prelude::*;

use crate::columnar::{Columns, record};
use crate::files::Fault;
use crate::lake::{Layout, Part, TABLES};
use crate::model::{Derived, Label, Tokens, Totals, TurnId, UsageKind};
use crate::spill::Key;

const SESSIONS: usize = 0;
const TURNS: usize = 1;
const GENERATIONS: usize = 2;
const TOOLS: usize = 3;
const USAGE: usize = 4;

/// How many sessions a fault names.
const MAX_NAMED: usize = 5;
const MEND_KEYS: &str = "Move away the file that is a copy of another, or put the table back from a backup";
const MEND_ROWS: &str = "Run `turnlake export --full` with your archive and your transcripts as ROOTs. \
    If those no longer hold the sessions, put the lake back from a backup, or `turnlake forget` them";

record! {
    struct TurnRow {
        turn_id: TurnId,
        session_id: Label,
        derived: Derived,
    }
}

record! {
    /// A generation or a tool call.
    struct Step {
        turn_id: TurnId,
        session_id: Label,
        generation_id: String,
    }
}

record! {
    struct Charge {
        turn_id: TurnId,
        session_id: Label,
        generation_id: Option<String>,
        kind: UsageKind,
        tokens: Tokens,
        output_is_partial: bool,
        cost_usd: Option<f64>,
    }
}

#[derive(Clone, Copy, Default)]
struct Sum {
    totals: Totals,
    responses: i64,
    generations: i64,
    tools: i64,
}

#[derive(Default)]
struct Findings {
    sums: HashMap<TurnId, Sum>,
    totals: Totals,
    /// By table and cause: how many rows, and some of their sessions.
    faults: BTreeMap<(usize, &'static str), (u64, BTreeSet<Label>)>,
}

impl Findings {
    fn expect(&mut self, holds: bool, table: usize, cause: &'static str, session_id: &Label) {
        if !holds {
            let (rows, sessions) = self.faults.entry((table, cause)).or_default();
            *rows += 1;
            sessions.insert(session_id.clone());
            if sessions.len() > MAX_NAMED {
                sessions.pop_last();
            }
        }
    }
}

struct Tables<'a> {
    parts: &'a [Part],
    keys: [HashSet<Key>; 5],
    findings: Mutex<Findings>,
}

/// Returns what the usage rows add up to.
pub fn verify(parts: &[Part], layout: &Layout, faults: &mut Vec<Fault>) -> Result<Totals> {
    let mut tables = Tables { parts, keys: Default::default(), findings: Mutex::default() };
    for part in parts {
        let (keys, mut doubled) = (&mut tables.keys[part.name.table], Vec::new());
        for group in 0..part.groups().len() {
            part.keys(group, |key| doubled.extend((!keys.insert(Key::of(key))).then(|| key.to_owned())))?;
        }
        faults.extend(doubled.first().map(|first| {
            let cause = format!("{} of its keys are in the table twice, such as {first}", doubled.len());
            Fault::new(&layout.path_of(&part.name), cause, MEND_KEYS)
        }));
    }
    tables.follow_links()?;
    let findings = tables.findings.into_inner();
    for ((table, cause), (rows, sessions)) in findings.faults {
        let sessions: Vec<&str> = sessions.iter().map(|id| &**id).collect();
        let cause = format!("{rows} of its rows {cause}, in sessions such as {}", sessions.join(", "));
        faults.push(Fault::new(&layout.folder.join(TABLES[table]).join(&parts[0].name.writer), cause, MEND_ROWS));
    }
    Ok(findings.totals)
}

impl Tables<'_> {
    fn has(&self, table: usize, key: &str) -> bool {
        self.keys[table].contains(&Key::of(key))
    }

    fn each<V: Columns>(&self, table: usize, visit: impl Fn(V, &mut Findings) + Sync) -> Result<()> {
        self.parts.par_iter().filter(|part| part.name.table == table).try_for_each(|part| {
            (0..part.groups().len()).into_par_iter().try_for_each(|group| {
                let rows = part.read(group, None)?;
                let findings = &mut *self.findings.lock();
                rows.into_iter().for_each(|row| visit(row, findings));
                Ok(())
            })
        })
    }

    fn follow_links(&self) -> Result<()> {
        let place = |table, turn_id: TurnId, session_id: &Label, findings: &mut Findings| {
            findings.expect(self.has(TURNS, &turn_id.to_string()), table, "name a turn that is not there", session_id);
            findings.expect(self.has(SESSIONS, session_id), table, "name a session that is not there", session_id);
        };
        const NO_GENERATION: &str = "name a generation that is not there";
        self.each(GENERATIONS, |Step { turn_id, session_id, generation_id }, findings| {
            place(GENERATIONS, turn_id, &session_id, findings);
            findings.expect(self.has(USAGE, &generation_id), GENERATIONS, "have no usage row", &session_id);
            findings.sums.entry(turn_id).or_default().generations += 1;
        })?;
        self.each(TOOLS, |Step { turn_id, session_id, generation_id }, findings| {
            place(TOOLS, turn_id, &session_id, findings);
            findings.expect(self.has(GENERATIONS, &generation_id), TOOLS, NO_GENERATION, &session_id);
            findings.sums.entry(turn_id).or_default().tools += 1;
        })?;
        self.each(USAGE, |row: Charge, findings| {
            place(USAGE, row.turn_id, &row.session_id, findings);
            let has_generation = row.generation_id.is_none_or(|id| self.has(GENERATIONS, &id));
            findings.expect(has_generation, USAGE, NO_GENERATION, &row.session_id);
            let totals = Totals::of_call(row.tokens, row.cost_usd, row.output_is_partial);
            let sum = findings.sums.entry(row.turn_id).or_default();
            sum.responses += i64::from(row.kind == UsageKind::Response);
            sum.totals += totals;
            findings.totals += totals;
        })?;
        self.each(TURNS, |TurnRow { turn_id, session_id, derived }, findings| {
            for id in [derived.root_turn_id].into_iter().chain(derived.continues_turn_id) {
                place(TURNS, id, &session_id, findings);
            }
            let has_parent = derived.parent_tool_id.is_none_or(|id| self.has(TOOLS, &id));
            findings.expect(has_parent, TURNS, "name a tool call that is not there", &session_id);
            let sum = findings.sums.get(&turn_id).copied().unwrap_or_default();
            let adds_up = (sum.totals.tokens, sum.totals.cost_usd()) == (derived.tokens, derived.cost_usd)
                && [sum.responses, sum.generations, sum.tools]
                    == [derived.generation_count, derived.generation_count, derived.tool_count];
            findings.expect(adds_up, TURNS, "have totals that their calls do not add up to", &session_id);
        })
    }
}
