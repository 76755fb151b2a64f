"""From a spreadsheet to tasks.

`read_csv` and `read_xlsx` each produce a `Table` of text cells, using `header_row` to find where it
starts. `data_rows` then gives each row that is to be a task. A doubtful row is refused by its
number, never skipped or guessed at: `total_rows` finds totals, and `doubtful_cells` only warns.

Below `read_xlsx`, `xlsx_parts` streams the XML, `xlsx_formulas` judges formulas, and `xlsx_cells`
words dates and, through `number_formats`, numbers. `cells` holds what they find.
"""
