"""Standard input goes whole to the ranks that are chosen for it."""

import pytest


@pytest.mark.parametrize("option, readers", [("", {0}), ("--stdin 2", {2}), ("--stdin all", {0, 1, 2}),
                                             ("--stdin none", set())])
def test_the_chosen_ranks_read_it_and_the_others_read_end_of_file(site, option, readers):
    result = site.run(f"rankrun -n 3 --label {option} wc -c <<<12345")
    assert result.lines == [f"{rank}: {6 if rank in readers else 0}" for rank in range(3)]


@pytest.mark.parametrize("source", ["<data", "< <(cat data)"], ids=["file", "pipe"])
def test_large_input_arrives_whole_at_a_rank_that_reads_late(site, source):
    site.run(f"head -c 20M /dev/urandom >data; rankrun -n 1 sh -c 'sleep 0.2; cmp - data' {source}")


def test_large_input_arrives_whole_at_every_rank(site):
    site.run("head -c 5M /dev/urandom >data; rankrun -n 4 --stdin all cmp - data <data")


def test_input_reaches_the_bottom_of_a_deep_tree(head):
    head.run("""
        head -c 3M /dev/urandom >data
        rankrun --fanout 1 --hosts n[1-4] -n 4 --stdin 3 cat <data | cmp - data
    """)


def test_a_rank_that_stops_reading_does_not_starve_the_others(site):
    site.script("if ((rank == 1)); then wc -c; fi")
    assert site.run("head -c 5000000 /dev/zero | rankrun -n 2 --stdin all ./app").out == "5000000\n"


def test_endless_input_does_not_hold_up_the_exit(site):
    assert site.run("rankrun -n 2 head -n 1 < <(yes)").out == "y\n"


def test_input_that_stays_open_does_not_hold_up_the_exit(site):
    site.start("rankrun -n 2 true").finish()


def test_closed_input_reads_as_end_of_file(site):
    assert site.run("rankrun -n 2 wc -c <&-").lines == ["0", "0"]


def test_stdin_none_leaves_the_input_for_the_next_command(site):
    assert site.run("{ rankrun -n 2 --stdin none true; cat; } <<<kept").out == "kept\n"


def test_ranks_that_never_read_do_not_hold_up_one_that_does(site):
    site.script("if ((rank == 0)); then wc -c; touch read; else await test -e read; fi")
    assert site.run("head -c 20000000 /dev/zero | rankrun -n 3 --stdin all ./app").out == "20000000\n"


def test_what_is_held_for_a_rank_that_reads_last_is_whole(site):
    site.script("((rank == 0)) || await test -e read; cmp - data && touch read")
    site.run("head -c 5M /dev/urandom >data; cat data | rankrun -n 2 --stdin all ./app")


@pytest.mark.release_only
def test_it_says_when_it_can_hold_no_more(local):
    local.script("if ((rank == 0)); then wc -c; else await test -e end; fi")
    job = local.start("rankrun -n 2 --stdin all ./app < <(head -c 300M /dev/zero)")
    job.wait_for_message("256 MiB of input")
    local.touch("end")
    assert job.finish().out == f"{300 << 20}\n"


@pytest.mark.parametrize("source", ["<list", "< <(cat list)"], ids=["file", "pipe"])
@pytest.mark.parametrize("options", ["", "--stdin all"])
def test_input_that_no_rank_reads_is_left_for_the_next_command(site, source, options):
    result = site.run(f"seq 3 >list; while read x; do rankrun -n 2 {options} echo $x; done {source}")
    assert result.out.split() == ["1", "1", "2", "2", "3", "3"]


@pytest.mark.parametrize("source", ["<list", "< <(cat list)"], ids=["file", "pipe"])
def test_the_next_command_reads_on_from_where_the_rank_stopped(site, source):
    site.script('read -r line; echo "rank: $line"')
    result = site.run(f"seq 4 >list; {{ read; rankrun -n 1 ./app; cat; }} {source}")
    assert result.out == "rank: 2\n3\n4\n"


@pytest.mark.parametrize("source", ["<list", "< <(cat list)"], ids=["file", "pipe"])
def test_input_that_a_rank_has_read_is_not_read_again(site, source):
    assert site.run(f"seq 100000 >list; {{ rankrun -n 1 wc -l; wc -l; }} {source}").out == "100000\n0\n"


def test_a_rank_can_seek_in_a_file_that_its_host_shares(site):
    assert site.run("seq 5 >list; { read; rankrun -n 1 head -n 1; wc -l; } <list").out == "2\n3\n"


def test_a_file_that_only_some_hosts_have_is_forwarded_to_the_others(head):
    result = head.run("""
        seq 100000 >/tmp/list; ssh n2 'seq 7 >/tmp/list'
        { rankrun --hosts head:1,n1:1,n2:1 --stdin all wc -l; wc -l; } </tmp/list
        { read; rankrun --hosts n2 -n 1 sh -c 'read x; echo $x'; head -n 1; } </tmp/list
        rm /tmp/list; ssh n2 rm /tmp/list
    """)
    assert result.out.split() == ["100000"] * 3 + ["0", "2", "3"]
