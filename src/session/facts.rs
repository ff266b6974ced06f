//! What a file says about the sessions in it: folder, branch, title, cost.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use foldhash::HashMap;

use super::file::{File, is_conversation};
use crate::columnar::Transient;
use crate::model::{Label, Row, Session, SessionClues, Time, digest};
use crate::scan::Role;
use crate::transcript::{Body, Context, Line};

const SUMMARY: i64 = 1;
const AI_TITLE: i64 = 2;
const CUSTOM_TITLE: i64 = 3;
/// The source kind of a sighting that has a title or a cost and nothing else.
const NO_CONVERSATION: i64 = i64::MAX;

#[derive(Default)]
pub struct SessionFacts {
    sessions: BTreeMap<Label, Session>,
    /// Consecutive lines with the same context make one sighting.
    run: Option<(Arc<Context>, Session)>,
    /// By the digest of their leaf's uuid: most describe a session in another file.
    summaries: HashMap<u64, (String, u64)>,
    uuids: Vec<u64>,
}

impl SessionFacts {
    /// Takes the body of a line that is only about its session.
    pub fn observe(&mut self, line: &mut Line, is_inline: bool, file: &mut File) {
        if is_conversation(line) {
            return self.conversation(line, is_inline, file);
        }
        match &mut line.body {
            Body::Title { text, is_custom } => {
                let (title, kind) = (mem::take(text), if *is_custom { CUSTOM_TITLE } else { AI_TITLE });
                self.add(titled(file.session_of(line), title, kind, file.clock.latest, line.offset));
            }
            Body::Summary { text, leaf } => {
                file.memory.refer_to_all();
                file.memory.is_new(!*leaf);
                self.summaries.insert(*leaf, (mem::take(text), line.offset));
            }
            &mut Body::Cost { usd, counted_since } => {
                // `--fork-session` carries its parent's total on; `/branch` starts a new one.
                let clock = file.clock;
                if !clock
                    .copied_until
                    .is_some_and(|copied| counted_since.map_or(!clock.is_branch, |since| since <= copied))
                {
                    self.add(Session { reported_cost_usd: Some(usd), ..bare(file.session_of(line)) });
                }
            }
            _ => {}
        }
    }

    fn conversation(&mut self, line: &Line, is_inline: bool, file: &mut File) {
        if let Some(uuid) = line.uuid.as_deref().map(digest).filter(|_| !line.context.is_sidechain) {
            file.memory.refer_to(!uuid);
            self.uuids.push(uuid);
        }
        let context = &line.context;
        if !self.run.as_ref().is_some_and(|(last, _)| Arc::ptr_eq(last, context)) {
            self.end_run();
            let mut session = bare(file.session_of(line));
            let is_own = file.identity.session_id.as_ref() == Some(&session.session_id);
            session.clues.source_kind = match file.identity.role {
                Role::Main if is_own && !is_inline => SessionClues::OWN_FILE,
                Role::Main | Role::Companion if !is_inline => SessionClues::OTHER_FILE,
                _ => SessionClues::AGENT_FILE,
            };
            (session.project, session.entrypoint) = (context.cwd.clone(), context.entrypoint.clone());
            (session.git_branch, session.client_version) = (context.git_branch.clone(), context.version.clone());
            self.run = Some((context.clone(), session));
        }
        let Some((_, session)) = &mut self.run else { return };
        session.forked_from = session.forked_from.take().max(line.copied_from.clone());
        // A line that lacks a field has no say in when that field held.
        if context.cwd.is_some() {
            session.clues.first_line_at = Time::earliest(session.clues.first_line_at, line.at);
        }
        if context.version.is_some() || context.git_branch.is_some() {
            session.clues.last_line_at = session.clues.last_line_at.max(line.at);
        }
    }

    fn end_run(&mut self) {
        if let Some((_, session)) = self.run.take() {
            self.add(session);
        }
    }

    fn add(&mut self, session: Session) {
        match self.sessions.get_mut(&session.session_id) {
            Some(known) => _ = known.absorb(session, &()),
            None => _ = self.sessions.insert(session.session_id.clone(), session),
        }
    }

    pub fn finish(mut self, file: &mut File) {
        self.end_run();
        if let Some(session_id) = file.identity.session_id.as_ref().filter(|_| !self.summaries.is_empty()) {
            for uuid in mem::take(&mut self.uuids) {
                if let Some((title, offset)) = self.summaries.remove(&uuid) {
                    self.add(titled(session_id.clone(), title, SUMMARY, None, offset));
                }
            }
        }
        for mut session in self.sessions.into_values().filter(|session| session.clues.source_kind != NO_CONVERSATION) {
            if file.selection.takes_every_turn() || file.selected_sessions.contains(&session.session_id) {
                session.source_path = file.identity.path.clone();
                file.rows.sessions.push(session);
            } else {
                file.leave_out(session.clues.first_line_at, session.project.as_deref());
            }
        }
    }
}

fn bare(session_id: Label) -> Session {
    let clues = SessionClues { source_kind: NO_CONVERSATION, is_sighted: Transient(true), ..SessionClues::default() };
    Session { session_id, clues, ..Session::default() }
}

fn titled(session_id: Label, title: String, kind: i64, at: Option<Time>, offset: u64) -> Session {
    let mut session = Session { title: Some(title), ..bare(session_id) };
    (session.clues.title_kind, session.clues.title_at, session.clues.title_offset) = (kind, at, offset as i64);
    session
}
