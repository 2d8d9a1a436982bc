"""The id under which a writer numbers its runs."""

import oag_forensics as oag
from tests.forge import found, private, run
from tests.ledger.writers import finish


def write_a_run(forge, folder, **options):
    key = oag.SigningKey(private("runtime"))
    with oag.Writer(forge.ledger / folder, key, keys=forge.keys, **options) as writer:
        finish(writer, run_id := writer.start_run(actor="gus"))
        start = writer.history(run_id)[0]
    return start["writer_id"], start["run_number"]


def test_a_named_writer_counts_under_a_new_id_in_each_folder(forge):
    folders = ("2026/dec", "2026/dec", "2027/jan")
    ids, numbers = zip(*(write_a_run(forge, f, writer_id="prod") for f in folders), strict=True)
    assert (numbers, ids[0] == ids[1] != ids[2], ids[2][:5]) == ((1, 2, 1), True, "prod/")
    assert found(forge.load()) == []


def test_a_writer_id_that_the_file_already_uses_gets_no_suffix(forge):
    forge.write(run(1))
    assert write_a_run(forge, "", writer_id="w") == ("w", 2)
    assert write_a_run(forge, "next", writer_id="w", first_run_number=3) == ("w", 3)
    assert write_a_run(forge, "next", writer_id="w", first_run_number=3) == ("w", 4)
    assert found(forge.load()) == []


def test_first_run_number_lets_the_caller_number_runs_across_folders(forge):
    assert write_a_run(forge, "a", writer_id="w")[0] != "w"
    assert write_a_run(forge, "a", writer_id="w", first_run_number=7) == ("w", 7)
    assert write_a_run(forge, "a")[0].startswith("writer-")
    assert write_a_run(forge, "b", writer_id="w", first_run_number=8) == ("w", 8)
    assert write_a_run(forge, "c", writer_id="w", first_run_number=9) == ("w", 9)
    assert write_a_run(forge, "b", writer_id="w", first_run_number=10) == ("w", 10)
    assert found(forge.load()) == []


def test_a_count_that_cannot_be_verified_starts_again_under_a_new_id(forge, open_writer):
    writer = open_writer()
    finish(writer, writer.start_run(actor="gus"))
    forge.write(writer.path.read_bytes().replace(b'"run_number":1', b'"run_number":7'))
    writer = open_writer()
    finish(writer, writer.start_run(actor="gus"))
    runs = forge.load().runs
    assert (list(runs.run_number), runs.writer_id.nunique()) == ([7, 1], 2)
