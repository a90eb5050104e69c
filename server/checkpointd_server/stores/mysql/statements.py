"""The store's tables, and the SQL of each operation.

An operation is several statements that are sent together, so it takes one round trip and needs no stored procedure.
Bytes are written in hexadecimal, which no character set or SQL mode can misread. Each lookup forces the primary key:
on a small table MySQL would rather scan, and a scan waits for the locks of other threads.
"""

from collections.abc import Iterable, Iterator, Sequence

from checkpointd_server.stores.base import MAX_KEY_BYTES, THREAD_BYTES, Commit, Span

TABLES = ("format", "threads", "records", "entries")
MARK = "checkpointd"
"""The comment of each table, which tells it from another program's of the same name."""

READ_ONLY = "@@read_only OR @@innodb_read_only"

_THREAD, _KEY = f"BINARY({THREAD_BYTES}) NOT NULL", f"VARBINARY({MAX_KEY_BYTES}) NOT NULL"
_NOW = "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6))"
# A longer list can outgrow the planner's memory or the parser's stack.
_MOST_ROWS = 200
# A larger value gets a statement of its own. In a UNION, MariaDB cuts one of 64 KiB or more short without a word.
_UNION_BYTES = 16 << 10


def _create(table: str, columns: str) -> str:
    return f"CREATE TABLE IF NOT EXISTS {{{table}}} ({columns}) ENGINE=InnoDB ROW_FORMAT=DYNAMIC COMMENT='{MARK}'"


# Format -> what makes it from the one before. MySQL commits each of these by itself, so each must be safe to repeat,
# and the format's number is written after them all. The thread is in every key, so that a database can shard by it.
MIGRATIONS: dict[int, tuple[str, ...]] = {
    1: (
        _create("threads", f"thread {_THREAD} PRIMARY KEY, version BIGINT NOT NULL, header MEDIUMBLOB NOT NULL"),
        _create("records", f"thread {_THREAD}, name {_KEY}, value MEDIUMBLOB NOT NULL, PRIMARY KEY (thread, name)"),
        _create("entries", f"entry {_KEY}, thread {_THREAD}, PRIMARY KEY (entry, thread)"),
        _create("format", "id INT PRIMARY KEY, format INT NOT NULL"),
    ),
    2: (),
}


class Statements:
    def __init__(self, prefix: str) -> None:
        self._tables = {table: f"`{prefix}_{table}`" for table in TABLES}
        self._format, self._threads, self._records, self._entries = self._tables.values()

    def tables(self) -> str:
        """Gives the name and comment of each that exists."""
        names = ", ".join(self._tables.values()).replace("`", "'")
        return (
            "SELECT table_name, table_comment FROM information_schema.tables"
            f" WHERE table_schema = DATABASE() AND table_name IN ({names})"
        )

    def create(self, format: int) -> list[str]:
        steps = [step.format_map(self._tables) for number in range(1, format + 1) for step in MIGRATIONS[number]]
        return [*steps, f"INSERT INTO {self._format} VALUES (1, {format}) ON DUPLICATE KEY UPDATE id = id"]

    def migrate(self, format: int) -> list[str]:
        steps = [step.format_map(self._tables) for step in MIGRATIONS[format]]
        return [*steps, f"UPDATE {self._format} SET format = {format} WHERE id = 1 AND format = {format - 1}"]

    def read_format(self) -> str:
        return f"SELECT coalesce(max(format), 0) FROM {self._format} WHERE id = 1"

    def read(self, thread: bytes, keys: Sequence[bytes], spans: Sequence[Span]) -> list[str]:
        """Gives the header's row, then the records of each span, then those of the keys in several parts."""
        own = f"thread = {_literal(thread)}"
        head = f"FROM {self._threads} WHERE {own}"
        selects = [f"SELECT {READ_ONLY}, {_NOW}, (SELECT version {head}), (SELECT header {head})"]
        records = f"FROM {self._records} FORCE INDEX (PRIMARY) WHERE {own}"
        for start, end, limit, reverse, keys_only in spans:
            selects.append(
                f"SELECT name, {_literal(b'') if keys_only else 'value'} {records}"
                f" AND name >= {_literal(start)} AND name < {_literal(end)}"
                f" ORDER BY name{' DESC' if reverse else ''}{'' if limit is None else f' LIMIT {limit:d}'}"
            )
        selects += [f"SELECT name, value {records} AND name IN ({some})" for some in _lists(keys)]
        return selects if len(selects) == 1 else ["START TRANSACTION READ ONLY", *selects, "COMMIT"]

    def find(self, start: bytes, end: bytes, limit: int) -> str:
        return (
            f"SELECT entry, header FROM {self._entries} FORCE INDEX (PRIMARY)"
            f" LEFT JOIN {self._threads} FORCE INDEX (PRIMARY) USING (thread)"
            f" WHERE entry >= {_literal(start)} AND entry < {_literal(end)} ORDER BY entry LIMIT {limit:d}"
        )

    def commit(self, commits: Sequence[Commit]) -> list[str]:
        """Gives one row, with the outcome of each commit.

        Each commit first changes its header if its conditions hold, and notes that in a variable, on which all its
        other changes depend.
        """
        # At a stricter level MySQL locks the gaps where rows are absent, and neighbouring threads deadlock.
        statements = ["SET TRANSACTION ISOLATION LEVEL READ COMMITTED", "START TRANSACTION"]
        records, entries, outcomes = [], [], [""] * len(commits)
        # In the order of their threads, two groups cannot wait for each other.
        for number, commit in sorted(enumerate(commits), key=lambda pair: pair[1].thread):
            thread, applies = _literal(commit.thread), f"@applies{number}"
            statements += self._change_header(commit, applies)
            for table, column, keys in (
                (self._records, "name", commit.deletes),
                (self._entries, "entry", commit.remove_entries),
            ):
                rows = f"{table} FROM {table} FORCE INDEX (PRIMARY) WHERE {applies} AND thread = {thread}"
                statements += [f"DELETE {rows} AND {column} IN ({some})" for some in _lists(keys)]
            guard = f"FROM DUAL WHERE {applies}"
            for key, value in commit.puts.items():
                record = f"SELECT {thread}, {_literal(key)} k, {_literal(value)} v {guard}"
                if len(value) <= _UNION_BYTES:
                    records.append(record)
                else:
                    statements.append(f"REPLACE INTO {self._records} {record}")
            entries += [f"SELECT {_literal(entry)} e, {thread} {guard}" for entry in commit.add_entries]
            in_place = f"SELECT 1 FROM {self._threads} WHERE thread = {thread} AND version = {commit.version:d}"
            outcomes[number] = f"({applies} OR EXISTS ({in_place})) outcome"
        for table, selects in ((self._records, records), (self._entries, entries)):
            statements += [f"REPLACE INTO {table} {some}" for some in _joined(" UNION ALL ", selects)]
        return [*statements, f"SELECT {', '.join(outcomes)}", "COMMIT"]

    def _change_header(self, commit: Commit, applies: str) -> list[str]:
        thread = _literal(commit.thread)
        # The records need no lock, because they change only with the version.
        records = f"SELECT 1 FROM {self._records} FORCE INDEX (PRIMARY) WHERE thread = {thread}"
        absent = "".join(f" AND NOT EXISTS ({records} AND name IN ({some}))" for some in _lists(commit.if_absent))
        unchanged = f"WHERE thread = {thread} AND version = {commit.if_version:d}{absent}"
        if commit.header is None:
            if not commit.if_version:
                return [f"SELECT count(*) = 0 INTO {applies} FROM {self._threads} WHERE thread = {thread}"]
            change = f"DELETE FROM {self._threads} {unchanged}"
        elif commit.if_version:
            fields = f"version = {commit.version:d}, header = {_literal(commit.header)}"
            change = f"UPDATE {self._threads} SET {fields} {unchanged}"
        else:  # A thread without a header has no records.
            row = f"{thread}, {commit.version:d}, {_literal(commit.header)}"
            change = f"INSERT INTO {self._threads} VALUES ({row}) ON DUPLICATE KEY UPDATE version = version"
        return [change, f"SET {applies} = ROW_COUNT()"]


def _literal(data: bytes) -> str:
    return f"X'{data.hex()}'"


def _lists(keys: Iterable[bytes]) -> Iterator[str]:
    return _joined(",", [_literal(key) for key in keys])


def _joined(separator: str, items: list[str]) -> Iterator[str]:
    return (separator.join(items[first : first + _MOST_ROWS]) for first in range(0, len(items), _MOST_ROWS))
