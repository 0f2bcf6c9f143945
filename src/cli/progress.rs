//! Progress reporting on standard error.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::output::print_stderr;

const LOG_INTERVAL: Duration = Duration::from_secs(5);

/// A status line that is redrawn on a terminal, and otherwise logged every [`LOG_INTERVAL`].
pub struct ProgressReporter {
    progress_bar: ProgressBar,
    logged_at: Instant,
}

impl ProgressReporter {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{spinner} {elapsed} {msg}").expect("the progress template is valid");
        Self {
            progress_bar: ProgressBar::new_spinner().with_style(style).with_finish(ProgressFinish::AndClear),
            logged_at: Instant::now(),
        }
    }

    pub fn show_message(&mut self, text: String) {
        if self.progress_bar.is_hidden() && self.logged_at.elapsed() > LOG_INTERVAL {
            self.logged_at = Instant::now();
            print_stderr(format_args!("{} s: {text}", self.progress_bar.elapsed().as_secs()));
        }
        self.progress_bar.set_message(text);
    }

    /// Hides the status line while `print_output` runs.
    pub fn suspend<T>(&self, print_output: impl FnOnce() -> T) -> T {
        self.progress_bar.suspend(print_output)
    }
}
