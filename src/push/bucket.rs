//! The four requests that a push makes. Only the names of table files can be written to.

use std::cell::Cell;
use std::collections::BTreeMap;

use anyhow::{Context, Result};
use bytes::Bytes;
use md5::{Digest, Md5};
use object_store::aws::AmazonS3;
use object_store::{Error, ObjectStore, ObjectStoreExt, PutMode, UpdateVersion};
use serde::{Deserialize, Serialize};
use tokio::runtime::{self, Runtime};

use super::aws::Settings;
use super::failure::{self, Secrets};
use super::location::Location;
use crate::input::Progress;
use crate::lake::{PartName, TABLES};

/// Without its quotes, which some servers leave out of listings.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Etag(String);

impl Etag {
    fn new(given: Option<String>) -> Result<Self> {
        Ok(Self(given.context("the server gives its objects no ETag")?.trim_matches('"').to_owned()))
    }

    pub fn is_md5_of(&self, bytes: &[u8]) -> bool {
        self.0.eq_ignore_ascii_case(&hex::encode(Md5::digest(bytes)))
    }
}

pub struct Object {
    pub etag: Etag,
    pub len: u64,
}

pub enum Put {
    Stored(Etag),
    /// No answer came, or the object was not the expected one, which an attempt with no answer also causes.
    InDoubt(anyhow::Error),
}

pub struct Bucket<'a> {
    pub location: &'a Location,
    endpoint: Option<String>,
    store: AmazonS3,
    runtime: Runtime,
    secrets: Secrets,
    takes_conditions: Cell<bool>,
    progress: &'a dyn Progress,
}

impl<'a> Bucket<'a> {
    pub fn connect(location: &'a Location, asks_instance_metadata: bool, progress: &'a dyn Progress) -> Result<Self> {
        let Settings { builder, endpoint } = Settings::find(asks_instance_metadata)?;
        let store = builder.with_bucket_name(&location.bucket).build();
        let store = store.map_err(|error| Secrets::default().explain(&error)).context("cannot use the AWS settings")?;
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        let credential = runtime.block_on(store.credentials().get_credential());
        let credential =
            credential.map_err(|error| Secrets::default().explain(&error)).context("cannot get AWS credentials")?;
        let secrets = Secrets::of(&credential)?;
        Ok(Self { location, endpoint, store, runtime, secrets, takes_conditions: true.into(), progress })
    }

    /// Tells it from a bucket of the same name on another server.
    pub fn address(&self) -> String {
        self.endpoint.iter().fold(self.location.to_string(), |url, endpoint| format!("{url} at {endpoint}"))
    }

    /// A writer's table files. No other writer's are even listed, so a policy can keep each to its own.
    pub fn list(&self, writer: &str) -> Result<BTreeMap<PartName, Object>> {
        let mut objects = BTreeMap::new();
        for table in 0..TABLES.len() {
            let folder = self.location.folder_of(table, writer);
            let listing = self.runtime.block_on(self.store.list_with_delimiter(Some(&folder)));
            let listing = listing
                .map_err(|error| self.secrets.explain(&error).context(format!("cannot list {}", self.address())))?;
            for object in listing.objects {
                let number = object.location.filename().and_then(|name| name.strip_suffix(".parquet")?.parse().ok());
                let name = number.map(|number| PartName { table, writer: writer.to_owned(), number });
                if let Some(name) = name.filter(|name| self.location.key_of(name) == object.location) {
                    objects.insert(name, Object { etag: Etag::new(object.e_tag)?, len: object.size });
                }
            }
        }
        Ok(objects)
    }

    pub fn get(&self, name: &PartName) -> Result<Option<(Etag, Bytes)>> {
        let get = async {
            let object = self.store.get(&self.location.key_of(name)).await?;
            Ok((object.meta.e_tag.clone(), object.bytes().await?))
        };
        match self.runtime.block_on(get) {
            Ok((etag, bytes)) => Ok(Some((Etag::new(etag)?, bytes))),
            Err(Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(self.cannot("read", name, &error)),
        }
    }

    /// Only if the object is still the one that it `replaces`, or there still is none.
    ///
    /// It is one request, so a death leaves the object as it was, and no parts behind.
    pub fn put(&self, name: &PartName, bytes: Bytes, replaces: Option<&Etag>) -> Result<Put> {
        let mode = match replaces {
            _ if !self.takes_conditions.get() => PutMode::Overwrite,
            Some(Etag(etag)) => PutMode::Update(UpdateVersion { e_tag: Some(format!("\"{etag}\"")), version: None }),
            None => PutMode::Create,
        };
        let key = self.location.key_of(name);
        match self.runtime.block_on(self.store.put_opts(&key, bytes.clone().into(), mode.into())) {
            Ok(stored) => Etag::new(stored.e_tag).map(Put::Stored),
            Err(error) if failure::is_not_implemented(&error) && self.takes_conditions.replace(false) => {
                // The other kind is the user's own setting.
                if !matches!(error, Error::NotImplemented { .. }) {
                    self.progress.warn(
                        "the server has no conditional writes, so a copy of this lake that pushes at the same \
                        moment could be overwritten. Set AWS_CONDITIONAL_PUT=disabled to stop trying them",
                    );
                }
                self.put(name, bytes, replaces)
            }
            Err(error) if failure::leaves_doubt(&error) => Ok(Put::InDoubt(self.cannot("upload", name, &error))),
            Err(error) => Err(self.cannot("upload", name, &error)),
        }
    }

    pub fn delete(&self, name: &PartName) -> Result<()> {
        let deleted = self.runtime.block_on(self.store.delete(&self.location.key_of(name)));
        deleted.map_err(|error| self.cannot("delete", name, &error))
    }

    fn cannot(&self, verb: &str, name: &PartName, error: &Error) -> anyhow::Error {
        self.secrets.explain(error).context(format!("cannot {verb} {}", self.location.url_of(name)))
    }
}
