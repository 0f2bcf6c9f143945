/* A token ring that writes its lines to a file. It passes, and is broken with "forward_early".
 *   buffered  fprintf, never flushed.
 *   flushed   fprintf and fflush.
 *   append    fopen, fprintf and fclose for each line, on one file for all ranks.
 *   write     write(2), with the newline in a second call.
 *   freopen   printf, after stdout is reopened as a file.
 *   both      each line goes to stdout and to the file, and must count once.
 */
#include "support.h"

static FILE *log_file;

static void write_line(const char *text) {
    if (has_mode("write")) {
        if (write(fileno(log_file), text, strlen(text)) < 0 || write(fileno(log_file), "\n", 1) < 0) abort();
    } else if (has_mode("append")) {
        FILE *shared_file = fopen("all.log", "a");
        fprintf(shared_file, "rank %d %s\n", rank, text);
        fclose(shared_file);
    } else {
        if (!has_mode("freopen")) fprintf(log_file, "rank %d %s\n", rank, text);
        if (has_mode("flushed")) fflush(log_file);
        if (has_mode("freopen") || has_mode("both")) printf("rank %d %s\n", rank, text);
    }
}

int main(int argc, char **argv) {
    char path[32];
    start_mpi(argc, argv);
    snprintf(path, sizeof path, "rank-%d.log", rank);
    log_file = has_mode("freopen") ? freopen(path, "w", stdout) : fopen(path, "w");
    run_token_ring(write_line);
}
