"""What programs and users see of the support for GPUs, with a driver installed and without."""
import ctypes.util
import unittest

from installation import BUILD, MPICC, MPIEXEC, SOURCE, Case, run

INCLUDES = "-D_GNU_SOURCE", f"-I{SOURCE}", f"-I{SOURCE}/tests"
WITH_DRIVER = {"LD_LIBRARY_PATH": str(BUILD / "tests/cuda")}

ASKS = r"""
#include <dlfcn.h>
#include <mpi-ext.h>
#include <stdio.h>
int main(void) {
    int answer = MPIX_Query_cuda_support();
    printf("%d %d %d\n", MPIX_CUDA_AWARE_SUPPORT, answer, dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD) != NULL);
}
"""

FREES_A_FAILED_REQUEST = r"""
#include "gpu/gpu.h"
#include "support/job.h"
int main(void) {
    MPI_Request request;
    gpu_start();
    start_job();
    return_errors();
    MPI_Irecv(gpu_allocate(SORT_DEVICE, 1), 2, MPI_CHAR, 0, 0, WORLD, &request);
    MPI_Request_free(&request);
    MPI_Ssend("ab", 2, MPI_CHAR, 0, 0, WORLD);
    MPI_Finalize();
}
"""

GPU_FOR_FORTRAN = r"""
#include "gpu/gpu.h"
void *make_on_gpu(int count, int first) {
    gpu_start();
    int *memory = gpu_allocate(SORT_DEVICE, count * sizeof(int));
    gpu_fill(memory, count, first, 1);
    return memory;
}
void copy(void *to, const void *from, int count) { gpu_copy(to, from, count * sizeof(int)); }
"""


class Programs(Case):
    def build(self, text):
        program = self.folder / "program"
        self.output_of(MPICC, *INCLUDES, "-o", program, "-xc", "-", "-xnone", input=text)
        return program

    def test_an_installed_driver_is_found_but_not_loaded(self):
        self.assertEqual(self.output_of(self.build(ASKS), variables=WITH_DRIVER), "1 1 0\n")
        self.assertIn("libcuda.so.1 is installed", self.output_of(BUILD / "bin/weft-info", variables=WITH_DRIVER))

    @unittest.skipIf(ctypes.util.find_library("cuda"), "this machine has a driver")
    def test_without_a_driver(self):
        nowhere = {"LD_LIBRARY_PATH": ""}
        self.assertEqual(self.output_of(self.build(ASKS), variables=nowhere), "1 0 0\n")
        self.assertIn("libcuda.so.1 is not installed", self.output_of(BUILD / "bin/weft-info", variables=nowhere))

    def test_the_failure_of_a_freed_request_ends_the_job(self):
        (self.folder / "cuda").symlink_to(BUILD / "tests/cuda")
        result = run(MPIEXEC, "-n", 1, self.build(FREES_A_FAILED_REQUEST))
        self.assertNotEqual(result.returncode, 0)
        self.assertRegex(result.stderr, "had been freed has failed.*CUDA_ERROR_INVALID_VALUE")

    @unittest.skipUnless((BUILD / "bin/mpifort").exists(), "the Fortran bindings are not built")
    def test_fortran_sections(self):
        (self.folder / "cuda").symlink_to(BUILD / "tests/cuda")
        self.output_of("cc", *INCLUDES, "-c", "-o", "gpu.o", "-xc", "-", input=GPU_FOR_FORTRAN, cwd=self.folder)
        self.output_of(BUILD / "bin/mpifort", SOURCE / "tests/gpu/sections.f90", "gpu.o", cwd=self.folder)
        self.assertEqual(self.output_of(MPIEXEC, "-n", 2, self.folder / "a.out"), "")


if __name__ == "__main__":
    unittest.main()
