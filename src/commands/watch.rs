//! `turnlake watch`: has a courier run whenever a transcript changes or the clock finishes something.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail};
use foldhash::HashSet;

use crate::files::{self, Stamp};
use crate::input::Progress;
use crate::langfuse::{Courier, Delivery, Outcome};
use crate::model::{Time, is_uuid};
use crate::pipeline::roots_of_session;
use crate::scan::{SourceKey, main_transcript, scan};

/// Every file is looked at once in this many polls.
const POLLS_PER_SWEEP: u32 = 10;
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

pub struct Watch {
    pub delivery: Delivery,
    /// Neither these nor the transcripts need exist yet.
    pub roots: Vec<PathBuf>,
    pub transcripts: Vec<PathBuf>,
    pub poll_interval: Duration,
    /// How long a quiet file is still looked at in every poll; zero for ever.
    pub idle_timeout: Duration,
}

/// What the last sweep found.
#[derive(Default)]
struct View {
    roots: Vec<PathBuf>,
    sources: Vec<(SourceKey, Stamp, Option<Stamp>)>,
    /// The files and folders that each poll looks at, and how they were before that sweep.
    followed: Vec<PathBuf>,
    marks: Vec<Option<(u64, SystemTime)>>,
    polls_left: u32,
}

impl Watch {
    /// Makes this the only watcher of its state folder.
    pub fn claim(&self) -> Result<File> {
        let state = self.delivery.state().context("a watcher needs a server")?;
        let (folder, pid) = (state.join("watch"), state.join("watch/pid"));
        let Some(lock) = files::try_lock(&folder)? else {
            let pid = fs::read_to_string(pid).unwrap_or_default();
            bail!("process {} is already watching with the state in {}; stop it first", pid.trim(), state.display());
        };
        files::write(&pid, format!("{}\n", std::process::id()).as_bytes()).map(|()| lock)
    }

    /// Those that exist by now.
    pub fn roots(&self) -> Vec<PathBuf> {
        let sessions = self.transcripts.iter().flat_map(|path| roots_of_session(path));
        self.roots.iter().filter(|root| root.exists()).cloned().chain(sessions).collect()
    }

    /// Goes on for as long as `sleep` returns true. What each run came to goes to `report`.
    pub fn run(
        &self,
        progress: &dyn Progress,
        sleep: impl Fn(Duration) -> bool,
        mut report: impl FnMut(Result<Outcome>),
    ) {
        let (mut view, mut courier, mut failures) = (View::default(), None::<Courier>, 0);
        loop {
            let is_due = courier.as_ref().and_then(Courier::next_due).is_some_and(|due| due <= Time::now());
            if self.look(&mut view) || is_due || failures > 0 {
                // After a failure it may be another server that answers.
                let connected = courier.take().map_or_else(|| Courier::connect(&self.delivery, progress), Ok);
                let outcome = connected.and_then(|mut connected| {
                    let outcome =
                        if view.roots.is_empty() { Outcome::default() } else { connected.run(&view.roots)? };
                    courier = Some(connected).filter(|_| !view.roots.is_empty());
                    Ok(outcome)
                });
                failures = if outcome.is_ok() { 0 } else { (failures + 1).min(16) };
                report(outcome);
            }
            if !sleep(self.poll_interval.saturating_mul(1 << failures).min(LONGEST_PAUSE).max(self.poll_interval)) {
                return;
            }
        }
    }

    /// Returns whether any source has changed.
    fn look(&self, view: &mut View) -> bool {
        let mark = |path: &PathBuf| fs::metadata(path).and_then(|found| Ok((found.len(), found.modified()?))).ok();
        let marks: Vec<_> = view.followed.iter().map(mark).collect();
        if view.polls_left > 0 && marks == view.marks {
            view.polls_left -= 1;
            return false;
        }
        let roots = self.roots();
        let found = scan(&roots);
        let is_recent = |stamp: &Stamp| {
            self.idle_timeout.is_zero()
                || Time((stamp.modified_ns / 1000) as i64).after(self.idle_timeout) > Time::now()
        };
        let active: Vec<&Path> =
            found.sources.iter().filter(|source| is_recent(&source.stamp)).map(|source| &*source.path).collect();
        // A new file shows in its folder's time. A session that is quiet starts no subagents.
        let at_work: HashSet<PathBuf> =
            active.iter().map(|path| main_transcript(path, None).with_extension("")).collect();
        let may_change = |folder: &&PathBuf| {
            let is_sessions = |folder: &&Path| folder.file_name().is_some_and(|name| is_uuid(&name.to_string_lossy()));
            folder
                .ancestors()
                .take_while(|folder| !roots.iter().any(|root| root == folder))
                .find(is_sessions)
                .is_none_or(|session| at_work.contains(session))
        };
        let around = self
            .transcripts
            .iter()
            .flat_map(|path| [path.with_file_name("."), path.with_extension("").join("subagents")]);
        let mut followed: Vec<PathBuf> = active.iter().map(PathBuf::from).chain(around).collect();
        followed.extend(found.folders.iter().filter(may_change).chain(&self.roots).cloned());
        followed.sort_unstable_by(|a, b| a.as_os_str().cmp(b.as_os_str()));

        let sources: Vec<_> = found.sources.iter().map(|source| (source.key, source.stamp, source.sidecar)).collect();
        let has_changed = sources != view.sources || view.followed.is_empty();
        // What was not followed before this sweep may have changed during it.
        let polls_left = if followed == view.followed { POLLS_PER_SWEEP - 1 } else { 0 };
        *view = View { roots, sources, followed, marks, polls_left };
        has_changed
    }
}
