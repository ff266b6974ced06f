//! Random histories against a simple model: a store holds, once, all that a finished run could see,
//! perhaps what a killed run could, and nothing else.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, Instant};

use fastrand::Rng;
use serde_json::{Value, json};

use crate::archive::stored::{ARCHIVE, EXPORT};
use crate::support::case::{Case, files_below, rows_of};
use crate::support::generate::thread::{PROJECT, Thread, api_id, call, patch, text};
use crate::support::seeds::seeds;

/// What a store has to hold, and what it may.
#[derive(Default)]
struct Bounds<T> {
    certain: BTreeSet<T>,
    possible: BTreeSet<T>,
}

impl<T: Ord + Clone> Bounds<T> {
    fn add(&mut self, seen: impl Iterator<Item = T>, has_finished: bool) {
        for item in seen {
            self.certain.extend(has_finished.then(|| item.clone()));
            self.possible.insert(item);
        }
    }
}

struct World {
    case: Case,
    rng: Rng,
    /// The sessions on disk, each with its project's folder.
    sessions: Vec<(Thread, String)>,
    names: u32,
    facts: Bounds<String>,
    files: Bounds<(PathBuf, Vec<u8>)>,
    /// Of the latest export and archive run.
    durations: [Duration; 2],
}

/// The prompts, responses, calls and results on the whole lines of a file.
fn facts_in(bytes: &[u8]) -> Vec<String> {
    let lines = bytes.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice::<Value>(line).ok());
    let facts = lines.flat_map(|line| {
        let (message, block) = (&line["message"], &line["message"]["content"][0]);
        [&message["content"], &message["id"], &block["id"], &block["text"]].map(|fact| fact.as_str().map(str::to_owned))
    });
    facts.flatten().collect()
}

impl World {
    fn name(&mut self) -> String {
        self.names += 1;
        format!("n{}", self.names)
    }

    fn save(&self, thread: &Thread, project: &str, cut: usize) {
        let bytes = thread.bytes();
        self.case.put(thread.path().replace(PROJECT, project), &bytes[..bytes.len() - cut]);
    }

    fn step(&mut self) {
        let name = self.name();
        let place = self.rng.usize(..=self.sessions.len());
        let (mut thread, mut project) = if place < self.sessions.len() {
            self.sessions.remove(place)
        } else {
            (Thread::new(&name), PROJECT.to_owned())
        };
        let (id, mut cut) = (api_id("toolu", &name), 0);
        let path = self.case.root.join(thread.path().replace(PROJECT, &project));
        match if thread.lines.is_empty() { 0 } else { self.rng.u8(..9) } {
            0 => _ = thread.chat(&name),
            1 => _ = thread.reply(&name, call(&id, "Bash", json!({}))).result(&id, "ok"),
            2 => cut = self.rng.usize(2..thread.chat(&name).lines.last().unwrap().to_string().len()),
            3 => {
                let mut agent = thread.reply(&name, call(&id, "Agent", json!({}))).agent(&name);
                self.save(agent.chat(&format!("{name} agent")), &project, 0);
                let meta = agent.path().replace(PROJECT, &project).replace(".jsonl", ".meta.json");
                self.case.put(meta, json!({ "toolUseId": id }).to_string());
                thread.result(&id, "done").reply(&format!("{name} end"), text(&format!("done {name}")));
            }
            4 => {
                let mark = self.rng.bool().then(|| json!({ "sessionId": thread.session }));
                let mut fork =
                    thread.fork(&name, |line, fork| patch(line, &json!({ "sessionId": fork, "forkedFrom": mark })));
                self.save(fork.chat(&name), &project, 0);
                self.sessions.push((fork, project.clone()));
            }
            5 => {
                project = format!("-work-{name}");
                let moved = self.case.root.join(thread.path().replace(PROJECT, &project));
                fs::create_dir(moved.parent().unwrap()).unwrap();
                fs::rename(&path, &moved).unwrap();
                _ = fs::rename(path.with_extension(""), moved.with_extension(""));
            }
            6 => thread.lines.truncate(self.rng.usize(..thread.lines.len())),
            7 => _ = thread.lines.remove(self.rng.usize(..thread.lines.len())),
            _ => {
                _ = fs::remove_dir_all(path.with_extension(""));
                return fs::remove_file(path).unwrap();
            }
        }
        self.save(&thread, &project, cut);
        self.sessions.push((thread, project));
    }

    fn run(&mut self, may_kill: bool) {
        let [exported, archived] = [(EXPORT, 0), (ARCHIVE, 1)].map(|(words, index)| {
            let (started, mut command) = (Instant::now(), self.case.turnlake(words[0]));
            let mut child = command.args(&words[1..]).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
            if may_kill {
                std::thread::sleep(self.durations[index].mul_f64(self.rng.f64() * 1.2));
                child.kill().unwrap();
            }
            let code = child.wait().unwrap().code();
            assert!(code == Some(0) || may_kill && code.is_none(), "{words:?} ended with {code:?}");
            if !may_kill {
                self.durations[index] = started.elapsed();
            }
            code.is_some()
        });
        let files = files_below(&self.case.root);
        self.facts.add(files.values().flat_map(|bytes| facts_in(bytes)), exported);
        self.files.add(files.into_iter(), archived);
        self.facts.certain = self.compare_lake("lake", &self.facts, exported);
        self.compare_archive();
        if exported && archived {
            self.case.assert_sound();
            self.case.run(&["check", "archive"], 0);
        }
    }

    /// Returns what the lake must hold from now on.
    fn compare_lake(&self, lake: &str, facts: &Bounds<String>, is_settled: bool) -> BTreeSet<String> {
        let mut found = BTreeSet::new();
        for (table, column) in
            [("turns", "prompt"), ("generations", "text"), ("tools", "tool_id"), ("usage", "usage_id")]
        {
            for row in rows_of(&self.case.path(lake), table) {
                assert!(table != "usage" || (&row["input_tokens"], &row["output_tokens"]) == (&json!(10), &json!(5)));
                assert!(row[column].as_str().is_none_or(|fact| found.insert(fact.to_owned())), "doubled: {row}");
            }
        }
        assert_eq!(facts.certain.difference(&found).next(), None, "lost from the {lake}");
        assert_eq!(found.difference(&facts.possible).next(), None, "made up in the {lake}");
        if is_settled { found } else { facts.certain.clone() }
    }

    fn compare_archive(&self) -> BTreeMap<PathBuf, Vec<Vec<u8>>> {
        let versions = self.case.versions();
        for (path, bytes) in &self.files.certain {
            assert!(versions[path].iter().any(|version| version.starts_with(bytes)), "lost: {}", path.display());
        }
        for (path, versions) in &versions {
            assert!(versions.iter().all(|version| self.files.possible.contains(&(path.clone(), version.clone()))));
        }
        versions
    }

    /// The archive alone gives back the files and the rows.
    fn recover(&self) {
        let versions = self.compare_archive();
        self.case.run(&["restore", "archive", "--to", "back"], 0);
        let restored = files_below(&self.case.path("back"));
        for (path, bytes) in files_below(&self.case.root).into_iter().filter(|(_, bytes)| !bytes.is_empty()) {
            assert_eq!(restored[&path], bytes);
        }
        let mut facts = Bounds::default();
        facts.add(versions.values().flatten().flat_map(|bytes| facts_in(bytes)), true);
        self.case.run(&["export", "archive", "--out", "second lake"], 0);
        self.compare_lake("second lake", &facts, true);
        self.case.run(&["export", "archive", "projects", "--out", "lake", "--full"], 0);
        facts.add(self.facts.certain.iter().cloned(), true);
        self.compare_lake("lake", &facts, true);
        self.case.run(&["check", "lake", "second lake"], 0);
    }
}

#[test]
fn random_histories_agree_with_the_model() {
    for seed in seeds(20) {
        let mut world = World {
            case: Case::new(),
            rng: Rng::with_seed(seed),
            sessions: Vec::new(),
            names: 0,
            facts: Bounds::default(),
            files: Bounds::default(),
            durations: [Duration::from_millis(20); 2],
        };
        // Left behind if the test fails.
        world.case.home.disable_cleanup(true);
        println!("seed {seed} in {}", world.case.home.path().display());
        for _ in 0..24 {
            world.step();
            match world.rng.u8(..8) {
                0 => world.run(false),
                1 => world.run(true),
                _ => {}
            }
        }
        world.run(false);
        world.recover();
        world.case.home.disable_cleanup(false);
    }
}
