//! `turnlake hook`: notes that a thread has stopped, and has its session delivered.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::files;
use crate::input::Progress;
use crate::langfuse::{Courier, Delivery, Outcome, Stop, Stopped, Stops};
use crate::model::{Label, Time, digest};
use crate::pipeline::{ending_of, roots_of_session, session_in_file};
use crate::scan::{Role, identify, main_transcript};

/// A transcript that ends in an answer and has not grown for this long has all of its turn.
const QUIET: Duration = Duration::from_millis(300);
/// How long to wait for that.
const PATIENCE: Duration = Duration::from_secs(3);

/// Its fields are not decoded until they are needed: some may hold half an emoji, which no string can.
pub type Payload = BTreeMap<String, Box<RawValue>>;

/// What Claude Code reported, and when.
#[derive(Serialize, Deserialize)]
pub struct Event {
    session_id: Option<Label>,
    transcript: PathBuf,
    stopped: Stopped,
    /// The file of the thread that stopped, and its length at the time.
    file: PathBuf,
    len: u64,
    at: Time,
}

impl Event {
    /// Claude Code waits for this, so it opens no file.
    pub fn new(payload: &Payload) -> Result<Self> {
        let field =
            |name: &str| serde_json::from_str::<String>(payload.get(name)?.get()).ok().filter(|text| !text.is_empty());
        let text = |names: [&str; 2]| names.into_iter().find_map(field);
        let path = |names| {
            let path = PathBuf::from(text(names)?);
            let in_home = path.strip_prefix("~").ok().and_then(|rest| Some(std::env::home_dir()?.join(rest)));
            in_home.or_else(|| std::path::absolute(path).ok())
        };
        let given = path(["transcript_path", "transcriptPath"]).context("the payload has no transcript_path")?;
        let session_id = text(["session_id", "sessionId"]);
        let transcript = main_transcript(&given, session_id.as_deref());
        let by_id = text(["agent_id", "agentId"])
            .map(|id| transcript.with_extension("").join(format!("subagents/agent-{id}.jsonl")));
        let event = text(["hook_event_name", "hookEventName"]).unwrap_or("Stop".to_owned());
        let agents_file =
            path(["agent_transcript_path", "agentTranscriptPath"]).or(by_id).filter(|_| event == "SubagentStop");
        let file = agents_file.unwrap_or(given);
        let stopped = match (&*event, identify(&file).role) {
            ("Stop" | "SubagentStop", Role::Agent(id)) => Stopped::Agent(id),
            ("Stop", _) => Stopped::Turn,
            ("SessionEnd", Role::Main) => Stopped::Session,
            _ => Stopped::Nothing,
        };
        let len = files::stamp(&file).map_or(0, |stamp| stamp.len);
        Ok(Self { session_id: session_id.map(Label::from), transcript, stopped, file, len, at: Time::now() })
    }

    /// Waits for the thread's last lines, and returns the time of the latest.
    fn end(&self) -> Option<Time> {
        let started = Instant::now();
        loop {
            let before = files::stamp(&self.file).ok();
            thread::sleep(QUIET);
            let ending = ending_of(&self.file, self.at, self.len).unwrap_or_default();
            let is_whole = ending.is_answered && files::stamp(&self.file).ok() == before;
            if is_whole || ending.has_gone_on || started.elapsed() > PATIENCE || self.stopped == Stopped::Nothing {
                return ending.at.or((!ending.has_gone_on && before.is_some()).then_some(self.at));
            }
        }
    }
}

/// Also delivers what earlier hooks could not. Each run's outcome goes to `report`.
pub fn run(
    event: Event,
    mut delivery: Delivery,
    progress: &dyn Progress,
    report: impl Fn(&Delivery, &Outcome),
) -> Result<()> {
    let stops = Stops::new(delivery.state().context("a hook needs a server")?, delivery.digest());
    let (until, Event { session_id, transcript, stopped, .. }) = (event.end().unwrap_or_default(), event);
    // A session that ends before its first prompt has no transcript.
    match files::stamp(&transcript) {
        Err(_) if stopped == Stopped::Session => {}
        Err(error) => progress.warn(&format!("cannot read {}: {error}", transcript.display())),
        Ok(_) => {
            let named =
                roots_of_session(&transcript).into_iter().map(|path| session_in_file(&path).or(session_id.clone()));
            for session_id in named.flatten().collect::<BTreeSet<_>>() {
                let (transcript, stopped, task_id) =
                    (transcript.clone(), stopped.clone(), delivery.labels.task_id.clone());
                stops.add(&Stop { session_id, transcript, stopped, until, task_id })?;
            }
        }
    }

    // One process delivers and one waits. That one will find this stop, so no more pile up behind a slow server.
    let Some(place_in_line) = files::try_lock(&stops.folder.join("next"))? else { return Ok(()) };
    let _lock = files::wait_for_lock(&stops.folder)?;
    drop(place_in_line);

    let mut by_task: BTreeMap<Option<String>, Vec<(PathBuf, Stop)>> = BTreeMap::new();
    stops
        .list()
        .into_iter()
        .for_each(|(path, stop)| by_task.entry(stop.task_id.clone()).or_default().push((path, stop)));
    for (task_id, mut stops) in by_task {
        delivery.labels.task_id = task_id;
        let transcripts: BTreeSet<&Path> = stops.iter().map(|(_, stop)| &*stop.transcript).collect();
        let roots: Vec<PathBuf> = transcripts.into_iter().flat_map(roots_of_session).collect();
        if !roots.is_empty() {
            let outcome = Courier::connect(&delivery, progress)?.run(&roots)?;
            report(&delivery, &outcome);
            let is_unread = |stop: &Stop| {
                outcome
                    .problems
                    .iter()
                    .any(|problem| problem.path.starts_with(&*stop.transcript.with_extension("").to_string_lossy()))
            };
            stops.retain(|(_, stop)| !is_unread(stop) && !outcome.pending.contains(&digest(&stop.session_id)));
        }
        stops.iter().try_for_each(|(path, _)| fs::remove_file(path))?;
    }
    Ok(())
}
