//! Reads what is new in some sources, on every core, and hands finished rows to a sink.

mod cursor;
mod ending;
mod finish;
mod job;
mod lookalikes;
mod peek;
mod report;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use parking_lot::Mutex;

use crate::model::Rows;
use crate::scan::Source;
use crate::session::Selection;
use crate::transcript::Parser;
pub use cursor::{Cursor, Cursors, Plan};
pub use ending::{Ending, ending_of};
pub use finish::Finisher;
use job::{Job, Tally};
pub use peek::{roots_of_session, session_at, session_in_file, session_of};
pub use report::{DamagedLine, Reading, Report, SourceRead};

pub struct Pipeline<'a> {
    pub selection: &'a Selection,
    pub finisher: &'a Finisher<'a>,
    /// Called from many threads, with rows in no particular order.
    pub sink: &'a (dyn Fn(Rows) -> Result<()> + Sync),
    /// Called with each number of bytes read.
    pub on_progress: &'a (dyn Fn(u64) + Sync),
}

/// Each thread takes a file of its own while there are any, and then helps with the others'.
struct Schedule<'a> {
    waiting: std::vec::IntoIter<Plan<'a>>,
    running: Vec<Arc<Job<'a>>>,
}

impl<'a> Pipeline<'a> {
    /// A source that cannot be read is reported; only a failing sink stops the run.
    pub fn run(&'a self, plans: Vec<Plan<'a>>, sources: &'a [Source], known: &Cursors) -> Result<Report> {
        let mut report = self.carry_out(plans, Report::default())?;
        let plans = lookalikes::plan(sources, known, &mut report);
        let mut report = self.carry_out(plans, report)?;
        report.reading.damage.sort();
        Ok(report)
    }

    fn carry_out(&'a self, mut plans: Vec<Plan<'a>>, report: Report) -> Result<Report> {
        let tally = Mutex::new(Tally { report, to_read_again: Vec::new() });
        while !plans.is_empty() {
            let schedule = Mutex::new(Schedule { waiting: plans.into_iter(), running: Vec::new() });
            let has_failed = AtomicBool::new(false);
            let work = |_: rayon::BroadcastContext| {
                self.work(&schedule, &tally, &has_failed).inspect_err(|_| has_failed.store(true, Ordering::Relaxed))
            };
            rayon::broadcast(work).into_iter().collect::<Result<()>>()?;
            plans = std::mem::take(&mut tally.lock().to_read_again);
        }
        Ok(tally.into_inner().report)
    }

    fn work(&'a self, schedule: &Mutex<Schedule<'a>>, tally: &Mutex<Tally<'a>>, has_failed: &AtomicBool) -> Result<()> {
        let mut parser = Parser::new(self.finisher.keeps_content());
        let mut buffer = Vec::new();
        while let Some(job) = self.next_job(schedule) {
            while let Some(finished) = job.step(&mut parser, &mut buffer, tally) {
                for mut rows in finished {
                    self.finisher.finish(&mut rows);
                    (self.sink)(rows)?;
                }
                if has_failed.load(Ordering::Relaxed) {
                    return Ok(());
                }
            }
            schedule.lock().running.retain(|running| !Arc::ptr_eq(running, &job));
        }
        Ok(())
    }

    fn next_job(&'a self, schedule: &Mutex<Schedule<'a>>) -> Option<Arc<Job<'a>>> {
        let mut schedule = schedule.lock();
        let Some(plan) = schedule.waiting.next() else {
            return schedule.running.iter().min_by_key(|job| Arc::strong_count(job)).cloned();
        };
        let job = Arc::new(Job::new(plan, self.selection, self.on_progress));
        schedule.running.push(job.clone());
        Some(job)
    }
}
