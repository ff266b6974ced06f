use std::fmt;
use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::columnar::{Cell, Spread, read_strings};

/// A short string that many rows share: a session id, a model name, a path.
pub type Label = Arc<str>;

/// Shown as 32 hex digits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TurnId([u8; 16]);

impl TurnId {
    /// Hashes `<session>:<opening line>`, with the agent between them for a subagent's turn.
    pub fn new(session_id: &str, agent_id: Option<&str>, opening_line: &str) -> Self {
        let mut hasher = Sha256::new();
        for part in [session_id].into_iter().chain(agent_id) {
            hasher.update(part);
            hasher.update(":");
        }
        hasher.update(opening_line);
        let hash = hasher.finalize();
        Self(std::array::from_fn(|index| hash[index]))
    }

    pub fn from_hex(digits: &str) -> Option<Self> {
        hex::FromHex::from_hex(digits).ok().map(Self)
    }

    pub fn to_bytes(self) -> [u8; 16] {
        self.0
    }

    fn with_hex<T>(self, read: impl FnOnce(&str) -> T) -> T {
        let mut digits = [0; 32];
        hex::encode_to_slice(self.0, &mut digits).expect("two digits a byte");
        read(str::from_utf8(&digits).expect("hex digits are ASCII"))
    }
}

impl fmt::Display for TurnId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.with_hex(|digits| formatter.write_str(digits))
    }
}

impl Cell for TurnId {
    const SPREAD: Spread = Spread::Free;

    fn data_type() -> DataType {
        DataType::Utf8
    }

    fn to_array<'a>(values: impl Iterator<Item = Option<&'a Self>> + Clone) -> ArrayRef {
        let count = values.size_hint().0;
        let mut builder = StringBuilder::with_capacity(count, count * 32);
        for value in values {
            match value {
                Some(id) => id.with_hex(|digits| builder.append_value(digits)),
                None => builder.append_null(),
            }
        }
        Arc::new(builder.finish())
    }

    fn from_array(array: &dyn Array) -> Option<Vec<Option<Self>>> {
        // Neighbours mostly belong to one turn.
        let (mut digits, mut id) = (String::new(), None);
        read_strings(array, |value| {
            if digits != value {
                value.clone_into(&mut digits);
                id = Self::from_hex(value);
            }
            id
        })
    }

    fn bytes(&self) -> usize {
        32
    }
}

/// Stands in for a string where only equality matters. It ends up in stored ids, so it never changes.
pub fn digest(text: &str) -> u64 {
    digest_of(&[text.as_bytes()])
}

/// [`digest`] for several parts, whose boundaries count.
pub fn digest_of(parts: &[&[u8]]) -> u64 {
    parts.iter().fold(0, |seed, part| xxh3_64_with_seed(part, seed))
}

pub fn is_uuid(text: &str) -> bool {
    let fits = |(index, byte): (usize, u8)| match index {
        8 | 13 | 18 | 23 => byte == b'-',
        _ => byte.is_ascii_hexdigit(),
    };
    text.len() == 36 && text.bytes().enumerate().all(fits)
}
