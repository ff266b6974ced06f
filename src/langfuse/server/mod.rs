//! A Langfuse server: who it is, what it takes, and what it has.

mod http;
mod post;
mod read;

use std::time::Duration;

use anyhow::{Context, Result, bail};
use reqwest::StatusCode;

use super::wire::Protocol;
use crate::input::Progress;
use http::Http;
pub use http::{Address, Backoff};
pub use post::Posted;
pub use read::{Found, Query};

/// The first version whose OTLP route takes gzip.
const GZIPPED_OTLP: (u32, u32) = (3, 30);

pub struct Server<'a> {
    http: Http<'a>,
    pub version: (u32, u32),
    pub project_id: String,
    pub project_name: String,
    /// History older than this is deleted every night.
    pub retention_days: Option<i64>,
    /// Langfuse 4 reads through `/v2/observations`, unless it was switched to its old storage.
    reads_v2: bool,
}

impl<'a> Server<'a> {
    /// Checks the address and the keys. No transcript text is involved.
    pub fn connect(address: &Address, patience: Duration, progress: &'a dyn Progress) -> Result<Self> {
        let http = Http::new(address, patience, progress)?;
        let not_langfuse = || format!("{} does not answer as Langfuse does; check LANGFUSE_BASE_URL", address.base());
        let health = http.get("health", &[])?.with_context(not_langfuse)?;
        let mut numbers =
            health["version"].as_str().unwrap_or_default().trim_start_matches('v').split(['.', '-']).map(str::parse);
        let (Some(Ok(major)), Some(Ok(minor))) = (numbers.next(), numbers.next()) else { bail!(not_langfuse()) };
        let projects = http.get("projects", &[])?.with_context(not_langfuse)?;
        let project = &projects["data"][0];
        Ok(Self {
            version: (major, minor),
            project_id: project["id"].as_str().context("the keys belong to no project")?.to_owned(),
            project_name: project["name"].as_str().unwrap_or_default().to_owned(),
            retention_days: project["retentionDays"].as_i64().filter(|days| *days > 0),
            reads_v2: major >= 3 && http.get("v2/observations", &[("limit", "1".to_owned())])?.is_some(),
            http,
        })
    }

    pub fn protocol(&self) -> Protocol {
        if self.version >= GZIPPED_OTLP { Protocol::Otlp } else { Protocol::Ingestion }
    }

    pub fn backoff(&self) -> Backoff {
        self.http.backoff()
    }
}

/// What a status means that no retry will change.
fn explain(status: StatusCode) -> &'static str {
    match status.as_u16() {
        300..=399 => "it redirects; set LANGFUSE_BASE_URL to where it leads",
        401 => "it does not know these keys; on Cloud they belong to one region",
        403 => "these are not a project's keys, or the plan's limit is reached",
        404 | 405 => "it has no such route; try the other --protocol",
        407 => "the proxy wants a password",
        503 => "it asks for a long wait; run again later",
        _ => "check the server's log",
    }
}
