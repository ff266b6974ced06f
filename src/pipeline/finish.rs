//! The one place where rows are priced and their text is redacted or dropped.

use crate::model::{Generation, Label, Rows, Session, Tool, Turn, Usage, digest};
use crate::price::Prices;
use crate::redact::Redactor;
use crate::transcript::agent_prompt;

pub struct Finisher<'a> {
    prices: &'a Prices,
    redactor: Option<&'a Redactor>,
    keeps_content: bool,
    host: Option<Label>,
    user: Option<Label>,
}

impl<'a> Finisher<'a> {
    pub fn new(prices: &'a Prices, redactor: Option<&'a Redactor>, keeps_content: bool) -> Self {
        let (host, user) = (whoami::hostname().ok().map(Label::from), whoami::username().ok().map(Label::from));
        Self { prices, redactor, keeps_content, host, user }
    }

    pub(super) fn keeps_content(&self) -> bool {
        self.keeps_content
    }

    pub fn finish(&self, rows: &mut Rows) {
        self.prices.apply(&mut rows.usage);
        for row in &mut rows.sessions {
            (row.host, row.user) = (self.host.clone(), self.user.clone());
            self.session(row);
        }
        rows.turns.iter_mut().for_each(|row| self.turn(row));
        rows.generations.iter_mut().for_each(|row| self.generation(row));
        rows.tools.iter_mut().for_each(|row| self.tool(row));
        rows.usage.iter_mut().for_each(|row| self.usage(row));
    }

    /// This and the next four redact a row, be it new or stored.
    pub fn session(&self, row: &mut Session) {
        self.content([&mut row.title]);
        self.names([&mut row.project, &mut row.git_branch, &mut row.host, &mut row.user]);
        self.redact(&mut row.source_path);
    }

    pub fn turn(&self, row: &mut Turn) {
        if let Some(prompt) = row.prompt.as_ref().filter(|_| row.place.agent_id.is_some()) {
            row.clues.agent.prompt_digest = self.prompt_digest(prompt);
        }
        self.content([&mut row.prompt, &mut row.response, &mut row.error, &mut row.agent_description]);
        self.names([&mut row.project, &mut row.git_branch, &mut row.agent_name, &mut row.clues.agent.declared_type]);
        row.queued_prompts.retain(|_| self.keeps_content);
        row.queued_prompts.iter_mut().chain(&mut row.skills).for_each(|text| self.redact(text));
    }

    pub fn generation(&self, row: &mut Generation) {
        self.content([&mut row.text, &mut row.thinking]);
        self.names([&mut row.model]);
    }

    pub fn tool(&self, row: &mut Tool) {
        let stored_prompt = || row.spawn.prompt_digest.and_then(|_| agent_prompt(row.input.as_deref()?));
        if let Some(prompt) = row.spawn.prompt.0.take().or_else(stored_prompt) {
            row.spawn.prompt_digest = self.prompt_digest(&prompt);
        }
        self.content([&mut row.output]);
        if let Some(input) = self.redactor.zip(row.input.as_deref()).and_then(|(redactor, input)| redactor.json(input))
        {
            row.input = Some(input);
        }
        self.names([&mut row.mcp_server, &mut row.spawn.agent_name, &mut row.spawn.agent_type]);
        self.redact(&mut row.name);
    }

    pub fn usage(&self, row: &mut Usage) {
        self.names([&mut row.project, &mut row.model]);
    }

    fn redact<T: AsRef<str> + From<String>>(&self, text: &mut T) {
        if let Some(redacted) = self.redactor.and_then(|redactor| redactor.text(text.as_ref())) {
            *text = redacted.into();
        }
    }

    /// What was said, which `--no-content` drops.
    fn content<const N: usize>(&self, texts: [&mut Option<String>; N]) {
        for text in texts {
            *text = text.take().filter(|_| self.keeps_content);
            text.iter_mut().for_each(|text| self.redact(text));
        }
    }

    /// What rows are grouped by, which always stays.
    fn names<const N: usize>(&self, names: [&mut Option<Label>; N]) {
        names.into_iter().flatten().for_each(|name| self.redact(name));
    }

    /// Ties a subagent to its call. Of the redacted text and short, so that it gives no secret away.
    fn prompt_digest(&self, prompt: &str) -> Option<i64> {
        let prompt = Some(prompt.trim()).filter(|prompt| !prompt.is_empty())?;
        let redacted = self.redactor.and_then(|redactor| redactor.text(prompt));
        Some(i64::from(digest(redacted.as_deref().unwrap_or(prompt)) as u32))
    }
}
