//! Tests the watcher on incrementally written traces.

mod following;
mod long_runs;

use std::{
    fs::{self, File},
    io::Write,
};

use gildia::audit::Audit;
use gildia::catalog::BUILT_IN;
use gildia::server::{Watcher, WatcherLimits};
use gildia::trace::Trace;
use gildia::view::{Format, PageData, Timeline};
use rand::{RngExt, rngs::StdRng};
use serde_json::{Value, json};

use crate::support::{TestDirectory, wait_until};

fn create_watcher(directory: &TestDirectory, window_size: usize) -> Watcher {
    Watcher::new(
        &directory.resolve_path("run"),
        None,
        BUILT_IN.into(),
        WatcherLimits { window_size, max_audited_write_rate: f64::INFINITY, ..WatcherLimits::default() },
    )
}

/// Polls once and returns the frame. The unread part of the trace must not exceed `bytes_per_step`.
fn poll_frame(watcher: &mut Watcher) -> Value {
    watcher.poll_trace();
    json!(watcher.build_frame())
}

/// Polls until the frame has read the whole trace, and its verdict covers it.
fn poll_final_frame(watcher: &mut Watcher) -> Value {
    let mut frame = Value::Null;
    wait_until("the frame is final", || {
        frame = poll_frame(watcher);
        frame["run"]["findings"]["auditedUntil"].is_null() && frame["run"]["overview"]["isSample"] != true
    });
    frame
}

fn build_full_page_data(directory: &TestDirectory) -> Value {
    let trace = Trace::read(&directory.resolve_path("run")).unwrap();
    json!(PageData::from_timeline(&Timeline::new(&Audit::of(&trace).unwrap(), None, None, Format::Page).unwrap()))
}

/// Writes `file_contents` in chunks of random size. Returns the last frame and the peak number of retained events.
fn watch_incremental_writes(
    directory: &TestDirectory,
    file_contents: &[String],
    window_size: usize,
    rng: &mut StdRng,
) -> (Value, usize) {
    fs::remove_dir_all(directory.resolve_path("run")).ok();
    fs::create_dir(directory.resolve_path("run")).unwrap();
    let (mut watcher, mut max_event_count) = (create_watcher(directory, window_size), 0);
    let create_file = |index| File::create(directory.resolve_path(&format!("run/{index}.jsonl"))).unwrap();
    let mut pending_writes: Vec<_> =
        file_contents.iter().enumerate().map(|(index, text)| (create_file(index), text.as_bytes())).collect();
    while pending_writes.iter().any(|(_, text)| !text.is_empty()) {
        for (file, text) in &mut pending_writes {
            let chunk_size = rng.random_range(0..window_size * 150 / file_contents.len()).min(text.len());
            file.write_all(text.split_off(..chunk_size).unwrap()).unwrap();
        }
        watcher.poll_trace();
        max_event_count = max_event_count.max(watcher.count_events());
    }
    (poll_final_frame(&mut watcher), max_event_count)
}

fn format_trace<'a>(header: &'a Value, events: impl IntoIterator<Item = &'a Value>) -> String {
    [header].into_iter().chain(events).map(|line| format!("{line}\n")).collect()
}
