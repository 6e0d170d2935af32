"""Installed trees, packages and module files, and hosts that lack a library."""

import platform
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness import mpir
from harness.manual import documented
from programs import BUILD, DEPS, MPI_BUILDS, Unavailable, require_command

OPEN_MPI, MPICH = MPI_BUILDS["openmpi5"], MPI_BUILDS["mpich4"]
TWO_RANKS = ["rank 0 of 2: sum 1, 2 share memory", "rank 1 of 2: sum 1, 2 share memory"]


def build_setting(name):
    if not (BUILD / "CMakeCache.txt").exists():
        raise Unavailable(f"RANKRUN is not in a CMake build folder ({BUILD})")
    return re.search(rf"^{name}:\w+=(.*)", (BUILD / "CMakeCache.txt").read_text(), re.MULTILINE)[1]


def forget_manifests():
    """They are root's, and would stop the build's owner from installing."""
    for manifest in BUILD.glob("install_manifest_*.txt"):
        manifest.unlink(missing_ok=True)


def pack(site, generator):
    """Runs cpack, and gives the version."""
    version = build_setting("CMAKE_PROJECT_VERSION")
    cpack = documented("cpack --config").text.strip().replace("build/", f"'{BUILD}'/")
    site.run(f"umask 077; {cpack} -G {generator} && mv packages/rankrun* .")
    forget_manifests()
    return version


def test_an_install_works_after_it_is_moved(site):
    # Naming the default component spares the install_manifest.txt of a real install.
    site.run(f"cmake --install '{build_setting('rankrun_BINARY_DIR')}' --component Unspecified "
             "--prefix \"$PWD/first\"")
    forget_manifests()
    site.run("mv first second")
    job = site.start("second/bin/rankrun -n 2 pmix_client hang")
    job.wait_for("ready", 2)
    programs = {process.program() for process in site.processes() if process.is_launcher}
    assert {path.is_relative_to(site.directory / "second") for path in programs} == {True}
    job.send(signal.SIGTERM)
    job.finish(143)


@pytest.mark.release_only
def test_the_tarball_works_anywhere_through_its_module_files(head):
    require_command("modulecmd")
    version = pack(head, "TGZ")
    head.run(documented("tar -xf").text.replace("DIR", "apps").replace("x86_64", platform.machine()))
    head.run(f"tar -xf rankrun-spank-{version}-linux-*.tar.gz -C apps --strip-components=1")
    apps = head.directory / "apps"
    assert (apps / "lib/rankrun/spank_rankrun.so").exists()
    head.run(f"mkdir -p modules/rankrun && ln -s {apps}/share/modulefiles/rankrun/{version} modules/rankrun/")

    head.load(OPEN_MPI)
    modules = "source /usr/share/modules/init/bash; module use"
    result = head.run(f"""set -e; {modules} $PWD/modules; before=$PATH
        module load rankrun
        type -p rankrun; ls ${{MANPATH%%:*}}/man5; ls ${{XDG_DATA_DIRS%%:*}}/bash-completion/completions
        rankrun --hosts n1:2 {OPEN_MPI.mpi_probe()} | sort
        module unload rankrun; [[ $PATH == "$before" ]]""")
    assert result.out.splitlines() == [f"{apps}/bin/rankrun", "rankrun-policy.5", "rankctl", "rankrun",
                                       *TWO_RANKS]
    result = head.run(f"{modules} {apps}/share/modulefiles; module load rankrun-compat; "
                      "realpath $(type -p mpirun); mpirun -N 2 -H n1:2 printenv RANKRUN_SIZE")
    assert result.out.split() == [f"{apps}/bin/rankrun", "2", "2"]
    loading = documented("module use").text.replace("DIR", str(apps))
    result = head.run(f"source /usr/share/modules/init/bash; {loading}type -p rankrun")
    assert result.out == f"{apps}/bin/rankrun\n"


# --- The Debian packages -------------------------------------------------------------------------


@pytest.mark.release_only
def test_the_debs_are_complete_and_take_no_other_packages_names(local):
    version = pack(local, "DEB")
    main = documented("apt install").text.split()[-1].replace("amd64", "$(dpkg --print-architecture)")
    local.run(f"dpkg-deb -x {main} main && dpkg-deb -x rankrun-spank_{version}_*.deb spank")
    files = local.run("cd main/usr && find * ! -type d").lines
    assert [name for name in files if name.startswith("bin/")] == ["bin/rankctl", "bin/rankrun"]
    assert {"libexec/rankrun/compat/srun", "share/man/man1/rankrun.1.gz", "share/man/man1/rankctl.1.gz",
            "share/man/man5/rankrun-policy.5.gz", "share/bash-completion/completions/rankctl",
            "share/zsh/vendor-completions/_rankrun", "share/doc/rankrun/docs/install.md",
            "share/rankrun/examples/hello.c", "share/rankrun/examples/policy/policy.lua"} <= set(files)
    assert [name for name in files if "rankrun" not in name and "rankctl" not in name] == []
    assert [name for name in files if name.endswith(".so")] == []

    for program in ("main/usr/bin/rankrun", "main/usr/bin/rankctl", "spank/usr/lib/rankrun/spank_rankrun.so"):
        assert ".symtab" not in local.run(f"readelf --sections {program}").out
    mpir.check_launch_by_tool(local, "main/usr/bin/rankrun -n 2")  # Stripping has kept what debuggers need.
    assert local.run("dpkg-deb -c rankrun_*.deb | grep -vE '^(.rwxr-xr-x|-rw-r--r--|l\\w+) root/root'",
                     status=1).out == ""

    # The plugin's package admits the Slurm that it was built for, and not the next.
    breaks = local.run("dpkg-deb -f rankrun-spank_*.deb Breaks").out
    (_, lowest), (_, beyond) = re.findall(r"\((\S+) (\S+)\)", breaks)
    slurm = local.run("dpkg-query -W -f '${Version}' slurm-wlm-basic-plugins").out
    local.run(f"dpkg --compare-versions {slurm} ge {lowest} && dpkg --compare-versions {slurm} lt {beyond}")
    assert lowest.split(".")[0] == beyond.split(".")[0]


class DebianRoot:
    """A new Debian 12 that has only apt, from this machine's own package sources."""

    def __init__(self, site):
        self.site = site
        self.path = site.directory / "root"
        apt = Path("/etc/apt")
        sources = [path for path in [apt / "sources.list", *apt.glob("sources.list.d/*")]
                   if path.suffix in (".list", ".sources") and path.exists()
                   and "bookworm" in path.read_text().split()]
        # Hooks are left out, since they run programs that the new root lacks.
        settings = subprocess.check_output(["apt-config", "dump", "Acquire"], text=True)
        site.write("apt.conf", settings + 'Acquire::Retries "5";\n')
        self._outside(require_command("mmdebstrap"), "--mode=root", "--variant=apt",
                      "--dpkgopt=force-unsafe-io", "--dpkgopt=path-exclude=/usr/share/locale/*",
                      f"--aptopt={site.directory}/apt.conf", "--skip=cleanup/apt/lists",
                      "bookworm", self.path, *sources)
        shutil.copy("/etc/hosts", self.path / "etc")

    @staticmethod
    def _outside(*command):
        """The cluster's hosts cannot reach the package sources. No mount outlasts the command."""
        subprocess.run(["unshare", "--mount", *command], check=True, stdin=subprocess.DEVNULL, timeout=900)

    def apt(self, *arguments):
        self._outside("chroot", self.path, "env", "DEBIAN_FRONTEND=noninteractive", "LC_ALL=C", "apt-get",
                      "--yes", "--quiet", "--no-install-recommends", *arguments)

    def run(self, command, status=0):
        """Runs on the launch host as an ordinary user, who also sees the MPI builds from conda-forge."""
        mounts = "".join(f"mount --mkdir --rbind {path} root{path}; "
                         for path in ("/proc", "/sys", "/dev", DEPS))
        return self.site.run(f"unshare --mount sh -ec '{mounts} exec \"$@\"' - chroot --userspec=nobody root "
                             f"env HOME=/nonexistent {command}", status)


@pytest.mark.release_only
@pytest.mark.large_install
def test_the_deb_runs_mpi_jobs_in_a_clean_debian(head):
    pack(head, "DEB")
    root = DebianRoot(head)
    debs = sorted(f"/{Path(shutil.copy(deb, root.path)).name}" for deb in head.directory.glob("*.deb"))
    spank, main = debs
    shutil.copy(MPICH.mpi_probe(), root.path / "mpich")
    shutil.copy(OPEN_MPI.mpi_probe(), root.path / "openmpi")
    (root.path / "lua.toml").write_text('[[rule]]\ncompute = { ANSWER = "6 * 7" }\n')

    root.apt("install", main, "libmpich12")
    assert list(root.path.glob("usr/lib/**/libpmix*")) == []
    assert root.run("rankrun -n 2 /mpich").lines == TWO_RANKS
    root.run("rankrun --bind core true")
    assert root.run("rankrun -n 2 /openmpi", 125).says("libpmix2")
    assert root.run("rankrun --policy /lua.toml true", 125).says("Lua", "install")

    recommended = root.run("dpkg-query -W -f '${Recommends}' rankrun").out
    root.apt("install", spank, *re.findall(r"\blib[\w.-]+", recommended))
    assert root.run("rankrun -n 2 /openmpi").lines == TWO_RANKS
    assert root.run("rankrun --policy /lua.toml printenv ANSWER").out == "42\n"
    assert "libdw" not in root.run("rankrun --silence-limit 1 sleep infinity", 124).err

    root.apt("purge", "rankrun", "rankrun-spank")
    assert list(root.path.glob("usr/**/*rank[rc]*")) == []


# --- Libraries that are loaded on first use ------------------------------------------------------


@pytest.mark.parametrize("library, command", [("pmix", "pmix_client hang"),
                                              ("hwloc", "--bind core sh -c 'echo ready; sleep infinity'")])
def test_the_library_that_the_build_chose_is_loaded(local, library, command):
    chosen = Path(build_setting(f"RANKRUN_{library.upper()}_LIBDIR"), f"lib{library}.so").resolve()
    job = local.start(f"rankrun {command}")
    job.wait_for("ready")
    launchers = [process for process in local.processes() if process.is_launcher]
    assert any(str(chosen) in process.proc_file("maps") for process in launchers)
    job.send(signal.SIGTERM)
    job.finish(143)


def remove_libpmix(cluster, host):
    folder = build_setting("RANKRUN_PMIX_LIBDIR")
    if Path(folder).name != "lib" or "pmix" not in folder:
        raise Unavailable(f"libpmix shares {folder} with other libraries, so it cannot be hidden")
    cluster.change(host, f"mount -t tmpfs tmpfs {folder}", undo=f"umount --lazy {folder}")


@pytest.mark.release_only
def test_hosts_without_libpmix_run_mpich_jobs(cluster, head):
    for host in ("head", "n2"):
        remove_libpmix(cluster, host)
    build = MPI_BUILDS["mpich5"]
    head.load(build)
    assert head.run(f"rankrun --hosts head,n1,n2 {build.mpi_probe()}").lines == [
        f"rank {rank} of 3: sum 3, 1 share memory" for rank in range(3)]


@pytest.mark.release_only
@pytest.mark.parametrize("name, status", [("openmpi4", 1), ("openmpi5", 125)])
@pytest.mark.parametrize("hosts, lacking", [("head:2", "head"), ("n1,n2,n3", "n2")])
def test_open_mpi_without_libpmix_is_told_what_to_install(cluster, head, name, status, hosts, lacking):
    """Debian's Open MPI 4 shares the host's libpmix, and fails by itself. The other has its own."""
    remove_libpmix(cluster, lacking)
    head.load(MPI_BUILDS[name])
    result = head.run(f"rankrun --hosts {hosts} {MPI_BUILDS[name].mpi_probe()}", status)
    assert result.says(f"on {lacking} " if status == 1 else f"{lacking}: ", "install", "libpmix2")
    assert result.out == ""
    if status == 125 or lacking == "head":
        assert "separate one-rank jobs" not in result.err
