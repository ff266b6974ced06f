-- The nearest thing to an export in plain DuckDB, for race.py: prompts, responses and tool calls
-- with their text, each counted once, as zstd Parquet. It has no turns, subagent links, prices,
-- redaction or reruns.
set preserve_insertion_order = false;

create temp table messages as
select type, uuid, sessionId as session_id, agentId as agent_id, timestamp as written_at, cwd, isMeta as is_meta, message.*
from read_json(
    getenv('ROOT') || '/projects/**/*.jsonl',
    format = 'newline_delimited', ignore_errors = true, maximum_object_size = 134217728,
    columns = {
        type: 'text', uuid: 'text', sessionId: 'text', agentId: 'text', timestamp: 'timestamp', cwd: 'text', isMeta: 'bool',
        message: 'struct(id text, model text, content json, usage struct(
            input_tokens int8, output_tokens int8, cache_read_input_tokens int8, cache_creation_input_tokens int8))'
    }
)
where type = 'user' or type = 'assistant';

create temp table parts as
select uuid, session_id, agent_id, written_at, id as message_id, unnest(json_transform(content, '[{
    "type": "text", "text": "text", "thinking": "text", "id": "text", "name": "text", "input": "json",
    "tool_use_id": "text", "content": "json", "is_error": "bool"
}]'), max_depth := 2)
from messages
where content ^@ '[';

copy (
    with counts as (
        select id as message_id, any_value(session_id), any_value(agent_id), any_value(model), min(written_at),
            max(usage.input_tokens), max(usage.output_tokens),
            max(usage.cache_read_input_tokens), max(usage.cache_creation_input_tokens)
        from messages where id is not null group by id
    ), words as (
        select message_id, string_agg(text, ' '), string_agg(thinking, ' ')
        from parts where message_id is not null group by message_id
    )
    from counts left join words using (message_id)
) to 'responses.parquet' (compression zstd);

copy (
    with calls as (
        select distinct on (id) id, message_id, session_id, agent_id, written_at, name, input
        from parts where type = 'tool_use'
    ), results as (
        select distinct on (id) tool_use_id as id, written_at as ended_at, content, is_error
        from (select * exclude (id) from parts where type = 'tool_result')
    )
    from calls left join results using (id)
) to 'tools.parquet' (compression zstd);

copy (
    select uuid, session_id, agent_id, written_at, cwd, content
    from messages anti join (select uuid from parts where type = 'tool_result') using (uuid)
    where type = 'user' and not coalesce(is_meta, false)
) to 'prompts.parquet' (compression zstd);
