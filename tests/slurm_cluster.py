"""A real Slurm whose daemons belong to the tests' user, in a temporary folder and on loopback."""

import getpass
import ipaddress
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from clusters import free_ports, kill_tree, until

_PATH = f"{os.environ['PATH']}{os.pathsep}/usr/sbin"
_CONFIG = """\
ClusterName=tests
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
# With IPv4 alone, Slurm resolves no address on a machine that has only loopback.
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny,EnableIPv6
SlurmUser={user}
SlurmdUser={user}
# A job that is queued again waits until its credential has expired, by default for two minutes.
AuthInfo=socket={folder}/munge.socket,cred_expire=5
MessageTimeout=30
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
ProctrackType=proctrack/linuxproc
SlurmdParameters=config_overrides
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0,sched_interval=1
MailProg=/bin/true
MpiDefault=none
JobRequeue=0
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
NodeName=n1 NodeHostname={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=8192 Port={ports[1]}
NodeName=n2 NodeHostname={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=8192 Port={ports[2]}
PartitionName=main Nodes=ALL Default=YES MaxTime=60
PartitionName=urgent Nodes=ALL PriorityTier=2 PreemptMode=OFF
"""


def why_not():
    """Why no such Slurm can run here, or None."""
    if not all(shutil.which(name, path=_PATH) for name in ("munged", "slurmctld", "slurmd")):
        return "The Slurm tests need its daemons: install slurmctld and slurmd, as .ci/run does."
    # Slurm listens either everywhere, or at the address of this machine's name.
    if not ipaddress.ip_address(socket.gethostbyname(socket.gethostname())).is_loopback:
        return "This machine's name is not a loopback address, so Slurm would listen beyond it."
    return None


class Slurm:
    """Two nodes of 2 CPUs and 8 GiB. ``variables`` are what a client needs in its environment."""

    def __init__(self, folder):
        self.folder, self._daemons = folder, []
        self.variables = {"SLURM_CONF": str(folder / "slurm.conf")}
        self.environment = os.environ | self.variables

    def start(self):
        folder, host = self.folder, socket.gethostname().partition(".")[0]
        config = _CONFIG.format(
            folder=folder, host=host, user=getpass.getuser(), ports=free_ports(3)
        )
        (folder / "slurm.conf").write_text(config)
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(secrets.token_bytes(128))
        files = (f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed"))
        # Munge insists on a socket that every user can reach.
        folder.chmod(0o711)
        self._start("munged", "--foreground", f"--socket={folder}/munge.socket", *files)
        until(lambda: self._are_alive() and (folder / "munge.socket").exists(), "munged")
        for name in "state", "n1", "n2":
            (folder / name).mkdir()
        self._start("slurmctld", "-D", "-i")
        for node in "n1", "n2":
            self._start("slurmd", "-D", "-N", node)
        nodes = "sinfo", "--noheader", "--partition=main", "--format=%D %t"
        until(lambda: self._are_alive() and self.run(*nodes) == "2 idle", "Slurm's nodes")

    def run(self, *command):
        done = subprocess.run(command, env=self.environment, stdout=subprocess.PIPE, text=True)
        return done.stdout.strip()

    def cancel_all(self):
        """A job's processes are not below the daemons, so ``close`` would miss them."""
        self.run("scancel", f"--user={getpass.getuser()}")
        until(lambda: not self.run("squeue", "--noheader"), "Slurm's jobs to end")

    def close(self):
        for daemon in reversed(self._daemons):
            kill_tree(daemon)

    def _start(self, name, *flags):
        with (self.folder / "daemons.log").open("ab") as log:
            command, variables = [shutil.which(name, path=_PATH), *flags], self.environment
            self._daemons.append(subprocess.Popen(command, env=variables, stdout=log, stderr=log))

    def _are_alive(self):
        if any(daemon.poll() is not None for daemon in self._daemons):
            raise RuntimeError((self.folder / "daemons.log").read_text()[-3000:])
        return True


@contextmanager
def real_slurm():
    with tempfile.TemporaryDirectory(prefix="sl", dir="/tmp", ignore_cleanup_errors=True) as folder:
        slurm = Slurm(Path(folder))
        try:
            slurm.start()
            yield slurm
        finally:
            slurm.close()
