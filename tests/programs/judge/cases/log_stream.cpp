/* A token ring that writes its lines to an std::ofstream. It passes, and is broken with "forward_early".
 *   newline  lines end in "\n", and stay in the stream's buffer.
 *   endl     lines end in std::endl, which flushes them.
 */
#include "support.h"
#include <fstream>
#include <string>

static std::ofstream log_stream;

static void write_line(const char *text) {
    log_stream << "rank " << rank << ' ' << text;
    if (has_mode("endl")) log_stream << std::endl;
    else log_stream << "\n";
}

int main(int argc, char **argv) {
    start_mpi(argc, argv);
    log_stream.open("rank-" + std::to_string(rank) + ".log");
    run_token_ring(write_line);
}
