"""Signal tables: the CSV form of a drive."""
