from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from tests.builders import bag_headers
from wsimil import WsimilError
from wsimil.cohort.labels import read_labels
from wsimil.cohort.members import Cohort, Member, build_cohort
from wsimil.cohort.sites import with_sites
from wsimil.cohort.split_files import GivenFold
from wsimil.cohort.splits import cross_validation, given_folds


def cohort_of(sites):
    """From each site's numbers of patients by class."""
    members = [
        Member(f"{site}-{label}-{n}", f"{site}-{label}-{n}", label)
        for site, counts in enumerate(sites)
        for label, count in enumerate(counts)
        for n in range(count)
    ]
    return Cohort(members, ["a", "b"], {member.case_id: member.case_id.split("-")[0] for member in members})


@pytest.mark.parametrize("seed", range(20))
def test_a_site_is_tested_once_and_never_learnt_from_in_that_fold(seed):
    rng = np.random.default_rng(seed)
    cohort = cohort_of(rng.integers(3, 20, (rng.integers(4, 12), 2)))
    folds = cross_validation(cohort, 4, 0, seed)
    assert Counter(member for fold in folds for member in fold.test) == Counter(cohort.members)
    for fold in folds:
        tested, seen = ({cohort.sites[m.case_id] for m in side} for side in (fold.test, fold.train + fold.val))
        assert tested and tested.isdisjoint(seen)


def test_sites_of_one_class_are_spread_so_that_each_fold_has_both():
    cohort = cohort_of([(10, 0), (0, 6)] * 6)
    for fold in cross_validation(cohort, 3, 0, 0):
        assert Counter(member.label for member in fold.test) == {0: 20, 1: 12}
    assert cross_validation(cohort, 3, 0, 0)[0].test != cross_validation(cohort, 3, 1, 0)[0].test


def test_too_few_sites_and_a_given_split_that_shares_one_are_refused():
    cohort = cohort_of([(6, 6)] * 2)
    with pytest.raises(WsimilError, match=r"2 sites \(0, 1\), too few for 3 folds"):
        cross_validation(cohort, 3, 0, 0)
    given = [GivenFold("my.csv", {m.slide_id: "test" if m.slide_id < "0-1-3" else "train" for m in cohort.members})]
    assert given_folds(replace(cohort, sites={}), given, 0, 0)
    with pytest.raises(WsimilError, match=r"my.csv tests on sites .* \(0\)"):
        given_folds(cohort, given, 0, 0)


def sites_from(tmp_path, rows, pattern=None):
    (tmp_path / "labels.csv").write_text("slide_id,case_id,kind,Hospital\n" + "\n".join(rows))
    slides = bag_headers(row.split(",")[0] for row in rows)
    table = read_labels(tmp_path / "labels.csv", slides, "kind", None, None if pattern else "hospital")
    return with_sites(build_cohort(table, slides, None), table, pattern).sites


def test_sites_as_people_type_them(tmp_path):
    rows = ["N1,p,a,North ", "N2,p,a,", "N3,q,b,north", "S1,r,b,1.0", "S2,s,b,1"]
    assert sites_from(tmp_path, rows) == {"p": "north", "q": "north", "r": "1", "s": "1"}
    assert sites_from(tmp_path, rows, r"(\D)\d") == {"p": "n", "q": "n", "r": "s", "s": "s"}
    for row, message in (("x,t,a,", "no site: t"), ("x,q,b,South", "several sites: q")):
        with pytest.raises(WsimilError, match=message):
            sites_from(tmp_path, [*rows, row])
