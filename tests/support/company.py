"""Several people's transcripts, and the binary that the tests of a bucket and of Spark run on them."""

import json
import os
import shutil
import subprocess
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
TURNLAKE = Path(os.environ.get("TURNLAKE", REPOSITORY / "target/release/turnlake")).resolve()
FIXTURES = REPOSITORY / "fixtures/projects"


def turnlake(home, *arguments):
    """The summary of a run that must succeed."""
    return json.loads(subprocess.check_output([TURNLAKE, *arguments, "--json"], env={"HOME": str(home)}))


def share_out(first, second, third):
    """Gives two roots a project each, but for a fork. The third gets that, and the first half of every transcript."""
    shutil.copytree(FIXTURES / "-home-dev-seed-library", first / "-home-dev-seed-library")
    shutil.copytree(FIXTURES / "-home-dev-tide-tables", second / "-home-dev-tide-tables")
    shutil.copytree(FIXTURES, third)
    for path in third.rglob("*.jsonl"):
        lines = path.read_bytes().splitlines(keepends=True)
        path.write_bytes(b"".join(lines[: len(lines) // 2]))
    fork = "-home-dev-tide-tables/3e23e816-0039-494a-b389-4f6564e1b134.jsonl"
    (second / fork).replace(third / fork)


def rows_in(summary):
    return {table: counts["rows"] for table, counts in summary["tables"].items()}
