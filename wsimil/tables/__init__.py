"""Tables as people save them (CSV, TSV, Excel), with every cell kept as text."""
