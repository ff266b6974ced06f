//! Requests, and the one policy for trying them again.

use std::path::PathBuf;
use std::thread;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow, bail};
use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use reqwest::blocking::{Client, RequestBuilder};
use reqwest::header::RETRY_AFTER;
use reqwest::{Certificate, Method, StatusCode, Url, redirect};
use serde_json::Value;

use super::explain;
use crate::input::Progress;

/// A server that asks for a longer wait is left for the next run.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(900);
/// How often one request is put off by a rate limit before the run gives up.
const MAX_DEFERRALS: usize = 20;

/// Has no `Debug`, so that the keys cannot end up in a message.
pub struct Address {
    pub url: Url,
    pub public_key: String,
    pub secret_key: String,
    pub ca_certificate: Option<PathBuf>,
    pub timeout: Duration,
}

impl Address {
    pub fn base(&self) -> &str {
        self.url.as_str().trim_end_matches('/')
    }
}

pub struct Backoff(ExponentialBackoff);

impl Backoff {
    /// Sleeps, longer each time. False once it is time to give up.
    pub fn wait(&mut self) -> bool {
        self.0.next().map(thread::sleep).is_some()
    }

    /// Sleeps as long as the wait before this attempt, counted from 1.
    pub fn wait_for_attempt(mut self, attempt: usize) {
        self.0.nth(attempt - 1).into_iter().for_each(thread::sleep);
    }
}

pub struct Reply {
    pub status: StatusCode,
    pub body: Value,
    /// It asks for a longer wait than a run should make.
    pub sends_away: bool,
}

impl Reply {
    /// The status, and the start of what the server said.
    pub fn describe(&self) -> String {
        let said = ["message", "error"].iter().find_map(|key| self.body[key].as_str());
        [self.status.to_string()]
            .into_iter()
            .chain(said.map(|text| text.chars().take(200).collect()))
            .collect::<Vec<_>>()
            .join(": ")
    }
}

pub enum Failure {
    /// The server certainly did not take the request.
    NotSent(anyhow::Error),
    /// It may have.
    Unclear(anyhow::Error),
}

pub struct Http<'a> {
    client: Client,
    base: String,
    keys: (String, String),
    first_delay: Duration,
    progress: &'a dyn Progress,
}

impl<'a> Http<'a> {
    /// Retries of one request take about as long as `patience` in all, and at most a few minutes.
    pub fn new(address: &Address, patience: Duration, progress: &'a dyn Progress) -> Result<Self> {
        let mut client = Client::builder()
            .user_agent(concat!("turnlake/", env!("CARGO_PKG_VERSION")))
            .http1_only()
            .timeout(address.timeout)
            .connect_timeout(address.timeout.min(Duration::from_secs(30)) / 2)
            // The keys and the text go to the address given and no other.
            .redirect(redirect::Policy::none())
            // A request on a connection that the server has just closed would have an unclear outcome.
            .pool_idle_timeout(Duration::from_secs(2));
        if let Some(path) = &address.ca_certificate {
            let read = || anyhow::Ok(Certificate::from_pem_bundle(&std::fs::read(path)?)?);
            let certificates = read().with_context(|| format!("cannot read {}", path.display()))?;
            anyhow::ensure!(!certificates.is_empty(), "{} holds no PEM certificate", path.display());
            client = client.tls_certs_merge(certificates);
        }
        Ok(Self {
            client: client.build()?,
            base: address.base().to_owned(),
            keys: (address.public_key.clone(), address.secret_key.clone()),
            first_delay: (patience / 400).clamp(Duration::from_millis(5), Duration::from_millis(500)),
            progress,
        })
    }

    pub fn backoff(&self) -> Backoff {
        Backoff(
            ExponentialBuilder::new()
                .with_min_delay(self.first_delay)
                .with_max_delay(Duration::from_secs(30))
                .with_max_times(8)
                .with_jitter()
                .build(),
        )
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.client.request(method, format!("{}/api/public/{path}", self.base));
        request
            .basic_auth(&self.keys.0, Some(&self.keys.1))
            .header("x-langfuse-sdk-name", "turnlake")
            .header("x-langfuse-sdk-version", env!("CARGO_PKG_VERSION"))
    }

    /// Sends a request, and again for as long as it is certain not to have been taken.
    pub fn send(&self, request: &RequestBuilder, mut backoff: impl FnMut() -> bool) -> Result<Reply, Failure> {
        for _ in 0..MAX_DEFERRALS {
            let request = request
                .try_clone()
                .expect("bodies are in memory")
                .build()
                .map_err(|error| Failure::NotSent(error.into()))?;
            let label = format!("{} {}", request.method(), request.url().path());
            let response = self.client.execute(request).map_err(reqwest::Error::without_url);
            self.progress.debug(&format!(
                "{label}: {}",
                response.as_ref().map_or_else(ToString::to_string, |response| response.status().to_string())
            ));
            let response = match response {
                Ok(response) => response,
                Err(error) if error.is_connect() && backoff() => continue,
                Err(error) if error.is_connect() => {
                    return Err(Failure::NotSent(anyhow!(error).context(format!("cannot reach {}", self.base))));
                }
                Err(error) => return Err(Failure::Unclear(error.into())),
            };
            let status = response.status();
            let asked = response.headers().get(RETRY_AFTER).and_then(|value| retry_after(value.to_str().ok()?));
            let body = response.bytes().map_err(|error| Failure::Unclear(error.without_url().into()))?;
            let asked = asked.filter(|_| matches!(status.as_u16(), 429 | 503));
            asked.into_iter().filter(|wait| *wait <= MAX_RETRY_AFTER).for_each(thread::sleep);
            // A rate limit is applied before the body is read.
            if status != StatusCode::TOO_MANY_REQUESTS {
                let sends_away = asked.is_some_and(|wait| wait > MAX_RETRY_AFTER);
                return Ok(Reply { status, body: serde_json::from_slice(&body).unwrap_or_default(), sends_away });
            }
            if !asked.map_or_else(&mut backoff, |wait| wait <= MAX_RETRY_AFTER) {
                break;
            }
        }
        Err(Failure::NotSent(anyhow!("{} keeps answering 429 Too Many Requests; run again later", self.base)))
    }

    /// `None` if there is no such route.
    pub fn get(&self, path: &str, query: &[(&str, String)]) -> Result<Option<Value>> {
        let (request, mut backoff) = (self.request(Method::GET, path).query(query), self.backoff());
        // A wrong address should not take minutes to be named.
        let mut retries = if path == "health" { 3 } else { usize::MAX };
        let mut wait = || retries.checked_sub(1).inspect(|left| retries = *left).is_some() && backoff.wait();
        loop {
            let cause = match self.send(&request, &mut wait) {
                Ok(Reply { status, body, .. }) if status.is_success() => return Ok(Some(body)),
                Ok(reply) if reply.status == StatusCode::NOT_FOUND => return Ok(None),
                Ok(reply) if reply.status.is_server_error() && !reply.sends_away => anyhow!(reply.describe()),
                Ok(reply) => bail!("{} answers {} ({})", self.base, reply.describe(), explain(reply.status)),
                Err(Failure::NotSent(error)) => return Err(error),
                Err(Failure::Unclear(error)) => error,
            };
            if !wait() {
                return Err(cause.context(format!("cannot read {}/api/public/{path}", self.base)));
            }
        }
    }
}

/// Seconds, or from a proxy a date.
fn retry_after(value: &str) -> Option<Duration> {
    let date = || Some(httpdate::parse_http_date(value).ok()?.duration_since(SystemTime::now()).unwrap_or_default());
    value.trim().parse().ok().map(Duration::from_secs).or_else(date)
}
