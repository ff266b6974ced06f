//! `turnlake report`: what a lake's calls add up to, by period, project, model and so on.
//!
//! Every figure of cost and tokens comes from the `usage` table. The other tables only say which row it goes in.

mod copies;
mod table;
mod tally;
mod tools;

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

use crate::columnar::{record, words};
use crate::lake::{Layout, Snapshot};
use crate::model::{Label, Time, Totals};
use crate::session::Selection;
pub use tools::ToolStats;

words! {
    #[derive(clap::ValueEnum)]
    pub enum By {
        Day = "day",
        Week = "week",
        Month = "month",
        Project = "project",
        Model = "model",
        Branch = "branch",
        Session = "session",
        User = "user",
        Tool = "tool",
    }
}

impl By {
    pub const PERIODS: [Self; 3] = [Self::Day, Self::Week, Self::Month];

    /// The first day of the period that `date` is in. A week starts on Monday.
    fn start_of(self, date: Date) -> Date {
        match self {
            Self::Week => date.saturating_sub(date.weekday().to_monday_zero_offset().days()),
            Self::Month => date.first_of_month(),
            _ => date,
        }
    }

    /// The first days of the periods from the one that starts on `first`.
    pub fn periods_from(self, first: Date) -> impl Iterator<Item = Date> {
        first.series(match self {
            Self::Week => 1.week(),
            Self::Month => 1.month(),
            _ => 1.day(),
        })
    }
}

/// What the calls of a row have in common.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Key {
    /// Its first day.
    Period(Date),
    Name(Label),
    SeveralTools,
    #[default]
    None,
}

impl From<Option<Label>> for Key {
    fn from(name: Option<Label>) -> Self {
        name.map_or(Self::None, Self::Name)
    }
}

record! {
    pub struct SessionFacts {
        session_id: Label,
        title: Option<String>,
        project: Option<Label>,
        user: Option<Label>,
        started_at: Option<Time>,
    }
}

#[derive(Default)]
pub struct Row {
    pub key: Key,
    pub totals: Totals,
    pub models: BTreeMap<Key, Totals>,
    /// Only by session.
    pub session: SessionFacts,
    /// Only by tool.
    pub tool: ToolStats,
}

pub struct Query {
    pub folder: PathBuf,
    pub zone: TimeZone,
    /// Takes or leaves each call by its own start, so that a range of dates leaves the days in it as they are.
    pub selection: Selection,
}

pub struct Report {
    /// Periods in order of time, and anything else dearest first.
    breakdowns: Vec<(By, Vec<Row>)>,
    pub total: Row,
    pub writers: usize,
    /// Whether any writer ran with `--no-subagents`.
    pub lacks_subagents: bool,
}

impl Query {
    pub fn date_of(&self, time: Option<Time>) -> Option<Date> {
        Some(self.zone.to_datetime(Timestamp::from_microsecond(time?.0).ok()?).date())
    }

    pub fn run(&self, breakdowns: &[By]) -> Result<Report> {
        let layout = Layout::new(&self.folder)?;
        let folder = layout.folder.display();
        ensure!(
            layout.is_a_lake(),
            "there is no lake in {folder}. Name its folder, or make one with `turnlake export`"
        );
        Snapshot::read(&layout, |snapshot| tally::run(snapshot, self, breakdowns))
    }
}

impl Report {
    /// None unless the query asked for them.
    pub fn rows(&self, by: By) -> &[Row] {
        self.breakdowns.iter().find(|(own, _)| *own == by).map_or(&[], |(_, rows)| rows)
    }

    /// How many calls of each model have no cost.
    pub fn unpriced_models(&self) -> impl Iterator<Item = (&Key, u32)> {
        self.total.models.iter().map(|(model, totals)| (model, totals.unpriced_calls)).filter(|(_, calls)| *calls > 0)
    }
}
