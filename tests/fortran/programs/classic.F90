! The module mpi: strings, arrays of handles, indices, sentinels, and attributes shared with C.
#include "expect.inc"
program classic
  use mpi
  implicit none
  integer :: e, rank, parent, provided
  call MPI_Init_thread(MPI_THREAD_FUNNELED, provided, e)
  EXPECT(provided >= MPI_THREAD_FUNNELED)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror=e)
  call MPI_Comm_get_parent(parent, e)
  if (parent == MPI_COMM_NULL) then
    call strings()
    call requests()
    call types()
    call neighbours()
    call attributes()
    call windows()
    call spawn()
  else
    call be_spawned()
  end if
  call MPI_Finalize(e)

contains

  subroutine strings()
    integer :: info, n
    logical :: found
    character(len=12) :: text
    character(len=MPI_MAX_OBJECT_NAME) :: name
    call MPI_Info_create_env(info, e)
    call MPI_Info_set(info, '  key ', ' a value  ', e)
    text = 'unchanged'
    call MPI_Info_get(info, 'absent', 12, text, found, e)
    EXPECT(.not. found .and. text == 'unchanged')
    call MPI_Info_get(info, 'key', 12, text, found, e)
    EXPECT(found .and. text == 'a value')
    n = 3
    call MPI_Info_get_string(info, 'key', n, text, found, e)
    EXPECT(text == 'a v' .and. n == 7)
    n = 0
    call MPI_Info_get_string(info, 'key', n, text, found, e)
    EXPECT(text == 'a v' .and. n == 7)
    call MPI_Info_free(info, e)
    call MPI_Comm_set_name(MPI_COMM_SELF, ' lead  ', e)
    call MPI_Comm_get_name(MPI_COMM_SELF, name, n, e)
    EXPECT(name == ' lead' .and. n == 5)
    call MPI_Comm_get_name(MPI_COMM_WORLD, text(1:3), n, e)
    EXPECT(text == 'MPI')
  end subroutine

  subroutine requests()
    integer :: pending(3), got(3), which(3), n, i, statuses(MPI_STATUS_SIZE, 3)
    do i = 1, 3
      call MPI_Irecv(got(i), 1, MPI_INTEGER, 0, i, MPI_COMM_SELF, pending(i), e)
    end do
    call MPI_Send(20, 1, MPI_INTEGER, 0, 2, MPI_COMM_SELF, e)
    call MPI_Waitany(3, pending, index=n, status=MPI_STATUS_IGNORE, ierror=e)
    EXPECT(n == 2 .and. got(2) == 20 .and. pending(2) == MPI_REQUEST_NULL)
    call MPI_Send(30, 1, MPI_INTEGER, 0, 3, MPI_COMM_SELF, e)
    call MPI_Waitsome(3, pending, n, which, statuses, e)
    EXPECT(n == 1 .and. which(1) == 3 .and. statuses(MPI_TAG, 1) == 3)
    call MPI_Cancel(pending(1), e)
    call MPI_Waitall(3, pending, MPI_STATUSES_IGNORE, e)
    EXPECT(all(pending == MPI_REQUEST_NULL) .and. all(MPI_STATUSES_IGNORE == 0))
    call MPI_Waitany(3, pending, n, MPI_STATUS_IGNORE, e)
    EXPECT(n == MPI_UNDEFINED)
  end subroutine

  subroutine types()
    integer, volatile :: a
    double precision, volatile :: b
    integer :: record, counts(3), members(2), request, sent(2), got(2), n
    integer(MPI_ADDRESS_KIND) :: places(2), unused(2)
    call MPI_Get_address(a, places(1), e)
    call MPI_Get_address(b, places(2), e)
    call MPI_Type_create_struct(2, [1, 1], places, [MPI_INTEGER, MPI_DOUBLE_PRECISION], record, e)
    call MPI_Type_commit(record, e)
    a = rank + 4
    b = rank + 0.5
    call MPI_Bcast(MPI_BOTTOM, 1, record, 1, MPI_COMM_WORLD, e)
    EXPECT(a == 5 .and. b == 1.5)
    call MPI_Type_get_contents(record, 3, 2, 2, counts, unused, members, e)
    EXPECT(members(1) == MPI_INTEGER .and. members(2) == MPI_DOUBLE_PRECISION)
    call MPI_Type_free(record, e)
    call MPI_Sizeof(places, n, e)
    EXPECT(n == 8)
    sent = 10 * rank + [0, 1]
    block
      integer :: ones(2) = 1, offsets(2) = [0, 4], kinds(2) = MPI_INTEGER
      call MPI_Ialltoallw(sent, ones, offsets, kinds, got, ones, offsets, kinds, MPI_COMM_WORLD, request, e)
      call MPI_Wait(request, MPI_STATUS_IGNORE, e)
      call MPI_Alltoallw(MPI_IN_PLACE, ones, offsets, kinds, sent, ones, offsets, kinds, MPI_COMM_WORLD, e)
    end block
    EXPECT(all(got == [0, 10] + rank) .and. all(sent == got))
  end subroutine

  subroutine neighbours()
    integer :: comm, in, out, got(2), dims(2), coords(2)
    logical :: weighted, periods(2)
    call MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, [1 - rank], MPI_UNWEIGHTED, 1, [1 - rank], &
                                        MPI_UNWEIGHTED, MPI_INFO_NULL, .false., comm, e)
    call MPI_Dist_graph_neighbors_count(comm, in, out, weighted, e)
    EXPECT(.not. weighted)
    call MPI_Neighbor_alltoallw(rank, [1], [0_8], [MPI_INTEGER], got, [1], [4_8], [MPI_INTEGER], comm, e)
    EXPECT(got(2) == 1 - rank)
    call MPI_Comm_free(comm, e)
    call MPI_Cart_create(MPI_COMM_WORLD, 2, [2, 1], [.false., .true.], .false., comm, e)
    call MPI_Cart_get(comm, 2, dims, periods, coords, e)
    EXPECT(all(periods .eqv. [.false., .true.]) .and. coords(1) == rank)
    call MPI_Comm_free(comm, e)
  end subroutine

  subroutine attributes()
    integer :: key, copy
    integer(MPI_ADDRESS_KIND) :: value, address
    integer(MPI_ADDRESS_KIND), external :: c_reads_integer, c_sets_pointer
    logical :: found
    call MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, key, 0_8, e)
    call MPI_Comm_set_attr(MPI_COMM_SELF, key, 2_8**40, e)
    call MPI_Comm_dup(MPI_COMM_SELF, copy, e)
    EXPECT(c_reads_integer(copy, key) == 2_8**40)
    address = c_sets_pointer(copy, key)
    call MPI_Comm_get_attr(copy, key, value, found, e)
    EXPECT(found .and. value == address)
    call MPI_Comm_free(copy, e)
    call MPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, MPI_TYPE_NULL_DELETE_FN, key, 0_8, e)
    call MPI_Type_set_attr(MPI_REAL, key, -1_8, e)
    call MPI_Type_get_attr(MPI_REAL, key, value, found, e)
    EXPECT(found .and. value == -1)
    call MPI_Type_dup(MPI_REAL, copy, e)
    call MPI_Type_get_attr(copy, key, value, found, e)
    EXPECT(.not. found)
  end subroutine

  subroutine windows()
    integer :: win, key
    integer(MPI_ADDRESS_KIND) :: base, value
    logical :: found
    call MPI_Win_allocate(24_8, 8, MPI_INFO_NULL, MPI_COMM_WORLD, base, win, e)
    call MPI_Win_get_attr(win, MPI_WIN_BASE, value, found, e)
    EXPECT(found .and. value == base)
    call MPI_Win_get_attr(win, MPI_WIN_SIZE, value, found, e)
    EXPECT(value == 24)
    call MPI_Win_get_attr(win, MPI_WIN_DISP_UNIT, value, found, e)
    EXPECT(value == 8)
    call MPI_Win_create_keyval(MPI_WIN_DUP_FN, MPI_WIN_NULL_DELETE_FN, key, 0_8, e)
    call MPI_Win_set_attr(win, key, 77_8, e)
    call MPI_Win_get_attr(win, key, value, found, e)
    EXPECT(found .and. value == 77)
    call MPI_Win_free(win, e)
  end subroutine

  subroutine spawn()
    character(len=500) :: commands(2)
    character(len=6) :: arguments(2, 3)
    integer :: children
    call get_command_argument(0, commands(1))
    commands(2) = ' ' // commands(1)(1:499)
    arguments(1, :) = ['a b   ', ' c    ', '      ']
    arguments(2, :) = ['second', '      ', 'unseen']
    call MPI_Comm_spawn_multiple(2, commands, arguments, [1, 1], [MPI_INFO_NULL, MPI_INFO_NULL], 0, &
                                 MPI_COMM_WORLD, children, MPI_ERRCODES_IGNORE, e)
    call MPI_Comm_disconnect(children, e)
  end subroutine

  subroutine be_spawned()
    character(len=20) :: last
    EXPECT(command_argument_count() == 2 - rank)
    call get_command_argument(2 - rank, last)
    EXPECT(last == merge('c     ', 'second', rank == 0))
    call MPI_Comm_disconnect(parent, e)
  end subroutine
end program
