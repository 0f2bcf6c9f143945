//! All integration tests, in one binary to minimize link time.

mod audit;
mod check;
mod common_time;
mod debugging;
mod delays;
mod example;
mod exports;
mod failures;
mod files;
mod input_parsing;
#[cfg(feature = "mpi")]
mod lab;
mod locks;
#[cfg(target_os = "linux")]
mod memory;
mod metrics;
mod misspelled_keys;
mod monitor;
#[cfg(feature = "mpi")]
mod mpi;
mod mutants;
mod office_rule;
mod play;
mod properties;
mod reader;
mod relay;
mod released;
#[cfg(target_os = "linux")]
mod replacement;
mod resources;
mod rules_file;
mod scenarios;
mod schedules;
mod serve;
mod sim;
mod stepper;
mod support;
mod sweep;
mod synthetic_protocols;
mod token;
mod verdicts;
mod watcher;
