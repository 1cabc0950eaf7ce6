! The first check that fails says where, and ends the process and so the job.
subroutine expect_at(holds, line)
  logical, intent(in) :: holds
  integer, intent(in) :: line
  if (holds) return
  print '(a, i0, a)', 'the check on line ', line, ' failed'
  error stop 1
end subroutine
