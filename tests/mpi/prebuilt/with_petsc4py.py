"""Solves Poisson's equation on a distributed grid: by iteration, and with MUMPS, in Fortran."""

from petsc4py import PETSc

SIDE = 24
grid = PETSc.DMDA().create([SIDE, SIDE], stencil_width=1)
matrix = grid.createMatrix()
(left, right), (bottom, top) = grid.getRanges()


def point(i, j):
    stencil = PETSc.Mat.Stencil()
    stencil.index = (i, j)
    return stencil


for j in range(bottom, top):
    for i in range(left, right):
        matrix.setValueStencil(point(i, j), point(i, j), 4.0)
        for x, y in ((i - 1, j), (i + 1, j), (i, j - 1), (i, j + 1)):
            if 0 <= x < SIDE and 0 <= y < SIDE:
                matrix.setValueStencil(point(i, j), point(x, y), -1.0)
matrix.assemble()

solution, load = matrix.createVecs()
load.set(1.0)
for method, preconditioner in (("cg", "jacobi"), ("gmres", "asm"), ("preonly", "lu")):
    solver = PETSc.KSP().create()
    solver.setOperators(matrix)
    solver.setType(method)
    solver.getPC().setType(preconditioner)
    if preconditioner == "lu":
        solver.getPC().setFactorSolverType("mumps")
    solver.setTolerances(rtol=1e-12)
    solver.solve(load, solution)
    assert solver.getConvergedReason() > 0
    # Libraries add in different orders, so the last digits differ.
    PETSc.Sys.Print(f"{method} {solution.norm():.6g} {solution.max()[1]:.6g}")
