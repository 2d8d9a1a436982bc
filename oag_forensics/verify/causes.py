"""Groups findings by cause, so that one bad key or seal is not listed once for each run."""

_SHARED_CODES = ("key_not_valid", "unknown_key", "misdated_seal")


def by_cause(table: str, restriction: str = "", most_characters: int | None = None) -> str:
    """A query for the findings of `table`, in which findings that share a cause become one row.

    A grouped row has no run, event, file or line. Instead, `runs` lists each affected run with its
    first affected event, and `run_count` counts them. Past about `most_characters`, `runs` goes on
    in another row. `restriction` is a join or a where clause. Order the result by `position`.
    """
    part = (
        f"sum(length(run) + 2) over (cause order by position) // {most_characters}"
        if most_characters
        else "0"
    )
    return f"""
        with found as not materialized (
            select finding.rowid as position, finding.* from {table} finding {restriction}
        ),
        members as (
            select position, code, message, run_id || ' event ' || sequence as run,
                   count(distinct run_id) over cause as run_count, {part} as part
            from found where code in {_SHARED_CODES} and run_id is not null
            window cause as (partition by code, message) qualify run_count > 1
        ),
        causes as (
            select min(position) as position, list(run order by position) as runs, run_count
            from members group by code, message, run_count, part
        )
        select * from found anti join members using (position)
        union all by name
        select * exclude (run_id, sequence, file, line) from found join causes using (position)
    """
