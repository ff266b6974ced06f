//! Reading loosely typed JSON: any field may be missing, null or of another type.

use std::borrow::Cow;

use base64::Engine;
use foldhash::HashSet;
use sha2::{Digest, Sha256};
use simd_json::prelude::{TypedScalarValue, ValueAsScalar, ValueIntoString, Writable};
use simd_json::tape::Value;

use crate::model::{Label, Time};

#[derive(Clone, Copy)]
pub struct Json<'a>(pub Value<'a, 'a>);

impl Default for Json<'_> {
    fn default() -> Self {
        Self(Value::null())
    }
}

impl<'a> Json<'a> {
    pub fn get(self, key: &str) -> Self {
        self.0.get(key).map(Self).unwrap_or_default()
    }

    /// Several fields in one pass.
    #[inline]
    pub fn pick<const N: usize>(self, keys: [&str; N]) -> [Self; N] {
        let mut values = [Self::default(); N];
        for (key, value) in self.fields() {
            if let Some(place) = keys.iter().position(|wanted| *wanted == key).filter(|place| !values[*place].exists())
            {
                values[place] = value;
            }
        }
        values
    }

    pub fn fields(self) -> impl Iterator<Item = (&'a str, Self)> {
        self.0.as_object().into_iter().flat_map(|object| object.iter()).map(|(key, value)| (key, Self(value)))
    }

    /// The items of an array; any other value stands for itself, and null for none.
    pub fn items(self) -> impl Iterator<Item = Self> {
        let single = (!self.0.is_array() && self.exists()).then_some(self);
        self.0.as_array().into_iter().flat_map(|array| array.iter()).map(Self).chain(single)
    }

    pub fn exists(self) -> bool {
        !self.0.is_null()
    }

    pub fn is_true(self) -> bool {
        self.0.as_bool() == Some(true)
    }

    pub fn text(self) -> Option<&'a str> {
        self.0.into_string()
    }

    /// A string that is not empty.
    pub fn name(self) -> Option<&'a str> {
        self.text().filter(|name| !name.is_empty())
    }

    pub fn owned(self) -> Option<String> {
        self.name().map(str::to_owned)
    }

    /// Some gateways send numbers as strings.
    pub fn number(self) -> Option<f64> {
        self.0.cast_f64().or_else(|| self.text()?.trim().parse().ok()).filter(|number| number.is_finite())
    }

    /// Capped far above any real count, so that sums cannot overflow.
    pub fn count(self) -> i64 {
        self.0.as_i64().or_else(|| self.number().map(|number| number as i64)).map_or(0, |count| count.clamp(0, 1 << 40))
    }

    /// RFC 3339 and its usual variants, or a number of seconds or milliseconds since 1970.
    pub fn time(self) -> Option<Time> {
        let spelled = |text: &str| {
            // Claude Code only ever writes UTC.
            let without_zone = || jiff::tz::Offset::UTC.to_timestamp(text.parse().ok()?).ok();
            text.parse::<jiff::Timestamp>().ok().or_else(without_zone)
        };
        let counted = || {
            let number = self.number()?;
            jiff::Timestamp::from_millisecond((if number < 1e11 { number * 1e3 } else { number }).round() as i64).ok()
        };
        self.text().and_then(|text| spelled(text.trim())).or_else(counted).map(Time::from)
    }

    pub fn encode(self) -> String {
        self.0.encode()
    }

    /// A content block as text. Images and documents become a note, if `notes_media`.
    pub fn block_text(self, notes_media: bool) -> Cow<'a, str> {
        if let Some(text) = self.text().or_else(|| self.get("text").text()) {
            return text.into();
        }
        match self.get("type").text() {
            Some(kind @ ("image" | "document" | "audio")) if notes_media => self.media_note(kind).into(),
            Some(kind @ ("image" | "document" | "audio")) => format!("[{kind}: not kept]").into(),
            Some("tool_reference") => format!("[tool: {}]", self.get("tool_name").text().unwrap_or_default()).into(),
            Some("web_search_result") => {
                ["title", "url"].map(|key| self.get(key).text().unwrap_or_default()).join(" ").into()
            }
            _ => self.encode().into(),
        }
    }

    /// Content, whether a string or a list of blocks, as one text.
    pub fn content_text(self, notes_media: bool) -> String {
        match self.text() {
            Some(text) => text.to_owned(),
            None => self.items().map(|block| block.block_text(notes_media)).collect::<Vec<_>>().join("\n"),
        }
    }

    fn media_note(self, kind: &str) -> String {
        let source = if self.get("source").exists() { self.get("source") } else { self };
        let media_type = source.get("media_type").name().or(source.get("mimeType").name()).unwrap_or("unknown type");
        let Some(data) = source.get("data").text() else {
            return format!("[{kind}: {}]", source.get("url").name().unwrap_or(media_type));
        };
        // The hash of the decoded bytes is that of the user's file.
        let bytes = base64::engine::Simd::standard(Default::default())
            .decode(data)
            .map_or(Cow::Borrowed(data.as_bytes()), Cow::Owned);
        format!("[{kind}: {media_type}, {} bytes, sha256 {}]", bytes.len(), hex::encode(Sha256::digest(&bytes)))
    }
}

/// Hands out one shared copy of each recent name, so that a line costs few allocations.
#[derive(Default)]
pub struct Labels {
    all: HashSet<Label>,
    /// By their length. Most lines repeat the names of the line before.
    latest: [Label; 32],
}

impl Labels {
    pub fn get(&mut self, name: Option<&str>) -> Option<Label> {
        let name = name?;
        let latest = &mut self.latest[name.len() % 32];
        if **latest != *name {
            if self.all.len() == 512 {
                self.all.clear();
            }
            *latest = self.all.get(name).cloned().unwrap_or_else(|| name.into());
            self.all.extend((name.len() <= 512).then(|| latest.clone()));
        }
        Some(latest.clone())
    }
}
