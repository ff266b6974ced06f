"""Runs examples/spark_job.py on two executor processes. Needs pyspark and Java; .ci/company shows how to run it."""

import json
import os
import runpy
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pyspark
import pytest
from support.company import FIXTURES, REPOSITORY, TURNLAKE, rows_in, share_out, turnlake

JOB = REPOSITORY / "examples/spark_job.py"

# Neither a shell, nor SQL, nor a pattern may make anything of these. The last two differ only in punctuation.
NAMES = ["--help'; DROP TABLE usage; -- é", "$(touch pwned) *", "`touch pwned`"]
LAKES = "the [lakes]* {a,b} 100%"

# Stands in for the binary. Its working directory is its executor's.
UNRELIABLE = """#!{python}
import json, os, subprocess, sys, time
from pathlib import Path

log, name = Path(__file__).with_name("attempts"), Path(sys.argv[-1]).name
with log.open("a") as file:
    print(json.dumps([name, os.getcwd()]), file=file)
attempts = lambda: [json.loads(line) for line in log.read_text().splitlines()]
# Or the first executor to come up might do all the work.
for _ in range(3000):
    if len({{executor for _, executor in attempts()}}) < 2:
        time.sleep(0.1)
if name == "broken":
    sys.exit("it never works")
code = subprocess.run([{turnlake!r}, *sys.argv[1:]]).returncode
# The worst moment: every row is stored, and Spark is not told.
sys.exit(code or name == {fails_once!r} and [root for root, _ in attempts()].count(name) == 1)
"""


def submit(folder, *flags):
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": "2",
        "spark.task.maxFailures": "2",
    }
    home = Path(pyspark.__file__).parent
    command = [home / "bin/spark-submit", "--master", "local-cluster[2,1,1024]"]
    command += [f"--conf={name}={value}" for name, value in settings.items()]
    command += [JOB, "store", LAKES, "--turnlake", folder / "binary"]
    environment = {
        **{name: os.environ[name] for name in ["PATH", "JAVA_HOME"] if name in os.environ},
        "HOME": str(folder),
        "LANG": "C.UTF-8",
        "PYSPARK_PYTHON": sys.executable,
        "SPARK_HOME": str(home),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_DIRS": str(folder / "scratch"),
    }
    command += flags
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, timeout=900, check=False)


def assert_same_totals(printed, single):
    assert printed["rows"] == rows_in(single)
    assert {name: sum(row[name] for row in printed["costs"]) for name in single["tokens"]} == single["tokens"]
    assert sum(row["cost_usd"] for row in printed["costs"]) == pytest.approx(single["cost_usd"], abs=1e-9)


def test_the_job_picks_among_copies_as_the_views_do(tmp_path):
    turnlake(tmp_path, "export", FIXTURES, "--out", tmp_path / "lake")
    views = " ".join((tmp_path / "lake/views.sql").read_text().split())
    for shared, order in runpy.run_path(JOB)["COPIES"].values():
        assert f"PARTITION BY {shared} ORDER BY {order}, filename" in views


def test_neither_a_retry_nor_a_second_run_doubles_anything(tmp_path):
    store, binary = tmp_path / "store", tmp_path / "binary"
    share_out(*(store / name for name in NAMES))
    binary.write_text(UNRELIABLE.format(python=sys.executable, turnlake=str(TURNLAKE), fails_once=NAMES[0]))
    binary.chmod(0o755)
    single = turnlake(tmp_path, "export", store, "--out", tmp_path / "single")

    result = submit(tmp_path, "--", "--no-content")
    assert result.returncode == 0, (result.stderr + result.stdout).decode()
    attempts = [json.loads(line) for line in (tmp_path / "attempts").read_text().splitlines()]
    assert Counter(name for name, _ in attempts) == dict(zip(NAMES, [2, 1, 1], strict=True))
    assert len({executor for _, executor in attempts}) == 2
    printed = json.loads(result.stdout)
    assert_same_totals(printed, single)
    assert {row["root"] for row in printed["costs"]} == set(NAMES)
    labels = [json.loads(path.read_text()) for path in (tmp_path / LAKES).glob("*/lake.json")]
    assert [label["settings"]["content"] for label in labels] == [False] * 3
    assert not [path for _, executor in attempts for path in Path(executor).glob("pwned")]

    # One root is gone and its lake stays. Another fails for good, and stops no other.
    (store / NAMES[0]).rename(tmp_path / "gone")
    (store / "broken").mkdir()
    result = submit(tmp_path, "--", "--no-content")
    assert result.returncode == 1
    printed = json.loads(result.stdout)
    assert printed["failures"] == ["'broken': turnlake ended with 1: it never works"]
    assert_same_totals(printed, single)
