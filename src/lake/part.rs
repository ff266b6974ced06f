//! One Parquet file of a table, read and written a row group at a time.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use arrow_array::{BooleanArray, RecordBatch};
use arrow_schema::{DataType, Schema, SchemaRef};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder, RowSelection};
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::arrow::{ArrowSchemaConverter, ProjectionMask};
use parquet::basic::{Compression, Encoding};
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::{KeyValue, RowGroupMetaData};
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesPtr};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::TypePtr;

use super::descriptor::Descriptor;
use super::seal::{self, Sealer};
use super::store::Store;
use super::{Layout, PartFile, PartName, with_mend};
use crate::columnar::{Columns, Spread, columns_of};
use crate::files::{cannot_write, create_file, rename};

/// A page waits in memory, uncompressed, until it is full.
const PAGE_ROWS: usize = 4096;
const DESCRIPTOR_KEY: &str = "turnlake";

/// How a table's files are laid out.
pub struct Format {
    pub descriptor: Descriptor,
    schema: SchemaRef,
    parquet_schema: TypePtr,
    properties: WriterPropertiesPtr,
    column_writers: ArrowRowGroupWriterFactory,
}

/// A row group, compressed and ready for any file of its table.
pub struct Encoded(Vec<ArrowColumnChunk>);

impl Format {
    pub fn new<R: Columns>(descriptor: &Descriptor) -> Result<Self> {
        let columns = columns_of::<R>();
        let mut properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(Default::default()))
            .set_dictionary_enabled(false)
            .set_data_page_row_count_limit(PAGE_ROWS)
            .set_statistics_enabled(EnabledStatistics::None)
            .set_offset_index_disabled(true)
            .set_key_value_metadata(Some(vec![
                KeyValue::new(DESCRIPTOR_KEY.to_owned(), descriptor.to_json()),
                seal::placeholder(),
            ]));
        for column in &columns {
            let name = column.field.name().as_str();
            let is_whole_number = matches!(column.field.data_type(), DataType::Int64 | DataType::Timestamp(..));
            if is_whole_number {
                properties = properties.set_column_encoding(name.into(), Encoding::DELTA_BINARY_PACKED);
            }
            // Their encodings leave zstd little to gain, and every run reads most of them.
            if is_whole_number || column.spread == Spread::Repeated {
                properties = properties.set_column_compression(name.into(), Compression::UNCOMPRESSED);
            }
            properties = properties.set_column_dictionary_enabled(name.into(), column.spread == Spread::Repeated);
            if column.spread != Spread::Free && !name.starts_with('_') {
                properties = properties.set_column_statistics_enabled(name.into(), EnabledStatistics::Chunk);
            }
        }
        let properties = Arc::new(properties.build());
        let schema = Arc::new(Schema::new(columns.into_iter().map(|column| column.field).collect::<Vec<_>>()));
        let parquet_schema = ArrowSchemaConverter::new().convert(&schema)?.root_schema_ptr();
        let template = SerializedFileWriter::new(io::sink(), parquet_schema.clone(), properties.clone())?;
        Ok(Self {
            descriptor: descriptor.clone(),
            column_writers: ArrowRowGroupWriterFactory::try_new(&template, schema.clone())?,
            schema,
            parquet_schema,
            properties,
        })
    }

    pub fn start_group(&self) -> Result<GroupEncoder> {
        Ok(GroupEncoder { schema: self.schema.clone(), writers: self.column_writers.create_column_writers(0)? })
    }

    pub fn encode<R: Columns>(&self, rows: Vec<R>) -> Result<Encoded> {
        let mut group = self.start_group()?;
        group.write(rows)?;
        group.finish()
    }
}

/// A row group in the making, which compresses each page as it fills.
pub struct GroupEncoder {
    schema: SchemaRef,
    /// One for each column: the only nested ones are lists of strings, with one leaf.
    writers: Vec<ArrowColumnWriter>,
}

impl GroupEncoder {
    pub fn write<R: Columns>(&mut self, rows: Vec<R>) -> Result<()> {
        let mut arrays = Vec::new();
        R::encode(&rows.iter().collect::<Vec<_>>(), &mut arrays);
        drop(rows);
        for ((field, array), writer) in self.schema.fields().iter().zip(arrays).zip(&mut self.writers) {
            compute_leaves(field, &array)?.iter().try_for_each(|leaf| writer.write(leaf))?;
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Encoded> {
        Ok(Encoded(self.writers.into_iter().map(ArrowColumnWriter::close).collect::<Result<_, _>>()?))
    }
}

#[derive(Clone)]
pub struct Part {
    pub name: PartName,
    path: PathBuf,
    pub len: u64,
    metadata: ArrowReaderMetadata,
    /// How many of its first rows were there before this run.
    pub stored_rows: usize,
    pub descriptor: Descriptor,
    /// Whether this run wrote it.
    pub(super) is_staged: bool,
}

fn cannot_read(path: &Path) -> String {
    format!("cannot read {}", path.display())
}

fn pairs(metadata: &ArrowReaderMetadata) -> &[KeyValue] {
    metadata.metadata().file_metadata().key_value_metadata().map_or(&[], Vec::as_slice)
}

impl Part {
    pub fn open(layout: &Layout, file: &PartFile) -> Result<Self> {
        Self::open_at(layout.path_of(&file.name), file)
    }

    pub(super) fn open_at(path: PathBuf, file: &PartFile) -> Result<Self> {
        let read = || {
            let metadata = ArrowReaderMetadata::load(&File::open(&path)?, Default::default())?;
            let pair = pairs(&metadata).iter().find(|pair| pair.key == DESCRIPTOR_KEY);
            let json = pair.and_then(|pair| pair.value.as_deref()).context("it was not written by turnlake")?;
            anyhow::Ok((Descriptor::parse(json).ok().context("its footer is damaged or of a newer format")?, metadata))
        };
        let (descriptor, metadata) = read().with_context(|| cannot_read(&path))?;
        let stored_rows = metadata.metadata().file_metadata().num_rows() as usize;
        Ok(Self { name: file.name.clone(), path, len: file.len, metadata, stored_rows, descriptor, is_staged: false })
    }

    pub(super) fn ensure_is_of(&self, lake: &Descriptor) -> Result<()> {
        ensure!(
            self.descriptor == *lake,
            "{} was written with other settings than lake.json gives",
            self.path.display()
        );
        Ok(())
    }

    /// Reads the file through. Returns whether it has a checksum, which format 1 does not demand.
    pub fn verify(&self) -> Result<bool> {
        let has_checksum = pairs(&self.metadata).len() > 1;
        if has_checksum {
            File::open(&self.path)
                .map_err(Into::into)
                .and_then(seal::verify)
                .with_context(|| cannot_read(&self.path))?;
        }
        Ok(has_checksum)
    }

    pub fn groups(&self) -> &[RowGroupMetaData] {
        self.metadata.metadata().row_groups()
    }

    /// The columns of `V` for the rows of one group, or only for those that `wanted` marks.
    pub fn read<V: Columns>(&self, group: usize, wanted: Option<Vec<bool>>) -> Result<Vec<V>> {
        let (schema, columns) = (self.metadata.schema(), columns_of::<V>());
        let indices = columns.iter().filter_map(|column| schema.index_of(column.field.name()).ok());
        V::decode("", &self.batch(group, indices, wanted)?).with_context(|| cannot_read(&self.path))
    }

    /// Calls `visit` with each key of one group.
    pub fn keys(&self, group: usize, visit: impl FnMut(&str)) -> Result<()> {
        use arrow_array::cast::AsArray;
        let batch = self.batch(group, [0], None)?;
        batch
            .column(0)
            .as_string_opt::<i32>()
            .with_context(|| cannot_read(&self.path))?
            .iter()
            .flatten()
            .for_each(visit);
        Ok(())
    }

    fn batch(
        &self,
        group: usize,
        columns: impl IntoIterator<Item = usize>,
        wanted: Option<Vec<bool>>,
    ) -> Result<RecordBatch> {
        let read = || {
            let file = File::open(&self.path)?;
            // For a reader with no lock: one version's footer says nothing about the next one's bytes.
            ensure!(file.metadata()?.len() == self.len, "it changed while it was read");
            let mut reader = ParquetRecordBatchReaderBuilder::new_with_metadata(file, self.metadata.clone())
                .with_projection(ProjectionMask::roots(self.metadata.parquet_schema(), columns))
                .with_row_groups(vec![group])
                .with_batch_size(self.groups()[group].num_rows() as usize);
            if let Some(wanted) = wanted {
                reader = reader.with_row_selection(RowSelection::from_filters(&[BooleanArray::from(wanted)]));
            }
            anyhow::Ok(reader.build()?.next().context("a row group is empty")??)
        };
        read().with_context(|| cannot_read(&self.path)).map_err(with_mend)
    }
}

/// The next version of a part, in the staging folder.
pub struct PartWriter {
    name: PartName,
    /// Not the staged path yet: an earlier version from this run may still be read from there.
    path: PathBuf,
    writer: SerializedFileWriter<Sealer>,
    stored_rows: usize,
    descriptor: Descriptor,
}

impl PartWriter {
    pub fn create(store: &Store, format: &Format, name: PartName, stored_rows: usize) -> Result<Self> {
        let path = store.scratch_path("next", &name);
        let writer = SerializedFileWriter::new(
            Sealer::new(create_file(&path)?),
            format.parquet_schema.clone(),
            format.properties.clone(),
        );
        Ok(Self {
            writer: writer.with_context(|| cannot_write(&path))?,
            name,
            path,
            stored_rows,
            descriptor: format.descriptor.clone(),
        })
    }

    pub fn len(&self) -> u64 {
        self.writer.bytes_written() as u64
    }

    pub fn append(&mut self, Encoded(chunks): Encoded) -> Result<()> {
        let write = || {
            let mut group = self.writer.next_row_group()?;
            chunks.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut group))?;
            group.close()
        };
        write().map(drop).with_context(|| cannot_write(&self.path))
    }

    /// Copies a row group as it is, without decompressing it.
    pub fn copy(&mut self, part: &Part, group: usize) -> Result<()> {
        let source = File::open(&part.path).with_context(|| cannot_read(&part.path))?;
        let stored = &part.groups()[group];
        let mut write = || {
            let mut group = self.writer.next_row_group()?;
            for column in stored.columns() {
                let chunk = ColumnCloseResult {
                    bytes_written: column.compressed_size() as u64,
                    rows_written: stored.num_rows() as u64,
                    metadata: column.clone(),
                    bloom_filter: None,
                    column_index: None,
                    offset_index: None,
                };
                group.append_column(&source, chunk)?;
            }
            group.close()
        };
        write().map(drop).with_context(|| cannot_write(&self.path))
    }

    pub fn close(mut self, store: &Store) -> Result<Part> {
        let mut finish = || {
            self.writer.flush()?;
            self.writer.inner_mut().hold_back();
            let metadata = self.writer.finish()?;
            self.writer.inner_mut().finish().map(|()| metadata)
        };
        let metadata = finish().with_context(|| cannot_write(&self.path))?;
        let (len, path) = (self.len(), store.staged_path_of(&self.name));
        drop(self.writer);
        rename(&self.path, &path)?;
        let metadata = ArrowReaderMetadata::try_new(Arc::new(metadata), Default::default())?;
        Ok(Part {
            name: self.name,
            path,
            len,
            metadata,
            stored_rows: self.stored_rows,
            descriptor: self.descriptor,
            is_staged: true,
        })
    }
}
