/* Makes calls whose results MPI fully determines, and prints every rank's results from rank 0. The output must be the
 * same under the judge and under mpirun. */
#include <mpi.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD

enum { MAX_RANKS = 8, REPORT_BYTES = 1 << 16, PROGRAM_COUNT = 20, MESSAGE_COUNT = 40, VALUE_COUNT = 4 * MAX_RANKS };

static int rank, size, input[VALUE_COUNT], output[VALUE_COUNT];
static char report[REPORT_BYTES];

static void record_values(const char *name, const int *values, int count) {
    char *end = report + strlen(report);
    end += sprintf(end, "rank %d %s:", rank, name);
    for (int index = 0; index < count; index++) end += sprintf(end, " %d", values[index]);
    sprintf(end, "\n");
}

/* Records the output of the last collective, and resets both buffers. */
static void record_output(const char *name) {
    record_values(name, output, VALUE_COUNT);
    for (int index = 0; index < VALUE_COUNT; index++) input[index] = 100 * rank + index, output[index] = -rank - index;
}

/* All ranks draw the same list of messages. A receive has a wildcard only where its match is still determined. */
static void run_random_program(unsigned seed, MPI_Comm communicators[2]) {
    struct { int from, to, tag, communicator, is_claimed; } messages[MESSAGE_COUNT];
    int sent[MESSAGE_COUNT], received[MESSAGE_COUNT], send_count = 0, receive_count = 0;
    MPI_Request sends[MESSAGE_COUNT], receives[MESSAGE_COUNT];
    MPI_Status statuses[MESSAGE_COUNT];
    for (int index = 0; index < MESSAGE_COUNT; index++) {
        messages[index].from = rand_r(&seed) % size, messages[index].to = rand_r(&seed) % size;
        messages[index].tag = 10 * messages[index].from + rand_r(&seed) % 3;
        messages[index].communicator = rand_r(&seed) % 2, messages[index].is_claimed = 0;
    }
    int send_step = rand_r(&seed) % MESSAGE_COUNT;
    for (int step = 0; step < MESSAGE_COUNT; step++) {
        for (int index = 0; step == send_step && index < MESSAGE_COUNT; index++) {
            sent[index] = index;
            if (messages[index].from != rank) continue;
            (index % 3 ? MPI_Isend : MPI_Issend)(sent + index, 1, MPI_INT, messages[index].to, messages[index].tag,
                                                 communicators[messages[index].communicator], sends + send_count++);
        }
        int target, first = 0, wildcard = rand_r(&seed) % 3;
        do target = rand_r(&seed) % MESSAGE_COUNT; while (messages[target].is_claimed);
        int from = messages[target].from, to = messages[target].to, tag = messages[target].tag;
        int communicator = messages[target].communicator;
        while (messages[first].is_claimed || messages[first].from != from || messages[first].to != to ||
               messages[first].communicator != communicator || (wildcard != 1 && messages[first].tag != tag))
            first++;
        messages[first].is_claimed = 1;
        if (to != rank) continue;
        MPI_Irecv(received + receive_count, 1, MPI_INT, wildcard == 2 ? MPI_ANY_SOURCE : from,
                  wildcard == 1 ? MPI_ANY_TAG : tag, communicators[communicator], receives + receive_count);
        receive_count++;
    }
    MPI_Waitall(receive_count, receives, statuses);
    for (int index = 0; index < receive_count; index++)
        record_values("received", (int[]){received[index], statuses[index].MPI_SOURCE, statuses[index].MPI_TAG}, 3);
    MPI_Waitall(send_count, sends, statuses);
    MPI_Barrier(WORLD);
}

/* This operation is associative but not commutative. */
static void concatenate_digits(void *left, void *right, int *count, MPI_Datatype *type) {
    (void)type;
    for (int index = 0, *lefts = left, *rights = right; index < *count; index++) {
        for (int rest = rights[index], value = lefts[index]; rest > 0; rest /= 10) {
            if (rest < 10) rights[index] += 10 * value;
            value *= 10;
        }
    }
}

static void call_collectives(void) {
    int counts[MAX_RANKS], own_counts[MAX_RANKS], offsets[MAX_RANKS], byte_offsets[MAX_RANKS], root = size - 1;
    MPI_Datatype types[MAX_RANKS], strided;
    MPI_Request request;
    MPI_Op concatenation;
    for (int peer = 0; peer < size; peer++) {
        counts[peer] = peer % 3, own_counts[peer] = rank % 3, types[peer] = MPI_INT;
        offsets[peer] = 3 * (size - 1 - peer), byte_offsets[peer] = offsets[peer] * sizeof(int);
    }
    MPI_Type_vector(2, 1, 2, MPI_INT, &strided);
    MPI_Type_commit(&strided);
    MPI_Op_create(concatenate_digits, 0, &concatenation);
#define RECORD(call) (call, record_output(#call))
    record_output("start");
    RECORD(MPI_Bcast(output, 2, strided, root, WORLD));
    RECORD(MPI_Gather(input, 2, MPI_INT, output, 1, strided, root, WORLD));
    RECORD(MPI_Gather(rank == root ? MPI_IN_PLACE : input, 2, MPI_INT, output, 2, MPI_INT, root, WORLD));
    RECORD(MPI_Gatherv(input, counts[rank], MPI_INT, output, counts, offsets, MPI_INT, root, WORLD));
    RECORD(MPI_Scatter(input, 1, strided, rank == root ? MPI_IN_PLACE : output, 2, MPI_INT, root, WORLD));
    RECORD(MPI_Scatterv(input, counts, offsets, MPI_INT, output, counts[rank], MPI_INT, root, WORLD));
    RECORD(MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, output, 2, MPI_INT, WORLD));
    RECORD(MPI_Allgatherv(input, counts[rank], MPI_INT, output, counts, offsets, MPI_INT, WORLD));
    RECORD(MPI_Alltoall(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, output, 2, MPI_INT, WORLD));
    RECORD(MPI_Alltoallv(input, counts, offsets, MPI_INT, output, own_counts, offsets, MPI_INT, WORLD));
    RECORD(MPI_Alltoallw(input, counts, byte_offsets, types, output, own_counts, byte_offsets, types, WORLD));
    RECORD(MPI_Reduce(rank == root ? MPI_IN_PLACE : input, output, 3, MPI_INT, MPI_SUM, root, WORLD));
    RECORD(MPI_Allreduce(input, output, 2, MPI_2INT, MPI_MAXLOC, WORLD));
    RECORD(MPI_Allreduce((int[]){rank + 1}, output, 1, MPI_INT, concatenation, WORLD));
    RECORD(MPI_Scan((int[]){rank + 1}, output, 1, MPI_INT, concatenation, WORLD));
    RECORD(MPI_Exscan(input, rank ? output : counts + size, 2, MPI_INT, MPI_MAX, WORLD));
    RECORD(MPI_Reduce_scatter(input, output, counts, MPI_INT, MPI_SUM, WORLD));
    RECORD(MPI_Reduce_scatter_block(input, output, 2, MPI_INT, MPI_BXOR, WORLD));
    MPI_Ialltoall(input, 1, strided, output, 2, MPI_INT, WORLD, &request);
    MPI_Type_free(&strided);
    RECORD(MPI_Wait(&request, MPI_STATUS_IGNORE));
    MPI_Op_free(&concatenation);
}

static void transfer_structs(void) {
    struct record { char letter; double weight; } sent = {'a' + rank, rank + 0.5}, received[2] = {0};
    MPI_Datatype type;
    MPI_Status status;
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, offsetof(struct record, weight)},
                           (MPI_Datatype[]){MPI_CHAR, MPI_DOUBLE}, &type);
    MPI_Type_commit(&type);
    MPI_Sendrecv(&sent, 1, type, (rank + 1) % size, 0, received, 2, type, MPI_ANY_SOURCE, 0, WORLD, &status);
    MPI_Get_count(&status, type, output);
    MPI_Get_elements(&status, type, output + 1);
    output[2] = received[0].letter, output[3] = 2 * received[0].weight, output[4] = received[1].letter;
    record_output("struct");
}

static void record_communicator(const char *name, MPI_Comm communicator) {
    if (communicator != MPI_COMM_NULL) {
        MPI_Comm_rank(communicator, output);
        MPI_Comm_compare(communicator, WORLD, output + 1);
        MPI_Topo_test(communicator, output + 2);
        MPI_Allgather(&rank, 1, MPI_INT, output + 3, 1, MPI_INT, communicator);
        MPI_Comm_free(&communicator);
    }
    record_output(name);
}

static void create_communicators(void) {
    MPI_Comm child;
    MPI_Group world, evens, others, combined;
    MPI_Comm_split(WORLD, rank == 1 ? MPI_UNDEFINED : rank / 3, -rank, &child);
    record_communicator("split", child);
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, -rank, MPI_INFO_NULL, &child);
    record_communicator("split_type", child);
    MPI_Comm_group(WORLD, &world);
    MPI_Group_range_incl(world, 1, (int[][3]){{0, size - 1, 2}}, &evens);
    MPI_Group_difference(world, evens, &others);
    MPI_Group_union(others, evens, &combined);
    MPI_Group_compare(combined, world, output);
    MPI_Group_rank(others, output + 1);
    MPI_Group_translate_ranks(world, 1, &rank, combined, output + 2);
    record_output("groups");
    MPI_Comm_create(WORLD, combined, &child);
    record_communicator("create", child);
    child = MPI_COMM_NULL;
    if (rank % 2 == 0) MPI_Comm_create_group(WORLD, evens, 7, &child);
    record_communicator("create_group", child);
}

static void create_topologies(void) {
    MPI_Comm grid, row, graph;
    int sizes[2] = {0, 0}, index[MAX_RANKS], edges[MAX_RANKS], next = (rank + 1) % size, weight = rank + 5;
    MPI_Dims_create(size, 2, sizes);
    MPI_Cart_create(WORLD, 2, sizes, (int[]){0, 1}, 0, &grid);
    MPI_Cart_get(grid, 2, output, output + 2, output + 4);
    MPI_Cart_shift(grid, 0, 1, output + 6, output + 7);
    MPI_Cart_shift(grid, 1, -1, output + 8, output + 9);
    MPI_Cart_rank(grid, (int[]){0, 5}, output + 10);
    MPI_Cart_coords(grid, size - 1, 2, output + 11);
    record_output("grid");
    MPI_Cart_sub(grid, (int[]){1, 0}, &row);
    record_communicator("subgrid", row);
    for (int node = 0; node < size; node++) index[node] = node + 1, edges[node] = (node + 1) % size;
    MPI_Graph_create(WORLD, size, index, edges, 0, &graph);
    MPI_Graph_neighbors_count(graph, rank, output + 20);
    MPI_Graph_neighbors(graph, rank, 1, output + 21);
    record_communicator("graph", graph);
    MPI_Dist_graph_create(WORLD, 1, &next, (int[]){1}, &rank, &weight, MPI_INFO_NULL, 0, &graph);
    MPI_Dist_graph_neighbors_count(graph, output + 20, output + 21, output + 22);
    MPI_Dist_graph_neighbors(graph, 1, output + 23, output + 24, 1, output + 25, output + 26);
    record_communicator("distributed graph", graph);
}

static void return_errors(void) {
    MPI_Comm communicator;
    MPI_Comm_dup(WORLD, &communicator);
    MPI_Comm_set_errhandler(communicator, MPI_ERRORS_RETURN);
    MPI_Error_class(MPI_Send(input, 1, MPI_INT, size, 0, communicator), output);
    MPI_Error_class(MPI_Send(input, 1, MPI_INT, 0, -5, communicator), output + 1);
    MPI_Error_class(MPI_Send(input, -1, MPI_INT, 0, 0, communicator), output + 2);
    MPI_Error_class(MPI_Bcast(input, 1, MPI_INT, size, communicator), output + 3);
    record_output("errors");
}

int main(int argc, char **argv) {
    static char reports[MAX_RANKS][REPORT_BYTES];
    MPI_Comm communicators[2] = {WORLD};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    MPI_Comm_dup(WORLD, communicators + 1);
    for (unsigned seed = 1; seed <= PROGRAM_COUNT; seed++) run_random_program(seed, communicators);
    call_collectives();
    transfer_structs();
    create_communicators();
    create_topologies();
    return_errors();
    MPI_Gather(report, REPORT_BYTES, MPI_CHAR, reports, REPORT_BYTES, MPI_CHAR, 0, WORLD);
    for (int peer = 0; rank == 0 && peer < size; peer++) fputs(reports[peer], stdout);
    return MPI_Finalize();
}
