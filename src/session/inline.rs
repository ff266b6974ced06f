//! Subagents whose lines lie in the main transcript, as Claude Code 1.0 wrote them.

use foldhash::HashMap;

use super::file::File;
use super::thread::Thread;
use crate::model::{Label, digest, digest_of};
use crate::transcript::{Body, Line, Speech, ToolResult};

struct Inline {
    thread: Thread,
    /// The digest of its first prompt, until a call is found for it.
    prompt: Option<u64>,
    /// The offset of its latest line.
    written_at: u64,
}

/// The inline threads of the main thread's open turn.
#[derive(Default)]
pub struct InlineThreads {
    threads: Vec<Inline>,
    /// A thread's index, by the digest of its agent id or of any of its lines' uuids.
    index: HashMap<u64, usize>,
    latest: Option<usize>,
}

impl InlineThreads {
    pub fn line(&mut self, line: Line, file: &mut File) {
        if file.selection.skips_subagents {
            return;
        }
        let prompt = match &line.body {
            Body::Speech(Speech::Prompt(text, _)) => Some(digest(text.trim())),
            _ => None,
        };
        let uuid = line.uuid.as_deref().map(digest);
        let known = match &line.context.agent_id {
            Some(agent_id) => self.index.get(&digest(agent_id)).copied(),
            // A parent may have been lost to damage; only a prompt starts another thread.
            None => [uuid, line.parent]
                .into_iter()
                .find_map(|key| self.index.get(&key?).copied())
                .or(self.latest.filter(|_| prompt.is_none())),
        };
        let index = known.unwrap_or_else(|| self.begin(&line, prompt, file));
        self.index.extend(uuid.map(|uuid| (uuid, index)));
        self.latest = Some(index);
        self.threads[index].written_at = line.offset;
        self.threads[index].thread.line(line, file);
    }

    fn begin(&mut self, line: &Line, prompt: Option<u64>, file: &mut File) -> usize {
        let agent_id: Label = line
            .context
            .agent_id
            .clone()
            .unwrap_or_else(|| format!("inline-{:016x}", line.lasting_uuid().map_or(line.offset, digest)).into());
        let turns = file.memory.get(turns_key(&agent_id)).unwrap_or(0);
        self.index.insert(digest(&agent_id), self.threads.len());
        self.threads.push(Inline { thread: Thread::new(Some(agent_id), turns as i64), prompt, written_at: 0 });
        self.threads.len() - 1
    }

    /// Names the agent behind each result. Of several with one prompt, it is the one written last.
    pub fn link(&mut self, results: &mut [ToolResult], main: &Thread, file: &mut File) {
        if self.threads.is_empty() {
            return;
        }
        for result in results.iter_mut().filter(|result| result.agent_id.is_none()) {
            let Some(prompt) = main.calls().agent_prompt(&result.tool_id) else { continue };
            let waiting = self.threads.iter_mut().filter(|inline| inline.prompt == Some(prompt));
            if let Some(inline) = waiting.max_by_key(|inline| inline.written_at) {
                result.agent_id = inline.thread.agent_id().cloned();
                inline.prompt = None;
                inline.thread.close(file);
            }
        }
    }

    pub fn close_all(&mut self, file: &mut File) {
        for Inline { mut thread, .. } in std::mem::take(self).threads {
            thread.close(file);
            file.memory.put_landmark(turns_key(thread.agent_id().map_or("", |id| id)), thread.turns() as u64);
        }
    }
}

fn turns_key(agent_id: &str) -> u64 {
    digest_of(&[b"turns", agent_id.as_bytes()])
}
