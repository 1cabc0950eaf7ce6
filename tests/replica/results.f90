! Fortran's own ways with files, clocks and random numbers, for test_files.py.
program results
  use mpi_f08
  implicit none
  integer :: rank, step, unit, value, ticks
  real :: drawn, spent
  character(len=20) :: name
  logical :: exists

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  write (name, '(a, i0)') 'rank', rank
  do step = 1, 6
    open (newunit=unit, file=trim(name)//'.log', position='append')
    write (unit, '(a, i0)') 'step ', step
    close (unit)
    open (newunit=unit, file=trim(name)//'.state', form='unformatted', status='replace')
    write (unit) step, rank
    close (unit)
    open (newunit=unit, file=trim(name)//'.table', access='direct', recl=4)
    write (unit, rec=7 - step) step
    close (unit)
    open (newunit=unit, status='scratch')
    write (unit, *) step
    rewind (unit)
    read (unit, *) value
    close (unit)
    open (newunit=unit, file=trim(name)//'.lock', status='new')
    close (unit, status='delete')
    inquire (file=trim(name)//'.lock', exist=exists)
    if (exists .or. value /= step) call MPI_Abort(MPI_COMM_WORLD, 2)
    call MPI_Barrier(MPI_COMM_WORLD)
  end do
  if (rank == 0) call execute_command_line('mkdir done && cat rank0.log rank1.log >> done/all')

  call random_seed()
  call random_number(drawn)
  call system_clock(ticks)
  call cpu_time(spent)
  print *, drawn, ticks, spent
  call MPI_Finalize()
end program
