"""From a corpus's files to sentences, in three steps.

1. Find the files of each split: `discovery`.
2. Open a file as records: `json_records`, `csv_rows` and `arrow`, or `in_memory` for Python objects.
3. Read a record's labels: `detection` chooses the format, and `parsing` calls that format's module. Labels
   that are character offsets pass through `repeats` and `marks`. `conll` and `brat` open their own files.

`reader.read_sentences` does steps 2 and 3 for one split, and `flaws` collects what they find wrong.
"""
