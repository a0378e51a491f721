//! Kelpie's benchmarks, through a real Pi: `cargo bench --bench measure [-- NAME...]`. Memory is read on Linux only.
#![expect(clippy::disallowed_methods, reason = "benchmarks run no actors")]

mod lists;
mod panes;
mod race;
mod repository;
mod screens;
mod soak;
mod stopwatch;
#[path = "../tests/support/mod.rs"]
#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
mod support;
mod wide;
mod worktrees;

use std::time::Instant;

const BENCHMARKS: &[(&str, fn())] = &[
    ("race", race::run),
    ("lists", lists::run),
    ("repository", repository::run),
    ("worktrees", worktrees::run),
    ("screens", screens::run),
    ("panes", panes::run),
    ("tools", wide::tools),
    ("commands", wide::commands),
    ("crowds", wide::crowds),
    ("soak", soak::run),
];

fn main() {
    let wanted: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let names: Vec<&str> = BENCHMARKS.iter().map(|(name, _)| *name).collect();
    assert!(wanted.iter().all(|name| names.contains(&name.as_str())), "the benchmarks are {}", names.join(", "));
    for (name, run) in BENCHMARKS.iter().filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|it| it == name)) {
        println!("\n## {name}\n");
        run();
    }
}

fn median(samples: impl IntoIterator<Item = f64>) -> f64 {
    let mut samples: Vec<f64> = samples.into_iter().collect();
    samples.sort_by(f64::total_cmp);
    samples.get(samples.len() / 2).copied().unwrap_or(f64::NAN)
}

fn millis(from: Instant, to: Instant) -> f64 {
    to.saturating_duration_since(from).as_secs_f64() * 1000.0
}

/// Milliseconds.
fn time<T>(action: impl FnOnce() -> T) -> f64 {
    let start = Instant::now();
    let _kept_until_timed = action();
    millis(start, Instant::now())
}

/// A figure from a file such as `status` of a process, in MiB.
fn mebibytes(pid: u32, file: &str, label: &str) -> f64 {
    let text = std::fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default();
    let kibibytes = text.lines().find_map(|line| line.strip_prefix(label)?.trim_end_matches("kB").trim().parse().ok());
    kibibytes.unwrap_or(0.0) / 1024.0
}

/// The proportional set size of all of a world's processes.
fn memory(world: &support::World) -> f64 {
    world.processes().iter().map(|process| mebibytes(process.pid, "smaps_rollup", "Pss:")).sum()
}

fn header(columns: &[&str]) {
    println!("| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}

fn row(label: &str, figures: &[f64]) {
    let cell = |figure: &f64| match figure.abs() {
        size if size.is_nan() => "–".into(),
        size if size < 10.0 && size.fract() != 0.0 => format!("{figure:.2}"),
        _ => format!("{figure:.0}"),
    };
    println!("| {label} | {} |", figures.iter().map(cell).collect::<Vec<_>>().join(" | "));
}
