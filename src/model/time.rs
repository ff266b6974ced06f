use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use arrow_array::cast::AsArray;
use arrow_array::types::TimestampMicrosecondType;
use arrow_array::{Array, ArrayRef, TimestampMicrosecondArray};
use arrow_schema::{DataType, TimeUnit};
use serde::{Deserialize, Serialize};

use crate::columnar::{Cell, Spread};

/// Microseconds since 1970, UTC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Time(pub i64);

impl Time {
    pub const SECOND: i64 = 1_000_000;
    pub const DAY: i64 = 86_400 * Self::SECOND;

    /// The earlier of two times. `Option::min` would prefer the missing one.
    pub fn earliest(a: Option<Self>, b: Option<Self>) -> Option<Self> {
        a.into_iter().chain(b).min()
    }

    pub fn now() -> Self {
        jiff::Timestamp::now().into()
    }

    pub fn plus(self, micros: i64) -> Self {
        Self(self.0.saturating_add(micros))
    }

    pub fn after(self, wait: Duration) -> Self {
        self.plus(wait.as_micros().try_into().unwrap_or(i64::MAX))
    }

    /// A sort key that puts a missing time after all others.
    pub fn or_last(time: Option<Self>) -> i64 {
        time.map_or(i64::MAX, |time| time.0)
    }
}

/// RFC 3339, to the millisecond.
impl fmt::Display for Time {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:.3}", jiff::Timestamp::from_microsecond(self.0).unwrap_or_default())
    }
}

impl From<jiff::Timestamp> for Time {
    fn from(timestamp: jiff::Timestamp) -> Self {
        Self(timestamp.as_microsecond())
    }
}

impl Cell for Time {
    const SPREAD: Spread = Spread::Ordered;

    fn data_type() -> DataType {
        DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
    }

    fn to_array<'a>(values: impl Iterator<Item = Option<&'a Self>> + Clone) -> ArrayRef {
        let micros: TimestampMicrosecondArray = values.map(|time| time.map(|time| time.0)).collect();
        Arc::new(micros.with_timezone("UTC"))
    }

    fn from_array(array: &dyn Array) -> Option<Vec<Option<Self>>> {
        Some(array.as_primitive_opt::<TimestampMicrosecondType>()?.iter().map(|micros| micros.map(Self)).collect())
    }
}
