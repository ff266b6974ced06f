//! `turnlake hook`: hands Claude Code's event to a process of its own, and says nothing but in its log.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Instant;
use std::{env, fs};

use anyhow::{Context, Result};
use clap::Args;

use super::delivery::DeliveryArgs;
use super::input::given_or_data_folder;
use super::langfuse_summary::summary;
use super::terminal::printable;
use crate::commands::hook::{self, Event, Payload};
use crate::environment::{server, switch};
use crate::files;
use crate::input::Progress;
use crate::model::Time;

/// Beyond this the log is set aside, in place of the one before.
const MAX_LOG_BYTES: u64 = 256 << 10;
const MAX_MESSAGE_CHARS: usize = 2000;

#[derive(Args)]
#[command(
    after_help = r#"Does nothing unless TRACE_TO_LANGFUSE=true and the server and keys of `turnlake langfuse` are set.
Always exits with 0; problems go to hook.log in the state folder.

Example, for each of Stop, SubagentStop and SessionEnd under "hooks" in Claude Code's settings.json:
  [{ "hooks": [{ "type": "command", "command": "turnlake hook" }] }]"#
)]
pub struct HookArgs {
    /// Given to the process that delivers.
    #[arg(long, hide = true)]
    event: Option<String>,
    #[command(flatten)]
    delivery: DeliveryArgs,
}

fn is_on() -> bool {
    matches!(switch("TRACE_TO_LANGFUSE"), Ok(Some(true))) && server().is_ok()
}

pub fn run(mut args: HookArgs) {
    let mut log = Log { folder: args.delivery.state().ok(), is_verbose: false };
    let result = match args.event.take() {
        Some(event) => deliver(&event, args.delivery, &mut log),
        None => {
            let payload = read_payload();
            if is_on() { payload.and_then(|payload| hand_over(&payload)) } else { Ok(()) }
        }
    };
    result.unwrap_or_else(|error| log.write("error", &format!("{error:#}")));
}

/// To Claude Code, a Stop hook that exits with 2 means that the turn has to go on.
pub fn note_wrong_usage(error: &clap::Error) {
    _ = read_payload();
    if is_on() {
        let named = env::args_os().skip_while(|word| word != "--state").nth(1).map(PathBuf::from);
        let log = Log { folder: given_or_data_folder(&named, "state").ok(), is_verbose: false };
        log.write("error", error.to_string().lines().next().unwrap_or_default().trim_start_matches("error: "));
    }
}

/// Even where it is not needed, or Claude Code would meet a closed pipe. Only as far as it goes, in case that stays open.
fn read_payload() -> Result<Payload> {
    let input = Some(io::stdin().lock()).filter(|input| !input.is_terminal());
    let payload = input.and_then(|input| serde_json::Deserializer::from_reader(input).into_iter().next());
    payload.context("there is no payload on standard input")?.context("the payload is not a JSON object")
}

fn hand_over(payload: &Payload) -> Result<()> {
    let mut command = Command::new(env::current_exe()?);
    command.args(env::args_os().skip(1)).arg("--event").arg(serde_json::to_string(&Event::new(payload)?)?);
    // Claude Code waits for whatever holds the hook's pipes, and its end must not be that of the delivery.
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(&mut command, 0);
    #[cfg(windows)]
    {
        const DETACHED_PROCESS: u32 = 8;
        std::os::windows::process::CommandExt::creation_flags(&mut command, DETACHED_PROCESS);
    }
    command.spawn().map(drop).context("cannot start the delivery")
}

fn deliver(event: &str, mut args: DeliveryArgs, log: &mut Log) -> Result<()> {
    // Nobody waits for this, and it must not slow down what somebody does wait for.
    #[cfg(unix)]
    let _ = rustix::process::nice(10);
    let delivery = args.resolve(args.server()?)?;
    log.is_verbose = args.debug;
    hook::run(serde_json::from_str(event)?, delivery, log, |delivery, outcome| {
        let summary = summary(delivery, outcome, Instant::now());
        summary.text.lines().for_each(|line| log.debug(line));
        summary.warnings.iter().for_each(|warning| log.warn(warning));
        summary.errors.iter().for_each(|error| log.write("error", error));
    })
}

struct Log {
    folder: Option<PathBuf>,
    is_verbose: bool,
}

impl Log {
    fn write(&self, level: &str, message: &str) {
        let message: String = message.chars().take(MAX_MESSAGE_CHARS).collect();
        let append = |folder: &PathBuf| {
            let path = folder.join("hook.log");
            files::create_folder(folder)?;
            if files::stamp(&path).is_ok_and(|stamp| stamp.len > MAX_LOG_BYTES) {
                fs::rename(&path, folder.join("hook.log.old"))?;
            }
            let line = format!("{} {level}: {}\n", Time::now(), printable(&message));
            anyhow::Ok(files::private_file().append(true).open(path)?.write_all(line.as_bytes())?)
        };
        // There is nowhere else to say it.
        _ = self.folder.as_ref().map(append);
    }
}

impl Progress for Log {
    fn warn(&self, message: &str) {
        self.write("warning", message);
    }

    fn debug(&self, message: &str) {
        if self.is_verbose {
            self.write("debug", message);
        }
    }
}
