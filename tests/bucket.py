"""Pushes to SeaweedFS on loopback, and reads the bucket with pyarrow and DuckDB. .ci/company shows how to run it."""

import contextlib
import json
import os
import random
import secrets
import shutil
import socket
import socketserver
import subprocess
import threading
import time
import uuid
from pathlib import Path
from types import SimpleNamespace

import duckdb
import pyarrow.fs
import pytest
import trustme
from support.company import FIXTURES, TURNLAKE, rows_in, share_out, turnlake

LOOPBACK = "127.0.0.1"
PORTS = [f"{part}.port{kind}" for part in ["master", "volume", "filer", "s3"] for kind in ["", ".grpc"]]


def free_ports(count):
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server((LOOPBACK, 0))).getsockname()[1] for _ in range(count)]


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    folder = tmp_path_factory.mktemp("s3")
    weed = shutil.which(os.environ.get("WEED", "weed"))
    assert weed, "SeaweedFS is not installed: put weed on the PATH, or name it in WEED"
    keys = {"accessKey": secrets.token_hex(10), "secretKey": secrets.token_hex(20)}
    identity = {"name": "laptops", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    authority.issue_cert(LOOPBACK).private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    ports = dict(zip([*PORTS, "s3.port.https"], free_ports(len(PORTS) + 1), strict=True))
    flags = {
        **ports,
        **dict.fromkeys(["ip", "ip.bind", "s3.ip.bind"], LOOPBACK),
        **dict.fromkeys(["s3.cert.file", "s3.key.file"], "server.pem"),
        "dir": ".",
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 256,
        "volume.max": 100,
        "volume.minFreeSpace": "100MiB",
        "filer.localSocket": "filer.sock",
        "s3": "true",
        "s3.config": "s3.json",
        "s3.localSocket": "s3.sock",
        "s3.port.iceberg": 0,
    }
    command = [weed, "server", *(f"-{name}={value}" for name, value in flags.items())]
    with (
        pytest.MonkeyPatch.context() as patch,
        open(folder / "log", "w") as log,
        subprocess.Popen(command, cwd=folder, env={"HOME": str(folder)}, stdout=log, stderr=log) as server,
    ):
        try:
            # For the AWS library within pyarrow.
            for name in [name for name in os.environ if name.startswith("AWS_")]:
                patch.delenv(name)
            patch.setenv("HOME", str(folder))
            patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
            files = pyarrow.fs.S3FileSystem(
                access_key=keys["accessKey"],
                secret_key=keys["secretKey"],
                region="us-east-1",
                endpoint_override=f"http://{LOOPBACK}:{ports['s3.port']}",
                allow_bucket_creation=True,
            )
            wait_until_writable(files, server, folder / "log")
            yield SimpleNamespace(files=files, keys=keys, ports=ports, folder=folder)
        finally:
            server.kill()
            # No flag moves these.
            for path in [path for port in ports.values() for path in Path("/tmp").glob(f"seaweedfs-*-{port}.sock")]:
                path.unlink()


def wait_until_writable(files, server, log):
    deadline = time.monotonic() + 180
    while True:
        try:
            files.create_dir("company")
            with files.open_output_stream("company/ready") as stream:
                stream.write(b"ready")
            return
        except OSError:
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.5)


@contextlib.contextmanager
def relay(port, meddle):
    """Yields the URL of a way to `port` on which `meddle` may change what a client sends, or end it with None."""

    def pump(source, sink, change):
        with contextlib.suppress(OSError):
            while (chunk := source.recv(65536)) and (chunk := change(chunk)):
                sink.sendall(chunk)
            sink.shutdown(socket.SHUT_RDWR)

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection((LOOPBACK, port)) as upstream:
                threading.Thread(target=pump, args=(upstream, self.request, bytes), daemon=True).start()
                pump(self.request, upstream, meddle)

    with socketserver.ThreadingTCPServer((LOOPBACK, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://{LOOPBACK}:{server.server_address[1]}"
        finally:
            server.shutdown()


class Company:
    """A prefix in the bucket, and a folder for the lakes that go there."""

    def __init__(self, s3, folder):
        self.s3, self.folder, self.prefix = s3, folder, f"company/{uuid.uuid4()} é"

    def export(self, writer, *roots):
        return turnlake(self.folder, "export", *roots, "--out", self.folder / writer, "--writer", writer)

    def start_push(self, lake, *flags, **variables):
        url = f"http://{LOOPBACK}:{self.s3.ports['s3.port']}"
        environment = {
            **dict.fromkeys(["AWS_ENDPOINT_URL", "AWS_METADATA_ENDPOINT"], url),
            "HOME": str(self.folder),
            "AWS_ACCESS_KEY_ID": self.s3.keys["accessKey"],
            "AWS_SECRET_ACCESS_KEY": self.s3.keys["secretKey"],
            **variables,
        }
        command = [TURNLAKE, "push", f"s3://{self.prefix}", "--lake", self.folder / lake, "--json", *flags]
        return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    def push(self, lake, *flags, **variables):
        return succeeded(self.start_push(lake, *flags, **variables))

    def objects(self):
        listed = self.s3.files.get_file_info(pyarrow.fs.FileSelector(self.prefix, True, recursive=True))
        paths = [info.path for info in listed if info.is_file]
        return {path.removeprefix(f"{self.prefix}/"): self.s3.files.open_input_stream(path).read() for path in paths}

    def files_of(self, *lakes):
        folders = [self.folder / lake for lake in lakes]
        return {str(path.relative_to(lake)): path.read_bytes() for lake in folders for path in lake.rglob("*.parquet")}

    def download(self):
        folder = self.folder / "downloaded"
        for path, content in self.objects().items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(content)
        return folder


@pytest.fixture
def company(s3, tmp_path):
    return Company(s3, tmp_path)


def succeeded(process):
    summary, complaints = process.communicate(timeout=600)
    assert (process.returncode, complaints) == (0, "")
    return json.loads(summary)


def failed(process):
    _, complaints = process.communicate(timeout=600)
    assert process.returncode == 1, complaints
    return complaints


def write_long_session(root):
    """One whose turns and generations take two files each, as its text hardly compresses."""
    chance, session = random.Random(0), str(uuid.UUID(int=1))
    with open(root / f"{session}.jsonl", "w") as file:
        for number in range(160):
            reply = {
                "id": f"msg_01{number:022}",
                "model": "claude-sonnet-4-6",
                "content": [{"type": "text", "text": chance.randbytes(1 << 17).hex()}],
                "usage": {"input_tokens": number, "output_tokens": 1000},
            }
            for kind, message in [("user", {"content": f"more {number}"}), ("assistant", reply)]:
                line = {"type": kind, "sessionId": session, "uuid": str(uuid.UUID(bytes=chance.randbytes(16)))}
                print(json.dumps({**line, "timestamp": "2026-03-02T10:00:00Z", "message": message}), file=file)


def test_three_writers_of_which_one_is_killed_midway_give_the_totals_of_one_export(company):
    roots = {writer: company.folder / "roots" / writer for writer in ["one", "two", "three"]}
    share_out(*roots.values())
    write_long_session(roots["three"])
    summaries = [company.export(writer, root) for writer, root in roots.items()]
    single = company.export("single", *roots.values())
    assert "generations/three/000002.parquet" in company.files_of("three")

    sent = 0

    def kill_within_the_large_file(chunk):
        nonlocal sent
        sent += len(chunk)
        return chunk if sent < 8 << 20 else victim.kill()

    with relay(company.s3.ports["s3.port"], kill_within_the_large_file) as url:
        victim = company.start_push("three", AWS_ENDPOINT_URL=url)
        for process in [company.start_push("one"), company.start_push("two")]:
            assert len(succeeded(process)["uploaded"]) == 5
        victim.communicate(timeout=600)
        assert victim.returncode == -9
    arrived = {path: content for path, content in company.files_of("three").items() if path.startswith("sessions")}
    assert company.objects() == company.files_of("one", "two") | arrived

    resumed = company.push("three")
    assert (resumed["files_unchanged"], len(resumed["uploaded"])) == (1, 6)
    assert company.objects() == company.files_of(*roots)
    assert [company.push(writer)["uploaded"] for writer in roots] == [[], [], []]

    merged, connection = company.download(), duckdb.connect(config={"autoinstall_known_extensions": False})
    connection.execute("SET VARIABLE lake = ?", [str(merged)])
    connection.execute((company.folder / "one/views.sql").read_text())
    assert {table: connection.table(table).shape[0] for table in single["tables"]} == rows_in(single)
    sums = ", ".join(f"sum({name})" for name in ["cost_usd", *single["tokens"]])
    [(cost, *tokens)] = connection.sql(f"SELECT {sums} FROM usage").fetchall()
    assert tokens == list(single["tokens"].values())
    assert cost == pytest.approx(single["cost_usd"], abs=1e-9)
    assert cost < sum(summary["cost_usd"] for summary in summaries)
    assert turnlake(company.folder, "check", merged)["sound"]


def test_a_forget_reaches_the_bucket(company):
    session = "ca978112-ca1b-4dca-bac2-31b39a23dc4d"

    def tables_with_it():
        query = "SELECT DISTINCT filename FROM read_parquet(?, union_by_name = true) WHERE session_id = ?"
        return len(duckdb.execute(query, [f"{company.download()}/**/*.parquet", session]).fetchall())

    company.export("one", FIXTURES)
    company.push("one")
    assert tables_with_it() == 5
    turnlake(company.folder, "forget", "--session", session, company.folder / "one")
    company.push("one")
    assert tables_with_it() == 0


@pytest.mark.parametrize("has_pushed_before", [False, True])
def test_of_two_clones_in_a_race_the_later_overwrites_nothing(company, has_pushed_before):
    company.export("one", FIXTURES, "--until", "2025-12-31")
    if has_pushed_before:
        company.push("one")
    shutil.copytree(company.folder / "one", company.folder / "clone")
    company.export("one", FIXTURES / "-home-dev-seed-library")
    turnlake(company.folder, "export", FIXTURES / "-home-dev-tide-tables", "--out", company.folder / "clone")

    def let_the_clone_go_first(chunk):
        if chunk.startswith(b"PUT "):
            company.push("clone")
        return chunk

    with relay(company.s3.ports["s3.port"], let_the_clone_go_first) as url:
        assert "changed during this push" in failed(company.start_push("one", AWS_ENDPOINT_URL=url))
    assert "If another lake has the writer id one" in failed(company.start_push("one"))
    assert company.objects() == company.files_of("clone")


def test_a_file_that_is_changed_on_its_way_does_not_pass_for_pushed(company):
    company.export("one", FIXTURES)
    meddles = True
    with relay(company.s3.ports["s3.port"], lambda chunk: chunk.replace(b"PAR1", b"PAR2") if meddles else chunk) as url:
        assert "sessions/one/000001.parquet" in failed(company.start_push("one", AWS_ENDPOINT_URL=url))
        meddles = False
        company.push("one", AWS_ENDPOINT_URL=url)
    assert company.objects() == company.files_of("one")


def test_wrong_keys_are_refused_and_not_repeated(company):
    company.export("one", FIXTURES)
    wrong = secrets.token_hex(20)
    said = failed(company.start_push("one", AWS_SECRET_ACCESS_KEY=wrong))
    assert "SignatureDoesNotMatch" in said
    assert wrong not in said and company.s3.keys["accessKey"] not in said


def test_a_private_certificate_authority_has_to_be_named(company):
    company.export("one", FIXTURES)
    url = f"https://{LOOPBACK}:{company.s3.ports['s3.port.https']}"
    assert "certificate" in failed(company.start_push("one", AWS_ENDPOINT_URL=url, AWS_MAX_ATTEMPTS="1"))
    company.push("one", AWS_ENDPOINT_URL=url, AWS_CA_BUNDLE=str(company.s3.folder / "ca.pem"))
    assert company.objects() == company.files_of("one")
