"""Runs views.sql and the cookbook on DuckDB, and holds `turnlake report` against them.

Needs the release binary, or another in $TURNLAKE; .ci/run shows how to run it.
"""

import csv
import io
import json
import os
import re
import shutil
import subprocess
from datetime import date
from pathlib import Path

import duckdb
import pytest

REPOSITORY = Path(__file__).resolve().parent.parent
TURNLAKE = Path(os.environ.get("TURNLAKE", REPOSITORY / "target/release/turnlake")).resolve()
FIXTURES = REPOSITORY / "fixtures/projects"
TABLES = ["sessions", "turns", "generations", "tools", "usage"]
TOKENS = ["input_tokens", "output_tokens", "cache_read_tokens", "cache_write_5m_tokens", "cache_write_1h_tokens"]
SEEDS, TIDES = "/home/dev/seed-library", "/home/dev/tide-tables"
BREST, REVIEW = "ca978112-ca1b-4dca-bac2-31b39a23dc4d", "2e7d2c03-a950-4ae2-a5ec-f5b5356885a5"
LOANS, LOCKS = "18ac3e73-43f0-4689-8c51-0e93f9352611", "252f10c8-3610-4bca-9a05-9c0bae8255eb"
ZONEINFO = "3e23e816-0039-494a-b389-4f6564e1b134"
PAGE = (REPOSITORY / "docs/queries.md").read_text()
RECIPES = dict(re.findall(r"^##+ ([^\n]*)\n[^#]*?```sql\n(.*?)```", PAGE, re.MULTILINE | re.DOTALL))


def turnlake(*arguments, home):
    run = subprocess.run([TURNLAKE, *arguments], env={"HOME": str(home)}, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stderr
    return run.stdout


def export(root, lake, *flags):
    turnlake("export", root, "--out", lake, *flags, home=lake.parent)
    return lake


def report(lake, *flags):
    return turnlake("report", lake, *flags, home=lake.parent)


def connect(lake, zone="UTC"):
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    connection.execute("SET VARIABLE lake = ?", [str(lake)])
    connection.execute(f"SET TimeZone = '{zone}'")
    return connection.execute((lake / "views.sql").read_text())


def rows(connection, query):
    return connection.execute(query).fetchall()


def copy_of_fixtures(root, change):
    """`change` takes a transcript's path and text, and gives the text that it is to have."""
    shutil.copytree(FIXTURES, root)
    for path in root.rglob("*.jsonl*"):
        path.write_text(change(path, path.read_text()))
    return root


def merge(folder, roots):
    for writer, root in roots.items():
        own = export(root, folder.with_name(writer), "--writer", writer)
        for table in TABLES:
            shutil.copytree(own / table, folder / table, dirs_exist_ok=True)
    shutil.copy(own / "views.sql", folder)
    return folder


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    return export(FIXTURES, tmp_path_factory.mktemp("one") / "lake")


@pytest.fixture(scope="module")
def merged(tmp_path_factory):
    """The same history, spread over five laptops. Those that must lose come first by name."""
    folder = tmp_path_factory.mktemp("merged")
    forks = (LOCKS, ZONEINFO)
    changes = {
        "a-forks": lambda path, text: text if any(fork in str(path) for fork in forks) else "",
        "b-third": lambda _, text: text[: len(text) // 3],
        "c-half": lambda _, text: text[: len(text) // 2],
        "d-originals": lambda path, text: "" if any(fork in str(path) for fork in forks) else text,
        "e-all": lambda _, text: text,
    }
    # The originals' files are the older ones, as they are in life.
    roots = {writer: copy_of_fixtures(folder / f"{writer}-root", changes[writer]) for writer in reversed(changes)}
    return merge(folder / "lake", roots)


@pytest.fixture(scope="module")
def unpriced(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unpriced")
    root = copy_of_fixtures(folder / "root", lambda _, text: re.sub(r"claude-(sonnet-4|haiku-4-5)-\d+", "house", text))
    return export(root, folder / "lake", "--no-content")


@pytest.fixture(params=["lake", "merged"])
def history(request):
    return connect(request.getfixturevalue(request.param))


ANSWERS = {
    "Cost by project": [(SEEDS, 0.29, 0), (TIDES, 0.14, 0)],
    "Cost by branch": [(SEEDS, "loans", 0.29), (TIDES, "harmonics", 0.09), (TIDES, "main", 0.05)],
    "Cost by model": [
        ("claude-opus-5-6", 12, 0.22),
        ("claude-opus-4-5-20251101", 4, 0.08),
        ("claude-fable-5-2", 1, 0.06),
        ("claude-sonnet-4-20250514", 6, 0.05),
        ("claude-sonnet-5-6", 4, 0.02),
        ("claude-haiku-4-5-20251001", 3, 0.01),
        ("claude-haiku-5-5", 2, 0.0),
    ],
    "Cost by skill": [("migrations", 1, 0.09)],
    "Cache hit rate": [("2025-08", 95.4), ("2025-12", 91.4), ("2026-01", 90.9), ("2026-12", 91.2)],
    "Slow tools": [
        ("Bash", 2, 20137, 95274),
        ("Agent", 3, 1222, 7192),
        ("Task", 2, 6781, 7192),
        ("SendMessage", 1, 1085, 1085),
        ("Write", 1, 1085, 1085),
        ("Edit", 1, 811, 811),
        ("Read", 1, 811, 811),
        ("mcp__postgres__query", 1, 811, 811),
        ("Grep", 1, 537, 537),
        ("Skill", 1, 537, 537),
    ],
    "Failing tools": [("Bash", 2, "The user stopped this tool call.")],
    "MCP servers": [("postgres", 1, 0, 811)],
    "The dearest turns": [
        ("Add it, and ask the agent whether renewals are affected.", 1, 3, 0.09),
        ("Would a row lock do instead? Audit the other routes too.", 2, 2, 0.08),
        ("<task-notification>\n<task-id>a5e0c41f97b2d6a38</task-id>\n<to", 0, 0, 0.07),
        ("/review tides/harmonics.py", 1, 3, 0.07),
        ("Members can borrow a packet that is already on loan. Find ou", 2, 3, 0.05),
        ("High tide for Brest is an hour off since Sunday. Why?", 1, 2, 0.03),
        ("Regenerate every table.", 0, 1, 0.02),
        ("Use zoneinfo instead.", 0, 1, 0.02),
        ("Warmup", 1, 0, 0.0),
        ("Only Brest, then.", 0, 0, 0.0),
    ],
    "What subagents cost": [
        ("general-purpose", 3, 0.043, 9.9),
        ("Explore", 2, 0.008, 1.8),
        ("workflow-subagent", 1, 0.007, 1.5),
        (None, 1, 0.003, 0.7),
    ],
    "Searching old prompts": [
        (date(2025, 12, 31), REVIEW, "/review tides/harmonics.py"),
        (date(2025, 8, 28), BREST, "High tide for Brest is an hour off since Sunday. Why?"),
    ],
    "What the client billed that no line shows": [(LOCKS, 0.1, 0.08, 0.02)],
}


@pytest.mark.parametrize("recipe", sorted(RECIPES.keys() - {"Merged lakes"} | ANSWERS.keys()))
def test_the_cookbook(history, recipe):
    assert rows(history, RECIPES[recipe]) == ANSWERS[recipe]


def test_the_views_of_totals(history):
    query = "SELECT day, sum(calls), sum(partial_calls), round(sum(cost_usd), 4) FROM daily_cost GROUP BY 1 ORDER BY 1"
    assert rows(history, query) == [
        (date(2025, 8, 28), 4, 4, 0.0314),
        (date(2025, 8, 29), 2, 2, 0.0183),
        (date(2025, 12, 31), 5, 0, 0.0487),
        (date(2026, 1, 1), 2, 0, 0.0438),
        (date(2026, 12, 14), 14, 0, 0.2101),
        (date(2026, 12, 15), 5, 0, 0.0822),
    ]
    query = "SELECT session_id, turns, subagents, tool_calls, calls, round(cost_usd, 4) FROM session_totals ORDER BY 1"
    assert rows(history, query) == [
        (LOANS, 3, 2, 6, 14, 0.2101),
        (LOCKS, 1, 2, 2, 5, 0.0822),
        (REVIEW, 3, 2, 4, 7, 0.0925),
        (ZONEINFO, 1, 0, 1, 2, 0.0183),
        (BREST, 1, 1, 2, 4, 0.0314),
    ]
    query = "SELECT subagents, cost_usd, subagent_cost_usd FROM turn_totals WHERE prompt LIKE 'Members can%'"
    assert rows(history, query) == [(2, 0.051860215, 0.007961015)]
    assert rows(history, "FROM tool_stats WHERE name = 'Bash'") == [("Bash", None, 2, 2, 0, 1.0, 20137, 95274, 115411)]


@pytest.mark.parametrize("table", TABLES)
def test_the_view_of_a_table_of_one_writer_is_that_table(lake, unpriced, table):
    for folder in [lake, unpriced]:
        connection = connect(folder)
        stored = rows(connection, f"FROM '{folder}/{table}/**/*.parquet' ORDER BY 1")
        assert stored
        assert rows(connection, f"FROM {table} ORDER BY 1") == stored


@pytest.mark.parametrize("table", TABLES)
def test_merged_lakes_give_the_rows_of_one_lake_of_all_their_transcripts(lake, merged, table):
    query = f"SELECT COLUMNS(lambda name: name[1] != '_' AND name != 'source_path') FROM {table} ORDER BY 1"
    expected = rows(connect(lake), query)
    assert rows(connect(merged), f"SELECT count(*) FROM '{merged}/{table}/**/*.parquet'")[0][0] > 2 * len(expected)
    assert rows(connect(merged), query) == expected


def test_the_rule_in_the_docs_is_that_of_the_views(merged):
    connection = connect(merged)
    kept = connection.sql(RECIPES["Merged lakes"]).select("* EXCLUDE (filename, copy_number)").order("usage_id")
    assert kept.fetchall() == rows(connection, "FROM usage ORDER BY 1")
    rules = re.findall(r"^\| `\w+` \| `(.*)` \| `(.*filename)` \|$", PAGE, re.MULTILINE)
    views = " ".join((merged / "views.sql").read_text().split())
    assert [f"PARTITION BY {key} ORDER BY {order} )" in views for key, order in rules] == [True] * 4


def test_calls_that_a_gateway_gave_one_id_stay_apart_when_merged(tmp_path):
    def numbered(sessions):
        return lambda path, text: re.sub(r"toolu_\w+", "call_0", text) if path.stem in sessions else ""

    both = copy_of_fixtures(tmp_path / "both", numbered([BREST, REVIEW]))
    roots = {name: copy_of_fixtures(tmp_path / f"{name}-root", numbered([name])) for name in [BREST, REVIEW]}
    folder = merge(tmp_path / "merged", {**roots, "together": both})
    query = "SELECT generation_id, name FROM tools ORDER BY ALL"
    expected = rows(connect(tmp_path / "together"), query)
    assert len(expected) > 2
    assert rows(connect(folder), query) == expected
    assert sum(row["uses"] for row in json.loads(report(folder, "--by", "tool", "--json"))["rows"]) == len(expected)


KEYS = {
    "day": "strftime(usage.started_at, '%Y-%m-%d')",
    "week": "strftime(date_trunc('week', usage.started_at), '%Y-%m-%d')",
    "month": "strftime(usage.started_at, '%Y-%m')",
    "project": "usage.project",
    "model": "model",
    "branch": "(SELECT git_branch FROM turns WHERE turn_id = usage.turn_id)",
    "session": "session_id",
    "user": '(SELECT "user" FROM sessions WHERE session_id = usage.session_id)',
    "tool": """(SELECT if(count(DISTINCT name) > 1, '(several tools)', min(name))
                FROM tools WHERE generation_id = usage.generation_id)""",
}
FIGURES = ["calls", *TOKENS, "cost_usd", "unpriced_calls", "partial_calls"]


@pytest.mark.parametrize("by", KEYS)
@pytest.mark.parametrize("zone", ["UTC", "Pacific/Auckland", "America/St_Johns"])
@pytest.mark.parametrize("which", ["lake", "merged", "unpriced"])
def test_report_agrees_with_the_views_to_the_last_digit(request, which, zone, by):
    folder = request.getfixturevalue(which)
    sums = ", ".join(f"sum({name})" for name in TOKENS)
    query = f"""SELECT {KEYS[by]} AS key, count(*), {sums}, sum_usd(cost_usd),
        count(*) FILTER (cost_usd IS NULL), count(*) FILTER (output_is_partial) FROM usage GROUP BY key"""
    expected = {key: figures for key, *figures in rows(connect(folder, zone), query)}
    flags = ["--by", by, "--timezone", zone]
    reported = json.loads(report(folder, *flags, "--json"))["rows"]
    assert {row[by]: [row[name] for name in FIGURES] for row in reported if row["calls"]} == expected
    sheet = [row for row in csv.DictReader(io.StringIO(report(folder, *flags, "--csv"))) if row["calls"] != "0"]
    assert {row[by] or None: [float(row[name]) if row[name] else None for name in FIGURES] for row in sheet} == expected


@pytest.mark.parametrize("which", ["lake", "merged", "unpriced"])
def test_every_view_adds_up_to_the_reports_total(request, which):
    folder = request.getfixturevalue(which)
    connection, total = connect(folder), json.loads(report(folder, "--json"))["total"]
    assert (total["unpriced_calls"] > 0) == (which == "unpriced")
    names = [*TOKENS, "cost_usd", "unpriced_calls"]
    for view in ["turns", "daily_cost", "session_totals", "turn_totals"]:
        [sums] = rows(connection, f"SELECT {', '.join(f'sum({name})' for name in names)} FROM {view}")
        assert sums == pytest.approx([total[name] for name in names], abs=1e-9)
    tools = [row for row in json.loads(report(folder, "--by", "tool", "--json"))["rows"] if row["uses"]]
    reported = [tuple(row[name] for name in ["tool", "uses", "failures", "median_ms", "p95_ms"]) for row in tools]
    assert sorted(reported) == rows(
        connection, "SELECT name, calls, failures, median_ms, p95_ms FROM tool_stats ORDER BY 1"
    )


def test_no_view_takes_unpriced_for_free(unpriced):
    connection = connect(unpriced)
    assert rows(connection, "SELECT DISTINCT cost_usd FROM daily_cost WHERE model = 'house'") == [(None,)]
    for view in ["turns", "session_totals", "turn_totals"]:
        assert rows(connection, f"SELECT DISTINCT cost_usd FROM {view} WHERE session_id = '{BREST}'") == [(None,)]
    query = f"SELECT subagent_cost_usd, cost_usd > 0 FROM turn_totals WHERE session_id = '{REVIEW}' AND tool_count = 3"
    assert rows(connection, query) == [(None, True)]


def test_the_views_open_a_lake_wherever_it_was_moved(lake, tmp_path, monkeypatch):
    moved = shutil.copytree(lake, tmp_path / "model=x" / "it's [a] lake*")
    shutil.copytree(lake, moved.with_name("it's a lake too"))
    assert rows(connect(moved), "SELECT count(*) FROM lake_files('usage')") == [(32,)]
    assert rows(connect(moved), RECIPES["Cost by model"]) == ANSWERS["Cost by model"]
    monkeypatch.chdir(moved)
    assert rows(duckdb.connect().execute(Path("views.sql").read_text()), "SELECT count(*) FROM turns") == [(17,)]


def test_every_query_runs_on_an_empty_lake(tmp_path):
    connection = connect(export(FIXTURES, tmp_path / "lake", "--project", "none"))
    views = [f"FROM {name}" for (name,) in rows(connection, "SELECT view_name FROM duckdb_views() WHERE NOT internal")]
    assert len(views) == 9
    assert [query for query in [*views, *RECIPES.values()] if rows(connection, query)] == []
