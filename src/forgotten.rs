//! The sessions that a lake or an archive was told to forget, and the ids by which their copies are known.
//!
//! It holds only digests. Unlike a manifest, it cannot be worked out again.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::checksum::Hex;
use crate::files;
use crate::model::{
    Generation, Origin, Rows, Session, Tool, Turn, Usage, digest, digest_of, is_unique_tool_id, is_uuid,
};

pub const FILE_NAME: &str = "forgotten.json";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Forgotten {
    sessions: BTreeSet<Hex>,
    /// Of their opening lines, generations, tool calls and usage rows, and of their files in an archive.
    ids: BTreeSet<Hex>,
}

/// A row that can be traced to a forgotten session.
pub trait Traceable {
    fn session_id(&self) -> &str;
    /// The id that it shares with its copies and with nothing else.
    fn lasting_id(&self) -> Option<&str> {
        None
    }
    fn generation_id(&self) -> Option<&str> {
        None
    }
}

impl Traceable for Session {
    fn session_id(&self) -> &str {
        &self.session_id
    }
}

impl Traceable for Generation {
    fn session_id(&self) -> &str {
        &self.place.session_id
    }

    fn lasting_id(&self) -> Option<&str> {
        Some(&self.generation_id)
    }
}

impl Traceable for Tool {
    fn session_id(&self) -> &str {
        &self.place.session_id
    }

    fn lasting_id(&self) -> Option<&str> {
        Some(&*self.tool_id).filter(|id| is_unique_tool_id(id))
    }

    fn generation_id(&self) -> Option<&str> {
        Some(&self.generation_id)
    }
}

impl Traceable for Usage {
    fn session_id(&self) -> &str {
        &self.place.session_id
    }

    fn lasting_id(&self) -> Option<&str> {
        Some(&self.usage_id)
    }

    fn generation_id(&self) -> Option<&str> {
        self.generation_id.as_deref()
    }
}

fn file_id(name: &OsStr, version: Option<Hex>) -> u64 {
    digest_of(&[name.as_encoded_bytes()]) ^ version.map_or(0, u64::from)
}

impl Forgotten {
    /// Of the lake or archive in `folder`.
    pub fn read(folder: &Path) -> Result<Self> {
        let path = folder.join(FILE_NAME);
        let parsed = files::read(&path)?.map(|bytes| serde_json::from_slice(&bytes)).transpose();
        Ok(parsed
            .with_context(|| {
                format!(
                    "{} is damaged. Put it back from a backup, or delete it and forget those sessions again",
                    path.display()
                )
            })?
            .unwrap_or_default())
    }

    pub fn to_json(&self) -> String {
        format!("{:#}\n", serde_json::json!(self))
    }

    pub fn is_empty(&self) -> bool {
        self.sessions.is_empty()
    }

    pub fn add_session(&mut self, session_id: &str) {
        self.sessions.insert(digest(session_id).into());
    }

    pub fn add_id(&mut self, id: u64) {
        self.ids.insert(id.into());
    }

    /// By its name in an archive: every version, or the one with this checksum.
    pub fn add_file(&mut self, name: &OsStr, version: Option<Hex>) {
        self.add_id(file_id(name, version));
    }

    pub fn has_file(&self, name: &OsStr, version: Hex) -> bool {
        [None, Some(version)].into_iter().any(|version| self.has_id(file_id(name, version)))
    }

    /// A fork's title is made from the turns that it copied.
    pub fn add_title(&mut self, session: u64) {
        self.add_id(!session);
    }

    pub fn has_title(&self, session_id: &str) -> bool {
        self.has_id(!digest(session_id))
    }

    pub fn join(&mut self, other: &Self) {
        self.sessions.extend(&other.sessions);
        self.ids.extend(&other.ids);
    }

    /// By the digest of its id.
    pub fn has_session(&self, session: u64) -> bool {
        self.sessions.contains(&session.into())
    }

    pub fn has_id(&self, id: u64) -> bool {
        self.ids.contains(&id.into())
    }

    pub fn owns(&self, row: &impl Traceable) -> bool {
        !self.is_empty() && self.has_session(digest(row.session_id()))
    }

    fn is_copy(&self, row: &impl Traceable) -> bool {
        [row.lasting_id(), row.generation_id()].into_iter().flatten().any(|id| self.has_id(digest(id)))
    }

    /// Whether a settled row has to go. If a forgotten session owns it, its copies will go too.
    pub fn claims(&mut self, row: &impl Traceable) -> bool {
        let is_owned = self.owns(row);
        self.ids.extend(row.lasting_id().filter(|_| is_owned).map(|id| Hex::from(digest(id))));
        is_owned || self.is_copy(row)
    }

    /// Leaves of a forgotten turn's copy only a place for what the fork itself added to it. Returns whether it is one.
    pub fn blank(&self, turn: &mut Turn) -> bool {
        let marks =
            [turn.clues.opener_uuid.as_deref().filter(|id| is_uuid(id)), turn.clues.first_generation_id.as_deref()];
        let is_copy = !self.is_empty() && marks.into_iter().flatten().any(|id| self.has_id(digest(id)));
        if is_copy {
            (turn.prompt, turn.response, turn.error, turn.agent_description) = Default::default();
            (turn.queued_prompts, turn.skills, turn.origin) = (Vec::new(), Vec::new(), Origin::Unknown);
            (turn.clues.opener_uuid, turn.clues.agent.prompt_digest) = (None, None);
        }
        is_copy
    }

    /// Takes out all sightings of the sessions and of their copies.
    pub fn drop_all(&self, rows: &mut Rows) {
        if !self.is_empty() {
            self.drop_copies(rows);
            rows.sessions.retain(|row| !self.owns(row));
            rows.turns.retain(|row| !self.has_session(digest(&row.place.session_id)));
            rows.generations.retain(|row| !self.owns(row));
            rows.tools.retain(|row| !self.owns(row));
            rows.usage.retain(|row| !self.owns(row));
        }
    }

    /// Takes out the sightings of what is already known to be forgotten.
    pub fn drop_copies(&self, rows: &mut Rows) {
        if !self.is_empty() {
            for turn in &mut rows.turns {
                if self.blank(turn) {
                    rows.with_forgotten_turns.push(digest(&turn.place.session_id));
                }
            }
            rows.generations.retain(|row| !self.is_copy(row));
            rows.tools.retain(|row| !self.is_copy(row));
            rows.usage.retain(|row| !self.is_copy(row));
        }
    }
}
