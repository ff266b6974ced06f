//! Looking at files that others write, whatever they turn out to be.

use std::fmt;
use std::fs::{self, File, Metadata, OpenOptions};
use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::UNIX_EPOCH;

use serde::{Deserialize, Serialize};

/// What changes whenever a file's content does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub len: u64,
    pub modified_ns: u64,
    /// Unlike the modification time, no program can set this back.
    pub changed_ns: u64,
}

impl Stamp {
    fn of(metadata: &Metadata) -> io::Result<Self> {
        if !metadata.is_file() {
            return Err(io::Error::other("not a regular file"));
        }
        let modified = metadata.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        #[cfg(unix)]
        let changed_ns = {
            use std::os::unix::fs::MetadataExt;
            (metadata.ctime() as u64).wrapping_mul(1_000_000_000).wrapping_add(metadata.ctime_nsec() as u64)
        };
        #[cfg(not(unix))]
        let changed_ns = 0;
        Ok(Self { len: metadata.len(), modified_ns: modified.unwrap_or_default().as_nanos() as u64, changed_ns })
    }
}

pub fn stamp(path: &Path) -> io::Result<Stamp> {
    Stamp::of(&fs::metadata(path)?)
}

/// Whether the system's `error` only says that `path` is a link that loops.
pub fn is_dead_link(path: &Path, error: &io::Error) -> bool {
    error.raw_os_error().is_some() && error.kind() != ErrorKind::PermissionDenied && path.is_symlink()
}

#[derive(PartialEq)]
pub enum Links {
    Follow,
    Refuse,
}

/// Opens a regular file. A FIFO that has taken its place since it was listed cannot make this wait.
#[cfg_attr(not(unix), expect(unused_variables))]
pub fn open(path: &Path, links: Links) -> io::Result<(File, Stamp)> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    {
        use rustix::fs::OFlags;
        let flags = if links == Links::Refuse { OFlags::NONBLOCK | OFlags::NOFOLLOW } else { OFlags::NONBLOCK };
        std::os::unix::fs::OpenOptionsExt::custom_flags(&mut options, flags.bits() as i32);
    }
    let file = options.read(true).open(path)?;
    let stamp = Stamp::of(&file.metadata()?)?;
    Ok((file, stamp))
}

/// Something that a run had to leave undone.
#[derive(Debug, Serialize)]
pub struct Problem {
    pub path: String,
    pub cause: String,
}

impl fmt::Display for Problem {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: {}", self.path, self.cause)
    }
}

impl Problem {
    pub fn new(path: &Path, cause: impl ToString) -> Self {
        Self { path: path.display().to_string(), cause: cause.to_string() }
    }

    /// `None` where nothing is hidden: by a link that loops or leads nowhere, or a folder that just went.
    pub fn of_walk(error: &walkdir::Error) -> Option<Self> {
        let (path, cause) = error.path().zip(error.io_error())?;
        let hides_something =
            !matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) && !is_dead_link(path, cause);
        hides_something.then(|| Self::new(path, cause))
    }
}

/// Damage to something that was stored, and what to do about it.
#[derive(Debug, Serialize)]
pub struct Fault {
    #[serde(flatten)]
    pub problem: Problem,
    pub mend: String,
}

impl Fault {
    pub fn new(path: &Path, cause: impl ToString, mend: impl ToString) -> Self {
        Self { problem: Problem::new(path, cause), mend: mend.to_string() }
    }
}
