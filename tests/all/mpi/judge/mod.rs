//! `gildia judge`: correct programs pass, faulty programs get a diagnosis, and misbehaving programs are contained.

mod calls;
mod cases;
mod containment;
mod files;
mod grading;
mod replay;
mod verdicts;

use std::{env, fs, process::Command};

use super::acquire_job_lock;
use crate::support::{CommandOutput, TestDirectory, create_gildia_command, get_project_path};

const LOCK_RULES: &str = "[resource.lock]\ncapacity = 1\n\n[[line]]\nmatch = \"I'm in\"\nenter = 'lock'\n\n\
                          [[line]]\nmatch = 'out'\nleave = 'lock'\n";

fn get_compiler_path() -> String {
    env::var("MPICC").unwrap_or("mpicc".into())
}

/// Compiles `source_path` to `./program` in a new directory. Writes `rules`, TOML text or a path, to `rules.toml`.
fn compile_submission(source_path: &str, rules: &str) -> TestDirectory {
    let directory = TestDirectory::new();
    directory.compile_program(source_path, "program", "");
    directory.write_file(
        "rules.toml",
        if rules.ends_with(".toml") { fs::read_to_string(get_project_path(rules)).unwrap() } else { rules.into() },
    );
    directory
}

fn compile_misbehaving_program() -> TestDirectory {
    compile_submission("tests/programs/judge/misbehaving.c", LOCK_RULES)
}

impl TestDirectory {
    fn compile_program(&self, source_path: &str, name: &str, flags: &str) {
        let mut compiler = Command::new(get_compiler_path());
        compiler.arg(get_project_path(source_path)).args(["-g", "-pthread", "-o", name]).args(flags.split_whitespace());
        // The C wrapper also compiles C++, and MPI's own C++ bindings are not needed.
        if source_path.ends_with(".cpp") {
            compiler.args(["-DOMPI_SKIP_MPICXX", "-DMPICH_SKIP_MPICXX", "-lstdc++", "-lm"]);
        }
        self.run_command(&mut compiler).assert_exit_code(0);
    }

    /// Runs the judge with seed 1, unless `arguments` has another one.
    fn run_judge(&self, arguments: &str) -> CommandOutput {
        self.run_judge_with(&[], arguments)
    }

    fn run_judge_with(&self, variables: &[(&str, &str)], arguments: &str) -> CommandOutput {
        let _job_lock = acquire_job_lock();
        let mut command = create_gildia_command(&format!("judge -o out --force --summary s.json --seed 1 {arguments}"));
        self.run_command(command.envs(variables.iter().copied()))
    }

    fn read_summary(&self) -> serde_json::Value {
        serde_json::from_str(&self.read_file("s.json")).unwrap()
    }

    /// Returns the directory of the run that the report shows.
    fn get_reported_run(&self) -> String {
        self.read_summary()["page"].as_str().unwrap().strip_suffix("/run.html").unwrap().into()
    }
}
