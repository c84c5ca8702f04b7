"""What the user said about a table's columns and the fields inside them."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from dc_dask.measures.fields import is_within, path_of
from dc_dask.measures.kinds import KINDS
from dc_dask.sources.names import Names, find_column, listed, match_columns, require_columns

MAX_COLUMNS = 5000


@dataclass(frozen=True)
class Choices:
    columns: Names = None
    ignore: Names = None
    types: Mapping[str, str] | None = None
    key: Names = None
    private: Names | bool = None
    segment_by: Names = None

    def __post_init__(self) -> None:
        if not isinstance(self.types, Mapping | None):
            raise TypeError(
                f"`types` must map column names to kinds, such as {{'zip': 'category'}}, not {self.types!r}."
            )
        for name, kind in (self.types or {}).items():
            if kind not in KINDS:
                raise ValueError(
                    f"`types` gives {name!r} the unknown kind {kind!r}. Use one of {', '.join(KINDS)}."
                )

    @property
    def named(self) -> list[Hashable]:
        """The columns that a table must have."""
        private = [] if isinstance(self.private, bool) else listed(self.private)
        return [
            *listed(self.columns),
            *listed(self.key),
            *listed(self.segment_by),
            *(self.types or {}),
            *private,
        ]


@dataclass(frozen=True)
class Watched:
    """Choices as they apply to one table. `names` has the table's own name for each watched column.

    Those of the other names that are `paths`, such as `payment.token`, stand for fields.
    """

    names: dict[str, Hashable]
    kinds: dict[str, str] = field(default_factory=dict)
    key: list[str] = field(default_factory=list)
    private: Collection[str] = ()
    ignored: list[str] = field(default_factory=list)
    paths: list[str] = field(default_factory=list)
    ignored_paths: list[str] = field(default_factory=list)
    segment_by: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, choices: Choices, available: Sequence[Hashable]) -> Self:
        everything, paths = list(map(str, available)), list[str]()

        def own_name(name: Hashable, argument: str) -> str:
            may_be_path = find_column(name, available) is None
            if may_be_path and any(is_within(str(name), column) for column in everything):
                paths.append(path_of(str(name)))
                return paths[-1]
            return str(*require_columns([name], available, argument))

        def named(names: Iterable[Hashable], argument: str) -> list[str]:
            if argument == "columns":
                return list(map(str, require_columns(names, available, argument)))
            return list(dict.fromkeys(own_name(name, argument) for name in names))

        key = named(listed(choices.key), "key")
        chosen = everything if choices.columns is None else named(listed(choices.columns), "columns")
        ignored = set(named(listed(choices.ignore), "ignore"))
        segment_by = named(listed(choices.segment_by), "segment_by")
        for argument, needed in (("key", key), ("segment_by", segment_by)):
            if clash := ignored.intersection(needed):
                raise ValueError(f"`{argument}` and `ignore` both name {min(clash)!r}.")
        names = match_columns(
            dict.fromkeys(name for name in [*chosen, *key, *segment_by] if name not in ignored), available
        )
        if not names:
            raise ValueError("The table has no column to watch.")
        require_width(len(names))
        if isinstance(choices.private, bool):
            private = everything if choices.private else []
        else:
            private = named(listed(choices.private), "private")
        kinds = {own_name(name, "types"): kind for name, kind in (choices.types or {}).items()}
        unwatched = [name for name in everything if name not in names]
        return cls(
            names,
            kinds,
            key,
            set(private),
            unwatched,
            paths,
            [each for each in paths if each in ignored],
            segment_by,
        )

    def kind_of(self, name: str) -> str | None:
        return self.kinds.get(name) or self.kinds.get(path_of(name))

    def is_private(self, name: str, column: str) -> bool:
        """`name` is the column's, or that of a field in it."""
        return column in self.private or any(
            is_within(name, path) for path in self.paths if path in self.private
        )

    def ignores(self, name: str) -> bool:
        return any(is_within(name, path) for path in self.ignored_paths)


def require_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise ValueError(
            f"The table has {columns:,} columns and fields; the limit is {MAX_COLUMNS:,}. Choose fewer."
        )
