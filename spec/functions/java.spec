# Services to the Java binding.
include type/calls.h

kind pin_function = c "void *(*%s)(void *token)"
kind unpin_function = c "void (*%s)(void *token, void *address, int changed)"

# A datatype for arrays that a collector may move; see memory/kind.h.
Type_movable(oldtype: type, pin: pin_function, unpin: unpin_function, newtype: out type) family=WEFT c_only
    -> type_movable(oldtype, (&(struct memory_kind){NULL, pin, unpin}), newtype)
