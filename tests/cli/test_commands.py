import json
import os
import stat
import subprocess
import sys

import pytest
import typer
from typer.core import TyperGroup, TyperOption

import oag_forensics as oag
from oag_forensics.cli import app
from tests.conftest import SAMPLES, run_command
from tests.forge import private, run


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("algorithm", ["ed25519", "p256"])
def test_from_keys_to_a_caught_cut(cli, tmp_path, algorithm):
    entries = [
        cli("keygen", "runtime.pem", "--algorithm", algorithm).stdout,
        cli("keygen", "audit.pem", "--role", "sealer", "--algorithm", algorithm).stdout,
    ]
    (tmp_path / "keys.toml").write_text("".join(entries))
    with oag.Writer("ledger", "runtime.pem", keys="keys.toml") as writer:
        for _ in range(2):
            writer.append(writer.start_run(actor="gus"), "run.completed", actor="gus")
    source = ("ledger", "--keys", "keys.toml")
    assert cli("seal", *source, "--key", "audit.pem", "-o", "q3.seal").returncode == 0
    assert (
        json.loads(cli("verify", *source, "--seal", "q3.seal", "--json").stdout)["sealed_runs"] == 2
    )

    writer.path.write_bytes(b"".join(writer.path.read_bytes().splitlines(keepends=True)[:2]))
    assert cli("verify", *source).returncode == 0
    caught = cli("verify", *source, "--seal", "q3.seal")
    assert (caught.returncode, "missing_run" in caught.stdout) == (1, True)


def test_keygen_is_private_and_never_overwrites(cli, tmp_path):
    cli("keygen", "key.pem")
    first = (tmp_path / "key.pem").read_bytes()
    assert os.name != "posix" or stat.S_IMODE((tmp_path / "key.pem").stat().st_mode) == 0o600
    again = cli("keygen", "key.pem")
    assert (again.returncode, again.stdout, (tmp_path / "key.pem").read_bytes()) == (2, "", first)


@pytest.mark.parametrize(
    ("key", "output", "edit", "status", "cause"),
    [
        ("audit", "a.seal", {"actor": "eve"}, 1, "No seal was written"),
        ("runtime", "a.seal", {}, 2, "may not sign seals"),
        ("audit", "ledger/a.seal", {}, 2, "inside the ledger"),
    ],
)
def test_seal_refuses(cli, forge, tmp_path, key, output, edit, status, cause):
    forge.write([event | edit for event in run(1)])
    oag.SigningKey(private(key)).save("key.pem")
    done = cli("seal", "ledger", "--keys", forge.keys, "--key", "key.pem", "-o", output)
    assert (done.returncode, cause in done.stderr) == (status, True)
    assert not (tmp_path / output).exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["nowhere"], "no ledger at nowhere"),
        ([""], "name a ledger"),
        (["ledger", "--keys", "nothing"], "no keyring at nothing"),
        (["ledger", "--keys", "ledger"], "cannot read the keyring"),
        (["ledger", "--keys", "ledger/events.jsonl"], "not valid TOML"),
        (["ledger", "--seal", "keys.toml"], "is not a seal"),
        (["ledger", "--seal", "ledger/events.jsonl"], "is not a seal"),
        (["ledger", "--payloads", "nothing"], "no payload folder"),
        (["ledger", "--payloads", "keys.toml"], "cannot read the folder"),
        (["ledger", "--keys", "keys.toml", "--keys", "keys.toml"], "--keys takes one value"),
        (["ledger", "keys.toml"], "either one case file"),
        (["case.toml"], "unknown setting seal; did you mean 'seals'"),
        (["keys.toml"], "the case file keys.toml"),
    ],
)
def test_bad_input_gets_one_line(cli, forge, tmp_path, arguments, cause):
    forge.write(run(1))
    (tmp_path / "case.toml").write_text('ledger = "ledger"\nseal = "a.seal"')
    done = cli("verify", *arguments)
    [line] = done.stderr.splitlines()
    assert (done.returncode, done.stdout, cause in line) == (2, "", True), line


def options_with_one_value(command, words=()):
    for option in command.params:
        if isinstance(option, TyperOption) and not (option.multiple or option.is_flag):
            yield words, option.opts
    for name, inner in command.commands.items() if isinstance(command, TyperGroup) else ():
        yield from options_with_one_value(inner, (*words, name))


def test_every_option_with_one_value_is_refused_when_given_twice(cli):
    options = list(options_with_one_value(typer.main.get_command(app)))
    assert {("audit",), ("approve",), ("import", "otel")} <= {words for words, _ in options}
    for words, names in options:
        done = cli(*words, f"{names[0]}=1", "ledger", names[-1], "2")
        assert (done.returncode, done.stdout) == (2, ""), (words, names)
        assert f"{' / '.join(names)} takes one value" in done.stderr


def test_lists_and_flags_may_be_repeated_and_a_value_may_look_like_an_option(cli, forge):
    forge.write(run(1))
    seals = [forge.seal(run(1), name=name) for name in ("a.seal", "b.seal")]
    source = ("ledger", "--keys", "keys.toml", "--json", "--json")
    done = cli("verify", *source, "--seal", seals[0], "--seal", seals[1])
    assert (done.returncode, len(json.loads(done.stdout)["seals"])) == (0, 2)
    assert cli("show", *source, "--search", "--search").returncode == 0


@pytest.mark.parametrize(
    "options",
    [
        ("--search", "x", "--at", "0"),
        ("--search", "x", "--diff", "r1"),
        ("--search", "x", "--output", "report.html"),
        ("--run", "r1", "--at", "0", "--diff", "r1"),
        ("--run", "r1", "--include-payloads"),
    ],
)
def test_show_refuses_an_option_that_it_would_not_use(cli, forge, options):
    forge.write(run(1))
    done = cli("show", "ledger", *options)
    assert (done.returncode, options[2] in done.stderr) == (2, True)


def test_a_flood_is_summarised_on_screen_and_whole_in_json(cli, forge):
    forge.write(b"x\n" * 2500)
    forge.write(run(1), "more.jsonl")
    assert "and 2,495 more malformed" in cli("verify", "ledger").stdout
    assert len(json.loads(cli("verify", "ledger", "--json").stdout)["findings"]) == 2501


def test_a_terminal_that_lacks_a_character_gets_an_escape(forge):
    forge.write(run(1, run_id="运行")[:3])
    done = run_command(
        "verify", "ledger", env=os.environ | {"PYTHONIOENCODING": "cp1252"}, errors="replace"
    )
    assert (done.returncode, "\\u8fd0" in done.stdout) == (3, True)


@pytest.mark.parametrize("words", [("--verbose", "verify"), ("verify", "-v")])
def test_verbose_logs_the_steps_and_leaves_the_result_alone(cli, forge, words):
    forge.write(run(1))
    source = ("ledger", "--keys", "keys.toml")
    quiet, verbose = cli("verify", *source), run_command(*words, *source)
    assert (verbose.returncode, verbose.stdout, quiet.stderr) == (0, quiet.stdout, "")
    assert "5 lines" in verbose.stderr


def test_every_command_takes_verbose():
    def commands(group):
        for command in group.commands.values():
            yield from commands(command) if isinstance(command, TyperGroup) else [command]

    for command in commands(typer.main.get_command(app)):
        assert any("--verbose" in option.opts for option in command.params), command.name


def test_help_imports_neither_the_database_nor_pydantic():
    code = "import sys, oag_forensics.cli; print({'duckdb', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_verify_imports_no_heavy_library(forge):
    forge.write(run(1))
    code = """
import atexit, sys
heavy = {"pandas", "altair", "ipywidgets", "jsonschema", "jinja2", "oag_forensics.runtime"}
atexit.register(lambda: print(sorted(heavy & set(sys.modules))))
from oag_forensics.cli import main; main()
"""
    command = [sys.executable, "-c", code, "verify", "ledger", "--keys", "keys.toml"]
    assert subprocess.check_output(command, text=True).endswith("[]\n")


def test_lab_never_puts_its_folder_into_the_ledger(cli, forge):
    forge.write(run(1))
    done = cli("lab", ".")
    assert (done.returncode, "inside the ledger" in done.stderr) == (2, True)


def test_looking_into_a_run_loads_no_library_for_charts_or_contracts():
    code = """
import atexit, sys
atexit.register(lambda: print(sorted({"altair", "jsonschema"} & set(sys.modules))))
from oag_forensics.cli import main; main()
"""
    replay = ["replay", "case.toml", "--run", "run_d4472cb9e661", "--stages", "stages.py"]
    done = subprocess.check_output([sys.executable, "-c", code, *replay], cwd=SAMPLES / "incident")
    assert (done.startswith(b"SAME"), done.splitlines()[-1]) == (True, b"[]")
