! Sections of an array on the GPU. The model is the same call on an array of the host's.
program sections
  use iso_c_binding
  use mpi_f08
  implicit none
  interface
    type(c_ptr) function make_on_gpu(count, first) bind(c)
      import
      integer(c_int), value :: count, first
    end function
    subroutine copy(to, from, count) bind(c)
      import
      type(c_ptr), value :: to, from
      integer(c_int), value :: count
    end subroutine
  end interface
  integer, target, asynchronous :: model(8, 8), seen(8, 8)
  integer, pointer, asynchronous :: device(:, :), host(:, :)
  type(c_ptr) :: memory
  integer :: rank

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  memory = make_on_gpu(64, 100 * rank)
  call c_f_pointer(memory, device, [8, 8])
  call copy(c_loc(model), memory, 64)
  host => model
  call communicate(device)
  call communicate(host)
  call copy(c_loc(seen), memory, 64)
  if (any(seen /= model)) error stop 'the GPU has other data than the host'
  call MPI_Finalize()

contains

  subroutine communicate(a)
    integer, pointer, asynchronous :: a(:, :)
    type(MPI_Request) :: request
    call MPI_Allreduce(MPI_IN_PLACE, a(1:7:2, 8:1:-3), 12, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
    call MPI_Ibcast(a(2, :), 5, MPI_INTEGER, 1, MPI_COMM_WORLD, request)
    call MPI_Sendrecv_replace(a(2, 6:8), 3, MPI_INTEGER, 1 - rank, 0, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
  end subroutine
end program
