//! `turnlake watch`: its flags, and what it says as it goes.

use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::Args;

use super::delivery::{DeliveryArgs, parse_duration};
use super::input::RootArgs;
use super::langfuse_summary::summary;
use super::output::OutputArgs;
use super::signals;
use super::summary::{Summary, count};
use super::terminal::Terminal;
use crate::commands::watch::Watch;
use crate::environment::{switch, variable};
use crate::langfuse::{Courier, Delivery, Outcome};
use crate::model::Time;
use crate::scan::default_roots;

/// How long a request that is under way gets, once the watcher is asked to stop.
const GRACE: Duration = Duration::from_secs(3);

#[derive(Args)]
#[command(
    after_help = "The server and keys are those of `turnlake langfuse`. CC_LANGFUSE_STREAMING=false sends whole turns only.\n\n\
    Examples:\n  turnlake watch\n  turnlake watch --transcript session.jsonl --poll-interval 0.5"
)]
pub struct WatchArgs {
    #[command(flatten)]
    roots: RootArgs,
    /// Another way to give a ROOT
    #[arg(long, value_name = "DIR")]
    projects_root: Vec<PathBuf>,
    /// Follow this transcript's session; the file need not exist yet
    #[arg(long, value_name = "FILE")]
    transcript: Vec<PathBuf>,
    /// Look once, send what is finished, and end
    #[arg(long)]
    once: bool,
    /// How often to look, in seconds [default: CC_LANGFUSE_WATCH_POLL_S, or 1]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    poll_interval: Option<Duration>,
    /// After this long, a quiet file gets only every tenth look; 0 for never [default: CC_LANGFUSE_WATCH_IDLE_S, or 300]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    idle_timeout: Option<Duration>,
    #[command(flatten)]
    pub output: OutputArgs,
    #[command(flatten)]
    delivery: DeliveryArgs,
}

impl WatchArgs {
    pub fn resolve(&mut self) -> Result<Watch> {
        ensure!(switch("TRACE_TO_LANGFUSE")? != Some(false), "TRACE_TO_LANGFUSE is false; unset it, or set it to true");
        let duration = |flag: Option<Duration>, name: &str, default: &str| {
            flag.map_or_else(|| parse_duration(variable(name).as_deref().unwrap_or(default)), Ok)
                .with_context(|| format!("cannot use {name}"))
        };
        let poll_interval = duration(self.poll_interval, "CC_LANGFUSE_WATCH_POLL_S", "1")?;
        ensure!(!poll_interval.is_zero(), "--poll-interval or CC_LANGFUSE_WATCH_POLL_S is 0");
        let mut roots = [&self.roots.roots[..], &self.projects_root].concat();
        if roots.is_empty() && self.transcript.is_empty() {
            roots.extend(default_roots(false).into_iter().map(|root| root.path));
        }
        let streams = switch("CC_LANGFUSE_STREAMING")?.unwrap_or(true);
        Ok(Watch {
            delivery: Delivery { streams, ..self.delivery.resolve(self.delivery.server()?)? },
            roots,
            transcripts: self.transcript.iter().map(std::path::absolute).collect::<Result<_, _>>()?,
            poll_interval,
            idle_timeout: duration(self.idle_timeout, "CC_LANGFUSE_WATCH_IDLE_S", "300")?,
        })
    }
}

pub fn run(watch: &Watch, args: &WatchArgs, terminal: &mut Terminal) -> Result<Summary> {
    let (started, _claim, roots) = (Instant::now(), watch.claim()?, watch.roots());
    (terminal.shows_bar, terminal.is_verbose) = (false, args.delivery.debug);
    let named: Vec<_> = watch.roots.iter().chain(&watch.transcripts).map(|path| path.display().to_string()).collect();
    let warnings = Vec::from_iter(roots.is_empty().then(|| format!("there is no {} yet", named.join(" or "))));
    if args.once {
        let mut courier = Courier::connect(&watch.delivery, terminal)?;
        let outcome = if roots.is_empty() { Outcome::default() } else { courier.run(&roots)? };
        let mut summary = summary(&watch.delivery, &outcome, started);
        summary.warnings.extend(warnings);
        return Ok(summary);
    }
    let (stop, stopped) = mpsc::channel();
    signals::on_stop(move || {
        _ = stop.send(());
        std::thread::sleep(GRACE);
        std::process::exit(0);
    });
    let mut voice = Voice { output: args.output, said: Vec::new() };
    voice.say(Summary { warnings, text: format!("Watching {}\n", named.join(", ")), ..Summary::default() });
    let sleep = |time| stopped.recv_timeout(time) == Err(RecvTimeoutError::Timeout);
    watch.run(terminal, sleep, |outcome| {
        voice.say(match outcome {
            Err(error) => Summary { errors: vec![format!("{error:#}; still watching")], ..Summary::default() },
            Ok(outcome) => {
                let (all, sent) = (summary(&watch.delivery, &outcome, started), &outcome.sent);
                let text = format!(
                    "{} sent {} in {}\n",
                    Time::now(),
                    count(sent.observations, "observation"),
                    count(sent.traces as u64, "trace")
                );
                if sent.observations > 0 {
                    Summary { text, ..all }
                } else {
                    Summary { text: String::new(), json: Default::default(), ..all }
                }
            }
        });
    });
    Ok(Summary::default())
}

/// Says nothing twice in a row: each run meets the same damaged lines, and an outage can last for hours.
struct Voice {
    output: OutputArgs,
    said: Vec<String>,
}

impl Voice {
    fn say(&mut self, mut summary: Summary) {
        let said = std::mem::replace(&mut self.said, [&summary.warnings[..], &summary.errors].concat());
        [&mut summary.warnings, &mut summary.errors]
            .into_iter()
            .for_each(|lines| lines.retain(|line| !said.contains(line)));
        // Delivery matters more than a log that cannot be written.
        _ = self.output.print(&summary);
    }
}
