! Parts of the elements of an array, such as a(:)%x, as buffers in mpi_f08. A copy of one would be gone before a
! nonblocking call had used it.
#include "expect.inc"

! A profiler sees nonblocking calls under the same name as it does blocking ones.
subroutine MPI_Issend_f08ts(buf, count, datatype, dest, tag, comm, request, ierror)
  use mpi_f08, unused => MPI_Issend_f08ts
  implicit none
  type(*), dimension(..), target, asynchronous, intent(in) :: buf
  integer, intent(in) :: count, dest, tag
  type(MPI_Datatype), intent(in) :: datatype
  type(MPI_Comm), intent(in) :: comm
  type(MPI_Request), intent(out) :: request
  integer, optional, intent(out) :: ierror
  call PMPI_Issend(buf, count, datatype, dest, tag + 100, comm, request, ierror)
end subroutine

program components
  use mpi_f08
  implicit none
  integer, parameter :: n = 6
  type :: particle
    real(8) :: place(3)
    integer :: id, got
    character(len=5) :: name
  end type
  type(particle), asynchronous :: p(n), grid(3, 4)
  type(MPI_Request) :: requests(2)
  integer :: rank, other, i, mine(n), others(n)

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  other = 1 - rank
  mine = [(10 * rank + i, i = 1, n)]
  others = [(10 * other + i, i = 1, n)]
  p = particle([1, 2, 3], 0, -1, 'abcde')
  p%id = mine
  call messages()
  call other_parts()
  call collectives()
  call windows()
  call files()
  call MPI_Finalize()

contains

  subroutine expect_got(values)
    integer, intent(in) :: values(:)
    EXPECT(all(p(:size(values))%got == values) .and. all(p(size(values) + 1:)%got == -1))
    EXPECT(all(p%id == mine) .and. all(p%place(3) == 3) .and. all(p%name == 'abcde'))
    p%got = -1
  end subroutine

  subroutine wait_for(count)
    integer, intent(in) :: count
    call MPI_Waitall(count, requests, MPI_STATUSES_IGNORE)
  end subroutine

  subroutine messages()
    integer(MPI_ADDRESS_KIND) :: of_all, of_first
    call MPI_Irecv(p(:)%got, n, MPI_INTEGER, other, 100, MPI_COMM_WORLD, requests(1))
    call MPI_Barrier(MPI_COMM_WORLD)
    call MPI_Issend(p(n:1:-1)%id, n, MPI_INTEGER, other, 0, MPI_COMM_WORLD, requests(2))
    call MPI_F_sync_reg(p%got)
    call wait_for(2)
    call expect_got(others(n:1:-1))
    call MPI_Sendrecv(p%id, n, MPI_INTEGER, other, 0, p%got, n, MPI_INTEGER, other, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
    call expect_got(others)

    call MPI_Recv_init(p%got, n / 2, MPI_2INTEGER, other, 0, MPI_COMM_WORLD, requests(1))
    call MPI_Send_init(p%id, int(n, MPI_COUNT_KIND), MPI_INTEGER, other, 0, MPI_COMM_WORLD, requests(2))
    do i = 1, 2
      p%id = i * mine
      call MPI_Startall(2, requests)
      call wait_for(2)
      p%id = mine
      call expect_got(i * others)
    end do
    call MPI_Request_free(requests(1))
    call MPI_Request_free(requests(2))

    call MPI_Get_address(p%got, of_all)
    call MPI_Get_address(p(1)%got, of_first)
    EXPECT(of_all == of_first)
  end subroutine

  subroutine other_parts()
    complex, asynchronous :: z(3)
    z = (1, 2)
    grid = p(1)
    call MPI_Irecv(z%im, 3, MPI_REAL, 0, 1, MPI_COMM_SELF, requests(1))
    call MPI_Irecv(grid(1:3:2, 2:3)%name(2:3), 8, MPI_CHARACTER, 0, 2, MPI_COMM_SELF, requests(2))
    call MPI_Send([4.0, 5.0, 6.0], 3, MPI_REAL, 0, 1, MPI_COMM_SELF)
    call MPI_Send('STUVWXYZ', 8, MPI_CHARACTER, 0, 2, MPI_COMM_SELF)
    call wait_for(2)
    EXPECT(all(z == [(1, 4), (1, 5), (1, 6)]))
    EXPECT(all(grid(:, 2) % name == ['aSTde', 'abcde', 'aUVde']) .and. all(grid(:, 3) % name == ['aWXde', 'abcde', 'aYZde']))
  end subroutine

  subroutine collectives()
    integer, asynchronous :: counts(2) = [2, 2], starts(2) = [2, 0], bytes(2) = [0, 8]
    type(MPI_Datatype), asynchronous :: types(2) = MPI_INTEGER
    call MPI_Iallreduce(p%id, p%got, n, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, requests(1))
    call wait_for(1)
    call expect_got(mine + others)
    call MPI_Iallgatherv(p%id, 2, MPI_INTEGER, p%got, counts, starts, MPI_INTEGER, MPI_COMM_WORLD, requests(1))
    call wait_for(1)
    call expect_got([11, 12, 1, 2])
    call MPI_Alltoallw_init(p%id, counts, bytes, types, p%got, counts, bytes, types, MPI_COMM_WORLD, MPI_INFO_NULL, requests(1))
    do i = 1, 2
      call MPI_Start(requests(1))
      call wait_for(1)
      call expect_got([1, 2, 11, 12] + 2 * rank)
    end do
    call MPI_Request_free(requests(1))
    p%got = mine
    call MPI_Iscan(MPI_IN_PLACE, p%got, n, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, requests(1))
    call wait_for(1)
    call expect_got(mine + rank * others)
  end subroutine

  subroutine windows()
    integer, target, asynchronous :: exposed(n)
    type(MPI_Win) :: win
    exposed = 100
    call MPI_Win_create(exposed, 4_8 * n, 4, MPI_INFO_NULL, MPI_COMM_WORLD, win)
    call MPI_Win_fence(0, win)
    call MPI_Accumulate(p%id, n, MPI_INTEGER, other, 0_8, n, MPI_INTEGER, MPI_SUM, win)
    call MPI_Win_fence(0, win)
    call MPI_Get(p%got, n / 2, MPI_2INTEGER, other, 0_8, n / 2, MPI_2INTEGER, win)
    call MPI_Win_fence(MPI_MODE_NOSUCCEED, win)
    call expect_got(mine + 100)
    call MPI_Win_lock_all(0, win)
    call MPI_Rget(p%got, 2, MPI_INTEGER, rank, 0_8, 2, MPI_INTEGER, win, requests(1))
    call wait_for(1)
    call MPI_Win_unlock_all(win)
    call expect_got(others(:2) + 100)
    call MPI_Win_free(win)
  end subroutine

  subroutine files()
    type(MPI_File) :: file
    call MPI_File_open(MPI_COMM_WORLD, 'parts', MPI_MODE_CREATE + MPI_MODE_RDWR + MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, file)
    call MPI_File_iwrite_at_all(file, 4_8 * n * rank, p%id, n, MPI_INTEGER, requests(1))
    call wait_for(1)
    call MPI_File_read_at_all_begin(file, 4_8 * n * rank, p%got, n, MPI_INTEGER)
    call MPI_File_read_at_all_end(file, p%got, MPI_STATUS_IGNORE)
    call expect_got(mine)
    call MPI_File_close(file)
  end subroutine
end program
