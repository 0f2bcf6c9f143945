#!/usr/bin/env bash
# Hides clang's headers, which leaves what Debian's libclang1 packages install.
# shellcheck source=tests/cluster/common.sh
source "$(dirname "$0")/common.sh"
enter_namespaces
enter_test_directory
# shellcheck source=scripts/setup.sh
source "$project_directory/scripts/setup.sh"
unset LIBCLANG_PATH

run_test "libclang with its headers is found" has_libclang
for headers in /usr/lib/llvm*/lib/clang /usr/lib/clang; do
  mount -t tmpfs tmpfs "$headers"
done
run_test "libclang without its headers is reported as missing" assert_exit_code 1 has_libclang
print_summary
