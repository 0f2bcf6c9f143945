#!/usr/bin/env bash
# Installs gildia in each way that the docs give, outside the checkout, and runs it. Also runs scripts/run.
# shellcheck source=tests/cluster/common.sh
source "$(dirname "$0")/common.sh"
enter_test_directory

# An unoptimised build, in a persistent target directory, makes this quick.
export CARGO_TARGET_DIR=$CARGO_TARGET_DIR/installs CARGO_PROFILE_DEV_OPT_LEVEL=0
install_gildia() {
  cargo install --locked --debug --root "$@"
}
run_and_view() {
  timeout 60 "$MPIRUN" -np 4 "$1/bin/gildia" -q -N 5 "${short_times[@]}" --trace "$1/trace" &&
    "$1/bin/gildia" view "$1/trace" -o "$1/run.html" && grep -q 'gildia/main.js' "$1/run.html"
}

# The target directory may hold the archive of an earlier version.
rm -f "$CARGO_TARGET_DIR"/package/gildia-*.crate
run_test "cargo package makes an archive" cargo package --locked --allow-dirty --no-verify --manifest-path "$project_directory/Cargo.toml"
mkdir source
tar -xzf "$CARGO_TARGET_DIR"/package/gildia-*.crate -C source --strip-components 1 --touch
run_test "the archive installs" install_gildia packaged --path source
run_test "it runs under mpirun and writes its page" run_and_view packaged

run_test "cargo install --git works" install_gildia cloned --git "file://$project_directory" gildia
run_test "it runs under mpirun and writes its page" run_and_view cloned

run_test "it installs without MPI" install_gildia plain --path source --no-default-features --features cli
run_test "the build without MPI depends on neither mpi nor bindgen" assert_exit_code 1 grep -E '^(mpi|bindgen|clang)' \
  <(cargo tree --locked --manifest-path source/Cargo.toml --no-default-features --features cli --edges no-dev --prefix none)
run_test "the build without MPI runs sim" plain/bin/gildia sim -q
"$MPICC" source/examples/boat.c -o boat -pthread
run_test "the build without MPI runs judge" timeout 120 plain/bin/gildia judge -n 3 --runs 1 --time-limit 1m --rules source/examples/boat.toml -- ./boat
run_test "the build without MPI rejects the MPI run" assert_exit_code 2 plain/bin/gildia

run_test "the library has none of the command line's dependencies" assert_exit_code 1 grep -E '^(clap|plotters|indicatif|anyhow|csv) ' \
  <(cargo tree --locked --manifest-path source/Cargo.toml --no-default-features --edges no-dev --prefix none)

# The steps of docs/code.md, with this checkout's versions of the libraries.
create_protocol_crate() {
  cargo new mine && cd mine && cp ../source/Cargo.lock . &&
    cargo add gildia --path ../source && cargo add borsh --features derive && cargo add strum@0.27 --features derive &&
    cp ../source/examples/central.rs src/main.rs && cargo run -- check && cd ..
}
run_test "a new crate builds from the example and passes check" create_protocol_crate
sed -i 's/self.office_pair_count < sizes.places()/self.office_pair_count <= sizes.places()/' mine/src/main.rs
run_test "a bug in it is found" assert_exit_code 1 cargo run --manifest-path mine/Cargo.toml -- check -Z 4 -P 2

unset CARGO_PROFILE_DEV_OPT_LEVEL
run_script() {
  timeout 900 "$project_directory/scripts/run" "$@" >run.out
}
run_test "scripts/run builds and runs" run_script -n 5 -N 8 "${short_times[@]}" --trace recorded
run_test "it ends with the verdict" grep '^PASS' run.out
run_test "it prints the path of its page" test -s "$(sed -n '$s/.*browser: //p' run.out)"
DISPLAY='' WAYLAND_DISPLAY='' run_test "with --watch it also runs" run_script --watch -N 4 --latency 1ms "${short_times[@]}" --trace watched </dev/null
run_test "--watch prints the URL" grep -E '^http://127\.0\.0\.1:[0-9]+/[0-9a-f]{32}/$' run.out
run_test "--watch leaves no watcher process" assert_exit_code 1 pgrep -f "$project_directory/gildia watch -- watched"
run_test "scripts/run propagates a usage error" assert_exit_code 2 run_script -P 1
print_summary
