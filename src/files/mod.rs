//! Writing files privately and durably, with errors that name them.

mod lock;
mod source;

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::thread;

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::xxh3_64;

pub use lock::{lock, lock_for_reading, try_lock, wait_for_lock};
pub use source::{Fault, Links, Problem, Stamp, is_dead_link, open, stamp};

/// From this many files on, one sync of their whole file system is quicker.
#[cfg(target_os = "linux")]
const MANY_FILES: usize = 64;
/// Syncs that wait side by side share the file system's journal commits.
const SYNC_THREADS: usize = 8;

/// `None` if there is no such file.
pub fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        bytes => bytes.map(Some).with_context(|| format!("cannot read {}", path.display())),
    }
}

/// Stops short only at the end of the file.
pub fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    #[cfg(unix)]
    return std::os::unix::fs::FileExt::read_at(file, buffer, offset);
    #[cfg(windows)]
    std::os::windows::fs::FileExt::seek_read(file, buffer, offset)
}

pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    std::io::Write::write_all(&mut create_file(path)?, bytes).with_context(|| cannot_write(path))
}

/// Gives a file new content, durably. At every instant it has all of the old or all of the new.
pub fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    let next = path.with_extension("next");
    write(&next, bytes).inspect_err(|_| _ = fs::remove_file(&next))?;
    sync(&next)?;
    rename(&next, path)?;
    path.parent().map_or(Ok(()), sync)
}

/// A value in postcard, between a header that names its layout and a checksum.
pub fn seal(header: &[u8], value: &impl Serialize) -> Result<Vec<u8>> {
    let body = postcard::to_stdvec(value)?;
    Ok([header, &body, &xxh3_64(&body).to_le_bytes()].concat())
}

pub const IS_MISSING: &str = "is missing";

/// The inner error says why the file holds no such value.
pub fn read_sealed<T: DeserializeOwned>(header: &[u8], path: &Path) -> Result<Result<T, &'static str>> {
    let Some(bytes) = read(path)? else { return Ok(Err(IS_MISSING)) };
    let unseal = || {
        let (body, checksum) = bytes.strip_prefix(header)?.split_last_chunk()?;
        (xxh3_64(body).to_le_bytes() == *checksum).then(|| postcard::from_bytes(body).ok())?
    };
    Ok(unseal().ok_or("is damaged or from another version"))
}

pub fn is_full_kind(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge)
}

/// Whether the disk has no room.
pub fn is_full(error: &anyhow::Error) -> bool {
    error.chain().filter_map(|cause| cause.downcast_ref()).any(is_full_kind)
}

/// For `#[serde(serialize_with)]`: a path that need not be UTF-8.
pub fn lossy<S: serde::Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}

/// Raises the limit on open files by `more`, as far as the system lets it. macOS starts at 256.
#[cfg_attr(not(unix), expect(unused_variables))]
pub fn allow_open(more: u64) {
    #[cfg(unix)]
    {
        use rustix::process::{Resource::Nofile, Rlimit, getrlimit, setrlimit};
        let Rlimit { current, maximum } = getrlimit(Nofile);
        let current = current.map(|current| (current + more).min(maximum.unwrap_or(u64::MAX)));
        _ = setrlimit(Nofile, Rlimit { current, maximum });
    }
}

pub fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

/// For its owner alone, as transcripts are.
pub fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true).create(true);
    options
}

pub fn create_file(path: &Path) -> Result<File> {
    private_file().truncate(true).open(path).with_context(|| cannot_write(path))
}

pub fn create_folder(path: &Path) -> Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path).with_context(|| format!("cannot create {}", path.display()))
}

/// Like [`create_folder`], but one that is there and still empty becomes private too.
pub fn create_private_folder(path: &Path) -> Result<()> {
    create_folder(path)?;
    #[cfg(unix)]
    if fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none()) {
        use std::os::unix::fs::PermissionsExt;
        // It may be another user's, and what goes into it is private in any case.
        let mode = fs::metadata(path)?.permissions().mode() & 0o700;
        _ = fs::set_permissions(path, fs::Permissions::from_mode(mode));
    }
    Ok(())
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

/// Renames a file into a folder that may be new, and adds the folders that this changed to `changed`.
pub fn move_into(from: &Path, to: &Path, changed: &mut Vec<PathBuf>) -> Result<()> {
    make_room_for(to, changed).and_then(|()| rename(from, to))
}

/// Creates the folder that a file is about to go into, and adds those that will have changed to `changed`.
pub fn make_room_for(to: &Path, changed: &mut Vec<PathBuf>) -> Result<()> {
    let folder = to.parent().unwrap_or(to);
    if changed.last().is_none_or(|last| last != folder) {
        let new = folder.ancestors().take_while(|folder| !folder.exists()).count();
        if new > 0 {
            create_folder(folder)?;
        }
        changed.extend(folder.ancestors().skip(1).take(new).chain([folder]).map(Path::to_owned));
    }
    Ok(())
}

pub fn sync_folders(mut folders: Vec<PathBuf>) -> Result<()> {
    folders.sort_unstable_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    folders.dedup();
    sync_all(&folders)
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

/// For paths on one file system.
pub fn sync_all(paths: &[PathBuf]) -> Result<()> {
    #[cfg(target_os = "linux")]
    if paths.len() >= MANY_FILES {
        let synced = File::open(&paths[0]).and_then(|file| Ok(rustix::fs::syncfs(file)?));
        return synced.with_context(|| cannot_write(&paths[0]));
    }
    thread::scope(|scope| {
        let shares = paths.chunks(paths.len().div_ceil(SYNC_THREADS).max(1));
        let threads: Vec<_> =
            shares.map(|share| scope.spawn(|| share.iter().try_for_each(|path| sync(path)))).collect();
        threads.into_iter().try_for_each(|thread| thread.join().expect("syncing does not panic"))
    })
}
