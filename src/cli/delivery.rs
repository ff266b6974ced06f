//! The flags of every command that sends to Langfuse.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use reqwest::Url;

use super::input::{InputArgs, given_or_data_folder};
use crate::environment::{number, server, setting, switch, variable};
use crate::langfuse::{Address, Delivery, Destination, Labels, Protocol};
use crate::reconcile::SUBAGENT_WINDOW;

const DEFAULT_MAX_CHARS: usize = 20_000;

#[derive(Args)]
pub struct DeliveryArgs {
    /// Where the ledgers are kept [default: turnlake/state in your data folder]
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
    /// Allow settings that send more than the last run to this destination did
    #[arg(long)]
    loosen: bool,

    /// The user id of every trace [default: LANGFUSE_USER_ID]
    #[arg(long, value_name = "ID", help_heading = "Traces")]
    user: Option<String>,
    /// The environment of every trace
    #[arg(long, value_name = "NAME", value_parser = parse_environment, help_heading = "Traces")]
    environment: Option<String>,
    /// A tag for every trace; may be repeated
    #[arg(long = "tag", value_name = "TAG", help_heading = "Traces")]
    tags: Vec<String>,
    /// The most characters of one text [default: CC_LANGFUSE_MAX_CHARS, or 20000]
    #[arg(long, value_name = "N", help_heading = "Traces")]
    max_chars: Option<usize>,

    /// How to send [default: ask the server; otlp for --batches]
    #[arg(long, help_heading = "Delivery")]
    protocol: Option<Protocol>,
    /// How long a thread must be quiet before its last turn counts as finished
    #[arg(long, value_name = "DURATION", default_value = "30m", value_parser = parse_duration, help_heading = "Delivery")]
    settle: Duration,
    /// How long to look for a request whose outcome is unclear
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = parse_duration, help_heading = "Delivery")]
    confirm_wait: Duration,
    /// How long one request may take
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = parse_duration, help_heading = "Delivery")]
    timeout: Duration,
    /// A PEM file of certificate authorities to trust besides the system's
    #[arg(long, value_name = "FILE", help_heading = "Delivery")]
    ca_cert: Option<PathBuf>,
    /// Print each request's path and status [default: CC_LANGFUSE_DEBUG]
    #[arg(long, help_heading = "Delivery")]
    pub debug: bool,

    #[command(flatten, next_help_heading = None)]
    input: InputArgs,
}

impl DeliveryArgs {
    pub fn resolve(&mut self, destination: Destination) -> Result<Delivery> {
        self.debug |= switch("CC_LANGFUSE_DEBUG")?.unwrap_or(false);
        self.input.no_subagents |= switch("CC_LANGFUSE_INCLUDE_SUBAGENTS")? == Some(false);
        self.input.no_redact |= switch("CC_LANGFUSE_REDACT")? == Some(false) && !self.input.has_patterns();
        let user = self.user.clone().or_else(|| setting("LANGFUSE_USER_ID"));
        ensure!(user.as_ref().is_none_or(|user| user.len() <= 200), "a user id can have at most 200 characters");
        let max_chars = self.max_chars.or(number("CC_LANGFUSE_MAX_CHARS")?).unwrap_or(DEFAULT_MAX_CHARS);
        ensure!(max_chars > 0, "--max-chars or CC_LANGFUSE_MAX_CHARS is 0; to send no text, use --no-content");
        ensure!(!self.timeout.is_zero(), "--timeout is 0");
        let window = number("CC_LANGFUSE_SUBAGENT_TIME_WINDOW_S")?.map(Duration::try_from_secs_f64).transpose();
        let mut input = self.input.resolve()?;
        if let Some((redactor, key)) = input.redactor.as_mut().zip(setting("LANGFUSE_SECRET_KEY")) {
            redactor.add_own_secret(&key);
        }
        Ok(Delivery {
            input,
            destination,
            protocol: self.protocol,
            labels: Labels {
                user,
                environment: self.environment.clone(),
                tags: self.tags.clone(),
                task_id: variable("CC_LANGFUSE_TASK_ID"),
            },
            max_chars,
            settle: self.settle,
            confirm_wait: self.confirm_wait,
            subagent_window: window
                .context("cannot use CC_LANGFUSE_SUBAGENT_TIME_WINDOW_S")?
                .unwrap_or(SUBAGENT_WINDOW),
            streams: true,
            is_dry_run: false,
            verifies: false,
            resends_missing: false,
            may_loosen: self.loosen,
        })
    }

    pub fn state(&self) -> Result<PathBuf> {
        given_or_data_folder(&self.state, "state").context("give --state")
    }

    pub fn server(&self) -> Result<Destination> {
        let [host, public_key, secret_key] = server()?;
        let is_plain = |url: &Url| {
            matches!(url.scheme(), "http" | "https")
                && url.username().is_empty()
                && url.password().is_none()
                && url.query().is_none()
        };
        let url = Url::parse(&host)
            .ok()
            .filter(is_plain)
            .context("LANGFUSE_BASE_URL must look like https://langfuse.example, with no user or query")?;
        let address =
            Address { url, public_key, secret_key, ca_certificate: self.ca_cert.clone(), timeout: self.timeout };
        Ok(Destination::Server { address, state: self.state()? })
    }
}

pub fn parse_duration(text: &str) -> Result<Duration> {
    let days_are_24_hours = jiff::SpanRelativeTo::days_are_24_hours();
    let parse = || Duration::try_from(text.parse::<jiff::Span>().ok()?.to_duration(days_are_24_hours).ok()?).ok();
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.or_else(parse).context("write it as 0s, 90s, 30m, 2h or 1d")
}

/// Langfuse would quietly file any other name under "default".
fn parse_environment(name: &str) -> Result<String> {
    let is_plain = name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_'));
    ensure!(
        is_plain && (1..=40).contains(&name.len()) && !name.starts_with("langfuse"),
        "use up to 40 lower-case letters, digits, '-' and '_', not starting with \"langfuse\""
    );
    Ok(name.to_owned())
}
