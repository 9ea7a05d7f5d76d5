from collections import Counter

import numpy as np
import pytest

from wsimil import WsimilError
from wsimil.cohort.members import Cohort, Member
from wsimil.cohort.split_files import GivenFold, read_splits
from wsimil.cohort.splits import cross_validation, given_folds


def random_cohort(rng, mixed_patients=False):
    classes, members = int(rng.integers(2, 5)), []
    for label in range(classes):
        for case in range(rng.integers(6, 30)):
            for slide in range(rng.integers(1, 4)):
                own = int(rng.integers(classes)) if mixed_patients and slide else label
                members.append(Member(f"{label}-{case}-{slide}", f"{label}-{case}", own))
    return Cohort(members, list("abcd"[:classes]))


@pytest.mark.parametrize("seed", range(30))
def test_every_slide_is_tested_once_and_no_patient_is_on_two_sides(seed):
    rng = np.random.default_rng(seed)
    cohort = random_cohort(rng, mixed_patients=seed % 2)
    folds = cross_validation(cohort, int(rng.integers(2, 6)), 0, seed)
    assert Counter(member for fold in folds for member in fold.test) == Counter(cohort.members)
    for fold in folds:
        assert Counter(fold.train + fold.val + fold.test) == Counter(cohort.members)
        assert len({(side, m.case_id) for side, m in fold.placed()}) == len({m.case_id for m in cohort.members})


@pytest.mark.parametrize("seed", range(10))
def test_folds_and_validation_are_stratified(seed):
    cohort = random_cohort(np.random.default_rng(seed))
    folds = cross_validation(cohort, 5, 0, seed)
    for label in range(len(cohort.classes)):
        train, val, test = np.transpose(
            [[len({m.case_id for m in side if m.label == label}) for side in (f.train, f.val, f.test)] for f in folds]
        )
        assert np.ptp(test) <= 1
        assert (val >= 1).all() and (np.abs(val - 0.15 * (train + val)) <= 0.5).all()


def test_seed_and_repeat_decide_the_folds():
    cohort = random_cohort(np.random.default_rng(0))
    first, again, other_seed, other_repeat = (
        cross_validation(cohort, 3, repeat, seed)[0].test for repeat, seed in ((0, 1), (0, 1), (0, 2), (1, 1))
    )
    assert first == again and first != other_seed and first != other_repeat


SMALL = Cohort([Member(name, name.rstrip("2"), n % 2) for n, name in enumerate([*"abcdefgh", "a2"])], ["no", "yes"])


def given(**sides):
    return [GivenFold("my.csv", {slide: side for side, slides in sides.items() for slide in slides.split()})]


def test_a_class_with_fewer_patients_than_folds_is_refused():
    with pytest.raises(WsimilError, match="class no has 4 patients, too few for 5 folds"):
        cross_validation(SMALL, 5, 0, 0)


def test_a_given_validation_set_is_used_as_it_is():
    (fold,) = given_folds(SMALL, given(train="a b c d", val="e", test="g h unknown"), 0, 0)
    assert [[m.slide_id for m in side] for side in (fold.train, fold.val, fold.test)] == [
        list("abcd"),
        ["e"],
        ["g", "h"],
    ]


@pytest.mark.parametrize(
    ("sides", "message"),
    [
        ({"train": "a b c d", "test": "a2 h"}, r"my.csv leaks: .* \(a\)"),
        ({"train": "a b c d", "val": "a2", "test": "h"}, "leaks"),
        ({"train": "a b c d"}, "no test slide"),
        ({"train": "a c e", "test": "h"}, "no training slide of the class yes"),
        ({"train": "a b", "test": "h"}, "too few training patients"),
    ],
)
def test_an_unusable_split_is_refused(sides, message):
    with pytest.raises(WsimilError, match=message):
        given_folds(SMALL, given(**sides), 0, 0)


@pytest.mark.parametrize(
    "files",
    [
        {"s.csv": "slide_id,fold\na,2\nb.svs,10\nc,10.0\n"},
        {"s.csv": "slide_id,fold,split\na,0,test\nb,0,train\nc,0,Training\na,1,train\nb,1,test\nc,1,test\n"},
        {"s.tsv": "slide_id\tfold_0\tfold_1\na\ttest\ttrain\nb\ttrain\ttest\nc\ttrain\ttest\n"},
        {
            "splits_2.csv": ",train,val,test\n0,b,,a\n1,c,,\n",
            "splits_10.csv": ",train,val,test\n0,a,,b\n1,,,c\n",
            "splits_2_bool.csv": ",train,val,test\na,False,False,True\n",
        },
    ],
)
def test_each_layout_of_split_file(tmp_path, files):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert [fold.sides for fold in read_splits(tmp_path, "abc")] == [
        {"a": "test", "b": "train", "c": "train"},
        {"a": "train", "b": "test", "c": "test"},
    ]


@pytest.mark.parametrize(
    "text",
    [
        "a,test\nb,train\nc,train\n",
        "train;b\ntrain;c\nTest;a\n",
        "WSI name,usage\na,test\nb,train\nc,train\n",
        ",train,val,test\na,False,False,True\nb,True,False,False\nc,TRUE,FALSE,FALSE\n",
        "Training,Testing\nb.svs,A\nc.svs,\n",
        ",train,train_label,test,test_label\n0,b,0,a,1.0\n1,c,1,,\n",
    ],
)
def test_one_fold_in_other_words(tmp_path, text):
    (tmp_path / "s.csv").write_text(text)
    assert [fold.sides for fold in read_splits(tmp_path / "s.csv", ["a", "b", "c"])] == [
        {"a": "test", "b": "train", "c": "train"}
    ]


@pytest.mark.parametrize(
    ("text", "message"), [("train,test\na,a\n", "both train and test"), ("slide_id,split\na,tset\n", "split tset")]
)
def test_a_split_file_that_makes_no_sense(tmp_path, text, message):
    (tmp_path / "s.csv").write_text(text)
    with pytest.raises(WsimilError, match=message):
        read_splits(tmp_path / "s.csv", "a")
