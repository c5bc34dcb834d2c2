"""How each library's job is built and started."""

import os
import secrets
import shlex
import subprocess
import sys
from pathlib import Path

from yardstick.contender import Launch
from yardstick.network import ON_HOST, SUBNET

HALYARD = "Halyard"
GAUGE = "Open MPI UCX"
AS_ROOT = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
ON_LOOPBACK = AS_ROOT | {
    "UCX_NET_DEVICES": "lo",
    "FI_TCP_IFACE": "lo",
    "OMPI_MCA_btl_tcp_if_include": "127.0.0.0/8",
    "PRTE_MCA_if_include": "lo",
}


def built_for(prefix: Path, name: str, library: str, *flags: str) -> str:
    source, program = Path(__file__).with_name(f"{name}.cpp"), prefix / name
    changed = max(each.stat().st_mtime for each in [source, *source.parent.glob("*.hpp")])
    if not program.exists() or program.stat().st_mtime < changed:
        compiler = [os.environ.get("CXX", "c++"), "-std=c++20", "-O3", f"-I{prefix}/include"]
        # A run path of the new kind, which LD_LIBRARY_PATH overrides.
        linker = f"-Wl,--allow-shlib-undefined,--enable-new-dtags,-rpath,{prefix}/lib"
        link = [f"-L{prefix}/lib", f"-l{library}", "-ldl", linker]
        subprocess.run([*compiler, *flags, source, "-o", program, *link], check=True)
    return str(program)


def parameters(**values: str) -> list[str]:
    return [word for name, value in values.items() for word in ("--mca", name, value)]


def programs(halyard: Path, openmpi: Path, mpich: Path) -> tuple[str, str]:
    """Each path is an install prefix. Halyard runs the second program, the very one of MPICH."""
    if not (halyard / "lib/libmpi_abi.so.1").exists():
        sys.exit(f"there is no lib/libmpi_abi.so.1 under {halyard}")
    return built_for(openmpi, "contender", "mpi"), built_for(
        mpich, "contender", "mpi_abi", "-DMPI_ABI"
    )


def lineup(halyard: Path, openmpi: Path, mpich: Path, ranks: int, tcp: bool) -> dict[str, Launch]:
    for_openmpi, for_standard_abi = programs(halyard, openmpi, mpich)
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


def lineup_for_recovery(halyard: Path, openmpi: Path, ranks: int) -> dict[str, Launch]:
    """`halyard` is a build folder."""
    count = ["-n", str(ranks)]
    ours = [f"{halyard}/bin/halyard-run", *count, "--keep-going", f"{halyard}/bin/survivor"]
    mpirun = [f"{openmpi}/bin/mpirun", *count, "--oversubscribe", "--with-ft", "ulfm"]
    # By default it looks for events only every 10 ms, and recovers later.
    settings = parameters(pml="ob1", btl="self,sm", mpi_event_tick_rate="1")
    theirs = [*mpirun, *settings, built_for(openmpi, "survivor", "mpi")]
    return {HALYARD: Launch(ours, ON_LOOPBACK), "Open MPI": Launch(theirs, ON_LOOPBACK)}


def bound_to_a_core(program: str, each: int) -> list[str]:
    """Left to the kernel, each job would be placed differently. Hosts start on different cores."""
    cores = sorted(os.sched_getaffinity(0))
    rank = "${PMI_RANK:-$OMPI_COMM_WORLD_RANK}"
    field = f"$((({rank} / {each} + {rank} % {each}) % {len(cores)} + 1))"
    core = f"$(echo {','.join(map(str, cores))} | cut -d, -f{field})"
    return ["sh", "-c", f'exec taskset -c {core} "$@"', "-", program]


def lineup_on_hosts(
    halyard: Path, openmpi: Path, mpich: Path, addresses: list[str], each: int, old: Path | None
) -> dict[str, Launch]:
    """Each host of network.py gets `each` consecutive ranks."""
    for_openmpi, for_standard_abi = (
        bound_to_a_core(program, each) for program in programs(halyard, openmpi, mpich)
    )
    ranks = len(addresses) * each

    def of_halyard(prefix: Path, encryption: str) -> Launch:
        enter = ["sh", "-c", f'exec ip netns exec "host$((PMI_RANK / {each}))" "$@"', "-"]
        return Launch(
            [f"{prefix}/bin/halyard-run", "-n", str(ranks), "--no-bind", *enter, *for_standard_abi],
            {
                "LD_LIBRARY_PATH": f"{prefix}/lib",
                "HALYARD_KEY": secrets.token_hex(32),
                "HALYARD_ENCRYPTION": encryption,
            },
        )

    def of_openmpi(**choice: str) -> Launch:
        hosts = ["--host", ",".join(f"{address}:{each}" for address in addresses)]
        agent = ["--prtemca", "plm_ssh_agent", str(ON_HOST), "--prtemca", "if_include", SUBNET]
        # Open MPI cannot know that its hosts share their cores.
        yields = str(int(ranks > len(os.sched_getaffinity(0))))
        settings = parameters(
            pml="ob1", btl="self,sm,tcp", btl_tcp_if_include=SUBNET, mpi_yield_when_idle=yields
        )
        # Otherwise a job now and then polls its sockets only every 10 ms.
        settings += parameters(mpi_event_tick_rate="1")
        mpirun = [f"{openmpi}/bin/mpirun", "-n", str(ranks), *hosts, "--bind-to", "none", *agent]
        command = [*mpirun, *settings, *parameters(**choice), *for_openmpi]
        return Launch([str(ON_HOST), addresses[0], "exec", shlex.join(command)], AS_ROOT)

    return {
        HALYARD: of_halyard(halyard, "off"),
        f"{HALYARD} TLS": of_halyard(halyard, "on"),
        **({f"{HALYARD} old": of_halyard(old.resolve(), "off")} if old else {}),
        "Open MPI": of_openmpi(),
        "Open MPI han": of_openmpi(coll_han_priority="100"),
        "Open MPI tuned": of_openmpi(coll_tuned_priority="100"),
        "Open MPI adapt": of_openmpi(coll_adapt_priority="100"),
    }
