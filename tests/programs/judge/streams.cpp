// Prints with an unsynchronized cout, which would keep its lines until the end.
#include <mpi.h>

#include <chrono>
#include <future>
#include <iostream>
#include <thread>

int main(int argc, char **argv) {
    std::ios::sync_with_stdio(false);
    std::cout << "early\n";
    MPI_Init(&argc, &argv);
    std::this_thread::sleep_for(std::chrono::hours(1));
    std::promise<void> promise;
    promise.get_future().wait_for(std::chrono::hours(1));
    std::cout << "number " << 1 << '\n';
    int value = 0;
    MPI_Sendrecv_replace(&value, 1, MPI_INT, 0, 1, 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    std::cerr << "done" << std::endl;
    return MPI_Finalize();
}
