"""Exports a central store of transcripts with Apache Spark, and prints what each of its roots has cost.

    spark-submit examples/spark_job.py /mnt/transcripts /mnt/lakes

Each folder in the store is a root, a task and a lake. docs/company.md has the rest.
"""

import argparse
import contextlib
import fcntl
import hashlib
import json
import os
import re
import subprocess
import sys
from pathlib import Path

from pyspark import TaskContext
from pyspark.sql import SparkSession

ORIGINAL_FIRST = "_copy_signs, _first_line_at NULLS LAST, _file_born_at NULLS LAST"
TOKENS = ["input_tokens", "output_tokens", "cache_read_tokens", "cache_write_5m_tokens", "cache_write_1h_tokens"]

# For each table: what the copies of a row share, and which of them counts. It is the rule of views.sql.
COPIES = {
    "sessions": (
        "session_id",
        (
            "_source_kind, _last_line_at DESC NULLS LAST, reported_cost_usd DESC NULLS LAST, title IS NULL, "
            "started_at DESC NULLS LAST"
        ),
    ),
    "turns": ("turn_id", "_copy_signs, ended_at DESC NULLS LAST, _lines DESC, link_source IS NULL"),
    "generations": ("generation_id", f"_lines DESC, {ORIGINAL_FIRST}"),
    "tools": ("generation_id, split_part(tool_id, '#', 1)", f"is_error IS NULL, _result_is_borrowed, {ORIGINAL_FIRST}"),
    "usage": ("usage_id", f"{' + '.join(TOKENS)} DESC, output_is_partial, cost_usd IS NULL, {ORIGINAL_FIRST}"),
}

UUID = "(?i)^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$"
# A fork's copy of a turn has an id of its own, and shows by owning no call. One with no calls has only its opener.
ORIGINAL_TURNS = f"""
    SELECT * FROM (
        SELECT *, row_number() OVER (
            PARTITION BY if(_opener_uuid RLIKE '{UUID}', _opener_uuid, turn_id)
            ORDER BY {ORIGINAL_FIRST}, turn_id
        ) AS copy_number FROM turns
    )
    WHERE turn_id IN (SELECT turn_id FROM usage UNION SELECT turn_id FROM tools)
        OR generation_count = 0 AND copy_number = 1
"""
# They are one writer's, and would count twice what another has too.
TURN_TOTALS = [*TOKENS, "cost_usd", "generation_count", "tool_count", "unpriced_calls", "output_is_partial"]

COST_BY_WRITER = f"""
    SELECT writer, count(*) AS calls, {", ".join(f"sum({column}) AS {column}" for column in TOKENS)},
        sum(cost_usd) AS cost_usd, count_if(cost_usd IS NULL) AS unpriced_calls
    FROM usage GROUP BY writer ORDER BY cost_usd DESC NULLS LAST, writer
"""


def writer_of(root: Path) -> str:
    """Follows from the root's name alone, so it is the same in every attempt, every run and on every mount."""
    readable = re.sub(r"[^A-Za-z0-9]+", "-", root.name)[:60].strip("-") or "root"
    return f"{readable}-{hashlib.sha256(os.fsencode(root.name)).hexdigest()[:16]}"


def export(command: list[str], root: Path, lakes: Path, attempts: int) -> str | None:
    """One task. A retry carries on with the same lake, which keeps each key once. Returns what was left undone."""
    writer = writer_of(root)
    # The turnlake of an earlier attempt may have outlived its executor.
    with contextlib.suppress(FileNotFoundError), open(lakes / writer / "_state/lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
    arguments = [*command, "--out", str(lakes / writer), "--writer", writer, "--", str(root)]
    result = subprocess.run(arguments, stderr=subprocess.PIPE, errors="replace", check=False)
    sys.stderr.write(result.stderr)
    if result.returncode == 0:
        return None
    failure = f"{root.name!a}: turnlake ended with {result.returncode}: {result.stderr.strip()}"
    task = TaskContext.get()
    if task and task.attemptNumber() + 1 < attempts:
        raise RuntimeError(failure)
    # Or Spark would give up on the other roots too.
    return failure


def create_views(spark: SparkSession, folder: str) -> None:
    """The five tables below `folder`, which may be a pattern, with each row once and with its `writer`."""
    for table, (shared, order) in COPIES.items():
        rows = spark.read.parquet(f"{folder}/{table}/*/*.parquet").selectExpr(
            "*",
            "split_part(_metadata.file_path, '/', -2) AS writer",
            f"row_number() OVER (PARTITION BY {shared} ORDER BY {order}, _metadata.file_path) AS copy_number",
        )
        rows.where("copy_number = 1").drop("copy_number").createOrReplaceTempView(table)
    turns = spark.sql(ORIGINAL_TURNS).drop("copy_number", *TURN_TOTALS)
    spark.catalog.dropTempView("turns")
    turns.createTempView("turns")


def main() -> int:
    parser = argparse.ArgumentParser(description="Exports each folder of a store, and prints totals as JSON.")
    parser.add_argument("store", type=Path, help="a folder of roots, at the same path on every machine")
    parser.add_argument("lakes", type=Path, help="a folder for their lakes, at the same path on every machine")
    parser.add_argument("--turnlake", default="turnlake", help="the binary on the executors")
    parser.add_argument("flags", nargs="*", help="after --, flags for turnlake export")
    arguments = parser.parse_intermixed_args()
    store, lakes = arguments.store.resolve(), arguments.lakes.resolve()
    roots = sorted(root for root in store.glob("[!.]*") if root.is_dir() and root != lakes)
    if not roots:
        parser.error(f"there are no folders in {store}")

    spark = SparkSession.builder.appName("turnlake").getOrCreate()
    setting = spark.sparkContext.getConf().get
    # A local master retries nothing, whatever the setting says, unless its name ends in a number of attempts.
    local = re.fullmatch(r"local(?:\[[^,]*(?:, *(\d+))?\])?", setting("spark.master", ""))
    attempts = int(local[1] or 1) if local else int(setting("spark.task.maxFailures", "4"))
    command = [arguments.turnlake, "export", "--quiet", "--jobs", setting("spark.task.cpus", "1"), *arguments.flags]
    tasks = spark.sparkContext.parallelize(roots, len(roots))
    failures = list(filter(None, tasks.map(lambda root: export(command, root, lakes, attempts)).collect()))
    if len(failures) == len(roots):
        sys.exit("\n".join(failures))

    # Every lake, also those of roots that are gone. The folder's own name is not a pattern.
    create_views(spark, "file://" + re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", str(lakes)) + "/*")
    names = {writer_of(root): root.name for root in roots}
    costs = [{"root": names.get(row.writer), **row.asDict()} for row in spark.sql(COST_BY_WRITER).collect()]
    rows = {table: spark.table(table).count() for table in COPIES}
    print(json.dumps({"rows": rows, "costs": costs, "failures": failures}, indent=2))
    spark.stop()
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
