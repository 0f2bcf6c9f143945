/* A token ring in C++, with random sleeps from std::random_device and lines that std::cout writes in pieces.
 *   condition      pass: the main thread waits for the listener on a std::condition_variable.
 *   timed          pass: likewise, with wait_for in a loop.
 *   future         pass: std::async receives each token.
 *   atomic         pass: the main thread yields until a std::atomic changes.
 *   no_predicate   stuck: the wait has no predicate, so a notification that precedes it is lost.
 *   forward_early  broken: the token is sent before the work.
 */
#define OMPI_SKIP_MPICXX 1
#include <mpi.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <future>
#include <iostream>
#include <mutex>
#include <random>
#include <string>
#include <thread>

constexpr int ROUND_COUNT = 8;
static std::mutex mutex;
static std::condition_variable token_arrived;
static std::atomic<int> token_count;

static void receive_token() {
    MPI_Recv(nullptr, 0, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    std::lock_guard<std::mutex> lock(mutex);
    token_count++;
    token_arrived.notify_one();
}

static void wait_for_token(const std::string &mode, int round) {
    auto has_token = [round] { return token_count > round; };
    if (mode == "future") return std::async(std::launch::async, receive_token).get();
    if (mode == "atomic") while (!has_token()) std::this_thread::yield();
    std::unique_lock<std::mutex> lock(mutex);
    if (mode == "no_predicate") token_arrived.wait(lock);
    else if (mode == "timed") while (!token_arrived.wait_for(lock, std::chrono::milliseconds(200), has_token)) {}
    else token_arrived.wait(lock, has_token);
}

int main(int argc, char **argv) {
    int provided, rank, size;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    const std::string mode = argv[1];
    std::random_device device;
    std::mt19937 generator(device());
    std::uniform_int_distribution<int> milliseconds(100, 1000);
    token_count = rank == 0;
    std::thread listener([&] {
        for (int round = rank == 0; round < ROUND_COUNT && mode != "future"; round++) receive_token();
    });
    for (int round = 0; round < ROUND_COUNT; round++) {
        int turn = round * size + rank, next = turn + 1 < ROUND_COUNT * size ? (rank + 1) % size : MPI_PROC_NULL;
        std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds(generator)));
        if (turn > 0) wait_for_token(mode, round);
        std::cout << "rank " << rank << " is inside" << std::flush << " the section" << std::endl;
        if (mode == "forward_early") MPI_Send(nullptr, 0, MPI_INT, next, 0, MPI_COMM_WORLD);
        std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds(generator)));
        std::cout << "rank " << rank << " has left" << " the section" << '\n';
        if (mode != "forward_early") MPI_Send(nullptr, 0, MPI_INT, next, 0, MPI_COMM_WORLD);
    }
    listener.join();
    MPI_Finalize();
}
