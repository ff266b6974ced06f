//! Whose keys sign the requests. The sources are tried in the order of the AWS command line.

use std::process::{Command, Stdio};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use object_store::StaticCredentialProvider;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key, AwsCredential};
use serde_json::Value;

use super::profile::Profile;
use crate::environment::variable;

pub fn add(builder: AmazonS3Builder, profile: &Profile, asks_instance_metadata: bool) -> Result<AmazonS3Builder> {
    let has = |keys: &[Key]| keys.iter().all(|key| builder.get_config_value(key).is_some());
    ensure!(
        has(&[Key::AccessKeyId]) == has(&[Key::SecretAccessKey]),
        "set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or neither"
    );
    if has(&[Key::AccessKeyId]) || has(&[Key::WebIdentityTokenFile, Key::RoleArn]) {
        return Ok(builder);
    }
    if let Some(credential) = of_profile(profile).with_context(|| format!("cannot use the profile {}", profile.name))? {
        return Ok(builder.with_credentials(Arc::new(StaticCredentialProvider::new(credential))));
    }
    if has(&[Key::ContainerCredentialsRelativeUri])
        || has(&[Key::ContainerCredentialsFullUri, Key::ContainerAuthorizationTokenFile])
    {
        return Ok(builder);
    }
    // With none of the above, object_store would ask the metadata service of its own accord.
    ensure!(
        asks_instance_metadata,
        "found no AWS credentials. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE; \
        on EC2, add --instance-metadata to use the machine's role"
    );
    let endpoint = variable("AWS_EC2_METADATA_SERVICE_ENDPOINT").or(profile.get("ec2_metadata_service_endpoint"));
    Ok(endpoint.iter().fold(builder, |builder, url| builder.with_metadata_endpoint(url.trim_end_matches('/'))))
}

fn of_profile(profile: &Profile) -> Result<Option<AwsCredential>> {
    // Any keys that stand beside these are not the identity that the user means.
    let needs_aws = ["role_arn", "sso_session", "sso_start_url", "login_session"];
    let process = profile.get("credential_process");
    if let Some(key) = needs_aws.into_iter().find(|key| profile.get(key).is_some() && process.is_none()) {
        bail!(
            "turnlake does not follow its {key}. Have the AWS command line do that first: \
            eval \"$(aws configure export-credentials --format env)\""
        );
    }
    match (profile.get("aws_access_key_id"), profile.get("aws_secret_access_key")) {
        (Some(key_id), Some(secret_key)) => {
            Ok(Some(AwsCredential { key_id, secret_key, token: profile.get("aws_session_token") }))
        }
        (None, None) => process.as_deref().map(of_process).transpose(),
        _ => bail!("it needs both aws_access_key_id and aws_secret_access_key"),
    }
}

/// Neither the command nor what it prints is quoted: both may hold secrets.
fn of_process(command: &str) -> Result<AwsCredential> {
    let words = shlex::split(command).unwrap_or_default();
    let (program, arguments) = words.split_first().context("its credential_process has an open quote")?;
    // It may have to ask the user for something.
    let output = Command::new(program).args(arguments).stdin(Stdio::inherit()).stderr(Stdio::inherit()).output();
    let output = output.context("cannot start its credential_process")?;
    ensure!(output.status.success(), "its credential_process ended with {}", output.status);
    let printed: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
    let field = |name: &str| printed[name].as_str().filter(|value| !value.is_empty()).map(str::to_owned);
    let (key_id, secret_key) = field("AccessKeyId")
        .zip(field("SecretAccessKey"))
        .context("its credential_process printed no JSON with AccessKeyId and SecretAccessKey")?;
    Ok(AwsCredential { key_id, secret_key, token: field("SessionToken") })
}
