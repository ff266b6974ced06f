-- turnlake's views for DuckDB. Each export puts this file back as it was; without this line, it is left alone.
--
--   cd lake && duckdb -init views.sql
--
-- From any other folder, or for a bucket, say where the tables are before reading this file:
--
--   SET VARIABLE lake = '/path/to/lake';
--
-- In a folder of merged lakes, each view counts a row once, however many writers have it.

CREATE OR REPLACE TEMP MACRO lake_files(name) AS TABLE
FROM read_parquet(
    -- The folder's name is not a pattern.
    regexp_replace(coalesce(getvariable('lake'), '.'), '[*?[]', '[\0]', 'g') || '/' || name || '/**/*.parquet',
    filename = true, hive_partitioning = false
);

-- In whole units, as turnlake adds, so that the order of addition cannot change the sum.
CREATE OR REPLACE TEMP MACRO sum_usd(usd) AS sum(round(usd * 1e11)::HUGEINT) / 1e11;

-- Of the copies of a key, the fullest wins, then the original before a fork, then the first file by name.

CREATE OR REPLACE TEMP VIEW usage AS
SELECT * EXCLUDE (filename) FROM lake_files('usage')
QUALIFY row_number() OVER (
    PARTITION BY usage_id
    ORDER BY input_tokens + output_tokens + cache_read_tokens + cache_write_5m_tokens + cache_write_1h_tokens DESC,
        output_is_partial, cost_usd IS NULL,
        _copy_signs, _first_line_at NULLS LAST, _file_born_at NULLS LAST, filename
) = 1;

CREATE OR REPLACE TEMP VIEW generations AS
SELECT * EXCLUDE (filename) FROM lake_files('generations')
QUALIFY row_number() OVER (
    PARTITION BY generation_id
    ORDER BY _lines DESC, _copy_signs, _first_line_at NULLS LAST, _file_born_at NULLS LAST, filename
) = 1;

-- Some gateways give the calls of every response the same ids, which each lake tells apart in its own way after a #.
CREATE OR REPLACE TEMP VIEW tools AS
SELECT * EXCLUDE (filename) FROM lake_files('tools')
QUALIFY row_number() OVER (
    PARTITION BY generation_id, split_part(tool_id, '#', 1)
    ORDER BY is_error IS NULL, _result_is_borrowed,
        _copy_signs, _first_line_at NULLS LAST, _file_born_at NULLS LAST, filename
) = 1;

CREATE OR REPLACE TEMP VIEW sessions AS
SELECT * EXCLUDE (filename) FROM lake_files('sessions')
QUALIFY row_number() OVER (
    PARTITION BY session_id
    ORDER BY _source_kind, _last_line_at DESC NULLS LAST, reported_cost_usd DESC NULLS LAST, title IS NULL,
        started_at DESC NULLS LAST, filename
) = 1;

-- A fork's copy of a turn has an id of its own. So totals come from the calls that a turn still owns, and a turn
-- that has lost them all to its original is left out.
CREATE OR REPLACE TEMP VIEW turns AS
WITH latest AS (
    FROM lake_files('turns')
    QUALIFY row_number() OVER (
        PARTITION BY turn_id
        ORDER BY _copy_signs, ended_at DESC NULLS LAST, _lines DESC, link_source IS NULL, filename
    ) = 1
), first_to_open AS (
    SELECT turn_id FROM latest
    QUALIFY row_number() OVER (
        -- A masked or made-up uuid may recur in unrelated sessions.
        PARTITION BY if(_opener_uuid ~ '(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}', _opener_uuid, turn_id)
        ORDER BY _copy_signs, _first_line_at NULLS LAST, _file_born_at NULLS LAST, turn_id
    ) = 1
), billed AS (
    SELECT turn_id, count(*) AS calls, count(*) FILTER (kind = 'response') AS responses, count(cost_usd) AS priced,
        sum(COLUMNS('^(input|output|cache_.*)_tokens$'))::BIGINT, sum_usd(cost_usd) AS cost_usd,
        bool_or(output_is_partial) AS is_partial
    FROM usage GROUP BY turn_id
), called AS (
    SELECT turn_id, count(*) AS calls FROM tools GROUP BY turn_id
)
SELECT latest.* EXCLUDE (filename) REPLACE (
    coalesce(billed.responses, 0) AS generation_count,
    coalesce(called.calls, 0) AS tool_count,
    coalesce(billed.input_tokens, 0) AS input_tokens,
    coalesce(billed.output_tokens, 0) AS output_tokens,
    coalesce(billed.cache_read_tokens, 0) AS cache_read_tokens,
    coalesce(billed.cache_write_5m_tokens, 0) AS cache_write_5m_tokens,
    coalesce(billed.cache_write_1h_tokens, 0) AS cache_write_1h_tokens,
    if(billed.calls IS NULL, 0, billed.cost_usd) AS cost_usd,
    coalesce(billed.calls - billed.priced, 0) AS unpriced_calls,
    coalesce(billed.is_partial, false) AS output_is_partial
)
FROM latest
LEFT JOIN billed ON billed.turn_id = latest.turn_id
LEFT JOIN called ON called.turn_id = latest.turn_id
WHERE billed.calls > 0 OR called.calls > 0
    OR latest.generation_count = 0 AND latest.turn_id IN (FROM first_to_open);

-- One row for each day and model. Days are those of DuckDB's TimeZone setting.
CREATE OR REPLACE TEMP VIEW daily_cost AS
SELECT started_at::DATE AS day, model, count(*) AS calls,
    sum(COLUMNS('^(input|output|cache_.*)_tokens$'))::BIGINT, sum_usd(cost_usd) AS cost_usd,
    count(*) FILTER (cost_usd IS NULL) AS unpriced_calls, count(*) FILTER (output_is_partial) AS partial_calls
FROM usage GROUP BY ALL ORDER BY day, model;

-- One row for each session, with its subagents.
CREATE OR REPLACE TEMP VIEW session_totals AS
WITH billed AS (
    SELECT session_id, count(*) AS calls,
        sum(COLUMNS('^(input|output|cache_.*)_tokens$'))::BIGINT, sum_usd(cost_usd) AS cost_usd,
        count(*) FILTER (cost_usd IS NULL) AS unpriced_calls, count(*) FILTER (output_is_partial) AS partial_calls
    FROM usage GROUP BY session_id
), counted AS (
    SELECT session_id, count(*) FILTER (agent_id IS NULL) AS turns, count(DISTINCT agent_id) AS subagents,
        sum(tool_count)::BIGINT AS tool_calls, min(started_at) AS first_turn_at
    FROM turns GROUP BY session_id
)
SELECT session_id, title, project, git_branch, "user", host,
    coalesce(first_turn_at, started_at) AS started_at, ended_at,
    coalesce(COLUMNS('^(turns|subagents|.*calls|.*_tokens)$'), 0),
    if(calls IS NULL, 0, cost_usd) AS cost_usd, reported_cost_usd
FROM sessions LEFT JOIN counted USING (session_id) LEFT JOIN billed USING (session_id);

-- One row for each main turn, with its subagents at any depth, and for each subagent's turn that has none above it.
CREATE OR REPLACE TEMP VIEW turn_totals AS
WITH rolled_up AS (
    SELECT if(root_turn_id IN (SELECT turn_id FROM turns), root_turn_id, turn_id) AS top_id,
        count(DISTINCT agent_id) AS subagents, sum(generation_count)::BIGINT AS generation_count,
        sum(tool_count)::BIGINT AS tool_count, sum(COLUMNS('^(input|output|cache_.*)_tokens$'))::BIGINT,
        -- A turn with no calls costs 0, which must not make its unpriced subagents look free.
        if(sum(unpriced_calls) > 0, nullif(sum_usd(cost_usd), 0), sum_usd(cost_usd)) AS cost_usd,
        if(count(agent_id) > 0, sum_usd(if(agent_id IS NULL, NULL, cost_usd)), 0) AS subagent_cost_usd,
        sum(unpriced_calls)::BIGINT AS unpriced_calls, bool_or(output_is_partial) AS output_is_partial
    FROM turns GROUP BY top_id
)
SELECT turn_id, session_id, agent_id, turn_number, origin, status, project, git_branch, started_at, ended_at,
    prompt, skills, rolled_up.* EXCLUDE (top_id)
FROM turns JOIN rolled_up ON top_id = turn_id;

-- One row for each tool. Durations include waiting for permission.
CREATE OR REPLACE TEMP VIEW tool_stats AS
SELECT name, mcp_server, count(*) AS calls, count(*) FILTER (is_error) AS failures,
    count(*) FILTER (is_error IS NULL) AS without_result, avg(is_error::INTEGER) AS failure_rate,
    quantile_disc(duration_ms, 0.5) AS median_ms, quantile_disc(duration_ms, 0.95) AS p95_ms,
    sum(duration_ms)::BIGINT AS total_ms
FROM tools GROUP BY ALL ORDER BY calls DESC, name;
