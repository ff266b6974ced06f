//! What a call cost, from the price list that ships with turnlake and the user's own on top.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::model::{Meter, Usage, digest_of};

const LIST: &str = include_str!("prices.toml");

/// USD per million tokens. What has no price makes a call that uses it unpriced.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Price {
    input: f64,
    output: f64,
    cache_read: Option<f64>,
    cache_write_5m: Option<f64>,
    cache_write_1h: Option<f64>,
    fast_factor: Option<f64>,
    us_factor: Option<f64>,
    long_prompt_tokens: Option<i64>,
    long_prompt_factor: Option<f64>,
    /// USD per search.
    #[serde(default = "web_search_list_price")]
    web_search: f64,
    #[serde(skip)]
    is_users: bool,
}

fn web_search_list_price() -> f64 {
    0.01
}

impl Price {
    fn is_sound(&self) -> bool {
        let optional = [
            self.cache_read,
            self.cache_write_5m,
            self.cache_write_1h,
            self.fast_factor,
            self.us_factor,
            self.long_prompt_factor,
        ];
        [self.input, self.output, self.web_search]
            .into_iter()
            .chain(optional.into_iter().flatten())
            .all(|n| n.is_finite() && n >= 0.0)
    }

    /// What an entry leaves out stays as it was.
    fn or(self, earlier: Option<&Self>) -> Self {
        let Some(earlier) = earlier else { return self };
        Self {
            cache_read: self.cache_read.or(earlier.cache_read),
            cache_write_5m: self.cache_write_5m.or(earlier.cache_write_5m),
            cache_write_1h: self.cache_write_1h.or(earlier.cache_write_1h),
            fast_factor: self.fast_factor.or(earlier.fast_factor),
            us_factor: self.us_factor.or(earlier.us_factor),
            long_prompt_tokens: self.long_prompt_tokens.or(earlier.long_prompt_tokens),
            long_prompt_factor: self.long_prompt_factor.or(earlier.long_prompt_factor),
            ..self
        }
    }

    fn cost(&self, meter: &Meter) -> Option<f64> {
        let tokens = &meter.tokens;
        let charge = |count: i64, price: Option<f64>| if count == 0 { Some(0.0) } else { Some(count as f64 * price?) };
        let mut per_million = charge(tokens.input_tokens, Some(self.input))?
            + charge(tokens.output_tokens, Some(self.output))?
            + charge(tokens.cache_read_tokens, self.cache_read)?
            + charge(tokens.cache_write_5m_tokens, self.cache_write_5m)?
            + charge(tokens.cache_write_1h_tokens, self.cache_write_1h)?;
        if self.long_prompt_tokens.is_some_and(|limit| tokens.prompt_size() > limit) {
            per_million *= self.long_prompt_factor.unwrap_or(1.0);
        }
        if meter.speed.as_deref() == Some("fast") {
            per_million *= self.fast_factor?;
        }
        if meter.inference_geo.as_deref() == Some("us") {
            per_million *= self.us_factor.unwrap_or(1.0);
        }
        Some(per_million / 1e6 + meter.web_search_requests as f64 * self.web_search)
    }
}

pub struct Prices {
    by_model: BTreeMap<String, Price>,
    digest: u64,
}

impl Prices {
    pub fn load(users_file: Option<&Path>) -> Result<Self> {
        let mut prices = Self { by_model: BTreeMap::new(), digest: 0 };
        prices.extend(LIST, false)?;
        if let Some(path) = users_file {
            let read = std::fs::read_to_string(path).map_err(Into::into).and_then(|text| prices.extend(&text, true));
            read.with_context(|| format!("cannot read prices from {}", path.display()))?;
        }
        Ok(prices)
    }

    fn extend(&mut self, text: &str, is_users: bool) -> Result<()> {
        for (model, price) in toml::from_str::<BTreeMap<String, Price>>(text)? {
            ensure!(price.is_sound(), "a price of {model} is negative or not a number");
            let is_whole = price.long_prompt_tokens.is_some() == price.long_prompt_factor.is_some();
            ensure!(is_whole, "{model} needs both long_prompt_tokens and long_prompt_factor, or neither");
            let price = Price { is_users, ..price }.or(self.of(&model));
            // A routed name, such as one region's, gets its own price and leaves the model's alone.
            if model.starts_with("claude-") {
                self.by_model.extend(plain_name(&model).map(|name| (name, price.clone())));
            }
            self.by_model.insert(model, price);
        }
        self.digest = digest_of(&[&self.digest.to_le_bytes(), text.as_bytes()]);
        Ok(())
    }

    /// Changes whenever any price does.
    pub fn digest(&self) -> u64 {
        self.digest
    }

    fn of(&self, model: &str) -> Option<&Price> {
        let exact = self.by_model.get(model);
        if exact.is_some_and(|price| price.is_users) {
            return exact;
        }
        plain_name(model).and_then(|name| self.by_model.get(&name)).or(exact)
    }

    /// The keys that a listed model lacks, any of which may be why a call has no cost.
    pub fn gaps(&self, model: &str) -> Vec<&'static str> {
        let Some(price) = self.of(model) else { return Vec::new() };
        let keys = [
            ("cache_read", price.cache_read),
            ("cache_write_5m", price.cache_write_5m),
            ("cache_write_1h", price.cache_write_1h),
            ("fast_factor", price.fast_factor),
        ];
        keys.into_iter().filter(|(_, value)| value.is_none()).map(|(key, _)| key).collect()
    }

    /// Prices the rows that have no cost. A stored cost gives way only to the user's own price:
    /// a new list price says nothing about what was paid before it.
    pub fn apply(&self, rows: &mut [Usage]) {
        for run in rows.chunk_by_mut(|a, b| a.model == b.model) {
            let Some(price) = run[0].model.as_deref().and_then(|model| self.of(model)) else { continue };
            for row in run.iter_mut().filter(|row| row.cost_usd.is_none() || price.is_users) {
                row.cost_usd = price.cost(&row.meter).or(row.cost_usd);
            }
        }
    }
}

/// `claude-<family>-<version>`, without what routes, dates and context sizes add to it.
fn plain_name(model: &str) -> Option<String> {
    let model = model.to_ascii_lowercase();
    let name = model[model.rfind("claude-")? + "claude-".len()..].split(['[', '@', ':']).next()?;
    let is_number = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let is_suffix = |part: &str| {
        (is_number(part) && part.len() == 8) || part == "latest" || part.strip_prefix('v').is_some_and(is_number)
    };
    let (mut version, family): (Vec<&str>, Vec<&str>) =
        name.split(['-', '.']).filter(|part| !is_suffix(part)).partition(|part| is_number(part));
    version.pop_if(|last| *last == "0");
    Some([vec!["claude"], family, version].concat().join("-"))
}

#[cfg(test)]
mod tests {
    use super::plain_name;

    #[test]
    fn routes_dates_and_word_order_do_not_change_the_model() {
        for (name, plain) in [
            ("converse/jp.anthropic.claude-haiku-4-5-20251001-v1:0", "claude-haiku-4-5"),
            ("claude-3-5-sonnet-v2@20241022", "claude-sonnet-3-5"),
            ("anthropic/claude-3.7-sonnet-latest", "claude-sonnet-3-7"),
            ("claude-4-6-sonnet", "claude-sonnet-4-6"),
            ("claude-opus-4-6[1m]", "claude-opus-4-6"),
            ("claude-opus-4-0", "claude-opus-4"),
            ("claude-opus-4-9", "claude-opus-4-9"),
        ] {
            assert_eq!(plain_name(name).as_deref(), Some(plain));
        }
        assert_eq!(plain_name("arn:aws:bedrock:eu-west-1:1:application-inference-profile/x"), None);
    }
}
