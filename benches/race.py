#!/usr/bin/env python3
"""Race turnlake's release binary against DuckDB, ccusage and tar with zstd on one folder of transcripts.

The contestants take turns, after one round to warm the page cache, and the medians are printed.
Each runs with an empty environment and a scratch home. A peer that is not installed is left out:

    pip install duckdb-cli
    npm install --global ccusage
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from receiver import TURNLAKE, one_turn, receiver

HERE = Path(__file__).resolve().parent


@dataclass
class Contestant:
    name: str
    command: list[str]
    # Whether it starts from an empty folder, or from what the previous contestant left.
    is_cold: bool = True
    prepare: Callable[[], None] | None = None
    seconds: list[float] = field(default_factory=list)
    peak_mb: float = 0

    def run(self, folder: Path, environment: dict[str, str]) -> None:
        if self.is_cold:
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
        if self.prepare:
            self.prepare()
        # Or one contestant would pay for what another left in the page cache.
        os.sync()
        with tempfile.TemporaryFile() as log:
            start = time.perf_counter()
            process = subprocess.Popen(self.command, cwd=folder, env=environment, stdout=log, stderr=log)
            _, status, usage = os.wait4(process.pid, 0)
            self.seconds.append(time.perf_counter() - start)
            process.returncode = os.waitstatus_to_exitcode(status)
            if process.returncode:
                log.seek(0)
                sys.exit(f"{self.name} failed:\n{log.read().decode(errors='replace')[-2000:]}")
        self.peak_mb = max(self.peak_mb, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6)

    @property
    def median(self) -> float:
        return statistics.median(self.seconds[1:])


def find(program: str) -> str | None:
    path = shutil.which(program)
    if path is None:
        print(f"{program} was not found", file=sys.stderr)
    return path and os.path.abspath(path)


def add_turn(projects: Path) -> None:
    largest = max(projects.glob("*/*-*.jsonl"), key=lambda path: path.stat().st_size)
    with largest.open("ab") as file:
        file.write(one_turn(largest.stem, str(time.time_ns())))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("root", type=Path, help="a projects folder, or the folder that holds one")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--turnlake", default=str(TURNLAKE))
    parser.add_argument("--duckdb", default="duckdb")
    parser.add_argument("--ccusage", default="ccusage")
    parser.add_argument("--sql", type=Path, default=HERE / "duckdb.sql", help="DuckDB's job; it reads $ROOT/projects")
    parser.add_argument("--grow", action="store_true", help="also time a rerun after one new turn; WRITES TO ROOT")
    args = parser.parse_args()
    root: Path = args.root.resolve()
    projects = root / "projects" if (root / "projects").is_dir() else root

    turnlake = find(args.turnlake) or sys.exit("build it with: cargo build --release")
    export = [turnlake, "export", str(projects), "--out", "lake", "--quiet"]
    grown = Contestant("turnlake export, one new turn", export, is_cold=False, prepare=lambda: add_turn(projects))
    ours = [
        Contestant("turnlake export", export),
        Contestant("turnlake export, again", export, is_cold=False),
        *([grown] if args.grow else []),
        Contestant("turnlake report", [turnlake, "report", "lake"], is_cold=False),
        Contestant("turnlake export --no-content", [*export, "--no-content"]),
        Contestant("turnlake langfuse", [turnlake, "langfuse", str(projects), "--state", "state", "--settle", "0s"]),
        Contestant("turnlake archive", [turnlake, "archive", str(projects), "--out", "archive"]),
    ]
    peers = []
    if duckdb := find(args.duckdb):
        peers.append(Contestant("DuckDB", [duckdb, "-f", str(args.sql.resolve())]))
    if ccusage := find(args.ccusage):
        peers.append(Contestant("ccusage", [ccusage, "claude", "daily", "--json", "--offline"]))
    if zstd := find("zstd"):
        peers.append(Contestant("tar|zstd", ["sh", "-c", 'tar -cC "$0" . | "$1" -3 -T0 >all.zst', str(projects), zstd]))

    with tempfile.TemporaryDirectory() as home, receiver() as keys:
        Path(home, "projects").symlink_to(projects)
        environment = keys | {"HOME": home, "ROOT": home, "CLAUDE_CONFIG_DIR": home, "PATH": os.environ["PATH"]}
        for _ in range(args.rounds + 1):
            for contestant in ours + peers:
                contestant.run(Path(home, "work"), environment)

    print(f"{'':30}{'seconds':>9}{'peak MB':>9}" + "".join(f"{'x ' + peer.name:>11}" for peer in peers))
    for row in ours + peers:
        ratios = "".join(f"{peer.median / row.median:11.2f}" for peer in peers)
        print(f"{row.name:30}{row.median:9.3f}{row.peak_mb:9.0f}{ratios}")


if __name__ == "__main__":
    main()
