//! The usual AWS settings: the environment first, then a profile.

mod credentials;
mod profile;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::{Certificate, ClientOptions, RetryConfig};
use reqwest::Url;

use crate::environment::variable;
use profile::Profile;

/// Enough for a full file at 300 kbit/s. The default of 30 seconds is meant for a data centre.
const TIMEOUT: Duration = Duration::from_secs(600);

pub struct Settings {
    pub builder: AmazonS3Builder,
    /// `None` for AWS itself.
    pub endpoint: Option<String>,
}

impl Settings {
    pub fn find(asks_instance_metadata: bool) -> Result<Self> {
        let profile = Profile::read()?;
        let endpoint = endpoint(&profile)?;
        let mut builder = AmazonS3Builder::new()
            .with_client_options(client_options(&profile, endpoint.as_deref())?)
            .with_retry(retries(&profile)?);
        // Unlike `from_env`, this takes an empty variable for one that is not set, as AWS does.
        for name in std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
            let key = name.to_ascii_lowercase().parse().ok().filter(|_| name.starts_with("AWS_"));
            if let Some((key, value)) = key.zip(variable(&name)) {
                builder = builder.with_config(key, value);
            }
        }
        if let Some(region) = builder.get_config_value(&Key::Region).or_else(|| profile.get("region")) {
            // It becomes part of a host's name.
            let is_plain = region.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
            ensure!(is_plain, "the AWS region must look like eu-west-1");
            builder = builder.with_region(region);
        }
        if let Some(endpoint) = &endpoint {
            builder = builder.with_config(Key::S3Endpoint, endpoint);
        }
        // Not every server has bulk deletes, and most refuse a body that differs from its signature.
        builder = builder.with_disable_bulk_delete(true).with_unsigned_payload(false);
        Ok(Self { builder: credentials::add(builder, &profile, asks_instance_metadata)?, endpoint })
    }
}

fn endpoint(profile: &Profile) -> Result<Option<String>> {
    let names = ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"];
    let Some(given) = names.into_iter().find_map(variable).or_else(|| profile.endpoint()) else { return Ok(None) };
    let is_plain = |url: &Url| {
        let has_user = !url.username().is_empty() || url.password().is_some();
        matches!(url.scheme(), "http" | "https") && !has_user && url.query().or(url.fragment()).is_none()
    };
    let url = Url::parse(&given).ok().filter(is_plain);
    let url = url.context("the S3 endpoint must look like https://s3.example, with no user or query")?;
    Ok(Some(url.as_str().trim_end_matches('/').to_owned()))
}

fn client_options(profile: &Profile, endpoint: Option<&str>) -> Result<ClientOptions> {
    let options = ClientOptions::new()
        .with_user_agent(concat!("turnlake/", env!("CARGO_PKG_VERSION")).try_into()?)
        .with_timeout(TIMEOUT)
        .with_allow_http(endpoint.is_some_and(|endpoint| endpoint.starts_with("http:")));
    let Some(path) = profile.setting("ca_bundle") else { return Ok(options) };
    let read = || anyhow::Ok(Certificate::from_pem_bundle(&std::fs::read(&path)?)?);
    let certificates = read().with_context(|| format!("cannot read the CA bundle {path}"))?;
    ensure!(!certificates.is_empty(), "{path} holds no PEM certificate");
    Ok(certificates.into_iter().fold(options, ClientOptions::with_root_certificate))
}

fn retries(profile: &Profile) -> Result<RetryConfig> {
    let Some(attempts) = profile.setting("max_attempts") else { return Ok(RetryConfig::default()) };
    let retries = attempts.parse::<usize>().ok().and_then(|attempts| attempts.checked_sub(1));
    Ok(RetryConfig { max_retries: retries.context("AWS_MAX_ATTEMPTS must be 1 or more")?, ..Default::default() })
}
