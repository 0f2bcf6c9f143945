//! `gildia grade`: the example course, hostile submissions, and resuming.

use std::{fs, os::unix::fs::symlink, process::Command};

use itertools::Itertools;

use super::{LOCK_RULES, get_compiler_path};
use crate::mpi::acquire_job_lock;
use crate::support::{
    CommandOutput, TestDirectory, create_gildia_command, get_project_path, send_signal, wait_for_output, wait_until,
};

/// Rank 0 enters once. A submission replaces the comment.
const PROGRAM: &str = "#include <mpi.h>\n#include <stdio.h>\nint main(void) { int rank; MPI_Init(0, 0); \
                       MPI_Comm_rank(MPI_COMM_WORLD, &rank); if (rank == 0) puts(\"I'm in\\nout\"); /* body */ MPI_Finalize(); }\n";

fn create_grade_command(build: &str, arguments: &str) -> Command {
    let mut command = create_gildia_command("grade -o results --build");
    command.arg(build.replace("mpicc", &get_compiler_path())).args(arguments.split_whitespace());
    command
}

impl TestDirectory {
    fn run_grade(&self, build: &str, arguments: &str) -> CommandOutput {
        let _job_lock = acquire_job_lock();
        self.run_command(&mut create_grade_command(build, arguments))
    }

    /// Returns each row of the CSV as its submission, its verdict and its failed rules in alphabetical order.
    fn read_grades(&self) -> Vec<String> {
        let mut reader = csv::Reader::from_path(self.resolve_path("results/grades.csv")).unwrap();
        let header = reader.headers().unwrap().clone();
        let format_row = |row: csv::StringRecord| {
            let failed_rules = header.iter().zip(&row).filter(|(_, cell)| *cell == "fail").map(|(name, _)| name);
            [&row[0], &row[1]].into_iter().chain(failed_rules.sorted()).join(" ")
        };
        reader.records().map(|row| format_row(row.unwrap())).collect()
    }

    fn write_submission(&self, name: &str, body: &str) {
        self.write_file(&format!("class/{name}/main.c"), PROGRAM.replace("/* body */", body));
        self.write_file("rules.toml", LOCK_RULES);
    }
}

#[test]
fn example_course_gets_its_expected_grades() {
    let table = fs::read_to_string(get_project_path("examples/course/expected.tsv")).unwrap();
    let rows = table.lines().skip(1).map(|row| row.split('\t').collect_tuple::<(_, _, _, _)>().unwrap());
    let assignments = rows.into_group_map_by(|row| row.0);
    assert_eq!(assignments.len(), 4);
    for (assignment, rows) in assignments {
        let (directory, path) = (TestDirectory::new(), get_project_path("examples/course").join(assignment));
        symlink(&path, directory.resolve_path("assignment")).unwrap();
        let submissions = rows.iter().map(|row| format!("assignment/submissions/{}", row.1)).join(" ");
        let build = format!("mpicc -g -I'{}' *.c -o program -pthread", path.display());
        directory
            .run_grade(&build, &format!("-n 5 --runs 16 --rules assignment/rules.toml {submissions} -- ./program"))
            .assert_exit_code(0);
        let format_row = |&(_, name, verdict, rules): &(_, &str, &str, &str)| {
            [name, verdict].into_iter().chain(rules.split(' ').filter(|&rule| rule != "-").sorted()).join(" ")
        };
        assert_eq!(directory.read_grades(), rows.iter().map(format_row).collect_vec());
    }
}

#[test]
fn bad_submission_costs_only_its_row_and_stays_text() {
    let directory = TestDirectory::new();
    let hostile_name = "=1+1,<script>\"x";
    directory.write_submission(hostile_name, "\n#error <script>alert(1)</script>\n");
    directory.write_submission("computes", "for (volatile long count = 0;; count++);");
    directory.write_submission("floods", "for (;;) puts(\"<script>\");");
    directory.write_submission("good", "fputs(\"x\", fopen(\"main.c\", \"w\"));");
    directory.write_submission("own-limit", "if (rank == 1) puts(\"I'm in\\nout\");");
    directory.write_file("class/own-limit/rules.toml", LOCK_RULES.replace("capacity = 1", "capacity = 9"));
    directory.write_submission("own-typo", "");
    directory.write_file("class/own-typo/rules.toml", "[[line]]\nmtach = 'a'");
    for (name, script) in
        [("slow-build", "sleep 1000"), ("noisy-build", "yes"), ("stale", "exit 0"), ("linked", "echo >link")]
    {
        directory.write_submission(name, "");
        directory.write_file(&format!("class/{name}/before.sh"), script);
    }
    directory.compile_program("tests/programs/judge/misbehaving.c", "class/stale/program", "");
    symlink(directory.resolve_path("class/good/main.c"), directory.resolve_path("class/linked/link")).unwrap();
    let hash_files = || directory.run_command(Command::new("sh").args(["-c", "find class -exec cksum {} +"])).stdout;
    let original_files = hash_files();

    let names = [
        hostile_name,
        "computes",
        "floods",
        "good",
        "own-limit",
        "own-typo",
        "slow-build",
        "noisy-build",
        "stale",
        "linked",
    ];
    let paths = names.iter().map(|name| format!("class/{name}")).join(" ");
    let arguments =
        format!("-n 2 --runs 2 --rules rules.toml --build-timeout 10s --real-time-limit 5s {paths} -- ./program");
    directory.run_grade("touch before.sh; . ./before.sh; mpicc *.c -o program", &arguments).assert_exit_code(0);
    let expected = [
        &format!("'{hostile_name} build-failed"),
        "computes inconclusive",
        "floods stuck stuck",
        "good pass",
        "own-limit broken lock",
        "own-typo unrunnable",
        "slow-build build-failed",
        "noisy-build build-failed",
        "stale unrunnable",
        "linked pass",
    ];
    assert_eq!(directory.read_grades(), expected);
    assert_eq!(hash_files(), original_files);
    assert!(
        directory
            .read_file("results/grades.csv")
            .contains("rules.toml:2: the key mtach is unknown: did you mean match?")
    );
    let index = directory.read_file("results/index.html");
    let links = index.split("href=\"").skip(1).map(|text| text.split_once('"').unwrap().0);
    let pages = links.map(|link| directory.read_file(&format!("results/{link}"))).collect_vec();
    assert!(pages.len() == names.len() && pages[0].contains("&lt;script&gt;alert(1)"));
    assert!(pages.iter().chain([&index]).all(|page| !page.contains("<script")));
}

#[test]
fn interrupted_command_resumes_and_changed_submission_is_judged_again() {
    let directory = TestDirectory::new();
    directory.write_submission("a", "");
    directory.write_submission("b", "/* slow */");
    let (log_path, gate_path) = (directory.resolve_path("builds"), directory.resolve_path("gate"));
    let build = format!(
        "echo >>{}; while grep -q slow main.c && ! test -e {}; do sleep 0.1; done; mpicc main.c -o program",
        log_path.display(),
        gate_path.display()
    );
    let arguments = "-n 2 --runs 2 -j 1 --rules rules.toml class/a class/b -- ./program";
    let count_builds = || fs::read(&log_path).map_or(0, |bytes| bytes.len());
    let child = directory.spawn_command(&mut create_grade_command(&build, arguments));
    wait_until("the second build starts", || count_builds() == 2);
    directory.run_grade(&build, arguments).assert_exit_code(2);
    send_signal("INT", child.id());
    wait_for_output(child).assert_exit_code(130);

    directory.write_file("gate", "");
    directory.run_grade(&build, arguments).assert_exit_code(0);
    assert_eq!((count_builds(), directory.read_grades().join(", ")), (3, "a pass, b pass".into()));
    let table = directory.read_file("results/grades.csv");
    directory.run_grade(&build, &arguments.replace("-j 1", "-j 4 --force")).assert_exit_code(0);
    assert_eq!((count_builds(), directory.read_file("results/grades.csv")), (5, table));
    directory.write_submission("a", "return 1;");
    directory.run_grade(&build, arguments).assert_exit_code(0);
    assert_eq!((count_builds(), directory.read_grades().join(", ")), (6, "a crashed crashed, b pass".into()));
}

#[test]
fn foreign_or_misplaced_output_is_refused() {
    let directory = TestDirectory::new();
    directory.write_submission("a", "");
    directory.write_file("results/grades.csv", "the lecturer's own");
    let arguments = "-n 2 --rules rules.toml class/a -- ./program";
    directory.run_grade("true", arguments).assert_usage_error("which grade did not write");
    assert_eq!(directory.read_file("results/grades.csv"), "the lecturer's own");
    directory.run_grade("true", &format!("-o class/a/out {arguments}")).assert_usage_error("inside the submission");
    directory
        .run_grade("true", &format!("class/b {arguments}"))
        .assert_usage_error("cannot read the submission class/b");
}

#[test]
fn printed_rules_file_works_after_two_edits() {
    let directory = TestDirectory::new();
    directory.compile_program("examples/boat.c", "program", "");
    let report = directory.run_judge("-n 3 --runs 1 -- ./program").assert_exit_code(3).stdout;
    let template = &report[report.find("# Save the rest").unwrap()..];
    directory.write_file("rules.toml", template);
    directory
        .run_judge("-n 3 --runs 1 --rules rules.toml -- ./program")
        .assert_stdout_contains("nobody enters section");
    directory.write_file(
        "rules.toml",
        template
            .replacen("# enter", "enter", 1)
            .replacen("# enter", "leave", 1)
            .replace("capacity = 1", "capacity = 3"),
    );
    directory
        .run_judge("-n 3 --runs 1 --rules rules.toml -- ./program")
        .assert_exit_code(0)
        .assert_stdout_contains("messages for an entry");
}
