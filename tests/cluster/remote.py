"""A stand-in for ssh between test hosts, over sockets in a private folder.

remote.py FOLDER --serve HOST     is the host's first process, and ends at the end of its input
remote.py FOLDER HOST COMMAND...  has a shell on that host run the command, with this process's three streams

As with ssh, the command gets a fresh environment and starts at home, and it is not told if its caller dies.
"""
import os
import select
import signal
import socket
import sys

STATUS_UNREACHABLE = 255
LONGEST_COMMAND = 128 * 1024


def run_for(caller):
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    command, streams, _, _ = socket.recv_fds(caller, LONGEST_COMMAND, 3)
    actions = [(os.POSIX_SPAWN_DUP2, fd, number) for number, fd in enumerate(streams)]
    child = os.posix_spawn("/bin/sh", ["sh", "-c", command], os.environ, setsid=True, setsigdef=[signal.SIGPIPE],
                           file_actions=actions + [(os.POSIX_SPAWN_CLOSE, fd) for fd in streams])
    for fd in streams:
        os.close(fd)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    caller.send(bytes([status if status >= 0 else STATUS_UNREACHABLE]))


def serve(door, path):
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    os.chdir(os.environ["HOME"])
    door.bind(path)
    door.listen()
    print(flush=True)
    while door in select.select([door, sys.stdin], [], [])[0]:
        with door.accept()[0] as caller:
            if os.fork() == 0:
                try:
                    run_for(caller)
                finally:
                    os._exit(0)


def call(door, path, host, command):
    if door.connect_ex(path):
        print(f"agent: cannot reach {host}", file=sys.stderr)
        return STATUS_UNREACHABLE
    socket.send_fds(door, [os.fsencode(" ".join(command))], [0, 1, 2])
    return (door.recv(1) or [STATUS_UNREACHABLE])[0]


def main(folder, *words):
    door = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    if words[0] == "--serve":
        return serve(door, f"{folder}/{words[1]}.door")
    return call(door, f"{folder}/{words[0]}.door", words[0], words[1:])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
