import codecs
import csv
import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sysvec.files import FileError, read_checks, read_prompt, read_questions

QUESTIONS = ["When are you open?", "Hi, do you sell crème brûlée?", 'What is "oolong"?']
CLEAN = {
    "q.txt": "\n".join(QUESTIONS) + "\n",
    "q.jsonl": "".join(json.dumps({"question": q}, ensure_ascii=False) + "\n" for q in QUESTIONS),
    "q.json": json.dumps(QUESTIONS, indent=2),
    "q.csv": (
        "id,question\n1,When are you open?\n"
        '2,"Hi, do you sell crème brûlée?"\n3,"What is ""oolong""?"\n'
    ),
}
SAVED_AS = {
    "clean": lambda text: text.encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "blank_rows": lambda text: ("\n" + text.replace("\n", "\n \n\n")).encode(),
    "header_case": lambda text: text.replace("question", "QUESTION").encode(),
    "no_last_line_end": lambda text: text.rstrip("\n").encode(),
}


@pytest.mark.parametrize("saved_as", SAVED_AS)
@pytest.mark.parametrize("name", CLEAN)
def test_questions_read_the_same_however_they_were_saved(name, saved_as):
    assert read_questions(SAVED_AS[saved_as](CLEAN[name]), name.upper()) == QUESTIONS


@pytest.mark.parametrize(
    "table",
    [
        "Question\nHi, there\nBye\n",
        "id;Questions\n1;Hi, there\n;\n2;Bye\n",
        "sep=;\nquestion;note\nHi, there;a\nBye\n",
        'Our questions\n\n id , "Question" ,\n1, "Hi, there",\n,,\n2, Bye ,\n',
        "question\tid\nHi, there\t1\nquestion\tid\nBye\t2\n",
    ],
)
def test_tables_as_spreadsheets_save_them(table):
    assert read_questions(table.encode(), "q.csv") == ["Hi, there", "Bye"]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.lists(st.text('ab ,;|\t"\n\u2028é').map(lambda text: f"<{text}>"), min_size=1, max_size=5),
    st.sampled_from(",;\t"),
)
def test_any_question_survives_each_format(questions, separator):
    table = io.StringIO()
    csv.writer(table, delimiter=separator).writerows([("id", "question"), *enumerate(questions)])
    lines = "\n".join(json.dumps(question, ensure_ascii=False) for question in questions)
    assert read_questions(table.getvalue().encode(), "q.csv") == questions
    assert read_questions(lines.encode(), "q.jsonl") == questions


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("q.txt", b" \n\n", "no questions"),
        ("q.txt", "Hi\ncafé".encode("cp1252"), "Line 2 is not UTF-8"),
        ("q.txt", codecs.BOM_UTF8 + b"Hi\rBye\n\xe9", "Line 3 is not UTF-8"),
        ("q.txt", "Hi".encode("utf-16"), "Save the file as UTF-8"),
        ("q.txt", "Hi".encode("utf-16-le"), "NUL bytes"),
        ("q.csv", b"id,text\n1,Hi\n", "no `question` column"),
        ("q.csv", b"question,question\nHi,Bye\n", "two `question` columns"),
        ("q.csv", b"question,must_contain,must_contain\nHi,a,b\n", "two `must_contain` columns"),
        ("q.csv", b"id,question\n1,Hi\n2,Hi, there\n", "Line 3 has more cells"),
        ("q.csv", b'id,question\n1,"Hi\n2,Bye\n', "Line 2 is not valid CSV"),
        ("q.csv", b"id,question\n1,\n", "Line 2 has no `question`"),
        ("q.jsonl", b'"Hi"\n\n{"question": }\n', "Line 3 is not valid JSON"),
        ("q.jsonl", b'"Hi"\n{"text": "Bye"}\n', "Line 2 has no `question`"),
        ("q.jsonl", b'{"question": 3}\n', "must be text"),
        ("q.jsonl", b'"Hi"\n"Bye \\ud83d"\n', "Line 2: `question` holds half a character"),
        ("q.json", b'[\n"Hi",\n{"text": "Bye"}\n]', "Item 2 of the list on line 1 has no"),
        ("q.jsonl", b"[" * 100_000, "too deep"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_file_names_the_cause(name, data, cause):
    with pytest.raises(FileError, match=cause):
        read_questions(data, name)


def test_a_prompt_keeps_its_inner_layout():
    saved = codecs.BOM_UTF8 + b"\r\nBe brief.\r\n\r\n  - Be kind.\r\n\r\n"
    assert read_prompt(saved) == "Be brief.\n\n  - Be kind."


def test_an_empty_prompt_is_refused():
    with pytest.raises(FileError, match="empty"):
        read_prompt(codecs.BOM_UTF8 + b"\r\n")


def test_checks_need_a_condition():
    table = b"Question;Must contain;must_not_contain\nReturns?;45 days;\nCode?;;HERON\n"
    assert read_checks(table, "checks.csv") == [
        {"question": "Returns?", "must_contain": "45 days"},
        {"question": "Code?", "must_not_contain": "HERON"},
    ]
    with pytest.raises(FileError, match="Line 4 has neither"):
        read_checks(table + b"Hours?;;\n", "checks.csv")
