"""Events written per second, compared with the rate of signing alone."""

from pydantic import BaseModel

import oag_forensics as oag
from ledgers import QUARTER, key, template
from oag_forensics.ledger.canonical import canonical
from oag_forensics.runtime import Runtime
from timing import report, timed


class Query(BaseModel):
    number: int


@oag.tool("docs.search")
def search(query: Query) -> Query:
    return query


def writer_rate(folder, fsync, count):
    fields = {"action_id": "1", "tool": "docs.search", "input_digest": "sha256:" + "0" * 64}
    with oag.Writer(folder, key("runtime"), fsync=fsync) as writer:
        run_id = writer.start_run(actor="gus")

        def write():
            for _ in range(count):
                writer.append(run_id, "tool.completed", actor="gus", **fields)

        return count / timed(write)


def runtime_rate(folder, fsync, count):
    folder.mkdir()
    policy = folder / "policy.toml"
    policy.write_text(
        (QUARTER / "policy.toml").read_text()
        + '[workflows.reading]\ninitial = "s"\nstates.s = { tools = ["docs.search"], final = true }'
    )

    def reading(run, _):
        for number in range(count // 2):
            run.call(search, Query(number=number))

    with oag.Writer(folder, key("runtime"), fsync=fsync) as writer:
        runtime = Runtime(writer, policy=policy, payloads=folder / "payloads", tools=[search])
        rate = count / timed(lambda: runtime.start(reading, {}, actor="gus", run_id="r"))
        assert len(writer.history("r")) == count + 2
        return rate


def measure(subject):
    bodies, sign = [canonical(event) for event in template()], key("runtime").sign
    bare = len(bodies) / timed(lambda: [sign(body) for body in bodies])
    report("bare signing, one core", f"{bare:,.0f} events/s")
    for name, rate_of in (("`Writer`", writer_rate), ("governed tool calls", runtime_rate)):
        for fsync, count in ((False, 10_000), (True, 2_000)):
            rate = rate_of(subject.folder / f"{rate_of.__name__}_{fsync}", fsync, count)
            label = f"{name}, {'with' if fsync else 'without'} fsync"
            report(label, f"{rate:,.0f} events/s", f"{rate / bare:.0%} of signing")
