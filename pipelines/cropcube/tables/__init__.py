"""Users' tables: reading them as they are saved, writing them, and units of area."""

# Here, so that a file's kind is known without loading a table library.
TEXT = (".csv", ".tsv", ".txt")
SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
SUFFIXES = (*TEXT, *SPREADSHEETS, *PARQUET)
