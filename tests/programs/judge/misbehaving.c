/* Two or more ranks that pass a token around a ring, while rank 1 misbehaves as its argument says. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/times.h>
#include <time.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? 0 : (printf("failed: %s\n", #condition), MPI_Abort(MPI_COMM_WORLD, 1)))

static volatile long counter;
static char *volatile block;

static void start_daemon(void) {
    if (fork() != 0) return;
    setsid();
    if (fork() > 0) _exit(0);
    for (;;) pause();
}

static int recurse(int depth) { return counter ? 0 : recurse(depth + 1) + depth; }

static void print_file(const char *path) {
    char text[80];
    FILE *file = fopen(path, "r");
    CHECK(file && fscanf(file, "%79s", text) == 1 && fclose(file) == 0);
    printf(" %s", text);
}

static void write_files(void) {
    FILE *input = fopen("input.txt", "a");
    CHECK(input && fputs("+1", input) >= 0 && fclose(input) == 0);
    CHECK(remove("obsolete.txt") == 0 && access("obsolete.txt", F_OK) != 0);
    CHECK(mkdir("logs", 0777) == 0);
    FILE *log = fopen("logs/new.tmp", "wx");
    CHECK(log && fputs("created", log) >= 0 && fclose(log) == 0 && rename("logs/new.tmp", "logs/new.txt") == 0);
    CHECK(system("mkdir -p logs/child && echo child >> logs/child/log.txt") == 0);
    printf("files:");
    print_file("./logs/../input.txt");
    print_file("logs/new.txt");
    print_file("logs/child/log.txt");
    puts("");
}

static void exhaust_resources(const char *fault) {
    static char zeros[1 << 20];
    while (!strcmp(fault, "floods")) puts("spam, spam, spam, spam, spam, spam, spam, spam, spam, spam, spam, spam");
    while (!strcmp(fault, "floods-numbers")) printf("spam, spam, spam, spam, spam, spam, spam, spam %ld\n", counter++);
    while (!strcmp(fault, "allocates")) block = memset(malloc(sizeof zeros), 1, sizeof zeros);
    if (!strcmp(fault, "fills-disk"))
        for (FILE *file = fopen("large", "w");; counter++) fwrite(zeros, 1, sizeof zeros, file);
    if (!strcmp(fault, "overflows-stack")) recurse(0);
    if (!strcmp(fault, "spins"))
        while (!counter) {}
    if (!strcmp(fault, "forks") || !strcmp(fault, "forks-and-counts")) start_daemon();
    for (int count = 0; !strcmp(fault, "forks-many") && count < 600; count++)
        if (fork() == 0) pause();
    if (strstr(fault, "counts") || !strcmp(fault, "forks-many"))
        for (;;) counter++;
}

static void inject_fault(const char *fault) {
    char line[80];
    exhaust_resources(fault);
    if (!strcmp(fault, "reads") && fgets(line, sizeof line, stdin)) abort();
    if (!strcmp(fault, "crashes")) {
        printf("last \033[2J\a<b>words</b>\n");
        raise(SIGSEGV);
    }
    if (!strcmp(fault, "corrupts-heap")) {
        block = malloc(2000);
        memset(block - 16, 0x41, 3000);
        free(block);
    }
    if (!strcmp(fault, "kills-group")) kill(0, SIGKILL);
    if (!strcmp(fault, "aborts")) MPI_Abort(MPI_COMM_WORLD, 7);
    if (!strcmp(fault, "fails")) exit(3);
    if (!strcmp(fault, "hangs")) MPI_Recv(line, 1, MPI_CHAR, 0, 5, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (!strcmp(fault, "sleeps")) sleep(200);
    if (!strcmp(fault, "writes-files")) write_files();
    if (!strcmp(fault, "reads-entropy") && fread(line, 1, 8, fopen("/dev/urandom", "r")) == 8)
        printf("entropy %d %d %d %d\n", line[0], line[1], line[2], line[3]);
    if (!strcmp(fault, "prints-addresses"))
        printf("%p %p %d %ld\n", (void *)line, malloc(100), getpid(), (long)time(NULL));
    struct tms usage;
    clock_t deadline = times(&usage) + 5 * sysconf(_SC_CLK_TCK);
    while (!strcmp(fault, "computes") && times(&usage) < deadline) {}
}

int main(int argc, char **argv) {
    int rank, size, token = 0, is_late = !strcmp(argv[1], "prints-late");
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    signal(SIGINT, SIG_IGN);
    signal(SIGTERM, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    if (!strcmp(argv[1], "shares-memory")) {
        MPI_Win window;
        void *memory;
        MPI_Win_allocate_shared(4, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &window);
    }
    for (int round = 0;; round++) {
        if (rank == 1 && round == 2) inject_fault(argv[1]);
        if (rank > 0 || round > 0)
            MPI_Recv(&token, 1, MPI_INT, (rank + size - 1) % size, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        printf("round %d: I'm in\n", round);
        sleep(1);
        if (!is_late) puts("out");
        MPI_Send(&token, 1, MPI_INT, (rank + 1) % size, 0, MPI_COMM_WORLD);
        if (is_late) {
            /* Compute without blocking while the next rank is already in. */
            for (clock_t deadline = clock() + CLOCKS_PER_SEC / 30; clock() < deadline;) {}
            puts("out");
        }
    }
}
