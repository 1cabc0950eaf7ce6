include type/calls.h object/attribute.h

kind block_length = count where check_not_negative(MPI_ERR_ARG)
kind packed_size = count where check_not_negative(MPI_ERR_ARG)
kind external_size = byte_count where check_not_negative(MPI_ERR_ARG)
group derived = oldtype: type, newtype: out type

# Constructors

Type_contiguous(count: natural_count, @derived) -> type_contiguous(count, oldtype, large, newtype)

Type_vector(count: natural_count, blocklength: block_length, stride: count, @derived)
    -> type_vector(MPI_COMBINER_VECTOR, count, blocklength, stride, oldtype, large, newtype)

Type_create_hvector(count: natural_count, blocklength: block_length, stride: byte_count, @derived)
    -> type_vector(MPI_COMBINER_HVECTOR, count, blocklength, stride, oldtype, large, newtype)

Type_indexed(count: natural_count, array_of_blocklengths: block_length[count],
        array_of_displacements: count[count], @derived)
    -> type_indexed(MPI_COMBINER_INDEXED, count, array_of_blocklengths, array_of_displacements, oldtype, large,
        newtype)

Type_create_hindexed(count: natural_count, array_of_blocklengths: block_length[count],
        array_of_displacements: byte_count[count], @derived)
    -> type_indexed(MPI_COMBINER_HINDEXED, count, array_of_blocklengths, array_of_displacements, oldtype, large,
        newtype)

Type_create_indexed_block(count: natural_count, blocklength: block_length, array_of_displacements: count[count],
        @derived)
    -> type_indexed_block(MPI_COMBINER_INDEXED_BLOCK, count, blocklength, array_of_displacements, oldtype, large,
        newtype)

Type_create_hindexed_block(count: natural_count, blocklength: block_length,
        array_of_displacements: byte_count[count], @derived)
    -> type_indexed_block(MPI_COMBINER_HINDEXED_BLOCK, count, blocklength, array_of_displacements, oldtype, large,
        newtype)

Type_create_struct(count: natural_count, array_of_blocklengths: block_length[count],
        array_of_displacements: byte_count[count], array_of_types: type[count], newtype: out type)
    -> type_struct(count, array_of_blocklengths, array_of_displacements, array_of_types, large, newtype)

Type_create_subarray(ndims: int, array_of_sizes: count[ndims], array_of_subsizes: count[ndims],
        array_of_starts: count[ndims], order: int, @derived)
    -> type_subarray(ndims, array_of_sizes, array_of_subsizes, array_of_starts, order, oldtype, large, newtype)

Type_create_darray(size: int, rank: int, ndims: int, array_of_gsizes: count[ndims], array_of_distribs: int[ndims],
        array_of_dargs: int[ndims], array_of_psizes: int[ndims], order: int, @derived)
    -> type_darray(&(struct distribution){size, rank, ndims, array_of_gsizes, array_of_distribs, array_of_dargs,
        array_of_psizes, order}, oldtype, large, newtype)

Type_create_resized(oldtype: type, lb: byte_count, extent: byte_count, newtype: out type)
    -> type_resized(oldtype, lb, extent, large, newtype)

Type_dup(@derived) -> type_dup
Type_commit(datatype: inout type) -> type_commit
Type_free(datatype: inout type) -> type_free

# Predefined types that have to be asked for

Type_create_f90_integer(r: int, newtype: out type)
    -> type_parameterised(MPI_COMBINER_F90_INTEGER, MPI_UNDEFINED, r, newtype)
Type_create_f90_real(p: int, r: int, newtype: out type) -> type_parameterised(MPI_COMBINER_F90_REAL, p, r, newtype)
Type_create_f90_complex(p: int, r: int, newtype: out type)
    -> type_parameterised(MPI_COMBINER_F90_COMPLEX, p, r, newtype)
Type_match_size(typeclass: int, size: int, datatype: out type) -> type_match_size
Type_get_value_index(value_type: type, index_type: type, pair_type: out type) -> type_value_index

# Sizes, bounds and addresses

Type_size(datatype: type, size: out count) hot lock=any -> size = datatype->size
Type_size_x(datatype: type, size: out large_count) -> size = datatype->size

Type_get_extent(datatype: type, lb: out byte_count, extent: out byte_count)
    -> store_bounds(datatype->lb, datatype->extent, lb, extent)
Type_get_extent_x(datatype: type, lb: out large_count, extent: out large_count)
    -> store_bounds(datatype->lb, datatype->extent, lb, extent)
Type_get_true_extent(datatype: type, true_lb: out byte_count, true_extent: out byte_count)
    -> store_bounds(datatype->true_lb, datatype->true_extent, true_lb, true_extent)
Type_get_true_extent_x(datatype: type, true_lb: out large_count, true_extent: out large_count)
    -> store_bounds(datatype->true_lb, datatype->true_extent, true_lb, true_extent)

Get_address(location: buffer, address: out aint) anytime -> address = (intptr_t)location
Aint_add(base: aint, disp: aint) returns=MPI_Aint -> (MPI_Aint)((uintptr_t)base + (uintptr_t)disp)
Aint_diff(addr1: aint, addr2: aint) returns=MPI_Aint -> (MPI_Aint)((uintptr_t)addr1 - (uintptr_t)addr2)

# Counting what a status describes

Get_count(status: status, datatype: type, count: out count) hot lock=any
    -> count = type_items_in(datatype, status_bytes(status))
Get_elements(status: status, datatype: type, count: out count)
    -> count = type_elements_in(datatype, status_bytes(status))
Get_elements_x(status: status, datatype: type, count: out large_count)
    -> count = type_elements_in(datatype, status_bytes(status))

Status_set_elements(status: inout status, datatype: type, count: natural_count) -> status_set_elements
Status_set_elements_x(status: inout status, datatype: type,
        count: large_count where check_not_negative(MPI_ERR_COUNT))
    -> status_set_elements

# Names and decoding. The large-count forms have more parameters, so they are declared apart.

Type_set_name(datatype: type, type_name: string) -> object_set_name(&datatype->object, type_name)
Type_get_name(datatype: type or_null, type_name: out string, resultlen: out int) -> type_get_name

Type_get_envelope(datatype: type, num_integers: out int, num_addresses: out int, num_datatypes: out int,
        combiner: out int)
    -> type_envelope
Type_get_envelope_c(datatype: type, num_integers: out large_count, num_addresses: out large_count,
        num_large_counts: out large_count, num_datatypes: out large_count, combiner: out int)
    -> type_envelope_large

Type_get_contents(datatype: type, max_integers: int, max_addresses: int, max_datatypes: int,
        array_of_integers: out int[], array_of_addresses: out aint[], array_of_datatypes: out type[])
    -> type_contents(datatype, false, &(struct contents_arrays){max_integers, max_addresses, 0, max_datatypes,
        array_of_integers, array_of_addresses, NULL, array_of_datatypes})
Type_get_contents_c(datatype: type, max_integers: large_count, max_addresses: large_count,
        max_large_counts: large_count, max_datatypes: large_count, array_of_integers: out int[],
        array_of_addresses: out aint[], array_of_large_counts: out large_count[], array_of_datatypes: out type[])
    -> type_contents(datatype, true, &(struct contents_arrays){max_integers, max_addresses, max_large_counts,
        max_datatypes, array_of_integers, array_of_addresses, array_of_large_counts, array_of_datatypes})

# Packing

group pack_input = inbuf: data(incount, datatype), incount: natural_count, datatype: committed_type
group unpack_output = outbuf: out data(outcount, datatype), outcount: natural_count, datatype: committed_type

Pack(@pack_input, outbuf: out buffer, outsize: packed_size, position: inout count, comm: comm) hot lock=any
    -> pack_next(BUFFER(inbuf, incount, datatype), outbuf, outsize, position, PACK)
Unpack(inbuf: buffer, insize: packed_size, position: inout count, @unpack_output, comm: comm) hot lock=any
    -> pack_next(BUFFER(outbuf, outcount, datatype), inbuf, insize, position, UNPACK)
Pack_size(incount: natural_count, datatype: type, comm: comm, size: out count)
    -> pack_size(NULL, incount, datatype, size)

Pack_external(datarep: string, @pack_input, outbuf: out buffer, outsize: external_size, position: inout byte_count)
    -> pack_external_next(datarep, BUFFER(inbuf, incount, datatype), outbuf, outsize, position, PACK)
Unpack_external(datarep: string, inbuf: buffer, insize: external_size, position: inout byte_count, @unpack_output)
    -> pack_external_next(datarep, BUFFER(outbuf, outcount, datatype), inbuf, insize, position, UNPACK)
Pack_external_size(datarep: string, incount: natural_count, datatype: type, size: out byte_count) -> pack_size

# MPI 3.0 removed these, but old programs still call them.

kind old_count = int where check_not_negative(MPI_ERR_COUNT)

Address(location: pointer, address: out aint) -> address = (intptr_t)location
Type_extent(datatype: type, extent: out aint) -> extent = datatype->extent
Type_lb(datatype: type, displacement: out aint) -> displacement = datatype->lb
Type_ub(datatype: type, displacement: out aint) -> displacement = datatype->lb + datatype->extent

Type_hvector(count: old_count, blocklength: natural, stride: aint, @derived)
    -> type_vector(MPI_COMBINER_HVECTOR, count, blocklength, stride, oldtype, false, newtype)

Type_hindexed(count: old_count, array_of_blocklengths: inout natural[count],
        array_of_displacements: inout aint[count], @derived)
    -> type_indexed(MPI_COMBINER_HINDEXED, count, (struct integers){array_of_blocklengths, sizeof(int)},
        (struct integers){array_of_displacements, sizeof(MPI_Aint)}, oldtype, false, newtype)

Type_struct(count: old_count, array_of_blocklengths: inout natural[count],
        array_of_displacements: inout aint[count], array_of_types: inout type[count], newtype: out type)
    -> type_struct(count, (struct integers){array_of_blocklengths, sizeof(int)},
        (struct integers){array_of_displacements, sizeof(MPI_Aint)}, array_of_types, false, newtype)
