/* Computes pi with MPI, each rank summing its share of an integral.
 *
 *   mpicc -o mpi_pi examples/mpi_pi.c
 *   gorun -np 4 -H node1:2,node2:2 ./mpi_pi
 */
#include <mpi.h>
#include <stdio.h>

enum { SLICES = 1000000 };

int main(int argc, char **argv) {
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    double share = 0, pi;
    for (int slice = rank; slice < SLICES; slice += size) {
        double x = (slice + 0.5) / SLICES;
        share += 4 / (1 + x * x) / SLICES;
    }
    MPI_Allreduce(&share, &pi, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);

    char host[MPI_MAX_PROCESSOR_NAME];
    int length;
    MPI_Get_processor_name(host, &length);
    printf("rank %d of %d on %s: pi is %.8f\n", rank, size, host, pi);
    return MPI_Finalize();
}
