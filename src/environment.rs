//! Environment variables, and those that Langfuse's users already have. An empty one is not set.

use std::str::FromStr;

use anyhow::{Context, Result, bail};

pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// The form with the prefix wins: it is the one meant for Claude Code.
pub fn setting(name: &str) -> Option<String> {
    variable(&format!("CC_{name}")).or_else(|| variable(name))
}

pub fn number<T: FromStr>(name: &str) -> Result<Option<T>> {
    variable(name)
        .map(|value| value.parse().ok().with_context(|| format!("{name} is not a number: {value}")))
        .transpose()
}

pub fn switch(name: &str) -> Result<Option<bool>> {
    match variable(name).map(|value| value.to_ascii_lowercase()).as_deref() {
        None => Ok(None),
        Some("true" | "1" | "yes" | "on") => Ok(Some(true)),
        Some("false" | "0" | "no" | "off") => Ok(Some(false)),
        Some(value) => bail!("{name} is neither true nor false: {value}"),
    }
}

/// The server's address, the public key and the secret key.
pub fn server() -> Result<[String; 3]> {
    let host = ["CC_LANGFUSE_BASE_URL", "CC_LANGFUSE_HOST", "LANGFUSE_BASE_URL", "LANGFUSE_HOST"]
        .into_iter()
        .find_map(variable);
    let given = [
        ("LANGFUSE_BASE_URL", host),
        ("LANGFUSE_PUBLIC_KEY", setting("LANGFUSE_PUBLIC_KEY")),
        ("LANGFUSE_SECRET_KEY", setting("LANGFUSE_SECRET_KEY")),
    ];
    let missing: Vec<_> = given.iter().filter(|(_, value)| value.is_none()).map(|(name, _)| *name).collect();
    if !missing.is_empty() {
        bail!("set {}; there is no default server", missing.join(" and "));
    }
    Ok(given.map(|(_, value)| value.unwrap_or_default()))
}
