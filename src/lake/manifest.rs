//! What has been read, so that the next run can skip it. Everything here can be worked out again.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::PartFile;
use crate::files;
use crate::model::Totals;
use crate::pipeline::Cursors;

/// Raise the number when the layout changes: a manifest with another one is simply rebuilt.
const HEADER: &[u8] = b"turnlake manifest 2\n";

/// What the whole lake holds.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Contents {
    /// In the order of [`super::TABLES`].
    pub rows: [u64; 5],
    pub totals: Totals,
    /// How many calls of each model have no cost.
    pub unpriced_models: BTreeMap<String, u64>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Manifest {
    pub cursors: Cursors,
    pub(super) files: Vec<PartFile>,
    /// Of the prices that the stored rows were last held against; `None` before the first commit.
    pub prices_digest: Option<u64>,
    pub contents: Contents,
}

impl Manifest {
    /// The inner error says why there is no usable manifest.
    pub(super) fn read(path: &Path) -> Result<Result<Self, &'static str>> {
        files::read_sealed(HEADER, path)
    }

    pub(super) fn to_bytes(&self) -> Result<Vec<u8>> {
        files::seal(HEADER, self)
    }
}
