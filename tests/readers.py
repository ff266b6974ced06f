"""Reads lakes with DuckDB, Polars and pyarrow. Needs the release binary; .ci/run shows how to run it."""

import json
import shutil
import subprocess
from datetime import UTC, datetime
from pathlib import Path

import duckdb
import polars
import pyarrow.dataset
import pytest

REPOSITORY = Path(__file__).resolve().parent.parent
FIXTURES = REPOSITORY / "fixtures/projects"
TABLES = ["sessions", "turns", "generations", "tools", "usage"]


def read_with_duckdb(folder):
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    connection.execute("set timezone = 'UTC'")
    cursor = connection.execute("from read_parquet(?)", [f"{folder}/**/*.parquet"])
    names = [column[0] for column in cursor.description]
    return names, [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]


def read_with_polars(folder):
    frame = polars.read_parquet(f"{folder}/**/*.parquet")
    return frame.columns, frame.to_dicts()


def read_with_pyarrow(folder):
    table = pyarrow.dataset.dataset(folder, partitioning="hive").to_table()
    return table.column_names, table.to_pylist()


READERS = [read_with_duckdb, read_with_polars, read_with_pyarrow]


def export(root, lake, *flags):
    command = [REPOSITORY / "target/release/turnlake", "export", root, "--out", lake, "--json", *flags]
    return json.loads(subprocess.run(command, env={"HOME": str(lake.parent)}, capture_output=True, check=True).stdout)


@pytest.mark.parametrize("flags", [[], ["--no-content"]])
def test_every_reader_sees_the_same_rows_in_a_lake_that_was_updated(tmp_path, flags):
    root, lake = tmp_path / "projects", tmp_path / "lake"
    shutil.copytree(FIXTURES, root)
    for path in root.rglob("*.jsonl"):
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    export(root, lake, *flags)
    shutil.copytree(FIXTURES, root, dirs_exist_ok=True)
    summary = export(root, lake, *flags)
    assert summary["tables"]["turns"]["updated"] > 0

    for table in TABLES:
        first, *others = (read(lake / table) for read in READERS)
        assert others == [first, first]
        assert first[0][0] == table.removesuffix("s") + "_id"
        assert len(first[1]) == summary["tables"][table]["rows"]
    for table in ["turns", "usage"]:
        _, rows = read_with_duckdb(lake / table)
        assert {name: sum(row[name] for row in rows) for name in summary["tokens"]} == summary["tokens"]
        assert sum(row["cost_usd"] for row in rows) == pytest.approx(summary["cost_usd"])
        assert min(row["started_at"] for row in rows).replace(microsecond=0) == datetime(2025, 8, 28, 9, 12, 45, 0, UTC)


@pytest.mark.parametrize("read", READERS)
def test_an_empty_table_has_its_columns(tmp_path, read):
    export(FIXTURES, tmp_path / "full")
    export(FIXTURES, tmp_path / "empty", "--project", "none")
    for table in TABLES:
        assert read(tmp_path / "empty" / table) == (read(tmp_path / "full" / table)[0], [])


def test_the_query_in_the_summary_runs_whatever_the_folder_is_called(tmp_path):
    summary = export(FIXTURES, tmp_path / "it's [a] lake*")
    assert sum(calls for _, calls, _ in duckdb.sql(summary["query"]).fetchall()) == summary["tables"]["usage"]["rows"]


def test_the_queries_in_the_docs_run(tmp_path, monkeypatch):
    export(FIXTURES, tmp_path / "lake")
    monkeypatch.chdir(tmp_path)
    for page in ["README.md", "docs/tables.md"]:
        queries = [block.split("```")[0] for block in (REPOSITORY / page).read_text().split("```sql\n")[1:]]
        assert queries
        assert all(duckdb.sql(query).fetchall() for query in queries)
