# What a program built with mpicc --check calls; see include/weft/declared.h.

kind call_name = c "const char *"

Declare_buffer(call: call_name, buffer: buffer, size: aint, c_type: int) family=WEFT c_only returns=void*
    -> entry_declare_buffer
