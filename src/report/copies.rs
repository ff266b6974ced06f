//! Which copy of a key counts where several writers have it.
//!
//! `lake/views.sql` has the same rules in SQL, and `tests/queries.py` holds the two against each other.

use std::cmp::Reverse;

use crate::columnar::{Columns, record};
use crate::model::{
    Claim, Label, LinkSource, Rank, Row, Session, SessionClues, Time, Tokens, Tool, Turn, TurnId, Usage, plain_tool_id,
};
use crate::spill::Key;

/// The columns of a table that decide it.
pub trait Contender: Columns {
    const TABLE: &str;

    /// The key, and a standing of which the lowest wins.
    fn entry(self) -> (Key, impl Ord + Send);
}

record! {
    pub struct UsageCopy {
        usage_id: String,
        tokens: Tokens,
        output_is_partial: bool,
        cost_usd: Option<f64>,
        rank: Rank,
    }
}

impl Contender for UsageCopy {
    const TABLE: &str = Usage::TABLE;

    fn entry(self) -> (Key, impl Ord + Send) {
        let tokens = self.tokens.prompt_size() + self.tokens.output_tokens;
        (Key::of(&self.usage_id), (Reverse(tokens), self.output_is_partial, self.cost_usd.is_none(), self.rank.order()))
    }
}

record! {
    pub struct ToolCopy {
        tool_id: String,
        generation_id: String,
        is_error: Option<bool>,
        _result_is_borrowed: bool,
        rank: Rank,
    }
}

impl Contender for ToolCopy {
    const TABLE: &str = Tool::TABLE;

    fn entry(self) -> (Key, impl Ord + Send) {
        let key = Key::of(&[&self.generation_id, plain_tool_id(&self.tool_id)].join("\0"));
        (key, (self.is_error.is_none(), self._result_is_borrowed, self.rank.order()))
    }
}

record! {
    pub struct TurnCopy {
        turn_id: TurnId,
        ended_at: Option<Time>,
        link_source: Option<LinkSource>,
        claim: Claim,
    }
}

impl Contender for TurnCopy {
    const TABLE: &str = Turn::TABLE;

    fn entry(self) -> (Key, impl Ord + Send) {
        let progress = (self.ended_at, self.claim.lines, self.link_source.is_some());
        (Key::of_bytes(&self.turn_id.to_bytes()), (self.claim.rank.copy_signs, Reverse(progress)))
    }
}

record! {
    pub struct SessionCopy {
        session_id: Label,
        title: Option<String>,
        started_at: Option<Time>,
        reported_cost_usd: Option<f64>,
        clues: SessionClues,
    }
}

impl Contender for SessionCopy {
    const TABLE: &str = Session::TABLE;

    fn entry(self) -> (Key, impl Ord + Send) {
        // Positive floats are in the order of their bits.
        let progress = (self.clues.last_line_at, self.reported_cost_usd.map(f64::to_bits), self.title.is_some());
        // A lake that also has a fork's original knows that the fork started later than its first line.
        (Key::of(&self.session_id), (self.clues.source_kind, Reverse((progress, self.started_at))))
    }
}
