//! An earlier result is deleted only after its replacement is complete, and foreign files are never deleted.

use std::{fs, os::unix::fs::symlink, process::Command};

use crate::support::{
    TestDirectory, create_gildia_command, get_project_path, send_signal, wait_for_output, wait_until,
};

const LONG_SIM_COMMAND: &str = "sim -q --time-limit 30days --trace t --force --summary s.json";

fn wait_for_large_trace(directory: &TestDirectory) {
    wait_until("the trace exceeds 500 kB", || {
        directory.resolve_path("t/trace.jsonl").metadata().is_ok_and(|metadata| metadata.len() > 500_000)
    });
}

#[test]
fn interrupted_runs_keep_last_finished_result_until_one_finishes() {
    let directory = TestDirectory::new();
    directory.run_gildia("sim --trace t --summary s.json").assert_exit_code(0);
    directory.run_gildia("view t -o t/run.html").assert_exit_code(0);
    let (old_summary, old_trace) = (directory.read_file("s.json"), directory.read_file("t/trace.jsonl"));
    for (seed, signal_name) in [(1001, "INT"), (1002, "KILL")] {
        let child = directory.spawn_command(&mut create_gildia_command(&format!("{LONG_SIM_COMMAND} --seed {seed}")));
        let has_new_seed = |trace: Vec<u8>| String::from_utf8_lossy(&trace).contains(&format!("\"seed\":{seed}}}"));
        wait_until("the trace has the new seed", || {
            fs::read(directory.resolve_path("t/trace.jsonl")).is_ok_and(has_new_seed)
        });
        wait_for_large_trace(&directory);
        send_signal(signal_name, child.id());
        wait_for_output(child);
        assert_eq!(
            [directory.list_directory("."), directory.list_directory("t/gildia-previous")],
            ["s.json.gildia-previous t", "run.html trace.jsonl"]
        );
        assert_eq!(directory.read_file("s.json.gildia-previous"), old_summary);
        assert_eq!(directory.read_file("t/gildia-previous/trace.jsonl"), old_trace);
    }
    assert_eq!(directory.list_directory("t/gildia-previous-2"), "trace.jsonl");
    directory.run_gildia("audit t/gildia-previous").assert_exit_code(0);
    directory.write_file("t/gildia-previous/notes.txt", "mine");
    directory.run_gildia("sim --trace t --force --summary s.json").assert_exit_code(0);
    assert_eq!(
        [directory.list_directory("."), directory.list_directory("t/gildia-previous")],
        ["s.json t", "notes.txt"]
    );
    assert_eq!(directory.list_directory("t"), "gildia-previous trace.jsonl");
}

#[test]
fn check_without_verdict_keeps_old_counterexample() {
    let directory = TestDirectory::new();
    directory.run_gildia("check --fault no-tie-break --trace t").assert_exit_code(1);
    directory.run_gildia("check -Z 7 -N 4 --time-limit 10ms --trace t --force").assert_exit_code(3);
    assert_eq!(
        [directory.list_directory("t"), directory.list_directory("t/gildia-previous")],
        ["gildia-previous", "moves.txt trace.jsonl"]
    );
    directory.assert_usage_error_without_changes("sim --trace t", "--force");
}

#[test]
fn unreadable_trace_keeps_old_verdict_as_backup() {
    let directory = TestDirectory::new();
    directory.write_file("audit.json", "old");
    for _ in 0..2 {
        directory.run_gildia("audit missing --summary audit.json").assert_usage_error("missing");
        assert_eq!(directory.read_file("audit.json.gildia-previous"), "old");
    }
}

#[test]
fn result_with_existing_backup_gets_numbered_backup() {
    let directory = TestDirectory::new();
    for content in ["first", "second"] {
        directory.write_file("audit.json", content);
        directory.run_gildia("audit missing --summary audit.json").assert_usage_error("missing");
    }
    assert_eq!(directory.read_file("audit.json.gildia-previous"), "first");
    assert_eq!(directory.read_file("audit.json.gildia-previous-2"), "second");
    directory.run_gildia("sim --summary audit.json").assert_exit_code(0);
    assert_eq!(directory.list_directory("."), "audit.json");
}

#[test]
fn game_without_moves_keeps_old_counterexample() {
    let directory = TestDirectory::new();
    directory.run_gildia("check --fault no-tie-break --trace t").assert_exit_code(1);
    let old_script = directory.read_file("t/moves.txt");
    let child = directory.spawn_command(&mut create_gildia_command("play --trace t --force"));
    wait_until("the game is saved", || {
        directory.resolve_path("t/gildia-previous").exists() && directory.resolve_path("t/moves.txt").exists()
    });
    send_signal("TERM", child.id());
    wait_for_output(child);
    assert_eq!(directory.read_file("t/gildia-previous/moves.txt"), old_script);
}

#[test]
fn lock_owned_by_another_host_is_not_treated_as_stale() {
    let directory = TestDirectory::new();
    let child = directory.spawn_command(&mut create_gildia_command(LONG_SIM_COMMAND));
    wait_for_large_trace(&directory);
    send_signal("KILL", child.id());
    wait_for_output(child);
    let owner = directory.read_file("t/.gildia.owner");
    let container_owner = owner.replace("\"host\":\"", "\"host\":\"other-");
    for foreign_owner in [&container_owner, &owner] {
        directory.write_file("t/.gildia.owner", foreign_owner.replace("\"boot_id\":\"", "\"boot_id\":\"other-"));
        directory.assert_usage_error_without_changes("sim --trace t --force", "delete t/.gildia.*");
    }
    directory.write_file("t/.gildia.owner", container_owner);
    directory.run_gildia("sim --trace t --force").assert_exit_code(0);
}

#[test]
fn force_does_not_follow_symlinks() {
    let directory = TestDirectory::new();
    directory.run_gildia("sim --trace t --summary mine.json").assert_exit_code(0);
    directory.run_gildia("sim --trace other").assert_exit_code(0);
    symlink("../other", directory.resolve_path("t/gildia-previous")).unwrap();
    directory.assert_usage_error_without_changes("sim --trace t --force", "gildia-previous is not a directory");
    fs::remove_file(directory.resolve_path("t/gildia-previous")).unwrap();
    symlink("../mine.json", directory.resolve_path("t/summary.json")).unwrap();
    directory.run_gildia("sim --trace t --force").assert_exit_code(0);
    assert!(directory.read_file("t/summary.json").contains("robberies"));
}

#[test]
fn trace_file_is_not_overwritten_under_any_name() {
    let directory = TestDirectory::new();
    directory.run_gildia("sim --trace t").assert_exit_code(0);
    directory.write_file("sub/saved.json", format!("\u{feff}\r\n{}", directory.read_file("t/trace.jsonl")));
    for command in ["export t --format perfetto -o", "view t -o", "sim --summary", "sweep -o"] {
        directory.assert_usage_error_without_changes(&format!("{command} sub/saved.json"), "holds a trace");
    }
    for _ in 0..2 {
        directory.run_gildia("export t --format perfetto -o sub/export.json").assert_exit_code(0);
    }
}

#[test]
fn play_rejects_overwriting_input_script() {
    let directory = TestDirectory::new();
    directory.run_gildia("check --fault no-tie-break --trace found").assert_exit_code(1);
    symlink("found/moves.txt", directory.resolve_path("link.txt")).unwrap();
    for script in ["found/moves.txt", "link.txt"] {
        directory.assert_usage_error_without_changes(
            &format!("play --script {script} --trace found --force"),
            "another input",
        );
    }
}

/// Creates a gildia command in which `flock` fails with ENOSYS.
fn create_command_without_flock(directory: &TestDirectory, arguments: &str) -> Command {
    if !directory.resolve_path("no-flock.so").exists() {
        let source = get_project_path("tests/programs/files/no_flock.c");
        directory
            .run_command(Command::new("cc").arg(source).args(["-shared", "-fPIC", "-o", "no-flock.so"]))
            .assert_exit_code(0);
    }
    let mut command = create_gildia_command(arguments);
    command.env("LD_PRELOAD", directory.resolve_path("no-flock.so"));
    command
}

#[test]
fn directory_has_one_writer_without_flock() {
    let directory = TestDirectory::new();
    let child = directory.spawn_command(&mut create_command_without_flock(&directory, LONG_SIM_COMMAND));
    wait_for_large_trace(&directory);
    send_signal("STOP", child.id());
    let owner = directory.read_file("t/.gildia.owner");
    let concurrent_commands = [
        create_command_without_flock(&directory, "sim --trace t --force"),
        create_gildia_command("sim --trace t --force"),
    ];
    let outputs = concurrent_commands.map(|mut command| directory.run_command(&mut command));
    send_signal("KILL", child.id());
    wait_for_output(child);
    assert!(owner.contains("\"has_flock\":false"), "{owner}");
    for output in outputs {
        output.assert_usage_error("in use by another run (process ");
    }

    // Without `flock`, a dead owner is detectable only on the owner's host.
    directory.write_file("t/.gildia.owner", owner.replace("\"host\":\"", "\"host\":\"other-"));
    directory
        .run_command(&mut create_command_without_flock(&directory, "sim --trace t --force"))
        .assert_usage_error("delete t/.gildia.*");
    directory.write_file("t/.gildia.owner", owner);
    directory.run_command(&mut create_command_without_flock(&directory, "sim --trace t --force")).assert_exit_code(0);
    assert_eq!(directory.list_directory("t"), "trace.jsonl");
}

#[test]
fn exactly_one_concurrent_run_succeeds_without_flock() {
    let directory = TestDirectory::new();
    for iteration in 0..10 {
        let children = [(); 4].map(|()| {
            directory
                .spawn_command(&mut create_command_without_flock(&directory, &format!("sim -q --trace t{iteration}")))
        });
        let mut exit_codes = children.map(|child| wait_for_output(child).exit_code.unwrap());
        exit_codes.sort();
        assert_eq!(exit_codes, [0, 2, 2, 2]);
        directory.run_gildia(&format!("audit t{iteration}")).assert_exit_code(0);
    }
}
