//! Taking times, and printing them as Markdown tables. Every time is in milliseconds.

use std::time::{Duration, Instant, SystemTime};

pub fn millis(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1000.0
}

/// On the clock that the stand-ins log by.
pub fn wall_clock() -> f64 {
    millis(SystemTime::UNIX_EPOCH.elapsed().unwrap())
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

pub async fn timed<T>(work: impl Future<Output = T>) -> (f64, T) {
    let began = Instant::now();
    let result = work.await;
    (millis(began.elapsed()), result)
}

pub async fn median_time(repeats: usize, mut work: impl AsyncFnMut(usize)) -> f64 {
    let mut times = Vec::new();
    for repeat in 0..repeats {
        times.push(timed(work(repeat)).await.0);
    }
    median(times)
}

pub fn table(columns: &[&str]) {
    println!("\n| {} |\n|---|{}", columns.join(" | "), "--:|".repeat(columns.len() - 1));
}

pub fn row(label: &str, figures: &[f64]) {
    let figures = figures.iter().map(|figure| {
        format!(
            "{figure:.*}",
            if *figure < 10.0 {
                2
            } else if *figure < 100.0 {
                1
            } else {
                0
            }
        )
    });
    println!("| {label} | {} |", figures.collect::<Vec<_>>().join(" | "));
}

/// One table from the same measurements at several sizes.
pub fn side_by_side(columns: &[&str], results: &[Vec<(String, f64)>]) {
    table(columns);
    for (index, (label, _)) in results[0].iter().enumerate() {
        row(label, &results.iter().map(|result| result[index].1).collect::<Vec<_>>());
    }
}

/// Text with lines, quotes and a large vocabulary, different for each seed.
pub fn prose(bytes: usize, seed: usize) -> String {
    let word = |n: usize| match (n * 7919 + seed * 104_729) % 5003 {
        value if value % 12 == 0 => format!("\"w{value}\"\n"),
        value => format!("word{value} "),
    };
    let mut text: String = [format!("{seed} ")].into_iter().chain((0..bytes / 5).map(word)).collect();
    text.truncate(bytes);
    text
}
