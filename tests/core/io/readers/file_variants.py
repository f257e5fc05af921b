"""Encodings of a table that text editors and spreadsheets produce."""

import csv
import gzip
import io


def encode_rows(rows, delimiter="\t", **options):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, **{"lineterminator": "\n", **options}).writerows(rows)
    return text.getvalue().encode()


def uppercase_headers(rows):
    headers = {"taxonomy", "NCBI_tax_id", "metadata_NSTI", "closest_reference_genome", "Microbiome", "#SampleID"}
    headers |= {
        "clade_name",
        "#clade_name",
        "taxid",
        "taxonomy_id",
        "Group",
        "numOtus",
        "Genus",
        "index",
        "new_est_reads",
    }
    return [[cell.upper() if cell in headers else cell for cell in row] for row in rows]


VARIANTS = {
    "clean": encode_rows,
    "bom and crlf": lambda rows: b"\xef\xbb\xbf" + encode_rows(rows, lineterminator="\r\n"),
    "commas": lambda rows: encode_rows(rows, ","),
    "semicolons": lambda rows: encode_rows(rows, ";"),
    "quotes": lambda rows: encode_rows(rows, ",", quoting=csv.QUOTE_ALL),
    "title and blank rows": lambda rows: encode_rows([["My study"], [], *rows[:1], [""] * len(rows[0]), *rows[1:], []]),
    "padded title": lambda rows: encode_rows(
        [["Table 1, revised"] + [""] * len(rows[0]), *(row + [""] for row in rows)], ","
    ),
    "spaces": lambda rows: encode_rows([[f" {cell} " for cell in row] for row in rows]),
    "letter case": lambda rows: encode_rows(uppercase_headers(rows)),
    "gzip": lambda rows: gzip.compress(encode_rows(rows)),
}
