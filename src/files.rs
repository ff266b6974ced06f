//! Writing files privately and durably, with errors that name them.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::thread;

use anyhow::{Context, Result, bail};
use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::xxh3_64;

/// Syncs that wait side by side share the file system's journal commits.
const SYNC_THREADS: usize = 8;

/// Makes this process the only writer of `what`, whose state is in `folder`. The system releases
/// the lock when the process ends, however it ends.
pub fn lock(folder: &Path, what: &Path) -> Result<File> {
    create_folder(folder)?;
    let lock = create_file(&folder.join("lock"))?;
    match lock.try_lock() {
        Ok(()) => Ok(lock),
        Err(TryLockError::WouldBlock) => {
            bail!("another turnlake is writing to {}; run again when it has finished", what.display())
        }
        Err(TryLockError::Error(error)) => Err(error).with_context(|| format!("cannot lock {}", what.display())),
    }
}

/// `None` if there is no such file.
pub fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        bytes => bytes.map(Some).with_context(|| format!("cannot read {}", path.display())),
    }
}

pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    std::io::Write::write_all(&mut create_file(path)?, bytes).with_context(|| cannot_write(path))
}

/// A value in postcard, between a header that names its layout and a checksum.
pub fn seal(header: &[u8], value: &impl Serialize) -> Result<Vec<u8>> {
    let body = postcard::to_stdvec(value)?;
    Ok([header, &body, &xxh3_64(&body).to_le_bytes()].concat())
}

/// `None` if the bytes are damaged or have another header.
pub fn unseal<T: DeserializeOwned>(header: &[u8], bytes: &[u8]) -> Option<T> {
    let (body, checksum) = bytes.strip_prefix(header)?.split_last_chunk()?;
    (xxh3_64(body).to_le_bytes() == *checksum).then(|| postcard::from_bytes(body).ok())?
}

pub fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

/// For its owner alone, as transcripts are.
pub fn create_file(path: &Path) -> Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true).create(true).truncate(true).open(path).with_context(|| cannot_write(path))
}

pub fn create_folder(path: &Path) -> Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path).with_context(|| format!("cannot create {}", path.display()))
}

pub fn remove_folder(path: &Path) -> Result<()> {
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        result => result.with_context(|| format!("cannot remove {}", path.display())),
    }
}

pub fn rename(from: &Path, to: &Path) -> Result<()> {
    fs::rename(from, to).with_context(|| cannot_write(to))
}

pub fn sync(path: &Path) -> Result<()> {
    // Windows cannot sync a folder, and syncs a file only through a handle that may write.
    if cfg!(windows) && path.is_dir() {
        return Ok(());
    }
    OpenOptions::new()
        .read(true)
        .write(cfg!(windows))
        .open(path)
        .and_then(|file| file.sync_all())
        .with_context(|| cannot_write(path))
}

pub fn sync_all(paths: &[PathBuf]) -> Result<()> {
    thread::scope(|scope| {
        let shares = paths.chunks(paths.len().div_ceil(SYNC_THREADS).max(1));
        let threads: Vec<_> =
            shares.map(|share| scope.spawn(|| share.iter().try_for_each(|path| sync(path)))).collect();
        threads.into_iter().try_for_each(|thread| thread.join().expect("syncing does not panic"))
    })
}
