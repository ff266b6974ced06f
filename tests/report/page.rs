use std::collections::BTreeSet;

use regex::Regex;
use serde_json::json;

use crate::support::case::Case;
use crate::support::generate::thread::Thread;

/// The series, period and value of each bar and point.
fn marks(page: &str) -> BTreeSet<[&str; 3]> {
    let mark = Regex::new(r#"data-series="(.*?)" data-category="\s*(.*?)\s*" data-value="(.*?)""#).unwrap();
    mark.captures_iter(page).map(|mark| mark.extract().1).collect()
}

#[test]
fn the_page_shows_the_figures_and_loads_nothing() {
    let mut thread = Thread::new("a");
    thread.work("1", "/work/atlas", "main").at("2026-03-04T10:00:00Z").user("more");
    let cached = json!({ "input_tokens": 1_000_000, "output_tokens": 200_000, "cache_read_input_tokens": 3_000_000 });
    thread.uses("2", "Bash", "x").model("claude-haiku-4-5").usage(cached).gets("x", true).title("Maps");
    let page = Case::of(&[&thread]).page("");
    let expected = [
        ["claude-sonnet-4-6", "2 Mar", "3"],
        ["claude-haiku-4-5", "4 Mar", "2.3"],
        ["From the cache", "2 Mar", "0"],
        ["From the cache", "4 Mar", "75"],
    ];
    assert_eq!(marks(&page), expected.into());
    for figure in [">$5.30<", ">66.7%<", ">100.0%<", ">1.0 s<", ">Maps<", ">atlas<", "2 Mar 2026 to 4 Mar 2026 · UTC"]
    {
        assert!(page.contains(figure), "{figure}");
    }
    assert!(page.contains(r#"http-equiv="Content-Security-Policy" content="default-src 'none';"#));
    let page = page.replace(r#"xmlns="http://www.w3.org/2000/svg""#, "");
    assert_eq!(Regex::new("://|<script|<link|src=|href=|url\\(|@import").unwrap().find(&page), None);
}

#[test]
fn a_longer_history_goes_by_a_longer_period() {
    for (first, flags, period, label) in [
        ("2026-01-01", "", "day", "1 Jan"),
        ("2026-01-01", "--by month", "month", "Jan 2026"),
        ("2025-01-01", "", "week", "30 Dec 2024"),
        ("2023-01-01", "", "month", "Jan 2023"),
        ("2001-01-01", "--by day", "day", "1 Jan 2001"),
    ] {
        let mut thread = Thread::new("a");
        thread.at(&format!("{first}T12:00:00Z")).chat("1").weighs(1).at("2026-03-02T12:00:00Z").chat("2");
        let page = Case::of(&[&thread]).page(flags);
        assert!(page.contains(&format!("Cost by {period} and model")), "{first}");
        assert!(marks(&page).contains(&["claude-sonnet-4-6", label, "3"]), "{first}");
    }
}

#[test]
fn a_page_can_be_made_with_no_price_and_no_time() {
    let mut thread = Thread::new("a");
    thread.chat("1").model("house-7").lines.iter_mut().for_each(|line| line["timestamp"] = "soon".into());
    let page = Case::of(&[&thread]).page("");
    assert!(page.contains(r#"<dd class="figure">unpriced<"#) && !page.contains("$0.00"));
}

#[cfg(unix)]
#[test]
fn the_page_is_private_even_in_the_place_of_a_public_file() {
    use std::fs;
    use std::os::unix::fs::PermissionsExt;
    let case = Case::of(&[Thread::new("a").chat("1")]);
    let path = case.home.path().join("page.html");
    for _ in ["new", "public"] {
        case.page("");
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
        fs::set_permissions(&path, fs::Permissions::from_mode(0o644)).unwrap();
    }
    assert!(case.report_refusal("--html nowhere/page.html", 1).contains("cannot write nowhere/page.html"));
}
