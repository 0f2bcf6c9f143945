//! Helpers that run the gildia binary in a temporary directory.

#[cfg_attr(not(feature = "mpi"), expect(dead_code, reason = "most items are used only by MPI tests"))]
pub mod launch;
pub mod server;

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Child, Command, Output, Stdio},
    thread,
    time::{Duration, Instant},
};

use gildia::catalog::{self, BUILT_IN, Protocol};
use gildia::driver::{Observers, Signals, sim::Outcome};
use gildia::guild::{Scenario, Sizes};
use itertools::Itertools;
use serde_json::Value;

pub struct TestDirectory(tempfile::TempDir);

#[derive(Debug)]
pub struct CommandOutput {
    pub exit_code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl TestDirectory {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn resolve_path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read_file(&self, name: &str) -> String {
        fs::read_to_string(self.resolve_path(name)).unwrap()
    }

    pub fn write_file(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.resolve_path(name).parent().unwrap()).unwrap();
        fs::write(self.resolve_path(name), content).unwrap();
    }

    pub fn spawn_command(&self, command: &mut Command) -> Child {
        command.current_dir(&self.0).env_remove("RUST_LOG").env_remove("NO_COLOR").env_remove("CLICOLOR_FORCE");
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    pub fn run_command(&self, command: &mut Command) -> CommandOutput {
        wait_for_output(self.spawn_command(command))
    }

    pub fn run_gildia(&self, arguments: &str) -> CommandOutput {
        self.run_command(&mut create_gildia_command(arguments))
    }

    /// Simulates a run, and returns its trace's header and events.
    pub fn simulate_trace(&self, options: &str) -> (Value, Vec<Value>) {
        self.run_gildia(&format!("sim -q --seed 1 --trace sim --force {options}")).assert_exit_code(0);
        let mut lines = parse_json_lines(&self.read_file("sim/trace.jsonl"));
        (lines.remove(0), lines)
    }

    pub fn write_trace(&self, name: &str, header: &Value, events: &[Value]) {
        self.write_file(name, [header].into_iter().chain(events).map(|line| format!("{line}\n")).collect::<String>());
    }
}

pub fn create_gildia_command(arguments: &str) -> Command {
    let mut command = Command::new(launch::GILDIA);
    command.envs(launch::MPI_SETTINGS).args(arguments.split_whitespace());
    command
}

pub fn find_example(name: &str) -> String {
    let path = Path::new(launch::GILDIA).with_file_name("examples").join(name);
    assert!(path.exists(), "build the example first: cargo build --examples");
    path.display().to_string()
}

pub fn wait_for_output(child: Child) -> CommandOutput {
    let Output { status, stdout, stderr } = child.wait_with_output().unwrap();
    let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8_lossy(&bytes).replace('\r', ""));
    CommandOutput { exit_code: status.code(), stdout, stderr }
}

impl CommandOutput {
    #[track_caller]
    pub fn assert_exit_code(self, expected_code: i32) -> Self {
        assert_eq!(self.exit_code, Some(expected_code), "{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn assert_stdout_contains(self, expected_text: &str) -> Self {
        assert!(
            self.stdout.contains(expected_text),
            "stdout lacks {expected_text:?}:\n{}\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    /// Asserts exit code 2 and exactly one `error:` line, which contains `expected_text`.
    #[track_caller]
    pub fn assert_usage_error(self, expected_text: &str) -> Self {
        let errors: Vec<_> = self.stderr.lines().filter(|line| line.starts_with("error:")).collect();
        assert!(
            errors.len() == 1 && errors[0].contains(expected_text),
            "expected exactly one error line with {expected_text:?} in:\n{}",
            self.stderr
        );
        self.assert_exit_code(2)
    }

    #[track_caller]
    pub fn parse_json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|_| panic!("stdout is not valid JSON:\n{}\n{}", self.stdout, self.stderr))
    }
}

pub fn parse_json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

pub fn get_project_path(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

#[track_caller]
pub fn wait_until(description: &str, mut condition: impl FnMut() -> bool) {
    let start_time = Instant::now();
    while !condition() {
        assert!(start_time.elapsed() < Duration::from_secs(60), "timed out after 60 s waiting until {description}");
        thread::sleep(Duration::from_millis(10));
    }
}

pub fn send_signal(signal_name: &str, pid: u32) {
    assert!(Command::new("kill").args(["-s", signal_name, &pid.to_string()]).status().unwrap().success());
}

/// Creates the default scenario with the given Z, P, D and N.
pub fn create_scenario([thief_count, desk_count, house_count, robbery_count]: [u32; 4]) -> Scenario {
    let mut scenario = Scenario::default();
    (scenario.charter.sizes, scenario.charter.robberies) =
        (Sizes { thieves: thief_count, desks: desk_count, houses: house_count }, Some(robbery_count.into()));
    scenario
}

pub fn list_protocol_names() -> Vec<&'static str> {
    BUILT_IN.iter().map(|protocol| protocol.get_description().name).unique().collect()
}

pub fn get_scenario_protocol(scenario: &Scenario) -> &'static dyn Protocol {
    catalog::find_protocol(BUILT_IN, scenario).unwrap()
}

pub fn run_simulation(scenario: &Scenario) -> Outcome {
    get_scenario_protocol(scenario).simulate(scenario, Observers::default(), &Signals::default()).unwrap()
}

/// Lists the rule of each violation in an audit's JSON.
pub fn list_violated_rules(audit: &Value) -> Vec<&str> {
    audit["violations"].as_array().unwrap().iter().map(|violation| violation["rule"].as_str().unwrap()).collect()
}
