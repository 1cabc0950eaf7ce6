# Point-to-point communication. A ready send is a standard one.
include comm/comm.h p2p/calls.h

kind message_type = type or_null where check_message_type
group outgoing = buf: data(count, datatype), count: natural_count, datatype: message_type(count),
    dest: destination, tag: send_tag, comm: comm
group receive_buffer = buf: out data(count, datatype), count: natural_count, datatype: message_type(count)
group pattern = source: source, tag: receive_tag, comm: comm

Send(@outgoing) hot lock=comm -> send_blocking(MESSAGE(buf, count, datatype), dest, tag, &comm->team, SEND_STANDARD)
Rsend(@outgoing) hot lock=comm -> send_blocking(MESSAGE(buf, count, datatype), dest, tag, &comm->team, SEND_STANDARD)
Ssend(@outgoing) lock=comm -> send_blocking(MESSAGE(buf, count, datatype), dest, tag, &comm->team, SEND_SYNCHRONOUS)
Bsend(@outgoing) -> send_blocking(MESSAGE(buf, count, datatype), dest, tag, &comm->team, SEND_BUFFERED)

Isend(@outgoing, request: out request) hot lock=comm
    -> send_start(MESSAGE(buf, count, datatype), dest, tag, &comm->team, SEND_STANDARD, request)
Irsend(@outgoing, request: out request) lock=comm
    -> send_start(MESSAGE(buf, count, datatype), dest, tag, &comm->team, SEND_STANDARD, request)
Issend(@outgoing, request: out request) lock=comm
    -> send_start(MESSAGE(buf, count, datatype), dest, tag, &comm->team, SEND_SYNCHRONOUS, request)
Ibsend(@outgoing, request: out request)
    -> send_start(MESSAGE(buf, count, datatype), dest, tag, &comm->team, SEND_BUFFERED, request)

Send_init(@outgoing, request: out request) lock=comm
    -> send_prepare(MESSAGE(buf, count, datatype), dest, tag, &comm->team, SEND_STANDARD, request)
Rsend_init(@outgoing, request: out request) lock=comm
    -> send_prepare(MESSAGE(buf, count, datatype), dest, tag, &comm->team, SEND_STANDARD, request)
Ssend_init(@outgoing, request: out request) lock=comm
    -> send_prepare(MESSAGE(buf, count, datatype), dest, tag, &comm->team, SEND_SYNCHRONOUS, request)
Bsend_init(@outgoing, request: out request)
    -> send_prepare(MESSAGE(buf, count, datatype), dest, tag, &comm->team, SEND_BUFFERED, request)

Recv(@receive_buffer, @pattern, status: out status) hot lock=comm
    -> recv_blocking(MESSAGE(buf, count, datatype), source, tag, &comm->team, status)
Irecv(@receive_buffer, @pattern, request: out request) hot lock=comm
    -> recv_start(MESSAGE(buf, count, datatype), source, tag, &comm->team, request)
Recv_init(@receive_buffer, @pattern, request: out request) lock=comm
    -> recv_prepare(MESSAGE(buf, count, datatype), source, tag, &comm->team, request)

group exchange = sendbuf: data(sendcount, sendtype), sendcount: natural_count, sendtype: message_type(sendcount),
    dest: destination, sendtag: send_tag,
    recvbuf: out data(recvcount, recvtype), recvcount: natural_count, recvtype: message_type(recvcount),
    source: source, recvtag: receive_tag, comm: comm
group replacement = buf: inout data(count, datatype), count: natural_count, datatype: message_type(count),
    dest: destination, sendtag: send_tag, source: source, recvtag: receive_tag, comm: comm

Sendrecv(@exchange, status: out status) hot lock=comm
    -> sendrecv_blocking(MESSAGE(sendbuf, sendcount, sendtype), dest, sendtag,
                         MESSAGE(recvbuf, recvcount, recvtype), source, recvtag, &comm->team, status)
Isendrecv(@exchange, request: out request) lock=comm
    -> sendrecv_start(MESSAGE(sendbuf, sendcount, sendtype), dest, sendtag,
                      MESSAGE(recvbuf, recvcount, recvtype), source, recvtag, &comm->team, request)
Sendrecv_replace(@replacement, status: out status) lock=comm
    -> sendrecv_blocking(NULL, dest, sendtag, MESSAGE(buf, count, datatype), source, recvtag, &comm->team, status)
Isendrecv_replace(@replacement, request: out request) lock=comm
    -> sendrecv_start(NULL, dest, sendtag, MESSAGE(buf, count, datatype), source, recvtag, &comm->team, request)

Probe(@pattern, status: out status) hot lock=comm -> probe(source, tag, &comm->team, NULL, NULL, status)
Iprobe(@pattern, flag: out logical, status: out status) hot lock=comm
    -> probe(source, tag, &comm->team, flag, NULL, status)
Mprobe(@pattern, message: out message, status: out status) lock=comm
    -> probe(source, tag, &comm->team, NULL, message, status)
Improbe(@pattern, flag: out logical, message: out message, status: out status) lock=comm
    -> probe(source, tag, &comm->team, flag, message, status)
Mrecv(@receive_buffer, message: inout message, status: out status) lock=message
    -> message_receive(MESSAGE(buf, count, datatype), message, status)
Imrecv(@receive_buffer, message: inout message, request: out request) lock=message
    -> message_start_receive(MESSAGE(buf, count, datatype), message, request)

Buffer_attach(buffer: inout buffer, size: count) -> buffered_attach(&process_send_buffer, buffer, size)
Buffer_detach(buffer_addr: out pointer, size: out count) -> buffered_detach(&process_send_buffer, buffer_addr, size)
Buffer_flush() -> buffered_flush(&process_send_buffer)
Buffer_iflush(request: out request) -> buffered_start_flush(&process_send_buffer, NULL, request)
Comm_attach_buffer(comm: comm, buffer: inout buffer, size: count)
    -> buffered_attach(&comm->team.send_buffer, buffer, size)
Comm_detach_buffer(comm: comm, buffer_addr: out pointer, size: out count)
    -> buffered_detach(&comm->team.send_buffer, buffer_addr, size)
Comm_flush_buffer(comm: comm) -> buffered_flush(&comm->team.send_buffer)
Comm_iflush_buffer(comm: comm, request: out request)
    -> buffered_start_flush(&comm->team.send_buffer, &comm->object, request)
