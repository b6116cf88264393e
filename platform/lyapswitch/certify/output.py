"""Saving a result: its tables, its picture, and its certificate or witness."""

from dataclasses import asdict

import pyarrow as pa

from lyapswitch.certify import certificate_file
from lyapswitch.certify.picture import png
from lyapswitch.certify.result import Result
from lyapswitch.results import Folder, Table
from lyapswitch.results.certification import COUNTEREXAMPLES, ROUNDS, SUMMARY

WITNESS, PICTURE = "witness.json", "picture.png"
FILES = (certificate_file.FILE, WITNESS, PICTURE, ROUNDS.file, COUNTEREXAMPLES.file, SUMMARY.file)


def tables(result: Result) -> list[tuple[Table, pa.Table]]:
    summary = {key: value for key, value in result.to_dict().items() if key != "shares"}
    summary |= {"states": result.problem.states, "ranges": list(result.problem.ranges)}
    points = [vars(found) | {"parameters": list(found.parameters.values())} for found in result.counterexamples]
    rows = [(ROUNDS, list(map(asdict, result.rounds))), (COUNTEREXAMPLES, points), (SUMMARY, [summary])]
    return [(schema, schema.from_rows(data)) for schema, data in rows]


def save(result: Result, folder: Folder) -> Folder | None:
    """Write the result's files, and return where an earlier result in the folder was moved to, if there was one.

    The earlier certificate leaves first and the new one arrives last, so whenever this is cut short, a certificate
    in the folder belongs to the files beside it.
    """
    picture, data = png(result.plot()), tables(result)
    earlier = folder.set_aside(*FILES)
    for schema, table in data:
        schema.write(folder, table)
    folder.write_bytes(PICTURE, picture)
    if result.witness:
        folder.write_bytes(WITNESS, result.witness.to_json().encode())
    if result.certificate:
        folder.write_bytes(certificate_file.FILE, result.certificate.to_json().encode())
    return earlier
