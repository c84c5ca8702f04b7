"""Tables in files. `locations` finds them, each format cuts a file into pieces, and `table` joins those."""
