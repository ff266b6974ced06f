//! A bucket and a prefix, and the keys of table files below them.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Error, Result};
use object_store::path::Path;

use crate::lake::{PartName, TABLES};

pub struct Location {
    pub(super) bucket: String,
    prefix: Path,
}

impl FromStr for Location {
    type Err = Error;

    /// The error does not repeat the text, which may hold keys.
    fn from_str(url: &str) -> Result<Self> {
        let parse = || {
            let rest = url.strip_prefix("s3://").or(url.strip_prefix("s3a://"))?;
            let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
            let is_plain = bucket.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
            let starts_well = bucket.starts_with(|first: char| first.is_ascii_alphanumeric());
            // As for the AWS command line, the prefix is taken as it is written, with no escapes.
            let prefix = Path::parse(prefix).ok().filter(|_| is_plain && starts_well)?;
            Some(Self { bucket: bucket.to_owned(), prefix })
        };
        parse().context("the URL must look like s3://bucket/prefix. A server other than AWS goes in AWS_ENDPOINT_URL")
    }
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(format!("s3://{}/{}", self.bucket, self.prefix).trim_end_matches('/'))
    }
}

impl Location {
    pub(super) fn url_of(&self, name: &PartName) -> String {
        format!("{self}/{}", name.path())
    }

    pub(super) fn key_of(&self, name: &PartName) -> Path {
        self.below(&name.path())
    }

    pub(super) fn folder_of(&self, table: usize, writer: &str) -> Path {
        self.below(&format!("{}/{writer}", TABLES[table]))
    }

    fn below(&self, path: &str) -> Path {
        self.prefix.parts().chain(Path::from(path).parts()).collect()
    }
}
