//! A scratch home, a root and a lake for one test.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use parquet::file::reader::SerializedFileReader;
use serde_json::Value;
use tempfile::TempDir;
use walkdir::WalkDir;

use crate::support::generate::thread::Thread;

pub const TABLES: [(&str, &str); 5] = [
    ("sessions", "session_id"),
    ("turns", "turn_id"),
    ("generations", "generation_id"),
    ("tools", "tool_id"),
    ("usage", "usage_id"),
];

pub struct Case {
    pub home: TempDir,
    pub root: PathBuf,
    pub lake: PathBuf,
}

pub fn files_below(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let files = WalkDir::new(folder).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    files
        .map(|entry| (entry.path().strip_prefix(folder).unwrap().to_owned(), fs::read(entry.path()).unwrap()))
        .collect()
}

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures").join(name)
}

/// As git or a backup would: with new times.
pub fn copy_folder(from: &Path, to: &Path) {
    for (path, bytes) in files_below(from) {
        fs::create_dir_all(to.join(&path).parent().unwrap()).unwrap();
        fs::write(to.join(path), bytes).unwrap();
    }
}

pub fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

/// A table's rows in key order, read without any of turnlake's code.
pub fn rows_of(lake: &Path, table: &str) -> Vec<Value> {
    let files = WalkDir::new(lake.join(table)).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    let readers = files.map(|entry| SerializedFileReader::new(File::open(entry.path()).unwrap()).unwrap());
    let mut rows: Vec<Value> =
        readers.flat_map(|reader| reader.into_iter().map(|row| row.unwrap().to_json_value())).collect();
    let (_, key) = TABLES.into_iter().find(|(name, _)| *name == table).unwrap();
    rows.sort_by_cached_key(|row| row[key].to_string());
    rows
}

impl Case {
    pub fn new() -> Self {
        let home = TempDir::new().unwrap();
        let folder = home.path().canonicalize().unwrap();
        fs::create_dir(folder.join("projects")).unwrap();
        Self { root: folder.join("projects"), lake: folder.join("lake"), home }
    }

    /// A lake that has just been made from these threads.
    pub fn of(threads: &[&Thread]) -> Self {
        let case = Self::new();
        case.write(threads).export();
        case
    }

    /// Appends if the file only grows, as Claude Code does.
    pub fn put(&self, path: impl AsRef<Path>, bytes: impl AsRef<[u8]>) -> &Self {
        let (path, bytes) = (self.root.join(path), bytes.as_ref());
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        match fs::read(&path).ok().and_then(|old| bytes.strip_prefix(&old[..])) {
            Some(more) => File::options().append(true).open(path).unwrap().write_all(more).unwrap(),
            None => fs::write(path, bytes).unwrap(),
        }
        self
    }

    pub fn write(&self, threads: &[&Thread]) -> &Self {
        threads.iter().fold(self, |case, thread| case.put(thread.path(), thread.bytes()))
    }

    pub fn remove(&self, thread: &Thread) -> &Self {
        fs::remove_file(self.root.join(thread.path())).unwrap();
        self
    }

    pub fn bare_command(&self) -> Command {
        self.turnlake("export")
    }

    /// The binary, with nothing in its environment but a home.
    pub fn turnlake(&self, subcommand: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_turnlake"));
        command
            .env_clear()
            .env("HOME", self.home.path())
            .env("TZ", "UTC")
            .current_dir(self.home.path())
            .arg(subcommand);
        command
    }

    pub fn command(&self) -> Command {
        let mut command = self.bare_command();
        command.arg(&self.root).arg("--out").arg(&self.lake);
        command
    }

    /// Returns the summary and the messages of a command that must end with `code`. Paths start from the home.
    #[track_caller]
    pub fn run(&self, words: &[&str], code: i32) -> (Value, String) {
        let output = self.turnlake(words[0]).args(&words[1..]).arg("--json").output().unwrap();
        assert_eq!(output.status.code(), Some(code), "{}", stderr(&output));
        (serde_json::from_slice(&output.stdout).unwrap_or_default(), stderr(&output))
    }

    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.root.parent().unwrap().join(path)
    }

    /// Returns the summary of a run that must succeed and leave a sound lake.
    #[track_caller]
    pub fn export_with(&self, flags: &[&str]) -> Value {
        let output = self.command().arg("--json").args(flags).output().unwrap();
        assert!(output.status.success(), "{}", stderr(&output));
        self.assert_sound();
        serde_json::from_slice(&output.stdout).unwrap()
    }

    #[track_caller]
    pub fn export(&self) -> Value {
        self.export_with(&[])
    }

    /// Returns what a run that must fail with `code` says.
    #[track_caller]
    pub fn refusal(&self, flags: &[&str], code: i32) -> String {
        let output = self.command().args(flags).output().unwrap();
        assert_eq!(output.status.code(), Some(code), "{}", stderr(&output));
        stderr(&output)
    }

    pub fn rows(&self, table: &str) -> Vec<Value> {
        rows_of(&self.lake, table)
    }

    /// Some columns of every row, in order of start: an array of values, or of arrays for several columns.
    pub fn select(&self, table: &str, columns: &str) -> Value {
        let mut rows = self.rows(table);
        rows.sort_by_key(|row| row["started_at"].to_string());
        let pick =
            |row: &Value| columns.split(' ').map(|column| row.get(column).expect(column).clone()).collect::<Vec<_>>();
        rows.iter()
            .map(pick)
            .map(|mut values| if values.len() == 1 { values.remove(0) } else { values.into() })
            .collect()
    }

    pub fn table_files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let mut files = files_below(&self.lake);
        files.retain(|path, _| path.extension().is_some_and(|extension| extension == "parquet"));
        files
    }

    #[track_caller]
    pub fn assert_has_the_rows_of(&self, other: &Path) {
        for (table, _) in TABLES {
            let (ours, theirs) = (self.rows(table), rows_of(other, table));
            ours.iter().zip(&theirs).for_each(|(ours, theirs)| assert_eq!(ours, theirs, "a row of {table}"));
            assert_eq!(ours.len(), theirs.len(), "rows in {table}");
        }
    }

    #[track_caller]
    pub fn assert_equals_a_fresh_run(&self) {
        let fresh = TempDir::new_in(self.path("")).unwrap();
        let output = self.bare_command().arg(&self.root).arg("--out").arg(fresh.path()).output().unwrap();
        assert!(output.status.success(), "{}", stderr(&output));
        self.assert_has_the_rows_of(fresh.path());
    }

    /// Keys are unique, every reference leads somewhere, and turns add up.
    #[track_caller]
    pub fn assert_sound(&self) {
        let tables: BTreeMap<_, _> = TABLES.into_iter().map(|(table, _)| (table, self.rows(table))).collect();
        for (table, key) in TABLES {
            let keys: BTreeSet<_> = tables[table].iter().map(|row| row[key].as_str().unwrap()).collect();
            assert_eq!(keys.len(), tables[table].len(), "a key is in {table} twice");
            let columns = match table {
                "turns" => &[key, "root_turn_id", "continues_turn_id"][..],
                "tools" => &[key, "parent_tool_id"],
                _ => &[key],
            };
            for (row, column) in
                tables.values().flatten().flat_map(|row| columns.iter().map(move |column| (row, column)))
            {
                assert!(row[column].as_str().is_none_or(|id| keys.contains(id)), "{column} leads nowhere in {row}");
            }
        }
        let sum = |table: &str, column: &str| tables[table].iter().filter_map(|row| row[column].as_f64()).sum::<f64>();
        for column in [
            "input_tokens",
            "output_tokens",
            "cache_read_tokens",
            "cache_write_5m_tokens",
            "cache_write_1h_tokens",
            "cost_usd",
        ] {
            assert!((sum("turns", column) - sum("usage", column)).abs() < 1e-6, "{column}");
        }
        assert_eq!(sum("turns", "generation_count") as usize, tables["generations"].len());
        assert_eq!(sum("turns", "tool_count") as usize, tables["tools"].len());
        self.run(&["check", self.lake.to_str().unwrap()], 0);
    }
}
