"""Kubeflow's mpi-operator, played on the cluster: head is the launcher's pod, and n1 and n2 the workers'.

The variables, the host file and the names are those of its pkg/controller/mpi_job_controller.go (July 2026).
"""

import shutil

import pytest

from harness.manual import documented
from programs import BUILD, MPI_BUILDS

SSH_OPTIONS = "-o ConnectionAttempts=10"
DOMAIN = "pi.default.svc.cluster.local"
WORKERS = {"n1": f"pi-worker-0.{DOMAIN}", "n2": f"pi-worker-1.{DOMAIN}"}
BUILDS = {"OpenMPI": "openmpi4", "Intel": "impi", "MPICH": "mpich5"}
WHERE = 'echo "$rank $(</proc/sys/kernel/hostname)"'


def operators_variables(implementation, host_file):
    return {"K_MPI_JOB_ROLE": "launcher", "NVIDIA_VISIBLE_DEVICES": "", "NVIDIA_DRIVER_CAPABILITIES": ""} | {
        "OpenMPI": {"OMPI_MCA_orte_keep_fqdn_hostnames": "true", "OMPI_MCA_orte_default_hostfile": host_file,
                    "OMPI_MCA_plm_rsh_args": SSH_OPTIONS, "OMPI_MCA_orte_set_default_slots": "2"},
        "Intel": {"I_MPI_HYDRA_HOST_FILE": host_file, "I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS": SSH_OPTIONS,
                  "I_MPI_PERHOST": "2"},
        "MPICH": {"HYDRA_HOST_FILE": host_file, "HYDRA_LAUNCH_EXTRA_ARGS": SSH_OPTIONS},
    }[implementation]


def make_launcher_pod(site, implementation, names=tuple(WORKERS.values())):
    """A job with two slots for each worker. The image has no mpirun but ours, and an ssh that keeps a log."""
    form = "{} slots=2\n" if implementation == "OpenMPI" else "{}:2\n"
    site.write("hostfile", "".join(map(form.format, names)))
    site.environment |= operators_variables(implementation, f"{site.directory}/hostfile")
    (site.directory / "image").mkdir()
    site.script(f'echo "$*" >> {site.directory}/ssh.log; exec {shutil.which("ssh")} "$@"', "image/ssh")
    site.script(WHERE)
    return f"env PATH={BUILD}/libexec/rankrun/compat:{site.directory}/image"


def publish(cluster, workers=tuple(WORKERS)):
    for host in ("head", *WORKERS):
        table = cluster.folder / "hosts" / host / "hosts"
        records = "".join(f"{cluster.address(worker)} {WORKERS[worker]}\n" for worker in workers)
        cluster.replace_file(table, table.read_text() + records)


@pytest.mark.parametrize("implementation, build", [*BUILDS.items(), ("OpenMPI", "openmpi5")])
def test_the_documented_job_runs_on_the_workers(cluster, head, implementation, build):
    head.load(MPI_BUILDS[build])
    pod = make_launcher_pod(head, implementation)
    publish(cluster)
    (line,) = [line for line in documented("kind: MPIJob").text.splitlines() if "command:" in line]
    command = line.split("[")[1].rstrip("]").replace(",", "").replace("/app", MPI_BUILDS[build].mpi_probe())
    result = head.run(f"{pod} {command}")
    assert result.lines == [f"rank {rank} of 4: sum 6, 2 share memory" for rank in range(4)]
    assert "rankrun" not in result.err


@pytest.mark.parametrize("implementation", BUILDS)
def test_a_script_fills_the_workers_slots_through_ssh_with_the_options(cluster, head, implementation):
    """A script names no MPI library, so only the variables tell whose mpirun is meant."""
    pod = make_launcher_pod(head, implementation)
    publish(cluster)
    result = head.run(f"{pod} mpirun ./app")
    assert (result.lines, result.err) == (["0 n1", "1 n1", "2 n2", "3 n2"], "")
    assert {SSH_OPTIONS in login for login in head.read("ssh.log").splitlines()} == {True}


def test_the_line_of_the_operators_horovod_example_runs(cluster, head):
    pod = make_launcher_pod(head, "OpenMPI")
    publish(cluster)
    result = head.run(f"{pod} LD_LIBRARY_PATH=/lib mpirun -np 3 --allow-run-as-root -bind-to none "
                      "-map-by slot -x LD_LIBRARY_PATH -x PATH -mca pml ob1 -mca btl ^openib ./app")
    assert (result.lines, result.err) == (["0 n1", "1 n1", "2 n2"], "")


@pytest.mark.parametrize("implementation", BUILDS)
def test_a_launcher_that_is_a_worker_too_needs_no_ssh_to_itself(cluster, head, implementation):
    pod = make_launcher_pod(head, implementation, [f"head.{DOMAIN}", WORKERS["n1"]])
    publish(cluster)
    assert head.run(f"{pod} mpirun -n 4 ./app").lines == ["0 head", "1 head", "2 n1", "3 n1"]


def test_a_name_that_is_published_late_is_waited_for(cluster, head):
    pod = make_launcher_pod(head, "MPICH")
    publish(cluster, ["n1"])
    job = head.start(f"{pod} mpirun -verbose -n 4 ./app")
    job.wait_for_message("attempt 2")
    publish(cluster, ["n2"])
    assert job.finish().lines == ["0 n1", "1 n1", "2 n2", "3 n2"]


def test_a_name_that_is_never_published_is_reported(cluster, head):
    pod = make_launcher_pod(head, "MPICH")
    publish(cluster, ["n1"])
    result = head.run(f"{pod} mpirun --start-timeout 1 -n 4 ./app", 125)
    assert result.says(WORKERS["n2"], "no address", "pod", "--start-timeout") and result.out == ""
