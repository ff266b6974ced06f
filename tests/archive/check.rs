//! One thing is broken at a time; `check` names it, and its advice mends it.

use std::fs;
use std::path::Path;

use crate::archive::stored::{ARCHIVE, flip_a_bit};
use crate::support::case::{Case, TABLES, copy_folder, files_below};
use crate::support::generate::thread::{Thread, call};

fn stores() -> (Case, Thread) {
    let (case, mut thread) = (Case::new(), Thread::new("s"));
    thread.chat("a").user("go").reply("b", call("toolu_1", "Bash", serde_json::json!({}))).result("toolu_1", "ok");
    case.write(&[&thread]).export_with(&["--writer", "w"]);
    case.archive();
    (case, thread)
}

/// What `check` says of a damaged store, which it must leave as it is.
#[track_caller]
fn faults(case: &Case, store: &str) -> String {
    let before = files_below(&case.path(store));
    let (summary, message) = case.run(&["check", store], 1);
    assert_eq!(summary["sound"], false);
    assert_eq!(files_below(&case.path(store)), before);
    message
}

#[test]
fn one_wrong_bit_anywhere_in_a_file_is_found() {
    let (case, thread) = stores();
    for (store, path) in [("lake", case.path("lake/tools/w/000001.parquet")), ("archive", case.packed(&thread.path()))]
    {
        for step in 0..=24 {
            flip_a_bit(&path, |len| (len - 1) * step / 24);
            assert!(faults(&case, store).contains(path.to_str().unwrap()), "{store}, step {step}");
            flip_a_bit(&path, |len| (len - 1) * step / 24);
        }
        case.run(&["check", store], 0);
    }
}

#[test]
fn a_lost_table_file_is_named_and_comes_back_from_the_archive() {
    for (table, _) in TABLES {
        let (case, thread) = stores();
        copy_folder(&case.lake, &case.path("whole"));
        fs::remove_dir_all(case.lake.join(table)).unwrap();
        fs::remove_file(case.lake.join("_state/manifest")).unwrap();
        let message = faults(&case, "lake");
        assert!(message.contains(&format!("{table}/w/000001.parquet: it is missing")), "{message}");
        case.remove(&thread).run(&["export", "archive", "--out", "lake", "--accept-loss"], 0);
        case.assert_sound();
        case.assert_has_the_rows_of(&case.path("whole"));
    }
}

#[test]
fn a_damaged_table_file_is_not_built_upon() {
    let (case, mut thread) = stores();
    flip_a_bit(&case.path("lake/generations/w/000001.parquet"), |_| 40);
    let before = case.table_files();
    assert!(case.write(&[thread.chat("c")]).refusal(&[], 1).contains("its checksum is wrong"));
    assert_eq!(case.table_files(), before);
}

#[test]
fn doubled_keys_broken_links_and_wrong_totals_are_found() {
    let (case, mut thread) = stores();
    let earlier = case.table_files();
    case.write(&[thread.chat("c")]).export();
    for (path, from, fault) in [
        ("usage/w/000002.parquet", "usage/w/000001.parquet", "in the table twice"),
        ("turns/w/000001.parquet", "turns/w/000001.parquet", "name a turn that is not there"),
        ("usage/w/000001.parquet", "usage/w/000001.parquet", "do not add up"),
    ] {
        copy_folder(&case.lake, &case.path(fault));
        fs::write(case.path(fault).join(path), &earlier[Path::new(from)]).unwrap();
        assert!(faults(&case, fault).contains(&format!(" {fault}")));
    }
}

#[test]
fn a_damaged_manifest_is_rebuilt() {
    let (case, thread) = stores();
    for store in ["lake", "archive"] {
        flip_a_bit(&case.path(store).join("_state/manifest"), |len| len / 2);
        assert!(faults(&case, store).contains("rebuilds it"));
    }
    case.remove(&thread).export();
    assert_eq!(case.archive()["holds"]["versions"], 1);
}

#[test]
fn an_archived_file_is_copied_again_while_its_source_lasts_and_missed_after() {
    let (case, thread) = stores();
    let packed = case.packed(&thread.path());
    fs::write(&packed, &fs::read(&packed).unwrap()[..50]).unwrap();
    assert!(case.run(&["export", "archive", "--out", "other"], 1).1.contains("cut off"));
    assert_eq!(case.archive()["files"]["mended"], 1);
    assert_eq!(case.versions()[Path::new(&thread.path())], [thread.bytes()]);

    fs::remove_file(&packed).unwrap();
    case.remove(&thread);
    for message in [faults(&case, "archive"), case.run(&ARCHIVE, 1).1, faults(&case, "archive")] {
        assert!(message.contains(&format!("{}: it is missing", packed.display())), "{message}");
    }
}

#[test]
fn a_folder_that_is_no_store_is_not_called_sound() {
    assert!(Case::new().run(&["check", "projects"], 1).1.contains("neither a lake nor an archive"));
}
