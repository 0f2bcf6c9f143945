//! Output path collisions, stale results, directory locking, and behaviour under signals and launchers.

use std::{
    fs::{self, File, Permissions},
    io::Write,
    os::unix::fs::{PermissionsExt, symlink},
    process::{Child, Command},
};

use serde_json::Value;

use crate::support::{
    CommandOutput, TestDirectory, create_gildia_command, launch::GILDIA, send_signal, wait_for_output, wait_until,
};

const LONG_SIM_COMMAND: &str = "sim -q --time-limit 30days";

impl TestDirectory {
    /// Returns the sorted names in `directory`, including hidden files, separated by spaces.
    pub fn list_directory(&self, directory: &str) -> String {
        let entries = fs::read_dir(self.resolve_path(directory)).unwrap();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names.join(" ")
    }

    /// Creates and opens a named pipe that is never read.
    pub fn open_fifo(&self, name: &str) -> File {
        self.run_shell(&format!("mkfifo {name}")).assert_exit_code(0);
        File::options().read(true).write(true).open(self.resolve_path(name)).unwrap()
    }

    #[cfg(feature = "mpi")]
    pub fn open_full_fifo(&self, name: &str) -> File {
        let pipe = self.open_fifo(name);
        self.run_shell(&format!("dd if=/dev/zero of={name} oflag=nonblock")).assert_exit_code(1);
        pipe
    }

    fn run_shell(&self, script: &str) -> CommandOutput {
        self.run_command(Command::new("bash").args(["-c", script]).env("GILDIA", GILDIA))
    }

    /// Returns every path in the directory, and every file's checksum.
    fn take_snapshot(&self) -> String {
        self.run_shell("find . | sort; find . -type f -exec cksum {} + | sort").assert_exit_code(0).stdout
    }

    pub fn assert_usage_error_without_changes(&self, command: &str, expected_error: &str) {
        let initial_snapshot = self.take_snapshot();
        self.run_gildia(command).assert_usage_error(expected_error);
        assert_eq!(self.take_snapshot(), initial_snapshot, "{command}");
    }

    fn read_json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read_file(name)).unwrap()
    }

    fn wait_for_trace_events(&self) {
        wait_until("the trace exceeds 500 kB", || {
            self.resolve_path("t/trace.jsonl").metadata().is_ok_and(|metadata| metadata.len() > 500_000)
        });
    }
}

/// Returns the thread count of `child`. A command spawns worker threads only after installing its signal handlers.
pub fn count_threads(child: &Child) -> u32 {
    let ps_output = Command::new("ps").args(["-o", "nlwp=", "-p", &child.id().to_string()]).output().unwrap().stdout;
    String::from_utf8(ps_output).unwrap().trim().parse().unwrap()
}

#[test]
fn output_path_never_overwrites_input_or_other_output() {
    let directory = TestDirectory::new();
    directory.run_gildia("sim --trace t").assert_exit_code(0);
    directory.write_file("s", "old");
    directory.run_shell("ln t/trace.jsonl hard; ln s s2; cp t/trace.jsonl log; mkdir linked").assert_exit_code(0);
    for (target, link) in
        [("t", "to-t"), ("t/new.jsonl", "dangling"), ("later", "to-later"), ("../log", "linked/a.jsonl")]
    {
        symlink(target, directory.resolve_path(link)).unwrap();
    }
    for (command, expected_error) in [
        ("sim --trace A --summary A/trace.jsonl", "part of the trace"),
        ("sim --trace C --summary C/summary.jsonl", "part of the trace"),
        ("sim --trace C --summary C/../C/x.jsonl", "part of the trace"),
        ("sim --trace C --summary C/.gildia.lock", "part of the trace"),
        ("sim --trace A --summary A", "the --trace directory or one of its parents"),
        ("sim --trace A/B --summary A", "the --trace directory or one of its parents"),
        ("sim --trace A --summary nowhere/s", "cannot write there"),
        ("sim --trace t --summary s", "--force"),
        ("sim --trace t --force --summary hard", "part of the trace"),
        ("sim --summary t/trace.jsonl", "holds a trace"),
        ("view t/trace.jsonl -o t/rank-1.jsonl", "part of the trace"),
        ("view t -o to-t/x.jsonl", "part of the trace"),
        ("view to-t -o t/x.jsonl", "part of the trace"),
        ("view t -o dangling", "part of the trace"),
        ("view linked -o log", "part of the trace"),
        ("view log -o ./log", "part of the trace"),
        ("view t -o linked", "is a directory"),
        ("view t -o new/", "is a directory"),
        ("view missing -o s", "cannot read"),
        ("audit t --summary hard", "part of the trace"),
        ("audit missing --summary t/trace.jsonl", "holds a trace"),
        ("sweep -Z 2,3 -o new --plot new", "also the output of -o"),
        ("sweep -Z 2,3 -o s --plot s2", "also the output of -o"),
        ("sweep -Z 2,3 -o later --plot to-later", "also the output of -o"),
        ("sweep -Z 2,3 -o - --plot -", "also the output of -o"),
        ("sweep -Z 2,3 --plot /dev/stdout", "also the output of -o"),
        ("sim -Z 20000 --protocol token --trace J", "at most 16384 thieves"),
    ] {
        directory.assert_usage_error_without_changes(command, expected_error);
    }
    directory.run_gildia("sim --trace new/t --summary new/t/summary.json").assert_exit_code(0);
    assert_eq!(directory.list_directory("new/t"), "summary.json trace.jsonl");
}

#[test]
fn force_removes_only_files_of_one_run() {
    for (setup_script, expected_error) in [
        ("cp other/trace.jsonl t/monday.jsonl", "monday.jsonl is not a trace that gildia wrote"),
        ("touch t/notes.jsonl", "notes.jsonl is not a trace"),
        ("mkfifo t/rank-0.jsonl", "rank-0.jsonl is not a trace"),
        ("echo '{\"gildia_trace\":1,\"thieves\":2}' >t/trace.jsonl", "trace.jsonl is not a trace"),
        ("cp other/trace.jsonl t/rank-0.jsonl", "different runs"),
    ] {
        let directory = TestDirectory::new();
        directory
            .run_shell(&format!("$GILDIA sim --trace t --seed 1 && $GILDIA sim --trace other && {setup_script}"))
            .assert_exit_code(0);
        directory.assert_usage_error_without_changes("sim --trace t --force", expected_error);
    }
    let killed_run_directory = TestDirectory::new();
    for (rank, partial_header) in ["", "{\"gil", "{\"gildia_trace\":1,\"thi", "\0\0\0"].iter().enumerate() {
        killed_run_directory.write_file(&format!("t/rank-{rank}.jsonl"), partial_header);
    }
    killed_run_directory.write_file("t/.gildia.lock", "of a job that was killed long ago");
    killed_run_directory.run_gildia("sim --trace t --force").assert_exit_code(0);
    assert_eq!(killed_run_directory.list_directory("t"), "trace.jsonl");
}

#[test]
fn force_removes_results_of_replaced_run_only() {
    let directory = TestDirectory::new();
    let list_files_after_force = |trace_path: &str| {
        directory.run_gildia(&format!("sim --trace {trace_path} --force --summary t/summary.json")).assert_exit_code(0);
        directory.run_gildia(&format!("audit {trace_path} --summary t/audit.json")).assert_exit_code(0);
        directory.run_gildia(&format!("view {trace_path} -o t/run.html")).assert_exit_code(0);
        directory.run_gildia(&format!("view {trace_path} -o t/kept.html")).assert_exit_code(0);
        directory.run_gildia("sim --trace t --force").assert_exit_code(0);
        directory.list_directory("t")
    };
    assert_eq!(list_files_after_force("t"), "kept.html trace.jsonl");
    assert_eq!(list_files_after_force("other"), "audit.json kept.html run.html summary.json trace.jsonl");
}

#[test]
fn directory_has_one_writer_and_killed_run_leaves_no_stale_summary() {
    for (signal_name, remaining_files) in
        [("INT", "gildia-previous trace.jsonl"), ("KILL", ".gildia.lock .gildia.owner gildia-previous trace.jsonl")]
    {
        let directory = TestDirectory::new();
        directory.run_gildia("sim --trace t --summary s.json").assert_exit_code(0);
        let child = directory.spawn_command(&mut create_gildia_command(&format!(
            "{LONG_SIM_COMMAND} --trace t --force --summary s.json"
        )));
        directory.wait_for_trace_events();
        send_signal("STOP", child.id());
        let concurrent_outputs =
            ["sim --trace t --force", "check --trace t --force"].map(|command| directory.run_gildia(command));
        send_signal(signal_name, child.id());
        send_signal("CONT", child.id());
        wait_for_output(child);
        for output in concurrent_outputs {
            output.assert_usage_error("in use by another run");
        }
        assert_eq!(
            [directory.list_directory("."), directory.list_directory("t")],
            ["s.json.gildia-previous t", remaining_files]
        );
        directory.run_gildia("sim --trace t --force").assert_exit_code(0);
    }
}

#[test]
fn exactly_one_concurrent_run_locks_directory() {
    for _ in 0..10 {
        let directory = TestDirectory::new();
        let children = [(); 4]
            .map(|()| directory.spawn_command(&mut create_gildia_command("sim -q --trace t --summary t/summary.json")));
        let mut exit_codes = children.map(|child| wait_for_output(child).exit_code.unwrap());
        exit_codes.sort();
        assert_eq!(exit_codes, [0, 2, 2, 2]);
        assert_eq!(
            directory.run_gildia("audit t --summary -").assert_exit_code(0).parse_json()["run"],
            directory.read_json("t/summary.json")["run"]
        );
    }
}

#[test]
fn unreadable_trace_overwrites_stale_verdict() {
    let directory = TestDirectory::new();
    directory.write_file("garbled/trace.jsonl", "what?\n");
    for trace_path in ["garbled", "missing"] {
        directory.write_file("audit.json", r#"{"verdict": "pass"}"#);
        directory.run_gildia(&format!("audit {trace_path} --summary audit.json")).assert_usage_error(trace_path);
        let audit_summary = directory.read_json("audit.json");
        assert!(
            audit_summary["verdict"] == "unreadable" && audit_summary["error"].as_str().unwrap().contains(trace_path),
            "{audit_summary}"
        );
    }
}

#[test]
fn passing_check_removes_stale_counterexample() {
    let directory = TestDirectory::new();
    directory.run_gildia("check --fault no-tie-break --trace t").assert_exit_code(1);
    directory
        .run_gildia("check -Z 2 --trace t --force")
        .assert_exit_code(0)
        .assert_stdout_contains("no trace was written");
    assert_eq!(directory.list_directory("t"), "");
}

#[test]
fn failed_write_preserves_old_file_and_leaves_no_temporary_file() {
    let directory = TestDirectory::new();
    directory.run_gildia("sim --trace t").assert_exit_code(0);
    directory.write_file("out", "old");
    // Exceeding the file size limit raises SIGXFSZ. If that signal is ignored, the write fails instead.
    let ulimit_command = "ulimit -c 0 -f 8";
    directory
        .run_shell(&format!("{ulimit_command}; trap '' XFSZ; $GILDIA view t -o out"))
        .assert_usage_error("cannot write there");
    assert_eq!(
        directory.run_shell(&format!("{ulimit_command}; exec $GILDIA export t --format perfetto -o out")).exit_code,
        None
    );
    assert_eq!([directory.read_file("out"), directory.list_directory(".")], ["old", "out t"]);
}

#[test]
fn output_preserves_symlinks_permissions_devices_and_pipes() {
    let directory = TestDirectory::new();
    directory.write_file("real", "old");
    fs::set_permissions(directory.resolve_path("real"), Permissions::from_mode(0o640)).unwrap();
    symlink("real", directory.resolve_path("link")).unwrap();
    directory.run_gildia("sim --trace t --summary link").assert_exit_code(0);
    assert!(directory.resolve_path("link").is_symlink() && directory.read_json("real")["robberies"] == 20);
    assert_eq!(directory.resolve_path("real").metadata().unwrap().permissions().mode() & 0o777, 0o640);

    directory.run_gildia("sweep -Z 2,3 -o /dev/null --plot /dev/null").assert_exit_code(0);
    directory.run_gildia("view t -o /dev/stdout").assert_exit_code(0).assert_stdout_contains("<!doctype html>");
    directory
        .run_shell("mkfifo pipe; cat pipe & $GILDIA sweep -o pipe && wait")
        .assert_exit_code(0)
        .assert_stdout_contains("robberies_per_s");
    directory
        .run_shell("echo mine >log; $GILDIA sweep -o /dev/stdout >>log; $GILDIA sweep -o /dev/fd/3 3>>log")
        .assert_exit_code(0);
    assert!(directory.read_file("log").starts_with("mine\n") && directory.read_file("log").lines().count() == 5);
}

#[test]
fn sim_flushes_trace_on_signal_while_stdout_is_blocked() {
    for (signal_name, exit_code) in [("INT", 130), ("TERM", 143)] {
        let directory = TestDirectory::new();
        let _unread_pipe = directory.open_fifo("pipe");
        let script = format!("exec '{GILDIA}' sim --seed 1 --time-limit 30days --trace t >pipe");
        let mut child = directory.spawn_command(Command::new("bash").args(["-c", &script]));
        wait_until("the trace exceeds 50 kB and the process is blocked", || {
            let has_robbed =
                directory.resolve_path("t/trace.jsonl").metadata().is_ok_and(|metadata| metadata.len() > 50_000);
            has_robbed && directory.run_shell(&format!("ps -o stat= -p {}", child.id())).stdout.starts_with('S')
        });
        let initial_length = directory.read_file("t/trace.jsonl").len();
        send_signal(signal_name, child.id());
        wait_until("the process exits", || child.try_wait().unwrap().is_some());
        wait_for_output(child).assert_exit_code(exit_code);
        assert!(directory.read_file("t/trace.jsonl").len() > initial_length);
        directory.run_gildia("audit t").assert_exit_code(3);
    }
}

#[test]
fn check_returns_no_verdict_on_sigusr1_and_removes_lock_on_sigterm() {
    for (signal_name, exit_code, expected_text) in [("USR1", 3, "NO VERDICT: SIGUSR1"), ("TERM", 143, "Checking")] {
        let directory = TestDirectory::new();
        let child = directory.spawn_command(&mut create_gildia_command("check -Z 8 -N 8 --trace t"));
        wait_until("the search has started", || count_threads(&child) > 1);
        send_signal(signal_name, child.id());
        wait_for_output(child).assert_exit_code(exit_code).assert_stdout_contains(expected_text);
        assert_eq!(directory.list_directory("t"), "");
    }
}

#[test]
fn trace_reading_commands_ignore_sigusr1() {
    let directory = TestDirectory::new();
    directory.run_gildia("sim --trace t").assert_exit_code(0);
    directory.run_shell("mkfifo pipe").assert_exit_code(0);
    for command in ["audit pipe", "view pipe -o out", "export pipe --format shiviz -o out"] {
        let child = directory.spawn_command(&mut create_gildia_command(command));
        // Opening the write end blocks until the command has opened the read end.
        let mut pipe = File::options().write(true).open(directory.resolve_path("pipe")).unwrap();
        send_signal("USR1", child.id());
        pipe.write_all(directory.read_file("t/trace.jsonl").as_bytes()).unwrap();
        drop(pipe);
        wait_for_output(child).assert_exit_code(0);
    }
}

#[test]
fn serial_commands_run_in_slurm_job_step() {
    let directory = TestDirectory::new();
    let run_slurm_task = |rank: &str, command: &str| {
        directory.run_command(create_gildia_command(command).env("SLURM_STEP_NUM_TASKS", "4").env("SLURM_PROCID", rank))
    };
    for rank in ["0", "2"] {
        run_slurm_task(rank, "sim --trace t --force").assert_exit_code(0).assert_stdout_contains("Summary");
        run_slurm_task(rank, "audit t").assert_exit_code(0).assert_stdout_contains("PASS");
        run_slurm_task(rank, "sim --help").assert_exit_code(0).assert_stdout_contains("Usage:");
        run_slurm_task(rank, "sim -P x").assert_usage_error("--desks");
        run_slurm_task(rank, "simm").assert_usage_error("simm");
    }
    run_slurm_task("0", "--help").assert_exit_code(0).assert_stdout_contains("Usage:");
    run_slurm_task("0", "-P x").assert_usage_error("--desks");
}

#[test]
fn control_characters_in_arguments_and_file_names_are_escaped() {
    let directory = TestDirectory::new();
    let name = "a\x1b[2J\x07\nerror: b";
    directory.write_file(&format!("t/{name}.jsonl"), "");
    let missing_path = format!("{name}/s");
    for arguments in [
        &["audit", name][..],
        &["sim", "--trace", "t"],
        &["sim", "--summary", &missing_path],
        &["sim", "--rest-time", name],
        &["sim", name],
        &[name],
    ] {
        // With `CLICOLOR_FORCE`, clap keeps escape sequences, as it does on a terminal.
        let output = create_gildia_command("")
            .args(arguments)
            .current_dir(directory.resolve_path("."))
            .env("CLICOLOR_FORCE", "1")
            .output();
        let stderr = String::from_utf8(output.unwrap().stderr).unwrap();
        assert!(stderr.contains(r"a\u{1b}[2J\u{7}\nerror: b") && !stderr.contains('\x07'), "{stderr}");
    }
    let check_output = directory
        .run_command(create_gildia_command("check --fault no-tie-break --trace").arg(name))
        .assert_exit_code(1);
    assert!(!check_output.stdout.contains('\x1b'));
}
