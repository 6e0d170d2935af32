"""The installed tree works wherever it is moved."""

import signal

from programs import BUILD, Unavailable


def test_an_install_works_after_it_is_moved(site):
    if not (BUILD / "cmake_install.cmake").exists():
        raise Unavailable(f"RANKRUN is not in a CMake build folder ({BUILD})")
    # Naming the default component spares the install_manifest.txt of a real install.
    site.run(f"cmake --install '{BUILD}' --component Unspecified --prefix \"$PWD/first\"")
    (BUILD / "install_manifest_Unspecified.txt").unlink(missing_ok=True)
    site.run("mv first second")
    job = site.start("second/bin/rankrun -n 2 pmix_client hang")
    job.wait_for("ready", 2)
    programs = {process.program() for process in site.processes() if process.is_launcher}
    assert {path.is_relative_to(site.directory / "second") for path in programs} == {True}
    job.send(signal.SIGTERM)
    job.finish(143)
