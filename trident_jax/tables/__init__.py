"""Delimited text, as users really save it."""

from trident_jax.tables.stamps import DateOrder
from trident_jax.tables.table import Table, read_table, stream_table
from trident_jax.tables.writing import write_table

__all__ = ["DateOrder", "Table", "read_table", "stream_table", "write_table"]
