//! Plain structs as Arrow columns.
//!
//! [`record!`] declares a struct once and derives its schema, writer and reader, so adding a
//! column is one edit. A record inside a record is flattened into its parent's columns.

use std::sync::Arc;

use anyhow::{Context, Result};
use arrow_array::builder::{ListBuilder, StringBuilder};
use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{Array, ArrayRef, BooleanArray, Float64Array, Int64Array, RecordBatch};
use arrow_schema::{DataType, Field};
use serde::{Deserialize, Serialize};

/// What a column's values are like, which decides how they are best stored.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Spread {
    /// Few distinct values, such as model names.
    Repeated,
    /// Mostly distinct and worth filtering by, such as times and counts.
    Ordered,
    /// Text and random ids.
    Free,
}

pub struct Column {
    pub field: Field,
    pub spread: Spread,
}

/// A value that occupies a fixed set of columns.
pub trait Columns: Sized {
    fn describe(name: &str, out: &mut Vec<Column>);
    fn encode(values: &[&Self], out: &mut Vec<ArrayRef>);
    fn decode(name: &str, batch: &RecordBatch) -> Result<Vec<Self>>;
    /// Roughly how many bytes the value takes before compression.
    fn weight(&self) -> usize;
}

/// A value that occupies one column.
pub trait Cell: Sized {
    const SPREAD: Spread;
    fn data_type() -> DataType;
    fn to_array<'a>(values: impl Iterator<Item = Option<&'a Self>> + Clone) -> ArrayRef
    where
        Self: 'a;
    /// `None` if the array holds another type.
    fn from_array(array: &dyn Array) -> Option<Vec<Option<Self>>>;
    fn bytes(&self) -> usize {
        size_of::<Self>()
    }
}

pub fn columns_of<R: Columns>() -> Vec<Column> {
    let mut columns = Vec::new();
    R::describe("", &mut columns);
    columns
}

fn column<T: Cell>(name: &str, nullable: bool) -> Column {
    Column { field: Field::new(name, T::data_type(), nullable), spread: T::SPREAD }
}

impl<T: Cell> Columns for Option<T> {
    fn describe(name: &str, out: &mut Vec<Column>) {
        out.push(column::<T>(name, true));
    }

    fn encode(values: &[&Self], out: &mut Vec<ArrayRef>) {
        out.push(T::to_array(values.iter().map(|value| value.as_ref())));
    }

    fn decode(name: &str, batch: &RecordBatch) -> Result<Vec<Self>> {
        let array = batch.column_by_name(name).with_context(|| format!("column {name} is missing"))?;
        T::from_array(array).with_context(|| format!("column {name} has the wrong type"))
    }

    fn weight(&self) -> usize {
        self.as_ref().map_or(0, Cell::bytes)
    }
}

impl<T: Cell> Columns for T {
    fn describe(name: &str, out: &mut Vec<Column>) {
        out.push(column::<T>(name, false));
    }

    fn encode(values: &[&Self], out: &mut Vec<ArrayRef>) {
        out.push(T::to_array(values.iter().copied().map(Some)));
    }

    fn decode(name: &str, batch: &RecordBatch) -> Result<Vec<Self>> {
        let values: Option<Vec<T>> = Option::<T>::decode(name, batch)?.into_iter().collect();
        values.with_context(|| format!("column {name} holds a missing or malformed value"))
    }

    fn weight(&self) -> usize {
        self.bytes()
    }
}

/// A field that lives only for the length of a run: it has no column and no part in equality.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Transient<T>(pub T);

impl<T> PartialEq for Transient<T> {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl<T: Default + Clone> Columns for Transient<T> {
    fn describe(_: &str, _: &mut Vec<Column>) {}

    fn encode(_: &[&Self], _: &mut Vec<ArrayRef>) {}

    fn decode(_: &str, batch: &RecordBatch) -> Result<Vec<Self>> {
        Ok(vec![Self::default(); batch.num_rows()])
    }

    fn weight(&self) -> usize {
        0
    }
}

pub fn string_array<S: AsRef<str>>(values: impl Iterator<Item = Option<S>> + Clone) -> ArrayRef {
    let bytes = values.clone().flatten().map(|value| value.as_ref().len()).sum();
    let mut builder = StringBuilder::with_capacity(values.size_hint().0, bytes);
    builder.extend(values);
    Arc::new(builder.finish())
}

pub fn read_strings<T>(array: &dyn Array, mut parse: impl FnMut(&str) -> Option<T>) -> Option<Vec<Option<T>>> {
    Some(array.as_string_opt::<i32>()?.iter().map(|value| value.and_then(&mut parse)).collect())
}

impl Cell for String {
    const SPREAD: Spread = Spread::Free;

    fn data_type() -> DataType {
        DataType::Utf8
    }

    fn to_array<'a>(values: impl Iterator<Item = Option<&'a Self>> + Clone) -> ArrayRef {
        string_array(values)
    }

    fn from_array(array: &dyn Array) -> Option<Vec<Option<Self>>> {
        read_strings(array, |value| Some(value.to_owned()))
    }

    fn bytes(&self) -> usize {
        self.len()
    }
}

impl Cell for Arc<str> {
    const SPREAD: Spread = Spread::Repeated;

    fn data_type() -> DataType {
        DataType::Utf8
    }

    fn to_array<'a>(values: impl Iterator<Item = Option<&'a Self>> + Clone) -> ArrayRef {
        string_array(values)
    }

    fn from_array(array: &dyn Array) -> Option<Vec<Option<Self>>> {
        let mut previous = Self::default();
        read_strings(array, |value| {
            if *previous != *value {
                previous = value.into();
            }
            Some(previous.clone())
        })
    }

    fn bytes(&self) -> usize {
        self.len()
    }
}

fn list_element() -> Arc<Field> {
    Arc::new(Field::new("element", DataType::Utf8, true))
}

impl Cell for Vec<String> {
    const SPREAD: Spread = Spread::Free;

    fn data_type() -> DataType {
        DataType::List(list_element())
    }

    fn to_array<'a>(values: impl Iterator<Item = Option<&'a Self>> + Clone) -> ArrayRef {
        let mut builder = ListBuilder::new(StringBuilder::new()).with_field(list_element());
        builder.extend(values.map(|list| list.map(|items| items.iter().map(Some))));
        Arc::new(builder.finish())
    }

    fn from_array(array: &dyn Array) -> Option<Vec<Option<Self>>> {
        let items = |list: ArrayRef| String::from_array(&list)?.into_iter().collect();
        Some(array.as_list_opt::<i32>()?.iter().map(|list| list.and_then(items)).collect())
    }

    fn bytes(&self) -> usize {
        self.iter().map(String::len).sum()
    }
}

macro_rules! plain_cell {
    ($type:ty, $data_type:ident, $array:ty, $($cast:tt)+) => {
        impl Cell for $type {
            const SPREAD: Spread = Spread::Ordered;

            fn data_type() -> DataType {
                DataType::$data_type
            }

            fn to_array<'a>(values: impl Iterator<Item = Option<&'a Self>> + Clone) -> ArrayRef {
                Arc::new(values.map(Option::<&Self>::copied).collect::<$array>())
            }

            fn from_array(array: &dyn Array) -> Option<Vec<Option<Self>>> {
                Some(array.$($cast)+()?.iter().collect())
            }
        }
    };
}

plain_cell!(i64, Int64, Int64Array, as_primitive_opt::<Int64Type>);
plain_cell!(f64, Float64, Float64Array, as_primitive_opt::<Float64Type>);
plain_cell!(bool, Boolean, BooleanArray, as_boolean_opt);

/// Declares a struct whose fields are columns. `as "_"` puts a prefix on their names.
macro_rules! record {
    (
        $(#[$meta:meta])*
        $visibility:vis struct $name:ident $(as $prefix:literal)? {
            $($(#[$field_meta:meta])* $field:ident: $type:ty,)+
        }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
        $visibility struct $name {
            $($(#[$field_meta])* pub $field: $type,)+
        }

        const _: () = {
            use $crate::columnar::{Column, Columns};
            const PREFIX: &str = concat!("" $(, $prefix)?);

            impl Columns for $name {
                fn describe(_: &str, out: &mut Vec<Column>) {
                    $(<$type>::describe(&[PREFIX, stringify!($field)].concat(), out);)+
                }

                fn encode(values: &[&Self], out: &mut Vec<arrow_array::ArrayRef>) {
                    $(<$type>::encode(&values.iter().map(|value| &value.$field).collect::<Vec<_>>(), out);)+
                }

                fn decode(_: &str, batch: &arrow_array::RecordBatch) -> anyhow::Result<Vec<Self>> {
                    $(let mut $field = <$type>::decode(&[PREFIX, stringify!($field)].concat(), batch)?.into_iter();)+
                    let mut rows = Vec::with_capacity(batch.num_rows());
                    rows.extend(std::iter::from_fn(|| Some(Self { $($field: $field.next()?,)+ })));
                    Ok(rows)
                }

                fn weight(&self) -> usize {
                    0 $(+ Columns::weight(&self.$field))+
                }
            }
        };
    };
}

/// Declares an enum that is stored as one of a fixed set of words. The first is the default.
macro_rules! words {
    (
        $(#[$meta:meta])*
        $visibility:vis enum $name:ident {
            $($(#[$variant_meta:meta])* $variant:ident = $word:literal,)+
        }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
        $visibility enum $name {
            $($(#[$variant_meta])* $variant,)+
        }

        impl $name {
            pub fn word(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)+
                }
            }
        }

        impl Default for $name {
            fn default() -> Self {
                [$(Self::$variant),+][0]
            }
        }

        impl $crate::columnar::Cell for $name {
            const SPREAD: $crate::columnar::Spread = $crate::columnar::Spread::Repeated;

            fn data_type() -> arrow_schema::DataType {
                arrow_schema::DataType::Utf8
            }

            fn to_array<'a>(values: impl Iterator<Item = Option<&'a Self>> + Clone) -> arrow_array::ArrayRef {
                $crate::columnar::string_array(values.map(|value| value.map(|value| value.word())))
            }

            fn from_array(array: &dyn arrow_array::Array) -> Option<Vec<Option<Self>>> {
                $crate::columnar::read_strings(array, |word| match word {
                    $($word => Some(Self::$variant),)+
                    _ => None,
                })
            }
        }
    };
}

pub(crate) use {record, words};
