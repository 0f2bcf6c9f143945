//! Judges each row of tests/programs/judge/cases/expected.tsv.

use std::collections::HashSet;
use std::fs;

use itertools::Itertools;

use crate::mpi::get_python_path;
use crate::support::{TestDirectory, get_project_path};

const CASES_DIRECTORY: &str = "tests/programs/judge/cases";

#[test]
fn each_case_has_its_expected_verdict() {
    let table = fs::read_to_string(get_project_path(CASES_DIRECTORY).join("expected.tsv")).unwrap();
    let (directory, mut built_programs, mut mismatches) = (TestDirectory::new(), HashSet::new(), Vec::new());
    assert!(table.lines().count() > 35);
    for row in table.lines().skip(1) {
        let fields = row.split('\t').map(|field| if field == "-" { "" } else { field });
        let (file, rank_count, arguments, rules, flags, expected_verdicts, text) = fields.collect_tuple().unwrap();
        let source_path = format!("{CASES_DIRECTORY}/{file}");
        let mut program = format!("./{file}{}.out", flags.replace(' ', ""));
        if file.ends_with(".py") {
            program = format!("{} {}", get_python_path(), get_project_path(&source_path).display());
        } else if built_programs.insert(program.clone()) {
            directory.compile_program(&source_path, &program, &format!("-O1 {flags}"));
        }
        let rules_path = get_project_path(CASES_DIRECTORY).join(rules);
        let output = directory
            .run_judge(&format!("-n {rank_count} --rules {} --runs 8 -- {program} {arguments}", rules_path.display()));
        let summary = directory.read_summary();
        let verdict = summary["verdict"].as_str().unwrap();
        let is_expected = |expected| {
            expected == verdict || (expected == "warning" && verdict == "pass" && summary["warnings"][0].is_string())
        };
        if !expected_verdicts.split('|').any(is_expected) || !output.stdout.contains(text) {
            mismatches.push(format!("{row}\n{}{}", output.stdout, output.stderr));
        } else if directory.run_gildia(&format!("audit {}", directory.get_reported_run())).exit_code != output.exit_code
        {
            mismatches.push(format!("{row}\nthe audit of its trace has another verdict"));
        }
    }
    assert!(mismatches.is_empty(), "{}", mismatches.join("\n"));
}
