"""A real Slurm on the test hosts, with a key and settings of its own. Its commands then work on every host."""
import os

from cluster import wait_until

CPUS = 4
CONTROLLER_PORT = 6817
MUNGE_SOCKET = "/run/munge/socket"


def start_munge(host, key):
    host.shell("mkdir -m 755 /run/munge /run/slurmd")
    # It objects to a key whose path leads through a folder that all may write to, unless it is forced.
    host.serve("munged", "munged", "--foreground", "--force", f"--key-file={key}", f"--socket={MUNGE_SOCKET}",
               "--pid-file=/run/munge/pid", "--seed-file=/run/munge/seed")


def start_slurm(cluster):
    key = cluster.folder / "munge.key"
    key.touch(0o600)
    key.write_bytes(os.urandom(128))
    head = cluster.hosts[0]
    cluster.variables["SLURM_CONF"] = str(cluster.write("slurm.conf", f"""
        ClusterName=test
        SlurmctldHost={head.name}
        SlurmctldPort={CONTROLLER_PORT}
        SlurmUser=root
        AuthInfo=socket={MUNGE_SOCKET}
        StateSaveLocation=/run/slurmctld
        SlurmdSpoolDir=/run/slurmd
        SlurmctldPidFile=/run/slurmctld.pid
        SlurmdPidFile=/run/slurmd.pid
        TmpFS=/run
        MailProg=/bin/true
        ProctrackType=proctrack/linuxproc
        TaskPlugin=task/none
        MpiDefault=none
        SelectType=select/cons_tres
        SlurmdParameters=config_overrides
        SchedulerParameters=sched_interval=1,batch_sched_delay=0
        ReturnToService=2
        KillWait=2
        NodeName=host[1-{len(cluster.hosts)}] CPUs={CPUS}
        PartitionName=all Nodes=ALL Default=YES\n"""))
    # The hosts see no cgroups. This plugin, unlike the other, needs none until a job is to be confined.
    cluster.write("cgroup.conf", "CgroupPlugin=cgroup/v1\n")
    for host in cluster.hosts:
        start_munge(host, key)
    for host in cluster.hosts:
        wait_until(lambda: host.run("test", "-S", MUNGE_SOCKET).returncode == 0, f"munged runs on {host.name}")
    head.serve("slurmctld", "slurmctld", "-D")
    head.await_port(CONTROLLER_PORT)
    for host in cluster.hosts:
        host.serve("slurmd", "slurmd", "-D")
    await_idle(cluster)


def await_idle(cluster):
    wait_until(lambda: cluster.hosts[0].run("sinfo", "-h", "-o", "%D %t").stdout == f"{len(cluster.hosts)} idle\n",
               "all of Slurm's nodes are idle", seconds=20)
