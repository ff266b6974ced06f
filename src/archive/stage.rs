//! Decides what a source adds to its archived versions, and writes that beside the archive.

use std::io::{self, ErrorKind, Read};
use std::path::PathBuf;

use anyhow::Result;

use super::{Archive, Health, Name, Packed, Packer, Record, Version};
use crate::checksum::Summed;
use crate::files::{self, Links, Stamp};
use crate::model::Label;

/// How often a source that shrinks while it is being read is tried.
const ATTEMPTS: usize = 3;

/// A file that an archive is to hold.
#[derive(Clone)]
pub struct Offer {
    pub name: Name,
    pub root: Label,
    pub is_named: bool,
    pub stamp: Stamp,
    pub origin: Origin,
}

#[derive(Clone)]
pub enum Origin {
    Source(PathBuf),
    /// A version in another archive.
    Archived(PathBuf, Box<Version>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Change {
    None,
    Added,
    Grown,
    Rewritten,
    /// Its archived copy was damaged or missing.
    Mended,
}

pub struct Staged {
    pub name: Name,
    pub version: Version,
    pub change: Change,
    /// How many bytes of the source are new to the archive.
    pub new_bytes: u64,
    /// `None` if the archived file stays as it is.
    pub(super) path: Option<PathBuf>,
    /// The number of the current version, if that has to make way.
    pub(super) sets_aside: Option<u32>,
}

type Content = Summed<Box<dyn Read>>;

impl Offer {
    pub fn open(&self) -> io::Result<(Content, Stamp)> {
        match &self.origin {
            Origin::Source(path) => {
                files::open(path, Links::Refuse).map(|(file, stamp)| (Content::new(Box::new(file)), stamp))
            }
            Origin::Archived(path, _) => Ok((Content::new(Box::new(Packed::open(path)?.unpack()?)), self.stamp)),
        }
    }
}

impl Archive {
    fn versions(&self, name: &Name) -> &[Version] {
        self.catalog.files.get(name).map_or(&[], Vec::as_slice)
    }

    /// Whether the archive is known to hold the offer already. Opens nothing.
    pub fn holds(&self, offer: &Offer) -> bool {
        let versions = self.versions(&offer.name);
        versions.iter().filter(|version| version.health == Health::Sound).any(|version| match &offer.origin {
            Origin::Source(_) => version.is_current && version.source == Some(offer.stamp),
            Origin::Archived(_, theirs) => {
                let Version { record, is_current, .. } = &**theirs;
                // A file can go back to what it once was.
                let is_news = *is_current
                    && !version.is_current
                    && versions.iter().all(|ours| ours.record.modified_ns < record.modified_ns);
                (version.record.size, version.record.xxh3) == (record.size, record.xxh3) && !is_news
            }
        })
    }

    /// The inner error is this file's alone. `None` if there is nothing to note.
    pub fn stage(&self, offer: &Offer, number: usize, packer: &mut Packer) -> Result<io::Result<Option<Staged>>> {
        // Files in one folder are created one at a time.
        let folder = self.staging().join(rayon::current_thread_index().unwrap_or(0).to_string());
        if !folder.exists() {
            files::create_folder(&folder)?;
        }
        let path = folder.join(number.to_string());
        for _ in 0..ATTEMPTS {
            match self.attempt(offer, path.clone(), packer).map_err(anyhow::Error::downcast::<io::Error>) {
                Ok(staged) => return Ok(Ok(staged)),
                Err(Ok(error)) if error.kind() == ErrorKind::UnexpectedEof => {}
                Err(Ok(error)) if files::is_full_kind(&error) => {
                    return Err(anyhow::Error::new(error).context(files::cannot_write(&self.catalog.layout.folder)));
                }
                Err(Ok(error)) => return Ok(Err(error)),
                Err(Err(error)) => return Err(error),
            }
        }
        Ok(Err(io::Error::other("it keeps being rewritten")))
    }

    fn attempt(&self, offer: &Offer, path: PathBuf, packer: &mut Packer) -> Result<Option<Staged>> {
        let versions = self.versions(&offer.name);
        let current = versions.last().filter(|version| version.is_current);
        // What another archive holds may be older than what this one does.
        let is_late = matches!(offer.origin, Origin::Archived(..))
            && current.is_some_and(|current| current.record.modified_ns > offer.stamp.modified_ns);
        if is_late && versions.iter().any(|version| self.starts_with(version, offer)) {
            return Ok(None);
        }
        let current = current.filter(|_| !is_late);
        let (mut content, mut stamp) = offer.open()?;
        let continued = match current.filter(|current| current.record.format > 0 && current.record.size <= stamp.len) {
            Some(current) => {
                content.skip(current.record.size)?;
                Some(current).filter(|current| content.checksum() == current.record.xxh3)
            }
            None => None,
        };
        let mut frames = Summed::new(files::create_file(&path)?);
        let is_same = |old: &Version| (old.record.size, old.record.modified_ns) == (stamp.len, stamp.modified_ns);
        let is_sound = match continued.filter(|old| old.health == Health::Sound) {
            Some(old) => {
                let packed = Packed::open(&self.catalog.path_of(&offer.name, old));
                if is_same(old) {
                    packed.and_then(|mut packed| packed.copy_frames(&mut io::sink())).is_ok()
                } else {
                    packed.and_then(|mut packed| packed.copy_frames(&mut frames)).is_ok()
                }
            }
            None => false,
        };
        let staged = |version: Version, change, new_bytes, path| Staged {
            name: offer.name.clone(),
            sets_aside: current
                .filter(|old| continued.is_none() && old.health != Health::Missing)
                .map(|old| old.record.version),
            version,
            change,
            new_bytes,
            path,
        };
        if let Some(old) = continued.filter(|old| is_sound && is_same(old)) {
            return Ok(Some(staged(Version { source: Some(stamp), ..old.clone() }, Change::None, 0, None)));
        }
        if !is_sound && content.len > 0 {
            (content, stamp) = offer.open()?;
            frames = Summed::new(files::create_file(&path)?);
        }
        let next = versions.iter().map(|version| version.record.version).max().unwrap_or(0) + 1;
        let record = Record {
            root: offer.root.clone(),
            version: continued.map_or(next, |old| old.record.version),
            is_named: offer.is_named || current.is_some_and(|old| old.record.is_named),
            size: stamp.len,
            modified_ns: stamp.modified_ns,
            ..Record::default()
        };
        let new_bytes = stamp.len - content.len;
        let record = packer.finish(frames, &mut content, record)?;
        let version = Version {
            record,
            is_current: !is_late,
            health: Health::Sound,
            packed: Stamp::default(),
            source: Some(stamp),
        };
        let change = match continued {
            Some(_) if is_sound => Change::Grown,
            Some(_) => Change::Mended,
            None if versions.is_empty() => Change::Added,
            None => Change::Rewritten,
        };
        Ok(Some(staged(version, change, new_bytes, Some(path))))
    }

    /// Whether a version here has all the bytes of one in another archive.
    fn starts_with(&self, version: &Version, offer: &Offer) -> bool {
        let Origin::Archived(_, theirs) = &offer.origin else { return false };
        let record = &theirs.record;
        let start = || {
            let mut content = Summed::new(Packed::open(&self.catalog.path_of(&offer.name, version))?.unpack()?);
            content.skip(record.size).map(|()| content.checksum())
        };
        version.record.size >= record.size && start().is_ok_and(|checksum| checksum == record.xxh3)
    }
}
