"""The checks that other tests rely on can fail."""

import pytest

from harness import Result

FAILURE = Result("", "rankrun: rank 15 on gn15 exited with status 30 after 2.5 s, as did 12 ranks.\n")


@pytest.mark.parametrize("fact", ["rank 15", "Rank 15 on gn15", "status 30", "2.5 s", "12 ranks", "exit"])
def test_a_message_says_what_is_in_it(fact):
    assert FAILURE.says(fact)


@pytest.mark.parametrize("fact", ["rank 1", "gn1", "n15", "status 3", "after 2", "5 s", "2 ranks"])
def test_a_message_does_not_say_part_of_a_number_or_a_host_name(fact):
    assert not FAILURE.says(fact)


def test_the_ranks_own_output_is_no_message():
    assert not Result("", "rank 15\n").says("rank 15")
