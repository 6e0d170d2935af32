"""The tarball's programs, as they are, in a root whose only C library is a real glibc 2.28."""

import re
import shutil
import subprocess

import pytest

from programs import BUILD, DEPS, MPI_BUILDS, RANKRUN, Unavailable
from programs.compiler import compile_program

pytestmark = pytest.mark.release_only

PREFIX = DEPS / "glibc2.28"
SYSROOT = PREFIX / "x86_64-conda-linux-gnu/sysroot"
FOR_OLD_GLIBC = (f"--sysroot={SYSROOT}", f"-B{SYSROOT}/usr/lib64", f"-L{SYSROOT}/usr/lib64")
# conda-forge builds its libraries for an old glibc, which Debian does not.
VARIABLES = (f"LD_BIND_NOW=1 LD_LIBRARY_PATH={DEPS}/hwloc/lib:{PREFIX}/lib "
             f"RANKRUN_PMIX_LIBRARY={DEPS}/pmix/lib/libpmix.so.2")


@pytest.fixture(scope="module")
def root(cluster):
    """Has the tarballs in /apps, and the build's own rankrun as /new."""
    if not SYSROOT.exists():
        raise Unavailable(f"there is no {SYSROOT}; run tools/install-deps test")
    if not (BUILD / "CPackConfig.cmake").exists():
        raise Unavailable(f"RANKRUN is not in a CMake build folder ({BUILD})")
    path = cluster.folder / "old-root"
    shutil.copytree(SYSROOT / "lib64", path / "lib64", symlinks=True)
    for folder in ("apps", "etc", "bin"):
        (path / folder).mkdir()
    subprocess.run(["cpack", "--config", BUILD / "CPackConfig.cmake", "-G", "TGZ", "-B", path / "packages"],
                   check=True, stdout=subprocess.DEVNULL)
    for manifest in BUILD.glob("install_manifest_*.txt"):  # They are root's.
        manifest.unlink(missing_ok=True)
    for tarball in path.glob("packages/*.tar.gz"):
        subprocess.run(["tar", "-xf", tarball, "-C", path / "apps", "--strip-components=1"], check=True)
    shutil.copy(RANKRUN, path / "new")
    for name in ("getconf", "getent"):
        shutil.copy(SYSROOT / "usr/bin" / name, path / "bin")
    shutil.copy(cluster.folder / "etc/hosts", path / "etc")
    shutil.copy(cluster.folder / "etc/passwd", path / "etc")
    yield path
    shutil.rmtree(path)


@pytest.fixture
def old(root, head):
    """A shell in which `./old COMMAND` runs a command in that root."""
    mounts = "".join(f"mount --mkdir --rbind {path} {root}{path}; "
                     for path in ("/proc", "/sys", "/dev", DEPS))
    head.script(f"""exec unshare --mount sh -ec '{mounts} mount --mkdir -t tmpfs tmpfs {root}/tmp
                    exec "$@"' - env {VARIABLES} PATH=/apps/bin:/bin \\
                    /usr/sbin/chroot {root} "$@" """, "old")
    return head


def test_the_root_turns_away_a_program_that_needs_more(old):
    assert old.run("./old getconf GNU_LIBC_VERSION").out == "glibc 2.28\n"
    assert "GLIBC_2.34' not found" in old.run("./old /new --version", 1).err


def test_no_file_asks_for_a_later_version(root):
    files = [path for path in (root / "apps").rglob("*")
             if path.is_file() and not path.is_symlink() and path.read_bytes().startswith(b"\x7fELF")]
    assert {"rankrun", "rankctl", "spank_rankrun.so"} <= {path.name for path in files}
    for path in files:
        symbols = subprocess.check_output(["readelf", "--wide", "--dyn-syms", path], text=True)
        too_new = [name for name, minor in re.findall(r"(\w+)@GLIBC_2\.(\d+)", symbols) if int(minor) > 28]
        assert too_new == [], f"for {path.name}, add these to cmake/OldGlibc.cmake or src/apps/old_glibc.cc"


def test_the_plugin_loads(root, old):
    """Slurm has the functions that it calls, so it is bound at once only with stand-ins for them."""
    plugin = "/apps/lib/rankrun/spank_rankrun.so"
    symbols = subprocess.check_output(["readelf", "--wide", "--dyn-syms", f"{root}{plugin}"], text=True)
    names = set(re.findall(r"UND ((?:spank|slurm)_\w+)", symbols))
    old.write("slurm.c", "".join(f"void {name}(void) {{}}\n" for name in names) + "int main(void) {}\n")
    old.run(f"cc -rdynamic slurm.c -o {root}/slurm {' '.join(FOR_OLD_GLIBC)} -Wl,--no-as-needed "
            f"-L{root}/apps/lib/rankrun -l:spank_rankrun.so -Wl,-rpath,/apps/lib/rankrun")
    assert old.run("./old /slurm").err == ""


@pytest.mark.parametrize("name", ["openmpi5", "mpich5"])
def test_an_mpi_job_runs(root, old, name):
    """It loads hwloc, and for Open MPI libpmix with its threads."""
    build = MPI_BUILDS[name]
    old.load(build)
    probe = compile_program("mpi_probe", f"{name}-glibc2.28", (*build.compiler, *FOR_OLD_GLIBC))
    shutil.copy(probe, root / "app")
    result = old.run("./old rankrun -n 2 --bind core --oversubscribe --timeout 600 /app")
    assert result.lines == [f"rank {rank} of 2: sum 1, 2 share memory" for rank in range(2)]


def test_agents_serve_a_front_end_that_has_a_new_glibc(root, old):
    old.script(f'exec {old.directory}/old rankrun "$@"', "agent")
    result = old.run(f"{root}/apps/bin/rankrun --hosts n1,n2 --agent-path $PWD/agent --wdir / "
                     "/bin/getconf GNU_LIBC_VERSION")
    assert result.lines == ["glibc 2.28"] * 2


def test_lua_is_loaded_and_stopped_by_its_timer(root, old):
    (root / "loop.lua").write_text("while true do end\n")
    assert old.run("./old rankrun --policy /loop.lua getconf PAGESIZE", 125).says("loop.lua", "ran past")


def test_rankctl_catches_an_exception(root, old):
    (root / "bad.json").write_text("{")
    assert "parse error" in old.run("./old rankctl diff /bad.json /bad.json", 125).err
