use serde_json::json;

use crate::support::case::{Case, stderr};
use crate::support::generate::thread::{Thread, text};

fn calls_at(times: &[&str]) -> Case {
    let mut thread = Thread::new("a");
    times.iter().for_each(|time| _ = thread.at(time).chat(time));
    Case::of(&[&thread])
}

#[test]
fn days_follow_daylight_saving() {
    // In Berlin, 29 March 2026 has 23 hours and 25 October has 25.
    let case = calls_at(&[
        "2026-03-28T22:59:50Z",
        "2026-03-28T23:00:00Z",
        "2026-03-29T21:59:50Z",
        "2026-03-29T22:00:00Z",
        "2026-10-24T22:00:00Z",
        "2026-10-25T22:59:50Z",
        "2026-10-25T23:00:00Z",
    ]);
    let days = json!([["2026-03-28", 1], ["2026-03-29", 2], ["2026-03-30", 1], ["2026-10-25", 2], ["2026-10-26", 1]]);
    assert_eq!(case.reported("--timezone Europe/Berlin", "day calls"), days);
    let local = case.report_command("").env("TZ", "Europe/Berlin").output().unwrap();
    assert_eq!(String::from_utf8_lossy(&local.stdout), case.report("--timezone Europe/Berlin"));
    let one_day = "--since 2026-10-25 --until 2026-10-25 --timezone Europe/Berlin";
    assert_eq!(case.reported(one_day, "day calls"), json!([["2026-10-25", 2]]));
}

#[test]
fn weeks_start_on_monday_and_cross_years() {
    let case =
        calls_at(&["2025-12-28T23:00:00Z", "2025-12-29T00:00:00Z", "2026-01-01T03:00:00Z", "2026-01-04T23:59:50Z"]);
    assert_eq!(case.reported("--by week", "week calls"), json!([["2025-12-22", 1], ["2025-12-29", 3]]));
    assert_eq!(
        case.reported("--by week --timezone +05:30", "week calls"),
        json!([["2025-12-29", 3], ["2026-01-05", 1]])
    );
    assert_eq!(case.reported("--by month", "month calls"), json!([["2025-12", 2], ["2026-01", 2]]));
    assert_eq!(case.reported("--by month --timezone -03:30", "month calls"), json!([["2025-12", 3], ["2026-01", 1]]));
}

#[test]
fn a_call_with_no_time_has_a_row_of_its_own() {
    let mut undated = Thread::new("b");
    undated.chat("b").lines.iter_mut().for_each(|line| line["timestamp"] = "soon".into());
    let case = Case::of(&[Thread::new("a").chat("a"), &undated]);
    assert_eq!(case.reported("", "day calls"), json!([["2026-03-02", 1], [null, 1]]));
    assert!(case.report("").contains("(no day)"));
    assert_eq!(case.report_json("--since 2026-01-01")["total"]["calls"], 1);
}

#[test]
fn names_come_dearest_first_and_filters_narrow_them() {
    let (mut a, mut b) = (Thread::new("a"), Thread::new("b"));
    a.work("1", "/work/atlas", "main").title("Maps");
    b.work("2", "/work/boats/api", "main").work("3", "/work/boats/api", "oars").work("4", "/work/boats", "oars");
    b.work("5", "/work/boats/api", "oars");
    let case = Case::of(&[&a, &b]);
    let projects = json!([["/work/boats/api", 9.0], ["/work/atlas", 3.0], ["/work/boats", 3.0]]);
    assert_eq!(case.reported("--by project", "project cost_usd"), projects);
    assert_eq!(case.reported("--by branch", "branch cost_usd"), json!([["oars", 9.0], ["main", 6.0]]));
    assert_eq!(case.reported("--by branch --project boats", "branch cost_usd"), json!([["oars", 9.0], ["main", 3.0]]));
    assert_eq!(case.report_json("--project atlas --project api")["total"]["cost_usd"], 12.0);
    assert_eq!(
        case.reported("--by session", "session title project cost_usd"),
        json!([[b.session, null, "/work/boats/api", 12.0], [a.session, "Maps", "/work/atlas", 3.0]])
    );
    assert_eq!(case.reported("--by user", "user cost_usd"), json!([[case.rows("sessions")[0]["user"], 15.0]]));
    assert_eq!(case.report("--project none"), "No call passes the filters.\n");
}

#[test]
fn a_response_goes_whole_to_the_one_tool_that_it_called() {
    let mut thread = Thread::new("a");
    thread.user("go").uses("1", "Bash", "x").weighs(4).uses("1", "Bash", "y").gets("y", false).gets("x", true);
    thread.uses("2", "Bash", "z").weighs(2).uses("2", "Read", "w").gets("z", false);
    let case = Case::of(&[thread.reply("3", text("done")).weighs(1)]);
    let rows = json!([
        ["Bash", 3, 1, 2000, 3000, 1, 12.0],
        ["(several tools)", 0, 0, null, null, 1, 6.0],
        [null, 0, 0, null, null, 1, 3.0],
        ["Read", 1, 0, null, null, 0, 0.0],
    ]);
    assert_eq!(case.reported("--by tool", "tool uses failures median_ms p95_ms calls cost_usd"), rows);
    assert_eq!(case.report_json("--by tool")["total"], case.report_json("")["total"]);
    assert_eq!(case.reported("--by tool --project atlas", "uses"), json!([[3], [0], [0], [1]]));
    assert_eq!(case.reported("--by tool --project boats", "uses"), json!([]));
    assert_eq!(case.reported("--by tool --since 2026-03-03", "uses"), json!([]));
}

#[test]
fn what_a_total_leaves_out_is_said_in_every_form() {
    let mut thread = Thread::new("a");
    thread.chat("1").weighs(500).chat("2").model("house-7").chat("3").model("claude-haiku-4-5");
    let case = Case::of(&[thread.with(json!({ "message": { "stop_reason": null } }))]);
    let caveats = [
        "Cost leaves out what has no price: house-7 (1 call). Add prices with turnlake export --prices.",
        "Output tokens and cost are lower bounds, as 1 call recorded only part of the output.",
    ];
    let table = [
        "Model              Calls   Input  Output  Cache read  Cache write       Cost",
        "─────────────────  ─────  ──────  ──────  ──────────  ───────────  ──────────",
        "claude-sonnet-4-6      1  250.0M   50.0M           0            0  $1,500.00",
        "claude-haiku-4-5       1      10       5           0            0     <$0.01+",
        "house-7                1      10       5           0            0   unpriced",
        "─────────────────  ─────  ──────  ──────  ──────────  ───────────  ──────────",
        "Total                  3  250.0M   50.0M           0            0  $1,500.00+",
        "",
        caveats[0],
        caveats[1],
        "A + marks a cost that is a lower bound.",
    ];
    assert_eq!(case.report("--by model").lines().collect::<Vec<_>>(), table);
    let json = case.report_json("--by model");
    assert_eq!(json["notes"], json!(caveats));
    assert_eq!((&json["unpriced_models"], &json["rows"][2]["cost_usd"]), (&json!({ "house-7": 1 }), &json!(null)));
    let csv = case.report_exiting("--by model --csv --quiet", 0);
    assert!(String::from_utf8_lossy(&csv.stdout).ends_with("\nhouse-7,1,10,5,0,0,0,,1,0\n"));
    assert!(caveats.iter().all(|caveat| stderr(&csv).contains(caveat) && case.page("").contains(caveat)));
}

#[test]
fn wrong_usage_is_explained() {
    let case = calls_at(&["2026-03-02T10:00:00Z"]);
    for (flags, words) in [
        ("--timezone Mars/Olympus", "Europe/Berlin"),
        ("--by colour", "possible values"),
        ("--since yesterday", "cannot use --since"),
        ("--since 2026-03-03 --until 2026-03-01", "--since is after --until"),
        ("--csv --json", "cannot be used with"),
        ("--html page.html --by tool", "day, week or month"),
        ("--html lake/usage/page.html", "outside it"),
    ] {
        assert!(case.report_refusal(flags, 2).contains(words), "{flags}");
    }
}
