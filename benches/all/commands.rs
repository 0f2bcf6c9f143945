//! End-to-end time and peak memory of each command on a small and a large input.

use std::process::Command;

use crate::launch::{GILDIA, ZERO_TIMES, create_mpirun_command};
use crate::measure::{capture_stdout, create_gildia_command, measure_time_and_memory, print_table_header};

const COMMANDS: &[&str] = &[
    "sim",
    "sim -q -Z 64 -N 20000",
    "sim -Z 64 -N 20000",
    "sim -q -Z 64 -N 20 --trace small",
    "sim -q -Z 64 -N 1450 --trace large",
    "sim -q -Z 2048 -N 2000",
    "sim -q --protocol token -Z 100000 -N 200000",
    "sim -q --protocol token -Z 1000000 -N 2000000",
    "sim -q --protocol relay -Z 100000 -N 200000",
    "sim -q --protocol relay -Z 1000000 -N 2000000",
    "sim -q --protocol relay -Z 1000 -N 200000 --handling-time 10us",
    "sweep -Z 4,8,16 -D 1..8 --seeds 10 --plot p.svg",
    "sweep -Z 2..64 --protocol classic,token --seeds 4 -N 2000",
    "audit small",
    "audit large",
    "view small -o out",
    "view large -o out",
    "export small --format perfetto -o out",
    "export large --format perfetto -o out",
    "export small --format shiviz -o out",
    "export large --format shiviz --to 20s -o out",
];

const CHECKED_SIZES: [&str; 6] = [
    "-Z 3 -P 2 -D 2 -N 3",
    "-Z 4 -P 4 -D 1 -N 2",
    "-Z 4 -P 2 -D 2 -N 2",
    "-Z 5 -P 2 -D 1 -N 1",
    "-Z 4 -P 2 -D 2 -N 3",
    "-Z 5 -P 4 -D 1 -N 2",
];

pub fn measure_commands() {
    print_table_header("Commands", "command | time | memory");
    let print_row =
        |name: String, [seconds, memory_mib]: [f64; 2]| println!("| `{name}` | {seconds:.2} s | {memory_mib:.0} MiB |");
    for robbery_count in [20, 100_000] {
        for options in ["-q", "", "-q --trace t --force"] {
            let options = format!("-N {robbery_count} {options}");
            print_row(
                format!("mpirun -np 10 gildia $zero {}", options.trim()),
                measure_time_and_memory(&create_mpirun_command(10, &format!("{ZERO_TIMES} {options}"), 600)),
            );
        }
    }
    COMMANDS
        .iter()
        .for_each(|&command| print_row(command.into(), measure_time_and_memory(&create_gildia_command(command))));

    print_table_header("Checks", "sizes | protocol | states | time | memory");
    for sizes in CHECKED_SIZES {
        for protocol in ["classic", "token", "relay"] {
            let [seconds, memory_mib] = measure_time_and_memory(&create_gildia_command(&format!(
                "check {sizes} --protocol {protocol} --time-limit 5m"
            )));
            let report = std::fs::read_to_string("stdout").unwrap();
            let state_count = report.split_once("Explored ").unwrap().1.split(' ').next().unwrap();
            println!("| `{sizes}` | {protocol} | {state_count} | {seconds:.1} s | {memory_mib:.0} MiB |");
        }
    }
}

pub fn measure_page() {
    print_table_header(
        "The page, in headless Chromium with no GPU",
        "run | events | size | opens in | frame: whole run | zoomed in | a step",
    );
    for options in ["-Z 6 -N 20", "-Z 6 -N 10500", "-Z 64 -N 1450"] {
        capture_stdout(&mut create_gildia_command(&format!("sim -q --seed 1 {options} --trace t --force")));
        capture_stdout(&mut create_gildia_command("view t -o run.html"));
        let script_path = concat!(env!("CARGO_MANIFEST_DIR"), "/web/benches/page.mjs");
        print!("| `{options}` | {}", capture_stdout(Command::new("node").args([script_path, "run.html"])));
    }
}

pub fn measure_live_pages() {
    let script_path = concat!(env!("CARGO_MANIFEST_DIR"), "/web/benches/live.mjs");
    print!("{}", capture_stdout(Command::new("node").args([script_path, GILDIA])));
}
