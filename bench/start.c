/* Starts and ends, so that the whole job can be timed from outside. */
#include "timing.h"

int main(void) {
    timing_start(MPI_THREAD_SINGLE);
    return MPI_Finalize();
}
