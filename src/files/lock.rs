//! Locks on folders. The system releases one when its process ends, however it ends.

use std::fs::{File, TryLockError};
use std::path::Path;

use anyhow::{Context, Result, anyhow};

use super::{create_file, create_folder};

/// Makes this process the only writer of `what`, whose state is in `folder`.
pub fn lock(folder: &Path, what: &Path) -> Result<File> {
    try_lock(folder)?.ok_or_else(|| is_taken(what))
}

/// `None` if another process has the lock.
pub fn try_lock(folder: &Path) -> Result<Option<File>> {
    let lock = lock_file(folder)?;
    Ok(is_won(lock.try_lock(), folder)?.then_some(lock))
}

pub fn wait_for_lock(folder: &Path) -> Result<File> {
    let lock = lock_file(folder)?;
    is_won(lock.lock().map_err(TryLockError::Error), folder).map(|_| lock)
}

fn lock_file(folder: &Path) -> Result<File> {
    create_folder(folder)?;
    create_file(&folder.join("lock"))
}

/// Keeps writers of `what` away, without writing anything. `None` if it never had one.
pub fn lock_for_reading(folder: &Path, what: &Path) -> Result<Option<File>> {
    let Ok(lock) = File::open(folder.join("lock")) else { return Ok(None) };
    is_won(lock.try_lock_shared(), folder)?.then_some(Some(lock)).ok_or_else(|| is_taken(what))
}

fn is_won(attempt: Result<(), TryLockError>, folder: &Path) -> Result<bool> {
    match attempt {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error).with_context(|| format!("cannot lock {}", folder.display())),
    }
}

fn is_taken(what: &Path) -> anyhow::Error {
    anyhow!("another turnlake is writing to {}, or checking it; run again when it has finished", what.display())
}
