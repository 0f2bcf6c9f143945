//! `gildia sweep`.

use std::collections::HashMap;

use crate::files::count_threads;
use crate::support::{CommandOutput, TestDirectory, create_gildia_command, send_signal, wait_for_output, wait_until};

fn parse_rows(csv: &str) -> Vec<HashMap<String, String>> {
    csv::Reader::from_reader(csv.as_bytes()).deserialize().map(Result::unwrap).collect()
}

#[test]
fn rows_have_deterministic_order_and_match_sim() {
    let directory = TestDirectory::new();
    let rows = parse_rows(
        &directory
            .run_gildia("sweep -Z 40,2..3 --protocol token,classic --assign random --seeds 2 --seed 8")
            .assert_exit_code(0)
            .stdout,
    );
    let order: Vec<String> =
        rows.iter().map(|row| format!("{} {} {}", &row["protocol"][..1], row["thieves"], row["seed"])).collect();
    assert_eq!(order.join(","), "t 40 8,t 40 9,t 2 8,t 2 9,t 3 8,t 3 9,c 40 8,c 40 9,c 2 8,c 2 9,c 3 8,c 3 9");
    let summary = directory.run_gildia("sim -Z 40 -N 1000 --assign random --seed 9 --summary -").parse_json();
    for key in ["messages", "elapsed_s", "house_wait_p99_s", "bound_per_s"] {
        let (csv_value, sim_value) = (rows[7][key].parse::<f64>().unwrap(), summary[key].as_f64().unwrap());
        assert!((csv_value / sim_value - 1.0).abs() < 1e-12, "{key}");
    }
}

#[test]
fn invalid_grid_is_rejected_before_output_is_written() {
    let directory = TestDirectory::new();
    directory.write_file("out.csv", "old");
    for (grid, expected_error) in [
        ("-P 4,1", "--desks is 1"),
        ("-Z 8,4 --slow 5:2", "there is no thief 5"),
        ("-Z 5..2", "2..5"),
        ("-D 1,,2", "--houses"),
        ("-Z 2..2000 -D 1..2000", "at most 1000000"),
        ("-P Z/0", "Z/2"),
        ("--latency 1ms,,2ms", "is not a time"),
        ("--protocol relay --assign random", "none of these protocols"),
        ("-Z 2..4 --plot p.svg --over colour", "use one of thieves"),
        ("-Z 2..4 --plot p.svg --over latency", "give --latency several values"),
        ("-Z 2..4 --plot p.svg --show luck", "invalid value"),
        ("-Z 2..4 --plot p.svg --overlay none.json", "--overlay none.json"),
        ("--plot p.svg", "several values"),
        ("-Z 2..4 --plot nowhere/p.svg", "--plot"),
    ] {
        directory.run_gildia(&format!("sweep {grid} -o out.csv")).assert_usage_error(expected_error);
        assert_eq!(directory.read_file("out.csv"), "old");
    }
}

/// Starts a long sweep over existing output files, and signals it once the CSV has `awaited_row_count` rows.
fn interrupt_sweep(thief_counts: &str, awaited_row_count: usize, signal_name: &str) -> (TestDirectory, CommandOutput) {
    let directory = TestDirectory::new();
    directory.write_file("out.csv", "old\n");
    directory.write_file("p.svg", "old");
    let child = directory.spawn_command(&mut create_gildia_command(&format!(
        "sweep -Z {thief_counts} -N 100000 -o out.csv --plot p.svg"
    )));
    let count_rows =
        || std::fs::read_to_string(directory.resolve_path("out.csv")).map_or(0, |text| parse_rows(&text).len());
    wait_until("the workers have started and the rows are written", || {
        count_threads(&child) > 1 && count_rows() == awaited_row_count
    });
    send_signal(signal_name, child.id());
    (directory, wait_for_output(child))
}

#[test]
fn interrupted_sweep_keeps_rows_and_backs_up_stale_plot() {
    let (directory, output) = interrupt_sweep("2,3,500", 2, "TERM");
    assert_eq!(output.exit_code, None);
    assert_eq!(parse_rows(&directory.read_file("out.csv")).len(), 2);
    assert_eq!(directory.list_directory("."), "out.csv out.csv.gildia-previous p.svg.gildia-previous");
    assert_eq!(directory.read_file("out.csv.gildia-previous"), "old\n");
    directory.run_gildia("sweep -Z 2,3 -o out.csv --plot p.svg").assert_exit_code(0);
    assert_eq!(directory.list_directory("."), "out.csv p.svg");
}

#[test]
fn sigusr1_writes_completed_rows_and_plot() {
    for (thief_counts, completed_row_count) in [("2,500", 1), ("2,3,500", 2)] {
        let (directory, output) = interrupt_sweep(thief_counts, completed_row_count, "USR1");
        assert!(
            output
                .assert_exit_code(0)
                .stderr
                .contains(&format!("after {completed_row_count} of its {} runs", completed_row_count + 1))
        );
        assert_eq!(parse_rows(&directory.read_file("out.csv")).len(), completed_row_count);
        assert!(directory.read_file("p.svg").contains("<polygon"));
    }
}

#[test]
fn sweep_interrupted_before_first_row_preserves_old_files() {
    for (signal_name, exit_code) in [("TERM", None), ("USR1", Some(3))] {
        let (directory, output) = interrupt_sweep("500,501", 0, signal_name);
        assert_eq!(output.exit_code, exit_code);
        assert_eq!([directory.read_file("out.csv"), directory.read_file("p.svg")], ["old\n", "old"]);
    }
}

#[test]
fn simulated_time_overflow_error_identifies_run() {
    let output =
        TestDirectory::new().run_gildia("sweep -N 100000 --robbery-time 30days").assert_usage_error("290 years");
    assert!(output.stderr.contains("6 thieves") && !output.stderr.contains("cannot write"), "{output:?}");
}

#[test]
fn failed_run_has_verdict_in_its_row() {
    let output =
        TestDirectory::new().run_gildia("sweep -Z 4 -D 1,5 --fault skip-house-confirms -N 2").assert_exit_code(1);
    assert_eq!(
        parse_rows(&output.stdout).iter().map(|row| row["verdict"].as_str()).collect::<Vec<_>>(),
        ["house", "pass"]
    );
    assert!(output.stderr.contains("To repeat it: gildia sim -Z 4 -D 1"));
}

#[test]
fn plot_has_one_series_per_configuration() {
    let directory = TestDirectory::new();
    directory.run_gildia("sweep -Z 4,8 -D 1..4 --assign rotate,random --plot p.svg").assert_exit_code(0);
    let svg = directory.read_file("p.svg");
    for text in ["houses, D", "classic, rotate, Z=4", "classic, random, Z=8", "the bound", "Messages per robbery"] {
        assert!(svg.contains(text), "{text}");
    }
}

#[test]
fn default_robbery_count_scales_with_thief_count() {
    let csv = TestDirectory::new().run_gildia("sweep -Z 16,256,4096 --protocol token").assert_exit_code(0).stdout;
    assert!(csv.contains(",fairness,verdict,share_of_bound,"));
    for row in parse_rows(&csv) {
        let [overall_cost, steady_cost] = ["", "steady_"]
            .map(|column_prefix| row[&format!("{column_prefix}messages_per_robbery")].parse::<f64>().unwrap());
        assert!(overall_cost < 30.0 && (overall_cost / steady_cost - 1.0).abs() < 0.15, "{row:?}");
    }
}

#[test]
fn run_without_steady_state_is_not_plotted() {
    let output = TestDirectory::new().run_gildia("sweep -Z 4,256 -N 20 --plot p.svg").assert_exit_code(0);
    assert!(output.stderr.contains("leaves out 1 run"), "{output:?}");
}

#[test]
fn time_options_accept_lists_and_rows_are_reproducible() {
    let directory = TestDirectory::new();
    let time_options = "--paperwork-time 1s,exp:1s --robbery-time 1s..2s --rest-time 0,1s --quarantine-time 0,1s";
    let grid = format!(
        "sweep -Z 3,9 -P Z/2 -D 2Z {time_options} --latency 1ms,0..5ms --handling-time 0,1ms --time-limit 1m,2m"
    );
    let output = directory
        .run_gildia(&format!("{grid} --protocol token,relay --assign random --slow 1:3 --slow 2:0.5"))
        .assert_exit_code(0);
    assert!(output.stdout.contains(",steady_messages_per_robbery,latency,"));
    let rows = parse_rows(&output.stdout);
    let format_sizes =
        |row: &HashMap<String, String>| ["assign", "thieves", "desks", "houses"].map(|field| &row[field][..]).join(" ");
    assert_eq!(
        (rows.len(), format_sizes(&rows[0]), format_sizes(&rows[255])),
        (256, "random 3 2 6".into(), "free 9 4 18".into())
    );
    for row in rows.iter().step_by(37) {
        let columns = "protocol assign thieves desks houses seed latency handling_time paperwork_time robbery_time \
                       rest_time quarantine_time time_limit";
        let options: String =
            columns.split(' ').map(|field| format!(" --{} {}", field.replace('_', "-"), row[field])).collect();
        let slow_options = row["slow"].replace(' ', " --slow ");
        let sim_summary = directory
            .run_gildia(&format!("sim --summary - {options} --slow {slow_options}"))
            .assert_exit_code(0)
            .parse_json();
        assert_eq!(
            [&sim_summary["messages"], &sim_summary["elapsed_s"]].map(|field| field.to_string()),
            [&row["messages"][..], &row["elapsed_s"]]
        );
    }
}

#[test]
fn slow_runs_do_not_block_later_rows() {
    let (directory, _) = interrupt_sweep("500,501,502,2,3", 2, "TERM");
    assert_eq!(
        parse_rows(&directory.read_file("out.csv")).iter().map(|row| &row["thieves"][..]).collect::<Vec<_>>(),
        ["2", "3"]
    );
}

#[test]
fn completed_csv_is_in_grid_order() {
    let directory = TestDirectory::new();
    directory.run_gildia("sweep -Z 300,2 -N 40000 -o out.csv").assert_exit_code(0);
    assert_eq!(
        parse_rows(&directory.read_file("out.csv")).iter().map(|row| &row["thieves"][..]).collect::<Vec<_>>(),
        ["300", "2"]
    );
}

#[test]
fn over_and_show_options_select_plot_axes() {
    let directory = TestDirectory::new();
    let grid = "sweep -Z 4,6,8 -P Z --robbery-time 700ms,exp:700ms --plot p.svg";
    directory
        .run_gildia(&format!("{grid} --seeds 3 --over robbery-time --show fairness,desk_wait_p99_s"))
        .assert_exit_code(0);
    let svg = directory.read_file("p.svg");
    for text in ["robbery time", "exp:700ms", "rotate, Z=6", "Fairness", "Desk wait, p99", "95% confidence"] {
        assert!(svg.contains(text), "{text}");
    }
    assert!(!svg.contains("the bound"));
    directory.run_gildia(grid).assert_exit_code(0);
    assert!(
        directory.read_file("p.svg").contains("robbery=exp:700ms")
            && !directory.read_file("p.svg").contains("confidence")
    );
}
