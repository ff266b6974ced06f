//! Titles, paths and names stay text, wherever they are shown.

use regex::Regex;

use crate::support::case::{Case, stderr};
use crate::support::generate::thread::Thread;

const NAMED: [&str; 5] = ["project", "model", "branch", "session", "tool"];

/// A lake with this text as a title, a folder, a branch, a tool, and two models, one of them priced.
fn named(text: &str) -> Case {
    let mut thread = Thread::new("a");
    thread.work("1", text, text).model(text).uses("2", text, "x").model(&format!("{text}/claude-haiku-4-5"));
    Case::of(&[thread.gets("x", true).title(text)])
}

#[test]
fn no_form_can_drive_a_terminal() {
    let text = "a\u{1b}]0;owned\u{7}\u{9b}2J\u{7f}\u{202e}b\r\nTotal";
    let case = named(text);
    let assert_harmless = |shown: &str| {
        assert!(!shown.contains(|c: char| c.is_control() && c != '\n' || c == '\u{202e}'), "{shown:?}");
        assert!(shown.contains("owned"), "{shown}");
    };
    for by in NAMED {
        for form in ["", "--csv", "--json"] {
            let output = case.report_exiting(&format!("--by {by} {form}"), 0);
            assert_harmless(&(stderr(&output) + &String::from_utf8_lossy(&output.stdout)));
        }
        assert_eq!(case.report(&format!("--by {by}")).lines().filter(|line| line.starts_with("Total")).count(), 1);
    }
    assert_harmless(&case.page(""));
    assert_eq!(case.reported("--by session", "title project")[0], serde_json::json!([text, text]));
}

#[test]
fn no_cell_is_a_formula() {
    for (text, cell) in [
        ("=HYPERLINK(\"x\",\"y\")", "'=HYPERLINK(\"x\",\"y\")"),
        ("+1", "'+1"),
        ("-2+3", "'-2+3"),
        ("@SUM(A1)", "'@SUM(A1)"),
        ("＝1", "'＝1"),
        ("a; =1", "a;' =1"),
        ("a\t=1", "a\\t=1"),
        ("a-b, c=d", "a-b, c=d"),
    ] {
        let case = named(text);
        for by in NAMED {
            let csv = case.report(&format!("--by {by} --csv"));
            let records: Vec<_> = csv::Reader::from_reader(csv.as_bytes()).records().map(Result::unwrap).collect();
            assert!(records.iter().flatten().any(|field| field == cell), "{csv}");
        }
    }
}

#[test]
fn no_name_becomes_markup() {
    let page = named("\"'></title></svg><img src=x onerror=alert(1)><script>&amp;").page("");
    assert!(page.matches("&lt;img src=x").count() >= 10);
    let tags = Regex::new(r#"<(\w+)((?:\s+[\w:-]+="[^"<]*")*)\s*/?>|</\w+>|<!DOCTYPE html>"#).unwrap();
    assert!(
        tags.captures_iter(&page).filter_map(|tag| tag.get(1)).all(|name| !["img", "script"].contains(&name.as_str()))
    );
    let (_, body) = page.split_once("</head>").unwrap();
    assert!(!tags.replace_all(body, "").contains('<'));
    assert!(!Regex::new(r#"="[^"]*"[^\s/>]"#).unwrap().is_match(body));
}

#[test]
fn wide_and_long_names_keep_the_columns_in_line() {
    let long = format!("/{}/end", "deep/".repeat(30));
    let case = Case::of(&[Thread::new("a").work("1", "/仕事/地図", "main").work("2", &long, "main")]);
    let table = case.report("--by project");
    let widths: Vec<_> = table.lines().filter(|line| line.contains('$')).map(console::measure_text_width).collect();
    assert_eq!(widths, [115; 3]);
    assert!(table.contains("\n…") && table.contains("/end  "), "{table}");
}
