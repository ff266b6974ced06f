//! Damage costs only the damaged record.

use serde_json::json;

use crate::support::case::{Case, stderr};
use crate::support::generate::thread::{Thread, call};

fn chats() -> (Thread, Vec<String>) {
    let thread = Thread::new("s").chat("a").chat("b").chat("c").clone();
    let lines = thread.lines.iter().map(ToString::to_string).collect();
    (thread, lines)
}

#[track_caller]
fn assert_all_chats(case: &Case) {
    assert_eq!(
        case.select("turns", "prompt response"),
        json!([["ask a", "answer a"], ["ask b", "answer b"], ["ask c", "answer c"]])
    );
}

#[test]
fn whole_records_are_saved_from_a_line_torn_at_any_byte() {
    let (thread, lines) = chats();
    let inner = Thread::new("s").chat("nested").with(json!({ "sessionId": null })).lines[1].clone();
    let torn = json!({ "data": { "message": inner }, "type": "progress" }).to_string();
    let mut content = format!("{}{}\n", lines[0], lines[1]);
    for cut in 1..torn.len() {
        let mut between = Thread::new("s");
        between.second += 10 * cut as i64;
        content += &format!("{0}{1}{0}\n", &torn[..cut], between.user("between").lines[0]);
    }
    let case = Case::new();
    case.put(thread.path(), content).export();
    assert_eq!(case.rows("turns").iter().filter(|turn| turn["prompt"] == "between").count(), torn.len() - 1);
    assert_eq!(case.select("generations", "text"), json!(["answer a"]));
}

#[test]
fn damage_is_named_by_file_and_line_once() {
    let (thread, lines) = chats();
    let case = Case::new();
    let mut content = format!("{}\n\0\0\0{}\n\n{}\n[1]\n{}\n", lines[0], lines[1], lines[2], lines[3]);
    let output = case.put(thread.path(), &content).command().output().unwrap();
    assert!(output.status.success());
    assert_eq!(
        stderr(&output),
        format!("warning: {}:5: not a whole JSON object\n", case.root.join(thread.path()).display())
    );

    content += &format!("// note\n{}\n{}", lines[4], &lines[5][..40]);
    let read = &case.put(thread.path(), &content).export()["read"];
    assert_eq!([&read["damaged_lines"], &read["damage"][0]["line"], &read["unfinished_lines"]], [1, 7, 1]);
    case.put(thread.path(), content + &lines[5][40..]).export();
    assert_all_chats(&case);
}

#[test]
fn line_ends_spacing_and_date_spelling_make_no_difference() {
    let (thread, lines) = chats();
    let clean = Case::of(&[&thread]);
    let respell = |from: &str, to: &str| lines.join("\n").replace(from, to);
    for content in [
        format!("\u{FEFF}{}\r\n", lines.join("\r\n \r\n")),
        lines.join("\r"),
        respell("\":", "\" : "),
        respell("T10:", " 12:").replace(".000Z", "+02:00"),
        respell(".000Z", ""),
    ] {
        let case = Case::new();
        assert_eq!(case.put(thread.path(), content).export()["read"]["damaged_lines"], 0);
        assert_eq!(case.rows("turns"), clean.rows("turns"));
    }
}

#[test]
fn half_an_emoji_and_bad_bytes_become_replacement_characters() {
    let mut thread = Thread::new("s");
    thread.user("HALF, WHOLE, \\ud83d, ~").reply("a", call("toolu_1", "Bash", json!({ "command": "HALF" })));
    let content =
        String::from_utf8(thread.bytes()).unwrap().replace("HALF", r"\ud83d").replace("WHOLE", r"\ud83d\ude00");
    let case = Case::new();
    case.put(thread.path(), content.bytes().map(|byte| if byte == b'~' { 0xFF } else { byte }).collect::<Vec<_>>())
        .export();
    assert_eq!(case.select("turns", "prompt"), json!(["\u{FFFD}, 😀, \\ud83d, \u{FFFD}"]));
    assert_eq!(case.select("tools", "input"), json!(["{\"command\":\"\u{FFFD}\"}"]));
}

#[test]
fn what_is_unknown_is_counted_and_passed_over() {
    let (mut thread, _) = chats();
    thread
        .with(json!({ "mood": "calm", "timestamp": "soon" }))
        .line("hologram", json!({ "message": { "content": "x" } }));
    thread.reply("c", json!({ "type": "sketch" }));
    let case = Case::new();
    let read = &case.write(&[&thread]).export()["read"];
    assert_eq!(
        [
            &read["unknown_line_types"]["hologram"],
            &read["unknown_fields"]["mood"],
            &read["unknown_block_types"]["sketch"],
            &read["unreadable_timestamps"]
        ],
        [1; 4]
    );
    assert_all_chats(&case);
}

#[test]
fn a_record_past_a_limit_is_refused_alone() {
    let (thread, lines) = chats();
    let nested = |depth: usize| format!("{{\"type\":\"mode\",\"a\":{}{}}}", "[".repeat(depth), "]".repeat(depth));
    let content = [&lines[..2], &[nested(500), nested(600), "x".repeat(130 << 20)], &lines[2..]].concat().join("\n");
    let case = Case::new();
    let damage = &case.put(thread.path(), &content).export()["read"]["damage"];
    assert_eq!(
        [&damage[0]["cause"], &damage[1]["cause"]],
        ["nested deeper than the limit of 512", "longer than the limit of 128 MiB"]
    );
    assert_eq!([&damage[0]["line"], &damage[1]["line"]], [4, 5]);
    assert_all_chats(&case);
    let read = &case.put(thread.path(), content + "\n").export()["read"];
    assert_eq!(read["bytes"], lines[4].len() + lines[5].len() + 2);
}

#[test]
fn a_line_of_millions_of_values_is_refused_and_one_of_as_many_commas_is_not() {
    let (mut thread, numbers) = (Thread::new("s"), "1,".repeat(4_100_000));
    thread.user(&*numbers);
    let case = Case::new();
    case.put(thread.path(), [format!("{{\"a\":[{numbers}1]}}\n").into_bytes(), thread.bytes()].concat());
    assert_eq!(case.export()["read"]["damage"][0]["cause"], "more than the limit of 4 million JSON values");
    assert_eq!(case.rows("turns").len(), 1);
}

#[cfg(unix)]
#[test]
fn one_bad_file_never_stops_the_others() {
    use std::os::unix::ffi::OsStrExt;
    let (thread, _) = chats();
    let case = Case::new();
    case.put(std::path::Path::new(std::ffi::OsStr::from_bytes(b"caf\xE9")).join(thread.path()), thread.bytes());
    case.put("agent-wide.jsonl", b"\xFF\xFE{\0}\0");
    std::os::unix::fs::symlink(&case.root, case.root.join("loop")).unwrap();
    assert!(std::process::Command::new("mkfifo").arg(case.root.join("agent-pipe.jsonl")).status().unwrap().success());
    for _ in 0..2 {
        let message = case.refusal(&[], 1);
        assert!(
            message.contains("agent-pipe.jsonl: not a regular file")
                && message.contains("agent-wide.jsonl: it was saved as UTF-16"),
            "{message}"
        );
        assert_all_chats(&case);
    }
}

#[test]
fn skipping_the_bulk_of_a_line_hides_no_record_and_no_link() {
    // In the key order that Claude Code writes, which is what the parser looks for.
    let (mut thread, bulk) = (Thread::new("s"), "x".repeat(1100));
    let envelope = format!(r#""parentUuid":null,"sessionId":"{}""#, thread.session);
    let result = |id: &str, copy: &str| {
        let message = json!({ "content": [{ "type": "tool_result", "tool_use_id": id, "content": "ok" }] });
        format!(
            r#"{{{envelope},"type":"user","message":{message},"uuid":"{id}","timestamp":"2026-03-02T10:01:00Z","toolUseResult":{copy}}}"#
        )
    };
    let bulky = [
        format!(r#"{{{envelope},"type":"progress","data":{{"type":"bash_progress","output":"{bulk}"}}}}"#),
        format!(
            r#"{{"parentUuid":null,"attachment":{{"type":"file","text":"{bulk}"}},"type":"attachment","sessionId":"s"}}"#
        ),
        result("toolu_0", &format!(r#"{{"stdout":"{bulk}"}}"#)),
    ];
    let input =
        json!({ "a": 1, "toolUseResult": bulk, "z": 1 }).to_string().replace(r#""z""#, r#""sourceToolAssistantUUID""#);
    thread
        .user("go")
        .reply("a", call("toolu_1", "Task", json!("INPUT")))
        .reply("a", call("toolu_2", "Bash", json!({})));
    let mut content = String::from_utf8(thread.bytes()).unwrap().replace(r#""INPUT""#, &input);
    content += &format!("{}\n", result("toolu_1", &format!(r#"{{"text":"{bulk}","agentId":"a1"}}"#)));
    content += &format!("{}\n", result("toolu_2", &format!(r#"{{"stdout":"{bulk}"}}"#)));
    let mut prompts = 0;
    for torn in bulky.iter().flat_map(|line| (1..line.len()).step_by(7).map(|cut| &line[..cut])) {
        prompts += 1;
        content +=
            &format!(r#"{torn}{{{envelope},"type":"user","uuid":"p{prompts}","message":{{"content":"saved"}}}}"#);
        content += "\n";
    }
    let case = Case::new();
    let summary = case
        .write(&[thread.agent("a1").chat("x")])
        .put(thread.path(), content + &bulky[..2].join("\n") + "\n")
        .export();
    assert_eq!(summary["read"]["damaged_lines"], prompts);
    assert_eq!(case.rows("turns").iter().filter(|turn| turn["prompt"] == "saved").count(), prompts);
    assert_eq!(
        case.select("tools", "input output _spawned_agent_id"),
        json!([[input, "ok", "a1"], ["{}", "ok", null]])
    );
}
