#!/usr/bin/env python3
"""Time the hook and the watcher of the release binary, beside a folder of transcripts that is only read. Linux only."""

import argparse
import json
import os
import random
import socket
import statistics
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

from receiver import ARRIVALS, TURNLAKE, keys_for, one_turn, receiver


def show(name: str, seconds: list[float]) -> None:
    print(f"{name:44}median {statistics.median(seconds) * 1000:6.1f} ms, worst {max(seconds) * 1000:6.1f} ms")


def time_hook(name: str, transcript: Path, keys: dict[str, str], rounds: int) -> None:
    payload = json.dumps({"hook_event_name": "Stop", "transcript_path": str(transcript)}).encode()
    seconds = []
    with tempfile.TemporaryDirectory() as home:
        environment = keys | {"HOME": home, "TRACE_TO_LANGFUSE": "true"}
        command = [str(TURNLAKE), "hook", "--state", home]
        for _ in range(rounds):
            start = time.perf_counter()
            subprocess.run(command, input=payload, env=environment, capture_output=True, check=True)
            seconds.append(time.perf_counter() - start)
            time.sleep(0.5)
        subprocess.run(["pkill", "-KILL", "-f", f"hook --state {home}"], check=False)
    show(f"hook, {name}", seconds)


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().split()[13:15]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def time_watcher(root: Path, keys: dict[str, str], rounds: int) -> None:
    with tempfile.TemporaryDirectory() as home:
        session, environment = str(uuid.uuid4()), keys | {"HOME": home}
        transcript = Path(home, "projects", f"{session}.jsonl")
        transcript.parent.mkdir()
        transcript.write_bytes(one_turn(session, "first"))
        command: list[str | Path] = [TURNLAKE, "watch", root, transcript.parent, "--quiet"]
        subprocess.run([*command, "--once"], env=environment, check=True, stderr=subprocess.DEVNULL)
        with subprocess.Popen(command, env=environment) as watcher:
            time.sleep(3)
            before = cpu_seconds(watcher.pid)
            time.sleep(3 * rounds)
            print(f"{'watcher, idle':44}{(cpu_seconds(watcher.pid) - before) / (3 * rounds):.2%} of a core")
            seconds = []
            for step in range(rounds):
                time.sleep(random.random())
                while not ARRIVALS.empty():
                    ARRIVALS.get()
                start = time.perf_counter()
                with transcript.open("ab") as file:
                    file.write(one_turn(session, str(step)))
                seconds.append(ARRIVALS.get(timeout=60) - start)
            show("watcher, a finished step, polling every 1 s", seconds)
            watcher.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path)
    parser.add_argument("--rounds", type=int, default=20)
    args = parser.parse_args()
    root: Path = args.root.resolve()
    largest = max(root.rglob("*-*-*.jsonl"), key=lambda path: path.stat().st_size)
    print(f"The hook's session has {largest.stat().st_size / 1e6:.1f} MB.")
    with receiver() as keys, socket.create_server(("127.0.0.1", 0)) as silent, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        time_hook("the server answers", largest, keys, args.rounds)
        time_hook("the server says nothing", largest, keys_for(silent.getsockname()[1]), args.rounds)
        time_hook("the server is down", largest, keys_for(closed.getsockname()[1]), args.rounds)
        time_watcher(root, keys, args.rounds)


if __name__ == "__main__":
    main()
