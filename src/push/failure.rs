//! What a failed request means, in words that hold no secret.
//!
//! object_store quotes a refusal whole, and S3's repeat the key id and the session token. It gives the
//! status only as text.

use std::error::Error as _;

use anyhow::{Result, anyhow, ensure};
use object_store::Error;
use object_store::aws::AwsCredential;
use object_store::client::{HttpError, HttpErrorKind};

const MAX_QUOTED_CHARS: usize = 300;
const CARRY_ON: &str = "Run again to carry on";
const SET_REGION: &str = "Set AWS_REGION to the bucket's region";

#[derive(Default)]
pub struct Secrets(Vec<String>);

impl Secrets {
    pub fn of(AwsCredential { key_id, secret_key, token }: &AwsCredential) -> Result<Self> {
        let secrets: Vec<String> = token.iter().chain([secret_key, key_id]).cloned().collect();
        // The signer panics on what cannot stand in a header.
        let is_plain = |secret: &String| !secret.is_empty() && !secret.contains(char::is_control);
        ensure!(secrets.iter().all(is_plain), "an AWS key or token is empty or holds a control character");
        Ok(Self(secrets))
    }

    pub fn explain(&self, error: &Error) -> anyhow::Error {
        let hide = |text: String| self.0.iter().fold(text, |text, secret| text.replace(secret, "[REDACTED]"));
        let text = error.to_string();
        if let Some(status) = status_in(&text) {
            let code = between(&text, "<Code>", "</Code>");
            let parts = [Some(status), code, between(&text, "<Message>", "</Message>")];
            let said = hide(parts.into_iter().flatten().collect::<Vec<_>>().join(", "));
            let said: String = said.trim_end_matches('.').chars().take(MAX_QUOTED_CHARS).collect();
            return anyhow!("the server answers {said}. {}", advice(status, code.unwrap_or_default()));
        }
        match transport_error(error) {
            Some(error) => {
                let cause = std::iter::successors(error.source(), |cause| (*cause).source()).last();
                let cause = hide(cause.map_or(error.to_string(), ToString::to_string));
                anyhow!("{cause}. Check the network and the AWS settings. {CARRY_ON}")
            }
            None if text.contains("redirect without LOCATION") => anyhow!("it is in another region. {SET_REGION}"),
            None => anyhow!(hide(text)),
        }
    }
}

fn advice(status: &str, code: &str) -> &'static str {
    match (status.split(' ').next().unwrap_or_default(), code) {
        (_, "NoSuchBucket") => "Create the bucket, or mend the URL",
        (_, "AuthorizationHeaderMalformed" | "IllegalLocationConstraintException") | ("301" | "307", _) => SET_REGION,
        (_, "ExpiredToken" | "InvalidToken") => "Renew the credentials, and run again",
        (_, "RequestTimeTooSkewed") => "Set this machine's clock, and run again",
        ("401" | "403", _) => "Check the credentials, and that they may list, read and write there",
        ("412", _) => "If it has no working conditional writes, set AWS_CONDITIONAL_PUT=disabled",
        _ => CARRY_ON,
    }
}

pub fn is_not_implemented(error: &Error) -> bool {
    matches!(error, Error::NotImplemented { .. })
        || status_in(&error.to_string()).is_some_and(|status| status.starts_with("501"))
}

/// Whether a conditional put may have been stored all the same.
pub fn leaves_doubt(error: &Error) -> bool {
    matches!(error, Error::Precondition { .. } | Error::AlreadyExists { .. })
        || transport_error(error).is_some_and(|error| error.kind() != HttpErrorKind::Connect)
}

fn transport_error(error: &Error) -> Option<&HttpError> {
    std::iter::successors(error.source(), |cause| (*cause).source()).find_map(|cause| cause.downcast_ref())
}

/// Such as `403 Forbidden`.
fn status_in(text: &str) -> Option<&str> {
    between(text, "status code: ", ":")
}

fn between<'a>(text: &'a str, start: &str, end: &str) -> Option<&'a str> {
    Some(text.split_once(start)?.1.split_once(end)?.0)
}
