//! Rows by their ids alone, and which of them a lake has lost.

use anyhow::{Context, Result};
use foldhash::HashSet;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::file::reader::ChunkReader;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::columnar::Columns;
use crate::forgotten::Forgotten;
use crate::model::digest;

/// Digests, with 0 for none.
pub struct Ids {
    key: u64,
    session: u64,
    generation: u64,
    /// What a turn shares with its copies: its opening line and its first generation. `None` in other tables.
    marks: Option<[u64; 2]>,
}

pub fn read(file: impl ChunkReader + 'static) -> Result<Vec<Ids>> {
    let builder = ParquetRecordBatchReaderBuilder::try_new(file)?;
    let schema = builder.schema().clone();
    let key = schema.fields().first().context("it has no columns")?.name();
    let names = [key, "session_id", "generation_id", "_opener_uuid", "_first_generation_id"];
    let columns = ProjectionMask::columns(builder.parquet_schema(), names);
    let mut ids = Vec::new();
    for batch in builder.with_projection(columns).build()? {
        let batch = batch?;
        let [keys, sessions, generations, openers, firsts] = names.map(|name| Option::<String>::decode(name, &batch));
        let at = |column: &Result<Vec<Option<String>>>, row: usize| {
            column.as_ref().ok().and_then(|column| column[row].as_deref()).map_or(0, digest)
        };
        ids.extend((0..batch.num_rows()).map(|row| Ids {
            key: at(&keys, row),
            session: at(&sessions, row),
            generation: at(&generations, row),
            marks: openers.is_ok().then(|| [at(&openers, row), at(&firsts, row)]),
        }));
    }
    Ok(ids)
}

pub fn digest_of_keys(rows: &[Ids]) -> u64 {
    rows.iter().fold(0, |seed, row| xxh3_64_with_seed(&row.key.to_le_bytes(), seed))
}

/// The rows of one of a lake's tables.
#[derive(Default)]
pub struct Held(HashSet<u64>);

impl Held {
    pub fn add(&mut self, rows: &[Ids]) {
        self.0.extend(rows.iter().flat_map(Ids::names));
    }

    /// Whether a row is gone for none of the reasons for which a lake lets one go.
    pub fn has_lost(&self, row: &Ids, forgotten: &Forgotten) -> bool {
        let is_forgotten =
            forgotten.has_session(row.session) || row.names().chain([row.generation]).any(|id| forgotten.has_id(id));
        // It is nothing but the rows that it owns, and those are looked for in their own tables.
        let is_turn_with_no_opener = matches!(row.marks, Some([0, _]));
        !(is_forgotten || is_turn_with_no_opener || row.names().any(|id| self.0.contains(&id)))
    }
}

impl Ids {
    /// What it is known by, or the original that took its place.
    fn names(&self) -> impl Iterator<Item = u64> {
        self.marks.into_iter().flatten().chain([self.key]).filter(|id| *id != 0)
    }
}
