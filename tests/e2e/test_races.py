"""Endings in which several things happen at once, repeated to give a race its chance."""

import os

import pytest

pytestmark = pytest.mark.release_only

ROUNDS = int(os.environ.get("RANKRUN_RACE_ROUNDS", "24"))


def rounds(site):
    """The rank that acts in each round. Rounds over ssh cost several times more, so are fewer."""
    return [number % 4 for number in range(ROUNDS // 3 if site.across_hosts else ROUNDS)]


@pytest.mark.parametrize("client", ["pmi1_client", "pmi2_client", "pmix_client"])
@pytest.mark.parametrize("ending, status", [("abort {} 0", 0), ("abort {} 7", 7), ("exit {} 0", 1),
                                            ("crash {}", 139)], ids=["abort0", "abort7", "exit0", "crash"])
def test_the_status_and_the_last_words_are_the_same_every_time(site, client, ending, status):
    for rank in rounds(site):
        assert "last words\n" in site.run(f"rankrun -n 4 {client} {ending.format(rank)}", status).out


def test_an_abort_beats_the_exit_that_follows_it(site):
    site.script("""
        ((rank == $1)) || exec sleep infinity
        echo cmd=init pmi_version=1 pmi_subversion=1 >&$PMI_FD; read -r <&$PMI_FD
        echo cmd=abort exitcode=7 >&$PMI_FD
        exit 9
    """)
    for rank in rounds(site):
        site.run(f"rankrun -n 4 ./app {rank}", 7)


@pytest.mark.parametrize("client", ["pmi1_client", "pmix_client"])
def test_a_clean_finalize_is_never_taken_for_an_early_exit(site, client):
    for _ in rounds(site):
        assert len(site.run(f"rankrun -n 4 {client}").lines) == 4


def test_a_rank_that_fails_while_others_are_being_started_decides(site):
    site.script("((rank == $1)) && echo failing >&2 && exit 3; exec sleep infinity")
    for rank in rounds(site):
        assert "failing\n" in site.run(f"rankrun -n 16 ./app {rank}", 3).err
