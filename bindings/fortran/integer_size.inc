! The elements of an array must be of one kind, so this does not compile
! if INTEGER has another size. A program may have hidden the name KIND.
      INTEGER WEFT_NEEDS_4_BYTE_INTEGER(2)
      PARAMETER (WEFT_NEEDS_4_BYTE_INTEGER=(/0_4,0/))
! This use puts the name into the error message.
      INTEGER WEFT_INTEGER_CHECK
      PARAMETER (WEFT_INTEGER_CHECK=WEFT_NEEDS_4_BYTE_INTEGER(1))
