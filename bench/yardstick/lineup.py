"""How each library's job is built and started."""

import os
import subprocess
import sys
from pathlib import Path

from yardstick.contender import Launch

HALYARD = "Halyard"
GAUGE = "Open MPI UCX"
SOURCE = Path(__file__).with_name("contender.cpp")
ON_LOOPBACK = {
    "UCX_NET_DEVICES": "lo",
    "FI_TCP_IFACE": "lo",
    "OMPI_MCA_btl_tcp_if_include": "127.0.0.0/8",
    "PRTE_MCA_if_include": "lo",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
}


def built_for(prefix: Path, library: str, *flags: str) -> str:
    program = prefix / "contender"
    if not program.exists() or program.stat().st_mtime < SOURCE.stat().st_mtime:
        compiler = [os.environ.get("CXX", "c++"), "-std=c++20", "-O3", f"-I{prefix}/include"]
        # A run path of the new kind, which LD_LIBRARY_PATH overrides.
        linker = f"-Wl,--allow-shlib-undefined,--enable-new-dtags,-rpath,{prefix}/lib"
        link = [f"-L{prefix}/lib", f"-l{library}", "-ldl", linker]
        subprocess.run([*compiler, *flags, SOURCE, "-o", program, *link], check=True)
    return str(program)


def parameters(**values: str) -> list[str]:
    return [word for name, value in values.items() for word in ("--mca", name, value)]


def lineup(halyard: Path, openmpi: Path, mpich: Path, ranks: int, tcp: bool) -> dict[str, Launch]:
    """Each path is an install prefix. Halyard runs the very program that MPICH does."""
    if not (halyard / "lib/libmpi_abi.so.1").exists():
        sys.exit(f"there is no lib/libmpi_abi.so.1 under {halyard}")
    for_openmpi = built_for(openmpi, "mpi")
    for_standard_abi = built_for(mpich, "mpi_abi", "-DMPI_ABI")
    count = ["-n", str(ranks)]
    crowded = ranks > len(os.sched_getaffinity(0))
    with_ucx = ON_LOOPBACK | {"UCX_TLS": "tcp,self" if tcp else "sm,self"}

    mpirun = [f"{openmpi}/bin/mpirun", *count, *(["--oversubscribe"] if crowded else [])]
    ob1 = parameters(pml="ob1", btl="self,tcp" if tcp else "self,sm")
    ucx = parameters(pml="ucx", pml_ucx_tls="any", pml_ucx_devices="any")
    ucc = parameters(coll_ucc_enable="1", coll_ucc_priority="100")
    jobs = {
        HALYARD: Launch(
            [f"{halyard}/bin/halyard-run", *count, for_standard_abi],
            (with_ucx if tcp else ON_LOOPBACK) | {"LD_LIBRARY_PATH": f"{halyard}/lib"},
        ),
        "Open MPI ob1": Launch([*mpirun, *ob1, for_openmpi], ON_LOOPBACK),
        GAUGE: Launch([*mpirun, *ucx, for_openmpi], with_ucx),
        "Open MPI UCC": Launch([*mpirun, *ucx, *ucc, for_openmpi], with_ucx),
    }
    # MPICH never yields its core, so each step of a crowded job costs whole time slices.
    if not crowded:
        local = ["-launcher", "fork", "-hosts", "127.0.0.1", "-iface", "lo", "-bind-to", "core"]
        jobs["MPICH"] = Launch(
            [f"{mpich}/bin/mpiexec", *local, *count, for_standard_abi],
            with_ucx | {"MPIR_CVAR_CH4_NETMOD": "ucx", "MPIR_CVAR_NOLOCAL": str(int(tcp))},
        )
    return jobs
