C mpif.h in fixed form, with the calls that old programs make.
#include "expect.inc"
      program header
      implicit none
      include 'mpif.h'
      integer e, rank, total, status(MPI_STATUS_SIZE), n
      character*8 text
      call MPI_INIT(e)
      call MPI_COMM_RANK(MPI_COMM_WORLD, rank, e)
      total = rank + 1
      call MPI_ALLREDUCE(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM,
     &                   MPI_COMM_WORLD, e)
      EXPECT(total .eq. 3)
      text = ' '
      call MPI_SENDRECV('hello', 5, MPI_CHARACTER, 1 - rank, 7, text, 8,
     &                  MPI_CHARACTER, MPI_ANY_SOURCE, MPI_ANY_TAG,
     &                  MPI_COMM_WORLD, status, e)
      call MPI_GET_COUNT(status, MPI_CHARACTER, n, e)
      EXPECT(text .eq. 'hello' .and. n .eq. 5)
      EXPECT(status(MPI_SOURCE) .eq. 1 - rank)
      EXPECT(status(MPI_TAG) .eq. 7)
      call MPI_SENDRECV(rank, 1, MPI_INTEGER, rank, 7, n, 1,
     &     MPI_INTEGER, rank, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE, e)
      EXPECT(all(MPI_STATUS_IGNORE .eq. 0))
      EXPECT(MPI_WTIME() .gt. 0 .and. PMPI_WTICK() .lt. 1)
#ifndef PREBUILT
      EXPECT(MPI_AINT_ADD(2_8**40, 1_8) .eq. 2_8**40 + 1)
#endif
      call keys()
      call types()
      call MPI_FINALIZE(e)
      end

      subroutine keys()
      implicit none
      include 'mpif.h'
      external negate
      integer e, key, same, copy, value(2)
      logical found
      value(2) = 99
      call MPI_ATTR_GET(MPI_COMM_WORLD, MPI_TAG_UB, value, found, e)
      EXPECT(found .and. value(1) .ge. 32767 .and. value(2) .eq. 99)
      call MPI_KEYVAL_CREATE(negate, MPI_NULL_DELETE_FN, key, 3, e)
      call MPI_KEYVAL_CREATE(MPI_DUP_FN, MPI_NULL_DELETE_FN, same, 0, e)
      call MPI_ATTR_PUT(MPI_COMM_SELF, key, 5, e)
      call MPI_ATTR_PUT(MPI_COMM_SELF, same, -6, e)
      call MPI_COMM_DUP(MPI_COMM_SELF, copy, e)
      call MPI_ATTR_GET(copy, same, value, found, e)
      EXPECT(found .and. value(1) .eq. -6)
      block
        integer(MPI_ADDRESS_KIND) wide
        call MPI_COMM_GET_ATTR(copy, key, wide, found, e)
        EXPECT(found .and. wide .eq. -15)
      end block
      call MPI_COMM_FREE(copy, e)
      EXPECT(copy .eq. MPI_COMM_NULL)
      end

      subroutine negate(comm, key, state, value, copy, keep, e)
      integer comm, key, state, value, copy, e
      logical keep
      copy = -value * state
      keep = .true.
      e = 0
      end

      subroutine types()
      implicit none
      include 'mpif.h'
      integer e, t(3), n, x
      call MPI_TYPE_HVECTOR(3, 1, 20, MPI_INTEGER, t(1), e)
      call MPI_TYPE_EXTENT(t(1), n, e)
      EXPECT(n .eq. 44)
      call MPI_TYPE_HINDEXED(2, [1, 2], [-8, 16], MPI_INTEGER, t(2), e)
      call MPI_TYPE_LB(t(2), n, e)
      EXPECT(n .eq. -8)
      call MPI_TYPE_STRUCT(2, [1, 1], [0, 100], t, t(3), e)
      call MPI_TYPE_UB(t(3), n, e)
      EXPECT(n .eq. 124)
      call MPI_ADDRESS(MPI_BOTTOM, n, e)
      EXPECT(n .eq. 0)
      call MPI_ERRHANDLER_SET(MPI_COMM_SELF, MPI_ERRORS_RETURN, e)
      call MPI_ADDRESS(x, n, e)
      EXPECT(e .eq. MPI_ERR_ARG)
      end
