import numpy as np
import openpyxl
import pytest

from tests.builders import bag_headers
from wsimil import WsimilError
from wsimil.classes import positive_class
from wsimil.cohort.labels import read_labels
from wsimil.cohort.members import build_cohort
from wsimil.tables.cells import csv_text
from wsimil.tables.table import read_table

SLIDES = ["007", "1e5", "NA", "é.1"]
CLEAN = "slide_id,case_id,label\n007,p1,None\n1e5,p1,tumor\nNA,p2,None\né.1,p3,tumor\n"
EXPECTED = [("007", "p1", "None"), ("1e5", "p1", "tumor"), ("NA", "p2", "None"), ("é.1", "p3", "tumor")]


def members(path, slides=SLIDES, target=None, case_column=None, pattern=None, copies=()):
    cohort = build_cohort(read_labels(path, slides, target, case_column), bag_headers(slides, copies), pattern)
    return [(member.slide_id, member.case_id, cohort.classes[member.label]) for member in cohort.members]


@pytest.fixture
def save(tmp_path):
    def save(content):
        (tmp_path / "labels.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / "labels.csv"

    return save


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        *(CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "cp1252")),
        *(CLEAN.replace(",", delimiter) for delimiter in (";", "\t", ", ")),
        *(CLEAN.replace("\n", ending) for ending in ("\r\n", "\r", "\n\n,,\n", ",\n")),
        "My cohort, 2026\n\n" + CLEAN,
        CLEAN.replace("slide_id,case_id,label", "Slide ID,Patient No.,Outcome"),
        CLEAN.replace("007", "slides/007.svs").replace("1e5", "1e5.h5").replace("é", "e\u0301"),
        CLEAN.replace("é.1,p3,tumor", "é.1,p3, Tumor ").replace("1e5,p1", "1e5,P1"),
        CLEAN.replace("p3,tumor", "p3,tumor.").replace("p2,None", "p2,None\0").replace("007", "\u200b007"),
        CLEAN.replace("slide_id", "Probe").replace("NA", "na.SVS"),
        "id," + CLEAN.replace("slide_id", "sample").replace("\n", "\n1,")[:-2],
        CLEAN + "007,p1,none\nunscanned,p9,other\n",
    ],
)
def test_a_table_as_people_save_it_reads_as_the_clean_one(save, content):
    assert members(save(content)) == EXPECTED


def test_excel_with_numbers_for_labels(tmp_path):
    book = openpyxl.Workbook()
    for row in (["Cohort"], [], ["slide", "label"], ["007", 0], [12, 1.0]):
        book.active.append(row)
    book.save(tmp_path / "labels.xlsx")
    assert members(tmp_path / "labels.xlsx", ["007", "12"]) == [("007", "007", "0"), ("12", "12", "1")]


def test_a_trailing_zero_makes_no_class_and_a_blank_is_unlabelled(save, caplog):
    found = members(save("slide_id,label\na,1.0\nb,1.000e+00\nc,0\nd,\ne,0\nf,#N/A\n"), list("abcdf"))
    assert [label for _, _, label in found] == ["1", "1", "0"]
    assert "no features: 1 slide (e)" in caplog.text and "no label: 2 slides (d, f)" in caplog.text


def test_of_two_case_columns_the_coarser_counts(save):
    path = save("slide_id,case_id,patient_id,patient_age,label\na,c1,p1,50,0\nb,c2,p1,50,1\nc,c3,p2,50,1\n")
    assert [case for _, case, _ in members(path, list("abc"))] == ["p1", "p1", "p2"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "007,p1,tumor\n", "row 6: 007 is tumor here and None above"),
        (CLEAN.replace("p2", ""), "no patient for NA"),
        (CLEAN.replace("None", "tumor"), "two classes"),
        (CLEAN.replace("case_id,label", "age,grade"), "age, grade with --target"),
        (CLEAN.replace("case_id", "label"), "2 columns named label"),
        (CLEAN.replace("NA,p2,None", "NA,p2,None,more"), "row 4"),
        (CLEAN.partition("\n")[2], "no header, so its columns go by their numbers. Choose one of 2, 3 with --target"),
        (",train,val,test\n0,007,1e5,NA\n", "Pass it as --splits"),
        ("slide_id,label\nx,a\ny,b\n", "Make the ids match"),
        (b"", "no header"),
    ],
)
def test_what_is_ambiguous_is_named(save, content, message):
    with pytest.raises(WsimilError, match=message):
        members(save(content))


@pytest.mark.parametrize(
    "top", ["", "Cohort A\n\n", "Schnitt;Befund\n", "unscanned;None\n", "Title\nWSI no.;Outcome\n"]
)
@pytest.mark.parametrize("label_first", [False, True])
def test_the_table_is_found_by_its_slides_with_any_header_or_none(save, top, label_first):
    lines = (top + "".join(f"{slide};{label}\n" for slide, _, label in EXPECTED)).splitlines()
    path = save("\n".join(";".join(line.split(";")[:: -1 if label_first else 1]) for line in lines))
    assert members(path) == [(slide, slide, label) for slide, _, label in EXPECTED]


@pytest.mark.parametrize(("top", "case", "target"), [("", "2", "3"), ("Schnitt,Fall,Befund\n", "Fall", "Befund")])
def test_a_column_that_looks_like_patients_is_not_passed_over(save, top, case, target):
    path = save(top + CLEAN.partition("\n")[2])
    with pytest.raises(WsimilError, match=f"--case-column '{case}'"):
        members(path, target=target)
    assert members(path, target=target, case_column=case) == EXPECTED


def test_a_table_cannot_part_what_is_one_patients(save):
    slides = ["TCGA-05-4250-01Z-00-DX1", "TCGA-05-4250-01Z-00-DX2", "a", "b", "c"]
    path = save("case_id,slide_id,label\n" + "".join(f"{slide},{slide},{n % 2}\n" for n, slide in enumerate(slides)))
    assert [case for _, case, _ in members(path, slides, copies="ac")] == [slides[0], slides[0], "a", "b", "a"]


def patients_of(save, slides, pattern=None):
    path = save("slide_id,label\n" + "".join(f"{slide},{n % 2}\n" for n, slide in enumerate(slides)))
    return [case for _, case, _ in members(path, slides, pattern=pattern)]


def test_public_cohorts_name_their_patients(save):
    slides = ["C3L-03262-22", "TCGA-05-4250-01Z-00-DX1.90f6", "TCGA-05-4250-01Z-00-DX2.76b4", "patient_010_node_4"]
    assert patients_of(save, slides) == ["C3L-03262", "TCGA-05-4250", "TCGA-05-4250", "patient_010"]


@pytest.mark.parametrize(
    "slides",
    [
        ["P17_A", "P17_B", "P18_A"],
        ["P17A", "P17B", "P18A"],
        ["S21-001-1", "S21-001-2", "S21-002-1"],
        ["ann_1", "ann_2", "bo_1", "cy_1", "di_1", "ed_1"],
    ],
)
def test_ids_that_hint_at_shared_patients_stop_the_run(save, slides):
    with pytest.raises(WsimilError, match="--case-pattern"):
        patients_of(save, slides)
    assert patients_of(save, slides, ".+") == slides


def test_a_pattern_names_the_patients(save):
    assert patients_of(save, ["P17_A", "P17_B", "P18_A"], r"(P\d+)_") == ["P17", "P17", "P18"]


@pytest.mark.parametrize("slides", [["slide_001", "slide_002"], ["normal_001", "normal_002", "test_001", "tumor_001"]])
def test_numbered_slides_are_one_patient_each(save, slides):
    assert patients_of(save, slides) == slides


def test_one_file_under_two_names_is_one_patient(save):
    found = members(save("slide_id,label\na,0\nb,1\nc,0\n"), list("abc"), copies=("a", "c"))
    assert [case for _, case, _ in found] == ["a", "b", "a"]


def test_the_positive_class():
    assert positive_class(["Metastasis", "normal"], None) == (0, False)
    assert positive_class(["LUAD", "LUSC"], None) == (1, True)
    assert positive_class(["LUAD", "LUSC"], "luad") == (0, False)
    with pytest.raises(WsimilError, match="LUAD, LUSC"):
        positive_class(["LUAD", "LUSC"], "tumor")


def test_any_text_survives_a_csv_and_none_becomes_a_formula(save):
    rng = np.random.default_rng(0)
    rows = [["".join(rng.choice(list("=+-@',\";é1a"), rng.integers(1, 6))) for _ in range(2)] for _ in range(300)]
    assert read_table(save(csv_text(["slide_id", "label"], rows))).rows == rows
    assert csv_text(["a"], [["=1+1"], ["-1"], ["@x"], ["-x"]]) == "a\n'=1+1\n-1\n'@x\n'-x\n"
