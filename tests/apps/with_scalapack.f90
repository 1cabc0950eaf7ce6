! An LU solve and the eigenvalues of the matrix min(i, j), both of which are known in closed form.
program with_scalapack
  implicit none
  integer, parameter :: n = 200, block = 16
  real(8), parameter :: pi = acos(-1d0)
  integer, external :: numroc, indxl2g
  integer :: rank, ranks, expected_ranks, grid, grid_rows, grid_columns, row, column, rows, columns
  integer :: matrix_layout(9), vector_layout(9), info, i, j, global_i, global_j
  integer, allocatable :: pivots(:)
  real(8), allocatable :: reversed(:, :), symmetric(:, :), vector(:), work(:)
  real(8) :: eigenvalues(n), errors(2), unused(1)
  character(8) :: argument

  call get_command_argument(1, argument)
  read (argument, *) expected_ranks
  call blacs_pinfo(rank, ranks)
  if (ranks /= expected_ranks) error stop 'wrong number of ranks'
  grid_rows = merge(2, ranks, ranks == 4)
  grid_columns = ranks / grid_rows
  call blacs_get(-1, 0, grid)
  call blacs_gridinit(grid, 'R', grid_rows, grid_columns)
  call blacs_gridinfo(grid, grid_rows, grid_columns, row, column)
  rows = numroc(n, block, row, 0, grid_rows)
  columns = numroc(n, block, column, 0, grid_columns)
  allocate (reversed(rows, columns), symmetric(rows, columns), vector(rows), pivots(rows + block), work(20 * n * n))
  call descinit(matrix_layout, n, n, block, block, 0, 0, grid, rows, info)
  call descinit(vector_layout, n, 1, block, block, 0, 0, grid, rows, info)

  ! Reversing the rows forces pivoting. The right-hand side holds the rows' sums, so the solution is all ones.
  do i = 1, rows
    global_i = indxl2g(i, block, row, 0, grid_rows)
    do j = 1, columns
      global_j = indxl2g(j, block, column, 0, grid_columns)
      symmetric(i, j) = min(global_i, global_j)
      reversed(i, j) = min(n + 1 - global_i, global_j)
    end do
    vector(i) = sum([(min(n + 1 - global_i, j), j = 1, n)])
  end do

  call pdgesv(n, 1, reversed, 1, 1, matrix_layout, pivots, vector, 1, 1, vector_layout, info)
  if (info /= 0) error stop 'pdgesv failed'
  errors(1) = merge(sum(abs(vector - 1)), 0d0, column == 0)
  call pdsyev('N', 'U', n, symmetric, 1, 1, matrix_layout, eigenvalues, unused, 1, 1, matrix_layout, work, &
              size(work), info)
  if (info /= 0) error stop 'pdsyev failed'
  errors(2) = sum([(abs(eigenvalues(n + 1 - i) * 4 * sin((2 * i - 1) * pi / (4 * n + 2))**2 - 1), i = 1, n)])
  call dgsum2d(grid, 'A', ' ', 2, 1, errors, 2, -1, -1)
  if (.not. all(errors < 1d-7)) error stop 'wrong answer'

  print '(a)', 'correct'
  call blacs_gridexit(grid)
  call blacs_exit(0)
end program
