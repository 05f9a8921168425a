"""The largest inputs that are read. Anything larger is refused as soon as it is seen."""

COLUMNS = 20_000
CLASSES = 100_000
FIELD_BYTES = 4 * 2**20
ROW_CHARACTERS = 32 * 2**20
SEQUENCE_STEPS = 100_000
WORKBOOK_BYTES = 2**30  # Unpacked.
SHEET_CELLS = 2**25
