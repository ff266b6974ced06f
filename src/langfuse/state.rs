//! The folder that holds one destination's ledger, manifest and scratch files.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::ledger::Ledger;
use super::outlet::recover_files;
use super::server::Server;
use super::{Delivery, Destination};
use crate::files;
use crate::input::Progress;
use crate::model::digest_of;

pub struct StateFolder {
    /// The destination, in words.
    pub description: String,
    pub path: PathBuf,
}

/// One run's use of the folder.
pub struct Visit {
    /// Holds transcript text.
    scratch: TempDir,
    /// A dry run takes no lock, and writes nothing that lasts.
    _lock: Option<File>,
}

impl Visit {
    pub fn scratch(&self) -> &Path {
        self.scratch.path()
    }
}

impl StateFolder {
    pub fn new(destination: &Destination, server: Option<&Server>) -> Result<Self> {
        let (description, path) = match (destination, server) {
            (Destination::Server { address, state }, Some(Server { project_id, project_name, version, .. })) => {
                // Keys are rotated, and the project's id is not.
                let name = format!("{:016x}", digest_of(&[address.base().as_bytes(), project_id.as_bytes()]));
                let description = format!(
                    "project {project_name} ({project_id}) at {}, Langfuse {}.{}",
                    address.base(),
                    version.0,
                    version.1
                );
                (description, std::path::absolute(state)?.join("langfuse").join(name))
            }
            (Destination::Folder(folder), _) => {
                (std::path::absolute(folder)?.display().to_string(), std::path::absolute(folder)?.join("_state"))
            }
            _ => ("no server, as none is set, so everything counts as new".to_owned(), PathBuf::new()),
        };
        Ok(Self { description, path })
    }

    pub fn claim_backfill(&self) -> Result<File> {
        files::lock(&self.path.join("backfill"), &self.path)
    }

    /// Waits for any other run to end. The `known` ledger is read again only if another has written to it.
    pub fn enter(
        &self,
        delivery: &Delivery,
        known: Option<Ledger>,
        progress: &dyn Progress,
    ) -> Result<(Visit, Ledger)> {
        let (Self { description, path }, Delivery { destination, is_dry_run, .. }) = (self, delivery);
        let lock = (!is_dry_run).then(|| files::wait_for_lock(path)).transpose()?;
        let ledger_path = path.join("ledger.jsonl");
        let mut ledger = match known.filter(|known| known.is_all_of(&ledger_path)) {
            Some(known) => known,
            None if matches!(destination, Destination::Unknown) => Ledger::default(),
            None => Ledger::read(&ledger_path)?,
        };
        let mut scratch = tempfile::Builder::new();
        #[cfg(unix)]
        scratch.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let scratch = if *is_dry_run {
            scratch.prefix("turnlake-").tempdir()
        } else {
            if ledger.was_damaged() {
                progress
                    .warn(&format!("{} is damaged, so it was set aside and a new one begun", ledger_path.display()));
            }
            ledger.start_writing(&ledger_path, description)?;
            if let Destination::Folder(folder) = destination {
                recover_files(folder, path, &ledger)?;
            }
            files::remove_folder(&path.join("scratch"))?;
            scratch.prefix("scratch").rand_bytes(0).tempdir_in(path)
        };
        let scratch = scratch.context("cannot make a scratch folder")?;
        Ok((Visit { scratch, _lock: lock }, ledger))
    }

    pub fn manifest_path(&self) -> PathBuf {
        self.path.join("manifest")
    }

    /// Has this run, and the next if it is killed, read every transcript.
    pub fn forget_manifest(&self) -> Result<()> {
        files::write(&self.manifest_path(), b"")?;
        files::sync(&self.manifest_path())
    }
}
