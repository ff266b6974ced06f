//! Each stage of an export, and all of it, on generated transcripts.

#[expect(dead_code, reason = "the tests use the rest")]
#[path = "../tests/support/generate/mod.rs"]
mod generate;

use std::fs;
use std::hint::black_box;
use std::path::Path;

use criterion::{BatchSize, Criterion, Throughput, criterion_group, criterion_main};
use generate::history::History;
use tempfile::TempDir;
use turnlake::commands::export::Export;
use turnlake::input::Input;
use turnlake::lake::{Lake, Manifest, Rules, Scope, Settings, Terms};
use turnlake::model::Rows;
use turnlake::price::Prices;
use turnlake::reconcile::SUBAGENT_WINDOW;
use turnlake::redact::Redactor;
use turnlake::session::{Assembler, Preamble, Selection};
use turnlake::transcript::{Chunks, Line, Parser};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The lines of every file.
fn parse(history: &History) -> Vec<Vec<Line>> {
    let (mut parser, mut buffer) = (Parser::new(true), Vec::new());
    let parse_file = |bytes: &Vec<u8>| {
        let (mut chunks, mut lines) = (Chunks::new(&bytes[..], 0), Vec::new());
        loop {
            let chunk = chunks.next(&mut buffer).unwrap();
            lines.extend(parser.parse(&chunk).lines);
            if chunk.is_last {
                return lines;
            }
        }
    };
    history.files.values().map(parse_file).collect()
}

fn assemble(files: Vec<Vec<Line>>) -> Vec<Rows> {
    let selection = Selection::default();
    let assemble_file = |lines| {
        let preamble =
            Preamble { identity: Default::default(), sidecar: Default::default(), selection: &selection, revision: 0 };
        let mut assembler = Assembler::new(preamble, None);
        [assembler.feed(lines, 0).unwrap(), assembler.finish().unwrap().0]
    };
    files.into_iter().flat_map(assemble_file).collect()
}

fn write_tables(batches: Vec<Rows>, prices: &Prices) {
    let folder = TempDir::new().unwrap();
    let settings =
        Settings { content: true, redaction: false, subagents: true, redaction_patterns: Default::default() };
    let lake = Lake::open(folder.path(), settings, Terms::default()).unwrap();
    let update = lake.update(0, Scope::Sighted).unwrap();
    batches.into_iter().for_each(|rows| update.add(rows).unwrap());
    update.finish(Rules { lookalikes: &Default::default(), prices, subagent_window: SUBAGENT_WINDOW }).unwrap();
    drop(update);
    lake.commit(Manifest::default(), &Default::default()).unwrap();
}

fn export(root: &Path, out: &Path) {
    let input = Input {
        selection: Selection::default(),
        keeps_content: true,
        redactor: Some(Redactor::default()),
        prices: Prices::load(None).unwrap(),
    };
    let export = Export::new(input, out.to_owned());
    assert!(export.run(&[root.to_owned()], &()).unwrap().contents.totals.calls > 0);
}

fn stages(criterion: &mut Criterion) {
    let history = History::random(1, 100, 150, 120);
    let root = TempDir::new().unwrap();
    for (path, bytes) in &history.files {
        let path = root.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    let (prices, stored) = (Prices::load(None).unwrap(), TempDir::new().unwrap());
    export(root.path(), stored.path());

    let mut group = criterion.benchmark_group("history");
    group.sample_size(10).throughput(Throughput::Bytes(history.files.values().map(|bytes| bytes.len() as u64).sum()));
    group.bench_function("lines", |bencher| bencher.iter_with_large_drop(|| parse(&history)));
    group.bench_function("assembly", |bencher| {
        bencher.iter_batched(|| parse(&history), assemble, BatchSize::PerIteration)
    });
    group.bench_function("tables", |bencher| {
        bencher.iter_batched(
            || assemble(parse(&history)),
            |batches| write_tables(batches, &prices),
            BatchSize::PerIteration,
        );
    });
    group.bench_function("export", |bencher| {
        bencher.iter_batched_ref(
            || TempDir::new().unwrap(),
            |out| export(root.path(), out.path()),
            BatchSize::PerIteration,
        );
    });
    group.bench_function("rerun", |bencher| bencher.iter(|| export(root.path(), stored.path())));
}

fn redaction(criterion: &mut Criterion) {
    let rows = assemble(parse(&History::random(1, 4, 100, 120)));
    let outputs: String = rows.iter().flat_map(|rows| &rows.tools).filter_map(|tool| tool.output.as_deref()).collect();
    let texts = [
        ("tool output", outputs),
        ("secrets", format!("DB_PASSWORD={0} Bearer {0}\n", "a1b2".repeat(6)).repeat(20_000)),
        ("near misses", "password: str = field(token=next_token()) sk-learn https://example.org/a\n".repeat(20_000)),
        ("CJK", "地図のタイルを並べて、経路を探す。".repeat(30_000)),
    ];
    let (mut group, redactor) = (criterion.benchmark_group("redaction"), Redactor::default());
    for (name, text) in texts {
        group.throughput(Throughput::Bytes(text.len() as u64));
        group.bench_function(name, |bencher| bencher.iter(|| redactor.text(black_box(&text))));
    }
}

criterion_group!(benches, stages, redaction);
criterion_main!(benches);
