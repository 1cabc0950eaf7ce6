"""A Poisson problem whose discrete solution is known, by GAMG, hypre, MUMPS (which is Fortran) and SuperLU_DIST."""
import itertools
import sys

from petsc4py import PETSc

POINTS = 40
STEP = 1 / (POINTS + 1)
SOLVERS = (("cg", "gamg", None), ("pipecg", "jacobi", None), ("gmres", "hypre", None), ("preonly", "lu", "mumps"),
           ("preonly", "lu", "superlu_dist"))


def point(i, j):
    stencil = PETSc.Mat.Stencil()
    stencil.index = i, j
    return stencil


def assemble():
    """The five-point stencil is exact for x (1 - x) y (1 - y)."""
    grid = PETSc.DMDA().create([POINTS, POINTS], stencil_width=1, stencil_type="star")
    matrix, exact, source = grid.createMatrix(), grid.createGlobalVec(), grid.createGlobalVec()
    with grid.getVecArray(exact) as u, grid.getVecArray(source) as f:
        for i, j in itertools.product(*(range(*bounds) for bounds in grid.getRanges())):
            x, y = (i + 1) * STEP, (j + 1) * STEP
            u[i, j] = x * (1 - x) * y * (1 - y)
            f[i, j] = 2 * STEP**2 * (x * (1 - x) + y * (1 - y))
            for p, q, weight in (i, j, 4), (i - 1, j, -1), (i + 1, j, -1), (i, j - 1, -1), (i, j + 1, -1):
                if 0 <= p < POINTS and 0 <= q < POINTS:
                    matrix.setValueStencil(point(i, j), point(p, q), weight)
    matrix.assemble()
    return matrix, exact, source


def solve(matrix, source, method, preconditioner, package):
    solver = PETSc.KSP().create()
    solver.setOperators(matrix)
    solver.setType(method)
    solver.getPC().setType(preconditioner)
    if package:
        solver.getPC().setFactorSolverType(package)
    solver.setTolerances(rtol=1e-11)
    solution = source.duplicate()
    solver.solve(source, solution)
    assert solver.getConvergedReason() > 0
    solver.destroy()
    return solution


def main():
    assert PETSc.COMM_WORLD.size == int(sys.argv[1])
    matrix, exact, source = assemble()
    for solver in SOLVERS:
        solution = solve(matrix, source, *solver)
        assert (solution - exact).norm(PETSc.NormType.INFINITY) < 1e-9, solver
        assert abs(solution.sum() - (POINTS * (POINTS + 2) * STEP / 6) ** 2) < 1e-7, solver
    print("correct")


main()
