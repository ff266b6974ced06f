//! Token counts, and how the counts of several copies or several calls combine.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use super::Label;
use crate::columnar::record;

record! {
    /// The five counts do not overlap.
    #[derive(Copy, Eq, Hash)]
    pub struct Tokens {
        input_tokens: i64,
        output_tokens: i64,
        cache_read_tokens: i64,
        cache_write_5m_tokens: i64,
        cache_write_1h_tokens: i64,
    }
}

impl Tokens {
    pub fn cache_writes(&self) -> i64 {
        self.cache_write_5m_tokens + self.cache_write_1h_tokens
    }

    /// Everything that was sent to the model.
    pub fn prompt_size(&self) -> i64 {
        self.input_tokens + self.cache_read_tokens + self.cache_writes()
    }

    fn max(self, other: Self) -> Self {
        // One copy may lack the split; the larger of each part would then count a write twice.
        let cache_write_1h_tokens = self.cache_write_1h_tokens.max(other.cache_write_1h_tokens);
        Self {
            input_tokens: self.input_tokens.max(other.input_tokens),
            output_tokens: self.output_tokens.max(other.output_tokens),
            cache_read_tokens: self.cache_read_tokens.max(other.cache_read_tokens),
            cache_write_5m_tokens: self.cache_writes().max(other.cache_writes()) - cache_write_1h_tokens,
            cache_write_1h_tokens,
        }
    }
}

impl AddAssign for Tokens {
    fn add_assign(&mut self, other: Self) {
        let add = |sum: &mut i64, count: i64| *sum = sum.saturating_add(count);
        add(&mut self.input_tokens, other.input_tokens);
        add(&mut self.output_tokens, other.output_tokens);
        add(&mut self.cache_read_tokens, other.cache_read_tokens);
        add(&mut self.cache_write_5m_tokens, other.cache_write_5m_tokens);
        add(&mut self.cache_write_1h_tokens, other.cache_write_1h_tokens);
    }
}

record! {
    /// All that one API call reported about what it is billed for.
    pub struct Meter {
        tokens: Tokens,
        output_is_partial: bool,
        stream_was_cut: bool,
        thinking_tokens: Option<i64>,
        web_search_requests: i64,
        speed: Option<Label>,
        service_tier: Option<Label>,
        inference_geo: Option<Label>,
    }
}

impl Meter {
    /// Takes in another report of the same call.
    pub fn absorb(&mut self, other: Self) {
        let finality = |meter: &Self| (meter.tokens.output_tokens, !meter.output_is_partial);
        let (_, is_final) = finality(self).max(finality(&other));
        self.stream_was_cut |= other.stream_was_cut;
        self.output_is_partial = !is_final || self.stream_was_cut;
        self.tokens = self.tokens.max(other.tokens);
        self.thinking_tokens = self.thinking_tokens.max(other.thinking_tokens);
        self.web_search_requests = self.web_search_requests.max(other.web_search_requests);
        self.speed = self.speed.take().max(other.speed);
        self.service_tier = self.service_tier.take().max(other.service_tier);
        self.inference_geo = self.inference_geo.take().max(other.inference_geo);
    }

    /// Marks the counts as those of a stream that broke, whatever stop reason the client made up.
    pub fn cut(&mut self) {
        self.stream_was_cut = true;
        self.output_is_partial = true;
    }
}

/// The sum of some usage rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Totals {
    pub tokens: Tokens,
    /// In whole units, so that the order of addition cannot change the sum.
    cost_units: i64,
    pub calls: u32,
    pub unpriced_calls: u32,
    pub partial_calls: u32,
}

impl Totals {
    const UNITS_PER_USD: f64 = 1e11;

    pub fn of_call(tokens: Tokens, cost_usd: Option<f64>, output_is_partial: bool) -> Self {
        Self {
            tokens,
            cost_units: cost_usd.map_or(0, |usd| (usd * Self::UNITS_PER_USD).round() as i64),
            calls: 1,
            unpriced_calls: cost_usd.is_none().into(),
            partial_calls: output_is_partial.into(),
        }
    }

    /// The cost of the priced calls; `None` if there are calls and none is priced.
    pub fn cost_usd(&self) -> Option<f64> {
        (self.calls == 0 || self.unpriced_calls < self.calls).then(|| self.cost_units as f64 / Self::UNITS_PER_USD)
    }
}

impl AddAssign for Totals {
    fn add_assign(&mut self, other: Self) {
        self.tokens += other.tokens;
        self.cost_units = self.cost_units.saturating_add(other.cost_units);
        self.calls += other.calls;
        self.unpriced_calls += other.unpriced_calls;
        self.partial_calls += other.partial_calls;
    }
}
