//! One pass over `usage` for all the breakdowns of a report.

use std::collections::BTreeMap;
use std::iter;

use anyhow::Result;
use foldhash::HashMap;
use rayon::prelude::*;

use super::copies::{SessionCopy, ToolCopy, TurnCopy, UsageCopy};
use super::table::{Group, Table};
use super::tools::{Call, Tools};
use super::{By, Key, Query, Report, Row, SessionFacts};
use crate::columnar::{Columns, record};
use crate::lake::Snapshot;
use crate::model::{Label, Time, Tokens, Totals, TurnId};

record! {
    struct Charge {
        model: Option<Label>,
        started_at: Option<Time>,
        tokens: Tokens,
        output_is_partial: bool,
        cost_usd: Option<f64>,
    }
}

record! {
    struct OfProject {
        project: Option<Label>,
    }
}

record! {
    struct OfSession {
        session_id: Label,
    }
}

record! {
    struct OfTurn {
        turn_id: TurnId,
    }
}

record! {
    struct OfGeneration {
        generation_id: Option<String>,
    }
}

record! {
    struct TurnFacts {
        turn_id: TurnId,
        project: Option<Label>,
        git_branch: Option<Label>,
    }
}

/// By the index of a breakdown, the key of a row, and a model.
type Sums = HashMap<(usize, Key, Key), Totals>;

/// The other tables, as far as the breakdowns need them.
struct Tally<'a> {
    query: &'a Query,
    breakdowns: &'a [By],
    sessions: HashMap<Label, SessionFacts>,
    turns: HashMap<TurnId, TurnFacts>,
    tools: Tools,
}

pub fn run(snapshot: &Snapshot, query: &Query, breakdowns: &[By]) -> Result<Report> {
    let (usage, tally) = rayon::join(|| Table::open::<UsageCopy>(snapshot), || Tally::new(snapshot, query, breakdowns));
    let (usage, mut tally) = (usage?, tally?);
    let sums = usage.groups().map(|group| tally.sum(&group)).collect::<Result<Vec<_>>>()?;

    let mut rows: Vec<BTreeMap<Key, Row>> = breakdowns.iter().map(|_| BTreeMap::new()).collect();
    let mut total = Row::default();
    for ((index, key, model), totals) in sums.into_iter().flatten() {
        // Each breakdown holds every call once.
        for row in iter::once(rows[index].entry(key).or_default()).chain((index == 0).then_some(&mut total)) {
            row.totals += totals;
            *row.models.entry(model.clone()).or_default() += totals;
        }
    }
    Ok(Report {
        breakdowns: breakdowns.iter().zip(rows).map(|(by, rows)| (*by, tally.finish(*by, rows))).collect(),
        total,
        writers: snapshot.writers,
        lacks_subagents: usage.parts.iter().any(|part| !part.descriptor.settings.subagents),
    })
}

fn keys_from<V: Columns>(group: &Group, key: impl FnMut(V) -> Key) -> Result<Vec<Key>> {
    Ok(group.read()?.into_iter().map(key).collect())
}

impl<'a> Tally<'a> {
    fn new(snapshot: &Snapshot, query: &'a Query, breakdowns: &'a [By]) -> Result<Self> {
        let (selection, has) = (&query.selection, |by| breakdowns.contains(&by));
        let (mut sessions, mut turns, mut tools) = (HashMap::default(), HashMap::default(), Tools::default());
        if has(By::Session) || has(By::User) {
            let add = |row: SessionFacts| _ = sessions.insert(row.session_id.clone(), row);
            Table::open::<SessionCopy>(snapshot)?.each(add)?;
        }
        if has(By::Branch) || has(By::Tool) && !selection.projects.is_empty() {
            Table::open::<TurnCopy>(snapshot)?.each(|row: TurnFacts| _ = turns.insert(row.turn_id, row))?;
        }
        if has(By::Tool) {
            let project = |call: &Call| turns.get(&call.turn_id)?.project.as_deref();
            let is_wanted =
                |call: &Call| selection.takes_time(call.started_at) && selection.takes_project(project(call));
            tools = Tools::read(&Table::open::<ToolCopy>(snapshot)?, is_wanted)?;
        }
        Ok(Self { query, breakdowns, sessions, turns, tools })
    }

    fn sum(&self, group: &Group) -> Result<Sums> {
        let charges: Vec<Charge> = group.read()?;
        let wanted = self.select(group, &charges)?;
        let mut sums = Sums::default();
        for (index, by) in self.breakdowns.iter().enumerate() {
            let calls = self.keys(*by, group, &charges)?.into_iter().zip(&charges).zip(&wanted);
            for ((key, charge), _) in calls.filter(|(_, is_wanted)| **is_wanted) {
                let totals = Totals::of_call(charge.tokens, charge.cost_usd, charge.output_is_partial);
                *sums.entry((index, key, charge.model.clone().into())).or_default() += totals;
            }
        }
        Ok(sums)
    }

    fn select(&self, group: &Group, charges: &[Charge]) -> Result<Vec<bool>> {
        let selection = &self.query.selection;
        let in_time = charges.iter().map(|charge| selection.takes_time(charge.started_at));
        if selection.projects.is_empty() {
            return Ok(in_time.collect());
        }
        let projects: Vec<OfProject> = group.read()?;
        let judge = |run: &[OfProject]| iter::repeat_n(selection.takes_project(run[0].project.as_deref()), run.len());
        Ok(in_time.zip(projects.chunk_by(PartialEq::eq).flat_map(judge)).map(|(a, b)| a && b).collect())
    }

    fn keys(&self, by: By, group: &Group, charges: &[Charge]) -> Result<Vec<Key>> {
        let period = |charge: &Charge| self.query.date_of(charge.started_at).map(|date| Key::Period(by.start_of(date)));
        match by {
            By::Day | By::Week | By::Month => {
                Ok(charges.iter().map(|charge| period(charge).unwrap_or_default()).collect())
            }
            By::Model => Ok(charges.iter().map(|charge| charge.model.clone().into()).collect()),
            By::Project => keys_from(group, |OfProject { project }| project.into()),
            By::Session => keys_from(group, |OfSession { session_id }| Key::Name(session_id)),
            By::User => keys_from(group, |OfSession { session_id }| {
                self.sessions.get(&session_id).and_then(|session| session.user.clone()).into()
            }),
            By::Branch => keys_from(group, |OfTurn { turn_id }| {
                self.turns.get(&turn_id).and_then(|turn| turn.git_branch.clone()).into()
            }),
            By::Tool => {
                keys_from(group, |OfGeneration { generation_id }| self.tools.called_by(generation_id.as_deref()))
            }
        }
    }

    fn finish(&mut self, by: By, mut rows: BTreeMap<Key, Row>) -> Vec<Row> {
        if by == By::Tool {
            self.tools.stats.drain().for_each(|(name, stats)| rows.entry(Key::Name(name)).or_default().tool = stats);
        }
        let complete = |(key, row): (Key, Row)| match (by, &key) {
            (By::Session, Key::Name(id)) => Row { session: self.sessions.remove(id).unwrap_or_default(), key, ..row },
            _ => Row { key, ..row },
        };
        let mut rows: Vec<Row> = rows.into_iter().map(complete).collect();
        if !By::PERIODS.contains(&by) {
            let cost = |row: &Row| row.totals.cost_usd().unwrap_or(0.0);
            rows.sort_by(|a, b| cost(b).total_cmp(&cost(a)));
        }
        rows
    }
}
